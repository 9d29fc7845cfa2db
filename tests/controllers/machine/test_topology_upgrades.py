import pytest

from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import (
    Cluster,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachineSet,
)
from tests.controllers.machine.objects import VERSION, class_objects, entry, topology_cluster, with_workers
from tests.controllers.machine.topologies import (
    CHECKED,
    FLAVORED,
    LARGE,
    NEXT,
    OF_TOPOLOGY,
    change,
    copies,
    plane_reports,
    reconciled,
    start,
    versions,
    workers,
)
from tests.controllers.machine.world import message, names


async def manual(world, *entries, **class_spec):
    """A running cluster whose control plane and Machines move only when told to."""
    await start(world, *class_objects(**class_spec), topology_cluster(*entries), provider=False)
    await world.status(
        "ToyCluster", *names(await world.all("ToyCluster")), initialization={"provisioned": True}
    )
    await world.status(
        "ToyControlPlane",
        *names(await world.all("ToyControlPlane")),
        initialization={"controlPlaneInitialized": True},
    )
    await plane_reports(world)
    await world.provision_all()


async def test_the_control_plane_upgrades_first_and_then_the_workers_in_turn_rolling_once(world):
    await manual(world, entry("a"), entry("b"), **FLAVORED)
    await change(world, version=NEXT, **LARGE, **with_workers(entry("a"), entry("b", **CHECKED), entry("c")))
    assert (await versions(world), await reconciled(world)) == (
        [NEXT, VERSION, VERSION],
        "False/ClusterUpgrading",
    )
    assert (len(await copies(world)), len(await world.all(MachineHealthCheck))) == (2, 1)
    assert await world.says(Cluster, "c", "Available") == "True/Available"
    await plane_reports(world)
    assert await versions(world) == [NEXT, NEXT, VERSION, NEXT]
    await change(world, version="v1.34.1")
    await change(world, version=NEXT)
    await world.provision_all()
    assert await versions(world) == [NEXT] * 4
    await world.provision_all()
    assert (await reconciled(world), (await world.get(Cluster, "c")).metadata.annotations) == (
        "True/ReconcileSucceeded",
        {},
    )
    assert [
        one.metadata.annotations["machinedeployment.clusters.x-k8s.io/revision"]
        for one in await world.all(MachineSet)
    ] == ["2", "2", "1"]


async def test_a_provisioning_control_plane_waits_and_gets_no_other_change(world):
    await start(world, *class_objects(), topology_cluster(), provider=False)
    await change(world, **with_workers(entry("w")))
    await change(world, version=NEXT, controlPlane={"replicas": 3})
    [plane] = await world.all("ToyControlPlane")
    assert (await versions(world), plane.get("spec", "replicas")) == ([VERSION, VERSION], None)


async def test_annotations_defer_hold_and_widen_an_upgrade(world):
    def annotated(name, key):
        return entry(name, metadata={"annotations": {OF_TOPOLOGY + key: ""}})

    await manual(
        world,
        annotated("a", "defer-upgrade"),
        entry("b"),
        entry("c"),
        annotated("d", "hold-upgrade-sequence"),
        entry("e"),
    )
    await world.edit(
        Cluster, "c", {"topology": {"version": NEXT}}, annotations={OF_TOPOLOGY + "upgrade-concurrency": "2"}
    )
    await plane_reports(world)
    assert await versions(world) == [NEXT, VERSION, NEXT, NEXT, VERSION, VERSION]
    await world.provision_all()
    assert await reconciled(world) == "False/MachineDeploymentsUpgradeDeferred"
    await world.delete(Machine, names(await world.all(Machine))[0])
    [held] = await world.all(MachineSet, labels={OF_TOPOLOGY + "deployment-name": "a"})
    assert "ControlPlaneVersionSkew" in message(held, "ScalingUp")


async def test_a_long_jump_goes_in_steps_and_workers_follow_only_when_they_must(world):
    listed = [VERSION, "v1.34.0", "v1.34.1", "v1.35.0", "v1.36.0", "v1.37.0"]
    await manual(world, entry("w"), kubernetesVersions=listed)
    await change(world, version="v1.34.7")
    assert await reconciled(world) == "False/ReconcileFailed"
    await change(world, version="v1.37.0")
    for step in ("v1.34.1", "v1.35.0", "v1.36.0"):
        assert await versions(world) == [step, VERSION]
        assert (await world.get(Cluster, "c")).metadata.annotations == {
            "topology.internal.cluster.x-k8s.io/upgrade-step": step
        }
        await plane_reports(world)
    assert await versions(world) == ["v1.36.0"] * 2
    await world.provision_all()
    assert await versions(world) == ["v1.37.0", "v1.36.0"]


@pytest.mark.parametrize(
    ("before", "after"), [("v1.34.0+rke2r1", "v1.34.0+rke2r2"), ("v1.34.0-rc.1", "v1.34.0")]
)
async def test_workers_wait_for_the_control_plane_even_if_only_a_suffix_changes(world, before, after):
    await manual(world, entry("w", replicas=0))
    await change(world, version=before)
    await plane_reports(world)
    await change(world, version=after)
    assert await versions(world) == [after, before]
    await plane_reports(world)
    assert await versions(world) == [after, after]


async def test_a_distributions_suffix_holds_up_no_upgrade(world):
    await manual(world, entry("w"))
    [plane], [node] = names(await world.all("ToyControlPlane")), names(await world.all(Node))
    await world.status("ToyControlPlane", plane, version=f"{VERSION}-eks-1")
    await world.status(Node, node, nodeInfo={"kubeletVersion": f"{VERSION}-eks-1"})
    await change(world, version=NEXT)
    assert await versions(world) == [NEXT, VERSION]


async def test_workers_count_as_upgrading_while_a_kubelet_is_behind(world):
    await manual(world, entry("w"))
    [node] = names(await world.all(Node))
    await world.status(Node, node, nodeInfo={"kubeletVersion": "v1.32.0"})
    await change(world, version=NEXT)
    assert (await versions(world), await reconciled(world)) == ([VERSION] * 2, "False/ClusterUpgrading")
    await world.status(Node, node, nodeInfo={"kubeletVersion": VERSION})
    assert await versions(world) == [NEXT, VERSION]


async def test_no_machine_is_made_for_a_control_plane_that_is_about_to_be_upgraded(world):
    await manual(world, entry("w"))
    await world.cluster.stop()
    await change(world, version=NEXT)
    await world.start(provider=False)
    await world.edit(MachineDeployment, (await workers(world))["w"].metadata.name, {"replicas": 2})
    [held] = await world.all(MachineSet)
    assert "about to be upgraded" in message(held, "ScalingUp")


async def test_an_upgrade_waits_until_every_hook_annotation_is_gone(world):
    hook = "before-upgrade.hook.cluster.cluster.x-k8s.io/"
    await start(world, *class_objects(), topology_cluster(entry("a")))
    await world.edit(Cluster, "c", annotations={hook + "backup": "", hook + "approval": ""})
    assert await reconciled(world) == "True/ReconcileSucceeded"
    await change(world, version=NEXT)
    await world.edit(Cluster, "c", annotations={hook + "approval": None})
    await world.wait(60)
    assert (await versions(world), await reconciled(world)) == ([VERSION] * 2, "False/ClusterUpgrading")
    assert f"until the removal of {hook}backup" in message(
        await world.get(Cluster, "c"), "TopologyReconciled"
    )
    await world.edit(Cluster, "c", annotations={hook + "backup": None})
    await world.wait(60)
    assert await versions(world) == [NEXT] * 2
