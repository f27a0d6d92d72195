<testsuite name="Mocha Tests" tests="6" failures="0" errors="2" skipped="0" timestamp="Sat, 26 Dec 2026 11:07:08 GMT" time="0.085">
<testcase classname="" name="is open" file="invariants/shop.test.js" time="0"/>
<testcase classname="orders" name="charge for 1 items" file="invariants/shop.test.js" time="0.06"/>
<testcase classname="orders" name="charge for 2 items" file="invariants/shop.test.js" time="0.004"/>
<testcase classname="orders" name="are listed" file="invariants/shop.test.js" time="0"/>
<testcase classname="orders" name="can be returned" file="invariants/shop.test.js" time="0"><skipped/></testcase>
<testcase classname="orders small ones" name="cost five (net)" file="invariants/shop.test.js" time="0.005"><failure>Expected values to be strictly equal:

7 !== 5


      + expected - actual

      -7
      +5
      
AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:

7 !== 5

    at Context.&#x3C;anonymous&#x3E; (invariants/shop.test.js:7:14)
    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)</failure></testcase>
<testcase classname="refunds" name="&#x22;before all&#x22; hook for &#x22;are listed&#x22;" file="invariants/shop.test.js" time="0.008"><failure>Expected values to be strictly equal:

10 !== 8


      + expected - actual

      -10
      +8
      
AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:

10 !== 8

    at Context.&#x3C;anonymous&#x3E; (invariants/shop.test.js:21:12)
    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)</failure></testcase>
</testsuite>
