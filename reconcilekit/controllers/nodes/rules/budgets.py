"""How many of a pool's nodes its budgets let leave at once."""

import math
import re
from datetime import UTC, datetime
from types import ModuleType
from typing import Literal, TypeAlias

from reconcilekit.controllers.disruption import NodePool
from reconcilekit.controllers.disruption.api import Budget
from reconcilekit.extras import needing_extra
from reconcilekit.model import parse_duration

Reason: TypeAlias = Literal["Empty", "Drifted", "Underutilized"]

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def cron_library() -> ModuleType:
    """Imported late, since a provider that is only used to find drift needs no cron."""
    with needing_extra("nodes"):
        import cronsim
    return cronsim


def _is_active(budget: Budget, now: datetime) -> bool:
    if budget.schedule is None and budget.duration is None:
        return True
    fields = _SHORTHANDS.get(budget.schedule or "", budget.schedule or "").replace("?", "*").split()
    if len(fields) != 5 or budget.duration is None:
        raise ValueError("it needs both a duration and a schedule of five fields")
    # Karpenter's cron takes either kind of day unless one is a bare star, and cronsim takes `*/2` for a star.
    for index, whole in ((2, "1-31"), (4, "0-6")):
        fields[index] = re.sub(r"\*(?=/(?!1\b))", whole, fields[index])
    cron = cron_library()
    try:
        starts = cron.CronSim(" ".join(fields), now.astimezone(UTC) - parse_duration(budget.duration))
    except cron.CronSimError as error:
        raise ValueError(f"the schedule {budget.schedule!r} is not valid: {error}") from None
    start = next(starts, None)
    return start is not None and start <= now


def _size(budget: Budget, nodes: int) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,18})(%?)", budget.nodes)):
        raise ValueError(f"nodes is {budget.nodes!r}, and must be a count or a percentage")
    return -(-int(match[1]) * nodes // 100) if match[2] else int(match[1])


def allowed_by_budgets(pool: NodePool, reason: Reason, nodes: int, now: datetime) -> float:
    """Of a pool with this many initialised nodes. A malformed budget raises `ValueError`."""
    budgets = pool.spec.disruption.budgets
    sizes = [
        _size(budget, nodes)
        for budget in ([Budget()] if budgets is None else budgets)
        if _is_active(budget, now) and (not budget.reasons or reason in budget.reasons)
    ]
    return min(sizes, default=math.inf)
