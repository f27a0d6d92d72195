"""Quote foreign text in Markdown, cut to fit. Redact it first: half a secret is no longer recognised."""

import re
from dataclasses import dataclass

CUT = "[... cut ...]"
MIN_QUOTE_CHARS = 40
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True, eq=False)
class Quote:
    """A fenced block of data under a title."""

    title: str
    text: str
    head_share: float = 0.6  # of what is kept when it is cut; the rest comes from its end

    def within(self, chars: int) -> str:
        """Render it in at most this many characters, or as nothing if no useful part fits."""
        text = _CONTROLS.sub("", self.text).strip("\n")
        if len(whole := _block(self.title, text)) <= chars:
            return whole if text.strip() else ""
        room = chars - len(_block(self.title, ""))
        kept = clip(text, room, self.head_share)
        room -= 2 * (len(_ticks(kept, 3)) - 3)
        return _block(self.title, clip(text, room, self.head_share)) if room >= MIN_QUOTE_CHARS else ""


@dataclass(frozen=True, eq=False)
class QuotedCode:
    """Source code, verbatim. It is cut to a run of whole lines around the one that matters most."""

    file: str
    start_line: int
    text: str
    focus_line: int = 0
    note: str = ""

    def within(self, chars: int) -> str:
        lines = self.text.removesuffix("\n").split("\n")
        if len(whole := self._show(lines, 0, len(lines))) <= chars:
            return whole
        focus = min(max(self.focus_line - self.start_line, 0), len(lines) - 1)
        best, low, high = "", 1, len(lines) - 1
        while low <= high:
            count = (low + high) // 2
            start = min(max(focus - count // 2, 0), len(lines) - count)
            if len(shown := self._show(lines, start, start + count)) <= chars:
                best, low = shown, count + 1
            else:
                high = count - 1
        return best or Quote(self._title(focus, focus + 1), lines[focus], head_share=1).within(chars)

    def _title(self, start: int, end: int) -> str:
        title = f"{inline(self.file)}, lines {self.start_line + start}-{self.start_line + end - 1}"
        return f"{title} ({inline(self.note, 160)})" if self.note else title

    def _show(self, lines: list[str], start: int, end: int) -> str:
        return _block(self._title(start, end), "\n".join(lines[start:end]))


def inline(text: str, chars: int = 300) -> str:
    text = clip(_CONTROLS.sub("", re.sub(r"[^\S ]+", " ", text)), chars)
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def clip(text: str, chars: int, head_share: float = 0.6) -> str:
    if len(text) <= chars:
        return text
    kept = chars - len(CUT)
    if kept < 0:
        return ""
    head = int(kept * head_share)
    return text[:head] + CUT + text[len(text) - (kept - head) :]


def _block(title: str, text: str) -> str:
    fence = _ticks(text, 3)
    return f"{title}:\n{fence}\n{text}\n{fence}\n\n"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall(r"`+", text))])
