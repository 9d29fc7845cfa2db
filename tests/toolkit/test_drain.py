from datetime import UTC, datetime, timedelta

import pytest

from reconcilekit import ObjectKey, ObjectMeta, TooManyRequestsError
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.toolkit.drain import (
    cordon,
    daemon_set_of,
    evict_pods,
    is_finished,
    is_mirror_pod,
    is_terminating_for,
    volume_claims_of,
)


def pod(name, **metadata):
    spec = {"nodeName": "n", "containers": [{"name": "c", "image": "i"}]}
    return Pod.from_dict({"metadata": {"name": name, "namespace": "default", **metadata}, "spec": spec})


def test_pods_are_told_apart():
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1", "controller": True}
    assert daemon_set_of(pod("a", ownerReferences=[owner])) == ObjectKey(namespace="default", name="d")
    assert daemon_set_of(pod("a", ownerReferences=[owner | {"kind": "Job"}])) is None
    assert is_mirror_pod(pod("a", annotations={"kubernetes.io/config.mirror": ""}))
    assert not is_mirror_pod(pod("a"))
    assert is_finished(Pod.from_dict({"status": {"phase": "Failed"}}))
    assert not is_finished(pod("a"))
    leaving, now = pod("a", deletionTimestamp="2030-01-01T00:00:00Z"), datetime(2030, 1, 1, 0, 1, tzinfo=UTC)
    assert is_terminating_for(leaving, timedelta(seconds=59), now=now)
    assert not is_terminating_for(leaving, timedelta(seconds=60), now=now)


def test_a_pods_claims_include_those_of_its_ephemeral_volumes():
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "db"}},
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}},
        {"name": "tmp", "emptyDir": {}},
    ]
    mounting = Pod.from_dict({"metadata": {"name": "a", "namespace": "shop"}, "spec": {"volumes": volumes}})
    assert list(map(str, volume_claims_of(mounting))) == ["shop/db", "shop/a-scratch"]


async def test_a_cordon_is_stored_at_once_and_alone(cluster):
    node = await cluster.client.create(Node(metadata=ObjectMeta(name="n")))
    node.metadata.labels["later"] = "yes"
    await cordon(cluster.client, node)
    stored = await cluster.client.get(Node, "n")
    assert (stored.spec.unschedulable, stored.metadata.labels) == (True, {})
    await cluster.client.patch(node)
    assert (await cluster.client.get(Node, "n")).metadata.labels == {"later": "yes"}


@pytest.mark.cluster("memory", "real")
async def test_a_refusal_or_a_missing_pod_holds_up_no_other_eviction(cluster):
    client, pods = cluster.client, []
    for name in ("guarded", "gone", "replaced", "free"):
        pods.append(await client.create(pod(name, labels={"app": name})))
        pods[-1].status.phase = "Running"
        await client.patch_status(pods[-1])
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
    await client.create(
        PodDisruptionBudget.from_dict({"metadata": {"name": "b", "namespace": "default"}, "spec": spec})
    )
    for name in ("gone", "replaced"):
        await client.delete(pod(name), grace_period=timedelta(0))
    await client.create(pod("replaced"))

    refusals = await evict_pods(client, pods, grace_period=timedelta(seconds=7))

    assert {key.name: type(error) for key, error in refusals.items()} == {"guarded": TooManyRequestsError}
    left = await client.list(Pod, namespace="default")
    grace = {one.metadata.name: one.metadata.deletion_grace_period_seconds for one in left}
    assert grace == {"guarded": None, "replaced": None, "free": 7}
