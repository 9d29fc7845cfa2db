"""What happens to every object on its way in: decoding, then the checks of its metadata and its body."""

import re
from collections.abc import Iterator
from typing import Any

from reconcilekit.client.errors import BadRequestError, StatusCause
from reconcilekit.model import Json
from reconcilekit.testing.memory import names
from reconcilekit.testing.memory.builtin.checks import problems
from reconcilekit.testing.memory.builtin.crd_checks import crd_problems
from reconcilekit.testing.memory.builtin.go_types import as_go_has_it
from reconcilekit.testing.memory.builtin.immutability import forbidden_changes
from reconcilekit.testing.memory.builtin.kinds import CRDS
from reconcilekit.testing.memory.kinds import METADATA, ServedKind, value_at
from reconcilekit.testing.memory.refusals import bad_value, forbidden, invalid, missing
from reconcilekit.testing.memory.rules import broken_rules
from reconcilekit.testing.memory.schema import conform, pruned, violations

_NAME_FORMS = {
    "events": names.PATH_SEGMENT,
    "namespaces": names.LABEL,
    "services": names.LETTER_FIRST_LABEL,
    "statefulsets.apps": names.LABEL,
}
_STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")
_MAX_ANNOTATION_BYTES = 256 << 10


def decode(kind: ServedKind, body: Any, unknown: list[str]) -> Json:
    """A private, pruned and defaulted copy of what a client sent. Undeclared fields are noted in `unknown`."""
    if not isinstance(body, dict):
        raise BadRequestError(f"the body of a {kind.kind} must be a JSON object")
    obj: Json = (conform if kind.custom else pruned)(body, kind.schema, unknown)
    if not kind.custom:
        obj = {"apiVersion": kind.api_version, "kind": kind.kind, **obj}
    if obj.get("apiVersion") != kind.api_version or obj.get("kind") != kind.kind:
        sent = f"{obj.get('apiVersion')} {obj.get('kind')}"
        raise BadRequestError(f"the body is a {sent}, but the URL is that of {kind.api_version} {kind.kind}")
    obj.setdefault("metadata", {})
    # What the server decodes into Go types cannot be read at all if a type is wrong.
    typed = violations(obj["metadata"], METADATA, "metadata") if kind.custom else violations(obj, kind.schema)
    if cause := next((each for each in typed if each.reason != "FieldValueDuplicate"), None):
        raise BadRequestError(f"cannot decode the {kind.kind}: {cause.field} {cause.message}")
    obj["metadata"] = {
        name: value
        for name, value in obj["metadata"].items()
        if value or name == "deletionGracePeriodSeconds"
    }
    return obj if kind.custom else dict(as_go_has_it(obj, kind.schema))


def validate(kind: ServedKind, obj: Json, old: Json | None) -> None:
    """Raise `InvalidError` unless the object may be stored, in the place of `old` if there is one."""
    metadata = obj["metadata"]
    causes = [] if old else list(_name_problems(kind, metadata))
    if old is None or metadata != old["metadata"]:
        causes += _metadata_problems(kind, metadata)
    if old is not None:
        causes += _change_problems(metadata, old["metadata"])
    if kind.custom:
        causes += violations(_body(obj), kind.body_schema, old=old and _body(old))
        causes += _replica_problems(kind, obj)
        causes += broken_rules(_body(obj), old and _body(old), kind.body_schema, causes)
    elif kind.resource == CRDS:
        causes += crd_problems(obj)
    else:
        # Claim templates cannot change, and so are not judged again.
        causes += (one for one in problems(kind, obj) if not (old and "volumeClaimTemplates" in one.field))
        causes += forbidden_changes(obj, old) if old else ()
    if causes:
        subject = f"{kind.kind}.{kind.group}" if kind.group else kind.kind
        raise invalid(subject, metadata.get("name", ""), causes)


def _body(obj: Json) -> Json:
    # A CRD's schema sees the names, and nothing else in the metadata.
    seen = {key: value for key, value in obj["metadata"].items() if key in ("name", "generateName")}
    return {**obj, "metadata": {"name": "", **seen}}


def _replica_problems(kind: ServedKind, obj: Json) -> Iterator[StatusCause]:
    for name in ("specReplicasPath", "statusReplicasPath") if kind.scale else ():
        path = (kind.scale or {})[name]
        replicas = value_at(obj, path)
        if replicas is not None and (type(replicas) is not int or not 0 <= replicas < 2**31):
            yield bad_value(path, "must be a 32-bit integer that is not negative")


def _name_problems(kind: ServedKind, metadata: Json) -> Iterator[StatusCause]:
    is_rbac = kind.group == "rbac.authorization.k8s.io"
    form = _NAME_FORMS.get(kind.resource, names.PATH_SEGMENT if is_rbac else names.SUBDOMAIN)
    if "name" not in metadata:
        yield missing("metadata.name", "name or generateName is required")
    else:
        yield from form.problems(metadata["name"], "metadata.name")
    if prefix := metadata.get("generateName"):
        yield from form.problems(re.sub("-$", "a", prefix), "metadata.generateName")


def _metadata_problems(kind: ServedKind, metadata: Json) -> Iterator[StatusCause]:
    yield from names.label_problems(metadata.get("labels", {}), "metadata.labels")
    annotations = metadata.get("annotations", {})
    for key in annotations:
        yield from names.QUALIFIED.problems(key.lower(), "metadata.annotations")
    if sum(len(key) + len(value.encode()) for key, value in annotations.items()) > _MAX_ANNOTATION_BYTES:
        yield StatusCause(reason="FieldValueTooLong", field="metadata.annotations", message="over 256 KiB")
    yield from _finalizer_problems(kind, metadata.get("finalizers", []))
    owners = metadata.get("ownerReferences", ())
    for owner in owners:
        for name in ("apiVersion", "kind", "name", "uid"):
            if not owner.get(name):
                yield bad_value(f"metadata.ownerReferences.{name}", "must not be empty")
    if sum(bool(owner.get("controller")) for owner in owners) > 1:
        yield bad_value("metadata.ownerReferences", "only one reference can have controller set to true")


def _finalizer_problems(kind: ServedKind, finalizers: list[str]) -> Iterator[StatusCause]:
    for index, name in enumerate(finalizers):
        yield from names.QUALIFIED.problems(name, "metadata.finalizers")
        if not kind.group and "/" not in name and name not in _STANDARD_FINALIZERS:
            yield bad_value(f"metadata.finalizers[{index}]", f'"{name}": needs a domain, as in example.com/x')
    if "orphan" in finalizers and "foregroundDeletion" in finalizers:
        yield bad_value("metadata.finalizers", "orphan and foregroundDeletion exclude each other")


def _change_problems(metadata: Json, old: Json) -> Iterator[StatusCause]:
    if "deletionTimestamp" in old and set(metadata.get("finalizers", ())) - set(old.get("finalizers", ())):
        yield forbidden(
            "metadata.finalizers", "no new finalizers can be added if the object is being deleted"
        )
    for name in ("uid", "deletionTimestamp", "deletionGracePeriodSeconds"):
        if metadata.get(name) != old.get(name):
            yield bad_value(f"metadata.{name}", "field is immutable")
