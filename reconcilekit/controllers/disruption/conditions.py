"""Status conditions as Karpenter keeps them, with `Ready` derived from the conditions that it depends on."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import ClassVar, Literal, Protocol

from reconcilekit import (
    Clock,
    Condition,
    ObjectMeta,
    SystemClock,
    find_condition,
    is_condition_true,
    remove_condition,
    set_condition,
)
from reconcilekit.toolkit import Verdict, summarize

_READY = "Ready"
_AWAITING_REASON = "AwaitingReconciliation"
_AWAITING_MESSAGE = "object is awaiting reconciliation"
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class _Status(Protocol):
    conditions: list[Condition]


class _Conditioned(Protocol):
    ready_dependents: ClassVar[tuple[str, ...]]

    @property
    def metadata(self) -> ObjectMeta: ...
    @property
    def status(self) -> _Status: ...


def _transition(condition: Condition) -> datetime:
    return condition.last_transition_time or _LONG_AGO


class ConditionSet:
    """Edits an object's conditions in place. Making one adds `Ready` and its dependents, where missing.

    `dependents` are by default the `ready_dependents` of the object's class. Each edit says whether it changed
    anything.
    """

    def __init__(
        self, obj: _Conditioned, /, *, dependents: Sequence[str] | None = None, clock: Clock | None = None
    ) -> None:
        self._obj = obj
        self._dependents = obj.ready_dependents if dependents is None else tuple(dependents)
        self._clock = clock or SystemClock()
        for type in (_READY, *self._dependents):
            if self.get(type) is None:
                self.set_unknown(type)

    def get(self, type: str, /) -> Condition | None:
        """The condition of this type, if there is one."""
        return find_condition(self._obj.status.conditions, type)

    def is_true(self, type: str, /) -> bool:
        """Whether the condition is there and `True`, at any generation."""
        return is_condition_true(self._obj.status.conditions, type)

    def set_true(self, type: str, /, reason: str | None = None, message: str = "") -> bool:
        """Make a condition `True`. The reason is by default its type."""
        return self._set(type, "True", reason or type, message)

    def set_false(self, type: str, /, reason: str, message: str = "") -> bool:
        """Make a condition `False`."""
        return self._set(type, "False", reason, message)

    def set_unknown(
        self, type: str, /, reason: str = _AWAITING_REASON, message: str = _AWAITING_MESSAGE
    ) -> bool:
        """Make a condition `Unknown`."""
        return self._set(type, "Unknown", reason, message)

    def clear(self, type: str, /) -> bool:
        """Remove a condition. `Ready` and its dependents cannot be removed."""
        if self._is_permanent(type):
            raise ValueError(f"{type} cannot be cleared, since readiness needs it; make it Unknown instead")
        removed = remove_condition(self._obj.status.conditions, type)
        if removed:
            self._obj.status.conditions.sort(key=lambda condition: condition.type)
        return removed

    def derive_ready(self) -> bool:
        """Work out `Ready` from its dependents. Every set that changes another condition does this."""
        latest_first = sorted(self._obj.status.conditions, key=_transition, reverse=True)
        unhealthy = {
            f"{one.type}={one.status}": verdict
            for one in latest_first
            if one.type in self._dependents
            and not (verdict := Verdict.of(one, generation=self._obj.metadata.generation)).status
        }
        match summarize(unhealthy.values()).status:
            case True:
                return self.set_true(_READY)
            case False:
                return self.set_false(_READY, "UnhealthyDependents", ", ".join(unhealthy))
        return self.set_unknown(_READY, "ReconcilingDependents", ", ".join(unhealthy))

    def _is_permanent(self, type: str) -> bool:
        return type == _READY or type in self._dependents

    def _set(self, type: str, status: Literal["True", "False", "Unknown"], reason: str, message: str) -> bool:
        metadata, conditions = self._obj.metadata, self._obj.status.conditions
        since_creation = self._is_permanent(type) and self.get(type) is None
        changed = set_condition(
            conditions,
            type,
            status,
            reason=reason,
            message=message,
            observed_generation=metadata.generation,
            now=(metadata.creation_timestamp if since_creation else None) or self._clock.now(),
        )
        if changed:
            conditions.sort(key=lambda one: (one.type == _READY, _transition(one), one.type == type))
            if type != _READY:
                self.derive_ready()
        return changed
