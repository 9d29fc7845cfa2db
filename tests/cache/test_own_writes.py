"""Reads see the process's own writes, however far the watch is behind."""

import asyncio
import json
from collections import deque
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import attrs
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from reconcilekit import (
    ApiError,
    Cache,
    Client,
    CreateEvent,
    DeleteEvent,
    MergePatch,
    ObjectMeta,
    UpdateEvent,
    remove_finalizer,
)
from reconcilekit.api.core.v1 import Container, Namespace, Pod, PodSpec
from reconcilekit.cache import CachingClient
from reconcilekit.testing import in_memory_cluster
from tests.support.kinds import KINDS, Gadget, config_map, gadget, key, names
from tests.support.scripted import line, status

pytestmark = pytest.mark.cluster("memory", "real", kinds=KINDS)


class HeldWatch:
    """Passes requests on, and a watch's events only when told to."""

    host = "held"

    def __init__(self, inner):
        self.request, self._inner = inner.request, inner
        self._held, self._released = deque(), asyncio.Queue()

    def release(self, count):
        for _ in range(min(count, len(self._held))):
            self._released.put_nowait(self._held.popleft())

    def expire(self):
        self._released.put_nowait(line("ERROR", status(410, "Expired")))

    @asynccontextmanager
    async def stream(self, request):
        async def hold(chunks):
            async for chunk in chunks:
                self._held.extend(chunk.splitlines(keepends=True))

        self._held, self._released = deque(), asyncio.Queue()
        async with self._inner.stream(request) as stream:
            holder = asyncio.create_task(hold(stream.chunks))
            try:
                yield attrs.evolve(stream, chunks=self)
            finally:
                holder.cancel()
                await asyncio.wait([holder])

    def __aiter__(self):
        return self

    async def __anext__(self):
        return await self._released.get()


@asynccontextmanager
async def deaf_client(cluster, kind, **settings):
    """A caching client whose watch never delivers anything."""
    cache = Cache(Client(HeldWatch(cluster.transport)))
    cache.configure(kind, **settings)
    async with cache.running():
        await cache.informer(kind).wait_for_sync()
        yield CachingClient(cache)


@pytest.fixture
async def home(cluster):
    return (await cluster.client.create(Namespace(metadata=ObjectMeta(generate_name="w-")))).metadata.name


@pytest.mark.parametrize("make", [gadget, config_map])
async def test_every_kind_of_write_shows_at_once(cluster, home, make):
    kind = type(make())
    async with deaf_client(cluster, kind, namespaces=[home]) as client:
        obj = await client.create(make("a", home, finalizers=["a.io/x"]))
        await client.create(make("dry", home), dry_run=True)
        obj.metadata.labels["x"] = "1"
        await client.patch(obj)
        assert names(await client.list(kind, labels="x=1")) == names(await client.list(kind)) == ["a"]
        await client.delete(obj, dry_run=True)
        assert not (await client.get(kind, obj.key)).metadata.deletion_timestamp
        await client.delete(obj)
        assert (await client.get(kind, obj.key)).metadata.deletion_timestamp
        remove_finalizer(obj, "a.io/x")
        await client.patch(obj)
        assert await client.list(kind) == []
        again = await client.apply(make("a", home))
        assert (await client.get(kind, obj.key)).metadata.uid == again.metadata.uid
        await client.delete(make("a", home))
        assert await client.find(kind, obj.key) is None


async def test_a_write_that_leaves_the_selectors_hides_the_object(cluster, home):
    await cluster.client.create(gadget("a", home, labels={"x": "1"}))
    async with deaf_client(
        cluster, Gadget, namespaces=[home], labels="x", fields="metadata.name!=c"
    ) as client:
        await client.create(gadget("b", home))
        await client.create(gadget("c", home, labels={"x": "1"}))
        await client.patch(gadget("a", home), MergePatch({"metadata": {"labels": None}}))
        assert await client.list(Gadget) == []


async def test_scaling_and_deleting_a_collection_show_at_once(cluster, home):
    held = await cluster.client.create(gadget("held", home, replicas=1, finalizers=["a.io/x"]))
    await cluster.client.create(gadget("free", home))
    async with deaf_client(cluster, Gadget, namespaces=[home]) as client:
        await client.scale(held, 2)
        assert (await client.get(Gadget, held.key)).spec.replicas == 2
        await client.delete_all(Gadget, namespace=home)
        (left,) = await client.list(Gadget)
        assert (left.key, bool(left.metadata.deletion_timestamp)) == (held.key, True)


async def test_a_terminating_pod_stays_until_it_is_really_gone(cluster, home):
    def pod(name, node):
        spec = PodSpec(containers=[Container(name="c", image="i")], node_name=node)
        return Pod(metadata=ObjectMeta(name=name, namespace=home), spec=spec)

    async with deaf_client(cluster, Pod, namespaces=[home]) as client:
        await client.delete(await client.create(pod("deleted", "n")))
        await client.evict(await client.create(pod("evicted", "n")))
        await client.delete(await client.create(pod("unscheduled", None)))
        await client.evict(await client.create(pod("unscheduled", None)))
        pods = await client.list(Pod)
        assert names(pods) == ["deleted", "evicted"]
        assert all(one.metadata.deletion_timestamp for one in pods)


@pytest.mark.cluster("memory", kinds=KINDS)
async def test_deletions_stay_hidden_however_many_there_are(cluster, home):
    for number in range(2100):
        await cluster.client.create(gadget(f"g{number}", home))
    async with deaf_client(cluster, Gadget) as client:
        for number in range(2100):
            await client.delete(gadget(f"g{number}", home))
            await asyncio.sleep(0.001)
        assert await client.list(Gadget) == []


NAMES = st.sampled_from("ab")


class InterleavedWrites(RuleBasedStateMachine):
    """The model is each name's history on the server. A read is one of its states, and never an earlier one
    than the last own write or the last read. Handlers see a history that adds up.
    """

    def __init__(self):
        super().__init__()
        self.runner, self.stack = asyncio.Runner(), AsyncExitStack()
        self.history = {name: [None] for name in "ab"}
        self.floor = dict.fromkeys("ab", 0)
        self.handled, self.broken = {}, []
        self.runner.run(self.start())

    async def start(self):
        self.cluster = await self.stack.enter_async_context(in_memory_cluster(kinds=[Gadget]))
        self.watch = HeldWatch(self.cluster.transport)
        cache = Cache(Client(self.watch))
        cache.configure(labels="selected=yes")
        cache.index(Gadget, "color", lambda obj: obj.spec.color)
        self.client = CachingClient(cache)
        events = self.stack.enter_context(cache.informer(Gadget).subscribe())
        self.tasks = [asyncio.create_task(cache.run()), asyncio.create_task(self.handle(events))]
        await cache.wait_for_sync()

    async def handle(self, events):
        async for event in events:
            name = event.obj.metadata.name
            known = self.handled.pop(name, None)
            if (known is None) != isinstance(event, CreateEvent) or (
                isinstance(event, UpdateEvent) and event.old != known
            ):
                self.broken.append(event)
            if not isinstance(event, DeleteEvent):
                self.handled[name] = event.obj

    def teardown(self):
        async def finish():
            await asyncio.sleep(0.001)
            self.watch.release(10**6)
            await asyncio.sleep(0.001)
            current = {name: states[-1] for name, states in self.history.items() if states[-1]}
            read = {obj.metadata.name: state_of(obj) for obj in await self.client.list(Gadget)}
            for task in self.tasks:
                task.cancel()
            await asyncio.wait(self.tasks)
            await self.stack.aclose()
            assert read == current == {name: state_of(obj) for name, obj in self.handled.items()}

        with self.runner:
            self.runner.run(finish())

    def write(self, own, name, change):
        async def attempt():
            with suppress(ApiError):
                await change(self.client if own else self.cluster.client)
                self.history[name].append(state_of(await self.cluster.client.find(Gadget, key(name))))
                if own:
                    self.floor[name] = len(self.history[name]) - 1

        self.runner.run(attempt())

    @rule(own=st.booleans(), name=NAMES, held=st.booleans())
    def create(self, own, name, held):
        new = gadget(name, color="red", labels={"selected": "yes"}, finalizers=["a.io/x"] if held else None)
        self.write(own, name, lambda client: client.create(new))

    @rule(
        own=st.booleans(),
        name=NAMES,
        patch=st.sampled_from(
            [
                {"spec": {"color": "red"}},
                {"spec": {"color": "blue"}},
                {"metadata": {"labels": {"selected": "yes"}}},
                {"metadata": {"labels": {"selected": "no"}}},
                {"metadata": {"finalizers": None}},
            ]
        ),
    )
    def patch(self, own, name, patch):
        self.write(own, name, lambda client: client.patch(gadget(name), MergePatch(patch)))

    @rule(own=st.booleans(), name=NAMES)
    def delete(self, own, name):
        async def delete(client):
            await client.delete(await self.cluster.client.get(Gadget, key(name)))

        self.write(own, name, delete)

    @rule(count=st.integers(1, 3))
    def deliver(self, count):
        self.runner.run(asyncio.sleep(0.001))
        self.watch.release(count)
        self.runner.run(asyncio.sleep(0.001))

    @rule()
    def relist(self):
        self.runner.run(asyncio.sleep(0.001))
        self.watch.expire()
        self.runner.run(asyncio.sleep(61))

    @invariant()
    def reads_never_go_back(self):
        async def check():
            found = {name: await self.client.find(Gadget, key(name)) for name in "ab"}
            for name, obj in found.items():
                self.floor[name] = self.history[name].index(state_of(obj), self.floor[name])
            present = [obj for obj in found.values() if obj]
            assert names(await self.client.list(Gadget)) == names(present)
            for color in ("red", "blue"):
                listed = await self.client.list(Gadget, fields={"color": color}, namespace="default")
                assert names(listed) == names(obj for obj in present if obj.spec.color == color)

        self.runner.run(check())
        assert self.broken == []


def state_of(obj):
    if obj is None or obj.metadata.labels["selected"] != "yes":
        return None
    return json.dumps([obj.metadata.uid, obj.metadata.resource_version, obj.spec.color])


TestInterleavedWrites = InterleavedWrites.TestCase
TestInterleavedWrites.settings = settings(max_examples=120, stateful_step_count=40)
