"""Search leaves some code alone. Its candidates really run, so they must not delete, start or contact anything new."""

import re
from bisect import bisect_left
from collections.abc import Iterable

from loopd.languages.sites import Site, Span, label_before, words_in

NAME = re.compile(r"[A-Za-z_$][\w$]*")
DESTRUCTIVE = re.compile(
    r"""(?:^|\.)(?:unlink|rmtree|rmdir|removedirs|rm|rimraf|emptydir|truncate|system|popen|spawn\w*|posix_spawnp?|fork
    |exec(?:file|a|[lv]p?e?)|check_output|check_call|create_subprocess_\w+|kill|killpg|send2trash)(?:sync)?$
    |^(?:exec|eval|remove)$|execsync$|\b(?:subprocess|shutil|child_process)\b|\b(?:os|fs\w*)\.re(?:move|name|place)
    |(?:delete|remove|purge|wipe|clean|clear)\w*(?:file|dir|folder|tree|path)""",
    re.VERBOSE | re.IGNORECASE,
)
# These name a path or a host to act on.
REACHING = re.compile(
    r"""(?:^|\.)(?:open|(?:pure)?path|urlopen|urlretrieve|fetch|connect|bind|listen|\w*server|\w*connection
    |mkdir|makedirs|chdir|chmod|chown|rename|symlink\w*|touch|send_?file|send_from_directory|create_engine
    |(?:read|write|append|copy)_?(?:file|text|bytes)|create\w+stream|require|import|import_module)(?:sync)?$
    |(?:client|session|http)\.(?:get|post|put|patch|delete|request|send)$|\b(?:app|uvicorn)\.run$""",
    re.VERBOSE | re.IGNORECASE,
)
HARMLESS = re.compile(r"\b(?:environ|getenv|urandom|HTTPStatus)\b")
SPAWNING_MODULES = {"subprocess", "shutil", "child_process", "execa", "shelljs", "rimraf", "pexpect", "sh", "del"}
REACHING_MODULES = {
    *("os", "pathlib", "glob", "tempfile", "socket", "requests", "httpx", "aiohttp", "urllib3", "smtplib", "ftplib"),
    *("boto3", "paramiko", "fs", "path", "net", "dgram", "http", "https", "axios", "got", "undici", "superagent"),
}
PLACE_WORDS = {
    *("path", "dir", "directory", "folder", "file", "filename", "root", "host", "hostname", "domain", "server", "port"),
    *("url", "uri", "dsn", "endpoint", "address", "addr", "socket", "bucket", "command", "cmd", "argv", "script"),
}
PLACE = re.compile(r"[/\\~*]|\w\.\w|^\.|\.\.|localhost|::|:\d", re.IGNORECASE)
MEDIA_TYPE = re.compile(r"(?:application|audio|image|multipart|text|video)/[\w+-]+(?:; ?charset=[\w-]+)?")


def names_a_place(value: str) -> bool:
    return bool(PLACE.search(value)) and not MEDIA_TYPE.fullmatch(value)


def _is_labelled(literal: Site, label: str) -> bool:
    """Tell whether the name that a literal is given makes it a path or a host."""
    words = PLACE_WORDS if literal.kind == "string" else {"port", "pid"}
    return any(word in words or word.removesuffix("s") in words for word in words_in(label)[-1:])


class SafetyFilter:
    """The filter goes by names, within one file."""

    def __init__(self, text: str, sites: list[Site]) -> None:
        self.text = text
        self.sites = sites
        self.assignments = [site for site in sites if site.kind == "assignment" and site.parts]
        self.literals = _ordered(site for site in sites if site.kind in ("string", "number"))
        self.spawning: set[str] = set()  # the file's own names for what deletes or spawns
        self.reaching: set[str] = set()
        self.scopes: set[Span] = set()  # barred with all that they hold
        self.spans: set[Span] = set()  # barred, but for the functions that they hold
        self.places: set[Span] = set()
        for site in self.assignments:
            target = site.parts[0].of(text)
            self.places.update(each.span for each in _within(self.literals, site.span) if _is_labelled(each, target))
        self._read_imports()
        self._bar_sources(self._bar_calls())

    def allow(self, site: Site) -> bool:
        if any(_overlap(scope, site.span) for scope in self.scopes):
            return False
        if any(_overlap(span, site.span) and not _nested(site, span) for span in self.spans):
            return False
        # A swap or a drop moves the literals that it holds.
        return not any(map(self._is_place, _within(self.literals, site.span)))

    def allow_name(self, name: str) -> bool:
        """Tell whether an edit may bring this name in."""
        return not self._destroys(name) and not self._reaches(name)

    def _is_place(self, literal: Site) -> bool:
        if literal.kind == "string" and names_a_place(literal.span.of(self.text)):
            return True
        return literal.span in self.places or _is_labelled(literal, label_before(self.text, literal.span.start))

    def _destroys(self, called: str) -> bool:
        names = NAME.findall(called)
        return bool(DESTRUCTIVE.search(called) or self.spawning.intersection(names[:1] + names[-1:]))

    def _reaches(self, called: str) -> bool:
        known = REACHING.search(called) or self.reaching.intersection(NAME.findall(called)[:1])
        return bool(known) and not HARMLESS.search(called)

    def _read_imports(self) -> None:
        for site in self.sites:
            source = site.span.of(self.text) if site.kind in ("import", "assignment") else ""
            if site.kind == "import" or re.match(r"[^=]*=\s*require\(", source):
                names = set(NAME.findall(source)) - {"import", "from", "as", "require"}
                modules = set(re.findall(r"""(?:^from\s+|["'](?:node:)?)([\w.]\w*)""", source)) or names
                if modules & SPAWNING_MODULES:
                    self.spawning |= names
                elif modules & REACHING_MODULES:
                    self.reaching |= names
                aliases = re.findall(r"(\w+)(?:\s+as\s+|:\s*)(\w+)", source)
                self.spawning |= {alias for name, alias in aliases if self._destroys(name)}

    def _bar_calls(self) -> list[Span]:
        """Bar the calls that act on the world, and give the code whose values say what they act on."""
        calls = {site: _bare(site.parts[0].of(self.text)) for site in self.sites if site.kind == "call"}
        # A guard decides whether such a call is made, so its whole function is barred, and so are that one's callers.
        while found := [call for call in calls if call.scope not in self.scopes and self._destroys(calls[call])]:
            self.scopes |= {call.scope for call in found}
            self.spawning |= {self._name_of(call.scope) for call in found if call.local}
        self.spans = {call.span for call, called in calls.items() if self._reaches(called)}
        arguments = {site.span: site.parts for site in reversed(self.sites) if site.kind == "swappable" and site.parts}
        firsts = [Span(span.start, arguments[span][0].end) if span in arguments else span for span in self.spans]
        return [*self.scopes, *firsts]

    def _bar_sources(self, users: list[Span]) -> None:
        """Bar the functions that this code calls, the assignments that feed it, and those that feed them."""
        reads = _ordered(site for site in self.sites if site.kind in ("variable", "function", "attribute"))
        feeders: dict[str, list[tuple[Span, Site | None]]] = {}
        for site in self.assignments:
            target = site.parts[0].of(self.text)
            member = re.fullmatch(r"[\w.]+(\.\w+)", target)
            for name in [member[1]] if member else NAME.findall(target.partition("[")[0]):
                feeders.setdefault(name, []).append((site.span, None if member else site))
        functions = {site.scope for site in self.sites if site.local}
        for scope in functions:
            feeders.setdefault(self._name_of(scope) + "(", []).append((scope, None))
        while users:
            user = users.pop()
            for read in _within(reads, user):
                name = read.span.of(self.text)
                names = ["." + name if read.kind == "attribute" else name]
                names += [name + "("] if self.text.startswith("(", read.span.end) else []
                for span, setter in (feeder for name in names for feeder in feeders.get(name, [])):
                    if span not in self.spans and (not setter or not setter.local or setter.scope.holds(read.span)):
                        self.spans.add(span)
                        users += [] if span in functions else [span]

    def _name_of(self, function: Span) -> str:
        start = self.text.rfind("\n", 0, function.start) + 1
        head = self.text[start : function.start + 200]
        named = re.match(r"\s*(?:(?:export|default|async|static|def|function|const|let|var)\s+)*([\w$.]+)", head)
        # A callback's line starts with the call that it is handed to, which is not its name.
        handed = re.search(r"[(,]\s*$", self.text[start : function.start])
        return named[1].rpartition(".")[2] if named and not handed else ""


def _ordered(sites: Iterable[Site]) -> list[Site]:
    return sorted(sites, key=lambda site: site.span)


def _within(ordered: list[Site], span: Span) -> list[Site]:
    first, last = (bisect_left(ordered, edge, key=lambda site: site.span.start) for edge in span)
    return [site for site in ordered[first:last] if not _nested(site, span)]


def _overlap(one: Span, other: Span) -> bool:
    return one.start < other.end and other.start < one.end


def _nested(site: Site, span: Span) -> bool:
    return site.local and span != site.scope and span.holds(site.scope)


def _bare(called: str) -> str:
    """Drop arguments and spaces, so that `a(x).b` becomes `a.b`."""
    count = 1
    while count:
        called, count = re.subn(r"\([^()]*\)|[\s?]+", "", called)
    return called
