"""What a fleet of NodeClaims costs the disruption controller, and fault exploration at full depth."""

import gc
import time
from collections import Counter
from datetime import timedelta

from reconcilekit.controllers import nodeclass
from reconcilekit.controllers.disruption import Controller
from reconcilekit.testing import in_memory_cluster
from tests.controllers.disruption import karpenter as k
from tests.controllers.disruption.exploring import explore_disruption
from tests.controllers.nodeclass import fake_aws
from tests.controllers.nodeclass.exploring import explore_nodeclass

CLAIMS_IN_A_POOL = 50


def setup(manager):
    Controller(manager.client, k.Cloud()).setup_with_manager(manager)


async def cpu_seconds(cluster, action):
    gc.collect()
    began = time.process_time()
    await action
    await cluster.settle(timeout=timedelta(minutes=10))
    return time.process_time() - began


async def settle_a_fleet(size):
    """Every claim becomes Consolidatable, and every second one Drifted too."""
    async with in_memory_cluster(kinds=k.kinds()) as cluster:
        for number in range(size):
            pool = f"pool-{number // CLAIMS_IN_A_POOL}"
            if number % CLAIMS_IN_A_POOL == 0:
                await k.create(
                    cluster.client, k.pool(pool, after="0s", requirements=[(k.ARCH, "In", "amd64")])
                )
            labels = {k.POOL: pool, k.ARCH: "arm64" if number % 2 else "amd64"}
            await k.create(cluster.client, k.claim(f"claim-{number}", labels=labels))
        first = await cpu_seconds(cluster, cluster.start(setup))
        writes = Counter(call.key for call in cluster.writes)
        assert (len(writes), max(writes.values())) == (size, 1)
        assert len(await k.reasons(cluster.client)) == size // 2
        cluster.calls.clear()
        again = await cpu_seconds(cluster, cluster.restart())
        assert cluster.writes == []
        return first, again


async def test_a_fleet_settles_with_one_write_a_claim_and_cpu_in_proportion_to_its_size():
    costs = {500: [], 5000: []}
    for size in (500, 5000) * 3:
        costs[size].append(await settle_a_fleet(size))
    best = {size: [min(column) for column in zip(*runs, strict=True)] for size, runs in costs.items()}
    for size, (first, again) in best.items():
        print(f"\n{size} claims: {first:.2f} s of CPU to settle, {again:.2f} s after a restart")
    print(f"ten times the claims cost {best[5000][0] / best[500][0]:.1f} times the CPU")
    assert best[5000][0] <= 12 * best[500][0]


async def test_a_restart_with_nodeclass_asks_ec2_little_however_large_the_fleet_and_the_catalogue():
    aws, ours, names = fake_aws.FakeAWS(), fake_aws.tagged({"eks:eks-cluster-name": "test"}), range(900)
    aws.instances = [fake_aws.instance(f"i-{number}", **ours) for number in range(5000)]
    aws.types = [fake_aws.instance_type(f"m{name}.large") for name in names]
    aws.offerings = [
        {"InstanceType": f"m{name}.large", "Location": f"us-east-1{zone}"}
        for name in names
        for zone in "abcdef"
    ]

    async def both(manager):
        providers = await manager.enter_async_context(aws.providers())
        nodeclass.Controller(manager.client, providers, **fake_aws.WHERE).setup_with_manager(manager)
        cloud = nodeclass.AWSCloudProvider(manager.client, providers)
        Controller(manager.client, cloud, instance_type_check_delay=timedelta(0)).setup_with_manager(manager)

    async def start_and_judge_every_claim():
        await cluster.start(both)
        await cluster.advance(timedelta(seconds=30))

    async with in_memory_cluster(kinds=k.kinds()) as cluster:
        for obj in (k.node_class(), k.pool()):
            await k.create(cluster.client, obj)
        for number in range(5000):
            status = {"imageID": "ami-1", "providerID": f"aws:///us-east-1a/i-{number}"}
            labels = {k.TYPE: f"m{number % 900}.large"}
            await k.create(cluster.client, k.claim(f"claim-{number}", labels=labels, **status))
        await start_and_judge_every_claim()
        await cluster.stop()
        aws.calls.clear()
        aws.instances[-1]["SubnetId"] = "subnet-old"
        seconds = await cpu_seconds(cluster, start_and_judge_every_claim())
        calls = len(aws.requests("DescribeInstances"))
        print(
            f"\n5,000 claims and 900 types: {seconds:.1f} s of CPU and {calls} DescribeInstances after a restart"
        )
        assert await k.reasons(cluster.client) == {"claim-4999": "SubnetDrift"}
        assert calls <= 30
        assert seconds < 5


def test_no_fault_harms_either_controller():
    for explore in (explore_disruption, explore_nodeclass):
        exploration = explore(combinations=200)
        print(f"\n{explore.__name__}: {len(exploration.fault_points)} single faults, 200 combinations")
        assert len(exploration.fault_points) > 50
