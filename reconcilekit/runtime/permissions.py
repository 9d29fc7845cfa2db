"""What a Manager asks of the API server, so that its RBAC can be generated and cannot drift from its code.

Nothing is enforced here. Registration only takes notes, and `permissions_of` reads them before the Manager runs.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from reconcilekit.cache.settings import OTHER_NAMESPACES
from reconcilekit.model import GroupVersionKind
from reconcilekit.model.kinds import Kind, KindView, view_of
from reconcilekit.runtime.known_kinds import is_built_in, look_up
from reconcilekit.runtime.reconciler import ObjectReconciler
from reconcilekit.runtime.sources import KindSource

if TYPE_CHECKING:
    from reconcilekit.runtime.manager import Manager

__all__ = ["Need", "Permission", "controller_needs", "declared_need", "needs_of", "permissions_of"]

_READ = ("get", "list", "watch")
_CHANGE = ("update", "patch")
_VERBS = (*_READ, "create", *_CHANGE, "delete", "deletecollection")
_SPECIAL_VERBS = ("*", "approve", "attest", "bind", "escalate", "impersonate", "sign", "use")


class Permission(NamedTuple):
    namespace: str
    """Empty for the whole cluster."""
    group: str
    resource: str
    verb: str


@attrs.frozen
class Need:
    target: KindView[Any] | str
    verbs: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    subresource: str = ""
    namespace: str | None = None
    as_cached: bool = False
    """Whether it reaches as far as the kind's own watches do, and not as far as the Manager's."""


def declared_need(
    kind: Kind[Any] | str, verbs: Sequence[str], subresource: str, namespace: str | None
) -> Need:
    if not verbs or any(verb not in (*_VERBS, *_SPECIAL_VERBS) for verb in verbs):
        raise ValueError(f"permit() takes one or more of {', '.join(_VERBS)}; it was given {list(verbs)}")
    if isinstance(kind, str) and not re.fullmatch(r"(\*|[a-z0-9-]+)(\.\*|(\.[a-z0-9-]+)*)", kind):
        raise ValueError(
            f"{kind!r} is not a resource; write plural.group, as in 'pods' or 'deployments.apps'"
        )
    return Need(kind if isinstance(kind, str) else view_of(kind), verbs, subresource, namespace)


def controller_needs(
    view: KindView[Any], owned: Sequence[KindView[Any]], reconciler: object
) -> Iterator[Need]:
    """The writes that a controller of a kind can be expected to make."""
    by_object = reconciler if isinstance(reconciler, ObjectReconciler) else None
    reports = bool(by_object and by_object.condition)
    definition = view.cls._definition
    has_status = definition.status_subresource if definition else reports
    # The status of a built-in kind has a controller of its own.
    if has_status and (reports or not is_built_in(view.gvk)):
        yield Need(view, _CHANGE, "status", as_cached=True)
    if (by_object and by_object.finalizer) or (reports and not (definition and has_status)):
        yield Need(view, ["patch"], as_cached=True)
    if owned:
        # Where OwnerReferencesPermissionEnforcement is on, blockOwnerDeletion takes this.
        yield Need(view, ["update"], "finalizers", as_cached=True)
    for child in owned:
        yield Need(child, ["create", *_CHANGE, "delete"], as_cached=True)


def needs_of(manager: "Manager") -> Iterator[Need]:
    """What has been declared, and the reading of every kind that is watched or indexed."""
    yield from manager._needs
    for controller in manager._controllers.values():
        for source in controller._sources:
            if isinstance(source, KindSource) and source.cache is manager.cache:
                yield Need(source.view, _READ, as_cached=True)
    yield from (Need(view_of(gvk), _READ, as_cached=True) for gvk, _ in manager.cache._feeds)


def permissions_of(manager: "Manager", *, own_namespace: str) -> list[Permission]:
    """All that a Manager needs in its own cluster, when its Pod is in `own_namespace`."""
    needs = [*needs_of(manager), *_needs_of_settings(manager, own_namespace)]
    found = {permission for need in needs for permission in _spelled_out(need, manager)}
    return sorted(one for one in found if not one.namespace or one._replace(namespace="") not in found)


def _needs_of_settings(manager: "Manager", own_namespace: str) -> Iterator[Need]:
    if election := manager._election:
        namespace = election.namespace or own_namespace
        verbs = ["get", "create", "update", *(["list", "delete"] if manager._shards else [])]
        yield Need("leases.coordination.k8s.io", verbs, namespace=namespace)
        yield Need("events", ["create", "patch"], namespace=namespace)
    if manager._endpoints.authorize:
        yield Need("tokenreviews.authentication.k8s.io", ["create"], namespace="")
        yield Need("subjectaccessreviews.authorization.k8s.io", ["create"], namespace="")


def _spelled_out(need: Need, manager: "Manager") -> Iterator[Permission]:
    gvk: GroupVersionKind | None = None
    if isinstance(need.target, str):
        resource, _, group = need.target.partition(".")
        namespaced = None
    else:
        gvk = need.target.gvk
        group, (resource, namespaced) = gvk.group, look_up(need.target)
    settings = manager.cache._settings
    namespaces = settings._namespaces(gvk) if need.as_cached and gvk else []
    if need.namespace is not None:
        namespaces = [] if namespaced is False else [need.namespace]
    elif namespaced:
        namespaces = namespaces or settings._namespaces(None)
        # An Event about a cluster-scoped object is kept in `default`.
        if namespaces and resource == "events" and _uses_cluster_scope(manager):
            namespaces = [*namespaces, "default"]
    resource += f"/{need.subresource}" if need.subresource else ""
    for namespace in [""] if not namespaces or OTHER_NAMESPACES in namespaces else namespaces:
        yield from (Permission(namespace, group, resource, verb) for verb in need.verbs)


def _uses_cluster_scope(manager: "Manager") -> bool:
    return any(not isinstance(need.target, str) and not look_up(need.target)[1] for need in needs_of(manager))
