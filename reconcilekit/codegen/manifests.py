"""Reads CustomResourceDefinitions from files as people keep them: bundles, Lists, YAML or JSON."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml


class _Loader(yaml.CSafeLoader):
    """Keeps as text the scalars that JSON has no type for, as kubectl does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)  # a bare =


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
    with file.open("rb") as stream:
        try:
            if file.suffix == ".json":
                return [json.load(stream)]
            # Through JSON, which turns a key such as 404 into text.
            return [json.loads(json.dumps(document)) for document in yaml.load_all(stream, _Loader)]
        except (yaml.YAMLError, ValueError, TypeError) as error:
            raise ValueError(f"{file} is not valid YAML or JSON: {error}") from error


def _crds_among(documents: list[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        match document:
            case {"kind": "CustomResourceDefinition"}:
                yield document
            case {"kind": "List" | "CustomResourceDefinitionList", "items": list(items)}:
                yield from _crds_among(items)
