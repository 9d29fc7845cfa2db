"""What a condition is to say, and what several say together. Nothing here reads a cluster."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from reconcilekit.model import Resource, set_condition


class Verdict(NamedTuple):
    """A condition without its type and its times."""

    status: bool | None
    """None is Unknown."""
    reason: str
    message: str = ""

    @classmethod
    def of(cls, condition: Any, /, *, good: bool = True, generation: int | None = None) -> "Verdict":
        """Whether all is well, going by a condition of any class. It is Unknown if `condition` is None.

        `good=False` is for a condition that is bad when it is True, such as `DiskPressure`. With `generation`, a
        condition that was observed at another one is Unknown.
        """
        if condition is None:
            return cls(None, "NotReported", "not reported yet")
        status = {"True": good, "False": not good}.get(str(condition.status))
        if generation is not None and (condition.observed_generation or 0) != generation:
            status = None
        return cls(status, condition.reason or str(condition.status), condition.message or "")

    def write_to(self, obj: Resource, type: str, /, now: datetime | None = None) -> bool:
        """Set this as a condition of `obj`, at its generation, and say whether that changed it. It sends nothing."""
        status: bool | Literal["Unknown"] = "Unknown" if self.status is None else self.status
        return set_condition(
            conditions_of(obj),
            type,
            status,
            reason=self.reason,
            message=self.message,
            observed_generation=obj.metadata.generation,
            now=now,
        )


def summarize(verdicts: Iterable[Verdict], /) -> Verdict:
    """The worst of several: the first that is False, or else the first that is Unknown, or else True."""
    unmet = (verdict for verdict in verdicts if not verdict.status)
    return min(unmet, key=lambda verdict: verdict.status is None, default=Verdict(True, "Reconciled"))


def conditions_of(obj: Any) -> list[Any]:
    conditions: list[Any] = obj.status.conditions
    return conditions
