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
)
from tests.controllers.maintenance.passes import events, profile, sample
from tests.controllers.maintenance.world import (
    INTERVAL,
    MAINTAINED,
    OPERATIONAL,
    REQUIRED,
    STATE,
    go,
    labels_of,
    node,
    owned_by,
    pod,
    relabel,
    run,
)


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
        return kind.from_dict({"metadata": metadata, "spec": spec})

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
