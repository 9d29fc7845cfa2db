"""Arithmetic, sequences, durations and times. As in Go, whole numbers have 64 bits, and what is no number is 0."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any

from reconcilekit.controllers.gotemplate.budget import spend
from reconcilekit.controllers.gotemplate.functions import Struct, to_text
from reconcilekit.model import parse_duration

_UNITS = {"y": 365 * 86400, "mo": 30 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_LAYOUT = {
    "January": "%B", "Jan": "%b", "Monday": "%A", "Mon": "%a", "MST": "%Z", "2006": "%Y", "Z07:00": "%z", "Z0700": "%z",
    "-07:00": "%z", "-0700": "%z", "01": "%m", "02": "%d", "03": "%I", "04": "%M", "05": "%S", "06": "%y", "15": "%H",
    "_2": "%d", "1": "%m", "2": "%d", "3": "%I", "4": "%M", "5": "%S", "PM": "%p", "%": "%%",
}  # fmt: skip


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _whole(value: Any) -> int:
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(value, str):
            digits = re.sub(r"\.0{1,99}$", "", value)
            value = int(digits, 8 if re.fullmatch(r"[+-]?0[0-7]+", digits) else 0)
        return _wrapped(int(value))
    return 0


def _in_base(base: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        with suppress(ValueError):
            return _wrapped(int(to_text(value), base))
        return 0

    return read


def _real(value: Any) -> float:
    with suppress(ValueError, TypeError):
        return float(value)
    return 0.0


def _over_wholes(combine: Callable[[int, int], int]) -> Callable[..., int]:
    return lambda *values: reduce(lambda a, b: _wrapped(combine(a, b)), map(_whole, values))


def _over_decimals(combine: Callable[[Decimal, Decimal], Decimal]) -> Callable[..., float]:
    """So that 0.1 and 0.2 make 0.3."""
    return lambda *values: float(reduce(combine, (Decimal(repr(_real(value))) for value in values)))


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _round(value: Any, digits: int, threshold: float = 0.5) -> float:
    scale = math.pow(10, digits)
    scaled = _real(value) * scale
    return (math.ceil(scaled) if math.modf(scaled)[0] >= threshold else math.floor(scaled)) / scale


def _steps(start: int, stop: int, step: int) -> list[int]:
    numbers = range(start, stop, step) if step else range(0)
    spend(len(numbers))
    return list(numbers)


def _seq(*bounds: int) -> str:
    start, end = 1 if len(bounds) == 1 else bounds[0], bounds[-1]
    direction = -1 if end < start else 1
    return " ".join(map(str, _steps(start, end + direction, bounds[1] if len(bounds) == 3 else direction)))


def _duration(value: Any) -> str:
    seconds = _whole(value)
    hours, rest = divmod(abs(seconds), 3600)
    minutes = f"{hours}h{rest // 60}m" if hours else f"{rest // 60}m" if rest >= 60 else ""
    return f"{'-' if seconds < 0 else ''}{minutes}{rest % 60}s"


def _largest_unit(value: Any) -> str:
    seconds = abs(parse_duration(value).total_seconds() if isinstance(value, str) else _whole(value) / 1e9)
    return next((f"{seconds // size:.0f}{unit}" for unit, size in _UNITS.items() if seconds > size), "0s")


def _time(moment: datetime) -> Struct:
    fields = {
        name: lambda name=name: getattr(moment, name.lower()) for name in ("Year", "Day", "Hour", "Minute")
    }
    zone = "UTC" if moment.utcoffset() == timedelta(0) else f"{moment:%z}"
    return Struct(
        f"{moment:%Y-%m-%d %H:%M:%S %z} {zone}", {**fields, "Unix": lambda: int(moment.timestamp())}, moment
    )


def _to_date(layout: str, text: str) -> Struct:
    pattern = re.sub("|".join(_LAYOUT), lambda part: _LAYOUT[part[0]], layout[:100])
    try:
        moment = datetime.strptime(text, pattern)  # noqa: DTZ007
    except re.error:
        raise ValueError("the layout names a part twice") from None
    return _time(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    **dict.fromkeys(("int", "int64"), _whole),
    "float64": _real,
    "atoi": _in_base(10),
    "toDecimal": _in_base(8),
    "add": _over_wholes(operator.add),
    "add1": lambda value: _wrapped(_whole(value) + 1),
    "sub": _over_wholes(operator.sub),
    "mul": _over_wholes(operator.mul),
    "div": _over_wholes(_quotient),
    "mod": _over_wholes(lambda a, b: a - b * _quotient(a, b)),
    **dict.fromkeys(("max", "biggest"), _over_wholes(max)),
    "min": _over_wholes(min),
    "addf": _over_decimals(operator.add),
    "add1f": lambda value: _over_decimals(operator.add)(value, 1),
    "subf": _over_decimals(operator.sub),
    "mulf": _over_decimals(operator.mul),
    "divf": _over_decimals(operator.truediv),
    "maxf": _over_decimals(max),
    "minf": _over_decimals(min),
    "floor": lambda value: float(math.floor(_real(value))),
    "ceil": lambda value: float(math.ceil(_real(value))),
    "round": _round,
    "until": lambda count: _steps(0, count, -1 if count < 0 else 1),
    "untilStep": _steps,
    "seq": _seq,
    "duration": _duration,
    "durationRound": _largest_unit,
    **dict.fromkeys(("toDate", "mustToDate"), _to_date),
    **dict.fromkeys(
        ("mustDateModify", "must_date_modify"),
        lambda change, time: _time(time.source + parse_duration(change)),
    ),
    "unixEpoch": lambda time: str(int(time.source.timestamp())),
}
