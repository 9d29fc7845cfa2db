"""Runs a command in a container, over a WebSocket that kubernetes-asyncio opens.

Each message begins with the number of its channel. The last one is a `Status` with the exit code.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import aiohttp
import attrs
import msgspec

from reconcilekit.client.errors import BadRequestError, ConnectError, ConnectionLostError, error_from_reply
from reconcilekit.client.session import Session
from reconcilekit.client.transport import ApiRequest
from reconcilekit.client.transport.pool import why_lost
from reconcilekit.errors import Error

_STDIN, _STDOUT, _STDERR, _STATUS, _CLOSE = (bytes([channel]) for channel in (0, 1, 2, 3, 255))
_MOST_OUTPUT = 64 * 2**20
_INPUT_CHUNK = 2**15
_SECONDS_TO_OPEN = 70
_SECONDS_BETWEEN_PINGS = 30


@attrs.frozen(kw_only=True)
class ExecResult:
    """What a command printed, and how it ended."""

    stdout: bytes = attrs.field(repr=False)
    stderr: bytes = attrs.field(repr=False)
    exit_code: int


class ExecError(Error):
    """A command could not be run, or failed. The message has neither the command nor its output."""

    def __init__(self, message: str, result: ExecResult | None = None) -> None:
        super().__init__(message)
        self.result = result
        """None unless the command ran to its end."""


async def run_command(
    session: Session, path: str, command: Sequence[str], *, container: str | None, stdin: bytes | None
) -> ExecResult:
    if session.http is None:
        raise TypeError("exec needs a cluster that was given as a Config, and not as a transport")
    query = {"stdout": "true", "stderr": "true"} | ({"container": container} if container else {})
    # Only v5 can say that the input has ended, and only Kubernetes 1.30 and later have it.
    protocol, with_input = ("v4", {}) if stdin is None else ("v5", {"stdin": "true"})
    async with await session.http.api_client(websocket=True) as api_client:
        from kubernetes_asyncio.client import ApiException

        theirs: Any = api_client
        theirs.heartbeat = _SECONDS_BETWEEN_PINGS
        opening = await theirs.request(
            "GET",
            theirs.configuration.host + path,
            query_params=[*(query | with_input).items(), ("command", list(command))],
            headers={"sec-websocket-protocol": f"{protocol}.channel.k8s.io"},
            _preload_content=False,
        )
        session.before_write()
        is_open, status = False, 0
        try:
            async with asyncio.timeout(_SECONDS_TO_OPEN) as limit, opening as socket:
                is_open = True
                limit.reschedule(None)
                return await _converse(socket, stdin)
        except ApiException as refusal:
            status = refusal.status or 500
        except (aiohttp.ClientError, OSError) as error:
            # aiohttp's errors hold the URL, and with it the command.
            cause = "it timed out" if isinstance(error, TimeoutError) else why_lost(error)
            never_sent = isinstance(error, aiohttp.ClientConnectorError) and not is_open
    if status:
        await _explain_refusal(session, path, query, status)
    failure = ConnectError if never_sent else ConnectionLostError
    raise failure(f"exec failed on the connection to the API server {session.transport.host}: {cause}")


async def _converse(socket: aiohttp.ClientWebSocketResponse, stdin: bytes | None) -> ExecResult:
    received, size = {channel: bytearray() for channel in (_STDOUT, _STDERR, _STATUS)}, 0
    # Beside the reading, or a command that answers as it reads would wait for us, and we for it.
    sending = asyncio.create_task(_send(socket, stdin))
    try:
        async for message in socket:
            if message.type is aiohttp.WSMsgType.BINARY and message.data[:1] in received:
                received[message.data[:1]] += message.data[1:]
                if (size := size + len(message.data) - 1) > _MOST_OUTPUT:
                    raise ExecError(
                        f"the command printed more than {_MOST_OUTPUT // 2**20} MiB, the most that is kept"
                    )
    finally:
        sending.cancel()
        await asyncio.wait([sending])
        # aiohttp waits for the peer's farewell for as long as output keeps coming.
        with suppress(TimeoutError):
            await asyncio.wait_for(socket.close(), 1)
    stdout, stderr, status = map(bytes, received.values())
    return ExecResult(stdout=stdout, stderr=stderr, exit_code=_exit_code(status))


async def _send(socket: aiohttp.ClientWebSocketResponse, stdin: bytes | None) -> None:
    if stdin is not None:
        # A command may end without reading it all.
        with suppress(aiohttp.ClientError, OSError):
            for start in range(0, len(stdin), _INPUT_CHUNK):
                await socket.send_bytes(_STDIN + stdin[start : start + _INPUT_CHUNK])
            await socket.send_bytes(_CLOSE + _STDIN)


def _exit_code(encoded: bytes) -> int:
    try:
        status = msgspec.json.decode(encoded, type=dict[str, Any])
    except msgspec.DecodeError:
        raise ConnectionLostError(
            "the connection ended before the command did, which may still be running"
        ) from None
    if status.get("status") == "Success":
        return 0
    for cause in (status.get("details") or {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    # The runtime's own words may quote the command, so they are for the log and not for a condition.
    failure = ExecError("the command could not be started in the container")
    failure.add_note(str(status.get("message")))
    raise failure


async def _explain_refusal(session: Session, path: str, query: dict[str, str], status: int) -> NoReturn:
    """aiohttp drops the body of a refusal. A plain request, which can run nothing, gets the same one."""
    try:
        await session.request(ApiRequest(method="GET", path=path, query=query), retry=False)
    except BadRequestError as error:
        if "Upgrade request required" not in error.message:
            raise
    raise error_from_reply(
        status, b"exec was refused; check that the container runs, and that `create` on pods/exec is granted"
    )
