"""What one rendering may cost. It runs on the event loop, and three nested `range`s would hold that for hours."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import attrs

from reconcilekit import Error

MOST_STEPS = 250_000
LONGEST_TEXT = 2 * 2**20
_CHARACTERS_PER_STEP = 64

_steps_left: ContextVar[list[int]] = ContextVar("steps_left")


class TemplateError(Error, ValueError):
    """A template cannot be read, or fails on its data. The message shows none of that data."""


@contextmanager
def fresh_budget() -> Iterator[None]:
    token = _steps_left.set([MOST_STEPS])
    try:
        yield
    finally:
        _steps_left.reset(token)


def spend(steps: int) -> None:
    left = _steps_left.get()
    left[0] -= max(steps, 0)
    if left[0] < 0:
        raise TemplateError(f"the template takes more than {MOST_STEPS:,} steps")


def check_length(length: int) -> None:
    """A function whose result can be far longer than its arguments calls this before it builds that."""
    if length > LONGEST_TEXT:
        raise TemplateError(f"the template gives more than {LONGEST_TEXT // 2**20} MiB of text")


def spend_on(*values: Any) -> None:
    """Pay for values as if they were written out. A list that holds another twice is small, but costs double."""
    waiting = [values]
    while waiting:
        items, characters = waiting.pop(), 0
        spend(len(items))
        for item in items:
            if isinstance(item, str):
                check_length(len(item))
                characters += len(item)
            elif isinstance(item, dict):
                waiting.append((*item, *item.values()))
            elif isinstance(item, list | tuple):
                waiting.append(tuple(item))
        spend(characters // _CHARACTERS_PER_STEP)


@attrs.frozen
class constant_time:  # noqa: N801
    """Marks a function that does not look through its arguments, so that a loop may call it on a large map."""

    function: Callable[..., Any]

    def __call__(self, *values: Any) -> Any:
        return self.function(*values)
