"""Reconciling by object, with a finalizer and a condition."""

import pytest

from reconcilekit import (
    ConflictError,
    Error,
    ExponentialBackoff,
    GroupVersionKind,
    Manager,
    ObjectMeta,
    ObjectReconciler,
    Result,
    TerminalError,
    TransportError,
    Unstructured,
    find_condition,
)
from reconcilekit.runtime import Finalizers
from tests.support.kinds import KINDS, Gadget, Note, Zone, gadget, key
from tests.support.observing import seconds

pytestmark = pytest.mark.cluster("memory", "real", kinds=KINDS)


class Recording(ObjectReconciler[Gadget]):
    def __init__(self, *outcomes):
        self.outcomes, self.calls = list(outcomes), []

    async def reconcile(self, obj):
        return self.note("reconcile", obj)

    def note(self, call, obj):
        self.calls.append((call, obj))
        outcome = self.outcomes.pop(0) if self.outcomes else None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


class Finalizing(Recording):
    finalizer = "a.io/cleanup"

    async def finalize(self, obj):
        return self.note("finalize", obj)


class Reporting(Recording):
    condition = "Ready"

    async def reconcile(self, obj):
        obj.status.phase = "never sent"
        return await super().reconcile(obj)


@pytest.fixture
def home(cluster, request):
    return request.getfixturevalue("namespace") if "real" in request.node.name else "default"


@pytest.fixture
def operate(cluster, home):
    async def start(reconciler, kind=Gadget, *, backoff=0.001):
        def setup(manager):
            reconciler.client = manager.client
            limiter = ExponentialBackoff(base=seconds(backoff))
            manager.controller(kind).complete(reconciler, rate_limiter=limiter)

        await cluster.start(setup, namespaces=[home])
        await cluster.settle()
        return reconciler

    return start


async def ready(cluster, obj):
    condition = find_condition((await cluster.client.get(type(obj), obj.key)).status.conditions, "Ready")
    return condition and (
        condition.status,
        condition.reason,
        condition.message,
        condition.observed_generation,
    )


@pytest.mark.parametrize("kind", [Gadget, GroupVersionKind("test.reconcilekit.dev", "v1", "Gadget")])
async def test_it_gets_the_cached_object_and_no_call_once_that_is_gone(cluster, home, operate, kind):
    obj = await cluster.client.create(gadget("a", home))
    reconciler = await operate(Recording(), kind)
    await cluster.client.delete(obj)
    await cluster.settle()
    ((_, given),) = reconciler.calls
    assert (type(given), given.key) == (kind if kind is Gadget else Unstructured, obj.key)
    assert "get" not in [call.verb for call in cluster.calls]


async def test_the_finalizer_is_added_first_and_removed_once_finalize_is_done(cluster, home, operate):
    obj = await cluster.client.create(gadget("a", home, finalizers=["b.io/theirs"]))
    reconciler = await operate(Finalizing())
    assert reconciler.calls[0][1].metadata.finalizers == ["b.io/theirs", "a.io/cleanup"]
    reconciler.calls, reconciler.outcomes = (
        [],
        [OSError(), Result(requeue=True), Result(requeue_after=seconds(0))],
    )
    await cluster.client.delete(obj)
    await cluster.settle()
    assert [call for call, _ in reconciler.calls] == ["finalize"] * 4
    assert (await cluster.client.get(Gadget, obj.key)).metadata.finalizers == ["b.io/theirs"]


@pytest.mark.parametrize("kind", [Gadget, Note])
async def test_the_outcome_is_reported_alone_and_that_write_wakes_nothing(cluster, home, operate, kind):
    obj = await cluster.client.create(kind(metadata=ObjectMeta(name="a", namespace=home)))
    reconciler = await operate(Reporting(Error("the disk is full")), kind, backoff=500)
    assert await ready(cluster, obj) == ("False", "ReconcileError", "the disk is full", 1)
    assert len(reconciler.calls) == 1
    obj.metadata.labels["wake"] = "up"
    await cluster.client.patch(obj)
    await cluster.settle()
    assert await ready(cluster, obj) == ("True", "Reconciled", "", obj.metadata.generation)
    assert (len(reconciler.calls), len(cluster.writes)) == (2, 2)
    assert (await cluster.client.get(kind, obj.key)).status.phase is None


async def test_a_condition_that_somebody_else_changes_is_put_right(cluster, home, operate):
    await cluster.client.create(gadget("a", home))
    await operate(Reporting())
    obj = await cluster.client.get(Gadget, key("a", home))
    obj.status.conditions[0].status = "False"
    await cluster.client.patch_status(obj)
    await cluster.settle()
    assert (await ready(cluster, obj))[0] == "True"


async def test_a_conflict_is_not_reported_and_a_terminal_error_is_retried_until_it_is(cluster, home, operate):
    failures = [TransportError()]

    def fail_once(call):
        if call.is_write and failures:
            raise failures.pop()

    obj = await cluster.client.create(gadget("a", home))
    with cluster.intercept(fail_once):
        reconciler = await operate(
            Reporting(ConflictError("stale"), TerminalError("bad"), TerminalError("bad"))
        )
    assert (await ready(cluster, obj), len(reconciler.calls)) == (("False", "TerminalError", "bad", 1), 3)


def test_a_finalize_without_a_finalizer_and_a_condition_without_a_place_are_refused():
    manager = Manager()

    class Forgetful(Finalizing):
        finalizer = None

    for kind, reconciler, complaint in (
        (Gadget, Forgetful(), "would never run"),
        (Zone, Reporting(), "needs a field status.conditions"),
    ):
        with pytest.raises(TypeError, match=r"must call super"):
            manager.controller(kind).complete(reconciler)
        reconciler.client = manager.client
        with pytest.raises(TypeError, match=complaint):
            manager.controller(kind).complete(reconciler)


async def test_a_set_of_finalizers_removes_those_that_succeed_and_gathers_the_errors(cluster, home):
    async def works(obj):
        obj.status.phase = "Cleaned"

    async def fails(obj):
        raise OSError("no")

    finalizers = Finalizers({"a.io/fails": fails, "a.io/works": works})
    obj = await cluster.client.create(gadget("a", home))
    outcome = await finalizers.finalize(obj)
    assert (outcome.updated, outcome.status_updated, outcome.errors) == (True, False, ())
    await cluster.client.delete(await cluster.client.patch(obj))
    outcome = await finalizers.finalize(obj)
    assert (outcome.updated, outcome.status_updated, list(map(str, outcome.errors))) == (True, True, ["no"])
    assert obj.metadata.finalizers == ["a.io/fails"]


async def test_a_finalize_whose_delay_is_already_over_is_called_again(cluster, home, operate):
    obj = await cluster.client.create(gadget("a", home))
    reconciler = await operate(Finalizing())
    reconciler.outcomes = [Result(requeue_after=seconds(-1))]
    await cluster.client.delete(obj)
    await cluster.settle()
    assert await cluster.client.find(Gadget, obj.key) is None
    assert [call for call, _ in reconciler.calls].count("finalize") == 2


async def test_the_finalizer_stays_while_finalize_asks_to_be_called_later(cluster, home, operate):
    obj = await cluster.client.create(gadget("a", home))
    reconciler = await operate(Finalizing())
    reconciler.outcomes = [Result(requeue_after=seconds(600))]
    await cluster.client.delete(obj)
    await cluster.settle()
    assert (await cluster.client.get(Gadget, obj.key)).metadata.finalizers == ["a.io/cleanup"]
