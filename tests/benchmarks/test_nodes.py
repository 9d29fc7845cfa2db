"""What one round of provisioning costs."""

import asyncio
import gc
import itertools
import time
from datetime import timedelta
from random import Random

import pytest

from reconcilekit import MergePatch
from reconcilekit.controllers.disruption import LabelScheme, NodeClaim, NodePool
from reconcilekit.controllers.nodes import PoolStatus, Provisioner, Scheduler, Timers
from reconcilekit.testing import in_memory_cluster
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodes import objects as o
from tests.controllers.nodes.world import ready_class

TYPES = [
    o.instance_type(
        f"type{index}",
        2 ** (1 + index % 6),
        price=2 ** (1 + index % 6) + index / 1000,
        arch=("amd64", "arm64")[index // 6 % 2],
        kinds=("on-demand", "spot"),
    )
    for index in range(600)
]


def workloads(count):
    """Deployments of 25 replicas. A fifth each: plain, selecting, spread by zone, spread by host, and one to a host."""
    random = Random(0)
    for number in range(count // 25):
        app = f"app{number}"
        spec = [
            {},
            {"nodeSelector": {k.ARCH: random.choice(["amd64", "arm64"]), k.ZONE: random.choice("abc")}},
            {"topologySpreadConstraints": [o.spread(app)]},
            {"topologySpreadConstraints": [o.spread(app, o.HOSTNAME)]},
            {"affinity": o.pod_affinity("podAntiAffinity", app, o.HOSTNAME)},
        ][number % 5]
        containers = [o.container(f"{random.randint(100, 2000)}m", memory=f"{random.randint(64, 4096)}Mi")]
        yield from (o.pod(labels={"app": app}, containers=containers, **spec) for _ in range(25))


def all_different(count):
    random = Random(0)
    for _ in range(count):
        yield o.pod(
            containers=[o.container(f"{random.randint(100, 2000)}m", memory=f"{random.randint(64, 4096)}Mi")]
        )


def cost(make, count):
    pods, daemons = list(make(count)), [o.daemon_set(f"agent{index}") for index in range(3)]
    gc.collect()
    start = time.process_time()
    plan = Scheduler(daemon_sets=daemons).solve(pods, [], [o.offer(types=TYPES)])
    seconds = time.process_time() - start
    assert not plan.failures
    return seconds, len(plan.new_nodes)


@pytest.mark.parametrize("make", [workloads, all_different])
def test_a_plan_for_5000_pods_costs_at_most_twelve_times_one_for_500(make):
    (few, _), (many, nodes) = (min(cost(make, count) for _ in range(3)) for count in (500, 5000))
    print(
        f"\n{make.__name__}: 500 Pods {few:.2f} s, 5,000 Pods {many:.2f} s on {nodes} nodes, {many / few:.1f} times"
    )
    assert many < 10
    assert many <= 12 * few


class Catalogue:
    node_classes, labels = k.Cloud.node_classes, LabelScheme()

    def __init__(self, asked):
        self._asked = asked

    async def get_instance_types(self, pool):
        self._asked.set()
        return TYPES


async def test_a_round_for_5000_pods_never_holds_the_event_loop_for_long():
    """By the process's CPU time between two turns of the loop, which a busy machine does not inflate."""
    pending = {
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    }
    began = asyncio.Event()

    def setup(manager):
        for part in (PoolStatus, Provisioner):
            part(
                manager.client, Catalogue(began), timers=Timers(batch_idle=timedelta(seconds=5))
            ).setup_with_manager(manager)

    async with in_memory_cluster(kinds=[NodePool, NodeClaim, k.EC2NodeClass]) as cluster:
        await ready_class(cluster.client)
        await cluster.client.create(o.pool())
        for pod in workloads(5000):
            await cluster.client.patch_status(await cluster.client.create(pod), MergePatch(pending))
        claims = (await cluster.start(setup)).cache.informer(NodeClaim)
        gc.collect()
        gc.freeze()  # The server's objects would be in another process.
        await began.wait()
        turns = [time.process_time()]
        while len(claims.keys()) < 90:
            time.sleep(0.001)  # Real time, for the planner's thread: virtual time stands still meanwhile.
            await asyncio.sleep(0)
            turns.append(time.process_time())
        gc.unfreeze()
    longest = max(later - earlier for earlier, later in itertools.pairwise(turns))
    print(
        f"\na whole round: {turns[-1] - turns[0]:.2f} s of CPU, holding the loop for {longest * 1000:.0f} ms at most"
    )
    assert longest < 0.1
