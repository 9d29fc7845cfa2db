"""Typed models from an API server's OpenAPI v3, which is how the built-in kinds are made."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from reconcilekit.codegen.keywords import LIST_MAP_KEYS, LIST_TYPE, Schema
from reconcilekit.codegen.source import Code, module_source
from reconcilekit.codegen.translator import Place, Translator, Type, optional
from reconcilekit.model import GroupVersionKind, Model

_GVK = "x-kubernetes-group-version-kind"
_META = "io.k8s.apimachinery.pkg.apis.meta.v1"
_SHARED_MODELS = (
    "Condition LabelSelector LabelSelectorRequirement ManagedFieldsEntry ObjectMeta OwnerReference"
)
_SHARED = {f"{_META}.{name}": Type(name, {}, "object", Code(name)) for name in _SHARED_MODELS.split()} | {
    f"{_META}.Time": Type("datetime"),
    f"{_META}.MicroTime": Type("MicroTime"),
    "io.k8s.apimachinery.pkg.api.resource.Quantity": Type("Quantity"),
    "io.k8s.apimachinery.pkg.util.intstr.IntOrString": Type("int | str", plain=True),
    "io.k8s.apimachinery.pkg.runtime.RawExtension": Type("dict[str, Any]", {}, "collection", Code("dict")),
}
_STABLE_BUILT_IN = re.compile(
    r"io\.k8s\.api\.(?P<group>[a-z]+)\.(?P<version>v[0-9]+)\.(?P<name>[A-Za-z0-9]+)"
)
_SECRETS = {
    ("Secret", "data"),
    ("Secret", "stringData"),
    ("TokenRequestStatus", "token"),
    ("TokenReviewSpec", "token"),
}


def models_from_openapi(
    documents: Iterable[Mapping[str, Any]], api_version: str, /, *, descriptions: bool = True
) -> str:
    """The source of a module with the kinds of `api_version`, from documents under `/openapi/v3`.

    The models describe shapes and leave validation to the server: a value from an enumeration is a plain
    `str`, as a newer server may have more. Raises `ValueError` if the documents have no such kinds.
    """
    schemas: dict[str, Schema] = {}
    paths: dict[str, Schema] = {}
    for document in documents:
        schemas |= document.get("components", {}).get("schemas", {})
        paths |= document.get("paths", {})
    kinds = {
        key: gvk
        for key, schema in sorted(schemas.items())
        for gvk in (
            GroupVersionKind(each["group"], each["version"], each["kind"]) for each in schema.get(_GVK, ())
        )
        if gvk.api_version == api_version
        and _reference(schema.get("properties", {}).get("metadata", {})) == f"{_META}.ObjectMeta"
    }
    if not kinds:
        raise ValueError(f"The documents have no kinds of {api_version}. Include the one for that group.")
    translator = _ReferenceTranslator(schemas, paths, kinds, descriptions=descriptions)
    # Also the parts that no kind here uses, as other groups may. Lists are left to the client.
    for key, schema in sorted(schemas.items()):
        if key in kinds or (translator.owns(key) and _GVK not in schema):
            translator.resolve(key)
    summary = f"The kinds of {api_version}. Generated from the API server's OpenAPI: do not edit."
    return module_source(summary, translator.classes, deferred=translator.modules)


class _ReferenceTranslator(Translator):
    """For schemas that have names and refer to each other, as those derived from Go types do."""

    def __init__(
        self,
        schemas: Mapping[str, Schema],
        paths: Mapping[str, Schema],
        kinds: Mapping[str, GroupVersionKind],
        *,
        descriptions: bool,
    ) -> None:
        super().__init__(descriptions=descriptions)
        self._schemas, self._paths, self._kinds = schemas, paths, kinds
        self._own_packages = {key.rpartition(".")[0] for key in kinds}
        self._resolved = dict(_SHARED)

    def owns(self, key: str) -> bool:
        return key.rpartition(".")[0] in self._own_packages

    def resolve(self, key: str) -> Type:
        if key not in self._resolved:
            self._resolved[key] = self._translate(key)
        return self._resolved[key]

    def type_of(self, schema: Schema, place: Place) -> Type:
        if key := _reference(schema):
            found = self.resolve(key)
        else:
            shape = {keyword: value for keyword, value in schema.items() if keyword != "enum"}
            found = super().type_of(shape, place)
        # How lists merge is kept, for the CRDs that embed these types.
        kept = ("default",) if schema.get(LIST_TYPE) == "atomic" else ("default", LIST_TYPE, LIST_MAP_KEYS)
        is_field = place.wire_name and not place.is_item
        return attrs.evolve(
            found, keywords={each: schema[each] for each in kept if is_field and each in schema}
        )

    def declaration(self, owner: str, wire_name: str, found: Type, *, required: bool) -> tuple[Type, Schema]:
        keywords = dict(found.keywords)
        default = keywords.pop("default", None)
        found = attrs.evolve(found, keywords=keywords)
        marks: Schema = {"repr": False} if (owner, wire_name) in _SECRETS else {}
        was_required = {"required": True} if required else {}
        if found.empty and (required or found.shape == "collection" or default == {}):
            return found, {"factory": found.empty, **was_required, **marks}
        # Go's zero is the default of every required scalar. That helps only where the server writes it.
        if (
            found.plain
            and isinstance(default, str | int | float)
            and (not required or owner.endswith("Status"))
        ):
            return found, {"default": default, **was_required, **marks}
        # Go writes a time that was never set as null, even a required one.
        if required and found.annotation not in ("datetime", "MicroTime"):
            return found, marks
        return optional(found), {"default": None, **was_required, **marks}

    def _translate(self, key: str) -> Type:
        wanted = key.rpartition(".")[2]
        if not self.owns(key) and (built_in := _STABLE_BUILT_IN.fullmatch(key)):
            alias = f"{built_in['group']}_{built_in['version']}"
            self.modules[alias] = f"reconcilekit.api.{built_in['group']}.{built_in['version']}"
            return Type(f"{alias}.{wanted}", {}, "object", Code(f"lambda: {alias}.{wanted}.from_dict({{}})"))
        if (schema := self._schemas.get(key)) is None:
            raise ValueError(f"The documents refer to the schema {key}, but none of them defines it.")
        if schema.get("type") != "object" or "additionalProperties" in schema:
            return self.type_of(schema, Place(wanted))
        name = self.claim(wanted)
        # A type that contains itself cannot have itself as a default.
        self._resolved[key] = Type(name, {}, "object")
        if gvk := self._kinds.get(key):
            self.add_resource(name, schema, gvk.api_version, self._resource_options(name, gvk, schema))
        else:
            self.add_model(name, self._fields(name, schema, Model), self._description(schema))
        return Type(name, {}, "object", Code(name))

    def _resource_options(self, name: str, gvk: GroupVersionKind, schema: Schema) -> Schema:
        options: Schema = {} if name == gvk.kind else {"kind": gvk.kind}
        own = {"group": gvk.group, "version": gvk.version, "kind": gvk.kind}
        paths = [
            path
            for path, operations in self._paths.items()
            if any(operations.get(verb, {}).get(_GVK) == own for verb in ("get", "post"))
        ]
        collection = re.compile(rf"/apis?/{re.escape(gvk.api_version)}/(namespaces/{{namespace}}/)?([^/]+)")
        # A kind such as Scale is only ever a subresource, and so has no collection.
        if collections := [found for path in paths if (found := collection.fullmatch(path))]:
            options["plural"] = collections[0][2]
            if not any(found[1] for found in collections):
                options["namespaced"] = False
        if "status" in schema["properties"] and not any(path.endswith("/status") for path in paths):
            options["status_subresource"] = False
        return options


def _reference(schema: Schema) -> str:
    """The name of the schema that this one stands for, if any. `allOf` lets a reference have a default."""
    target: str = schema.get("$ref") or (schema.get("allOf") or [{}])[0].get("$ref", "")
    return target.rpartition("/")[2]
