"""The ways in which a test can name a custom kind, and the CRDs that they stand for."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from reconcilekit.codegen import crd_from_model, read_crds
from reconcilekit.model import Resource, definition_of

CRDSource: TypeAlias = type[Resource] | Mapping[str, Any] | str | os.PathLike[str]
"""A resource class, a CRD as a dict, a file of CRDs or a folder of such files."""

APPROVAL = "api-approved.kubernetes.io"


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
    return crds + [for_local_use(crd_from_model(*dict.fromkeys(classes))) for classes in versions.values()]


def needs_approval(group: str) -> bool:
    return bool(re.search(r"(^|\.)(k8s|kubernetes)\.io$", group))


def for_local_use(crd: Mapping[str, Any]) -> Mapping[str, Any]:
    """A CRD from models, with the annotation that a server demands in Kubernetes' own groups.

    `crd_from_model` leaves that out, so that a real cluster refuses its result in place of the owner's CRD.
    """
    if not needs_approval(crd["spec"]["group"]):
        return crd
    return {**crd, "metadata": {**crd["metadata"], "annotations": {APPROVAL: "unapproved, for local use"}}}
