import asyncio
import base64
import os
from pathlib import Path

import pytest
import yaml
from aiohttp import web

from reconcilekit.testing.control_plane.certificates import CertificateAuthority
from tests.codegen.server import kubectl
from tests.controllers.maintenance.world import serving

API = """
from reconcilekit import Resource, resource

@resource("{0}.example.com/v1")
class Shop(Resource):
    pass

@resource("{0}.example.com/v2", kind="Shop")
class ShopV2(Resource):
    pass

@resource("{0}.example.com/v1")
class Imported(Resource):
    __crd__ = {{}}

@resource("theirs.{0}.example.org/v1")
class Certificate(Resource):
    pass
"""
OPERATOR = """
import argparse
from contextlib import asynccontextmanager
from reconcilekit import Operator
from reconcilekit.api.core.v1 import ConfigMap, Pod, Secret
from reconcilekit.controllers.disruption import NodePool
from reconcilekit.webhook import Spoke, WebhookServer
from {0}.api import Certificate, Imported, Shop, ShopV2

parser = argparse.ArgumentParser()
parser.add_argument("--vault")

async def idle(request):
    pass

async def setup(manager):
    print("noise")
    manager.controller(Shop).owns(ConfigMap).watches(NodePool).watches(Imported).complete(idle)
    if manager.flags.vault:
        manager.permit(Secret, "get", namespace="kube-system")

async def with_webhooks(manager):
    await setup(manager)
    server = WebhookServer.of(manager)
    server.default(Pod, print)
    server.validate(Shop, print, on_delete=print)
    server.convert(Shop, Spoke(ShopV2, to_hub=print, from_hub=print))

async def with_certificates(manager):
    await setup(manager)
    manager.controller(Certificate).complete(idle)

async def impatient(manager):
    await manager.api_reader.list(Pod)

async def headstrong(manager):
    from reconcilekit import Client, Config
    async with Client(Config()) as client:
        await client.list(Pod)

@asynccontextmanager
async def database():
    raise ConnectionError("the database was reached")
    yield

async def with_a_database(manager):
    pool = await manager.enter_async_context(database())
    async with pool.acquire() as connection:
        await connection.execute("select 1")
    print(f"connected to {{pool.host}}")
    if pool.replica:
        manager.permit(Secret, "get")

async def curious(manager):
    pool = await manager.enter_async_context(database())
    if await pool.fetchval("select 1"):
        manager.permit(Secret, "get")

async def naming(manager):
    pool = await manager.enter_async_context(database())
    manager.permit(Secret, "get", namespace=f"tenant-{{pool.tenant}}")

groups = ["{0}.example.com"]
operator = Operator(setup, groups=groups, parser=parser)
modest = Operator(setup, name="modest", parser=parser)
greedy = Operator(setup, groups=["karpenter.sh"], parser=parser)
with_webhooks = Operator(with_webhooks, groups=groups, parser=parser)
with_certificates = Operator(with_certificates, groups=groups, parser=parser)
impatient, headstrong, curious, naming = map(Operator, (impatient, headstrong, curious, naming))
with_a_database = Operator(with_a_database)
"""
FACTORY = """
from reconcilekit import Manager, duration_flag

parser.add_argument("--patience", type=duration_flag)

def manager_factory(config, **options):
    print("noise")
    patience = options["flags"].patience
    return Manager(config, namespaces=["shops"], shutdown_grace_period=patience, **options)

operator = Operator(setup, parser=parser, manager_factory=manager_factory)
"""


@pytest.fixture
def project(command, tmp_path):
    """A package whose name no other test has, since classes outlive their modules."""
    name = f"shop{abs(hash(tmp_path))}"
    Path(name).mkdir()
    for file, text in {"__init__": "", "api": API, "operator": OPERATOR}.items():
        Path(name, f"{file}.py").write_text(text.format(name))
    return name


def by_kind(text):
    return {document["kind"]: document for document in yaml.safe_load_all(text)}


def test_the_server_accepts_it_all_under_the_restricted_pod_security_standard(
    command, project, control_plane
):
    authority = CertificateAuthority().certificate
    Path("ca.crt").write_bytes(authority)
    namespace = control_plane.create_namespace()
    kubectl(control_plane, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    words = ["--image", "shop:1", "--namespace", namespace, "--ca-bundle", "ca.crt", "-o", "all.yaml"]
    assert command("manifests", f"{project}.operator:with_webhooks", *words).status == 0
    kubectl(control_plane, "create", "--dry-run=server", "--validate=strict", "-f", "all.yaml")
    made = by_kind(Path("all.yaml").read_text())
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": namespace}}
    spec = made["Deployment"]["spec"]["template"]["spec"]
    kubectl(control_plane, "create", "--dry-run=server", "-f", "-", body=pod | {"spec": spec})

    service = {"name": f"{project}-webhook", "namespace": namespace, "path": "/convert"}
    assert made["CustomResourceDefinition"]["spec"]["conversion"]["webhook"]["clientConfig"] == {
        "service": service,
        "caBundle": base64.b64encode(authority).decode(),
    }
    assert {"Namespace", "Certificate"}.isdisjoint(made)
    assert made["Service"]["spec"]["publishNotReadyAddresses"]
    assert spec["containers"][0]["volumeMounts"][1]["mountPath"] == "/tmp/k8s-webhook-server/serving-certs"
    (on_pods,) = made["MutatingWebhookConfiguration"]["webhooks"]
    assert on_pods["namespaceSelector"]["matchExpressions"][0]["values"] == [namespace]
    (on_shops,) = made["ValidatingWebhookConfiguration"]["webhooks"]
    assert on_shops["rules"][0]["operations"] == ["CREATE", "UPDATE", "DELETE"]


def test_only_its_own_crds_are_written_and_its_flags_reach_setup_and_the_pod(command, project):
    _, out, err = command(
        "manifests", f"{project}/operator.py:operator", "--image=i", "--", "--vault", "$(HOME)"
    )
    documents = list(yaml.safe_load_all(out))
    assert [(one["kind"], one["metadata"].get("namespace")) for one in documents] == [
        *((kind, None) for kind in ("Namespace", "CustomResourceDefinition")),
        ("ServiceAccount", home := f"{project}-system"),
        *((kind, None) for kind in ("ClusterRole", "ClusterRoleBinding")),
        *((kind, namespace) for namespace in ("kube-system", home) for kind in ("Role", "RoleBinding")),
        ("Service", home),
        ("Deployment", home),
    ]
    assert [version["name"] for version in documents[1]["spec"]["versions"]] == ["v1", "v2"]
    assert f"install the CRDs of Imported.{project}.example.com, NodePool.karpenter.sh yourself" in err
    assert documents[5]["rules"] == [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]
    assert documents[-1]["spec"]["template"]["spec"]["containers"][0]["args"] == [
        "--leader-elect",
        f"--leader-election-id={project}",
        "--health-probe-bind-address=:8081",
        "--metrics-bind-address=:8080",
        "--vault",
        "$$(HOME)",
    ]


def test_the_namespaces_that_its_roles_need_and_it_does_not_make_are_named(command, project):
    words = [f"{project}.operator:operator", "--image=i"]
    assert "namespace" not in command("manifests", *words)[2]
    _, _, err = command("manifests", *words, "--", "--vault=v", "--namespace=a", "--namespace=b")
    assert "the output has Roles in these namespaces, which must exist first: a, b\n" in err


def test_a_hand_written_model_of_another_group_gets_no_crd(command, project):
    words = [f"{project}.operator:with_certificates", "--image=i"]
    _, out, err = command("manifests", *words)
    crds = [one for one in yaml.safe_load_all(out) if one["kind"] == "CustomResourceDefinition"]
    assert [crd["metadata"]["name"] for crd in crds] == [f"shops.{project}.example.com"]
    assert f"install the CRDs of Certificate.theirs.{project}.example.org" in err


def with_code(command, project, code, *words):
    source = Path(project, "operator.py")
    source.write_text(source.read_text() + code)
    return command("manifests", f"{project}.operator", "--image=i", *words)


@pytest.mark.parametrize(
    ("code", "words", "seconds", "account_reads_in"),
    [("", [], 40, None), (FACTORY, ["--", "--patience=94.5"], 105, "shops"), (FACTORY, [], 3610, "shops")],
    ids=["no factory", "a longer grace", "no limit"],
)
def test_the_programs_own_manager_sets_the_pods_grace_and_rights(
    command, project, code, words, seconds, account_reads_in
):
    documents = list(yaml.safe_load_all(with_code(command, project, code, *words).out))
    assert documents[-1]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] == seconds
    (role,) = [one for one in documents if "'configmaps'" in str(one.get("rules"))]
    assert role["metadata"].get("namespace") == account_reads_in


def test_a_factory_that_would_reach_another_cluster_is_refused(command, project):
    status, _, err = with_code(command, project, FACTORY.replace("Manager(config,", "Manager(None,"))
    assert (status, "must pass the Config" in err) == (1, True)


def test_an_operator_that_claims_no_group_gets_no_crd_and_names_what_is_made(command, project):
    _, out, err = command("manifests", f"{project}.operator:modest", "--image=i")
    made = by_kind(out)
    assert ("CustomResourceDefinition" in made, made["Deployment"]["metadata"]["name"]) == (False, "modest")
    assert f"Shop.{project}.example.com yourself" in err


def test_a_bare_function_is_refused_with_the_lines_to_add(command, project):
    status, out, err = command("manifests", f"{project}.operator:setup", "--image=i")
    assert (status, out) == (1, "")
    assert "\n    operator = Operator(setup, groups=[" in err
    assert f"pass --name {project}," in err


def test_the_resources_of_setup_are_not_entered(command, project):
    made = by_kind(command("manifests", f"{project}.operator:with_a_database", "--image=i").out)
    assert made["ClusterRole"]["rules"] == [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]


def test_versions_that_differ_need_a_conversion(command, project):
    api = Path(project, "api.py")
    api.write_text(api.read_text().replace("ShopV2(Resource):\n    pass", "ShopV2(Resource):\n    size: int"))
    status, out, err = command("manifests", f"{project}.operator", "--image=i")
    assert (status, out) == (1, "")
    assert f"version v2 of shops.{project}.example.com differs from v1 at .size" in err
    made = by_kind(command("manifests", f"{project}.operator:with_webhooks", "--image=i").out)
    assert made["CustomResourceDefinition"]["spec"]["conversion"]["strategy"] == "Webhook"


def test_by_default_cert_manager_supplies_the_webhooks_certificate(command, project):
    made = by_kind(command("manifests", f"{project}.operator:with_webhooks", "--image=i", "--name=shop").out)
    assert made["Certificate"]["spec"]["dnsNames"] == ["shop-webhook.shop-system.svc"]
    for kind in (
        "CustomResourceDefinition",
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ):
        assert made[kind]["metadata"]["annotations"] == {
            "cert-manager.io/inject-ca-from": "shop-system/shop-webhook"
        }


@pytest.mark.parametrize(
    ("function", "words", "complaint"),
    [
        ("impatient", "", "setup must work without a cluster"),
        ("curious", "", "setup decides something by what enter_async_context gives"),
        ("naming", "", "setup decides something by what enter_async_context gives"),
        ("greedy", "", "no model of your own in the group karpenter.sh"),
        ("operator", "--vault x", "flags go after --"),
        ("operator", "-- --unheard", "unrecognized arguments: --unheard"),
        ("operator", "-- --kubeconfig mine", "uses its ServiceAccount"),
        ("operator", "-- --shards 0", "shards must be from 1"),
        ("operator", "--name My_Shop", "pass --name with"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(command, project, function, words, complaint):
    status, out, err = command("manifests", f"{project}.operator:{function}", "--image=i", *words.split())
    assert (bool(status), out) == (True, "")
    assert complaint in err


def test_it_overwrites_no_file_but_its_own_output(command, project):
    words, source = ["manifests", f"{project}.operator", "--image=i", "-o"], Path(project, "operator.py")
    assert [command(*words, "all.yaml").status for _ in range(2)] == [0, 0]
    text = source.read_text()
    assert "not made by this command" in command(*words, source).err
    assert source.read_text() == text


async def test_a_client_that_setup_makes_for_itself_finds_no_cluster(command, project, monkeypatch):
    asked = []

    async def users_cluster(request):
        asked.append(request.path)
        return web.Response(status=403)

    async with serving(users_cluster) as url:
        kubeconfig = {
            "clusters": [{"name": "c", "cluster": {"server": url}}],
            "users": [{"name": "c", "user": {}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "current-context": "c",
        }
        Path("mine").write_text(yaml.safe_dump(kubeconfig))
        monkeypatch.setenv("KUBECONFIG", "mine")
        outcome = await asyncio.to_thread(command, "manifests", f"{project}.operator:headstrong", "--image=i")
    assert (asked, os.environ["KUBECONFIG"]) == ([], "mine")
    assert "setup must work without a cluster" in outcome.err
