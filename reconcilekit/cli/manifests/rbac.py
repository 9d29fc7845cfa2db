"""A ServiceAccount with exactly the permissions given: a Role for each namespace, a ClusterRole for the rest."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from reconcilekit.cli.manifests.workload import Installation
from reconcilekit.model.merge_patch import Json
from reconcilekit.runtime import Permission

_GROUP = "rbac.authorization.k8s.io"


def rbac(where: Installation, permissions: Iterable[Permission]) -> Iterator[Json]:
    yield where.document("v1", "ServiceAccount")
    for namespace, granted in groupby(sorted(permissions), key=lambda permission: permission.namespace):
        yield from bound_role(where, where.name, namespace, _rules(granted))


def bound_role(where: Installation, name: str, namespace: str, rules: list[Json]) -> Iterator[Json]:
    account = {"kind": "ServiceAccount", "name": where.name, "namespace": where.namespace}
    kind = "Role" if namespace else "ClusterRole"
    # Outside its own namespace, the name must differ from that of another installation.
    name = name if namespace == where.namespace else f"{where.namespace}:{name}"
    yield where.document(f"{_GROUP}/v1", kind, name=name, namespace=namespace) | {"rules": rules}
    yield where.document(f"{_GROUP}/v1", f"{kind}Binding", name=name, namespace=namespace) | {
        "roleRef": {"apiGroup": _GROUP, "kind": kind, "name": name},
        "subjects": [account],
    }


def _rules(permissions: Iterable[Permission]) -> list[Json]:
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), granted in groupby(permissions, key=lambda one: (one.group, one.resource)):
        alike.setdefault((group, tuple(one.verb for one in granted)), []).append(resource)
    return [
        {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
        for (group, verbs), resources in alike.items()
    ]
