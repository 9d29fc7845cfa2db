"""Blocking JSON requests to a loopback port: the control plane works under any event loop, or none."""

import http.client
import json
import ssl
from contextlib import closing
from typing import Any

import attrs

from reconcilekit.testing.control_plane.errors import ControlPlaneError


class RefusedError(ControlPlaneError):
    """The server answered with an error status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@attrs.frozen
class Endpoint:
    port: int
    tls: ssl.SSLContext

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    def request(self, method: str, path: str, body: object = None) -> Any:
        try:
            status, reply = self._exchange(method, path, body, timeout=60)
        except (OSError, http.client.HTTPException) as error:
            raise ControlPlaneError(f"{method} {self.url}{path} failed: {error}") from error
        if status >= 400:
            reason = json.loads(reply).get("message") if reply.startswith(b"{") else reply.decode()
            raise RefusedError(f"{method} {path} was refused ({status}): {reason}", status)
        return json.loads(reply)

    def answers(self, *paths: str) -> bool:
        try:
            return all(self._exchange("GET", path, None, timeout=2)[0] == 200 for path in paths)
        except (OSError, http.client.HTTPException):
            return False

    def _exchange(self, method: str, path: str, body: object, *, timeout: float) -> tuple[int, bytes]:
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=timeout, context=self.tls)
        with closing(connection):
            content = None if body is None else json.dumps(body)
            connection.request(method, path, content, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()
