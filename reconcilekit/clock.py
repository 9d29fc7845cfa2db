"""The wall clock, as something that a test can replace.

Delays and deadlines never use it: they follow the event loop's monotonic time.
"""

from datetime import UTC, datetime
from typing import Protocol

__all__ = ["Clock", "SystemClock"]


class Clock(Protocol):
    """Tells the time that is written into objects and compared with their timestamps."""

    def now(self) -> datetime:
        """The current time, with a time zone."""
        ...


class SystemClock(Clock):
    """The machine's clock, in UTC."""

    def now(self) -> datetime:
        return datetime.now(UTC)
