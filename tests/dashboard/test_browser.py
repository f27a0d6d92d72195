import threading

from loopd.results import Exchange
from loopd.state import events as e
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, until
from tests.support.provider import patch

MARKUP = "\"'><img src=x onerror=alert(1)><script>alert(1)</script>{{ 7 * 7 }}"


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
            page.click(".exchanges summary >> nth=0")
        finally:
            thinking.set()
        page.locator("h1", has_text="Fixed").wait_for()
        assert run.wait(60) == 0

    shown = page.inner_text("main")
    for told in ('{"value": 9}', "/total?price=7", "shop.py:1-", "refused", "Guard gate passed", "Patch 1 landed as"):
        assert told in shown
    assert page.locator(".diff .added code").all_text_contents() == [f"+{GOOD_TOTAL}"]
    assert "Finding patches" in page.inner_text("#time")

    page.click("text=Overview")
    page.locator("h1", has_text="Everything is holding").wait_for()
    assert page.locator(".strip .mended").count() == 1
    assert "240" in page.inner_text("#spend")


def test_a_killed_run_stops_running_and_a_silent_server_is_not_green(site, shop, page):
    shop.write("app.py", "import time; time.sleep(100)")
    page.goto(site.url)
    with shop.spawn("check") as run:
        page.locator("#now").wait_for()
        run.kill()
        page.locator("h1", has_text="The last run was interrupted").wait_for()  # though it is not reaped yet
    assert not page.locator("#now").count()

    page.route("**/*", lambda route: route.abort())
    until(page.locator(".offline").is_visible)


def test_foreign_text_stays_text_in_both_themes_and_a_narrow_window(site, page):
    text = f"{MARKUP}\u202e{'x' * 200}"
    diff = f"--- a/{text}\n+++ b/{text}\n@@ -1 +1 @@\n--- a/{text}\n+{text}"
    place = e.Place(file=text, start_line=1, end_line=2, why=text)
    exchange = Exchange(text, text, None, text, text, text)
    found = (e.Finding(id=f"{text}::{text}", verdict="failed", message=text, exchanges=(exchange,), suspects=(place,)),)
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
        e.PatchJudged(number=1, kept=True, reason=text),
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
