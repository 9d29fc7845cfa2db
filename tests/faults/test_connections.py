import time

import pytest

from examples.widget_operator import Widget
from reconcilekit import Client
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing import ControlPlane
from tests.support.operator import eventually
from tests.support.relay import Relay
from tests.support.scripted import line, status
from tests.support.widgets import Widgets

# Well below the 70 s after which even an undefended request is given up.
SOONER_THAN_BY_ACCIDENT = 45


def lists(relay):
    """A limit of 1 is no list: after a cut, a quiet watch asks in this way whether etcd was restored."""
    return [seen for seen in relay.requests if int(seen.query.get("limit", 0)) > 1]


@pytest.mark.parametrize("dead_pool", [False, True])
async def test_a_silent_watch_is_reopened_without_a_list_and_takes_dead_connections_with_it(
    widgets, relay, dead_pool
):
    for name in "abcdefghijkl":  # enough at once to fill the pool
        await widgets.create(name)
    with widgets.operator(relay.kubeconfig, "--watch-idle-timeout", "2s") as operator:
        await widgets.converge()
        await eventually(lambda: len(relay.open_watches) == 2)
        old_connections = {seen.connection for seen in relay.requests}
        relay.requests.clear()
        relay.silence(watches=True, idle=dead_pool)
        await widgets.edit("a", message="after the silence")
        await widgets.converge(patience=SOONER_THAN_BY_ACCIDENT)
        assert lists(relay) == []
        unanswered = {seen.connection for seen in relay.requests if seen.status is None}
        assert unanswered & old_connections == set(), "a dead connection was used"
        assert "cannot list or watch" not in operator.output


async def test_after_history_is_gone_it_lists_again_and_notices_a_missed_delete(tmp_path):
    with ControlPlane(kinds=[Widget]) as plane, Relay(tmp_path, upstream=plane.kubeconfig) as relay:
        async with Client(plane.config) as client:
            widgets = Widgets(client, "default")
            await widgets.create("edited")
            robbed = await widgets.create("robbed")
            with widgets.operator(relay.kubeconfig) as operator:
                await widgets.converge()
                relay.refuse()
                await widgets.edit("edited", size=2)
                await widgets.create("new")
                await client.delete(await client.get(ConfigMap, robbed.key))
                await widgets.edit("edited", size=3)
                plane.compact_etcd()
                plane.stop_api_server()
                plane.start_api_server()
                relay.requests.clear()
                relay.restore()
                await widgets.converge(patience=150)
                assert {seen.path.rpartition("/")[2] for seen in lists(relay)} == {"widgets", "configmaps"}
                assert await operator.stop() == 0


async def test_a_child_that_was_deleted_unseen_comes_back_though_its_owner_never_changed(
    widgets, client, relay
):
    widget = await widgets.create("a")
    with widgets.operator(relay.kubeconfig):
        await widgets.converge()
    # This one has nothing to write for it, so no event of its own can wake it later.
    with widgets.operator(relay.kubeconfig, "--log-level=debug") as operator:
        await operator.says("list Widget")
        await widgets.create("b")  # A watch that has brought an event is resumed after a cut, with no list.
        await widgets.converge()
        await eventually(lambda: len(relay.open_watches) == 2)
        relay.delay_watch("configmaps", 600)
        await client.delete(await client.get(ConfigMap, widget.key))
        relay.answer("configmaps$", watch=True, status=410, body=status(410, "Expired"))
        relay.reset()
        await widgets.converge()


@pytest.mark.parametrize("inside_the_stream", [False, True])
async def test_an_expired_watch_is_never_repeated(widgets, relay, inside_the_stream):
    gone = status(410, "Expired")
    reply = {"body": line("ERROR", gone)} if inside_the_stream else {"status": 410, "body": gone}
    relay.answer("widgets$", watch=True, **reply)
    with widgets.operator(relay.kubeconfig):
        await eventually(lambda: len(relay.open_watches) == 2 and len(lists(relay)) == 3)
        await widgets.create("a")
        await widgets.converge()
    reads = [seen.is_watch for seen in relay.requests if seen.path.endswith("widgets")]
    assert reads == [False, True, False, True]


async def test_an_outage_is_ridden_out_with_growing_pauses(widgets, relay):
    await widgets.create("a")
    with widgets.operator(relay.kubeconfig) as operator:
        await widgets.converge()
        relay.answer(times=None, status=503, body=status(503))
        relay.requests.clear()
        began = time.monotonic()
        relay.reset()
        await eventually(lambda: len(relay.requests) >= 4)
        # A slow machine only lengthens the pauses, so this bound cannot fail by chance.
        assert relay.requests[3].time - began >= 0.8
        relay.refuse()
        await widgets.edit("a", message="during the outage")
        await operator.says(f"127.0.0.1:{relay.port}")
        relay.restore()
        await widgets.converge()
        assert await operator.stop() == 0


@pytest.mark.parametrize("idle", [True, False])
async def test_a_server_that_answers_nothing_does_not_hold_up_a_stop(widgets, relay, idle):
    await widgets.create("a")
    if not idle:
        relay.hang()
    flags = ["--leader-elect", "--leader-election-namespace", widgets.namespace]
    with widgets.operator(relay.kubeconfig, *flags) as operator:
        await (widgets.converge() if idle else eventually(lambda: relay.requests))
        relay.hang()
        relay.silence(watches=True, idle=True)
        operator.process.terminate()
        assert await operator.exit_status(patience=SOONER_THAN_BY_ACCIDENT) == 0
