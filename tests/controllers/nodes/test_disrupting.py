"""Empty, drifted and underused nodes, and the budgets that pace their removal."""

from datetime import UTC, datetime, timedelta

import pytest

from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.disruption import NodeClaim, NodePool
from reconcilekit.controllers.nodes import Timers
from reconcilekit.controllers.nodes.rules.budgets import allowed_by_budgets
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodes import objects as o
from tests.controllers.nodes.world import LARGE, SMALL, alone, entry, state

KEEP = {"karpenter.sh/do-not-disrupt": "true"}
ALL_AT_ONCE = {"budgets": [{"nodes": "100%"}]}
SLOW = [entry("small", 2, 1.0, joinSeconds=100)]


async def marked(world):
    return [one.metadata.name for one in await world.claims() if k.reason(one, "DisruptionReason")]


async def remove(world, *names):
    for name in names:
        await world.client.delete(await world.client.get(Pod, name, namespace="default"))


@pytest.mark.parametrize(
    ("budgets", "allowed"),
    [
        (None, 3),
        ([], float("inf")),
        ([{"nodes": "5"}, {"nodes": "50%"}], 5),
        ([{"nodes": "1%"}], 1),
        ([{"nodes": "7"}, {"nodes": "0", "reasons": ["Empty"]}, {"nodes": "4", "reasons": ["Drifted"]}], 4),
        ([{"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "31m"}, {"nodes": "2"}], 0),
        ([{"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "30m"}, {"nodes": "2"}], 2),
        ([{"nodes": "0", "schedule": "30 9 * * *", "duration": "1m"}, {"nodes": "2"}], 0),
        ([{"nodes": "0", "schedule": "@daily", "duration": "10h"}, {"nodes": "2"}], 0),
        ([{"nodes": "0", "schedule": "@weekly", "duration": "10h"}, {"nodes": "2"}], 2),
        ([{"nodes": "0", "schedule": "0 9 */2 * sun", "duration": "1h"}, {"nodes": "2"}], 0),
    ],
)
def test_a_pool_allows_the_least_of_its_active_budgets(budgets, allowed):
    pool = o.pool(disruption=None if budgets is None else {"budgets": budgets})
    tuesday_the_first = datetime(2030, 1, 1, 9, 30, tzinfo=UTC)
    assert allowed_by_budgets(pool, "Drifted", 21, tuesday_the_first) == allowed


async def test_a_malformed_budget_allows_nothing_and_says_so(world):
    budgets = [{"nodes": "9", "schedule": "61 * * * *", "duration": "1h"}]
    await world.start(o.pool(after="0s", disruption={"budgets": budgets}))
    await world.run(o.pod("web"))
    await remove(world, "web")
    await world.wait(100)
    assert len(await world.claims()) == 1
    assert "malformed budget" in (await world.events("DisruptionBlocked"))[0]


async def test_empty_nodes_go_together_within_the_budget_after_the_nomination_and_a_second_look(world):
    await world.start(o.pool(after="0s", disruption={"budgets": [{"nodes": "2"}]}))
    (daemon,) = await world.add(o.daemon_set())
    pods = await world.run(alone("a"), alone("b"), alone("c"))
    await world.run(o.pod(owner=daemon, nodeName=pods[0].spec.node_name))
    await remove(world, "a", "b", "c")
    await world.wait(30)
    assert await marked(world) == []
    seen = set()
    for _ in range(50):
        await world.wait(1)
        seen.add(len(await marked(world)))
    assert (seen, await world.machines()) == ({0, 1, 2}, [])


async def test_a_node_that_gets_a_pod_before_the_second_look_stays(world):
    await world.start(
        o.pool(after="0s"), types=[SMALL], timers=Timers(validation_delay=timedelta(seconds=60))
    )
    await world.run(o.pod("first"))
    await remove(world, "first")
    await world.wait(50)
    await world.run(o.pod("second"))
    await world.wait(100)
    assert (await marked(world), await world.names(Pod)) == ([], ["second"])


async def test_a_node_that_is_not_ready_uses_up_the_budget(world):
    await world.start(o.pool(after="0s", disruption={"budgets": [{"nodes": "1"}]}), types=[SMALL])
    sick, _ = await world.run(alone("a"), alone("b"))
    await world.edit(Node, sick.spec.node_name, {"status": {"conditions": None}}, status=True)
    await remove(world, "b")
    await world.wait(100)
    assert len(await world.machines()) == 2


async def test_a_drifted_node_goes_only_when_its_replacement_is_initialised(world):
    await world.start(o.pool(), types=SLOW)
    await world.run(o.pod("web"))
    await world.wait(130)
    old = await world.claim()
    await world.drift()
    await world.wait(95)
    assert state(await world.client.get(NodeClaim, old.key), "DisruptionReason") == ("True", "Drifted")
    assert [one.key for one in (await world.node()).spec.taints] == ["karpenter.sh/disrupted"]
    assert (len(await world.claims()), await world.names(Pod)) == (2, ["web"])
    await world.wait(30)
    assert ((await world.claim()).metadata.labels["new"], await world.names(Pod)) == ("yes", [])


async def test_the_node_that_drifted_first_goes_first(world):
    await world.start(o.pool("a", labels={"in": "a"}), o.pool("b", labels={"in": "b"}), disruptor=None)
    await world.run(o.pod(nodeSelector={"in": "a"}), o.pod(nodeSelector={"in": "b"}))
    for name in "ba":
        await world.drift(name)
        await world.wait(20)
    await world.cluster.stop()
    world.cluster.calls.clear()
    await world.start()
    made = [
        call.key.name[0]
        for call in world.cluster.writes
        if call.verb == "create" and "nodeclaims" in call.resource
    ]
    assert made[0] == "b"


@pytest.mark.parametrize("how", ["vanishes", "times out", "restart"])
async def test_a_disruption_is_undone(world, how):
    timers = Timers(replacement_timeout=timedelta(seconds=40), disruption_interval=timedelta(seconds=60))
    await world.start(o.pool(), types=SLOW, timers=timers)
    await world.run(o.pod("web"))
    await world.wait(130)
    await world.drift()
    await world.wait(50)
    (old,) = await marked(world)
    await world.edit(NodePool, "default", {"spec": {"disruption": {"budgets": [{"nodes": "0"}]}}})
    if how == "vanishes":
        await world.client.delete(next(one for one in await world.claims() if one.metadata.name != old))
    elif how == "restart":
        await world.cluster.restart()
    await world.wait(100 if how == "times out" else 1)
    node = await world.client.get(Node, old)
    assert (await marked(world), node.spec.taints, await world.names(Pod)) == ([], [], ["web"])
    assert await world.events("DisruptionUndone")


@pytest.mark.parametrize("grace", [{}, {"terminationGracePeriod": "1h"}])
async def test_what_protects_a_node_from_drift(world, grace):
    await world.start(o.pool(template=grace, disruption=ALL_AT_ONCE), types=[SMALL])
    pods = [
        o.pod("by-node", "2"),
        o.pod("by-pod", "2", annotations=KEEP),
        o.pod("by-pdb", "2", labels={"app": "db"}),
    ]
    by_node, by_pod, by_budget = [pod.spec.node_name for pod in await world.run(*pods)]
    await world.edit(Node, by_node, {"metadata": {"annotations": KEEP}})
    await world.budget("db")
    await world.drift()
    await world.wait(80)
    assert set(await marked(world)) == ({by_pod, by_budget} if grace else set())
    assert len(set(await world.events("DisruptionBlocked"))) >= (1 if grace else 3)


async def test_a_drifted_node_stays_if_a_pod_would_have_no_place(world):
    await world.start(o.pool(labels={"new": "no"}))
    await world.run(o.pod(nodeSelector={"new": "no"}))
    await world.drift()
    await world.wait(60)
    assert (len(await world.claims()), await marked(world)) == (1, [])
    assert "would have no place" in (await world.events("DisruptionBlocked"))[0]


async def test_a_static_pool_is_replaced_one_for_one_and_never_consolidated(world):
    await world.start(o.pool(replicas=2, after="0s"), types=[entry("small", 2, 1.0, joinSeconds=10)])
    await world.wait(80)
    assert world.calls.count("create") == 2
    await world.drift()
    await world.wait(100)
    assert [one.metadata.labels.get("new") for one in await world.claims()] == ["yes", "yes"]
    assert world.calls.count("create") == 4


@pytest.mark.parametrize(("policy", "left"), [("WhenEmptyOrUnderutilized", 1), ("WhenEmpty", 2)])
async def test_a_node_goes_if_its_pods_fit_on_the_others(world, policy, left):
    await world.start(o.pool(after="0s", disruption={"consolidationPolicy": policy}), types=[SMALL])
    await world.run(o.pod("a", "1500m"), o.pod("b", "1500m"), o.pod("c", "500m"), o.pod("d", "500m"))
    await remove(world, "a", "b")
    await world.wait(70)
    assert (len(await world.machines()), world.calls.count("create")) == (left, 2)


@pytest.mark.parametrize(
    ("types", "then"),
    [
        ([SMALL, LARGE], "small"),
        ([entry("small", 2, 3.0), LARGE], "large"),
        ([entry("small", 2, 1.0, offerings=[{"capacityType": "spot"}]), LARGE], "small"),
        (
            [
                entry(name, cpu, cpu, offerings=[{"capacityType": "spot"}])
                for name, cpu in [("small", 2), ("large", 8)]
            ],
            "large",
        ),
    ],
    ids=["cheaper", "same price", "spot for on-demand", "spot for spot"],
)
async def test_a_node_is_replaced_only_by_a_strictly_cheaper_one(world, types, then):
    await world.start(o.pool(after="0s"), types=types)
    await world.run(o.pod("big", "6"), o.pod("little"))
    await remove(world, "big")
    await world.wait(60)
    claim = await world.claim()
    assert claim.metadata.labels[k.TYPE] == then
    if then == "small":
        assert [one.values for one in claim.spec.requirements if one.key == k.TYPE] == [["small"]]
