"""What a controller does with each outcome of a reconcile, and how it starts and stops."""

import asyncio
import logging
import sys
import threading
import time
import uuid

import pytest

from reconcilekit import (
    ConflictError,
    ExponentialBackoff,
    GroupVersionKind,
    Manager,
    Result,
    TerminalError,
    current_reconcile,
    from_thread,
    get_logger,
    in_thread,
)
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.cache import CacheSyncError
from reconcilekit.testing import in_memory_cluster
from tests.support.kinds import KINDS, Gadget, config_map, gadget, key
from tests.support.observing import gaps, logged, now, seconds

pytestmark = pytest.mark.cluster(kinds=KINDS)


class Script:
    """A reconciler that ends each run with the next outcome, and with None once they are used up."""

    def __init__(self, *outcomes):
        self.outcomes, self.times, self.triggers = list(outcomes), [], []

    async def reconcile(self, request):
        self.times.append(now())
        self.triggers.append(current_reconcile().trigger)
        outcome = self.outcomes.pop(0) if self.outcomes else None
        if isinstance(outcome, BaseException):
            raise outcome
        return await outcome() if callable(outcome) else outcome


async def operate(cluster, reconciler, **options):
    options.setdefault("rate_limiter", ExponentialBackoff(base=seconds(2)))
    await cluster.client.create(gadget())
    manager = await cluster.start(lambda manager: manager.controller(Gadget).complete(reconciler, **options))
    await cluster.advance(seconds(100))
    return manager


def count(manager, name, **labels):
    return manager.registry.get_sample_value(
        f"controller_runtime_{name}_total", {"controller": "gadget"} | labels
    )


def caused_by(cause):
    error = RuntimeError("outer")
    error.__cause__ = cause
    return error


async def touch(cluster, name="a"):
    obj = await cluster.client.get(Gadget, key(name))
    obj.spec.replicas = (obj.spec.replicas or 0) + 1
    await cluster.client.patch(obj)
    await cluster.advance(seconds(0))


async def test_errors_and_the_requeue_flag_back_off_and_a_delay_resets_that(cluster):
    script = Script(
        OSError(), Result(requeue=True), Result(requeue_after=seconds(7), requeue=True), OSError()
    )
    manager = await operate(cluster, script)
    assert gaps(script.times) == [2, 4, 7, 2]
    assert script.triggers == ["list Gadget default/a", "retry", "requeue", "timer", "retry"]
    results = {
        result: count(manager, "reconcile", result=result) for result in ("error", "requeue", "requeue_after")
    }
    assert results == {"error": 2, "requeue": 1, "requeue_after": 1}
    script.outcomes = [OSError()]
    await touch(cluster)
    await cluster.advance(seconds(100))
    assert (gaps(script.times)[-1], count(manager, "reconcile", result="success")) == (2, 2)


@pytest.mark.parametrize(
    "error", [TerminalError(), caused_by(caused_by(TerminalError())), ExceptionGroup("", [TerminalError()])]
)
async def test_a_terminal_error_waits_for_an_event_and_keeps_the_count(cluster, caplog, error):
    script = Script(OSError(), error, OSError())
    manager = await operate(cluster, script)
    assert (len(script.times), len(logged(caplog, "reconcile failed; waiting"))) == (2, 1)
    await touch(cluster)
    await cluster.advance(seconds(100))
    assert gaps(script.times)[-1] == 4
    assert (count(manager, "terminal_reconcile_errors"), count(manager, "reconcile_errors")) == (1, 3)


async def test_an_event_cuts_a_backoff_short_without_resetting_it(cluster):
    script = Script(OSError(), OSError())
    await operate(cluster, script, rate_limiter=ExponentialBackoff(base=seconds(200)))
    await touch(cluster)
    await cluster.advance(seconds(1000))
    assert (gaps(script.times), script.triggers[1]) == ([100, 400], "update Gadget default/a")


@pytest.mark.parametrize(("priority", "order"), [(None, "nabcabc"), (5, "naabbcc")])
async def test_a_requeue_keeps_its_priority_unless_the_result_names_one(cluster, priority, order):
    seen = []

    async def reconcile(request):
        seen.append(name := request.key.name)
        return Result(requeue=name != "n" and seen.count(name) == 1, priority=priority)

    class AtOnce(ExponentialBackoff):
        def next_delay(self, key):
            return seconds(0)

    for name in "abc":
        await cluster.client.create(gadget(name))
    await cluster.start(
        lambda m: m.controller(Gadget).complete(reconcile, rate_limiter=AtOnce()).enqueue(key("n"))
    )
    await cluster.settle()
    assert "".join(seen) == order


async def cancel_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


async def exit_the_program():
    sys.exit(3)


@pytest.mark.parametrize(
    ("outcome", "panics"),
    [
        (KeyError("x"), 1),
        (asyncio.CancelledError(), 0),
        (cancel_itself, 0),
        (exit_the_program, 0),
        ("a string", 1),
    ],
)
async def test_a_worker_survives_anything(cluster, caplog, outcome, panics):
    script = Script(outcome)
    manager = await operate(cluster, script)
    (line,) = logged(caplog, "reconcile failed")
    assert (gaps(script.times), count(manager, "reconcile_panics"), bool(line["exc_info"])) == (
        [2],
        panics,
        True,
    )


async def test_a_conflict_is_retried_and_logged_without_a_traceback(cluster, caplog):
    caplog.set_level(logging.INFO)
    script = Script(ConflictError("stale"))
    await operate(cluster, script)
    (line,) = logged(caplog, "reconcile met a conflict")
    assert (gaps(script.times), line["level"], line.get("exc_info")) == ([2], "info", None)


async def test_only_the_controllers_own_timeout_counts_as_one(cluster):
    async def time_out_by_itself():
        await asyncio.wait_for(asyncio.sleep(9), 1)

    script = Script(lambda: asyncio.sleep(999), time_out_by_itself, None, lambda: asyncio.sleep(999))
    manager = await operate(cluster, script, reconcile_timeout=seconds(10))
    await touch(cluster)
    await cluster.stop()
    assert gaps(script.times)[:2] == [12, 5]
    assert (count(manager, "reconcile_timeouts"), count(manager, "reconcile_errors")) == (1, 2)


@pytest.mark.parametrize(
    ("own", "defaults", "expected"),
    [
        (None, {}, 1),
        (None, {"workers": 2}, 2),
        (None, {"workers": 2, "workers_by_kind": {"Gadget.test.reconcilekit.dev": 3}}, 3),
        (4, {"workers": 2, "workers_by_kind": {"Gadget.test.reconcilekit.dev": 3}}, 4),
    ],
)
async def test_the_number_of_workers_comes_from_the_nearest_setting(cluster, own, defaults, expected):
    for name in "abcde":
        await cluster.client.create(gadget(name))
    script = Script(*[asyncio.Event().wait] * 5)
    await cluster.start(lambda manager: manager.controller(Gadget).complete(script, workers=own), **defaults)
    await cluster.advance(seconds(1))
    assert len(script.times) == expected


async def test_workers_wait_until_every_handler_has_seen_every_initial_object(cluster):
    async def slowly(config):
        await asyncio.sleep(10)

    for obj in (gadget(), config_map("a"), config_map("b")):
        await cluster.client.create(obj)
    script, began = Script(), now()
    await cluster.start(
        lambda manager: manager.controller(Gadget).watches(ConfigMap, slowly).complete(script)
    )
    await cluster.advance(seconds(60))
    assert gaps([began, *script.times]) == [20]


async def test_a_kind_that_never_comes_fails_the_manager_after_two_minutes(cluster, caplog):
    manager, began = Manager(cluster.transport), now()
    manager.controller(GroupVersionKind("late.io", "v1", "Late")).complete(Script())
    with pytest.raises(
        CacheSyncError, match=r"controller late could not start.*install its CustomResourceDefinition"
    ):
        await manager.run()
    assert now() - began == pytest.approx(120)
    assert "Late (late.io/v1)" in logged(caplog, "cannot list or watch")[0]["error"]


async def test_a_missing_kind_is_looked_for_at_least_every_ten_seconds():
    async with in_memory_cluster() as cluster:
        script = Script()
        manager = await cluster.start(
            lambda m: (m.cache.index(Gadget, "i", str), m.controller(Gadget).complete(script))
        )
        await cluster.advance(seconds(100))
        with pytest.raises(CacheSyncError, match="does not serve Gadget"):
            manager.check_synced()
        cluster.install(Gadget)
        await cluster.client.create(gadget())
        await cluster.advance(seconds(10))
        assert len(script.times) == 1
        manager.check_synced()


async def test_a_source_added_to_a_running_controller_starts_at_once(cluster):
    script, controllers = Script(), []
    await cluster.client.create(config_map("late"))
    await cluster.start(lambda manager: controllers.append(manager.controller(Gadget).complete(script)))
    await cluster.settle()
    controllers[0].watch(ConfigMap)
    await cluster.advance(seconds(0))
    assert script.triggers == ["list ConfigMap default/late"]


async def test_stopping_cancels_running_reconciles_waits_for_them_and_starts_no_more(cluster):
    steps = []

    async def reconcile(request):
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            await asyncio.sleep(5)
            steps.append(f"unwound {request.key.name}")

    await operate(cluster, reconcile)
    await cluster.client.create(gadget("queued"))
    await cluster.advance(seconds(1))
    await cluster.stop()
    assert steps == ["unwound a"]


async def test_log_lines_carry_the_context_of_their_run(cluster, caplog):
    caplog.set_level(logging.DEBUG)
    ids = []

    async def speak():
        ids.append(current_reconcile().id)
        get_logger().info("hello")
        return Result(requeue=len(ids) == 1)

    await operate(cluster, Script(speak, speak))
    first, second = logged(caplog, "hello")
    assert first | {"timestamp": None} == {
        "event": "hello",
        "level": "info",
        "timestamp": None,
        "controller": "gadget",
        "controllerGroup": "test.reconcilekit.dev",
        "controllerKind": "Gadget",
        "namespace": "default",
        "name": "a",
        "reconcileID": str(uuid.UUID(ids[0])),
        "trigger": "list Gadget default/a",
    }
    assert second["reconcileID"] == ids[1] != ids[0]
    assert [line["trigger"] for line in logged(caplog, "reconciled")] == ["list Gadget default/a", "requeue"]
    assert current_reconcile() is None


@pytest.mark.parametrize("changing", [True, False])
async def test_an_object_that_keeps_waking_itself_draws_one_warning_that_names_the_field(
    cluster, caplog, changing
):
    runs = []

    def setup(manager):
        async def reconcile(request):
            runs.append(obj := await manager.client.get(Gadget, request.key))
            obj.status.replicas = min(len(runs), 30) if changing else 1
            await manager.client.patch_status(obj)

        manager.controller(Gadget).complete(reconcile)

    manager = await cluster.start(setup)
    obj = await cluster.client.create(gadget())
    await cluster.settle()
    for obj.spec.replicas in range(30):
        await cluster.client.patch(obj)
        await cluster.settle()
    warnings = [line["fields"] for line in logged(caplog, "this object keeps waking itself")]
    wakes = manager.registry.get_sample_value("reconcilekit_self_wakes_total", {"controller": "gadget"})
    assert (warnings, wakes) == (([["Gadget status.replicas"]], 20) if changing else ([], 0))


async def test_a_reconciler_that_blocks_the_loop_draws_one_warning(cluster, caplog):
    async def block():
        time.sleep(0.51)
        return Result(requeue=True)

    manager = await operate(cluster, Script(block, block))
    assert [line["name"] for line in logged(caplog, "the reconciler blocked")] == ["a"]
    assert (
        manager.registry.get_sample_value("reconcilekit_event_loop_blocks_total", {"controller": "gadget"})
        >= 2
    )


@pytest.mark.cluster("real", kinds=KINDS)
async def test_a_blocking_reconciler_runs_in_a_thread_and_is_waited_for_on_stop(cluster, namespace):
    entered, may_leave, steps = threading.Event(), threading.Event(), []

    def setup(manager):
        @in_thread
        def reconcile(request):
            obj = from_thread(manager.client.get(Gadget, request.key))
            steps.append(
                (obj.key == current_reconcile().key, threading.current_thread() is threading.main_thread())
            )
            entered.set()
            may_leave.wait()
            with pytest.raises(asyncio.CancelledError):
                from_thread(manager.client.delete(obj))
            steps.append("refused")

        manager.controller(Gadget).complete(reconcile)

    await cluster.client.create(gadget("a", namespace))
    manager = await cluster.start(setup, namespaces=[namespace])
    await asyncio.to_thread(entered.wait)
    stopping = asyncio.create_task(cluster.stop())
    while manager.snapshot().controllers[0].working:
        await asyncio.sleep(0.01)
    assert not stopping.done()
    may_leave.set()
    await stopping
    assert (steps, cluster.writes) == ([(True, False), "refused"], [])


async def test_a_thread_is_waited_for_however_often_its_call_is_cancelled():
    may_leave = threading.Event()
    call = asyncio.create_task(in_thread(may_leave.wait)())
    try:
        for _ in range(5):
            await asyncio.sleep(0)
            call.cancel()
        assert not call.done()
    finally:
        may_leave.set()
    with pytest.raises(asyncio.CancelledError):
        await call


def test_a_thread_that_never_returns_does_not_keep_the_loop_from_closing():
    never = threading.Event()

    async def give_up():
        call = asyncio.create_task(in_thread(never.wait)())
        await asyncio.sleep(0)
        call.cancel()
        await asyncio.sleep(0)
        return call

    # The thread is left waiting, since there is no loop any more that it could report to.
    assert asyncio.run(give_up()).cancelled()


async def test_an_informer_does_not_take_on_the_context_of_the_reconcile_that_started_it(cluster):
    contexts = []

    def setup(manager):
        manager.cache.configure(ConfigMap, transform=lambda _: contexts.append(current_reconcile()))
        manager.controller(Gadget).complete(Script(lambda: read(manager)))

    async def read(manager):
        await manager.client.list(ConfigMap)

    await cluster.client.create(config_map())
    await cluster.client.create(gadget())
    await cluster.start(setup)
    await cluster.settle()
    assert contexts == [None]
