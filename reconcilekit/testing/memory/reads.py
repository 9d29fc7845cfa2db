"""Lists and watches in the in-memory server: selectors, pages, bookmarks and expiry."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

import msgspec
from cachetools import TTLCache

from reconcilekit.client.errors import BadRequestError, ExpiredError, GatewayTimeoutError, StatusCause
from reconcilekit.clock import Clock
from reconcilekit.model import FieldSelector, Json, Selector
from reconcilekit.testing.memory.kinds import ServedKind
from reconcilekit.testing.memory.refusals import NotModelledError, as_status
from reconcilekit.testing.memory.schema import encode
from reconcilekit.testing.memory.store import Change, Store, Stored
from reconcilekit.testing.memory.writes import Target

# The real server compacts etcd this often, which ends the life of a continue token.
_COMPACTION_SECONDS = 300
_DEFAULT_WATCH_SECONDS = 1800
_METADATA_VERSION = "meta.k8s.io/v1"
_OTHER_EVENT_API = {"events": "events.events.k8s.io", "events.events.k8s.io": "events"}


class Selection:
    """The objects that a request asks for."""

    def __init__(self, target: Target, query: Mapping[str, str]) -> None:
        self.kind, self._namespace = target.kind, target.namespace
        try:
            self._labels = Selector.of(query.get("labelSelector", ""))
            self._fields = FieldSelector.of(query.get("fieldSelector"))
        except ValueError as error:
            raise BadRequestError(str(error)) from None
        known = ("metadata.name", "metadata.namespace", *self.kind.selectable)
        for term in self._fields.terms:
            if term.path in known:
                continue
            if self.kind.custom or self.kind.kind in ("ConfigMap", "Lease", "Secret", "Node", "Namespace"):
                raise BadRequestError(f"field label not supported: {term.path}")
            raise NotModelledError(f"the field selector {term.path} on {self.kind.resource}")

    def __bool__(self) -> bool:
        return bool(self._labels or self._fields)

    def includes(self, stored: Stored) -> bool:
        return (
            self._namespace in ("", stored.namespace)
            and self._labels.matches(stored.metadata.get("labels", {}))
            and self._fields.matches(stored.obj)
        )

    def from_store(self, store: Store) -> list[Stored]:
        if self.kind.resource in _OTHER_EVENT_API and store.of(_OTHER_EVENT_API[self.kind.resource]):
            raise NotModelledError("reading Events through another API group than they were written in")
        found = filter(self.includes, store.of(self.kind.resource, self._namespace))
        return sorted(found, key=lambda stored: f"{stored.namespace}/{stored.name}")


def present(stored: Stored, kind: ServedKind, *, metadata_only: bool = False) -> bytes:
    """An object as JSON, in the version and the form that were asked for."""
    if metadata_only:
        metadata = stored.as_version(kind)["metadata"]
        return encode(
            {"apiVersion": _METADATA_VERSION, "kind": "PartialObjectMetadata", "metadata": metadata}
        )
    return stored.encoded if stored.kind is kind else encode(stored.as_version(kind))


def present_list(items: list[Stored], kind: ServedKind, metadata: Json, *, metadata_only: bool) -> bytes:
    return encode(
        {
            "apiVersion": _METADATA_VERSION if metadata_only else kind.api_version,
            "kind": "PartialObjectMetadataList" if metadata_only else f"{kind.kind}List",
            "metadata": metadata,
            "items": [msgspec.Raw(present(item, kind, metadata_only=metadata_only)) for item in items],
        }
    )


def whole_number(query: Mapping[str, str], name: str) -> int:
    try:
        return int(query.get(name) or 0)
    except ValueError:
        raise BadRequestError(f"{name} must be a whole number, not {query[name]!r}") from None


class Pager:
    """Serves every page of a list from the state in which its first page was read."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._numbers = itertools.count(1)
        self._open: TTLCache[str, tuple[int, list[Stored], int]] = TTLCache(
            maxsize=1000, ttl=_COMPACTION_SECONDS, timer=lambda: clock.now().timestamp()
        )

    def page(self, selection: Selection, query: Mapping[str, str]) -> tuple[list[Stored], Json]:
        """The items of one page, and the list's metadata."""
        if query.get("resourceVersionMatch") == "Exact":
            raise NotModelledError("a list at an exact resourceVersion")
        if whole_number(query, "resourceVersion") > self._store.version:
            cause = StatusCause(reason="ResourceVersionTooLarge", message="Too large resource version")
            raise GatewayTimeoutError(cause.message, causes=(cause,), retry_after=timedelta(seconds=1))
        if not (token := query.get("continue")):
            version, items, start = self._store.version, selection.from_store(self._store), 0
        elif token in self._open:
            version, items, start = self._open[token]
        elif token.startswith("page-"):
            raise ExpiredError("The provided continue parameter is too old; start the list again.")
        else:
            raise BadRequestError("the continue token is not valid")
        end = start + (max(whole_number(query, "limit"), 0) or len(items))
        metadata: Json = {"resourceVersion": str(version)}
        if end < len(items):
            metadata["continue"] = token = f"page-{next(self._numbers)}"
            self._open[token] = version, items, end
            if not selection:
                metadata["remainingItemCount"] = len(items) - end
        return items[start:end], metadata


class Watches:
    """The open watches, found by resource so that a write visits only its own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[str, list[_Watch]] = {}
        store.listeners.append(self._offer)

    @contextmanager
    def open(
        self, selection: Selection, query: Mapping[str, str], *, metadata_only: bool
    ) -> Iterator[AsyncIterator[bytes]]:
        if query.get("sendInitialEvents"):
            raise NotModelledError("sendInitialEvents")
        watch = _Watch(self._store, selection, query, metadata_only)
        peers = self._open.setdefault(selection.kind.resource, [])
        peers.append(watch)
        try:
            yield watch
        finally:
            peers.remove(watch)
            watch.close()

    def _offer(self, change: Change) -> None:
        for watch in self._open.get(change.new.kind.resource, ()):
            watch.offer(change)


def event_line(event_type: str, obj: bytes) -> bytes:
    return b'{"type":"%s","object":%s}\n' % (event_type.encode(), obj)


def expiry_line(message: str) -> bytes:
    return event_line("ERROR", encode(as_status(ExpiredError(message))))


class _Watch:
    """Yields one line for each event."""

    def __init__(
        self, store: Store, selection: Selection, query: Mapping[str, str], metadata_only: bool
    ) -> None:
        self._store, self._selection, self._metadata_only = store, selection, metadata_only
        self._wants_bookmarks = query.get("allowWatchBookmarks") in ("true", "1")
        self._since = whole_number(query, "resourceVersion")
        self._lines: deque[bytes] = deque()
        self._arrived = asyncio.Event()
        self._ended = False
        seconds = whole_number(query, "timeoutSeconds") or _DEFAULT_WATCH_SECONDS
        if not self._since:
            for stored in selection.from_store(store):
                self._send("ADDED", stored)
        elif (changes := store.changes_since(selection.kind.resource, self._since)) is None:
            self._lines.append(expiry_line(f"too old resource version: {self._since}"))
            self._ended = True
        else:
            for change in changes:
                self.offer(change)
        self._timer = asyncio.get_running_loop().call_later(seconds, self._time_out)

    def __aiter__(self) -> "_Watch":
        return self

    async def __anext__(self) -> bytes:
        while not self._lines:
            if self._ended:
                raise StopAsyncIteration
            self._arrived.clear()
            await self._arrived.wait()
        return self._lines.popleft()

    def offer(self, change: Change) -> None:
        if self._ended or change.version <= self._since:
            return
        was_in = change.old is not None and self._selection.includes(change.old)
        if change.type != "DELETED" and self._selection.includes(change.new):
            self._send("MODIFIED" if was_in else "ADDED", change.new)
        elif was_in and change.old is not None:
            self._send("DELETED", change.old.with_metadata(resourceVersion=str(change.version)))

    def close(self) -> None:
        self._timer.cancel()
        self._ended = True
        self._arrived.set()

    def _send(self, event_type: str, stored: Stored) -> None:
        obj = present(stored, self._selection.kind, metadata_only=self._metadata_only)
        self._lines.append(event_line(event_type, obj))
        self._arrived.set()

    def _time_out(self) -> None:
        if self._wants_bookmarks and not self._ended:
            kind = self._selection.kind
            metadata = {"resourceVersion": str(self._store.version)}
            self._send("BOOKMARK", Stored(kind, {"kind": kind.kind, "metadata": metadata}))
        self.close()
