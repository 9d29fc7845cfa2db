"""Replicas that each cache only their own shards' objects."""

import asyncio

import pytest

from reconcilekit import LeaderElection, Manager, MergePatch, ObjectMeta, ObjectReconciler
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import ConfigMap, Namespace, Secret
from reconcilekit.cache import NotCachedError
from tests.support.observing import seconds
from tests.support.operator import eventually
from tests.support.shops import Shop

SHARD, COUNT = "reconcilekit.dev/shard", 12


class Publishing(ObjectReconciler[Shop]):
    async def reconcile(self, shop):
        async with self.client.create_or_patch(ConfigMap, shop.key, owner=shop) as config:
            config.metadata.labels, config.data = {"app": "shop"}, {"size": str(shop.spec.size)}
        await self.children(shop).apply(Secret(metadata=ObjectMeta(name=shop.metadata.name)))
        await self.children(shop).prune()


def setup(manager):
    manager.controller(Shop).owns(ConfigMap).owns(Secret).complete(Publishing(manager.client), sharded=True)


def cached(manager, kind):
    return sum(state.size for state in manager.cache.states() if state.gvk.kind == kind)


@pytest.fixture
async def replicas(cluster, shops):
    for name in ["lock", *(f"lock-shard-{number}" for number in range(4))]:
        await shops.client.create(
            Lease(metadata=shops.named(name, annotations={"reconcilekit.dev/shards": "4"}))
        )
    for number in range(COUNT):
        shop = await shops.client.create(Shop(metadata=shops.named(f"s{number}")))
        if number % 2:  # From before the flag.
            async with shops.client.create_or_patch(ConfigMap, shop.key, owner=shop):
                pass
    election = LeaderElection(
        name="lock", namespace=shops.namespace, retry_period=seconds(0.2), release_on_stop=True
    )
    options = {
        "leader_election": election,
        "shards": 4,
        "shard_caches": True,
        "namespaces": [shops.namespace],
    }
    managers = [await cluster.start(setup, **options) for _ in range(2)]

    def is_divided():
        sizes = [[cached(manager, kind) for manager in managers] for kind in ("Shop", "ConfigMap", "Secret")]
        return [len(each.snapshot().shards) for each in managers] == [2, 2] and all(
            sum(pair) == COUNT and all(pair) for pair in sizes
        )

    await eventually(is_divided)
    return managers


@pytest.mark.cluster("memory", "real")
async def test_shares_follow_the_shards_and_labels_are_put_right(cluster, shops, replicas):
    async def labels():
        kinds = [
            await shops.client.list(kind, namespace=shops.namespace) for kind in (Shop, ConfigMap, Secret)
        ]
        return [{obj.metadata.name: obj.metadata.labels.get(SHARD) for obj in objects} for objects in kinds]

    async def has_size(size):
        configs = await shops.client.list(ConfigMap, namespace=shops.namespace)
        return [config.data.get("size") for config in configs] == [str(size)] * COUNT

    right = await labels()
    assert right == [right[0]] * 3
    for size, label in enumerate([None, "0", "99"], start=2):
        for kind, spec in ((ConfigMap, {}), (Shop, {"spec": {"size": size}})):
            for obj in await shops.client.list(kind, namespace=shops.namespace):
                await shops.client.patch(obj, MergePatch({"metadata": {"labels": {SHARD: label}}} | spec))

        async def is_right(size=size):
            return await has_size(size) and await labels() == right

        await eventually(is_right)
    await cluster.stop(replicas[0])
    await eventually(lambda: (len(replicas[1].snapshot().shards), cached(replicas[1], "Shop")) == (4, COUNT))


async def test_a_read_outside_the_share_asks_the_server_and_one_inside_does_not(cluster, shops, replicas):
    client, every = replicas[0].client, await shops.client.list(Shop)
    cluster.calls.clear()
    assert [(await client.get(Shop, shop.key)).key for shop in every] == [shop.key for shop in every]
    assert sum(call.verb == "get" and "shops" in call.resource for call in cluster.calls) == cached(
        replicas[1], "Shop"
    )
    assert len(await client.list(ConfigMap, labels="app=shop")) == COUNT
    assert await client.find(Shop, "absent", namespace="default") is None
    with pytest.raises(NotCachedError, match="only a share"):
        replicas[0].cache.informer(Shop)


async def test_a_child_is_created_with_its_label_and_a_run_with_nothing_to_do_sends_nothing(
    cluster, shops, replicas
):
    def requests():
        found = [(call.verb, call.resource.partition(".")[0]) for call in cluster.calls]
        cluster.calls.clear()
        return [each for each in found if each[1] != "leases"]

    await cluster.settle()
    requests()
    shop = await shops.client.create(Shop(metadata=shops.named("new")))
    await cluster.advance(seconds(1))
    assert [each for each in requests() if each[0] != "get"] == [
        ("patch", "shops"),
        ("create", "configmaps"),
        ("apply", "secrets"),
    ]
    await shops.client.patch(shop, MergePatch({"metadata": {"annotations": {"wake": "up"}}}))
    await cluster.advance(seconds(1))
    assert requests() == []


def test_only_kinds_that_nothing_needs_whole_are_divided():
    manager = Manager(leader_election=LeaderElection(name="a", namespace="a"), shards=2, shard_caches=True)
    setup(manager)

    def may_label():
        return any(
            (each.resource, each.verb) == ("shops", "patch")
            for each in manager.describe().permissions(own_namespace="a")
        )

    assert may_label()
    manager.cache.index(Shop, "text", lambda shop: shop.spec.text)
    assert not may_label()
    with pytest.raises(ValueError, match="need shards"):
        Manager(shard_caches=True)


async def test_objects_are_labelled_though_another_namespace_is_listed_late(cluster, shops, monkeypatch):
    for namespace in "ab":
        await shops.client.create(Namespace(metadata=ObjectMeta(name=namespace)))
        await shops.client.create(Shop(metadata=ObjectMeta(name="s", namespace=namespace)))
    send = cluster.transport.request

    async def slow_for_the_unlabelled(request):
        if "/namespaces/b/shops" in request.path and "notin" in request.query.get("labelSelector", ""):
            await asyncio.sleep(30)
        return await send(request)

    monkeypatch.setattr(cluster.transport, "request", slow_for_the_unlabelled)
    election = LeaderElection(name="lock", namespace="default")
    await cluster.start(setup, leader_election=election, shards=2, shard_caches=True, namespaces=["a", "b"])
    await cluster.advance(seconds(120))
    assert sorted(str(config.key) for config in await shops.client.list(ConfigMap)) == ["a/s", "b/s"]
