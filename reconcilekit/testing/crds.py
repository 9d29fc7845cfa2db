"""The ways in which a test can name a custom kind, and the CRDs that they stand for."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from reconcilekit.codegen import crd_from_model, read_crds
from reconcilekit.model import Resource, definition_of

CRDSource: TypeAlias = type[Resource] | Mapping[str, Any] | str | os.PathLike[str]
"""A resource class, a CRD as a dict, a file of CRDs or a folder of such files."""


def collect_crds(sources: Iterable[CRDSource]) -> list[Mapping[str, Any]]:
    crds: list[Mapping[str, Any]] = []
    versions: dict[str, list[type[Resource]]] = {}
    for source in sources:
        if isinstance(source, type):
            versions.setdefault(definition_of(source).gvk.group_kind, []).append(source)
        elif isinstance(source, Mapping):
            crds.append(source)
        else:
            crds.extend(read_crds(source))
    return crds + [crd_from_model(*dict.fromkeys(classes)) for classes in versions.values()]
