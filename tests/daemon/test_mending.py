"""What the daemon pays for, what it writes down, and whom it tells."""

import json
import re
import shlex
import threading
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from loopd.results import START
from tests.daemon.rig import EVERY_SECOND, MEND, NO_PATCH
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, SHOP, TOTAL, until
from tests.support.provider import Raw

VOLATILE = """\
import os
import random
import string
import time
import uuid

from client import call


def test_total_includes_shipping():
    tag = "".join(random.choices(string.ascii_letters, k=12))
    if call("total", price=7, quantity=2) != 19:
        raise AssertionError(f"wrong total at {os.environ['TARGET_URL']}, {time.ctime()}, {uuid.uuid4()}, '{tag}'")
"""
RACY = """
def test_passes_only_the_second_time():
    import os

    with open(os.path.expanduser("~/turns"), "a") as turns:
        turns.write(".")
        assert turns.tell() == 2
"""


@pytest.fixture
def shop(shop):
    """A shop whose failures cost one pass each."""
    shop.configure(loop={"trace": False}, suite={"rerun": False})
    shop.commit()
    return shop


def entries(shop):
    return re.findall(r"<!-- /loopd run=\S+ outcome=(\w+)", shop.git("show", "HEAD:LOOP.md", check=False))


def test_a_committed_fault_is_mended_recorded_notified_once_and_shown(shop, provider, webhook, watch):
    model = provider(MEND)
    shop.write(".env", f"HOOK={webhook.url}\n")
    shop.configure(watch={"webhook": "${HOOK}"})
    shop.use(model)
    daemon = watch("--ui-port", "0")
    daemon.ran(trigger="start", outcome="green")

    shop.break_total()
    fixed = daemon.ran(trigger="commit", outcome="fixed")
    daemon.until(lambda: webhook.bodies)
    assert GOOD_TOTAL in shop.git("show", "HEAD:shop.py")
    assert entries(shop) == ["green", "fixed"]
    assert shop.git("status", "--porcelain") == ""

    url = daemon.said("dashboard")[0].split()[-1]
    browser = build_opener(ProxyHandler({}))
    assert fixed["run_id"] in browser.open(url).read().decode()
    assert "Mend the fault" in browser.open(f"{url}/runs/{fixed['run_id']}").read().decode()

    # Neither of its own commits is a trigger, and a green that stays green leaves no trace.
    count, head = len(daemon.runs()), shop.commit("Say nothing")
    assert daemon.ran(after=count) == daemon.ran(head=head, outcome="green")
    assert daemon.stop() == 0
    assert shop.git("rev-parse", "HEAD") == head
    assert len(model.requests) == 1
    [notice] = webhook.bodies
    assert (notice["event"], notice["run_id"]) == ("fixed", fixed["run_id"])
    assert notice["patches"][0]["commit"] == shop.git("rev-parse", "HEAD~2")
    assert "quiet-path" not in daemon.log + shop.read("LOOP.md")
    assert shop.processes() == []


@pytest.mark.slow
def test_a_broken_start_is_mended_and_an_intermittent_failure_starts_no_worker(shop, webhook, watch):
    shop.configure(target={"disposable": True}, fixer={"order": ["builtin"]}, watch={"webhook": webhook.url})
    shop.configure(watch={"saves": False}, suite={"rerun": True}, fixer={"undo": "land"})
    shop.commit()
    daemon = watch()
    daemon.ran(outcome="green")

    shop.replace("shop.py", GOOD_TOTAL, GOOD_TOTAL + ")")
    shop.commit()
    daemon.until(lambda: webhook.bodies)
    assert (webhook.events, webhook.bodies[0]["patches"][0]["invariants"]) == (["fixed"], [START])
    assert shop.read("shop.py") == SHOP

    count = len(daemon.runs())
    shop.append("invariants/test_shop.py", RACY)
    shop.commit()
    daemon.until(lambda: webhook.events[1:])
    assert (webhook.events[1:], len(daemon.runs()) - count) == (["gave_up"], 1)


def test_the_same_unfixable_failure_is_paid_for_once(shop, provider, webhook, watch):
    model = provider(NO_PATCH)
    shop.write("invariants/test_shop.py", VOLATILE)
    shop.configure(watch={"webhook": webhook.url})
    shop.use(model)
    shop.break_total()
    daemon = watch()
    daemon.until(lambda: webhook.bodies)
    price = len(model.requests)
    assert daemon.stop() == 0

    shop.append("LOOP.md", "\nA reviewer's remark.\n")
    shop.commit("Remark on the log")
    daemon = watch()
    daemon.ran(trigger="start", outcome="red")
    assert entries(shop) == ["red"]

    shop.replace("shop.py", BAD_TOTAL, GOOD_TOTAL)
    shop.commit("Mend it by hand")
    daemon.until(lambda: len(webhook.bodies) == 2)
    assert webhook.events == ["gave_up", "recovered"]
    assert webhook.bodies[0]["invariants"][0]["id"] == TOTAL
    assert entries(shop) == ["red", "green"]
    assert len(model.requests) == price > 0


@pytest.mark.slow
def test_a_dead_provider_is_tried_again_without_filling_the_log(shop, provider, webhook, watch):
    model = provider(Raw(401, {"error": {"message": "no"}}))
    shop.configure(watch={"webhook": webhook.url})
    shop.use(model)
    shop.break_total()
    daemon = watch(constants="watch.BACK_OFF_SECONDS = (0.1, 600)")
    daemon.until(lambda: any("Still no model" in text for text in daemon.said("provider")))
    assert daemon.stop() == 0
    assert entries(shop) == ["red"]

    model.replies[:] = [MEND]
    watch().until(lambda: len(webhook.bodies) == 2)
    assert webhook.events == ["broke", "fixed"]


@pytest.mark.slow
def test_the_daily_budget_cuts_a_run_short_and_survives_a_restart(shop, provider, watch):
    limit = {"daily_money": 0.5}
    model = provider(NO_PATCH)  # which would earn a second request
    table = {**model.table(), "input_price": 10_000}
    shop.configure(providers={"p": table}, fixer={"order": ["p"]}, watch=limit)
    shop.break_total()
    daemon = watch()
    assert "daily_money" in daemon.until(lambda: daemon.said("budget")[1:])[0]
    daemon.stop()

    shop.append("shop.py", "# New code deserves a new try, but not today.\n")
    daemon = watch()
    daemon.until(lambda: daemon.said("budget"))
    assert [run["outcome"] for run in daemon.runs()] == ["red"]
    assert len(model.requests) == 1


def test_a_proposal_is_made_once_and_told_in_slacks_form(shop, provider, webhook, watch):
    model = provider({**MEND, "commit_message": "Mend <!channel> & <http://x|this>"})
    schedules = {"all": EVERY_SECOND}
    shop.configure(watch={"webhook": webhook.url, "webhook_format": "slack", "schedules": schedules})
    shop.use(model)
    head = shop.break_total()
    daemon = watch("--propose")
    proposed = daemon.ran(outcome="proposed")
    assert shop.git("rev-parse", "HEAD") == head
    shop.write("README.md", "Other code, and the same failure.\n")
    daemon.ran(head=shop.commit(), outcome="red")
    daemon.ticks(2)  # the second begins only when the first is known not to lead to a model
    daemon.stop()
    assert len(model.requests) == 1
    [body] = webhook.bodies
    assert "&lt;!channel&gt; &amp;" in body["text"] and "<" not in json.dumps(body)
    assert "a proposal waits" in body["text"]
    assert f"loopd apply {proposed['run_id']}" in body["text"]


@pytest.mark.parametrize("how", ["terminate", "kill"])
@pytest.mark.slow
def test_a_stop_while_a_model_thinks_leaves_nothing_running(shop, provider, watch, how):
    answer = threading.Event()
    model = provider(lambda _: answer.wait(120) and MEND)
    shop.use(model)
    head = shop.break_total()
    daemon = watch()
    daemon.until(lambda: model.requests)
    assert not any("jiter" in each.path for each in psutil.Process(daemon.child.pid).memory_maps()), "an SDK is loaded"
    getattr(daemon.child, how)()
    assert daemon.child.wait(60) == (0 if how == "terminate" else -9)
    until(lambda: not shop.processes())
    answer.set()
    assert json.loads(shop.read(".git/loopd/state/index.jsonl").splitlines()[-1])["outcome"] == "interrupted"
    assert shop.git("rev-parse", "HEAD") == head


@pytest.mark.slow
def test_under_watch_a_deleted_invariant_needs_attention(broken, watch):
    broken.configure(suite={"rerun": False}, loop={"trace": False})
    broken.commit()
    daemon = watch()
    daemon.until(lambda: daemon.said("gave_up"))
    broken.replace("invariants/test_shop.py", "def test_total", "def no_test_total")
    broken.commit()
    daemon.until(lambda: "## Green" in broken.git("show", "HEAD:LOOP.md"))
    daemon.stop()
    status = broken.loopd("status", "--json").json
    assert (status["state"], status["loosened"][0]["change"]) == ("attention", "missing")
    broken.loopd(*shlex.split(status["next"][0]["command"])[1:])
    assert broken.loopd("status").stdout.startswith("holding: ")
