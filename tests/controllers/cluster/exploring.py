"""A fleet in which one cluster dies and recovers, two leave, and then all are cut off, for fault exploration."""

from reconcilekit.api.core.v1 import Namespace
from reconcilekit.controllers.cluster import Cluster, ClusterResourceBinding, ResourceBinding
from reconcilekit.testing import explore
from tests.controllers.cluster import karmada as k


def explore_fleet(**options):
    def setup(manager):
        k.controller(failover=True, failover_eviction_timeout=60 * k.SECOND)(manager)
        k.taint_manager()(manager)

    async def scenario(cluster):
        fleet = k.Fleet(cluster.client, cluster.clock)
        for name in ("alive", "dead", "leaving"):
            await fleet.join(name)
        await fleet.bind("web", "alive", "dead")
        await fleet.bind("role", "alive", "dead", kind=ClusterResourceBinding)
        await fleet.bind("patient", "alive", "dead", tolerations=[k.tolerate()])
        await fleet.bind("guest", "alive", "leaving")
        async with fleet.renewing("alive"):
            await cluster.advance(20 * k.SECOND)
            await fleet.work("w", "leaving", k.EXECUTION)
            await fleet.leave("leaving")
            await cluster.advance(400 * k.SECOND)
            assert await fleet.placed_on("dead") == ["patient"]
            assert await fleet.get("leaving") is None

            await fleet.report("dead", "True")
            async with fleet.renewing("dead"):
                await cluster.advance(30 * k.SECOND)
                assert await fleet.taints("dead") == []
                await fleet.join("brief", "Push")
                await cluster.settle()
                await fleet.leave("brief")
                await cluster.advance(30 * k.SECOND)
        # Now every agent is cut off, which must cost no binding anything.
        await cluster.advance(150 * k.SECOND)

    def no_binding_loses_a_cluster_that_it_tolerates_or_that_renews(state):
        for binding in state.list(ResourceBinding) + state.list(ClusterResourceBinding):
            names = {target.name for target in binding.spec.clusters}
            assert "alive" in names
            assert "dead" in names or binding.metadata.name != "patient"

    def no_execution_namespace_outlives_its_cluster(state):
        spaces = {one.metadata.name for one in state.list(Namespace) if "karmada-es-" in one.metadata.name}
        assert spaces <= {f"karmada-es-{one.metadata.name}" for one in state.list(Cluster)}

    invariants = [
        no_binding_loses_a_cluster_that_it_tolerates_or_that_renews,
        no_execution_namespace_outlives_its_cluster,
    ]
    return explore(setup, scenario, kinds=k.kinds(), invariants=invariants, **options)
