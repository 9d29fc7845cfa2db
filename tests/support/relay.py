"""A relay on loopback, in front of an API server, that makes the faults of real networks on demand.

It runs in a thread of its own, so it serves operators in this process and in others alike, and each of its
methods has taken effect when it returns. It ends TLS itself, and forwards as the user of `upstream`:

    with Relay(tmp_path, upstream=control_plane.kubeconfig) as relay:
        start_operator(relay.kubeconfig)
        relay.silence(watches=True, idle=True)
"""

import asyncio
import base64
import contextlib
import json
import math
import re
import socket
import ssl
import struct
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path

import aiohttp
import attrs
import yaml
from aiohttp import web
from yarl import URL

from reconcilekit.testing.control_plane.certificates import CertificateAuthority

_HOP_HEADERS = {"authorization", "connection", "content-length", "host", "transfer-encoding"}
_UNAUTHORIZED = {"kind": "Status", "code": 401, "reason": "Unauthorized", "message": "Unauthorized"}


@attrs.define(kw_only=True)
class Seen:
    """A request as it arrived. `time` is `time.monotonic()`, and `status` is None until it is answered."""

    method: str
    path: str
    query: dict[str, str]
    token: str | None
    time: float
    headers: Mapping[str, str] = attrs.field(repr=False)
    body: bytes = attrs.field(repr=False)
    certificate: str | None
    connection: int
    status: int | None = None

    @property
    def is_watch(self):
        return self.query.get("watch") in ("1", "true")

    @property
    def is_write(self):
        return self.method not in ("GET", "HEAD")


@attrs.define(kw_only=True)
class _Canned:
    method: str | None
    path: str
    watch: bool | None
    times: float
    status: int
    body: bytes
    headers: Mapping[str, str]
    then: str

    def fits(self, seen):
        chosen = self.method in (None, seen.method) and self.watch in (None, seen.is_watch)
        return self.times > 0 and chosen and re.search(self.path, seen.path)


class Relay:
    """Without an `upstream` kubeconfig it is a mock, which answers `{}` unless told otherwise."""

    TOKEN = "relay-token"

    def __init__(self, folder, *, upstream=None):
        self.folder = Path(tempfile.mkdtemp(prefix="relay-", dir=folder))
        self.authority = CertificateAuthority()
        self.requests: list[Seen] = []
        self._upstream_kubeconfig = upstream
        self._tokens = None
        self._canned = []
        self._delays = {}
        self._hanging = False
        self._transports = {}
        self._accepted = 0
        self._busy = {}
        self._silenced = set()
        self._listener = None

    def __enter__(self):
        # Bound but never listening: it keeps the port ours while connections are refused.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.verify_mode = ssl.CERT_OPTIONAL
        self._tls.load_verify_locations(cadata=self.authority.certificate.decode())
        self.serve_as(self.authority.issue_server())
        self.kubeconfig = self.write_kubeconfig()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *exception):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._reservation.close()

    def write_kubeconfig(self, *, user=None, cluster=None, name="kubeconfig"):
        """A kubeconfig in `folder`. `user` replaces the token; `cluster` adds to or replaces fields."""
        authority = base64.b64encode(self.authority.certificate).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority, **(cluster or {})}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "relay",
            "contexts": [{"name": "relay", "context": {"cluster": "relay", "user": "relay"}}],
            "clusters": [{"name": "relay", "cluster": cluster}],
            "users": [{"name": "relay", "user": {"token": self.TOKEN} if user is None else user}],
        }
        path = self.folder / name
        path.write_text(yaml.safe_dump(document))
        return path

    @property
    def open_connections(self):
        return sum(not transport.is_closing() for transport in list(self._transports))

    @property
    def open_watches(self):
        """The watches that are being answered and have not been cut or silenced."""
        busy = [(key, seen) for key, seen in list(self._busy.items()) if not key.is_closing()]
        return [seen for key, seen in busy if seen.is_watch and seen.status and key not in self._silenced]

    def serve_as(self, key_pair):
        """Present this certificate on new connections."""
        self._tls.load_cert_chain(*key_pair.write(self.folder, "serving"))

    def accept_tokens(self, tokens):
        """Answer 401 unless the bearer token is in a collection, or passes a function. None accepts all."""
        self._tokens = tokens if tokens is None or callable(tokens) else frozenset(tokens).__contains__

    def answer(
        self, path="", *, method=None, watch=None, times=1, status=200, body=b"", headers=None, then="end"
    ):
        """Answer the next `times` (None: all) requests whose path matches a regular expression.

        After the body the reply may `then` "end", "hang" or "reset". With status None there is no reply,
        only the hang or the reset.
        """
        assert then in ("end", "hang", "reset")
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        times = math.inf if times is None else times
        headers = {"Content-Type": "application/json", **(headers or {})}
        self._canned.append(
            _Canned(
                method=method,
                path=path,
                watch=watch,
                times=times,
                status=status,
                body=body,
                headers=headers,
                then=then,
            )
        )

    def delay_watch(self, resource, seconds):
        """From now on, deliver the events of a resource ("configmaps") this late, on open watches too."""
        self._delays[resource] = seconds

    def silence(self, *, watches=True, idle=False):
        """Keep these connections open, but never carry another byte on them. New ones work."""
        self._call(self._silence(watches, idle))

    def reset(self):
        """Cut every connection with a TCP reset."""
        self._call(self._reset())

    def refuse(self):
        """Reset every connection, and refuse new ones until `restore`."""
        self._call(self.listen(None))
        self.reset()

    def hang(self, *, handshake=True):
        """Accept connections and answer no new request until `restore`; optionally not even TLS."""
        self._hanging = True
        if not handshake:
            self._call(self.listen(lambda: _Mute(self._track)))

    def restore(self):
        """End refusing, hanging, delays and canned answers. What was silenced or left hanging stays so."""
        self._hanging, self._canned, self._delays = False, [], {}
        self._call(self.listen(self._server, self._tls))

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _start(self):
        self._server = _Server(self._handle, self._track)
        self._session = None
        if self._upstream_kubeconfig:
            self._upstream, tls = _read_kubeconfig(Path(self._upstream_kubeconfig), self.folder)
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=tls),
                timeout=aiohttp.ClientTimeout(),
                auto_decompress=False,
                skip_auto_headers=("Accept-Encoding", "Content-Type"),
            )
        await self.listen(self._server, self._tls)

    async def _stop(self):
        await self.listen(None)
        await self._reset()
        if self._session:
            await self._session.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await asyncio.sleep(0)

    async def listen(self, protocol, tls=None):
        if self._listener:
            self._listener.close()
        self._listener = protocol and await self._loop.create_server(
            protocol, "127.0.0.1", self.port, ssl=tls, reuse_port=True, backlog=1024
        )

    def _track(self, transport):
        self._transports = {
            known: number for known, number in self._transports.items() if not known.is_closing()
        }
        self._silenced.intersection_update(self._transports)
        self._accepted += 1
        self._transports[transport] = self._accepted

    async def _silence(self, watches, idle):
        for transport in self._transports:
            seen = self._busy.get(transport)
            # A client can have its whole reply a moment before the handler ends.
            is_idle = seen is None or (seen.status and not seen.is_watch)
            if (idle and is_idle) or (watches and seen and seen.is_watch):
                self._silenced.add(transport)

    async def _reset(self):
        for transport in self._transports:
            _reset(transport)
        await asyncio.sleep(0)

    async def _handle(self, request):
        transport = request.transport
        if transport is None:
            return web.Response()
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        subject = (transport.get_extra_info("peercert") or {}).get("subject", ())
        seen = Seen(
            method=request.method,
            path=request.rel_url.raw_path,
            query=dict(request.query),
            token=token if scheme == "Bearer" else None,
            time=time.monotonic(),
            headers=request.headers,
            body=await request.content.read(),
            certificate=dict(part[0] for part in subject).get("commonName"),
            connection=self._transports.get(transport, 0),
        )
        self.requests.append(seen)
        self._busy[transport] = seen
        try:
            if self._hanging:
                self._silenced.add(transport)
            await self._unless_silenced(transport)
            return await self._reply(request, seen, transport)
        except (aiohttp.ClientError, OSError):
            _reset(transport)
            return web.Response()
        finally:
            del self._busy[transport]

    async def _unless_silenced(self, transport):
        if transport in self._silenced:
            await asyncio.Event().wait()

    async def _reply(self, request, seen, transport):
        if self._tokens and not self._tokens(seen.token):
            seen.status = 401
            return web.json_response(_UNAUTHORIZED, status=401)
        if canned := next((canned for canned in self._canned if canned.fits(seen)), None):
            canned.times -= 1
            return await self._play(canned, request, seen)
        if not self._session:
            seen.status = 200
            return web.json_response({})
        url = URL(self._upstream + request.raw_path, encoded=True)
        async with self._session.request(
            seen.method, url, headers=_end_to_end(seen.headers), data=seen.body or None, allow_redirects=False
        ) as reply:
            body = None if seen.is_watch else await reply.read()
            await self._unless_silenced(transport)
            seen.status = reply.status
            if body is not None:
                return web.Response(status=reply.status, headers=_end_to_end(reply.headers), body=body)
            response = web.StreamResponse(status=reply.status, headers=_end_to_end(reply.headers))
            await response.prepare(request)
            await self._forward_events(reply, response, seen.path.rpartition("/")[2], transport)
            return response

    async def _play(self, canned, request, seen):
        seen.status = canned.status
        if canned.then == "end":
            return web.Response(status=canned.status, headers=canned.headers, body=canned.body)
        if canned.status:
            response = web.StreamResponse(status=canned.status, headers=canned.headers)
            await response.prepare(request)
            await response.write(canned.body)
        if canned.then == "hang":
            await asyncio.Event().wait()
        raise ConnectionResetError

    async def _forward_events(self, reply, response, resource, transport):
        # Read apart from writing, so that each chunk is late by the delay and not by the sum of them.
        chunks = asyncio.Queue()

        async def read():
            try:
                async for chunk in reply.content.iter_any():
                    chunks.put_nowait((self._loop.time() + self._delays.get(resource, 0), chunk))
            finally:
                chunks.put_nowait((0, b""))

        reader = asyncio.create_task(read())
        try:
            while True:
                due, chunk = await chunks.get()
                await asyncio.sleep(due - self._loop.time())
                await self._unless_silenced(transport)
                if not chunk:
                    return await reader
                await response.write(chunk)
        finally:
            reader.cancel()
            await asyncio.gather(reader, return_exceptions=True)


class _Server(web.Server):
    def __init__(self, handler, on_connection):
        super().__init__(handler, handler_cancellation=True, access_log=None)
        self._on_connection = on_connection

    def connection_made(self, handler, transport):
        super().connection_made(handler, transport)
        self._on_connection(transport)


class _Mute(asyncio.Protocol):
    def __init__(self, on_connection):
        self.connection_made = on_connection


def _reset(transport):
    # A transport that has closed already has nothing left to reset.
    with contextlib.suppress(OSError, AttributeError):
        no_linger = struct.pack("ii", 1, 0)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
        transport.abort()


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_HEADERS]


def _read_kubeconfig(path, folder):
    """The server and TLS context of a control plane's kubeconfig, read without the code under test."""
    document = yaml.safe_load(path.read_text())
    cluster, user = document["clusters"][0]["cluster"], document["users"][0]["user"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    pair = folder / "upstream.pem"
    pair.write_bytes(
        b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
    )
    tls.load_cert_chain(pair)
    return cluster["server"], tls
