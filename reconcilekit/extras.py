"""Says which extra to install when an optional dependency is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"No module named {error.name!r}. Install reconcilekit with its `{extra}` extra."
        raise ModuleNotFoundError(message, name=error.name) from None
