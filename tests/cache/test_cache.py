"""What a cache holds and how it answers. These run on both servers."""

import asyncio

import pytest

from reconcilekit import (
    Cache,
    Client,
    CreateEvent,
    DeleteEvent,
    GroupVersionKind,
    NotFoundError,
    ObjectMeta,
    Unstructured,
    metadata_only,
)
from reconcilekit.api.core.v1 import ConfigMap, Namespace
from reconcilekit.cache import OTHER_NAMESPACES, CacheNotStartedError, CachingClient, NotCachedError
from tests.support.kinds import KINDS, Gadget, Part, Zone, config_map, gadget, key, names
from tests.support.observing import logged
from tests.support.operator import eventually

pytestmark = pytest.mark.cluster("memory", "real", kinds=KINDS)

GADGET = GroupVersionKind("test.reconcilekit.dev", "v1", "Gadget")


@pytest.fixture
async def spaces(cluster):
    """Three new namespaces. Other tests leave Gadgets on the real server, so caches here stay within these."""
    created = [
        await cluster.client.create(Namespace(metadata=ObjectMeta(generate_name="c-"))) for _ in range(3)
    ]
    return [namespace.metadata.name for namespace in created]


@pytest.fixture
def home(spaces):
    return spaces[0]


@pytest.fixture
def cache(cluster, home):
    cache = Cache(Client(cluster.transport))
    cache.configure(namespaces=[home])
    return cache


@pytest.fixture
def client(cache):
    return CachingClient(cache)


def verbs(cluster):
    return [call.verb for call in cluster.calls if call.verb != "watch"]


async def test_the_first_read_starts_the_one_informer_of_its_kind_and_form(cluster, cache, client, home):
    await cluster.client.create(gadget("a", home))
    async with cache.running():
        await asyncio.gather(client.get(Gadget, key("a", home)), client.list(Gadget))
        assert isinstance(cache.informer(GADGET).find(key("a", home)), Unstructured)
        assert verbs(cluster) == ["list"]
        partial = await client.get(metadata_only(Gadget), key("a", home))
        assert (partial.gvk, "spec" in partial.to_dict(), verbs(cluster)) == (GADGET, False, ["list", "list"])


async def test_a_read_is_a_private_copy_without_managed_fields(cluster, cache, client, home):
    await cluster.client.create(gadget("a", home, color="red", labels={"x": "1"}))
    await cluster.client.create(Zone(metadata=ObjectMeta(name=home, labels={"x": "1"})))
    cache.configure(Zone, keep_managed_fields=True)
    async with cache.running():
        first = await client.get(Gadget, key("a", home))
        first.spec.color, first.metadata.labels["x"] = "blue", "2"
        (second,) = await client.list(Gadget, labels="x=1")
        assert (second.spec.color, second.metadata.managed_fields) == ("red", [])
        assert (await client.get(Zone, key(home, "ignored"))).metadata.managed_fields


async def test_a_read_that_the_cache_cannot_answer_is_never_not_found(cache, client, home):
    with pytest.raises(CacheNotStartedError):
        await client.find(Gadget, key("a", home))
    cache.start_on_read = False
    async with cache.running():
        with pytest.raises(NotCachedError, match="has no informer"):
            await client.find(Gadget, key("a", home))
        cache.informer(Gadget)
        with pytest.raises(NotFoundError):
            await client.get(Gadget, key("a", home))
        with pytest.raises(NotCachedError, match="not in other"):
            await client.find(Gadget, key("a", "other"))
        with pytest.raises(NotCachedError, match="not in other"):
            await client.list(Gadget, namespace="other")
        with pytest.raises(NotCachedError, match=r"cache\.index"):
            await client.list(Gadget, fields={"metadata.name": "a"})
        with pytest.raises(RuntimeError, match="before its informer starts"):
            cache.configure(Gadget, labels="x")
        await cache.remove_informer(Gadget)
        assert cache.states() == []
    with pytest.raises(CacheNotStartedError):
        await client.find(Gadget, key("a", home))


async def test_unstructured_and_opted_out_kinds_are_read_live(cluster, cache, client, home):
    cache.configure(Zone, live=True)
    async with cache.running():
        await client.find(GADGET, key("a", home))
        await client.find(Zone, "a")
        assert (verbs(cluster), cache.states()) == (["get", "get"], [])


async def test_indexes_labels_and_namespaces_combine(cluster, cache, client, spaces, caplog):
    one, two, _ = spaces
    cache.configure(namespaces=[two])
    cache.index(Gadget, "part", lambda obj: [part.name for part in obj.spec.parts])
    parts = [Part(name="x"), Part(name="y")]
    await cluster.client.create(gadget("a", one, color="red", parts=parts, labels={"l": "1"}))
    await cluster.client.create(gadget("b", one, color="blue", parts=parts[:1]))
    await cluster.client.create(gadget("c", two, color="red", parts=parts[:1], labels={"l": "2"}))
    await cluster.client.create(gadget("d", two))
    async with cache.running():
        assert names(await client.list(Gadget, fields={"part": "x"})) == ["a", "b", "c"]
        cache.index(Gadget, "color", lambda obj: obj.spec.color.upper())
        assert names(await client.list(Gadget, fields={"part": "x", "color": "RED"})) == ["a", "c"]
        assert [line["key"] for line in logged(caplog, "an object could not be indexed")] == [f"{two}/d"]
        assert names(await client.list(Gadget, namespace=two, fields={"part": "x"})) == ["c"]
        assert names(await client.list(Gadget, labels="l in (1,2),l!=2")) == ["a"]
        assert len(await client.list(Gadget, limit=3)) == 3
        assert cache.informer(Gadget).keys(labels="!l", namespace=one) == [key("b", one)]
        with pytest.raises(NotCachedError, match="only equalities"):
            await client.list(Gadget, fields="part!=x")
        with pytest.raises(ValueError, match="already"):
            cache.index(Gadget, "part", lambda obj: [])


async def test_each_setting_comes_from_the_first_level_that_has_it(cluster, spaces):
    one, two, three = spaces
    for namespace in spaces:
        for level in ("default", "namespace", "kind", "both"):
            await cluster.client.create(gadget(level, namespace, labels={one: level}))

    async def held(*settings):
        cache = Cache(Client(cluster.transport))
        cache.configure(labels={one: "default"}, namespaces=())
        cache.configure(namespaces=[one, two], labels={one: "namespace"})
        cache.configure(namespaces=[OTHER_NAMESPACES])
        for options in settings:
            cache.configure(Gadget, **options)
        async with cache.running():
            return {
                obj.metadata.namespace: obj.metadata.name for obj in await CachingClient(cache).list(Gadget)
            }

    kind = {"labels": {one: "kind"}}
    assert await held() == {one: "namespace", two: "namespace", three: "default"}
    assert await held(kind) == dict.fromkeys(spaces, "kind")
    both = {"namespaces": [one], "labels": {one: "both"}}
    assert await held(kind, both, {"namespaces": [two]}) == {one: "both", two: "kind"}


async def test_namespaces_on_a_cluster_scoped_kind_are_an_error(cache):
    cache.configure(Zone, namespaces=["a"])
    cache.informer(Zone)
    with pytest.raises(ValueError, match="cluster-scoped"):
        await cache.run()


async def test_an_object_that_stops_matching_arrives_as_a_delete(cluster, cache, client, home):
    cache.configure(Gadget, labels="x")
    obj = await cluster.client.create(gadget("a", home, labels={"x": "1"}))
    async with cache.running():
        await client.get(Gadget, obj.key)
        with cache.informer(Gadget).subscribe() as events:
            obj.metadata.labels.clear()
            await cluster.client.patch(obj)
            first, second = await anext(events), await anext(events)
        assert (type(first), first.initial, type(second)) == (CreateEvent, True, DeleteEvent)
        assert await client.find(Gadget, obj.key) is None


async def test_a_transform_runs_before_indexes_and_handlers_and_on_own_writes(cluster, cache, client, home):
    def paint(obj):
        obj.spec.color = obj.spec.color.upper()

    cache.configure(Gadget, transform=paint)
    cache.index(Gadget, "color", lambda obj: obj.spec.color)
    await cluster.client.create(gadget("a", home, color="red"))
    await cluster.client.create(gadget("breaks-it", home))
    async with cache.running():
        with cache.informer(Gadget).subscribe() as events:
            assert (await anext(events)).obj.spec.color == "RED"
        await client.create(gadget("b", home, color="red"))
        assert names(await client.list(Gadget, fields={"color": "RED"})) == ["a", "b"]
        assert len(await client.list(Gadget)) == 3


async def test_a_subscriber_that_never_reads_delays_no_other(cluster, cache, home):
    async with cache.running():
        informer = cache.informer(Gadget)
        with informer.subscribe() as stuck, informer.subscribe() as events:
            await informer.wait_for_sync()
            for name in "abc":
                await cluster.client.create(gadget(name, home))
                assert (await anext(events)).obj == informer.find(key(name, home))
            await eventually(lambda: stuck.backlog >= 3)
            assert [(await anext(stuck)).obj.metadata.name for _ in range(3)] == ["a", "b", "c"]


async def test_a_compressed_cache_reads_indexes_and_follows_as_a_plain_one(cluster, shops):
    def setup(manager):
        manager.cache.configure(compress=True)
        manager.cache.index(ConfigMap, "k", lambda config: config.data.get("k"))

    first = await cluster.client.create(config_map("a", shops.namespace, k="é" * 100_000))
    client = (await cluster.start(setup, namespaces=[shops.namespace])).client
    await client.create(config_map("b", shops.namespace, k="own"))
    assert (await client.get(ConfigMap, first.key)).data == first.data
    first.data["k"] = "own"
    await cluster.client.patch(first)
    await cluster.settle()
    assert names(await client.list(ConfigMap, fields={"k": "own"})) == ["a", "b"]
