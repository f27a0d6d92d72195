"""Secrets in the forms that frameworks and tools print. Each has its own made-up value, which no setting holds."""

import base64
import random
import string

from loopd.redaction import MARK

LETTERS = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
ESC = "\x1b"

# For each: the text, and the kind of value in it.
_FORMS = {
    "libpq": ("connection failed: host=db port=5432 user=app password={} dbname=shop", "word"),
    "libpq, quoted": ("dsn: password='{} x' host=db", "word"),
    "ADO.NET": ("Server=db;Database=shop;User Id=app;Password={};Encrypt=true", "word"),
    "ODBC": ("DRIVER={{ODBC Driver 18}};SERVER=db;UID=app;PWD={}", "word"),
    "JDBC": ("jdbc:sqlserver://db:1433;user=app;password={}", "word"),
    "Azure storage": ("AccountName=shop;AccountKey={}==;EndpointSuffix=core.windows.net", 86),
    "Go's MySQL driver": ("dial app:{}@tcp(db:3306)/shop", "word"),
    "SQLAlchemy": ("Engine(postgresql+psycopg://app:{}@db/shop)", "word"),
    "Redis": ("Error connecting to redis://:{}@cache:6379/0", "word"),
    "PostgreSQL's log": ("STATEMENT:  ALTER ROLE app WITH PASSWORD '{}'", "word"),
    "express-session": ("set-cookie: connect.sid=s%3A{}.Qm9v; Path=/; HttpOnly", 32),
    "cookie-parser": ("cookies {{ 'connect.sid': 's:{}.Qm9v' }}", 32),
    "Django's cookies": ("'HTTP_COOKIE': 'theme=dark; sessionid={}'", "short"),
    "PHP's cookie": ("Cookie: PHPSESSID={}", "short"),
    "a servlet's URL": ("GET /cart;jsessionid={} 200", "hex"),
    "ASP.NET's cookie": (".AspNetCore.Cookies={}; path=/", 60),
    "ASGI's headers": ("[(b'host', b'shop'), (b'cookie', b'remember_me={}')]", "short"),
    "Go's headers": ("map[Accept:[*/*] X-Api-Key:[{}]]", 24),
    "Node's headers": ("{{ authorization: 'Bearer {}' }}", "short"),
    "bcrypt": ('{{"id": 7, "hash": "$2b$12${}"}}', 53),
    "argon2": ("$argon2id$v=19$m=65536,t=3,p=4$c29tZXNhbHQ${}", 43),
    "Django's hash": ("(1, 'pbkdf2_sha256$870000$c2FsdA${}=', 'ada')", 43),
    "Werkzeug's hash": ("scrypt:32768:8:1$c2FsdA${}", "hex"),
    "structlog's colours": (f"{ESC}[36mtoken{ESC}[0m={ESC}[35m{{}}{ESC}[0m", 24),
    "Node's colours": (f"{{{{ apiKey: {ESC}[32m'{{}}'{ESC}[39m }}}}", 24),
    "colours in JSON": ('"\\u001b[36msecret\\u001b[0m=\\u001b[35m{}\\u001b[0m"', 24),
    "Node's console": ("{{ user: 'ada', password: '{}' }}", "short"),
    "Rails' parameters": ('Parameters: {{"user"=>"ada", "password"=>"{}"}}', "short"),
    "PHP's print_r": ("    [password] => {}", "short"),
    "Go's %+v": ("{{User:ada Password:{} Admin:false}}", "short"),
    "Java's toString": ("Login(user=ada, password={})", "short"),
    "a dataclass": ("Settings(debug=False, db_password='{}')", "short"),
    "logfmt": ("level=info msg=login token={} took=3ms", "short"),
    "YAML": ("  password: {}", "short"),
    "SOAP": ('<wsse:Password Type="PasswordText">{}</wsse:Password>', "word"),
    "a form": ("password={}&user=ada", "short"),
    "an access log": ('"GET /feed?api_key={} HTTP/1.1" 200', "short"),
    "curl's user": ("curl -s -u ada:{} http://shop/admin", "word"),
    "curl's cookie": ("curl -b 'sid={}' http://shop/cart", "short"),
    "curl's header": ("curl -H 'Authorization: Basic {}' http://shop/", "base64"),
    "a key in a diff": ("@@ -8,3 +8,3 @@\n {}\n-old\n+new", 64),
}


def _value(name, kind):
    pick = random.Random(name)

    def noise(alphabet, length):
        return "".join(pick.choices(alphabet, k=length))

    word = noise(string.ascii_lowercase, 8)
    made = {"word": word, "short": f"{word[:7]}42", "hex": noise(HEX, 32)}
    made["base64"] = base64.b64encode(f"ada:{word}".encode()).decode()
    return made[kind] if kind in made else noise(LETTERS, kind)


SECRETS = {name: _value(name, kind) for name, (_, kind) in _FORMS.items()}
FORMS = {name: template.format(SECRETS[name]) for name, (template, _) in _FORMS.items()}


def marked_bundles(project):
    """The lines of its stored bundles in which something was redacted."""
    bundles = list(project.home.rglob("bundle-*.md"))
    assert bundles
    return [line for path in bundles for line in path.read_text().splitlines() if MARK in line]
