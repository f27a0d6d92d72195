"""Foreign text is decoded here, and made to stay text in a terminal, a commit or Markdown."""

import re

from charset_normalizer import from_bytes

# Escape sequences, other controls, direction overrides, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def decode(data: bytes) -> tuple[str, str]:
    """Give a file's text without its BOM, and the encoding that turns that text back into the same bytes."""
    # With nothing to sample, the library does not guess: it takes the first of these that fits. The last fits all.
    fitting = ["utf_8", "utf_16", "cp1252", "latin_1"]
    found = from_bytes(data, steps=1, chunk_size=0, cp_isolation=fitting, preemptive_behaviour=False)[0]
    return str(found), "utf_8_sig" if found.bom and found.encoding == "utf_8" else found.encoding


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    # A CI runner obeys "##[" wherever it stands in a line.
    return _UNPRINTABLE.sub("", text).replace("##[", "## [")


def one_line(text: str, most: int = 300) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= most else line[: most - 3] + "..."


def no_break_warning(text: str) -> str:
    """Give a sentence to append to an error, if the text has a space that only looks like one."""
    return "\nThere is a no-break space in it, as in text from a web page. Type a plain one." * ("\xa0" in text)


def last_lines(text: str, count: int = 20) -> str:
    return "\n".join(text.strip().splitlines()[-count:])


def prose(text: str, most: int = 1000) -> str:
    """Escape text for the middle of a line of Markdown."""
    line = one_line(text, most).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$@]|(?<!\w)_|_(?!\w)|(?<=\w):(?=//)|(?<=www)\.", r"\\\g<0>", line)


def code(text: str) -> str:
    line = one_line(text)
    ticks = "`" * (_longest_ticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def block(text: str, language: str = "text", most_lines: int = 200) -> str:
    """Fence text under a list item. No line of it starts at the margin, where our own headings are."""
    lines = [line[:500] for line in printable(text).strip("\n").split("\n")]
    if len(lines) > most_lines:
        lines[most_lines:] = [f"... {len(lines) - most_lines} more lines"]
    fence = "`" * max(3, _longest_ticks("\n".join(lines)) + 1)
    return "\n".join(f"  {line}".rstrip() for line in (fence + language, *lines, fence))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith(("ch", "ss")) else "s")


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
