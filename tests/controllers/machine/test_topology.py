import re

import pytest

from reconcilekit import ForbiddenError
from reconcilekit.api.core.v1 import Namespace
from reconcilekit.controllers.machine import topology
from reconcilekit.controllers.machine.api import Cluster, ClusterClass, MachineDeployment, MachineHealthCheck
from tests.controllers.machine.objects import (
    PREFIX,
    VERSION,
    class_objects,
    deployment,
    entry,
    health_check,
    make,
    open_crd,
    open_crds,
    ref,
    rolling,
    template_ref,
    topology_cluster,
    toy,
    variable,
    with_workers,
    worker_class,
)
from tests.controllers.machine.topologies import (
    CHECKED,
    MACHINES,
    OF_TOPOLOGY,
    OWNED,
    change,
    copies,
    reconciled,
    start,
    workers,
)
from tests.controllers.machine.world import message, names, owners, says


async def test_a_class_owns_its_templates_and_publishes_its_variables(world):
    late, *others = class_objects(variables=[variable(name, {"type": "string"}) for name in "ba"])
    await start(world, *others, topology_cluster(entry("w")))
    assert "ToyMachineTemplate t" in message(await world.get(Cluster, "c"), "TopologyReconciled")
    await world.create(late)
    await world.wait(30)
    stored = await world.get(ClusterClass, "k")
    assert owners(await world.get("ToyMachineTemplate", "t")) == [("ClusterClass", False)]
    assert [(one["name"], one["definitions"][0]["from"]) for one in stored.status.variables] == [
        ("a", "inline"),
        ("b", "inline"),
    ]
    assert (says(stored, "RefVersionsUpToDate"), await reconciled(world)) == (
        "True/RefVersionsUpToDate",
        "True/ReconcileSucceeded",
    )

    world.cluster.install(open_crd("ToyConfigTemplate", {PREFIX + "v1beta2": "v1_v2"}, ("v1", "v2")))
    await world.edit(ClusterClass, "k", {"variables": [variable("builtin", {"type": "string"})]})
    stored = await world.get(ClusterClass, "k")
    assert (says(stored, "RefVersionsUpToDate"), says(stored, "VariablesReady")) == (
        "False/RefVersionsNotUpToDate",
        "False/VariableDiscoveryFailed",
    )


async def test_a_cluster_waits_for_its_class_to_be_reconciled(world):
    await world.start(
        extra=lambda manager: topology.ClusterReconciler(manager.client).setup_with_manager(manager)
    )
    await world.create(*class_objects(), topology_cluster())
    cluster = await world.get(Cluster, "c")
    assert (await reconciled(world), cluster.status.phase) == ("False/ClusterClassNotReconciled", "Pending")
    assert not cluster.status.initialization.infrastructure_provisioned


async def test_a_topology_becomes_a_cluster_that_costs_nothing_at_rest(world):
    of_class = {
        "metadata": {"labels": {"a": "class", "b": "class"}},
        "deletion": {"order": "Oldest", "nodeDrainTimeoutSeconds": 1},
        "rollout": rolling(2, 0),
        "failureDomain": "x",
        "healthCheck": CHECKED["healthCheck"] | {"remediation": {"maxInFlight": 1}},
    }
    own = {
        "metadata": {"labels": {"b": "own"}, "annotations": {OF_TOPOLOGY + "defer-upgrade": "", "n": "1"}},
        "deletion": {"nodeDrainTimeoutSeconds": 2},
    }
    await start(
        world,
        *class_objects(workers=[worker_class(**of_class)]),
        topology_cluster(entry("w", **own), version="1.33.0"),
    )
    await world.wait(15)
    cluster, [network], made = (
        await world.get(Cluster, "c"),
        await world.all("ToyCluster"),
        (await workers(world))["w"],
    )
    assert (cluster.metadata.labels, cluster.spec.topology.version, says(cluster, "Available")) == (
        OWNED,
        VERSION,
        "True/Available",
    )
    assert (network.metadata.name, owners(network), network["spec"]) == (
        cluster.spec.infrastructure_ref.name,
        [("Cluster", True)],
        {"flavor": "small"},
    )
    labels = OWNED | {OF_TOPOLOGY + "deployment-name": "w"}
    assert re.fullmatch("c-w-[a-z0-9]{5}", made.metadata.name)
    assert made.spec.selector.match_labels == labels
    assert made.spec.template.metadata.to_dict() == {
        "labels": labels | {"a": "class", "b": "own"},
        "annotations": {"n": "1"},
    }
    machine = made.spec.template.spec
    assert (made.spec.deletion.order, made.spec.remediation.max_in_flight, made.spec.rollout.to_dict()) == (
        "Oldest",
        1,
        rolling(2, 0),
    )
    assert (machine.failure_domain, machine.deletion.to_dict(), made.status.available_replicas) == (
        "x",
        {"nodeDrainTimeoutSeconds": 2},
        1,
    )
    [copy], [check] = await copies(world), await world.all(MachineHealthCheck)
    assert (copy.metadata.name, copy.metadata.labels, owners(copy)) == (
        machine.infrastructure_ref.name,
        labels,
        [("Cluster", False)],
    )
    assert copy.metadata.annotations[PREFIX + "cloned-from-name"] == "t"
    assert (check.key, check.status.current_healthy) == (made.key, 1)
    assert "TopologyCreate" in await world.events("c")
    assert await world.writes_after_restart() == []


async def test_a_class_may_be_in_another_namespace(world):
    objects = class_objects()
    for obj in objects:
        obj.metadata.namespace = "shared"
    shared = Namespace.from_dict({"metadata": {"name": "shared"}})
    await start(
        world, shared, *objects, topology_cluster(entry("w"), classRef={"name": "k", "namespace": "shared"})
    )
    assert [one.metadata.namespace for one in await copies(world)] == ["default"]


@pytest.mark.parametrize("contract", ["v1beta2", "v1beta1"])
async def test_the_control_plane_is_filled_by_its_contract(world, contract):
    world.cluster.install(*open_crds(contract))
    own = {
        "replicas": 3,
        "deletion": {"nodeDrainTimeoutSeconds": 90},
        "rollout": {"after": "2031-01-01T00:00:00Z"},
    }
    gates = {"readinessGates": [{"conditionType": "X"}]}
    await start(world, *class_objects(MACHINES | CHECKED | gates), topology_cluster(controlPlane=own))
    [plane], [copy], [check] = (
        await world.all("ToyControlPlane"),
        await copies(world),
        await world.all(MachineHealthCheck),
    )
    machines = {
        "spec": gates
        | {"infrastructureRef": ref("ToyMachineTemplate", copy.metadata.name), "deletion": own["deletion"]}
    }
    if contract == "v1beta1":
        reference = template_ref("ToyMachineTemplate", copy.metadata.name) | {"namespace": "default"}
        machines = gates | {"infrastructureRef": reference, "nodeDrainTimeout": "90s"}
    assert plane["spec"] == {
        "flavor": "small",
        "version": VERSION,
        "replicas": 3,
        "rollout": own["rollout"],
        "machineTemplate": machines | {"metadata": {"labels": OWNED}},
    }
    assert (check.key, check.spec.selector.match_labels) == (
        plane.key,
        {OF_TOPOLOGY + "owned": "", PREFIX + "control-plane": ""},
    )


async def test_a_paused_or_deleting_cluster_gets_only_its_condition(world):
    await start(world, *class_objects(), topology_cluster())
    await world.edit(
        Cluster, "c", {"paused": True, "topology": with_workers(entry("w"))}, finalizers=["example.com/hold"]
    )
    assert (await reconciled(world), await workers(world)) == ("False/Paused", {})
    await world.delete(Cluster, "c")
    await world.edit(Cluster, "c", {"paused": None})
    assert (await reconciled(world), await workers(world)) == ("False/Deleting", {})


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"classRef": {"name": "absent"}}, "absent"),
        (with_workers(entry("w", replicas=2), entry("x", **{"class": "absent"})), "absent"),
        ({"variables": [{"name": "absent", "value": 1}]}, "absent"),
        ({"version": "v1.35.0"}, "v1.35.0"),
        ({"version": "v1.32.9"}, "v1.32.9"),
        ({"version": "latest"}, "latest"),
        (with_workers(entry("w", rollout=rolling("many", 0))), "maxSurge"),
        (
            {"workers": {"machinePools": [{"name": "p", "class": "general"}]}},
            "no worker class general for a MachinePool",
        ),
    ],
)
async def test_a_bad_topology_changes_no_child_and_resumes_when_corrected(world, fault, named):
    await start(world, *class_objects(), topology_cluster(entry("w")))
    world.cluster.calls.clear()
    await change(world, **(with_workers(entry("w", replicas=2)) | fault))
    cluster = await world.get(Cluster, "c")
    assert (await reconciled(world), says(cluster, "Available")) == (
        "False/ReconcileFailed",
        "False/NotAvailable",
    )
    assert named in message(cluster, "TopologyReconciled")
    assert {call.resource.partition(".")[0] for call in world.cluster.writes} <= {"clusters", "events"}
    cluster.spec.topology = topology_cluster(entry("w", replicas=2)).spec.topology
    await world.client.update(cluster)
    await world.cluster.settle()
    assert (await workers(world))["w"].spec.replicas == 2


@pytest.mark.parametrize(
    "fault", ["lacks the label", "two MachineDeployments", "cannot change", "was deleted"]
)
async def test_what_is_not_the_topologys_is_refused(world, fault):
    await start(world, *class_objects(), topology_cluster(entry("w")))
    [name] = names(await world.all("ToyCluster"))
    if fault == "lacks the label":
        await world.edit("ToyCluster", name, labels={OF_TOPOLOGY + "owned": None})
    elif fault == "two MachineDeployments":
        await world.create(deployment(0, metadata={"labels": OWNED | {OF_TOPOLOGY + "deployment-name": "w"}}))
    elif fault == "cannot change":
        await world.edit(
            ClusterClass, "k", {"infrastructure": {"templateRef": template_ref("ToyMachineTemplate", "t")}}
        )
    else:
        await world.delete("ToyCluster", name)
    assert fault in message(await world.get(Cluster, "c"), "TopologyReconciled")


@pytest.mark.parametrize("resource", ["toycontrolplanes", "machinedeployments"])
async def test_a_refused_creation_leaves_no_duplicate_and_no_orphan(world, resource):
    def refuse(call):
        if call.verb == "apply" and call.resource.startswith(resource):
            raise ForbiddenError(f"{call.key.name} is over quota")

    with world.cluster.intercept(refuse):
        await start(world, *class_objects(MACHINES), topology_cluster(entry("w")))
        said = message(await world.get(Cluster, "c"), "TopologyReconciled")
        await world.wait(20)
        assert message(await world.get(Cluster, "c"), "TopologyReconciled") == said
        assert await copies(world, "ToyConfigTemplate") == []
    await world.wait(60)
    assert [
        len(found)
        for found in (await world.all("ToyCluster"), await world.all("ToyControlPlane"), await copies(world))
    ] == [1, 1, 2]


async def test_a_copy_of_a_cluster_is_refused_the_originals_objects(world):
    await start(world, *class_objects(), topology_cluster())
    before, original = await world.all("ToyControlPlane"), await world.get(Cluster, "c")
    await world.create(
        Cluster.from_dict(topology_cluster(name="copy").to_dict() | {"spec": original.spec.to_dict()})
    )
    assert "belongs to Cluster c" in message(await world.get(Cluster, "copy"), "TopologyReconciled")
    await world.delete(Cluster, "copy")
    assert (names(await world.all(Cluster)), await world.all("ToyControlPlane")) == (["c"], before)


async def test_a_cluster_that_lost_its_references_gets_them_back_and_no_second_objects(world):
    await start(world, *class_objects(MACHINES), topology_cluster())
    before = (await world.get(Cluster, "c")).spec
    await world.edit(Cluster, "c", {"infrastructureRef": None, "controlPlaneRef": None})
    assert (await world.get(Cluster, "c")).spec == before
    assert [len(await world.all(kind)) for kind in ("ToyCluster", "ToyControlPlane")] == [1, 1]


@pytest.mark.parametrize(
    ("label", "outcome"), [("deployment-name", "True/ReconcileSucceeded"), ("owned", "False/ReconcileFailed")]
)
async def test_a_deployment_that_lost_a_label_gets_no_twin(world, label, outcome):
    await start(world, *class_objects(), topology_cluster(entry("w")))
    [name] = names(await world.all(MachineDeployment))
    await world.edit(MachineDeployment, name, labels={OF_TOPOLOGY + label: None})
    assert (names((await workers(world)).values()), await reconciled(world)) == ([name], outcome)


async def test_a_providers_object_that_has_the_wanted_name_is_not_taken_over(world):
    theirs = await world.create(toy("ToyControlPlane", "c", {"version": "v1.30.0"}))
    await start(world, *class_objects({"naming": {"template": "{{ .cluster.name }}"}}), topology_cluster())
    assert "control plane is taken" in message(await world.get(Cluster, "c"), "TopologyReconciled")
    assert (await world.get("ToyControlPlane", "c"))["spec"] == theirs["spec"]
    await world.delete("ToyControlPlane", "c")
    await world.wait(30)
    assert owners(await world.get("ToyControlPlane", "c")) == [("Cluster", True)]


async def test_two_workers_that_would_share_a_name_are_refused_before_anything_is_made(world):
    alike = worker_class(naming={"template": "{{ .cluster.name }}-workers"})
    await start(world, *class_objects(workers=[alike]), topology_cluster(entry("a"), entry("b")))
    assert "is taken" in message(await world.get(Cluster, "c"), "TopologyReconciled")
    assert await world.all(MachineDeployment) == await world.all("ToyCluster") == []


async def test_another_clusters_health_check_of_the_same_name_stays(world):
    labels = {OF_TOPOLOGY + "owned": ""}
    theirs = make(MachineHealthCheck, "w", health_check(clusterName="other").spec.to_dict(), labels=labels)
    plain = worker_class(naming={"template": "{{ .machineDeployment.topologyName }}"})
    await start(world, theirs, *class_objects(workers=[plain]), topology_cluster(entry("w")))
    assert names(await world.all(MachineDeployment)) == names(await world.all(MachineHealthCheck)) == ["w"]


async def test_names_come_from_the_classs_templates_and_never_change(world):
    def naming(text):
        return {"naming": {"template": text}}

    objects = class_objects(
        naming("plane-{{ .cluster.name }}"),
        [worker_class(**naming("{{ .machineDeployment.topologyName }}" + "x" * 70))],
    )
    await start(world, *objects, topology_cluster(entry("w")))
    await world.edit(ClusterClass, "k", {"controlPlane": naming("other")} | with_workers(worker_class()))
    assert names(await world.all("ToyControlPlane")) == ["plane-c"]
    assert re.fullmatch("wx{57}[a-z0-9]{5}", *names(await world.all(MachineDeployment)))


async def test_what_a_topology_makes_inherits_the_watch_filter(world):
    cluster = topology_cluster(entry("w", **CHECKED))
    cluster.metadata.labels = mine = {PREFIX + "watch-filter": "a"}
    await start(world, *class_objects(), cluster)
    kinds = "ToyCluster", "ToyControlPlane", "ToyConfigTemplate", MachineDeployment, MachineHealthCheck
    assert [len(await world.all(kind, labels=mine)) for kind in kinds] == [1] * 5


async def test_the_classs_availability_gates_hold_unless_the_cluster_has_its_own(world):
    await start(world, *class_objects(availabilityGates=[{"conditionType": "Theirs"}]), topology_cluster())
    assert await world.says(Cluster, "c", "Available") == "Unknown/AvailableUnknown"
    await world.edit(Cluster, "c", {"availabilityGates": [{"conditionType": "InfrastructureReady"}]})
    assert await world.says(Cluster, "c", "Available") == "True/Available"


async def test_a_deployment_that_the_cache_lacks_is_not_made_again(world, monkeypatch):
    await start(world, *class_objects(), topology_cluster())
    await world.restart_with_late_cache(monkeypatch, "machinedeployments")
    labels = OWNED | {OF_TOPOLOGY + "deployment-name": "w"}
    for kind in ("ToyMachineTemplate", "ToyConfigTemplate"):
        await world.edit(kind, "t", labels={OF_TOPOLOGY + "owned": ""})
    await world.create(deployment(0, metadata={"labels": labels}))
    await change(world, **with_workers(entry("w")))
    assert names(await world.all(MachineDeployment)) == ["d"]


async def test_a_deleted_class_stays_and_works_until_its_last_cluster_is_gone(world):
    await start(world, *class_objects(), topology_cluster(entry("a")))
    await world.delete(ClusterClass, "k")
    await change(world, **with_workers(entry("a", replicas=2)))
    assert message(await world.get(ClusterClass, "k"), "Deleting") == "Waiting for the Clusters default/c"
    assert (await workers(world))["a"].spec.replicas == 2
    await world.delete(Cluster, "c")
    await world.wait(15)
    assert await world.all(Cluster) == await world.all(ClusterClass) == []
