"""The subresources of an object: `scale`, `eviction`, `token`, `resize` and any other."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol, Unpack

from reconcilekit.client.applying import apply
from reconcilekit.client.errors import ApiError, TransportError
from reconcilekit.client.field_managers import FieldManagers
from reconcilekit.client.patches import Patch
from reconcilekit.client.writer import Target, WriteOptions
from reconcilekit.model import Resource
from reconcilekit.model.baseline import absorb
from reconcilekit.model.kinds import Kind, KindView, R, view_of

# These hand something out, and leave their object as it is.
_READ_ONLY = ("token",)


class _Client(Protocol):
    _managers: FieldManagers

    async def _target(self, obj: Resource, options: WriteOptions, subresource: str = "") -> Target: ...


class Subresource:
    """What `Client.subresource` returns. A body is of the subresource's own kind, such as `Scale`.

    A write refreshes its body and the object. If those differ, that takes a second request.
    """

    def __init__(self, client: _Client, obj: Resource, name: str) -> None:
        self._client, self._obj, self._name = client, obj, name

    async def get(self, kind: Kind[R], /) -> R:
        """The subresource, always from the server."""
        return view_of(kind).adopt(await (await self._client._target(self._obj, {}, self._name)).read())

    async def create(self, body: R, /, **options: Unpack[WriteOptions]) -> R:
        """POST the body."""

        async def post(target: Target) -> R:
            wire = body._wire()
            reply = await target.send(
                "POST", wire | {"metadata": wire.get("metadata", {}) | {"name": target.key.name}}
            )
            if reply.get("kind") == "Status":
                return body
            if target.options.get("dry_run"):
                return KindView(body.gvk, type(body)).adopt(reply)
            absorb(body, reply, sent="whole")
            return body

        return await self._write(post, options)

    async def update(self, body: R, /, **options: Unpack[WriteOptions]) -> R:
        """PUT the body."""
        return await self._write(lambda target: target.update(body), options)

    async def patch(
        self,
        body: R,
        patch: Patch | None = None,
        /,
        *,
        optimistic_lock: bool | None = None,
        **options: Unpack[WriteOptions],
    ) -> R:
        """Send the body's edits, or `patch`."""
        return await self._write(lambda target: target.patch(body, patch, optimistic_lock), options)

    async def apply(self, body: R, /, *, force: bool = False, **options: Unpack[WriteOptions]) -> R:
        """Apply the body on the server."""
        managers = self._client._managers
        return await self._write(lambda target: apply(target, body, force=force, managers=managers), options)

    async def _write(self, send: Callable[[Target], Awaitable[R]], options: WriteOptions) -> R:
        target = await self._client._target(self._obj, options, self._name)
        result = await send(target)
        if result is not self._obj and self._name not in _READ_ONLY:
            # The write has succeeded, and a failure to read it back must not say otherwise.
            with suppress(ApiError, TransportError):
                await target.catch_up(self._obj)
        return result
