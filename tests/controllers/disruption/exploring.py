"""The life of a pool and its claims, for fault exploration."""

from datetime import timedelta

from reconcilekit import Condition, MergePatch
from reconcilekit.controllers.disruption import Controller, HashController, NodeClaim, NodePool
from reconcilekit.testing import OutsideSystem, explore
from tests.controllers.disruption import karpenter as k


def explore_disruption(**options):
    cloud = OutsideSystem(k.Cloud, state=lambda fake: {}, reads=["*"])
    seen_healthy = set()

    def setup(manager):
        Controller(manager.client, cloud.client, instance_type_check_delay=timedelta(0)).setup_with_manager(
            manager
        )
        HashController(manager.client, cloud.client).setup_with_manager(manager)

    async def scenario(cluster):
        seen_healthy.clear()
        client = cluster.client
        pool = await k.create(client, k.pool(after="30s", annotations=k.hashed("1", "v2")))
        await k.create(client, k.claim("amd", annotations=k.hashed("1", "v2")))
        await k.create(client, k.claim("arm", labels={k.ARCH: "arm64"}))
        await cluster.advance(timedelta(minutes=1))
        assert await k.reasons(client) == {}

        amd_only = [{"key": k.ARCH, "operator": "In", "values": ["amd64"]}]
        await client.patch(pool, MergePatch({"spec": {"template": {"spec": {"requirements": amd_only}}}}))
        claim = await client.get(NodeClaim, "arm")
        claim.status.conditions.append(Condition.from_dict(k.condition("Healthy")))
        await client.patch_status(claim)
        seen_healthy.add("arm")
        await cluster.settle()
        assert await k.reasons(client) == {"arm": "RequirementsDrifted"}

        await client.patch(pool, MergePatch({"spec": {"template": {"spec": {"expireAfter": "1h"}}}}))
        await cluster.settle()
        assert await k.reasons(client) == {"amd": "NodePoolDrifted", "arm": "NodePoolDrifted"}

    def no_condition_is_lost(state):
        return all(
            k.reason(one, "Healthy") for one in state.list(NodeClaim) if one.metadata.name in seen_healthy
        )

    def nothing_drifts_before_the_pool_changes(state):
        untouched = all(pool.metadata.generation == 1 for pool in state.list(NodePool))
        return not (untouched and any(k.reason(claim) for claim in state.list(NodeClaim)))

    invariants = [no_condition_is_lost, nothing_drifts_before_the_pool_changes]
    return explore(setup, scenario, kinds=k.kinds(), outside=[cloud], invariants=invariants, **options)
