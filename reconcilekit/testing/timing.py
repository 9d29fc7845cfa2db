"""Time that jumps to the next timer whenever the event loop has nothing to do, and a clock that follows it."""

import asyncio
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, cast

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


class VirtualClock:
    """A `Clock` that reads `start` when it is made, and then moves with the running event loop's time."""

    def __init__(self, start: datetime = EPOCH) -> None:
        if start.tzinfo is None:
            raise ValueError("the start of a VirtualClock needs a time zone; add tzinfo=datetime.UTC")
        self._loop = asyncio.get_running_loop()
        self._start, self._origin = start, self._loop.time()

    def now(self) -> datetime:
        """The virtual time."""
        return self._start + timedelta(seconds=self._loop.time() - self._origin)


@contextmanager
def virtual_time() -> Iterator[None]:
    """Run the current event loop on virtual time for the length of the block. Blocks may be nested.

    A thread started through the loop is waited for in real time, but a socket is not: timeouts around real
    network traffic expire at once.
    """
    import looptime  # It loads pytest, if that is installed.

    running = cast(asyncio.BaseEventLoop, asyncio.get_running_loop())
    if getattr(running, "looptime_on", False):
        yield
        return
    # Starting from the present leaves the timers that are already set where they were.
    start = math.ceil(running.time())
    loop = looptime.patch_event_loop(running, _enabled=False)
    with warnings.catch_warnings(action="ignore", category=looptime.TimeWarning):
        loop.setup_looptime(start=start, noop_cycles=0)
    _match_resolution(loop)
    with loop.looptime_enabled():
        yield


def new_virtual_loop() -> asyncio.AbstractEventLoop:
    """An event loop whose time starts at zero, so that even its rounding is the same in every run."""
    import looptime

    loop = looptime.new_event_loop(start=0, noop_cycles=0)
    _match_resolution(loop)
    return loop


async def run_until_blocked() -> None:
    """Let every other task run until all of them wait for something. No time passes."""
    loop: Any = asyncio.get_running_loop()
    # asyncio has no public way to ask. A timer that is due joins the ready queue one turn later, hence two.
    empty_turns = 0
    while empty_turns < 2:
        await asyncio.sleep(0)
        empty_turns = 0 if loop._ready else empty_turns + 1


def _match_resolution(loop: Any) -> None:
    # asyncio runs a timer once time plus this passes it. After some months of virtual time, the usual
    # nanosecond is lost in a float's rounding, and the loop would spin. looptime counts in microseconds.
    loop._clock_resolution = 5e-7
