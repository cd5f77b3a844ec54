import json
import re
import tomllib

import pytest
from kubernetes_validate import ValidationError, validate
from typer.main import get_command

from comity.cli import app
from comity.settings import PREFIX, Settings
from comity.telemetry import Metric
from tests.helm.chart import CHART, EVERYTHING, ROOT, helm, pods, render

GPU = ("--values", CHART / "values-gpu.yaml")
CUSTOM_KINDS = {"ScaledObject", "TriggerAuthentication", "ServiceMonitor", "PrometheusRule"}


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


@pytest.mark.parametrize(
    ("values", "options", "kubernetes"),
    [({}, (), "1.30"), (EVERYTHING, (), "1.30"), (EVERYTHING | {"shadow": True}, GPU, "1.37")],
)
def test_it_lints_and_fits_kubernetes_schemas(values, options, kubernetes):
    linted = helm("lint", "--strict", *options, values=values)
    assert linted.returncode == 0, linted.stdout
    manifests = render(values, *options)
    for (kind, _), manifest in manifests.items():
        if kind not in CUSTOM_KINDS:
            validate(manifest, kubernetes, strict=True)
    pods(manifests)["worker"]["containers"][0]["livenesProbe"] = {}
    with pytest.raises(ValidationError):
        validate(manifests["Deployment", "comity-worker"], kubernetes, strict=True)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"worker": {"replica": 3}}, "replica"),
        ({"worker": {"device": "gpu"}}, "device"),
        ({"kafka": {"brokers": "kafka"}}, "brokers"),
        ({"kafka": {"sasl": {"mechanism": "PLAIN"}}}, "secret"),
        ({"kafka": {"tls": {"caSecret": "ca"}}}, "caSecret"),
        ({"env": {"COMITY_GROUP": "other"}}, "COMITY_GROUP"),
        ({"retrain": {"enabled": True}}, "model.claim"),
        ({"autoscaling": {"enabled": True, "minReplicas": 20}}, "minReplicas"),
    ],
)
def test_wrong_values_are_refused_by_name(values, named):
    result = helm("template", "comity", values=values)
    assert result.returncode == 1
    assert named in result.stderr


def test_every_pod_is_locked_down_and_names_real_settings_and_options(everything):
    assert "Secret" not in {kind for kind, _ in everything}
    assert pods(everything).keys() == {"worker", "api", "console", "topics", "retrain"}
    for pod in pods(everything).values():
        (container,) = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert pod["enableServiceLinks"] is False
        variables = {one["name"]: one.get("value") for one in container["env"]}
        assert variables.keys() <= {PREFIX + name.upper() for name in Settings.model_fields}
        assert variables["COMITY_API_MAX_CHARACTERS"] == "1000000"

        command, words = get_command(app), container["args"]
        while hasattr(command, "commands"):
            command, words = command.commands[words[0]], words[1:]
        options = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert options <= {name for parameter in command.params for name in parameter.opts}


def test_the_install_hook_needs_nothing_that_the_chart_creates(everything):
    assert not any("configMap" in volume for volume in pods(everything)["topics"]["volumes"])


def test_scaling_follows_the_workers_group_and_ignores_uncommitted_work():
    changes = {"shadow": True, "worker": {"commitSeconds": 30}}
    manifests = render(EVERYTHING | changes, *GPU)
    (trigger,) = manifests["ScaledObject", "comity-worker"]["spec"]["triggers"]
    assert trigger["metadata"]["consumerGroup"] == Settings(shadow=True).consumer_group
    assert int(trigger["metadata"]["lagThreshold"]) == 20_000 * (30 + 10)
    assert ("TriggerAuthentication", trigger["authenticationRef"]["name"]) in manifests
    assert "replicas" not in manifests["Deployment", "comity-worker"]["spec"]
    images = {name: pod["containers"][0]["image"] for name, pod in pods(manifests).items()}
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (images["worker"], images["console"]) == (f"comity:{version}-cuda", f"comity:{version}")


def test_a_new_policy_replaces_the_pods():
    one, other = (render({"policy": text})["Deployment", "comity-worker"] for text in "ab")
    assert one["spec"]["template"] != other["spec"]["template"]


def test_alerts_and_dashboard_name_only_real_metrics_and_labels(everything):
    """tests/telemetry checks that a worker emits all that is in the list."""
    known = {"up": (), "process_cpu_seconds_total": ()}
    for metric in Metric:
        endings = ("_bucket", "_sum", "_count") if metric.value.kind == "histogram" else ("",)
        labels = [name.replace(".", "_") for name in metric.value.attributes]
        known |= {metric.in_prometheus + ending: labels for ending in endings}

    (group,) = everything["PrometheusRule", "comity-alerts"]["spec"]["groups"]
    dashboard = json.loads(everything["ConfigMap", "comity-dashboard"]["data"]["comity.json"])
    queries = [rule["expr"] for rule in group["rules"]]
    queries += [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for query in queries:
        names = re.findall(r"(\w+)\{", query)
        assert names
        assert set(names) <= known.keys()
        assert set(re.findall(r"\b(?:comity|messaging_client|http_server)_\w+", query)) <= {*names}
        used = re.findall(r'(\w+)(?:=|!=|=~)"', query)
        used += re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        allowed = {label for name in names for label in known[name]}
        assert set(used) <= allowed | {"namespace", "job", "pod", "le"}


def test_the_runbook_covers_every_alert(everything):
    (group,) = everything["PrometheusRule", "comity-alerts"]["spec"]["groups"]
    rows = re.findall(
        r"^\| `(Comity\w+)` \| (\w+) ", (ROOT / "docs/operations.md").read_text(), re.M
    )
    assert rows == [(rule["alert"], rule["labels"]["severity"]) for rule in group["rules"]]
