<?xml version="1.0" encoding="utf-8"?>
<testsuites errors="0" failures="0" skipped="0" tests="2" time="3.831097">
  <testsuite name="schemathesis" hostname="host" errors="0" failures="0" skipped="0" tests="2" time="3.831097">
    <testcase name="GET /health" time="0.103890" />
    <testcase name="GET /total" time="3.727207" />
  </testsuite>
</testsuites>