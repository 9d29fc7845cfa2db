"""The manifests in a ClusterResourceSet's ConfigMap or Secret. No message quotes them, since they may be secret."""

import base64
import hashlib
from collections.abc import Iterator
from typing import Any, Self

import attrs

from reconcilekit import Unstructured
from reconcilekit.kube_yaml import YamlError, load_all

SECRET_TYPE = "addons.cluster.x-k8s.io/resource-set"

# What other objects need, or their Pods would start without.
_FIRST = ("Namespace", "CustomResourceDefinition", "StorageClass", "ServiceAccount", "Secret", "ConfigMap")


@attrs.frozen
class Manifests:
    texts: dict[str, bytes]
    """By their key, in order."""

    @classmethod
    def of(cls, source: Unstructured) -> Self:
        decode = base64.b64decode if source.gvk.kind == "Secret" else str.encode
        return cls({key: decode(text) for key, text in sorted(source.get("data", default={}).items())})

    @property
    def hash(self) -> str:
        """Equal to Cluster API's, so that taking over applies nothing again."""
        return f"sha256:{hashlib.sha256(b''.join(self.texts.values())).hexdigest()}"

    def objects(self) -> list[Unstructured]:
        """In the order in which to create them. Raises `ValueError`."""
        if not self.texts:
            raise ValueError("it has no data")
        objects: list[Unstructured] = []
        for key, text in self.texts.items():
            try:
                objects += [obj for document in load_all(text) for obj in _objects_in(document, key)]
            except YamlError as error:
                raise ValueError(f"{key}: {error}") from None
        return sorted(objects, key=lambda obj: (*_FIRST, obj.gvk.kind).index(obj.gvk.kind))


def _objects_in(document: Any, key: str) -> Iterator[Unstructured]:
    match document:
        case None:
            pass
        case [*items] | {"kind": "List", "items": [*items]}:
            for item in items:
                yield from _objects_in(item, key)
        case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()}}:
            yield Unstructured.from_dict(document)
        case _:
            raise ValueError(f"{key} has a document without an apiVersion, a kind or a metadata.name")
