"""Each file passes its own tool, and agrees with the product's settings."""

import os
import re
import socket
import subprocess
import sys
import tomllib
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
import yaml
from cryptography.x509 import load_pem_x509_certificates
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sampler.queue.kafka import KafkaQueue
from sampler.settings import split_listen
from shadow.config import Config, load
from shadow.core.skips import CHOSEN_SKIPS
from shadow.tools.sealed import SealedGateway
from tests.absent import ROOT
from tests.deploy.files import DEPLOY, SECRETS, compose, kustomize, pod, read, rules, run, targets
from tests.waiting import free_port


def pins(lock):
    """Each name's pinned versions, with their hashes."""
    found = {}
    for entry in lock.read_text().replace("\\\n", "").splitlines():
        name, version = re.match(r"([\w.-]+)==(\S+)", entry).groups()
        found.setdefault(name, {})[version] = set(re.findall(r"--hash=(\S+)", entry))
    return found


@pytest.mark.parametrize("name", ["build", "proxy", "full"])
def test_images_install_the_very_files_that_the_tests_ran_on(name):
    lock, tested = DEPLOY / f"locks/{name}.lock", pins(ROOT / "requirements.lock")
    assert "://" not in lock.read_text()
    for package, versions in pins(lock).items():
        assert all(versions.values())
        assert versions == tested.get(package), f"{package} differs: run `make lock`"


def test_full_lock_has_every_dependency_and_the_proxys_none_of_the_heavy_ones():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    full, proxy = (pins(DEPLOY / f"locks/{name}.lock").keys() for name in ("full", "proxy"))
    assert {canonicalize_name(Requirement(each).name) for each in declared} <= full, "run `make lock`"
    assert not proxy & {"litellm", "chdb", "numpy", "scipy"}


def test_both_images_run_as_a_numbered_user_that_is_not_root():
    for target in ("proxy", "full"):
        stage = (DEPLOY / "Dockerfile").read_text().partition(f" AS {target}\n")[2].partition("\nFROM ")[0]
        assert re.search(r"^USER [1-9]\d*:", stage, re.MULTILINE)


@pytest.fixture
def config_in(tmp_path, monkeypatch):
    """The config that a Deployment's container would load, from its mounted file and its environment."""

    def config_in(name):
        template, container = pod(name)
        maps = {
            each["metadata"]["name"]: each.get("data") for each in kustomize("kubernetes/example").values()
        }
        volumes = {volume["name"]: volume for volume in template["spec"]["volumes"]}
        (mount,) = (each for each in container["volumeMounts"] if each["mountPath"] == "/etc/shadow")
        (tmp_path / "shadow.toml").write_text(
            maps[volumes[mount["name"]]["configMap"]["name"]]["shadow.toml"]
        )
        # Kubernetes adds these for each Service in the namespace.
        environment = {"SHADOW_SERVER_PORT": "tcp://192.0.2.1:8090", "SHADOW_SERVER_SERVICE_PORT": "8090"}
        for source in container["envFrom"]:
            environment |= maps[source["configMapRef"]["name"]] if "configMapRef" in source else {}
        for variable in container.get("env", []):
            label = variable["valueFrom"]["fieldRef"]["fieldPath"].split("'")[1]
            environment[variable["name"]] = template["metadata"]["labels"][label]
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            return load(tmp_path / "shadow.toml")

    return config_in


@pytest.mark.parametrize(
    ("name", "section", "key"),
    [
        ("agent", "proxy", "admin_listen"),
        ("shadow-evaluator", "evaluator", "admin_listen"),
        ("shadow-server", "server", "listen"),
    ],
)
def test_kubelet_and_prometheus_call_the_port_that_is_listened_on(config_in, name, section, key):
    template, container = pod(name)
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    monitor = kustomize("kubernetes/example")["PodMonitor", f"shadow-{section}"]["spec"]
    called = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    listen = split_listen(getattr(getattr(config_in(name), section), key))

    assert {("0.0.0.0", ports[each["port"]]) for each in called + monitor["podMetricsEndpoints"]} == {listen}
    assert monitor["selector"]["matchLabels"].items() <= template["metadata"]["labels"].items()


def test_sidecar_stands_between_the_service_and_the_agent_and_holds_no_key(config_in):
    (template, sidecar), config = pod("agent"), config_in("agent")
    (port,) = kustomize("kubernetes/example")["Service", "agent"]["spec"]["ports"]
    (agent,) = template["spec"]["containers"]

    assert sidecar["restartPolicy"] == "Always"
    assert split_listen(config.proxy.listen) == ("0.0.0.0", port["targetPort"])
    assert config.production.url == f"http://127.0.0.1:{agent['ports'][0]['containerPort']}"
    assert config.production.version == config_in("shadow-server").production.version
    assert config.queue == config_in("shadow-evaluator").queue
    assert [each["secretRef"]["name"] for each in sidecar["envFrom"] if "secretRef" in each] == [
        "shadow-kafka"
    ]


def test_proxy_drains_before_the_agent_stops_and_within_the_grace_period(config_in):
    (template, sidecar), proxy = pod("agent"), config_in("agent").proxy
    pause = int(re.match(r"sleep (\d+)", sidecar["lifecycle"]["preStop"]["exec"]["command"][-1])[1])

    assert pause < template["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert (
        pause + proxy.drain_timeout + proxy.flush_timeout < template["spec"]["terminationGracePeriodSeconds"]
    )


@pytest.mark.parametrize("folder", ["kubernetes/example", "rollouts/argo", "rollouts/flagger"])
def test_the_candidate_that_is_declared_harmless_can_reach_only_its_gateway(config_in, folder):
    objects, (candidate,) = kustomize(folder), config_in("shadow-evaluator").candidates
    policy = objects["NetworkPolicy", "agent-candidate"]["spec"]

    def selected(labels):
        pods = {name: pod(name)[0]["metadata"]["labels"] for kind, name in objects if kind == "Deployment"}
        return [name for name, own in pods.items() if labels.items() <= own.items()]

    called = objects["Service", urlsplit(candidate.url).hostname]["spec"]["selector"]
    assert selected(called) == selected(policy["podSelector"]["matchLabels"]) == ["agent-candidate"]
    assert "Egress" in policy["policyTypes"]
    (way_out,) = policy["egress"]
    (peer,) = way_out["to"]
    gateway, port = objects["Service", "shadow-gateway"]["spec"], split_listen(candidate.gateway_listen)[1]
    assert peer == {"podSelector": {"matchLabels": gateway["selector"]}}
    assert selected(gateway["selector"]) == ["shadow-evaluator"]
    assert way_out["ports"] == [{"protocol": "TCP", "port": port}]
    assert {"name": "gateway", "containerPort": port} in pod("shadow-evaluator")[1]["ports"]
    assert ("ScaledObject", "shadow-evaluator") not in objects


@pytest.mark.parametrize("folder", ["rollouts/argo", "rollouts/flagger"])
def test_the_confined_candidate_runs_the_build_that_is_rolling_out(folder):
    pods = [
        kustomize(folder)["Deployment", name]["spec"]["template"] for name in ("agent", "agent-candidate")
    ]
    assert len({template["spec"]["containers"][0]["image"] for template in pods}) == 1


async def test_the_candidate_starts_only_where_a_forbidden_port_is_out_of_reach(tmp_path):
    port, authority = free_port(), tmp_path / "ca.pem"
    entry = {"name": "agent", "url": "http://127.0.0.1:9", "gateway_listen": f"127.0.0.1:{port}"}
    config = Config(data_dir=tmp_path, candidates=[entry])

    def init_container(admin_port):
        service = {"HOST": "127.0.0.1", "PORT_GATEWAY": port, "PORT_ADMIN": admin_port}
        environment = {f"SHADOW_GATEWAY_SERVICE_{key}": str(value) for key, value in service.items()}
        command = [sys.executable, DEPLOY / "kubernetes/base/confined.py", authority]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert "does not answer" in init_container(free_port()).stderr
    async with SealedGateway(config.candidates[0], config) as gateway:
        with socket.create_server(("127.0.0.1", 0)) as admin:
            unconfined = init_container(admin.getsockname()[1])
        assert (unconfined.returncode, authority.exists()) == (1, False)
        assert "not enforced" in unconfined.stderr
        assert init_container(free_port()).returncode == 0
        saved, served = (
            load_pem_x509_certificates(pem)[0] for pem in (authority.read_bytes(), gateway.ca_pem)
        )
        assert saved.public_key() == served.public_key()


def test_two_servers_never_run_at_once():
    spec = kustomize("kubernetes/example")["Deployment", "shadow-server"]["spec"]
    assert (spec["replicas"], spec["strategy"]["type"]) == (1, "Recreate")


def test_heartbeats_of_twenty_proxies_do_not_add_an_evaluator(config_in):
    objects, queue = kustomize("kubernetes/example"), config_in("shadow-evaluator").queue
    scaler = read("kubernetes/keda/scaler.yaml")["spec"]
    trigger = scaler["triggers"][0]["metadata"]
    behind_a_minutes_work = (20 + 1) * queue.partitions * 60 / KafkaQueue.heartbeat_interval

    assert behind_a_minutes_work < int(trigger["lagThreshold"])
    assert (scaler["minReplicaCount"], scaler["maxReplicaCount"]) == (1, queue.partitions)
    named = {value for key, value in trigger.items() if key.endswith("FromEnv")}
    assert named <= objects["ConfigMap", "shadow-queue"]["data"].keys()


def test_controllers_ask_about_the_version_that_is_rolling_out():
    version = pod("agent")[0]["metadata"]["labels"]["app.kubernetes.io/version"]
    strategy = kustomize("rollouts/argo")["Rollout", "agent"]["spec"]["strategy"]["blueGreen"]
    hooks = kustomize("rollouts/flagger")["Canary", "agent"]["spec"]["analysis"]["webhooks"]

    assert {"name": "version", "value": version} in strategy["prePromotionAnalysis"]["args"]
    assert [hook["metadata"]["version"] for hook in hooks] == [version, version]


def test_argo_cannot_pass_by_running_out_of_measurements():
    (metric,) = read("rollouts/argo/analysis-template.yaml")["spec"]["metrics"]
    assert (metric["consecutiveSuccessLimit"], metric["failureLimit"]) == (1, 0)
    assert metric["inconclusiveLimit"] == metric["count"]


def test_workflow_passes_actionlint():
    assert run("actionlint", DEPLOY / "rollouts/github/shadow-gate.yaml") == ""


def test_compose_agrees_with_its_config():
    services, config = compose()["services"], load(DEPLOY / "compose/config/shadow.toml")
    proxy, store = services["proxy"], services["clickhouse"]["environment"]
    scraped = (DEPLOY / "compose/prometheus.yaml").read_text()

    assert not proxy.keys() & {"depends_on", "environment"}
    assert config.proxy.drain_timeout + config.proxy.flush_timeout < int(proxy["stop_grace_period"][:-1])
    assert config.proxy.listen == f"0.0.0.0:{proxy['ports'][0]['target']}"
    assert services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].endswith(f"//{config.queue.kafka}")
    assert config.store.url.endswith(f"/{store['CLICKHOUSE_DB']}")
    assert config.store.user == store["CLICKHOUSE_USER"]
    listens = config.proxy.admin_listen, config.evaluator.admin_listen, config.server.listen
    assert [f"0.0.0.0:{port}" for port in re.findall(r"\d{4}", scraped)] == list(listens)
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all((ROOT / each["source"]).exists() for each in service["volumes"] if each["type"] == "bind")


def test_compose_has_no_default_password():
    for name in SECRETS:
        with pytest.raises(AssertionError, match=f"{name} is missing"):
            compose(SECRETS | {name: ""})


def test_grafana_may_read_what_the_dashboard_needs_and_no_more():
    grants = ElementTree.parse(DEPLOY / "compose/clickhouse-users.xml").iter("query")
    queries = " ".join(target["rawSql"] for target in targets("rawSql").values())
    assert {grant.text for grant in grants} == {
        f"GRANT SELECT ON shadow.{table}" for table in re.findall(r"FROM (\w+)", queries)
    }


def test_promtool_accepts_the_config_the_rules_and_the_panels(tmp_path):
    queries = [target["expr"].replace("$__rate_interval", "5m") for target in targets("expr").values()]
    panels = [{"record": f"panel_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "panels.yaml").write_text(yaml.dump({"groups": [{"name": "panels", "rules": panels}]}))

    run("promtool", "check", "config", "--syntax-only", DEPLOY / "compose/prometheus.yaml")
    run("promtool", "check", "rules", DEPLOY / "prometheus/rules.yaml", tmp_path / "panels.yaml")


def test_every_rule_fires_on_its_fault_and_none_on_a_healthy_day():
    cases = ROOT / "tests/deploy/alerts.yaml"
    run("promtool", "test", "rules", cases)
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == {rule["alert"] for rule in rules()}


def test_every_rule_says_what_it_means_and_what_to_do():
    assert all(rule["annotations"].keys() == {"summary", "description", "action"} for rule in rules())


def test_rule_on_losses_leaves_out_just_what_the_gate_does():
    (rule,) = (each for each in rules() if each["alert"] == "ShadowSamplesLost")
    assert set(re.search(r'reason!~"(.*?)"', rule["expr"])[1].split("|")) == CHOSEN_SKIPS


def test_argo_gives_a_rollout_longer_than_its_analysis_can_take():
    (metric,) = read("rollouts/argo/analysis-template.yaml")["spec"]["metrics"]
    analysis = metric["count"] * int(metric["interval"].removesuffix("m")) * 60
    assert kustomize("rollouts/argo")["Rollout", "agent"]["spec"]["progressDeadlineSeconds"] > analysis


def test_keda_can_resolve_the_broker_from_a_namespace_of_its_own(config_in):
    assert ".svc." in config_in("shadow-evaluator").queue.kafka
