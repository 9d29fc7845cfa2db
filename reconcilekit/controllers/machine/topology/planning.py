"""Works out and checks all that a topology calls for. It writes nothing."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from random import Random

import attrs

from reconcilekit import Client, InvalidError, NotFoundError, Reader, Resource, Unstructured
from reconcilekit.controllers.machine.api import (
    Cluster,
    MachineDeployment,
    MachineHealthCheck,
    MachinePool,
    keys,
)
from reconcilekit.controllers.machine.providers.reader import ProviderObjects
from reconcilekit.controllers.machine.rules.admission import blocking_errors
from reconcilekit.controllers.machine.topology.desired import Design
from reconcilekit.controllers.machine.topology.patches import PatchGenerator, patched
from reconcilekit.controllers.machine.topology.reading import Survey, require_owned
from reconcilekit.controllers.machine.topology.state import (
    CONTROL_PLANE,
    Blueprint,
    Current,
    Role,
    Slot,
    TopologyError,
    UnwatchedError,
    entries_of,
)
from reconcilekit.controllers.machine.topology.upgrades import plan_versions
from reconcilekit.model import Json
from reconcilekit.toolkit import Applier

FIELD_MANAGER = "capi-topology"

_OWN_KINDS: dict[Role, type[Resource]] = {
    Role.DEPLOYMENT: MachineDeployment,
    Role.POOL: MachinePool,
    Role.HEALTH_CHECK: MachineHealthCheck,
}


@attrs.frozen
class Plan:
    design: Design
    current: Current
    intents: dict[Slot, Json]
    unwanted: list[Resource]


@attrs.frozen(kw_only=True)
class Planner:
    providers: ProviderObjects
    client: Client
    generators: Mapping[str, PatchGenerator]
    random: Random

    async def is_carried_out(self, plan: Plan) -> bool:
        if plan.unwanted or plan.intents.keys() - plan.current.objects.keys():
            return False
        with suppress(NotFoundError):
            for slot, intent in plan.intents.items():
                if not await Applier(self.client, FIELD_MANAGER).is_settled(
                    plan.current.objects[slot], intent
                ):
                    return False
            return True
        return False

    async def plan(self, cluster: Cluster, blueprint: Blueprint, reader: Reader) -> Plan:
        topology = cluster.spec.topology
        assert topology is not None
        current = await Survey(
            cluster=cluster, blueprint=blueprint, reader=reader, providers=self.providers
        ).read()
        versions = plan_versions(cluster, topology, blueprint.cluster_class.spec.kubernetes_versions, current)
        design = Design(
            cluster=cluster, topology=topology, blueprint=blueprint, versions=versions, names=current.names
        )
        intents = await self._intents(design, current)
        entries = entries_of(topology)
        unwanted: list[Resource] = [
            obj
            for part in current.workers
            if part not in entries
            for slot in (
                [Slot(Role.HEALTH_CHECK, part.entry), part] if part.role == Role.DEPLOYMENT else [part]
            )
            if (obj := current.objects.get(slot)) and keys.OWNED in obj.metadata.labels
        ]
        deployments = [part for part in entries if part.role == Role.DEPLOYMENT and part in design.names]
        for part in (CONTROL_PLANE, *deployments):
            slot = Slot(Role.HEALTH_CHECK, part.entry)
            check = current.objects.get(slot)
            if intent := design.health_check(part):
                intents[slot] = intent
                if check:
                    require_owned(check)
            elif check and keys.OWNED in check.metadata.labels:
                unwanted.append(check)
        for slot, intent in intents.items():
            kind = _OWN_KINDS.get(slot.role)
            if kind and (errors := blocking_errors(kind.from_dict(intent))):
                raise TopologyError(f"{slot} would be invalid: {errors[0].path} {errors[0].problem}")
        await _require_free_names(intents, current, reader)
        return Plan(design, current, intents, unwanted)

    async def _intents(self, design: Design, current: Current) -> dict[Slot, Json]:
        """Patches can use names, so all is worked out again whenever a template needs a new one."""
        blueprint = design.blueprint
        while True:
            for slot in design.slots:
                if slot not in design.names:
                    design.names[slot] = design.fresh_name(slot, self.random)
            templates = {
                slot: await patched(
                    blueprint.templates[slot],
                    slot,
                    worker_class=design.class_name(slot),
                    patches=blueprint.cluster_class.spec.patches,
                    variables=design.variables(slot),
                    generators=self.generators,
                    refuses_empty=self.providers.refuses_empty,
                )
                for slot in design.slots
                if slot in blueprint.templates
            }
            intents = design.intents(templates)
            outdated = [
                slot
                for slot, intent in intents.items()
                if slot.is_copy
                and isinstance(obj := current.objects.get(slot), Unstructured)
                and await self._would_change_spec(obj, intent)
            ]
            if not outdated:
                return intents
            for slot in outdated:
                del current.objects[slot], design.names[slot]

    async def _would_change_spec(self, current: Unstructured, intent: Json) -> bool:
        """Only the server can tell, since it adds defaults."""
        if await Applier(self.client, FIELD_MANAGER).is_settled(current, intent):
            return False
        trial = Unstructured.from_dict(intent)
        # With this, a provider's webhook does not insist that the template is immutable.
        trial.metadata.annotations["topology.cluster.x-k8s.io/dry-run"] = ""
        try:
            outcome = await self.client.apply(trial, force=True, field_manager=FIELD_MANAGER, dry_run=True)
        except InvalidError:  # A rule in its CRD still may.
            return True
        return bool(outcome.get("spec") != current.get("spec"))


async def _require_free_names(intents: Mapping[Slot, Json], current: Current, reader: Reader) -> None:
    """An apply takes over whatever has the name."""
    wanted = {slot: Unstructured.from_dict(intent) for slot, intent in intents.items()}
    uses = Counter((obj.gvk, obj.key) for obj in wanted.values())
    for slot, obj in wanted.items():
        if slot not in current.objects and (
            uses[obj.gvk, obj.key] > 1 or await reader.find(obj.gvk, obj.key)
        ):
            raise UnwatchedError(f"the name of {slot} is taken; give the class's naming template a .random")
