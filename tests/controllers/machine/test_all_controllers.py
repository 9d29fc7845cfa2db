from datetime import timedelta

import pytest

from reconcilekit import Client, ForbiddenError, Request, Result
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers import machine
from reconcilekit.controllers.machine.api import (
    Cluster,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachineSet,
)
from reconcilekit.controllers.machine.remote.fake import FakeClusterCacheTracker
from reconcilekit.testing import in_memory_cluster
from tests.controllers.machine.objects import (
    PREFIX,
    VERSION,
    class_objects,
    cluster_objects,
    core_crds,
    deployment,
    entry,
    health_check,
    machine_objects,
    machine_set,
    make,
    new_image,
    open_crd,
    open_crds,
    owner,
    ref,
    rolling,
    templates,
    topology_cluster,
    toy,
)
from tests.controllers.machine.topologies import CHECKED, MACHINES
from tests.controllers.machine.world import World, add_topology, names, says


@pytest.mark.parametrize("contract", ["v1beta2", "v1beta1"])
async def test_a_cluster_comes_up_costs_nothing_and_goes_without_a_garbage_collector(world, contract):
    world.cluster.install(*open_crds(contract))
    await world.start_with_cluster(contract=contract)
    await world.create(deployment(), machine_set(1), health_check(), *machine_objects())
    assert [says(one, "Available") for one in await world.all(Machine)] == ["True/Available"] * 4
    cluster = await world.get(Cluster, "c")
    assert says(cluster, "Available") == "True/Available"
    assert all(one.observed_generation == cluster.metadata.generation for one in cluster.status.conditions)

    assert await world.writes_after_restart() == []

    await world.delete(Cluster, "c")
    await world.wait(10)
    for kind in (
        Cluster,
        MachineDeployment,
        MachineSet,
        Machine,
        "ToyMachine",
        "ToyConfig",
        "ToyCluster",
        "ToyControlPlane",
    ):
        assert await world.all(kind) == []


async def test_an_object_waits_for_its_cluster(world):
    await world.start()
    await world.create(*templates(), deployment())
    assert (await world.get(MachineDeployment, "d")).metadata.finalizers == []
    await world.create(*cluster_objects())
    await world.wait(15)
    assert (await world.get(MachineDeployment, "d")).status.available_replicas == 2


async def test_deletion_finishes_when_the_cluster_is_gone(world):
    await world.start_with_cluster()
    await world.create(deployment())
    await world.cluster.stop()
    await world.edit(Cluster, "c", finalizers=None)
    await world.delete(Cluster, "c")
    await world.start()
    await world.delete(MachineDeployment, "d")
    assert await world.all(MachineDeployment) == await world.all("ToyMachine") == []


async def test_the_status_is_written_after_an_error_but_its_generation_stays_behind(world):
    def refuse(call):
        if call.verb == "create" and call.resource.startswith("toymachines"):
            raise ForbiddenError("over quota")

    await world.start_with_cluster()
    await world.create(machine_set(0))
    with world.cluster.intercept(refuse):
        await world.edit(MachineSet, "s", {"replicas": 1})
        stored = await world.get(MachineSet, "s")
    assert says(stored, "ScalingUp") == "True/ScalingUp"
    assert stored.status.observed_generation < stored.metadata.generation
    assert "FailedCreate" in await world.events("s")
    assert await world.all("ToyConfig") == []


@pytest.mark.parametrize("by_cluster", [True, False])
async def test_a_pause_holds_even_a_deletion_until_it_is_lifted(world, by_cluster):
    async def pause(value):
        if by_cluster:
            await world.edit(Cluster, "c", {"paused": value})
        else:
            await world.edit(Machine, "m", annotations={PREFIX + "paused": "" if value else None})

    await world.start_with_cluster()
    await world.create(*machine_objects())
    await pause(True)
    await world.delete(Machine, "m")
    assert await world.says(Machine, "m", "Paused") == "True/Paused"
    assert not (await world.get("ToyMachine", "m")).metadata.deletion_timestamp
    await pause(False)
    assert await world.all(Machine) == []


async def test_a_watch_filter_selects_objects_and_is_inherited(world):
    mine = {"labels": {PREFIX + "watch-filter": "a"}}
    await world.start(watch_filter_value="a")
    await world.create(*cluster_objects(**mine), *templates())
    await world.create(deployment(1, metadata=mine), deployment(1, "other"))
    assert (await world.get(MachineDeployment, "other")).status.to_dict() == {}
    assert (await world.get(MachineDeployment, "d")).status.available_replicas == 1
    for kind in (MachineSet, Machine, "ToyMachine"):
        assert [one.metadata.labels[PREFIX + "watch-filter"] for one in await world.all(kind)] == ["a"]


async def test_foreign_conditions_and_finalizers_stay(world):
    await world.start_with_cluster(provider=False)
    await world.create(*machine_objects(finalizers=["example.com/theirs"]))
    theirs = {
        "type": "Theirs",
        "status": "True",
        "reason": "So",
        "message": "",
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    }
    await world.status(Machine, "m", conditions=[theirs])
    await world.provision("m")
    await world.delete(Machine, "m")
    stored = await world.get(Machine, "m")
    assert (stored.metadata.finalizers, says(stored, "Theirs")) == (["example.com/theirs"], "True/So")


async def test_a_crd_may_arrive_late_and_its_highest_version_is_used(world):
    await world.start_with_cluster(provider=False)
    world.cluster.install(open_crd("Late", {}, ("v1", "v1beta1", "v2alpha1")))
    await world.create(toy("Late", "m"), *machine_objects(spec={"infrastructureRef": ref("Late", "m")}))
    await world.wait(600)
    assert await world.says(Machine, "m", "InfrastructureReady") == "Unknown/InternalError"

    labels = {PREFIX + "v1beta1": "v1beta1", PREFIX + "v1beta2": "v2alpha1_v1_v1beta1"}
    world.cluster.install(open_crd("Late", labels, ("v1", "v1beta1", "v2alpha1")))
    await world.cluster.settle()
    assert await world.says(Machine, "m", "InfrastructureReady") == "False/NotReady"
    assert [state.gvk.version for state in world.manager.cache.states() if state.gvk.kind == "Late"] == ["v1"]


async def test_a_missing_provider_object_is_awaited_and_later_an_error(world):
    await world.start_with_cluster()
    config, server, one = machine_objects()
    await world.create(config, one)
    assert await world.says(Machine, "m", "InfrastructureReady") == "False/ObjectDoesNotExist"
    await world.create(server)
    await world.wait(30)
    await world.status("ToyMachine", "m", failureReason="Broken", failureMessage="It is")
    stored = await world.get(Machine, "m")
    assert (stored.status.phase, stored.status.deprecated.v1beta1.failure_reason) == ("Running", "Broken")

    await world.delete("ToyMachine", "m")
    stored = await world.get(Machine, "m")
    assert says(stored, "InfrastructureReady") == "False/ObjectDeleted"
    assert stored.status.initialization.infrastructure_provisioned
    assert any(one.backing_off for one in world.manager.snapshot().controllers)


async def test_defaults_are_stored(world):
    await world.start_with_cluster()
    await world.create(deployment(None, selector={}, machine={"version": "1.33.0"}), health_check())
    spec = (await world.get(MachineDeployment, "d")).spec
    assert (spec.replicas, spec.template.spec.version, spec.rollout.to_dict()) == (1, VERSION, rolling(1, 0))
    assert spec.selector.match_labels == {PREFIX + "cluster-name": "c", PREFIX + "deployment-name": "d"}
    assert (await world.all(Machine))[0].spec.deletion.node_deletion_timeout_seconds == 10
    assert (await world.get(MachineHealthCheck, "h")).spec.checks.node_startup_timeout_seconds == 600


async def test_an_invalid_object_is_reported_blocks_only_itself_and_can_be_deleted(world):
    malformed = {"matchExpressions": [{"key": "a", "operator": "Near"}]}
    await world.start_with_cluster()
    await world.create(
        deployment(1, "bad", selector=malformed),
        machine_set(1, selector=malformed),
        deployment(1),
        *machine_objects(),
    )
    assert len(await world.all(Machine)) == 2
    assert "InvalidSpec" in await world.events("bad")
    assert not any(one.backing_off for one in world.manager.snapshot().controllers)
    await world.delete(MachineDeployment, "bad")
    await world.delete(MachineSet, "s")
    assert names(await world.all(MachineDeployment)) == ["d"]
    assert await world.get(MachineSet, "s") is None


async def test_a_reconciler_runs_alone_without_a_manager_and_can_be_subclassed(world):
    class Counting(machine.MachineSetReconciler):
        passes = 0

        async def reconcile(self, request):
            self.passes += 1
            return await super().reconcile(request)

    created = await world.create(make(Cluster, "c", {"paused": False}), *templates(), machine_set())
    reconciler = Counting(Client(world.cluster.transport), clock=world.cluster.clock)
    assert await reconciler.reconcile(Request(created.key)) == Result()
    assert (reconciler.passes, len(await world.all(Machine))) == (1, 2)


async def test_the_fake_tracker_makes_one_client_the_workload_cluster(world):
    def setup(manager):
        tracker = FakeClusterCacheTracker(manager.client)
        machine.MachineReconciler(manager.client, tracker, workers=1).setup_with_manager(manager)

    await world.cluster.start(setup)
    await world.create(*cluster_objects(), *machine_objects(spec={"providerID": "toy://m"}))
    await world.create(Node.from_dict({"metadata": {"name": "n"}, "spec": {"providerID": "toy://m"}}))
    assert (await world.get(Machine, "m")).status.node_ref.name == "n"


def test_settings_are_checked():
    with pytest.raises(TypeError, match="watch_filter"):
        machine.ClusterReconciler(Client(), watch_filter="a")
    with pytest.raises(ValueError, match="drain_retry"):
        machine.Timers(drain_retry=timedelta(0))
    with pytest.raises(ValueError, match="revision_history_limit"):
        machine.MachineDeploymentReconciler(Client(), revision_history_limit=-1)


async def test_a_large_group_is_not_gone_over_for_each_change_of_a_machine(world):
    await world.start_with_cluster(provider=False)
    await world.create(deployment(20), health_check())
    await world.wait(1)
    world.cluster.calls.clear()
    for one in await world.all(Machine):
        await world.edit(Machine, one.metadata.name, annotations={PREFIX + "remediate-machine": ""})
    assert world.cluster.writes == []
    await world.wait(0.1)
    assert "MachineMarkedUnhealthy" in await world.events(one.metadata.name)


async def test_a_paused_cluster_has_every_member_say_so_and_do_nothing(world):
    await world.start_with_cluster()
    await world.create(deployment(1), health_check())
    await world.edit(Cluster, "c", {"paused": True})
    await world.edit(MachineDeployment, "d", {"replicas": 2})
    await world.edit(
        Machine, *names(await world.all(Machine)), annotations={PREFIX + "remediate-machine": ""}
    )
    kinds = Cluster, MachineDeployment, MachineSet, Machine, MachineHealthCheck
    assert [says(one, "Paused") for kind in kinds for one in await world.all(kind)] == ["True/Paused"] * 5
    assert [says(one, "OwnerRemediated") for one in await world.all(Machine)] == [None]


@pytest.mark.parametrize("plural", ["machines", "machinesets"])
async def test_a_late_cache_yields_no_surplus_creation_or_deletion(world, monkeypatch, plural):
    await world.start_with_cluster(provider=False)
    await world.create(deployment(1))
    flowing = await world.restart_with_late_cache(monkeypatch, plural)
    world.cluster.calls.clear()
    for replicas in (3, 2):
        await world.edit(MachineDeployment, "d", {"replicas": replicas})
        await world.edit(MachineDeployment, "d", annotations={"nudge": str(replicas)})
        flowing.set()
        await world.wait(5)
        flowing.clear()
    made = [
        call
        for call in world.cluster.writes
        if call.verb == "create" and call.resource.startswith("toymachines")
    ]
    deleted = [
        call
        for call in world.cluster.writes
        if call.verb == "delete" and call.resource.startswith("machines.")
    ]
    assert (len(made), len(deleted), len(await world.all(Machine)), len(await world.all(MachineSet))) == (
        2,
        1,
        2,
        1,
    )


async def test_a_rollout_with_no_surge_and_no_unavailability_is_tolerated(world):
    await world.start_with_cluster()
    await world.create(deployment(rollout=rolling(0, 0)))
    await world.edit(MachineDeployment, "d", new_image())
    servers = await world.all("ToyMachine")
    assert [one.metadata.annotations[PREFIX + "cloned-from-name"] for one in servers] == ["t2"] * 2
    assert "InvalidSpec" not in await world.events("d")


async def test_a_child_without_a_controller_is_mapped_to_the_groups_that_select_it(world):
    await world.create(machine_set(), machine_set(name="other"), deployment(name="s"))
    sets, deployments = (
        machine.MachineSetReconciler(world.client),
        machine.MachineDeploymentReconciler(world.client),
    )
    free = {"labels": {"app": "s"}}
    held = free | {"ownerReferences": [owner(await world.get(MachineSet, "other"))]}
    for metadata, expected in ((free, [Request(machine_set().key)]), (held, [])):
        assert await sets.machine_to_machine_sets(machine_objects(**metadata)[-1]) == expected
        assert await deployments.machine_set_to_deployments(machine_set(metadata=metadata)) == expected


async def test_the_garbage_collector_finds_all_that_a_deleted_cluster_leaves():
    async with (
        in_memory_cluster(kinds=[*core_crds(), *open_crds()], garbage_collection=True) as management,
        in_memory_cluster(name="workload", clock=management.clock) as workload,
    ):
        world = World(management, workload)
        await world.start(extra=add_topology)
        await world.create(
            *class_objects(MACHINES | CHECKED), topology_cluster(entry("w", **CHECKED)), health_check()
        )
        assert len(await world.all(MachineHealthCheck)) == 3
        await world.delete(Cluster, "c")
        await world.wait(30)
        assert await world.all(Cluster) == await world.all(MachineHealthCheck) == []
        assert (
            names(await world.all("ToyMachineTemplate"))
            == names(await world.all("ToyConfigTemplate"))
            == ["t"]
        )
