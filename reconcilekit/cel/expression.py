"""Compiles and evaluates one expression, and tells its own errors from the limits of this evaluator.

The engine, common-expression-language, does no type checking and has no cost limit.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any

import cel

from reconcilekit.cel.functions import FUNCTIONS
from reconcilekit.cel.syntax import for_the_engine

_FAILED_CALL = re.compile(r"Function '\w+' error: (Python function call failed: (?P<type>\w+): )?(?P<why>.*)")


class EvaluationError(Exception):
    """The expression fails on these values, as it would in Kubernetes: a key is missing, or a number is none."""


class UnsupportedError(Exception):
    """The expression is malformed, or needs syntax, a function or an overload that this evaluator lacks."""


class Expression:
    """Get one from `compiled`. `variables` holds the names that it mentions."""

    def __init__(self, source: str) -> None:
        try:
            self._program = cel.compile(for_the_engine(source))
        except ValueError as error:
            raise UnsupportedError(f"it cannot be parsed ({str(error).splitlines()[0]})") from None
        self.variables = frozenset(self._program.variables())
        self._functions = {name: FUNCTIONS[name] for name in self._program.functions() if name in FUNCTIONS}

    def evaluate(self, variables: Mapping[str, Any], /) -> Any:
        """The result, given JSON values, bytes, datetimes, timedeltas or what `optional` returns."""
        used = {name: value for name, value in variables.items() if name in self.variables}
        try:
            return self._program.execute(cel.Context(used, self._functions))
        except KeyError as error:
            raise EvaluationError(f"no such key: {error.args[0]}") from None
        except (IndexError, ArithmeticError) as error:
            raise EvaluationError(str(error)) from None
        except (RuntimeError, TypeError, ValueError) as error:
            why = str(error).partition(". Check ")[0]
            if (call := _FAILED_CALL.match(why)) and call["type"] in (None, "ValueError"):
                raise EvaluationError(call["why"]) from None
            raise UnsupportedError(why) from None


@functools.lru_cache(maxsize=4096)
def compiled(source: str, /) -> Expression:
    """The expression with this text. Raises `UnsupportedError`."""
    return Expression(source)


def optional(value: Any, /) -> object:
    """A value of CEL's optional type, which is empty for None."""
    return cel.OptionalValue.none() if value is None else cel.OptionalValue.of(value)
