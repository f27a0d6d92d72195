<?xml version="1.0" encoding="utf-8"?>
<testsuites errors="0" failures="1" skipped="0" tests="2" time="0.179561">
  <testsuite name="schemathesis" hostname="host" errors="0" failures="1" skipped="0" tests="2" time="0.179561">
    <testcase name="GET /health" time="0.097125" />
    <testcase name="GET /total" time="0.082436">
      <failure type="failure" message="ST108">1. Test Case ID: SmbyKc

- ST108 Response violates schema

    10 is not one of 5 or 8

    Validated against the response schema for status code 200.

    Schema:

        {
            "enum": [
                5,
                8
            ],
            "type": "integer"
        }

    Value:

        10

[200] OK:

    `10`

Reproduce with:

    curl -X GET 'http://127.0.0.1:8000/total?quantity=2'</failure>
    </testcase>
  </testsuite>
</testsuites>