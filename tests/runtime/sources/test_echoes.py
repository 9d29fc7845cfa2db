"""Dropping the events of a key's own writes never hides another writer's change."""

import asyncio

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from reconcilekit import MergePatch, ObjectReconciler, Result
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing import in_memory_cluster, virtual_time
from tests.support.kinds import KINDS, Gadget, gadget
from tests.support.observing import seconds


@pytest.mark.cluster("memory", "real", kinds=KINDS)
@pytest.mark.parametrize("wakes", [True, False])
async def test_without_echoes_a_new_object_costs_one_run_and_keeps_its_timer(cluster, shops, wakes):
    runs = []

    class Publishing(ObjectReconciler[Gadget]):
        async def reconcile(self, obj):
            runs.append(1)
            async with self.client.create_or_patch(ConfigMap, obj.key, owner=obj) as config:
                config.data = {"a": "b"}
            obj.status.phase = "Published"
            await self.client.patch_status(obj)
            return Result(requeue_after=seconds(600))

    def setup(manager):
        manager.controller(Gadget).owns(ConfigMap).complete(
            Publishing(manager.client), wake_on_own_writes=wakes
        )

    await cluster.client.create(gadget("a", shops.namespace))
    manager = await cluster.start(setup, namespaces=[shops.namespace])
    await cluster.settle()
    assert (len(runs) > 1, len(manager.snapshot().controllers[0].scheduled)) == (wakes, 1)


@pytest.mark.cluster(kinds=KINDS)
@pytest.mark.parametrize(
    ("has_handler", "is_edited", "late_runs"), [(False, False, 0), (True, False, 1), (False, True, 1)]
)
async def test_one_run_follows_all_of_a_runs_writes_unless_a_late_event_may_be_news(
    cluster, has_handler, is_edited, late_runs
):
    seen, may_watch = [], asyncio.Event()

    class Publishing(ObjectReconciler[Gadget]):
        async def reconcile(self, obj):
            seen.append((obj.status.phase, bool(await self.client.find(ConfigMap, obj.key))))
            async with self.client.create_or_patch(ConfigMap, obj.key, owner=obj):
                obj.status.phase = "Published"
            await self.client.patch_status(obj)

    def setup(manager):
        builder = manager.controller(Gadget)
        builder = (
            builder.watches(ConfigMap, lambda config: config) if has_handler else builder.owns(ConfigMap)
        )
        builder.complete(Publishing(manager.client))

    async def lag(call):
        if (call.verb, call.resource) == ("watch", "configmaps"):
            await may_watch.wait()

    with cluster.intercept(lag):
        await cluster.start(setup)
        key = (await cluster.client.create(gadget())).key
        await asyncio.sleep(1)
        assert seen[1:] == [("Published", True)]
        if is_edited:
            await cluster.client.patch(
                await cluster.client.get(ConfigMap, key), MergePatch({"data": {"a": "b"}})
            )
        may_watch.set()
        await cluster.settle()
    assert len(seen) == 2 + late_runs


WRITES = ["locked", "rebased", "unlocked", "apply", "nothing"]


class Echoes(RuleBasedStateMachine):
    """The reconciler writes in each way, while a user writes before and after its requests."""

    wakes = False

    def __init__(self):
        super().__init__()
        self.runner, self.planned, self.users_version, self.seen = asyncio.Runner(), [], 0, None
        self.runner.run(self.start())

    async def start(self):
        self.time = virtual_time()
        self.time.__enter__()
        self.context = in_memory_cluster(kinds=KINDS)
        self.ready, self.done = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self.keep_open())
        await self.ready.wait()

    async def keep_open(self):
        async with self.context as self.cluster:
            await self.cluster.client.create(gadget(replicas=0))
            self.manager = await self.cluster.start(
                lambda manager: manager.controller(Gadget).complete(
                    self.reconcile, wake_on_own_writes=self.wakes
                )
            )
            await self.cluster.settle()
            self.ready.set()
            await self.done.wait()

    async def user_writes(self, color=None):
        self.users_version += 1
        spec = {"replicas": self.users_version} | ({"color": color} if color else {})
        await self.cluster.client.patch(gadget(), MergePatch({"spec": spec}))

    async def reconcile(self, request):
        client = self.manager.client
        obj = await client.get(Gadget, request.key)
        self.seen, steps, self.planned = obj.spec.replicas, self.planned, []
        for how, color, user_before, pause in steps:
            if user_before:
                await self.user_writes(color if user_before == "the same" else None)
            await asyncio.sleep(pause)
            obj.spec.color = color if how in ("locked", "rebased") else obj.spec.color
            if how in ("locked", "rebased"):
                await client.patch(obj, optimistic_lock=how == "locked" or None)
            elif how == "unlocked":
                await client.patch(obj, MergePatch({"spec": {"color": color}}))
            elif how == "apply":
                await client.apply(gadget(color=color), force=True)

    @rule(
        steps=st.lists(
            st.tuples(
                st.sampled_from(WRITES),
                st.sampled_from(["red", "blue"]),
                st.sampled_from([None, "another field", "the same"]),
                st.sampled_from([0, 0.01]),
            ),
            max_size=4,
        )
    )
    def a_change_starts_a_run(self, steps):
        async def play():
            self.planned = steps
            await self.user_writes()
            await self.cluster.settle()

        self.runner.run(play())

    @invariant()
    def the_users_last_change_was_reconciled(self):
        assert self.seen == self.users_version

    def teardown(self):
        async def stop():
            self.done.set()
            await self.task
            self.time.__exit__(None, None, None)

        self.runner.run(stop())
        self.runner.close()


class MergedEchoes(Echoes):
    wakes = True


TestEchoes, TestMergedEchoes = Echoes.TestCase, MergedEchoes.TestCase
TestEchoes.settings = TestMergedEchoes.settings = settings(max_examples=25, stateful_step_count=8)
