"""What the controllers of MachineSets and MachineDeployments share: both select, adopt and delete children."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from reconcilekit import (
    Reader,
    Request,
    Resource,
    Selector,
    controller_of,
    is_controlled_by,
    public_message,
    set_controller_reference,
)
from reconcilekit.controllers.machine.api import (
    Cluster,
    ContractReference,
    Machine,
    MachineDeployment,
    MachinePool,
    MachineSet,
)
from reconcilekit.controllers.machine.base.lifecycle import Lifecycle, Scope
from reconcilekit.controllers.machine.rules.contract import Provided

G = TypeVar("G", MachineSet, MachineDeployment)
C = TypeVar("C", Machine, MachineSet)


class GroupLifecycle(Lifecycle[G]):
    async def _selecting(self, child: Resource) -> list[Request]:
        """The groups that could adopt `child`."""
        if controller_of(child):
            return []
        requests = []
        for group in await self.client.list(self._kind, namespace=child.metadata.namespace):
            with suppress(ValueError):
                if (selector := Selector.of(group.spec.selector)) and selector.matches(child.metadata.labels):
                    requests.append(Request(group.key))
        return requests

    async def _adopt(self, group: G, kind: type[C]) -> None:
        selected = await self.client.list(
            kind, namespace=group.metadata.namespace, labels=group.spec.selector
        )
        orphans = [child for child in selected if is_orphan(child)]
        if not orphans or not await self._is_current(group):
            return
        for child in orphans:
            set_controller_reference(child, owner=group)
            with self._recording(group, "Adopt", f"{child.gvk.kind} {child.metadata.name}"):
                await self.client.patch(child, optimistic_lock=True)

    async def _is_current(self, group: G) -> bool:
        """Whether the server has this very spec, and is not deleting it. If not, an event is on its way."""
        live, known = await self.api_reader.find(self._kind, group.key), group.metadata
        if live is None or live.metadata.deletion_timestamp:
            return False
        return (live.metadata.uid, live.metadata.generation) == (known.uid, known.generation)

    async def _templates(self, scope: Scope[G], cluster: Cluster) -> tuple[dict[str, Provided], str]:
        """The templates by their role, which the Cluster now owns, and which are missing."""
        templates, missing = {}, []
        for role, reference in references_of(scope.obj).items():
            if found := await self._providers.find(reference, cluster.metadata.namespace):
                templates[role] = found
                await self._add_owner(found.obj, cluster)
            else:
                missing.append(f"{reference.kind} {reference.name} does not exist")
                scope.requeue(self.timers.external_retry)
        return templates, " and ".join(missing)

    async def _remaining(self, group: G, kind: type[C]) -> list[C]:
        """A deleting group's children. The cache is believed only if all that it calls for is to wait.

        It may lack a child that was just created, or show one that the garbage collector has just set free.
        """
        known = await self.client.list(kind, owner=group)
        if known and all(child.metadata.deletion_timestamp for child in known):
            return known
        return await self.api_reader.list(kind, owner=group)

    async def _delete_children(self, group: G, children: Sequence[C]) -> None:
        for child in children:
            if not child.metadata.deletion_timestamp:
                with self._recording(group, "Delete", f"{child.gvk.kind} {child.metadata.name}"):
                    await self.client.delete(child, missing_ok=True)

    @contextmanager
    def _recording(self, group: G, verb: str, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.recorder.warning(group, f"Failed{verb}", f"{what}: {public_message(error)}")
            raise
        self.recorder.normal(group, f"Successful{verb}", what)


def is_orphan(child: Resource) -> bool:
    return not controller_of(child) and not child.metadata.deletion_timestamp


def references_of(
    obj: Machine | MachineSet | MachineDeployment | MachinePool,
) -> dict[str, ContractReference]:
    spec = obj.spec if isinstance(obj, Machine) else obj.spec.template.spec
    bootstrap = {"bootstrap": spec.bootstrap.config_ref} if spec.bootstrap.config_ref else {}
    return bootstrap | {"infrastructure": spec.infrastructure_ref}


async def selected_children(reader: Reader, group: MachineSet | MachineDeployment, kind: type[C]) -> list[C]:
    """What the group selects and either controls or is about to adopt."""
    selected = await reader.list(kind, namespace=group.metadata.namespace, labels=group.spec.selector)
    return [child for child in selected if is_controlled_by(child, owner=group) or is_orphan(child)]
