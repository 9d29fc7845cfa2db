"""Remembers AWS's answers for a while, since every claim of a fleet asks the same questions."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, MutableMapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, Generic, TypeVar

import attrs

from reconcilekit.toolkit import expiring

T = TypeVar("T")


class _Call(Generic[T]):
    """One that is under way. It ends with an answer, with an error, or with neither if it was cancelled."""

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        self.answer: list[T] = []
        self.error: Exception | None = None


class Memo(Generic[T]):
    """Keeps successes in `answers`. Those who miss at the same time share one call, and its error."""

    def __init__(self, answers: MutableMapping[Hashable, T]) -> None:
        self.answers = answers
        self._calls: dict[Hashable, _Call[T]] = {}

    async def get(self, key: Hashable, load: Callable[[], Awaitable[T]]) -> T:
        with suppress(KeyError):
            return self.answers[key]
        while shared := self._calls.get(key):
            await shared.ended.wait()
            if shared.error:
                raise shared.error
            if shared.answer:
                return shared.answer[0]
        call = self._calls[key] = _Call[T]()
        try:
            answer = self.answers[key] = await load()
        except Exception as error:
            call.error = error
            raise
        else:
            call.answer.append(answer)
            return answer
        finally:
            del self._calls[key]
            call.ended.set()


@attrs.frozen
class Memos:
    """Makes memos, of which none keeps an answer for more than `longest`."""

    longest: timedelta | None

    def lasting(self, lifetime: timedelta) -> Memo[Any]:
        return Memo(expiring(min(lifetime, self.longest or lifetime)))
