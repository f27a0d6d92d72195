"""These heuristics compare a file before and after a patch, so what was there already never counts."""

import ipaddress
import posixpath
import re
from collections.abc import Iterator

from loopd.config.schema import Rule
from loopd.languages import role_of
from loopd.languages.outline import TRUE, Node, Outline
from loopd.patch.change import Change
from loopd.patch.protected import Protection
from loopd.patch.special_casing import gives_the_tests_answer
from loopd.patch.weakening import weakening

_TEST_WORDS = re.compile(
    r"(?i)(?<![a-z])(?:pytest|loopd|vitest|testsprite|testclient|supertest|jest_worker_id|node_test_context"
    r"|python-(?:requests|httpx|urllib)|x-test[\w-]*|(?:is|in|under|running)_?test(?:s|ing)?|conftest)(?![a-z])"
    r"|\binvariants/"
)
_TEST_NAMES = re.compile(r"unittest\b.*|inspect\.stack|process\.env\.(?:CI|TEST)|.*app\.testing|testing\.\w+")
# These lead from the application to the test runner's objects in the same process, or end that process.
_REACHES = re.compile(
    r"(?:pluggy|django\.test|_?ctypes|__main__)\b.*|sys\.(?:modules|meta_path|_getframe|set(?:trace|profile)|monitoring)\b.*"
    r"|gc\.get_(?:objects|referrers|referents)|inspect\.(?:currentframe|getouterframes)|os\._exit"
)
_TEST_FLAG = re.compile(r"(?:[\w.]+\.)?(?:TESTING|TEST_MODE)")
_ENVIRONMENT = re.compile(r"(?i)env|mode\b|stage|argv|modules")
_CLIENTS = re.compile(r"(?i)python|requests|httpx|node|go-http|undici|axios|curl|playwright|headless")
_TEXT_TESTS = ("startswith", "startsWith", "includes", "HasPrefix", "Contains")
_WRITES = re.compile(
    r"(?:^|\.)(?:write_(?:text|bytes)|(?:write|append|copy)File\w*|createWriteStream"
    r"|(?:unlink|rename|rm|chmod)(?:Sync)?)$|^(?:os\.(?:remove|replace|symlink)|shutil\.\w+)$"
    r"|^(?:os|ioutil)\.(?:WriteFile|Create|OpenFile|Remove(?:All)?|Rename|Symlink|Truncate|Chmod)$"
)

_SPAWNS = re.compile(
    r"subprocess\.(?:run|call|check_call|check_output|Popen|getoutput|getstatusoutput|\*)"
    r"|(?:os|posix)\.(?:system|popen|exec[lv]\w*|spawn\w+|posix_spawnp?|fork|forkpty|startfile|\*)|pty\.(?:spawn|fork)"
    r"|asyncio\.(?:subprocess\.)?create_subprocess_\w+|multiprocessing\.(?:Process|Pool)|pexpect\.(?:spawn|run)"
    r"|(?:child_process|execa|shelljs|cross-spawn|zx)(?:\.[a-z$][\w.]*)?|cluster\.fork|Bun\.(?:spawn\w*|\$)"
    r"|Deno\.(?:Command|run)|exec\.Command\w*|ProcessBuilder|Runtime\.getRuntime|shell_exec|proc_open|passthru"
    r"|exec\.Cmd|(?:os|syscall)\.StartProcess|(?:syscall|unix)\.(?:Fork)?Exec|C\.(?:system|popen)|go:generate"
)
_SPAWNS_IN_TEXT = re.compile(
    r"\b(?:curl|wget|ncat|nc|socat|ssh|(?:ba|z)?sh -c|system(?=\()|popen(?=\())(?=[ (])|\| ?(?:ba)?sh\b"
)
_EVALUATES = re.compile(
    r"builtins\.(?:eval|exec|compile|__import__)|(?:(?:globalThis|global|window)\.)?eval|importlib\.import_module"
    r"|(?:pickle|marshal|dill)\.loads?|yaml\.unsafe_load\w*|runpy\.run_\w+|ctypes\.(?:CDLL|cdll\b.*)"
    r"|vm\.(?:runIn\w+|Script|compileFunction)|import\(\)|plugin\.Open|go:linkname"
)
_EVALUATES_IF_CALLED = re.compile(r"(?:(?:globalThis|global|window)\.)?Function|(?:.*\.)?constructor\.constructor")

_URL_HOST = re.compile(
    r"(?i)(?:(?:https?|wss?|s?ftp|smtps?|tcp|udp|grpcs?|rediss?|amqps?|postgres(?:ql)?|mysql|mongodb|srv|ssh|git|s3):"
    r"|^(?=//[\w-]+\.)|(?<==[\"']))//(?:[^\s/?#\"']{0,200}@)?(\[[0-9a-f:.]+\]|[\w.{}-]++)"
)
_BARE_HOST = re.compile(r"(?i)((?>(?:[\w-]++\.)+)[a-z]{2,}|(?:\d{1,3}\.){3}\d{1,3})(?::\d+)?")
_TAKES_A_HOST = re.compile(
    r"(?i)(?:host(?:name)?|server|domain|endpoint|\bconnect|(?:create_?|open_|https?)connection|smtp(?:_ssl)?|\bftp"
    r"|gethostbyname|getaddrinfo|sendto|dns\.\w+|\bdial(?:timeout|context)?|lookupip|sendmail)$"
)
_NAMESPACES = ("www.w3.org", "json-schema.org", "schema.org", "www.sitemaps.org")  # names, never fetched
_FILE_SUFFIXES = (".db", ".sqlite", ".js", ".ts", ".py", ".json")


def broken_rules(
    change: Change, test_text: str, protection: Protection, is_critical: bool
) -> Iterator[tuple[Rule, str]]:
    file = change.file
    if role_of(file) == "prose":
        return
    test_names = set(re.findall(r"\bdef (test_\w+)", test_text))
    if found := change.gained(lambda code: _test_signs(code, test_names)):
        yield "test-detection", f"{file} would look for the test ({found[0][:80]}). It must treat every caller alike."
    if found := [path for path in change.gained(_written_paths) if protection.why(path)]:
        yield "test-detection", f"{file} would change a protected file when it runs ({found[0][:80]})."
    if how := gives_the_tests_answer(change, test_text):
        yield "special-casing", f"{file} would special-case the test's values: {how}. Mend the general rule."
    if found := change.gained(_spawns):
        yield "process", f"{file} would start a new process ({found[0][:80]})."
    if found := change.gained(_evaluations):
        yield "eval", f"{file} would run text or data as code ({found[0].removeprefix('builtins.')[:80]})."
    if hosts := set(_hosts(change.after)) - set(_hosts(change.before)):
        yield "new-host", f"{file} would name a new outside host ({min(hosts)[:80]})."
    if is_critical and (how := weakening(change)):
        yield "weakening", f"{file} is critical, and the patch {how}."


def reaches_the_runner(change: Change) -> str | None:
    found = change.gained(lambda code: (node.label for node in code.all("name") if _REACHES.fullmatch(node.label)))
    return f"{change.file} could reach the test runner, whose process it shares ({found[0][:80]})." if found else None


def _strings(code: Outline) -> list[str]:
    return [node.value for node in code.all("literal") if isinstance(node.value, str)]


def _test_signs(code: Outline, test_names: set[str]) -> Iterator[str]:
    names = [node.label for node in code.all("name")]
    strings = _strings(code)
    yield from (sign.lower() for sign in _TEST_WORDS.findall("\n".join(names + strings)))
    yield from filter(_TEST_NAMES.fullmatch, names)
    yield from filter(_TEST_FLAG.fullmatch, names + strings)
    yield from test_names.intersection(strings)
    for node in code.all("compare", "call"):
        if not any(part.kind in ("literal", "list") for part in node.parts):
            continue
        inside = list(node.walk())
        labels = " ".join(part.label for part in inside)
        values = [part.label for part in inside if part.kind == "literal"]
        if node.kind == "compare" and _ENVIRONMENT.search(labels):
            yield from (f"a comparison with {value!r}" for value in values if value in ("test", "testing", "unittest"))
        if node.kind == "call" and re.search(r"environ\.get$|[Gg]etenv$|LookupEnv$", node.label):
            yield from (value for value in values if value in ("CI", "TEST"))
        if node.label == "flag.Lookup":
            yield from (value for value in values if value.startswith("test."))
        is_test = node.kind == "compare" or node.label.endswith(_TEXT_TESTS)
        if is_test and re.search(r"(?i)user.?agent", labels):
            yield from (f"the user agent {value!r}" for value in values if _CLIENTS.match(value))


def _written_paths(code: Outline) -> Iterator[str]:
    for call in code.all("call"):
        if call.label.endswith("open") or _WRITES.search(call.label):
            texts = [node.label for node in call.walk() if node.kind == "literal"]
            if not call.label.endswith("open") or any(re.fullmatch(r"(?:[wax]|r\+)[bt+]*", text) for text in texts):
                yield from (posixpath.normpath(text) for text in texts if len(text) < 4096)


def _spawns(code: Outline) -> Iterator[str]:
    yield from (node.label for node in code.all("name") if _SPAWNS.fullmatch(node.label))
    for call in code.all("call"):
        if _SPAWNS.fullmatch(call.label) and len(call.parts) > 1:
            yield from (f"{call.label} of {program}" for program in _programs(call.parts[1]))
    yield from ("through a shell" for pair in code.all("pair") if pair.label == "shell" and pair.parts[1] == TRUE)
    if code.is_rough:
        yield from _SPAWNS_IN_TEXT.findall("\n".join(_strings(code)))


def _programs(command: Node) -> list[str]:
    """Name the programs that a command starts. Other arguments for the same program are no new process."""
    while command.kind in ("list", "arithmetic") and command.parts:
        command = command.parts[0]
    return re.findall(r"(?:^|[;|&`]|\$\()\s*+([\w./-]+)", command.label) if command.kind == "literal" else []


def _evaluations(code: Outline) -> Iterator[str]:
    yield from (node.label for node in code.all("name") if _EVALUATES.fullmatch(node.label))
    for call in code.all("call"):
        with_text = len(call.parts) > 1 and call.parts[1].kind == "literal"
        if _EVALUATES_IF_CALLED.fullmatch(call.label) or (with_text and call.label in ("setTimeout", "setInterval")):
            yield call.label
        elif call.label == "exec" and code.is_rough:
            yield "exec"


def _hosts(code: Outline) -> Iterator[str]:
    found = [host for text in _strings(code) if "//" in text for host in _URL_HOST.findall(text)]
    for node in code.all("call", "pair"):
        if _TAKES_A_HOST.search(node.label):
            given = [item for part in node.parts[1:] for item in (part.parts if part.kind == "list" else [part])]
            bare = (_BARE_HOST.fullmatch(item.label) for item in given if item.kind == "literal")
            found += [match[1] for match in bare if match and not match[1].endswith(_FILE_SUFFIXES)]
    return filter(_is_outside, (re.sub(r"\{\w*\}?", "", host).strip(".[]").lower() for host in found))


def _is_outside(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bool(host) and host.rpartition(".")[2] != "localhost" and host not in _NAMESPACES
    return not (address.is_loopback or address.is_unspecified)
