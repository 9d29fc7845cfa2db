"""Keeps a key from being woken by this process's own writes, where that would do harm or was not asked for.

An event can come before the reply to the write that caused it, and before the run's outcome is known. It is then
held here, outside the queue, where it would use up the key's timer.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from reconcilekit.cache.entry import Entry
from reconcilekit.client.nesting import decode
from reconcilekit.client.own_writes import Author, OwnWrites, Receipt, explains
from reconcilekit.model import ObjectKey
from reconcilekit.model.merge_patch import Json
from reconcilekit.reconcile.context import Trigger
from reconcilekit.runtime.queue.workqueue import WorkQueue

Standing: TypeAlias = Literal["waiting", "overtaken", "retrying", "failed"] | None
"""How a key's last run ended, if not in success. One that another write overtook may well succeed after it."""


class Change(NamedTuple):
    """A creation or an update, as the watch showed it."""

    trigger: Trigger
    old: Entry | None
    new: Entry
    own_writes: OwnWrites
    only_wakes: bool
    """Whether it passes no predicate or handler of the user's, which might keep notes that a run then reads."""


class Echoes:
    def __init__(
        self,
        controller: str,
        queue: WorkQueue[ObjectKey],
        standing: Callable[[ObjectKey], Standing],
        *,
        wake_on_own_writes: bool,
    ) -> None:
        self._controller, self._queue, self._standing = controller, queue, standing
        self._wake_on_own_writes = wake_on_own_writes
        self._held: dict[ObjectKey, list[tuple[Change, int]]] = {}
        """For each key that is running."""

    def begin_run(self, key: ObjectKey) -> None:
        self._held[key] = []

    def end_run(self, author: Author) -> None:
        key, author.phase = author.key, "ended"
        for change, priority in self._held.pop(key):
            self.offer(key, change, priority)

    def offer(self, key: ObjectKey, change: Change, priority: int, *, may_wait: bool = True) -> None:
        """Queue the key, unless the change is an echo that it should not hear."""
        writes, held = change.own_writes, self._held.get(key)
        receipt = writes.find(change.new.uid, change.new.version)
        place = (change.trigger.gvk, change.new.key)
        is_unanswered = receipt is None and may_wait and writes.is_under_way(place)
        if held is not None and (receipt or is_unanswered):
            held.append((change, priority))
        elif is_unanswered and self._standing(key) == "retrying":
            writes.after_next_reply(place, lambda: self.offer(key, change, priority, may_wait=False))
        elif receipt is None or not self._drops(key, change, receipt):
            self._queue.add(key, priority=priority, cause=change.trigger)

    def _drops(self, key: ObjectKey, change: Change, receipt: Receipt) -> bool:
        author, standing = receipt.author, self._standing(key)
        is_certain = receipt.started_from == (change.old.version if change.old else "")
        if author and author.key == key and author.controller == self._controller:
            if author.is_bookkeeping or (standing is None and not self._wake_on_own_writes):
                return is_certain
            if standing is None:
                # One more run does for all of a run's writes, since it reads them before their events come.
                was_followed, author.phase = author.phase == "followed", "followed"
                is_read = change.only_wakes and receipt.readable_as == change.trigger.gvk
                return was_followed and is_certain and is_read
            return standing in ("overtaken", "retrying", "failed") and (
                is_certain or _is_explained(change, receipt)
            )
        if standing != "retrying" or change.old is None or change.new.key != key:
            return False
        # A new spec from another controller is news, as one from a user is.
        is_report = (author and author.is_bookkeeping) or not _changes_spec(change.old, change.new)
        return bool(is_report) and (is_certain or _is_explained(change, receipt))


def _is_explained(change: Change, receipt: Receipt) -> bool:
    """A write without a lock that changes nothing is answered with the version of somebody else's."""
    if receipt.outline is None:
        return False
    return change.old is None or explains(receipt.outline, _content(change.old), _content(change.new))


def _content(entry: Entry) -> Json:
    wire: Json = decode(entry.json)
    for key in ("resourceVersion", "generation", "managedFields"):
        wire["metadata"].pop(key, None)
    return wire


def _changes_spec(old: Entry, new: Entry) -> bool:
    before, after = _content(old), _content(new)
    before["status"] = after["status"] = None
    deletions = [wire.pop("metadata").get("deletionTimestamp") for wire in (before, after)]
    return before != after or deletions[0] != deletions[1]
