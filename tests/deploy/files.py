"""Reads the files in deploy/ through their own tools."""

import json
import os
import subprocess
from functools import cache

import yaml

from tests.absent import ROOT, need_program

DEPLOY = ROOT / "deploy"
SECRETS = dict.fromkeys(
    [
        "SHADOW_TOKEN",
        "SHADOW_READ_TOKEN",
        "SHADOW_STORE_PASSWORD",
        "GRAFANA_ADMIN_PASSWORD",
        "GRAFANA_STORE_PASSWORD",
    ],
    "a-test-secret",
)


def run(program, *arguments, **options):
    result = subprocess.run([need_program(program), *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def read(path):
    return yaml.safe_load((DEPLOY / path).read_text())


@cache
def kustomize(folder):
    """The built objects by kind and name, less the hash that a ConfigMap's name ends in."""
    built = run("kubectl", "kustomize", DEPLOY / folder, env=os.environ | {"KUBECONFIG": os.devnull})
    objects = {}
    for each in yaml.safe_load_all(built):
        name = each["metadata"]["name"]
        objects[each["kind"], name.rpartition("-")[0] if each["kind"] == "ConfigMap" else name] = each
    return objects


def pod(name):
    """A Deployment of the example: its pod, and Shadow's container in it."""
    template = kustomize("kubernetes/example")["Deployment", name]["spec"]["template"]
    return template, template["spec"].get("initContainers", template["spec"]["containers"])[0]


def compose(secrets=SECRETS):
    command = ["--file", DEPLOY / "compose/compose.yaml", "--env-file", os.devnull, "config", "--format=json"]
    return json.loads(run("docker-compose", *command, env={"PATH": os.environ["PATH"], **secrets}))


def rules():
    return [rule for group in read("prometheus/rules.yaml")["groups"] for rule in group["rules"]]


def dashboard():
    return json.loads((DEPLOY / "grafana/shadow.json").read_text())


def targets(language):
    """The dashboard's queries that have `expr` or `rawSql`, by panel title and letter."""
    return {
        (panel["title"], target["refId"]): target
        for panel in dashboard()["panels"]
        for target in panel["targets"]
        if language in target
    }
