"""What the tests of configuration, credentials and HTTP share."""

import asyncio
import base64
import json
import traceback

import pytest

from reconcilekit.client.connection.config import Config
from reconcilekit.client.transport import ApiRequest
from reconcilekit.client.transport.http import HttpTransport
from tests.support.relay import Relay

SECRET = "hunter2-very-secret"
GET = ApiRequest(method="GET", path="/version")
WATCH = ApiRequest(method="GET", path="/api/v1/configmaps", query={"watch": "true", "resourceVersion": "0"})


@pytest.fixture
def mock(tmp_path):
    with Relay(tmp_path) as relay:
        yield relay


def connect(relay, *, user=None, cluster=None, **options):
    return HttpTransport(Config(kubeconfig=relay.write_kubeconfig(user=user, cluster=cluster), **options))


async def get_once(config):
    async with HttpTransport(config) as transport:
        return await transport.request(GET)


def post(path, document):
    headers = {"content-type": "application/json"}
    return ApiRequest(method="POST", path=path, headers=headers, body=json.dumps(document).encode())


def b64(content):
    return base64.b64encode(content).decode()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def drain(stream):
    return b"".join([chunk async for chunk in stream.chunks])


def everything_in(error):
    """What a log or a crash reporter could show of an error: its whole chain, and the library's locals."""
    shown = []
    while error:
        shown += [str(error), repr(error), repr(vars(error))]
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        shown += [repr(frame.f_locals) for frame in frames if "/tests/" not in frame.f_code.co_filename]
        error = error.__cause__ or error.__context__
    return "\n".join(shown)
