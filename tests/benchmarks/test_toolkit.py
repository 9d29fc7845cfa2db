"""What the toolkit costs in requests and in memory."""

import asyncio
import gc
import re
import tracemalloc
from collections import Counter

from examples.database_operator import Database
from reconcilekit import Client, ObjectMeta, ObjectReconciler
from reconcilekit.api.core.v1 import Secret
from reconcilekit.testing import ControlPlane, in_memory_cluster
from tests.support.operator import Operator, eventually
from tests.support.process_costs import cpu_seconds
from tests.support.relay import Relay
from tests.support.shops import Shop


async def test_five_hundred_databases_take_no_get_and_one_write_for_each_child_and_status(tmp_path):
    async def all_report():
        await asyncio.sleep(2)
        return all(db.status.conditions for db in await client.list(Database))

    with ControlPlane(kinds=[Database]) as plane, Relay(tmp_path, upstream=plane.kubeconfig) as relay:
        async with Client(plane.config) as client:
            for number in range(500):
                await client.create(Database(metadata=ObjectMeta(name=f"db{number}", namespace="default")))
            for expected in (500, 0):
                relay.requests.clear()
                with Operator("database_operator.py", relay.kubeconfig) as operator:
                    await eventually(
                        lambda: len(set(re.findall(r" name=(db\d+)", operator.output))) == 500, patience=300
                    )
                    await eventually(all_report, patience=300)
                    spent = cpu_seconds(operator.process.pid)
                writes = Counter(
                    seen.path.split("/default/")[1].split("/")[0] for seen in relay.requests if seen.is_write
                )
                print(f"\n{dict(writes)}, in {spent:.1f} s of CPU")
                kinds = ["secrets", "configmaps", "services", "statefulsets", "databases"]
                assert writes == +Counter(dict.fromkeys(kinds, expected))
                assert not [
                    seen.path for seen in relay.requests if seen.method == "GET" and "/default/" in seen.path
                ]


async def test_the_references_of_ten_thousand_keys_take_under_a_kibibyte_each():
    class Needing(ObjectReconciler[Shop]):
        needs = False

        async def reconcile(self, shop):
            if self.needs:
                await self.need(Secret, shop.metadata.name)

    async with in_memory_cluster(kinds=[Shop]) as cluster:
        for number in range(10_000):
            for kind in (Shop, Secret):
                await cluster.client.create(
                    kind(metadata=ObjectMeta(name=f"shop-{number}", namespace="default"))
                )
        manager = await cluster.start(lambda manager: None)
        controller = manager.controller(Shop).needs(Secret).complete(reconciler := Needing(manager.client))
        await cluster.settle()
        reconciler.needs = True
        tracemalloc.start()
        controller.replay()
        await cluster.settle()
        gc.collect()
        each = tracemalloc.get_traced_memory()[0] / 10_000
        tracemalloc.stop()
    print(f"\n{each:.0f} bytes for each key")
    assert 100 < each < 1024
