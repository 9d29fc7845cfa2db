from datetime import UTC, datetime, timedelta

import pytest

from reconcilekit import KindNotServedError, NotFoundError, Unstructured
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine import external, mdutil, noderefutil
from reconcilekit.controllers.machine.admission import default, validate
from reconcilekit.controllers.machine.api import Cluster, ContractReference, Machine, TemplateReference
from tests.controllers.machine.objects import (
    PREFIX,
    cluster_objects,
    deployment,
    gvk,
    health_check,
    machine_set,
    machine_spec,
    make,
    ref,
    rolling,
    template,
    template_ref,
)
from tests.controllers.machine.world import node_status, owners

NOW = datetime(2030, 1, 1, tzinfo=UTC)
LIMITS = "spec.rollout.strategy.rollingUpdate"
WITH_INFRASTRUCTURE = {"infrastructureRef": ref("ToyCluster", "c")}


@pytest.mark.parametrize(
    ("obj", "path"),
    [
        (deployment(selector={"matchLabels": {"a b": "c"}}), "spec.selector"),
        (machine_set(selector={"matchLabels": {"app": "other"}}), "spec.selector"),
        (health_check(selector={}), "spec.selector"),
        (make(Machine, "m", machine_spec("m", bootstrap={})), "spec.bootstrap"),
        (deployment(machine={"clusterName": "other"}), "spec.template.spec.clusterName"),
        (deployment(machine={"version": "1.33"}), "spec.template.spec.version"),
        (deployment(rollout=rolling("1", 0)), f"{LIMITS}.maxSurge"),
        (deployment(remediation={"maxInFlight": -1}), "spec.remediation.maxInFlight"),
        (
            health_check(remediation={"triggerIf": {"unhealthyInRange": "[3-1]"}}),
            "spec.remediation.triggerIf.unhealthyInRange",
        ),
        (machine_set(-1), "spec.replicas"),
        (machine_set(machineNaming={"template": "{{ .machineSet.name }}"}), "spec.machineNaming.template"),
        (machine_set(machineNaming={"template": "{{ .random"}), "spec.machineNaming.template"),
        (make(Cluster, "c" * 64, WITH_INFRASTRUCTURE), "metadata.name"),
        (make(Cluster, "c", {"paused": False}), "spec"),
        (deployment(rollout=rolling(0, "0%")), LIMITS),
        (health_check(checks={"nodeStartupTimeoutSeconds": 29}), "spec.checks.nodeStartupTimeoutSeconds"),
        (
            make(
                Cluster,
                "c",
                WITH_INFRASTRUCTURE
                | {"clusterNetwork": {"pods": {"cidrBlocks": ["10.0.0.0/8", "10.0.0.1"]}}},
            ),
            "spec.clusterNetwork.pods.cidrBlocks[1]",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_validation_names_the_field(obj, path):
    assert [error.path for error in validate(default(obj))] == [path]


def test_some_changes_are_refused():
    assert validate(default(deployment()), deployment()) == []
    assert [error.path for error in validate(default(deployment(cluster="b")), deployment())] == [
        "spec.clusterName"
    ]
    old = cluster_objects()[-1]
    assert (
        str(*validate(make(Cluster, "c", WITH_INFRASTRUCTURE), old))
        == "Cluster default/c: spec.controlPlaneRef cannot be removed"
    )


def test_replicas_default_to_the_former_count_within_the_autoscalers_range():
    sizes = {
        f"{PREFIX}cluster-api-autoscaler-node-group-{end}-size": size
        for end, size in (("min", "3"), ("max", "5"))
    }
    scaled = deployment(None, metadata={"annotations": sizes})
    assert [default(scaled, old).spec.replicas for old in (None, deployment(4), deployment(9))] == [3, 4, 5]
    assert default(deployment(None), deployment(9)).spec.replicas == 9
    assert scaled.spec.replicas is None


def test_the_arithmetic_of_deployments():
    wanting = default(deployment(10, rollout=rolling("25%", "25%")))
    assert (mdutil.max_surge(wanting), mdutil.max_unavailable(wanting)) == (3, 2)
    assert mdutil.resolve_fenceposts(0, "10%", 5) == (0, 1)
    annotations = {f"machinedeployment.clusters.x-k8s.io/{key}": "4" for key in ("revision", "max-replicas")}
    small, large = (
        machine_set(1, "a", machine={"minReadySeconds": 5}),
        machine_set(2, "b", metadata={"annotations": annotations}),
    )
    other = machine_set(8, "c", machine={"failureDomain": "x"})
    every = [small, large, other]
    assert mdutil.find_new_machine_set(wanting, every, NOW) is large
    assert mdutil.find_old_machine_sets(wanting, every, NOW) == [small, other]
    assert (mdutil.max_revision(every), mdutil.new_ms_new_replicas(wanting, every, 2)) == (4, 4)
    assert [mdutil.get_proportion(large, wanting, 9, added) for added in (0, 7)] == [5, 2]
    assert (
        mdutil.compute_hash(small.spec.template)
        == mdutil.compute_hash(large.spec.template)
        != mdutil.compute_hash(other.spec.template)
    )


def test_nodes_and_provider_ids():
    ready, silent = (
        Node.from_dict({"status": node_status(NOW, Ready=state)}) for state in ("True", "Unknown")
    )
    assert [noderefutil.is_node_ready(one) for one in (ready, silent, Node())] == [True, False, False]
    assert [noderefutil.is_node_unreachable(one) for one in (ready, silent, Node())] == [False, True, False]
    assert [noderefutil.is_node_available(ready, 5, NOW + timedelta(seconds=age)) for age in (4, 6)] == [
        False,
        True,
    ]
    assert (noderefutil.get_ready_condition(silent).status, noderefutil.get_ready_condition(Node())) == (
        "Unknown",
        None,
    )
    parsed = noderefutil.ProviderID.parse("aws:///zone/i-1")
    assert (parsed.cloud_provider, parsed.id, parsed == noderefutil.ProviderID.parse("aws:///i-1")) == (
        "aws",
        "i-1",
        False,
    )
    for text in ("", "i-1", "://i-1", "aws:///zone/"):
        with pytest.raises(ValueError, match="no provider ID"):
            noderefutil.ProviderID.parse(text)


async def test_a_template_is_cloned_read_and_deleted_by_reference(world):
    client = world.client
    source = await world.create(
        template("ToyMachineTemplate", "t", metadata={"labels": {"a": "own", "b": "own"}})
    )
    reference = TemplateReference.from_dict(template_ref("ToyMachineTemplate", "t"))
    made = await external.clone_template(
        client, reference, "default", cluster_name="c", owner=source, labels={"b": "given"}
    )
    clone = await external.get(client, made, "default")
    assert (made.kind, made.name[:2], owners(clone)) == ("ToyMachine", "t-", [("ToyMachineTemplate", False)])
    assert clone.metadata.labels == {"a": "own", "b": "given", PREFIX + "cluster-name": "c"}
    with pytest.raises(ValueError, match="no template"):
        external.generate_template(clone, namespace="default", cluster_name="c")
    await external.delete(client, made, "default")
    with pytest.raises(NotFoundError):
        await external.get(client, made, "default")
    with pytest.raises(KindNotServedError, match="install the provider"):
        await external.get(client, ContractReference.from_dict(ref("Unknown", "x")), "default")


def test_a_providers_status_is_read_under_either_contract():
    older, newer, failed = (
        Unstructured.from_dict({"status": status})
        for status in (
            {"ready": True},
            {"initialization": {"controlPlaneInitialized": True}},
            {"failureReason": "R"},
        )
    )
    assert [(external.is_ready(one), external.is_initialized(one)) for one in (older, newer)] == [
        (True, False),
        (False, True),
    ]
    assert external.failures_from(failed) == ("R", "")


async def test_an_object_tracker_watches_each_kind_once(world):
    async def reconcile(request):
        seen.append(request.key.name)

    def setup(manager):
        trackers.append(external.ObjectTracker(manager.controller(Cluster).complete(reconcile)))

    seen, trackers = [], []
    await world.cluster.start(setup)
    added = [
        trackers[0].watch(gvk("ToyMachineTemplate"), handler)
        for handler in (lambda one: one.key, lambda _: machine_set().key)
    ]
    created = await world.create(template("ToyMachineTemplate", "t"))
    assert (added, seen) == ([True, False], ["t"])
    assert external.get_object_reference(created).to_dict() == ref("ToyMachineTemplate", "t")


def test_templates_are_equal_but_for_what_changes_in_place():
    first, slower, elsewhere = (
        machine_set(machine=machine).spec.template
        for machine in ({}, {"minReadySeconds": 5}, {"failureDomain": "x"})
    )
    assert [mdutil.equal_machine_template(first, other) for other in (slower, elsewhere)] == [True, False]
