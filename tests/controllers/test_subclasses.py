"""The subclasses that the manual shows, and what a step can count on in each package."""

import runpy
from datetime import timedelta
from types import SimpleNamespace

import pytest

from reconcilekit import Manager, MergePatch, NotReady, ObjectMeta, step
from reconcilekit.api.core.v1 import ConfigMap, Node, Secret
from reconcilekit.controllers import cluster as members
from reconcilekit.controllers import disruption, machine, maintenance, nodeclass
from reconcilekit.controllers.machine import topology
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    ClusterResourceSet,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachinePool,
    MachineSet,
)
from reconcilekit.controllers.machine.remote.fake import FakeClusterCacheTracker as FakeTracker
from tests.controllers.cluster import karmada
from tests.controllers.disruption import karpenter as k
from tests.controllers.machine import objects as o
from tests.controllers.machine import topologies
from tests.controllers.machine.conftest import world  # noqa: F401
from tests.controllers.machine.objects import pool_objects, resource_set, source
from tests.controllers.machine.world import add_topology, deleting, message, names, says
from tests.controllers.maintenance.world import document
from tests.controllers.nodeclass.fake_aws import WHERE, FakeAWS, aws_error
from tests.test_docs import ROOT, as_module

with_karpenter = pytest.mark.cluster(kinds=k.kinds())


@pytest.fixture
def page(tmp_path):
    return lambda name: SimpleNamespace(
        **runpy.run_path(str(as_module(ROOT / f"docs/controllers/{name}.md", tmp_path)))
    )


async def start_nodeclass(cluster, cls, aws):
    async def setup(manager):
        providers = await manager.enter_async_context(aws.providers())
        cls(manager.client, providers, **WHERE).setup_with_manager(manager)

    await k.create(cluster.client, k.node_class())
    await cluster.start(setup)
    await cluster.settle()
    return await cluster.client.get(nodeclass.EC2NodeClass, "default")


@with_karpenter
async def test_a_node_class_is_never_ready_before_an_added_step_is(cluster, page):
    aws = FakeAWS()
    obj = await start_nodeclass(cluster, page("nodeclass").CostedNodeClasses, aws)
    assert (says(obj, "CostCentreSet"), message(obj, "Ready")) == ("False/TagMissing", "CostCentreSet=False")
    await cluster.advance(timedelta(minutes=5))
    assert [call.subresource for call in cluster.writes].count("status") == 1

    await cluster.client.patch(obj, MergePatch({"spec": {"tags": {"cost-centre": "7"}}}))
    await cluster.settle()
    aws.failures["DescribeSubnets"] = aws_error("InternalError", status=500)
    await cluster.advance(timedelta(minutes=5))
    obj = await cluster.client.get(nodeclass.EC2NodeClass, "default")
    assert [says(obj, one) for one in ("Ready", "SubnetsReady")] == ["True/Ready", "True/SubnetsReady"]


@with_karpenter
async def test_a_replaced_step_answers_for_its_condition_and_holds_up_those_after_it(cluster, page):
    class NoSubnets(page("nodeclass").CostedNodeClasses):
        async def resolve_subnets(self, node_class):
            await super().resolve_subnets(node_class)
            raise NotReady("TooFew", "One subnet is too few")

    obj = await start_nodeclass(cluster, NoSubnets, FakeAWS())
    assert [says(obj, one) for one in ("SubnetsReady", "CostCentreSet", "Ready")] == [
        "False/TooFew",
        "Unknown/WaitingForStep",
        "False/UnhealthyDependents",
    ]
    cluster.calls.clear()
    await cluster.advance(timedelta(minutes=5))
    assert cluster.writes == []


@with_karpenter
async def test_drift_can_have_another_reason_and_a_claim_another_condition(cluster, page):
    class Checked(disruption.Controller):
        @step("Checked")
        async def check(self, claim):
            pass

    def setup(manager):
        controller = Checked(manager.client, k.Cloud())
        controller.drift = page("disruption").DriftOrRecall(controller.cloud_provider, clock=controller.clock)
        controller.setup_with_manager(manager)

    for obj in (k.pool(), k.claim("a"), k.claim("b", labels={"racks.example.com/recalled": ""})):
        await k.create(cluster.client, obj)
    await cluster.start(setup)
    await cluster.settle()
    assert await k.reasons(cluster.client) == {"b": "HardwareRecalled"}
    assert list(await k.reasons(cluster.client, "Checked")) == ["a", "b"]


@pytest.mark.cluster(kinds=karmada.kinds())
async def test_a_member_cluster_gets_a_condition_and_keeps_its_databases(cluster, page):
    def setup(manager):
        for cls in (page("cluster").OwnedClusters, page("cluster").DatabasesStay):
            cls(manager.client).setup_with_manager(manager)

    fleet = karmada.Fleet(cluster.client, cluster.clock)
    await fleet.join("a", "Push", taints=[karmada.BROKEN])
    await fleet.bind("web", "a")
    await fleet.bind("db", "a", resource={"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"})
    await cluster.start(setup)
    await cluster.advance(timedelta(minutes=1))
    assert (says(await fleet.get("a"), "OwnerKnown"), await fleet.placed_on("a")) == ("False/NoTeam", ["db"])


@pytest.mark.cluster(kinds=karmada.kinds())
async def test_an_added_step_can_have_references_and_children_and_is_granted_them(cluster):
    class Published(members.Controller):
        needed_kinds, owned_kinds = (Secret,), (ConfigMap,)

        @step("Published")
        async def publish(self, member):
            secret = await self.need(Secret, "keys", namespace="default")
            metadata = ObjectMeta(name=member.metadata.name, namespace="default")
            await self.children(member).apply(ConfigMap(metadata=metadata, data={"uid": secret.metadata.uid}))

    fleet = karmada.Fleet(cluster.client, cluster.clock)
    await fleet.join("a", "Push")
    await cluster.start(lambda manager: Published(manager.client).setup_with_manager(manager), rbac=True)
    await cluster.settle()
    assert says(await fleet.get("a"), "Published") == "False/ReferenceNotFound"
    secret = await cluster.client.create(Secret(metadata=ObjectMeta(name="keys", namespace="default")))
    await cluster.settle()
    await cluster.client.delete(await cluster.client.get(ConfigMap, "a", namespace="default"))
    await cluster.settle()
    assert (await cluster.client.get(ConfigMap, "a", namespace="default")).data == {
        "uid": secret.metadata.uid
    }


async def test_a_machines_step_is_woken_by_what_it_needs(world, monkeypatch):
    class Licensed(machine.MachineReconciler):
        needed_kinds = (ConfigMap,)

        @step("Licensed")
        async def licence(self, obj):
            await self.need(ConfigMap, "licence")

    monkeypatch.setattr(machine, "MachineReconciler", Licensed)
    await world.start_with_cluster()
    await world.create(*o.machine_objects())
    assert await world.says(Machine, "m", "Licensed") == "False/ReferenceNotFound"
    namespace = (await world.get(Machine, "m")).metadata.namespace
    await world.create(ConfigMap(metadata=ObjectMeta(name="licence", namespace=namespace)))
    assert await world.says(Machine, "m", "Licensed") == "True/Reconciled"


async def test_a_maintenance_handler_edits_the_node(cluster, page):
    cls, config = page("maintenance").LabellingReconciler, maintenance.load_config(document())
    await cluster.client.create(Node(metadata=ObjectMeta(name="n")))
    await cluster.start(lambda manager: cls(manager.client, config).setup_with_manager(manager))
    await cluster.settle()
    assert (await cluster.client.get(Node, "n")).metadata.labels["example.com/stable"] == "true"


def test_a_step_that_would_never_run_is_refused():
    class Stepping(maintenance.NodeReconciler):
        @step("Checked")
        async def check(self, node):
            pass

    manager = Manager()
    with pytest.raises(TypeError, match="its step Checked would never run"):
        Stepping(manager.client, maintenance.load_config(document())).setup_with_manager(manager)


async def test_a_machine_is_ready_only_with_an_added_step_which_obeys_the_pause(world, page, monkeypatch):
    monkeypatch.setattr(machine, "MachineReconciler", page("machine").AuditedMachines)
    await world.start_with_cluster(provider=False)
    await world.create(*o.machine_objects())
    assert await world.says(Machine, "m", "Audited") == "Unknown/WaitingForStep"
    await world.provision("m")
    assert message(await world.get(Machine, "m"), "Ready") == "Audited: The server has not passed its audit"
    await world.edit(Cluster, "c", {"paused": True})
    await world.edit(Machine, "m", annotations={"example.com/audited": ""})
    assert await world.says(Machine, "m", "Audited") == "False/AuditPending"
    await world.edit(Cluster, "c", {"paused": None})
    assert await world.says(Machine, "m", "Available") == "True/Available"


async def test_a_replaced_step_does_not_cost_a_deleting_machine_its_server(world, monkeypatch):
    class Trusting(machine.MachineReconciler):
        async def follow_infrastructure(self, obj):
            pass

    monkeypatch.setattr(machine, "MachineReconciler", Trusting)
    await world.start_with_cluster(provider=False)
    await world.create(*o.machine_objects())
    assert await world.says(Machine, "m", "InfrastructureReady") == "True/Reconciled"
    await world.delete(Machine, "m")
    assert await world.all("ToyMachine") == await world.all(Machine) == []


async def test_a_team_chooses_which_machine_goes_and_what_is_unhealthy(world, page, monkeypatch):
    shown = page("machine")
    monkeypatch.setattr(machine, "MachineSetReconciler", shown.CostlyFirst)
    monkeypatch.setattr(machine, "MachineHealthCheckReconciler", shown.GpuAware)
    await world.start_with_cluster()
    await world.create(o.machine_set(3), o.health_check())
    kept, broken, costly = names(await world.all(Machine))
    await world.edit(Machine, costly, labels={"example.com/price": "high"})
    await world.edit(MachineSet, "s", {"replicas": 2})
    assert names(await world.all(Machine)) == [kept, broken]
    await world.edit("ToyMachine", broken, finalizers=["example.com/hold"])
    await world.edit(Node, broken, labels={"example.com/gpu-failed": ""})
    assert deleting(await world.all(Machine)) == [broken]


@pytest.mark.parametrize(
    ("module", "name", "kind", "summary"),
    [
        (machine, "ClusterReconciler", Cluster, "Available"),
        (machine, "MachineDeploymentReconciler", MachineDeployment, "Available"),
        (machine, "MachinePoolReconciler", MachinePool, "Available"),
        (machine, "ClusterResourceSetReconciler", ClusterResourceSet, "ResourcesApplied"),
        (machine, "MachineSetReconciler", MachineSet, None),
        (machine, "MachineHealthCheckReconciler", MachineHealthCheck, None),
        (topology, "ClusterReconciler", Cluster, "TopologyReconciled"),
        (topology, "ClusterClassReconciler", ClusterClass, None),
    ],
)
async def test_a_failing_step_counts_in_the_summary_and_is_retried_with_back_off(
    world, monkeypatch, module, name, kind, summary
):
    class Failing(getattr(module, name)):
        is_broken, runs = True, 0

        @step("Extra")
        async def extra(self, obj):
            Failing.runs += 1
            if self.is_broken:
                raise RuntimeError("broken")

    def more(manager):
        add_topology(manager)
        machine.ClusterResourceSetReconciler(manager.client, FakeTracker(manager.client)).setup_with_manager(
            manager
        )

    monkeypatch.setattr(module, name, Failing)
    world.cluster.install(*o.optional_crds())
    await world.start(extra=more)
    await world.create(o.kubeconfig(), *o.class_objects(workers=[o.worker_class(**topologies.CHECKED)]))
    await world.create(o.topology_cluster(o.entry("w")), *pool_objects(0), source(a="{}"), resource_set())
    await world.status("ToyConfig", "p", initialization={"dataSecretCreated": True}, dataSecretName="p")
    await world.status("ToyPool", "p", ready=True)
    await world.wait(20)
    [obj] = await world.all(kind)
    assert says(obj, "Extra") == "False/ReconcileError"
    assert summary is None or message(obj, summary).startswith("Extra: ")
    assert Failing.runs < 50
    Failing.is_broken = False
    await world.wait(1000)
    [obj] = await world.all(kind)
    assert all(says(obj, one).startswith("True") for one in filter(None, ("Extra", summary)))
