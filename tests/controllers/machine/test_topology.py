import re

import pytest

from reconcilekit import ForbiddenError
from reconcilekit.api.core.v1 import Namespace
from reconcilekit.controllers.machine import topology
from reconcilekit.controllers.machine.api import (
    Cluster,
    ClusterClass,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachineSet,
)
from tests.controllers.machine.objects import (
    PREFIX,
    VERSION,
    adding,
    class_objects,
    deployment,
    entry,
    kubeconfig,
    open_crd,
    open_crds,
    patch,
    ref,
    rolling,
    template,
    template_ref,
    topology_cluster,
    variable,
    with_workers,
    worker_class,
)
from tests.controllers.machine.world import add_topology, deleting, message, names, owners, says

OF_TOPOLOGY = "topology.cluster.x-k8s.io/"
OWNED = {PREFIX + "cluster-name": "c", OF_TOPOLOGY + "owned": ""}
MACHINES = {"machineInfrastructure": {"templateRef": template_ref("ToyMachineTemplate", "t")}}
CHECKED = {"healthCheck": {"checks": {"nodeStartupTimeoutSeconds": 100}}}
FLAVORED = {
    "variables": [variable("flavor", {"type": "string", "default": "small"})],
    "patches": [
        patch(
            "ToyMachineTemplate",
            {"controlPlane": True, "machineDeploymentClass": {"names": ["*"]}},
            adding("flavor", variable="flavor"),
        )
    ],
}
LARGE = {"variables": [{"name": "flavor", "value": "large"}]}
NEXT = "v1.34.0"


async def start(world, *objects, provider=True):
    await world.start(extra=add_topology, provider=provider)
    await world.create(kubeconfig(), *objects)


async def change(world, **topology):
    await world.edit(Cluster, "c", {"topology": topology})


async def reconciled(world):
    return await world.says(Cluster, "c", "TopologyReconciled")


async def workers(world):
    return {
        one.metadata.labels[OF_TOPOLOGY + "deployment-name"]: one
        for one in await world.all(MachineDeployment)
    }


async def copies(world, kind="ToyMachineTemplate"):
    return await world.all(kind, labels=OWNED)


async def versions(world):
    [plane] = await world.all("ToyControlPlane")
    return [
        plane["spec"]["version"],
        *(one.spec.template.spec.version for one in (await workers(world)).values()),
    ]


async def plane_reports(world):
    [plane] = await world.all("ToyControlPlane")
    await world.status("ToyControlPlane", plane.metadata.name, version=plane["spec"]["version"])
    await world.wait(15)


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
        ({"workers": {"machinePools": [{"name": "p", "class": "p"}]}}, "machinePools"),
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


async def test_our_fields_are_restored_and_removed_while_others_stay(world):
    await start(world, *class_objects(), topology_cluster(entry("w", replicas=2, minReadySeconds=5)))
    [name], made = names(await world.all("ToyCluster")), (await workers(world))["w"].metadata.name
    await world.edit("ToyCluster", name, {"flavor": "theirs", "region": "theirs"})
    assert (await world.get("ToyCluster", name))["spec"] == {"flavor": "small", "region": "theirs"}
    await change(world, **with_workers({"name": "w", "class": "general"}))
    spec = (await world.get(MachineDeployment, made)).spec
    assert (spec.replicas, spec.template.spec.min_ready_seconds) == (2, None)
    await world.edit(MachineDeployment, made, {"replicas": 3})
    assert (await world.get(MachineDeployment, made)).spec.replicas == 3
    assert "TopologyUpdate" in await world.events("c")


async def test_the_topologys_health_check_replaces_or_disables_the_classs(world):
    await start(world, *class_objects(CHECKED, [worker_class(**CHECKED)]), topology_cluster(entry("w")))
    await change(
        world,
        **with_workers(entry("w", healthCheck={"remediation": {"triggerIf": {"unhealthyInRange": "[1-2]"}}})),
    )
    [check] = await world.all(MachineHealthCheck)
    assert (
        check.spec.checks.node_startup_timeout_seconds,
        check.spec.remediation.trigger_if.unhealthy_in_range,
    ) == (600, "[1-2]")
    await change(world, **with_workers(entry("w", healthCheck={"enabled": False})))
    assert await world.all(MachineHealthCheck) == []


async def test_a_changed_template_is_rotated_and_the_former_copy_goes_with_its_last_user(world):
    await start(world, *class_objects(MACHINES, **FLAVORED), topology_cluster(entry("w")))
    await world.wait(15)
    before, bootstrap = names(await copies(world)), names(await copies(world, "ToyConfigTemplate"))
    await world.edit("ToyMachineTemplate", "t", labels={"new": "1"})
    await world.edit(Cluster, "c", labels={"nudge": "1"})
    assert names(one for one in await copies(world) if "new" in one.metadata.labels) == before

    [old] = names(await world.all(Machine))
    await world.edit("ToyMachine", old, finalizers=["example.com/hold"])
    await change(world, **LARGE)
    assert sorted(one.get("spec", "template", "spec", "flavor") for one in await copies(world)) == [
        "large",
        "large",
        "small",
    ]
    await world.edit("ToyMachine", old, finalizers=None)
    assert len({*names(await copies(world))} - {*before}) == len(await copies(world)) == 2
    assert [one["spec"]["flavor"] for one in await world.all("ToyMachine")] == ["large"]
    assert names(await copies(world, "ToyConfigTemplate")) == bootstrap


async def test_a_template_that_names_itself_is_not_rotated_for_ever(world):
    naming = adding("own", variable="builtin.machineDeployment.infrastructureRef.name")
    patches = [
        *FLAVORED["patches"],
        patch("ToyMachineTemplate", {"machineDeploymentClass": {"names": ["gen*"]}}, naming, name="q"),
    ]
    await start(world, *class_objects(**FLAVORED | {"patches": patches}), topology_cluster(entry("w")))
    await change(world, **LARGE)
    await world.wait(15)
    [copy] = await copies(world)
    assert copy["spec"]["template"]["spec"] == {"flavor": "large", "own": copy.metadata.name}


async def test_a_bootstrap_template_may_change_its_kind(world):
    await start(
        world, *class_objects(), template("ToyFixTemplate", "t"), topology_cluster(entry("w", replicas=0))
    )
    other = worker_class(bootstrap={"templateRef": template_ref("ToyFixTemplate", "t")})
    await world.edit(ClusterClass, "k", with_workers(other))
    assert (await workers(world))["w"].spec.template.spec.bootstrap.config_ref.kind == "ToyFixTemplate"
    assert await copies(world, "ToyConfigTemplate") == []


async def test_removed_workers_take_their_things_along_and_hold_up_nothing(world):
    await start(
        world, *class_objects(workers=[worker_class(**CHECKED)]), topology_cluster(entry("w")), deployment(0)
    )
    await world.wait(15)
    finalizers = [
        one.metadata.finalizers for kind in (MachineDeployment, MachineSet) for one in await world.all(kind)
    ]
    assert [any("topology" in name for name in each) for each in finalizers] == [True, False, True, False]
    await world.delete(MachineDeployment, "d")
    await world.edit("ToyMachine", *names(await world.all(Machine)), finalizers=["example.com/hold"])
    await change(world, version=NEXT, **with_workers())
    assert (len(deleting(await world.all(MachineDeployment))), await reconciled(world)) == (
        1,
        "True/ReconcileSucceeded",
    )
    assert (
        await copies(world)
        == await copies(world, "ToyConfigTemplate")
        == await world.all(MachineHealthCheck)
        == []
    )
    assert names(await world.all("ToyMachineTemplate")) == ["t"]


async def manual(world, *entries, **class_spec):
    """A running cluster whose control plane and Machines move only when told to."""
    await start(world, *class_objects(**class_spec), topology_cluster(*entries), provider=False)
    await world.status(
        "ToyCluster", *names(await world.all("ToyCluster")), initialization={"provisioned": True}
    )
    await world.status(
        "ToyControlPlane",
        *names(await world.all("ToyControlPlane")),
        initialization={"controlPlaneInitialized": True},
    )
    await plane_reports(world)
    await world.provision_all()


async def test_the_control_plane_upgrades_first_and_then_the_workers_in_turn_rolling_once(world):
    await manual(world, entry("a"), entry("b"), **FLAVORED)
    await change(world, version=NEXT, **LARGE, **with_workers(entry("a"), entry("b", **CHECKED), entry("c")))
    assert (await versions(world), await reconciled(world)) == (
        [NEXT, VERSION, VERSION],
        "False/ClusterUpgrading",
    )
    assert (len(await copies(world)), len(await world.all(MachineHealthCheck))) == (2, 1)
    assert await world.says(Cluster, "c", "Available") == "True/Available"
    await plane_reports(world)
    assert await versions(world) == [NEXT, NEXT, VERSION, NEXT]
    await change(world, version="v1.34.1")
    await change(world, version=NEXT)
    await world.provision_all()
    assert await versions(world) == [NEXT] * 4
    await world.provision_all()
    assert (await reconciled(world), (await world.get(Cluster, "c")).metadata.annotations) == (
        "True/ReconcileSucceeded",
        {},
    )
    assert [
        one.metadata.annotations["machinedeployment.clusters.x-k8s.io/revision"]
        for one in await world.all(MachineSet)
    ] == ["2", "2", "1"]


async def test_a_provisioning_control_plane_waits_and_gets_no_other_change(world):
    await start(world, *class_objects(), topology_cluster(), provider=False)
    await change(world, **with_workers(entry("w")))
    await change(world, version=NEXT, controlPlane={"replicas": 3})
    [plane] = await world.all("ToyControlPlane")
    assert (await versions(world), plane.get("spec", "replicas")) == ([VERSION, VERSION], None)


async def test_annotations_defer_hold_and_widen_an_upgrade(world):
    def annotated(name, key):
        return entry(name, metadata={"annotations": {OF_TOPOLOGY + key: ""}})

    await manual(
        world,
        annotated("a", "defer-upgrade"),
        entry("b"),
        entry("c"),
        annotated("d", "hold-upgrade-sequence"),
        entry("e"),
    )
    await world.edit(
        Cluster, "c", {"topology": {"version": NEXT}}, annotations={OF_TOPOLOGY + "upgrade-concurrency": "2"}
    )
    await plane_reports(world)
    assert await versions(world) == [NEXT, VERSION, NEXT, NEXT, VERSION, VERSION]
    await world.provision_all()
    assert await reconciled(world) == "False/MachineDeploymentsUpgradeDeferred"
    await world.delete(Machine, names(await world.all(Machine))[0])
    [held] = await world.all(MachineSet, labels={OF_TOPOLOGY + "deployment-name": "a"})
    assert "ControlPlaneVersionSkew" in message(held, "ScalingUp")


async def test_a_long_jump_goes_in_steps_and_workers_follow_only_when_they_must(world):
    listed = [VERSION, "v1.34.0", "v1.34.1", "v1.35.0", "v1.36.0", "v1.37.0"]
    await manual(world, entry("w"), kubernetesVersions=listed)
    await change(world, version="v1.34.7")
    assert await reconciled(world) == "False/ReconcileFailed"
    await change(world, version="v1.37.0")
    for step in ("v1.34.1", "v1.35.0", "v1.36.0"):
        assert await versions(world) == [step, VERSION]
        assert (await world.get(Cluster, "c")).metadata.annotations == {
            "topology.internal.cluster.x-k8s.io/upgrade-step": step
        }
        await plane_reports(world)
    assert await versions(world) == ["v1.36.0"] * 2
    await world.provision_all()
    assert await versions(world) == ["v1.37.0", "v1.36.0"]


async def test_a_copy_of_a_cluster_is_refused_the_originals_objects(world):
    await start(world, *class_objects(), topology_cluster())
    before, original = await world.all("ToyControlPlane"), await world.get(Cluster, "c")
    await world.create(
        Cluster.from_dict(topology_cluster(name="copy").to_dict() | {"spec": original.spec.to_dict()})
    )
    assert "belongs to Cluster c" in message(await world.get(Cluster, "copy"), "TopologyReconciled")
    await world.delete(Cluster, "copy")
    assert (names(await world.all(Cluster)), await world.all("ToyControlPlane")) == (["c"], before)
