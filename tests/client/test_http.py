import asyncio
import contextlib
import gzip
import json
import logging
import socket
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import attrs
import pytest

from reconcilekit.client.connection.config import Config
from reconcilekit.client.errors import (
    ConnectError,
    ConnectionLostError,
    SilentConnectionError,
    TransportError,
)
from reconcilekit.client.transport import ApiRequest
from reconcilekit.client.transport.http import HttpTransport
from tests.client import connecting
from tests.client.connecting import GET, SECRET, WATCH, connect, drain, everything_in, post, until
from tests.support.operator import eventually
from tests.support.relay import Relay

mock = connecting.mock
BRIEF = timedelta(seconds=0.5)


@contextlib.contextmanager
def sockets_to(relay):
    """Copies of this process's sockets that are connected to the relay."""
    with contextlib.ExitStack() as stack:
        found = []
        for descriptor in Path("/dev/fd").iterdir():
            if not descriptor.is_socket():
                continue
            with contextlib.suppress(OSError):
                sock = stack.enter_context(
                    socket.fromfd(int(descriptor.name), socket.AF_INET, socket.SOCK_STREAM)
                )
                if sock.getpeername() == ("127.0.0.1", relay.port):
                    found.append(sock)
        yield found


async def test_a_real_server_takes_a_huge_object_and_streams_it_as_one_line(control_plane, namespace):
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    async with HttpTransport(control_plane.config) as transport:
        assert f"https://{transport.host}" == control_plane.url
        created = await transport.request(post(path, {"metadata": {"name": "a"}, "data": {"a": "<" * 10**6}}))
        assert created.status == 201
        received = bytearray()
        async with transport.stream(attrs.evolve(WATCH, path=path)) as stream:
            while not received.endswith(b"\n"):
                received += await anext(stream.chunks)
    assert len(received) > 6 * 10**6
    assert json.loads(received)["object"]["data"]["a"] == "<" * 10**6


async def test_hundreds_of_warnings_from_a_real_server_all_arrive(control_plane, namespace):
    document = {"metadata": {"name": "a"}} | {f"unknown{n}": 1 for n in range(90)} | {"x" * 10_000: 1}
    async with HttpTransport(control_plane.config) as transport:
        reply = await transport.request(post(f"/api/v1/namespaces/{namespace}/configmaps", document))
    assert (reply.status, len(reply.warnings)) == (201, 91)


async def test_a_request_goes_out_exactly_as_given_under_the_servers_prefix(mock):
    request = ApiRequest(
        method="PATCH",
        path="/api/a%2Fb/../c:d%20%7E",
        query={"labelSelector": "a in (b, c),d=é&e+%41#"},
        headers={"content-type": "application/merge-patch+json", "accept": "application/json"},
        body=b"x" * 2**21,
    )
    async with connect(mock, cluster={"server": f"{mock.url}/k8s/clusters/c-1/?x=1"}) as transport:
        await transport.request(request)
    [seen] = mock.requests
    assert (seen.path, seen.query) == (f"/k8s/clusters/c-1{request.path}", request.query)
    assert (seen.method, seen.body, seen.token) == ("PATCH", request.body, mock.TOKEN)
    assert seen.headers.getall("Content-Type") == ["application/merge-patch+json"]
    assert seen.headers["User-Agent"] == "reconcilekit"


async def test_an_error_status_is_a_reply_for_requests_and_watches(mock):
    mock.answer(times=2, status=429, body=b"slow", headers={"Retry-After": "3", "Warning": '299 - "old"'})
    async with connect(mock) as transport:
        reply = await transport.request(GET)
        async with transport.stream(WATCH) as stream:
            assert await drain(stream) == reply.body == b"slow"
    for answer in (reply, stream):
        assert (answer.status, answer.retry_after, answer.warnings) == (429, "3", ('299 - "old"',))


async def test_replies_are_compressed_unless_the_kubeconfig_disables_it(mock):
    mock.answer(body=gzip.compress(b"a" * 10**7), headers={"Content-Encoding": "gzip"})
    async with connect(mock) as transport:
        assert (await transport.request(GET)).body == b"a" * 10**7
    async with connect(mock, cluster={"disable-compression": True}) as transport:
        await transport.request(GET)
    assert [seen.headers["Accept-Encoding"] for seen in mock.requests] == ["gzip", "identity"]


async def test_redirects_and_cookies_are_not_followed(mock):
    mock.answer(status=307, headers={"Location": f"{mock.url}/elsewhere", "Set-Cookie": "a=b"})
    async with connect(mock, cluster={"server": f"https://localhost:{mock.port}"}) as transport:
        assert (await transport.request(GET)).status == 307
        await transport.request(GET)
    assert [(seen.path, seen.headers.get("Cookie")) for seen in mock.requests] == [("/version", None)] * 2


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST", "PATCH"])
async def test_a_request_on_a_dropped_connection_is_not_repeated(mock, method):
    async with connect(mock) as transport:
        await transport.request(GET)
        mock.answer(status=None, then="reset")
        with pytest.raises(ConnectionLostError, match=transport.host):
            await transport.request(ApiRequest(method=method, path="/thing"))
    assert [seen.connection for seen in mock.requests] == [1, 1]


async def test_a_reply_that_is_cut_short_is_an_error_and_not_a_shorter_body(mock):
    mock.answer(body=b"half", then="reset", times=2)
    async with connect(mock) as transport:
        with pytest.raises(ConnectionLostError):
            await transport.request(GET)
        with pytest.raises(ConnectionLostError):
            async with transport.stream(WATCH) as stream:
                await drain(stream)


async def test_open_watches_do_not_hold_up_a_request(mock):
    mock.answer(watch=True, times=None, then="hang")
    async with connect(mock) as transport, contextlib.AsyncExitStack() as watches:
        for _ in range(110):
            await watches.enter_async_context(transport.stream(WATCH))
        assert (await transport.request(GET)).status == 200


async def test_a_silent_watch_is_given_up_together_with_the_idle_connections(control_plane, tmp_path, skip):
    patience = 20  # Shorter than the life of an idle connection.
    with Relay(tmp_path, upstream=control_plane.kubeconfig) as relay:
        async with connect(relay, watch_idle_timeout=timedelta(seconds=patience)) as transport:
            async with transport.stream(WATCH) as stream:
                await asyncio.gather(*(transport.request(GET) for _ in range(3)))
                relay.silence(watches=True, idle=True)
                asyncio.get_running_loop().call_later(0.1, skip, patience)
                with pytest.raises(SilentConnectionError):
                    await drain(stream)
            await asyncio.sleep(0)  # An aborted transport closes its socket on the loop's next turn.
            with sockets_to(relay) as sockets:
                assert sockets == []
            assert b"gitVersion" in (await transport.request(GET)).body


@pytest.mark.parametrize("handshake", [True, False])
async def test_a_watchs_idle_time_counts_from_the_dial(mock, handshake):
    mock.hang(handshake=handshake)
    async with connect(mock, watch_idle_timeout=BRIEF) as transport, contextlib.AsyncExitStack() as stack:
        with pytest.raises(SilentConnectionError):
            await stack.enter_async_context(transport.stream(WATCH))


async def test_a_slow_reader_is_not_mistaken_for_a_silent_server(mock, skip):
    mock.answer(body=b"event\n", then="hang")
    async with connect(mock, watch_idle_timeout=timedelta(minutes=1)) as transport:  # noqa: SIM117
        async with transport.stream(WATCH) as stream:
            skip(61)
            await asyncio.sleep(0.01)
            assert await anext(stream.chunks) == b"event\n"


@asynccontextmanager
async def racing_clock(once=lambda: True):
    """From when `once()` holds, the loop's clock gains seconds in each hundredth of one. The sockets are real."""
    loop, gained = asyncio.get_running_loop(), 0.0
    real_time = loop.time

    async def race():
        nonlocal gained
        await eventually(once)
        while True:
            gained += 2
            await asyncio.sleep(0.01)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "time", lambda: real_time() + gained)
        racing = asyncio.create_task(race())
        try:
            yield
        finally:
            racing.cancel()


async def test_a_watch_that_outlasts_its_timeout_seconds_is_given_up(mock):
    mock.answer(then="hang")
    watch = attrs.evolve(WATCH, query={"timeoutSeconds": "60"})
    async with (
        connect(mock, watch_idle_timeout=timedelta(days=9)) as transport,
        transport.stream(watch) as stream,
    ):
        with pytest.raises(SilentConnectionError):
            async with racing_clock():
                await drain(stream)


@pytest.mark.parametrize("status", [None, 200])
async def test_no_request_waits_for_ever_for_headers_or_for_a_body(mock, status):
    mock.answer(status=status, then="hang")
    async with connect(mock) as transport, racing_clock(once=lambda: mock.requests):
        with pytest.raises(SilentConnectionError, match=transport.host):
            await transport.request(GET)


async def test_a_callers_own_timeout_also_drops_the_idle_connections(mock):
    async with connect(mock) as transport:
        await asyncio.gather(*(transport.request(GET) for _ in range(3)))
        mock.silence(idle=True)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(transport.request(GET), 0.1)
        assert (await asyncio.wait_for(transport.request(GET), 30)).status == 200


async def test_a_handshake_that_never_ends_is_a_connect_error(mock):
    mock.hang(handshake=False)
    async with connect(mock) as transport, racing_clock():
        with pytest.raises(ConnectError, match="handshake"):
            await transport.request(GET)


async def test_an_unreachable_server_is_named_with_cause_and_remedy_and_used_once_back(mock):
    mock.refuse()
    async with connect(mock) as transport:
        with pytest.raises(ConnectError, match=f"{mock.url}: connection refused; check .*{mock.kubeconfig}"):
            await transport.request(GET)
        mock.restore()
        assert (await transport.request(GET)).status == 200


async def test_connections_are_reused_and_kept_alive_by_tcp(mock):
    async with connect(mock) as transport:
        for _ in range(3):
            await transport.request(GET)
        with sockets_to(mock) as sockets:
            assert [bool(sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)) for sock in sockets] == [
                True
            ]


async def test_closing_leaves_no_socket_task_or_timer_although_the_server_is_dead(mock):
    tasks = asyncio.all_tasks()
    transport = HttpTransport(Config(kubeconfig=mock.kubeconfig))
    await asyncio.gather(*(transport.request(GET) for _ in range(4)))
    mock.hang()
    abandoned, waiting = (asyncio.create_task(transport.request(GET)) for _ in range(2))
    await until(lambda: len(mock.requests) == 6)
    abandoned.cancel()
    await transport.aclose()
    with sockets_to(mock) as sockets:
        assert sockets == []
    with pytest.raises(TransportError):
        await waiting
    assert asyncio.all_tasks() == tasks
    assert [timer for timer in asyncio.get_running_loop()._scheduled if not timer.cancelled()] == []


async def test_a_closed_transport_stays_closed_until_it_is_opened(mock):
    transport = connect(mock)
    await transport.aclose()
    with pytest.raises(ConnectError, match="closed"):
        await transport.request(GET)
    async with transport:
        assert (await transport.request(GET)).status == 200


@pytest.mark.parametrize(
    "fault",
    [
        Relay.refuse,
        lambda relay: relay.answer(status=None, then="reset"),
        lambda relay: relay.answer(then="reset"),
        lambda relay: relay.answer(status=None, then="hang"),
        lambda relay: relay.answer(body=SECRET.encode(), headers={"Content-Encoding": "gzip"}),
    ],
)
async def test_no_failure_shows_the_token(mock, caplog, fault):
    caplog.set_level(logging.DEBUG)
    fault(mock)
    async with connect(mock, user={"token": SECRET}, watch_idle_timeout=BRIEF) as transport:
        with pytest.raises(TransportError) as caught:
            async with transport.stream(WATCH) as stream:
                await drain(stream)
        assert SECRET not in everything_in(caught.value) + repr(vars(transport)) + caplog.text
    assert caught.value.__context__ is None


async def test_the_relay_delays_the_events_of_one_resource(control_plane, namespace, tmp_path):
    path, now = f"/api/v1/namespaces/{namespace}/configmaps", asyncio.get_running_loop().time
    with Relay(tmp_path, upstream=control_plane.kubeconfig) as relay:
        async with connect(relay) as transport, transport.stream(attrs.evolve(WATCH, path=path)) as stream:
            assert [seen.path for seen in relay.open_watches] == [path]
            relay.delay_watch("configmaps", 0.3)
            start = now()
            await transport.request(post(path, {"metadata": {"name": "late"}}))
            assert b'"late"' in await anext(stream.chunks)
            assert now() - start >= 0.3
