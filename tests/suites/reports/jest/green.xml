<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="7" failures="0" errors="0" time="0.659">
  <testsuite name="orders" errors="0" failures="0" skipped="1" timestamp="2026-12-26T07:51:57" time="0.279" tests="7">
    <testcase classname="orders small ones cost five" name="orders small ones cost five" time="0.072">
    </testcase>
    <testcase classname="orders charge for 1 items" name="orders charge for 1 items" time="0.021">
    </testcase>
    <testcase classname="orders charge for 2 items" name="orders charge for 2 items" time="0.006">
    </testcase>
    <testcase classname="orders are listed" name="orders are listed" time="0.005">
    </testcase>
    <testcase classname="orders can be returned" name="orders can be returned" time="0">
    </testcase>
    <testcase classname="refunds are listed" name="refunds are listed" time="0.005">
    </testcase>
    <testcase classname="refunds are paid" name="refunds are paid" time="0">
      <skipped/>
    </testcase>
    <testcase classname=" is open" name=" is open" time="0.001">
    </testcase>
  </testsuite>
  <testsuite name="undefined" errors="0" failures="0" skipped="0" timestamp="2026-12-26T07:51:57" time="0.171" tests="0">
    <testcase classname=" ships abroad" name=" ships abroad" time="0">
    </testcase>
  </testsuite>
</testsuites>