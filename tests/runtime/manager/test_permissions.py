import ssl

import pytest

from reconcilekit import (
    Condition,
    GroupVersionKind,
    LeaderElection,
    Manager,
    Model,
    ObjectReconciler,
    Resource,
    field,
    metadata_only,
    model,
    resource,
)
from reconcilekit.api.core.v1 import ConfigMap, Endpoints, Node, Pod, Secret

READ = "get list watch"


@model
class OxStatus(Model):
    conditions: list[Condition] = field(factory=list)


@resource("farm.example.com/v1", plural="oxen")
class Ox(Resource):
    status: OxStatus = field(factory=OxStatus)


async def idle(request):
    pass


def granted(manager):
    """Verbs by `resource`, or by `resource in namespace`."""
    verbs = {}
    for one in manager.describe().permissions(own_namespace="home"):
        name = one.resource + (f" in {one.namespace}" if one.namespace else "")
        verbs[name] = f"{verbs.get(name, '')} {one.verb}".strip()
    return verbs


def test_watching_built_in_kinds_grants_only_reading():
    manager = Manager()
    other = manager.add_cluster(None)
    builder = manager.controller(Pod).watches(metadata_only(Endpoints)).watches(Secret, cache=other.cache)
    builder.complete(idle).watch(ConfigMap)
    manager.cache.index(Node, "zone", lambda node: None)
    assert granted(manager) == {"pods": READ, "endpoints": READ, "nodes": READ, "configmaps": READ}


def test_a_status_a_finalizer_and_children_each_imply_their_writes():
    class Reconciler(ObjectReconciler[Ox]):
        finalizer = "example.com/yoke"
        reconcile = staticmethod(idle)

    manager = Manager()
    manager.controller(Ox).owns(ConfigMap).complete(Reconciler(manager.client))
    assert granted(manager) == {
        "configmaps": "create delete get list patch update watch",
        "oxen": "get list patch watch",
        "oxen/finalizers": "update",
        "oxen/status": "patch update",
    }


def test_a_condition_on_a_built_in_kind_implies_its_status():
    class Reconciler(ObjectReconciler[Pod]):
        condition = "example.com/Checked"
        reconcile = staticmethod(idle)

    manager = Manager()
    manager.controller(Pod).complete(Reconciler(manager.client))
    assert granted(manager) == {"pods": READ, "pods/status": "patch update"}


def test_permissions_reach_only_as_far_as_the_manager_watches():
    manager = Manager(namespaces=["a"])
    manager.cache.configure(Secret, namespaces=["vault"])
    manager.controller(Node).watches(Secret).watches(
        GroupVersionKind("farm.example.com", "v2", "Ox")
    ).complete(idle)
    manager.event_recorder()
    manager.permit(Pod, "create", subresource="eviction")
    manager.permit(ConfigMap, "get", namespace="kube-system")
    manager.permit("*.infra.example.com", "get")
    assert granted(manager) == {
        "nodes": READ,
        "secrets in vault": READ,
        "oxen in a": READ,
        "events in a": "create patch",
        "events in default": "create patch",
        "pods/eviction in a": "create",
        "configmaps in kube-system": "get",
        "*": "get",
    }


@pytest.mark.parametrize(
    ("shards", "verbs"), [(None, "create get update"), (4, "create delete get list update")]
)
def test_election_shards_and_secured_metrics_bring_their_own(shards, verbs):
    manager = Manager(leader_election=LeaderElection(name="x"), shards=shards)
    manager.secure_metrics(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    assert granted(manager) == {
        "leases in home": verbs,
        "events in home": "create patch",
        "tokenreviews": "create",
        "subjectaccessreviews": "create",
    }


@pytest.mark.parametrize(
    "arguments", [(Pod,), (Pod, "read"), (Pod, "get list"), ("Pod", "get"), ("pods/log", "get")]
)
def test_a_mistyped_permission_is_refused(arguments):
    with pytest.raises(ValueError, match=r"one or more of get|write plural\.group"):
        Manager().permit(*arguments)
