"""Launch, drift and scale-down under crashes, lost replies and stalled watches. `nox -s autoscaler` tries far more.

The scenario plays the kubelets, kube-scheduler and a Deployment, so that the faults hit the autoscaler alone.
"""

import asyncio
import os
from collections import Counter
from datetime import timedelta

from reconcilekit import MergePatch, ObjectMeta, is_condition_true
from reconcilekit.api.core.v1 import Binding, Node, ObjectReference, Pod
from reconcilekit.controllers.disruption import LabelScheme, NodeClaim, NodeClaimNotFoundError, NodePool
from reconcilekit.controllers.nodes import Autoscaler, Timers
from reconcilekit.tasks import in_background
from reconcilekit.testing import OutsideSystem, explore
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodes import objects as o
from tests.controllers.nodes.world import ready_class

FAULTS = int(os.environ.get("AUTOSCALER_FAULTS", "2"))
TYPE = o.instance_type("small", 2, zones="a")
SECOND = timedelta(seconds=1)
# Shorter, so that there are fewer steps. The garbage collector would hide a leak, so it is left out.
TIMERS = Timers(
    min_drain=SECOND, terminate_poll=SECOND, validation_delay=5 * SECOND, disruption_interval=5 * SECOND
)


class Rack:
    node_classes, labels = k.Cloud.node_classes, LabelScheme()

    def __init__(self):
        self.machines, self.launches, self.joined = {}, Counter(), set()

    async def get_instance_types(self, pool):
        return [TYPE]

    async def is_drifted(self, claim):
        return None

    async def create(self, claim):
        name = claim.metadata.name
        if name not in self.machines:
            self.launches[name] += 1
            labels = {k.TYPE: "small", k.ZONE: "a", k.CAPACITY: "on-demand", k.ARCH: "amd64"}
            size = {key: str(amount) for key, amount in TYPE.capacity.items()}
            status = {"providerID": f"rack://{name}", "capacity": size, "allocatable": size}
            self.machines[name] = {"metadata": {"name": name, "labels": labels}, "status": status}
        return NodeClaim.from_dict(self.machines[name])

    async def get(self, provider_id):
        if (name := provider_id.removeprefix("rack://")) not in self.machines:
            raise NodeClaimNotFoundError(name)
        return NodeClaim.from_dict(self.machines[name])

    async def list(self):
        return [NodeClaim.from_dict(one) for one in self.machines.values()]

    async def delete(self, claim):
        if not self.machines.pop(claim.metadata.name, None):
            raise NodeClaimNotFoundError(claim.metadata.name)


async def tick(client, rack, replicas):
    for name in sorted(rack.machines.keys() - rack.joined):
        rack.joined.add(name)
        machine = rack.machines[name]
        spec = {
            "providerID": f"rack://{name}",
            "taints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}],
        }
        node = await client.create(Node.from_dict({"metadata": machine["metadata"], "spec": spec}))
        status = {
            "allocatable": machine["status"]["allocatable"],
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        await client.patch_status(node, MergePatch({"status": status}))
    pods = {pod.metadata.name: pod for pod in await client.list(Pod)}
    wanted = [f"web{index}" for index in range(replicas)]
    for name, pod in list(pods.items()):
        if pod.metadata.deletion_timestamp or name not in wanted:
            await client.delete(pods.pop(name), grace_period=timedelta(0))
    taken = {pod.spec.node_name for pod in pods.values()}
    free = [
        one.metadata.name
        for one in await client.list(Node)
        if not one.spec.taints and one.metadata.name not in taken
    ]
    for name in wanted:
        pod = pods.get(name) or await client.create(o.pod(name, "1500m"))
        if not pod.spec.node_name and free:
            binding = Binding(
                metadata=ObjectMeta(name=name), target=ObjectReference(kind="Node", name=free.pop())
            )
            await client.subresource(pod, "binding").create(binding)
        elif not pod.spec.node_name:
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            await client.patch_status(pod, MergePatch({"status": {"conditions": [condition]}}))


def is_leaving(claim, nodes):
    tainted = any(
        one.metadata.name == claim.metadata.name and "karpenter.sh/disrupted" in str(one.spec.taints)
        for one in nodes
    )
    return bool(claim.metadata.deletion_timestamp or k.reason(claim, "DisruptionReason") or tainted)


def explore_autoscaler(then=None, *, most_launches):
    rack = OutsideSystem(
        Rack, state=lambda fake: {"machines": len(fake.machines)}, reads=["get*", "list", "is_drifted"]
    )

    def setup(manager):
        Autoscaler(manager.client, rack.client, timers=TIMERS, garbage_collector=None).setup_with_manager(
            manager
        )

    wanted = {}

    async def play_the_rest(client):
        while True:
            await tick(client, rack.fake, wanted["replicas"])
            await asyncio.sleep(5)

    async def reach(cluster, replicas, release):
        wanted["replicas"] = replicas

        def is_done(claim):
            is_ready = is_condition_true(claim.status.conditions, "Ready")
            return is_ready and claim.metadata.labels["release"] == release and not is_leaving(claim, ())

        for _ in range(100):
            claims, pods = await cluster.client.list(NodeClaim), await cluster.client.list(Pod)
            if (
                len(claims) == replicas
                and all(map(is_done, claims))
                and all(pod.spec.node_name for pod in pods)
            ):
                assert len(rack.fake.machines) == len(await cluster.client.list(Node)) == replicas
                return
            await cluster.advance(12 * SECOND)
        raise AssertionError(f"the fleet never got to {replicas} nodes of release {release}")

    async def scenario(cluster):
        wanted["replicas"] = 2
        async with in_background(lambda: play_the_rest(cluster.client)):
            await act(cluster)

    async def act(cluster):
        await ready_class(cluster.client)
        budget = {"budgets": [{"nodes": "1"}]}
        await cluster.client.create(o.pool(labels={"release": "1"}, after="0s", disruption=budget))
        await reach(cluster, 2, "1")
        if then == "drift":
            change = {"spec": {"template": {"metadata": {"labels": {"release": "2"}}}}}
            await cluster.client.patch(await cluster.client.get(NodePool, "default"), MergePatch(change))
            await reach(cluster, 2, "2")
        elif then == "scale down":
            await reach(cluster, 0, "1")

    def no_machine_is_leaked(state):
        assert rack.fake.machines.keys() <= {claim.metadata.name for claim in state.list(NodeClaim)}

    def no_machine_is_doubled(state):
        assert max(rack.fake.launches.values(), default=0) <= 1
        assert len(rack.fake.launches) <= most_launches

    def the_budget_holds(state):
        nodes = state.list(Node)
        initialized = [
            one for one in state.list(NodeClaim) if is_condition_true(one.status.conditions, "Initialized")
        ]
        assert sum(is_leaving(claim, nodes) for claim in initialized) <= 1

    def no_pod_loses_its_machine(state):
        assert {pod.spec.node_name for pod in state.list(Pod)} - {None} <= rack.fake.machines.keys()

    exploration = explore(
        setup,
        scenario,
        kinds=k.kinds(),
        outside=[rack],
        invariants=[no_machine_is_leaked, no_machine_is_doubled, the_budget_holds, no_pod_loses_its_machine],
        # A claim that cannot launch is given up on purpose. It is machines that must not be doubled.
        compare_counts=False,
        masks=[r"default-[a-z0-9]{5}"],
        ignore=["status.lastPodEventTime"],
        max_single_faults=FAULTS,
        combinations=FAULTS // 4,
        quiet_period=30 * SECOND,
    )
    print(f"{then or 'launch'}: {len(exploration.fault_points)} fault points, {len(exploration.traces)} runs")


def test_a_launch():
    explore_autoscaler(most_launches=2)


def test_a_drift():
    explore_autoscaler("drift", most_launches=4)


def test_a_scale_down():
    explore_autoscaler("scale down", most_launches=2)
