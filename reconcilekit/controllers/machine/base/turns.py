"""Keeps one workload cluster, which may have fallen silent, from taking all of a controller's workers."""

from collections import Counter

from reconcilekit import ObjectKey


class Turns:
    """Lets `most` objects of one cluster be reconciled at once. The others wait in line, and hold no worker."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._holders: dict[ObjectKey, ObjectKey] = {}
        self._taken = Counter[ObjectKey]()
        self._lines: dict[ObjectKey, dict[ObjectKey, None]] = {}

    def take(self, key: ObjectKey, cluster: ObjectKey) -> bool:
        """Whether it is this key's turn. If not, `end` will name the key when it is."""
        if key not in self._holders:
            if self._taken[cluster] < self._most:
                self._holders[key] = cluster
                self._taken[cluster] += 1
            else:
                self._lines.setdefault(cluster, {})[key] = None
        return key in self._holders

    def end(self, key: ObjectKey) -> ObjectKey | None:
        """End the key's turn, if it has one. The turn passes to the key that is returned, which must be queued."""
        if (cluster := self._holders.pop(key, None)) is None:
            return None
        while line := self._lines.get(cluster):
            del line[successor := next(iter(line))]
            if successor not in self._holders:
                self._holders[successor] = cluster
                return successor
        self._lines.pop(cluster, None)
        self._taken[cluster] -= 1
        if not self._taken[cluster]:
            del self._taken[cluster]
        return None
