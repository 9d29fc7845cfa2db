import asyncio
from itertools import pairwise

import pytest

from reconcilekit import ForbiddenError, MergePatch, ObjectKey, Request
from reconcilekit.controllers.cluster import (
    ClusterResourceBinding,
    NoExecuteTaintManager,
    ResourceBinding,
    index_field,
)
from reconcilekit.tasks import in_background
from tests.controllers.cluster import karmada as k

pytestmark = pytest.mark.cluster(kinds=k.kinds())

KINDS = [ResourceBinding, ClusterResourceBinding]
TASK = {"fromCluster": "a", "reason": "TaintUntolerated", "producer": "TaintManager"}
EARLIER = {"fromCluster": "a", "reason": "Other", "producer": "Other"}
TWO = {"name": "a", "replicas": 2}


@pytest.fixture(autouse=True)
async def _broken_cluster(fleet):
    await fleet.join("a", "Push", taints=[k.BROKEN])


@pytest.fixture
def evicted_at(cluster):
    """The seconds at which bindings were written."""
    times, began = [], cluster.clock.now()

    def note(call):
        if call.is_write and "bindings" in call.resource:
            times.append((cluster.clock.now() - began).total_seconds())

    with cluster.intercept(note):
        yield times


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("settings", "entry", "spec", "tasks"),
    [
        ({}, TWO, {}, [TASK | {"replicas": 2, "purgeMode": "Gracefully"}]),
        ({"purge_mode": "Directly"}, {"name": "a", "replicas": 0}, {}, [TASK | {"purgeMode": "Directly"}]),
        (
            {"purge_mode": "Directly"},
            {"name": "a"},
            {"failover": {"cluster": {}}},
            [TASK | {"purgeMode": "Gracefully"}],
        ),
        (
            {},
            {"name": "a"},
            {"failover": {"cluster": {"purgeMode": "Directly"}}},
            [TASK | {"purgeMode": "Directly"}],
        ),
        ({}, TWO, {"gracefulEvictionTasks": [EARLIER]}, [EARLIER]),
        ({"graceful_eviction": False}, TWO, {}, None),
    ],
)
async def test_an_eviction_is_one_write(
    cluster, fleet, start, evicted_at, kind, settings, entry, spec, tasks
):
    binding = await fleet.bind("web", entry, "b", kind=kind, **spec)
    await start(k.taint_manager(**settings))
    after = (await cluster.client.get(kind, binding.key)).spec.to_dict()
    assert (after["clusters"], after.get("gracefulEvictionTasks")) == ([{"name": "b", "replicas": 2}], tasks)
    assert len(evicted_at) == 1
    events = await fleet.events("EvictWorkloadFromClusterSucceed")
    told = {(event.involved_object.kind, event.source.component) for event in events}
    assert told == (set() if tasks else {(kind.__name__, "taint-manager"), ("Workload", "taint-manager")})


async def test_other_effects_never_evict_and_get_no_date(cluster, fleet, start, wait):
    await fleet.set_taints(
        "a", k.BROKEN | {"effect": "NoSchedule"}, k.BROKEN | {"effect": "PreferNoSchedule"}
    )
    await fleet.bind("web", "a")
    await start(k.taint_manager())
    await wait(60)
    assert cluster.writes == []


async def test_a_toleration_runs_out_to_the_second_even_across_a_restart(
    cluster, fleet, start, wait, evicted_at
):
    await fleet.bind("timed", "a", tolerations=[k.tolerate("broken", 33)])
    await fleet.bind("patient", "a", tolerations=[k.tolerate()])
    await fleet.bind("very-patient", "a", tolerations=[k.tolerate(seconds=2**63 - 1)])
    await start(k.taint_manager())
    await wait(15)
    await cluster.restart()
    await wait(600)
    assert evicted_at == [pytest.approx(33, abs=0.01)]
    assert await fleet.placed_on("a") == ["patient", "very-patient"]


async def test_new_and_edited_bindings_are_noticed_within_the_retry_frequency(cluster, fleet, start, wait):
    binding = await fleet.bind("edited", "a", tolerations=[k.tolerate()])
    await start(k.taint_manager())
    await fleet.bind("new", "a")
    await cluster.client.patch(binding, MergePatch({"metadata": {"annotations": {k.PLACEMENT: "{}"}}}))
    await wait(13)
    assert await fleet.placed_on("a") == []


@pytest.mark.parametrize(
    "placement",
    [
        None,
        "",
        "{",
        "null",
        "[]",
        '{"clusterTolerations": {}}',
        '{"clusterTolerations": [1]}',
        '{"clusterTolerations": [null]}',
        '{"clusterTolerations": [{"key": "other", "tolerationSeconds": "5"}]}',
    ],
)
async def test_a_binding_without_a_readable_placement_stays_until_it_has_one(
    cluster, fleet, start, wait, caplog, placement
):
    binding = await fleet.bind("odd", "a", placement=placement)
    await fleet.bind("web", "a")
    await start(k.taint_manager())
    await wait(30)
    assert await fleet.placed_on("a") == ["odd"]
    assert k.PLACEMENT in caplog.text
    mended = {k.PLACEMENT: '{"clusterTolerations": null}'}
    await cluster.client.patch(binding, MergePatch({"metadata": {"annotations": mended}}))
    await wait(10)
    assert await fleet.placed_on("a") == []


async def test_a_binding_that_is_being_deleted_is_left_alone(cluster, fleet, start, wait, evicted_at):
    binding = await fleet.bind("web", "a")
    await cluster.client.patch(binding, MergePatch({"metadata": {"finalizers": ["example.com/hold"]}}))
    await cluster.client.delete(binding)
    await start(k.taint_manager())
    await wait(30)
    assert evicted_at == []


async def test_one_rate_covers_all_workers_kinds_and_clusters(fleet, start, wait, evicted_at):
    await fleet.join("b", "Push", taints=[k.BROKEN])
    for number in range(12):
        await fleet.bind(f"web-{number}", "ab"[number % 2], kind=KINDS[number // 6])
        await fleet.bind(f"patient-{number}", "a", tolerations=[k.tolerate()])
    await start(k.taint_manager())
    await wait(60)
    assert evicted_at == pytest.approx(list(range(0, 24, 2)), abs=0.01)


@pytest.mark.parametrize(("rate", "left"), [(None, 0), (0, 5)])
async def test_no_limit_evicts_at_once_and_rate_zero_never(fleet, start, wait, rate, left):
    for number in range(5):
        await fleet.bind(f"web-{number}", "a")
    await start(k.taint_manager(resource_eviction_rate=rate))
    await wait(0.1 if rate is None else 3600)
    assert len(await fleet.placed_on("a")) == left


@pytest.mark.parametrize("change", ["untaint", "delete", "tolerate"])
async def test_what_is_no_longer_due_is_dropped_and_takes_no_turn(
    cluster, fleet, start, wait, evicted_at, change
):
    bindings = [await fleet.bind(f"web-{number}", "a") for number in range(5)]
    await fleet.bind("other", "b")
    await start(k.taint_manager())
    if change == "untaint":
        await fleet.set_taints("a")
    elif change == "delete":
        await fleet.leave("a")
    else:
        patient = {k.PLACEMENT: '{"clusterTolerations": [{"operator": "Exists"}]}'}
        for binding in bindings:
            await cluster.client.patch(binding, MergePatch({"metadata": {"annotations": patient}}))
    await fleet.join("b", "Push", taints=[k.BROKEN])
    await wait(60)
    assert evicted_at == pytest.approx([0, 2], abs=0.01)
    assert (len(await fleet.placed_on("a")), await fleet.placed_on("b")) == (4, [])


async def test_a_taint_that_only_a_stale_cache_still_shows_evicts_nothing(cluster, fleet, start, wait):
    async def stall(call):
        if call.verb == "watch" and call.resource.startswith("clusters."):
            await asyncio.Future()

    await fleet.bind("web", "a", tolerations=[k.tolerate(seconds=30)])
    with cluster.intercept(stall):
        await start(k.taint_manager())
        await fleet.set_taints("a")
        await wait(100)
    assert await fleet.placed_on("a") == ["web"]


async def test_a_pacer_replaces_the_rate_and_its_evictions_are_judged_again(fleet, start, wait):
    asked, go = [], asyncio.Event()

    class Gate:
        async def wait(self, cluster, binding):
            asked.append((cluster.metadata.name, binding.metadata.name))
            await go.wait()

    await fleet.join("b", "Push", taints=[k.BROKEN])
    await fleet.bind("web", "a", "b")
    await start(k.taint_manager(pacer=Gate(), resource_eviction_rate=0))
    await wait(30)
    await fleet.set_taints("b")
    assert (sorted(asked), await fleet.placed_on("a")) == ([("a", "web"), ("b", "web")], ["web"])
    go.set()
    await wait(1)
    assert (await fleet.placed_on("a"), await fleet.placed_on("b")) == ([], ["web"])


async def test_a_task_that_another_writer_adds_meanwhile_survives(cluster, fleet, start, wait):
    binding = await fleet.bind("web", "a")
    races = [{"spec": {"gracefulEvictionTasks": [EARLIER | {"fromCluster": "z"}]}}]

    async def race(call):
        if call.is_write and "bindings" in call.resource and races:
            await cluster.client.patch(binding, MergePatch(races.pop()))

    with cluster.intercept(race):
        await start(k.taint_manager())
        await wait(3)
    tasks = (await cluster.client.get(ResourceBinding, binding.key)).spec.graceful_eviction_tasks
    assert [task.from_cluster for task in tasks] == ["z", "a"]
    assert await fleet.events("EvictWorkloadFromClusterFailed") == []


async def test_a_failed_eviction_is_reported_and_backs_off(cluster, fleet, start, wait, evicted_at):
    await fleet.bind("web", "a")
    with cluster.intercept(k.refusing(ForbiddenError("no"), resource="resourcebindings")):
        manager = await start(k.taint_manager(resource_eviction_rate=None))
        await wait(300)
    assert max(later - earlier for earlier, later in pairwise(evicted_at)) == pytest.approx(60)
    events = await fleet.events("EvictWorkloadFromClusterFailed")
    assert sorted(event.involved_object.kind for event in events) == ["ResourceBinding", "Workload"]
    labels = {"name": "binding-eviction", "result": "error"}
    assert manager.registry.get_sample_value("eviction_processing_total", labels) == len(evicted_at)
    await wait(60)
    assert await fleet.placed_on("a") == []


async def test_reconcile_may_come_before_start(cluster, fleet, start, wait):
    await fleet.bind("web", "a")
    manager = await start(index_field)
    evictor = NoExecuteTaintManager(manager.client, clock=cluster.clock)
    assert (await evictor.reconcile(Request(ObjectKey(name="a")))).requeue_after == 10 * k.SECOND
    assert await evictor.reconcile(Request(ObjectKey(name="gone"))) is None
    assert await fleet.placed_on("a") == ["web"]
    async with in_background(evictor.start):
        await wait(1)
    assert await fleet.placed_on("a") == []


@pytest.mark.parametrize(
    ("kind", "name"),
    [(ResourceBinding, "binding-eviction"), (ClusterResourceBinding, "cluster-binding-eviction")],
)
async def test_the_gauges_count_what_is_due_and_not_yet_made(fleet, start, wait, kind, name):
    for number in range(6):
        await fleet.bind(f"web-{number}", "a", kind=kind)
    await fleet.bind("later", "a", kind=kind, tolerations=[k.tolerate(seconds=600)])
    sample = (await start(k.taint_manager())).registry.get_sample_value

    def gauges():
        by_cluster = sample("eviction_kind_total", {"member_cluster": "a", "resource_kind": kind.__name__})
        return sample("eviction_queue_depth", {"name": name}), by_cluster

    await wait(3)
    assert gauges() == (4, 4)
    assert sample("eviction_processing_total", {"name": name, "result": "success"}) == 2
    assert sample("eviction_processing_latency_seconds_bucket", {"name": name, "le": "16.384"}) == 2
    await fleet.set_taints("a")
    await wait(0.1)
    assert gauges() == (0, 0)
    await fleet.leave("a")
    await wait(10)
    assert gauges() == (0, None)
