"""The parts for a reconciler that keeps its finalizer and its status itself."""

import pytest

from reconcilekit import (
    Condition,
    Error,
    MergePatch,
    NotReady,
    Result,
    TerminalError,
    step,
)
from reconcilekit.toolkit import Progress, Verdict, summarize, with_finalizer
from tests.support.observing import seconds
from tests.support.shops import Shop

FINALIZER = "example.com/stock"
FINE, UNSURE, BAD = Verdict(True, "Fine"), Verdict(None, "Unsure"), Verdict(False, "Bad", "it broke")


@pytest.fixture
async def shop(shops):
    return await shops.client.create(Shop(metadata=shops.named()))


@pytest.fixture
def progress(cluster, shop):
    return Progress(shop, cluster.clock.now())


async def stored(cluster, shop):
    conditions = (await cluster.client.get(Shop, shop.key)).status.conditions
    return {one.type: (one.status, one.reason) for one in conditions}


async def change_behind(cluster, shop):
    copy = await cluster.client.get(Shop, shop.key)
    await cluster.client.patch(copy, MergePatch({"spec": {"size": copy.spec.size + 1}}))


def test_a_summary_is_the_first_of_the_worst():
    assert summarize([FINE, UNSURE, BAD, Verdict(False, "Later")]) == BAD
    assert summarize([FINE, UNSURE, Verdict(None, "Later")]) == UNSURE
    assert summarize([FINE]).status is summarize([]).status is True


def test_a_condition_that_is_absent_or_stale_is_unknown():
    condition = Condition(type="Full", status="True", reason="NoRoom", message="99%", observed_generation=2)
    assert Verdict.of(condition) == Verdict.of(condition, generation=2) == (True, "NoRoom", "99%")
    assert Verdict.of(condition, good=False).status is False
    assert Verdict.of(condition, generation=3).status is Verdict.of(None).status is None


async def test_a_deferred_error_is_raised_after_the_status_is_stored(cluster, shop, progress):
    with progress.deferring_errors():
        raise Error("no power")
    progress.report({"Stocked": FINE, "Lit": UNSURE})
    with pytest.raises(Error, match="no power"):
        await progress.finish(cluster.client)
    assert await stored(cluster, shop) == {"Stocked": ("True", "Fine"), "Lit": ("Unknown", "Unsure")}
    assert {one.observed_generation for one in shop.status.conditions} == {1}


async def test_of_many_errors_a_few_are_raised_and_none_that_is_worth_a_retry_is_hidden(progress):
    passing = Error("try again")
    progress.errors += [*(TerminalError("never") for _ in range(50)), passing]
    with pytest.raises(ExceptionGroup, match="51 parts") as raised:
        progress.conclude()
    assert (len(raised.value.exceptions), raised.value.exceptions[0]) == (10, passing)


async def test_the_soonest_requeue_wins_and_one_in_the_past_does_not_count(progress):
    for when in (None, progress.now, seconds(-1)):
        progress.requeue(when)
    assert progress.conclude() == Result()
    for when in (seconds(30), progress.now + seconds(10), Result(requeue_after=seconds(20))):
        progress.requeue(when)
    assert progress.conclude() == Result(requeue_after=seconds(10))


async def test_the_status_of_a_stale_or_vanished_object_is_not_stored(cluster, shop, progress):
    progress.report({"Stocked": FINE})
    await change_behind(cluster, shop)
    assert (await progress.finish(cluster.client), await stored(cluster, shop)) == (Result(requeue=True), {})
    await cluster.client.delete(await cluster.client.get(Shop, shop.key))
    assert await progress.finish(cluster.client) == Result()


class Overruling:
    @step("Stocked")
    async def stock(self, shop):
        FINE.write_to(shop, "Stocked")
        FINE.write_to(shop, "Open")
        raise NotReady("NoStock", "the shelves are empty")


async def test_a_waiting_step_keeps_the_timer_and_makes_no_transition_by_changing_back(cluster, shop):
    runs = []

    def setup(manager):
        async def reconcile(request):
            progress = Progress(await manager.client.get(Shop, request.key), manager.clock.now())
            await progress.run_steps(Overruling(), sum_up=lambda: progress.report({"Open": BAD}))
            progress.requeue(seconds(60))
            runs.append((progress.steps, progress.errors))
            return await progress.finish(manager.client)

        manager.controller(Shop).complete(reconcile)

    await cluster.start(setup)
    await cluster.settle()
    assert await stored(cluster, shop) == {"Stocked": ("False", "NoStock"), "Open": ("False", "Bad")}
    runs.clear()
    await cluster.advance(seconds(61))
    assert (runs, len(cluster.writes)) == ([(["Stocked"], [])], 1)


class Keeper:
    def __init__(self, client):
        self.client, self.calls, self.answer = client, [], None

    async def run(self, shop):
        return await with_finalizer(self.client, shop, FINALIZER, reconcile=self.keep, finalize=self.close)

    async def keep(self, shop):
        self.calls.append(("keep", (await self.client.get(Shop, shop.key)).metadata.finalizers))

    async def close(self, shop):
        self.calls.append("close")
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


async def test_the_finalizer_comes_before_the_work_and_goes_only_after_the_clean_up(cluster, shop):
    keeper = Keeper(cluster.client)
    assert (await keeper.run(shop), keeper.calls) == (Result(), [("keep", [FINALIZER])])
    await cluster.client.delete(shop)
    keeper.answer = Result(requeue_after=seconds(5))
    assert await keeper.run(shop) == keeper.answer
    keeper.answer = NotReady("InUse", "a customer is inside")
    with pytest.raises(NotReady):
        await keeper.run(shop)
    keeper.answer = None
    await change_behind(cluster, shop)
    assert await keeper.run(shop) == Result(requeue=True)
    assert await keeper.run(await cluster.client.get(Shop, shop.key)) == Result()
    assert (keeper.calls[1:], await cluster.client.list(Shop)) == (["close"] * 4, [])


async def test_nothing_is_called_for_an_object_that_is_stale_gone_or_going_without_the_finalizer(
    cluster, shop
):
    keeper = Keeper(cluster.client)
    current = await cluster.client.get(Shop, shop.key)
    await cluster.client.patch(current, MergePatch({"metadata": {"finalizers": ["example.com/other"]}}))
    assert await keeper.run(shop) == Result(requeue=True)
    await cluster.client.delete(current)
    assert await keeper.run(current) == Result()
    await cluster.client.patch(current, MergePatch({"metadata": {"finalizers": None}}))
    assert (await keeper.run(shop), keeper.calls) == (Result(), [])
