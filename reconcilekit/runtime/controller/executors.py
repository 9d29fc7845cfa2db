"""Keeps track of the threads that a cancelled reconcile leaves behind, as with `asyncio.to_thread`.

asyncio forgets such a thread, which would go on beside the retry, or beside the next leader. It has no hook for
that, so the loop's `run_in_executor` is wrapped while controllers run. Calls outside a reconcile pass through.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from reconcilekit.logs import get_logger
from reconcilekit.reconcile.context import CURRENT, Run

log = get_logger(__name__)


class _Tracking:
    def __init__(self, run_in_executor: Callable[..., asyncio.Future[Any]]) -> None:
        self.wrapped, self.users = run_in_executor, 0

    def __call__(
        self, executor: Executor | None, func: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        run = CURRENT.get()
        if run is None or not isinstance(executor, ThreadPoolExecutor | None):
            return self.wrapped(executor, func, *args)
        is_wanted = True

        def work() -> Any:
            return func(*args) if is_wanted else None

        def note_end(awaited: asyncio.Future[Any]) -> None:
            nonlocal is_wanted
            if awaited.cancelled():
                is_wanted = False
                run.abandoned_threads.append(thread)
                thread.add_done_callback(_log_failure)

        thread = self.wrapped(executor, work)
        awaited = asyncio.shield(thread)
        awaited.add_done_callback(note_end)
        return awaited


def _log_failure(thread: asyncio.Future[Any]) -> None:
    if not thread.cancelled() and isinstance(error := thread.exception(), Exception):
        log.warning("a thread failed after the wait for it was cancelled", exc_info=error)


@contextmanager
def tracking_threads() -> Iterator[None]:
    loop: Any = asyncio.get_running_loop()
    tracking = loop.run_in_executor
    if not isinstance(tracking, _Tracking):
        tracking = loop.run_in_executor = _Tracking(tracking)
    tracking.users += 1
    try:
        yield
    finally:
        tracking.users -= 1
        if not tracking.users and loop.run_in_executor is tracking:
            loop.run_in_executor = tracking.wrapped


async def outwait_threads(run: Run) -> None:
    """A thread cannot be interrupted, so this goes on waiting if it is cancelled."""
    while unfinished := [thread for thread in run.abandoned_threads if not thread.done()]:
        with suppress(asyncio.CancelledError):
            await asyncio.wait(unfinished)
