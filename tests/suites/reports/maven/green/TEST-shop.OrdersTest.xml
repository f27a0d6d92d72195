<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.OrdersTest" time="0.001" tests="3" errors="0" skipped="1" failures="0">
  <properties>
  </properties>
  <testcase name="canBeReturned" classname="shop.OrdersTest" time="0">
    <skipped message="not yet"/>
  </testcase>
  <testcase name="largeOnesAreCharged" classname="shop.OrdersTest" time="0.001"/>
  <testcase name="smallOnesCostFive" classname="shop.OrdersTest" time="0"/>
</testsuite>