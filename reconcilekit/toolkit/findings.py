"""What the end of a run or a step means for its condition."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, Self

import attrs

from reconcilekit.client import ConflictError
from reconcilekit.errors import public_message
from reconcilekit.model import Resource, set_condition
from reconcilekit.model.conditions import CONDITIONS_SET
from reconcilekit.model.merge_patch import Json
from reconcilekit.reconcile.context import CURRENT
from reconcilekit.reconcile.outcome import Result, failures_in, is_terminal, waits_in

ROUTINE_CONFLICTS = 5


@attrs.frozen
class Finding:
    """What a run, or one step of it, has to say in the condition of this `type`."""

    type: str
    status: Literal["True", "False", "Unknown"] | None
    """None is no news, as after a conflict that is still routine: the condition stays as it is."""
    reason: str = "Reconciled"
    message: str = ""
    result: Result | None = attrs.field(default=None, kw_only=True)
    error: Exception | None = attrs.field(default=None, kw_only=True)
    stated: dict[str, Any] | None = attrs.field(default=None, kw_only=True, repr=False)
    """The condition as the reconciler itself set it, if it did."""
    is_kept: bool = attrs.field(default=False, kw_only=True)
    """Whether it only repeats the object's condition, which its step keeps itself: see `keep_condition`."""

    @classmethod
    def of_error(cls, type: str, error: Exception) -> Self:
        """The finding for what a run or a step raised, `NotReady` included."""
        failures, run = failures_in(error), CURRENT.get()
        if not failures:
            first = waits_in(error)[0]
            return cls(type, "False", first.reason, first.message, error=error)
        is_conflict = all(isinstance(each, ConflictError) for each in failures)
        if is_conflict and (run.failures if run else 0) < ROUTINE_CONFLICTS:
            return cls(type, None, error=error)
        reason = "TerminalError" if is_terminal(error) else "ReconcileError"
        return cls(type, "False", reason, public_message(error), error=error)

    def write_to(
        self, conditions: list[Any], /, *, observed_generation: int | None = None, now: datetime | None = None
    ) -> bool:
        """Set the condition in a list, as `set_condition` does, and say whether that changed it."""
        if self.status is None or self.is_kept:
            return False
        return set_condition(
            conditions,
            self.type,
            self.status,
            reason=self.reason,
            message=self.message,
            observed_generation=self.stated.get("observedGeneration") if self.stated else observed_generation,
            now=now,
        )


def sum_up(type: str, findings: Iterable[Finding], /) -> Finding:
    """True only if all are. Otherwise False, with the reason and message of the first that is not."""
    others = [each for each in findings if each.status != "True"]
    if first := next((each for each in others if each.status), None):
        return Finding(type, "False", first.reason, first.message)
    return Finding(type, None if others else "True")


def condition_in(wire: Json, type: str) -> Json | None:
    conditions = (wire.get("status") or {}).get("conditions") or ()
    return next((each for each in conditions if each.get("type") == type), None)


def own_word(
    type: str, obj: Resource, before: Json, stored: Json | None = None, *, was_fresh: bool = False
) -> Json | None:
    """The condition of this type if the reconciler has set it since `obj` was `before`, in `obj` or as `stored`."""
    stated, earlier = CONDITIONS_SET.get() or (), condition_in(before, type)
    if (own := condition_in(obj._wire(), type)) and (
        own != earlier or (not was_fresh and is_fresh(obj, type))
    ):
        return own
    written = condition_in(stored or {}, type)
    if written and written != earlier:
        return written
    return own if own and (type, own.get("status"), own.get("reason")) in stated else None


def is_fresh(obj: Resource, type: str) -> bool:
    """A condition that was built afresh may equal the stored one."""
    conditions = getattr(vars(obj).get("status"), "__dict__", {}).get("conditions") or ()
    return any(getattr(each, "type", None) == type and "status" in each._assigned for each in conditions)


def as_stated(finding: Finding, condition: Json | None) -> Finding:
    """The reconciler's own word stands, except that nothing is True after a failure."""
    if condition is None or (condition.get("status") == "True" and finding.status != "True"):
        return finding
    return attrs.evolve(
        finding,
        status=condition.get("status", "Unknown"),
        reason=condition.get("reason") or finding.reason,
        message=condition.get("message", ""),
        stated=condition,
    )
