"""Edits that Cluster API's webhooks would complete or refuse."""

import pytest

from reconcilekit.controllers.machine.api import Cluster, Machine, MachineDeployment, MachineSet
from tests.controllers.machine.objects import PREFIX, cluster_objects, deployment, machine_set, new_image
from tests.controllers.machine.world import names

GROUPS = pytest.mark.parametrize("group", [deployment, machine_set])


def sizes(low, high):
    prefix = PREFIX + "cluster-api-autoscaler-node-group-"
    return {prefix + "min-size": str(low), prefix + "max-size": str(high)}


def moved_to(name):
    return {"clusterName": name, "template": {"spec": {"clusterName": name}}}


@GROUPS
@pytest.mark.parametrize(
    ("before", "bounds", "after"),
    [(3, {}, 3), (0, {}, 0), (3, sizes(0, 9), 3), (3, sizes(0, 2), 2), (3, sizes(4, 9), 4)],
)
async def test_an_unset_count_stays_within_the_autoscalers_bounds(world, group, before, bounds, after):
    await world.start_with_cluster()
    kind = type(await world.create(group(before, "g")))
    former = set(names(await world.all(Machine)))
    await world.edit(kind, "g", {"replicas": None}, annotations=bounds)
    await world.wait(60)
    machines = set(names(await world.all(Machine)))
    assert (await world.get(kind, "g")).spec.replicas == len(machines) == after
    assert len(former & machines) == min(before, after)


async def test_a_count_that_is_unset_in_a_rollout_does_not_gain_the_surge(world):
    await world.start_with_cluster(provider=False)
    await world.create(deployment(2))
    await world.provision_all()
    await world.edit(MachineDeployment, "d", new_image())
    assert len(await world.all(Machine)) == 3
    await world.edit(MachineDeployment, "d", {"replicas": None})
    assert (await world.get(MachineDeployment, "d")).spec.replicas == 2


@pytest.mark.parametrize(("is_scaled_down", "count"), [(True, 1), (False, 2)])
async def test_a_deleting_machine_counts_only_if_it_was_to_be_replaced(world, is_scaled_down, count):
    await world.start_with_cluster()
    await world.create(machine_set(2))
    for name in (machines := names(await world.all(Machine))):
        await world.edit("ToyMachine", name, finalizers=["example.com/hold"])
    if is_scaled_down:
        await world.edit(MachineSet, "s", {"replicas": 1})
    else:
        await world.delete(Machine, machines[0])
    await world.edit(MachineSet, "s", {"replicas": None})
    assert (await world.get(MachineSet, "s")).spec.replicas == count


@GROUPS
@pytest.mark.parametrize("other", ["b", "missing"])
async def test_a_changed_cluster_name_is_refused_until_it_is_set_back(world, group, other):
    await world.start_with_cluster()
    kind = type(await world.create(*cluster_objects("b"), group(2, "g")))
    machines = names(await world.all(Machine))
    await world.edit(kind, "g", moved_to(other) | {"replicas": 3}, labels=None, ownerReferences=None)
    await world.wait(60)
    assert "InvalidSpec" in await world.events("g")
    assert names(await world.all(Machine)) == machines
    await world.edit(kind, "g", moved_to("c"))
    await world.wait(60)
    now = names(await world.all(Machine))
    assert (len(now), set(machines) - set(now)) == (3, set())


async def test_a_deployment_with_a_changed_cluster_name_goes_with_its_own_cluster(world):
    await world.start_with_cluster()
    await world.create(*cluster_objects("b"), deployment(2))
    await world.edit(MachineDeployment, "d", moved_to("b"))
    await world.delete(Cluster, "b")
    assert (names(await world.all(Cluster)), len(await world.all(Machine))) == (["c"], 2)
    await world.delete(Cluster, "c")
    await world.wait(60)
    assert await world.all(Cluster) == await world.all(MachineDeployment) == await world.all(Machine) == []
