"""The objects of one watch, as handlers see them and as readers see them.

Handlers see only what the watch has delivered. Readers also see this process's own writes, which lie over the
watch's state until it has caught up with them.
"""

import heapq
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

from reconcilekit.cache.entry import Entry
from reconcilekit.cache.index import Index, Indexer
from reconcilekit.client.writes import Write
from reconcilekit.model import ObjectKey

_SPARE_TOMBSTONES = 1024
_MOST_OPTIONAL_INDEXES = 32


class _Written(NamedTuple):
    """An own write. It has no entry if it took the object out of the watch's selectors, or deleted it."""

    version: int
    entry: Entry | None


class Store:
    def __init__(self) -> None:
        self.watched: dict[ObjectKey, Entry] = {}
        self.version = ""
        """How far the watch has come."""
        self.orders_versions = True
        """False while resourceVersions are no integers, or have gone backwards: own writes cannot be placed."""
        self._reached = 0
        self._written: dict[ObjectKey, _Written] = {}
        self._written_by_version: list[tuple[int, ObjectKey]] = []
        # A deletion may answer without a version, so it is remembered by UID, until the next list.
        self._tombstones: dict[str, ObjectKey] = {}
        self._tombstone_limit = 2 * _SPARE_TOMBSTONES
        self._indexes: dict[Hashable, Index] = {}

    def get(self, key: ObjectKey) -> Entry | None:
        written = self._written.get(key)
        entry = written.entry if written else self.watched.get(key)
        return None if entry is None or entry.uid in self._tombstones else entry

    def entries(self) -> Iterator[Entry]:
        return filter(None, map(self.get, self.watched | self._written))

    def lookup(self, name: Hashable, indexer: Indexer, value: str) -> Collection[ObjectKey]:
        return self.index(name, indexer).keys(value)

    def has_room_for(self, name: Hashable) -> bool:
        """Whether to use an index that a scan can stand in for. Each one slows every event, for good."""
        return name in self._indexes or len(self._indexes) < _MOST_OPTIONAL_INDEXES

    def index(self, name: Hashable, indexer: Indexer) -> Index:
        """The index of this name, which is built on first use and kept up from then on."""
        if name not in self._indexes:
            self._indexes[name] = Index(indexer, self.entries())
        return self._indexes[name]

    def put(self, entry: Entry) -> Entry | None:
        """Take in an object from the watch, and return what it replaces."""
        old = self.watched.get(entry.key)
        self.watched[entry.key] = entry
        self._reindex(entry.key)
        self.advance(entry.version)
        return old

    def remove(self, entry: Entry) -> Entry | None:
        """Take in a deletion from the watch, and return what it removes."""
        old = self.watched.pop(entry.key, None)
        self._reindex(entry.key)
        self.advance(entry.version)
        return old

    def begin_load(self) -> "Load":
        return Load(self)

    def replace(self, load: "Load", version: str) -> None:
        """Take in a whole list at once."""
        self.watched, self.orders_versions = load.entries, True
        # An index that was first used during the load is built again when it is next used.
        self._indexes = load.indexes
        # A consistent list shows every write from before it, even on a server that was restored from a backup.
        for key, written in load.earlier_writes.items():
            if self._written.get(key) is written:
                del self._written[key]
        for uid in load.earlier_deletions:
            self._tombstones.pop(uid, None)
        self.advance(version)
        for key in (*self._written, *self._tombstones.values()):
            self._reindex(key)

    def advance(self, version: str) -> None:
        """The watch has delivered everything up to `version`, so own writes up to there are no news."""
        self.version = version
        self._reached = self._number(version)
        while self._written_by_version and self._written_by_version[0][0] <= self._reached:
            _, key = heapq.heappop(self._written_by_version)
            if key in self._written and self._written[key].version <= self._reached:
                del self._written[key]
                self._reindex(key)

    def is_behind(self, version: str) -> bool:
        return self._number(version) > self._reached

    def is_ahead_of(self, version: str) -> bool:
        return self._number(version) < self._reached and self.orders_versions

    def has_missed(self, write: Write) -> bool:
        """Whether the watch is past the version of an own write, and yet shows the object as it was before."""
        if not self.orders_versions or write.uid in self._tombstones:
            return False
        entry = self.watched.get(write.key)
        if entry is None:
            # Somebody may have deleted it at once, so this can cost a needless list.
            return write.before is None and write.version != self.version
        return self._number(entry.version) < self._number(write.version)

    def record_write(self, key: ObjectKey, version: str, entry: Entry | None) -> None:
        number, known = self._number(version), self._written.get(key)
        # Replies to concurrent writes may arrive in any order, and after the watch has told of them.
        if number > self._reached and (known is None or number >= known.version):
            self._written[key] = _Written(number, entry)
            heapq.heappush(self._written_by_version, (number, key))
            self._reindex(key)

    def record_deletion(self, key: ObjectKey, uid: str, version: str) -> None:
        """`version` is one that the object has had, which makes all that the key held before it history too."""
        if version:
            self.record_write(key, version, None)
        if uid:
            self._tombstones[uid] = key
            self._reindex(key)
        if len(self._tombstones) > self._tombstone_limit:
            self._drop_old_tombstones()

    def _drop_old_tombstones(self) -> None:
        """Keep those that hide something, and the latest others: the watch may yet bring their objects."""
        for uid, key in list(self._tombstones.items())[:-_SPARE_TOMBSTONES]:
            watched = self.watched.get(key)
            if key not in self._written and not (watched and watched.uid == uid):
                del self._tombstones[uid]
        self._tombstone_limit = 2 * len(self._tombstones)

    def _number(self, version: str) -> int:
        if version.isascii() and version.isdigit():
            return int(version)
        self.orders_versions = False
        return 0

    def _reindex(self, key: ObjectKey) -> None:
        for index in self._indexes.values():
            index.update(key, self.get(key))


class Load:
    """A store's next state and its indexes, built as the pages arrive, so that the swap itself takes no time."""

    def __init__(self, store: Store) -> None:
        self.entries: dict[ObjectKey, Entry] = {}
        self.indexes = {name: index.empty_twin() for name, index in store._indexes.items()}
        self.earlier_writes, self.earlier_deletions = dict(store._written), list(store._tombstones)
        self._store = store

    def add(self, entry: Entry) -> None:
        self.entries[entry.key] = entry
        for name, index in self.indexes.items():
            if self._store.get(entry.key) is entry:
                index.copy_from(self._store._indexes[name], entry.key)
            else:
                index.update(entry.key, entry)
