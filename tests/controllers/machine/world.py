"""A management cluster and a workload cluster in memory, with the operator between them."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import attrs

from examples.machine_provider import add_provider
from reconcilekit import MergePatch, ObjectMeta, find_condition
from reconcilekit.api.core.v1 import Node
from reconcilekit.api.events.v1 import Event
from reconcilekit.client import ApiResponse, ConnectError
from reconcilekit.controllers import machine
from reconcilekit.controllers.machine import topology
from reconcilekit.controllers.machine.api import Machine
from reconcilekit.controllers.machine.remote import ClusterCacheReconciler, ClusterCacheTracker
from tests.controllers.machine.objects import VERSION, cluster_objects, gvk, templates


class Line:
    """The way to a workload cluster. Its state is `up`, `refusing`, `silent` or `unauthorized`."""

    host = "workload"

    def __init__(self, transport):
        self.transport, self.state, self.probes, self.open = transport, "up", 0, 0

    async def request(self, request):
        self.probes += request.path == "/"
        if self.state == "silent":
            await asyncio.Future()
        if self.state == "refusing":
            raise ConnectError("connection refused")
        if self.state == "unauthorized":
            return ApiResponse(status=401, body=b"")
        return await self.transport.request(request)

    def stream(self, request):
        return self.transport.stream(request)


class LineTracker(ClusterCacheTracker):
    def __init__(self, manager, line_to, **options):
        super().__init__(manager, **options)
        self.line_to = line_to

    @asynccontextmanager
    async def open_transport(self, key, config):
        line = self.line_to(key.name)
        line.open += 1
        try:
            yield line
        finally:
            line.open -= 1


def add_operator(manager, line_to, *, provider=True, contract="v1beta2", history=0, extra=None, **settings):
    client, tracker = manager.client, LineTracker(manager, line_to)
    for reconciler in (
        ClusterCacheReconciler(client, tracker, **settings),
        machine.ClusterReconciler(client, tracker=tracker, **settings),
        machine.MachineReconciler(client, tracker, **settings),
        machine.MachineSetReconciler(client, **settings),
        machine.MachineDeploymentReconciler(client, revision_history_limit=history, **settings),
        machine.MachinePoolReconciler(client, tracker, **settings),
        machine.MachineHealthCheckReconciler(client, tracker, **settings),
    ):
        reconciler.setup_with_manager(manager)
    if provider:
        add_provider(manager, tracker, contract)
    if extra:
        extra(manager)
    return tracker


def add_topology(manager, generators=None):
    topology.ClusterReconciler(manager.client, patch_generators=generators).setup_with_manager(manager)
    for cls in (
        topology.ClusterClassReconciler,
        topology.MachineDeploymentReconciler,
        topology.MachineSetReconciler,
    ):
        cls(manager.client).setup_with_manager(manager)


def says(obj, type_):
    """A condition as `Status/Reason`."""
    condition = find_condition(obj.status.conditions, type_)
    return condition and f"{condition.status}/{condition.reason}"


def message(obj, type_):
    return find_condition(obj.status.conditions, type_).message


def names(objects):
    return sorted(obj.metadata.name for obj in objects)


def deleting(objects):
    return names(obj for obj in objects if obj.metadata.deletion_timestamp)


def owners(obj):
    return [(one.kind, bool(one.controller)) for one in obj.metadata.owner_references]


def node_status(now, version=VERSION, **states):
    states = {
        "Ready": "True",
        "MemoryPressure": "False",
        "DiskPressure": "False",
        "PIDPressure": "False",
    } | states
    conditions = [
        {"type": key, "status": value, "lastTransitionTime": now.isoformat()} for key, value in states.items()
    ]
    return {"conditions": conditions, "nodeInfo": {"kubeletVersion": version}}


class World:
    """Every change is followed by a `settle`."""

    def __init__(self, cluster, workload):
        self.cluster, self.workload, self.client, self.lines = cluster, workload, cluster.client, {}

    def line(self, name="c"):
        return self.lines.setdefault(name, Line(self.workload.transport))

    async def start(self, **options):
        def setup(manager):
            self.tracker = add_operator(manager, self.line, **options)

        self.options = options
        self.manager = await self.cluster.start(setup)
        await self.cluster.settle()

    async def start_with_cluster(self, *, provider=True, **options):
        """With the Cluster `c` up, and the templates `t` and `t2`."""
        await self.start(provider=provider, **options)
        await self.create(*cluster_objects(), *templates(), *templates("t2"))
        if not provider:
            await self.status("ToyCluster", "c", initialization={"provisioned": True})
            up = {"controlPlaneInitialized": True}
            await self.status(
                "ToyControlPlane", "c", initialization=up, version=VERSION, externalManagedControlPlane=True
            )

    async def create(self, *objects, client=None):
        for obj in objects:
            await (client or self.client).create(obj)
        await self.cluster.settle()
        return objects[-1]

    def _client_for(self, kind):
        return self.workload.client if getattr(kind, "__name__", "") in ("Node", "Pod") else self.client

    async def get(self, kind, name):
        return await self._client_for(kind).find(gvk(kind), name, namespace="default")

    async def all(self, kind, **options):
        return sorted(await self._client_for(kind).list(gvk(kind), **options), key=lambda obj: obj.key)

    async def edit(self, kind, name, spec=None, **metadata):
        patch = {"metadata": metadata} | ({"spec": spec} if spec else {})
        await self._client_for(kind).patch(await self.get(kind, name), MergePatch(patch))
        await self.cluster.settle()

    async def status(self, kind, name, **status):
        await self._client_for(kind).patch_status(await self.get(kind, name), MergePatch({"status": status}))
        await self.cluster.settle()

    async def delete(self, kind, name, **options):
        await self._client_for(kind).delete(await self.get(kind, name), **options)
        await self.cluster.settle()

    async def wait(self, seconds):
        await self.cluster.advance(timedelta(seconds=seconds))
        await self.cluster.settle()

    async def says(self, kind, name, type_):
        return says(await self.get(kind, name), type_)

    async def events(self, name):
        await self.wait(0.001)
        return [event.reason for event in await self.client.list(Event) if event.regarding.name == name]

    async def set_node(self, name, **states):
        await self.status(
            Node, name, conditions=node_status(self.cluster.clock.now(), **states)["conditions"]
        )

    async def join(self, name, provider_id=None, version=VERSION, **spec):
        node = Node(metadata=ObjectMeta(name=name))
        node.spec = type(node.spec).from_dict({"providerID": provider_id or f"toy://{name}", **spec})
        await self.workload.client.create(node)
        await self.status(Node, name, **node_status(self.cluster.clock.now(), version))

    async def provision(self, name):
        """Do for one Machine what the providers would."""
        await self.status("ToyConfig", name, initialization={"dataSecretCreated": True}, dataSecretName=name)
        await self.edit("ToyMachine", name, {"providerID": f"toy://{name}"})
        await self.status("ToyMachine", name, initialization={"provisioned": True})
        await self.join(name, version=(await self.get(Machine, name)).spec.version)

    async def provision_all(self):
        for one in await self.all(Machine):
            if not one.spec.provider_id:
                await self.provision(one.metadata.name)

    async def restart_with_late_cache(self, monkeypatch, plural):
        """Returns an event. While it is clear, the operator's watch of that resource brings nothing."""
        transport = (self.workload if plural == "nodes" else self.cluster).transport
        flowing, stream = asyncio.Event(), transport.stream

        async def held(chunks):
            async for chunk in chunks:
                await flowing.wait()
                yield chunk

        @asynccontextmanager
        async def late(request):
            async with stream(request) as reply:
                is_late = request.path.endswith(f"/{plural}")
                yield attrs.evolve(reply, chunks=held(reply.chunks)) if is_late else reply

        flowing.set()
        await self.cluster.stop()
        monkeypatch.setattr(transport, "stream", late)
        await self.start(**self.options)
        flowing.clear()
        return flowing

    async def writes_after_restart(self):
        await self.cluster.stop()
        self.cluster.calls.clear()
        self.workload.calls.clear()
        await self.start(**self.options)
        await self.wait(120)
        return [str(call) for call in self.cluster.writes + self.workload.writes]
