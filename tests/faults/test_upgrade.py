"""What the first release left in a cluster, in stored format 1, is taken over by today's program."""

from datetime import UTC, datetime

import pytest

from reconcilekit import Condition, LeaderElection, Operator, set_controller_reference
from reconcilekit.api.coordination.v1 import Lease, LeaseSpec
from reconcilekit.api.core.v1 import ConfigMap
from tests.support.observing import seconds
from tests.support.operator import eventually
from tests.support.shops import Reporting, Shop


@pytest.mark.cluster("real", "memory")
@pytest.mark.parametrize(("name", "field_manager"), [(None, "reconcilekit"), ("shops", "shops")])
async def test_leases_finalizers_conditions_and_applied_fields_are_taken_over(
    cluster, shops, name, field_manager
):
    release = shops.client.with_options(field_manager=field_manager)
    shop = await release.create(
        Shop(metadata=shops.named(finalizers=["a.io/close"], annotations={"a.io/id": "7"}))
    )
    since = datetime(2020, 1, 1, tzinfo=UTC)
    shop.status.conditions = [
        Condition(
            type="Ready",
            status="True",
            reason="Reconciled",
            message="",
            observed_generation=1,
            last_transition_time=since,
        )
    ]
    shops.key = (await release.patch_status(shop)).key
    config = ConfigMap(metadata=shops.named(), data={"changed": "old", "dropped": "old"})
    set_controller_reference(config, owner=shop)
    await release.apply(config)
    left = LeaseSpec(holder_identity="", lease_duration_seconds=1, lease_transitions=3)
    await release.create(
        Lease(metadata=shops.named("lock", annotations={"reconcilekit.dev/shards": "1"}), spec=left)
    )
    labels = {"reconcilekit.dev/shard-group": "0c030586945fe504"}
    await release.create(Lease(metadata=shops.named("lock-shard-0", labels=labels), spec=left))
    finalized = []

    class Today(Reporting):
        finalizer = "a.io/close"

        async def reconcile(self, shop):
            config = ConfigMap(metadata=shops.named(), data={"changed": "new"})
            set_controller_reference(config, owner=shop)
            await self.client.apply(config)

        async def finalize(self, shop):
            finalized.append(shop.metadata.annotations["a.io/id"])

    async def is_changed():
        return (await release.get(ConfigMap, shop.key)).data == {"changed": "new"}

    operator = Operator(lambda m: m.controller(Shop).complete(Today(m.client), sharded=True), name=name)
    election = LeaderElection(name="lock", namespace=shops.namespace, retry_period=seconds(0.2))
    await cluster.start(operator, leader_election=election, shards=1, namespaces=[shops.namespace])
    await eventually(is_changed)
    await cluster.settle()
    assert (await shops.condition()).last_transition_time == since
    for lease in ("lock", "lock-shard-0"):
        taken = await release.get(Lease, lease, namespace=shops.namespace)
        assert (taken.spec.lease_transitions, taken.metadata.labels) == (
            4,
            labels if "shard" in lease else {},
        )
    await shops.delete()
    assert (finalized, await release.find(Shop, shop.key)) == (["7"], None)
