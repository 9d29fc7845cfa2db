"""To and from kubernetes-asyncio: its models.

Importing that package loads nearly a thousand modules, so it is imported only on use.
"""

from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any, TypeVar

import msgspec

from reconcilekit.model import Model, Resource

__all__ = ["from_kubernetes_asyncio", "to_kubernetes_asyncio"]

_M = TypeVar("_M", bound=Model)


def to_kubernetes_asyncio(obj: Resource, /) -> Any:
    """A copy as kubernetes-asyncio's model, or as a dict for a custom kind, which is how it takes those.

    Its models drop the fields that they do not declare, and raise `ValueError` if a required one is missing.
    """
    from kubernetes_asyncio import client

    gvk = obj.gvk
    group = "".join(part.title() for part in gvk.group.removesuffix(".k8s.io").split(".")) or "Core"
    version = gvk.version.capitalize()
    # A name that two groups share, such as Event, has the group in front.
    names = [f"{group}{version}{gvk.kind}", f"{version}{gvk.kind}"]
    name = next((name for name in names if hasattr(client, name)), None)
    if name is None or not hasattr(client, f"{group}{version}Api"):
        return obj.to_dict()
    return _converter().deserialize(SimpleNamespace(data=msgspec.json.encode(obj.to_dict())), name)


def from_kubernetes_asyncio(cls: type[_M], obj: object, /) -> _M:
    """A copy of one of kubernetes-asyncio's models, or of a dict from its `CustomObjectsApi`, as a `cls`."""
    return cls.from_dict(_converter().sanitize_for_serialization(obj))


def _converter() -> Any:
    """Their conversions are methods of ApiClient, whose constructor opens an HTTP session."""
    from kubernetes_asyncio.client import ApiClient, Configuration

    converter: Any = ApiClient.__new__(ApiClient)
    converter.configuration = Configuration()
    theirs = converter.sanitize_for_serialization

    def to_wire(value: object) -> object:
        # They write +00:00 where the server wrote Z, which would make a time that was kept look changed.
        if isinstance(value, datetime):
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        return theirs(value)

    converter.sanitize_for_serialization = to_wire
    return converter
