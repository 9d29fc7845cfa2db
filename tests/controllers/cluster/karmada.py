"""Plays the agents and the scheduler. With RECONCILEKIT_UPSTREAM_CRDS set, the CRDs are Karmada's own."""

import asyncio
import functools
import json
import os
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import yaml

from reconcilekit import MergePatch, ObjectMeta, retry_on_conflict, set_condition
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import Event, Namespace
from reconcilekit.controllers.cluster import (
    Cluster,
    ClusterResourceBinding,
    Controller,
    NoExecuteTaintManager,
    ResourceBinding,
    Work,
)
from reconcilekit.tasks import in_background

SECOND = timedelta(seconds=1)
LEASES = "karmada-cluster"
PLACEMENT = "policy.karmada.io/applied-placement"
EXECUTION = "karmada.io/execution-controller"
UNREACHABLE = "cluster.karmada.io/unreachable"
BROKEN = {"key": "broken", "effect": "NoExecute"}


@functools.cache
def kinds():
    folder = os.environ.get("RECONCILEKIT_UPSTREAM_CRDS")
    if not folder:
        return [Cluster, Work, ResourceBinding, ClusterResourceBinding]
    files = sorted(Path(folder).glob("karmada/*.yaml"))
    assert len(files) == 4, f"{folder}/karmada must hold the CRDs of Cluster, Work and both bindings"
    return [yaml.safe_load(file.read_text()) for file in files]


def controller(**settings):
    return lambda manager: Controller(manager.client, **settings).setup_with_manager(manager)


def taint_manager(**settings):
    return lambda manager: NoExecuteTaintManager(manager.client, **settings).setup_with_manager(manager)


def both(manager):
    controller(failover=True)(manager)
    taint_manager()(manager)


def refusing(error, *, resource, verb=None):
    """An interceptor; `resource` is a plural."""

    def refuse(call):
        if call.resource.partition(".")[0] == resource and (call.verb == verb if verb else call.is_write):
            raise error

    return refuse


def namespace(name):
    return Namespace(metadata=ObjectMeta(name=name))


def tolerate(key=None, seconds=None):
    fields = {"key": key, "operator": "Exists", "tolerationSeconds": seconds}
    return {name: value for name, value in fields.items() if value is not None}


class Fleet:
    def __init__(self, client, clock):
        self.client, self.clock = client, clock

    async def join(self, name, mode="Pull", ready="True", *, taints=()):
        spec = {"syncMode": mode, "taints": list(taints)}
        member = await self.client.create(Cluster.from_dict({"metadata": {"name": name}, "spec": spec}))
        if ready:
            await self.report(name, ready)
        return member

    async def get(self, name):
        return await self.client.find(Cluster, name)

    async def leave(self, name):
        await self.client.delete(await self.get(name))

    async def report(self, name, status, *, message="", type="Ready"):
        async def attempt():
            member = await self.get(name)
            conditions, now = member.status.conditions, self.clock.now()
            set_condition(conditions, type, status, reason="Reported", message=message, now=now)
            await self.client.patch_status(member)

        await retry_on_conflict(attempt, tries=50)

    async def renew(self, name, time=None):
        if await self.client.find(Namespace, LEASES) is None:
            await self.client.create(namespace(LEASES))
        lease = Lease(metadata=ObjectMeta(name=name, namespace=LEASES))
        lease.spec.renew_time = time or self.clock.now()
        await self.client.apply(lease, force=True)

    @asynccontextmanager
    async def renewing(self, *names, every=10):
        async def renew_all():
            for name in names:
                await self.renew(name)

        async def keep_renewing():
            while True:
                await asyncio.sleep(every)
                await renew_all()

        await renew_all()
        async with in_background(keep_renewing):
            yield

    async def set_taints(self, name, *taints):
        await self.client.patch(await self.get(name), MergePatch({"spec": {"taints": list(taints)}}))

    async def taints(self, name, effect=None):
        """Without Karmada's prefix, and with the effect unless one is asked for."""
        return [
            taint.key.removeprefix("cluster.karmada.io/") + ("" if effect else f":{taint.effect}")
            for taint in (await self.get(name)).spec.taints
            if effect in (None, taint.effect)
        ]

    async def ready(self, name):
        return (await self.get(name)).ready_status

    async def bind(self, name, *clusters, kind=ResourceBinding, tolerations=(), placement=..., **spec):
        if placement is ...:
            placement = json.dumps({"clusterTolerations": list(tolerations)})
        where = {"namespace": "default"} if kind is ResourceBinding else {}
        annotations = {} if placement is None else {PLACEMENT: placement}
        workload = {"apiVersion": "example.com/v1", "kind": "Workload", "name": name, **where}
        targets = [{"name": one, "replicas": 2} if isinstance(one, str) else one for one in clusters]
        metadata = {"name": name, "annotations": annotations, **where}
        spec = {"resource": workload, "clusters": targets, **spec}
        return await self.client.create(kind.from_dict({"metadata": metadata, "spec": spec}))

    async def placed_on(self, name):
        bindings = await self.client.list(ResourceBinding) + await self.client.list(ClusterResourceBinding)
        return sorted(one.metadata.name for one in bindings if any(t.name == name for t in one.spec.clusters))

    async def work(self, name, cluster_name, *finalizers):
        metadata = {"name": name, "namespace": f"karmada-es-{cluster_name}", "finalizers": list(finalizers)}
        return await self.client.create(Work.from_dict({"metadata": metadata, "spec": {}}))

    async def finish_namespace(self, name):
        space = await self.client.get(Namespace, name)
        space.spec.finalizers = []
        await self.client.subresource(space, "finalize").update(space)

    async def events(self, reason):
        return [event for event in await self.client.list(Event) if event.reason == reason]
