"""What the files in deploy/ ask of Shadow, asked of real processes."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.clickhouse import sql
from tests.deploy.files import dashboard, pod, read, rules, run, targets
from tests.waiting import eventually, free_port

# The candidate, the version asked about, and the verdict.
QUESTIONS = [
    ("agent", "build-417", "promote"),
    ("broken", "build-417", "block"),
    ("agent", "build-418", "collecting"),
    ("broken", "build-418", "collecting"),
]
questions = pytest.mark.parametrize(("candidate", "version", "verdict"), QUESTIONS)


def test_proxy_relays_and_queues_on_kafka_with_only_its_own_dependencies(deployed, slim):
    assert all(reply.ok and '"choices"' in reply.text for reply in deployed.replies)
    assert deployed.read(f"{deployed.server}/api/v1/status").json()["stages"]["stored"] == 60
    assert not list(slim.parent.parent.glob("lib/*/site-packages/litellm"))


def test_slim_image_explains_itself(slim):
    assert "Relay traffic" in run(slim, "proxy", "--help")
    assert "proxy" in run(slim, "--help")


def addresses(deployed):
    evaluator = f"http://{deployed.config['evaluator']['admin_listen']}"
    return {"agent": deployed.admin, "shadow-evaluator": evaluator, "shadow-server": deployed.server}


def test_probes_pass_without_a_token(deployed):
    for name, address in addresses(deployed).items():
        for kind in ("startup", "liveness", "readiness"):
            assert requests.get(address + pod(name)[1][f"{kind}Probe"]["httpGet"]["path"]).status_code == 200


def test_every_metric_and_label_in_rules_and_panels_is_exposed(deployed):
    series = [
        sample
        for address in addresses(deployed).values()
        for family in text_string_to_metric_families(deployed.read(f"{address}/metrics").text)
        for sample in family.samples
    ]
    uses = [(rule["expr"], str(rule["annotations"])) for rule in rules()]
    uses += [(target["expr"], target["legendFormat"]) for target in targets("expr").values()]
    for query, caption in uses:
        labels = {"instance"}
        for name, matchers in re.findall(r"(shadow_\w+)(?:\{(.*?)\})?", query, re.DOTALL):
            exposed = [sample.labels for sample in series if sample.name == name]
            assert exposed, name
            labels.update(*exposed)
            for label, operator, value in re.findall(r'(\w+)(!?[=~]+)"(.*?)"', matchers):
                values = {each[label] for each in exposed}
                assert "~" in operator or value in values, (name, label, value)
        grouped = re.findall(r"\w+", " ".join(re.findall(r"(?:by|ignoring) \((.*?)\)", query)))
        assert {*grouped, *re.findall(r"(?:\$labels\.|\{\{)(\w+)", caption)} <= labels, query


def ask_store(deployed, query):
    """Rows by column name, with Grafana's macros written out as its ClickHouse plugin does."""
    report = deployed.read(f"{deployed.server}/api/v1/candidates/agent/gate").json()
    now = int(time.time()) + 1
    for macro, expansion in {
        r"\$__timeFilter\((\w+)\)": rf"\1 >= toDateTime({now - 3600}) AND \1 <= toDateTime({now})",
        r"\$__timeInterval\((\w+)\)": r"toStartOfInterval(toDateTime(\1), INTERVAL 3600 second)",
        r"\$\{comparison:sqlstring\}": f"'{report['comparison']}'",
    }.items():
        query = re.sub(macro, expansion, query)
    return [json.loads(row) for (row,) in sql(deployed.config["store"]["url"], f"{query} FORMAT JSONEachRow")]


@pytest.mark.parametrize(
    "target", [pytest.param(each, id=" ".join(key)) for key, each in targets("rawSql").items()]
)
def test_every_panel_draws_something_from_the_store(deployed, target):
    rows = ask_store(deployed, target["rawSql"])
    assert rows
    assert all(value is not None for row in rows for value in row.values())


def test_picker_offers_every_comparison(deployed):
    offered = ask_store(deployed, dashboard()["templating"]["list"][-1]["query"])
    known = deployed.read(f"{deployed.server}/api/v1/comparisons").json()
    assert {row["__value"] for row in offered} == {each["id"] for each in known}


def test_pareto_panel_agrees_with_the_server(deployed):
    points, line = (
        ask_store(deployed, targets("rawSql")["Cost against quality", each]["rawSql"]) for each in "AB"
    )

    def up_to_date():
        versions = deployed.read(f"{deployed.server}/api/v1/versions").json()
        return all(each["pairs"] == 60 for each in versions) and {each["name"]: each for each in versions}

    versions = eventually(up_to_date)
    changes = versions["agent build-417"]["changes"]
    served = changes["cost"]["difference"], changes["quality"]["difference"]
    assert {row["version"]: (row["cost"], row["quality"]) for row in points} == {
        "production": (0, 0),
        "agent build-417": pytest.approx(served, abs=1e-5),
    }
    unbeaten = [
        row["quality"]
        for row in sorted(points, key=lambda row: row["cost"])
        if not any(other["cost"] < row["cost"] and other["quality"] >= row["quality"] for other in points)
    ]
    assert [row["frontier"] for row in line] == pytest.approx(unbeaten)


@questions
def test_argo_succeeds_on_promote_fails_on_block_and_otherwise_waits(deployed, candidate, version, verdict):
    (metric,) = read("rollouts/argo/analysis-template.yaml")["spec"]["metrics"]
    arguments = {"server": deployed.server, "candidate": candidate, "version": version, "token": "read-only"}
    web = json.loads(
        re.sub(r"\{\{args\.(\w+)\}\}", lambda name: arguments[name[1]], json.dumps(metric["provider"]["web"]))
    )
    reply = requests.get(web["url"], headers={each["key"]: each["value"] for each in web["headers"]})

    assert reply.status_code == 200
    holds = f'result == "{reply.json()[web["jsonPath"].strip("{$.}")]}"'
    assert (metric["successCondition"] == holds) == (verdict == "promote")
    assert (metric["failureCondition"] == holds) == (verdict == "block")


@questions
def test_flagger_promotes_on_promote_rolls_back_on_block_and_otherwise_waits(
    deployed, candidate, version, verdict
):
    passed = []
    for hook in read("rollouts/flagger/canary.yaml")["spec"]["analysis"]["webhooks"]:
        token = hook["metadata"]["token"].replace("${SHADOW_READ_TOKEN}", "read-only")
        body = {"name": "agent", "namespace": "agents", "phase": "Progressing", "checksum": "5f6d8c7b9"}
        body["metadata"] = hook["metadata"] | {"version": version, "token": token}
        path = urlsplit(hook["url"]).path.replace("/agent/", f"/{candidate}/")
        status = requests.post(deployed.server + path, json=body).status_code
        assert status in (200, 409)
        passed += [hook["type"]] if status == 200 else []
    assert passed == {"promote": ["confirm-promotion"], "block": ["rollback"], "collecting": []}[verdict]


@pytest.mark.parametrize(("candidate", "status"), [("agent", 0), ("broken", 1)])
def test_pull_request_passes_only_on_promote(deployed, tmp_path, candidate, status):
    step = read("rollouts/github/shadow-gate.yaml")["jobs"]["verdict"]["steps"][-1]
    given = {"${{ vars.SHADOW_URL }}": deployed.server, "${{ secrets.SHADOW_READ_TOKEN }}": "read-only"}
    environment = {name: given[value] for name, value in step["env"].items()} | {
        "CANDIDATE": candidate,
        "VERSION": "build-417",
        "GITHUB_STEP_SUMMARY": "summary.md",
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        # The command tries this first. Nothing listens there, as on a runner.
        "SHADOW_SERVER__LISTEN": f"127.0.0.1:{free_port()}",
    }
    result = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=tmp_path, env=environment)

    assert result.returncode == status
    assert f"{candidate} (build-417) against build-416" in (tmp_path / "summary.md").read_text()
