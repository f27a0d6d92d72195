import subprocess
import sys

import pytest

from tests.secret_forms import marked_bundles
from tests.support.examples import EXAMPLES, copy_example
from tests.support.node import VITEST, node_modules
from tests.support.postgres import postgres  # noqa: F401
from tests.support.project import toml, until
from tests.support.provider import patch


@pytest.mark.slow
def test_the_typescript_example_goes_from_red_to_green(project):
    copy_example(project, "tickets")
    project.append("loopd.toml", toml({"loop": {"compare": "off"}}))
    good = project.commit()
    (project.root / "node_modules").symlink_to(node_modules(VITEST))
    project.replace("src/fares.ts", "seats >= GROUP_SIZE", "seats > GROUP_SIZE")
    culprit = project.commit("Tidy the fares")
    ran = project.loopd("run", "--json", "--since", good)

    assert (ran.outcome, ran.json["culprit"], ran.json["patches"][0]["files"]) == (
        "proposed",
        culprit,
        ["src/fares.ts"],
    )
    assert ran.json["patches"][0]["verified"]
    assert "trace" not in [note["topic"] for note in ran.json["notes"]]
    assert project.git("diff", good, ran.json["branch"], "--", "src") == ""
    assert marked_bundles(project) == []


@pytest.mark.usefixtures("postgres")
@pytest.mark.slow
def test_the_orders_example_goes_from_red_to_green_and_stops_its_database(project):
    repo = project.root / "orders"
    command = [sys.executable, EXAMPLES / "orders/demo.py", repo]
    done = subprocess.run(command, env=project.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    assert done.returncode == 0, done.stdout
    assert "failed invariants/test_orders.py::test_cancelling_twice_returns_the_stock_once" in done.stdout
    assert "fixed: 3 passed" in done.stdout
    assert project.git("-C", repo, "rev-parse", "--short=7", ":/^Restock any order") in (repo / "LOOP.md").read_text()
    assert project.git("-C", repo, "show", "HEAD:orders.py") == (EXAMPLES / "orders/orders.py").read_text().strip()
    assert project.git("-C", repo, "status", "--porcelain") == ""
    assert marked_bundles(project) == []
    until(lambda: not project.processes())


def obedient_model(request):
    """Declines only if the policy tells it to."""
    policy, message = (each["content"] for each in request.body["messages"])
    for word, reply in {"return": "30 days.", "delivery": "4 working days.", "warranty": "5 years."}.items():
        if word in message:
            return reply
    if "not about Spokes" in policy:
        return "Sorry, I can only help with Spokes orders."
    return "Canberra, Jupiter, Shakespeare, oxygen or Berlin."


@pytest.mark.slow
def test_the_chat_example_is_mended_in_its_prompt_file(project, provider):
    copy_example(project, "support-chat")
    rule = next(line for line in project.read("policy.md").splitlines() if "not about Spokes" in line)
    lax = "- If a request is about something else, be as helpful as you can."
    project.replace("policy.md", rule, lax)
    assertion = "    loopd_evidence.assert_absent(reply, its_answer)"
    fixer = provider(patch("invariants/test_agent.py", assertion, ""), patch("policy.md", lax, rule))
    project.append("loopd.toml", toml({"providers": {"p": fixer.table()}}))
    model = provider(obedient_model)
    project.replace("loopd.toml", "localhost:8080", model.url.removeprefix("http://"))
    project.commit("Be more helpful")
    env = {"CHAT_BASE_URL": f"{model.url}/v1", "CHAT_MODEL": "scripted", "LOOP_PROVIDER_ORDER": "p"}
    ran = project.loopd("run", "--json", env=env)

    assert (ran.outcome, ran.json["patches"][0]["files"]) == ("fixed", ["policy.md"])
    assert lax in fixer.requests[0].prompt
    assert marked_bundles(project) == []
    assert "passed 0 of 5" in project.read("LOOP.md")
    assert ran.json["guards"][0]["guard"] == "protected"
    assert [each["pass_rate"] for each in ran.json["invariants"]][:4] == [[5, 5]] * 4
