import re

import pytest

from reconcilekit import ForbiddenError
from reconcilekit.controllers.machine.api import Cluster, Machine, MachineDeployment, MachineSet
from tests.controllers.machine.objects import (
    GROUP,
    PREFIX,
    VERSION,
    deployment,
    health_check,
    machine_objects,
    machine_set,
    machine_spec,
    new_image,
    owner,
    template,
    toy,
)
from tests.controllers.machine.world import deleting, message, names, owners, says

HOOK = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test"
REMEDIATE = {PREFIX + "remediate-machine": ""}


@pytest.fixture(autouse=True)
async def _cluster(world):
    await world.start_with_cluster()


async def grow(world, kind, name, count):
    """One Machine a second, whose deletion waits for a hook. Returns their names, oldest first."""
    found = []
    for replicas in range(1, count + 1):
        await world.edit(kind, name, {"replicas": replicas})
        found += [name for name in names(await world.all(Machine)) if name not in found]
        await world.edit(Machine, found[-1], annotations={HOOK: ""})
        await world.wait(1)
    return found


async def test_a_machine_is_made_with_clones_of_its_name(world):
    await world.edit(
        "ToyMachineTemplate", "t", {"template": {"metadata": {"labels": {"own": "1", "app": "theirs"}}}}
    )
    await world.create(machine_set(1))
    [machine], [server], stored = (
        await world.all(Machine),
        await world.all("ToyMachine"),
        await world.get(MachineSet, "s"),
    )
    assert re.fullmatch("s-[a-z0-9]{5}", machine.metadata.name)
    assert machine.metadata.labels == {"app": "s", PREFIX + "cluster-name": "c", PREFIX + "set-name": "s"}
    assert (server.key, server["spec"]["flavor"], server.metadata.labels) == (
        machine.key,
        "small",
        machine.metadata.labels | {"own": "1"},
    )
    assert server.metadata.annotations == {
        PREFIX + "cloned-from-name": "t",
        PREFIX + "cloned-from-groupkind": f"ToyMachineTemplate.{GROUP}",
    }
    assert (owners(machine), owners(server)) == ([("MachineSet", True)], [("Machine", True)])
    assert owners(stored) == owners(await world.get("ToyConfigTemplate", "t")) == [("Cluster", False)]
    assert (stored.status.selector, stored.status.ready_replicas, stored.status.up_to_date_replicas) == (
        f"app=s,{PREFIX}cluster-name=c",
        1,
        0,
    )
    assert "SuccessfulCreate" in await world.events("s")


async def test_long_names_are_cut_and_hashed(world):
    await world.create(
        machine_set(
            1,
            "s" * 70,
            selector={},
            template={"spec": machine_spec("t", "Template")},
            machineNaming={"template": "{{ .cluster.name }}-{{ .machineSet.name }}{{ .random }}"},
        )
    )
    [machine] = await world.all(Machine)
    assert re.fullmatch("c-s{56}[a-z0-9]{5}", machine.metadata.name)
    assert re.fullmatch(r"hash_[\w-]{6}_z", machine.metadata.labels[PREFIX + "set-name"])


async def test_orphans_are_adopted_and_others_machines_are_not_counted(world):
    labels = {"app": "s", "tier": "a"}
    foreign = owner(await world.get("ToyControlPlane", "c"))
    await world.create(
        *machine_objects("orphan", labels=labels),
        *machine_objects("theirs", labels=labels, ownerReferences=[foreign]),
    )
    await world.create(*machine_objects("unselected", labels={"app": "s", "tier": "b"}))
    await world.create(
        machine_set(1, selector={"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["b"]}]})
    )
    assert names(await world.all(Machine, owner=await world.get(MachineSet, "s"))) == ["orphan"]
    assert len(await world.all(Machine)) == 3
    assert "SuccessfulAdopt" in await world.events("s")
    await world.edit(Machine, "unselected", labels={"tier": "a"})
    assert names(await world.all(Machine)) == ["theirs", "unselected"]


async def test_a_replacement_comes_only_after_the_old_machine_is_gone(world):
    await world.create(machine_set(0))
    [name] = await grow(world, MachineSet, "s", 1)
    await world.delete(Machine, name)
    assert names(await world.all(Machine)) == [name]
    await world.edit(Machine, name, annotations={HOOK: None})
    assert [one.metadata.name != name for one in await world.all(Machine)] == [True]


async def test_a_missing_template_blocks_only_creation(world):
    await world.create(machine_set(2))
    await world.delete("ToyMachineTemplate", "t")
    await world.edit(MachineSet, "s", {"replicas": 1})
    await world.edit(MachineSet, "s", {"replicas": 2})
    assert len(await world.all(Machine)) == 1
    assert "ToyMachineTemplate t does not exist" in message(await world.get(MachineSet, "s"), "ScalingUp")
    await world.create(template("ToyMachineTemplate", "t"))
    await world.wait(30)
    assert len(await world.all(Machine)) == 2


async def test_clones_that_a_crash_left_without_a_machine_are_deleted(world):
    stored = await world.create(machine_set(0))
    labels = {PREFIX + "set-name": "s"}
    await world.create(
        toy("ToyConfig", "left", labels=labels, ownerReferences=[owner(stored, False)]),
        toy("ToyConfig", "theirs", labels=labels),
    )
    await world.writes_after_restart()
    assert names(await world.all("ToyConfig")) == ["theirs"]


async def test_a_machine_that_keeps_being_refused_causes_no_hot_loop(world):
    def refuse(call):
        if call.verb == "apply" and call.resource.startswith("machines."):
            raise ForbiddenError("no")

    with world.cluster.intercept(refuse):
        await world.create(machine_set(1))
        await world.wait(60)
        assert len([call for call in world.cluster.calls if call.status == 403]) < 20
        assert await world.all("ToyMachine") == await world.all("ToyConfig") == []


async def test_in_place_fields_flow_and_are_removed_again_even_across_a_restart(world):
    in_place = {
        "minReadySeconds": 1,
        "readinessGates": [{"conditionType": "Ready2"}],
        "taints": [{"key": "k", "effect": "NoSchedule", "propagation": "Always"}],
        "deletion": {"nodeDrainTimeoutSeconds": 5},
    }
    await world.create(deployment(1))
    [name] = names(await world.all(Machine))
    await world.edit(Machine, name, labels={"theirs": "1"})
    await world.edit(
        MachineDeployment,
        "d",
        {"template": {"metadata": {"labels": {"l": "1"}, "annotations": {"a": "1"}}, "spec": in_place}},
    )
    for kind in (Machine, "ToyMachine", "ToyConfig"):
        metadata = (await world.get(kind, name)).metadata
        assert (metadata.labels["l"], metadata.annotations["a"]) == ("1", "1")
    spec = (await world.get(Machine, name)).spec.to_dict()
    assert {key: spec[key] for key in in_place} == in_place | {
        "deletion": {"nodeDrainTimeoutSeconds": 5, "nodeDeletionTimeoutSeconds": 10}
    }
    assert await world.writes_after_restart() == []

    await world.cluster.stop()
    await world.edit(
        MachineDeployment,
        "d",
        {
            "template": {
                "metadata": {"labels": {"l": None}, "annotations": None},
                "spec": dict.fromkeys(in_place),
            }
        },
    )
    await world.start()
    for kind in ("ToyMachine", "ToyConfig", Machine):
        stored = await world.get(kind, name)
        assert not {"l", "a"} & {*stored.metadata.labels, *stored.metadata.annotations}
    assert stored.metadata.labels["theirs"] == "1"
    assert (stored.spec.to_dict().keys() & in_place, stored.spec.deletion.to_dict()) == (
        {"deletion"},
        {"nodeDeletionTimeoutSeconds": 10},
    )


@pytest.mark.parametrize("whole", [False, True])
async def test_timeouts_reach_a_deleting_machine_but_a_removed_hook_does_not_return(world, whole):
    await world.create(deployment(1))
    await world.edit(MachineDeployment, "d", {"template": {"metadata": {"annotations": {HOOK: ""}}}})
    [name] = names(await world.all(Machine))
    await world.edit("ToyMachine", name, finalizers=["example.com/hold"])
    await world.delete(*((MachineDeployment, "d") if whole else (Machine, name)))
    await world.edit(Machine, name, annotations={HOOK: None})
    await world.edit(
        MachineDeployment, "d", {"template": {"spec": {"deletion": {"nodeDrainTimeoutSeconds": 5}}}}
    )
    machine = await world.get(Machine, name)
    assert (machine.spec.deletion.node_drain_timeout_seconds, machine.metadata.annotations) == (5, {})


@pytest.mark.parametrize("order", ["Oldest", "Newest", "Random"])
async def test_surplus_goes_in_order(world, order):
    await world.create(machine_set(0, deletion={"order": order}))
    oldest, going, annotated, sick, newest = await grow(world, MachineSet, "s", 5)
    await world.delete(Machine, going)
    await world.edit(Machine, annotated, annotations={PREFIX + "delete-machine": ""})
    await world.set_node(sick, Ready="False")
    expected = [
        going,
        annotated,
        sick,
        {"Oldest": oldest, "Newest": newest, "Random": min(oldest, newest)}[order],
    ]
    for count in range(1, 5):
        await world.edit(MachineSet, "s", {"replicas": 5 - count})
        assert deleting(await world.all(Machine)) == sorted(expected[:count])


@pytest.mark.parametrize(
    ("version", "reported", "check"),
    [
        (VERSION, {}, "ControlPlaneIsStable"),
        (VERSION, {"versions": [{"version": "v1.32.0"}, {"version": VERSION}]}, "ControlPlaneIsStable"),
        ("v1.34.0", {"version": VERSION}, "KubernetesVersionSkew"),
        ("v1.29.0", {"version": VERSION}, "KubernetesVersionSkew"),
    ],
)
async def test_a_preflight_check_holds_creation_until_it_is_skipped(world, version, reported, check):
    await world.cluster.stop()
    await world.start(provider=False)
    await world.status("ToyControlPlane", "c", **({"version": None} | reported))
    await world.create(machine_set(1, machine={"version": version}))
    assert check in message(await world.get(MachineSet, "s"), "ScalingUp")
    assert await world.all(Machine) == []
    await world.edit(
        MachineSet, "s", annotations={"machineset.cluster.x-k8s.io/skip-preflight-checks": f"Other, {check}"}
    )
    assert len(await world.all(Machine)) == 1


async def test_kubeadm_needs_the_control_planes_minor(world):
    kubeadm = {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfigTemplate", "name": "k"}
    await world.create(machine_set(1, machine={"version": "v1.32.0", "bootstrap": {"configRef": kubeadm}}))
    assert "KubeadmVersionSkew" in message(await world.get(MachineSet, "s"), "ScalingUp")


async def test_preflight_also_defers_remediation_and_is_tried_again(world):
    await world.create(machine_set(1), health_check())
    [name] = names(await world.all(Machine))
    await world.edit("ToyControlPlane", "c", {"version": "v1.37.0"})
    await world.edit(Machine, name, annotations=REMEDIATE)
    assert await world.says(Machine, name, "OwnerRemediated") == "False/RemediationDeferred"
    await world.edit("ToyControlPlane", "c", {"version": VERSION})
    await world.wait(15)
    assert await world.get(Machine, name) is None


async def test_remediation_is_limited_and_goes_to_the_annotated_and_then_the_newest(world):
    await world.create(deployment(0, remediation={"maxInFlight": 0}), health_check(timeout=0))
    annotated, recovering, older, newer = await grow(world, MachineDeployment, "d", 4)
    await world.edit(Machine, annotated, annotations=REMEDIATE)
    for name in (recovering, older, newer):
        await world.set_node(name, Ready="False")
    await world.wait(2)
    await world.edit(MachineDeployment, "d", {"remediation": {"maxInFlight": "30%"}})
    assert deleting(await world.all(Machine)) == sorted([annotated, newer])
    assert await world.says(Machine, newer, "OwnerRemediated") == "False/MachineDeleting"
    assert await world.says(Machine, older, "OwnerRemediated") == "False/RemediationDeferred"
    assert await world.says(Cluster, "c", "Remediating") == "True/Remediating"
    await world.set_node(recovering)
    assert await world.says(Machine, recovering, "OwnerRemediated") is None
    await world.edit(Machine, newer, annotations={HOOK: None})
    assert deleting(await world.all(Machine)) == sorted([annotated, older])


async def test_a_former_revision_does_not_remediate(world):
    await world.create(deployment(1, rollout={"strategy": {"type": "OnDelete"}}), health_check())
    [name] = names(await world.all(Machine))
    await world.edit(MachineDeployment, "d", new_image())
    await world.edit(Machine, name, annotations=REMEDIATE)
    assert await world.says(Machine, name, "OwnerRemediated") == "False/CannotBeRemediated"


@pytest.mark.parametrize("build", [machine_set, deployment])
async def test_deleting_with_the_orphan_finalizer_deletes_no_children(world, build):
    created = await world.create(build(1, metadata={"finalizers": ["orphan"]}))
    await world.delete(type(created), created.metadata.name)
    assert (await world.get(type(created), created.metadata.name)).metadata.finalizers == ["orphan"]
    assert [says(one, "Deleting") for one in await world.all(Machine)] == ["False/NotDeleting"]


@pytest.mark.parametrize(("build", "child"), [(machine_set, Machine), (deployment, MachineSet)])
async def test_a_late_cache_does_not_cost_the_children_that_were_orphaned(world, monkeypatch, build, child):
    created = await world.create(build(1, metadata={"finalizers": ["orphan"]}))
    [name] = names(await world.all(child))
    flowing = await world.restart_with_late_cache(monkeypatch, f"{child.__name__.lower()}s")
    await world.edit(Cluster, "c", {"paused": True})
    await world.delete(type(created), created.metadata.name)
    # What the garbage collector does.
    await world.edit(child, name, ownerReferences=None)
    held = (await world.get(type(created), created.metadata.name)).metadata.finalizers
    await world.edit(
        type(created), created.metadata.name, finalizers=[one for one in held if one != "orphan"]
    )
    await world.edit(Cluster, "c", {"paused": None})
    flowing.set()
    await world.wait(1)
    assert await world.all(type(created)) == []
    assert [says(one, "Deleting") for one in await world.all(child)] == ["False/NotDeleting"]


async def test_a_deleting_set_waits_for_its_machines_and_adopts_no_more(world):
    await world.create(machine_set(0))
    [own] = await grow(world, MachineSet, "s", 1)
    await world.delete(MachineSet, "s")
    await world.create(*machine_objects("orphan", labels={"app": "s"}))
    assert (await world.says(MachineSet, "s", "Deleting"), deleting(await world.all(Machine))) == (
        "True/Deleting",
        [own],
    )
    await world.edit(Machine, own, annotations={HOOK: None})
    assert (await world.all(MachineSet), names(await world.all(Machine))) == ([], ["orphan"])


async def test_all_preflight_checks_can_be_skipped_at_once(world):
    skipping = {"annotations": {"machineset.cluster.x-k8s.io/skip-preflight-checks": "All"}}
    await world.create(machine_set(1, machine={"version": "v1.20.0"}, metadata=skipping))
    assert len(await world.all(Machine)) == 1


async def test_a_set_that_is_told_to_create_nothing_says_so(world):
    await world.create(machine_set(1, metadata={"annotations": {PREFIX + "disable-machine-create": "true"}}))
    stored = await world.get(MachineSet, "s")
    assert "disable-machine-create" in message(stored, "ScalingUp")
    assert (await world.all(Machine), stored.status.replicas, says(stored, "MachinesReady")) == (
        [],
        0,
        "True/NoReplicas",
    )


@pytest.mark.parametrize(("late", "replicas"), [("machines", 3), ("machines", 1), ("machinesets", 2)])
async def test_a_set_creates_and_deletes_by_the_server_and_not_by_its_cache(
    world, monkeypatch, late, replicas
):
    """In each case, the server has the wanted count already, and only the cache says otherwise."""
    created = await world.create(machine_set(2))
    flowing = await world.restart_with_late_cache(monkeypatch, late)
    if replicas == 3:
        await world.create(
            *machine_objects(
                labels={"app": "s", PREFIX + "cluster-name": "c"}, ownerReferences=[owner(created)]
            )
        )
        await world.edit(MachineSet, "s", {"replicas": 3})
    elif replicas == 1:
        last = names(await world.all(Machine))[-1]
        await world.edit(Machine, last, finalizers=None)
        await world.delete(Machine, last)
        await world.edit(MachineSet, "s", {"replicas": 1})
    else:
        await world.edit(MachineSet, "s", {"replicas": 1})
        await world.delete(Machine, names(await world.all(Machine))[-1])
    wanted = replicas if late == "machines" else 1
    before = names(await world.all(Machine))
    assert (len(before), deleting(await world.all(Machine))) == (wanted, [])
    flowing.set()
    await world.wait(60)
    assert names(await world.all(Machine)) == before
