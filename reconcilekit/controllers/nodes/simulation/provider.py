"""A cloud whose machines are ConfigMaps, so that they outlive the process."""

import asyncio
import builtins
from collections.abc import Sequence
from datetime import datetime
from os import PathLike

import attrs

from reconcilekit import Client, Clock, Manager, ObjectMeta, SystemClock
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.controllers.disruption import (
    InstanceType,
    NodeClaim,
    NodeClaimNotFoundError,
    NodePool,
    Requirements,
)
from reconcilekit.controllers.disruption.static import reading_catalogue
from reconcilekit.controllers.nodes.provider import InsufficientCapacityError, SoldOut
from reconcilekit.controllers.nodes.simulation.binder import Binder
from reconcilekit.controllers.nodes.simulation.catalogue import CatalogueFile, Product, catalogue_of
from reconcilekit.controllers.nodes.simulation.kubelets import Kubelets
from reconcilekit.controllers.nodes.simulation.machines import (
    MACHINE,
    PREFIX,
    STORED_AT,
    as_node_claim,
    product_key,
)
from reconcilekit.controllers.nodes.timers import Timers


class SimulatedProvider:
    """A `NodeProvider` over the instance types in a JSON file. A bad file raises a `ValueError` that names it.

    Its machines are kept in `namespace`. `setup_with_manager` adds their kubelets and a scheduler.
    """

    def __init__(
        self,
        client: Client,
        instance_types: str | PathLike[str],
        *,
        namespace: str = "default",
        timers: Timers | None = None,
        clock: Clock | None = None,
    ) -> None:
        with reading_catalogue(instance_types, CatalogueFile) as file:
            self._catalogue = catalogue_of(file)
        self.node_classes, self.labels = self._catalogue.node_classes, self._catalogue.labels
        self._client, self._namespace, self._clock = client.uncached(), namespace, clock or SystemClock()
        self._sold_out = SoldOut((timers or Timers()).unavailable_for, clock=self._clock)
        self._products = {one.key: one for one in reversed(self._catalogue.products)}
        self._counting = asyncio.Lock()

    def setup_with_manager(self, manager: Manager, /) -> None:
        """Play the kubelets and kube-scheduler. This is only for an API server that has no real Node."""
        manager.permit(ConfigMap, "create", "delete", "patch", namespace=self._namespace)
        Kubelets(manager.client, self._products, self._namespace, manager.clock).setup_with_manager(manager)
        Binder(manager.client, self.labels).setup_with_manager(manager)

    async def get_instance_types(self, node_pool: NodePool, /) -> Sequence[InstanceType]:
        """The whole catalogue. It knows nothing of `stock` until an offering has sold out."""
        if not self._sold_out.current():
            return self._catalogue.instance_types
        gone = {id(one.offering) for one in self._catalogue.products if self._sold_out.has(*one.key)}
        return [
            attrs.evolve(
                instance_type,
                offerings=[
                    attrs.evolve(one, available=False) if id(one) in gone else one
                    for one in instance_type.offerings
                ],
            )
            for instance_type in self._catalogue.instance_types
        ]

    async def is_drifted(self, node_claim: NodeClaim, /) -> str | None:
        """Always None."""
        return None

    async def create(self, node_claim: NodeClaim, /) -> NodeClaim:
        """Store a machine of the cheapest offering that meets the claim, and return `launchSeconds` later."""
        async with self._counting:
            machines = await self._machines()
            machine = next(
                (one for one in machines if one.data.get("claim") == node_claim.metadata.name), None
            )
            machine = machine or await self._store(node_claim, machines)
        if product := self._products.get(product_key(machine)):
            stored = machine.metadata.annotations.get(STORED_AT)
            passed = self._clock.now() - datetime.fromisoformat(stored) if stored else product.launch_time
            await asyncio.sleep((product.launch_time - passed).total_seconds())
        return self._describe(machine)

    async def _store(self, claim: NodeClaim, machines: Sequence[ConfigMap]) -> ConfigMap:
        product = self._cheapest_for(claim)
        if (
            product.stock is not None
            and sum(product_key(one) == product.key for one in machines) >= product.stock
        ):
            self._sold_out.add(*product.key)
            raise InsufficientCapacityError(f"{' '.join(product.key)} is sold out")
        metadata = ObjectMeta(
            name=claim.metadata.name,
            namespace=self._namespace,
            labels={MACHINE: "true"},
            annotations={STORED_AT: self._clock.now().isoformat()},
        )
        data = dict(zip(("instanceType", "zone", "capacityType"), product.key, strict=True))
        return await self._client.create(
            ConfigMap(metadata=metadata, data={"claim": claim.metadata.name, **data})
        )

    def _cheapest_for(self, claim: NodeClaim) -> Product:
        wanted = Requirements.from_selectors(claim.spec.requirements, aliases=self.labels.aliases)
        requests = claim.spec.resources.requests.items()
        for product in sorted(self._catalogue.products, key=lambda one: one.offering.price or 0):
            instance_type, room = product.instance_type, product.instance_type.allocatable
            stated = (instance_type.requirements, product.offering.requirements)
            if (
                product.offering.available
                and not self._sold_out.has(*product.key)
                and all(one.compatible(wanted, allow_undefined=wanted) for one in stated)
                and all(not amount or (name in room and amount <= room[name]) for name, amount in requests)
            ):
                return product
        raise InsufficientCapacityError("no available offering meets the claim")

    async def get(self, provider_id: str, /) -> NodeClaim:
        """One machine."""
        return self._describe(await self._machine(provider_id))

    async def list(self) -> Sequence[NodeClaim]:
        """Each ConfigMap of the namespace that has the label `sim.reconcilekit.dev/machine=true`."""
        return [self._describe(one) for one in await self._machines() if not one.metadata.deletion_timestamp]

    async def delete(self, node_claim: NodeClaim, /) -> None:
        """Delete the machine's ConfigMap."""
        if node_claim.status.provider_id:
            machines = [await self._machine(node_claim.status.provider_id)]
        else:
            machines = [
                one for one in await self._machines() if one.data.get("claim") == node_claim.metadata.name
            ]
        if not machines:
            raise NodeClaimNotFoundError(f"NodeClaim {node_claim.key} has no machine")
        for machine in machines:
            await self._client.delete(machine, missing_ok=True)

    async def _machines(self) -> builtins.list[ConfigMap]:
        return await self._client.list(ConfigMap, namespace=self._namespace, labels={MACHINE: "true"})

    async def _machine(self, provider_id: str) -> ConfigMap:
        name = provider_id.removeprefix(PREFIX)
        found = (
            await self._client.find(ConfigMap, name, namespace=self._namespace)
            if name != provider_id
            else None
        )
        if found is None or found.metadata.labels.get(MACHINE) != "true":
            raise NodeClaimNotFoundError(f"there is no machine {provider_id}")
        return found

    def _describe(self, machine: ConfigMap) -> NodeClaim:
        return as_node_claim(machine, self._products.get(product_key(machine)))
