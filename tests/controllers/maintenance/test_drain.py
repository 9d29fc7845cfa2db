"""Draining a Node, and counting the Pods that it costs."""

from datetime import timedelta

import pytest
from prometheus_client import generate_latest

from reconcilekit import ForbiddenError, MergePatch
from reconcilekit.api.apps.v1 import DaemonSet, Deployment, ReplicaSet, StatefulSet
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.controllers.maintenance import (
    NodeReconciler,
    load_config,
)
from tests.controllers.maintenance.passes import CHECKS, TRIGGERS, events, profile, sample
from tests.controllers.maintenance.world import (
    INTERVAL,
    MAINTAINED,
    OPERATIONAL,
    REQUIRED,
    STATE,
    document,
    go,
    instance,
    labels_of,
    node,
    owned_by,
    pod,
    relabel,
    run,
)
from tests.testing.memory.built_in_bodies import SET


def draining(spies, enter):
    maintained = {"enter": enter, "transitions": [go("b", OPERATIONAL, "uncordon")]}
    return spies.config(profile("p", go("a && !b", MAINTAINED), maintained=maintained))


async def pods_left(cluster):
    return {
        one.metadata.name: bool(one.metadata.deletion_timestamp) for one in await cluster.client.list(Pod)
    }


@pytest.mark.cluster(garbage_collection=False)
async def test_a_drain_stores_the_cordon_first_and_spares_what_would_come_back(cluster, spies):
    cordoned_when_evicting = []

    async def look(call):
        if call.subresource == "eviction":
            cordoned_when_evicting.append((await cluster.client.get(Node, "n")).spec.unschedulable)

    staying = [
        pod("daemon", owner=("DaemonSet", "d")),
        pod("mirror", annotations={"kubernetes.io/config.mirror": "x"}),
        pod("other", "m"),
    ]
    with cluster.intercept(look):
        await run(
            cluster,
            draining(spies, "cordon && drain && set_x"),
            node("n", {"a": ""}, profile="p"),
            pod("app"),
            *staying,
        )
        await cluster.advance(10 * INTERVAL)
    assert cordoned_when_evicting == [True]
    assert await pods_left(cluster) == {"app": True, "daemon": False, "mirror": False, "other": False}
    [event] = await events(cluster, "Evicting")
    assert (event.regarding.name, event.related.name, event.action) == ("app", "n", "Drain")
    assert "x" not in await labels_of(cluster)
    await cluster.client.delete(pod("app"), grace_period=timedelta(0))
    await cluster.advance(INTERVAL)
    assert "x" in await labels_of(cluster)
    await relabel(cluster, b="")
    assert not (await cluster.client.get(Node, "n")).spec.unschedulable


async def test_force_deletes_an_overdue_pod_but_never_one_that_a_budget_guards(cluster, spies):
    guarded = await cluster.client.create(pod("guarded", labels={"app": "guarded"}))
    guarded.status.phase = "Running"
    await cluster.client.patch_status(guarded)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
    budget = PodDisruptionBudget.from_dict({"metadata": {"name": "b", "namespace": "default"}, "spec": spec})
    stuck = pod("stuck", spec={"terminationGracePeriodSeconds": 100})
    await run(cluster, draining(spies, "force"), budget, stuck, node("n", {"a": ""}, profile="p"))
    await cluster.advance(3.5 * INTERVAL)
    assert await pods_left(cluster) == {"guarded": False, "stuck": True}
    await cluster.advance(INTERVAL)
    assert await pods_left(cluster) == {"guarded": False}
    assert [one.regarding.name for one in await events(cluster, "ForceDeleting")] == ["stuck"]
    assert await events(cluster, "ChangeMaintenanceStateFailed") == []


@pytest.mark.cluster(garbage_collection=False)
async def test_pods_are_counted_once_by_workload_before_they_are_drained(cluster, spies):
    def workload(kind, name, owner=None, **spec):
        metadata = {
            "name": name,
            "namespace": "default",
            "ownerReferences": [owned_by(*owner)] if owner else [],
        }
        return kind.from_dict({"metadata": metadata, "spec": SET["spec"] | spec})

    daemons = await cluster.client.create(workload(DaemonSet, "d"))
    await cluster.client.patch_status(daemons, MergePatch({"status": {"numberReady": 5}}))
    workloads = [
        workload(Deployment, "web", replicas=4),
        workload(ReplicaSet, "web-1", ("Deployment", "web")),
        workload(ReplicaSet, "bare"),
    ]
    workloads += [workload(StatefulSet, "db", replicas=0), workload(ReplicaSet, "odd", ("Rollout", "r"))]
    owners = [("ReplicaSet", name) for name in ("gone", "odd", "web-1", "web-1", "bare")] + [
        ("StatefulSet", "db"),
        ("DaemonSet", "d"),
        ("Job", "j"),
    ]
    pods = [pod(f"p{number}", owner=owner) for number, owner in enumerate(owners)]
    manager = await run(cluster, draining(spies, "drain"), *workloads, *pods, node(profile="p"))
    expected = {
        "deployment_web": (2, 0.5),
        "replica_set_bare": (1, 1),
        "stateful_set_db": (1, 0),
        "daemon_set_d": (1, 0.2),
    }

    def counts():
        names = ("pod_shuffle_count", "pod_shuffles_per_replica")
        return {
            owner: tuple(sample(manager, name, owner=owner, profile="p") for name in names)
            for owner in expected
        }

    assert counts() == dict.fromkeys(expected, (0, 0))
    await relabel(cluster, a="")
    await cluster.advance(3 * INTERVAL)
    assert counts() == expected
    assert generate_latest(manager.registry).count(b"\nmaintenance_controller_pod_shuffle_count{") == len(
        expected
    )


async def test_workloads_that_may_not_be_read_do_not_stop_the_maintenance(cluster, spies):
    def refuse(call):
        if call.resource.endswith(".apps"):
            raise ForbiddenError("no")

    with cluster.intercept(refuse):
        for obj in (pod("app", owner=("ReplicaSet", "r")), node(profile="p")):
            await cluster.client.create(obj)
        await cluster.start(
            lambda manager: NodeReconciler(
                manager.client, spies.config(profile("p", go("passes", REQUIRED)))
            ).setup_with_manager(manager)
        )
        await cluster.advance(INTERVAL)
    assert (await labels_of(cluster))[STATE] == REQUIRED


@pytest.mark.cluster(garbage_collection=False)
async def test_a_node_that_drains_in_a_transition_counts_for_the_limit_until_it_is_uncordoned(cluster):
    async def cordoned():
        return [one.metadata.name for one in await cluster.client.list(Node) if one.spec.unschedulable]

    checks = [*CHECKS, instance("maxMaintenance", "room", max=1)]
    source = document(profile("p", go("room && !b", MAINTAINED, "drain")), check=checks, trigger=TRIGGERS)
    objects = [one for name in "abc" for one in (pod(name, name), node(name, profile="p"))]
    await run(cluster, load_config(source), *objects)
    await relabel(cluster, "a", b="")
    await cluster.advance(3 * INTERVAL)
    assert await cordoned() == ["a"]
    await cluster.client.patch(node("a"), MergePatch({"spec": {"unschedulable": None}}))
    await cluster.advance(3 * INTERVAL)
    [second] = await cordoned()
    await cluster.client.delete(pod(second), grace_period=timedelta(0))
    await cluster.advance(3 * INTERVAL)
    assert await cordoned() == [second] != ["a"]
    assert await labels_of(cluster, second) == {"cloud.sap/maintenance-profile": "p", STATE: MAINTAINED}


@pytest.mark.cluster(garbage_collection=False)
async def test_a_pod_that_arrives_just_before_the_cordon_is_drained_too(cluster, spies):
    async def is_due():
        return (await labels_of(cluster)).get(STATE) == MAINTAINED

    async def schedule(call):
        if (
            call.is_write
            and call.resource == "nodes"
            and not await cluster.client.list(Pod)
            and await is_due()
        ):
            await cluster.client.create(pod("late"))

    await run(cluster, draining(spies, "drain && set_x"), node(profile="p"))
    with cluster.intercept(schedule):
        await relabel(cluster, a="")
    assert (await pods_left(cluster), "x" in await labels_of(cluster)) == ({"late": True}, False)


async def test_an_empty_node_can_be_drained_and_uncordoned_in_one_chain(cluster, spies):
    await run(cluster, draining(spies, "drain && set_x && uncordon"), node("n", {"a": ""}, profile="p"))
    await cluster.advance(INTERVAL)
    stored = await cluster.client.get(Node, "n")
    assert (bool(stored.spec.unschedulable), "x" in stored.metadata.labels) == (False, True)
