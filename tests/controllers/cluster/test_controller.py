import asyncio
from datetime import timedelta

import pytest

from reconcilekit import Client, ConflictError, ForbiddenError, LeaderElection, MergePatch, ObjectKey, Request
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import Namespace
from reconcilekit.controllers.cluster import (
    NOT_READY_TAINT_TEMPLATE_FOR_SCHED,
    ClusterResourceBinding,
    Controller,
    NoExecuteTaintManager,
    ResourceBinding,
    Work,
    index_field,
)
from tests.controllers.cluster import karmada as k

SPACE = "karmada-es-a"
DENIED = ForbiddenError("no")

pytestmark = pytest.mark.cluster(kinds=k.kinds(), garbage_collection=False)


def writes(cluster):
    return [str(call) for call in cluster.writes if call.resource != "events"]


async def test_a_cluster_gets_the_finalizer_first_then_a_namespace_and_then_costs_nothing(
    cluster, fleet, start, wait
):
    await fleet.join("a", "Push")
    await start(k.both)
    assert writes(cluster) == ["patch clusters a", f"create namespaces {SPACE}"]
    assert (await fleet.get("a")).metadata.finalizers == ["karmada.io/cluster-controller"]
    assert (await cluster.client.get(Namespace, SPACE)).metadata.labels["karmada.io/system"] == "true"
    (event,) = await fleet.events("CreateExecutionSpaceSucceed")
    assert (event.metadata.namespace, event.source.component) == ("default", "cluster-controller")
    cluster.calls.clear()
    await cluster.restart()
    await wait(600)
    assert cluster.writes == []


async def test_a_namespace_that_exists_is_left_as_it_is(cluster, fleet, start):
    await cluster.client.create(k.namespace(SPACE))
    await fleet.join("a")
    await start(k.controller())
    assert writes(cluster) == ["patch clusters a"]


async def test_a_namespace_that_cannot_be_made_is_reported_and_tried_again(cluster, fleet, start, wait):
    await fleet.join("a")
    with cluster.intercept(k.refusing(DENIED, resource="namespaces")):
        await start(k.controller())
    assert [event.type for event in await fleet.events("CreateExecutionSpaceFailed")] == ["Warning"]
    await wait(5)
    assert await cluster.client.find(Namespace, SPACE)


async def test_a_terminating_namespace_delays_no_taint_and_is_made_again(cluster, fleet, start, wait):
    await cluster.client.delete(await cluster.client.create(k.namespace(SPACE)))
    await fleet.join("a", ready=None)
    await start(k.controller())
    assert await fleet.taints("a") == ["not-ready:NoSchedule"]
    await fleet.finish_namespace(SPACE)
    await wait(10)
    assert (await cluster.client.get(Namespace, SPACE)).metadata.deletion_timestamp is None


async def test_scheduling_taints_follow_ready_in_one_write_each_and_spare_the_others(cluster, fleet, start):
    own = {"key": k.UNREACHABLE, "value": "mine", "effect": "PreferNoSchedule"}
    await fleet.join("a", "Push", None, taints=[own])
    await start(k.controller())
    added = (await fleet.get("a")).spec.taints[1].time_added
    assert abs(added - cluster.clock.now()) < k.SECOND
    steps = [("False", ["not-ready"], 0), ("Unknown", ["unreachable"], 1), ("False", ["not-ready"], 1)]
    for status, expected, count in [*steps, ("True", [], 1)]:
        await cluster.advance(2 * k.SECOND)
        cluster.calls.clear()
        await fleet.report("a", status)
        await cluster.settle()
        assert (await fleet.taints("a", "NoSchedule"), len(writes(cluster))) == (expected, count)
        assert (await fleet.get("a")).spec.taints[0].to_dict() == own
    assert any("unreachable:NoSchedule" in one.message for one in await fleet.events("TaintClusterSucceed"))
    assert NOT_READY_TAINT_TEMPLATE_FOR_SCHED.to_dict().keys() == {"key", "effect"}


async def test_a_taint_that_another_writer_adds_meanwhile_survives(cluster, fleet, start):
    await fleet.join("a", "Push")
    await start(k.controller())
    races = [k.BROKEN]

    async def race(call):
        if call.verb == "patch" and races:
            await fleet.set_taints("a", races.pop())

    with cluster.intercept(race):
        await fleet.report("a", "False")
        await cluster.settle()
    assert await fleet.taints("a") == ["broken:NoExecute", "not-ready:NoSchedule"]


@pytest.mark.parametrize(("error", "reports"), [(DENIED, 1), (ConflictError("changed"), 0)])
async def test_a_failed_taint_is_reported_unless_it_is_a_conflict(cluster, fleet, start, error, reports):
    await fleet.join("a", "Push")
    await start(k.controller())
    with cluster.intercept(k.refusing(error, resource="clusters")):
        await fleet.report("a", "False")
        await cluster.settle()
    assert len(await fleet.events("TaintClusterFailed")) == reports


@pytest.mark.parametrize("kind", [ResourceBinding, ClusterResourceBinding])
async def test_deletion_waits_for_the_namespace_and_then_for_the_bindings(
    cluster, fleet, start, wait, kind, caplog
):
    caplog.set_level("INFO", "reconcilekit.controllers")
    await fleet.join("a", "Push")
    binding = await fleet.bind("web", "a", kind=kind)
    await start(k.controller())
    await fleet.leave("a")
    await wait(30)
    assert await fleet.taints("a") == ["terminating:NoExecute"]
    assert await fleet.events("RemoveExecutionSpaceSucceed")
    assert "web" not in caplog.text
    await fleet.finish_namespace(SPACE)
    await wait(30)
    assert await fleet.get("a")
    assert "web" in caplog.text
    task = {"fromCluster": "a", "reason": "Other", "producer": "Other"}
    await cluster.client.patch(
        binding, MergePatch({"spec": {"clusters": [], "gracefulEvictionTasks": [task]}})
    )
    await wait(10)
    assert await fleet.get("a") is None
    assert await cluster.client.find(Namespace, SPACE) is None


async def test_without_the_taint_manager_only_the_namespace_holds_a_deletion(cluster, fleet, start, wait):
    await fleet.join("a", "Push")
    await fleet.bind("web", "a")
    await start(k.controller(enable_taint_manager=False))
    await fleet.leave("a")
    await wait(60)
    assert await fleet.taints("a") == ["terminating:NoExecute"]
    await fleet.finish_namespace(SPACE)
    await wait(10)
    assert await fleet.get("a") is None
    assert not any("bindings" in call.resource for call in cluster.calls)


@pytest.mark.parametrize(
    ("mode", "ready", "released"),
    [("Pull", None, True), ("Pull", "False", True), ("Pull", "True", False), ("Push", "False", False)],
)
async def test_works_are_released_only_for_a_dead_agent(cluster, fleet, start, mode, ready, released):
    await fleet.join("a", mode, ready)
    await start(k.controller())
    work = await fleet.work("w", "a", k.EXECUTION, "example.com/other")
    await fleet.leave("a")
    await cluster.settle()
    finalizers = (await cluster.client.get(Work, work.key)).metadata.finalizers
    assert finalizers == [k.EXECUTION] * (not released) + ["example.com/other"]


async def test_an_agent_that_dies_during_the_deletion_has_its_works_released(cluster, fleet, start, wait):
    await fleet.join("a")
    await start(k.controller())
    work = await fleet.work("w", "a", k.EXECUTION)
    await fleet.leave("a")
    await wait(50)
    assert (await cluster.client.get(Work, work.key)).metadata.finalizers == []


async def test_one_stuck_work_holds_the_namespace_but_not_the_other_works(cluster, fleet, start):
    await fleet.join("a", ready="False")
    await start(k.controller())
    for name in ("first", "second"):
        await fleet.work(name, "a", k.EXECUTION)

    def refuse(call):
        if call.key.name == "first":
            raise DENIED

    with cluster.intercept(refuse):
        await fleet.leave("a")
        await cluster.settle()
    assert [work.metadata.name for work in await cluster.client.list(Work) if work.metadata.finalizers] == [
        "first"
    ]
    assert await fleet.events("RemoveExecutionSpaceFailed")
    assert (await cluster.client.get(Namespace, SPACE)).metadata.deletion_timestamp is None


async def test_a_deletion_that_only_a_stale_cache_shows_spares_the_cluster_that_took_the_name(
    cluster, fleet, start, wait
):
    async def stall(call):
        if call.verb == "watch" and call.resource.startswith("clusters."):
            await asyncio.Future()

    member = await fleet.join("a", ready="False")
    await start(k.controller())
    await fleet.leave("a")
    await cluster.settle()
    with cluster.intercept(stall):
        await cluster.restart()
        await wait(1)
        await cluster.client.patch(member, MergePatch({"metadata": {"finalizers": None}}))
        await fleet.finish_namespace(SPACE)
        await fleet.join("a")
        await cluster.client.create(k.namespace(SPACE))
        work = await fleet.work("web", "a", k.EXECUTION)
        await wait(30)
    assert (await cluster.client.get(Namespace, SPACE)).metadata.deletion_timestamp is None
    assert (await cluster.client.get(Work, work.key)).metadata.finalizers == [k.EXECUTION]


async def test_only_a_404_means_that_there_is_no_execution_space(cluster):
    controller = Controller(Client(cluster.transport))
    assert await controller.reconcile(Request(ObjectKey(name="a"))) is None
    assert await controller.execution_space_exist_for_cluster("a") is False
    await cluster.client.create(k.namespace(SPACE))
    assert await controller.execution_space_exist_for_cluster("a") is True
    with (
        cluster.intercept(k.refusing(DENIED, resource="namespaces", verb="get")),
        pytest.raises(ForbiddenError),
    ):
        await controller.execution_space_exist_for_cluster("a")


async def test_bindings_are_indexed_by_their_clusters_and_not_by_their_tasks(fleet, start):
    task = {"fromCluster": "c", "reason": "Other", "producer": "Other"}
    for kind in (ResourceBinding, ClusterResourceBinding):
        await fleet.bind("web", "a", "b", kind=kind, gracefulEvictionTasks=[task])
    manager = await start(lambda manager: [index_field(manager), index_field(manager)])
    for kind, index in [(ResourceBinding, "rbSpec.clusters"), (ClusterResourceBinding, "crbSpec.clusters")]:
        assert [len(await manager.client.list(kind, fields={index: name})) for name in "abc"] == [1, 1, 0]


async def test_it_watches_only_the_agents_leases_and_hides_no_others_from_the_manager(cluster, start):
    await cluster.client.create(Lease.from_dict({"metadata": {"name": "other", "namespace": "default"}}))
    manager = await start(k.controller())
    assert {call.key.namespace for call in cluster.calls if call.resource.startswith("leases")} == {k.LEASES}
    assert await manager.client.find(Lease, "other", namespace="default")


async def test_only_the_leader_monitors(cluster, start, wait):
    for _ in range(2):
        await start(k.both, leader_election=LeaderElection(name="leader", namespace="default"))
    await wait(10)
    assert sum(call.verb == "list" and call.key.namespace == k.LEASES for call in cluster.calls) == 1


async def test_a_subclass_can_hold_a_deletion(fleet, start, wait):
    class Cautious(Controller):
        async def execution_space_exist_for_cluster(self, cluster_name):
            return True

    await fleet.join("a", "Push")
    await start(lambda manager: Cautious(manager.client).setup_with_manager(manager))
    await fleet.leave("a")
    await wait(1)
    await fleet.finish_namespace(SPACE)
    await wait(60)
    assert await fleet.get("a")


@pytest.mark.parametrize(
    ("cls", "setting", "value"),
    [
        (Controller, "cluster_monitor_period", timedelta(0)),
        (Controller, "cluster_monitor_grace_period", -k.SECOND),
        (Controller, "cluster_startup_grace_period", timedelta(0)),
        (Controller, "cluster_taint_eviction_retry_frequency", timedelta(0)),
        (Controller, "execution_space_retry_frequency", timedelta(0)),
        (Controller, "failover_eviction_timeout", -k.SECOND),
        (Controller, "workers", 0),
        (NoExecuteTaintManager, "cluster_taint_eviction_retry_frequency", timedelta(0)),
        (NoExecuteTaintManager, "concurrent_reconciles", 0),
        (NoExecuteTaintManager, "workers", 0),
        (NoExecuteTaintManager, "purge_mode", "Never"),
        (NoExecuteTaintManager, "resource_eviction_rate", -1),
        (NoExecuteTaintManager, "resource_eviction_rate", float("nan")),
    ],
)
async def test_a_bad_setting_is_refused_by_name(cluster, cls, setting, value):
    with pytest.raises(ValueError, match=setting):
        cls(cluster.client, **{setting: value})


async def test_a_period_as_long_as_the_grace_draws_a_warning(cluster, caplog):
    Controller(cluster.client, cluster_monitor_period=40 * k.SECOND)
    assert "should be shorter" in caplog.text
