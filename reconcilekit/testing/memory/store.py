"""The in-memory server's etcd: objects under one counter of versions, and a short history of their changes.

Stored objects are never changed in place, so versions can share their parts. No write looks at other objects.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

import attrs

from reconcilekit.model import Json
from reconcilekit.testing.memory.kinds import ServedKind
from reconcilekit.testing.memory.ownership import Owners
from reconcilekit.testing.memory.schema import encode

_HISTORY_LENGTH = 1000


@attrs.frozen(slots=False, eq=False)
class Stored:
    """One version of an object. `obj` lacks `managedFields`, which `owners` stands for."""

    kind: ServedKind
    obj: Json
    owners: Owners = ()

    @property
    def metadata(self) -> Json:
        metadata: Json = self.obj["metadata"]
        return metadata

    @property
    def name(self) -> str:
        return str(self.metadata["name"])

    @property
    def namespace(self) -> str:
        return str(self.metadata.get("namespace", ""))

    @property
    def uid(self) -> str:
        return str(self.metadata["uid"])

    @property
    def deleting(self) -> bool:
        return "deletionTimestamp" in self.metadata

    @cached_property
    def encoded(self) -> bytes:
        return encode(self.as_version(self.kind))

    def as_version(self, kind: ServedKind) -> Json:
        """The whole object, as a client of that version sees it."""
        managed = {"managedFields": [owner.entry for owner in self.owners]} if self.owners else {}
        return {**self.obj, "apiVersion": kind.api_version, "metadata": {**self.metadata, **managed}}

    def with_metadata(self, **changes: object) -> "Stored":
        """A copy with these metadata fields set, or removed if they are None or empty lists."""
        metadata = {k: v for k, v in {**self.metadata, **changes}.items() if v is not None and v != []}
        return Stored(self.kind, {**self.obj, "metadata": metadata}, self.owners)


@attrs.frozen
class Change:
    """A committed write. For a deletion, `new` is the last state under the deletion's version."""

    type: Literal["ADDED", "MODIFIED", "DELETED"]
    version: int
    new: Stored
    old: Stored | None


class Store:
    def __init__(self) -> None:
        self.version = 1
        self.peak_size = self._size = 0
        self.listeners: list[Callable[[Change], None]] = []
        self._objects: defaultdict[str, dict[str, dict[str, Stored]]] = defaultdict(dict)
        self._history: defaultdict[str, deque[Change]] = defaultdict(deque)
        self._forgotten: Counter[str] = Counter()

    def get(self, resource: str, namespace: str, name: str) -> Stored | None:
        return self._objects[resource].get(namespace, {}).get(name)

    def of(self, resource: str, namespace: str = "") -> list[Stored]:
        """The objects in a namespace or, without one, in all, in the order of their creation in each."""
        namespaces = self._objects[resource]
        groups = [namespaces.get(namespace, {})] if namespace else namespaces.values()
        return [stored for group in groups for stored in group.values()]

    def everything(self, namespace: str = "") -> Iterator[Stored]:
        for resource in list(self._objects):
            yield from self.of(resource, namespace)

    def put(self, stored: Stored) -> Stored:
        new = self._at_next_version(stored)
        group = self._objects[new.kind.resource].setdefault(new.namespace, {})
        old, group[new.name] = group.get(new.name), new
        self._size += old is None
        self.peak_size = max(self.peak_size, self._size)
        self._publish(Change("MODIFIED" if old else "ADDED", self.version, new, old))
        return new

    def remove(self, stored: Stored) -> Stored:
        old = self._objects[stored.kind.resource][stored.namespace].pop(stored.name)
        last = self._at_next_version(old)
        self._size -= 1
        self._publish(Change("DELETED", self.version, last, old))
        return last

    def changes_since(self, resource: str, version: int) -> list[Change] | None:
        """The changes after a version, or None if some of them are forgotten."""
        if version < self._forgotten[resource]:
            return None
        return [change for change in self._history[resource] if change.version > version]

    def _at_next_version(self, stored: Stored) -> Stored:
        self.version += 1
        return stored.with_metadata(resourceVersion=str(self.version))

    def _publish(self, change: Change) -> None:
        resource = change.new.kind.resource
        history = self._history[resource]
        history.append(change)
        if len(history) > _HISTORY_LENGTH:
            self._forgotten[resource] = history.popleft().version
        for listener in self.listeners:
            listener(change)
