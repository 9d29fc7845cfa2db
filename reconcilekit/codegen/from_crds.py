"""Typed models for anybody's CRDs."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec

from reconcilekit.codegen.schema import RULES, Schema
from reconcilekit.codegen.source import call, module_source
from reconcilekit.codegen.translator import Translator

SUMMARY = "Models generated from CustomResourceDefinitions."
_SAID_BY_THE_CLASS = ("type", "description", "properties", "required", RULES)
_NUMBERS = ("minimum", "maximum", "multipleOf")
_COUNTS = tuple(f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties"))


class _Column(msgspec.Struct, rename="camel"):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    json_path: str


class _Version(msgspec.Struct, rename="camel"):
    name: Annotated[str, msgspec.Meta(pattern=r"\A[a-z][a-z0-9-]*\Z")]
    served: bool = False
    storage: bool = False
    additional_printer_columns: list[_Column] | None = None


class _Names(msgspec.Struct):
    kind: str
    plural: str


class _Spec(msgspec.Struct):
    group: str
    scope: Literal["Cluster", "Namespaced"]
    names: _Names
    versions: Annotated[list[_Version], msgspec.Meta(min_length=1)]


class _Outline(msgspec.Struct):
    """What is read of a CRD apart from its schemas."""

    spec: _Spec


def models_from_crds(crds: Iterable[Mapping[str, Any]], /, *, descriptions: bool = True) -> str:
    """The source of a module with a class for each served version of each CRD.

    The stored version's class has the kind's name; another's has the version appended, as in
    `WidgetV1beta1`. `descriptions` become docstrings. Raises `ValueError` for a malformed CRD.
    """
    translator = Translator(descriptions=descriptions)
    # Kinds choose their names first, so that no nested object can take one.
    versions = [(spec, version) for spec in map(_checked_spec, crds) for version in _versions(spec)]
    names = [
        translator.claim(spec["names"]["kind"] + ("" if version.get("storage") else f" {version['name']}"))
        for spec, version in versions
    ]
    for name, (spec, version) in zip(names, versions, strict=True):
        try:
            schema = version["schema"]["openAPIV3Schema"]
            _check_limits(schema, f"{spec['names']['kind']} {version['name']}: ")
            api_version = f"{spec['group']}/{version['name']}"
            translator.add_resource(
                name, schema, api_version, _options(name, spec, version), _leftovers(spec, version)
            )
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(
                f"Version {version['name']} of {spec['names']['kind']} is malformed ({error!r}). "
                "`kubectl apply --dry-run=server` on the CRD will say where."
            ) from error
    return module_source(SUMMARY, translator.classes, {})


def _checked_spec(crd: Mapping[str, Any]) -> Schema:
    name = (crd.get("metadata") or {}).get("name", "A CRD")
    if crd.get("apiVersion") != "apiextensions.k8s.io/v1":
        raise ValueError(f"{name} cannot be imported: it must be apiextensions.k8s.io/v1.")
    try:
        msgspec.convert(crd, _Outline)
    except msgspec.ValidationError as error:
        remedy = "; write Cluster or Namespaced" if "$.spec.scope" in str(error) else ""
        raise ValueError(f"{name} cannot be imported: {error}{remedy}.") from None
    return dict(crd["spec"])


def _check_limits(schema: Schema, path: str) -> None:
    for keyword in (*_NUMBERS, *_COUNTS):
        value = schema.get(keyword)
        is_number = type(value) is int or (
            keyword in _NUMBERS and type(value) is float and math.isfinite(value)
        )
        if value is not None and not is_number:
            wanted = "a whole number" if keyword in _COUNTS else "a number"
            remedy = ", without quotes" if isinstance(value, str) else ""
            raise ValueError(f"{path}{keyword} is {value!r}; write {wanted}{remedy}.")
    for name, inner in (schema.get("properties") or {}).items():
        _check_limits(inner, f"{path}{name}.")
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            _check_limits(schema[keyword], f"{path}{keyword}.")


def _leftovers(spec: Schema, version: Schema) -> Schema:
    """What no option of `@resource` can say. `crd_from_model` puts it back."""
    root, conversion = version["schema"]["openAPIV3Schema"], spec.get("conversion") or {}
    marks = {
        key: version[key]
        for key in ("deprecated", "deprecationWarning", "selectableFields")
        if key in version
    }
    parts = {
        "conversion": version.get("storage") and conversion.get("strategy") == "Webhook" and conversion,
        "version": marks | ({} if version.get("served") else {"served": False}),
        "schema": {key: value for key, value in root.items() if key not in _SAID_BY_THE_CLASS},
    }
    return {key: value for key, value in parts.items() if value}


def _versions(spec: Schema) -> list[Schema]:
    in_use = [version for version in spec["versions"] if version.get("served") or version.get("storage")]
    return sorted(in_use, key=lambda version: not version.get("storage"))


def _options(name: str, spec: Schema, version: Schema) -> Schema:
    names, subresources = spec["names"], version.get("subresources") or {}
    options: Schema = {} if name == names["kind"] else {"kind": names["kind"]}
    options["plural"] = names["plural"]
    if spec["scope"] == "Cluster":
        options["namespaced"] = False
    has_status = subresources.get("status") is not None
    if has_status != ("status" in (version["schema"]["openAPIV3Schema"].get("properties") or ())):
        options["status_subresource"] = has_status
    lists = {
        "short_names": names.get("shortNames"),
        "categories": names.get("categories"),
        "columns": [_column(column) for column in version.get("additionalPrinterColumns") or ()],
    }
    options |= {option: value for option, value in lists.items() if value}
    if scale := subresources.get("scale"):
        options["scale"] = call(
            "ScalePaths",
            spec_replicas=scale["specReplicasPath"],
            status_replicas=scale["statusReplicasPath"],
            label_selector=scale.get("labelSelectorPath"),
        )
    return options


def _column(column: Schema) -> str:
    options = {key: column[key] for key in ("type", "description", "format", "priority") if column.get(key)}
    return call("Column", column["name"], column["jsonPath"], **options)
