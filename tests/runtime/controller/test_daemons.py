"""One task for each object, and kinds that may be missing."""

import asyncio

import pytest

from reconcilekit import LeaderElection, MergePatch, ObjectMeta, Resource, matches_labels, resource
from tests.support.kinds import KINDS, Gadget, gadget
from tests.support.observing import apart_from_stalls, gaps, now, seconds
from tests.support.shops import Saving

pytestmark = pytest.mark.cluster(kinds=KINDS)


@pytest.mark.cluster("memory", "real", kinds=KINDS)
async def test_a_task_follows_its_objects_generation_labels_and_deletion(cluster, shops):
    story = asyncio.Queue()

    async def follow(obj):
        story.put_nowait(f"began {obj.spec.color}")
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.01)
            story.put_nowait(f"ended {obj.spec.color}")

    def setup(manager):
        manager.daemon(Gadget, follow, predicates=[matches_labels("on")])

    manager = await cluster.start(setup, namespaces=[shops.namespace])
    obj = await cluster.client.create(gadget("a", shops.namespace, labels={"on": "yes"}, color="red"))
    assert await story.get() == "began red"
    assert [(each.name, each.running[0].key) for each in manager.snapshot().daemons] == [
        ("gadget-follow", obj.key)
    ]
    for patch, expected in [
        ({"metadata": {"labels": {"other": "x"}}}, []),
        ({"spec": {"color": "blue"}}, ["ended red", "began blue"]),
        ({"metadata": {"labels": {"on": None}}}, ["ended blue"]),
        ({"metadata": {"labels": {"on": "again"}}}, ["began blue"]),
    ]:
        await cluster.client.patch(obj, MergePatch(patch))
        assert [await story.get() for _ in expected] == expected
    await cluster.client.delete(obj)
    assert await story.get() == "ended blue"


async def test_a_task_that_raises_is_started_again_with_back_off(cluster):
    times = []

    async def follow(obj):
        times.append(now())
        raise OSError("no")

    manager = await cluster.start(lambda manager: manager.daemon(Gadget, follow))
    await cluster.client.create(gadget())
    await cluster.advance(seconds(20))
    assert (gaps(times), manager.snapshot().daemons[0].backing_off[0].failures) == ([1, 2, 4, 8], 5)


@pytest.mark.parametrize("shards", [None, 4])
async def test_each_object_has_one_task_among_all_replicas(cluster, shards):
    running, most = [], 0

    async def follow(obj):
        nonlocal most
        running.append(obj.key)
        most = max(most, running.count(obj.key))
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(8)
            running.remove(obj.key)

    for number in range(12):
        await cluster.client.create(gadget(f"g{number}"))
    options = {
        "leader_election": LeaderElection(name="a", namespace="default", release_on_stop=True),
        "shards": shards,
    }
    managers = []
    for _ in range(2):
        managers.append(await cluster.start(lambda manager: manager.daemon(Gadget, follow), **options))
        await cluster.advance(seconds(60))
    assert (len(running), bool(managers[1].snapshot().daemons[0].running)) == (12, bool(shards))
    await cluster.stop(managers[0])
    await cluster.advance(seconds(60))
    assert (len(running), most) == (12, 1)


@resource("optional.reconcilekit.dev/v1")
class Monitor(Resource):
    pass


async def test_an_optional_kind_delays_nothing_and_is_watched_once_it_is_installed(cluster, shops, caplog):
    class Monitoring(Saving):
        async def reconcile(self, shop):
            if shop.spec.size == 2:
                await self.children(shop).apply(Monitor(metadata=ObjectMeta(name="shop")))
            await self.children(shop).prune()

    await shops.open(Monitoring, lambda builder: builder.owns(Monitor, optional=True))
    shops.manager.check_synced()
    assert (await shops.says(), apart_from_stalls(caplog.messages)) == (("True", "Reconciled"), [])
    cluster.install(Monitor)
    await cluster.advance(seconds(11))
    await shops.edit(size=2)
    await cluster.client.delete(await cluster.client.get(Monitor, shops.key))
    await cluster.settle()
    assert await cluster.client.find(Monitor, shops.key)


async def test_a_daemon_is_started_again_when_only_what_it_awaits_is_cancelled(cluster, caplog):
    starts = []

    async def follow(obj):
        starts.append(1)
        reading = asyncio.Future()
        if len(starts) == 1:
            reading.cancel()
        await reading

    await cluster.start(lambda manager: manager.daemon(Gadget, follow))
    await cluster.client.create(gadget())
    await cluster.advance(seconds(60))
    await cluster.stop()
    assert (len(starts), caplog.text.count("a daemon failed")) == (2, 1)
