#!/usr/bin/env python3
"""Keep loopd's proposals and this repository's pull requests in step. It needs git, and gh with a token.

`pull_request.py fetch`, before `loopd run --propose`, tells loopd which of its pull requests are open, and which a
person has closed. `pull_request.py`, afterwards, opens one for the proposal on $LOOPD_BRANCH. If $LOOPD_REPORT names
the file of the run's --json, it also closes those that are over. It never rewrites or deletes a branch.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

MAX_BODY_CHARACTERS = 60_000  # GitHub takes 65,536
MOST_CLOSED = 50  # of the closed pull requests, only the newest count
CLOSED_BY_US = "loopd closed this:"
HOW_TO_DECIDE = "Merge this to apply the patch. Close it to dismiss the patch, and loopd will not propose it again."
ENDINGS = {
    "applied": "its patch is on the branch already.",
    "unneeded": "its invariants hold without it.",
    "inapplicable": "it no longer applies to the code.",
}
MARKER = re.compile(r"<!-- loopd-failures:((?: \w+)+) -->")


def run(*command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", timeout=300)
    if done.returncode:
        said = " ".join(done.stderr.split())
        sys.exit(f"{command[0]} failed: {said}\nCheck that the token may write contents and pull requests.")
    return done.stdout


def with_token(*arguments):
    return run("git", "-c", "credential.helper=!gh auth git-credential", *arguments)


def pull_requests(state, *fields):
    """Those that this script opened, newest first. Anyone can write a marker in a fork, so forks do not count."""
    fields = ",".join(["number", "body", "headRefName", "isCrossRepository", *fields])
    return [
        {**request, "failures": set(marker[1].split())}
        for request in json.loads(run("gh", "pr", "list", "--state", state, "--limit", "1000", "--json", fields))
        if not request["isCrossRepository"]
        and re.fullmatch("loopd/[0-9a-z-]+", request["headRefName"])
        and (marker := MARKER.match(request["body"]))
    ]


def fetch():
    """Give loopd a ref for each open pull request, and for each that a person closed without merging it."""
    base = run("git", "branch", "--show-current").strip()
    ours = [each for each in pull_requests("all", "state", "baseRefName") if base in ("", each["baseRefName"])]
    closed = [each for each in ours if each["state"] == "CLOSED"][:MOST_CLOSED]
    kinds = {"open": [each for each in ours if each["state"] == "OPEN"], "dismissed": filter(was_dismissed, closed)}
    refspecs = [
        f"+refs/pull/{each['number']}/head:refs/loopd-review/{kind}/{each['headRefName'].removeprefix('loopd/')}"
        for kind, requests in kinds.items()
        for each in requests
    ]
    if refspecs:
        with_token("fetch", "--quiet", "--no-tags", "origin", *refspecs)


def was_dismissed(request):
    comments = json.loads(run("gh", "pr", "view", str(request["number"]), "--json", "comments"))["comments"]
    return not any(comment["body"].startswith(CLOSED_BY_US) for comment in comments)


def close(request, why):
    run("gh", "pr", "close", str(request["number"]), f"--comment={CLOSED_BY_US} {why}")
    print(f"Closed #{request['number']}: {why}")


def patches(ref):
    """The subject of each patch on a branch, and a key for each invariant that they mend."""
    subjects, keys = [], set()
    form = "--format=%s%n%(trailers:key=Loopd-Invariant,valueonly)"
    for commit in run("git", "log", "-z", "--reverse", form, f"HEAD..{ref}", "--").split("\0"):
        subject, *invariants = commit.strip().split("\n")
        if invariants:
            subjects.append(subject)
            keys |= {hashlib.sha256(each.encode()).hexdigest()[:10] for each in invariants}
    return subjects, keys


def account(ref):
    """The run's entry in LOOP.md, where foreign text is already made safe for Markdown."""
    diff = run("git", "diff-tree", "-r", "-p", "-U0", f"{ref}^", ref, "--", ":(top,glob)**/LOOP.md")
    added = "\n".join(line[1:] for line in diff.split("\n") if line.startswith("+"))
    entry = added.rpartition("\n<!-- loopd format=")[2].partition("\n")[2] if added else ""
    if len(entry) > MAX_BODY_CHARACTERS:
        entry = entry[:MAX_BODY_CHARACTERS].rpartition("\n- ")[0] + "\n- The rest is in LOOP.md."
    return entry or "loopd proposes these patches. Each commit names the invariants that it is for."


def offer(branch):
    """Open a pull request for this branch, unless its failures have one already."""
    places = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}") if branch.startswith("loopd/") else ()
    ref = run("git", "for-each-ref", "--count=1", "--format=%(refname)", *places).strip() if places else ""
    subjects, keys = patches(ref) if ref else ([], set())
    if not keys:
        print("Nothing is proposed.")
        return
    waiting = pull_requests("open")
    if keys <= set().union(*(each["failures"] for each in waiting)):
        numbers = sorted(each["number"] for each in waiting if each["failures"] & keys)
        print("Already waiting in", ", ".join(f"#{number}" for number in numbers))
        return

    base = run("git", "branch", "--show-current").strip()
    title = subjects[0] + (f" (and {len(subjects) - 1} more)" if subjects[1:] else "")
    body = f"<!-- loopd-failures: {' '.join(sorted(keys))} -->\n{account(ref)}\n{HOW_TO_DECIDE}\n"
    with_token("push", "origin", f"{ref}:refs/heads/{branch}")
    flags = [f"--head={branch}", f"--title={title}", "--body-file=-", *([f"--base={base}"] if base else [])]
    url = run("gh", "pr", "create", *flags, stdin=body).strip()
    print("Opened", url)
    for each in waiting:
        if each["failures"] <= keys:
            close(each, f"{url} mends more.")


def follow(earlier):
    """Close the pull requests of earlier proposals that are over, and open one that an earlier night could not."""
    requests = {each["headRefName"]: each for each in pull_requests("all", "state")}
    for proposal in earlier:
        request = requests.get(proposal["branch"])
        if proposal["state"] == "waiting" and not request:
            offer(proposal["branch"] or "")
        elif proposal["state"] in ENDINGS and request and request["state"] == "OPEN":
            close(request, ENDINGS[proposal["state"]])


def main():
    if sys.argv[1:] == ["fetch"]:
        fetch()
        return
    report = json.loads(Path(file).read_text() or "{}") if (file := os.environ.get("LOOPD_REPORT")) else {}
    if report.get("earlier_proposals"):
        follow(report["earlier_proposals"])
    offer(os.environ.get("LOOPD_BRANCH") or report.get("branch") or "")


if __name__ == "__main__":
    main()
