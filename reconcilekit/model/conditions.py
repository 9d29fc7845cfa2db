"""Keeps a list of conditions the way the Kubernetes API conventions ask."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, Protocol, TypeVar

from reconcilekit.clock import SystemClock
from reconcilekit.model.meta import CONDITION_REASON, LONGEST_CONDITION_MESSAGE, Condition

__all__ = ["find_condition", "is_condition_false", "is_condition_true", "remove_condition", "set_condition"]


class _AnyCondition(Protocol):
    """`Condition`, or a kind's own type such as `NodeCondition`."""

    @property
    def type(self) -> str: ...
    @property
    def status(self) -> str: ...


C = TypeVar("C", bound=_AnyCondition)


def find_condition(conditions: Iterable[C], type: str, /) -> C | None:
    """The condition of this type, if there is one."""
    return next((condition for condition in conditions if condition.type == type), None)


def is_condition_true(conditions: Iterable[_AnyCondition], type: str, /) -> bool:
    """Whether the condition is there and `True`."""
    return any(condition.type == type and condition.status == "True" for condition in conditions)


def is_condition_false(conditions: Iterable[_AnyCondition], type: str, /) -> bool:
    """Whether the condition is there and `False`. An absent one is neither true nor false."""
    return any(condition.type == type and condition.status == "False" for condition in conditions)


def set_condition(
    conditions: list[Condition],
    type: str,
    status: bool | Literal["True", "False", "Unknown"],
    /,
    *,
    reason: str,
    message: str = "",
    observed_generation: int | None = None,
    now: datetime | None = None,
) -> bool:
    """Add or overwrite a condition, and say whether anything changed.

    Its transition time moves to `now` (the system's time by default) only when its status changes. A message
    too long for the API server is cut.
    """
    if not re.fullmatch(CONDITION_REASON, reason):
        raise ValueError(f"{reason!r} cannot be a condition's reason; use one CamelCase word, like NotReady")
    message = message.encode(errors="replace")[:LONGEST_CONDITION_MESSAGE].decode(errors="ignore")
    condition = find_condition(conditions, type)
    if condition is None:
        conditions.append(condition := Condition(type=type, status=""))
    before = condition._wire()
    if condition.status != str(status) or condition.last_transition_time is None:
        condition.status = str(status)
        condition.last_transition_time = (now or SystemClock().now()).astimezone(UTC).replace(microsecond=0)
    condition.reason, condition.message = reason, message
    condition.observed_generation = observed_generation
    return condition._wire() != before


def remove_condition(conditions: list[C], type: str, /) -> bool:
    """Remove a condition, and say whether it was there."""
    count = len(conditions)
    conditions[:] = [condition for condition in conditions if condition.type != type]
    return len(conditions) < count
