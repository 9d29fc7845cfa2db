"""What happened in one run, in order and in virtual time."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_AROUND_A_FAULT = 6
_LONGEST_ERROR = 160


class Entry(NamedTuple):
    time: float
    actor: str
    text: str

    def __str__(self) -> str:
        return f"{self.time:9.3f}s  {self.actor:<8}  {self.text}"


class Timeline:
    """Actors are `user`, `operator`, `FAULT` and `kit`, and for the details `read` and `watch`."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.is_open = True
        self._loop = asyncio.get_running_loop()

    def note(self, actor: str, text: str) -> None:
        if self.is_open:
            self.entries.append(Entry(self._loop.time(), actor, text))

    def summary(self) -> list[str]:
        """The user's steps, the faults, and the writes near a fault or the end."""
        entries = [entry for entry in self.entries if entry.actor not in ("read", "watch")]
        marks = [index for index, entry in enumerate(entries) if entry.actor == "FAULT"] + [len(entries)]
        few_steps = sum(entry.actor == "user" for entry in entries) <= 2 * _AROUND_A_FAULT
        lines: list[str] = []
        for index, entry in enumerate(entries):
            if (few_steps and entry.actor == "user") or any(abs(index - m) <= _AROUND_A_FAULT for m in marks):
                lines.append(str(entry))
            elif lines[-1:] != ["      ..."]:
                lines.append("      ...")
        return lines

    @contextmanager
    def taking_logs(self) -> Iterator[None]:
        """Note the errors that the library logs, and keep hundreds of runs out of the test's own log."""
        logger, handler = logging.getLogger("reconcilekit"), _ErrorNotes(self)
        propagated, logger.propagate = logger.propagate, False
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
            self._timeline.note(
                "operator", f"raises {record.msg['error']}".partition("\n")[0][:_LONGEST_ERROR]
            )
