"""Typed models for anybody's CRDs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import msgspec

from reconcilekit.codegen.built_in_shapes import GROUPS, built_in_class
from reconcilekit.codegen.keywords import RULES, Schema
from reconcilekit.codegen.source import call, module_source
from reconcilekit.codegen.translator import Place, Translator
from reconcilekit.codegen.validity import schema_problems
from reconcilekit.kube_yaml import DEEPEST
from reconcilekit.model import Model

SUMMARY = "Models generated from CustomResourceDefinitions."
_SAID_BY_THE_CLASS = ("type", "description", "properties", "required", RULES)

_Label = Annotated[str, msgspec.Meta(pattern=r"\A[a-z]([a-z0-9-]*[a-z0-9])?\Z")]


class _Column(msgspec.Struct, rename="camel"):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    json_path: str


class _Version(msgspec.Struct, rename="camel"):
    name: _Label
    served: bool = False
    storage: bool = False
    additional_printer_columns: list[_Column] | None = None


class _Names(msgspec.Struct):
    kind: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z]([A-Za-z0-9-]*[A-Za-z0-9])?\Z")]
    plural: _Label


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
    `WidgetV1beta1`. `descriptions` become docstrings. Raises `ValueError` for a CRD that no server would take.
    """
    versions = [(spec, version) for spec in map(_checked_spec, crds) for version in _versions(spec)]
    # The first run finds all the places of each shape, so that the second can name its class after the shortest.
    survey = _translated(versions, _ShapeTranslator([], descriptions=False))
    translator = _translated(versions, _ShapeTranslator(survey.shortest_names(), descriptions=descriptions))
    return module_source(SUMMARY, translator.classes, imported=translator.modules)


class _ShapeTranslator(Translator):
    """For schemas that spell every type out in place. One shape becomes one class, wherever it occurs."""

    def __init__(self, names: list[str], *, descriptions: bool) -> None:
        super().__init__(descriptions=descriptions)
        self.modules = {f"{group}_v1": f"reconcilekit.api.{group}.v1" for group in GROUPS}
        self._names = iter(names)
        self._shapes: dict[frozenset[str], str] = {}
        self._places: dict[str, list[str]] = {}
        self._aliases: list[tuple[str, str]] = []

    def shortest_names(self) -> list[str]:
        return [min(places, key=len) for places in self._places.values()]

    def class_for(self, schema: Schema, place: Place) -> str:
        if cls := built_in_class(schema, place.wire_name):
            return f"{cls.__module__.split('.')[-2]}_v1.{cls.__name__}"
        fields = self._fields(place.name, schema, Model, starts_empty=place.starts_empty)
        shape = frozenset(each.source for each in fields)
        if shape not in self._shapes:
            name = self._shapes[shape] = self.claim(next(self._names, place.name))
            self.add_model(name, fields, self._class_description(schema, place))
        name = self._shapes[shape]
        self._places.setdefault(name, []).append(place.name)
        # Whoever makes an object looks for these two under the kind's name.
        if place.is_top and place.wire_name in ("spec", "status"):
            self._aliases.append((place.name, name))
        return name

    def add_aliases(self) -> None:
        for wanted, name in self._aliases:
            if wanted not in self.classes:
                self.classes[wanted] = f"{wanted} = {name}"


def _translated(versions: list[tuple[Schema, Schema]], translator: _ShapeTranslator) -> _ShapeTranslator:
    # Kinds choose their names first, so that no nested object can take one.
    names = [
        translator.claim(spec["names"]["kind"] + ("" if version.get("storage") else f" {version['name']}"))
        for spec, version in versions
    ]
    for name, (spec, version) in zip(names, versions, strict=True):
        with _naming_the_malformed(spec, version):
            schema, api_version = version["schema"]["openAPIV3Schema"], f"{spec['group']}/{version['name']}"
            translator.add_resource(
                name, schema, api_version, _options(name, spec, version), _leftovers(spec, version)
            )
    translator.add_aliases()
    return translator


@contextmanager
def _naming_the_malformed(spec: Schema, version: Schema) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(
            f"Version {version['name']} of {spec['names']['kind']} is malformed ({error!r}). "
            "`kubectl apply --dry-run=server` on the CRD will say where."
        ) from error


def _checked_spec(crd: Mapping[str, Any]) -> Schema:
    name = (crd.get("metadata") or {}).get("name", "A CRD")
    if crd.get("apiVersion") != "apiextensions.k8s.io/v1":
        raise ValueError(f"{name} cannot be imported: it must be apiextensions.k8s.io/v1.")
    if _is_too_deep(crd):
        raise ValueError(f"{name} cannot be imported: it is nested more than {DEEPEST} deep.")
    try:
        msgspec.convert(crd, _Outline)
    except msgspec.ValidationError as error:
        remedy = "; write Cluster or Namespaced" if "$.spec.scope" in str(error) else ""
        raise ValueError(f"{name} cannot be imported: {error}{remedy}.") from None
    spec = dict(crd["spec"])
    for version in _versions(spec):
        with _naming_the_malformed(spec, version):
            problem = next(schema_problems(version["schema"]["openAPIV3Schema"]), None)
        if problem:
            raise ValueError(f"{spec['names']['kind']} {version['name']}: {problem}.")
    return spec


def _is_too_deep(document: Mapping[str, Any]) -> bool:
    level: list[Any] = [dict(document)]
    for _ in range(DEEPEST + 1):
        children = (each.values() if isinstance(each, dict) else each for each in level)
        level = [child for each in children for child in each if isinstance(child, (dict, list))]
    return bool(level)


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
