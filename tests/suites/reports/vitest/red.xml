<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="9" failures="2" errors="0" time="0.296032359">
    <testsuite name="invariants/shop.test.mjs" timestamp="2026-12-26T11:07:01.736Z" hostname="host" tests="9" failures="2" errors="0" skipped="4" time="0.296032359">
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; small ones &gt; cost five (net)" time="0.240670399">
            <failure message="expected 7 to be 5 // Object.is equality" type="AssertionError">
AssertionError: expected 7 to be 5 // Object.is equality

- Expected
+ Received

- 5
+ 7

 ❯ invariants/shop.test.mjs:7:30
            </failure>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; charge for 1 items" time="0.016380796">
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; charge for 2 items" time="0.010432211">
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; can be returned" time="0">
            <skipped/>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; are paid" time="0">
            <skipped/>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="refunds &gt; are listed" time="0">
            <skipped/>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="refunds &gt; are paid" time="0">
            <skipped/>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="is open" time="0.000265759">
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="refunds" time="0.018895211">
            <failure message="expected 10 to be 8 // Object.is equality" type="AssertionError">
AssertionError: expected 10 to be 8 // Object.is equality

- Expected
+ Received

- 8
+ 10

 ❯ invariants/shop.test.mjs:19:28
            </failure>
        </testcase>
    </testsuite>
</testsuites>
