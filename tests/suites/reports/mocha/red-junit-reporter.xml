<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Mocha Tests" time="0.114" tests="8" failures="2" skipped="1">
  <testsuite name="Root Suite" timestamp="2026-12-26T10:56:37" tests="1" time="0.000" failures="0">
    <testcase name="is open" time="0.000" classname="is open">
    </testcase>
  </testsuite>
  <testsuite name="orders" timestamp="2026-12-26T10:56:37" tests="4" file="invariants/shop.test.js" time="0.000" failures="0">
    <testcase name="orders charge for 1 items" time="0.080" classname="charge for 1 items">
    </testcase>
    <testcase name="orders charge for 2 items" time="0.005" classname="charge for 2 items">
    </testcase>
    <testcase name="orders are listed" time="0.000" classname="are listed">
    </testcase>
  </testsuite>
  <testsuite name="small ones" timestamp="2026-12-26T10:56:37" tests="1" file="invariants/shop.test.js" time="0.015" failures="1">
    <testcase name="orders small ones cost five (net)" time="0.012" classname="cost five (net)">
      <failure message="Expected values to be strictly equal:

7 !== 5
" type="AssertionError"><![CDATA[AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:

7 !== 5

    at Context.<anonymous> (invariants/shop.test.js:7:14)
    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)

      + expected - actual

      -7
      +5
      ]]></failure>
    </testcase>
  </testsuite>
  <testsuite name="refunds" timestamp="2026-12-26T10:56:37" tests="2" file="invariants/shop.test.js" time="0.009" failures="1">
    <testcase name="refunds &quot;before all&quot; hook for &quot;are listed&quot;" time="0.008" classname="&quot;before all&quot; hook for &quot;are listed&quot;">
      <failure message="Expected values to be strictly equal:

10 !== 8
" type="AssertionError"><![CDATA[AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:

10 !== 8

    at Context.<anonymous> (invariants/shop.test.js:21:12)
    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)

      + expected - actual

      -10
      +8
      ]]></failure>
    </testcase>
  </testsuite>
</testsuites>