"""Reads CustomResourceDefinitions from files as people keep them: bundles, Lists, YAML or JSON."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from reconcilekit import kube_yaml


def read_crds(path: str | os.PathLike[str], /) -> list[dict[str, Any]]:
    """The CRDs in a YAML or JSON file, or in those directly inside a folder. Other kinds are passed over.

    Raises `ValueError` if a file cannot be parsed, or if there is no CRD at all.
    """
    path = Path(path)
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix in {".yaml", ".yml", ".json"})
    crds = [crd for file in files for crd in _crds_among(_documents(file))]
    if not crds:
        raise ValueError(f"{path} holds no CustomResourceDefinition. Name a file or folder that does.")
    return crds


def _documents(file: Path) -> list[Any]:
    content = kube_yaml.read_file(file)
    try:
        kube_yaml.check_size(content)
        # JSON is nearly YAML, but for escaped emoji. What is too deep for it, the YAML reader refuses by line.
        with suppress(ValueError, RecursionError):
            return [json.loads(content)]
        return list(kube_yaml.load_all(content))
    except kube_yaml.YamlError as error:
        raise ValueError(f"{file} cannot be read: {error}") from None


def _crds_among(documents: list[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        match document:
            case {"kind": "CustomResourceDefinition"}:
                yield document
            case {"kind": "List" | "CustomResourceDefinitionList", "items": list(items)}:
                yield from _crds_among(items)
