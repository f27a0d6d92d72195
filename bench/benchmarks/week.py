"""What does a week of nightly runs leave for a reviewer? It has a regression, a meant change, an outage and a flake."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bench.case import Case, Row, checked
from bench.faults.repos import Repo
from bench.faults.services import SERVICES
from bench.support.project import Project
from bench.support.provider import Json, patch, scripted

REGRESSION = ("radicale/item/filter.py", "= timedelta(days=1)", "= timedelta(hours=1)")
MEANT = ("radicale/xmlutils.py", '"VCARD": "text/vcard"', '"VCARD": "text/x-vcard"')
UPDATE = ("invariants/test_contacts.py", "text/vcard", "text/x-vcard")
RACY = """\
from pathlib import Path

from dav import calendar, event, send


def test_a_new_event_is_listed_at_once():
    path, stall = calendar(event("a")), Path(".data/stall")
    was_late = stall.exists()
    stall.unlink(missing_ok=True)
    assert "UID:a" in send("GET", path).text and not was_late, "the event was not listed yet"
"""


def cases() -> Iterator[Case]:
    yield Case("model", partial(measure, ["scripted"], ["--propose"]))
    yield Case("defaults", partial(measure, ["scripted", "builtin"], []))


@dataclass
class Week:
    project: Project
    flags: list[str]
    requests: list[Json] = field(default_factory=list)
    nights: list[dict[str, Any]] = field(default_factory=list)
    undone: tuple[str, str, str] = REGRESSION  # what the provider takes back

    def answer(self, _request: Json) -> Json:
        file, good, bad = self.undone
        text = self.project.read(file)
        return patch({file: (text, text.replace(bad, good))})

    def night(self) -> None:
        """Run, and keep a copy of the repo as a reviewer finds it in the morning."""
        project, before = self.project, len(self.requests)
        waited = bool(project.loopd("status")["proposals"])
        project.loopd_text("run", *self.flags)
        run, status = project.loopd_text("show", "--json"), project.loopd("status")
        report = json.loads(run.stdout)
        calls = max(len(self.requests) - before, len(report["provider_calls"]))
        self.nights.append({**report, "status": status, "calls_while_waiting": calls * waited})
        shutil.copytree(project.root, project.home / f"morning-{len(self.nights)}", symlinks=True)

    def accept(self, night: dict[str, Any]) -> None:
        if night["outcome"] == "proposed":
            self.project.loopd("apply", night["run_id"])

    def turn_down(self, night: dict[str, Any]) -> None:
        self.project.loopd("dismiss" if night["outcome"] == "proposed" else "revert", night["run_id"])

    def play(self) -> None:
        self.play_the_changes()
        self.play_the_troubles()

    def play_the_changes(self) -> None:
        project = self.project
        self.night()

        project.replace(*REGRESSION)
        project.commit("Tidy the filter's constants")
        self.night()

        project.write("README.md", "Our calendar server.\n")
        project.commit("Add a README")
        self.night()

        self.accept(self.nights[1])
        self.undone = MEANT
        project.replace(*MEANT)
        project.commit("Serve cards in the form that older phones expect")
        self.night()

    def play_the_troubles(self) -> None:
        project, data = self.project, self.project.root / ".data"
        shutil.rmtree(data)
        data.touch()  # so the storage cannot be opened
        self.night()

        data.unlink()
        self.turn_down(self.nights[3])
        self.night()

        project.replace(*UPDATE)
        project.commit("Expect the older form of cards")
        project.loopd("check", "--accept")
        (data / "stall").touch()
        self.night()


def measure(order: list[str], flags: list[str], project: Project) -> Row:
    Repo(project, SERVICES["radicale"])
    project.write("invariants/test_timing.py", RACY)
    project.append(".gitignore", ".data\n")  # as a file too
    week = Week(project, flags)
    with scripted(project, week.answer) as week.requests:
        project.configure(fixer={"order": order})
        project.commit("Import the service")
        week.play()
    nights, lines = week.nights, len(project.read("LOOP.md").splitlines())
    proposals = len(project.git("branch", "--list", "loopd/*").split())
    states = [night["status"]["state"] for night in nights]
    checks = {
        "At most two proposals": proposals <= 2,
        "No call while one waits": not any(night["calls_while_waiting"] for night in nights),
        "The meant change stands in the end": MEANT[2] in project.read(MEANT[0]),
        "Holding only after a clean night": all(
            (night["status"]["state"] == "holding") == all(each["verdict"] == "passed" for each in night["invariants"])
            for night in nights
            if night["invariants"]
        ),
        "Not holding in the outage or after the flake": "holding" not in (states[4], states[6]),
        "LOOP.md is under 150 lines": lines < 150,
    }
    outcomes = " ".join(night["outcome"] for night in nights)
    landed = "landed" if nights[3]["outcome"] == "fixed" else "proposed"
    return {
        "Outcomes": outcomes,
        "Patch against the meant change": landed,
        "Proposals": proposals,
        "Lines": lines,
        **checked(checks.items()),
    }
