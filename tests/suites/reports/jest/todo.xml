<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="0" failures="0" errors="0" time="0.378">
  <testsuite name="undefined" errors="0" failures="0" skipped="0" timestamp="2026-12-26T07:54:41" time="0.176" tests="0">
    <testcase classname=" ships abroad" name=" ships abroad" time="0">
    </testcase>
  </testsuite>
</testsuites>