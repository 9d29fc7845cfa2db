"""How an informer lists, watches and recovers, against replies that a script makes up."""

import asyncio
import gc
import sys
from contextlib import asynccontextmanager

import pytest

from reconcilekit import Cache, Client, CreateEvent, DeleteEvent, Informer, UpdateEvent
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.cache import CacheSyncError, CachingClient
from reconcilekit.cache.index import Index
from reconcilekit.client import ConnectError, ConnectionLostError, SilentConnectionError
from tests.support.kinds import config_map, key, names
from tests.support.observing import gaps, logged, seconds
from tests.support.scripted import Scripted, item, line, listing, refusal, status

pytestmark = pytest.mark.usefixtures("virtual")

FOR_EVER = 1e9


def describe(event):
    name = event.obj.metadata.name
    match event:
        case CreateEvent(initial=initial):
            return f"{'list' if initial else 'create'} {name}"
        case UpdateEvent():
            return f"{'resync' if event.is_resync else 'update'} {name}"
        case DeleteEvent(final_state_unknown=unknown):
            return f"{'missed delete' if unknown else 'delete'} {name}"


@asynccontextmanager
async def following(server, *, for_seconds=100):
    """The informer and what it told of, after a while."""
    informer, told = Informer(Client(server), ConfigMap), []

    async def listen(events):
        async for event in events:
            told.append(describe(event))

    with informer.subscribe() as events:
        listener = asyncio.create_task(listen(events))
        async with informer.running(sync_timeout=seconds(FOR_EVER)):
            await asyncio.sleep(for_seconds)
            yield informer, told
        await listener


async def test_a_watch_resumes_at_once_from_the_last_event_or_bookmark_without_a_list():
    added = line("ADDED", item("b", 6))
    server = Scripted(
        [listing(5, item("a", 1))],
        [
            [added[:10], added[10:], line("MODIFIED", item("a", 7))[:-5]],
            [line("BOOKMARK", {"metadata": {"resourceVersion": "9"}}), ConnectionLostError()],
            [line("DELETED", item("a", 10)) + line("MODIFIED", item("b", 11)), 30, SilentConnectionError()],
        ],
    )
    async with following(server) as (informer, told):
        assert told == ["list a", "create b", "delete a", "update b"]
        assert informer.find(key("b")).to_dict()["kind"] == "ConfigMap"
    watches = [request.query for request in server.requests[1:]]
    assert [watch["resourceVersion"] for watch in watches] == ["5", "6", "9", "11"]
    assert all(w["allowWatchBookmarks"] == "true" and 300 <= int(w["timeoutSeconds"]) < 600 for w in watches)
    assert gaps(server.times) == [0, 0, 0, 30]


@pytest.mark.parametrize("trouble", [ConnectError(), refusal(429)])
async def test_a_refused_or_throttled_watch_resumes_after_a_pause_without_a_list(trouble):
    server = Scripted([listing(5)], [trouble])
    async with following(server):
        assert server.verbs == ["GET", "watch", "watch"]
        assert 0.8 <= gaps(server.times)[1] <= 1.6


@pytest.mark.parametrize(
    "trouble",
    [
        refusal(410, "Expired"),
        [line("ERROR", status(410, "Expired"))],
        [line("ERROR", status(504, "Timeout"))],
        refusal(403),
        refusal(404),
        [],
        [b"404 page not found\n"],
    ],
)
async def test_any_other_end_of_a_watch_brings_a_list_that_shows_what_was_missed(trouble):
    before = listing(5, item("same", 1), item("changed", 2), item("gone", 3), item("reborn", 4))
    after = listing(9, item("same", 1), item("changed", 6), item("new", 7), item("reborn", 8, uid="second"))
    server = Scripted([before, after], [trouble])
    async with following(server) as (informer, told):
        assert told[4:] == [
            "missed delete gone",
            "resync same",
            "update changed",
            "create new",
            "missed delete reborn",
            "create reborn",
        ]
        assert names(informer.list()) == ["changed", "new", "reborn", "same"]
    assert server.verbs == ["GET", "watch", "GET", "watch"]
    assert (server.requests[2].query, server.requests[3].query["resourceVersion"]) == ({"limit": "500"}, "9")


async def test_nothing_reaches_the_store_until_a_list_is_whole():
    server = Scripted([listing(5, item("a", 1)), listing(9, item("b", 9), token="more")], [refusal(410)])
    async with following(server) as (informer, told):
        assert (names(informer.list()), told, len(server.requests)) == (["a"], ["list a"], 4)


async def test_pauses_double_up_to_thirty_seconds_and_start_afresh_after_a_calm():
    server = Scripted([*[refusal(403)] * 9, listing(5), listing(6)], [[200, line("ERROR", status(410))]])
    async with following(server, for_seconds=250):
        pauses = gaps(server.times)
    for pause, least in zip(pauses, [0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 30, 30], strict=False):
        assert least <= pause <= 2 * least
    assert 200.8 <= pauses[10] <= 201.6


async def test_routine_ends_of_history_do_not_lengthen_the_pause():
    server = Scripted([listing(version) for version in range(5, 12)], [[5, line("ERROR", status(410))]] * 6)
    async with following(server, for_seconds=60):
        assert [5.8 <= pause <= 6.6 for pause in gaps(server.times)[1:12:2]] == [True] * 6


async def test_a_watch_waits_as_long_as_the_server_asks():
    server = Scripted([listing(5)], [[line("ERROR", status(429, details={"retryAfterSeconds": 20}))]])
    async with following(server, for_seconds=21):
        assert gaps(server.times)[1] == 20


async def test_a_watch_that_resumes_in_the_servers_future_brings_a_list():
    server = Scripted(
        [listing(50, item("lost", 50)), listing(7), listing(7)], [[5, ConnectionLostError()], [FOR_EVER]]
    )
    async with following(server, for_seconds=10) as (_, told):
        assert told == ["list lost", "missed delete lost"]


async def test_after_a_long_outage_a_list_shows_even_what_changed_under_the_same_version():
    before, restored = item("a", 5, data={"k": "lost"}), item("a", 5, data={"k": "restored"})
    server = Scripted([listing(5, before), listing(9, restored)], [*[ConnectError()] * 3, [FOR_EVER]])
    async with following(server, for_seconds=15) as (informer, _):
        assert informer.find(key("a")).data == {"k": "restored"}


async def test_a_watch_is_given_up_shortly_after_its_own_timeout():
    server = Scripted([listing(5)], [[FOR_EVER]])
    async with following(server, for_seconds=640):
        assert server.verbs[:3] == ["GET", "watch", "watch"]
        assert gaps(server.times)[1] == int(server.requests[1].query["timeoutSeconds"]) + 30


async def test_errors_are_logged_once_or_go_to_the_handler_and_are_named_by_a_timeout(caplog):
    cache = Cache(Client(Scripted([refusal(403)] * 99)), sync_timeout=seconds(10))
    async with cache.running():
        with pytest.raises(CacheSyncError, match=r"ConfigMap \(v1\) was not loaded .*refused with 403"):
            await CachingClient(cache).get(ConfigMap, key("a"))
        assert [line["error"] for line in logged(caplog, "cannot list")] == ["refused with 403"]
        heard = []
        cache.on_error = lambda gvk, error: heard.append((gvk.kind, error.code))
        await asyncio.sleep(30)
        assert heard[0] == ("ConfigMap", 403)


async def test_resync_replays_the_store_about_every_ten_hours_and_asks_the_server_nothing():
    server = Scripted([listing(5, item("a", 1))])
    async with following(server, for_seconds=8.99 * 3600) as (_, told):
        assert told == ["list a"]
        await asyncio.sleep(2.02 * 3600)
        assert told == ["list a", "resync a"]
    assert server.verbs.count("GET") == 1


async def test_where_versions_have_no_order_reads_go_to_the_server():
    written = item("a", "y", data={"k": "new"})
    server = Scripted([listing("x", item("a", "x")), item("a", "x"), written, written, listing("y", written)])
    cache = Cache(Client(server))
    cache.index(ConfigMap, "k", lambda config: config.data.get("k"))
    async with cache.running():
        client = CachingClient(cache)
        await client.get(ConfigMap, key("a"))
        await client.update(config_map(k="new"))
        assert (await client.get(ConfigMap, key("a"))).data == {"k": "new"}
        assert names(await client.list(ConfigMap, fields={"k": "new"})) == ["a"]


async def test_a_deleted_object_that_a_backup_brings_back_is_seen_again():
    deleted = {"kind": "Status", "details": {"uid": "uid-a"}}
    server = Scripted([listing(5, item("a", 5)), deleted, listing(3, item("a", 2))])
    cache = Cache(Client(server))
    async with cache.running():
        client = CachingClient(cache)
        await client.delete(await client.get(ConfigMap, key("a")))
        assert await client.list(ConfigMap, namespace="default") == []
        await cache.catch_up()
        assert names(await client.list(ConfigMap, namespace="default")) == ["a"]


async def test_catching_up_does_not_wait_for_a_kind_that_has_never_loaded():
    cache = Cache(Client(Scripted([refusal(403)] * 100)))
    cache.informer(ConfigMap)
    async with cache.running():
        await asyncio.sleep(10)
        async with asyncio.timeout(1):
            await cache.catch_up()


async def test_a_first_list_that_began_before_catching_up_is_never_shown():
    slow = refusal(429, retry_after="10")
    server = Scripted(
        [listing(5, item("old", 1), token="more"), slow, listing(5), listing(6, item("new", 6))]
    )
    cache = Cache(Client(server))
    informer = cache.informer(ConfigMap)
    async with cache.running():
        await asyncio.sleep(1)
        await cache.catch_up()
        with informer.subscribe() as events:
            assert describe(await anext(events)) == "list new"


async def test_an_index_value_that_is_no_string_costs_only_its_own_object():
    cache = Cache(Client(Scripted([listing(5, item("a", 1), item("b", 2))])))
    cache.index(ConfigMap, "k", lambda config: ["x"] if config.metadata.name == "a" else [["x"]])
    async with cache.running():
        assert names(await CachingClient(cache).list(ConfigMap, fields={"k": "x"})) == ["a"]


async def test_selecting_by_ever_new_label_keys_takes_no_ever_growing_memory():
    labelled = item("a", 1, metadata={"labels": {"example.com/last": "yes"}})
    async with following(Scripted([listing(5, labelled, item("b", 2))])) as (informer, _):
        before = sum(isinstance(each, Index) for each in gc.get_objects())
        for number in range(200):
            assert informer.keys(labels={f"example.com/{number}": "yes"}) == []
        assert informer.keys(labels={"example.com/last": "yes"}) == [key("a")]
        assert sum(isinstance(each, Index) for each in gc.get_objects()) - before < 50


async def test_the_labels_of_objects_that_are_gone_are_let_go():
    def come_and_go(numbers):
        jobs = (item("a", 6 + n, metadata={"labels": {"job": f"job-{n}"}}) for n in numbers)
        return [line(type_, job) for job in jobs for type_ in ("ADDED", "DELETED")]

    events = come_and_go(range(15_000))
    server = Scripted([listing(5)], [[10, *events, FOR_EVER]])
    async with Informer(Client(server), ConfigMap).running() as informer:
        gc.collect()
        before = sys.getallocatedblocks()
        await asyncio.sleep(20)
        gc.collect()
        assert (informer.list(), server.verbs) == ([], ["GET", "watch"])
        assert sys.getallocatedblocks() - before < 7_000
