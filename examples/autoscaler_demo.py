"""Pending Pods get nodes, the pool drifts, and the fleet rolls and shrinks. It needs no cluster and no cloud.

autoscaler.py runs against the in-memory API server, on virtual time, so ten minutes pass in a few seconds. Run
it from the repository as `python -m examples.autoscaler_demo`.
"""

import asyncio
import logging
from collections import Counter
from datetime import timedelta
from pathlib import Path

import structlog

from examples.autoscaler import operator
from reconcilekit import Condition, MergePatch, is_condition_true
from reconcilekit.api.core.v1 import Pod
from reconcilekit.controllers.disruption import NodeClaim, NodePool
from reconcilekit.controllers.nodeclass import EC2NodeClass
from reconcilekit.testing import TestCluster, in_memory_cluster

NODE_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
POOL = {
    "template": {"metadata": {"labels": {"release": "1"}}, "spec": {"nodeClassRef": NODE_CLASS}},
    "disruption": {"consolidateAfter": "1m", "budgets": [{"nodes": "1"}]},
}
WEB = {"containers": [{"name": "web", "image": "web", "resources": {"requests": {"cpu": "1500m"}}}]}


async def keep_replicas(cluster: TestCluster, replicas: int) -> list[Pod]:
    """What a Deployment would do."""
    pods = await cluster.client.list(Pod)
    for pod in pods[replicas:]:
        await cluster.client.delete(pod)
    for _ in range(replicas - len(pods)):
        metadata = {"generateName": "web-", "namespace": "default"}
        pods.append(await cluster.client.create(Pod.from_dict({"metadata": metadata, "spec": WEB})))
    return pods[:replicas]


def describe(claim: NodeClaim) -> str:
    labels, conditions = claim.metadata.labels, claim.status.conditions
    what = f"{labels.get('node.kubernetes.io/instance-type', 'claim')} v{labels['release']}"
    if claim.metadata.deletion_timestamp:
        return f"{what} draining"
    if not is_condition_true(conditions, "Initialized"):
        return f"{what} starting"
    return f"{what} drifted" if is_condition_true(conditions, "Drifted") else what


async def watch(cluster: TestCluster, replicas: int, minutes: int) -> None:
    """Let some time pass, and print a line whenever the state changes."""
    last = ""
    for _ in range(minutes * 20):
        pods = await keep_replicas(cluster, replicas)
        nodes = Counter(map(describe, await cluster.client.list(NodeClaim)))
        fleet = ", ".join(f"{count} {what}" for what, count in sorted(nodes.items())) or "no nodes"
        state = f"{sum(pod.status.phase == 'Running' for pod in pods):2}/{replicas} Pods running on {fleet}"
        if state != last:
            print(f"  {cluster.clock.now():%M:%S}  {state}", flush=True)
        last = state
        await cluster.advance(timedelta(seconds=3))


async def main() -> None:
    async with in_memory_cluster(kinds=[NodePool, NodeClaim, EC2NodeClass]) as cluster:
        client = cluster.client
        node_class = await client.create(EC2NodeClass.from_dict({"metadata": {"name": "default"}}))
        ready = Condition(type="Ready", status="True", reason="Ready", message="")
        ready.last_transition_time = cluster.clock.now()
        node_class.status.conditions = [ready]
        await client.patch_status(node_class)
        pool = await client.create(NodePool.from_dict({"metadata": {"name": "default"}, "spec": POOL}))
        await cluster.start(
            operator, flags=[f"--instance-types={Path(__file__).with_name('simulated_cloud.json')}"]
        )

        print("Pending Pods get nodes")
        await watch(cluster, 15, minutes=1)
        print("The pool changes, so its nodes drift, and are replaced one at a time")
        await client.patch(
            pool, MergePatch({"spec": {"template": {"metadata": {"labels": {"release": "2"}}}}})
        )
        await watch(cluster, 15, minutes=3)
        print("The workload shrinks, and so does the fleet")
        await watch(cluster, 1, minutes=4)
        print("The last Pod goes")
        await watch(cluster, 0, minutes=2)


if __name__ == "__main__":
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    asyncio.run(main())
