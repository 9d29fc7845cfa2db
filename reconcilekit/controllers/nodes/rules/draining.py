"""Which Pods leave a Node next, and how."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from reconcilekit.api.core.v1 import Pod
from reconcilekit.controllers.nodes.rules.pods import is_protected
from reconcilekit.controllers.nodes.rules.taints import disrupted_taint, tolerates
from reconcilekit.toolkit.drain import daemon_set_of, is_finished, is_mirror_pod, is_terminating_for

_CRITICAL = ("system-cluster-critical", "system-node-critical")
_STUCK_AFTER = timedelta(minutes=1)
_SECOND = timedelta(seconds=1)


class DrainStep(NamedTuple):
    awaited: Sequence[Pod]
    evict: Sequence[Pod]
    delete: Sequence[Pod]
    """Whatever their budgets say, since the deadline is near."""
    grace_period: timedelta
    """For those that are deleted."""


def is_awaited(pod: Pod, now: datetime) -> bool:
    return not (
        is_finished(pod)
        or is_mirror_pod(pod)
        or tolerates(pod.spec.tolerations, disrupted_taint())
        or is_terminating_for(pod, _STUCK_AFTER, now=now)
    )


def _group(pod: Pod) -> tuple[bool, bool]:
    """What other Pods rely on goes last."""
    return pod.spec.priority_class_name in _CRITICAL, daemon_set_of(pod) is not None


def _is_out_of_time(pod: Pod, deadline: datetime, now: datetime) -> bool:
    if ends := pod.metadata.deletion_timestamp:
        # A grace of one second cannot be shortened, and whole seconds put the end up to one late.
        return ends > deadline + _SECOND and (pod.metadata.deletion_grace_period_seconds or 0) > 1
    grace = pod.spec.termination_grace_period_seconds
    return now >= deadline - _SECOND * (30 if grace is None else grace)


def next_step(pods: Iterable[Pod], deadline: datetime | None, now: datetime) -> DrainStep:
    awaited = [pod for pod in pods if is_awaited(pod, now)]
    first = min(map(_group, awaited), default=None)
    late = {pod.key: pod for pod in awaited if deadline and _is_out_of_time(pod, deadline, now)}
    evict = [
        pod for pod in awaited if _group(pod) == first and pod.key not in late and not is_protected(pod, now)
    ]
    left = _SECOND * (((deadline or now) - now) // _SECOND)
    return DrainStep(awaited, evict, list(late.values()), max(left, _SECOND))
