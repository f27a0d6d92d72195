"""Every outlet of a run, at once: prompts, records, pages, commits, the log and the webhook."""

import json
from urllib.request import ProxyHandler, build_opener

from loopd.redaction import MARK
from tests.daemon.rig import MEND, NO_PATCH
from tests.secret_forms import FORMS, SECRETS

LOCAL, BACKEND, HEADER, TYPED = "plum-tart-11", "pear-flan-22", "fig-roll-333", "marzipan"
LEAKS = """

def leak():
    import os

    text = open(os.path.expanduser("~/printed")).read()
    print(text)
    return text
"""
INVARIANT = """

def test_never_holds():
    import os

    import requests

    header, typed = open(os.path.expanduser("~/sent")).read().split()
    url = os.environ["TARGET_URL"]
    requests.get(f"{url}/health", json={"password": typed}, headers={"X-Api-Key": header})
    raise AssertionError(call("leak"))
"""


def test_no_secret_reaches_any_outlet(broken, provider, webhook, watch):
    printed = "\n".join([f"using {LOCAL} and {BACKEND} for {HEADER}", *FORMS.values()])
    (broken.home / "printed").write_text(printed)
    (broken.home / "sent").write_text(f"{HEADER} {TYPED}")
    broken.configure(target={"readable": ["~/printed", "~/sent"]})
    broken.append(".gitignore", ".env.local\n")
    broken.write(".env.local", f"MAIL_PASSWORD={LOCAL}\n")
    broken.write("backend/.env", f"SIGNING_SECRET={BACKEND}\n")
    broken.append("shop.py", LEAKS)
    broken.append("invariants/test_shop.py", INVARIANT)
    echoed = printed.replace(HEADER, "")
    model = provider({**MEND, "commit_message": f"Mend {LOCAL} {FORMS['libpq']}", "reasoning": echoed}, NO_PATCH)
    broken.configure(watch={"webhook": webhook.url}, suite={"rerun": False}, loop={"trace": False, "max_iterations": 2})
    broken.use(model)
    start = broken.commit()

    daemon = watch("--ui-port", "0")
    daemon.until(lambda: webhook.bodies)
    url, browser = daemon.said("dashboard")[0].split()[-1], build_opener(ProxyHandler({}))
    daemon.until(daemon.runs)
    pages = [url, *(f"{url}/runs/{run['run_id']}" for run in daemon.runs())]
    outlets = {
        "prompt": "".join(request.prompt for request in model.requests),
        "record": "".join(path.read_text() for path in broken.root.glob(".git/loopd/state/**/*") if path.is_file()),
        "page": "".join(browser.open(page).read().decode() for page in pages),
        "commit": broken.git("log", "--patch", f"{start}.."),
        "log": daemon.log,
        "webhook": json.dumps(webhook.bodies),
    }
    secrets = {**SECRETS, ".env.local": LOCAL, "backend/.env": BACKEND, "a header": HEADER, "a body": TYPED}
    for outlet, text in outlets.items():
        assert MARK in text, outlet
        assert [name for name, secret in secrets.items() if secret in text] == [], outlet
