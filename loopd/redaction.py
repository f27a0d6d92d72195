"""Keeps secrets out of everything that leaves the machine or is stored.

Source is redacted too, and a provider has to quote it exactly, so whatever is not plainly a secret stays.
"""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from urllib.parse import quote, quote_plus, unquote

MARK = "[REDACTED]"

_MIN_CHARS = 6  # anything shorter turns up in ordinary text by chance
_MAX_PASSES = 4

_SECRET_WORD = (
    r"secret|token|pass(?:word|wd|phrase)|[_-](?:pass|pwd|pw|pat)|credentials?|authorization|session_?id"
    r"|(?:api|access|secret|private|signing|encryption|master|auth|license|account)[_-]?key"
)
_SECRET_VARIABLE = rf"(?i)(?:{_SECRET_WORD}|(?:^|_)(?:pass|keys?|auth|salt|cookie|mnemonic|bearer))s?(?:_|\d|$)"
_ABOUT_A_SECRET = (
    r"(?i)public|publishable|_(?:url|uri|endpoint|host|file|path|dir|sock|name|user|username|email|id|type|header"
    r"|field|prefix|scopes?|algorithm|method|mode|backend|provider|model|ttl|expiry|lifetime|timeout|issuer|audience)$"
)
_SECRET_FILE = r"""(?ix)(?:^|/)(?:
    (?:[^/]*\.env|\.env[._-][^/]*|\.envrc|\.flaskenv|\.dev\.vars
      |[._]netrc|\.npmrc|\.yarnrc\.yml|\.pypirc|\.pgpass|\.my\.cnf|\.htpasswd|\.git-credentials|\.dockercfg|\.s3cfg
      |\.boto|\.vault[_-](?:token|pass)[^/]*|kubeconfig|id_(?:rsa|dsa|ecdsa|ed25519)(?:_[\w-]+)?
      |[^/]*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|gpg|tfvars|tfvars\.json|tfstate|tfstate\.backup)
      |(?:[^/]*[._-])?(?:secrets?|credentials?|service[_-]?account)
        (?:[._-][^/]*)?\.(?:json|ya?ml|toml|ini|cfg|conf|properties|txt|xml|csv|enc)
      |\.?(?:secrets?|credentials)|\.?(?:auth|token)\.json|\.docker/config\.json|\.kube/config
      |secrets/(?:[^/.]+|[^/]*\.(?:txt|json|ya?ml))
    )$
    |\.(?:ssh|aws|gnupg|secrets)/
)"""
_TEMPLATE_FILE = r"(?i)(?:^|[./_-])(?:example|sample|template|dist)(?:\.\w+)?$|^(?:.*/)?\.env\.(?:[cm]?[jt]s|d\.ts|py)$"

# Every pattern starts at a fixed word and never backtracks far, which keeps the search linear.
_TOKEN = r"""(?x)(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))(?:
    (?:sk-|nvapi-|gsk_|xai-|pplx-|hf_|r8_|npm_|pypi-|glpat-|whsec_|dop_v1_|shpat_|GOCSPX-|ya29\.|VENICE[_-]INFERENCE)
      (?P<if_mixed>[\w-]{20,}+)
    |gh[pousr]_[A-Za-z0-9]{20,}+|github_pat_\w{30,}+
    |(?:AKIA|ASIA)[A-Z0-9]{16,}+
    |x(?:ox[abeoprs]|app)-\d[\w-]{9,}+
    |[sr]k_(?:live|test)_[A-Za-z0-9]{10,}+
    |AIza[\w-]{30,}+
    |SG\.[\w-]{20,}+\.[\w-]{20,}+
    |eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w.-]*+
)"""
_WEBHOOK = r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<value>[\w/-]{20,}+)"
_KEY_BODY = (
    r"(?P<body>(?:(?:[\s\"'+,>#]|\\{1,2}[nr]|E(?= ))*+"
    r"(?:[A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=(?:[\s\"'+,]|\\{1,2}[nr]|E(?= ))*+-----END)))++)"
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:\s++(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{0,80}+)*+" + _KEY_BODY
)
# An excerpt of a file can begin below a key's first line: with a full line of base64, or with the key's last one.
_REST_OF_A_KEY = (
    r"\A(?=[\s\"'+#]*+(?:(?![0-9a-fA-F]{64})[A-Za-z0-9+/]{64,76}+(?:[\r\n\"']|\\[nr]|\Z)"
    r"|[A-Za-z0-9+/=]++(?:[\s\"'+,#]|\\[nr])*+-----END [A-Z ]{0,20}PRIVATE KEY))" + _KEY_BODY
)
_HEADER = r"(?:Bearer|bearer|BEARER|Basic|Token)(?: |%20)(?P<value>[\w.~+/=-]{8,}+)"
_USERINFO = r"://(?P<user>[^\s/:@\"'\[\]]*+)(?::(?P<password>[^\s/\"'\[\]]{1,512}))?@"
_NAMED = (
    rf"(?i)(?:{_SECRET_WORD}|(?P<weak>key|auth|signature|sig|session|cookie))"
    r"(?:(?P<field>\\?[\"'](?::|, )[ ]?)"
    r"|(?:\\?[\"']\])?(?::[ ]?(?:str|string|Final))?[ \t]{0,20}(?::=|=>|[:=]=?)[ \t]{0,20})"
    r"(?:b?\\?[\"'`](?P<quoted>[^\s\"'`\\]{6,512}+)(?=\\?[\"'`])|(?P<bare>[\w.~+/%!@*-]{6,}+=*+)(?![\w(\[]))"
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def is_secret_file(path: str) -> bool:
    """Judged by the name alone."""
    return bool(_compiled(_SECRET_FILE).search(path)) and not _compiled(_TEMPLATE_FILE).search(path)


def secret_values(environ: Mapping[str, str], dotenv: Mapping[str, str]) -> list[str]:
    """The values that are to be redacted wherever they turn up."""
    found = []
    for variables, random_is_secret in ((environ, False), (dotenv, True)):
        for name, raw in variables.items():
            value = re.sub(r"^(?:Bearer|Basic|Token) ", "", raw.strip())
            named = bool(re.search(_SECRET_VARIABLE, name)) and not re.search(_ABOUT_A_SECRET, name)
            if re.match(r"[\w+.:-]{1,30}://", value):
                whole_url = named or random_is_secret or bool(re.search(r"(?i)webhook|dsn", name))
                found += _secrets_in_url(value, whole_url)
            elif named and _could_be_secret(value) and not _names_a_key(name, value):
                found += [value, *filter(_looks_random, value.split(","))]
            elif random_is_secret and _looks_random(value) and not _is_path(value):
                found.append(value)
    return list(dict.fromkeys(found))


def _secrets_in_url(url: str, random_parts_too: bool) -> list[str]:
    userinfo = _compiled(_USERINFO).search(url)
    passwords = [userinfo["password"] or ""] if userinfo else []
    passwords += re.findall(rf"(?i)(?:{_SECRET_WORD})=([^&;]+)", url)
    found = [form for password in passwords for form in (password, unquote(password)) if _could_be_secret(form)]
    if random_parts_too:
        found += filter(_looks_random, re.findall(r"(?<=[/=])[\w-]++(?=[/?&#@]|$)", url))
    return found


def _names_a_key(name: str, value: str) -> bool:
    """Such as SORT_KEY=created_at."""
    is_plain_key = name.upper().endswith("KEY") and not re.search(rf"(?i){_SECRET_WORD}", name)
    return is_plain_key and bool(re.fullmatch(r"[a-z]+[_.:-][a-z]+", value))


def _is_path(value: str) -> bool:
    # One base64 key in 64 starts with a slash.
    is_base64 = re.fullmatch(r"[A-Za-z0-9+/]{24,}=*", value) and _looks_random(value)
    return not is_base64 and bool(re.match(r"(?:~|\.{1,2})?/|[\w./-]+\.(?:json|pem|key|txt|ya?ml|db)$", value))


def _could_be_secret(value: str) -> bool:
    """Whether a value with a secret's name is more than a word, a number, a path or a placeholder."""
    ordinary = r"[A-Za-z][a-z]{0,13}|[A-Z]{1,14}|[\d.,:+-]+[a-z]{0,2}|[*x.]+|\$[A-Z_]+|\$?\{.*\}|<.*>|%\(\w+\)s"
    return len(value) >= _MIN_CHARS and MARK not in value and not re.fullmatch(ordinary, value) and not _is_path(value)


def _has_letters_and_digits(value: str) -> bool:
    return bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))


def _looks_random(value: str) -> bool:
    """Random text switches between digits, small letters and capitals far more often than names do."""
    if len(value) < 16 or re.search(r"\s", value):
        return False
    switches = len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", value)) - len(re.findall(r"[A-Za-z0-9]+", value))
    return switches >= 5 and len(value) / switches <= (6 if _has_letters_and_digits(value) else 2.7)


def _spellings(value: str) -> Iterator[str]:
    """The ways in which a value is written in URLs, JSON, reprs and headers."""
    data = value.encode(errors="replace")
    yield from (value, quote(data), quote(data, safe=""), quote_plus(data))
    for escaped in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1]):
        yield from (escaped, escaped.replace("/", "\\/"), escaped.replace("\\", "\\\\"), escaped.replace("'", "\\'"))
    yield from (repr(data)[2:-1], ascii(value)[1:-1])
    yield from filter(_looks_random, value.split())
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data).decode()
        # Inside a longer text, as after "user:", its base64 depends on where it starts.
        for skip in range(3):
            yield encode(data[skip : skip + (len(data) - skip) // 3 * 3]).decode()


class Redactor:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values = {value for value in values if len(value.strip()) >= _MIN_CHARS and value not in MARK}
        spellings = {each for value in self._values for each in _spellings(value) if len(each) >= _MIN_CHARS}
        self._spellings = sorted(spellings, key=lambda each: (-len(each), each))
        self._pieces: dict[str, list[tuple[str, int]]] = {}
        for value in sorted(self._values):
            for start in range(len(value) - _MIN_CHARS + 1):
                self._pieces.setdefault(value[start : start + _MIN_CHARS], []).append((value, start))

    def text(self, text: str) -> str:
        """The text with MARK in the place of each secret. It has as many lines as before."""
        for _ in range(_MAX_PASSES):  # a mark can lay bare a token that was glued to another
            before, text = text, _without_shapes(self._without_values(text))
            if text == before:
                break
        return text

    def _without_values(self, text: str) -> str:
        spans = [
            (match.start(), match.end())
            for spelling in self._spellings
            if spelling in text
            for match in re.finditer(re.escape(spelling), text)
        ]
        parts, done = [], 0
        for start, end in sorted([*spans, *self._stumps(text)]):
            if start >= done:
                parts += [text[done:start], MARK]
            parts += re.findall(r"\r\n?|\n", text[max(start, done) : end])
            done = max(done, end)
        return "".join(parts) + text[done:]

    def _stumps(self, text: str) -> Iterator[tuple[int, int]]:
        """What is left of a value on either side of the dots with which pytest shortens it."""
        for dots in re.finditer(r"\.\.\.+|…", text) if self._pieces else ():
            left, right = dots.span()
            for value, start in self._pieces.get(text[max(left - _MIN_CHARS, 0) : left], ()):
                if text.endswith(value[: start + _MIN_CHARS], 0, left):
                    yield left - start - _MIN_CHARS, left
            for value, start in self._pieces.get(text[right : right + _MIN_CHARS], ()):
                if text.startswith(value[start:], right):
                    yield right, right + len(value) - start


def _without_shapes(text: str) -> str:
    for pattern, replace in (
        (_PRIVATE_KEY, _private_key),
        (_REST_OF_A_KEY, _private_key),
        (_TOKEN, _token),
        (_WEBHOOK, lambda match: _marked(match, "value")),
        (_HEADER, _header),
        (_USERINFO, _userinfo),
        (_NAMED, _named),
    ):
        text = _compiled(pattern).sub(replace, text)
    return text


def _marked(match: re.Match[str], group: str, is_secret: bool = True) -> str:
    if not is_secret:
        return match[0]
    return match.string[match.start() : match.start(group)] + MARK + match.string[match.end(group) : match.end()]


def _private_key(match: re.Match[str]) -> str:
    body = re.sub(r"(\\[nr]|E |\+ )|[A-Za-z0-9+/=]+", lambda part: part[1] or MARK, match["body"])
    return match[0].removesuffix(match["body"]) + body


def _token(match: re.Match[str]) -> str:
    rest = match["if_mixed"]  # these prefixes also start names such as sk-spinner-double-bounce
    is_name = rest and not _looks_random(rest) and not re.search(r"[A-Za-z0-9]{16}|\d{6}", rest)
    return match[0] if is_name else MARK


def _header(match: re.Match[str]) -> str:
    value = match["value"]
    before = match.string[max(match.start() - 24, 0) : match.start()].lower()
    plain = "authorization" in before and _could_be_secret(value)
    bearer = match[0].lower().startswith("bearer") and _has_letters_and_digits(value)
    return _marked(match, "value", plain or bearer or _looks_random(value))


def _userinfo(match: re.Match[str]) -> str:
    if _looks_random(match["user"]):
        return f"://{MARK}@"
    password = match["password"]
    return _marked(match, "password", bool(password) and not re.match(r"\$?\{|\$[A-Z_]+$|%s$|%\(|<|\*+$", password))


def _named(match: re.Match[str]) -> str:
    group = "quoted" if match["quoted"] else "bare"
    value = match[group]
    before = match.string[max(match.start() - 40, 0) : match.start()]
    in_query = group == "bare" and bool(re.search(r"[?&][\w-]*$", before)) and " " not in match[0]
    is_name = re.fullmatch(
        r"[A-Za-z][a-z]*(?:[_.][a-z]+|(?:[A-Z][a-z]{2,})+)|[A-Z_]+|[a-z_.]*(?i:token|password)", value
    )
    if is_name or "://" in value or "{" in value or not _could_be_secret(value):
        is_secret = False
    elif match["weak"] or (match["field"] or "").endswith(", "):
        is_id = match[0].lower().startswith("key") and not in_query and re.fullmatch(r"[0-9a-f-]+|\w+:.*", value)
        is_secret = _looks_random(value) and not is_id
    elif in_query or (group == "quoted" and match["field"]):
        is_secret = True
    elif group == "quoted":
        is_secret = _looks_random(value) or (len(value) >= 10 and _has_letters_and_digits(value))
    else:
        is_secret = _looks_random(value)
    if is_secret:
        return _marked(match, group)
    if group == "quoted":  # it may be a URL with a secret of its own
        return match[0].removesuffix(value) + _compiled(_NAMED).sub(_named, value)
    return match[0]
