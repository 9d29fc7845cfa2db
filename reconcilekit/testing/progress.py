"""A count at the cursor of a terminal, for work that takes long enough to be taken for a hang."""

import sys
import time
from collections.abc import Callable
from contextvars import ContextVar

_PATIENCE, _INTERVAL = 2.0, 0.2


def _to_standard_error(text: str) -> None:
    if sys.stderr.isatty():
        print(text, end="", file=sys.stderr, flush=True)


TERMINAL: ContextVar[Callable[[str], None]] = ContextVar("terminal", default=_to_standard_error)
"""The plugin sets this, since pytest captures the standard streams."""


class Progress:
    def __init__(self) -> None:
        self._due = time.monotonic() + _PATIENCE
        self._width = 0

    def show(self, text: str) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _INTERVAL
            self._overwrite(text)

    def clear(self) -> None:
        if self._width:
            self._overwrite("")

    def _overwrite(self, text: str) -> None:
        # The cursor goes back to where it was, since the line also holds pytest's dots.
        self._width = max(self._width, len(text))
        TERMINAL.get()(text.ljust(self._width) + "\b" * self._width)
