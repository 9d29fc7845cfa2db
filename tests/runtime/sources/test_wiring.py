"""The builder, handlers, predicates and sources: which keys an event leads to."""

import asyncio

import pytest

from reconcilekit import (
    Channel,
    CreateEvent,
    DeleteEvent,
    GenericEvent,
    Manager,
    MergePatch,
    ObjectKey,
    ObjectMeta,
    ObjectReconciler,
    OwnerReference,
    Predicate,
    Request,
    UpdateEvent,
    annotations_changed,
    generation_changed,
    labels_changed,
    matches_labels,
    metadata_only,
    set_controller_reference,
)
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.runtime import all_of, any_of, resource_version_changed
from reconcilekit.testing import in_memory_cluster
from tests.support.kinds import KINDS, Gadget, Zone, config_map, gadget, key
from tests.support.observing import logged, seconds

pytestmark = pytest.mark.cluster(kinds=KINDS)


class Seen(list):
    async def reconcile(self, request):
        self.append(str(request.key).removeprefix("default/"))

    async def since_last_time(self, cluster):
        await cluster.settle()
        keys, self[:] = list(self), []
        return keys


@pytest.fixture
def seen():
    return Seen()


class ByObject(ObjectReconciler[Gadget]):
    async def reconcile(self, obj):
        pass


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda m, r: m.controller(name="x").owns(ConfigMap), "needs an owner"),
        (lambda m, r: m.controller(name="x").complete(r), "nothing to react to"),
        (lambda m, r: m.controller().watches(ConfigMap).complete(r), "a kind or a name"),
        (lambda m, r: m.controller(Gadget).complete(None), "needs a reconciler"),
        (lambda m, r: m.controller(Gadget).complete(Seen), "needs a reconciler instance"),
        (lambda m, r: m.controller(Gadget).complete(key), "must be async; if it blocks"),
        (lambda m, r: m.controller(Gadget).complete(r, workers=0), "at least one worker"),
        (lambda m, r: m.controller(Gadget).watches(ConfigMap, 5).complete(r), "a handler is"),
        (lambda m, r: m.controller("Gadget"), "is not a kind"),
        (lambda m, r: m.controller(name="x").watches(Gadget).complete(ByObject(m.client)), "needs a kind"),
        (lambda m, r: [m.controller(Gadget).complete(r) for _ in "ab"], "called gadget already"),
    ],
)
def test_a_mistake_in_the_wiring_is_named_without_a_loop_or_a_cluster(seen, build, complaint):
    Manager().controller(Gadget).complete(seen)
    with pytest.raises((ValueError, TypeError), match=complaint):
        build(Manager(), seen)


def reference(name, *, kind="Gadget", api_version="test.reconcilekit.dev/v0", controller=True):
    return OwnerReference(api_version=api_version, kind=kind, name=name, uid=name, controller=controller)


@pytest.mark.parametrize(("every_owner", "others"), [(False, []), (True, ["other"])])
@pytest.mark.cluster(garbage_collection=False)
async def test_owns_follows_references_by_group_and_kind_in_old_and_new(cluster, seen, every_owner, others):
    await cluster.start(
        lambda m: m.controller(Gadget).owns(ConfigMap, every_owner=every_owner).complete(seen)
    )
    child = config_map()
    strangers = [
        reference("x", kind="Zone", controller=False),
        reference("y", api_version="o.io/v1", controller=False),
    ]
    child.metadata.owner_references = [reference("first"), reference("other", controller=False), *strangers]
    await cluster.client.create(child)
    assert await seen.since_last_time(cluster) == ["first", *others]
    child.metadata.owner_references = [reference("second")]
    await cluster.client.patch(child)
    assert await seen.since_last_time(cluster) == ["first", *others, "second"]
    await cluster.client.delete(child)
    assert await seen.since_last_time(cluster) == ["second"]


async def test_a_cluster_scoped_owner_gets_no_namespace_and_metadata_is_enough(cluster):
    keys = []

    async def reconcile(request):
        keys.append(request.key)

    zone, child = await cluster.client.create(Zone(metadata=ObjectMeta(name="z"))), config_map()
    await cluster.start(
        lambda manager: manager.controller(Zone).owns(metadata_only(ConfigMap)).complete(reconcile)
    )
    await cluster.settle()
    set_controller_reference(child, owner=zone)
    await cluster.client.create(child)
    await cluster.settle()
    assert keys == [ObjectKey(name="z")] * 2


async def test_a_map_function_sees_old_and_new_and_may_read_the_cache(cluster, seen):
    def setup(manager):
        async def users(config):
            return [*await manager.client.list(Gadget, labels=config.data), Request(key("always"))]

        manager.controller(name="x").watches(ConfigMap, users).complete(seen)

    for color in ("red", "blue"):
        await cluster.client.create(gadget(color, labels={"color": color}))
    config = await cluster.client.create(config_map(color="red"))
    await cluster.start(setup)
    assert await seen.since_last_time(cluster) == ["red", "always"]
    config.data["color"] = "blue"
    await cluster.client.patch(config)
    assert await seen.since_last_time(cluster) == ["red", "always", "blue"]


async def test_a_handler_sees_whole_events_and_a_deletion_with_finalizers_is_an_update_first(cluster, seen):
    events = []

    class Noting:
        async def handle(self, event, queue):
            events.append(type(event))

    await cluster.start(lambda manager: manager.controller(name="x").watches(Gadget, Noting()).complete(seen))
    await cluster.settle()
    obj = await cluster.client.create(gadget(finalizers=["a.io/x"]))
    await cluster.client.delete(obj)
    await cluster.client.patch(obj, MergePatch({"metadata": {"finalizers": None}}))
    await cluster.settle()
    assert events == [CreateEvent, UpdateEvent, DeleteEvent]


async def test_real_changes_overtake_the_initial_list_and_resyncs(cluster):
    order = []

    async def reconcile(request):
        order.append(request.key.name)
        if request.key.name == "a":
            await cluster.client.create(gadget(f"new{len(order)}"))
            await asyncio.sleep(1)

    def setup(manager):
        manager.cache.configure(resync_period=seconds(100))
        manager.controller(Gadget).complete(reconcile)

    for name in "ab":
        await cluster.client.create(gadget(name))
    await cluster.start(setup)
    await cluster.advance(seconds(150))
    assert order == ["a", "new1", "b", "a", "new4", "b", "new1"]


async def test_shared_predicates_come_first_and_raw_sources_skip_them(cluster, seen):
    asked, channel = [], Channel()

    def judge(name, verdict):
        return lambda obj: asked.append(name) or verdict(obj)

    def setup(manager):
        builder = manager.controller(Gadget, predicates=[judge("own", lambda obj: obj.metadata.name != "b")])
        builder.source(channel).filter(judge("shared", lambda obj: obj.metadata.name != "a")).complete(seen)

    for name in "abc":
        await cluster.client.create(gadget(name))
    await cluster.start(setup)
    assert (await seen.since_last_time(cluster), asked) == (
        ["c"],
        ["shared", "shared", "own", "shared", "own"],
    )
    await channel.send(gadget("a"))
    await channel.send(key("z"))
    assert await seen.since_last_time(cluster) == ["a", "z"]


async def test_a_failing_predicate_or_handler_holds_up_no_other_event_or_handler(cluster, seen, caplog):
    def fussy(obj):
        return key(f"mapped-{obj.metadata.labels['needed']}")

    await cluster.client.create(gadget("a"))
    await cluster.client.create(gadget("b", labels={"needed": "b"}))
    await cluster.start(
        lambda m: (
            m.controller(Gadget).watches(Gadget, fussy).watches(Gadget, predicates=[fussy]).complete(seen)
        )
    )
    assert sorted(await seen.since_last_time(cluster)) == ["a", "b", "mapped-b"]
    assert {line["key"] for line in logged(caplog, "a predicate or handler failed")} == {"default/a"}


async def test_a_change_is_not_lost_when_its_mapper_fails_for_a_while(cluster, seen):
    failures = [OSError("the connection was cut")] * 12

    async def users_of(obj):
        if failures:
            raise failures.pop()
        return key("user")

    manager = await cluster.start(lambda m: m.controller(name="x").watches(Gadget, users_of).complete(seen))
    await cluster.client.create(gadget("a"))
    await cluster.settle()
    assert [state.trigger for state in manager.snapshot().controllers[0].backing_off] == ["handler"]
    await asyncio.sleep(60)
    assert (await seen.since_last_time(cluster), manager.snapshot().controllers[0].backing_off) == (
        ["user"],
        [],
    )


async def test_a_full_channel_makes_its_sender_wait(virtual):
    channel = Channel()
    for _ in range(1024):
        await channel.send(key("a"))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(channel.send(key("a")), 1)


async def test_a_function_source_is_given_the_queue_and_a_failing_source_stops_the_manager(cluster, seen):
    async def breaking():
        await asyncio.sleep(10)
        yield key("b")
        await asyncio.sleep(10)
        raise OSError("the feed broke")

    manager = Manager(cluster.transport)
    builder = manager.controller(name="x").source(lambda queue: queue.add(key("a"), after=seconds(5)))
    builder.source(breaking()).complete(seen)
    with pytest.raises(OSError, match="the feed broke"):
        await manager.run()
    assert seen == ["a", "b"]


async def test_a_kind_can_be_watched_in_another_cluster(cluster, seen):
    async with in_memory_cluster(name="other", clock=cluster.clock) as other:
        await other.client.create(config_map("there"))
        await cluster.client.create(config_map("here"))
        await cluster.start(
            lambda m: (
                m.controller(name="x")
                .watches(ConfigMap, cache=m.add_cluster(other.transport).cache)
                .complete(seen)
            )
        )
        assert await seen.since_last_time(cluster) == ["there"]


def verdicts(predicate, old, new):
    events = (CreateEvent(new), UpdateEvent(new, old=old), DeleteEvent(new), GenericEvent(new))
    return "".join("y" if predicate.passes(event) else "n" for event in events)


def meta(**metadata):
    return Gadget(metadata=ObjectMeta(**metadata))


@pytest.mark.parametrize(
    ("predicate", "old", "new", "expected"),
    [
        (Predicate(delete=lambda event: False), meta(), meta(), "yyny"),
        (generation_changed, meta(generation=1), meta(generation=1, labels={"a": "b"}), "ynyy"),
        (generation_changed, meta(generation=1), meta(generation=2), "yyyy"),
        (labels_changed, meta(), meta(labels={}), "ynyy"),
        (labels_changed, meta(), meta(labels={"a": "b"}), "yyyy"),
        (annotations_changed, meta(annotations={}), meta(), "ynyy"),
        (annotations_changed, meta(annotations={"a": "b"}), meta(), "yyyy"),
        (resource_version_changed, meta(resource_version="1"), meta(resource_version="1"), "ynyy"),
        (matches_labels("a"), meta(labels={"a": "b"}), meta(), "nnnn"),
        (~generation_changed, meta(), meta(), "nynn"),
        (all_of(), meta(), meta(), "yyyy"),
        (any_of(), meta(), meta(), "nnnn"),
        (matches_labels("a") & (lambda obj: 1 / 0), meta(), meta(), "nnnn"),
        (matches_labels("!a") | (lambda obj: 1 / 0), meta(), meta(), "yyyy"),
    ],
)
def test_predicates_judge_each_type_of_event(predicate, old, new, expected):
    assert verdicts(predicate, old, new) == expected


async def test_a_handler_whose_own_tasks_fail_holds_up_no_other_event(cluster, seen, caplog):
    async def look_up(name):
        if name == "a":
            raise OSError("no such thing")

    async def fan_out(obj):
        if obj.metadata.name == "b":
            raise asyncio.CancelledError
        async with asyncio.TaskGroup() as group:
            group.create_task(look_up(obj.metadata.name))
        return obj

    for name in "abc":
        await cluster.client.create(gadget(name))
    await cluster.start(lambda m: m.controller(name="x").watches(Gadget, fan_out).complete(seen))
    assert await seen.since_last_time(cluster) == ["c"]
    assert {line["key"] for line in logged(caplog, "a predicate or handler failed")} == {
        "default/a",
        "default/b",
    }


@pytest.mark.parametrize("answer", [asyncio.CancelledError, OSError])
async def test_a_stop_ends_a_busy_handler_whatever_it_makes_of_its_cancellation(cluster, seen, answer):
    entered = asyncio.Event()

    async def busy(obj):
        entered.set()
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            raise answer from None

    await cluster.client.create(gadget())
    manager = Manager(cluster.transport)
    manager.controller(name="x").watches(Gadget, busy).complete(seen)
    async with asyncio.timeout(1), manager.running():
        await entered.wait()


def test_an_async_predicate_which_would_pass_everything_is_refused(seen):
    async def never(obj):
        return False

    with pytest.raises(TypeError, match="never cannot be a predicate"):
        Manager().controller(Gadget, predicates=[never]).complete(seen)
    with pytest.raises(TypeError, match="never cannot be a predicate"):
        Predicate(update=never)


async def test_a_source_that_is_cancelled_from_within_stops_the_manager(cluster, seen):
    async def keys():
        yield key("a")
        raise asyncio.CancelledError

    manager = Manager(cluster.transport)
    manager.controller(name="x").source(keys()).complete(seen)
    with pytest.raises(RuntimeError, match="a source of controller x was cancelled"):
        await asyncio.wait_for(manager.run(), 10)


async def test_other_tasks_get_a_turn_between_any_two_calls_of_a_mapper(cluster, seen):
    turns, mapped_in = 0, []
    for number in range(20):
        await cluster.client.create(gadget(f"g{number}"))
    await cluster.start(
        lambda m: m.controller(name="x").watches(Gadget, lambda obj: mapped_in.append(turns)).complete(seen)
    )
    while len(mapped_in) < 20:
        turns += 1
        await asyncio.sleep(0)
    assert len(set(mapped_in)) == 20
