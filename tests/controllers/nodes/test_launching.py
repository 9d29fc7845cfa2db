"""From a pool and a pending Pod to an initialised Node."""

import re
from datetime import timedelta

import pytest

from reconcilekit import Error, ForbiddenError, TransportError
from reconcilekit.api.core.v1 import ConfigMap, Node, Pod
from reconcilekit.controllers.disruption import NodeClaim, NodePool, StaticCloudProvider, node_pool_hash
from reconcilekit.controllers.nodes import (
    Autoscaler,
    LaunchError,
    NodeClassNotReadyError,
    Timers,
)
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodes import objects as o
from tests.controllers.nodes.world import LARGE, SMALL, entry, ready_class, state

NEVER_JOINS = [entry("small", 2, 1.0, joinSeconds=None)]
STARTUP = {"key": "example.com/cni", "effect": "NoSchedule"}


async def join(world, name="node", *, ready=True, taints=(), labels=None, allocatable=None):
    """Play the kubelet of the only claim."""
    claim = await world.claim()
    unregistered = {"key": "karpenter.sh/unregistered", "effect": "NoExecute"}
    spec = {"providerID": claim.status.provider_id, "taints": [unregistered, *taints]}
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    status["allocatable"] = allocatable or {"cpu": "2", "pods": "20"}
    await world.add(Node.from_dict({"metadata": {"name": name, "labels": labels or {}}, "spec": spec}))
    await world.edit(Node, name, {"status": status}, status=True)
    await world.wait(2)


async def pending(world, *pods):
    """Play kube-scheduler, which has found no node."""
    for pod in await world.add(*pods):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        await world.edit(Pod, pod.metadata.name, {"status": {"conditions": [condition]}}, status=True)


async def test_a_pending_pod_gets_a_claim_a_machine_and_a_node(world):
    template = {"taints": [{"key": "team", "effect": "NoSchedule"}], "terminationGracePeriod": "1h"}
    pool = o.pool("default", ("rack", "In", "r1", "r2"), labels={"team": "shop"}, template=template)
    pool.spec.template.metadata.annotations = {"note": "hi"}
    await world.start(pool)
    (pod,) = await world.run(o.pod(cpu="1", tolerations=[{"key": "team", "operator": "Exists"}]))

    claim, node, pool = await world.claim(), await world.node(), await world.client.get(NodePool, "default")
    assert re.fullmatch("default-[a-z0-9]{5}", claim.metadata.name)
    assert [one.uid for one in claim.metadata.owner_references] == [pool.metadata.uid]
    given = {"team": "shop", "rack": "r1", k.POOL: "default", "karpenter.k8s.aws/ec2nodeclass": "default"}
    assert claim.metadata.labels.items() >= (given | {k.TYPE: "small", k.ZONE: "a"}).items()
    assert claim.metadata.annotations == {"note": "hi", **k.hashed(node_pool_hash(pool))}
    assert (claim.spec.resources.requests, claim.spec.termination_grace_period) == (
        o.quantities(cpu=1, pods=1),
        "1h",
    )
    assert [state(claim, one)[0] for one in k.RUNNING] == ["True"] * 4
    assert (claim.status.node_name, claim.status.provider_id) == (node.metadata.name, node.spec.provider_id)

    marks = {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
    assert node.metadata.labels.items() >= (claim.metadata.labels | marks).items()
    assert (node.metadata.finalizers, node.metadata.annotations["note"]) == (
        ["karpenter.sh/termination"],
        "hi",
    )
    assert [one.uid for one in node.metadata.owner_references] == [claim.metadata.uid]
    assert [taint.key for taint in node.spec.taints] == ["team"]
    assert (pod.spec.node_name, pod.status.phase) == (node.metadata.name, "Running")
    assert await world.events("Nominated") == [f"it should run on NodeClaim {claim.key}"]

    sums = o.quantities(cpu=2, memory="4Gi", pods=20, nodes=1, **{"ephemeral-storage": 0})
    assert (pool.status.resources, pool.status.nodes, k.reason(claim)) == (sums, 1, None)
    world.cluster.calls.clear()
    await world.wait(600)
    assert world.cluster.writes == []


async def test_a_pool_is_ready_only_with_its_node_class(world):
    async def says():
        await world.wait(1)
        pool = await world.client.get(NodePool, "default")
        return state(pool, "NodeClassReady")[1], state(pool, "Ready")[0]

    await ready_class(world.client, "False", "NoSubnets")
    await world.start(o.pool())
    await world.run(o.pod())
    assert (await says(), await world.claims()) == (("NoSubnets", "False"), [])
    assert "NodePool default: it is not ready" in (await world.events("FailedScheduling"))[0]
    await world.edit(k.EC2NodeClass, "default", {"status": {"conditions": None}}, status=True)
    assert await says() == ("NodeClassReadinessUnknown", "False")
    await world.client.delete(
        await world.edit(k.EC2NodeClass, "default", {"metadata": {"finalizers": ["a/b"]}})
    )
    assert await says() == ("NodeClassTerminating", "False")
    await world.edit(k.EC2NodeClass, "default", {"metadata": {"finalizers": None}})
    assert await says() == ("NodeClassNotFound", "False")
    await ready_class(world.client)
    assert await says() == ("NodeClassReady", "True")


async def test_a_malformed_pool_says_what_is_wrong(world):
    pools = {
        "is repeated": o.pool("a", template={"taints": [STARTUP], "startupTaints": [STARTUP]}),
        "the taint": o.pool("b", template={"taints": [STARTUP | {"key": "x" * 70}]}),
        "the label no spaces": o.pool("c", labels={"no spaces": "x"}),
        "the requirement on rack": o.pool("d", ("rack", "In", "two words")),
    }
    await world.start(*pools.values())
    for said, pool in pools.items():
        stored = await world.client.get(NodePool, pool.key)
        assert state(stored, "ValidationSucceeded") == ("False", "NodePoolValidationFailed")
        assert said in str(stored.status.conditions)


async def test_the_objects_of_another_provider_are_left_alone(world):
    foreign = k.claim("theirs", node_class=k.FOREIGN_CLASS, true=())
    foreign.metadata.finalizers = ["karpenter.sh/termination"]
    node = Node.from_dict({"metadata": {"name": "theirs", "finalizers": ["karpenter.sh/termination"]}})
    for one in (await k.create(world.client, foreign), *await world.add(node)):
        await world.client.delete(one)
    await world.start(k.pool("theirs", node_class=k.FOREIGN_CLASS, replicas=2))
    await world.wait(1000)
    assert world.cluster.writes == []


async def test_a_sold_out_offering_deletes_the_claim_and_is_avoided_for_a_while(world):
    await world.start(o.pool(), types=[entry("small", 2, 1.0, offerings=[{"stock": 0}]), LARGE])
    await world.run(o.pod())
    assert await world.events("InsufficientCapacityError") == ["small a on-demand is sold out"]
    await world.wait(12)
    assert await world.types() == ["large"]
    assert not (await world.cloud.get_instance_types(o.pool()))[0].offerings[0].available
    await world.wait(180)
    assert (await world.cloud.get_instance_types(o.pool()))[0].offerings[0].available


async def test_a_class_that_is_not_ready_deletes_the_claim(world):
    world.errors["create"] = NodeClassNotReadyError("no image")
    await world.start(o.pool())
    await world.run(o.pod())
    assert (world.calls.count("create"), await world.claims()) == (1, [])


@pytest.mark.parametrize(
    ("error", "reason"), [(OSError("password"), "LaunchFailed"), (LaunchError("TooBig", "it is"), "TooBig")]
)
async def test_a_failing_launch_backs_off_holds_its_pods_and_is_given_up(world, error, reason):
    world.errors["create"] = error
    await world.start(o.pool())
    await world.run(o.pod(nodeSelector={k.ZONE: "a"}))
    first = await world.claim()
    assert state(first, "Launched") == ("Unknown", reason)
    assert "password" not in str(first.to_dict())
    await world.wait(290)
    assert (await world.claim()).key == first.key
    assert 8 <= world.calls.count("create") <= 12
    await world.run(o.pod())  # The failed claim stops no round.
    assert len(await world.claims()) == 2
    await world.wait(8)
    assert await world.client.find(NodeClaim, first.key) is None


async def test_a_machine_whose_launch_was_never_heard_of_goes_with_its_claim_and_so_does_its_node(world):
    world.errors["created"] = Error("the reply was lost")
    await world.start(o.pool(), garbage_collector=None)
    (pod,) = await world.run(o.pod())
    await world.wait(20)
    assert (len(await world.machines()), len(await world.names(Node))) == (1, 1)
    await world.client.delete(pod)
    await world.client.delete(await world.claim())
    await world.wait(70)
    assert (await world.claims(), await world.machines(), await world.names(Node)) == ([], [], [])


async def test_a_claim_that_never_registers_is_deleted_and_until_then_launches_no_other(world):
    await world.start(o.pool(), types=NEVER_JOINS)
    await world.run(o.pod())
    first = await world.claim()
    assert state(first, "Registered") == ("Unknown", "NodeNotFound")
    await world.wait(400)
    await world.cluster.restart()
    await world.wait(490)
    assert await world.machines() == [first.metadata.name]
    await world.wait(20)
    assert first.metadata.name not in await world.machines()


async def test_two_nodes_with_one_provider_id_are_not_registered(world):
    await world.start(o.pool(), types=NEVER_JOINS)
    await world.run(o.pod())
    await world.cluster.stop()
    await join(world, "one")
    await join(world, "two")
    await world.start(plays_kubelets=False)
    assert state(await world.claim(), "Registered") == ("False", "MultipleNodesFound")


async def test_initialisation_waits_for_each_thing_in_turn_and_launches_nothing_meanwhile(world):
    async def reason(patch, **where):
        await world.edit(Node, "node", patch, **where)
        await world.wait(15)
        return state(await world.claim(), "Initialized")[1]

    await world.start(o.pool(template={"startupTaints": [STARTUP]}), plays_kubelets=False)
    await pending(world, o.pod())
    await world.wait(2)
    gate = {"key": "readiness.k8s.io/gpu", "effect": "NoSchedule"}
    await join(world, ready=False, taints=[gate], allocatable={"pods": "20"})
    assert await reason({}) == "NodeNotReady"
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    assert await reason(ready, status=True) == "StartupTaintsExist"
    assert await reason({"spec": {"taints": [gate]}}) == "KnownEphemeralTaintsExist"
    assert await reason({"spec": {"taints": None}}) == "ResourceNotRegistered"
    assert await reason({"status": {"allocatable": {"cpu": "2"}}}, status=True) == "Initialized"
    await world.client.delete_all(Pod, namespace="default")
    assert await reason({"status": {"conditions": None}}, status=True) == "Initialized"


async def test_a_node_can_ask_to_be_given_no_taints(world):
    await world.start(o.pool(template={"startupTaints": [STARTUP]}, replicas=1), plays_kubelets=False)
    await join(world, labels={"karpenter.sh/do-not-sync-taints": "true"})
    assert STARTUP["key"] not in str((await world.node()).spec.taints)
    assert state(await world.claim(), "Registered")[0] == "True"


async def test_only_pods_that_kube_scheduler_has_given_up_on_are_pending(world):
    await world.start(o.pool(), plays_kubelets=False)
    (daemon,) = await world.add(o.daemon_set())
    mirror = o.pod(annotations={"kubernetes.io/config.mirror": "1"}, nodeName="elsewhere")
    await world.add(o.pod())
    await pending(world, o.pod(owner=daemon), mirror, o.pod("preempting"))
    await world.edit(Pod, "preempting", {"status": {"nominatedNodeName": "some"}}, status=True)
    await world.wait(30)
    assert await world.claims() == []


async def test_a_round_waits_for_a_pause_but_not_for_ever(world):
    await world.start(o.pool(), plays_kubelets=False)
    for _ in range(12):
        await pending(world, o.pod())
        await world.wait(0.8)
    assert await world.claims() == []
    await pending(world, o.pod())
    await world.wait(0.5)
    assert (await world.claim()).spec.resources.requests["pods"].value == 13


async def test_a_round_waits_for_a_slow_launch(world):
    await world.start(o.pool(), types=[entry("small", 2, 1.0, launchSeconds=30)], plays_kubelets=False)
    for _ in range(3):
        await pending(world, o.pod())
        await world.wait(15)
    assert len(await world.claims()) == 1


async def test_limits_hold_across_rounds(world):
    await world.start(o.pool(limits={"cpu": "5"}))
    for _ in range(3):
        await world.run(o.pod(cpu="1500m"))
    assert await world.types() == ["small", "small"]
    assert "would exceed the limits" in (await world.events("FailedScheduling"))[0]


async def test_a_pool_in_trouble_does_not_stop_the_others(world):
    def refuse(call):
        if call.verb == "create" and str(call.key).startswith("refused"):
            raise ForbiddenError("not this pool")

    world.errors["types of broken"] = OSError()
    await world.start(
        o.pool("broken", weight=9), o.pool("refused", labels={"a": "b"}), o.pool("fine", weight=5)
    )
    with world.cluster.intercept(refuse):
        await world.run(
            o.pod(cpu="1", nodeSelector={"a": "b"}), o.pod(cpu="2", nodeSelector={k.POOL: "fine"})
        )
    assert (await world.claim()).metadata.labels[k.POOL] == "fine"


async def test_a_creation_that_did_not_arrive_is_made_up_for(world):
    def cut(call):
        if call.verb == "create" and call.resource.startswith("nodeclaims"):
            raise TransportError("cut")

    await world.start(o.pool())
    with world.cluster.intercept(cut):
        await world.run(o.pod())
    assert await world.claims() == []
    await world.wait(5)
    assert await world.types() == ["small"]


async def test_pods_outside_the_watched_namespaces_still_count(world):
    await world.start(o.pool(after="0s"), flags=["--namespace=kube-system"])
    await world.run(o.pod())
    await world.wait(120)
    assert await world.types() == ["small"]


async def test_a_dry_run_launches_and_ends_nothing(world):
    await world.start(o.pool(after="0s"), types=[SMALL])
    await world.run(o.pod("a", "2"), o.pod("b", "2"), o.pod("c", "2"))
    await world.cluster.stop()
    await world.client.delete_all(Pod, namespace="default", grace_period=timedelta(0))
    by_claim, by_node, _ = await world.claims()
    await world.client.delete(by_claim)
    await world.client.delete(await world.client.get(Node, by_claim.status.node_name))
    await world.edit(Node, by_claim.status.node_name, {"metadata": {"finalizers": None}})
    await world.client.delete(await world.client.get(Node, by_node.status.node_name))
    await k.create(world.client, k.claim("unlaunched", true=()))
    await world.edit(NodeClaim, "unlaunched", {"metadata": {"finalizers": ["karpenter.sh/termination"]}})
    stray = {"name": "stray", "namespace": "default", "labels": {"sim.reconcilekit.dev/machine": "true"}}
    await world.add(ConfigMap.from_dict({"metadata": stray, "data": {"claim": "gone"}}))
    world.calls.clear()
    await world.start(o.pool("static", replicas=1), flags=["--dry-run"])
    await world.wait(130)
    assert ({"create", "delete"} & set(world.calls), "list" in world.calls) == (set(), True)


async def test_parts_can_be_replaced_and_mistakes_are_named(world, tmp_path):
    class Mine:
        joined = False

        def setup_with_manager(self, manager):
            self.joined = True

    await world.start(o.pool(), provisioner=(mine := Mine()))
    await world.run(o.pod())
    assert (mine.joined, await world.claims()) == (True, [])
    with pytest.raises(TypeError, match="no part terminator; it has"):
        Autoscaler(world.client, world.cloud, terminator=None)
    with pytest.raises(TypeError, match="lacks create, get, list, delete"):
        Autoscaler(world.client, StaticCloudProvider(world.cloud.node_classes, o.TYPES))
    with pytest.raises(ValueError, match="gc_interval must be longer than zero"):
        Timers(gc_interval=timedelta(0))
