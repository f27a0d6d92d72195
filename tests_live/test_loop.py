"""The real loop against a real model. A model may miss, so this asserts what must hold either way."""

import json

from tests.support.project import TOTAL


def test_the_outcome_is_true_whatever_the_model_replies(live):
    broken = live.break_total()

    child = live.spawn("run", "--json")
    try:
        stdout, stderr = child.communicate(timeout=3300)
    finally:
        child.kill()
    print(stderr)
    report = json.loads(stdout)
    for call in report["provider_calls"]:
        print("{provider} {model}: {result}, {seconds:.0f} s, {input_tokens}+{output_tokens} tokens".format(**call))
    print(f"Outcome: {report['outcome']} after {report['iterations']} iteration(s)")

    replies = [call for call in report["provider_calls"] if call["result"] in ("patch", "refused", "declined", "asked")]
    assert any(call["input_tokens"] and call["output_tokens"] for call in replies), report["provider_calls"]
    assert report["usage"]["output_tokens"] >= sum(call["output_tokens"] for call in replies)
    assert live.git("status", "--porcelain") == ""
    changed = set(live.git("diff", "--name-only", broken).splitlines()) - {"LOOP.md"}
    check = live.loopd("check", "--json")
    if child.returncode == 0:
        assert (report["outcome"], check.outcome) == ("fixed", "green")
        assert changed
        assert changed <= {"shop.py", "app.py"}
    else:
        assert (child.returncode, check.verdicts[TOTAL]) == (1, "failed")
        assert changed == set()
