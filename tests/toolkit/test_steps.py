"""Steps, pausing, and finalizers behind filters."""

import asyncio

import pytest

from reconcilekit import (
    ConflictError,
    Error,
    MergePatch,
    NotReady,
    ObjectMeta,
    ObjectReconciler,
    Result,
    generation_changed,
    matches_labels,
    readiness,
    set_condition,
    step,
)
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.toolkit import keep_condition
from tests.support.observing import seconds
from tests.support.shops import Saving, Shop

both = pytest.mark.cluster("memory", "real")
PAUSED = {"reconcilekit.dev/paused": "true"}


def errors(manager):
    return manager.registry.get_sample_value(
        "controller_runtime_reconcile_errors_total", {"controller": "shop"}
    )


class Stepping(Saving):
    @step("Stocked")
    async def stock(self, shop):
        if shop.spec.text == "empty":
            raise NotReady("NoStock", "the shelves are empty")
        return Result(requeue_after=seconds(60))

    @step("Open", after=["Stocked"])
    async def open(self, shop): ...

    @step("Lit")
    async def light(self, shop):
        if shop.spec.text == "dark":
            raise Error("no power")
        return Result(requeue_after=seconds(20))


async def conditions(shops):
    return {each.type: (each.status, each.reason) for each in (await shops.get()).status.conditions}


@both
async def test_each_step_has_a_condition_and_all_go_out_in_one_write(cluster, shops):
    fine = ("True", "Reconciled")
    await shops.open(Stepping)
    assert (await conditions(shops), len(cluster.writes)) == (
        dict.fromkeys(["Stocked", "Open", "Lit", "Ready"], fine),
        1,
    )
    assert shops.manager.snapshot().controllers[0].scheduled[0].time <= seconds(20)
    await shops.edit(text="empty")
    waiting = ("False", "NoStock")
    assert await conditions(shops) == {
        "Stocked": waiting,
        "Open": ("Unknown", "WaitingForStep"),
        "Lit": fine,
        "Ready": waiting,
    }
    assert (len(cluster.writes), errors(shops.manager)) == (2, 0)
    assert shops.manager.snapshot().controllers[0].scheduled[0].time <= seconds(20)
    await shops.edit(text="dark")
    assert ((await shops.condition()).message, await shops.says("Open")) == ("no power", fine)


@pytest.mark.parametrize("calls_super", [True, False])
async def test_a_subclass_adds_a_step_and_replaces_another(shops, calls_super):
    order = []

    class Own(Stepping):
        @step("Insured", after=["Open"])
        async def insure(self, shop):
            order.append("insure")
            set_condition(shop.status.conditions, "Insured", False, reason="Lapsed")

        async def stock(self, shop):
            order.append("stock")

        async def reconcile(self, shop):
            order.append("reconcile")
            return await super().reconcile(shop) if calls_super else None

    await shops.open(Own)
    assert (order, await shops.says()) == (["reconcile", "stock", "insure"], ("False", "Lapsed"))


async def test_steps_that_a_timeout_cuts_off_do_not_stay_true(cluster, shops):
    class Hanging(Stepping):
        async def open(self, shop):
            await asyncio.sleep(shop.spec.size)

    await shops.open(Hanging, reconcile_timeout=seconds(10))
    await shops.client.patch(await shops.get(), MergePatch({"spec": {"size": 99}}))
    await cluster.advance(seconds(11))
    assert [status for status, _ in (await conditions(shops)).values()] == [
        "True",
        "Unknown",
        "Unknown",
        "False",
    ]


async def test_steps_that_cannot_work_are_refused_when_they_are_wired(cluster, shops):
    class Misspelt(Stepping):
        @step("Insured", after=["Opne"])
        async def insure(self, shop): ...

    class Twice(Stepping):
        @step("Lit")
        async def again(self, shop): ...

    manager = await cluster.start(lambda manager: None)
    for reconciler, complaint in [
        (Misspelt, "Opne, which is no earlier step"),
        (Twice, "second step"),
        (Saving, "needs a reconcile"),
    ]:
        with pytest.raises(TypeError, match=complaint):
            manager.controller(Shop).complete(reconciler(manager.client))


@both
async def test_a_paused_object_is_left_alone_and_says_so_whatever_the_predicates(shops):
    calls = []

    class Pausable(Saving):
        finalizer = "a.io/close"

        async def reconcile(self, shop):
            calls.append("reconcile")

        async def finalize(self, shop):
            calls.append("finalize")

    await shops.open(Pausable, lambda builder: builder.filter(generation_changed))
    await shops.edit(annotations=PAUSED)
    assert await shops.says("Paused") == ("True", "ReconcilePaused")
    await shops.edit(size=2)
    assert (calls, (await shops.condition()).observed_generation) == (["reconcile"], 1)
    await shops.edit(annotations={})
    assert (await shops.condition("Paused"), (await shops.condition()).observed_generation) == (None, 2)
    await shops.edit(annotations=PAUSED)
    await shops.delete()
    assert "finalize" not in calls
    await shops.edit(annotations={})
    assert await shops.client.find(Shop, shops.key) is None


@both
@pytest.mark.parametrize("hidden_by", ["predicate", "cache"])
async def test_an_object_that_lost_its_label_is_still_finalized(cluster, shops, hidden_by):
    finalized = []

    class Releasing(ObjectReconciler[Shop]):
        finalizer = "a.io/close"

        async def reconcile(self, shop): ...

        async def finalize(self, shop):
            finalized.append(shop.metadata.name)

    def setup(manager):
        if hidden_by == "cache":
            manager.cache.configure(Shop, labels="managed")
        predicates = [matches_labels("managed")] if hidden_by == "predicate" else []
        manager.controller(Shop, predicates=predicates).complete(Releasing(manager.client))

    await cluster.start(setup, namespaces=[shops.namespace])
    await cluster.settle()
    shop = await shops.client.create(Shop(metadata=shops.named(labels={"managed": "yes"})))
    await cluster.settle()
    await shops.client.patch(shop, MergePatch({"metadata": {"labels": None}}))
    await cluster.settle()
    await shops.client.delete(shop)
    await cluster.settle()
    assert (finalized, await shops.client.find(Shop, shop.key)) == (["shop"], None)


def config(name):
    return ConfigMap(metadata=ObjectMeta(name=name))


class PruningStep(Saving):
    @step("Deployed")
    async def deploy(self, shop):
        await self.children(shop).apply(config(f"size-{shop.spec.size}"))
        await self.children(shop).prune()


class PruningReconcile(Saving):
    async def reconcile(self, shop):
        await PruningStep.deploy(self, shop)


@pytest.mark.parametrize("base", [PruningStep, PruningReconcile])
async def test_pruning_waits_for_the_children_of_later_steps(cluster, shops, base):
    class Extended(base):
        @step("Extended")
        async def extend(self, shop):
            await self.children(shop).apply(config("extra"))

    await shops.open(Extended, lambda builder: builder.owns(ConfigMap))
    await shops.edit(size=2)
    assert sorted(one.metadata.name for one in await shops.client.list(ConfigMap)) == ["extra", "size-2"]
    assert [call.verb for call in cluster.writes].count("delete") == 1


async def test_a_failed_step_that_keeps_its_condition_stops_pruning_and_is_not_ready(shops):
    class Keeping(PruningStep):
        @step("Stored")
        async def store(self, shop):
            keep_condition()
            if shop.spec.text:
                raise OSError("the backend is down")
            await self.children(shop).apply(config("data"))
            set_condition(shop.status.conditions, "Stored", "True", reason="Made")

    await shops.open(Keeping, lambda builder: builder.owns(ConfigMap))
    await shops.edit(text="fail")
    assert await shops.client.find(ConfigMap, "data", namespace=shops.namespace)
    assert (await shops.says("Stored"), await shops.says()) == (("True", "Made"), ("False", "ReconcileError"))


async def test_an_object_that_was_created_paused_is_not_ready(shops):
    await shops.open(Stepping, metadata={"annotations": PAUSED})
    assert readiness(await shops.get()).message.endswith("was paused before it was first reconciled")


async def test_a_conflict_in_the_first_run_does_not_leave_the_object_looking_ready(shops):
    seen = []

    class Overtaken(Saving):
        @step("One")
        async def one(self, shop):
            seen.append(readiness(shop).ready)

        @step("Two")
        async def two(self, shop):
            if len(seen) == 1:
                raise ConflictError("somebody was faster")

    await shops.open(Overtaken)
    assert (seen[:2], await shops.says()) == ([False, False], ("True", "Reconciled"))
