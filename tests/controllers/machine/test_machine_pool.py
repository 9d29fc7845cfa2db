"""MachinePools, alone and in a topology. The tests play the provider."""

import pytest

from reconcilekit import ForbiddenError
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    Machine,
    MachineDeployment,
    MachinePool,
)
from tests.controllers.machine import objects as o
from tests.controllers.machine import topologies as t
from tests.controllers.machine.objects import pool_objects
from tests.controllers.machine.world import deleting, names, owners, says

HOLD = ["example.com/hold"]
UNINITIALIZED = {"key": "node.cluster.x-k8s.io/uninitialized", "effect": "NoSchedule"}


@pytest.fixture(autouse=True)
def _crds(world):
    world.cluster.install(*o.optional_crds())


async def provide(world, *servers, name="p", **status):
    await world.edit("ToyPool", name, {"providerIDList": [f"toy://{one}" for one in servers]})
    await world.status(
        "ToyPool", name, **{"initialization": {"provisioned": True}, "replicas": len(servers)} | status
    )


async def running(world, **machine):
    await world.start_with_cluster(provider=False)
    await world.create(*pool_objects(**machine))
    await world.status("ToyConfig", "p", initialization={"dataSecretCreated": True}, dataSecretName="p")
    await provide(world, "a", "b")
    for name in "ab":
        await world.join(name, taints=[UNINITIALIZED])


async def progress(world):
    status = (await world.get(MachinePool, "p")).status
    return status.phase, status.ready_replicas, status.available_replicas


async def test_a_pool_follows_its_providers_and_its_nodes_and_then_rests(world):
    await world.start_with_cluster(provider=False)
    taint = {"key": "gpu", "effect": "NoSchedule", "propagation": "Always"}
    await world.create(*pool_objects(minReadySeconds=30, taints=[taint]))
    assert await progress(world) == ("Pending", 0, 0)
    for secret in ("first", "second"):
        await world.status(
            "ToyConfig", "p", initialization={"dataSecretCreated": True}, dataSecretName=secret
        )
        assert (await world.get(MachinePool, "p")).spec.template.spec.bootstrap.data_secret_name == secret
    await provide(world, "a", "b")
    await world.join("a", taints=[UNINITIALIZED])
    assert await progress(world) == ("ScalingUp", 1, 0)
    assert await world.says(Cluster, "c", "WorkersAvailable") == "False/NotAvailable"
    await world.join("b")
    await world.wait(31)
    assert await progress(world) == ("Running", 2, 2)
    node, cluster = await world.get(Node, "a"), await world.get(Cluster, "c")
    assert ([one.key for one in node.spec.taints], node.metadata.annotations[o.PREFIX + "owner-name"]) == (
        ["gpu"],
        "p",
    )
    assert (cluster.status.workers.available_replicas, says(cluster, "WorkersAvailable")) == (
        2,
        "True/Available",
    )
    assert owners(await world.get("ToyPool", "p")) == [("MachinePool", True)]
    assert await world.writes_after_restart() == []


async def test_only_the_node_of_a_server_that_has_gone_is_deleted(world):
    await running(world)
    await world.join("stranger")
    await world.edit("ToyPool", "p", {"providerIDList": []})
    assert names(await world.all(Node)) == ["a", "b", "stranger"]
    await provide(world, "b")
    assert names(await world.all(Node)) == ["b", "stranger"]
    await provide(world)
    assert names(await world.all(Node)) == ["stranger"]


async def test_a_node_that_retires_during_an_outage_goes_afterwards_unless_its_name_was_reused(world):
    await running(world)
    world.line().state = "refusing"
    await world.wait(400)
    assert await world.says(MachinePool, "p", "Available") == "Unknown/ConnectionDown"
    await provide(world)
    await world.delete(Node, "a")
    await world.join("a", "toy://other")
    world.line().state = "up"
    await world.wait(31)
    assert names(await world.all(Node)) == ["a"]


async def test_unsetting_replicas_keeps_the_count(world):
    await running(world)
    await world.edit(MachinePool, "p", {"replicas": None})
    assert (await world.get(MachinePool, "p")).spec.replicas == 2


async def test_a_deleted_pool_takes_its_providers_objects_and_then_its_nodes_along(world):
    await running(world)
    await world.edit("ToyPool", "p", finalizers=HOLD)
    await world.delete(MachinePool, "p")
    assert (deleting(await world.all("ToyPool")), len(await world.all(Node))) == (["p"], 2)
    await world.edit("ToyPool", "p", finalizers=None)
    assert [await world.all(kind) for kind in (MachinePool, "ToyConfig", Node)] == [[], [], []]


async def test_a_clusters_infrastructure_outlives_its_pools(world):
    await running(world)
    await world.edit("ToyPool", "p", finalizers=HOLD)
    await world.delete(Cluster, "c")
    await world.wait(60)
    assert (deleting(await world.all(MachinePool)), await world.all("ToyCluster") != []) == (["p"], True)
    assert deleting(await world.all("ToyControlPlane")) == []
    await world.edit("ToyPool", "p", finalizers=None)
    assert await world.all(Cluster) == []


async def test_each_server_that_has_an_object_gets_a_machine_which_goes_with_it(world):
    await running(world)
    labels = {o.PREFIX + "cluster-name": "c", o.PREFIX + "pool-name": "p"}
    await provide(world, "a", "b", infrastructureMachineKind="ToyMachine")
    for name in "ab":
        await world.create(o.toy("ToyMachine", name, {"providerID": f"toy://{name}"}, labels=labels))
        await world.status("ToyMachine", name, initialization={"provisioned": True})
    machines = await world.all(Machine)
    assert [(one.spec.version, says(one, "Available"), says(one, "UpToDate")) for one in machines] == [
        (o.VERSION, "True/Available", "True/UpToDate")
    ] * 2
    assert (await world.get(Cluster, "c")).status.workers.replicas == 2
    assert await world.writes_after_restart() == []
    await world.delete(Machine, "a")
    assert [names(await world.all(kind)) for kind in (Machine, "ToyMachine", Node)] == [["b"]] * 3
    await world.delete(MachinePool, "p")
    assert [await world.all(kind) for kind in (MachinePool, Machine, Node)] == [[], [], []]


async def in_a_topology(world, *entries, **more):
    infrastructure = {"templateRef": o.template_ref("ToyPoolTemplate", "t")}
    selector = {"machinePoolClass": {"names": ["gen*"]}}
    note = o.adding("note", template="{{ .builtin.machinePool.topologyName }}-{{ .flavor }}")
    *others, blueprint = o.class_objects(
        variables=t.FLAVORED["variables"],
        patches=[
            o.patch(kind, selector, note, name=kind) for kind in ("ToyPoolTemplate", "ToyConfigTemplate")
        ],
    )
    wire = blueprint.to_dict()
    wire["spec"]["workers"]["machinePools"] = [
        o.worker_class(infrastructure=infrastructure, failureDomains=["z"])
    ]
    workers = {"machinePools": list(entries), **more}
    objects = [o.template("ToyPoolTemplate", "t"), *others, ClusterClass.from_dict(wire)]
    await t.start(world, *objects, o.topology_cluster(workers=workers))


async def test_a_topology_makes_a_pool_patches_its_objects_in_place_and_removes_it(world):
    await in_a_topology(world, o.entry("w", replicas=3), machineDeployments=[o.entry("w")])
    assert await t.reconciled(world) == "True/ReconcileSucceeded"
    [pool], [servers] = await world.all(MachinePool), await world.all("ToyPool")
    assert (pool.spec.replicas, pool.spec.failure_domains, servers["spec"]["note"]) == (3, ["z"], "w-small")
    assert sorted(owners(servers)) == [("Cluster", False), ("MachinePool", True)]
    assert [
        one["spec"]["template"]["spec"].get("note") for one in await t.copies(world, "ToyConfigTemplate")
    ] == [None]
    assert await world.writes_after_restart() == []

    entry = {"name": "w", "class": "general", "variables": {"overrides": t.LARGE["variables"]}}
    await t.change(world, workers={"machinePools": [entry]})
    [changed], [pool] = await world.all("ToyPool"), await world.all(MachinePool)
    assert (changed.metadata.uid, changed["spec"]["note"], pool.spec.replicas) == (
        servers.metadata.uid,
        "w-large",
        3,
    )

    await t.change(world, workers={"machinePools": None})
    assert [len(await world.all(kind)) for kind in (MachinePool, "ToyPool", MachineDeployment)] == [0, 0, 1]


async def test_pools_are_upgraded_in_turn_each_until_its_kubelets_have_followed(world):
    async def pools():
        found = await world.all(MachinePool)
        return {one.metadata.labels[t.OF_TOPOLOGY + "pool-name"]: one.spec.template.spec for one in found}

    deferred = {"annotations": {t.OF_TOPOLOGY + "defer-upgrade": ""}}
    await in_a_topology(world, o.entry("a"), o.entry("b"), o.entry("c", metadata=deferred))
    await provide(world, "n", name=(await pools())["a"].infrastructure_ref.name)
    await world.join("n")
    await t.change(world, version=t.NEXT)
    assert [one.version for one in (await pools()).values()] == [t.NEXT, o.VERSION, o.VERSION]
    await world.status(Node, "n", nodeInfo={"kubeletVersion": f"{t.NEXT}-eks-1"})
    assert [one.version for one in (await pools()).values()] == [t.NEXT, t.NEXT, o.VERSION]
    assert await t.reconciled(world) == "False/MachinePoolsUpgradeDeferred"


async def test_a_pool_that_cannot_be_created_leaves_no_objects_behind(world):
    def refuse(call):
        if call.is_write and call.resource.startswith("machinepools"):
            raise ForbiddenError("not now")

    with world.cluster.intercept(refuse):
        await in_a_topology(world, o.entry("w"))
        assert await world.all("ToyPool") == []
    await world.wait(5)
    assert [len(await world.all(kind)) for kind in (MachinePool, "ToyPool", "ToyConfig")] == [1, 1, 1]


async def test_a_topology_follows_an_edit_to_a_template_at_once(world):
    await in_a_topology(world, o.entry("w"))
    await world.edit("ToyPoolTemplate", "t", {"template": {"spec": {"flavor": "huge"}}})
    assert [one["spec"]["flavor"] for one in await world.all("ToyPool")] == ["huge"]
