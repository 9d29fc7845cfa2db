"""The reconciler for outside systems."""

import asyncio

import aiohttp
import pytest

from reconcilekit import ExternalReconciler, MergePatch, NotReady, TransportError
from reconcilekit.testing import OutsideSystem, explore
from tests.support.observing import seconds
from tests.support.operator import eventually
from tests.support.shops import Shop, Shops

both = pytest.mark.cluster("memory", "real")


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
@pytest.mark.parametrize("error", [NotReady("NoQuota", "wait"), ValueError("refused")])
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


@pytest.mark.parametrize("error", [ValueError("over quota"), ConnectionError("cut")])
async def test_what_a_stranger_makes_long_after_ours_vanished_is_not_taken(cluster, shops, error):
    await shops.open(Buckets)
    cloud = shops.reconciler.cloud

    async def refuse(name, tag):
        raise error

    cloud.buckets, cloud.create = {}, refuse
    await cluster.advance(seconds(300))
    cloud.buckets["shop"] = {"size": 0, "tag": "theirs"}
    await cluster.advance(seconds(60))
    assert await is_refused(shops)


def wrapped(cause):
    error = RuntimeError("the library's own")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error", [None, TimeoutError(), wrapped(ConnectionResetError()), aiohttp.ServerDisconnectedError()]
)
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


async def test_a_thing_that_appears_late_after_a_long_outage_is_still_ours(cluster, shops):
    class Late(Buckets):
        is_down, hides = False, 0

        async def observe(self, shop):
            self.hides -= bool(self.hides and self.cloud.buckets)
            return None if self.hides else await super().observe(shop)

        async def create(self, shop):
            assert not self.is_down
            await super().create(shop)

    await shops.open(Late)
    late = shops.reconciler
    late.cloud.buckets, late.is_down, late.hides = {}, True, 6
    await cluster.advance(seconds(300))
    late.is_down = False
    await cluster.advance(seconds(300))
    assert (late.cloud.made, await shops.says()) == (2, ("True", "Reconciled"))


@pytest.mark.parametrize("error", [NotReady("NoQuota", "wait", seconds(30)), ValueError("over quota")])
async def test_two_operators_whose_creations_fail_do_not_keep_each_other_awake(cluster, shops, error):
    calls = []

    class Failing(Buckets):
        async def create(self, shop):
            calls.append(1)
            await asyncio.sleep(0.2)
            raise error

    class Other(Failing):
        finalizer, condition = "a.io/dns", "DnsReady"

    await cluster.start(lambda manager: manager.controller(Shop).complete(Failing(manager.client)))
    await cluster.start(lambda manager: manager.controller(Shop).complete(Other(manager.client)))
    await shops.client.create(Shop(metadata=shops.named()))
    await asyncio.sleep(150)
    calls.clear()
    await asyncio.sleep(120)
    assert 0 < len(calls) < 20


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
