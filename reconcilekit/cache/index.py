"""Finds the keys of the objects that have some value, in time proportional to their number."""

from collections.abc import Callable, Collection, Iterable

from reconcilekit.cache.entry import Entry
from reconcilekit.model import ObjectKey

Indexer = Callable[[Entry], Iterable[str]]


class Index:
    def __init__(self, indexer: Indexer, entries: Iterable[Entry]) -> None:
        self._indexer = indexer
        # Dicts and not sets, so that results come in the same order in every process.
        self._keys: dict[str, dict[ObjectKey, None]] = {}
        self._values: dict[ObjectKey, tuple[str, ...]] = {}
        for entry in entries:
            self.update(entry.key, entry)

    def keys(self, value: str) -> Collection[ObjectKey]:
        return self._keys.get(value, ())

    def empty_twin(self) -> "Index":
        return Index(self._indexer, ())

    def copy_from(self, other: "Index", key: ObjectKey) -> None:
        self._set(key, other._values.get(key, ()))

    def update(self, key: ObjectKey, entry: Entry | None) -> None:
        self._set(key, tuple(dict.fromkeys(self._indexer(entry))) if entry else ())

    def _set(self, key: ObjectKey, new: tuple[str, ...]) -> None:
        if new == self._values.get(key, ()):
            return
        for value in self._values.pop(key, ()):
            del self._keys[value][key]
            if not self._keys[value]:
                del self._keys[value]
        for value in new:
            self._keys.setdefault(value, {})[key] = None
            self._values[key] = new
