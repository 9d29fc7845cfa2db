"""What all steps share: each answers for one condition, and reports there when it fails."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import timedelta

from reconcilekit import Clock, Model, Result, SystemClock
from reconcilekit.controllers.disruption import ConditionSet
from reconcilekit.controllers.nodeclass.api import EC2NodeClass
from reconcilekit.controllers.nodeclass.errors import summary

MINUTE = timedelta(minutes=1)


def set_entries(node_class: EC2NodeClass, field: str, entries: Sequence[Model]) -> None:
    """Replace a list in the status. An empty one is removed."""
    if entries:
        setattr(node_class.status, field, list(entries))
    else:
        delattr(node_class.status, field)


class Step(ABC):
    """One part of reconciling a node class. It edits the object, and writes nothing to Kubernetes."""

    condition: str
    """The type of the condition that it answers for."""
    _dependents: Sequence[str] = EC2NodeClass.ready_dependents
    """The conditions that `Ready` is derived from. The controller gives those of its own steps."""

    def __init__(self, *, clock: Clock | None = None) -> None:
        self.clock = clock or SystemClock()

    async def reconcile(self, node_class: EC2NodeClass, /) -> Result:
        """Update this step's part of the status. If it raises, only its condition may have changed."""
        conditions = ConditionSet(node_class, dependents=self._dependents, clock=self.clock)
        try:
            return await self._resolve(node_class, conditions)
        except Exception as error:
            self._report(error, node_class, conditions)
            raise

    @abstractmethod
    async def _resolve(self, node_class: EC2NodeClass, conditions: ConditionSet) -> Result: ...

    def _report(self, error: Exception, node_class: EC2NodeClass, conditions: ConditionSet) -> None:
        if not self._was_working(node_class, conditions):
            conditions.set_unknown(self.condition, "ReconcileError", summary(error))

    def _was_working(self, node_class: EC2NodeClass, conditions: ConditionSet) -> bool:
        """An outage of AWS must not stop launches from such a class."""
        known, generation = conditions.get(self.condition), node_class.metadata.generation
        return known is not None and known.status == "True" and known.observed_generation == generation
