"""What a Manager asks of the API server, so that its RBAC can be generated and cannot drift from its code.

Nothing is enforced here. Registration only takes notes, which `manager.describe()` reads.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from reconcilekit.cache.settings import OTHER_NAMESPACES, CacheSettings
from reconcilekit.model import GroupVersionKind
from reconcilekit.model.kinds import Kind, KindView, view_of
from reconcilekit.runtime.controller.object_adapter import reports_conditions
from reconcilekit.runtime.controller.reconciler import ObjectReconciler
from reconcilekit.runtime.manager.known_kinds import is_built_in, look_up

READ = ("get", "list", "watch")
_CHANGE = ("update", "patch")
_VERBS = (*READ, "create", *_CHANGE, "delete", "deletecollection")
_SPECIAL_VERBS = ("*", "approve", "attest", "bind", "escalate", "impersonate", "sign", "use")


class Permission(NamedTuple):
    """One verb on one resource, as a Role grants it."""

    namespace: str
    """Empty for the whole cluster."""
    group: str
    resource: str
    verb: str


@attrs.frozen
class Access:
    target: KindView[Any] | str
    verbs: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    subresource: str = ""
    namespace: str | None = None
    as_cached: bool = False
    """Whether it reaches as far as the kind's own watches do, and not as far as the Manager's."""


def declared_access(
    kind: Kind[Any] | str, verbs: Sequence[str], subresource: str, namespace: str | None
) -> Access:
    if not verbs or any(verb not in (*_VERBS, *_SPECIAL_VERBS) for verb in verbs):
        raise ValueError(f"permit() takes one or more of {', '.join(_VERBS)}; it was given {list(verbs)}")
    if isinstance(kind, str) and not re.fullmatch(r"(\*|[a-z0-9-]+)(\.\*|(\.[a-z0-9-]+)*)", kind):
        raise ValueError(
            f"{kind!r} is not a resource; write plural.group, as in 'pods' or 'deployments.apps'"
        )
    return Access(kind if isinstance(kind, str) else view_of(kind), verbs, subresource, namespace)


def controller_access(
    view: KindView[Any], owned: Sequence[KindView[Any]], reconciler: object
) -> Iterator[Access]:
    """The writes that a controller of a kind can be expected to make."""
    by_object = reconciler if isinstance(reconciler, ObjectReconciler) else None
    reports = bool(by_object and (by_object.saves_status or reports_conditions(by_object)))
    definition = view.cls._definition
    has_status = definition.status_subresource if definition else reports
    # The status of a built-in kind has a controller of its own.
    if has_status and (reports or not is_built_in(view.gvk)):
        yield Access(view, _CHANGE, "status", as_cached=True)
    if (by_object and by_object.finalizer) or (reports and not (definition and has_status)):
        yield Access(view, ["patch"], as_cached=True)
    if owned:
        # Where OwnerReferencesPermissionEnforcement is on, blockOwnerDeletion takes this.
        yield Access(view, ["update"], "finalizers", as_cached=True)
    for child in owned:
        yield Access(child, ["create", *_CHANGE, "delete"], as_cached=True)


def permissions_for(required: Sequence[Access], settings: CacheSettings) -> list[Permission]:
    uses_cluster_scope = any(
        not isinstance(one.target, str) and not look_up(one.target)[1] for one in required
    )
    found = {permission for one in required for permission in _spelled_out(one, settings, uses_cluster_scope)}
    return sorted(one for one in found if not one.namespace or one._replace(namespace="") not in found)


def _spelled_out(access: Access, settings: CacheSettings, uses_cluster_scope: bool) -> Iterator[Permission]:
    gvk: GroupVersionKind | None = None
    if isinstance(access.target, str):
        resource, _, group = access.target.partition(".")
        namespaced = None
    else:
        gvk = access.target.gvk
        group, (resource, namespaced) = gvk.group, look_up(access.target)
    namespaces = settings._namespaces(gvk) if access.as_cached and gvk else []
    if access.namespace is not None:
        namespaces = [] if namespaced is False else [access.namespace]
    elif namespaced:
        namespaces = namespaces or settings._namespaces(None)
        # An Event about a cluster-scoped object is kept in `default`.
        if namespaces and resource == "events" and uses_cluster_scope:
            namespaces = [*namespaces, "default"]
    resource += f"/{access.subresource}" if access.subresource else ""
    for namespace in [""] if not namespaces or OTHER_NAMESPACES in namespaces else namespaces:
        yield from (Permission(namespace, group, resource, verb) for verb in access.verbs)
