<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="8" failures="1" errors="0" time="0.728">
  <testsuite name="orders" errors="0" failures="1" skipped="1" timestamp="2026-12-26T11:06:52" time="0.27" tests="7">
    <testcase classname="orders small ones cost five" name="orders small ones cost five" time="0.064">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 5
Received: 7
    at Object.toBe (invariants/shop.test.js:6:30)
    at processTicksAndRejections (node:internal/process/task_queues:95:5)</failure>
    </testcase>
    <testcase classname="orders charge for 1 items" name="orders charge for 1 items" time="0.008">
    </testcase>
    <testcase classname="orders charge for 2 items" name="orders charge for 2 items" time="0.005">
    </testcase>
    <testcase classname="orders are listed" name="orders are listed" time="0">
    </testcase>
    <testcase classname="orders can be returned" name="orders can be returned" time="0">
    </testcase>
    <testcase classname="refunds are listed" name="refunds are listed" time="0.001">
    </testcase>
    <testcase classname="refunds are paid" name="refunds are paid" time="0">
      <skipped/>
    </testcase>
    <testcase classname=" is open" name=" is open" time="0.003">
    </testcase>
  </testsuite>
  <testsuite name="receipts" errors="0" failures="0" skipped="0" timestamp="2026-12-26T11:06:52" time="0.132" tests="1">
    <testcase classname="receipts are printed" name="receipts are printed" time="0.007">
    </testcase>
    <testcase classname=" Test execution failure: could be caused by test hooks like &apos;afterAll&apos;." name=" Test execution failure: could be caused by test hooks like &apos;afterAll&apos;." time="0">
      <failure>{&quot;message&quot;:&quot;&quot;,&quot;stack&quot;:&quot;Error: expect(received).toBe(expected) // Object.is equality\n\nExpected: 8\nReceived: 10\n    at Object.toBe (invariants/receipts.test.js:5:28)\n    at processTicksAndRejections (node:internal/process/task_queues:95:5)&quot;}</failure>
    </testcase>
  </testsuite>
  <testsuite name="undefined" errors="0" failures="0" skipped="0" timestamp="2026-12-26T11:06:52" time="0.083" tests="0">
    <testcase classname=" ships abroad" name=" ships abroad" time="0">
    </testcase>
  </testsuite>
</testsuites>