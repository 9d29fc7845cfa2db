import re
from datetime import timedelta

import pytest

from reconcilekit import ForbiddenError
from reconcilekit.controllers.machine import mdutil
from reconcilekit.controllers.machine.api import Machine, MachineDeployment, MachineSet
from tests.controllers.machine.objects import PREFIX, deployment, machine_set, new_image, rolling, template
from tests.controllers.machine.world import deleting, names, owners, says

OF_SETS = "machinedeployment.clusters.x-k8s.io/"


async def sets(world):
    return sorted(await world.all(MachineSet), key=mdutil.revision)


async def counts(world):
    return [one.spec.replicas for one in await sets(world)]


async def running(world, replicas, **spec):
    """A deployment whose later Machines come up only by `provision`."""
    await world.start_with_cluster(provider=False)
    await world.create(deployment(replicas, **spec))
    await world.provision_all()


async def test_a_set_is_made_in_the_deployments_image(world):
    annotations = {"note": "1", "kubectl.kubernetes.io/last-applied-configuration": "{}"}
    await running(world, 2, deletion={"order": "Oldest"}, metadata={"annotations": annotations})
    [made], stored = await sets(world), await world.get(MachineDeployment, "d")
    suffix = re.fullmatch("d-([a-z0-9]{5})", made.metadata.name)[1]
    hashed = f"{mdutil.compute_hash(stored.spec.template)}-{suffix}"
    for labels in (made.metadata.labels, made.spec.selector.match_labels, made.spec.template.metadata.labels):
        assert (labels["app"], labels["machine-template-hash"]) == ("d", hashed)
    assert made.metadata.annotations == {
        "note": "1",
        OF_SETS + "revision": "1",
        OF_SETS + "desired-replicas": "2",
        OF_SETS + "max-replicas": "3",
        PREFIX + "disable-machine-create": "false",
    }
    assert (made.spec.deletion.order, owners(made), owners(stored)) == (
        "Oldest",
        [("MachineDeployment", True)],
        [("Cluster", False)],
    )
    assert (mdutil.revision(stored), stored.status.phase, says(stored, "Available")) == (
        1,
        "Running",
        "True/Available",
    )
    assert mdutil.deployment_complete(stored)
    assert mdutil.is_saturated(stored, made)


async def test_a_selected_set_is_adopted_and_reused(world):
    await world.start_with_cluster()
    await world.create(machine_set(1, "d", metadata={"labels": {"app": "d"}}))
    before = names(await world.all(Machine))
    await world.create(deployment(1))
    [adopted] = await sets(world)
    assert (adopted.metadata.labels[PREFIX + "deployment-name"], names(await world.all(Machine))) == (
        "d",
        before,
    )


async def test_a_rollout_goes_one_machine_at_a_time_and_drops_the_old_set(world):
    await running(world, 2)
    await world.edit(MachineDeployment, "d", new_image())
    assert await world.says(MachineDeployment, "d", "RollingOut") == "True/RollingOut"
    for expected in ([2, 1], [1, 2]):
        assert await counts(world) == expected
        await world.provision_all()
    assert await counts(world) == [2]
    assert await world.says(MachineDeployment, "d", "RollingOut") == "False/NotRollingOut"
    assert {"SuccessfulCreate", "SuccessfulScale", "SuccessfulDelete"} <= {*await world.events("d")}


async def test_a_rollout_is_not_stuck_behind_an_unavailable_old_machine_and_deletes_just_that(world):
    await running(world, 3, rollout=rolling(0, 1))
    *available, last = names(await world.all(Machine))
    await world.edit(Machine, last, {"readinessGates": [{"conditionType": "Never"}]})
    await world.edit(MachineDeployment, "d", new_image())
    assert await counts(world) == [2, 1]
    assert {*available} < {*names(await world.all(Machine))}


async def test_a_lowered_set_deletes_nothing_if_availability_has_fallen_meanwhile(world):
    await running(world, 1)
    [old], [old_set] = names(await world.all(Machine)), names(await sets(world))
    await world.edit(MachineDeployment, "d", new_image())
    await world.edit(MachineSet, old_set, annotations={PREFIX + "paused": ""})
    await world.provision_all()
    [new] = {*names(await world.all(Machine))} - {old}
    await world.set_node(new, Ready="False")
    await world.edit(MachineSet, old_set, annotations={PREFIX + "paused": None})
    assert (await counts(world), len(await world.all(Machine))) == ([0, 1], 2)
    await world.set_node(new)
    assert names(await world.all(Machine)) == [new]


async def test_no_set_is_made_while_a_template_is_missing(world):
    await running(world, 1)
    await world.edit(MachineDeployment, "d", new_image("later"))
    assert await counts(world) == [1]
    await world.create(template("ToyMachineTemplate", "later"))
    await world.wait(30)
    assert await counts(world) == [1, 1]


async def test_a_former_set_is_reused_and_history_is_limited(world):
    await world.start_with_cluster(history=1)
    await world.create(template("ToyMachineTemplate", "t3"), deployment(1))
    for image in ("t2", "t"):
        await world.edit(MachineDeployment, "d", new_image(image))
    _, reused = await sets(world)
    assert (mdutil.revision(reused), reused.metadata.annotations[OF_SETS + "revision-history"]) == (3, "1")
    await world.edit(MachineDeployment, "d", new_image("t3"))
    assert [mdutil.revision(one) for one in await sets(world)] == [3, 4]


async def test_rollout_after_replaces_the_machines_once_at_that_time(world):
    await world.start_with_cluster()
    after = world.cluster.clock.now().replace(microsecond=0) + timedelta(minutes=5)
    await world.create(deployment(1, rollout={"after": after.isoformat()}))
    await world.wait(290)
    assert [mdutil.revision(one) for one in await sets(world)] == [1]
    await world.wait(600)
    assert [mdutil.revision(one) for one in await sets(world)] == [2]


async def test_a_server_clock_that_is_behind_causes_no_second_rollout(world):
    class Ahead:
        def now(self):
            return world.cluster.clock.now() + timedelta(hours=1)

    await world.start_with_cluster(clock=Ahead())
    await world.create(deployment(1))
    await world.edit(
        MachineDeployment, "d", {"rollout": {"after": Ahead().now().replace(microsecond=0).isoformat()}}
    )
    assert [mdutil.revision(one) for one in await sets(world)] == [2]


async def test_a_changed_selector_costs_no_machine(world):
    await running(world, 2)
    before = names(await world.all(Machine))
    labels = {"app": "renamed"}
    await world.edit(
        MachineDeployment,
        "d",
        {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}},
    )
    assert names(await world.all(Machine)) == before


async def test_on_delete_replaces_only_what_the_user_deletes(world):
    await running(world, 3, rollout={"strategy": {"type": "OnDelete"}})
    await world.edit(MachineDeployment, "d", new_image())
    assert await counts(world) == [3, 0]
    await world.delete(Machine, names(await world.all(Machine))[0])
    assert await counts(world) == [2, 1]
    await world.edit(MachineDeployment, "d", {"replicas": 2})
    assert await counts(world) == [1, 1]
    await world.edit(MachineDeployment, "d", new_image("t"))
    flags = [one.metadata.annotations[PREFIX + "disable-machine-create"] for one in await sets(world)]
    assert flags == ["true", "false"]


async def test_a_paused_deployment_scales_but_does_not_roll_out(world):
    await running(world, 1)
    await world.edit(MachineDeployment, "d", new_image() | {"paused": True, "replicas": 2})
    assert await counts(world) == [2]


async def test_a_paused_rollout_scales_in_proportion(world):
    await running(world, 4, rollout=rolling("50%", 0))
    await world.edit(MachineDeployment, "d", new_image())
    assert await counts(world) == [4, 2]
    await world.edit(MachineDeployment, "d", {"paused": True, "replicas": 8})
    assert await counts(world) == [8, 4]
    await world.edit(MachineDeployment, "d", {"replicas": 0})
    assert await world.all(Machine) == []


async def test_a_deleting_deployment_waits_for_its_sets(world):
    await running(world, 1)
    [name] = names(await world.all(Machine))
    await world.edit("ToyMachine", name, finalizers=["example.com/hold"])
    await world.delete(MachineDeployment, "d")
    assert await world.says(MachineDeployment, "d", "ScalingDown") == "True/ScalingDown"
    assert len(deleting(await sets(world))) == 1
    await world.edit("ToyMachine", name, finalizers=None)
    assert await world.all(MachineDeployment) == []


async def test_going_back_spares_available_machines_before_the_revision_is_stored(world):
    def refuse(call):
        if call.verb == "patch" and call.resource.startswith("machinedeployments."):
            raise ForbiddenError("no")

    await world.start_with_cluster(history=1)
    await world.create(deployment(3, rollout=rolling(0, 1)))
    await world.edit(MachineDeployment, "d", new_image())
    await world.cluster.stop()
    await world.start(provider=False, history=1)
    last = names(await world.all(Machine))[-1]
    await world.edit(Machine, last, {"readinessGates": [{"conditionType": "Never"}]})
    await world.cluster.stop()
    await world.edit(MachineDeployment, "d", new_image("t"))
    with world.cluster.intercept(refuse):
        await world.start(provider=False, history=1)
    assert deleting(await world.all(Machine)) == [last]


async def test_two_lowered_sets_do_not_both_spend_the_last_spare_machine(world):
    await world.start_with_cluster(provider=False)
    labelled = {"labels": {"app": "d", PREFIX + "cluster-name": "c"}}
    await world.create(*(machine_set(1, name, metadata=labelled) for name in "ab"))
    await world.provision_all()
    old = names(await world.all(Machine))
    await world.create(deployment(2, machine={"failureDomain": "x"}, rollout=rolling(2, 0)))
    for name in "ab":
        await world.edit(MachineSet, name, annotations={PREFIX + "paused": ""})
    await world.edit(MachineDeployment, "d", annotations={PREFIX + "paused": ""})
    await world.provision_all()
    await world.edit(MachineDeployment, "d", annotations={PREFIX + "paused": None})
    assert await counts(world) == [0, 0, 2]
    await world.set_node(min({*names(await world.all(Machine))} - {*old}), Ready="False")
    await world.cluster.stop()
    for name in "ab":
        await world.edit(MachineSet, name, annotations={PREFIX + "paused": None})
    await world.start(provider=False)
    assert len({*names(await world.all(Machine))} & {*old}) == 1


@pytest.mark.parametrize(("unavailable", "goes"), [(0, 2), (1, 0)])
async def test_scaling_down_follows_the_deletion_order_only_as_far_as_availability_allows(
    world, unavailable, goes
):
    await running(world, 3, rollout=rolling(1, unavailable))
    before = names(await world.all(Machine))
    await world.edit(Machine, before[2], {"readinessGates": [{"conditionType": "Never"}]})
    await world.edit(MachineDeployment, "d", {"replicas": 2})
    assert {*before} - {*names(await world.all(Machine))} == {before[goes]}


async def test_scaling_down_takes_the_annotated_machine_whatever_that_costs(world):
    await running(world, 2)
    chosen, unavailable = names(await world.all(Machine))
    await world.edit(Machine, unavailable, {"readinessGates": [{"conditionType": "Never"}]})
    await world.edit(Machine, chosen, annotations={PREFIX + "delete-machine": ""})
    await world.edit(MachineDeployment, "d", {"replicas": 1})
    assert names(await world.all(Machine)) == [unavailable]


@pytest.mark.parametrize("rollout", [rolling(1, 1), {"strategy": {"type": "OnDelete"}}])
async def test_a_deployment_whose_template_is_missing_scales_down_and_no_further(world, rollout):
    await running(world, 3, rollout=rollout)
    await world.edit(MachineDeployment, "d", new_image("absent"))
    assert await counts(world) == [3]
    await world.edit(MachineDeployment, "d", {"replicas": 2})
    assert len(await world.all(Machine)) == 2
    await world.edit(MachineDeployment, "d", {"replicas": 4})
    assert await counts(world) == [2]


async def test_a_rollout_that_a_missing_template_cuts_short_keeps_its_available_machines(world):
    await running(world, 3)
    await world.edit(MachineDeployment, "d", new_image())
    await world.edit(MachineDeployment, "d", new_image("absent"))
    assert await counts(world) == [3, 1]
    await world.edit(MachineDeployment, "d", {"replicas": 2})
    assert [says(one, "Available") for one in await world.all(Machine)] == ["True/Available"] * 2


@pytest.mark.parametrize("rollout", [rolling(1, 0), rolling(0, 1)])
async def test_a_rollout_ends_with_one_machine_chosen_for_deletion_and_another_unready(world, rollout):
    await running(world, 3, rollout=rollout)
    old = names(await world.all(Machine))
    await world.edit(Machine, old[0], annotations={PREFIX + "delete-machine": ""})
    await world.set_node(old[2], Ready="False")
    await world.edit(MachineDeployment, "d", new_image())
    for _ in range(6):
        await world.provision_all()
        await world.wait(60)
        assert [says(one, "Available") for one in await world.all(Machine)].count("True/Available") >= 2
    assert not {*old} & {*names(await world.all(Machine))}
