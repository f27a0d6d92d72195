<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="10" failures="3" errors="0" time="0.179662511">
    <testsuite name="invariants/broken.test.mjs" timestamp="2026-12-26T11:07:05.602Z" hostname="host" tests="1" failures="1" errors="0" skipped="0" time="0">
        <testcase classname="invariants/broken.test.mjs" name="invariants/broken.test.mjs" time="0">
            <failure message="Failed to parse source for import analysis because the content contains invalid JS syntax. If you are using JSX, make sure to name the file with the .jsx or .tsx extension." type="Error">
Error: Failed to parse source for import analysis because the content contains invalid JS syntax. If you are using JSX, make sure to name the file with the .jsx or .tsx extension.
  Plugin: vite:import-analysis
  File: invariants/broken.test.mjs:1:0
  1  |  test(;
     |  ^
  2  |  
 ❯ TransformPluginContext._formatLog node_modules/vite/dist/node/chunks/node.js:20128:39
 ❯ TransformPluginContext.error node_modules/vite/dist/node/chunks/node.js:20125:14
 ❯ TransformPluginContext.transform node_modules/vite/dist/node/chunks/node.js:28584:10
 ❯ EnvironmentPluginContainer.transform node_modules/vite/dist/node/chunks/node.js:19894:14
 ❯ loadAndTransform node_modules/vite/dist/node/chunks/node.js:25033:26
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="invariants/shop.test.mjs" timestamp="2026-12-26T11:07:05.612Z" hostname="host" tests="9" failures="2" errors="0" skipped="4" time="0.179662511">
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; small ones &gt; cost five (net)" time="0.158045727">
            <failure message="expected 7 to be 5 // Object.is equality" type="AssertionError">
AssertionError: expected 7 to be 5 // Object.is equality

- Expected
+ Received

- 5
+ 7

 ❯ invariants/shop.test.mjs:7:30
            </failure>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; charge for 1 items" time="0.007303455">
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; charge for 2 items" time="0.004554841">
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; can be returned" time="0">
            <skipped/>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="orders &gt; are paid" time="0">
            <skipped/>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="refunds &gt; are listed" time="0">
            <skipped/>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="refunds &gt; are paid" time="0">
            <skipped/>
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="is open" time="0.000281097">
        </testcase>
        <testcase classname="invariants/shop.test.mjs" name="refunds" time="0.006683192">
            <failure message="expected 10 to be 8 // Object.is equality" type="AssertionError">
AssertionError: expected 10 to be 8 // Object.is equality

- Expected
+ Received

- 8
+ 10

 ❯ invariants/shop.test.mjs:19:28
            </failure>
        </testcase>
    </testsuite>
</testsuites>
