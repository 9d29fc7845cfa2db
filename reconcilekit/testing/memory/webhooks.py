"""The webhooks of running Managers, called as the real server would call them, but without a socket."""

import asyncio
import base64
import contextvars
import itertools
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import attrs
import jsonpatch
import msgspec

from reconcilekit.client.errors import ApiError, InternalError, error_from_status
from reconcilekit.model import Json
from reconcilekit.testing.memory.kinds import ServedKind
from reconcilekit.testing.memory.matching import Attempt, selects, version_for
from reconcilekit.testing.memory.refusals import NotModelledError
from reconcilekit.testing.memory.schema import conform, encode, pruned
from reconcilekit.testing.memory.store import Store
from reconcilekit.testing.memory.validation import decode

_ADMISSION_TIMEOUT, _CONVERSION_TIMEOUT = 10, 30

Send = Callable[[bytes], Awaitable[tuple[int, bytes]]]


@attrs.frozen(eq=False)
class AdmissionWebhook:
    """`settings` is an entry of a webhook configuration."""

    mutating: bool
    settings: Json
    send: Send


@attrs.frozen(eq=False)
class Service:
    """What one Manager serves. `conversions` goes by the name of the CRD."""

    admission: list[AdmissionWebhook]
    conversions: Mapping[str, Send]


class _CallError(Exception):
    """A webhook gave no answer, which its failure policy may excuse."""


class Webhooks:
    def __init__(self, store: Store) -> None:
        self.services: list[Service] = []
        self._store = store
        self._numbers = itertools.count(1)
        self._restarting: list[Service] = []
        self._restarted = asyncio.Event()

    def expect_restart(self) -> Callable[[], None]:
        """Have requests that need today's webhooks wait until the result is called, as a user would try again."""
        self._restarting += self.services
        self._restarted.clear()

        def restarted() -> None:
            self._restarting = []
            self._restarted.set()

        return restarted

    def reviews(self, attempt: Attempt) -> bool:
        """Whether a webhook's rules name this operation."""
        return any(version_for(hook.settings, attempt) for hook in _hooks(self.services + self._restarting))

    def converts(self, kind: ServedKind) -> bool:
        """Whether this version differs from the stored one by more than the fields that their schemas prune."""
        served = any(kind.resource in each.conversions for each in self.services + self._restarting)
        return kind.storage is not None and (served or kind.needs_conversion_webhook)

    async def mutate(self, attempt: Attempt, warnings: list[str]) -> Any:
        """The object as the mutating webhooks leave it."""
        hooks = await self._ready_for(attempt, mutating=True)
        again: list[AdmissionWebhook] = []
        for index, hook in enumerate(hooks):
            before, attempt = attempt, await self._admit(hook, attempt, warnings)
            if attempt.obj != before.obj:
                again = [
                    each for each in hooks[:index] if each.settings.get("reinvocationPolicy") == "IfNeeded"
                ]
        for hook in again:
            attempt = await self._admit(hook, attempt, warnings)
        return attempt.obj

    async def validate(self, attempt: Attempt, warnings: list[str]) -> None:
        for hook in await self._ready_for(attempt, mutating=False):
            await self._admit(hook, attempt, warnings)

    async def convert(self, obj: Json, source: ServedKind, target: ServedKind) -> Json:
        if source.version == target.version:
            return obj
        if self.converts(source) or self.converts(target):
            obj = await self._convert(obj | {"apiVersion": source.api_version}, target)
        kept: Json = (pruned if target.storage else conform)(obj, target.schema, [])
        return kept | {"apiVersion": target.api_version}

    async def _convert(self, obj: Json, target: ServedKind) -> Json:
        def find() -> Send | None:
            return next(filter(None, (each.conversions.get(target.resource) for each in self.services)), None)

        if self._restarting and not find():
            await self._outwait_restart()
        if (send := find()) is None:
            raise NotModelledError(f"a conversion webhook for {target.kind} that no started Manager serves")
        request = {"uid": self._new_uid(), "desiredAPIVersion": target.api_version, "objects": [obj]}
        try:
            response = await _ask(send, request, _CONVERSION_TIMEOUT)
            if response["result"]["status"] != "Success":
                raise _CallError(response["result"]["message"])
        except _CallError as error:
            raise InternalError(f"conversion webhook for {target.kind} failed: {error}") from None
        converted: Json = response["convertedObjects"][0]
        # Of the metadata, a conversion may change only these two.
        maps = ("labels", "annotations")
        metadata = {key: value for key, value in obj["metadata"].items() if key not in maps}
        metadata |= {key: value for key, value in converted["metadata"].items() if key in maps and value}
        return converted | {"metadata": metadata}

    async def _ready_for(self, attempt: Attempt, *, mutating: bool) -> list[AdmissionWebhook]:
        if any(version_for(hook.settings, attempt) for hook in _hooks(self._restarting)):
            await self._outwait_restart()
        return [hook for hook in _hooks(self.services) if hook.mutating == mutating]

    async def _outwait_restart(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._restarted.wait(), _ADMISSION_TIMEOUT)

    async def _admit(self, hook: AdmissionWebhook, attempt: Attempt, warnings: list[str]) -> Attempt:
        settings, kind = hook.settings, attempt.kind
        if (wanted := version_for(settings, attempt)) is None:
            return attempt
        if not selects(settings, attempt, self._store.get("namespaces", "", attempt.namespace)):
            return attempt
        obj, old = [each and await self.convert(each, kind, wanted) for each in (attempt.obj, attempt.old)]
        request = attempt.as_request(wanted) | {"uid": self._new_uid(), "object": obj, "oldObject": old}
        try:
            response = await _ask(hook.send, request, settings.get("timeoutSeconds", _ADMISSION_TIMEOUT))
        except _CallError as error:
            if settings.get("failurePolicy") == "Ignore":
                return attempt
            raise InternalError(f'failed calling webhook "{settings["name"]}": {error}') from None
        warnings += [f"299 - {encode(text).decode()}" for text in response.get("warnings", ())]
        if not response["allowed"]:
            raise _refusal(settings["name"], response["status"])
        if "patch" not in response:
            return attempt
        patch = msgspec.json.decode(base64.b64decode(response["patch"]))
        patched = decode(wanted, jsonpatch.apply_patch(obj, patch), [])
        return attrs.evolve(attempt, obj=await self.convert(patched, wanted, kind))

    def _new_uid(self) -> str:
        return str(uuid.UUID(int=next(self._numbers)))


def _hooks(services: list[Service]) -> Iterator[AdmissionWebhook]:
    return (hook for service in services for hook in service.admission)


async def _ask(send: Send, request: Json, timeout: float) -> Json:
    async def call() -> tuple[int, bytes]:
        return await send(encode({"request": request}))

    try:
        # In a context of its own: a webhook is no part of the reconcile whose write it judges.
        task = asyncio.create_task(call(), context=contextvars.Context())
        status, body = await asyncio.wait_for(task, timeout)
    except TimeoutError:
        raise _CallError("context deadline exceeded") from None
    if status != 200:
        raise _CallError(body.decode())
    response: Json = msgspec.json.decode(body)["response"]
    return response


def _refusal(name: str, status: Json) -> ApiError:
    message = f'admission webhook "{name}" denied the request: {status["message"]}'
    return error_from_status(status | {"message": message, "code": max(status["code"], 400)})
