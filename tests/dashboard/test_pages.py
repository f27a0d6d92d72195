import os
import re
import signal
import socket
from contextlib import closing

import httpx
import pytest

from loopd.config.load import load
from loopd.dashboard import own_user
from loopd.dashboard.history import STRIP_RUNS
from loopd.dashboard.server import serving
from loopd.dashboard.timeline import lanes
from loopd.errors import UserError
from loopd.reports import view
from loopd.state import events as e
from loopd.state.record import Record
from tests.dashboard.conftest import Site
from tests.run.rules import Rules, is_down


def headline(site):
    html = site.get().text
    return re.search(r'class="hero (\w+)"', html)[1], re.search("<h1>(.*)</h1>", html)[1]


def test_the_headline_is_the_status_under_the_config_as_it_is_now(rules, rules_site):
    assert headline(rules_site) == ("unknown", "Nothing has been checked yet")
    rules.check()
    assert headline(rules_site) == ("good", "Everything is holding")
    rules.project.append("loopd.toml", "timeout = 5\n")
    assert headline(rules_site) == ("unknown", "The settings have changed since the last check")
    rules.set_value("a", 2)
    rules.check()
    assert headline(rules_site) == ("bad", rules.status().headline) == ("bad", "1 of 2 invariants is failing")
    rules.set_value("a", 1)
    rules.advisory = {"b"}
    rules.set_value("b", 2)
    rules.check()
    assert headline(rules_site) == ("good", "No blocking invariant is failing")


def test_the_invariants_are_shown_as_the_check_of_the_present_code_found_them(rules, rules_site):
    rules.check()
    rules.set_value("a", 2)
    rules.check()
    rules.set_value("a", 1)
    assert headline(rules_site)[0] == "good"
    assert 'pill bad">failed' not in rules_site.get().text


def test_no_page_says_holding_over_a_flake_an_outage_or_a_broken_config(project):
    def told():
        pages = [site.get(path).text for path in ("/", "/runs", f"/runs/{green}")]
        assert not any("is holding" in each for each in pages)
        return " ".join(re.sub("<[^>]*>", " ", pages[0]).split())

    with closing(Rules(project, rerun=True)) as rules, serving(*rules.open(), 0) as url:
        site, green = Site(*rules.open(), url), rules.check().start.run_id
        assert "is holding" in site.get(f"/runs/{green}").text
        rules.check(stumbles="a")
        assert "Passed 1 of 2" in told()
        rules.check(keyword="a", meanwhile=is_down)
        assert "not known of the present code" in told()
        project.append("loopd.toml", "[")
        assert "The config cannot be read" in told()


def test_an_invariant_that_has_not_run_for_longer_than_the_strip_still_counts(rules, rules_site):
    rules.set_value("b", 2)
    nightly = rules.check().start.run_id
    for _ in range(STRIP_RUNS * 3):
        rules_site.add(e.RunEnded(outcome="green", findings=(e.Finding(id="a", verdict="passed"),)), selection="-k a")

    assert headline(rules_site) == ("bad", "1 of 2 invariants is failing")
    assert f'"/runs/{nightly}">ran ' in rules_site.get().text
    assert f'"/runs/{nightly}"' in rules_site.get("/runs?page=2").text


def test_flake_rate_and_spend(site):
    for verdict in ("passed", "flaky", "passed", "infra"):
        found = (e.Finding(id="a", verdict="passed"), e.Finding(id="b", verdict=verdict))
        site.add(e.RunEnded(outcome="green", findings=found))
    for at, tokens in ((1000, 50_000), (None, 1200)):
        call = e.ProviderTried(provider="p", result="nothing", input_tokens=tokens, output_tokens=34, cost=1.25)
        site.add(call.model_copy(update={"at": at or call.at}), e.RunEnded(outcome="red"), command="run")

    text = " ".join(re.sub("<[^>]*>", " ", site.get().text).split())

    for told in ("14.3% 1 of 7 verdicts", "33% flaky", "1,234 tokens, cost 1.25", "51,268 over all 6 runs, cost 2.50"):
        assert told in text


def test_a_damaged_or_newer_record_is_not_green(site):
    run_id = site.add(e.RunEnded(outcome="green"))
    (site.store.runs / run_id / "events.jsonl").write_text('{"event": "RunStarted", "format": 99}\n')

    assert headline(site)[0] == "unknown"
    assert "stored by a newer loopd" in site.get(f"/runs/{run_id}").text


def test_it_only_reads_and_only_for_this_machine(site):
    assert site.get("/healthz").text == "ok\n"
    assert "default-src 'none'" in site.get().headers["Content-Security-Policy"]
    for path in ("/", "/healthz", "/static/live.js"):
        hosts = ("localhost:1", "[::1]:1", "example.com", "localhost.example.com")
        assert [site.get(path, Host=host).status_code for host in hosts] == [200, 200, 400, 400]
        assert site.get(path, "POST").status_code == 405
    for path in ("/runs/none", "/runs/%2e%2e", "/runs/%00", "/runs?page=0", "/runs?page=2", "/static/%2e%2e/app.py"):
        assert site.get(path).status_code == 404
    assert not site.repo.home.exists()


@pytest.mark.skipif(not own_user.SOCKET_TABLES[0].exists(), reason="needs Linux")
def test_it_answers_no_other_user(site, monkeypatch, tmp_path):
    port, table = httpx.URL(site.url).port, tmp_path / "tcp"
    with socket.create_connection(("127.0.0.1", port)) as caller:
        ours = caller.getsockname()[1]
        assert own_user._callers(ours, port) == {os.geteuid()}
        table.write_text(f"0: 0100007F:{ours:04X} 0100007F:{port:04X} 01 0:0 0:0 0 {os.geteuid() + 1} 0 1\n")
        monkeypatch.setattr(own_user, "SOCKET_TABLES", (table,))
        caller.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert caller.recv(100).startswith(b"HTTP/1.1 403")


def test_another_projects_run_is_not_shown(site):
    page = site.get(f"/runs/{site.add(e.RunEnded(outcome='green'), project='other')}")
    assert page.status_code == 404 and "project in other" in page.text


def test_a_taken_port_is_a_clear_error(site, shop):
    port = httpx.URL(site.url).port
    with pytest.raises(UserError, match=f"port {port}"), serving(site.repo, load(shop.root, shop.root), port):
        pass


def test_loopd_ui_serves_until_it_is_told_to_stop(shop):
    with shop.spawn("ui", "--port", "0") as ui:
        url = httpx.URL(ui.stdout.readline().split()[-1])
        assert url.host == "127.0.0.1"
        assert "Nothing has been checked yet" in httpx.get(url, trust_env=False, timeout=60).text
        ui.send_signal(signal.SIGTERM)
        assert (ui.wait(60), ui.stderr.read()) == (0, "")
    socket.create_server((url.host, url.port)).close()


def test_time_is_counted_once():
    record = Record(
        [
            e.RunStarted(at=100, run_id="r", command="run"),
            e.Verified(at=103, seconds=2, stage="first", findings=()),
            e.CulpritFound(at=108, seconds=5, invariants=(), commit=None, subject="", diff="", steps=2),
            e.BundleBuilt(at=109, seconds=6, iteration=1, failures=(), path=""),
            e.RunEnded(at=110, outcome="red"),
        ]
    )
    assert [lane.seconds for lane in lanes(view.of_run(record))] == [2, 5, 1, 2]


def test_a_start_that_works_only_in_the_scratch_worktree_is_not_counted_as_a_pass():
    started = (e.Finding(id="(service start)", verdict="passed"),)
    controls = [e.Verified(seconds=1, stage=stage, findings=started) for stage in ("last-green", "re-run")]
    assert not Record([e.RunStarted(run_id="r", command="run"), *controls]).end.findings
