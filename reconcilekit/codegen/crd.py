"""A CustomResourceDefinition from models, so that the classes are the only place where a kind is defined."""

from collections.abc import Sequence
from typing import Any

import attrs

from reconcilekit.codegen.keywords import Schema
from reconcilekit.codegen.schema import schema_of
from reconcilekit.model import Resource, definition_of
from reconcilekit.model.codecs import copy_json
from reconcilekit.model.fields import camel_case
from reconcilekit.model.resource import ResourceDefinition


def crd_from_model(stored: type[Resource], /, *others: type[Resource]) -> dict[str, Any]:
    """The CRD of a kind, given one class for each version. Objects are stored as the first.

    Raises `ValueError` if the classes are not different versions of one kind.
    """
    classes = (stored, *others)
    definitions = [definition_of(cls) for cls in classes]
    _check(classes, definitions)
    first = definitions[0]
    names = {
        "kind": first.gvk.kind,
        "listKind": f"{first.gvk.kind}List",
        "plural": first.plural,
        "singular": first.gvk.kind.lower(),
        "shortNames": list(dict.fromkeys(name for each in definitions for name in each.short_names)),
        "categories": list(dict.fromkeys(name for each in definitions for name in each.categories)),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{first.plural}.{first.gvk.group}"},
        "spec": {
            "group": first.gvk.group,
            "names": _present(names),
            "scope": "Namespaced" if first.namespaced else "Cluster",
            "versions": [_version(cls, stored=cls is stored) for cls in classes],
            **_present({"conversion": _imported(stored, "conversion")}),
        },
    }


def _check(classes: Sequence[type[Resource]], definitions: Sequence[ResourceDefinition]) -> None:
    named = ", ".join(cls.__name__ for cls in classes)
    if "." not in definitions[0].gvk.group:
        raise ValueError(f'{named}: a CRD needs a group with a dot in it, as in @resource("example.com/v1")')
    if len({(each.gvk.group_kind, each.plural, each.namespaced) for each in definitions}) > 1:
        raise ValueError(f"{named}: the versions of a CRD must agree on group, kind, plural and namespaced")
    if len({each.gvk.version for each in definitions}) < len(definitions):
        raise ValueError(f"{named}: each version of a CRD takes exactly one class")


def _version(cls: type[Resource], *, stored: bool) -> Schema:
    definition = definition_of(cls)
    subresources: Schema = {"status": {}} if definition.status_subresource else {}
    if definition.scale:
        paths = attrs.asdict(definition.scale).items()
        subresources["scale"] = _present({f"{camel_case(name)}Path": path for name, path in paths})
    columns = [
        _present({camel_case(name): value for name, value in attrs.asdict(column).items()})
        for column in definition.columns
    ]
    return {
        "name": definition.gvk.version,
        "served": True,
        "storage": stored,
        **_present({"subresources": subresources, "additionalPrinterColumns": columns}),
        "schema": {"openAPIV3Schema": schema_of(cls) | _imported(cls, "schema")},
        **_imported(cls, "version"),
    }


def _imported(cls: type[Resource], part: str) -> Schema:
    """What `models_from_crds` kept of the original CRD, for want of an option."""
    kept: Schema = copy_json(vars(cls).get("__crd__", {}).get(part, {}))
    return kept


def _present(values: Schema) -> Schema:
    return {key: value for key, value in values.items() if value}
