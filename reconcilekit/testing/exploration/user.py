"""The scenario's side of a run: what the user does, and the ways in which a trial alters that."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import msgspec

from reconcilekit.client.transport import ApiRequest, ApiResponse
from reconcilekit.model import Json, ObjectKey
from reconcilekit.testing.calls import Call, call_of
from reconcilekit.testing.exploration.injector import Injector
from reconcilekit.testing.exploration.paths import Path, with_value
from reconcilekit.testing.exploration.transports import noted
from reconcilekit.testing.memory.server import MemoryServer
from reconcilekit.testing.memory.store import Stored
from reconcilekit.testing.memory.verbs import Rewrite


class ScenarioStopped(BaseException):
    """Gets past a scenario's `except Exception`."""


class Pin(NamedTuple):
    """Whatever the user writes to this object, that field gets this value."""

    resource: str
    key: ObjectKey
    path: Path
    value: Any


class Action(NamedTuple):
    """A write of the user as a user. One with which the scenario plays the kubelet is none."""

    step: int
    prefix: str
    request: ApiRequest
    call: Call
    is_edit: bool
    """Whether it is about a custom object."""


class Creation(NamedTuple):
    position: int
    """Among the actions."""
    api_version: str


@attrs.define
class User:
    most_actions: int | None = None
    pins: Sequence[Pin] = ()
    step: int = 0
    has_written: bool = False
    """Whether there was a write since the operator last came to rest."""
    actions: list[Action] = attrs.Factory(list)
    edits: int = 0
    gave_up_after: int | None = None
    """How many actions the scenario took before it raised, in a trial with pins."""
    created: dict[str, Creation] = attrs.Factory(dict)
    """By the object's UID."""
    played: set[str] = attrs.Factory(set)
    """The kinds for which the scenario has played a controller or the kubelet."""

    def position_of_edit(self, number: int) -> int | None:
        """How many actions come before this edit, counting from zero, if the user got that far."""
        positions = [index for index, action in enumerate(self.actions) if action.is_edit]
        return positions[number] if number < len(positions) else None


class UserTransport:
    """The scenario's connection: no fault touches it, and no other task runs during its requests."""

    def __init__(self, server: MemoryServer, injector: Injector, user: User, prefix: str = "") -> None:
        self.host, self.stream = server.host, server.stream
        self._server, self._injector, self._user, self._prefix = server, injector, user, prefix

    async def request(self, request: ApiRequest, /) -> ApiResponse:
        call, user = call_of(request), self._user
        if call is None or not call.is_write:
            return await self._server.request(request)
        stored = self._server.store.get(call.resource, call.key.namespace, call.key.name)
        played = stored if stored and _plays_the_cluster(call, stored) else None
        if not played and len(user.actions) == user.most_actions:
            raise ScenarioStopped
        sending = self._server.request(request, rewrite=None if self._prefix else pinned(user.pins, call))
        response = await noted(sending, call, self._server, self._injector.timeline, "user", self._prefix)
        if response.status < 300 and "dryRun" not in request.query:
            user.has_written = True
            if played:
                user.played.add(played.kind.kind)
            else:
                self._count(request, call, response)
        self._injector.on_write()
        return response

    def _count(self, request: ApiRequest, call: Call, response: ApiResponse) -> None:
        user, is_edit = self._user, self._server.is_custom(call.resource)
        user.actions.append(Action(user.step, self._prefix, request, call, is_edit))
        if is_edit:
            user.edits += 1
            self._injector.note_edit()
        if response.status == 201 and not call.subresource:
            obj = msgspec.json.decode(response.body)
            user.created[obj["metadata"]["uid"]] = Creation(len(user.actions) - 1, obj["apiVersion"])


def _plays_the_cluster(call: Call, stored: Stored) -> bool:
    return call.subresource == "status" or (call.verb == "delete" and stored.deleting)


def pinned(pins: Sequence[Pin], call: Call) -> Rewrite:
    def rewrite(obj: Json) -> Json:
        for pin in pins:
            if (pin.resource, pin.key, "") == (call.resource, call.key, call.subresource):
                obj = with_value(obj, pin.path, pin.value)
        return obj

    return rewrite
