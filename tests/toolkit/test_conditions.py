"""What a run's outcome does to its conditions, its status and its back-off."""

import asyncio
import itertools
import subprocess

import pytest

from reconcilekit import (
    ConflictError,
    Error,
    MergePatch,
    NotReady,
    Result,
    TerminalError,
    set_condition,
)
from reconcilekit.codegen import crd_from_model
from reconcilekit.testing import in_memory_cluster
from tests.support.observing import logged, seconds
from tests.support.shops import Reporting, Saving, Shop, Shops, ShopStatus

both = pytest.mark.cluster("memory", "real")


def errors(manager):
    return manager.registry.get_sample_value(
        "controller_runtime_reconcile_errors_total", {"controller": "shop"}
    )


async def test_not_ready_is_no_error_and_waits_for_its_timer_without_backing_off(cluster, shops, caplog):
    runs = []

    class Waiting(Reporting):
        async def reconcile(self, shop):
            runs.append(1)
            raise NotReady("Starting", "it takes a while", retry_after=seconds(10))

    caplog.set_level("INFO")
    await shops.open(Waiting)
    await cluster.advance(seconds(95))
    assert (len(runs), len(cluster.writes), errors(shops.manager)) == (10, 1, 0)
    assert ((await shops.condition()).message, await shops.says()) == (
        "it takes a while",
        ("False", "Starting"),
    )
    assert (len(logged(caplog, "waiting")), "Traceback" in caplog.text) == (1, False)
    assert shops.manager.snapshot().controllers[0].waiting[0].last_error == "Starting: it takes a while"


async def test_not_ready_works_in_a_plain_function(cluster, shops):
    async def reconcile(request):
        raise NotReady("Starting", "soon")

    manager = await cluster.start(lambda manager: manager.controller(Shop).complete(reconcile))
    await shops.client.create(Shop(metadata=shops.named()))
    await cluster.settle()
    state = manager.snapshot().controllers[0]
    assert (len(state.waiting), state.backing_off, state.scheduled, errors(manager)) == (1, [], [], 0)


@both
@pytest.mark.parametrize("how", ["patch_status", "another copy", "saves_status"])
async def test_the_reconcilers_own_word_stands(cluster, shops, how):
    class Waiting(Reporting):
        saves_status = how == "saves_status"

        async def reconcile(self, shop):
            shop = await self.client.get(Shop, shop.key) if how == "another copy" else shop
            set_condition(shop.status.conditions, "Ready", False, reason="RollingOut")
            if not self.saves_status:
                await self.client.patch_status(shop)

    await shops.open(Waiting)
    await cluster.restart()
    await cluster.settle()
    assert (await shops.says(), len(cluster.writes)) == (("False", "RollingOut"), 1)


async def test_nothing_is_true_after_a_failure_whatever_the_reconciler_said(shops):
    class Hasty(Saving):
        async def reconcile(self, shop):
            set_condition(shop.status.conditions, "Ready", True, reason="Fine")
            raise Error("no")

    await shops.open(Hasty)
    assert await shops.says() == ("False", "ReconcileError")


@pytest.mark.parametrize("trouble", ["conflict", "timeout"])
async def test_ready_does_not_stay_true_while_every_run_fails(cluster, shops, trouble):
    class Stuck(Reporting):
        async def reconcile(self, shop):
            if shop.spec.size == 2 and trouble == "conflict":
                raise ConflictError("another field manager owns .spec.replicas")
            if shop.spec.size == 2:
                await asyncio.sleep(3600)

    await shops.open(Stuck, reconcile_timeout=seconds(10))
    await shops.client.patch(await shops.get(), MergePatch({"spec": {"size": 2}}))
    await cluster.advance(seconds(15))
    assert await shops.says() == ("False", "ReconcileError")


async def test_one_conflict_is_no_news(cluster, shops):
    troubles = []

    class Unlucky(Saving):
        async def reconcile(self, shop):
            if troubles:
                raise troubles.pop()

    await shops.open(Unlucky)
    troubles.append(ConflictError("stale"))
    await shops.edit(annotations={"wake": "up"})
    assert (troubles, len(cluster.writes)) == ([], 1)


@both
@pytest.mark.parametrize(
    ("outcome", "reason"),
    [(Result(requeue_after=seconds(60)), "Deleting"), (NotReady("Draining", "2 left"), "Draining")],
)
async def test_ready_is_false_while_a_finalizer_waits(shops, outcome, reason):
    class Slow(Reporting):
        finalizer = "a.io/close"

        async def reconcile(self, shop): ...

        async def finalize(self, shop):
            assert (await shops.condition()).status == "False"
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

    await shops.open(Slow)
    await shops.delete()
    assert await shops.says() == ("False", reason)


async def test_a_condition_does_not_quote_an_arbitrary_error_and_names_the_log_line(cluster, shops, caplog):
    class Migrating(Reporting):
        async def reconcile(self, shop):
            raise subprocess.CalledProcessError(1, ["migrate", "--password=battery-staple"])

    await shops.open(Migrating)
    await cluster.advance(seconds(60))
    failures = logged(caplog, "reconcile failed")
    assert (
        await shops.condition()
    ).message == f"CalledProcessError; see the operator's log for {failures[0]['reconcileID']}"
    assert (len(cluster.writes), [bool(line["exc_info"]) for line in failures[:3]]) == (
        1,
        [True, False, False],
    )


@pytest.mark.parametrize(
    "how", ["condition", "patch_status", "apply_status", "merge patch", "saves_status", "two controllers"]
)
async def test_a_failing_key_keeps_its_back_off_whatever_this_process_writes(cluster, shops, how):
    runs = itertools.count()

    class Failing(Reporting):
        saves_status = how == "saves_status"

        async def reconcile(self, shop):
            shop.status.note = text = f"request {next(runs)} was refused"
            await asyncio.sleep(0.05)
            if how in ("patch_status", "two controllers"):
                await self.client.patch_status(shop, optimistic_lock=False)
            elif how == "apply_status":
                await self.client.apply_status(Shop(metadata=shops.named(), status=ShopStatus(note=text)))
            elif how == "merge patch":
                await self.client.patch(shop, MergePatch({"metadata": {"annotations": {"last": text}}}))
            raise Error(text)

    def setup(manager):
        manager.controller(Shop).complete(Failing(manager.client))
        if how == "two controllers":
            manager.controller(Shop, name="other").complete(
                type("Other", (Failing,), {"condition": "Synced"})(manager.client)
            )

    await cluster.start(setup)
    shop = await shops.client.create(Shop(metadata=shops.named()))
    await cluster.advance(seconds(60))
    assert (count := next(runs)) <= (32 if how == "two controllers" else 14)
    await shops.client.patch(shop, MergePatch({"spec": {"size": 2}}))
    await cluster.advance(seconds(1))
    assert next(runs) > count + 1


async def test_two_programs_whose_messages_vary_cannot_keep_each_other_awake(cluster, shops):
    runs = itertools.count()

    class Chatty(Reporting):
        async def reconcile(self, shop):
            raise NotReady("Waiting", f"for the {next(runs)}th time")

    for condition in ("Ready", "Synced"):
        reconciler = type("Own", (Chatty,), {"condition": condition})
        await cluster.start(
            lambda m, reconciler=reconciler: m.controller(Shop).complete(reconciler(m.client))
        )
    await shops.client.create(Shop(metadata=shops.named()))
    await cluster.advance(seconds(600))
    assert len(cluster.writes) < 50


async def test_a_message_that_was_held_back_is_written_in_the_end(cluster, shops):
    class Counting(Reporting):
        async def reconcile(self, shop):
            raise NotReady("Waiting", shop.metadata.annotations.get("n", ""))

    await shops.open(Counting)
    for number in range(10):
        await shops.edit(annotations={"n": str(number)})
    assert (await shops.condition()).message != "9"
    await cluster.advance(seconds(61))
    assert (await shops.condition()).message == "9"


@both
@pytest.mark.parametrize("outcome", [None, NotReady("Starting", "soon"), TerminalError("no")])
async def test_the_status_goes_out_in_one_write_with_the_generation_that_was_read(cluster, shops, outcome):
    class Noting(Saving):
        async def reconcile(self, shop):
            shop.status.note = "seen"
            if outcome:
                raise outcome

    await shops.open(Noting)
    await cluster.restart()
    await cluster.settle()
    status = (await shops.get()).status
    assert (status.note, status.observed_generation, len(status.conditions), len(cluster.writes)) == (
        "seen",
        1,
        1,
        1,
    )


@both
async def test_a_change_in_mid_run_costs_neither_the_edits_nor_another_writers_condition(shops):
    generations = []

    class Overtaken(Saving):
        async def reconcile(self, shop):
            generations.append(shop.status.observed_generation)
            if shop.spec.size == 1:
                shop.status.note = "bucket-123"
                theirs = await shops.client.patch(
                    await shops.client.get(Shop, shop.key), MergePatch({"spec": {"size": 2}})
                )
                set_condition(theirs.status.conditions, "Theirs", True, reason="Fine")
                await shops.client.patch_status(theirs)

    await shops.open(Overtaken)
    status = (await shops.get()).status
    assert (status.note, sorted(each.type for each in status.conditions)) == (
        "bucket-123",
        ["Ready", "Theirs"],
    )
    assert (generations[:2], status.observed_generation) == ([None, 1], 2)


@pytest.mark.parametrize("missing", ["observedGeneration", "note"])
async def test_an_older_crd_may_lack_the_librarys_fields_but_not_the_reconcilers(missing):
    crd = crd_from_model(Shop)
    status = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
    del status[missing], status["conditions"]["items"]["properties"]["observedGeneration"]

    class Noting(Saving):
        async def reconcile(self, shop):
            shop.status.note = "seen"

    async with in_memory_cluster(kinds=[crd]) as cluster:
        await (shops := Shops(cluster, "default")).open(Noting, lambda builder: builder.every(seconds(10)))
        if missing == "note":
            assert "status.note" in (await shops.condition()).message
        else:
            cluster.calls.clear()
            await cluster.advance(seconds(100))
            assert (await shops.says(), cluster.writes) == (("True", "Reconciled"), [])


async def test_a_mended_object_does_not_wait_out_its_back_off_after_a_conflict_with_another_controller(
    cluster, shops
):
    class Slow(Reporting):
        async def reconcile(self, shop):
            if shop.spec.size == 1:
                raise Error("too small")
            await asyncio.sleep(0.1)
            shop.status.note = "mended"
            await self.client.patch_status(shop)

    class Quick(Reporting):
        condition = "Synced"

        async def reconcile(self, shop):
            await asyncio.sleep(0.05)

    await shops.open(Slow)
    shops.manager.controller(Shop, name="quick").complete(Quick(shops.manager.client))
    await cluster.advance(seconds(3600))
    await shops.edit(size=2)
    assert await shops.says() == ("True", "Reconciled")


async def test_a_status_that_cannot_be_stored_makes_the_condition_false(shops):
    class Mistyped(Saving):
        async def reconcile(self, shop):
            shop.status.note = "fine" if shop.spec.size == 1 else 7

    await shops.open(Mistyped)
    await shops.edit(size=2)
    assert (await shops.says(), "status.note" in (await shops.condition()).message) == (
        ("False", "ReconcileError"),
        True,
    )


@pytest.mark.parametrize(
    "error", [asyncio.CancelledError(), SystemExit(1), BaseExceptionGroup("", [asyncio.CancelledError()])]
)
async def test_ready_does_not_stay_true_after_what_is_no_ordinary_exception(shops, error):
    class Failing(Reporting):
        async def reconcile(self, shop):
            if shop.spec.text:
                raise error

    await shops.open(Failing)
    await shops.edit(text="fail")
    assert await shops.says() == ("False", "ReconcileError")
