"""Rules that the state machine does not reach. A test that runs on both servers checks the expectation too."""

import asyncio
import json
from datetime import timedelta

import pytest

from reconcilekit import (
    ConflictError,
    ForbiddenError,
    GroupVersionKind,
    InvalidError,
    MergePatch,
    NotFoundError,
    ObjectMeta,
    TooManyRequestsError,
    Unstructured,
    set_controller_reference,
    set_owner_reference,
)
from reconcilekit.api.apps.v1 import Deployment
from reconcilekit.api.core.v1 import ConfigMap, Namespace, Node, Pod, Secret
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.client.transport import ApiRequest
from reconcilekit.codegen import crd_from_model
from reconcilekit.testing import ControlPlane, NotModelledError, in_memory_cluster, real_cluster
from tests.testing.memory import differential
from tests.testing.samples import Poster, named

on_both = pytest.mark.cluster("memory", "real")
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


async def running_pod(client, name, *, node="node-1", ready="True"):
    spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
    metadata = {"name": name, "namespace": "default", "labels": {"app": "web"}}
    pod = await client.create(Pod.from_dict({"metadata": metadata, "spec": spec}))
    assert pod.status.phase == "Pending"
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
    return await client.patch_status(pod, MergePatch({"status": status}))


async def budget(client, **status):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    obj = PodDisruptionBudget.from_dict({"metadata": {"name": "web", "namespace": "default"}, "spec": spec})
    await client.create(obj)
    return await client.patch_status(obj, MergePatch({"status": status}))


@on_both
async def test_a_pod_on_a_node_is_deleted_gracefully(cluster):
    client = cluster.client
    bound, unbound = await running_pod(client, "bound"), await running_pod(client, "unbound", node="")
    assert [
        pod.key for pod in await client.list(Pod, namespace="default", fields="spec.nodeName=node-1")
    ] == [bound.key]
    await client.delete(unbound)
    await client.delete(bound)
    assert await client.find(Pod, unbound.key) is None
    assert (await client.get(Pod, bound.key)).metadata.deletion_grace_period_seconds == 30
    await client.delete(bound, grace_period=timedelta(seconds=5))
    await client.patch(bound, MergePatch({"metadata": {"labels": {"still": "here"}}}))
    assert (await client.get(Pod, bound.key)).metadata.deletion_grace_period_seconds == 5
    await client.delete(bound, grace_period=timedelta())
    assert await client.find(Pod, bound.key) is None


@on_both
async def test_evictions_spend_a_disruption_budget(cluster):
    client = cluster.client
    first, second = await running_pod(client, "first"), await running_pod(client, "second")
    unready = await running_pod(client, "unready", ready="False")
    pdb = await budget(client, observedGeneration=1, disruptionsAllowed=1, currentHealthy=2, desiredHealthy=1)
    await client.evict(first, dry_run=True)
    await client.evict(first)
    with pytest.raises(TooManyRequestsError) as refusal:
        await client.evict(second)
    assert ([cause.reason for cause in refusal.value.causes], refusal.value.retry_after) == (
        ["DisruptionBudget"],
        None,
    )
    await client.evict(unready)
    await client.evict(first)

    pods = await client.list(Pod, namespace="default", labels={"app": "web"})
    assert [bool(pod.metadata.deletion_timestamp) for pod in pods] == [True, False, True]
    assert "DisruptionTarget" in [condition.type for condition in pods[0].status.conditions]
    status = (await client.get(PodDisruptionBudget, pdb.key)).status
    assert (status.disruptions_allowed, list(status.disrupted_pods)) == (0, ["first"])


@on_both
async def test_an_eviction_waits_for_an_unprocessed_budget_and_minds_the_uid(cluster):
    pod = await running_pod(cluster.client, "pod")
    pdb = await budget(cluster.client)
    with pytest.raises(TooManyRequestsError) as refusal:
        await cluster.client.evict(pod)
    assert refusal.value.retry_after == timedelta(seconds=10)
    await cluster.client.delete(pdb)
    await cluster.client.delete(pod, grace_period=timedelta())
    await running_pod(cluster.client, "pod")
    with pytest.raises(ConflictError):
        await cluster.client.evict(pod)


@on_both
@pytest.mark.cluster(garbage_collection=False)
async def test_objects_need_a_namespace_that_is_not_terminating(cluster):
    page = ConfigMap(metadata=ObjectMeta(name="page", namespace="passing"))
    with pytest.raises(NotFoundError):
        await cluster.client.create(page)
    namespace = await cluster.client.create(Namespace(metadata=ObjectMeta(name="passing")))
    assert namespace.metadata.labels == {"kubernetes.io/metadata.name": "passing"}
    await cluster.client.delete(namespace)
    assert (await cluster.client.get(Namespace, "passing")).status.phase == "Terminating"
    # The real server learns of the termination through a cache of its own.
    async with asyncio.timeout(30):
        while True:
            try:
                await cluster.client.create(page, dry_run=True)
            except ForbiddenError as error:
                causes = error.causes
                break
            await asyncio.sleep(0.01)
    assert [cause.reason for cause in causes] == ["NamespaceTerminating"]


@on_both
async def test_secrets_and_nodes_keep_their_own_rules(cluster):
    secret = await cluster.client.create(Secret(metadata=named("key"), string_data={"token": "abc"}))
    assert (secret.data, secret.string_data, secret.type) == ({"token": b"abc"}, {}, "Opaque")
    node = Node.from_dict({"metadata": {"name": "one"}, "status": {"nodeInfo": {"kubeletVersion": "v1"}}})
    await cluster.client.create(node)
    assert (await cluster.client.get(Node, "one")).status.node_info.kubelet_version == "v1"


@on_both
async def test_apply_merges_the_containers_of_a_deployment_by_name(cluster):
    def deployment(*names, image="one"):
        containers = [{"name": name, "image": image, "ports": [{"containerPort": 80}]} for name in names]
        template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}}
        spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
        return Deployment.from_dict({"metadata": {"name": "web", "namespace": "default"}, "spec": spec})

    await cluster.client.apply(deployment("app", "logs"), field_manager="owner")
    await cluster.client.apply(deployment("proxy"), field_manager="mesh")
    with pytest.raises(ConflictError) as refusal:
        await cluster.client.apply(deployment("app", image="two"), field_manager="mesh")
    assert [cause.field for cause in refusal.value.causes] == [
        '.spec.template.spec.containers[name="app"].image'
    ]
    result = await cluster.client.apply(deployment("app"), field_manager="owner")
    assert [container.name for container in result.spec.template.spec.containers] == ["app", "proxy"]
    await cluster.client.scale(result, 4)
    result = await cluster.client.get(Deployment, result.key)
    assert (result.spec.replicas, result.metadata.generation) == (4, 4)


@pytest.mark.cluster("memory", "real", kinds=[differential.crd("Note", {})])
async def test_an_apply_that_empties_a_map_fares_as_on_the_real_server(cluster):
    def note(**spec):
        metadata = {"name": "a", "namespace": "default"}
        return Unstructured.from_dict(
            {"apiVersion": f"{differential.GROUP}/v1", "kind": "Note", "metadata": metadata, "spec": spec}
        )

    await cluster.client.apply(note(replicas=2))
    with pytest.raises(InvalidError):
        await cluster.client.apply(note())
    await cluster.client.apply(note(replicas=2, tags=[]))
    assert "spec" not in (await cluster.client.apply(note())).to_dict()


@on_both
async def test_the_versions_of_a_crd_share_their_objects(cluster):
    crd = crd_from_model(Poster)
    crd["metadata"]["name"], crd["spec"]["group"] = "posters.two.example.com", "two.example.com"
    crd["spec"]["versions"].append({**crd["spec"]["versions"][0], "name": "v2", "storage": False})
    cluster.install(crd)
    first, second = (GroupVersionKind("two.example.com", version, "Poster") for version in ("v1", "v2"))
    created = await cluster.client.create(Unstructured(second, metadata=named("sale")))
    (listed,) = await cluster.client.list(first)
    assert (listed.gvk, listed.metadata.uid) == (first, created.metadata.uid)


async def watch_events(cluster, **query):
    request = ApiRequest(method="GET", path=CONFIG_MAPS, query={"watch": "true", **query})
    async with cluster.transport.stream(request) as stream:
        return [json.loads(line) async for line in stream.chunks]


async def test_a_watch_ends_with_a_bookmark_and_expires_with_the_history(cluster):
    page = await cluster.client.create(ConfigMap(metadata=named("page")))
    start = page.metadata.resource_version
    other = await cluster.client.create(Secret(metadata=named("other")))
    (bookmark,) = await watch_events(cluster, resourceVersion=start, allowWatchBookmarks="true")
    assert bookmark["type"] == "BOOKMARK"
    assert bookmark["object"]["metadata"] == {"resourceVersion": other.metadata.resource_version}

    for number in range(1001):
        await cluster.client.patch(page, MergePatch({"data": {"number": str(number)}}))
    (error,) = await watch_events(cluster, resourceVersion=start)
    assert (error["type"], error["object"]["code"], error["object"]["reason"]) == ("ERROR", 410, "Expired")


async def test_pages_come_from_one_state_until_their_token_expires(cluster):
    async def page(**query):
        reply = await cluster.transport.request(ApiRequest(method="GET", path=CONFIG_MAPS, query=query))
        return json.loads(reply.body)

    _, last = [await cluster.client.create(ConfigMap(metadata=named(name))) for name in "ab"]
    rest = {"limit": "1", "continue": (await page(limit="1"))["metadata"]["continue"]}
    await cluster.client.delete(last)
    assert [item["metadata"]["name"] for item in (await page(**rest))["items"]] == ["b"]
    await cluster.advance(timedelta(minutes=6))
    assert (await page(**rest))["reason"] == "Expired"


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/api/v1/namespaces/default/pods/one/log", {}),
        ("/api/v1/pods", {"fieldSelector": "spec.hostNetwork=true"}),
        (CONFIG_MAPS, {"resourceVersion": "1", "resourceVersionMatch": "Exact"}),
        ("/openapi/v3", {}),
    ],
)
async def test_what_is_not_modelled_is_an_error_and_no_answer(cluster, path, query):
    with pytest.raises(NotModelledError, match="real"):
        await cluster.transport.request(ApiRequest(method="GET", path=path, query=query))
    with pytest.raises(NotModelledError):
        await cluster.settle()


async def garbage_is_collected(client):
    async def make(name, *owners, namespace="default", finalizers=()):
        obj = ConfigMap(metadata=ObjectMeta(name=name, namespace=namespace, finalizers=list(finalizers)))
        obj.metadata.labels = {"family": "yes"}
        for owner, own in zip(owners, (set_controller_reference, set_owner_reference), strict=False):
            own(obj, owner=owner)
        return await client.create(obj)

    async def left(**expected):
        """Waits until exactly these objects exist, each with that many owners."""
        async with asyncio.timeout(60):
            while expected != {
                obj.metadata.name: len(obj.metadata.owner_references)
                for obj in await client.list(ConfigMap, labels={"family": "yes"})
            }:
                await asyncio.sleep(0.02)

    parent, aunt = await make("parent"), await make("aunt")
    await make("grandchild", await make("child", parent))
    await make("shared", parent, aunt)
    await client.delete(parent)
    await left(aunt=0, shared=1)
    await client.delete(aunt, propagation="Orphan")
    await left(shared=0)

    patient = await make("patient")
    slow = await make("slow", patient, finalizers=["example.com/slow"])
    await make("quick", patient)
    await client.delete(patient, propagation="Foreground")
    await left(shared=0, patient=0, slow=1)
    await client.patch(slow, MergePatch({"metadata": {"finalizers": None}}))
    await left(shared=0)

    await make("late", parent)
    namespace = await client.create(Namespace(metadata=ObjectMeta(name="doomed")))
    await make("tenant", namespace="doomed")
    await client.delete(namespace)
    await left(shared=0)
    async with asyncio.timeout(60):
        while await client.find(Namespace, "doomed"):
            await asyncio.sleep(0.02)


async def test_garbage_is_collected_in_memory():
    async with in_memory_cluster() as cluster:
        await garbage_is_collected(cluster.client)


async def test_garbage_is_collected_alike_by_the_real_controller_manager():
    with ControlPlane(controller_manager=True) as plane:
        async with real_cluster(plane) as cluster:
            await garbage_is_collected(cluster.client)
