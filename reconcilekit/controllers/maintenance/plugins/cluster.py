"""Checks that weigh one Node against all the others."""

import math
from datetime import datetime, timedelta

import attrs
from semver import Version

from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.maintenance.plugin import CheckResult, Parameters, PluginError
from reconcilekit.controllers.maintenance.state import ENTERING_LABEL, STATE_LABEL, State, data_of

_LOWEST_MAXIMUM = Version(0, 1, 0)


@attrs.frozen
class AnyLabel:
    key: str
    value: str = ""

    async def check(self, p: Parameters) -> CheckResult:
        return CheckResult(await p.fleet.has_label(self.key, self.value or None))


@attrs.frozen
class NodeCount:
    count: int

    async def check(self, p: Parameters) -> CheckResult:
        current = await p.fleet.count()
        return CheckResult(current >= self.count, {"current": current, "expected": self.count})


@attrs.frozen
class MaxMaintenance:
    max: int
    profile: str = ""
    group_by: tuple[str, ...] = ()
    group_label: str = ""
    skip_after: timedelta = timedelta(0)

    async def check(self, p: Parameters) -> CheckResult:
        own = p.node.metadata.labels
        group = {key: own[key] for key in (*self.group_by, self.group_label) if own.get(key)}
        labels = group | {STATE_LABEL: State.IN_MAINTENANCE}
        names = await p.fleet.names(labels=labels, profile=self.profile)
        if self.skip_after:
            now = p.clock.now()
            names = [name for name in names if self._is_recent(await p.client.find(Node, name), now)]
        for name, node in p.fleet._perhaps(labels=labels, profile=self.profile).items():
            if name not in (*names, p.node.metadata.name) and (
                not self.skip_after or self._is_recent(node, p.clock.now())
            ):
                names.append(name)
        for node in await p.fleet._entering(labels=group, profile=self.profile):
            if node.metadata.name not in names and self._is_ahead(node, p):
                names.append(node.metadata.name)
        scope = ",".join(f"{key}={value}" for key, value in group.items()) or "all Nodes"
        return CheckResult(len(names) < self.max, {"maintained": len(names), "max": self.max, "scope": scope})

    def _is_ahead(self, node: Node, p: Parameters) -> bool:
        """Nodes that are entering maintenance are in an order, so that two never wait for each other."""
        since = _entering_since(node)
        if self.skip_after and p.clock.now().timestamp() - since >= self.skip_after.total_seconds():
            return False
        if ENTERING_LABEL not in p.node.metadata.labels:
            return node.metadata.name != p.node.metadata.name
        return (since, node.metadata.name) < (_entering_since(p.node), p.node.metadata.name)

    def _is_recent(self, node: Node | None, now: datetime) -> bool:
        try:
            entries = data_of(node).profiles if node else {}
        except ValueError:
            return True  # Its age is unknown, and skipping it could break the limit.
        relevant = (entry for name, entry in entries.items() if self.profile in ("", name))
        return any(now - entry.transition < self.skip_after for entry in relevant)


@attrs.frozen
class ClusterSemver:
    key: str
    profile_scoped: bool = False

    async def check(self, p: Parameters) -> CheckResult:
        text = p.node.metadata.labels.get(self.key, "")
        if not Version.is_valid(text):
            raise PluginError(f"the label {self.key} must be a version such as 1.2.3, but is {text!r}")
        values = await p.fleet.label_values(self.key, profile=p.profile if self.profile_scoped else "")
        own = Version.parse(text)
        highest = max(
            [_LOWEST_MAXIMUM, *(Version.parse(value) for value in values if Version.is_valid(value))]
        )
        return CheckResult(own < highest, {"own": str(own), "max": str(highest)})


@attrs.frozen
class Affinity:
    """Lets Nodes go last whose Pods prefer operational Nodes, so that those Pods move only once."""

    min_operational: int = 0

    async def check(self, p: Parameters) -> CheckResult:
        if p.state != State.MAINTENANCE_REQUIRED:
            raise PluginError(f"affinity works only in {State.MAINTENANCE_REQUIRED}, not in {p.state}")
        if not await p.fleet._has_pod(p.node.metadata.name, _prefers_operational):
            return CheckResult(True, {"reason": "no Pod here prefers operational Nodes"})
        if self.min_operational > 0:
            operational = await p.fleet.names_in_state(State.OPERATIONAL, profile=p.profile)
            if len(operational) >= self.min_operational:
                return CheckResult(True, {"reason": "enough Nodes are operational"})
        for name in await p.fleet.names_in_state(State.MAINTENANCE_REQUIRED, profile=p.profile):
            if not await p.fleet._has_pod(name, _prefers_operational):
                return CheckResult(False, {"reason": f"{name} has no such Pod, and goes first"})
        return CheckResult(True)


def _entering_since(node: Node) -> float:
    text = node.metadata.labels[ENTERING_LABEL]
    return int(text) if text.isdecimal() else math.inf


def _prefers_operational(pod: Pod) -> bool:
    affinity = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    return affinity is not None and any(
        (test.key, test.operator, test.values) == (STATE_LABEL, "In", [State.OPERATIONAL])
        for term in affinity.preferred_during_scheduling_ignored_during_execution
        for test in term.preference.match_expressions
    )
