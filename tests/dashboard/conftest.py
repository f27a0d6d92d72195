import os
import shutil
from contextlib import closing
from itertools import count

import httpx
import pytest

from loopd.config.load import load
from loopd.dashboard.server import serving
from loopd.repo.git import Repo
from loopd.state import events as e
from loopd.state.record import Record
from loopd.state.store import Store
from tests.run.rules import Rules

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


class Site:
    """A project's dashboard, and a way to store runs without waiting for them."""

    def __init__(self, repo, settings, url):
        self.repo, self.url = repo, url
        self.store = Store.of(repo.home, settings)
        self.numbers = count(1)

    def get(self, path="/", method="GET", **headers):
        return httpx.request(method, self.url + path, headers=headers, trust_env=False, verify=False, timeout=60)

    def add(self, *events, command="check", **start):
        start = e.RunStarted(
            run_id=f"run-{next(self.numbers)}", command=command, branch="main", at=events[0].at - 1, **start
        )
        for event in (start, *events):
            self.store.append(start.run_id, event)
        self.store.list_run(Record([start, *events]))
        return start.run_id


@pytest.fixture
def rules(project):
    with closing(Rules(project)) as made:
        yield made


@pytest.fixture
def rules_site(rules):
    repo, settings = rules.open()
    with serving(repo, settings, 0) as url:
        yield Site(repo, settings, url)


@pytest.fixture
def site(shop):
    repo, settings = Repo.around(shop.root), load(shop.root, shop.root)
    with serving(repo, settings, 0) as url:
        yield Site(repo, settings, url)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on PATH")
    from playwright.sync_api import sync_playwright  # noqa: PLC0415

    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET)]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """Fails the test if the page breaks its own policy, throws, or asks anyone else for anything."""
    opened, problems = browser.new_page(), []
    opened.set_default_timeout(60_000)
    opened.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
    opened.on("pageerror", lambda error: problems.append(error))
    opened.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or problems.append(request.url))
    yield opened
    opened.close()
    assert not problems
