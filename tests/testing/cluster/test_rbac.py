import pytest

from reconcilekit import (
    Client,
    Config,
    ForbiddenError,
    LeaderElection,
    Manager,
    ObjectMeta,
    Operator,
    Unstructured,
)
from reconcilekit.api.core.v1 import ConfigMap, Secret
from reconcilekit.api.rbac.v1 import PolicyRule, Role, RoleBinding, RoleRef
from reconcilekit.cli.manifests.rbac import rbac
from reconcilekit.cli.manifests.workload import Installation
from reconcilekit.testing import in_memory_cluster
from tests.support.operator import eventually
from tests.testing.samples import Poster, named, poster, print_posters

pytestmark = pytest.mark.cluster(kinds=[Poster])


@pytest.mark.cluster("memory", "real")
async def test_the_wiring_alone_permits_an_ordinary_operator(cluster):
    election = LeaderElection(name="posters", namespace="default")
    await cluster.start(Operator(print_posters), rbac=True, leader_election=election)
    obj = await cluster.client.create(poster())
    await cluster.settle()
    assert await cluster.client.find(ConfigMap, obj.key)


async def test_a_missing_permit_fails_the_test_after_a_restart_too(cluster):
    def setup(manager):
        manager.controller(Poster).complete(lambda request: manager.client.list(Secret))

    await cluster.start(setup, rbac=True)
    await cluster.restart()
    await cluster.client.create(poster())
    with pytest.raises(ForbiddenError, match=r"to list secrets; add manager.permit\('secrets', 'list'\)"):
        await cluster.settle()


def role(verb):
    return Role(
        metadata=named("made"), rules=[PolicyRule(api_groups=[""], resources=["secrets"], verbs=[verb])]
    )


def binding():
    return RoleBinding(
        metadata=named("made"), role_ref=RoleRef(api_group="", kind="ClusterRole", name="absent")
    )


ELSEWHERE = ObjectMeta(name="made", namespace="kube-public")
CASES = {
    "a granted verb": (
        [(Secret, "create")],
        lambda client: client.create(Secret(metadata=named("made")), dry_run=True),
        True,
    ),
    "another namespace": (
        [(Secret, "create")],
        lambda client: client.create(Secret(metadata=ELSEWHERE)),
        False,
    ),
    "a wildcard": ([("*", "*")], lambda client: client.list(Secret, namespace="default"), True),
    "a list of all namespaces": ([(Secret, "list")], lambda client: client.list(Secret), False),
    "an apply that creates": (
        [(Secret, "patch")],
        lambda client: client.apply(Secret(metadata=named("made"))),
        False,
    ),
    "a role within its own": (
        [(Role, "create"), (Secret, "get")],
        lambda client: client.create(role("get"), dry_run=True),
        True,
    ),
    "a role beyond its own": (
        [(Role, "create"), (Secret, "get")],
        lambda client: client.create(role("list")),
        False,
    ),
    "escalate": (
        [(Role, "create", "escalate")],
        lambda client: client.create(role("list"), dry_run=True),
        True,
    ),
    "bind": (
        [(RoleBinding, "create"), ("clusterroles.rbac.authorization.k8s.io", "bind")],
        lambda client: client.create(binding(), dry_run=True),
        True,
    ),
}


async def is_allowed(request, client):
    try:
        await request(client)
    except ForbiddenError:
        return False
    return True


@pytest.mark.parametrize(("permits", "request_", "expected"), CASES.values(), ids=CASES)
@pytest.mark.cluster("real")
async def test_the_verdict_is_that_of_real_rbac_on_what_manifests_writes(
    cluster, control_plane, namespace, permits, request_, expected
):
    def setup(manager):
        for permit in [*permits, (ConfigMap, "list")]:
            manager.permit(*permit, namespace="default")

    def remembering(connection, **options):
        connections.append(connection)
        return Manager(connection, **options)

    outcomes, connections = [], []
    try:
        async with in_memory_cluster() as memory:
            manager = await memory.start(Operator(setup, manager_factory=remembering), rbac=True)
            outcomes.append(await is_allowed(request_, Client(connections[0])))
    except ForbiddenError:
        assert not expected

    for document in rbac(
        Installation("operator", namespace), manager.describe().permissions(own_namespace=namespace)
    ):
        await cluster.client.create(Unstructured.from_dict(document))
    kubeconfig = control_plane.add_user(f"system:serviceaccount:{namespace}:operator")
    async with Client(Config(kubeconfig=kubeconfig)) as client:
        await eventually(lambda: is_allowed(lambda c: c.list(ConfigMap, namespace="default"), client))
        outcomes.append(await is_allowed(request_, client))
    assert outcomes == [expected, expected]
