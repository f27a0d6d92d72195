<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.RefundsTest" time="0.16" tests="1" errors="0" skipped="0" failures="1">
  <properties>
  </properties>
  <testcase name="shop.RefundsTest" classname="shop.RefundsTest" time="0.155">
    <failure message="expected:&lt;8&gt; but was:&lt;10&gt;" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: expected:<8> but was:<10>
	at shop.RefundsTest.order(RefundsTest.java:11)
]]></failure>
  </testcase>
</testsuite>