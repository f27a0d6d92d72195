<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="7" failures="1" errors="0" time="1.197">
  <testsuite name="orders" errors="0" failures="1" skipped="1" timestamp="2026-12-26T07:48:56" time="0.807" tests="7">
    <testcase classname="orders small ones cost five" name="orders small ones cost five" time="0.142">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 5
Received: 7
    at Object.toBe (invariants/shop.test.js:6:30)
    at processTicksAndRejections (node:internal/process/task_queues:95:5)</failure>
    </testcase>
    <testcase classname="orders charge for 1 items" name="orders charge for 1 items" time="0.019">
    </testcase>
    <testcase classname="orders charge for 2 items" name="orders charge for 2 items" time="0.018">
    </testcase>
    <testcase classname="orders are listed" name="orders are listed" time="0.001">
    </testcase>
    <testcase classname="orders can be returned" name="orders can be returned" time="0">
    </testcase>
    <testcase classname="refunds are listed" name="refunds are listed" time="0.01">
    </testcase>
    <testcase classname="refunds are paid" name="refunds are paid" time="0">
      <skipped/>
    </testcase>
    <testcase classname=" is open" name=" is open" time="0.001">
    </testcase>
  </testsuite>
  <testsuite name="undefined" errors="0" failures="0" skipped="0" timestamp="2026-12-26T07:48:57" time="0.136" tests="0">
    <testcase classname=" ships abroad" name=" ships abroad" time="0">
    </testcase>
  </testsuite>
</testsuites>