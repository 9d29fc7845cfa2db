"""A Cluster API provider of infrastructure, bootstrap data and control planes, whose servers are only Node objects.

It builds no cluster: the Secret `<cluster>-kubeconfig` must name an API server that exists. `--print-crds` prints
its CRDs. Run it beside machine_operator.py.
"""

import argparse
import sys
from contextlib import suppress
from typing import Any, TypeVar

import yaml

from reconcilekit import (
    Client,
    Error,
    Manager,
    Model,
    ObjectKey,
    ObjectReconciler,
    Operator,
    Resource,
    Result,
    controller_of,
    field,
    model,
    resource,
)
from reconcilekit.api.core.v1 import Node, NodeCondition, Secret
from reconcilekit.codegen import crd_from_model
from reconcilekit.controllers.machine.api import Cluster, Endpoint, Machine
from reconcilekit.controllers.machine.remote import (
    ClusterCacheReconciler,
    ClusterCacheTracker,
    ClusterNotConnectedError,
)

GROUP = "toy.reconcilekit.dev"
V1 = f"{GROUP}/v1"


@model
class ToyStatus(Model):
    initialization: dict[str, bool] = field(factory=dict)
    ready: bool | None = None
    initialized: bool | None = None
    data_secret_name: str | None = None
    version: str | None = None
    external_managed_control_plane: bool | None = None


@model
class ToySpec(Model):
    flavor: str | None = None
    provider_id: str | None = field(default=None, name="providerID")
    control_plane_endpoint: Endpoint | None = None
    version: str | None = None


@model
class Toy(Resource):
    spec: ToySpec = field(factory=ToySpec)
    status: ToyStatus = field(factory=ToyStatus)


@resource(V1)
class ToyCluster(Toy):
    """The network of a cluster."""


@resource(V1)
class ToyControlPlane(Toy):
    """A control plane that has no Machines, as that of a managed service."""


@resource(V1)
class ToyConfig(Toy):
    """What a server needs to join."""


@resource(V1)
class ToyMachine(Toy):
    """A server."""


def crds(contract: str = "v1beta2") -> list[dict[str, Any]]:
    """Each kind and its template. The label tells Cluster API which contract which version keeps."""
    found = []
    for kind in (ToyCluster, ToyControlPlane, ToyConfig, ToyMachine):

        @resource(V1, kind=f"{kind.__name__}Template")
        class Template(Resource):
            spec: dict[str, Any]

        found += [crd_from_model(kind), crd_from_model(Template)]
    for crd in found:
        crd["metadata"]["labels"] = {f"cluster.x-k8s.io/{contract}": "v1"}
    return found


def cluster_of(machine: Machine) -> ObjectKey:
    return ObjectKey(namespace=machine.metadata.namespace, name=machine.spec.cluster_name)


T = TypeVar("T", bound=Toy)


class ToyReconciler(ObjectReconciler[T]):
    def __init__(self, manager: Manager, tracker: ClusterCacheTracker, contract: str) -> None:
        super().__init__(manager.client)
        self.clock, self.tracker, self.contract = manager.clock, tracker, contract

    async def report_done(self, toy: Toy, step: str) -> None:
        """The two contracts differ in where they look for this."""
        if self.contract == "v1beta2":
            toy.status.initialization[step] = True
        elif step == "controlPlaneInitialized":
            toy.status.initialized = True
        else:
            toy.status.ready = True
        await self.client.patch_status(toy)

    async def machine_of(self, toy: Toy) -> Machine | None:
        """A provider leaves an object alone until a Machine controls it."""
        owner = controller_of(toy)
        if owner is None or owner.kind != "Machine":
            return None
        return await self.client.find(Machine, owner.name, namespace=toy.metadata.namespace)

    async def set_ready(self, workload: Client, node: Node, status: str) -> None:
        states = {"Ready": status, "MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False"}
        now = self.clock.now()
        node.status.conditions = [
            NodeCondition(type=type_, status=state, last_transition_time=now)
            for type_, state in states.items()
        ]
        await workload.patch_status(node, optimistic_lock=False)


class Networks(ToyReconciler[ToyCluster]):
    async def reconcile(self, toy: ToyCluster) -> None:
        await self.report_done(toy, "provisioned")


class ControlPlanes(ToyReconciler[ToyControlPlane]):
    async def reconcile(self, toy: ToyControlPlane) -> None:
        toy.status.version, toy.status.external_managed_control_plane = toy.spec.version, True
        await self.report_done(toy, "controlPlaneInitialized")


class Configs(ToyReconciler[ToyConfig]):
    async def reconcile(self, toy: ToyConfig) -> None:
        if not toy.status.data_secret_name and await self.machine_of(toy):
            async with self.client.create_or_patch(Secret, toy.key, owner=toy) as secret:
                secret.type, secret.data = "cluster.x-k8s.io/secret", {"value": b"#cloud-config\n"}
            toy.status.data_secret_name = secret.metadata.name
            await self.report_done(toy, "dataSecretCreated")


class Servers(ToyReconciler[ToyMachine]):
    finalizer = f"{GROUP}/server"

    async def reconcile(self, toy: ToyMachine) -> None:
        machine = await self.machine_of(toy)
        if (
            toy.status.ready
            or toy.status.initialization
            or not (machine and machine.spec.bootstrap.data_secret_name)
        ):
            return
        # The ID is stored first, so that the Node can be found even if the Machine is deleted right now.
        toy.spec.provider_id = f"toy://{toy.key}"
        await self.client.patch(toy)
        with suppress(ClusterNotConnectedError):  # The tracker wakes us when it has connected.
            workload = await self.tracker.get_client(cluster_of(machine))
            async with workload.create_or_patch(Node, ObjectKey(name=toy.metadata.name)) as node:
                if node.metadata.uid and node.spec.provider_id != toy.spec.provider_id:
                    raise Error(f"the Node {node.metadata.name} is another server's")
                node.spec.provider_id = toy.spec.provider_id
            node.status.node_info.kubelet_version = machine.spec.version
            await self.set_ready(workload, node, "True")
            await self.report_done(toy, "provisioned")

    async def finalize(self, toy: ToyMachine) -> Result | None:
        """Power the server off. It is Cluster API that deletes the Node."""
        machine = await self.machine_of(toy)
        if machine and toy.spec.provider_id and await self.client.find(Cluster, cluster_of(machine)):
            try:
                workload = await self.tracker.get_client(cluster_of(machine))
            except ClusterNotConnectedError:  # Right after a start it may yet connect.
                return Result(requeue=True) if self.tracker.health(cluster_of(machine)).is_untried else None
            node = await workload.find(Node, toy.metadata.name)
            if node and node.spec.provider_id == toy.spec.provider_id:
                await self.set_ready(workload, node, "Unknown")
        return None


def add_provider(manager: Manager, tracker: ClusterCacheTracker, contract: str = "v1beta2") -> None:
    def server_of(machine: Machine) -> ObjectKey:
        return ObjectKey(namespace=machine.metadata.namespace, name=machine.spec.infrastructure_ref.name)

    async def servers_of(cluster: ObjectKey) -> list[ObjectKey]:
        labels = {"cluster.x-k8s.io/cluster-name": cluster.name}
        return [
            toy.key
            for toy in await manager.client.list(ToyMachine, namespace=cluster.namespace, labels=labels)
        ]

    settings = manager, tracker, contract
    manager.controller(ToyCluster).complete(Networks(*settings))
    manager.controller(ToyControlPlane).complete(ControlPlanes(*settings))
    manager.controller(ToyConfig).complete(Configs(*settings), workers=10)
    servers = manager.controller(ToyMachine).watches(Machine, server_of).source(tracker.source(servers_of))
    servers.complete(Servers(*settings), workers=10)
    manager.permit(Secret, "list", "watch", "create", "patch")
    manager.permit(ToyConfig, "update", subresource="finalizers")  # Its Secret blocks its deletion.


def setup(manager: Manager) -> None:
    tracker = ClusterCacheTracker(manager)
    ClusterCacheReconciler(manager.client, tracker).setup_with_manager(manager)
    add_provider(manager, tracker, manager.flags.contract)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--contract", choices=["v1beta2", "v1beta1"], default="v1beta2")
parser.add_argument("--print-crds", action="store_true", help="print the CRDs, and exit")
operator = Operator(setup, name="toy-provider", parser=parser)

if __name__ == "__main__":
    if "--print-crds" in sys.argv:
        yaml.safe_dump_all(crds(parser.parse_known_args()[0].contract), sys.stdout)
    else:
        operator.run()
