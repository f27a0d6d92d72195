#!/usr/bin/env python3
"""Open a pull request for the proposal on $LOOPD_BRANCH, unless its failures have one already.

Run it in the repo after `loopd run --propose`, or as loopd's commands.after. It needs git, and gh with a token.
It never rewrites or deletes a branch.
"""

import hashlib
import json
import os
import re
import subprocess
import sys

MAX_BODY_CHARACTERS = 60_000  # GitHub takes 65,536
MARKER = re.compile(r"<!-- loopd-failures:((?: \w+)+) -->")


def run(*command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", timeout=300)
    if done.returncode:
        said = " ".join(done.stderr.split())
        sys.exit(f"{command[0]} failed: {said}\nCheck that the token may write contents and pull requests.")
    return done.stdout


def patches(branch):
    """The subject of each patch on the branch, and a key for each invariant that they mend."""
    subjects, keys = [], set()
    form = "--format=%s%n%(trailers:key=Loopd-Invariant,valueonly)"
    for commit in run("git", "log", "-z", "--reverse", form, f"HEAD..refs/heads/{branch}", "--").split("\0"):
        subject, *invariants = commit.strip().split("\n")
        if invariants:
            subjects.append(subject)
            keys |= {hashlib.sha256(each.encode()).hexdigest()[:10] for each in invariants}
    return subjects, keys


def open_requests():
    """The failures of each one that this script opened. Anyone can write a marker in a fork, so forks do not count."""
    fields = "number,body,headRefName,isCrossRepository"
    return {
        request["number"]: set(marker[1].split())
        for request in json.loads(run("gh", "pr", "list", "--state", "open", "--limit", "1000", "--json", fields))
        if not request["isCrossRepository"]
        and request["headRefName"].startswith("loopd/")
        and (marker := MARKER.match(request["body"]))
    }


def account(branch):
    """The run's entry in LOOP.md, where foreign text is already made safe for Markdown."""
    diff = run("git", "diff-tree", "-r", "-p", "-U0", "HEAD", f"refs/heads/{branch}", "--", ":(top,glob)**/LOOP.md")
    added = "\n".join(line[1:] for line in diff.split("\n") if line.startswith("+"))
    entry = added.rpartition("\n<!-- loopd format=")[2].partition("\n")[2] if added else ""
    if len(entry) > MAX_BODY_CHARACTERS:
        entry = entry[:MAX_BODY_CHARACTERS].rpartition("\n- ")[0] + "\n- The rest is in LOOP.md."
    return entry or "loopd proposes these patches. Each commit names the invariants that it is for."


def main():
    branch = os.environ.get("LOOPD_BRANCH", "")
    subjects, keys = patches(branch) if branch.startswith("loopd/") else ([], set())
    if not keys:
        print("Nothing is proposed.")
        return
    waiting = open_requests()
    if keys <= set().union(*waiting.values()):
        print("Already waiting in", ", ".join(f"#{number}" for number, known in waiting.items() if known & keys))
        return

    base = run("git", "branch", "--show-current").strip()
    title = subjects[0] + (f" (and {len(subjects) - 1} more)" if subjects[1:] else "")
    body = f"<!-- loopd-failures: {' '.join(sorted(keys))} -->\n{account(branch)}\n"
    run("git", "-c", "credential.helper=!gh auth git-credential", "push", "origin", f"refs/heads/{branch}")
    flags = [f"--head={branch}", f"--title={title}", "--body-file=-", *([f"--base={base}"] if base else [])]
    url = run("gh", "pr", "create", *flags, stdin=body).strip()
    print("Opened", url)
    for number, known in waiting.items():
        if known <= keys:
            run("gh", "pr", "close", str(number), f"--comment=Superseded by {url}, which mends more.")


if __name__ == "__main__":
    main()
