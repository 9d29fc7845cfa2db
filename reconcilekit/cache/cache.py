"""The informers of one cluster, each started when it is first needed and shared from then on."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from random import Random
from typing import Any, Self

from reconcilekit.cache.error_log import ErrorLog
from reconcilekit.cache.errors import CacheNotStartedError, NotCachedError
from reconcilekit.cache.informer import SYNC_TIMEOUT, Informer
from reconcilekit.cache.settings import CacheSettings
from reconcilekit.cache.shared_informer import InformerState, SharedInformer
from reconcilekit.client import KindNotServedError, Reader
from reconcilekit.logs import get_logger
from reconcilekit.model import (
    Fields,
    FieldSelector,
    GroupVersionKind,
    Labels,
    ObjectKey,
    PartialObjectMetadata,
    Selector,
    Unstructured,
)
from reconcilekit.model.kinds import Kind, KindView, R, metadata_only, view_of
from reconcilekit.tasks import forever, in_background, task_group

log = get_logger(__name__)


class Cache:
    """A Manager has one as `manager.cache`, and its client reads from it."""

    def __init__(
        self, client: Reader, /, *, sync_timeout: timedelta = SYNC_TIMEOUT, random: Random | None = None
    ) -> None:
        self.on_error: Callable[[GroupVersionKind, Exception], None] = ErrorLog()
        """Hears of each failed list or watch, which is retried whatever it does. By default it logs."""
        self.start_on_read = True
        """Whether reading a kind that nothing watches starts its informer. If not, that is a `NotCachedError`."""
        self._session = client._session
        self._sync_timeout = sync_timeout
        self._random = random or Random()
        self._settings = CacheSettings()
        self._live: dict[GroupVersionKind | None, bool] = {}
        self._watched_unstructured: set[GroupVersionKind] = set()
        self._informers: dict[tuple[GroupVersionKind, bool | str], SharedInformer] = {}
        """By kind, and by whether only metadata is held. Text names the metadata under other label selectors."""
        self._shares: dict[GroupVersionKind, Selector] = {}
        """Of the kinds that are cached only in part, with the rest being other replicas'."""
        self._tasks: dict[SharedInformer, asyncio.Task[None]] = {}
        self._group: asyncio.TaskGroup | None = None
        self._started = asyncio.Event()
        self._context = contextvars.Context()

    def configure(
        self,
        kind: Kind[R] | None = None,
        /,
        *,
        namespaces: Sequence[str] = (),
        labels: Labels | None = None,
        fields: Fields | None = None,
        transform: Callable[[R], R | None] | None = None,
        resync_period: timedelta | None = None,
        keep_managed_fields: bool | None = None,
        compress: bool | None = None,
        live: bool | None = None,
    ) -> None:
        """Say what is cached of one kind, or by default of all, before its informer starts.

        With `namespaces`, only those (and the ones of other calls) are watched, and the other settings are for
        them alone. Each setting comes from the first that has it: kind in namespace, kind, namespace, default.
        An object outside `labels` and `fields` reads as absent.

        `transform` edits or replaces each object before it is stored, and must be idempotent. Every
        `resync_period` (about 10 hours; zero for never) each object is replayed as an update. With `live`,
        reads go to the server; that is the default only for `Unstructured` reads of a kind that is not watched.
        `compress` trades some CPU for a fraction of the memory.
        """
        view = None if kind is None else view_of(kind)
        gvk = view.gvk if view else None
        if any(gvk in (None, shared.gvk) for shared in self._tasks):
            raise RuntimeError(f"{gvk or 'the cache'} must be configured before its informer starts")
        self._settings.set(
            gvk,
            namespaces,
            labels=None if labels is None else Selector.of(labels),
            fields=None if fields is None else FieldSelector.of(fields),
            transform=transform and (view.cls if view else Unstructured, transform),
            resync_period=resync_period,
            keep_managed_fields=keep_managed_fields,
            compress=compress,
        )
        if live is not None:
            self._live[gvk] = live

    def informer(self, kind: Kind[R], /) -> Informer[R]:
        """The shared informer of a kind. It starts with the cache, or at once if that is running."""
        view = view_of(kind)
        if view.gvk in self._shares:
            raise NotCachedError(
                f"with shard caches this replica holds only a share of {view.gvk.kind}; "
                "to hold all of it, ask for its informer or watch it before the Manager starts"
            )
        return self._informer(view)

    def _informer(self, view: KindView[R]) -> Informer[R]:
        if view.cls is Unstructured:
            self._watched_unstructured.add(view.gvk)
        return Informer._over(self._shared(view), view)

    def index(self, kind: Kind[R], name: str, values: Callable[[R], Iterable[str] | str | None], /) -> None:
        """Let lists of a kind select with `fields={name: value}`; see `Informer.index`."""
        self.informer(kind).index(name, values)

    async def remove_informer(self, kind: Kind[Any], /) -> None:
        """Stop watching a kind, and drop its objects, indexes and subscriptions."""
        view = view_of(kind)
        self._watched_unstructured.discard(view.gvk)
        if shared := self._informers.pop((view.gvk, view.metadata_only), None):
            shared.stop()
            if task := self._tasks.pop(shared, None):
                task.cancel()
                await asyncio.wait([task])

    async def run(self) -> None:
        """Keep the informers going until cancelled."""
        if self._started.is_set():
            raise RuntimeError("the cache has been started already")
        self._context = contextvars.copy_context()
        async with task_group() as self._group:
            try:
                for shared in self._informers.values():
                    self._tasks[shared] = self._group.create_task(shared.run())
                self._started.set()
                await forever()
            finally:
                self._group = None
                for shared in self._informers.values():
                    shared.stop()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Run the cache for as long as the block lasts."""
        async with in_background(self.run):
            await self._started.wait()
            yield self

    async def wait_for_sync(self) -> None:
        """Return once every informer asked for so far has loaded its kind. Raises `CacheSyncError`."""
        await self._started.wait()
        deadline = asyncio.get_running_loop().time() + self._sync_timeout.total_seconds()
        for shared in list(self._informers.values()):
            await shared.wait_for_sync(
                timedelta(seconds=max(0, deadline - asyncio.get_running_loop().time()))
            )

    async def catch_up(self) -> None:
        """Return once the cache shows everything that anybody wrote before this call. Every kind is listed again."""
        await asyncio.gather(*(shared.catch_up(self._sync_timeout) for shared in self._informers.values()))

    def states(self) -> list[InformerState]:
        """How each watch is doing."""
        return [state for shared in self._informers.values() for state in shared.states()]

    def _holds(self, view: KindView[Any], key: ObjectKey) -> bool:
        with suppress(NotCachedError):
            return self._shared(view).get(key) is not None
        return False

    def _reads_live(self, view: KindView[Any]) -> bool:
        unwatched = view.cls is Unstructured and view.gvk not in self._watched_unstructured
        return self._live.get(view.gvk, self._live.get(None, unwatched)) if self._live else unwatched

    def _namespaces_to_read(self, gvk: GroupVersionKind, asked: str) -> list[str]:
        """Where a read that goes to the server looks. It keeps to the namespaces that a cached one would."""
        namespaces = self._settings.namespaces_of(gvk)
        if asked and namespaces and asked not in namespaces and not self._live.get(gvk):
            raise NotCachedError(
                f"this client reads {gvk.kind} only in {', '.join(namespaces)}, not in {asked}; "
                "add that namespace to it, or ask the api_reader"
            )
        return [asked] if asked or not namespaces else namespaces

    async def _for_reading(self, view: KindView[R]) -> Informer[R]:
        if self._group is None:
            raise CacheNotStartedError(
                f"{view.gvk.kind} was read while the cache is not running; "
                "read it in a reconciler or a runnable, or through the api_reader"
            )
        if not self.start_on_read and (view.gvk, view.metadata_only) not in self._informers:
            raise NotCachedError(f"{view.gvk} has no informer; watch it, or ask the api_reader")
        shared = self._shared(view)
        if not shared.synced:
            await shared.wait_for_sync(self._sync_timeout)
            if not shared.synced:
                raise KindNotServedError(shared.obstacle)
        return Informer._over(shared, view)

    def _shared(self, view: KindView[Any]) -> SharedInformer:
        gvk, form = view.gvk, view.metadata_only
        return self._informers.get((gvk, form)) or self._add(gvk, form, self._settings)

    def _metadata(self, gvk: GroupVersionKind, labels: Selector | None) -> Informer[PartialObjectMetadata]:
        """A further watch of a kind: of what also matches `labels`, or with None of what the cache's own hide too."""
        form = str(labels)
        shared = self._informers.get((gvk, form)) or self._add(gvk, form, self._settings.with_labels(labels))
        return Informer._over(shared, metadata_only(gvk))

    def _hold_share(self, gvk: GroupVersionKind, share: Selector) -> None:
        self._shares[gvk] = share
        for form in (False, True):
            if shared := self._informers.get((gvk, form)):
                shared.hold_share(share)

    def _add(self, gvk: GroupVersionKind, form: bool | str, settings: CacheSettings) -> SharedInformer:
        shared = self._informers[gvk, form] = SharedInformer(
            self._session,
            gvk,
            metadata_only=form is not False,
            settings=settings,
            on_error=self._report,
            random=self._random,
        )
        if isinstance(form, bool) and gvk in self._shares:
            shared.hold_share(self._shares[gvk])
        if self._group is not None:
            # The cache's context, and not that of the reconcile which happens to read the kind first.
            self._tasks[shared] = self._group.create_task(shared.run(), context=self._context.copy())
        elif self._started.is_set():
            shared.stop()
        return shared

    def _report(self, gvk: GroupVersionKind, error: Exception) -> None:
        try:
            self.on_error(gvk, error)
        except Exception:
            log.exception("the cache's error handler failed")
