"""Regular expressions as Go reads them. Python's `re` misreads some, and can take exponential time."""

import functools
from typing import Any

import re2

_QUIET = re2.Options()
_QUIET.log_errors = False


@functools.lru_cache(maxsize=1024)
def go_pattern(source: str) -> Any:
    """A compiled pattern with the methods of `re`'s. Raises `ValueError`."""
    try:
        return re2.compile(source, _QUIET)
    except re2.error:
        raise ValueError(f"{source!r} is not a regular expression") from None
