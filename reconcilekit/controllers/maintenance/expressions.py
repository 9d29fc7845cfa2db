"""The two small languages of the file: chains of checks, and conditions on a Prometheus sample.

Both become a list in postfix order, so neither parsing nor evaluation recurses, and nothing reaches Python.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import attrs

_DEEPEST = 100
_NAME = re.compile(r"[^\W\d]\w*")
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TOKEN = re.compile(rf"{_NAME.pattern}|{_NUMBER.pattern}|&&|\|\||\*\*|[=!<>]=|\S")


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _remainder(left: float, right: float) -> float:
    return math.fmod(left, right) if right and math.isfinite(left) else math.nan


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


class _Operator(NamedTuple):
    precedence: int
    operands: int
    apply: Callable[..., float]


_OPEN = _Operator(0, 0, float)
_PREFIX = {"!": _Operator(7, 1, operator.not_), "-": _Operator(7, 1, operator.neg)}
_LEVELS: list[dict[str, Callable[..., float]]] = [
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {
        "==": operator.eq,
        "!=": operator.ne,
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
    },
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": _remainder},
    {"**": _power},
]
_INFIX = {
    sign: _Operator(precedence, 2, apply)
    for precedence, level in enumerate(_LEVELS, 1)
    for sign, apply in level.items()
}


@attrs.frozen
class Expression:
    """A parsed expression. Parsing raises `ValueError`."""

    text: str
    _steps: tuple[str | float | _Operator, ...] = attrs.field(repr=False)

    @classmethod
    def of_checks(cls, text: str) -> Self:
        """Names, `!`, `&&`, `||` and parentheses."""
        for token in _TOKEN.finditer(text):
            if token[0] not in ("!", "&&", "||", "(", ")") and not _NAME.fullmatch(token[0]):
                raise _unexpected(
                    token, "use only !, &&, ||, parentheses, and names of letters, digits and _"
                )
        return cls(text, _postfix(text, lambda name: name if _NAME.fullmatch(name) else None))

    @classmethod
    def of_value(cls, text: str) -> Self:
        """Arithmetic, comparison and logic over `value`."""
        known: dict[str, str | float] = {"value": "value", "true": 1.0, "false": 0.0}
        return cls(
            text, _postfix(text, lambda word: float(word) if _NUMBER.fullmatch(word) else known.get(word))
        )

    @property
    def names(self) -> list[str]:
        """Each once, in order of appearance."""
        return list(dict.fromkeys(step for step in self._steps if isinstance(step, str)))

    def holds(self, values: Mapping[str, float]) -> bool:
        stack: list[float] = []
        for step in self._steps:
            if isinstance(step, _Operator):
                stack[-step.operands :] = [float(step.apply(*stack[-step.operands :]))]
            else:
                stack.append(float(values[step]) if isinstance(step, str) else step)
        return stack[0] != 0


def _postfix(text: str, operand: Callable[[str], str | float | None]) -> tuple[str | float | _Operator, ...]:
    steps: list[str | float | _Operator] = []
    waiting: list[_Operator] = []
    wants_operand = True

    def release(precedence: int) -> None:
        while waiting and waiting[-1].precedence >= precedence:
            steps.append(waiting.pop())

    for token in _TOKEN.finditer(text):
        word = token[0]
        if wants_operand and (word == "(" or word in _PREFIX):
            waiting.append(_PREFIX.get(word, _OPEN))
            if len(waiting) > _DEEPEST and sum(one.operands < 2 for one in waiting) > _DEEPEST:
                raise ValueError(f"is nested more than {_DEEPEST} deep")
        elif wants_operand:
            if (step := operand(word)) is None:
                raise _unexpected(
                    token, "an operand belongs here: a check's name, or in expr a number or `value`"
                )
            steps.append(step)
            wants_operand = False
        elif word in _INFIX:
            release(_INFIX[word].precedence)
            waiting.append(_INFIX[word])
            wants_operand = True
        elif word == ")":
            release(1)
            if not waiting:
                raise _unexpected(token, "it closes nothing")
            waiting.pop()
        else:
            raise _unexpected(token, "an operator such as && or || belongs here")
    release(1)
    if wants_operand or waiting:
        raise ValueError("ends where an operand belongs" if wants_operand else "has a '(' that is not closed")
    return tuple(steps)


def _unexpected(token: re.Match[str], advice: str) -> ValueError:
    return ValueError(f"unexpected {token[0][:40]!r} at character {token.start() + 1}; {advice}")
