from datetime import timedelta

import pytest

from reconcilekit import ForbiddenError, MergePatch
from reconcilekit.api.apps.v1 import DaemonSet
from reconcilekit.api.core.v1 import Node, PersistentVolume, Pod
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.api.storage.v1 import VolumeAttachment
from reconcilekit.controllers.machine.api import Cluster, Machine, MachineDrainRule
from tests.controllers.machine.objects import (
    PREFIX,
    cluster_objects,
    machine_objects,
    machine_spec,
    make,
    owner,
    pod,
)
from tests.controllers.machine.world import deleting, message, names
from tests.testing.memory.built_in_bodies import SET

PRE_DRAIN = "pre-drain.delete.hook.machine.cluster.x-k8s.io/a"
PRE_TERMINATE = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/a"
HOLD = ["example.com/hold"]


@pytest.fixture(autouse=True)
async def _running_machine(world):
    await world.start_with_cluster(provider=False)
    await world.create(*machine_objects(labels={"pool": "a"}))
    await world.provision("m")


async def run_pods(world, *pods):
    for one in pods:
        await world.workload.client.create(one)
        await world.status(Pod, one.metadata.name, phase="Running")


async def end_pods(world, *pods):
    for name in pods:
        await world.delete(Pod, name, grace_period=timedelta(0))
    await world.wait(20)


async def step(world):
    machine = await world.get(Machine, "m")
    return machine and (await world.says(Machine, "m", "Deleting")).removeprefix("True/")


async def test_deletion_takes_its_steps_in_order(world):
    await run_pods(world, pod("p"), pod("elsewhere", "other"))
    await world.status(Node, "m", volumesAttached=[{"name": "v", "devicePath": ""}])
    await world.edit(Machine, "m", annotations={PRE_DRAIN: "", PRE_TERMINATE: ""})
    for kind in ("ToyMachine", "ToyConfig"):
        await world.edit(kind, "m", finalizers=HOLD)

    await world.delete(Machine, "m")
    assert (await step(world), (await world.get(Node, "m")).spec.unschedulable) == (
        "WaitingForPreDrainHook",
        None,
    )
    await world.edit(Machine, "m", annotations={PRE_DRAIN: None})
    assert (await step(world), (await world.get(Node, "m")).spec.unschedulable) == ("DrainingNode", True)
    assert deleting(await world.all(Pod)) == ["p"]
    await end_pods(world, "p")
    assert await step(world) == "WaitingForVolumeDetach"
    await world.status(Node, "m", volumesAttached=None)
    await run_pods(world, pod("late"))
    await world.wait(20)
    assert (await step(world), deleting(await world.all(Pod))) == ("WaitingForPreTerminateHook", [])
    assert len((await world.get(Machine, "m")).status.deletion.to_dict()) == 4
    await world.edit(Machine, "m", annotations={PRE_TERMINATE: None})
    assert (await step(world), deleting(await world.all("ToyConfig"))) == (
        "WaitingForInfrastructureDeletion",
        [],
    )
    await world.edit("ToyMachine", "m", finalizers=None)
    assert (await step(world), names(await world.all(Node))) == ("WaitingForBootstrapDeletion", ["m"])
    await world.edit("ToyConfig", "m", finalizers=None)
    assert (await step(world), await world.all(Node)) == (None, [])
    assert {"SuccessfulDrainNode", "NodeVolumesDetached"} <= {*await world.events("m")}


@pytest.mark.parametrize("why", ["cluster deleting", "control plane deleting", "last control-plane machine"])
async def test_the_node_is_left_alone(world, why):
    await run_pods(world, pod("p"))
    await world.edit(Machine, "m", annotations={PRE_DRAIN: ""})
    if why == "last control-plane machine":
        await world.edit(Machine, "m", labels={PREFIX + "control-plane": ""})
        await world.status("ToyControlPlane", "c", externalManagedControlPlane=None)
    elif why == "control plane deleting":
        await world.edit("ToyControlPlane", "c", finalizers=HOLD)
        await world.delete("ToyControlPlane", "c")
    await world.delete(*((Cluster, "c") if why == "cluster deleting" else (Machine, "m")))
    assert (await step(world), names(await world.all(Node)), deleting(await world.all(Pod))) == (
        None,
        ["m"],
        [],
    )


@pytest.mark.parametrize("has_provider", [True, False])
async def test_a_worker_is_drained_under_a_control_plane_without_machines(world, has_provider):
    await world.status("ToyControlPlane", "c", externalManagedControlPlane=None)
    if not has_provider:
        await world.edit(Cluster, "c", {"controlPlaneRef": None})
    await run_pods(world, pod("p"))
    await world.delete(Machine, "m")
    assert (await step(world), deleting(await world.all(Pod))) == ("DrainingNode", ["p"])
    await end_pods(world, "p")
    assert (await step(world), await world.all(Node)) == (None, [])


@pytest.mark.parametrize(("has_provider", "expected"), [(True, "DrainingNode"), (False, None)])
async def test_a_silent_cluster_is_awaited_unless_its_control_plane_is_gone(world, has_provider, expected):
    await world.status("ToyControlPlane", "c", externalManagedControlPlane=None)
    if not has_provider:
        await world.edit(Cluster, "c", {"controlPlaneRef": None})
    world.line().state = "refusing"
    await world.wait(120)
    await world.delete(Machine, "m")
    assert await step(world) == expected


@pytest.mark.parametrize("spelling", ["WaitCompleted", "wait-completed"])
async def test_a_pod_that_asks_to_complete_is_not_evicted(world, spelling):
    await run_pods(world, pod("p", labels={PREFIX + "drain": spelling}))
    await world.delete(Machine, "m")
    assert (await step(world), deleting(await world.all(Pod))) == ("DrainingNode", [])


async def test_a_machine_whose_cluster_name_was_edited_is_drained_in_its_own_cluster(world):
    await run_pods(world, pod("p"))
    await world.edit(Machine, "m", {"clusterName": "b"}, labels={PREFIX + "cluster-name": "b"})
    assert "InvalidSpec" in await world.events("m")
    await world.delete(Machine, "m")
    await world.wait(60)
    assert (await step(world), deleting(await world.all(Pod))) == ("DrainingNode", ["p"])


async def test_a_node_that_the_machine_never_saw_is_not_leaked(world):
    await world.status("ToyControlPlane", "c", externalManagedControlPlane=None)
    await world.create(
        *machine_objects("cp", labels={PREFIX + "control-plane": ""}), *machine_objects("early")
    )
    await world.edit("ToyMachine", "early", {"providerID": "toy://early"})
    await world.join("early")
    await world.delete(Machine, "early")
    assert names(await world.all(Node)) == ["m"]


async def test_pods_are_skipped_awaited_or_evicted_in_order(world):
    def rule(name, drain, app, **more):
        return make(
            MachineDrainRule,
            name,
            {"drain": drain, "pods": [{"selector": {"matchLabels": {"app": app}}}], **more},
        )

    daemons = await world.workload.client.create(make(DaemonSet, "ds", SET["spec"]))
    orphaned = owner(daemons) | {"name": "gone"}
    in_default = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "elsewhere"}}}
    await world.create(
        rule("a", {"behavior": "Skip"}, "last", machines=[{"selector": {"matchLabels": {"pool": "b"}}}]),
        rule("b", {"behavior": "Skip"}, "last", machines=[{"clusterSelector": {"matchLabels": {"x": "y"}}}]),
        rule("c", {"behavior": "Skip"}, "last", pods=[in_default]),
        rule(
            "d",
            {"behavior": "Drain", "order": 5},
            "last",
            machines=[{"selector": {"matchLabels": {"pool": "a"}}}],
        ),
        rule("e", {"behavior": "Skip"}, "last"),
        rule("f", {"behavior": "Drain", "order": -1}, "first"),
    )
    await run_pods(
        world,
        pod("daemon", ownerReferences=[owner(daemons)]),
        pod("stray", ownerReferences=[orphaned]),
        pod("mirror", annotations={"kubernetes.io/config.mirror": ""}),
        pod("skipped", labels={PREFIX + "drain": "skip", "app": "first"}),
        pod("job", labels={PREFIX + "drain": "wait-completed"}),
        *(pod(name, labels={"app": name}) for name in ("first", "bare", "last")),
    )
    await world.delete(Machine, "m")
    for evicted in (["first"], ["bare", "stray"], []):
        assert deleting(await world.all(Pod)) == evicted
        await end_pods(world, *evicted)
    await world.status(Pod, "job", phase="Succeeded")
    await world.wait(20)
    await end_pods(world, *deleting(await world.all(Pod)))
    assert (await step(world), names(await world.all(Pod))) == (None, ["daemon", "job", "mirror", "skipped"])
    assert not [call for call in world.workload.calls if (call.verb, call.resource) == ("delete", "pods")]


async def test_a_budget_holds_one_pod_until_a_timeout_that_survives_a_restart(world):
    await run_pods(world, pod("guarded", labels={"app": "a"}), pod("other"))
    await world.workload.client.create(
        make(PodDisruptionBudget, "b", {"minAvailable": 1, "selector": {"matchLabels": {"app": "a"}}})
    )
    await world.edit(Machine, "m", {"deletion": {"nodeDrainTimeoutSeconds": 90}})
    await world.delete(Machine, "m")
    assert "default/guarded cannot be evicted" in message(await world.get(Machine, "m"), "Deleting")
    await world.wait(50)
    await world.cluster.restart()
    await world.wait(38)
    assert (await step(world), deleting(await world.all(Pod))) == ("DrainingNode", ["other"])
    await world.wait(2)
    assert await step(world) is None


async def test_an_unreachable_node_holds_nothing_up(world):
    await run_pods(world, pod("p"))
    await world.status(Node, "m", volumesAttached=[{"name": "v", "devicePath": ""}])
    await world.set_node("m", Ready="Unknown")
    await world.delete(Machine, "m")
    assert (await world.get(Pod, "p")).metadata.deletion_grace_period_seconds == 1
    await world.wait(20)
    assert await step(world) is None


async def test_annotations_skip_the_drain_and_the_volumes(world):
    await run_pods(world, pod("p"))
    await world.status(Node, "m", volumesAttached=[{"name": "v", "devicePath": ""}])
    await world.edit(Machine, "m", annotations={"machine.cluster.x-k8s.io/exclude-node-draining": ""})
    await world.delete(Machine, "m")
    assert (await step(world), deleting(await world.all(Pod))) == ("WaitingForVolumeDetach", [])
    await world.edit(
        Machine, "m", annotations={"machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach": ""}
    )
    assert await step(world) is None


async def test_only_the_volumes_of_pods_that_leave_are_awaited(world):
    workload = world.workload.client
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "kept"}}
    await run_pods(world, pod("p", volumes=[claim], labels={PREFIX + "drain": "skip"}))
    for name in ("kept", "moved"):
        spec = {
            "claimRef": {"namespace": "default", "name": name},
            "csi": {"driver": "d", "volumeHandle": name},
        }
        await workload.create(PersistentVolume.from_dict({"metadata": {"name": name}, "spec": spec}))
        spec = {"attacher": "d", "nodeName": "m", "source": {"persistentVolumeName": name}}
        attachment = await workload.create(
            VolumeAttachment.from_dict({"metadata": {"name": name}, "spec": spec})
        )
        await workload.patch_status(attachment, MergePatch({"status": {"attached": True}}))
    await world.status(Node, "m", volumesAttached=[{"name": "kubernetes.io/csi/d^kept", "devicePath": ""}])
    await world.edit(Machine, "m", {"deletion": {"nodeVolumeDetachTimeoutSeconds": 30}})
    await world.delete(Machine, "m")
    assert message(await world.get(Machine, "m"), "Deleting") == "Still attached: moved"
    await world.wait(30)
    assert await step(world) is None


async def test_a_node_that_cannot_be_deleted_is_given_up(world):
    def refuse(call):
        if call.verb == "delete":
            raise ForbiddenError("no")

    with world.workload.intercept(refuse):
        await world.delete(Machine, "m")
        await world.wait(8)
        assert await step(world) == "DeletingNode"
        await world.wait(2)
    assert (await step(world), names(await world.all(Node))) == (None, ["m"])
    assert "FailedDeleteNode" in await world.events("m")


async def test_a_drain_is_not_skipped_for_lack_of_a_connection(world):
    world.line().state = "refusing"
    await world.wait(60)
    await world.delete(Machine, "m")
    assert await step(world) == "DrainingNode"
    world.line().state = "up"
    await world.wait(30)
    assert (await step(world), await world.all(Node)) == (None, [])


async def test_another_machines_server_is_not_deleted(world):
    await world.create(make(Machine, "copy", machine_spec("m")))
    await world.delete(Machine, "copy")
    assert (names(await world.all(Machine)), names(await world.all("ToyMachine"))) == (["m"], ["m"])


async def test_a_later_node_of_the_same_name_is_not_drained(world):
    await world.delete(Node, "m")
    await world.join("m", "toy://successor")
    await run_pods(world, pod("p"))
    await world.delete(Machine, "m")
    node = await world.get(Node, "m")
    assert (await step(world), node.spec.unschedulable, deleting(await world.all(Pod))) == (None, None, [])


@pytest.mark.parametrize("way_out", ["connection", "timeouts"])
async def test_a_node_that_may_have_joined_during_an_outage_is_waited_for(world, way_out):
    world.line().state = "refusing"
    await world.wait(60)
    await world.create(*machine_objects("new"))
    await world.provision("new")
    await world.delete(Machine, "new")
    assert await world.says(Machine, "new", "Deleting") == "True/DrainingNode"
    if way_out == "connection":
        world.line().state = "up"
    else:
        timeouts = {"nodeDrainTimeoutSeconds": 5, "nodeVolumeDetachTimeoutSeconds": 5}
        await world.edit(Machine, "new", {"deletion": timeouts})
    await world.wait(30)
    assert await world.get(Machine, "new") is None
    assert ("new" in names(await world.all(Node))) == (way_out == "timeouts")


async def test_a_paused_cluster_that_the_cache_lacks_does_not_pass_for_gone(world, monkeypatch):
    await world.restart_with_late_cache(monkeypatch, "clusters")
    *_, moved = cluster_objects("moved")
    moved.spec.paused = True
    finalizers = ["machine.cluster.x-k8s.io"]
    await world.create(moved, *machine_objects("new", {"clusterName": "moved"}, finalizers=finalizers))
    await world.delete(Machine, "new")
    assert names(await world.all("ToyMachine")) == ["m", "new"]


async def test_a_drain_that_fails_is_reported_and_keeps_the_server(world):
    def refuse(call):
        if call.resource == "pods":
            raise ForbiddenError("no")

    with world.workload.intercept(refuse):
        await world.delete(Machine, "m")
        await world.wait(60)
        assert (await step(world), names(await world.all("ToyMachine"))) == ("DrainingNode", ["m"])
    assert "FailedDrainNode" in await world.events("m")


async def test_a_server_that_is_already_going_is_not_drained(world):
    await run_pods(world, pod("p"))
    await world.edit("ToyMachine", "m", finalizers=HOLD)
    await world.delete("ToyMachine", "m")
    await world.delete(Machine, "m")
    assert (await step(world), deleting(await world.all(Pod))) == ("WaitingForInfrastructureDeletion", [])
