"""The chart, the kustomization and the monitoring that `manifests` writes."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import promql_parser
import pytest
import yaml

from examples.widget_operator import Widget, WidgetSpec
from reconcilekit import Manager, ObjectMeta
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing.control_plane.binaries import installed
from reconcilekit.testing.control_plane.certificates import CertificateAuthority
from tests.codegen.server import kubectl
from tests.support.operator import EXAMPLES, Operator, eventually

OPERATOR = """
import argparse
from reconcilekit import Operator, Resource, resource
from reconcilekit.api.core.v1 import ConfigMap, Secret
from reconcilekit.webhook import WebhookServer

@resource("GROUP/v1")
class Shop(Resource):
    "Greets with {{ .Name }}, {{{ or }}."
    size: int = 1

async def idle(request):
    pass

def setup(manager):
    manager.controller(Shop).owns(ConfigMap).complete(idle)
    manager.permit(Secret, "get", namespace="kube-public")
    if manager.flags.greeting:
        WebhookServer.of(manager).validate(Shop, print)

parser = argparse.ArgumentParser()
parser.add_argument("--greeting")
operator = Operator(setup, name="shop", groups=["GROUP"], parser=parser)
"""
GREETING = "{{ fail 1 }}: 'a' # b"


@pytest.fixture
def group(command, tmp_path):
    """One that no other test has, since classes outlive their modules."""
    group = f"g{abs(hash(tmp_path))}.example.com"
    Path("shipped.py").write_text(OPERATOR.replace("GROUP", group))
    Path("ca.crt").write_bytes(CertificateAuthority().certificate)
    return group


@pytest.fixture
def manifests(command, group):
    def manifests(*words, image="registry.example.com:5000/shop:1.2.3"):
        return command("manifests", "shipped:operator", f"--image={image}", "--ca-bundle=ca.crt", *words)

    return manifests


@pytest.fixture
def helm(control_plane, tmp_path):
    program = installed("helm-4", ["kubernetes-helm 4.*"]) / "bin" / "helm"
    homes = {f"HELM_{what}_HOME": str(tmp_path / "helm") for what in ("CACHE", "CONFIG", "DATA")}
    environment = {"PATH": os.environ["PATH"], "KUBECONFIG": str(control_plane.kubeconfig), **homes}

    def helm(*words):
        done = subprocess.run([program, *words], env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return helm


def stored(plane, *words):
    return json.loads(kubectl(plane, "get", "-ojson", "--ignore-not-found", *words) or "null")


def may(plane, namespace, *request):
    review = kubectl(plane, "auth", "can-i", f"--as=system:serviceaccount:{namespace}:shop", *request)
    return review.strip() == "yes"


def test_a_chart_grants_its_own_certificate_in_the_namespace_of_the_release(command, group, helm):
    words = ["--image=i", "--own-certificate", "--format=helm", "-o", "chart", "--", "--greeting=hi"]
    assert command("manifests", "shipped:operator", *words).status == 0
    helm("lint", "--strict", "chart")
    text = helm("template", "shop", "chart", "-n", "north")
    made = {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(text) if one}
    assert made["Deployment", "shop"]["spec"]["template"]["spec"]["containers"][0]["args"][-2:] == [
        "--webhook-service=north/shop-webhook",
        "--webhook-configuration=shop.north",
    ]
    assert made["ClusterRole", "north:shop-webhook"]["rules"][0]["resourceNames"] == ["shop.north"]
    assert ("ValidatingWebhookConfiguration", "shop.north") in made
    assert "cert-manager" not in text


def test_the_chart_installs_upgrades_its_crds_and_leaves_them_behind(manifests, helm, control_plane, group):
    namespace, crd = "0123", f"crd/shops.{group}"
    assert manifests("--format=helm", "-o", "chart", "--", "--greeting", GREETING).status == 0
    helm("lint", "--strict", "chart")
    helm("install", "shop", "chart", "-n", namespace, "--create-namespace")
    pod = stored(control_plane, "-n", namespace, "deployment/shop")["spec"]["template"]["spec"]
    assert pod["containers"][0]["image"] == "registry.example.com:5000/shop:1.2.3"
    assert pod["containers"][0]["args"][-1] == GREETING
    assert pod["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    assert may(control_plane, namespace, "update", "leases", "-n", namespace)
    assert may(control_plane, namespace, "get", "secrets", "-n", "kube-public")
    (port,) = stored(control_plane, "-n", namespace, "service/shop-metrics")["spec"]["ports"]
    assert port["port"] == 8080
    assert {"name": port["targetPort"], "containerPort": 8080, "protocol": "TCP"} in pod["containers"][0][
        "ports"
    ]
    (webhook,) = stored(control_plane, f"validatingwebhookconfiguration/shop.{namespace}")["webhooks"]
    assert webhook["clientConfig"]["service"]["namespace"] == namespace

    source = Path("shipped.py")
    source.write_text(source.read_text().replace("    size:", "    colour: str = 'red'\n    size:"))
    Path("chart/templates/mine.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}")
    assert manifests("--format=helm", "-o", "chart").status == 0
    helm("upgrade", "shop", "chart", "-n", namespace, "--set=image.tag=2")
    schema = stored(control_plane, crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert ("colour" in schema["properties"], schema["description"]) == (
        True,
        "Greets with {{ .Name }}, {{{ or }}.",
    )
    assert stored(control_plane, f"validatingwebhookconfiguration/shop.{namespace}") is None
    assert stored(control_plane, "-n", namespace, "configmap/mine")
    pod = stored(control_plane, "-n", namespace, "deployment/shop")["spec"]["template"]["spec"]
    assert pod["containers"][0]["image"] == "registry.example.com:5000/shop:2"

    helm(
        "install",
        "shop",
        "chart",
        "-n",
        second := control_plane.create_namespace(),
        "--set=crds.enabled=false",
    )
    helm("uninstall", "shop", "-n", namespace)
    assert stored(control_plane, "-n", namespace, "deployment/shop") is None
    assert stored(control_plane, crd)
    assert may(control_plane, second, "list", "configmaps", "--all-namespaces")


async def test_the_operator_leads_and_works_as_the_chart_runs_it(
    command, helm, control_plane, client, namespace
):
    control_plane.install(Widget)
    options = ["--image=i", "--format=helm", "--no-crds", "--name=widgets", "-o", "chart"]
    words = ["manifests", EXAMPLES / "widget_operator.py", *options, "--", "--namespace", namespace]
    assert (await asyncio.to_thread(command, *words)).status == 0
    helm("install", "widgets", "chart", "-n", home := control_plane.create_namespace())
    pod = stored(control_plane, "-n", home, "deployment/widgets")["spec"]["template"]["spec"]
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    token = kubectl(control_plane, "-n", home, "create", "token", pod["serviceAccountName"])
    config["users"][0]["user"] = {"token": token.strip()}
    Path("kubeconfig").write_text(yaml.safe_dump(config))
    # A Pod has ports of its own, and reads its namespace from a file.
    flags = [flag for flag in pod["containers"][0]["args"] if "bind-address" not in flag]
    metadata = ObjectMeta(name="a", namespace=namespace)
    widget = await client.create(Widget(metadata=metadata, spec=WidgetSpec(message="hi", size=1)))
    with Operator(
        "widget_operator.py", Path("kubeconfig").resolve(), *flags, "--leader-election-namespace", home
    ) as program:
        await eventually(lambda: client.find(ConfigMap, widget.key))
        assert stored(control_plane, "-n", home, "lease/widgets")["spec"]["holderIdentity"]
        assert (await program.stop(), "forbidden" in program.output) == (0, False)


def test_the_charts_values_reach_the_pod(manifests, helm, control_plane, namespace):
    pod_values = {
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "nodeSelector": {"pool": "1"},
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "system-cluster-critical",
    }
    container_values = {"env": [{"name": "A", "value": "{{ b }}"}], "envFrom": [{"secretRef": {"name": "s"}}]}
    values = (
        pod_values
        | container_values
        | {
            "image": {
                "repository": "other",
                "tag": "7",
                "digest": "sha256:" + "0" * 64,
                "pullPolicy": "Always",
            },
            "replicaCount": 3,
            "resources": {"limits": {"memory": "1Gi"}},
            "extraArgs": ["--log-level=debug"],
            "extraVolumes": [{"name": "config", "configMap": {"name": "c"}}],
            "extraVolumeMounts": [{"name": "config", "mountPath": "/config"}],
            "podLabels": {"team": "a"},
            "podAnnotations": {"note": "b"},
            "podSecurityContext": {"runAsUser": 1000},
            "serviceAccount": {"annotations": {"role": "c"}},
            "crds": {"enabled": False},
        }
    )
    Path("mine.json").write_text(json.dumps(values))
    manifests("--format=helm", "-o", "chart")
    helm("install", "shop", "chart", "-n", namespace, "--values=mine.json")
    spec = stored(control_plane, "-n", namespace, "deployment/shop")["spec"]
    metadata, pod = spec["template"]["metadata"], spec["template"]["spec"]
    (container,) = pod["containers"]
    assert pod.items() >= pod_values.items()
    assert container.items() >= (container_values | {"imagePullPolicy": "Always"}).items()
    assert (container["image"], spec["replicas"]) == (f"other:7@{values['image']['digest']}", 3)
    assert container["resources"] == {
        "limits": {"memory": "1Gi"},
        "requests": {"cpu": "50m", "memory": "128Mi"},
    }
    assert (container["args"][0], container["args"][-1]) == ("--leader-elect", "--log-level=debug")
    assert [mount["mountPath"] for mount in container["volumeMounts"]] == ["/tmp", "/config"]
    assert metadata["labels"] == {"app.kubernetes.io/name": "shop", "team": "a"}
    assert (metadata["annotations"], pod["securityContext"]["runAsUser"]) == ({"note": "b"}, 1000)
    assert (
        stored(control_plane, "-n", namespace, "serviceaccount/shop")["metadata"]["annotations"]["role"]
        == "c"
    )


def identities(text):
    return {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(text) if one}


def test_every_format_has_the_same_documents_and_the_kustomization_applies(
    manifests, helm, control_plane, namespace
):
    flags = ["--", "--greeting", GREETING]
    plain = identities(manifests("--monitoring", f"--namespace={namespace}", *flags).out)
    manifests("--monitoring", f"--namespace={namespace}", "--format=kustomize", "-o", "base", *flags)
    assert identities(kubectl(control_plane, "kustomize", "base")) == plain
    manifests("--monitoring", "--format=helm", "-o", "chart", *flags)
    rendered = identities(helm("template", "shop", "chart", "-n", namespace))
    assert rendered.keys() == plain.keys()
    added_by_values = {"Deployment", "ServiceAccount", "CustomResourceDefinition"}
    assert {
        key: one for key, one in rendered.items() if one != plain[key] and key[0] not in added_by_values
    } == {}

    manifests(f"--namespace={namespace}", "--format=kustomize", "-o", "base")
    assert not Path("base/monitoring.yaml").exists()
    kubectl(control_plane, "apply", "--validate=strict", "-k", "base")
    assert may(control_plane, namespace, "create", "configmaps", "-n", "default")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--format=helm", "writes a folder"),
        ("--format=kustomize -o ca.crt", "writes a folder"),
        ("--format=helm -o chart --namespace=a", "give --namespace to `helm install`"),
        ("--format=helm -o theirs", "values.yaml was not made by this command"),
        ("--format=grafana -o shipped.py", "was not made by this command"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(manifests, words, complaint):
    Path("theirs").mkdir()
    Path("theirs/values.yaml").write_text("mine: 1")
    before = {file: file.read_bytes() for file in Path().rglob("*.*")}
    assert complaint in manifests(*words.split()).err
    assert {file: file.read_bytes() for file in Path().rglob("*.*")} == before


def test_the_alerts_and_the_dashboard_are_promql_on_metrics_that_are_exported(command, group):
    (rules,) = yaml.safe_load(command("manifests", "shipped:operator", "--format=prometheus").out)["groups"]
    board = json.loads(command("manifests", "shipped:operator", "--format=grafana").out)
    queries = [rule["expr"] for rule in rules["rules"]] + [
        panel["targets"][0]["expr"] for panel in board["panels"]
    ]
    suffixes = {"counter": ["_total"], "gauge": [""], "histogram": ["_bucket", "_sum", "_count"]}
    exported = {family.name + end for family in Manager().registry.collect() for end in suffixes[family.type]}
    assert len(queries) > 20
    for query in queries:
        promql_parser.parse(query)
        series = re.findall(
            r'(\w+)\{job="(?:shop-metrics|\$job)",namespace="(?:shop-system|\$namespace)"', query
        )
        assert 0 < len(series) == query.count("{"), query
        assert set(series) <= exported
