"""Which Pods need a place, and which must be left where they are."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from reconcilekit import Selector
from reconcilekit.api.core.v1 import Pod
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.controllers.nodes.keys import DO_NOT_DISRUPT
from reconcilekit.model import parse_duration
from reconcilekit.toolkit.drain import daemon_set_of, is_finished, is_mirror_pod


def scratch(pod: Pod) -> Pod:
    """A copy to read from. What is read of a Pod stays with it, and thousands of them slow each garbage collection."""
    return copy.copy(pod)


def needs_a_place(pod: Pod) -> bool:
    """Whether the Pod, or its successor, would have to run elsewhere if its node went."""
    return not (
        pod.metadata.deletion_timestamp or is_finished(pod) or daemon_set_of(pod) or is_mirror_pod(pod)
    )


def is_pending(pod: Pod) -> bool:
    """Whether kube-scheduler has given up on the Pod, and is not making room for it."""
    return (
        not pod.spec.node_name
        and not pod.status.nominated_node_name
        and any(one.type == "PodScheduled" and one.reason == "Unschedulable" for one in pod.status.conditions)
        and needs_a_place(pod)
    )


def is_protected(pod: Pod, now: datetime) -> bool:
    setting = pod.metadata.annotations.get(DO_NOT_DISRUPT)
    if setting is None or pod.metadata.deletion_timestamp or is_finished(pod):
        return False
    try:
        period = parse_duration(setting)
    except ValueError:
        return setting == "true"
    started = pod.status.start_time
    return period > timedelta(0) and (started is None or now < started + period)


class PodBudgets:
    """What a cluster's PodDisruptionBudgets would say to an eviction."""

    def __init__(self, budgets: Iterable[PodDisruptionBudget]) -> None:
        self._by_namespace: dict[str, list[tuple[Selector, PodDisruptionBudget]]] = {}
        for budget in budgets:
            if budget.spec.selector is not None:
                with suppress(ValueError):  # To the API server, an invalid selector matches no Pod.
                    entry = (Selector.of(budget.spec.selector), budget)
                    self._by_namespace.setdefault(budget.metadata.namespace, []).append(entry)

    def refusing(self, pod: Pod) -> PodDisruptionBudget | None:
        """A budget that would refuse now. The API server evicts no Pod that has two."""
        budgets = self._over(pod)
        return next((one for one in budgets if len(budgets) > 1 or not one.status.disruptions_allowed), None)

    def always_refuse(self, pod: Pod) -> bool:
        budgets = self._over(pod)
        return len(budgets) > 1 or any(
            one.spec.max_unavailable in (0, "0%") or one.spec.min_available == "100%" for one in budgets
        )

    def _over(self, pod: Pod) -> list[PodDisruptionBudget]:
        entries = self._by_namespace.get(pod.metadata.namespace, ())
        budgets = [budget for selector, budget in entries if selector.matches(pod.metadata.labels)]
        if len(budgets) == 1 and budgets[0].spec.unhealthy_pod_eviction_policy == "AlwaysAllow":
            is_ready = any(one.type == "Ready" and one.status == "True" for one in pod.status.conditions)
            return budgets if is_ready else []
        return budgets
