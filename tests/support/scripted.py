"""A transport that serves ConfigMaps from a script, for replies that no healthy server would give."""

import asyncio
import json
from collections import deque
from contextlib import asynccontextmanager

from reconcilekit.client import ApiResponse, ApiStream

DISCOVERY = {"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": True}]}


def item(name, version, *, uid=None, **rest):
    metadata = {
        "name": name,
        "namespace": "default",
        "uid": uid or f"uid-{name}",
        "resourceVersion": str(version),
    }
    return {"metadata": metadata | rest.pop("metadata", {})} | rest


def listing(version, *items, token=""):
    return {"metadata": {"resourceVersion": str(version), "continue": token}, "items": list(items)}


def status(code, reason=None, **rest):
    return {"kind": "Status", "code": code, "reason": reason, "message": f"refused with {code}", **rest}


def refusal(code, reason=None, *, retry_after=None, **rest):
    return ApiResponse(
        status=code, body=json.dumps(status(code, reason, **rest)).encode(), retry_after=retry_after
    )


def line(type_, obj):
    return json.dumps({"type": type_, "object": obj}).encode() + b"\n"


class Scripted:
    """Each request takes the next of `replies`, and each watch the next of `watches`; then they hang.

    A reply is a document, an ApiResponse or an exception. A watch is one of the last two, or a list of chunks,
    pauses in seconds and exceptions.
    """

    host = "scripted:443"

    def __init__(self, replies=(), watches=()):
        self.replies, self.watches = deque(replies), deque(watches)
        self.requests = []
        self.times = []

    @property
    def verbs(self):
        return ["watch" if "watch" in request.query else request.method for request in self.requests]

    async def request(self, request):
        if request.path == "/api/v1":
            return ApiResponse(status=200, body=json.dumps(DISCOVERY).encode())
        reply = await self._next(request, self.replies)
        return (
            reply
            if isinstance(reply, ApiResponse)
            else ApiResponse(status=200, body=json.dumps(reply).encode())
        )

    @asynccontextmanager
    async def stream(self, request):
        steps = await self._next(request, self.watches)
        if isinstance(steps, ApiResponse):
            yield ApiStream(status=steps.status, chunks=_Steps([steps.body]))
        else:
            yield ApiStream(status=200, chunks=_Steps(steps))

    async def _next(self, request, script):
        self.requests.append(request)
        self.times.append(asyncio.get_running_loop().time())
        await asyncio.sleep(0)
        if not script:
            await asyncio.Future()
        if isinstance(step := script.popleft(), Exception):
            raise step
        return step


class _Steps:
    def __init__(self, steps):
        self._steps = deque(steps)

    def __aiter__(self):
        return self

    async def __anext__(self):
        while self._steps:
            step = self._steps.popleft()
            if isinstance(step, bytes):
                return step
            if isinstance(step, Exception):
                raise step
            await asyncio.sleep(step)
        raise StopAsyncIteration
