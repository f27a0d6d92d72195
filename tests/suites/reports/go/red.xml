<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="6" failures="4" errors="0" time="1.166765">
	<testsuite tests="6" failures="3" time="0.034000" name="example.com/shop/invariants" timestamp="2026-12-26T11:08:02Z">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.com/shop/invariants" name="TestTotal" time="0.010000">
			<failure message="Failed" type="">=== RUN   TestTotal&#xA;    shop_test.go:13: the total is 7&#xA;--- FAIL: TestTotal (0.01s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/invariants" name="TestOrders/small_ones" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestOrders/small_ones&#xA;    shop_test.go:19: got 7, want 5&#xA;    --- FAIL: TestOrders/small_ones (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/invariants" name="TestOrders" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestOrders&#xA;--- FAIL: TestOrders (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/shop/invariants" name="TestLater" time="0.000000">
			<skipped message="=== RUN   TestLater&#xA;    shop_test.go:25: not yet&#xA;--- SKIP: TestLater (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="example.com/shop/invariants" name="TestOrders/are_listed" time="0.000000"></testcase>
		<testcase classname="example.com/shop/invariants" name="TestOpen" time="0.000000"></testcase>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.006000" name="example.com/shop/invariants/refunds" timestamp="2026-12-26T11:08:02Z">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="" name="TestMain" time="0.000000">
			<failure message="Failed" type="">the order to refund cost 10&#xA;FAIL&#x9;example.com/shop/invariants/refunds&#x9;0.005s&#xA;</failure>
		</testcase>
	</testsuite>
</testsuites>