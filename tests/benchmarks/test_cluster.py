"""What a large fleet costs the cluster controllers, and fault exploration at full depth."""

import gc
import time
from datetime import timedelta

from reconcilekit.testing import in_memory_cluster
from tests.controllers.cluster import karmada as k
from tests.controllers.cluster.exploring import explore_fleet

CLUSTERS = 500
QUIET = timedelta(minutes=1)


def setup(manager):
    k.controller(failover=True)(manager)
    k.taint_manager(resource_eviction_rate=None)(manager)


async def cpu_seconds(action):
    gc.collect()
    gc.disable()  # One full collection of the in-memory server's objects would drown a small figure.
    try:
        began = time.process_time()
        await action
        return time.process_time() - began
    finally:
        gc.enable()


async def measure(bindings, shares):
    """The least CPU of a quiet minute, and of evicting from a cluster with each share of the bindings."""
    async with in_memory_cluster(kinds=k.kinds()) as cluster:
        fleet = k.Fleet(cluster.client, cluster.clock)
        names = [f"member-{number}" for number in range(CLUSTERS)]
        failing = dict(zip(names, shares * 3, strict=False))
        homes = [name for name, share in failing.items() for _ in range(share)]
        others = names[len(failing) :]
        homes += [others[number % len(others)] for number in range(bindings - len(homes))]
        for name in names:
            await fleet.join(name)
        for number, home in enumerate(homes):
            await fleet.bind(f"web-{number}", home)

        async def fail(name):
            await fleet.set_taints(name, k.BROKEN)
            await cluster.settle()

        async with fleet.renewing(*names):
            await cluster.start(setup)
            await cluster.advance(QUIET + k.SECOND)
            cluster.calls.clear()
            quiet = min([await cpu_seconds(cluster.advance(QUIET)) for _ in range(3)])
            assert [call for call in cluster.calls if call.verb != "watch"] == []
            costs = {share: [] for share in shares}
            for name, share in failing.items():
                cluster.calls.clear()
                costs[share].append(await cpu_seconds(fail(name)))
                assert sum("bindings" in call.resource for call in cluster.writes) == share
                assert len(cluster.calls) <= 2 * share + 5
        return quiet, {share: min(runs) for share, runs in costs.items()}


async def test_a_quiet_fleet_writes_nothing_and_a_failure_costs_in_proportion_to_its_own_bindings():
    results = {bindings: await measure(bindings, [40, 400]) for bindings in (2_000, 20_000)}
    for bindings, (quiet, costs) in results.items():
        failures = ", ".join(f"{cost * 1000:.0f} ms to evict {share}" for share, cost in costs.items())
        print(f"\n{CLUSTERS} clusters, {bindings} bindings: {quiet:.2f} s a quiet minute, {failures}")
    (_, small), (_, large) = results.values()
    assert large[400] <= 13 * large[40]
    assert large[40] <= 2 * small[40]


def test_no_fault_evicts_falsely_or_leaks_a_namespace():
    exploration = explore_fleet(combinations=100)
    print(f"\n{len(exploration.fault_points)} single faults, 100 combinations")
    assert len(exploration.fault_points) > 100
