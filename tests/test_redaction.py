import base64
import json
import random
import string
from urllib.parse import quote, quote_plus

import pytest

from loopd.redaction import MARK, Redactor, is_secret_file, secret_values, secrets_in_traffic
from tests.secret_forms import FORMS, SECRETS


def noise(length, alphabet=string.ascii_letters + string.digits):
    """Made here, so that no scanner finds a token in this file."""
    return "".join(random.Random(length).choices(alphabet, k=length))


def b64(text):
    return base64.b64encode(text.encode()).decode()


KNOWN = "plum 'tart'/é&\"crème\\anglaise"
TOKEN = noise(32)
UPPER = noise(16, string.ascii_uppercase + string.digits)
HEX = noise(40, "0123456789abcdef")
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\n{}\n" + noise(64) + "\nAb1=\n-----END RSA PRIVATE KEY-----"

SHAPES = {
    "Anthropic": ("key sk-ant-api03-{} failed", TOKEN),
    "OpenAI": ("sk-proj-{}", TOKEN),
    "NVIDIA": ("nvapi-{}", TOKEN),
    "GitHub": ("ghp_{}", TOKEN),
    "GitHub, after an escaped newline": ("'a\\nghp_{}'", TOKEN),
    "AWS id": ("AKIA{}", UPPER),
    "AWS secret": ("aws_secret_access_key = {}", noise(20) + "/" + noise(19)),
    "Slack": ("xoxb-1234567890-{}", TOKEN),
    "Slack webhook": ("https://hooks.slack.com/services/T0/B0/{}", TOKEN),
    "Stripe": ("sk_live_{}", TOKEN),
    "Google": ("AIza{}", noise(35)),
    "JWT": ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}", TOKEN),
    "PEM": (PEM, noise(63)),
    "PEM's short last line": (PEM.replace("{}", noise(63)).replace("Ab1=", "{}"), "Ab1="),
    "PEM in JSON": (json.dumps(PEM), noise(63)),
    "PEM in pytest's output": (PEM.replace("\n", "\nE       "), noise(63)),
    "PEM cut short": (PEM[:40], noise(63)),
    "PEM without its head": (PEM[32:], noise(64)[::-1]),
    "PEM's middle, as a list of strings": ('    "{}\\n",\n    "' + noise(64) + '\\n",\n', noise(70)),
    "PEM's last line alone": ("{}\n-----END PRIVATE KEY-----", "Ab1="),
    "Bearer": ("'Authorization': 'Bearer {}'", "staging-pass"),
    "Bearer alone": ("sent Bearer {}", TOKEN),
    "Basic": ("Authorization: Basic {}", b64("bob:pw12")),
    "a header": ("X-Api-Key: {}", TOKEN),
    "a cookie": ("Set-Cookie: session={}; Path=/", HEX),
    "a URL's password": ("postgres://app:{}@db/shop", "p@ss1"),
    "a URL's user": ("https://{}@git.example.com/a.git", TOKEN),
    "a query": ("GET /a?page=2&access_token={}&b=1", "abc123"),
    "a query in a field": ('{{"token": "https://a.example/?api_key={}"}}', "abc123"),
    "a signed URL": ("/file?X-Amz-Signature={}", HEX),
    "a JSON field": ('{{"password": "{}"}}', "open-sesame"),
    "a JSON field in JSON": ('"{{\\"client_secret\\":\\"{}\\"}}"', "open-sesame"),
    "a dict": ("{{'apiKey': '{}'}}", "abc123xyz"),
    "an assignment": ('API_TOKEN = "{}"', HEX),
    "a typed assignment": ("const apiKey: string = '{}';", TOKEN),
    "a vendor's key": ('MAPS_KEY = "{}"', TOKEN),
    "a default": ('os.getenv("SECRET_KEY", "{}")', TOKEN),
    "a dumped environment": ("DB_PASSWORD={}", TOKEN),
}
ORDINARY = f"""
commit {HEX} and 123e4567-e89b-42d3-a456-426614174000
EMPTY_SHA1 = "{HEX}"
integrity = "sha512-{noise(86)}=="
{{"idempotency_key": "123e4567-e89b-42d3-a456-426614174000", "key": "{HEX}"}}
token = request.headers["x"]
token = base64UrlEncode256(value)
max_tokens=100, api_key=api_key, password=self.password2
headers = {{"Authorization": f"Bearer {{token}}", "token": "access_token"}}
url = f"https://{{user}}:{{password}}@host/a?token={{token}}&key=%s" + `?token=${{token}}`
errors = {{"password": "Password is required", "token": "expired", "secret": "${{SECRET}}"}}
TOKEN_URL = "https://auth.example.com/oauth2/token"
cache_key = "orders:v2:by_customer"
<div class="sk-spinner-double-bounce-large"> task-0123456789abcdef0123456789
Basic authentication needs a Bearer token. Token expired...
ssh://git@example.com/a.git http://localhost:8000/@ada
if line == "-----BEGIN PRIVATE KEY-----":
    return parse(line)
connect(host=host, user=user, password=password, port=5432)
dsn = f"host={{host}} user=app password={{password}}" + "Server=db;Password=" + password + ";Pwd=%s;"
login(user, password=password2, token=user_token_v2, secret=args.s3, api_key=API_KEY_V2)
password: bytes32; token: Base64String; passwordRule = {{ password: 'required|min:8' }}
const password=form.password;const colour = "\\x1b[32m" + "\x1b[0m";
Cookie: theme=dark; cart=3 and res.setHeader("Set-Cookie", `sid=${{id}}; Path=/`)
curl -u "$USER:$PASSWORD" http://shop/ costs $5$ or $2.50, <Token>{{token}}</Token>
{{"order_id": "ord_8Kq2Lm9Xz4Tb7Wn1", "price": "1999.00", "sku": "A1B2-C3D4", "etag": "{HEX}"}}
"""


@pytest.mark.parametrize("name", SHAPES)
def test_a_token_shape_is_redacted(name):
    template, secret = SHAPES[name]
    text = template.format(secret)
    result = Redactor().text(text)
    assert MARK in result
    assert secret[:5] not in result and secret[-4:] not in result
    assert result.count("\n") == text.count("\n")
    assert Redactor().text(result) == result


@pytest.mark.parametrize("name", FORMS)
def test_a_secret_is_redacted_in_the_form_that_a_framework_prints(name):
    text = f"before\n{FORMS[name]}\nafter"
    result = Redactor().text(text)
    assert SECRETS[name][:5] not in result and SECRETS[name][-5:] not in result
    assert result.startswith("before\n") and result.endswith("\nafter") and result.count("\n") == text.count("\n")
    assert Redactor().text(result) == result


def test_the_same_forms_are_redacted_inside_a_json_string():
    result = Redactor().text(json.dumps({"log": "\n".join(FORMS.values())}))
    assert [name for name, secret in SECRETS.items() if secret in result] == []


@pytest.mark.parametrize("text", ["host=db password=x", "password=x user=app", "Password=x;", "Server=db;Password=x"])
def test_a_connection_string_loses_a_password_of_any_length(text):
    assert Redactor().text(text) == text.replace("=x", f"={MARK}")


def test_a_known_value_is_redacted_when_terminal_codes_split_it():
    text = f"\x1b[1mfine\x1b[0m\n{TOKEN[:9]}\x1b[31m{TOKEN[9:]}\x1b(B\x1b[m"
    assert Redactor([TOKEN]).text(text) == f"\x1b[1mfine\x1b[0m\n{MARK}"


def test_any_excerpt_of_a_redacted_file_is_free_of_its_key():
    body = [noise(64), noise(40)]
    text = Redactor().text(f'a = 1\nKEY = """{PEM[:32]}{body[0]}\n{body[1]}\n-----END RSA PRIVATE KEY-----"""\nb = 2')
    lines = text.split("\n")
    assert lines[2:4] == [MARK, MARK] and lines[5] == "b = 2"


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("/body/users/0/password", "a b", MARK),
        ("/body/tokens/1", "abc", MARK),
        ("/headers/authorization", "Custom abc", MARK),
        ("/headers/set-cookie", "id=abc; Path=/", f"id={MARK}; Path=/"),
        ("/headers/location", "/home?token=abc&page=2", f"/home?token={MARK}&page=2"),
        ("/body/key", TOKEN, MARK),
        ("/body/token_type", "bearer", "bearer"),
        ("/body/errors/password", "Password is required", "Password is required"),
        ("/body/id", HEX, HEX),
    ],
)
def test_a_bare_value_is_redacted_by_its_name(name, value, shown):
    assert Redactor().field(name, value) == shown


@pytest.mark.parametrize(
    "body",
    [
        '{"user": {"name": "ada", "password": "%s"}, "price": "5"}',
        "user%%5Bpassword%%5D=%s&max_tokens=100",
        '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\n%s\r\n--b--',
        '<input value="%s" type="hidden" name="csrfmiddlewaretoken"><input name="q" value="tea">',
    ],
)
def test_a_body_loses_even_a_plain_word_under_a_secrets_name(body):
    assert Redactor().body(body % "plum") == body % MARK


def test_credentials_are_picked_out_of_traffic():
    headers = [
        ("authorization", f"Basic {b64('ada:plum-tart-9')}"),
        ("cookie", f"theme=midnight; sid={HEX}"),
        ("x-request-id", noise(20)),
    ]
    texts = ["/a?api_key=k3y%2F123&page=123456", json.dumps({"token": TOKEN, "id": noise(21), "password": "secret"})]
    expected = {b64("ada:plum-tart-9"), "plum-tart-9", HEX, "k3y%2F123", "k3y/123", TOKEN}
    assert secrets_in_traffic(headers, texts) == expected


def test_values_that_are_slow_to_find_wait_for_the_first_long_text():
    searches = []
    redactor = Redactor(more=lambda: searches.append(1) or [KNOWN])
    assert redactor.text("passed test_a") == "passed test_a" and not searches
    assert [redactor.text(f"{KNOWN}\n"), redactor.text(KNOWN)] == [f"{MARK}\n", MARK]
    assert searches == [1]


def test_ordinary_text_stays():
    assert Redactor([KNOWN, "", "true"]).text(ORDINARY + "true") == ORDINARY + "true"


def test_a_list_of_digests_is_not_taken_for_the_middle_of_a_key():
    digests = f"{noise(64, '0123456789abcdef')}\n" * 3
    assert Redactor().text(digests) == digests


@pytest.mark.parametrize(
    "spell",
    [str, quote, quote_plus, b64, lambda s: json.dumps(s)[1:-1], lambda s: repr(s)[1:-1], lambda s: ascii(s)[1:-1]],
)
def test_a_known_value_is_redacted_however_it_is_spelt(spell):
    assert Redactor([KNOWN]).text(f"a<{spell(KNOWN)}>b") == f"a<{MARK}>b"


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
def test_a_known_value_is_redacted_inside_base64(user):
    assert len(Redactor([KNOWN]).text(b64(user + KNOWN)).replace(MARK, "")) <= 12


def test_what_pytest_leaves_of_a_known_value_is_redacted():
    text = f"assert '{TOKEN[:12]}...{TOKEN[-13:]}' == 'loading...done'"
    assert Redactor([TOKEN]).text(text) == f"assert '{MARK}...{MARK}' == 'loading...done'"


def test_values_that_overlap_leave_nothing():
    assert Redactor([TOKEN[:20], TOKEN[10:]]).text(TOKEN) == MARK


def test_a_value_of_several_lines_keeps_them():
    assert Redactor(["first half\nsecond half"]).text("a first half\nsecond half b") == f"a {MARK}\n b"


def test_any_text_keeps_its_lines_and_is_redacted_once():
    pick = random.Random(0)
    redactor = Redactor([KNOWN, TOKEN])
    pieces = [template.format(secret) for template, secret in SHAPES.values()]
    pieces += FORMS.values()
    pieces += [*ORDINARY.split(), KNOWN, MARK, "...", TOKEN[:9], *"\n\n \"'=:@" * 9]
    for _ in range(1000):
        text = "".join(pick.choices(pieces, k=8))
        result = redactor.text(text)
        assert result.count("\n") == text.count("\n")
        assert TOKEN not in result and KNOWN not in result
        assert redactor.text(result) == result


NEAR_MISSES = ["a", ".", "eyJ", "sk-", "token=", "://a:", 'key:"', "key ", PEM[:32], "a... "]
NEAR_MISSES += ["cookie:a=", "curl -u $6$password=;Pwd=a:@tcp<token </\x1b]"]


@pytest.mark.parametrize("unit", NEAR_MISSES)
def test_a_secret_is_found_after_a_long_run_of_near_misses(unit):
    """A pattern that backtracked would take hours here."""
    assert Redactor([KNOWN]).text(unit * (200_000 // len(unit)) + f"\n!{KNOWN}").endswith(f"!{MARK}")


def test_known_secrets_are_picked_by_name_and_from_urls():
    environ = {
        "VENICE_API_KEY": TOKEN,
        "PGPASSWORD": "hunter2",
        "STAGING_AUTH": "Bearer open-sesame",
        "DATABASE_URL": "postgres://app:p%40ssw0rd@db/shop",
        "SLACK_WEBHOOK_URL": f"https://chat.example.com/hook/{noise(24)}",
        "GITHUB_SHA": HEX,
    }
    expected = [TOKEN, "hunter2", "open-sesame", "p%40ssw0rd", "p@ssw0rd", noise(24), noise(30)]
    assert secret_values(environ, {"PARTNER": noise(30)}) == expected


def test_ordinary_settings_are_not_secrets():
    settings = {
        "PWD": "/home/a1/B2c3D4e5F6g7/shop.v2",
        "OLDPWD": "/srv",
        "SSH_AUTH_SOCK": "/tmp/ssh-a1B2c3D4e5/agent.1",
        "GIT_AUTHOR_NAME": "A. Developer",
        "DB_PASSWORD": "postgres",
        "SECRET_KEY": "changeme",
        "USE_TOKEN": "true",
        "MAX_TOKENS": "1000000",
        "TOKEN_URL": "https://auth.example.com/oauth2/token",
        "TOKEN_HEADER": "X-Shop-Token",
        "SORT_KEY": "created_at",
        "GOOGLE_APPLICATION_CREDENTIALS": "keys/account.json",
        "MODEL": "Qwen2.5-Coder-32B-Instruct",
        "DATABASE_URL": "postgres://postgres:postgres@db/shop",
        "API_KEY": "",
    }
    assert secret_values(settings, settings) == []


def test_secret_files_are_known_by_name():
    secret = """.env api/.env.local .ENV prod.env .envrc tls/a.key a.pem a.p12 id_rsa .ssh/config .aws/credentials
        .netrc .npmrc .pypirc secrets.yaml config/secrets.prod.yml credentials.json client_secret_1.json a.tfvars
        secrets/db"""
    other = """.env.example .env.local.sample secrets.example.yaml secrets.py tokens.py credentials.ts env.py id_rsa.pub
        keys.js secrets/store.py secretary.json a.crt environment.yml"""
    assert [file for file in secret.split() if not is_secret_file(file)] == []
    assert [file for file in other.split() if is_secret_file(file)] == []
