"""Says, once each, what the writes of a program that stores nothing would have changed."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from cachetools import LRUCache

from reconcilekit.logs import get_logger
from reconcilekit.model.merge_patch import Json, same_json

log = get_logger(__name__)

_CHANGED_BY_ANY_WRITE = ("metadata.resourceVersion", "metadata.managedFields", "metadata.generation")
# Other text, such as a Secret's data or a container's environment, may be a password.
_SAFE_TO_SHOW = ("status.conditions", "status.phase", "metadata.labels", "metadata.finalizers", "spec.taints")
_MOST_CHANGES = 20


class DryRunLog:
    def __init__(self) -> None:
        self._said: LRUCache[int, None] = LRUCache(maxsize=100_000)

    def note(self, verb: str, what: str, before: Json | None = None, after: Json | None = None) -> None:
        changes = {} if before is None else dict(_changes(before, after, ""))
        # By the paths alone, since a time or a count is new in each run.
        digest = hash((verb, what, *changes))
        if (changes or before is None) and digest not in self._said:
            self._said[digest] = None
            shown = [f"{path}: {_shown(path, value)}" for path, value in changes.items()]
            more = [f"and {len(shown) - _MOST_CHANGES} more"] if len(shown) > _MOST_CHANGES else []
            log.info(
                f"dry run: would {verb}",
                object=what,
                **({"changes": shown[:_MOST_CHANGES] + more} if shown else {}),
            )


def _changes(old: Any, new: Any, path: str) -> Iterator[tuple[str, Any]]:
    if same_json(old, new) or path in _CHANGED_BY_ANY_WRITE:
        return
    if new and isinstance(new, dict):
        old = old if isinstance(old, dict) else {}
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif new and isinstance(new, list):
        old = old if isinstance(old, list) else []
        for index, (before, after) in enumerate(zip_longest(old, new)):
            yield from _changes(before, after, f"{path}[{index}]")
    else:
        yield path, new


def _shown(path: str, value: Any) -> str:
    if value is None:
        return "removed"
    return repr(value)[:120] if not isinstance(value, str) or path.startswith(_SAFE_TO_SHOW) else "changed"
