<testsuites id="" name="" tests="6" failures="1" skipped="2" errors="0" time="2.1494839999999997">
<testsuite name="invariants/shop.spec.mjs" timestamp="2026-12-26T11:07:16.911Z" hostname="" tests="6" failures="1" skipped="2" time="0.127" errors="0">
<testcase name="orders › small ones › cost five (net)" classname="invariants/shop.spec.mjs" time="0.05">
<system-out>
<![CDATA[
[[ATTACHMENT|test-results/invariants-shop-orders-small-ones-cost-five-net-/error-context.md]]
]]>
</system-out>
<failure message="expect(received).toBe(expected) // Object.is equality" type="expect.toBe">
<![CDATA[  invariants/shop.spec.mjs:6:5 › orders › small ones › cost five (net) ─────────────────────────────

    Error: expect(received).toBe(expected) // Object.is equality

    Expected: 5
    Received: 7

       5 |   test.describe('small ones', () => {
       6 |     test('cost five (net)', async ({ request }) => {
    >  7 |       expect(await total(request, 1)).toBe(5);
         |                                       ^
       8 |     });
       9 |   });
      10 |   for (const count of [1, 2]) {
        at invariants/shop.spec.mjs:7:39

    Error Context: test-results/invariants-shop-orders-small-ones-cost-five-net-/error-context.md
]]>
</failure>
</testcase>
<testcase name="orders › charge for 1 items" classname="invariants/shop.spec.mjs" time="0.038">
</testcase>
<testcase name="orders › charge for 2 items" classname="invariants/shop.spec.mjs" time="0.035">
</testcase>
<testcase name="orders › can be returned" classname="invariants/shop.spec.mjs">
<properties>
<property name="fixme" value="">
</property>
</properties>
<skipped>
</skipped>
</testcase>
<testcase name="orders › are paid" classname="invariants/shop.spec.mjs">
<properties>
<property name="skip" value="not yet">
</property>
</properties>
<skipped>
</skipped>
</testcase>
<testcase name="is open" classname="invariants/shop.spec.mjs" time="0.002">
</testcase>
</testsuite>
</testsuites>