<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Shop" tests="5" time="0.057">
  <testsuite name="Open" id="9fbfb740-f87e-4b91-8783-6974b3aa5b1a" timestamp="2026-12-26T11:14:13.369Z" tests="1" failures="0" errors="0" time="0.033">
    <testcase name="answers" time="0.033" classname="Open"/>
  </testsuite>
  <testsuite name="Look around" id="fd2b8a8b-e858-4128-8796-122292de0e22" timestamp="2026-12-26T11:14:13.369Z" tests="0" failures="0" errors="0" time="0.005"/>
  <testsuite name="Orders / Large order" id="46d54986-981d-40ed-8a3b-db40280a6bfc" timestamp="2026-12-26T11:14:13.369Z" tests="3" failures="0" errors="0" time="0.004">
    <testcase name="is JSON" time="0.004" classname="OrdersLargeOrder"/>
    <testcase name="answers" time="0.004" classname="OrdersLargeOrder"/>
    <testcase name="can be returned" time="0.004" classname="OrdersLargeOrder"/>
  </testsuite>
  <testsuite name="Orders / Small order" id="b3857f59-8232-4f5f-b4bf-af8a9c004482" timestamp="2026-12-26T11:14:13.369Z" tests="3" failures="1" errors="0" time="0.006">
    <testcase name="is JSON" time="0.006" classname="OrdersSmallOrder"/>
    <testcase name="answers" time="0.006" classname="OrdersSmallOrder"/>
    <testcase name="costs five (net)" time="0.006" classname="OrdersSmallOrder">
      <failure type="AssertionFailure" message="expected 7 to deeply equal 5">
        <![CDATA[Failed 1 times.]]>
        <![CDATA[Collection JSON ID: bff4b46a-7ce1-4ca7-9af1-2964a9a56655.]]>
        <![CDATA[Collection name: Shop.]]>
        <![CDATA[Request name: Orders / Small order.]]>
        <![CDATA[Test description: costs five (net).]]>
        <![CDATA[Error message: expected 7 to deeply equal 5.]]>
        <![CDATA[Stacktrace: AssertionError: expected 7 to deeply equal 5
   at Object.eval sandbox-script.js:2:4).]]>
      </failure>
    </testcase>
  </testsuite>
  <testsuite name="Receipt" id="1916f21a-cd24-44df-9c0f-01fb9c4c949a" timestamp="2026-12-26T11:14:13.369Z" tests="0" failures="0" errors="1" time="0.009">
    <system-err><![CDATA[Iteration: 0

---
testScriptError: Cannot read properties of undefined (reading 'lines')
---
]]></system-err>
  </testsuite>
</testsuites>