"""Play random commits, faults, outages, flakes, runs and decisions, and compare loopd with a plain model of them."""

import random
import re
from collections import Counter
from contextlib import closing

import pytest

from loopd.run.proposals import Proposals
from loopd.state.store import Store
from tests.run.rules import Rules, is_down
from tests.support.project import toml
from tests.support.provider import patch

NAMES = [f"the_{which}_value_whose_line_is_long_enough_for_an_anchor" for which in ("first", "second")]


class Week:
    """A patch is known by its invariant, the value that it replaces and the value that it sets."""

    def __init__(self, rules, provider, dice):
        self.rules, self.project, self.dice = rules, rules.project, dice
        self.model, self.asked = provider(self.answer), []
        self.project.replace("loopd.toml", "reload = true", 'reload = true\nreload_wait = 0.001\nsandbox = "off"')
        self.project.replace("loopd.toml", "order = []", 'order = ["p"]')
        self.project.append("loopd.toml", toml({"providers.p": self.model.table()}))
        self.project.write("values.py", "".join(f"{name} = 1\n" for name in NAMES))
        rules.write_rules(**dict.fromkeys(NAMES, 1))
        self.project.commit()
        self.waiting = {}  # each patch, with its run
        self.offered = set()  # patches proposed, or reverted, since their line or their rule was last edited
        self.turned_down = set()  # those of them that were dismissed or reverted
        self.dismissed = set()  # ever
        self.landed = []  # runs that can be reverted, each with its patches
        self.is_doubted = False  # by an outage or a flake
        self.last_red = None  # what failed in the run that wrote the last entry
        self.seen = Counter()

    def failing(self):
        values, rules = self.rules.values(), self.rules.read_rules()
        return {(name, values[name], rules[name]) for name in NAMES if values[name] != rules[name]}

    def answer(self, request):
        named = re.findall(r"(the_\w+) is not \d", request.prompt)
        name, value, rule = next(each for name in named for each in self.failing() if each[0] == name)
        self.asked.append((name, value, rule))
        return patch("values.py", f"{name} = {value}", f"{name} = {rule}", f"Set it {len(self.asked)}")

    def edited(self, name):
        self.project.commit()
        self.waiting = {key: run for key, run in self.waiting.items() if key[0] != name}
        self.offered, self.turned_down = (
            {key for key in s if key[0] != name} for s in (self.offered, self.turned_down)
        )
        self.landed = [(run, keys) for run, keys in self.landed if all(key[0] != name for key in keys)]
        self.check(accept=True)  # as the daemon would, after a commit

    def fault(self):
        name = self.dice.choice(NAMES)
        self.rules.set_value(name, self.dice.choice(sorted({1, 2, 3} - {self.rules.values()[name]})))
        self.edited(name)

    def mend(self):
        for name, _, rule in sorted(self.failing())[:1]:
            self.rules.set_value(name, rule)
            self.edited(name)

    def update(self):
        for name, value, _ in sorted(self.failing())[:1]:
            self.rules.write_rules(**{**self.rules.read_rules(), name: value})
            self.edited(name)

    def try_by_hand(self):
        """An edit that is thrown away again decides nothing."""
        for name, _, rule in sorted(self.failing())[:1]:
            if self.dice.random() < 0.5 or len(self.failing()) > 1:
                self.rules.set_value(name, rule)
            else:
                self.project.write("extra.py", f"{name} = {rule}\n")
            self.rules.check()
            self.project.git("checkout", "values.py")
            self.project.git("clean", "-f", "extra.py")
            self.check()

    def readme(self):
        self.project.write("README.md", str(self.dice.random()))
        self.project.commit()

    def check(self, accept=False):
        self.rules.check(request={"accept": accept})
        self.is_doubted = False
        status = self.rules.status()
        assert (status.state == "holding") == (not self.failing()), status

    def outage(self):
        self.rules.check(self.dice.choice(("check", "run")), meanwhile=is_down)
        self.is_doubted, self.last_red = True, None

    def flake(self):
        if not self.failing():
            self.rules.check(stumbles=NAMES[0])
            self.is_doubted = True

    def run(self, propose=None):
        before, head, self.asked = self.failing(), self.project.git("rev-parse", "HEAD"), []
        propose = self.dice.random() < 0.6 if propose is None else propose
        record = self.rules.check("run", request={"propose": propose})
        self.is_doubted = False
        assert record.end.outcome in ("green", "red", "fixed", "proposed"), record.end.message
        assert not self.waiting.keys() & set(self.asked), "a provider was asked about a failure that waits"
        self.seen["waits"] += bool(self.waiting)
        self.seen["refused"] += bool(self.turned_down & set(self.asked))
        landed = before - self.failing()
        assert not landed & (self.dismissed | self.turned_down)
        assert not (propose and landed)
        self.waiting = {key: run for key, run in self.waiting.items() if key not in landed}
        self.seen["landed"] += bool(landed)
        if landed:
            self.landed.append((record.start.run_id, landed))
        for key in (key for each in record.waiting for key in before if key[0] in each.mends):
            assert key not in self.offered, "a patch was proposed twice"
            self.offered.add(key)
            self.waiting[key] = record.start.run_id
        if before and not record.patches and self.last_red == before:
            assert self.project.git("rev-parse", "HEAD") == head
            assert record.start.run_id not in self.project.read("LOOP.md")
        self.last_red = None if propose else self.failing()

    def of_run(self, run_id):
        keys = {key for key, run in self.waiting.items() if run == run_id}
        self.waiting = {key: run for key, run in self.waiting.items() if run != run_id}
        return keys

    def follow(self):
        """Do what the status advises first. It must lead somewhere."""
        for step in self.rules.status().next[:1]:
            match step.command.split()[1:3]:
                case ["apply", run_id]:
                    keys = self.of_run(run_id)
                    self.rules.check("apply", request={"subject": run_id})
                    assert keys and not keys & self.failing()
                    self.landed = [(run, {*keys, *own}) for run, own in self.landed if run == run_id] or [
                        (run_id, keys)
                    ]
                    self.is_doubted, self.last_red = False, None
                    self.seen["applied"] += 1
                case ["run", *_]:
                    assert self.failing() - self.turned_down - self.waiting.keys()
                    self.run()
                case ["check", "--accept"]:
                    self.update()
                case _:
                    self.check()

    def dismiss(self):
        for run_id in sorted(self.waiting.values())[:1]:
            repo, settings = self.rules.open()
            Proposals(repo, Store.of(repo.home, settings), settings).dismiss(run_id)
            keys = self.of_run(run_id)
            self.dismissed |= keys
            self.turned_down |= keys

    def revert(self):
        if self.landed:
            run_id, keys = self.landed.pop()
            assert self.rules.check("revert", request={"subject": run_id}).end.outcome == "reverted"
            self.turned_down |= keys
            self.last_red = None
            self.seen["reverted"] += 1

    def begin(self):
        """Open each week with a proposal that waits for a night, and is then dismissed."""
        self.fault()
        self.run(propose=True)
        self.run(propose=True)
        self.dismiss()
        self.run(propose=False)

    def next_action(self):
        """Choose among the actions that would do something."""
        failing = bool(self.failing())
        weights = dict.fromkeys(("readme", "check", "outage"), 1) | {
            "fault": 2 if failing else 12,
            "run": 10 if failing else 1,
            "follow": 3 * failing,
            "dismiss": 5 * bool(self.waiting),
            "revert": 6 * bool(self.landed),
            "flake": 2 * (not failing),
            **dict.fromkeys(("mend", "update", "try_by_hand"), failing),
        }
        return self.dice.choices(list(weights), list(weights.values()))[0]

    def compare(self):
        status = self.rules.status()
        assert status.state != "holding" or not (self.failing() or self.is_doubted)
        assert bool(status.next) == (status.state != "holding")
        assert {each.run_id for each in status.proposals} == set(self.waiting.values())


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 15), *(pytest.param(seed, 60, marks=pytest.mark.slow) for seed in range(1, 7))]
)
def test_the_status_is_true_no_patch_is_proposed_twice_and_no_dismissed_patch_lands(project, provider, seed, steps):
    dice = random.Random(seed)
    with closing(Rules(project, rerun=True)) as rules:
        week = Week(rules, provider, dice)
        week.begin()
        for _ in range(steps):
            action = week.next_action()
            print(action, sorted(week.failing()), week.waiting)
            getattr(week, action)()
            week.compare()
    # The first seed is known to meet all three. Each of the others must meet some, or it would show nothing.
    assert (any if seed else all)(week.seen[each] for each in ("waits", "refused", "landed"))
