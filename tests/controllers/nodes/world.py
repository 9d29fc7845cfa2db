"""The autoscaler over the simulated cloud, on a test cluster."""

import json
from datetime import timedelta

from reconcilekit import Condition, MergePatch, find_condition
from reconcilekit.api.core.v1 import ConfigMap, Node, Pod
from reconcilekit.api.events.v1 import Event
from reconcilekit.api.policy.v1 import PodDisruptionBudget
from reconcilekit.controllers.disruption import NodeClaim
from reconcilekit.controllers.nodes import Autoscaler, SimulatedProvider, Timers
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodes import objects as o


def entry(name, cpu, price, *, offerings=({},), **more):
    listed = [{"zone": "a", "capacityType": "on-demand", "price": price} | one for one in offerings]
    capacity = {"cpu": str(cpu), "memory": f"{cpu * 2}Gi", "pods": "20"}
    return {"name": name, "capacity": capacity, "offerings": listed, **more}


SMALL, LARGE = entry("small", 2, 1.0), entry("large", 8, 3.0)


def write_catalogue(path, *types):
    classes = [{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass"}]
    path.write_text(json.dumps({"nodeClasses": classes, "instanceTypes": list(types or (SMALL, LARGE))}))
    return path


async def ready_class(client, status="True", reason="Ready"):
    node_class = await k.create(client, k.node_class())
    node_class.status.conditions = [Condition.from_dict(k.condition("Ready", status) | {"reason": reason})]
    return await client.patch_status(node_class)


def state(obj, type):
    found = find_condition(obj.status.conditions, type)
    return found and (found.status, found.reason)


class Cloud(SimulatedProvider):
    """Notes each launch and end, and lets a test make them fail."""

    def __init__(self, world, *arguments, **options):
        super().__init__(*arguments, **options)
        self._world = world

    def _called(self, method):
        self._world.calls.append(method)
        if error := self._world.errors.get(method):
            raise error.with_traceback(None)

    async def create(self, claim):
        self._called("create")
        assert "karpenter.sh/termination" in claim.metadata.finalizers
        machine = await super().create(claim)
        self._called("created")
        return machine

    async def delete(self, claim):
        self._called("delete")
        await super().delete(claim)

    async def list(self):
        self._called("list")
        return await super().list()

    async def get_instance_types(self, pool):
        self._called(f"types of {pool.metadata.name}")
        return await super().get_instance_types(pool)


class World:
    def __init__(self, cluster, folder):
        self.cluster, self.client, self._folder = cluster, cluster.client, folder
        self.calls, self.errors = [], {}

    async def start(self, *pools, types=(), timers=None, flags=(), plays_kubelets=True, **parts):
        """Only with the permissions that the parts declare."""
        path, timers = write_catalogue(self._folder / "cloud.json", *types), timers or Timers()

        def setup(manager):
            self.cloud = Cloud(self, manager.client, path, timers=timers, clock=manager.clock)
            manager.permit(ConfigMap, "get", "list", "create", "delete", namespace="default")
            if plays_kubelets:
                self.cloud.setup_with_manager(manager)
            Autoscaler(manager.client, self.cloud, timers=timers, **parts).setup_with_manager(manager)

        if not await self.client.list(k.EC2NodeClass):
            await ready_class(self.client)
        await self.add(*pools)
        await self.cluster.start(setup, flags=list(flags), rbac=True)
        await self.wait(0.5)

    async def add(self, *objects):
        return [await self.client.create(one) for one in objects]

    async def run(self, *pods):
        """Create Pods, and wait until they have their nodes."""
        await self.add(*pods)
        await self.wait(2)
        return [await self.client.get(Pod, one.key) for one in pods]

    async def wait(self, seconds):
        await self.cluster.advance(timedelta(seconds=seconds))

    async def edit(self, kind, name, patch, *, status=False):
        obj = await self.client.get(kind, name, namespace="default")
        return await (self.client.patch_status if status else self.client.patch)(obj, MergePatch(patch))

    async def drift(self, name="default"):
        await self.edit(k.NodePool, name, {"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}})

    async def budget(self, app, allowed=0, name=None, **spec):
        spec = {"selector": {"matchLabels": {"app": app}}, **(spec or {"minAvailable": 1})}
        metadata = {"name": name or app, "namespace": "default"}
        await self.add(PodDisruptionBudget.from_dict({"metadata": metadata, "spec": spec}))
        await self.allow(name or app, allowed)

    async def allow(self, name, allowed):
        status = {"disruptionsAllowed": allowed, "observedGeneration": 1, "expectedPods": 1}
        status |= {"currentHealthy": 1 + allowed, "desiredHealthy": 1}
        await self.edit(PodDisruptionBudget, name, {"status": status}, status=True)

    async def claims(self):
        return await self.client.list(NodeClaim)

    async def claim(self):
        (only,) = await self.claims()
        return only

    async def node(self):
        (only,) = await self.client.list(Node)
        return only

    async def names(self, kind):
        return sorted(one.metadata.name for one in await self.client.list(kind))

    async def machines(self):
        return await self.names(ConfigMap)

    async def types(self):
        return sorted(one.metadata.labels.get(k.TYPE, "?") for one in await self.claims())

    async def events(self, reason):
        return [one.note for one in await self.client.list(Event) if one.reason == reason]


def alone(name=None, cpu="1", **more):
    """A Pod that shares its node with no other of its kind."""
    apart = o.pod_affinity("podAntiAffinity", "alone", o.HOSTNAME)
    return o.pod(name, cpu, labels={"app": "alone"}, affinity=apart, **more)
