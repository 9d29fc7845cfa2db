from datetime import timedelta

import pytest

from reconcilekit import Client, Condition, MergePatch, Result
from reconcilekit.controllers.disruption import Controller, NodeClaim
from tests.controllers.disruption import karpenter as k

MINUTE = timedelta(minutes=1)

pytestmark = pytest.mark.cluster(kinds=k.kinds())


@pytest.fixture
def cloud():
    return k.Cloud()


@pytest.fixture
def start(cluster, cloud):
    async def start(*objects):
        made = [await k.create(cluster.client, obj) for obj in objects]
        await cluster.start(lambda manager: Controller(manager.client, cloud).setup_with_manager(manager))
        await cluster.settle()
        return made

    return start


async def test_both_conditions_go_out_in_one_write_and_then_nothing_is_written(cluster, cloud, start):
    cloud.drifted = "ImageDrift"
    await start(k.pool(after="0s"), k.claim())
    assert [(call.verb, call.subresource) for call in cluster.writes] == [("patch", "status")]
    assert await k.reasons(cluster.client) == {"a": "ImageDrift"}
    assert await k.reasons(cluster.client, "Consolidatable") == {"a": "Consolidatable"}
    await cluster.restart()
    await cluster.advance(120 * MINUTE)
    assert len(cluster.writes) == 1


async def test_claims_that_are_not_its_business_keep_what_they_have(cluster, cloud, start):
    marked = [*k.RUNNING, "Drifted"]
    leaving = k.claim("leaving", true=marked)
    leaving.metadata.finalizers = ["example.com/hold"]
    await cluster.client.delete(await k.create(cluster.client, leaving))
    _, foreign, *_ = await start(
        k.pool(after="0s"),
        k.claim("foreign", true=marked, node_class=k.FOREIGN_CLASS),
        k.claim("unlabelled", true=marked, labels={k.POOL: None}),
        k.claim("orphan", true=marked, labels={k.POOL: "gone"}),
    )
    assert await Controller(Client(cluster.transport), cloud).reconcile(foreign) == Result()
    assert (cluster.writes, cloud.calls) == ([], [])


async def test_a_pool_or_a_class_wakes_only_its_own_claims(cluster, cloud, start):
    pool, *_ = await start(
        k.pool(),
        k.pool("other"),
        k.claim("a"),
        k.claim("b", labels={k.POOL: "other"}, node_class=k.CLASS | {"name": "other"}),
    )

    async def woken_by(change):
        cloud.calls.clear()
        await change
        await cluster.settle()
        return set(cloud.calls)

    pool.metadata.labels["touched"] = "yes"
    assert await woken_by(cluster.client.patch(pool)) == {"a"}
    assert await woken_by(k.create(cluster.client, k.node_class("other"))) == {"b"}


async def test_a_pod_event_restarts_the_quiet_period_which_ends_on_time(cluster, start):
    _, claim = await start(k.pool(after="2m"), k.claim())
    await cluster.advance(3 * MINUTE)
    assert await k.reasons(cluster.client, "Consolidatable")
    await cluster.client.patch_status(
        claim, MergePatch({"status": {"lastPodEventTime": "2030-01-01T00:03:00Z"}})
    )
    await cluster.advance(timedelta(seconds=119))
    assert not await k.reasons(cluster.client, "Consolidatable")
    await cluster.advance(timedelta(seconds=2))
    assert await k.reasons(cluster.client, "Consolidatable")


async def test_a_static_pool_drifts_but_is_never_consolidated(cluster, cloud, start):
    cloud.drifted = "ImageDrift"
    await start(k.pool(after="0s", replicas=0), k.claim())
    assert await k.reasons(cluster.client) == {"a": "ImageDrift"}
    assert not await k.reasons(cluster.client, "Consolidatable")


async def test_a_provider_that_keeps_failing_delays_consolidation_by_one_interval_at_most(
    cluster, cloud, start
):
    cloud.drifted = ConnectionError("down")
    await start(k.pool(after="30m"), k.claim())
    await cluster.advance(35 * MINUTE)
    assert await k.reasons(cluster.client, "Consolidatable")
    assert not await k.reasons(cluster.client)


async def test_a_stale_claim_cannot_erase_another_writers_condition(cluster, cloud):
    await k.create(cluster.client, k.pool(after="0s"))
    stale = await k.create(cluster.client, k.claim())
    current = await cluster.client.get(NodeClaim, "a")
    current.status.conditions.append(Condition.from_dict(k.condition("Healthy")))
    await cluster.client.patch_status(current)
    controller = Controller(Client(cluster.transport), cloud, clock=cluster.clock)
    assert await controller.reconcile(stale) == Result(requeue=True)
    assert await cluster.client.get(NodeClaim, "a") == current
    await cluster.client.delete(current)
    assert await controller.reconcile(stale) == Result()


async def test_a_new_claim_gets_its_unknown_conditions(cluster, start):
    await start(k.pool(), k.claim(true=()))
    assert await k.reasons(cluster.client, "Launched") == {"a": "AwaitingReconciliation"}
