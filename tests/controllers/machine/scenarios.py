"""Stories for fault exploration, and what must hold after every write of each."""

from datetime import timedelta

from reconcilekit import MergePatch, is_condition_true
from reconcilekit.api.core.v1 import ConfigMap, Node
from reconcilekit.controllers.machine import ClusterResourceSetReconciler, Timers
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterResourceSet,
    ClusterResourceSetBinding,
    Machine,
    MachineDeployment,
    MachinePool,
    MachineSet,
)
from reconcilekit.testing import OutsideCluster, explore
from tests.controllers.machine.objects import (
    SELECTED,
    adding,
    class_objects,
    cluster_objects,
    core_crds,
    deployment,
    entry,
    gvk,
    health_check,
    kubeconfig,
    manifest,
    new_image,
    open_crds,
    optional_crds,
    patch,
    pool_objects,
    resource_set,
    source,
    templates,
    topology_cluster,
)
from tests.controllers.machine.world import Line, add_operator, add_topology, names

STORIES = ("scale_up", "rollout", "remediation", "upgrade", "deletion", "pool", "resource_set")
# After its timeout, a Node that could not be deleted is rightly left behind.
PATIENT = {"deletion": {"nodeDeletionTimeoutSeconds": 0}}


class Story:
    def __init__(self, name):
        self.name, self.workload = name, OutsideCluster("workload")
        self.begin(None)

    def begin(self, cluster):
        self.cluster, self.most, self.fewest, self.seen, self.deleted = cluster, 0, 0, set(), set()

    async def play(self, cluster):
        self.begin(cluster)
        expected = await getattr(self, self.name)()
        assert (len(self.seen), len(self.deleted)) == expected, "a surplus creation or deletion"
        used = {one.metadata.name for one in await cluster.client.list(Machine)}
        for kind in ("ToyMachine", "ToyConfig"):
            assert {one.metadata.name for one in await cluster.client.list(gvk(kind))} == used

    async def step(self, *objects):
        for obj in objects:
            await self.cluster.client.create(obj)
        await self.cluster.advance(timedelta(seconds=45))

    async def edit(self, kind, name, spec):
        client = self.cluster.client
        await client.patch(await client.get(kind, name, namespace="default"), MergePatch({"spec": spec}))
        await self.step()

    async def running(self, replicas, *more):
        self.most = replicas
        await self.step(*cluster_objects(), *templates(), deployment(replicas, machine=PATIENT), *more)
        await self.until_available(replicas)

    async def until_available(self, count):
        """Conflicts on a stale cache can make a key back off for longer than a step."""
        for _ in range(25):
            machines = await self.cluster.client.list(Machine)
            if sum(is_condition_true(one.status.conditions, "Available") for one in machines) == count:
                return
            await self.step()
        raise AssertionError(f"{count} Machines never became available")

    async def scale_up(self):
        await self.running(1)
        self.most, self.fewest = 3, 1
        await self.edit(MachineDeployment, "d", {"replicas": 3})
        return 3, 0

    async def rollout(self):
        await self.running(2, *templates("t2"))
        self.most, self.fewest = 3, 2
        await self.edit(MachineDeployment, "d", new_image())
        return 4, 2

    async def remediation(self):
        await self.running(2, health_check(timeout=5))
        self.fewest = 1
        node, _ = await self.workload.client.list(Node)
        node.status.conditions[0].status = "False"
        await self.workload.client.patch_status(node)
        await self.step()
        return 3, 1

    async def upgrade(self):
        self.most = 1
        stamp = adding("flavor", variable="builtin.machineDeployment.version")
        patches = [patch("ToyMachineTemplate", {"machineDeploymentClass": {"names": ["*"]}}, stamp)]
        await self.step(
            kubeconfig(), *class_objects(patches=patches), topology_cluster(entry("w", **PATIENT))
        )
        await self.until_available(1)
        self.most, self.fewest = 2, 1
        await self.edit(Cluster, "c", {"topology": {"version": "v1.34.0"}})
        return 2, 1

    async def deletion(self):
        await self.running(2)
        await self.cluster.client.delete(cluster_objects()[-1])
        await self.step()
        assert await self.cluster.client.list(Cluster) == []
        return 2, 2

    async def serve(self, *servers):
        """Play the pool's provider."""
        client = self.cluster.client
        provided = await client.get(gvk("ToyPool"), "p", namespace="default")
        await client.patch(
            provided, MergePatch({"spec": {"providerIDList": [f"toy://{one}" for one in servers]}})
        )
        status = {"initialization": {"provisioned": True}, "replicas": len(servers)}
        await client.patch_status(provided, MergePatch({"status": status}))
        await self.step()

    async def nodes(self):
        return names(await self.workload.client.list(Node))

    async def pool(self):
        _, servers, pool = pool_objects(bootstrap={"dataSecretName": "p"}, **PATIENT)
        await self.step(*cluster_objects(), servers, pool)
        for name in ("a", "b", "stranger"):
            node = {"metadata": {"name": name}, "spec": {"providerID": f"toy://{name}"}}
            await self.workload.client.create(Node.from_dict(node))
        await self.serve("a", "b")
        await self.serve("b")
        assert await self.nodes() == ["b", "stranger"]
        await self.cluster.client.delete(pool)
        await self.step()
        assert (await self.cluster.client.list(MachinePool), await self.nodes()) == ([], ["stranger"])
        return 0, 0

    async def resource_set(self):
        client = self.cluster.client
        sets = resource_set("once"), resource_set("always", of="dns", strategy="Reconcile")
        await self.step(
            *cluster_objects(labels=SELECTED),
            source(a=manifest("cni")),
            source("dns", a=manifest("dns")),
            *sets,
        )
        for name in ("cni", "dns"):
            await client.patch(source(name), MergePatch({"data": {"a": manifest(name, value="2")}}))
        await self.step()
        for one in sets:
            await client.delete(one)
        await self.step()
        applied = await self.workload.client.list(ConfigMap, namespace="default")
        assert {one.metadata.name: one.data["v"] for one in applied if "v" in one.data} == {
            "cni": "1",
            "dns": "2",
        }
        assert [await client.list(kind) for kind in (ClusterResourceSet, ClusterResourceSetBinding)] == [
            [],
            [],
        ]
        return 0, 0

    def the_bounds_hold(self, state):
        machines = state.list(Machine)
        living = [one for one in machines if not one.metadata.deletion_timestamp]
        self.seen |= {one.metadata.uid for one in machines}
        self.deleted = self.seen - {one.metadata.uid for one in living}
        assert len(machines) <= self.most
        assert sum(is_condition_true(one.status.conditions, "Available") for one in living) >= self.fewest

    def no_provider_object_is_orphaned(self, state):
        owners = {one.metadata.uid for kind in (Machine, MachineSet) for one in state.list(kind)}
        for obj in [*state.list(gvk("ToyMachine")), *state.list(gvk("ToyConfig"))]:
            assert owners & {owner.uid for owner in obj.metadata.owner_references}, obj.key
        if not state.list(gvk("ToyCluster")):
            assert not state.list(gvk("ToyMachine")), "a server has outlived its network"

    def setup(self, manager):
        extra = add_topology if self.name == "upgrade" else None
        timers = Timers(connect_retry=timedelta(seconds=5))
        tracker = add_operator(
            manager, lambda _: Line(self.workload.transport), extra=extra, timers=timers, workers=2
        )
        if self.name == "resource_set":
            ClusterResourceSetReconciler(manager.client, tracker, workers=2).setup_with_manager(manager)


def explore_story(name, **depth):
    story = Story(name)
    return explore(
        story.setup,
        story.play,
        kinds=[*core_crds(), *open_crds(), *(optional_crds() if name in ("pool", "resource_set") else ())],
        outside=[story.workload],
        invariants=[story.the_bounds_hold, story.no_provider_object_is_orphaned],
        masks=[r"-[bcdfghjklmnpqrstvwxz2456789]{5}\b", r"\b\d{6,10}\b"],
        # The clones of a Machine that could not be created are deleted and made again. Machines are counted above.
        compare_counts=False,
        garbage_collection=False,
        **depth,
    )
