import shlex
import threading

import pytest

from loopd.results import Exchange
from loopd.state import events as e
from tests.run.rules import cannot_collect
from tests.support.patches import FIX
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, until
from tests.support.provider import patch
from tests.support.servers import reloading

MARKUP = "\"'><img src=x onerror=alert(1)><script>alert(1)</script>{{ 7 * 7 }}"
STALLS_ON_THE_PATCH = """
def test_stalls_on_the_patch():
    import pathlib, time
    if call("total", price=7, quantity=2) == 19:
        (pathlib.Path.home() / "stalled").touch()
        time.sleep(600)
"""


@pytest.mark.slow
def test_a_real_run_is_followed_live_and_then_shown_whole(site, shop, provider, page):
    thinking = threading.Event()

    def mend(request):
        thinking.wait(120)
        return patch("shop.py", BAD_TOTAL, GOOD_TOTAL, "Add the shipping fee")

    shop.use(provider(patch("shop.py", "too short", "x"), mend))
    shop.break_total()
    page.goto(site.url)
    assert page.inner_text("h1") == "Nothing has been checked yet"

    with shop.spawn("run") as run:
        try:
            page.locator("#now", has_text="p1 scripted was refused").wait_for()
            assert page.inner_text("h1") == "1 of 2 invariants is failing"
            page.click("text=Follow it")
            page.click("#trace .exchanges summary >> nth=0")
        finally:
            thinking.set()
        page.locator("h1", has_text="Fixed").wait_for()
        assert run.wait(60) == 0

    assert "Evidence: failed" in page.inner_text("#review")
    shown = page.inner_text("main")
    for told in ('{"value": 9}', "/total?price=7", "shop.py:1-", "refused", "Guard gate passed", "Patch 1 landed as"):
        assert told in shown
    assert page.locator(".diff .added code").all_text_contents() == [f"+{GOOD_TOTAL}"]
    assert "Finding patches" in page.inner_text("#time")

    page.click("text=Overview")
    page.locator("h1", has_text="Everything is holding").wait_for()
    assert page.locator(".strip .mended").count() == 1
    assert "240" in page.inner_text("#spend")


@pytest.mark.slow
def test_a_killed_run_stops_running_and_a_silent_server_is_not_green(site, shop, page):
    shop.write("app.py", "import time; time.sleep(100)")
    page.goto(site.url)
    with shop.spawn("check") as run:
        page.locator("#now").wait_for()
        run.kill()
        page.locator("h1", has_text="A run was killed").wait_for()  # though it is not reaped yet
    assert not page.locator("#now").count()

    page.route("**/*", lambda route: route.abort())
    until(page.locator(".offline").is_visible)


def test_foreign_text_stays_text_in_both_themes_and_a_narrow_window(site, page):
    text = f"{MARKUP}\u202e{'x' * 200}"
    diff = f"--- a/{text}\n+++ b/{text}\n@@ -1 +1 @@\n--- a/{text}\n+{text}"
    place = e.Place(file=text, start_line=1, end_line=2, why=text)
    exchange = Exchange(text, text, None, text, text, text)
    found = (e.Finding(id=f"{text}::{text}", verdict="failed", message=text, exchanges=(exchange,), suspects=(place,)),)
    field = e.ChangedField(at=text, before=text, after={text: text})
    change = e.ChangedReply(method=text, path=text, source=text, fields=(field,), curl=text)
    told = dict.fromkeys(("provider", "strategy", "message", "reasoning", "commit"), text)
    run_id = site.add(
        e.Noted(topic=text, text=text),
        e.Verified(stage=text, seconds=1, findings=found),
        e.Ratcheted(id=text, change="missing"),
        e.CulpritFound(invariants=(), commit=text, subject=text, diff=diff, steps=1, seconds=1),
        e.BundleBuilt(iteration=1, failures=found, path=text, seconds=1),
        e.GuardRan(guard=text, action="refused", reason=text),
        e.ProviderTried(provider=text, model=text, result="error", reason=text),
        e.PatchTried(number=1, iteration=1, invariants=(), files=(text,), diff=diff, **told),
        e.PatchJudged(
            number=1, kept=True, reason=text, changes=(change,), unreached=(e.Unreached(file=text, lines=(1,)),)
        ),
        e.PatchSettled(number=1, status="proposed", commit=text, reason=text),
        e.RunEnded(outcome="proposed", message=text, findings=found, branch=text),
        command=text,
    )
    page.set_viewport_size({"width": 360, "height": 700})
    backgrounds = set()

    for path, theme in (("/", "light"), ("/runs", "dark"), (f"/runs/{run_id}", "dark")):
        page.emulate_media(color_scheme=theme)
        page.goto(site.url + path)
        shown = page.text_content("main")
        assert MARKUP in shown and "\u202e" not in shown
        assert not page.locator("main :is(img, script, [onerror])").count()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))

    assert len(backgrounds) == 2
    assert "Culprit:" in shown
    assert page.locator(".diff .removed").count() == page.locator(".diff .file").count() == 2


@pytest.mark.slow
def test_a_proposal_stays_in_the_headline_and_every_page_says_when_it_is_applied(site, shop, provider, page):
    shop.configure(suite={"rerun": False}, loop={"compare": "off", "keep_runs": 1})
    shop.use(provider(FIX))
    shop.break_total()
    run_id = shop.loopd("run", "--propose", "--json").json["run_id"]
    shop.loopd("check")
    page.goto(site.url)
    status = shop.loopd("status", "--json").json
    assert (status["state"], page.inner_text("h1")) == ("attention", status["headline"])
    command = page.inner_text("#next code >> nth=0")
    assert command.startswith(status["next"][0]["command"]) and status["next"][0]["command"] == f"loopd apply {run_id}"

    page.click("text=Review the proposal")
    assert page.locator("#review .added").is_visible() and not page.locator("#time").is_visible()
    assert "test_" in page.inner_text(".mends") and "assert 9 == 19" in page.inner_text(".mends")
    shop.configure(loop={"keep_runs": 9})
    assert shop.loopd(*shlex.split(command)[1:]).code == 0
    page.locator("h1", has_text="Proposed, and applied").wait_for()
    assert "has since been applied" in page.inner_text(".hero") and "loopd apply" not in page.inner_text(".hero")
    assert "has since been applied" in (shown := shop.loopd("show", run_id).stdout) and "waits" not in shown
    page.click("text=Overview")
    assert page.inner_text("h1") == "Everything is holding"
    assert "1 patch proposed" not in page.inner_text(".runs")

    applied = shop.loopd("log", "--json").json["runs"][0]["run_id"]
    assert shop.loopd("revert", applied).code == 0
    assert shop.loopd("status", "--json").json["state"] != "holding"
    for each in (run_id, applied):
        page.goto(f"{site.url}/runs/{each}")
        assert "has since been reverted" in page.inner_text(".hero") and "then reverted" in page.inner_text("h1")


@pytest.mark.slow
@pytest.mark.no_reruns
def test_a_proposals_page_follows_a_fix_by_hand_a_dismissal_and_a_broken_start(site, shop, provider, page):
    shop.use(provider(FIX))
    shop.break_total()
    run_id = shop.loopd("run", "--propose", "--json").json["run_id"]
    page.goto(f"{site.url}/runs/{run_id}")
    shop.replace("shop.py", BAD_TOTAL, "    return shipping_fee(quantity) + price * quantity")
    page.locator("h1", has_text="no longer").wait_for()
    assert "loopd apply" not in page.inner_text("main")

    shop.git("checkout", "shop.py")
    page.locator("h1", has_text="waits").wait_for()
    shop.loopd("dismiss", run_id)
    page.locator("h1", has_text="dismissed").wait_for()
    assert page.inner_text("#next code >> nth=0").startswith("loopd check --accept")

    page.click("text=Overview")
    shop.write("app.py", "raise KeyError('no such port')")
    shop.loopd("check")
    page.locator("#log", has_text="no such port").wait_for()


def test_on_a_phone_twelve_failures_leave_room_for_the_command_and_an_open_page_follows(rules, rules_site, page):
    names = [f"test_a_rather_long_name_for_an_invariant_{number}" for number in range(12)]
    rules.write_rules(**dict.fromkeys(names, 1))
    run_id = rules.check().start.run_id
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/", f"/runs/{run_id}"):
        page.goto(rules_site.url + path)
        assert page.locator(".hero .failures li").all_inner_texts()[3:] == ["and 9 more"]
        assert page.locator("#next code").first.bounding_box()["y"] < 650

    rules.project.write("extra.py", "".join(f"{name} = 1\n" for name in names))
    rules.check()
    page.locator("#status", has_text="Everything is holding").wait_for()
    assert not page.locator("#next").count()


@pytest.mark.slow
def test_a_run_that_was_killed_with_its_patch_in_the_file_is_told_truly(site, shop, provider, page):
    shop.append("invariants/test_shop.py", STALLS_ON_THE_PATCH)
    shop.configure(suite={"rerun": False})
    shop.use(provider(FIX))
    shop.break_total()
    reloading(shop)
    with shop.spawn("run") as run:
        until((shop.home / "stalled").exists)
        run.kill()

    page.goto(site.url)
    assert "Its patch is still in shop.py" in page.inner_text(".hero") and GOOD_TOTAL in shop.read("shop.py")
    command = page.inner_text("#next code")
    page.click("text=All runs")
    page.click(".runs a:has-text('interrupted')")
    for told in (page.inner_text("main"), shop.loopd("show").stdout):
        assert "still in shop.py" in told and "loopd check" in told and "reverted" not in told
    assert "interrupted" in shop.loopd("log").stdout

    shop.loopd(*shlex.split(command)[1:])
    assert BAD_TOTAL in shop.read("shop.py")
    assert shop.loopd("status", "--json").json["state"] == "failing"


@pytest.mark.slow
def test_other_branches_and_runs_that_checked_nothing_do_not_count(rules, rules_site, page):
    rules.check()
    rules.project.git("switch", "-q", "-c", "topic")
    rules.write_rules(a=1, b=1, only_on_topic=1)
    rules.project.commit()
    assert rules.check().end.outcome == "red"
    rules.project.git("switch", "-q", "main")
    page.goto(rules_site.url)
    assert (page.inner_text("h1"), page.locator(".invariants > li").count()) == ("Everything is holding", 2)
    assert "2 of 2" in page.inner_text("#passed")

    rules.check(meanwhile=cannot_collect)
    page.reload()
    assert page.inner_text("h1") == "The last check proved nothing"
    assert "2 of 2" not in page.inner_text("main")


@pytest.mark.slow
def test_on_a_phone_each_cell_of_150_invariants_can_be_tapped(site, page):
    findings = tuple(e.Finding(id=f"invariants/test_a.py::test_{n}", verdict="passed") for n in range(150))
    for _ in range(9):
        site.add(e.RunEnded(outcome="green", findings=findings))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{site.url}/?all")
    boxes = page.locator("a.cell").evaluate_all("cells => cells.map(cell => [cell.offsetWidth, cell.offsetHeight])")
    shown = [box for box in boxes if box[0]]
    assert len(shown) == 150 * 7 and min(map(min, shown)) >= 32
    assert page.evaluate("document.documentElement.scrollWidth") == 360
