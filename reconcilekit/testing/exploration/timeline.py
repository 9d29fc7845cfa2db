"""What happened in one run, in order and in virtual time."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from reconcilekit.reconcile.context import current_reconcile
from reconcilekit.testing.exploration.comparison import DIGESTS
from reconcilekit.testing.exploration.paths import changes_between, dotted, shown
from reconcilekit.testing.memory.store import Stored

_AROUND_A_FAULT = 6
_LONGEST_ERROR = 160
_MOST_FIELDS, _LONGEST_VALUE = 3, 40
_CHANGED_BY_ANY_WRITE = ("resourceVersion", "generation")


class Entry(NamedTuple):
    time: float
    actor: str
    text: str

    def __str__(self) -> str:
        return f"{self.time:9.3f}s  {self.actor:<8}  {self.text}"


class Timeline:
    """Actors are `user`, `operator`, `FAULT`, `ADDED` and `kit`, and for the details `read` and `watch`."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.errors: set[str] = set()
        """The classes of the errors that the operator has logged."""
        self.is_open = True
        self._loop = asyncio.get_running_loop()

    def note(self, actor: str, text: str) -> None:
        if self.is_open:
            during = current_reconcile()
            whose = f"[{during.controller} {during.key}] " if during else ""
            self.entries.append(Entry(self._loop.time(), actor, whose + text))

    def note_error(self, text: str) -> None:
        # What a fault raises is told by the fault's own line.
        if "an injected" not in text:
            self.errors.add(text.partition(":")[0])
            self.note("operator", f"raises {text}".partition("\n")[0][:_LONGEST_ERROR])

    def lines(self) -> tuple[str, ...]:
        return tuple(map(str, self.entries))

    def summary(self, length: int | None = None) -> list[str]:
        """The user's steps, the faults, and the writes near a fault or the end."""
        entries = [entry for entry in self.entries[:length] if entry.actor not in ("read", "watch")]
        marks = [index for index, entry in enumerate(entries) if entry.actor in ("FAULT", "ADDED")] + [
            len(entries)
        ]
        few_steps = sum(entry.actor == "user" for entry in entries) <= 2 * _AROUND_A_FAULT
        lines: list[str] = []
        for index, entry in enumerate(entries):
            if (few_steps and entry.actor == "user") or any(abs(index - m) <= _AROUND_A_FAULT for m in marks):
                lines.append(str(entry))
            elif lines[-1:] != ["      ..."]:
                lines.append("      ...")
        return lines

    @contextmanager
    def taking_logs(self, *, unless: Callable[[], bool]) -> Iterator[None]:
        """Note the errors that the library logs, and keep hundreds of runs out of the test's own log."""
        logger, handler = logging.getLogger("reconcilekit"), _ErrorNotes(self)
        propagated, logger.propagate = logger.propagate, False
        handler.addFilter(lambda record: not unless())
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.propagate = propagated


class _ErrorNotes(logging.Handler):
    def __init__(self, timeline: Timeline) -> None:
        super().__init__(logging.ERROR)
        self._timeline = timeline

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(record.msg, dict) and "error" in record.msg:
            self._timeline.note_error(str(record.msg["error"]))


def effect(old: Stored | None, new: Stored | None) -> str:
    """What a successful write did to an object that existed, as the end of its line."""
    if old is None or new is None:
        return ""
    if old is new:
        return ": no change"
    changes = [
        (path, value)
        for path, _, value in changes_between(old.obj, new.obj)
        if path[-1] not in _CHANGED_BY_ANY_WRITE and path[-1] not in DIGESTS
    ]
    words = [
        dotted(path) + ("" if new.kind.kind == "Secret" else f" = {shown(value, _LONGEST_VALUE)}")
        for path, value in changes[:_MOST_FIELDS]
    ]
    more = [f"and {len(changes) - _MOST_FIELDS} more"] if len(changes) > _MOST_FIELDS else []
    return f": {', '.join(words + more) or 'no change of a value'}"
