"""A rolling reboot with the sample configuration, for fault exploration."""

from datetime import timedelta

from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.maintenance import load_config
from reconcilekit.testing import explore
from tests.controllers.maintenance.world import MAINTAINED, OPERATIONAL, STATE, node, operator, pod
from tests.support.operator import EXAMPLES

NEEDED, ALLOWED = "example.com/reboot-needed", "example.com/reboot-now"
SAMPLE = (EXAMPLES / "maintenance.yaml").read_text()


async def create_node_to_reboot(client, name):
    created = await client.create(node(name, {NEEDED: ""}, profile="reboot"))
    created.status = type(created.status).from_dict({"conditions": [{"type": "Ready", "status": "True"}]})
    await client.patch_status(created)


async def act_as_the_nodes(client):
    """End terminating Pods, and reboot where that is allowed. Says whether the maintenance is over."""
    pods = await client.list(Pod, namespace="default")
    for one in pods:
        if one.metadata.deletion_timestamp:
            await client.delete(one, grace_period=timedelta(0), missing_ok=True)
    nodes = await client.list(Node)
    for one in nodes:
        if {NEEDED, ALLOWED} <= one.metadata.labels.keys():
            assert one.spec.unschedulable
            assert not await client.list(Pod, fields={"spec.nodeName": one.metadata.name})
            del one.metadata.labels[NEEDED]
            await client.patch(one)
    return all(
        NEEDED not in one.metadata.labels and one.metadata.labels[STATE] == OPERATIONAL for one in nodes
    )


def explore_rolling_reboot(*, nodes, limit, **options):
    async def scenario(cluster):
        for number in range(nodes):
            await create_node_to_reboot(cluster.client, f"n{number}")
            await cluster.client.create(pod(f"app{number}", f"n{number}"))
        for _ in range(10 * nodes):
            await cluster.advance(timedelta(seconds=31))
            if await act_as_the_nodes(cluster.client):
                return
        raise AssertionError("the maintenance did not finish")

    def within_the_limit(state):
        assert sum(one.metadata.labels.get(STATE) == MAINTAINED for one in state.list(Node)) <= limit

    def no_eviction_without_a_cordon(state):
        cordoned = {one.metadata.name for one in state.list(Node) if one.spec.unschedulable}
        assert {one.spec.node_name for one in state.list(Pod) if one.metadata.deletion_timestamp} <= cordoned

    setup = operator(load_config(SAMPLE.replace("max: 2", f"max: {limit}")))
    return explore(setup, scenario, invariants=[within_the_limit, no_eviction_without_a_cordon], **options)
