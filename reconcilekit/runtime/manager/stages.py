"""Groups of tasks that start together and stop together, which is how a Manager keeps its order."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeAlias, runtime_checkable


@runtime_checkable
class Runnable(Protocol):
    """Something that a Manager runs. If it returns, it is finished; if it raises, the Manager stops."""

    async def run(self) -> object:
        """Work until done or cancelled."""
        ...


RunnableFunction: TypeAlias = Callable[[], Awaitable[object]]


class Stage:
    def __init__(self, name: str, on_failure: Callable[[BaseException], None]) -> None:
        self.name = name
        self.tasks: dict[asyncio.Task[None], None] = {}
        self._on_failure = on_failure
        self._waiting: list[RunnableFunction] = []
        self._context: contextvars.Context | None = None
        self._cancelled = False

    def add(self, run: RunnableFunction) -> None:
        if self._context is None:
            self._waiting.append(run)
            return
        # The Manager's context, and not that of a reconcile which happens to add the runnable.
        task = asyncio.create_task(self._supervise(run), name=self.name, context=self._context.copy())
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)

    def start(self) -> None:
        self._context = contextvars.copy_context()
        while self._waiting:
            self.add(self._waiting.pop(0))

    def cancel(self) -> None:
        # Only once: a second cancellation would interrupt the clean-up that the first began.
        if not self._cancelled:
            self._cancelled = True
            for task in self.tasks:
                task.cancel()

    async def stop(self) -> None:
        self.cancel()
        if self.tasks:
            await asyncio.wait(list(self.tasks))

    async def _supervise(self, run: RunnableFunction) -> None:
        try:
            await run()
        except asyncio.CancelledError as error:
            if not self._cancelled:
                stray = RuntimeError(
                    f"one of the Manager's {self.name} was cancelled, but not by the Manager"
                )
                stray.__cause__ = error
                self._on_failure(stray)
        except (Exception, BaseExceptionGroup) as error:
            self._on_failure(error)
