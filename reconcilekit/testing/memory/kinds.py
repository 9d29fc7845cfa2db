"""What the in-memory server needs to know about a kind, and how a CRD tells it."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import attrs

from reconcilekit.model import Json

Schema = Mapping[str, Any]

STRING: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}
BOOLEAN: Schema = {"type": "boolean"}
STRING_MAP: Schema = {"type": "object", "additionalProperties": STRING}
FREE_FORM: Schema = {"x-kubernetes-preserve-unknown-fields": True}
# Stands for the schema of a CRD itself, which is stored as sent.
UNKNOWN: Schema = {"x-kubernetes-preserve-unknown-fields": True, "unknown": True}


def record(**properties: Schema) -> Json:
    return {"type": "object", "properties": properties}


_OWNER = record(
    apiVersion=STRING, kind=STRING, name=STRING, uid=STRING, controller=BOOLEAN, blockOwnerDeletion=BOOLEAN
)
METADATA = {"title": "ObjectMeta"} | record(
    name=STRING,
    generateName=STRING,
    namespace=STRING,
    selfLink=STRING,
    uid=STRING,
    resourceVersion=STRING,
    generation=INTEGER,
    creationTimestamp=STRING,
    deletionTimestamp=STRING,
    deletionGracePeriodSeconds=INTEGER,
    labels=STRING_MAP,
    annotations=STRING_MAP,
    finalizers={"type": "array", "items": STRING, "x-kubernetes-list-type": "set"},
    ownerReferences={
        "type": "array",
        "items": {**_OWNER, "x-kubernetes-map-type": "atomic"},
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["uid"],
    },
    managedFields={"type": "array", "items": FREE_FORM},
)


@attrs.frozen(kw_only=True, slots=False, eq=False)
class ServedKind:
    """One version of one resource."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True
    custom: bool = False
    body_schema: Schema = UNKNOWN
    has_status: bool = False
    has_generation: bool = False
    scale: Mapping[str, str] | None = None
    selectable: tuple[str, ...] = ()
    update_needs_version: bool = False
    update_creates: bool = False
    needs_conversion_webhook: bool = False
    storage: "ServedKind | None" = None
    """The version in which objects are stored, unless that is this one."""

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def resource(self) -> str:
        """The name under which all versions share their objects, such as `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @cached_property
    def schema(self) -> Schema:
        envelope = {"apiVersion": STRING, "kind": STRING, "metadata": METADATA}
        return {**self.body_schema, "properties": {**self.body_schema.get("properties", {}), **envelope}}

    @cached_property
    def subresources(self) -> tuple[str, ...]:
        served = {
            "status": self.has_status,
            "scale": self.scale is not None,
            "binding": self.resource == "pods",
            "eviction": self.resource == "pods",
            "finalize": self.resource == "namespaces",
        }
        return tuple(name for name, is_served in served.items() if is_served)

    def discovery_entries(self) -> Iterator[Json]:
        verbs = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"]
        entry = {"singularName": "", "namespaced": self.namespaced, "kind": self.kind}
        yield {**entry, "name": self.plural, "singularName": self.kind.lower(), "verbs": verbs}
        for name in self.subresources:
            yield {**entry, "name": f"{self.plural}/{name}", **_SUBRESOURCES[name]}


_SUBRESOURCES: Mapping[str, Json] = {
    "status": {"verbs": ["get", "patch", "update"]},
    "scale": {"verbs": ["get", "patch", "update"], "group": "autoscaling", "version": "v1", "kind": "Scale"},
    "binding": {"verbs": ["create"], "kind": "Binding"},
    "eviction": {"verbs": ["create"], "group": "policy", "version": "v1", "kind": "Eviction"},
    "finalize": {"verbs": ["update"]},
}


def kinds_of_crd(crd: Json) -> list[ServedKind]:
    spec = crd["spec"]
    by_webhook = spec.get("conversion", {}).get("strategy") == "Webhook"

    def kind_of(version: Json, storage: ServedKind | None) -> ServedKind:
        subresources = version.get("subresources") or {}
        return ServedKind(
            group=spec["group"],
            version=version["name"],
            kind=spec["names"]["kind"],
            plural=spec["names"]["plural"],
            namespaced=spec["scope"] == "Namespaced",
            custom=True,
            body_schema=version["schema"]["openAPIV3Schema"],
            has_status="status" in subresources,
            has_generation=True,
            scale=subresources.get("scale"),
            selectable=tuple(f["jsonPath"].lstrip(".") for f in version.get("selectableFields", ())),
            update_needs_version=True,
            needs_conversion_webhook=by_webhook and not version["storage"],
            storage=storage,
        )

    stored = next((kind_of(version, None) for version in spec["versions"] if version["storage"]), None)
    served = (version for version in spec["versions"] if version["served"])
    return [stored if stored and version["storage"] else kind_of(version, stored) for version in served]


def value_at(obj: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for name in path.lstrip(".").split("."):
        obj = obj.get(name) if isinstance(obj, dict) else None
    return obj
