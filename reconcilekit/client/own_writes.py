"""A record of this process's latest writes, by which an event can be told to be only the echo of one."""

from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, TypeAlias

import msgspec

from reconcilekit.model import GroupVersionKind, ObjectKey
from reconcilekit.model.merge_patch import Json

# If a watch lags by more, an echo costs a needless run.
_MOST_OBJECTS, _MOST_VERSIONS = 1024, 8

_Place: TypeAlias = tuple[GroupVersionKind, ObjectKey]


class Author(msgspec.Struct, gc=False):
    """The reconcile that a write is made in."""

    controller: str
    key: ObjectKey
    is_bookkeeping: bool = False
    """Whether the library writes, as for a finalizer or a condition, and not the reconciler."""
    phase: Literal["running", "ended", "followed"] = "running"
    """It is followed once its key has been queued again, for a run that will read all that it wrote."""


AUTHOR: ContextVar[Author | None] = ContextVar("author", default=None)


class Receipt(msgspec.Struct, frozen=True, gc=False):
    author: Author | None
    started_from: str | None
    """The version that the write demanded; empty for a creation; None if it would have taken any."""
    outline: Json | None
    """For one that would have taken any, the keys that it sent, without their values."""
    readable_as: GroupVersionKind | None
    """The kind whose cache showed the write before its run ended."""


class OwnWrites:
    def __init__(self) -> None:
        self._receipts: OrderedDict[str, dict[str, Receipt]] = OrderedDict()
        """By UID, and then by the version that each write made."""
        self._under_way: dict[_Place, int] = {}
        self._waiting: dict[_Place, list[Callable[[], None]]] = {}

    def begin(self, place: _Place) -> None:
        self._under_way[place] = self._under_way.get(place, 0) + 1

    def end(self, place: _Place, method: str, body: Any, reply: Json | None) -> None:
        if reply and (metadata := reply.get("metadata")) and (version := metadata.get("resourceVersion")):
            lock = (body.get("metadata") or {}).get("resourceVersion") if isinstance(body, dict) else None
            if method == "POST":
                lock = ""
            if lock != version:
                outline = _outline(body) if lock is None else None
                author, gvk = AUTHOR.get(), place[0]
                is_shown = author and author.phase == "running" and reply.get("kind") == gvk.kind
                receipt = Receipt(author, lock, outline, gvk if is_shown else None)
                self._keep(metadata.get("uid", ""), version, receipt)
        if others := self._under_way.pop(place) - 1:
            self._under_way[place] = others
        for resume in self._waiting.pop(place, ()):
            resume()

    def find(self, uid: str, version: str) -> Receipt | None:
        receipts = self._receipts.get(uid)
        return receipts.get(version) if receipts else None

    def forget(self, uid: str) -> None:
        self._receipts.pop(uid, None)

    def _keep(self, uid: str, version: str, receipt: Receipt) -> None:
        receipts = self._receipts[uid] = self._receipts.pop(uid, {})
        receipts[version] = receipt
        if len(receipts) > _MOST_VERSIONS:
            del receipts[next(iter(receipts))]
        if len(self._receipts) > _MOST_OBJECTS:
            self._receipts.popitem(last=False)

    def is_under_way(self, place: _Place) -> bool:
        return place in self._under_way

    def after_next_reply(self, place: _Place, resume: Callable[[], None]) -> None:
        self._waiting.setdefault(place, []).append(resume)


def _outline(body: Any) -> Json:
    if isinstance(body, dict):
        return {
            key: _outline(value) if isinstance(value, dict) and value else None for key, value in body.items()
        }
    outline: Json = {}
    for operation in body:  # A JSON Patch.
        *parents, last = [part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")]
        level: Json | None = outline
        for key in parents[1:]:
            level = None if level is None else level.setdefault(key, {})
        if level is not None and operation["op"] != "test":
            level[last] = None
    return outline


def explains(outline: Json | None, old: Any, new: Any) -> bool:
    """Whether `old` and `new` differ only where a write with this outline sent something."""
    if outline is None or old == new or isinstance(old, list) or isinstance(new, list):
        return True
    if not isinstance(old or {}, dict) or not isinstance(new or {}, dict):
        return False
    old, new = old or {}, new or {}
    changed = (key for key in old | new if old.get(key) != new.get(key))
    return all(key in outline and explains(outline[key], old.get(key), new.get(key)) for key in changed)
