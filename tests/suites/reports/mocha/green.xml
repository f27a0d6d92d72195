<testsuite name="Mocha Tests" tests="8" failures="0" errors="0" skipped="2" timestamp="Sat, 26 Dec 2026 11:07:06 GMT" time="0.089">
<testcase classname="" name="is open" file="invariants/shop.test.js" time="0"/>
<testcase classname="orders" name="charge for 1 items" file="invariants/shop.test.js" time="0.064"/>
<testcase classname="orders" name="charge for 2 items" file="invariants/shop.test.js" time="0.005"/>
<testcase classname="orders" name="are listed" file="invariants/shop.test.js" time="0"/>
<testcase classname="orders" name="can be returned" file="invariants/shop.test.js" time="0"><skipped/></testcase>
<testcase classname="orders small ones" name="cost five (net)" file="invariants/shop.test.js" time="0.007"/>
<testcase classname="refunds" name="are listed" file="invariants/shop.test.js" time="0"/>
<testcase classname="refunds" name="are paid" file="invariants/shop.test.js" time="0"><skipped/></testcase>
</testsuite>
