"""Passes through the recording proxy."""

import os
from unittest import mock

from loopd.config.load import load
from loopd.repo.git import Repo
from loopd.results import Selection
from loopd.run.parts import open_parts
from loopd.targets.target import Code
from tests.support.project import GREETING, TOTAL


def one_pass(project):
    with mock.patch.dict(os.environ, project.env, clear=True):
        settings = load(project.root, project.root)
        with open_parts(Repo.around(project.root), settings) as parts, parts.runner(Selection()) as runner:
            return runner.run(Code())


def test_a_pass_gives_its_calls_with_their_invariants_and_none_of_commands_before(broken):
    broken.configure(commands={"before": 'curl -s "$TARGET_URL/health"'})
    verdicts = one_pass(broken)
    assert [(call.invariant, call.request.path, call.reply.body, call.replayable) for call in verdicts.calls()] == [
        (TOTAL, "/total?price=7&quantity=2", b'{"value": 9}', True),
        (GREETING, "/greeting?name=%22Ada%22", b'{"value": "Welcome to the little shop, Ada!"}', True),
    ]
    assert len(verdicts.by_id[TOTAL].exchanges) == 1
