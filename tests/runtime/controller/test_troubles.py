"""Reconciles that hang, leave threads behind, or fail in groups; and polling."""

import asyncio
import threading

import pytest

from reconcilekit import ExponentialBackoff, Manager, TerminalError, TransportError, field_changed
from reconcilekit.cache import CacheSyncError
from reconcilekit.client import ForbiddenError
from tests.support.kinds import KINDS, Gadget, gadget, key
from tests.support.observing import gaps, logged, now, seconds
from tests.support.operator import PATIENCE, eventually

pytestmark = pytest.mark.cluster(kinds=KINDS)


async def test_a_hung_reconcile_is_logged_once_with_its_stack_and_counted(cluster, caplog):
    async def wait_for_the_cloud():
        await asyncio.Event().wait()

    async def reconcile(request):
        await wait_for_the_cloud()

    manager = await cluster.start(lambda manager: manager.controller(Gadget).complete(reconcile))
    await cluster.client.create(gadget("hung"))
    await cluster.advance(seconds(59))
    assert logged(caplog, "a reconcile has run") == []
    await cluster.advance(seconds(3600))
    (line,) = logged(caplog, "a reconcile has run")
    assert (line["name"], line["stack"][1].endswith("in wait_for_the_cloud")) == ("hung", True)
    assert manager.snapshot().controllers[0].running[0].stack == line["stack"]
    assert (
        manager.registry.get_sample_value("reconcilekit_long_reconciles_total", {"controller": "gadget"}) == 1
    )


@pytest.mark.cluster("real", kinds=KINDS)
async def test_neither_a_retry_nor_a_stop_overtakes_a_thread_of_to_thread(cluster, namespace, skip):
    story, entered, may_end = [], threading.Semaphore(0), threading.Semaphore(0)
    cancelled = asyncio.Semaphore(0)

    def resize_disk():
        entered.release()
        may_end.acquire(timeout=PATIENCE)
        story.append("ended")

    async def reconcile(request):
        story.append("began")
        try:
            await asyncio.to_thread(resize_disk)
        finally:
            cancelled.release()

    async def time_out():
        await eventually(lambda: entered.acquire(blocking=False))
        skip(60)
        await cancelled.acquire()

    def setup(manager):
        manager.controller(Gadget).complete(reconcile, reconcile_timeout=seconds(60))

    await cluster.client.create(gadget("a", namespace))
    manager = await cluster.start(setup, namespaces=[namespace])
    await time_out()
    await asyncio.sleep(0.2)  # A retry would have begun by now.
    may_end.release()
    await time_out()
    stopping = asyncio.create_task(cluster.stop())
    await eventually(lambda: not manager.snapshot().controllers[0].working)
    _, still_stopping = await asyncio.wait([stopping], timeout=0.2)
    may_end.release()
    await stopping
    assert (story, still_stopping) == (["began", "ended"] * 2, {stopping})


@pytest.mark.cluster("real", kinds=KINDS)
async def test_the_error_of_an_abandoned_thread_is_logged_with_its_key(cluster, namespace, caplog):
    entered, may_end = threading.Event(), threading.Event()

    def resize_disk():
        entered.set()
        may_end.wait(PATIENCE)
        raise OSError("the disk is full")

    async def reconcile(request):
        try:
            await asyncio.to_thread(resize_disk)
        finally:
            may_end.set()

    await cluster.client.create(gadget("a", namespace))
    await cluster.start(lambda m: m.controller(Gadget).complete(reconcile), namespaces=[namespace])
    await eventually(entered.is_set)
    await cluster.stop()
    (line,) = logged(caplog, "a thread failed")
    assert (line["name"], str(line["exc_info"])) == ("a", "the disk is full")


async def test_a_group_is_terminal_only_if_all_of_it_is(cluster):
    outcomes = [
        [TerminalError("no region"), TerminalError("no zone")],
        [TerminalError("no region"), TransportError()],
    ]

    async def reconcile(request):
        raise ExceptionGroup("parts failed", outcomes.pop())

    manager = await cluster.start(lambda manager: manager.controller(Gadget).complete(reconcile))
    await cluster.client.create(gadget())
    await cluster.advance(seconds(3600))
    state = manager.snapshot().controllers[0]
    assert (outcomes, state.backing_off, [each.public_error for each in state.failed]) == (
        [],
        [],
        ["no region; no zone"],
    )


async def test_a_thousand_keys_with_one_error_get_one_traceback(cluster, caplog):
    async def reconcile(request):
        raise OSError(str(request.key))

    def setup(manager):
        controller = manager.controller(Gadget).complete(
            reconcile, rate_limiter=ExponentialBackoff(base=seconds(500))
        )
        for number in range(1000):
            controller.enqueue(key(f"g{number}"))

    await cluster.start(setup)
    await cluster.settle()
    assert [bool(line["exc_info"]) for line in logged(caplog, "reconcile failed")] == [True] + [False] * 999


@pytest.mark.parametrize("error", [None, OSError(), TerminalError()])
async def test_every_runs_each_object_at_least_that_often_until_it_is_gone(cluster, error):
    times = []

    async def reconcile(request):
        times.append(now())
        if error and await cluster.client.find(Gadget, request.key):
            raise error

    await cluster.start(lambda manager: manager.controller(Gadget).every(seconds(60)).complete(reconcile))
    obj = await cluster.client.create(gadget())
    await cluster.advance(seconds(3600))
    late = gaps(times)[-30:]
    assert (min(late) >= 54, max(gaps(times)) <= 60, len(set(late)) > 20) == (True, True, True)
    await cluster.client.delete(obj)
    await cluster.settle()
    times.clear()
    await cluster.advance(seconds(600))
    assert times == []


def test_an_interval_must_be_a_positive_timedelta():
    for interval, error in [(60, TypeError), (seconds(0), ValueError)]:
        with pytest.raises(error, match="interval"):
            Manager().controller(Gadget).every(interval)


async def test_field_changed_passes_only_changes_of_that_field(cluster):
    runs = []

    async def reconcile(request):
        runs.append(1)

    changed = field_changed(lambda obj: obj.spec.color)
    await cluster.start(lambda manager: manager.controller(Gadget, predicates=[changed]).complete(reconcile))
    obj = await cluster.client.create(gadget())
    for name, value, count in [("replicas", 2, 1), ("color", "red", 2)]:
        await cluster.settle()
        setattr(obj.spec, name, value)
        await cluster.client.patch(obj)
        await cluster.settle()
        assert len(runs) == count


async def test_a_manager_is_not_ready_while_its_own_kind_is_forbidden(cluster):
    async def idle(request): ...

    def forbid(call):
        raise ForbiddenError("gadgets is forbidden")

    manager = await cluster.start(lambda manager: manager.controller(Gadget).complete(idle))
    await cluster.settle()
    with cluster.intercept(forbid):
        await cluster.advance(seconds(700))
        with pytest.raises(CacheSyncError, match=r"Gadget.*forbidden"):
            manager.check_synced()
    await cluster.advance(seconds(61))
    manager.check_synced()
