"""How long a binding may stay on a tainted cluster."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from reconcilekit.api.core.v1 import Taint, Toleration
from reconcilekit.controllers.cluster.taints import NO_EXECUTE

# People write the largest int64 for "for ever", which no timedelta can hold. This is some 30,000 years.
_LONGEST_SECONDS = 10**12


def time_until_eviction(
    taints: Sequence[Taint], tolerations: Sequence[Toleration], now: datetime, /
) -> timedelta | None:
    """Zero if eviction is due, and None if it never will be. Only `NoExecute` taints count.

    A taint without `time_added` counts as added now.
    """
    evicting = [taint for taint in taints if taint.effect == NO_EXECUTE]
    remaining = []
    for taint in evicting:
        taken = next((toleration for toleration in tolerations if _matches(toleration, taint)), None)
        if taken is None:
            return timedelta(0)
        if (seconds := taken.toleration_seconds) is None:
            continue
        if seconds <= 0:
            return timedelta(0)
        oldest = min(other.time_added or now for other in evicting if _matches(taken, other))
        remaining.append(timedelta(seconds=min(seconds, _LONGEST_SECONDS)) - (now - oldest))
    return max(min(remaining), timedelta(0)) if remaining else None


def _matches(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in (None, "", taint.effect) or toleration.key not in (None, "", taint.key):
        return False
    if toleration.operator in (None, "", "Equal"):
        return (toleration.value or "") == (taint.value or "")
    return toleration.operator == "Exists"
