"""The event recorder, in both APIs."""

import asyncio
import socket
import uuid

import pytest

from reconcilekit import ForbiddenError, ObjectMeta
from reconcilekit.api.core.v1 import Event as CoreEvent
from reconcilekit.api.events.v1 import Event
from reconcilekit.client import ConnectError
from tests.support.kinds import KINDS, Zone, gadget
from tests.support.observing import gaps, logged, now, seconds
from tests.support.operator import eventually

pytestmark = pytest.mark.cluster(kinds=KINDS)


@pytest.fixture
async def manager(cluster):
    return await cluster.start(id, name="tester")


@pytest.fixture
async def obj(cluster):
    return await cluster.client.create(gadget())


async def stored(cluster, kind, *, after=0):
    await cluster.advance(seconds(after))
    return await cluster.client.list(kind)


@pytest.mark.cluster("real", kinds=KINDS)
async def test_the_real_server_takes_first_events_and_repeats_in_both_apis(cluster, manager, namespace):
    obj = await cluster.client.create(gadget("a", namespace))
    zone = await cluster.client.create(Zone(metadata=ObjectMeta(name=namespace)))
    core, modern = manager.event_recorder(api="v1"), manager.event_recorder()
    for _ in range(2):
        core.warning(obj, "Old", "a message")
        modern.normal(obj, "New", "é" * 600, action="Act", related=zone)
        modern.normal(zone, "Zoned", "cluster-scoped")

    async def counted():
        events = await cluster.client.list(CoreEvent)
        ours = [e for e in events if e.involved_object.uid in (obj.metadata.uid, zone.metadata.uid)]
        return [e.count or (e.series and e.series.count) for e in ours] == [2] * 3 and {
            e.reason: e for e in ours
        }

    events = await eventually(counted)
    old, new = events["Old"], events["New"]
    assert (old.type, old.source.component, old.reporting_component) == ("Warning", "tester", "tester")
    assert old.involved_object.to_dict() == {
        "apiVersion": "test.reconcilekit.dev/v1",
        "kind": "Gadget",
        "namespace": namespace,
        "name": "a",
        "uid": obj.metadata.uid,
        "resourceVersion": obj.metadata.resource_version,
    }
    assert (new.action, new.related.name, new.message) == ("Act", namespace, "é" * 512)
    assert new.reporting_instance == f"tester-{socket.gethostname()}"
    assert events["Zoned"].metadata.namespace == "default"


async def test_an_event_is_named_after_its_object_unless_that_would_be_invalid(cluster, manager, obj):
    manager.event_recorder().normal(obj, "A", "")
    manager.event_recorder().normal(gadget("system:odd"), "B", "")
    names = {event.reason: event.metadata.name for event in await stored(cluster, Event)}
    assert names["A"] == f"a.{1893456000 * 10**9:x}"
    assert uuid.UUID(names["B"]).version == 4


async def test_a_repeat_whose_event_has_expired_creates_it_again(cluster, manager, obj):
    recorder = manager.event_recorder(api="v1")
    recorder.normal(obj, "A", "same")
    await cluster.client.delete((await stored(cluster, CoreEvent, after=5))[0])
    recorder.normal(obj, "A", "same")
    (event,) = await stored(cluster, CoreEvent)
    assert (event.count, event.last_timestamp - event.first_timestamp) == (2, seconds(5))


@pytest.mark.parametrize(("pause", "folded"), [(599, True), (601, False)])
async def test_similar_events_fold_from_the_tenth(cluster, manager, obj, pause, folded):
    recorder = manager.event_recorder(api="v1")
    for number in range(12):
        recorder.normal(obj, "A", f"message {number}")
        events = await stored(cluster, CoreEvent, after=pause)
    assert (len(events), events[-1].count, events[-1].message) == (
        (10, 3, "(combined from similar events): message 11") if folded else (12, 1, "message 11")
    )


async def test_a_flood_is_dropped_but_still_counted(cluster, manager, obj):
    recorder = manager.event_recorder(api="v1")
    for _ in range(100):
        recorder.normal(obj, "A", "same")
    assert ([event.count for event in await stored(cluster, CoreEvent, after=301)], len(cluster.writes)) == (
        [25],
        25,
    )
    recorder.normal(obj, "A", "same")
    assert [event.count for event in await stored(cluster, CoreEvent)] == [101]


async def test_a_series_is_written_at_its_second_event_every_half_hour_and_at_its_end(cluster, manager, obj):
    recorder, counts = manager.event_recorder(), []
    for minute in range(42):
        if minute < 35:
            recorder.normal(obj, "A", f"the note does not matter: {minute}")
        (event,) = await stored(cluster, Event, after=60)
        counts.append(event.series and event.series.count)
    assert list(dict.fromkeys(counts)) in ([None, 2, 31, 35], [None, 2, 32, 35])
    recorder.normal(obj, "A", "a new series")
    assert len(await stored(cluster, Event)) == 2


async def test_a_stop_writes_what_is_left(cluster, manager, obj):
    await cluster.settle()
    for _ in range(5):
        manager.event_recorder().normal(obj, "A", "")
    await cluster.stop()
    assert [event.series.count for event in await cluster.client.list(Event)] == [5]


@pytest.mark.parametrize(("error", "tries"), [(ConnectError("down"), 12), (ForbiddenError("no"), 1)])
async def test_only_transport_failures_are_retried(cluster, manager, obj, caplog, error, tries):
    times = []

    def fail(call):
        times.append(now())
        raise error

    with cluster.intercept(fail):
        manager.event_recorder().normal(obj, "A", "")
        await cluster.advance(seconds(600))
    assert (len(times), len(logged(caplog, "could not write an Event"))) == (tries, 1)
    assert gaps(times)[1:] == [10] * (tries - 2)


async def test_recording_never_waits_or_fails_and_overflow_is_dropped(cluster, manager):
    recorder = manager.event_recorder()
    recorder.normal(None, "NoObject", "")
    for number in range(1100):
        recorder.normal(gadget(f"g{number}"), "A", "\udc80")
    with cluster.intercept(lambda call: asyncio.sleep(0.001)):
        assert len(await stored(cluster, Event, after=10)) == 1000
