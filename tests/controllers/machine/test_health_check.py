import pytest

from reconcilekit import ForbiddenError
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine import MachineHealthCheckReconciler
from reconcilekit.controllers.machine.api import Machine, MachineHealthCheck
from reconcilekit.controllers.machine.remote import ClusterCacheReconciler
from tests.controllers.machine.objects import (
    PREFIX,
    cluster_objects,
    health_check,
    machine_objects,
    template,
    template_ref,
)
from tests.controllers.machine.world import LineTracker, names, owners, says

REMEDIATE = {PREFIX + "remediate-machine": ""}
OUTSIDE = {"templateRef": template_ref("ToyFixTemplate", "fix")}


@pytest.fixture(autouse=True)
async def _three_machines(world):
    await world.start_with_cluster(provider=False)
    await world.create(*machine_objects("a"), *machine_objects("b"), *machine_objects("m"))
    await world.provision_all()


async def verdict(world, name="m"):
    machine = await world.get(Machine, name)
    return says(machine, "HealthCheckSucceeded"), says(machine, "OwnerRemediated")


HEALTHY = ("True/HealthCheckSucceeded", None)


def marked(reason):
    return f"False/{reason}", "False/WaitingForRemediation"


async def start_health_checks_first(world, checks=MachineHealthCheckReconciler):
    """As when they win the race against the Machine controller after a start."""

    def setup(manager):
        tracker = LineTracker(manager, world.line)
        for cls in (ClusterCacheReconciler, checks):
            cls(manager.client, tracker).setup_with_manager(manager)

    await world.cluster.start(setup)
    await world.wait(1)


async def test_a_machine_is_marked_after_its_timeout_and_never_deleted(world):
    await world.edit(Machine, "a", annotations={PREFIX + "skip-remediation": ""})
    await world.create(health_check())
    await world.set_node("m", Ready="False")
    await world.wait(58)
    check = await world.get(MachineHealthCheck, "h")
    assert (check.status.targets, check.status.current_healthy, check.status.remediations_allowed) == (
        ["b", "m"],
        1,
        1,
    )
    assert (owners(check), await verdict(world)) == ([("Cluster", False)], HEALTHY)
    await world.wait(4)
    assert await verdict(world) == marked("UnhealthyNode")
    events = await world.events("m")
    assert (events.count("DetectedUnhealthy"), events.count("MachineMarkedUnhealthy")) == (1, 1)
    assert await world.writes_after_restart() == []


async def test_each_cause_has_its_reason(world):
    sick = [{"type": "NodeHealthy", "status": "False", "timeoutSeconds": 10}]
    await world.create(
        health_check(checks={"unhealthyMachineConditions": sick, "nodeStartupTimeoutSeconds": 100}),
        *machine_objects("slow"),
    )
    await world.edit(Machine, "a", annotations=REMEDIATE)
    await world.set_node("b", DiskPressure="True")
    await world.delete(Node, "m")
    assert await verdict(world) == marked("NodeDeleted")
    await world.wait(50)
    await world.status("ToyMachine", "slow", conditions=[{"type": "Ready", "status": "True"}])
    await world.wait(98)
    assert await verdict(world, "slow") == (None, None)
    await world.wait(4)
    reasons = {"a": "HasRemediateAnnotation", "b": "UnhealthyMachine", "slow": "NodeStartupTimeout"}
    for name, reason in reasons.items():
        assert await verdict(world, name) == marked(reason)


@pytest.mark.parametrize("why", ["disconnected", "infrastructure not ready"])
async def test_nothing_is_judged_while(world, why):
    await world.create(health_check())
    if why == "disconnected":
        world.line().state = "refusing"
        await world.wait(60)
    else:
        await world.status("ToyCluster", "c", conditions=[{"type": "Ready", "status": "False"}])
    await world.delete(Node, "m")
    await world.wait(600)
    assert await verdict(world) == HEALTHY


@pytest.mark.parametrize(
    ("trigger", "allowed"),
    [
        ({"unhealthyLessThanOrEqualTo": "66%"}, False),
        ({"unhealthyLessThanOrEqualTo": 2}, True),
        ({"unhealthyLessThanOrEqualTo": 0, "unhealthyInRange": "[2-3]"}, True),
        ({"unhealthyInRange": "[3-3]"}, False),
    ],
)
async def test_too_many_unhealthy_or_pending_machines_stop_remediation(world, trigger, allowed):
    await world.set_node("a", Ready="False")
    await world.delete(Node, "m")
    await world.create(health_check(remediation={"triggerIf": trigger}))
    expected = "True/RemediationAllowed" if allowed else "False/TooManyUnhealthy"
    assert await world.says(MachineHealthCheck, "h", "RemediationAllowed") == expected
    assert await verdict(world) == (marked("NodeDeleted") if allowed else ("False/NodeDeleted", None))
    assert ("RemediationRestricted" in await world.events("h")) != allowed
    await world.wait(62)
    assert (await verdict(world, "a"))[0] == "False/UnhealthyNode"


async def test_outside_remediation_is_asked_for_and_withdrawn(world):
    def refuse(call):
        if call.verb == "create" and call.resource.startswith("toyfix"):
            raise ForbiddenError("no")

    await world.create(health_check(remediation=OUTSIDE))
    await world.edit(Machine, "a", annotations=REMEDIATE)
    assert await world.says(Machine, "a", "ExternallyRemediated") == "False/RemediationTemplateNotFound"
    with world.cluster.intercept(refuse):
        await world.create(template("ToyFixTemplate", "fix"))
        await world.wait(30)
        assert (
            await world.says(Machine, "a", "ExternallyRemediated") == "False/RemediationRequestCreationFailed"
        )
    await world.edit(Machine, "m", annotations=REMEDIATE)
    assert [(one.metadata.name, owners(one)) for one in await world.all("ToyFix")] == [
        (name, [("Machine", False)]) for name in "am"
    ]
    assert await world.says(Machine, "m", "ExternallyRemediated") == "False/WaitingForRemediation"
    await world.edit(Machine, "a", annotations=dict.fromkeys(REMEDIATE))
    assert (names(await world.all("ToyFix")), await verdict(world, "a")) == (["m"], HEALTHY)


async def test_two_checks_of_one_machine_do_not_fight(world):
    other = {"unhealthyNodeConditions": [{"type": "DiskPressure", "status": "True", "timeoutSeconds": 0}]}
    await world.create(health_check(), health_check("other", checks=other))
    await world.set_node("m", DiskPressure="True")
    await world.wait(2)
    assert await verdict(world) == marked("UnhealthyNode")
    await world.delete(MachineHealthCheck, "other")
    await world.set_node("m")
    assert (await verdict(world))[0] == HEALTHY[0]


async def test_a_later_node_of_the_same_name_does_not_vouch_for_a_machine(world):
    await world.delete(Node, "m")
    await world.join("m", "toy://successor")
    await world.create(health_check())
    assert await verdict(world) == marked("NodeDeleted")


async def test_a_node_that_joined_during_an_outage_has_not_timed_out(world):
    await world.create(health_check(), *machine_objects("new"))
    world.line().state = "refusing"
    await world.wait(60)
    await world.provision("new")
    await world.wait(700)
    world.line().state = "up"
    await world.wait(60)
    assert await verdict(world, "new") == HEALTHY
    assert "MachineMarkedUnhealthy" not in await world.events("new")


async def test_a_timeout_that_ends_while_probes_fail_is_judged_when_one_passes(world):
    await world.create(health_check(timeout=20))
    await world.set_node("m", Ready="False")
    world.line().state = "refusing"
    await world.wait(30)
    assert await verdict(world) == HEALTHY
    world.line().state = "up"
    await world.wait(10)
    assert await verdict(world) == marked("UnhealthyNode")


async def test_what_a_late_node_cache_shows_condemns_no_machine(world, monkeypatch):
    await world.create(health_check(), *machine_objects("new"))
    await world.set_node("m", Ready="False")
    await world.restart_with_late_cache(monkeypatch, "nodes")
    await world.set_node("m")
    await world.provision("new")
    await world.wait(62)
    assert await verdict(world) == HEALTHY
    await world.wait(600)
    assert await verdict(world, "new") == HEALTHY


async def test_a_settled_verdict_costs_the_workload_cluster_no_further_reads(world):
    await world.create(health_check(remediation={"triggerIf": {"unhealthyLessThanOrEqualTo": 0}}))
    await world.delete(Node, "m")
    world.workload.calls.clear()
    await world.edit(Machine, "a", labels={"nudge": "1"})
    assert await verdict(world) == ("False/NodeDeleted", None)
    assert [call for call in world.workload.calls if call.verb == "list"] == []


async def test_a_server_that_came_up_while_the_operator_was_down_has_not_timed_out(world):
    await world.create(health_check(), *machine_objects("new"), *machine_objects("never"))
    await world.cluster.stop()
    await world.provision("new")
    await world.wait(700)
    await start_health_checks_first(world)
    assert await verdict(world, "new") == (None, None)
    await world.cluster.stop()
    await world.start(provider=False)
    assert (await verdict(world, "new"), await verdict(world, "never")) == (
        HEALTHY,
        marked("NodeStartupTimeout"),
    )


async def test_what_a_machine_said_of_its_node_during_an_outage_is_not_held_against_it(world):
    unknown = [{"type": "NodeReady", "status": "Unknown", "timeoutSeconds": 60}]
    await world.create(health_check(checks={"unhealthyMachineConditions": unknown}))
    world.line().state = "refusing"
    await world.wait(600)
    await world.cluster.stop()
    world.line().state = "up"
    await start_health_checks_first(world)
    assert await world.says(Machine, "m", "NodeReady") == "Unknown/ConnectionDown"
    assert await verdict(world) == HEALTHY


async def test_paused_machines_and_those_of_other_clusters_are_no_targets(world):
    labels = {"pool": "a"}
    await world.edit(Machine, "a", labels=labels, annotations={PREFIX + "paused": ""})
    await world.edit(Machine, "b", labels=labels)
    await world.create(*machine_objects("other", {"clusterName": "other"}, labels=labels))
    await world.create(health_check(selector={"matchLabels": labels}))
    assert (await world.get(MachineHealthCheck, "h")).status.targets == ["b"]


async def test_a_startup_timeout_of_zero_never_ends(world):
    await world.create(health_check(checks={"nodeStartupTimeoutSeconds": 0}), *machine_objects("slow"))
    await world.wait(700)
    assert await verdict(world, "slow") == (None, None)


async def test_before_the_control_plane_is_up_only_its_own_machines_can_time_out(world):
    young = {"clusterName": "young"}
    await world.create(
        *cluster_objects("young"),
        *machine_objects("worker", young),
        *machine_objects("cp", young, labels={PREFIX + "control-plane": ""}),
        health_check(selector={"matchLabels": {PREFIX + "cluster-name": "young"}}, **young),
    )
    await world.status("ToyCluster", "young", initialization={"provisioned": True})
    await world.wait(602)
    assert (await verdict(world, "cp"), await verdict(world, "worker")) == (
        marked("NodeStartupTimeout"),
        (None, None),
    )


async def test_a_heartbeat_wakes_no_health_check(world):
    class Counting(MachineHealthCheckReconciler):
        passes = 0

        async def reconcile(self, request):
            Counting.passes += 1
            return await super().reconcile(request)

    await world.create(health_check())
    await world.cluster.stop()
    await start_health_checks_first(world, Counting)
    before, conditions = Counting.passes, (await world.get(Node, "m")).status.to_dict()["conditions"]
    beat = {"lastHeartbeatTime": "2031-01-01T00:00:00Z"}
    await world.status(Node, "m", conditions=[one | beat for one in conditions])
    assert Counting.passes == before
    await world.set_node("m", Ready="False")
    assert Counting.passes > before
