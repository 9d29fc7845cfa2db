"""What an eviction task carries, and when it ends."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconcilekit import MergePatch
from reconcilekit.controllers.cluster import (
    ClusterResourceBinding,
    GracefulEvictionController,
    ResourceBinding,
    json_path,
)
from tests.controllers.cluster import karmada as k

TASK = {"fromCluster": "a", "reason": "TaintUntolerated", "producer": "TaintManager"}
STATE = {"jobID": "42", "a.b": 7, "runs": [{"type": "Old", "at": 1}, {"type": "New", "at": {"ok": True}}]}

pytestmark = pytest.mark.cluster(kinds=k.kinds())


def finisher(manager):
    GracefulEvictionController(manager.client).setup_with_manager(manager)


def preserving(path):
    return {"cluster": {"statePreservation": {"rules": [{"aliasLabelName": "job", "jsonPath": path}]}}}


async def report(cluster, binding, *clusters, is_scheduled=True):
    binding = await cluster.client.get(type(binding), binding.key)
    seen = binding.metadata.generation - (not is_scheduled)
    status = {"schedulerObservedGeneration": seen, "aggregatedStatus": list(clusters)}
    await cluster.client.patch_status(binding, MergePatch({"status": status}))
    await cluster.settle()


async def tasks(cluster, binding):
    return (await cluster.client.get(type(binding), binding.key)).spec.graceful_eviction_tasks


@pytest.mark.parametrize("is_on", [True, False])
async def test_a_task_carries_the_state_if_that_is_asked_for(cluster, fleet, start, is_on):
    await fleet.join("a", "Push", taints=[k.BROKEN])
    binding = await fleet.bind("job", "a", failover=preserving("{.jobID}"))
    await report(cluster, binding, {"clusterName": "a", "status": STATE})
    await start(k.taint_manager(stateful_failover_injection=is_on))
    [task] = await tasks(cluster, binding)
    assert task.preserved_label_state == ({"job": "42"} if is_on else {})


@pytest.mark.parametrize(
    "reported", [{"clusterName": "b", "status": STATE}, {"clusterName": "a", "status": {"x": 1}}]
)
async def test_a_workload_stays_until_its_state_can_be_had(cluster, fleet, start, wait, reported):
    await fleet.join("a", "Push", taints=[k.BROKEN])
    binding = await fleet.bind("job", "a", failover=preserving("{.jobID}"))
    await report(cluster, binding, reported)
    await start(k.taint_manager(stateful_failover_injection=True))
    await wait(30)
    assert await fleet.placed_on("a") == ["job"]
    assert "preserved" in (await fleet.events("EvictWorkloadFromClusterFailed"))[0].message
    await report(cluster, binding, {"clusterName": "a", "status": STATE})
    await wait(65)
    assert await fleet.placed_on("a") == []


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("job-{ $.jobID }", "job-42"),
        ("{.a\\.b}{['jobID']}", "742"),
        ("{.runs[0].at}/{.runs[-1].type}", "1/New"),
        ("{.runs[*].type}", "Old New"),
        ('{.runs[?(@.type=="New")].at}', '{"ok":true}'),
        ("{.runs[?(@.at != 1)].type}", "New"),
    ],
)
def test_a_path_picks_what_kubectls_does(path, text):
    assert json_path.render(path, STATE) == text


@pytest.mark.parametrize(
    "path", ["{.jobId}", "{.runs[2]}", "{.jobID", "{range .runs[*]}{.at}{end}", "{..at}"]
)
def test_a_path_that_gives_nothing_is_refused(path):
    with pytest.raises(ValueError, match=r"nothing at|not supported|not closed"):
        json_path.render(path, STATE)


@given(st.lists(st.sampled_from([*"{}.[]*'\"\\$-0", "runs", "[?(@.at==", ")]"])).map("".join))
def test_any_path_gives_text_or_is_refused(path):
    with suppress(ValueError):
        assert isinstance(json_path.render(path, STATE), str)


@pytest.mark.parametrize("kind", [ResourceBinding, ClusterResourceBinding])
async def test_a_task_ends_when_the_workload_is_scheduled_and_healthy_everywhere(
    cluster, fleet, start, wait, kind
):
    binding = await fleet.bind("web", "b", "c", kind=kind, gracefulEvictionTasks=[TASK])
    b, c = ({"clusterName": name, "health": "Healthy"} for name in "bc")
    await start(finisher)
    await report(cluster, binding, b, c | {"health": "Unhealthy"})
    await report(cluster, binding, b)
    await report(cluster, binding, b, c, is_scheduled=False)
    [task] = await tasks(cluster, binding)
    assert task.creation_timestamp
    await report(cluster, binding, b, c)
    await wait(1)
    assert await tasks(cluster, binding) == []
    assert len(await fleet.events("EvictWorkloadFromClusterSucceed")) == 2


async def test_otherwise_each_task_ends_in_its_own_time(cluster, fleet, start, wait):
    given = {"now": {"suppressDeletion": False}, "soon": {"gracePeriodSeconds": 60}, "late": {}}
    given["never"] = {"suppressDeletion": True}
    binding = await fleet.bind(
        "web", gracefulEvictionTasks=[TASK | {"fromCluster": name} | more for name, more in given.items()]
    )
    await start(finisher)
    await report(cluster, binding)
    for seconds, left in ((55, 3), (10, 2), (530, 2), (10, 1), (7200, 1)):
        await wait(seconds)
        assert [task.from_cluster for task in await tasks(cluster, binding)] == list(given)[-left:]


async def test_a_manager_that_is_limited_to_other_namespaces_still_evicts(fleet, start):
    await fleet.join("a", "Push", taints=[k.BROKEN])
    await fleet.bind("web", "a")
    await start(k.taint_manager(), namespaces=["karmada-system"])
    assert await fleet.placed_on("a") == []
