<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="7" failures="0" errors="0" time="9.919603">
	<testsuite tests="6" failures="0" time="0.019000" name="example.com/shop/invariants" timestamp="2026-12-26T11:07:51Z">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.com/shop/invariants" name="TestLater" time="0.000000">
			<skipped message="=== RUN   TestLater&#xA;    shop_test.go:25: not yet&#xA;--- SKIP: TestLater (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="example.com/shop/invariants" name="TestTotal" time="0.010000"></testcase>
		<testcase classname="example.com/shop/invariants" name="TestOrders/small_ones" time="0.010000"></testcase>
		<testcase classname="example.com/shop/invariants" name="TestOrders/are_listed" time="0.000000"></testcase>
		<testcase classname="example.com/shop/invariants" name="TestOrders" time="0.010000"></testcase>
		<testcase classname="example.com/shop/invariants" name="TestOpen" time="0.000000"></testcase>
	</testsuite>
	<testsuite tests="1" failures="0" time="0.006000" name="example.com/shop/invariants/refunds" timestamp="2026-12-26T11:07:51Z">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.com/shop/invariants/refunds" name="TestPaid" time="0.000000"></testcase>
	</testsuite>
</testsuites>