"""A pass over all Nodes costs in proportion to their number; and fault exploration at full depth."""

import time

import pytest

from reconcilekit.api.core.v1 import Node
from reconcilekit.testing import in_memory_cluster
from tests.controllers.maintenance.rolling import explore_rolling_reboot
from tests.controllers.maintenance.world import (
    INTERVAL,
    MAINTAINED,
    REQUIRED,
    STATE,
    document,
    go,
    instance,
    node,
    operator,
)

LIMIT = instance("maxMaintenance", "room", max=10, profile="p", groupBy=["zone"])
OTHERS = [
    instance("nodeCount", "enough", count=1),
    instance("anyLabel", "frozen", key="freeze"),
    instance("clusterSemver", "outdated", key="version", profileScoped=True),
    instance("affinity", "first"),
]
STATUS = {
    "images": [{"names": [f"images.example.com/app-{n}@sha256:{n:064}"], "sizeBytes": n} for n in range(30)]
}


async def seconds_for_a_pass(size, checks):
    """Every Node wants maintenance, and thirty have it."""
    chain = " && ".join(one["name"] for one in checks)
    config = document(
        {"name": "p", "maintenance-required": {"transitions": [go(chain, MAINTAINED)]}}, check=checks
    )
    async with in_memory_cluster() as cluster:
        for number in range(size):
            labels = {"zone": f"z{number % 3}", "version": f"1.{number % 4}.0"}
            state = MAINTAINED if number < 30 else REQUIRED
            await cluster.client.create(node(f"n{number}", labels, profile="p", state=state, status=STATUS))
        manager = await cluster.start(operator(config))
        await cluster.advance(INTERVAL / 2)
        costs = []
        for _ in range(5):
            began = time.process_time()
            await cluster.advance(INTERVAL)
            costs.append(time.process_time() - began)
        labels = {"controller": "maintenance", "result": "requeue_after"}
        assert manager.registry.get_sample_value("controller_runtime_reconcile_total", labels) == 6 * size
        assert (
            manager.registry.get_sample_value(
                "maintenance_controller_transition_failure_count", {"profile": "p"}
            )
            is None
        )
        assert len(await cluster.client.list(Node, labels={STATE: str(MAINTAINED)})) == 30
    return min(costs)


@pytest.mark.parametrize(
    "checks", [[LIMIT], [LIMIT, *OTHERS]], ids=["maxMaintenance", "five checks on all Nodes"]
)
async def test_ten_times_the_nodes_cost_at_most_twelve_times_as_much(checks):
    small, large = await seconds_for_a_pass(500, checks), await seconds_for_a_pass(5000, checks)
    print(
        f"\n{len(checks)} check(s): 500 Nodes {small:.3f} s, 5,000 Nodes {large:.3f} s, {large / small:.1f} times"
    )
    assert large <= 12 * small


@pytest.mark.timeout(900)
def test_no_fault_breaks_the_limit_in_a_larger_rolling_reboot():
    exploration = explore_rolling_reboot(nodes=4, limit=2, combinations=100)
    print(f"\n{len(exploration.fault_points)} fault points, {len(exploration.traces)} runs")
    assert len(exploration.fault_points) > 100
