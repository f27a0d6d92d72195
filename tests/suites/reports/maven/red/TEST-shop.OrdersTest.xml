<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.OrdersTest" time="0.003" tests="3" errors="0" skipped="1" failures="1">
  <properties>
  </properties>
  <testcase name="canBeReturned" classname="shop.OrdersTest" time="0">
    <skipped message="not yet"/>
  </testcase>
  <testcase name="largeOnesAreCharged" classname="shop.OrdersTest" time="0"/>
  <testcase name="smallOnesCostFive" classname="shop.OrdersTest" time="0.002">
    <failure message="expected:&lt;5&gt; but was:&lt;7&gt;" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: expected:<5> but was:<7>
	at shop.OrdersTest.smallOnesCostFive(OrdersTest.java:12)
]]></failure>
  </testcase>
</testsuite>