"""`need`, and the reconciler for outside systems."""

import pytest

from reconcilekit import ExternalReconciler, MergePatch, NotReady, TransportError
from reconcilekit.api.core.v1 import ConfigMap, Namespace, Secret
from reconcilekit.testing import OutsideSystem, explore
from tests.support.observing import seconds
from tests.support.operator import eventually
from tests.support.shops import Saving, Shop, Shops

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


class Cloud:
    def __init__(self):
        self.buckets, self.made = {}, 0

    async def find(self, name):
        return self.buckets.get(name)

    async def create(self, name, tag):
        assert name not in self.buckets
        self.buckets[name], self.made = {"size": 0, "tag": tag}, self.made + 1

    async def resize(self, name, size):
        self.buckets[name]["size"] = size

    async def delete(self, name):
        del self.buckets[name]


class Buckets(ExternalReconciler[Shop, dict]):
    finalizer = "a.io/bucket"

    def __init__(self, client, cloud=None):
        super().__init__(client)
        self.cloud = cloud or Cloud()

    async def observe(self, shop):
        return await self.cloud.find(shop.metadata.name)

    async def create(self, shop):
        await self.cloud.create(shop.metadata.name, shop.metadata.uid)

    async def update(self, shop, live):
        if live["size"] != shop.spec.size:
            await self.cloud.resize(shop.metadata.name, shop.spec.size)

    async def delete(self, shop, live):
        await self.cloud.delete(shop.metadata.name)

    def adopts(self, shop):
        return shop.spec.text == "adopt"

    def retains(self, shop):
        return shop.spec.text == "retain"


class Tagged(Buckets):
    def owns(self, shop, live):
        return live["tag"] == shop.metadata.uid


@both
@pytest.mark.parametrize("retains", [False, True])
async def test_a_thing_is_made_updated_and_deleted_unless_it_is_retained(shops, retains):
    await shops.open(Buckets)
    await shops.edit(size=3, text="retain" if retains else "")
    buckets = shops.reconciler.cloud.buckets
    assert (buckets["shop"]["size"], await shops.says()) == (3, ("True", "Reconciled"))
    await shops.delete()
    assert (list(buckets), await shops.client.find(Shop, shops.key)) == (["shop"] * retains, None)


async def test_drift_is_repaired_within_the_poll_which_also_caps_the_back_off(cluster, shops):
    await shops.open(Buckets)
    cloud = shops.reconciler.cloud
    cloud.buckets["shop"]["size"] = 9

    async def unreachable(name):
        raise TransportError("no route")

    cloud.find = unreachable
    await cluster.advance(seconds(24 * 60))
    assert await shops.says() == ("False", "ReconcileError")
    del cloud.find
    await cluster.advance(seconds(60))
    assert (cloud.buckets["shop"]["size"], await shops.says()) == (1, ("True", "Reconciled"))


@pytest.mark.parametrize("reconciler", [Buckets, Tagged])
@pytest.mark.parametrize("adopts", [False, True])
async def test_what_it_did_not_make_is_left_alone_unless_it_is_adopted(shops, reconciler, adopts):
    cloud = Cloud()
    await cloud.create("shop", "theirs")
    # As a copy of another object would have.
    await shops.open(
        lambda client: reconciler(client, cloud), metadata={"annotations": {"a.io/bucket": "another-uid"}}
    )
    assert (await shops.says(), cloud.buckets["shop"]["size"]) == (("False", "AlreadyExists"), 0)
    await shops.edit(text="adopt" if adopts else "")
    assert cloud.buckets["shop"]["size"] == adopts
    await shops.delete()
    assert (bool(cloud.buckets), await shops.client.find(Shop, shops.key)) == (not adopts, None)


@both
@pytest.mark.parametrize(
    "error", [NotReady("NoQuota", "wait"), ConnectionError("cut"), ValueError("refused")]
)
async def test_what_a_stranger_makes_while_create_fails_is_not_taken(shops, error):
    class Failing(Buckets):
        async def create(self, shop):
            raise error

        async def observe(self, shop):
            # The stranger comes between two runs.
            if shop.spec.size == 5 and not self.cloud.made:
                await self.cloud.create("shop", "theirs")
            return await super().observe(shop)

    await shops.open(Failing)
    await shops.edit(size=5)
    await eventually(lambda: is_refused(shops))
    await shops.delete()
    assert shops.reconciler.cloud.buckets == {"shop": {"size": 0, "tag": "theirs"}}


async def test_nor_is_it_taken_if_the_object_is_edited_while_create_fails(cluster, shops):
    class Overtaken(Buckets):
        async def create(self, shop):
            await shops.client.patch(Shop(metadata=shops.named()), MergePatch({"spec": {"size": 5}}))
            raise NotReady("NoQuota", "wait")

    await shops.open(Overtaken)
    await shops.reconciler.cloud.create("shop", "theirs")
    await cluster.advance(seconds(60))
    assert await is_refused(shops)


async def is_refused(shops):
    return await shops.says() == ("False", "AlreadyExists")


async def test_what_a_stranger_makes_long_after_ours_vanished_is_not_taken(cluster, shops):
    await shops.open(Buckets)
    cloud = shops.reconciler.cloud

    async def refuse(name, tag):
        raise ValueError("over quota")

    cloud.buckets, cloud.create = {}, refuse
    await cluster.advance(seconds(300))
    cloud.buckets["shop"] = {"size": 0, "tag": "theirs"}
    await cluster.advance(seconds(60))
    assert await is_refused(shops)


@pytest.mark.parametrize("error", [None, TimeoutError()])
async def test_a_thing_that_appears_late_is_still_ours(cluster, shops, error):
    class Late(Buckets):
        is_hidden = True

        async def observe(self, shop):
            return None if self.is_hidden else await super().observe(shop)

        async def create(self, shop):
            await super().create(shop)  # It refuses a second one.
            if error:
                raise error

    await shops.open(Late)
    await cluster.advance(seconds(60))
    shops.reconciler.is_hidden = False
    await cluster.advance(seconds(60))
    assert (shops.reconciler.cloud.made, await shops.says()) == (1, ("True", "Reconciled"))


async def test_delete_is_called_until_the_thing_is_gone(cluster, shops):
    calls = []

    class Slow(Buckets):
        async def delete(self, shop, live):
            calls.append(1)
            if len(calls) == 3:
                await super().delete(shop, live)

    await shops.open(Slow)
    await shops.delete()
    assert await shops.says() == ("False", "Deleting")
    await cluster.advance(seconds(60))
    assert (len(calls), await shops.client.find(Shop, shops.key)) == (3, None)


async def test_a_dry_run_changes_nothing_outside(shops):
    await shops.open(lambda client: Buckets(client.with_options(dry_run=True)))
    assert (shops.reconciler.cloud.made, await shops.condition()) == (0, None)


@pytest.mark.parametrize("reconciler", [Buckets, Tagged])
def test_no_crash_or_lost_reply_leaks_or_doubles(reconciler):
    cloud = OutsideSystem(Cloud, state=lambda fake: (sorted(fake.buckets), fake.made), reads=["find"])

    async def scenario(cluster):
        shops = Shops(cluster, "default")
        shop = await cluster.client.create(Shop(metadata=shops.named()))
        await cluster.client.create(Shop(metadata=shops.named("kept")))
        await cluster.settle()
        await cluster.client.delete(shop)

    report = explore(
        lambda m: m.controller(Shop).complete(reconciler(m.client, cloud.client)),
        scenario,
        kinds=[Shop],
        outside=[cloud],
        vary=[],
        combinations=5,
    )
    assert any("Cloud.create" in line or "cloud.create" in line for line in report.traces[""])


async def test_a_reference_that_the_cache_may_hide_names_the_selector(cluster, shops):
    def setup(manager):
        manager.cache.configure(ConfigMap, labels="app=shop")
        manager.controller(Shop).needs(ConfigMap, Namespace).complete(Needing(manager.client))

    await cluster.start(setup)
    await shops.client.create(ConfigMap(metadata=shops.named("a")))
    shops.key = (await shops.client.create(Shop(metadata=shops.named()))).key
    await cluster.settle()
    assert (await shops.condition()).message.endswith("or does not match the operator's selector app=shop")
