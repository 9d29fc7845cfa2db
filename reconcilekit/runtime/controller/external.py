"""A reconciler for something outside the cluster, which never harms what it did not make."""

import asyncio
import functools
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Generic

import aiohttp
from cachetools import LRUCache
from typing_extensions import TypeVar

from reconcilekit.cache import UpdateEvent
from reconcilekit.client import ConflictError, MergePatch, TransportError
from reconcilekit.logs import get_logger
from reconcilekit.model import Resource
from reconcilekit.model.baseline import as_read
from reconcilekit.model.kinds import R
from reconcilekit.model.merge_patch import Json
from reconcilekit.reconcile.context import bookkeeping
from reconcilekit.reconcile.outcome import NotReady, Result
from reconcilekit.runtime.controller.reconciler import ObjectReconciler
from reconcilekit.tasks import resolved

log = get_logger(__name__)

Live = TypeVar("Live", default=object)

_LOOK_AGAIN = timedelta(seconds=5)
_LONGEST_DELAY_IN_APPEARING = 120
_DEEPEST_CAUSE = 10


class ExternalReconciler(ObjectReconciler[R], ABC, Generic[R, Live]):
    """Keeps one thing in an outside system for each object. `Live` is what `observe` says of that thing.

    A subclass must name a `finalizer`. Any of its methods may raise `NotReady`.
    """

    condition: str | None = "Ready"
    saves_status = True
    poll: timedelta | None = timedelta(minutes=1)

    @abstractmethod
    async def observe(self, obj: R, /) -> Live | None:
        """The thing as it is now, or None if it does not exist."""

    @abstractmethod
    async def create(self, obj: R, /) -> None:
        """Make the thing. From then on `observe` must find it, or it is made again.

        If the call is refused and `observe` then finds nothing, what appears later is taken for somebody else's.
        """

    async def update(self, obj: R, live: Live, /) -> Result | None:
        """Make the thing match the object. This is called in every run, so do nothing where nothing differs."""
        return None

    @abstractmethod
    async def delete(self, obj: R, live: Live, /) -> None:
        """Delete the thing, or begin to. This is called until `observe` gives None."""

    def owns(self, obj: R, live: Live, /) -> bool:
        """Whether this very object made the thing. Override it if the thing can carry a mark, such as a tag."""
        return self._has_intent(obj)

    def adopts(self, obj: R, /) -> bool:
        """Whether to take over, and in the end delete, a thing that this object did not make."""
        return False

    def retains(self, obj: R, /) -> bool:
        """Whether the thing outlives the object."""
        return False

    async def reconcile(self, obj: R, /) -> Result | None:
        """Observe, create if need be, and update."""
        if (live := await self.observe(obj)) is None:
            await self._create(obj)
            if (live := await self.observe(obj)) is None:
                raise NotReady(
                    "Creating", f"what {obj.gvk.kind} {obj.key} stands for is not there yet", _LOOK_AGAIN
                )
        self._failing_since.pop(obj.metadata.uid, None)
        if not await resolved(self.owns(obj, live)):
            if not await resolved(self.adopts(obj)):
                raise NotReady(
                    "AlreadyExists", f"what {obj.gvk.kind} {obj.key} asks for exists, and was not made for it"
                )
            await self._store_intent(obj, obj.metadata.uid)
        return await self._change("update", lambda: self.update(obj, live))

    async def finalize(self, obj: R, /) -> Result | None:
        """Delete the thing, unless it is retained or is somebody else's."""
        if await resolved(self.retains(obj)):
            return None
        adopts = await resolved(self.adopts(obj))
        if self._goes_by_intent and not (adopts or self._has_intent(obj)):
            return None
        live = await self.observe(obj)
        if live is not None and (adopts or await resolved(self.owns(obj, live))):
            await self._change("delete", lambda: self.delete(obj, live))
            if await self.observe(obj) is not None:
                raise NotReady(
                    "Deleting", f"what {obj.gvk.kind} {obj.key} stands for is still there", _LOOK_AGAIN
                )
        return None

    @property
    def _goes_by_intent(self) -> bool:
        return type(self).owns is ExternalReconciler.owns

    def _has_intent(self, obj: R) -> bool:
        # With the UID, so that a copy of the object does not pass for the original.
        return obj.metadata.annotations.get(self.finalizer or "") == obj.metadata.uid

    async def _store_intent(self, obj: R, uid: str | None) -> None:
        if self._goes_by_intent and obj.metadata.annotations.get(name := self.finalizer or "") != uid:
            # The lock keeps a spec that `observe` has not seen from reaching `create`.
            metadata = {"resourceVersion": obj.metadata.resource_version, "annotations": {name: uid}}
            with bookkeeping():
                await self.client.patch(obj, MergePatch({"metadata": metadata}))

    async def _create(self, obj: R) -> None:
        had_intent = self._has_intent(obj)
        await self._store_intent(obj, obj.metadata.uid)
        try:
            await self._change("create", lambda: self.create(obj))
        except Exception as error:
            # It may fail for long, and whatever somebody else makes meanwhile is not ours.
            is_in_doubt = (had_intent or _had_no_answer(error)) and self._may_still_appear(obj)
            if self._goes_by_intent and not is_in_doubt:
                with suppress(Exception):  # The next failure tries again.
                    if await self.observe(obj) is None:
                        await self._withdraw_intent(obj)
            raise
        self._failing_since.pop(obj.metadata.uid, None)

    async def _withdraw_intent(self, obj: R) -> None:
        try:
            await self._store_intent(obj, None)
        except ConflictError:
            # Only a write with a lock is sure not to wake the key, but somebody's edit wakes it anyway.
            metadata = {"uid": obj.metadata.uid, "annotations": {self.finalizer: None}}
            await self.client.patch(as_read(obj), MergePatch({"metadata": metadata}))

    def _may_still_appear(self, obj: R) -> bool:
        """Whether the failures are so young that a call may have made what `observe` does not show yet."""
        now = asyncio.get_running_loop().time()
        return now - self._failing_since.setdefault(obj.metadata.uid, now) < _LONGEST_DELAY_IN_APPEARING

    @functools.cached_property
    def _failing_since(self) -> LRUCache[str, float]:
        return LRUCache(maxsize=10_000)

    async def _change(self, method: str, call: Callable[[], Awaitable[Result | None]]) -> Result | None:
        if not self.client.dry_run:
            return await call()
        log.info("a dry run does not change the outside system", method=method)
        if method != "update":
            raise NotReady("DryRun", f"a dry run does not call {method}")
        return None


def _had_no_answer(error: BaseException | None) -> bool:
    """Whether it comes of a timeout or a broken connection, in whatever a library has wrapped that."""
    for _ in range(_DEEPEST_CAUSE):
        if error is None or isinstance(error, OSError | aiohttp.ClientConnectionError | TransportError):
            return error is not None
        error = error.__cause__ or error.__context__
    return False


def is_more_than_an_intent(event: UpdateEvent[Resource]) -> bool:
    """Two reconcilers whose `create` fails would otherwise wake each other for ever, by storing and withdrawing."""
    (old_intents, old), (intents, new) = _split_intents(event.old), _split_intents(event.obj)
    return old_intents == intents or old != new


def _split_intents(obj: Resource) -> tuple[set[str], Json]:
    wire, metadata = obj._wire(), obj.metadata
    intents = {name for name in metadata.finalizers if metadata.annotations.get(name) == metadata.uid}
    others = {name: value for name, value in metadata.annotations.items() if name not in intents}
    rest = wire["metadata"] | {"annotations": others, "resourceVersion": None, "managedFields": None}
    return intents, wire | {"metadata": rest}
