"""Record what a release writes and prints. With that release installed, from the root of this repo:

    PYTHON -P tests/release/record.py RELEASE_CHECKOUT tests/release/NAME

Then add NAME to RELEASES in conftest.py. A recording is never edited or made again: it is what users have on disk.
"""

import json
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import loopd  # the installed release, before this repo is on the path

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.release import surface
from tests.release.recording import (
    BAD_GREETING,
    CONFIG,
    GOOD_GREETING,
    MEND_GREETING,
    STOP_EVENT,
    USELESS,
    Recording,
    in_background,
    placeholders,
    running_shop,
    use,
)
from tests.support.patches import FIX
from tests.support.project import APP, BAD_TOTAL, CLIENT, GOOD_TOTAL, INVARIANTS, SHOP, Project, until
from tests.support.provider import ScriptedProvider


def save(project, file, text):
    name = file.name
    for placeholder, value in placeholders(project).items():
        name, text = name.replace(value, placeholder), text.replace(value, placeholder)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.with_name(name).write_bytes(text.encode())


def stored(project):
    """Without the store's .gitignore, which would hide the recording from git."""
    home = project.root / ".git/loopd"
    files = [*home.glob("state/**/*.*"), *home.glob("ledger/*.json")]
    return {file.relative_to(home): file.read_text() for file in files if file.name != ".gitignore"}


def record_runs(shop, model, out):
    runs, commits = {}, {}

    def run(outcome, reply, *flags):
        model.replies = [reply]
        ran = shop.loopd("run", "--json", "--log-format", "json", *flags)
        assert ran.outcome == outcome
        runs[outcome] = ran.json["run_id"]
        save(shop, out / f"printed/run-{outcome}.json", ran.stdout)
        save(shop, out / f"printed/run-{outcome}.log.jsonl", ran.stderr)

    shop.write(".gitignore", "__pycache__/\nloopd.toml\n")
    shop.write("app.py", APP)
    shop.write("shop.py", SHOP)
    shop.write("invariants/client.py", CLIENT)
    shop.write("invariants/test_shop.py", INVARIANTS)
    shop.commit("Open the shop")
    shop.configure(**CONFIG)
    shop.configure(target={"disposable": True}, loop={"max_iterations": 2})
    use(shop, model)
    run("green", FIX)
    shop.break_total()
    run("fixed", FIX)

    shop.replace("shop.py", GOOD_GREETING, BAD_GREETING)
    commits["broke the greeting"] = shop.commit("Shorten the greeting")
    assert shop.loopd("hook", stdin=STOP_EVENT).json["decision"] == "block"
    model.replies = [USELESS]
    with closing(ScriptedProvider("ok")) as webhook:
        shop.configure(watch={"webhook": webhook.url})
        with in_background(shop, "watch"):
            assert until(lambda: webhook.requests)[0].body["event"] == "gave_up"
    run("red", USELESS)
    run("proposed", MEND_GREETING, "--propose")

    commits["head"] = shop.git("rev-parse", "HEAD")
    assert shop.git("status", "--porcelain") == ""
    save(shop, out / "names.json", json.dumps({"runs": runs, "commits": commits}, indent=2) + "\n")
    save(shop, out / "LOOP.md", shop.read("LOOP.md"))
    (out / "history.fi").write_bytes(shop.git("fast-export", "--all").encode() + b"\n\n")
    for file, text in stored(shop).items():
        save(shop, out / "git-dir" / file, text)
    for name, command in {"log": ["log"], **{f"show-{name}": ["show", runs[name]] for name in runs}}.items():
        save(shop, out / f"printed/{name}.txt", shop.loopd(*command).stdout)
        save(shop, out / f"printed/{name}.json", shop.loopd(*command, "--json").stdout)


def record_kill(shop, out, is_time):
    before = stored(shop)
    with in_background(shop, "run") as child:
        until(is_time)
        child.kill()
    for file, text in stored(shop).items() - before.items():
        save(shop, out / "git-dir" / file, text)
    if diff := shop.git("diff"):
        save(shop, out / "uncommitted.diff", diff + "\n")


def record_kills(home, model, out):
    shop = Recording(out, Project(home / "patching")).restore().project
    model.replies = [MEND_GREETING]
    use(shop, model)
    with running_shop(shop) as url:
        shop.configure(target={"start": None, "url": url, "reload": True, "reload_wait": 30})
        record_kill(shop, out / "killed/patching", lambda: GOOD_GREETING in shop.read("shop.py"))

    shop = Recording(out, Project(home / "serving")).restore().project
    shop.configure(target={"stop": 'touch "$HOME/stopped"'}, commands={"before": "sleep 30"})
    record_kill(shop, out / "killed/serving", (shop.root / ".git/loopd/ledger/command.json").exists)
    shop.configure(commands={"before": None})
    shop.loopd("check")  # ends what the killed run left running


def record_baseline(home, out):
    """Both invariants are known to fail, and one of them has passed since."""
    shop = Recording(out, Project(home / "baseline")).restore().project
    before = stored(shop)
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    assert shop.loopd("baseline").code == 0
    shop.replace("shop.py", BAD_TOTAL, GOOD_TOTAL)
    assert shop.loopd("check").code == 0
    save(shop, out / "baseline/loopd.baseline.json", shop.read("loopd.baseline.json"))
    for file, text in stored(shop).items() - before.items():
        if file.name.startswith("baseline"):
            save(shop, out / "baseline/git-dir" / file, text)


def record_surface(shop, checkout, out):
    for name, facts in {
        "commands": surface.commands(shop),
        "config": surface.config_keys(),
        "mcp": surface.mcp_tools(shop),
        "action": surface.action(checkout / "action.yml"),
        "testing": surface.testing_names(),
    }.items():
        save(shop, out / f"surface/{name}.txt", "".join(f"{fact}\n" for fact in sorted(set(facts))))
    shutil.copy(checkout / "config.example.toml", out)


def main(checkout, out):
    print(f"Recording loopd {loopd.__version__} from {Path(loopd.__file__).parent}", file=sys.stderr)
    out.mkdir()
    (out / ".gitattributes").write_text("* -text -whitespace\n")
    with tempfile.TemporaryDirectory() as folder, closing(ScriptedProvider(FIX)) as model:
        home = Path(folder).resolve()
        shop = Project(home / "runs")
        record_runs(shop, model, out)
        record_kills(home, model, out)
        record_baseline(home, out)
        record_surface(shop, checkout, out)
    for file in filter(Path.is_file, out.rglob("*")):
        for path in (home, checkout, sys.prefix, sys.base_prefix):
            assert f"{path}/" not in file.read_text(), f"{file} names {path}"


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:]))
