import pytest

from reconcilekit import ForbiddenError
from reconcilekit.controllers.machine import topology
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachineSet,
)
from tests.controllers.machine.objects import (
    PREFIX,
    adding,
    class_objects,
    deployment,
    entry,
    machine_set,
    open_crd,
    patch,
    template,
    template_ref,
    topology_cluster,
    with_workers,
    worker_class,
)
from tests.controllers.machine.topologies import (
    CHECKED,
    FLAVORED,
    LARGE,
    MACHINES,
    NEXT,
    OWNED,
    change,
    copies,
    reconciled,
    start,
    workers,
)
from tests.controllers.machine.world import deleting, names


async def test_our_fields_are_restored_and_removed_while_others_stay(world):
    await start(world, *class_objects(), topology_cluster(entry("w", replicas=2, minReadySeconds=5)))
    [name], made = names(await world.all("ToyCluster")), (await workers(world))["w"].metadata.name
    await world.edit("ToyCluster", name, {"flavor": "theirs", "region": "theirs"})
    assert (await world.get("ToyCluster", name))["spec"] == {"flavor": "small", "region": "theirs"}
    await change(world, **with_workers({"name": "w", "class": "general"}))
    spec = (await world.get(MachineDeployment, made)).spec
    assert (spec.replicas, spec.template.spec.min_ready_seconds) == (2, None)
    await world.edit(MachineDeployment, made, {"replicas": 3})
    assert (await world.get(MachineDeployment, made)).spec.replicas == 3
    assert "TopologyUpdate" in await world.events("c")


async def test_the_topologys_health_check_replaces_or_disables_the_classs(world):
    await start(world, *class_objects(CHECKED, [worker_class(**CHECKED)]), topology_cluster(entry("w")))
    await change(
        world,
        **with_workers(entry("w", healthCheck={"remediation": {"triggerIf": {"unhealthyInRange": "[1-2]"}}})),
    )
    [check] = await world.all(MachineHealthCheck)
    assert (
        check.spec.checks.node_startup_timeout_seconds,
        check.spec.remediation.trigger_if.unhealthy_in_range,
    ) == (600, "[1-2]")
    await change(world, **with_workers(entry("w", healthCheck={"enabled": False})))
    assert await world.all(MachineHealthCheck) == []
    assert "TopologyDelete" in await world.events("c")


async def test_a_changed_template_is_rotated_and_the_former_copy_goes_with_its_last_user(world):
    await start(world, *class_objects(MACHINES, **FLAVORED), topology_cluster(entry("w")))
    await world.wait(15)
    before, bootstrap = names(await copies(world)), names(await copies(world, "ToyConfigTemplate"))
    await world.edit("ToyMachineTemplate", "t", labels={"new": "1"})
    await world.edit(Cluster, "c", labels={"nudge": "1"})
    assert names(one for one in await copies(world) if "new" in one.metadata.labels) == before

    [old] = names(await world.all(Machine))
    await world.edit("ToyMachine", old, finalizers=["example.com/hold"])
    await change(world, **LARGE)
    assert sorted(one.get("spec", "template", "spec", "flavor") for one in await copies(world)) == [
        "large",
        "large",
        "small",
    ]
    await world.edit("ToyMachine", old, finalizers=None)
    assert len({*names(await copies(world))} - {*before}) == len(await copies(world)) == 2
    assert [one["spec"]["flavor"] for one in await world.all("ToyMachine")] == ["large"]
    assert names(await copies(world, "ToyConfigTemplate")) == bootstrap


async def test_a_template_that_names_itself_is_not_rotated_for_ever(world):
    naming = adding("own", variable="builtin.machineDeployment.infrastructureRef.name")
    patches = [
        *FLAVORED["patches"],
        patch("ToyMachineTemplate", {"machineDeploymentClass": {"names": ["gen*"]}}, naming, name="q"),
    ]
    await start(world, *class_objects(**FLAVORED | {"patches": patches}), topology_cluster(entry("w")))
    await change(world, **LARGE)
    await world.wait(15)
    [copy] = await copies(world)
    assert copy["spec"]["template"]["spec"] == {"flavor": "large", "own": copy.metadata.name}


async def test_a_bootstrap_template_may_change_its_kind(world):
    await start(
        world, *class_objects(), template("ToyFixTemplate", "t"), topology_cluster(entry("w", replicas=0))
    )
    other = worker_class(bootstrap={"templateRef": template_ref("ToyFixTemplate", "t")})
    await world.edit(ClusterClass, "k", with_workers(other))
    assert (await workers(world))["w"].spec.template.spec.bootstrap.config_ref.kind == "ToyFixTemplate"
    assert await copies(world, "ToyConfigTemplate") == []


async def test_removed_workers_take_their_things_along_and_hold_up_nothing(world):
    await start(
        world, *class_objects(workers=[worker_class(**CHECKED)]), topology_cluster(entry("w")), deployment(0)
    )
    await world.wait(15)
    finalizers = [
        one.metadata.finalizers for kind in (MachineDeployment, MachineSet) for one in await world.all(kind)
    ]
    assert [any("topology" in name for name in each) for each in finalizers] == [True, False, True, False]
    await world.delete(MachineDeployment, "d")
    await world.edit("ToyMachine", *names(await world.all(Machine)), finalizers=["example.com/hold"])
    await change(world, version=NEXT, **with_workers())
    assert (len(deleting(await world.all(MachineDeployment))), await reconciled(world)) == (
        1,
        "True/ReconcileSucceeded",
    )
    assert (
        await copies(world)
        == await copies(world, "ToyConfigTemplate")
        == await world.all(MachineHealthCheck)
        == []
    )
    assert names(await world.all("ToyMachineTemplate")) == ["t"]


@pytest.mark.parametrize("workers_then", [with_workers(), with_workers(entry("w", replicas=0))])
async def test_a_cluster_that_the_cache_shows_as_it_was_costs_no_machine(world, monkeypatch, workers_then):
    await start(world, *class_objects(), topology_cluster(entry("w")))
    await world.wait(15)
    [before] = names(await world.all(Machine))
    await world.edit(
        ClusterClass,
        "k",
        {"availabilityGates": [{"conditionType": "X"}]},
        annotations={PREFIX + "paused": ""},
    )
    await change(world, **workers_then)
    flowing = await world.restart_with_late_cache(monkeypatch, "clusters")
    await change(world, **with_workers(entry("w")))
    await world.edit(ClusterClass, "k", annotations=None)
    flowing.set()
    await world.wait(15)
    assert (names(await world.all(Machine)), await reconciled(world)) == ([before], "True/ReconcileSucceeded")


async def test_removed_workers_lose_their_health_check_even_if_they_never_got_their_finalizer(world):
    def without_cleaners(manager):
        for cls in (topology.ClusterReconciler, topology.ClusterClassReconciler):
            cls(manager.client).setup_with_manager(manager)

    await world.start(extra=without_cleaners)
    await world.create(*class_objects(workers=[worker_class(**CHECKED)]), topology_cluster(entry("w")))
    assert len(await world.all(MachineHealthCheck)) == 1
    await change(world, **with_workers())
    assert await world.all(MachineHealthCheck) == []


async def test_a_class_that_moves_to_another_api_version_replaces_nothing_and_comes_to_rest(world):
    await start(world, *class_objects(), topology_cluster(entry("w")))
    await world.wait(15)
    before = names(await world.all(Machine)), names(await copies(world))
    world.cluster.install(open_crd("ToyMachineTemplate", {PREFIX + "v1beta2": "v1"}, ("v1", "v2")))
    newer = template_ref("ToyMachineTemplate", "t") | {"apiVersion": "toy.reconcilekit.dev/v2"}
    await world.edit(ClusterClass, "k", with_workers(worker_class(infrastructure={"templateRef": newer})))
    assert (names(await world.all(Machine)), names(await copies(world))) == before
    assert (await reconciled(world), await world.writes_after_restart()) == ("True/ReconcileSucceeded", [])


async def test_an_empty_endpoint_in_the_template_leaves_the_providers_alone(world):
    await start(world, *class_objects(), topology_cluster())
    [name], endpoint = names(await world.all("ToyCluster")), {"host": "api.example.com", "port": 6443}
    await world.edit("ToyCluster", name, {"controlPlaneEndpoint": endpoint, "flavor": "theirs"})
    assert (await world.get("ToyCluster", name))["spec"] == {
        "controlPlaneEndpoint": endpoint,
        "flavor": "small",
    }


async def test_a_rotation_that_is_refused_leaves_no_new_copy(world):
    def refuse(call):
        if call.verb == "apply" and call.resource.startswith("machinedeployments"):
            raise ForbiddenError("no")

    await start(world, *class_objects(**FLAVORED), topology_cluster(entry("w")))
    before = names(await copies(world))
    with world.cluster.intercept(refuse):
        await change(world, **LARGE)
        assert (names(await copies(world)), await reconciled(world)) == (before, "False/ReconcileFailed")


async def test_a_template_that_is_not_the_topologys_outlives_its_user(world):
    await start(world, *class_objects(), topology_cluster())
    await world.create(machine_set(0, metadata={"labels": OWNED}))
    assert "machineset.topology.cluster.x-k8s.io" in (await world.get(MachineSet, "s")).metadata.finalizers
    await world.delete(MachineSet, "s")
    assert (await world.all(MachineSet), names(await world.all("ToyMachineTemplate"))) == ([], ["t"])


async def test_a_copy_that_was_deleted_is_made_again(world):
    await start(world, *class_objects(), topology_cluster(entry("w")))
    [name] = names(await copies(world))
    await world.delete("ToyMachineTemplate", name)
    await world.edit(Cluster, "c", labels={"nudge": "1"})
    assert names(await copies(world)) == [name]


async def test_a_providers_default_in_a_copy_causes_no_rotation(world):
    await start(world, *class_objects(), topology_cluster(entry("w")))
    [name] = names(await copies(world))
    await world.edit("ToyMachineTemplate", name, {"template": {"spec": {"disk": "default"}}})
    await world.edit("ToyMachineTemplate", "t", labels={"new": "1"})
    await world.edit(Cluster, "c", labels={"nudge": "1"})
    assert [(one.metadata.name, "new" in one.metadata.labels) for one in await copies(world)] == [
        (name, True)
    ]
