<testsuites id="" name="" tests="6" failures="0" skipped="2" errors="0" time="1.400326">
<testsuite name="invariants/shop.spec.mjs" timestamp="2026-12-26T11:07:11.865Z" hostname="" tests="6" failures="0" skipped="2" time="0.079" errors="0">
<testcase name="orders › small ones › cost five (net)" classname="invariants/shop.spec.mjs" time="0.037">
</testcase>
<testcase name="orders › charge for 1 items" classname="invariants/shop.spec.mjs" time="0.023">
</testcase>
<testcase name="orders › charge for 2 items" classname="invariants/shop.spec.mjs" time="0.016">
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
<testcase name="is open" classname="invariants/shop.spec.mjs" time="0.001">
</testcase>
</testsuite>
</testsuites>