"""The daemon's small decisions, which would take a run each through the command line."""

import json
import socket
import time
from dataclasses import asdict
from datetime import UTC, datetime

import pytest
import tenacity
from pydantic import TypeAdapter

from loopd.config.load import load
from loopd.daemon import daily_budget
from loopd.daemon.attempts import AttemptNote, PastAttempts, current_note
from loopd.daemon.configuration import Configuration
from loopd.daemon.notices import advance
from loopd.daemon.runs import MendOrder
from loopd.daemon.saves import SaveTracker
from loopd.daemon.triggers import next_tick
from loopd.daemon.upstream import CannotFastForward, fast_forward
from loopd.daemon.webhook import _post, deliver
from loopd.errors import UserError
from loopd.repo.git import Repo
from loopd.results import START, Selection
from loopd.run.proposals import seen
from loopd.state.events import BundleBuilt, Counts, Finding, ProviderTried, RunEnded
from loopd.state.fingerprint import common_digest, fingerprint
from loopd.state.notes import NoteFolder
from loopd.state.record import Record
from tests.run.test_proposals import proposing
from tests.support.project import Project


def failure(message):
    return Finding(id="test_it", verdict="failed", message=message)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("500 for url: http://127.0.0.1:40312/a", "500 for url: http://127.0.0.1:5121/a", True),
        ("stale at 2031-01-02T03:04:05Z", "stale at 2031-11-12T13:14:15.123Z", True),
        ("Date: Mon, 30 Jun 2031 23:59:59 GMT", "Date: Tue, 01 Jul 2031 00:00:01 GMT", True),
        ("<Deal at 0x7f3a2c> ord_9fK2", "<Deal at 0x55aa01> ord_Zz71", True),
        ("id 0b9f6c1e-aaaa-4c3b-8d2e-5f6a7b8c9d0e", "id 77e1c2d3-12ab-4fff-bbbb-0a1b2c3d4e5f", True),
        ("assert 9 == 19", "assert 12 == 19", False),
        ("assert 'open' == 'paid'", "assert 'void' == 'paid'", False),
        ("assert 9 == 19", "KeyError: 'total'", False),
    ],
)
def test_volatile_values_do_not_make_a_failure_new(one, other, same):
    assert (common_digest([failure(one)]) in fingerprint(failure(other))) == same


def test_a_value_that_differs_between_runs_of_the_same_code_is_volatile():
    known = common_digest([failure("order 7 is unpaid"), failure("order 8 is unpaid")])
    assert known in fingerprint(failure("order 61 is unpaid"))
    assert known not in fingerprint(failure("order 61 is missing"))


def red(message, *events):
    return Record([*events, RunEnded(outcome="red", findings=(failure(message),))])


def test_a_failure_that_had_its_try_is_given_up_until_its_message_changes():
    past = PastAttempts(AttemptNote(), fix_timeouts=False)
    assert past.untried(red("wrong total")) == {"test_it"}

    bundle = BundleBuilt.model_construct(failures=(failure("wrong total"),))
    past.learn(red("wrong total"), red("wrong total", bundle), out_of_daily_budget=False)

    assert (past.given_up(red("wrong total")), past.untried(red("wrong total"))) == ({"test_it"}, set())
    assert (past.given_up(red("absurd total")), past.untried(red("absurd total"))) == (set(), {"test_it"})


@pytest.mark.parametrize("verdict", ["failed", "flaky"])
def test_an_intermittent_failure_is_given_up_even_when_it_next_looks_steady(verdict):
    racy = Finding(id="test_it", verdict=verdict, message="lost 1", intermittent=Counts(failed=1, passed=2))
    seen = Record([RunEnded(outcome="red", findings=(racy,))])
    before_a_try, after_a_try = (PastAttempts(AttemptNote(), fix_timeouts=False) for _ in range(2))

    assert before_a_try.give_up_intermittent(seen) and not before_a_try.give_up_intermittent(seen)
    after_a_try.learn(red("lost 1"), seen, out_of_daily_budget=False)

    for past in (before_a_try, after_a_try):
        assert (past.untried(seen), past.untried(red("another race")), past.note.setbacks) == (set(), set(), 0)


def test_what_was_paid_for_is_forgotten_when_the_code_or_the_fixers_change(shop):
    repo = Repo.around(shop.root)
    saves = SaveTracker(repo)
    stored = asdict(AttemptNote(head=repo.head(), fixers=["one"], paid=["digest"]))

    def is_remembered(fixers=("one",)):
        saves.before_run()
        return current_note(stored, repo.head(), list(fixers), repo, saves).paid == ["digest"]

    assert is_remembered() and not is_remembered(["another"])
    shop.write("LOOP.md", "A reviewer's remark.\n")
    shop.commit()
    assert is_remembered()
    shop.append("shop.py", "# The code has changed.\n")
    assert not is_remembered()
    shop.commit()
    assert not is_remembered()


def test_each_of_many_saves_during_runs_is_still_to_be_verified(shop):
    saves = SaveTracker(Repo.around(shop.root))
    saves.before_run()
    saves.after_run(patched=())
    assert not saves.has_new_saves()
    for number in range(5):
        saves.before_run()
        shop.append("shop.py", f"# {number}\n")
        saves.after_run(patched=())
        assert saves.has_new_saves()


@pytest.mark.parametrize(
    ("name", "limit", "key", "left"), [("daily_tokens", 100, "tokens", 40), ("daily_money", 0.75, "money", 0.25)]
)
def test_the_daily_budget_caps_a_run_and_then_stops_it(project, name, limit, key, left):
    project.configure(watch={name: limit})
    settings, notes = load(project.root, project.root), NoteFolder(project.home / "notes")
    answer = ProviderTried.model_construct(model="m", result="patch", input_tokens=50, output_tokens=10, cost=0.5)

    daily_budget.charge(notes, answer)
    spent = daily_budget.spent_today(notes)
    assert spent.limit_reached(settings.config.watch) is None
    assert getattr(spent.cap(settings).config.budget, key) == left

    daily_budget.charge(notes, answer)
    assert daily_budget.spent_today(notes).limit_reached(settings.config.watch) == f"watch.{name} = {limit}"


def test_the_worker_gets_the_very_settings_that_the_daemon_has(project, monkeypatch):
    monkeypatch.setenv("NOT_UTF8", "caf\udce9")
    project.write(".env", "SOME_KEY=value\n")
    project.configure(target={"start": "serve", "copy": ["data"]}, providers={"p": {"model": "m"}})
    order = MendOrder(load(project.root, project.root), Selection(tier="quick"), "commit", False, True)
    adapter = TypeAdapter(MendOrder)

    line = json.dumps(adapter.dump_python(order, by_alias=True), default=str)

    assert adapter.validate_python(json.loads(line)) == order


@pytest.mark.parametrize(
    ("tables", "problem"),
    [
        ({"watch": {"schedules": {"all": "nightly"}}}, "schedules.all is not a cron expression"),
        ({"watch": {"webhook": "${UNSET_HOOK}"}}, "needs the variable UNSET_HOOK"),
        ({"target": {"start": None}}, "no target"),
    ],
)
def test_bad_settings_are_refused(shop, monkeypatch, tables, problem):
    monkeypatch.delenv("TARGET_URL", raising=False)
    shop.configure(**tables)
    with pytest.raises(UserError, match=problem):
        Configuration(Repo.around(shop.root), load(shop.root, shop.root), None, "text")


def test_only_commits_to_the_log_are_carried_over_a_fast_forward(shop):
    origin = Project(shop.home, "origin")
    origin.git("pull", "-q", str(shop.root), "main")
    shop.git("remote", "add", "-f", "origin", str(origin.root))
    shop.git("branch", "-u", "origin/main")
    repo = Repo.around(shop.root)
    shop.write("LOOP.md", "An entry.\n")
    shop.commit()
    origin.write("one.txt", "1")
    upstream = origin.commit()

    assert fast_forward(repo, 60) == upstream
    assert (shop.git("rev-parse", "HEAD^"), shop.git("diff", "--name-only", "HEAD^")) == (upstream, "LOOP.md")

    shop.write("one.txt", "edited")
    local = shop.commit("Local work")
    origin.commit()
    with pytest.raises(CannotFastForward, match="commits that its upstream lacks"):
        fast_forward(repo, 60)
    assert shop.git("rev-parse", "HEAD") == local


@pytest.mark.parametrize(("status", "problem", "posts"), [(200, None, 1), (404, "HTTP 404", 1), (503, "HTTP 503", 3)])
def test_a_notice_is_posted_again_only_if_that_may_help(webhook, monkeypatch, status, problem, posts):
    monkeypatch.setattr(_post.retry, "wait", tenacity.wait_none())
    webhook.status = status
    assert deliver(webhook.url, {"event": "broke"}) == problem
    assert webhook.events == ["broke"] * posts


def test_a_webhook_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(_post.retry, "stop", tenacity.stop_after_attempt(1))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert deliver(f"http://127.0.0.1:{silent.getsockname()[1]}", {}, seconds=0.2) == "no answer in time"


def test_notices_follow_changes_of_state_across_tiers_and_outages():
    state = {}
    for tier, outcome, verdicts, given_up, expected in [
        ("all", "green", {"a": "passed", "b": "passed"}, (), None),
        ("slow", "red", {"b": "failed"}, (), "broke"),
        ("quick", "green", {"a": "passed"}, (), None),
        ("slow", "red", {"b": "failed"}, ("b",), "gave_up"),
        ("all", "red", {"a": "passed", "b": "failed"}, ("b",), None),
        ("all", "inconclusive", {}, (), "broke"),
        ("quick", "inconclusive", {"a": "infra"}, (), None),
        ("all", "red", {"a": "passed", "b": "failed"}, ("b",), None),
        ("all", "green", {"a": "passed"}, (), "recovered"),
        ("all", "error", {}, (), "broke"),
        ("quick", "green", {"a": "passed"}, (), "recovered"),
        ("quick", "red", {"a": "passed", "c": "failed"}, (), "broke"),
        ("quick", "green", {"a": "passed"}, (), "recovered"),
        ("all", "red", {"b": "failed"}, ("b",), "gave_up"),
        ("slow", "error", {START: "failed"}, (), "broke"),
        ("all", "error", {START: "failed"}, (START,), "gave_up"),
        ("all", "red", {"b": "failed"}, ("b",), None),
        ("all", "green", {"b": "passed"}, (), "recovered"),
        ("slow", "error", {START: "failed"}, (), "broke"),
        ("quick", "green", {"a": "passed"}, (), "recovered"),
        ("empty", "inconclusive", {"(nothing selected)": "skipped"}, (), None),
    ]:
        findings = tuple(Finding(id=name, verdict=verdict) for name, verdict in verdicts.items())
        kind, state = advance(state, Record([RunEnded(outcome=outcome, findings=findings)]), tier, given_up)
        assert kind == expected, (tier, outcome, verdicts)


def test_a_broken_start_with_a_proposal_is_told_once_and_not_as_given_up():
    run, failed = proposing(START), RunEnded(outcome="error", findings=(Finding(id=START, verdict="failed"),))
    kind, state = advance({}, run, "all", {START})
    later = Record([seen(run, [START]), failed])
    assert (kind, advance(state, later, "all", {START})[0]) == ("proposed", None)


def test_the_next_tick_is_in_the_future_when_clocks_go_back(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        repeated_hour = datetime(2031, 11, 2, 6, 10, tzinfo=UTC).timestamp()
        tick = next_tick("30 * * * *", repeated_hour)
    time.tzset()
    assert 0 < tick - repeated_hour <= 2 * 3600
