"""Commit messages, in which a model's words can be neither a trailer nor a command."""

import re
import textwrap

from loopd.state.events import PatchTried
from loopd.text import one_line

MOST_INVARIANTS = 20


def commit_message(patch: PatchTried, run_id: str) -> str:
    body = textwrap.fill(_inert(one_line(patch.reasoning, 1500)), 72, initial_indent="> ", subsequent_indent="> ")
    trailers = [
        f"Loopd-Run: {run_id}",
        f"Loopd-Iteration: {patch.iteration}",
        f"Loopd-Provider: {one_line(patch.provider)}",
        *(f"Loopd-Invariant: {_inert(one_line(each))}" for each in patch.invariants[:MOST_INVARIANTS]),
    ]
    subject = _inert(one_line(patch.message.strip().partition("\n")[0], 100))
    # Nor may the subject pass for a comment, a trailer, or an order to `git rebase --autosquash`.
    if not re.match(r"\w", subject) or re.match(r"(?i)(fixup|squash|amend)!|[\w-]+-\w+:", subject):
        subject = f"Patch: {subject}".strip()
    return "\n\n".join(part for part in (subject, body, "\n".join(trailers)) if part) + "\n"


def _inert(text: str) -> str:
    """Code hosts act on "[skip ci]" and "fixes #12"."""
    text = re.sub(r"(?i)\[((?:skip|no)[ _-]\w+|\w+[ _-]skip)\]", r"(\1)", text)
    return re.sub(
        r"(?i)\b(clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing))(:?\s+)(?=\S*#\d|https?:)", r"\1\2see ", text
    )
