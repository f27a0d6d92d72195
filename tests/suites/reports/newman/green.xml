<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Shop" tests="5" time="0.078">
  <testsuite name="Open" id="009e2075-ba52-4aa1-91d5-28bd92eb08f9" timestamp="2026-12-26T11:14:09.160Z" tests="1" failures="0" errors="0" time="0.046">
    <testcase name="answers" time="0.046" classname="Open"/>
  </testsuite>
  <testsuite name="Look around" id="d19b27f7-12ee-4f56-aa5e-e4bd878eef7c" timestamp="2026-12-26T11:14:09.160Z" tests="0" failures="0" errors="0" time="0.007"/>
  <testsuite name="Orders / Large order" id="2a1c2cc6-8254-47a2-940c-c30a1b5fe6bd" timestamp="2026-12-26T11:14:09.160Z" tests="3" failures="0" errors="0" time="0.012">
    <testcase name="is JSON" time="0.012" classname="OrdersLargeOrder"/>
    <testcase name="answers" time="0.012" classname="OrdersLargeOrder"/>
    <testcase name="can be returned" time="0.012" classname="OrdersLargeOrder"/>
  </testsuite>
  <testsuite name="Orders / Small order" id="e5eefb8b-051c-4f1d-812f-66a85452fc3b" timestamp="2026-12-26T11:14:09.160Z" tests="3" failures="0" errors="0" time="0.006">
    <testcase name="is JSON" time="0.006" classname="OrdersSmallOrder"/>
    <testcase name="answers" time="0.006" classname="OrdersSmallOrder"/>
    <testcase name="costs five (net)" time="0.006" classname="OrdersSmallOrder"/>
  </testsuite>
  <testsuite name="Receipt" id="1343213d-690b-4aab-a57b-c79c751e6fbc" timestamp="2026-12-26T11:14:09.160Z" tests="1" failures="0" errors="0" time="0.007">
    <testcase name="has a line" time="0.007" classname="Receipt"/>
  </testsuite>
</testsuites>