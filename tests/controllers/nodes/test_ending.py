"""Draining, and the ways in which claims and machines end without a disruption."""

from datetime import timedelta

import pytest

from reconcilekit.api.core.v1 import ConfigMap, Node, PersistentVolumeClaim, Pod
from reconcilekit.api.storage.v1 import VolumeAttachment
from reconcilekit.controllers.disruption import NodeClaim, NodePool
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodes import objects as o
from tests.controllers.nodes.world import SMALL, alone, entry, state

KEEP = "karpenter.sh/do-not-disrupt"


async def one_node(world, *pods, **template):
    """A Node with these Pods, after which nothing launches."""
    await world.start(o.pool(template=template, replicas=1), static_pools=None, provisioner=None)
    claim = k.claim("only", true=(), labels={k.TYPE: None, k.ZONE: None})
    for name, value in template.items():
        claim = NodeClaim.from_dict(claim.to_dict() | {"spec": claim.spec.to_dict() | {name: value}})
    await k.create(world.client, claim)
    await world.wait(1)
    for pod in pods:
        pod.spec.node_name = "only"
    await world.run(*pods)


def evictions(world):
    return [
        call.key.name for call in world.cluster.calls if call.subresource == "eviction" and call.status < 300
    ]


async def is_all_gone(world):
    return not (await world.claims() or await world.machines() or await world.names(Node))


@pytest.mark.parametrize("deleted", [Node, NodeClaim])
async def test_a_node_is_tainted_and_drained_and_outlives_its_machine(world, deleted):
    await one_node(world, o.pod("web"))
    world.cluster.calls.clear()
    await world.client.delete(await world.client.get(deleted, "only"))
    await world.wait(3)
    node, claim = await world.node(), await world.claim()
    assert [(one.key, one.effect) for one in node.spec.taints] == [("karpenter.sh/disrupted", "NoSchedule")]
    assert node.metadata.labels["node.kubernetes.io/exclude-from-external-load-balancers"] == "karpenter"
    steps = [call.subresource or call.resource for call in world.cluster.writes if call.verb != "delete"]
    assert steps.index("nodes") < steps.index("eviction")
    assert (state(claim, "Drained"), await world.machines()) == (("Unknown", "Draining"), ["only"])

    world.errors["delete"] = OSError()
    await world.wait(30)
    assert (state(await world.claim(), "Drained")[0], await world.names(Node)) == ("True", ["only"])
    world.errors.clear()
    await world.wait(20)
    assert await is_all_gone(world)


async def test_pods_leave_group_by_group_and_some_are_not_waited_for(world):
    (daemon,) = await world.add(o.daemon_set())
    critical = {"priorityClassName": "system-node-critical"}
    slow = o.pod("slow")
    slow.metadata.finalizers = ["example.com/slow"]
    await one_node(
        world,
        o.pod("critical-daemon", owner=daemon, **critical),
        o.pod("critical", **critical),
        o.pod("daemon", owner=daemon),
        slow,
        o.pod("tolerant", tolerations=[{"operator": "Exists"}]),
        o.pod("mirror", annotations={"kubernetes.io/config.mirror": "1"}),
        o.pod("done"),
    )
    await world.edit(Pod, "done", {"status": {"phase": "Succeeded"}}, status=True)
    await world.client.delete(await world.node())
    await world.wait(55)
    assert evictions(world) == ["slow"]
    await world.wait(60)
    assert evictions(world) == ["slow", "daemon", "critical", "critical-daemon"]
    assert await is_all_gone(world)


async def test_refusals_and_protection_hold_the_node_for_ever_and_no_other_pod(world):
    kept = [o.pod("forever", annotations={KEEP: "true"}), o.pod("a-while", annotations={KEEP: "1m"})]
    unprotected = [
        o.pod(name, annotations={KEEP: value}) for name, value in [("no", "false"), ("minus", "-1h")]
    ]
    await one_node(
        world, o.pod("db", labels={"app": "db"}), o.pod("two", labels={"app": "two"}), *kept, *unprotected
    )
    await world.budget("db")
    await world.budget("two", 1)
    await world.budget("two", 1, name="second")
    await world.client.delete(await world.node())
    await world.wait(30)
    assert await world.names(Pod) == ["a-while", "db", "forever", "two"]
    assert "disruption budget" in " ".join(await world.events("FailedDraining"))
    await world.allow("db", 1)
    await world.wait(100)
    assert (await world.names(Pod), await world.machines()) == (["forever", "two"], ["only"])


async def test_a_deadline_deletes_each_pod_in_time_for_its_own_grace(world):
    def kept(name, grace):
        return o.pod(name, annotations={KEEP: "true"}, terminationGracePeriodSeconds=grace)

    await one_node(world, kept("long", 600), kept("short", 10), terminationGracePeriod="1m")
    await world.client.delete(await world.claim())
    await world.wait(45)
    claim = await world.claim()
    deadline = claim.metadata.deletion_timestamp + timedelta(minutes=1)
    assert claim.metadata.annotations["karpenter.sh/nodeclaim-termination-timestamp"] == f"{deadline:%FT%TZ}"
    assert await world.names(Pod) == ["short"]
    await world.wait(7)
    assert (await world.names(Pod), evictions(world)) == ([], [])


async def test_no_pod_gets_more_grace_than_is_left(world):
    await one_node(
        world,
        *(o.pod(name, terminationGracePeriodSeconds=600) for name in ("a", "b")),
        terminationGracePeriod="1m",
    )
    await world.cluster.stop()
    await world.client.delete(await world.client.get(Pod, "b", namespace="default"))
    await world.client.delete(await world.claim())
    await world.start(plays_kubelets=False, static_pools=None, provisioner=None)
    await world.wait(5)
    assert [pod.metadata.deletion_grace_period_seconds for pod in await world.client.list(Pod)] == [
        pytest.approx(59, abs=1)
    ] * 2


async def attach(world, volume):
    spec = {"attacher": "csi", "nodeName": "only", "source": {"persistentVolumeName": volume}}
    return (await world.add(VolumeAttachment.from_dict({"metadata": {"name": volume}, "spec": spec})))[0]


async def test_volumes_are_waited_for_except_those_of_pods_that_stay(world):
    spec = {
        "volumeName": "stays",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    await world.add(
        PersistentVolumeClaim.from_dict({"metadata": {"name": "logs", "namespace": "default"}, "spec": spec})
    )
    volumes = [{"name": "logs", "persistentVolumeClaim": {"claimName": "logs"}}]
    await one_node(world, o.pod(tolerations=[{"operator": "Exists"}], volumes=volumes))
    _, data = await attach(world, "stays"), await attach(world, "data")
    await world.client.delete(await world.node())
    await world.wait(30)
    assert state(await world.claim(), "VolumesDetached") == ("Unknown", "AwaitingVolumeDetachment")
    await world.client.delete(data)
    await world.wait(10)
    assert await is_all_gone(world)


async def test_volumes_are_not_waited_for_past_the_deadline(world):
    await one_node(world, terminationGracePeriod="20s")
    await attach(world, "data")
    world.errors["delete"] = OSError()
    await world.client.delete(await world.node())
    await world.wait(25)
    assert state(await world.claim(), "VolumesDetached") == ("False", "TerminationGracePeriodElapsed")
    assert "delete" in world.calls


async def test_a_node_that_has_lost_its_claim_is_still_drained_and_its_machine_ended(world):
    await one_node(world, o.pod("web"))
    await world.cluster.stop()
    await world.client.delete(await world.edit(NodeClaim, "only", {"metadata": {"finalizers": None}}))
    await world.start(static_pools=None, garbage_collector=None)
    await world.wait(20)
    assert (evictions(world), await is_all_gone(world)) == (["web"], True)


async def test_a_claim_whose_machine_is_gone_is_collected_without_a_drain(world):
    await one_node(world, o.pod(annotations={KEEP: "true"}))
    await world.client.delete_all(ConfigMap, namespace="default")
    world.errors["list"] = OSError()
    await world.wait(300)
    assert await world.names(Node) == ["only"]
    world.errors.clear()
    await world.wait(125)
    assert await is_all_gone(world)


async def test_a_claim_is_not_collected_while_its_node_is_ready(world):
    await one_node(world)
    await world.cluster.stop()
    await world.client.delete_all(ConfigMap, namespace="default")
    await world.start(plays_kubelets=False, static_pools=None)
    await world.wait(300)
    assert (await world.claim()).metadata.deletion_timestamp is None


async def test_a_machine_without_a_claim_is_ended_unless_it_is_young_or_its_launch_is_under_way(world):
    await world.start(o.pool(), types=[SMALL, entry("slow", 8, 3.0, launchSeconds=280)])
    await world.run(o.pod(cpu="4"))
    await world.wait(100)
    metadata = {"name": "stray", "namespace": "default", "labels": {"sim.reconcilekit.dev/machine": "true"}}
    data = {"claim": "gone", "instanceType": "small", "zone": "a", "capacityType": "on-demand"}
    await world.add(ConfigMap.from_dict({"metadata": metadata, "data": data}))
    await world.wait(30)
    assert "stray" in await world.names(Node)
    await world.wait(120)
    assert await world.machines() == await world.names(Node) == [(await world.claim()).metadata.name]


async def test_a_claim_expires_whatever_protects_it_and_its_pods_get_a_node_first(world):
    await world.start(o.pool(template={"expireAfter": "1m"}, disruption={"budgets": [{"nodes": "0"}]}))
    await world.run(o.pod(labels={"app": "db"}))
    await world.budget("db")
    first = await world.claim()
    await world.edit(Node, first.status.node_name, {"metadata": {"annotations": {KEEP: "true"}}})
    await world.wait(55)
    assert len(await world.claims()) == 1
    await world.wait(10)
    assert (await world.client.get(NodeClaim, first.key)).metadata.deletion_timestamp
    assert (len(await world.claims()), len(await world.names(Pod))) == (2, 1)
    assert (await world.client.get(NodePool, "default")).status.nodes == 1


async def test_no_node_is_launched_for_pods_that_will_never_be_evicted(world):
    await world.start(o.pool())
    await world.run(o.pod(labels={"app": "db"}), o.pod(annotations={KEEP: "true"}))
    await world.budget("db", maxUnavailable=0)
    await world.client.delete(await world.claim())
    await world.wait(30)
    assert len(await world.claims()) == 1


async def test_pod_events_are_stamped_at_most_every_ten_seconds(world):
    async def stamp():
        return (await world.claim()).status.last_pod_event_time

    (daemon,) = await world.add(o.daemon_set())
    await one_node(world, o.pod("first"))
    first = await stamp()
    await world.run(o.pod("second", nodeName="only"))
    await world.wait(20)
    await world.run(o.pod(owner=daemon, nodeName="only"))
    await world.cluster.restart()
    await world.wait(1)
    assert await stamp() == first is not None
    await world.edit(Pod, "first", {"status": {"phase": "Succeeded"}}, status=True)
    await world.wait(20)
    assert (second := await stamp()) > first
    await world.client.delete(await world.client.get(Pod, "second", namespace="default"))
    await world.wait(1)
    assert await stamp() > second


async def test_a_static_pool_keeps_its_size_within_its_limit_and_sheds_what_hurts_least(world):
    async def scale(replicas):
        await world.edit(NodePool, "default", {"spec": {"replicas": replicas}})
        await world.wait(20)
        return sorted(
            one.metadata.name for one in await world.claims() if not one.metadata.deletion_timestamp
        )

    budgets = {"budgets": [{"nodes": "0"}]}
    await world.start(
        o.pool("default", ("rack", "Exists"), replicas=9, limits={"nodes": "4"}, disruption=budgets)
    )
    protected, busy, quiet, _ = await scale(9)
    claim = (await world.claims())[0]
    assert (k.TYPE in [one.key for one in claim.spec.requirements], k.reason(claim)) == (False, None)
    await world.run(
        o.pod(nodeName=protected, annotations={KEEP: "true"}),
        *(o.pod(nodeName=one) for one in (busy, busy, quiet)),
    )
    assert await scale(3) == [protected, busy, quiet]
    assert await scale(2) == [protected, busy]
    assert await scale(1) == [protected]
    await world.client.delete(await world.claim())
    assert len(set(await scale(1)) - {protected}) == 1
    await world.run(alone(cpu="8"))
    assert "NodePool default: it is static" in (await world.events("FailedScheduling"))[0]


async def test_a_static_pool_without_capacity_does_not_spin(world):
    await world.start(o.pool(replicas=1), types=[entry("small", 2, 1.0, offerings=[{"stock": 0}])])
    await world.wait(10)
    assert 2 <= world.calls.count("create") <= 12
