"""What operators rely on in built-in kinds. Each test runs on the real server too, which checks the expectation."""

import copy
from datetime import timedelta

import pytest

from reconcilekit.api.apps.v1 import Deployment, StatefulSet
from reconcilekit.api.batch.v1 import Job
from reconcilekit.api.core.v1 import ConfigMap, PersistentVolumeClaim, Pod, Secret, Service
from reconcilekit.api.rbac.v1 import RoleBinding
from reconcilekit.client import ApiError, ConflictError, MergePatch
from reconcilekit.testing import in_memory_cluster

pytestmark = pytest.mark.cluster("memory", "real")

POD = {"containers": [{"name": "a", "image": "a:1", "ports": [{"containerPort": 80}]}]}
SET = {"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": POD}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
BODIES = {
    Deployment: {"spec": SET},
    StatefulSet: {"spec": SET | {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}]}},
    Job: {"spec": {"template": {"spec": POD | {"restartPolicy": "Never"}}}},
    Service: {"spec": {"ports": [{"port": 80}]}},
    Pod: {"spec": POD},
    PersistentVolumeClaim: {"spec": CLAIM},
    Secret: {},
    ConfigMap: {},
    RoleBinding: {"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "a"}},
}


def new(kind, name=None, **body):
    metadata = {"namespace": "default"} | ({"name": name} if name else {"generateName": "x-"})
    return kind.from_dict(copy.deepcopy({"metadata": metadata} | BODIES[kind] | body))


def at(obj, path):
    value = obj.to_dict()
    for part in path.split("."):
        value = value[int(part)] if part.isdigit() else value.get(part, {})
    return value


def name_of(value):
    return getattr(value, "__name__", value if isinstance(value, str) else "")


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        (Deployment, "spec.replicas", 1),
        (Deployment, "spec.strategy.type", "RollingUpdate"),
        (Deployment, "spec.template.spec.containers.0.imagePullPolicy", "IfNotPresent"),
        (StatefulSet, "spec.podManagementPolicy", "OrderedReady"),
        (Service, "spec.type", "ClusterIP"),
        (Service, "spec.ports.0.targetPort", 80),
        (Job, "spec.backoffLimit", 6),
        (PersistentVolumeClaim, "status.phase", "Pending"),
        (PersistentVolumeClaim, "metadata.finalizers", ["kubernetes.io/pvc-protection"]),
    ],
    ids=name_of,
)
async def test_the_server_fills_in_a_default(cluster, kind, path, value):
    assert at(await cluster.client.create(new(kind)), path) == value


async def test_a_service_gets_an_address(cluster):
    assert at(await cluster.client.create(new(Service)), "spec.clusterIP")


async def test_a_job_gets_a_selector(cluster):
    assert at(await cluster.client.create(new(Job)), "spec.selector.matchLabels")


async def test_quantities_are_made_canonical(cluster):
    claim = new(PersistentVolumeClaim, spec=CLAIM | {"resources": {"requests": {"storage": "1024Mi"}}})
    assert at(await cluster.client.create(claim), "spec.resources.requests.storage") == "1Gi"


RELABEL = {"selector": {"matchLabels": {"c": "d"}}, "template": {"metadata": {"labels": {"c": "d"}}}}


@pytest.mark.parametrize(
    ("kind", "what", "patch"),
    [
        (Deployment, "selector", {"spec": RELABEL}),
        (StatefulSet, "selector", {"spec": RELABEL}),
        (StatefulSet, "claim-templates", {"spec": {"volumeClaimTemplates": None}}),
        (Job, "template", {"spec": {"template": {"spec": {"containers": [{"name": "a", "image": "a:2"}]}}}}),
        (Service, "clusterIP", {"spec": {"clusterIP": "None", "clusterIPs": ["None"]}}),
        (Pod, "restartPolicy", {"spec": {"restartPolicy": "Never"}}),
        (PersistentVolumeClaim, "shrinking", {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}),
        (Secret, "type", {"type": "example.com/other"}),
        (RoleBinding, "roleRef", {"roleRef": {"name": "b"}}),
    ],
    ids=name_of,
)
async def test_an_immutable_field_cannot_change(cluster, kind, what, patch):
    obj = await cluster.client.create(new(kind))
    with pytest.raises(ApiError) as refused:
        await cluster.client.patch(obj, MergePatch(patch))
    assert refused.value.code == 422


@pytest.mark.parametrize(
    ("kind", "what", "spec"),
    [
        (Deployment, "selector-matches-nothing", SET | {"selector": {"matchLabels": {"c": "d"}}}),
        (Job, "restarts-always", {"template": {"spec": POD}}),
        (Service, "two-unnamed-ports", {"ports": [{"port": 80}, {"port": 81}]}),
    ],
    ids=name_of,
)
async def test_an_invalid_spec_is_refused(cluster, kind, what, spec):
    with pytest.raises(ApiError) as refused:
        await cluster.client.create(new(kind, spec=spec))
    assert refused.value.code == 422


async def test_assigning_the_containers_again_is_seen_as_a_change(cluster):
    """The usual `create_or_patch` body drops the defaults, so on a cluster it differs on every reconcile."""
    deployment = await cluster.client.create(new(Deployment))
    async with cluster.client.create_or_patch(Deployment, deployment.key) as live:
        live.spec.template.spec.containers = new(Deployment).spec.template.spec.containers
        assert live.to_dict() != deployment.to_dict()


async def test_apply_conflicts_on_replicas(cluster):
    await cluster.client.apply(new(Deployment, "fought", spec=SET | {"replicas": 2}), field_manager="one")
    with pytest.raises(ConflictError):
        await cluster.client.apply(new(Deployment, "fought", spec=SET | {"replicas": 3}), field_manager="two")


async def test_apply_merges_containers_by_name(cluster):
    await cluster.client.apply(new(Deployment, "merged"), field_manager="one")
    sidecar = {"template": {"spec": {"containers": [{"name": "b", "image": "b"}]}}}
    merged = await cluster.client.apply(new(Deployment, "merged", spec=sidecar), field_manager="two")
    assert {each.name for each in merged.spec.template.spec.containers} == {"a", "b"}


async def test_applying_the_same_again_changes_nothing(cluster):
    first = await cluster.client.apply(new(Deployment, "same"))
    assert (
        await cluster.client.apply(new(Deployment, "same"))
    ).metadata.resource_version == first.metadata.resource_version


async def test_status_is_a_subresource(cluster):
    created = await cluster.client.create(new(Deployment, status={"replicas": 5}))
    deployment = await cluster.client.get(Deployment, created.key)
    assert not deployment.status.replicas
    await cluster.client.patch_status(
        deployment, MergePatch({"spec": {"paused": True}, "status": {"replicas": 2}})
    )
    assert (deployment.status.replicas, deployment.metadata.generation, bool(deployment.spec.paused)) == (
        2,
        1,
        False,
    )


async def test_an_annotation_raises_a_deployments_generation(cluster):
    deployment = await cluster.client.create(new(Deployment))
    await cluster.client.patch(deployment, MergePatch({"metadata": {"annotations": {"a": "b"}}}))
    assert deployment.metadata.generation == 2


async def test_a_claim_outlasts_its_deletion_only_while_a_pod_uses_it():
    async with in_memory_cluster() as cluster:
        claim = await cluster.client.create(new(PersistentVolumeClaim, "data"))
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
        pod = await cluster.client.create(new(Pod, spec=POD | {"nodeName": "one", "volumes": volumes}))
        await cluster.client.delete(claim)
        assert await cluster.client.find(PersistentVolumeClaim, claim.key)
        await cluster.client.delete(pod, grace_period=timedelta())
        assert await cluster.client.find(PersistentVolumeClaim, claim.key) is None
