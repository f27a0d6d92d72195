<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="8" failures="0" errors="0" time="0.164743355">
    <testsuite name="invariants/shop.test.mjs" timestamp="2026-12-26T11:06:58.900Z" hostname="host" tests="8" failures="0" errors="0" skipped="3" time="0.164743355">
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; small ones &gt; cost five (net)" time="0.115354385">
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; charge for 1 items" time="0.013449038">
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; charge for 2 items" time="0.011593389">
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
        <testcase classname="invariants/shop.test.mjs" name="refunds &gt; are paid" time="0.000508964">
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="is open" time="0.000186981">
        </testcase>
    </testsuite>
</testsuites>
