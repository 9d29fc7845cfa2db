"""Amounts of CPU, memory and the like: `100m`, `1.5Gi`."""

import functools
import math
import re
from fractions import Fraction

_BINARY = {f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", start=1)}
_DECIMAL = {suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], start=-3)}
_FACTORS = _BINARY | _DECIMAL
_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?:[0-9]{1,64}(?:\.[0-9]{0,64})?|\.[0-9]{1,64}))"
    rf"(?:[eE](?P<exponent>[+-]?[0-9]{{1,3}})|(?P<suffix>{'|'.join(_FACTORS)}))"
)
_FINEST = _DECIMAL["n"]


@functools.total_ordering
class Quantity:
    """An exact amount. It keeps the text it was written as, and compares by value: `1Gi` equals `1024Mi`."""

    __slots__ = ("_text", "_value")

    def __init__(self, amount: str | int | float, /) -> None:
        self._text = str(amount)
        match = _QUANTITY.fullmatch(self._text)
        if not match:
            raise ValueError(f"{self._text[:40]!r} is not a quantity; write one like 100m, 2 or 1.5Gi")
        factor = Fraction(10) ** int(match["exponent"]) if match["exponent"] else _FACTORS[match["suffix"]]
        value = Fraction(match["number"]) * factor
        # Kubernetes rounds away from zero, so that a small request never becomes none.
        self._value = math.ceil(abs(value) / _FINEST) * _FINEST * (-1 if value < 0 else 1)

    @property
    def value(self) -> Fraction:
        """The amount in base units: cores, or bytes."""
        return self._value

    def __add__(self, other: "Quantity") -> "Quantity":
        return self._like(self._value + other._value, other)

    def __sub__(self, other: "Quantity") -> "Quantity":
        return self._like(self._value - other._value, other)

    def __mul__(self, times: int) -> "Quantity":
        return self._like(self._value * times, self)

    __rmul__ = __mul__

    def _like(self, value: Fraction, other: "Quantity") -> "Quantity":
        """`value` with the largest suffix that leaves a whole number, binary if the operands are."""
        binary = (self if self._value else other)._text.endswith("i")
        factors = _BINARY if binary and value % 1024 == 0 else _DECIMAL
        suffix = next(s for s in reversed(factors) if value % factors[s] == 0) if value else ""
        # Not parsed again, since a result may have more digits than a text is allowed.
        result = Quantity(0)
        result._text, result._value = f"{value / _FACTORS[suffix]}{suffix}", value
        return result

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, Quantity) else NotImplemented

    def __lt__(self, other: "Quantity") -> bool:
        return self._value < other._value if isinstance(other, Quantity) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __float__(self) -> float:
        try:
            return float(self._value)
        except OverflowError:
            return math.inf if self._value > 0 else -math.inf

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Quantity({self._text!r})"
