"""Create an object or bring it up to date, from one description of how it should look."""

from typing import Generic, Literal, Protocol

from reconcilekit.client.discovery import ApiResource
from reconcilekit.client.errors import InvalidError
from reconcilekit.client.field_managers import fields_owned, with_foreign_fields
from reconcilekit.client.nesting import encode
from reconcilekit.client.patches import as_stored, edits_between, values_at
from reconcilekit.client.writer import Target, WriteOptions
from reconcilekit.model import ObjectKey, Resource
from reconcilekit.model.baseline import absorb, only, pending
from reconcilekit.model.kinds import Kind, KindView, R
from reconcilekit.model.merge_patch import Json
from reconcilekit.model.ownership import is_losing_dependents, reference_to, take_control
from reconcilekit.model.refresh import refresh


class _Client(Protocol):
    async def discover(self, kind: Kind[R], /) -> ApiResource: ...
    def _scoped(self, resource: ApiResource, key: ObjectKey) -> ObjectKey: ...
    async def _find_unfiltered(self, view: KindView[R], key: ObjectKey) -> R | None: ...
    async def _target(self, obj: Resource, options: WriteOptions, subresource: str = "") -> Target: ...


class Upsert(Generic[R]):
    """Entering gives the object, or an empty one of its name. Leaving without an error writes the changes."""

    outcome: Literal["created", "updated", "updatedStatus", "updatedStatusOnly", "unchanged"]
    """What was done, once the block has been left. `updatedStatus` is the object and its status."""

    def __init__(
        self,
        client: _Client,
        view: KindView[R],
        key: ObjectKey,
        *,
        owner: Resource | None,
        adopt: bool,
        replace: bool,
    ) -> None:
        self._client, self._view, self._key = client, view, key
        self._owner, self._adopt, self._replace = owner, adopt, replace

    async def __aenter__(self) -> R:
        resource = await self._client.discover(self._view)
        key = self._key = self._client._scoped(resource, self._key)
        self._separate_status = "status" in resource.subresources
        obj = await self._client._find_unfiltered(self._view, key)
        self._exists = obj is not None
        # The garbage collector is deleting or releasing the children, and a write would undo that.
        self._is_held_back = self._owner is not None and is_losing_dependents(self._owner)
        owner = None if self._is_held_back else self._owner
        if obj is None:
            gvk, metadata = self._view.gvk, Json(name=key.name, namespace=key.namespace)
            obj = self._view.cls._wrap(
                {"apiVersion": gvk.api_version, "kind": gvk.kind, "metadata": metadata}
            )
            if owner is not None:
                metadata["ownerReferences"] = [reference_to(owner, obj)]
        elif owner is not None:
            take_control(obj, owner=owner, adopt=self._adopt)
        self._obj = obj
        return obj

    async def __aexit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is not None:
            return
        obj = self._obj
        if obj.key != self._key:
            raise ValueError(
                f"{obj.gvk.kind} {self._key} must keep its name and namespace, not become {obj.key}"
            )
        self.outcome = "unchanged"
        if self._is_held_back or (self._exists and obj._wire() is obj._baseline):
            return
        edits = pending(obj, "whole") if self._separate_status else {}
        target = await self._client._target(obj, {})
        has_status = self._separate_status and not self._replace and "status" in edits
        if not self._exists:
            await target.create(obj)
            self.outcome = "created"
        elif await self._send_edits(target):
            self.outcome = "updatedStatus" if has_status else "updated"
        elif has_status:
            self.outcome = "updatedStatusOnly"
        if has_status and (self._exists or not target.options.get("dry_run")):
            await (await self._client._target(obj, {}, "status")).patch(obj, None, None)

    async def _send_edits(self, target: Target) -> bool:
        """Say whether that changed the object.

        Only the server knows its defaults and its spelling. So edits that it has once undone are remembered.
        """
        obj, before = self._obj, self._obj._baseline or {}
        edits = edits_between(only(target.part, before), only(target.part, as_stored(obj.gvk, obj._wire())))
        found = values_at(edits, before)
        digest = hash(encode([obj.metadata.uid, edits, found]))
        if not edits or target.session.edits_without_effect.get(digest):
            absorb(obj, before, sent=target.part)
            return False
        try:
            after = await self._write(target)
        except InvalidError:
            # A part that was assigned whole lacks what the server added to it, which may be immutable.
            if not await self._put_back_foreign_fields(target):
                raise
            after = await self._write(target)
        if values_at(edits, after) != found:
            return True
        target.session.edits_without_effect[digest] = True
        return False

    async def _write(self, target: Target) -> Json:
        obj = self._obj
        written = await (target.update(obj) if self._replace else target.patch(obj, None, None))
        return written._baseline or {}

    async def _put_back_foreign_fields(self, target: Target) -> bool:
        obj, wanted = self._obj, self._obj._wire()
        owned = fields_owned(await target.read(), target.writer, "Update") or {}
        kept = with_foreign_fields(wanted, obj._baseline, owned)
        refresh(obj, kept)
        return bool(kept != wanted)
