"""Create an object or bring it up to date, from one description of how it should look."""

from typing import TYPE_CHECKING, Generic, Literal

from reconcilekit.model import ObjectKey, Resource, set_controller_reference
from reconcilekit.model.baseline import only, pending
from reconcilekit.model.kinds import KindView, R

if TYPE_CHECKING:
    from reconcilekit.client.client import Client

__all__ = ["Upsert"]


class Upsert(Generic[R]):
    """Entering gives the object, or an empty one of its name. Leaving without an error writes the changes."""

    outcome: Literal["created", "updated", "updatedStatus", "updatedStatusOnly", "unchanged"]
    """What was done, once the block has been left. `updatedStatus` is the object and its status."""

    def __init__(
        self, client: "Client", view: KindView[R], key: ObjectKey, *, owner: Resource | None, replace: bool
    ) -> None:
        self._client, self._view, self._key = client, view, key
        self._owner, self._replace = owner, replace

    async def __aenter__(self) -> R:
        resource = await self._client.discover(self._view)
        key = self._key = self._client._scoped(resource, self._key)
        self._separate_status = "status" in resource.subresources
        obj = await self._client.find(self._view, key)
        self._exists = obj is not None
        if obj is None:
            gvk, metadata = self._view.gvk, {"name": key.name, "namespace": key.namespace}
            obj = self._view.cls._wrap(
                {"apiVersion": gvk.api_version, "kind": gvk.kind, "metadata": metadata}
            )
        if self._owner is not None:
            set_controller_reference(obj, owner=self._owner)
        self._obj = obj
        return obj

    async def __aexit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is not None:
            return
        obj, client = self._obj, self._client
        if obj.key != self._key:
            raise ValueError(
                f"{obj.gvk.kind} {self._key} must keep its name and namespace, not become {obj.key}"
            )
        edits = pending(obj, "whole") if self._exists or self._separate_status else {}
        main = bool(only("main" if self._separate_status else "whole", edits))
        status = self._separate_status and not self._replace and "status" in edits
        if not self._exists:
            await client.create(obj)
        elif main:
            await (client.update(obj) if self._replace else client.patch(obj))
        if status and (self._exists or not client._options.get("dry_run")):
            await client.patch_status(obj)
        if not self._exists:
            self.outcome = "created"
        elif status:
            self.outcome = "updatedStatus" if main else "updatedStatusOnly"
        else:
            self.outcome = "updated" if main else "unchanged"
