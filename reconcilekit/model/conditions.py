"""Keeps a list of conditions the way the Kubernetes API conventions ask."""

import re
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Literal, Protocol, TypeVar

from reconcilekit.clock import SystemClock
from reconcilekit.model.condition_types import fitted
from reconcilekit.model.meta import CONDITION_REASON, LONGEST_CONDITION_MESSAGE, Condition


class _AnyCondition(Protocol):
    """`Condition`, or a kind's own type such as `NodeCondition`."""

    @property
    def type(self) -> str | None: ...
    @property
    def status(self) -> str | None: ...


C = TypeVar("C", bound=_AnyCondition)


CONDITIONS_SET: ContextVar[set[tuple[str, str, str]] | None] = ContextVar("conditions_set", default=None)
"""Collects the type, status and reason of each `set_condition`, which may leave no trace in the object."""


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
    conditions: list[C],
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
    too long for the API server is cut. A kind's own condition class gets those fields that it declares.
    """
    check_reason(reason)
    if (stated := CONDITIONS_SET.get()) is not None:
        stated.add((type, str(status), reason))
    message = message.encode(errors="replace")[:LONGEST_CONDITION_MESSAGE].decode(errors="ignore")
    condition: Any = find_condition(conditions, type)
    if condition is None:
        cls: Any = getattr(conditions, "item_class", conditions[0].__class__ if conditions else Condition)
        conditions.append(condition := cls(type=type))
    before = condition._wire()
    stamp = (now or SystemClock().now()).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    wanted = {"status": str(status), "reason": reason, "message": message}
    standard: dict[str, Any] = wanted | {
        "observedGeneration": observed_generation,
        "lastTransitionTime": stamp,
    }
    values = fitted(standard, condition.__class__)
    if before.get("status") == str(status):
        for key in [key for key in values if key.endswith("Time") and before.get(key)]:
            del values[key]
    for declared in condition._fields.values():
        if (key := declared.wire_name) in values:
            setattr(condition, declared.name, declared.read(values[key], ((None, condition._root()), key)))
        elif key in ("message", "observedGeneration") and key in before:
            delattr(condition, declared.name)
    return bool(condition._wire() != before)


def check_reason(reason: str) -> None:
    if not re.fullmatch(CONDITION_REASON, reason):
        raise ValueError(f"{reason!r} cannot be a condition's reason; use one CamelCase word, like NotReady")


def remove_condition(conditions: list[C], type: str, /) -> bool:
    """Remove a condition, and say whether it was there."""
    count = len(conditions)
    conditions[:] = [condition for condition in conditions if condition.type != type]
    return len(conditions) < count
