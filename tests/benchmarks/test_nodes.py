"""What one round of provisioning costs."""

import asyncio
import gc
import itertools
import sys
import time
from datetime import timedelta
from random import Random

import pytest

from reconcilekit import Client, Manager, MergePatch
from reconcilekit.controllers.disruption import LabelScheme, NodeClaim
from reconcilekit.controllers.nodes import PoolStatus, Provisioner, Scheduler, Timers
from reconcilekit.testing import ControlPlane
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
    """In CPU time, which a busy machine does not inflate. The planner's thread holds the loop only to collect."""
    pending = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    with ControlPlane(kinds=k.kinds()) as plane:
        async with Client(plane.config) as client:
            await ready_class(client)
            await client.create(o.pool())
            pods = workloads(5000)

            async def fill():
                for pod in pods:
                    await client.patch_status(await client.create(pod), MergePatch({"status": pending}))

            await asyncio.gather(*(fill() for _ in range(8)))
        manager, began = Manager(plane.config), asyncio.Event()
        timers = Timers(batch_idle=timedelta(seconds=5), batch_max=timedelta(minutes=1))
        for part in (PoolStatus, Provisioner):
            part(manager.client, Catalogue(began), timers=timers).setup_with_manager(manager)
        gc.collect()
        gc.freeze()  # As `run` does.
        async with manager.running():
            await began.wait()
            start, turns, collections = time.process_time(), [time.thread_time()], []
            gc.callbacks.append(note := lambda phase, info: collections.append(time.thread_time()))
            while len(manager.cache.informer(NodeClaim).keys()) < 90:
                await asyncio.sleep(0.001)
                turns.append(time.thread_time())
            gc.callbacks.remove(note)
            seconds = time.process_time() - start
        gc.unfreeze()
    turn = max(later - earlier for earlier, later in itertools.pairwise(turns))
    pause = max(stop - start for start, stop in zip(collections[::2], collections[1::2], strict=True))
    print(
        f"\na round: {seconds:.1f} s; longest turn {turn * 1000:.0f} ms; longest collection {pause * 1000:.0f} ms"
    )
    assert seconds < 10
    assert max(turn, pause + sys.getswitchinterval()) < 0.1
