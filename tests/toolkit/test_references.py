"""`need`: objects that a reconcile reads and does not own."""

import pytest

from reconcilekit import MergePatch, NotReady
from reconcilekit.api.core.v1 import ConfigMap, Namespace, Secret
from tests.support.shops import Saving, Shop

both = pytest.mark.cluster("memory", "real")


class Needing(Saving):
    async def reconcile(self, shop):
        self.runs = getattr(self, "runs", 0) + 1
        await self.need(Namespace, "default")
        shop.status.note = (await self.need(ConfigMap, shop.spec.text or "a")).data.get("k")


@both
async def test_a_reference_is_waited_for_and_followed_until_it_is_no_longer_needed(cluster, shops):
    await shops.open(Needing, lambda builder: builder.needs(ConfigMap, Namespace))
    ready = await shops.condition()
    assert (ready.reason, ready.message) == (
        "ReferenceNotFound",
        f"ConfigMap {shops.namespace}/a does not exist",
    )
    first, second = [
        await shops.client.create(ConfigMap(metadata=shops.named(name), data={"k": name})) for name in "ab"
    ]
    await shops.client.patch(first, MergePatch({"data": {"k": "new"}}))
    await cluster.settle()
    assert (await shops.get()).status.note == "new"
    await shops.edit(text="b")
    runs = shops.reconciler.runs
    await shops.client.delete(first)
    await cluster.settle()
    assert shops.reconciler.runs == runs
    await shops.client.delete(second)
    await cluster.settle()
    assert await shops.says() == ("False", "ReferenceNotFound")


async def test_a_change_during_the_run_wakes_the_key_and_a_key_that_is_gone_is_forgotten(cluster, shops):
    config = await shops.client.create(ConfigMap(metadata=shops.named("a"), data={"k": "old"}))

    class Overtaken(Needing):
        async def reconcile(self, shop):
            await super().reconcile(shop)
            await shops.client.patch(config, MergePatch({"data": {"k": "new"}}))

    await shops.open(Overtaken, lambda builder: builder.needs(ConfigMap, Namespace))
    assert (await shops.get()).status.note == "new"
    await shops.delete()
    adds = shops.manager.registry.get_sample_value(
        "workqueue_adds_total", labels := {"name": "shop", "controller": "shop"}
    )
    await shops.client.delete(config)
    await cluster.settle()
    assert shops.manager.registry.get_sample_value("workqueue_adds_total", labels) == adds


async def test_a_reference_can_be_required_to_be_ready(cluster, shops):
    class Chained(Saving):
        async def reconcile(self, shop):
            if shop.metadata.name == "shop":
                await self.need(Shop, "supplier", ready=True)
            elif shop.spec.size == 1:
                raise NotReady("Closed", "on holiday")

    supplier = await shops.client.create(Shop(metadata=shops.named("supplier")))
    await shops.open(Chained, lambda builder: builder.needs(Shop))
    ready = await shops.condition()
    assert (ready.reason, ready.message) == (
        "ReferenceNotReady",
        "Shop default/supplier is not ready: on holiday",
    )
    await shops.client.patch(supplier, MergePatch({"spec": {"size": 2}}))
    await cluster.settle()
    assert await shops.says() == ("True", "Reconciled")


async def test_needs_gives_the_permissions_and_any_other_kind_is_refused(shops):
    await shops.open(Needing, lambda builder: builder.needs(Namespace, Secret))
    assert ".needs(ConfigMap)" in (await shops.condition()).message
    permissions = shops.manager.describe().permissions(own_namespace="a")
    assert sorted(each.verb for each in permissions if each.resource == "secrets") == ["get", "list", "watch"]


async def test_a_reference_that_the_cache_may_hide_names_the_selector(cluster, shops):
    def setup(manager):
        manager.cache.configure(ConfigMap, labels="app=shop")
        manager.controller(Shop).needs(ConfigMap, Namespace).complete(Needing(manager.client))

    await cluster.start(setup)
    await shops.client.create(ConfigMap(metadata=shops.named("a")))
    shops.key = (await shops.client.create(Shop(metadata=shops.named()))).key
    await cluster.settle()
    assert (await shops.condition()).message.endswith("or does not match the operator's selector app=shop")
