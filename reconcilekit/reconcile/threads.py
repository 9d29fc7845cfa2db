"""The way in for blocking code: it runs in a thread, and calls back into the event loop for the client."""

import asyncio
import contextvars
import functools
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any, ParamSpec, TypeAlias, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_Call: TypeAlias = tuple[Coroutine[Any, Any, Any], Future[Any]]

_ask_loop: contextvars.ContextVar[Callable[[_Call], object]] = contextvars.ContextVar("ask_loop")


class _OwnThread(Executor):
    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        done: Future[T] = Future()
        # A daemon, so that code which never returns cannot keep the process from exiting.
        threading.Thread(target=lambda: done.set_result(function(*args, **kwargs)), daemon=True).start()
        return done


def in_thread(function: Callable[P, T], /) -> Callable[P, Coroutine[Any, Any, T]]:
    """Turn a blocking function or method, such as `reconcile`, into an async one that runs in its own thread.

    A thread cannot be interrupted, so a cancelled call still waits for it: one key is never in two threads.
    From then on `from_thread` raises `asyncio.CancelledError` in it.
    """

    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        loop = asyncio.get_running_loop()
        calls: asyncio.Queue[_Call | None] = asyncio.Queue()
        outcome: Future[T] = Future()

        def work() -> None:
            _ask_loop.set(lambda asked: loop.call_soon_threadsafe(calls.put_nowait, asked))
            try:
                outcome.set_result(function(*args, **kwargs))
            except BaseException as error:
                outcome.set_exception(error)
            loop.call_soon_threadsafe(calls.put_nowait, None)

        # Through the loop, so that one on virtual time knows that it has a thread to wait for.
        loop.run_in_executor(_OwnThread(), contextvars.copy_context().run, work)
        await _serve(calls)
        return outcome.result()

    return call


async def _serve(calls: asyncio.Queue[_Call | None]) -> None:
    """Run the thread's coroutines in the caller's own task, until the thread ends."""
    try:
        while asked := await calls.get():
            coroutine, answer = asked
            try:
                answer.set_result(await coroutine)
            except BaseException as error:
                answer.set_exception(error)
                if isinstance(error, asyncio.CancelledError):
                    raise
    except asyncio.CancelledError:
        # A stop may follow a timeout, and must not take the thread for ended either. Only the closing of the
        # loop, which cancels every task, ends the wait.
        refusing = asyncio.create_task(_refuse(calls))
        while not refusing.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([refusing])
        raise


async def _refuse(calls: asyncio.Queue[_Call | None]) -> None:
    while asked := await calls.get():
        asked[0].close()
        asked[1].set_exception(asyncio.CancelledError())


def from_thread(coroutine: Coroutine[Any, Any, T], /) -> T:
    """Inside an `in_thread` function, wait for a coroutine, as in `from_thread(client.patch(obj))`."""
    ask = _ask_loop.get(None)
    if ask is None:
        coroutine.close()
        raise RuntimeError(
            "from_thread works only inside a function decorated with @in_thread; await it instead"
        )
    answer: Future[T] = Future()
    ask((coroutine, answer))
    return answer.result()
