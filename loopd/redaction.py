"""Keeps secrets out of everything that leaves the machine or is stored.

Source is redacted too, and a provider has to quote it exactly, so whatever is not plainly a secret stays.
"""

import base64
import json
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from urllib.parse import quote, quote_plus, unquote

MARK = "[REDACTED]"

_MIN_CHARS = 6  # anything shorter turns up in ordinary text by chance
_MAX_NAME_CHARS, _MAX_NAMES = 300, 50_000  # of the texts that are remembered as clean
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
    r"(?P<body>(?>(?:(?>(?:[\s\"'+,>#]|\\{1,2}[nr]|E(?= ))*)"
    r"(?:[A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=(?>(?:[\s\"'+,]|\\{1,2}[nr]|E(?= ))*)-----END)))+))"
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?>(?:\s++(?:Proc-Type|DEK-Info|Version|Comment): [^\n]{0,80}+)*)" + _KEY_BODY
)
# An excerpt of a file can begin below a key's first line: with a full line of base64, or with the key's last one.
_REST_OF_A_KEY = (
    r"\A(?=[\s\"'+#]*+(?:(?![0-9a-fA-F]{64})[A-Za-z0-9+/]{64,76}+(?:[\r\n\"']|\\[nr]|\Z)"
    r"|[A-Za-z0-9+/=]++(?>(?:[\s\"'+,#]|\\[nr])*)-----END [A-Z ]{0,20}PRIVATE KEY))" + _KEY_BODY
)
# A diff or a log can show a key's middle lines anywhere.
_LINE_OF_A_KEY = (
    r"(?m)(?:^|(?<=\\n))(?:@@ [-+\d, ]{1,50} @@|E | *+\d{1,6} ?[|:])?[ \t\"'+#>-]*+"
    r"(?P<value>[A-Za-z0-9+/]{63,76}+)(?=[ \r\"'+,]*+(?:$|\\[nr]))"
)
_HEADER = r"(?:Bearer|bearer|BEARER|Basic|Token)(?: |%20)(?P<value>[\w.~+/=-]{8,}+)"
_USERINFO = r"://(?P<user>[^\s/:@\"'\[\]]*+)(?::(?P<password>[^\s/\"'\[\]]{1,512}))?@"
_WORD_START = r"(?:\b|(?<=\\[nrt]))"  # also after an escaped newline, as in JSON
_GO_DSN = r"(?<![\w.-])[\w.-]{1,64}+:(?P<value>[^\s\"'`]{1,128}?)@(?:tcp|unix)\("
_LIBPQ_KEY = _WORD_START + r"(?:host|hostaddr|port|dbname|database|user|sslmode)="
_LIBPQ_PASSWORD = _WORD_START + r"password=(?P<value>'[^'\n,+]{1,200}'|[^\s\"'`\\]{1,200}+)"
_ADO_PASSWORD = (
    r"(?:(?<=[\w\]});]);[ ]?(?:Password|Pwd|PASSWORD|PWD)|(?<=\w);(?:password|pwd)"
    r"|(?:(?<![\w.$])|(?<=\\n))(?:Password|Pwd|PWD)(?==[^\s;]{1,200};))"
    r"=(?P<value>\{[^}\n]{1,200}\}|\"[^\"\s+]{1,200}\"|'[^'\s+]{1,200}'|[^;\n\"'`]{1,200}+(?=;)|[^\s;\"'`\\]{1,200}+)"
)
_SQL_PASSWORD = r"\b(?:PASSWORD|IDENTIFIED BY|(?:with|encrypted|login) password) '(?P<value>[^'\"\n]{1,200}+)'"
_CURL_USER = r" (?:-u ?|--user[ =])[\"']?[^\s:\"']{0,100}+:(?!//|\d+\s)(?P<value>[^\s\"']{1,200}+)"
_COOKIE = r"(?<![\w.%-])(?P<name>[\w.%-]{1,100}+)=\"?(?P<value>[^\s;,\"'`\\\[\]]++)"
_COOKIE_HEADER = (
    r"(?i)(?:cookie\\?[\"']?(?:[:,]|[ ]?=>?)|(?<= )(?:-b|--cookie)(?= ))[\s\[]{0,20}+(?:b?\\?[\"'])?"
    r"(?P<cookies>(?>(?:[\w.%-]{1,100}+=\"?[^\s;,\"'`\\\]]*+\]?(?:; ?)?)+))"
)
_SESSION_COOKIE = (
    r"(?i)(?:\bsid|_sid|sess(?:id|ion)?|\.AspNetCore\.[\w.]{1,40})"
    r"(?:=|\\?[\"']: ?\\?[\"'])(?P<value>[\w.:%+/=-]{16,}+)(?![(\[])"
)
_XML_ELEMENT = (
    r"(?i)<(?:[\w:]{0,30}(?:password|secret|api_?key|access_?key|token))(?: [^<>\n]{0,200})?>"
    r"(?P<value>[^\s<>{}]{1,2000}+)</"
)
# bcrypt; argon2, scrypt and crypt(3); Django's and Werkzeug's; PostgreSQL's. The name of the scheme stays.
_PASSWORD_HASH = (
    r"(?:\$2[abxy]?\$\d\d\$|\$(?:argon2(?:id|i|d)|scrypt|pbkdf2[\w-]{0,10}|apr1|[156y])\$"
    r"|(?:pbkdf2_sha\d{1,3}|scrypt)\$|(?:pbkdf2|scrypt):[\w:]{1,30}+\$|SCRAM-SHA-256\$)"
    r"(?=[\w./+=$,:\\-]{0,60}?[A-Za-z0-9./+]{20})(?P<value>(?>(?:[\w./+=$:-]|\\/|,(?=[tpr]=))+))"
)
_NAMED = (
    rf"(?i)(?:{_SECRET_WORD}|(?P<weak>key|auth|signature|sig|session|cookie))"
    r"(?:(?P<field>\\?[\"'](?::|, | ?=>)[ ]?)(?:\[ ?)?|(?P<listed>\] => |:\[)"
    r"|(?:\\?[\"']\])?(?::[ ]?(?:str|string|Final))?[ \t]{0,20}(?::=|=>|[:=]=?)[ \t]{0,20})"
    r"(?:b?\\?[\"'`](?P<quoted>[^\s\"'`\\]{6,512}+)(?=\\?[\"'`])|(?P<bare>[\w.~+/%!@*#$^-]{6,}+=*+)(?![\w(\[]))"
)
_PLACEHOLDER = r"[$#]?\{(?:[\w.]*[}\[(:!]|\{)|\$\(|\$(?:[A-Za-z_]+|\d)$|%[sv(]|<|[*?.]+$"
_CODE_NAME = (
    r"(?i)[*!$@]?(?:[a-z_]\w*(?:\.[a-z_]\w*)+|[a-z]+(?:_[a-z]+\d{0,3}|_v?\d{1,3})+"
    r"|[a-z_]*(?:pass(?:wo?r?d)?|pwd?|token|secret|key|hash|value|user|arg|param)\d|\w*(?:int|bytes|base|sha|utf|auth|md)\d{1,3}[a-z]*)"
)
_TERMINAL_CODE = (
    r"(?:\x1b\[|\x9b|\\{1,2}(?:x1[bB]|u001[bB]|0?33|e)\[)[0-9;:?]*+[@-~]"
    r"|\x1b\][^\x07\x1b\n]{0,2000}+(?:\x07|\x1b\\)|\x1b[(-+]?[0-~]"
)
_SECRET_FIELD = (
    r"(?i)authorization|cookie|pass(?:w(?:or)?d|phrase|code)|secret|credential|[cx]srf|signature"
    r"|(?:token|(?:api|access|private)[_-]?key|session(?:[_-]?id)?|auth|jwt|(?<![a-z])(?:pass|pwd|sid|otp))s?\]?$"
)
_ABOUT_A_FIELD = (
    r"(?i)^access-control-|^has|^is_|(?:page|next|continuation)[_-]?token"
    r"|[_-](?:at|url|uri|endpoint|type|name|method|length|policy|strength|required|expires|expiry|count)$"
)
# A named value in JSON, in a query or form, in a multipart form, and in a hidden input.
_FIELDS = (
    r'"(?P<name>[\w.-]{1,60}+)":\s{0,20}+"(?P<value>(?>(?:[^"\\\n]|\\.)+))"',
    r"(?:^|(?<=[?&]))(?P<name>[\w.%\[\]-]{1,60}+)=(?P<value>[^&\s\"'<>#]++)",
    r'\bname="(?P<name>[^"\n]{1,60}+)"\r\n\r\n(?P<value>[^\r\n]++)',
    r"""<(?:input|meta)\b(?=[^<>]{0,500}?\bname=["']?(?P<name>[\w-]++))"""
    r"""[^<>]{0,500}?\b(?:value|content)=["']?(?P<value>[^"'\s>]++)""",
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def is_secret_file(path: str) -> bool:
    """Judged by the name alone."""
    return bool(_compiled(_SECRET_FILE).search(path)) and not _compiled(_TEMPLATE_FILE).search(path)


def has_a_secrets_name(variable: str) -> bool:
    return bool(re.search(_SECRET_VARIABLE, variable)) and not re.search(_ABOUT_A_SECRET, variable)


def secret_values(environ: Mapping[str, str], dotenv: Mapping[str, str]) -> list[str]:
    """The values that are to be redacted wherever they turn up."""
    found = []
    for variables, random_is_secret in ((environ, False), (dotenv, True)):
        for name, raw in variables.items():
            value = re.sub(r"^(?:Bearer|Basic|Token) ", "", raw.strip())
            named = has_a_secrets_name(name)
            if re.match(r"[\w+.:-]{1,30}://", value):
                whole_url = named or random_is_secret or bool(re.search(r"(?i)webhook|dsn", name))
                found += _secrets_in_url(value, whole_url)
            elif named and _could_be_secret(value) and not _names_a_key(name, value):
                found += [value, *filter(_looks_random, value.split(","))]
            elif random_is_secret and _looks_random(value) and not _is_path(value):
                found.append(value)
    return list(dict.fromkeys(found))


def is_secret_field(name: str, value: str) -> bool:
    """Tell whether this field of a request or a reply holds a credential, and not a count or a complaint."""
    if not value or not _compiled(_SECRET_FIELD).search(name) or _compiled(_ABOUT_A_FIELD).search(name):
        return False
    is_count = name.lower().endswith("tokens") and value.isdecimal()
    is_complaint = re.search(r"(?i)(?:^| )(?:required|invalid|incorrect|expired|missing|must|too)(?:[ .]|$)", value)
    return not is_count and not is_complaint


def secrets_in_traffic(headers: Iterable[tuple[str, str]], texts: Iterable[str]) -> set[str]:
    """Give the credentials in these headers, URLs and bodies, which a message or a log may repeat with no name."""
    found = set()
    for name, value in headers:
        if name.endswith("cookie"):
            found |= {each for cookie, each in _compiled(_COOKIE).findall(value) if _is_secret_cookie(cookie, each)}
        elif is_secret_field(name, value):
            scheme, _, credential = value.rpartition(" ")
            found.add(credential)
            if scheme == "Basic":
                with suppress(ValueError):
                    found.add(base64.b64decode(credential).decode().partition(":")[2])
    for text in texts:
        pairs = (match for pattern in _FIELDS for match in _compiled(pattern).finditer(text))
        found |= {form for pair in pairs if _is_secret_pair(pair) for form in (pair["value"], unquote(pair["value"]))}
    # A name such as user-7 may open a session, but it is an ordinary id in every other place that it shows in.
    is_name = _compiled(r"[A-Za-z_.-]{,15}|[a-z]+[_:-]\d+").fullmatch
    return {each for each in found if _could_be_secret(each) and not is_name(each)}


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
    def __init__(self, values: Iterable[str] = (), more: Callable[[], Iterable[str]] | None = None) -> None:
        """`more` gives values that are slow to find. A green run, whose texts are single lines, does without them."""
        self._values: set[str] = set()
        self._more = more
        self._lock = threading.Lock()
        self._add(values)

    def text(self, text: str) -> str:
        """Give the text with MARK in the place of each secret. It has as many lines as before.

        Redact a file whole and then cut excerpts from it, since a part of a secret may not look like one.
        """
        if "\n" in text:
            self.find_all_values()
        elif text in self._clean:
            return text
        original, clean = text, self._clean
        for _ in range(_MAX_PASSES):  # a mark can lay bare a token that was glued to another
            before, text = text, _without_shapes(self._without_values(self._across_terminal_codes(text)))
            if text == before:
                break
        if text == original and len(text) < _MAX_NAME_CHARS and len(clean) < _MAX_NAMES:
            clean.add(text)
        return text

    def field(self, name: str, value: str) -> str:
        """Redact a value that stands alone, by the name of its header or field. The name may be a path: /body/token."""
        self.find_all_values()
        name = next((step for step in reversed(name.split("/")) if not step.isdigit()), "")
        if name.lower() == "set-cookie":  # its name and attributes are what a reviewer needs
            return self.text(re.sub(r"(?m)^([^=;\n]*=)[^;\n]+", rf"\1{MARK}", value))
        if is_secret_field(name, value):
            return MARK
        redacted = self.body(value)
        is_secret_there = redacted == value and _without_shapes(pair := json.dumps({name: value})) != pair
        return MARK if is_secret_there else redacted

    def body(self, text: str) -> str:
        """Redact a request, a reply or a URL. It is data and not source, so a field's name alone makes it a secret."""
        self.find_all_values()
        text = self._without_values(text)  # first, since a field may end in the middle of one
        for pattern in _FIELDS:
            text = _compiled(pattern).sub(lambda match: _marked(match, "value", _is_secret_pair(match)), text)
        return self.text(text)

    def also(self, values: Collection[str]) -> "Redactor":
        """Give a redactor that knows these values too."""
        self.find_all_values()
        return Redactor([*self._values, *values]) if values else self

    def find_all_values(self) -> None:
        """Fetch the values that are slow to find, before text that a service may have written is redacted."""
        with self._lock:
            if self._more:
                self._add(self._more())
                self._more = None

    def _add(self, values: Iterable[str]) -> None:
        self._values |= {value for value in values if len(value.strip()) >= _MIN_CHARS and value not in MARK}
        spellings = {each for value in self._values for each in _spellings(value) if len(each) >= _MIN_CHARS}
        pieces: dict[str, list[tuple[str, int]]] = {}
        for value in sorted(self._values):
            for start in range(len(value) - _MIN_CHARS + 1):
                pieces.setdefault(value[start : start + _MIN_CHARS], []).append((value, start))
        self._spellings, self._pieces = sorted(spellings, key=lambda each: (-len(each), each)), pieces
        self._clean: set[str] = set()  # a big suite's ids and verdicts come up many times each

    def _across_terminal_codes(self, text: str) -> str:
        """Redact as if there were no terminal codes. Only a line with a secret loses them, so source stays as it is."""
        if not any(start in text for start in ("\x1b", "\x9b", "1b[", "1B[", "33[", "\\e[")):
            return text
        plain = _compiled(_TERMINAL_CODE).sub("", text)
        redacted = _without_shapes(self._without_values(plain))
        versions = zip(text.split("\n"), plain.split("\n"), redacted.split("\n"), strict=True)
        return "\n".join(line if after == before else after for line, before, after in versions)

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
    lower = text.lower()
    for hints, pattern, replace in _SHAPES:
        if any(hint in lower for hint in hints):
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
        is_long = len(value) >= 10 or bool(re.match(r"(?i)[_-]?p", match[0]))
        is_secret = _looks_random(value) or (is_long and _has_letters_and_digits(value) and "|" not in value)
    else:  # as a log line has it: source code puts spaces around an assignment, or a name after it
        is_literal = _has_letters_and_digits(value) and " = " not in match[0] and not re.fullmatch(_CODE_NAME, value)
        is_secret = _looks_random(value) or (is_literal and not match[0].lower().startswith("session"))
    if is_secret:
        return _marked(match, group)
    if group == "quoted":  # it may be a URL with a secret of its own
        return match[0].removesuffix(value) + _compiled(_NAMED).sub(_named, value)
    return match[0]


def _value(match: re.Match[str]) -> str:
    return _marked(match, "value")


def _literal(match: re.Match[str]) -> str:
    """Mark the value, unless it is where source code will put one."""
    return _marked(match, "value", not _is_placeholder(match["value"]))


def _is_placeholder(value: str) -> bool:
    return MARK in value or bool(_compiled(_PLACEHOLDER).match(value.strip("'\"")))


def _key_line(match: re.Match[str]) -> str:
    value = match["value"]
    return _marked(match, "value", _looks_random(value) and not re.fullmatch(r"[0-9a-fA-F]+", value))


def _connection_string(match: re.Match[str]) -> str:
    before = match.string[max(match.start() - 200, 0) : match.start()]
    after = match.string[match.end() : match.end() + 200]
    is_in_one = re.search(rf"{_LIBPQ_KEY}[^\s,]+ +\Z", before) or re.match(rf" +{_LIBPQ_KEY}", after)
    return _literal(match) if is_in_one and not match["value"].endswith(",") else match[0]


def _cookies(match: re.Match[str]) -> str:
    def cookie(pair: re.Match[str]) -> str:
        is_secret = _is_secret_cookie(pair["name"], pair["value"]) and not _is_placeholder(pair["value"])
        return _marked(pair, "value", is_secret)

    return match[0].removesuffix(match["cookies"]) + _compiled(_COOKIE).sub(cookie, match["cookies"])


def _session_cookie(match: re.Match[str]) -> str:
    return _marked(match, "value", _has_letters_and_digits(match["value"]) and _looks_random(match["value"]))


def _is_secret_cookie(name: str, value: str) -> bool:
    is_named = re.search(r"(?i)sess|sid$|auth|token|[cx]srf|jwt|remember|login|secret", name)
    return _could_be_secret(value) and bool(is_named or _looks_random(value))


def _is_secret_pair(match: re.Match[str]) -> bool:
    return is_secret_field(unquote(match["name"]), match["value"])


# Each pattern is compiled and run only on text that holds one of its hints, in any case.
_SHAPES: tuple[tuple[tuple[str, ...], str, Callable[[re.Match[str]], str]], ...] = (
    (("private key",), _PRIVATE_KEY, _private_key),
    (("",), _REST_OF_A_KEY, _private_key),
    (("\n", "\\n"), _LINE_OF_A_KEY, _key_line),
    (("",), _TOKEN, _token),
    (("$",), _PASSWORD_HASH, _value),
    (("hooks",), _WEBHOOK, _value),
    (("bearer", "basic", "token"), _HEADER, _header),
    (("://",), _USERINFO, _userinfo),
    (("@tcp(", "@unix("), _GO_DSN, _literal),
    (("password=",), _LIBPQ_PASSWORD, _connection_string),
    (("password=", "pwd="), _ADO_PASSWORD, _literal),
    (("password '", "identified by"), _SQL_PASSWORD, _literal),
    (("curl ",), _CURL_USER, _literal),
    (("cookie", "curl "), _COOKIE_HEADER, _cookies),
    (("sid", "sess", "cookies=", "application="), _SESSION_COOKIE, _session_cookie),
    (("</",), _XML_ELEMENT, _literal),
    (("",), _NAMED, _named),
)
