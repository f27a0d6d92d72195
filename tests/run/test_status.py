"""The status is never `holding` unless that is true, and always has a command that moves it on."""

import copy
import os
import random
import shlex
import tomllib
from contextlib import ExitStack, closing, suppress
from functools import partial

import pytest

from loopd.dashboard.history import History
from loopd.dashboard.overview import Overview
from loopd.repo import contents
from loopd.results import Selection
from loopd.state import events as e
from loopd.state.check_log import CheckLog, FailedTry
from loopd.state.record import Record
from loopd.state.store import Store
from tests.run.rules import Killed, Rules, cannot_collect, is_down, kill
from tests.support.patches import FIX, useless

SEEDS, STEPS = int(os.environ.get("LOOPD_STATUS_SEEDS", "1")), 60


@pytest.fixture
def make_rules(project):
    with ExitStack() as stack:
        yield lambda folder=".", **more: stack.enter_context(closing(Rules(project, folder, **more)))


@pytest.fixture
def rules(make_rules):
    return make_rules()


@pytest.fixture
def green(rules):
    assert rules.state == "unknown"
    rules.check()
    assert rules.state == "holding"
    return rules


@pytest.fixture
def red(green):
    green.set_value("a", 2)
    green.project.commit()
    green.check()
    assert green.state == "failing"
    return green


def test_each_project_has_its_own_state_unless_it_uses_the_other(project, make_rules):
    first, second = make_rules("first"), make_rules("second")
    first.set_value("a", 2)
    first.check()
    second.check("run")
    assert (first.state, second.state) == ("failing", "holding")
    first.set_value("a", 1)
    assert (first.state, second.state) == ("unknown", "holding")

    project.write("second/uses.py", "from first import values\n")
    second.check()
    first.set_value("a", 3)
    assert second.state == "unknown"


def test_a_linked_worktree_has_its_own_state_even_inside_the_tree(green, project):
    project.git("worktree", "add", "-q", "linked")
    linked = copy.copy(green)
    linked.folder = project.root / "linked"
    assert linked.state == "unknown"
    linked.set_value("a", 2)
    linked.check()
    assert (green.state, linked.state) == ("holding", "failing")


@pytest.mark.parametrize("large_index_bytes", [0, 10**9])
def test_any_edit_makes_it_unknown_until_it_is_undone(green, project, monkeypatch, large_index_bytes):
    monkeypatch.setattr(contents, "_LARGE_INDEX_BYTES", large_index_bytes)
    edits = [
        "echo 'a = 2' > extra.py",
        "echo 'a = 2' > values.py && git add values.py",
        "echo 'a = 2' > values.py && git commit -qam Edit",
        "rm values.py",
        "chmod +x values.py",
        "ln -s values.py link.py",
        "git update-index --assume-unchanged values.py && echo 'a = 2' > values.py",
        "git update-index --skip-worktree values.py && echo 'a = 2' > values.py",
        "git init -q inner && echo 1 > inner/x.py",
        "echo .env.local > .git/info/exclude && echo A=1 > .env.local",
        "echo invariants > .git/info/exclude && mkdir invariants && echo 1 > invariants/test_x.py",
    ]
    flags = "git update-index --no-assume-unchanged values.py; git update-index --no-skip-worktree values.py"
    undo = f"{flags}; git reset -q --hard {project.git('rev-parse', 'HEAD')}; git clean -qffdx"
    for edit in edits:
        project.git("-c", f"alias.do=!{edit}", "do")
        assert green.state == "unknown", edit
        project.git("-c", f"alias.do=!{undo}", "do")
    assert green.state == "holding"


def test_an_edit_that_a_clean_filter_hides_counts(rules, project):
    project.git("config", "filter.quiet.clean", "sed /^c/d")
    project.write(".gitattributes", "values.py filter=quiet\n")
    project.commit()
    rules.check()
    rules.set_value("c", 5)
    assert rules.state == "unknown"


def test_committing_what_was_checked_changes_nothing_and_loop_md_says_what_was(rules, project, monkeypatch):
    project.git("config", "core.autocrlf", "input")
    project.write("new.py", b"1\r\n")
    rules.set_value("c", 3)
    objects = project.git("count-objects")
    rules.check()
    assert (rules.state, project.git("count-objects")) == ("holding", objects)
    rules.check("run", keyword="a")
    assert "`-k a`" in project.read("LOOP.md") and "uncommitted" in project.read("LOOP.md")
    project.commit()
    assert rules.state == "holding"
    assert not rules.check().all(e.UncommittedSeen)

    monkeypatch.setattr(contents, "MAX_HASHED_BYTES", 1)
    project.write("data.bin", "large")
    rules.check()
    assert rules.state == "holding"
    project.write("data.bin", "LARGE")
    assert rules.state == "unknown"


def test_an_edit_during_the_run_counts_even_if_it_is_put_back(red):
    def mend_for_a_moment():
        red.set_value("a", 1)
        return lambda: red.set_value("a", 2)

    assert red.check(meanwhile=mend_for_a_moment).end.outcome == "green"
    assert red.state == "failing"
    red.set_value("a", 1)
    red.check(meanwhile=lambda: red.set_value("c", 1))
    assert red.state == "unknown" and "values.py" in red.status().details[0]


def test_what_the_service_writes_does_not_keep_it_unknown(green, project):
    green.check(meanwhile=lambda: project.write("shop.db", os.urandom(8)))
    project.write("server.log", "A line")
    assert green.state == "holding"
    project.commit()

    def states_of_two_checks(file, contents):
        return [(green.check(meanwhile=partial(project.write, file, each)), green.state)[1] for each in contents]

    assert states_of_two_checks("uploads/1.json", "12") == ["unknown", "holding"]
    project.commit()
    assert states_of_two_checks("uploads/1.json", "34") == ["unknown", "unknown"]  # a person may be editing it
    assert states_of_two_checks("shared.py", ["0\n"] * 2) == ["unknown", "unknown"]
    project.append("loopd.toml", '[commands]\nbefore = "true"\n')
    assert states_of_two_checks("values.py", [project.read("values.py")] * 2) == ["unknown", "holding"]


def test_where_commits_are_served_committing_an_edit_needs_a_new_check(rules, project):
    project.replace("loopd.toml", "reload = true", 'deploy = "true"\ndisposable = true')
    rules.check()
    assert rules.state == "holding"
    project.commit()
    assert rules.state == "unknown"


def test_only_a_whole_check_on_the_projects_own_target_gives_holding(rules, project, monkeypatch):
    project.write("other.toml", project.read("loopd.toml"))
    for selection in (Selection(keyword="a"), Selection(tier="x"), Selection(paths=("a",)), Selection(changed=())):
        rules.check(selection=selection)
    rules.check(target_url=rules.url)
    rules.check(file=project.root / "other.toml")
    rules.check(request={"with_baseline": False})
    with monkeypatch.context() as patched:
        patched.setenv("TARGET_URL", f"{rules.url}/healthy")
        assert rules.check().end.outcome == "green"
    assert rules.state == "unknown"
    assert rules.status(file=project.root / "other.toml").state == "holding"


def test_red_stays_red_and_green_does_not_outlive_a_run_that_proved_nothing(red):
    assert red.check(target_url=f"{red.url}/healthy").end.outcome == "green"
    red.check(keyword="b")
    red.check(meanwhile=cannot_collect)
    assert red.state == "failing"
    red.write_rules(a=2, b=1)  # the other target has not made the ratchet forget the failure
    red.check()
    assert red.state == "attention"
    red.accept()
    red.check(meanwhile=cannot_collect)
    assert red.state == "unknown"


def test_on_a_url_going_back_to_green_code_is_not_enough(rules, project):
    project.replace("loopd.toml", "reload = true\n", "")
    rules.check()
    rules.set_value("a", 2)
    rules.check()
    rules.set_value("a", 1)
    assert rules.state == "unknown"


@pytest.mark.parametrize("loosened", [{"b": 1}, {"a": 2, "b": 1}, {"a": None, "b": 1}, None])
def test_a_loosened_invariant_needs_attention_until_it_is_accepted(red, loosened):
    if loosened:
        red.write_rules(**loosened)
    else:
        red.advisory = {"a"}
    for command in ("run", "check"):  # as under `watch`, where `run` has the ratchet move on
        assert red.check(command).end.outcome == "green"
    assert red.state == "attention" and red.status().next[0].command.startswith("loopd check --accept")
    red.accept()
    assert red.state == "holding"


@pytest.mark.parametrize("keyword", [None, "a"])
def test_a_flaky_invariant_needs_attention_and_is_not_counted_as_passed(make_rules, keyword):
    rules = make_rules(rerun=True)
    rules.check()
    assert rules.check(stumbles="a", keyword=keyword).end.outcome == "green"
    rules.check(keyword="b")
    status = rules.status()
    assert (status.state, [each.id for each in status.flaky]) == ("attention", ["a"])
    assert keyword or Overview(History(*rules.open())).passed == (1, 2)
    rules.check()
    assert rules.state == "holding"


@pytest.mark.parametrize(
    "how", [{"selection": Selection(tier="nightly")}, {"keyword": "a"}, {"request": {"with_baseline": False}}]
)
def test_any_later_check_that_finds_the_service_down_ends_holding(green, how):
    green.check(keyword="a", meanwhile=cannot_collect)
    green.check(target_url=green.url, meanwhile=is_down)
    assert green.state == "holding"
    green.check(meanwhile=is_down, **how)
    green.check(keyword="b")
    assert green.state == "unknown"
    green.check()
    assert green.state == "holding"


def test_an_outage_outlasts_the_code_that_it_was_seen_on(green):
    green.set_value("a", 2)
    green.check(keyword="a", meanwhile=is_down)
    green.set_value("a", 1)
    assert green.state == "unknown"


def test_a_narrow_check_whose_service_does_not_start_ends_holding(shop, tmp_path):
    start = tomllib.loads(shop.read("loopd.toml"))["target"]["start"]
    shop.configure(target={"start": f"! cat {tmp_path}/outage && {start}"})
    assert shop.loopd("check").code == 0
    (tmp_path / "outage").write_text("no database")
    assert shop.loopd("check", "-k", "total").code == 2
    status = shop.loopd("status", "--json").json
    assert (status["state"], status["log"]) == ("unknown", "no database")


def test_an_edit_to_ignored_source_counts_and_what_the_service_writes_does_not(rules, project):
    sources = ("local_settings.py", "instance/config.py", "instance/deep/rates.js", "app.local.json", "db.yml")
    written = ("instance/shop.db", "instance/1.json", "out.txt", "cache/page.py", ".next/a.js", "env/lib/a.py")
    project.write(".git/info/exclude", "".join(f"/{file.split('/')[0]}\n" for file in (*sources, *written)))
    for file in (*sources, "env/pyvenv.cfg"):
        project.write(file, "1")
    rules.check()
    for file in written:
        project.write(file, "1")
    assert rules.state == "holding"
    for file in sources:
        project.write(file, "2")
        assert rules.state == "unknown", file
        project.write(file, "1")
    assert rules.state == "holding"
    (project.root / "local_settings.py").unlink()
    assert rules.state == "unknown"


def test_ignored_source_that_changes_during_a_check_is_an_edit_unless_each_check_writes_it(green, project):
    project.write(".git/info/exclude", "dist\n")
    for built in "12":
        green.check(meanwhile=partial(project.write, "dist/app.js", built))
        assert green.state == "holding"
    project.write("local.py", "a = 1\n")
    green.check(meanwhile=lambda: partial(project.write, "local.py", "a = 2\n"))
    assert green.state == "unknown" and "local.py" in green.status().details[0]


@pytest.mark.parametrize("command", ["apply", "revert", "dismiss"])
def test_another_projects_run_is_refused_with_the_command_that_takes_it(project, make_rules, command):
    first, _ = make_rules("first"), make_rules("second")
    propose(first, "theirs", 2)
    head = project.git("rev-parse", "HEAD")
    refused = project.loopd(command, "theirs", "--config", "second/loopd.toml")
    right = f"{command} theirs --config first/loopd.toml"
    assert refused.code == 2 and f"`loopd {right}`" in " ".join((refused.stdout + refused.stderr).split())
    assert (project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (head, "")
    assert first.status().proposals
    taken = project.loopd(*right.split())
    assert "another project" not in taken.stdout + taken.stderr


def propose(rules, run_id, value=1):
    """Store a proposal that sets a to this value."""
    repo, settings = rules.open()
    store, before = Store.of(repo.home, settings), rules.values()["a"]
    rules.set_value("a", value)
    commit = rules.project.commit()
    rules.project.git("reset", "-q", "--hard", "HEAD^")
    assert rules.values()["a"] == before
    texts = dict.fromkeys(("provider", "message", "reasoning"), "x") | {"diff": repo.diff("HEAD", commit)}
    events = [
        e.RunStarted(run_id=run_id, command="run", branch="main", head=repo.head(), project=settings.from_root()),
        e.PatchTried(number=1, iteration=1, invariants=("a",), files=("values.py",), commit=commit, **texts),
        e.PatchSettled(number=1, status="proposed"),
        e.RunEnded(outcome="proposed", branch=f"loopd/{run_id}"),
    ]
    store.add_to(Record(), events)


def test_a_proposal_outlives_pruning_until_it_is_dismissed_or_merged_by_hand(red, project):
    project.replace("loopd.toml", "[loop]\n", "[loop]\nkeep_runs = 1\n")
    project.commit()
    propose(red, "older", 7)
    propose(red, "newer")
    red.check()
    commands = [step["command"] for step in project.loopd("status", "--json").json["next"]]
    assert commands == ["loopd apply newer", "loopd dismiss newer", "loopd apply older", "loopd dismiss older"]

    assert project.loopd("dismiss", "older").code == 0
    assert "no proposal that waits" in project.loopd("dismiss", "older").stderr
    assert "dismissed" in project.loopd("show", "older").stdout
    red.set_value("a", 1)
    project.commit()
    red.check()
    red.set_value("a", 2)
    assert red.status().proposals == ()


def test_a_mend_that_is_thrown_away_leaves_the_proposal_waiting(red, project):
    propose(red, "mine")
    red.check("run")  # which commits an entry
    project.write("extra.py", "a = 1\n")
    red.check()
    assert red.state == "holding"
    project.git("clean", "-f", "extra.py")
    assert [each.run_id for each in red.status().proposals] == ["mine"]


def test_a_mend_on_another_branch_spares_the_proposal_only_there(red, project):
    propose(red, "mine")
    project.git("switch", "-qc", "topic")
    project.write("extra.py", "a = 1\n")
    project.commit()
    red.check()
    assert red.state == "holding"
    project.git("switch", "-q", "main")
    assert [each.run_id for each in red.status().proposals] == ["mine"]


def test_a_later_check_keeps_what_a_run_tried(red):
    repo, settings = red.open()
    log = CheckLog(Store.of(repo.home, settings).notes, ".")
    *earlier, last = log.read().checks
    tried = (FailedTry(run_id=last.run_id, provider="p", reason="was refused"),)
    last = last.model_copy(update={"found": last.found.model_copy(update={"tried": tried})})
    log.write(log.read().model_copy(update={"checks": (*earlier, last)}))
    red.check()
    assert red.status().tried == tried


def test_red_tells_what_broke_since_when_and_what_was_refused_and_its_command_mends_it(shop, provider):
    shop.configure(
        target={"disposable": True},
        suite={"rerun": False},
        loop={"max_iterations": 1, "compare": "off", "trace": False},
    )
    shop.use(provider({**FIX, "file": "invariants/client.py"}, useless(), FIX))
    shop.loopd("check")
    culprit = shop.break_total()
    shop.loopd("run")
    told = shop.loopd("status").stdout
    for fact in ("failing: 1 of 2", "assert 9 == 19", f"Since: {culprit[:12]}", "was refused", "nothing new passes"):
        assert fact in told
    shop.loopd(*shlex.split(told.partition("Next:\n")[2], comments=True)[1:2])
    assert shop.loopd("status", "--json").json["state"] == "holding"


class Oracle:
    """Knows the truth by reading the files itself, and shares nothing with loopd."""

    def __init__(self, rules):
        self.rules = rules
        self.held = set()  # versions of the code that a whole check has seen hold, with no doubt since
        self.owed = {}  # by branch: each invariant that failed there, with what it asked
        self.is_killed = False

    def code(self):
        files = [*self.rules.folder.iterdir(), self.rules.project.root / "shared.py"]
        return frozenset((file.name, file.read_bytes()) for file in files if file.suffix in (".py", ".json"))

    def saw_whole_check(self, branch, accept):
        rules, verdicts = self.rules.read_rules(), self.rules.verdicts()
        owed = {} if accept else self.loosened(branch)
        self.owed[branch] = {name: rules[name] for name, holds in verdicts.items() if not holds} | owed
        if all(verdicts.values()):
            self.held.add(self.code())

    def loosened(self, branch):
        rules, verdicts = self.rules.read_rules(), self.rules.verdicts()
        owed = self.owed.get(branch, {}).items()
        return {name: asked for name, asked in owed if rules.get(name) != asked and verdicts.get(name, True)}

    def may_hold(self):
        return self.code() in self.held and not self.is_killed


@pytest.mark.parametrize("seed", range(SEEDS))
def test_holding_is_never_false(project, make_rules, seed):
    """Set LOOPD_STATUS_SEEDS for a longer search."""
    dice, oracles = random.Random(seed), [Oracle(make_rules(name, rerun=True)) for name in ("first", "second")]
    project.git("branch", "topic")
    branch, states = "main", set()

    def edit(rules):
        match dice.randrange(8):
            case 0 | 1:
                rules.set_value(dice.choice("ab"), dice.choice((1, 1, 2)))
            case 2:
                (rules.folder / "extra.py").write_text(f"a = {dice.choice((1, 2))}\n")
            case 3:
                project.write("shared.py", dice.choice("001"))
            case 4:
                rules.write_rules(**dice.choice(({"b": 1}, {"a": 2, "b": 1}, {"a": None, "b": 1})))
            case 5:
                (rules.folder / "local.py").write_text(f"b = {dice.choice((1, 2))}\n")  # which git ignores
            case _:
                mend(rules)

    def mend(rules):
        (rules.folder / "extra.py").unlink(missing_ok=True)
        (rules.folder / "local.py").unlink(missing_ok=True)
        (rules.folder / "values.py").write_text("a = 1\nb = 1\n")
        project.write("shared.py", "0")
        rules.write_rules(a=1, b=1)

    def ran():
        for each in oracles:
            each.is_killed = False

    for step in range(STEPS):
        oracle = dice.choice(oracles)
        rules = oracle.rules
        others = ("follow", "commit", "switch", "lesser", "race", "kill", "down", "flake")
        action = dice.choice(("edit",) * 4 + ("check",) * 4 + others)
        before = rules.status() if action in ("follow", "commit") else None
        if action == "edit":
            edit(rules)
        elif action == "commit":
            project.git("add", "-A") if dice.random() < 0.3 else project.commit()
            assert before.state != "holding" or rules.state == "holding"
        elif action == "switch":
            project.commit()
            project.git("switch", "-q", branch := "topic" if branch == "main" else "main")
        elif action == "lesser":
            rules.check(**dice.choice(({"keyword": "b"}, {"target_url": f"{rules.url}/healthy"})))
            ran()
        elif action == "down":
            rules.check(keyword=dice.choice((None, "a")), meanwhile=is_down)
            ran()
            oracle.held.clear()
        elif action == "flake":
            rules.check(keyword="b", stumbles="b")
            ran()
            oracle.held.discard(oracle.code())
        elif action == "race":
            values = (rules.folder / "values.py").read_text()
            code = oracle.code()
            rules.check(meanwhile=lambda rules=rules, values=values: rules.set_value("c", len(values)))
            assert oracle.code() == code or oracle.code() in oracle.held or rules.state != "holding"
            oracle.saw_whole_check(branch, accept=False) if oracle.code() == code else oracle.owed.pop(branch, None)
            ran()
        elif action == "kill":
            with suppress(Killed):
                rules.check(meanwhile=kill)
            ran()
            oracle.is_killed = True
            oracle.held.discard(oracle.code())
        elif action == "check" or before.next:
            words = shlex.split(before.next[0].command) if before else ["loopd", dice.choice(("check", "run"))]
            accept = "--accept" in words
            rules.check(words[1], request={"accept": accept})
            oracle.saw_whole_check(branch, accept)
            ran()
            status = rules.status()
            assert status.state != "unknown" and not status.killed and not (accept and status.loosened)
            assert status.state == "attention" or (status.state == "holding") == oracle.may_hold()
            assert status.state != "holding" or not oracle.loosened(branch)

        for each in oracles:
            states.add(state := each.rules.state)
            assert state != "holding" or each.may_hold(), f"step {step}: {action}"
    assert seed or states == {"holding", "failing", "attention", "unknown"}
