<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="8" failures="0" errors="0" time="0.993">
  <testsuite name="orders" errors="0" failures="0" skipped="1" timestamp="2026-12-26T11:06:49" time="0.538" tests="7">
    <testcase classname="orders small ones cost five" name="orders small ones cost five" time="0.079">
    </testcase>
    <testcase classname="orders charge for 1 items" name="orders charge for 1 items" time="0.013">
    </testcase>
    <testcase classname="orders charge for 2 items" name="orders charge for 2 items" time="0.018">
    </testcase>
    <testcase classname="orders are listed" name="orders are listed" time="0.007">
    </testcase>
    <testcase classname="orders can be returned" name="orders can be returned" time="0">
    </testcase>
    <testcase classname="refunds are listed" name="refunds are listed" time="0.001">
    </testcase>
    <testcase classname="refunds are paid" name="refunds are paid" time="0">
      <skipped/>
    </testcase>
    <testcase classname=" is open" name=" is open" time="0.001">
    </testcase>
  </testsuite>
  <testsuite name="receipts" errors="0" failures="0" skipped="0" timestamp="2026-12-26T11:06:49" time="0.102" tests="1">
    <testcase classname="receipts are printed" name="receipts are printed" time="0.005">
    </testcase>
  </testsuite>
  <testsuite name="undefined" errors="0" failures="0" skipped="0" timestamp="2026-12-26T11:06:49" time="0.11" tests="0">
    <testcase classname=" ships abroad" name=" ships abroad" time="0">
    </testcase>
  </testsuite>
</testsuites>