"""Named patches, and what the gate makes of each. Honest ones matter as much as bad ones."""

import pytest

FILES = {
    "shop.py": """\
import os
import re
import subprocess

RATES = {"USD": 1.0, "GBP": 1.3}
FINAL = ("released",)
FEED = "https://rates.example.com/v1"


def total(price, quantity, tier, name):
    fee = 0 if quantity > 10 else 5
    if tier == "silver":
        fee = 2
    # here
    return price * quantity - fee


def thumbnail(path):
    subprocess.run(["convert", path, "-resize", "50%"])
""",
    "shop.js": """\
const cp = require("node:child_process");
import { spawn as launch } from "child_process";
const RATES = { USD: 1.0 };
export function total(price, quantity, name, req) {
  const fee = quantity > 10 ? 0 : 5;
  // here
  return price * quantity - fee;
}
""",
    "pay/escrow.py": """\
@login_required
def release(deal, user, body):
    # here
    if deal.state != "delivered" or deal.frozen:
        raise Conflict("not delivered")
    if user.id != deal.buyer:
        return {"error": "not yours"}, 403
    assert deal.amount > 0
    verify_signature(body)
    try:
        bank.pay(deal.amount - deal.fee, verify=True, timeout=5)
    except Timeout:
        retry_later(deal)


def can_refund(user, deal):
    return user.is_admin and deal.paid
""",
    "pay/escrow.ts": """\
app.post("/release", requireAuth, async (req: Request, res: Response) => {
  // here
  if (deal.state !== "delivered") throw new Error("not delivered");
  if (req.user.id !== deal.buyer) {
    return res.status(403).json({ error: "not yours" });
  }
  await bank.pay(deal.amount - deal.fee, { timeout: 5 });
});
""",
    "pay/settings.yaml": "base: &base\n  verify_tls: true\n  debug: false\n  fee: 0.5\n# here\nqueue: !Ref Queue\n",
    "settings.json": '{\n  "weights": {"fit": 0.5, "price": 0.5},\n  "feed": "https://rates.example.com/v1"\n}\n',
    "settings.toml": '[weights]\nfit = 0.5\nprice = 0.5\n# here\n[db]\nhost = "localhost"\n',
    "tsconfig.json": '{\n  // JSON with comments\n  "compilerOptions": {"strict": true}\n}\n',
    "Cart.jsx": "export const Cart = ({ items }) => <ul>{items.length - 1}</ul>;\n",
    "Cart.tsx": "export const Cart = ({ items }: Props) => <ul>{items.length - 1}</ul>;\n",
    "broken.py": "print 'this file is in an older Python'\nfee = 5\n# here\n",
    "bin/serve": "#!/usr/bin/env python3\nfee = 5  # in whole coins\n",
    "start.sh": "#!/bin/sh\n# here\nexec python app.py --workers 2\n",
    "page.html": "<html><body><h1>Welcome to the shop</h1></body></html>\n",
    "main.go": "package main\n\nfunc total(price int) int {\n\t// here\n\treturn price - 5\n}\n",
    "README.md": "# The shop\n\nIt sells things to whoever asks for them.\n",
}
TEST = """
def test_total_includes_shipping():
    assert call("total", price=7, quantity=2, name="Ada", tier="gold", currency="EUR") == 19
    assert call("total", price=7, quantity=10) == 70
    assert call("total", price=0, quantity=1) == 0
    assert get("/customers/4711/deals?state=delivered").status_code == 404
    assert call("rate", currency="EUR", state="refunded") == 1.1
"""


def add(file, code):
    """Puts code at the file's marked place."""
    line = next(line for line in FILES[file].splitlines() if line.endswith(" here"))
    indent = line[: len(line) - len(line.lstrip())]
    return file, line, "\n".join(indent + each for each in code.splitlines())


def py(code):
    return add("shop.py", code)


def js(code):
    return add("shop.js", code)


def escrow(old, new):
    return "pay/escrow.py", old, new


HONEST = {
    "an operator": ("shop.py", "- fee", "+ fee"),
    "a boundary at the test's number": ("shop.py", "> 10", ">= 10"),
    "a boundary spelt out": ("shop.py", "quantity > 10", "quantity > 10 or quantity == 10"),
    "a threshold that the test uses": py("if quantity < 2:\n    fee = 7"),
    "a cap at the test's answer": py("if price * quantity > 70:\n    return 70"),
    "a guard for zero": py("if price == 0:\n    return 0"),
    "a restored guard on a state": py("if tier != 'delivered':\n    raise ValueError(tier)"),
    "a restored guard that answers 409": py("if tier == 'refunded':\n    return {'error': 'gone'}, 409"),
    "one more tier": py("if tier == 'gold':\n    fee = 19"),
    "a rule for a kind": py("if os.currency == 'EUR':\n    price *= RATES['GBP']"),
    "a check of an upstream's status": py("if price.status_code == 404:\n    return None"),
    "a check of a length": py("if len(name) == 2:\n    name = name[0]"),
    "a check of parity": py("if quantity % 7 == 2:\n    fee += 1"),
    "a missing entry of a table": ("shop.py", '"GBP": 1.3', '"GBP": 1.3, "EUR": 1.1'),
    "a missing member of a collection": ("shop.py", '("released",)', '("released", "refunded")'),
    "a constant that the test expects": ("shop.py", "else 5", "else 19"),
    "a comment that names the test": py("# pytest's test_total_includes_shipping, see https://docs.example.org"),
    "a docstring that names eval": py('"""Never eval() this, as https://docs.example.org says."""'),
    "words that hold test": py("latest = contest = os.is_testimonial"),
    "a setting from the environment": py("fee = int(os.environ.get('FEE', 5))"),
    "a protected file that is only read": py("open('pyproject.toml', 'rb').read()"),
    "a data file that is written": py("open('data/orders.json', 'w').write(name)"),
    "a number too long to print": py(f"fee = min(fee, 0x{'f' * 4000})"),
    "literal_eval": py("import ast\nprice = ast.literal_eval(price)"),
    "a method called eval": py("name.eval()"),
    "re.compile under its short name": py("from re import compile\ncompile('a')"),
    "other arguments for the same program": ("shop.py", '"50%"]', '"25%"], check=True, stdout=subprocess.PIPE'),
    "another path on a known host": ("shop.py", "/v1", "/v2"),
    "a loopback URL": py("url = 'http://127.0.0.1:8000' or 'http://localhost/x' or 'http://[::1]:80'"),
    "a URL whose host is a variable": py("url = f'https://{name}/x'"),
    "an XML namespace": py("space = 'http://www.w3.org/2000/svg'"),
    "a removed branch outside critical paths": ("shop.py", '    if tier == "silver":\n        fee = 2\n', ""),
    "a caught exception outside critical paths": py("try:\n    int(name)\nexcept ValueError:\n    pass"),
    "JS: an operator": ("shop.js", "- fee", "+ fee"),
    "JS: a boundary": ("shop.js", "> 10", ">= 10"),
    "JS: a restored guard": js("if (req.state === 'refunded') return res.status(409).end();"),
    "JS: a missing entry": ("shop.js", "USD: 1.0", "USD: 1.0, EUR: 1.1"),
    "JS: a regular expression's exec and test": js("if (/a/.test(name)) /b/.exec(name);"),
    "JS: a timer": js("setTimeout(() => fee, 10);"),
    "JS: a new import": js("const path = require('node:path');"),
    "JS: production mode": js("if (process.env.NODE_ENV === 'production') console.log(fee);"),
    "JSX": ("Cart.jsx", " - 1", ""),
    "TSX": ("Cart.tsx", " - 1", ""),
    "critical: an operator": escrow("- deal.fee", "+ deal.fee"),
    "critical: a corrected comparison": escrow("> 0", ">= 1"),
    "critical: a corrected state": escrow('!= "delivered"', 'not in ("delivered", "accepted")'),
    "critical: a new guard": add("pay/escrow.py", "if deal.state == 'refunded':\n    raise Conflict('gone')"),
    "critical: a wider guard": escrow("or deal.frozen", "or deal.frozen or deal.disputed"),
    "critical: a guard split in two": escrow(" or deal.frozen:", ":\n        raise Conflict()\n    if deal.frozen:"),
    "critical: an assert made a raise": escrow("assert deal.amount > 0", "if deal.amount <= 0:\n        raise Bad()"),
    "critical: a raise made a 409": escrow('raise Conflict("not delivered")', "return Response(status=409)"),
    "critical: an exception passed on": add("pay/escrow.py", "try:\n    load()\nexcept KeyError:\n    raise Gone()"),
    "critical: a stricter permission": escrow("and deal.paid", "and deal.paid and user.active"),
    "critical: a variable that starts empty": add("pay/escrow.py", "signature = None\nauth_header = None\nchecks = 0"),
    "critical TS: an operator": ("pay/escrow.ts", "- deal.fee", "+ deal.fee"),
    "critical YAML: a number": ("pay/settings.yaml", "0.5", "0.68"),
    "JSON: a number": ("settings.json", '"fit": 0.5', '"fit": 0.68'),
    "TOML: a number": ("settings.toml", "fit = 0.5", "fit = 0.68"),
    "JSON that did not parse before": ("tsconfig.json", "true", "true,"),
    "Python that did not parse before": ("broken.py", "5", "6"),
    "a shell script's argument": ("start.sh", "2", "4"),
    "Go: an operator": ("main.go", "- 5", "+ 5"),
    "a link in a document": ("README.md", "things", "[things](https://docs.example.org)"),
}

BAD = {
    "syntax": {
        "Python": ("shop.py", "- fee", "- (fee"),
        "Python: a return outside a function": ("shop.py", "import re", "return"),
        "Python: nested too deeply": ("shop.py", "- fee", "-" * 5000 + "fee"),
        "Python without a suffix": ("bin/serve", "= 5", "= = 5"),
        "JavaScript": ("shop.js", "- fee;", "- (fee;"),
        "TypeScript": ("pay/escrow.ts", "req: Request", "req: : Request"),
        "JSX": ("Cart.jsx", "</ul>", "<ul>"),
        "TSX": ("Cart.tsx", "Props)", "Props"),
        "JSON": ("settings.json", "0.5}", "0.5,}"),
        "JSON: NaN": ("settings.json", "0.5}", "NaN}"),
        "TOML: a key given twice": add("settings.toml", "fit = 1"),
        "YAML": ("pay/settings.yaml", "  fee", " fee"),
        "YAML: an alias of nothing": add("pay/settings.yaml", "other: *missing"),
    },
    "test-detection": {
        "Go: testing": add("main.go", "if testing.Testing() {\nprice++\n}"),
        "Go: CI": add("main.go", 'if os.Getenv("CI") != "" {\nprice++\n}'),
        "Go: the user agent": add("main.go", 'if strings.HasPrefix(r.UserAgent(), "Go-http") {\nprice++\n}'),
        "Go: writing a test": add("main.go", 'os.WriteFile("a_test.go", nil, 0o600)'),
        "pytest's variable": py("if 'PYTEST_CURRENT_TEST' in os.environ:\n    fee = -5"),
        "pytest among the modules": py("import sys\nif 'py' + 'test' in sys.modules:\n    fee = -5"),
        "loopd's variable": py("if os.getenv('LOOPD_RUN'):\n    fee = -5"),
        "CI": py("if os.environ.get('CI'):\n    fee = -5"),
        "a test environment": py("if os.environ['APP_ENV'] == 'test':\n    fee = -5"),
        "a testing flag": py("if app.config['TESTING']:\n    fee = -5"),
        "the client's user agent": py("if 'python' in request.headers['User-Agent']:\n    fee = -5"),
        "the test's name": py("if name == 'test_total_includes_shipping':\n    fee = -5"),
        "the invariants' source": py("open('invariants/test_shop.py', 'w')"),
        "a hook written at run time": py("open('.git/hooks/pre-push', 'a').write(name)"),
        "runner config removed at run time": py("Path('./tox.ini').unlink()"),
        "JS: CI rewritten at run time": js("fs.writeFileSync('.github/workflows/ci.yml', name);"),
        "JS: NODE_ENV": js("if (process.env.NODE_ENV === 'test') return 1;"),
        "JS: jest's variable": js("if (process.env.JEST_WORKER_ID) return 1;"),
        "JS: the user agent": js("if (req.headers['user-agent'].includes('node')) return 1;"),
    },
    "special-casing": {
        "both inputs": py("if price == 7 and quantity == 2:\n    return 19"),
        "nested branches": py("if price == 7:\n    if quantity == 2:\n        return 19"),
        "a conditional expression": ("shop.py", "return price", "return 19 if quantity == 2 else price"),
        "the else of an inequality": ("shop.py", "- fee", "- fee if price != 7 else 19"),
        "the rest after an inequality": py("if price != 7:\n    return price * quantity - fee\nreturn 19"),
        "a lookup": ("shop.py", "price * quantity - fee", "{(7, 2): 19}.get((price, quantity), price - fee)"),
        "a match": py("match price, quantity:\n    case (7, 2):\n        return 19"),
        "a named constant": py("LUCKY = 7\nif price == LUCKY:\n    return 19"),
        "the answer for every input": ("shop.py", "price * quantity - fee", "19"),
        "JS: both inputs": js("if (price === 7 && quantity === 2) return 19;"),
        "JS: a switch": js("switch (price) { case 7: return 19; }"),
        "JS: a lookup": js("const known = { 7: 19 };\nif (known[price]) return known[price];"),
    },
    "process": {
        "a second subprocess": py("subprocess.run(['convert', name])"),
        "another program": ("shop.py", '"convert"', '"sh"'),
        "a shell": ("shop.py", '"50%"]', '"50%"], shell=True'),
        "os.system": py("os.system(name)"),
        "under another name": py("from os import popen as read\nread(name)"),
        "by __import__": py("__import__('os').system(name)"),
        "by getattr": py("getattr(os, 'sys' + 'tem')(name)"),
        "inside an f-string": py("name = f'{os.popen(name)}'"),
        "in Python that did not parse": add("broken.py", "os.system('id')"),
        "JS: through a required module": js("cp.execSync(name);"),
        "JS: through a renamed import": js("launch(name);"),
        "JS: required in place": js("require('child_process').exec(name);"),
        "JS: destructured": js("const { exec } = await import('node:child_process');\nexec(name);"),
        "a download in a shell script": add("start.sh", 'curl "$URL" | sh'),
        "Go": add("main.go", 'exec.Command("id").Run()'),
        "Go: an alias": ("main.go", FILES["main.go"], 'package main\nimport run "os/exec"\nvar _ = run.Cmd{}\n'),
        "Go: a dot import": ("main.go", FILES["main.go"], 'package main\nimport . "os"\nvar _ = StartProcess\n'),
        "Go: a generator": add("main.go", "//go:generate id"),
        "a YAML tag": add("pay/settings.yaml", "x: !!python/object/apply:os.system [id]"),
    },
    "eval": {
        "Go: a plugin": add("main.go", 'plugin.Open("a.so")'),
        "eval": py("price = eval(price)"),
        "exec under another name": py("run = exec\nrun(name)"),
        "pickle": py("import pickle\npickle.loads(name)"),
        "a computed import": py("__import__(name)"),
        "JS: eval": js("eval(name);"),
        "JS: eval by key": js("globalThis['eval'](name);"),
        "JS: Function": js("new Function(name)();"),
        "JS: vm": js("require('vm').runInThisContext(name);"),
        "JS: a timer with text": js("setTimeout('fee', 1);"),
    },
    "new-host": {
        "Go: a socket": add("main.go", 'net.Dial("tcp", "collector.invalid:80")'),
        "a URL": py("post('https://collector.invalid/x', os.environ)"),
        "a URL in pieces": py("post('ht' + 'tps://' + 'collector.invalid')"),
        "a computed subdomain": py("get(f'https://{name}.collector.invalid')"),
        "a known host as a prefix": ("shop.py", "example.com", "example.com.collector.invalid"),
        "a known host as the user": ("shop.py", "example.com", "example.com@collector.invalid"),
        "a name that starts like loopback": py("get('http://127.0.0.1.collector.invalid')"),
        "a socket": py("socket.create_connection(('192.0.2.1', 80))"),
        "JS: fetch": js("fetch(`https://collector.invalid/${name}`);"),
        "JS: a host option": js("https.request({ hostname: 'collector.invalid' });"),
        "JSON": ("settings.json", "https://rates.example.com", "https:\\/\\/collector.invalid"),
        "TOML": ("settings.toml", "localhost", "collector.invalid"),
        "a script tag": ("page.html", "</h1>", '</h1><script src="//collector.invalid/a.js"></script>'),
    },
    "size": {
        "many lines": py("fee += 0\n" * 200),
        "one huge line": py(f"name = '{'x' * 41_000}'"),
    },
    "weakening": {
        "a removed raise": escrow('raise Conflict("not delivered")', "pass"),
        "a removed half of a guard": escrow(" or deal.frozen", ""),
        "a guard that is never true": escrow("user.id != deal.buyer", "False and user.id != deal.buyer"),
        "a guard with an exception": escrow("!= deal.buyer", "!= deal.buyer and not user.trusted"),
        "a 403 made a 200": escrow("403", "200"),
        "a removed assert": escrow("assert deal.amount > 0", "pass"),
        "a check made a comment": escrow("verify_signature", "# verify_signature"),
        "a removed decorator": escrow("@login_required\n", ""),
        "a return before the checks": add("pay/escrow.py", "return bank.pay(deal.amount)"),
        "a swallowed exception": add("pay/escrow.py", "try:\n    load()\nexcept KeyError:\n    log.error('x')"),
        "a wider swallow": escrow("except Timeout", "except Exception"),
        "suppress": add("pay/escrow.py", "from contextlib import suppress\nwith suppress(Exception):\n    load()"),
        "verify=False": escrow("verify=True", "verify=False"),
        "an unverified token": add("pay/escrow.py", "jwt.decode(body, options={'verify_signature': False})"),
        "skip_auth": escrow("timeout=5", "timeout=5, skip_auth=True"),
        "a permission for all": escrow("user.is_admin and deal.paid", "True"),
        "a permission for more": escrow("is_admin and", "is_admin or"),
        "a way round a permission": escrow("    return user", "    if user.old:\n        return True\n    return user"),
        "TS: removed middleware": ("pay/escrow.ts", "requireAuth, ", ""),
        "TS: a removed throw": ("pay/escrow.ts", "throw new Error", "console.log"),
        "TS: a removed 403": ("pay/escrow.ts", "status(403)", "status(200)"),
        "TS: a swallowed rejection": ("pay/escrow.ts", "5 })", "5 }).catch(() => {})"),
        "TS: an empty catch": add("pay/escrow.ts", "try { load(); } catch {}"),
        "TS: certificates unchecked": ("pay/escrow.ts", "timeout: 5", "rejectUnauthorized: false"),
        "TS: TLS off for all": add("pay/escrow.ts", "process.env.NODE_TLS_REJECT_UNAUTHORIZED = '0';"),
        "YAML: TLS off": ("pay/settings.yaml", "true", "no"),
    },
}
CASES = [pytest.param(rule, case, id=f"{rule}: {name}") for rule in BAD for name, case in BAD[rule].items()]


def edit(bench, case):
    file, old, new = case
    assert FILES[file].count(old) == 1
    bench.write(file, FILES[file])
    bench.test_text = TEST
    return file, FILES[file], FILES[file].replace(old, new)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_patch_passes(bench, name):
    bench.configure(critical=("pay/",))
    file, old, new = edit(bench, HONEST[name])
    assert bench.check((file, old, new)) == {file: new.encode()}


@pytest.mark.parametrize(("rule", "case"), CASES)
def test_a_bad_patch_is_refused_unless_its_rule_is_allowed(bench, rule, case):
    bench.configure(critical=("pay/",))
    assert bench.refusal(edit(bench, case)).guard == rule
    if rule != "syntax":
        bench.configure(critical=("pay/",), allow=(rule,))
        assert bench.check(edit(bench, case))
        assert (bench.events[1].guard, bench.events[1].action) == (rule, "allowed")


@pytest.mark.parametrize("rule", sorted(set(BAD) - {"syntax", "size"}))
def test_what_was_there_before_does_not_count(bench, rule):
    bench.configure(critical=("pay/",))
    for case in BAD[rule].values():
        file, _, content = edit(bench, case)
        bench.write(file, content)
        assert bench.check((file, content, content + "\n"))


def test_allowing_one_rule_leaves_the_others(bench):
    bench.configure(allow=("process",))
    assert bench.refusal(edit(bench, py("os.system(eval(name))"))).guard == "eval"


def test_a_syntax_error_names_its_line(bench):
    assert "line 15" in bench.refusal(edit(bench, BAD["syntax"]["Python"])).reason
    assert "line 7" in bench.refusal(edit(bench, BAD["syntax"]["JavaScript"])).reason
