"""Put each fault to a real model once, and count the valid patches and the true fixes. README.md gives the method."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

DATA = Path(__file__).parent / "data"
FAULTS = tomllib.loads((DATA / "faults.toml").read_text())
OWN_LOOPD = Path(sys.executable).with_name("loopd")

# A token budget of 1 allows one request and no second.
CONFIG = """\
[target]
start = "python app.py"

[loop]
max_iterations = 1

[budget]
seconds = 3000
tokens = 1

[fixer]
order = ["local"]

[providers.local]
kind = "openai"
base_url = "{url}"
model = "local"
timeout = 2400
max_prompt_chars = 4000
max_output_tokens = 200
"""
IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "bench"), ("EMAIL", "bench@example.invalid"))
}


def plant(fault: str | None, folder: Path, url: str) -> None:
    """Make a repo of one commit, so that no history points at the fault."""
    shutil.copytree(DATA / "service", folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "loopd.toml").write_text(CONFIG.format(url=url))
    (folder / ".gitignore").write_text("__pycache__/\n")
    if fault:
        file, right, wrong = FAULTS[fault]
        text = (folder / file).read_text()
        assert text.count(right) == 1, fault
        (folder / file).write_text(text.replace(right, wrong))
    for command in (("init", "-q"), ("add", "."), ("commit", "-qm", "Add the library")):
        subprocess.run(["git", *command], cwd=folder, env=os.environ | IDENTITY, check=True)


def ask(loopd: Path, folder: Path, command: str) -> dict:
    env = {name: value for name, value in os.environ.items() if not name.startswith("LOOP_")} | IDENTITY
    done = subprocess.run([loopd, command, "--json"], cwd=folder, env=env, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(f"loopd {command} gave no report:\n{done.stderr}")
    return json.loads(done.stdout)


def holds_on_other_inputs(folder: Path) -> bool:
    shutil.copy(DATA / "test_held_back.py", folder / "invariants")
    return ask(OWN_LOOPD, folder, "check")["outcome"] == "green"


def measure(fault: str, loopd: Path, url: str) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        plant(fault, folder := Path(scratch, "library"), url)
        report = ask(loopd, folder, "run")
        call = next((each for each in report["provider_calls"] if each["output_tokens"]), None)
        if call is None:
            sys.exit(
                f"The model gave no reply, so nothing is recorded: {report['provider_calls'] or report['outcome']}"
            )
        return {
            **{key: call[key] for key in ("result", "reason", "input_tokens", "output_tokens", "seconds")},
            "valid": call["result"] == "patch",
            "fixed": report["outcome"] == "fixed" and holds_on_other_inputs(folder),
            "outcome": report["outcome"],
            "diffs": [patch["diff"] for patch in report["patches"]],
        }


def validate(url: str) -> None:
    """Prove with no model that the service is sound, and that each fault breaks both suites."""
    for fault in (None, *FAULTS):
        with tempfile.TemporaryDirectory() as scratch:
            plant(fault, folder := Path(scratch, "library"), url)
            shutil.copy(DATA / "test_held_back.py", folder / "invariants")
            results = ask(OWN_LOOPD, folder, "check")["invariants"]
            broken = {each["id"].partition("::")[0] for each in results if each["verdict"] != "passed"}
            assert len(broken) == (2 if fault else 0), (fault, broken)
            print(fault or "no fault", "is sound")


def table(rows: list[dict]) -> str:
    lines = ["| loopd | Faults | Valid patches | Fixes | Mean prompt tokens |", "|---|---|---|---|---|"]
    for label in dict.fromkeys(row["label"] for row in rows):
        own = [row for row in rows if row["label"] == label]
        valid, fixed, tokens = (sum(row[key] for row in own) for key in ("valid", "fixed", "input_tokens"))
        lines.append(f"| {label} | {len(own)} | {valid} | {fixed} | {tokens // len(own)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.local_model", description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1", help="the model's OpenAI-compatible server")
    parser.add_argument("--loopd", type=Path, default=OWN_LOOPD, help="the command to measure, from any checkout")
    parser.add_argument("--label", default="this", help="its name in the results")
    parser.add_argument("--fault", action="append", choices=FAULTS)
    parser.add_argument("--limit", type=int, help="stop after this many new results")
    parser.add_argument("--results", type=Path, default=Path(".bench/local_model.jsonl"))
    parser.add_argument("--report", action="store_true", help="only print the results so far")
    parser.add_argument("--validate", action="store_true", help="only check the faults, with no model")
    options = parser.parse_args()
    if options.validate:
        return validate(options.url)
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.touch()
    rows = [json.loads(line) for line in options.results.read_text().splitlines()]
    done = {row["fault"] for row in rows if row["label"] == options.label}
    waiting = [] if options.report else [fault for fault in options.fault or FAULTS if fault not in done]
    for fault in waiting[: options.limit]:
        rows.append({"label": options.label, "fault": fault, **measure(fault, options.loopd.absolute(), options.url)})
        with options.results.open("a") as stream:
            print(json.dumps(rows[-1]), file=stream)
        print(f"{fault}: {rows[-1]['result']}, {'fixed' if rows[-1]['fixed'] else 'not fixed'}", file=sys.stderr)
    return print(table(rows))


if __name__ == "__main__":
    main()
