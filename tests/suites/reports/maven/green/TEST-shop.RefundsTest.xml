<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.RefundsTest" time="0.163" tests="1" errors="0" skipped="0" failures="0">
  <properties>
  </properties>
  <testcase name="arePaid" classname="shop.RefundsTest" time="0.003"/>
</testsuite>