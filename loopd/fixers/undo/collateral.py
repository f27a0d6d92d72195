"""Tell an undo that takes back only a slip from one that takes more of its commit with it.

No invariant need cover what a commit added, so its loss may show in no verdict and no reply. The diff does show it.
"""

import re
from collections.abc import Mapping

from loopd.languages import role_of
from loopd.languages.indentation import Layout
from loopd.languages.language import lines_of, text_of
from loopd.locate.bundle import Culprit
from loopd.locate.sources import Sources
from loopd.patch.diff import differences

_TOKEN = re.compile(r"\d[\w.]*|\w+|[<>=!]=+|\S")


def takes_out_more(contents: Mapping[str, bytes], sources: Sources, culprit: Culprit) -> bool:
    """It does, unless it only swaps single tokens or puts back what went, away from the commit's other new code."""
    rows = culprit.diff.split("\n")
    added = {row[1:].strip() for row in rows if row.startswith("+")}
    added -= {row[1:].strip() for row in rows if row.startswith("-")}  # they were only moved or indented
    older = set(_TOKEN.findall("\n".join(row[1:] for row in rows if row.startswith(("-", " ")))))
    for file, content in contents.items():
        now, undone = lines_of(sources.text(file) or ""), lines_of(text_of(content))
        layout, blocks = Layout(now, role_of(file)), differences(now, undone, thorough=True)
        touched = {line for a, b, _, _ in blocks for line in range(a + 1, b + 1)}
        kept = {line: row for line, row in layout.code.items() if line not in touched and row.strip() in added}
        brought = {token for row in kept.values() for token in _TOKEN.findall(row) if token.isidentifier()} - older
        for a, b, c, d in blocks:
            ours, theirs = _TOKEN.findall("".join(now[a:b])), _TOKEN.findall("".join(undone[c:d]))
            for i, j, k, m in differences(ours, theirs):
                # A name that the commit brought in may have no other use than this.
                if j - i > min(m - k, 1) or brought.intersection(ours[i:j]):
                    return True
            around = [(first, last) for _, first, last in layout.functions if first <= a + 1 <= last]
            if any(first <= line <= last for first, last in around[-1:] for line in kept):
                return True
    return False
