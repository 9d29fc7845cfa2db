"""Checks and triggers that need only the Node itself."""

from collections.abc import Mapping, Sequence
from typing import Self

import attrs

from reconcilekit import Condition, add_finalizer, remove_finalizer
from reconcilekit.api.core.v1 import NodeCondition
from reconcilekit.controllers.maintenance.options import Options
from reconcilekit.controllers.maintenance.plugin import CheckResult, Parameters


@attrs.frozen
class HasLabel:
    key: str
    value: str = ""

    async def check(self, p: Parameters) -> CheckResult:
        return self._find(p.node.metadata.labels)

    def _find(self, entries: Mapping[str, str]) -> CheckResult:
        return CheckResult(self.key in entries and self.value in ("", entries[self.key]))


@attrs.frozen
class HasAnnotation(HasLabel):
    async def check(self, p: Parameters) -> CheckResult:
        return self._find(p.node.metadata.annotations)


@attrs.frozen
class HasCondition:
    type: str
    status: str

    @classmethod
    def from_options(cls, options: Options) -> Self:
        check = options.decode(cls)
        if check.status.lower() not in ("true", "false", "unknown"):
            options.warn(
                "status", "is none of True, False and Unknown, which are all that a condition should have"
            )
        return check

    async def check(self, p: Parameters) -> CheckResult:
        return self._find(p.node.status.conditions)

    def _find(self, conditions: Sequence[NodeCondition | Condition]) -> CheckResult:
        current = next((one.status for one in conditions if one.type == self.type), "")
        return CheckResult(
            current.lower() == self.status.lower(), {"current": current, "expected": self.status}
        )


@attrs.frozen
class AlterLabel:
    key: str
    value: str = ""
    remove: bool = False

    async def trigger(self, p: Parameters) -> None:
        self._alter(p.node.metadata.labels)

    def _alter(self, entries: dict[str, str]) -> None:
        if self.remove:
            entries.pop(self.key, None)
        else:
            entries[self.key] = self.value


@attrs.frozen
class AlterAnnotation(AlterLabel):
    async def trigger(self, p: Parameters) -> None:
        self._alter(p.node.metadata.annotations)


@attrs.frozen
class AlterFinalizer:
    key: str
    remove: bool = False

    async def trigger(self, p: Parameters) -> None:
        (remove_finalizer if self.remove else add_finalizer)(p.node, self.key)
