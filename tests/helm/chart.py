"""Rendering the chart, and running what it renders as a kubelet would."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from comity.local.tools import conda_program

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"
PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

EVERYTHING = {
    "kafka": {
        "tls": {"enabled": True, "caSecret": "kafka-ca", "clientSecret": "kafka-client"},
        "sasl": {"mechanism": "SCRAM-SHA-512", "secret": "kafka-login"},
    },
    "redis": {"caSecret": "redis-ca"},
    "topics": {"replicas": 3},
    "policy": "format = 1\n",
    "model": {"claim": "models"},
    "env": {"COMITY_API_MAX_CHARACTERS": 1_000_000, "COMITY_FIELDS": "text=body"},
    "envSecrets": ["otlp"],
    "podAnnotations": {"team": "safety"},
    **{part: {"enabled": True} for part in ("api", "console", "autoscaling", "retrain")},
    "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True, "labels": {"a": "b"}},
}


def helm(*arguments, values=None):
    return subprocess.run(
        [conda_program("kubernetes-helm", "helm"), *arguments, CHART, "--values", "-"],
        input=json.dumps(values or {}),
        capture_output=True,
        text=True,
    )


def render(values=None, *options):
    """The manifests, by kind and name."""
    result = helm("template", "--namespace", "safety", *options, "comity", values=values)
    assert result.returncode == 0, result.stderr
    manifests = filter(None, yaml.safe_load_all(result.stdout))
    return {(one["kind"], one["metadata"]["name"]): one for one in manifests}


def pods(manifests):
    """Each workload's pod spec, by its container's name."""
    specs = (one.get("spec", {}) for one in manifests.values())
    specs = (spec.get("jobTemplate", {}).get("spec", spec) for spec in specs)
    found = (spec["template"]["spec"] for spec in specs if "template" in spec)
    return {pod["containers"][0]["name"]: pod for pod in found}


@contextmanager
def started(pod, manifests, secrets, root, ports):
    """Its paths move under `root`, its addresses to loopback, and its ports as `ports` says."""
    (container,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        folder = root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        if source := volumes[mount["name"]].get("configMap"):
            for name, text in manifests["ConfigMap", source["name"]]["data"].items():
                (folder / name).write_text(text)

    def moved(value):
        if any(value.startswith(mount["mountPath"]) for mount in container["volumeMounts"]):
            return f"{root}{value}"
        return "127.0.0.1" if value == "0.0.0.0" else str(ports.get(value, value))

    runtime_stage = (ROOT / "Dockerfile").read_text().partition("AS runtime")[2].split("FROM")[0]
    variables = PATH | dict(re.findall(r"^ENV (\w+)=(\S+)$", runtime_stage, re.M))
    for source in container.get("envFrom", []):
        variables |= secrets[source["secretRef"]["name"]]
    for variable in container["env"]:
        if key := variable.get("valueFrom", {}).get("secretKeyRef"):
            variables[variable["name"]] = secrets[key["name"]][key["key"]]
        else:
            variables[variable["name"]] = moved(variable["value"])

    home = root / f"home-of-{container['name']}"
    home.mkdir()
    command = [*container["command"], *map(moved, container["args"])]
    with subprocess.Popen(command, env=variables | {"HOME": str(home)}, cwd=home) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(pod.get("terminationGracePeriodSeconds", 30))
            finally:
                process.kill()
    assert not list(home.iterdir()), "the root is read-only"
