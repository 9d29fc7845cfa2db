"""The taints that this package sets, and the one way in which it changes them."""

from collections.abc import Sequence
from datetime import datetime

import attrs

from reconcilekit import ConflictError, NotFoundError, public_message
from reconcilekit.api.core.v1 import Taint
from reconcilekit.controllers.cluster.api import Cluster
from reconcilekit.controllers.wiring import PackagedController

NO_EXECUTE = "NoExecute"

UNREACHABLE_TAINT_TEMPLATE = Taint(key="cluster.karmada.io/unreachable", effect=NO_EXECUTE)
"""Evicts from a cluster that has been silent for the failover timeout."""
UNREACHABLE_TAINT_TEMPLATE_FOR_SCHED = Taint(key=UNREACHABLE_TAINT_TEMPLATE.key, effect="NoSchedule")
"""Keeps new workloads off a cluster whose `Ready` is `Unknown`."""
NOT_READY_TAINT_TEMPLATE = Taint(key="cluster.karmada.io/not-ready", effect=NO_EXECUTE)
"""Evicts from a cluster whose `Ready` has been `False` for the failover timeout."""
NOT_READY_TAINT_TEMPLATE_FOR_SCHED = Taint(key=NOT_READY_TAINT_TEMPLATE.key, effect="NoSchedule")
"""Keeps new workloads off a cluster whose `Ready` is `False` or absent."""
TERMINATING_TAINT_TEMPLATE = Taint(key="cluster.karmada.io/terminating", effect=NO_EXECUTE)
"""Evicts from a cluster that is being deleted."""


def is_among(taint: Taint, taints: Sequence[Taint]) -> bool:
    return any(other.key == taint.key and other.effect == taint.effect for other in taints)


@attrs.frozen(kw_only=True)
class TaintChange:
    add: Taint | None = None
    remove: tuple[Taint, ...] = ()

    def adds_to(self, taints: Sequence[Taint]) -> Taint | None:
        return None if self.add is None or is_among(self.add, taints) else self.add

    def alters(self, taints: Sequence[Taint]) -> bool:
        return self.adds_to(taints) is not None or any(is_among(taint, taints) for taint in self.remove)

    def applied_to(self, taints: Sequence[Taint], now: datetime) -> list[Taint]:
        result = [taint for taint in taints if not is_among(taint, self.remove)]
        if (new := self.adds_to(result)) is not None:
            result.append(Taint(key=new.key, effect=new.effect, time_added=now))
        return result


def scheduling_taints(ready_status: str | None) -> TaintChange:
    not_ready, unreachable = NOT_READY_TAINT_TEMPLATE_FOR_SCHED, UNREACHABLE_TAINT_TEMPLATE_FOR_SCHED
    match ready_status:
        case "True":
            return TaintChange(remove=(not_ready, unreachable))
        case "False":
            return TaintChange(add=not_ready, remove=(unreachable,))
        case "Unknown":
            return TaintChange(add=unreachable, remove=(not_ready,))
    return TaintChange(add=not_ready)


async def change_taints(controller: PackagedController, cluster: Cluster, change: TaintChange) -> None:
    """Write the change, if it is one, on the very version of the Cluster that it was decided from."""
    if not change.alters(cluster.spec.taints):
        return
    cluster.spec.taints = change.applied_to(cluster.spec.taints, controller.clock.now())
    try:
        await controller.client.patch(cluster, optimistic_lock=True)
    except (ConflictError, NotFoundError):
        raise
    except Exception as error:
        controller.recorder.warning(
            cluster, "TaintClusterFailed", f"Could not change the taints: {public_message(error)}"
        )
        raise
    listed = ", ".join(map(_as_text, cluster.spec.taints)) or "none"
    controller.recorder.normal(cluster, "TaintClusterSucceed", f"The taints are now: {listed}")


def _as_text(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"
