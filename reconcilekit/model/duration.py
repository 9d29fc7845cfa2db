"""Durations as Go writes them, which is how Kubernetes objects and flags carry them."""

import re
from datetime import timedelta
from fractions import Fraction

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_TERM = re.compile(rf"([0-9]{{1,30}}(?:\.[0-9]{{0,30}})?|\.[0-9]{{1,30}})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_TERM.pattern})++)")


def parse_duration(text: str, /) -> timedelta:
    """Read a duration such as `90s`, `1h30m` or `-1.5h`, to the microsecond. Raises `ValueError`."""
    if not _DURATION.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not a duration; write one like 300ms, 90s or 1h30m")
    nanoseconds = sum(Fraction(term[1]) * _NANOSECONDS[term[2]] for term in _TERM.finditer(text))
    if nanoseconds >= 2**63:
        raise ValueError(f"{text[:40]!r} is longer than the longest duration, about 292 years")
    length = timedelta(microseconds=nanoseconds // 1000)
    return -length if text.startswith("-") else length


def format_duration(duration: timedelta, /) -> str:
    """Write a duration the way Go does: `1h30m0s`, `1.5s`, `250ms`."""
    if duration < timedelta(0):
        return "-" + format_duration(-duration)
    microseconds = duration // timedelta(microseconds=1)
    if 0 < microseconds < 10**3:
        return f"{microseconds}\N{MICRO SIGN}s"
    if 0 < microseconds < 10**6:
        return _decimal(microseconds, places=3) + "ms"
    minutes, rest = divmod(microseconds, 60 * 10**6)
    hours = f"{minutes // 60}h" if minutes >= 60 else ""
    return hours + (f"{minutes % 60}m" if minutes else "") + _decimal(rest, places=6) + "s"


def _decimal(number: int, *, places: int) -> str:
    whole, fraction = divmod(number, 10**places)
    return f"{whole}.{fraction:0{places}}".rstrip("0").rstrip(".")
