"""Objects of kinds that have no class, and objects of which only the metadata was read."""

from typing import Any

from reconcilekit.model.base import undeclared
from reconcilekit.model.identity import GroupVersionKind
from reconcilekit.model.meta import ObjectMeta
from reconcilekit.model.resource import Resource


class _OfAnyKind(Resource):
    def __init__(
        self, gvk: GroupVersionKind | None = None, /, *, metadata: ObjectMeta | None = None, **copied: Any
    ) -> None:
        if gvk is None and "_snapshot" not in copied:
            raise TypeError(f"{type(self).__name__} needs a GroupVersionKind as its first argument")
        super().__init__(**copied)
        if gvk is not None:
            self._data = {"apiVersion": gvk.api_version, "kind": gvk.kind}
        if metadata is not None:
            self.metadata = metadata

    def __repr__(self) -> str:
        # The content stays out: nothing says which of it is secret.
        return f"<{type(self).__name__} {self._root()}>"


class Unstructured(_OfAnyKind):
    """An object of any kind. Its metadata is typed; the rest is JSON, as in `obj["spec"]["replicas"] = 3`."""

    def __getitem__(self, key: str) -> Any:
        return self._content(key)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._content(key)[key] = value
        if key not in self._assigned_keys:
            self._assigned_keys += (key,)

    def __delitem__(self, key: str) -> None:
        del self._content(key)[key]

    def __contains__(self, key: str) -> bool:
        return key in self._content(key)

    def get(self, *path: str, default: Any = None) -> Any:
        """The value at a path of keys, as in `obj.get("status", "ready", default=False)`."""
        value: Any = self._content(path[0])
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return default if value is None else value

    def _content(self, key: str) -> dict[str, Any]:
        if self._declares(key):
            raise KeyError(f"{key} is not content; use the attributes metadata and gvk")
        return undeclared(self)


class PartialObjectMetadata(_OfAnyKind):
    """The metadata of an object of any kind. It can be patched and deleted, but not created or updated."""
