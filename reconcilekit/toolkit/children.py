"""The objects that one owner should have, stated afresh in each run."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, Generic

import attrs

from reconcilekit.client import (
    AlreadyExistsError,
    Client,
    ConflictError,
    InvalidError,
    JsonPatch,
    KindNotServedError,
    Reader,
)
from reconcilekit.client.applying import send_apply
from reconcilekit.client.field_managers import INTENT
from reconcilekit.client.patches import as_stored, refuse_to_erase_dropped
from reconcilekit.client.writer import Target
from reconcilekit.errors import WiringError
from reconcilekit.model import (
    GroupVersionKind,
    ObjectKey,
    Resource,
    Unstructured,
    controller_of,
    set_controller_reference,
)
from reconcilekit.model.baseline import only, without_server_fields
from reconcilekit.model.kinds import Kind, KindView, R, view_of
from reconcilekit.model.merge_patch import Json, apply_merge_patch
from reconcilekit.model.ownership import has_own_finalizer, is_losing_dependents
from reconcilekit.reconcile.context import CURRENT, Trigger, ask_for
from reconcilekit.reconcile.outcome import NotReady, Result
from reconcilekit.toolkit import marks
from reconcilekit.toolkit.applier import Applier
from reconcilekit.toolkit.intent import differences, digest_of, is_intact, parts_to_reset, restarting_on

# A stranger's object, or a child that the cache's selectors hide, wakes nobody. So it is looked at again.
_LOOK_AGAIN = timedelta(seconds=30)
# An apply at a version that nothing has can create an object, and cannot change one.
_NO_SUCH_VERSION = "1"


@attrs.frozen
class _Child(Generic[R]):
    view: KindView[R]
    target: Target
    body: Json

    def __str__(self) -> str:
        return f"{self.view.gvk.kind} {self.target.key}"

    def blank(self) -> R:
        return self.view.cls._wrap(self.body)


class Children:
    """The children of `owner` among `kinds`, for one run. In an `ObjectReconciler`, use `self.children(owner)`.

    `name` tells apart two sets on one owner. By default it is the controller's name.
    """

    def __init__(
        self, client: Client, owner: Resource, /, *, kinds: Sequence[Kind[Any]], name: str | None = None
    ) -> None:
        if not owner.metadata.uid:
            raise ValueError(
                f"{owner.gvk.kind} {owner.key} has no UID yet; create or read it before it has children"
            )
        self._client, self._owner = client, owner
        self._kinds: dict[GroupVersionKind, KindView[Any]] = {view.gvk: view for view in map(view_of, kinds)}
        self._name = client._managers.applier(name)
        self._applier = Applier(client, self._name)
        self._stated: set[tuple[str, ObjectKey]] = set()
        self._owner_was_checked = False

    async def apply(
        self, obj: R, /, *, adopt: bool = False, restart_on: Sequence[Resource] = (), recreate: bool = False
    ) -> R:
        """Make the child match `obj`, and return it as the server has it. With nothing to do, this sends nothing.

        Fields that `obj` no longer has are removed, and those of other writers stay. An object of this name that
        the owner does not control raises `NotReady`; `adopt` takes one that has no controller. The Pods of a
        workload are rolled when the data of a ConfigMap or Secret in `restart_on` changes. With `recreate`, a
        child is deleted and made again if the server refuses to change it.
        """
        child = await self._child(obj)
        body = restarting_on(restart_on, child.body, self._owner) if restart_on else child.body
        digest = {"metadata": {"annotations": {INTENT: digest_of(obj.gvk, body)}}}
        child = attrs.evolve(child, body=apply_merge_patch(body, digest))
        return self._followed(await self._apply(child, adopt=adopt, recreate=recreate))

    async def _apply(self, child: _Child[R], *, adopt: bool, recreate: bool) -> R:
        if (live := await self._find(child)) is None:
            try:
                return await self._create_by_apply(child)
            except ConflictError:
                live = await self._client.uncached().find(child.view, child.target.key)
                if live is None:
                    raise
        await self._claim(child, live, adopt=adopt)
        if is_losing_dependents(self._owner) or self._is_as_intended(child, live):
            return live
        try:
            return await self._send(child, live)
        except InvalidError as refusal:
            if await self._reset(child, live, refusal):
                with suppress(InvalidError):
                    return await self._send(child, live)
            if not (recreate and await self._could_be_created(child)):
                raise _naming_fields(refusal, child, live) from None
        return await self._recreate(child, live)

    async def create_once(self, obj: R, /, *, adopt: bool = False) -> R:
        """Create the child if it is absent, and otherwise return it unchanged. `prune` never deletes it."""
        child = await self._child(obj)
        if (live := await self._find(child)) is None:
            await self._require_living_owner(certainly=False)
            try:
                return self._followed(await self._client.create(child.blank()))
            except AlreadyExistsError:
                live = await self._client.uncached().get(child.view, child.target.key)
        if await self._claim(child, live, adopt=adopt):
            self._mark(live)
        if not is_losing_dependents(self._owner):
            # If it was applied in earlier runs, it is no longer for `prune` to delete.
            live.metadata.annotations.pop(INTENT, None)
            live = await self._client.patch(live)
        return self._followed(live)

    async def prune(self) -> None:
        """Delete what this set applied in earlier runs, and has not applied in this one.

        Any step may state children. So this takes effect after the last step, and only if all have succeeded.
        """
        run = CURRENT.get()
        if is_losing_dependents(self._owner) or (run and run.has_failed_step):
            return
        if run and run.after_steps is not None:
            run.after_steps.append(self.prune)
            return
        for child in await self._members(live=False):
            if INTENT in child.metadata.annotations and (child.gvk.group_kind, child.key) not in self._stated:
                # The lock keeps a stale cache from deleting what has changed hands.
                await self._client.delete(child, missing_ok=True, optimistic_lock=True)

    async def delete_all(self) -> None:
        """Delete every child of this set. Call it in `finalize` for those that no owner reference can reach."""
        if "orphan" not in self._owner.metadata.finalizers:
            for child in await self._members(live=True):
                await self._client.delete(child, missing_ok=True)

    async def _child(self, obj: R) -> _Child[R]:
        kind, owner = obj.gvk.kind, self._owner
        if obj.gvk not in self._kinds:
            raise WiringError(
                f"{obj.gvk} is not among the kinds of these children; add .owns({kind}) to the builder, "
                f"or owned_kinds = [{kind}] to the reconciler's class"
            )
        if not obj.metadata.name:
            raise WiringError(f"a {kind} needs a name to be a child, so that the next run can find it")
        refuse_to_erase_dropped(obj, {}, replacing="whole")
        resource = await self._client.discover(obj.gvk)
        view = KindView(obj.gvk, type(obj))
        copy = Unstructured.from_dict(without_server_fields(as_stored(obj.gvk, obj._wire())))
        if not resource.namespaced:
            del copy.metadata.namespace
        elif not copy.metadata.namespace:
            if not owner.metadata.namespace:
                raise WiringError(
                    f"{kind} {copy.key} needs a namespace, since {owner.gvk.kind} {owner.key} has none"
                )
            copy.metadata.namespace = owner.metadata.namespace
        for mark in (INTENT, marks.OWNER):  # It may be a copy of another child.
            copy.metadata.annotations.pop(mark, None)
        copy.metadata.labels.pop(marks.OWNER_UID, None)
        self._mark(copy)
        self._stated.add((obj.gvk.group_kind, copy.key))
        target = await self._client._target(copy, {"field_manager": self._name})
        return _Child(view, target, only(target.part, copy._wire()))

    def _mark(self, child: Resource) -> None:
        owner, metadata = self._owner, child.metadata
        metadata.annotations[marks.SET] = self._name
        if owner.metadata.namespace in ("", metadata.namespace):
            set_controller_reference(child, owner=owner)
        elif has_own_finalizer(owner):
            metadata.labels[marks.OWNER_UID] = owner.metadata.uid
            metadata.annotations[marks.OWNER] = marks.owner_mark(owner)
        else:
            raise WiringError(
                f"{child.gvk.kind} {child.key} is outside the namespace of {owner.gvk.kind} {owner.key}, so Kubernetes "
                "would never delete it; set a finalizer on the reconciler, and call delete_all() in finalize"
            )

    async def _find(self, child: _Child[R]) -> R | None:
        watched = self._kinds[child.view.gvk]
        # Only the form that is watched is certain to come from the cache.
        live = await self._client._find_unfiltered(
            child.view if watched.metadata_only else watched, child.target.key
        )
        if live is None or type(live) is child.view.cls:
            return live
        return child.view.adopt(live._wire())

    async def _claim(self, child: _Child[R], live: R, *, adopt: bool) -> bool:
        """Raise unless the owner may write to `live`, and say whether it has yet to adopt it."""
        controller = marks.controller_uid(live)
        is_ours = controller == self._owner.metadata.uid
        if not is_ours and (controller or not adopt):
            if is_losing_dependents(self._owner):
                raise self._owner_is_going()
            other = controller_of(live)
            name = f"{other.kind} {other.name}" if other else live.metadata.annotations.get(marks.OWNER)
            whose = f"is controlled by another owner, {name}" if controller else "has no controller"
            raise NotReady("ChildConflict", f"{child} exists already, and {whose}", _LOOK_AGAIN)
        if live.metadata.deletion_timestamp:
            raise NotReady("ChildNotReady", f"{child} is being deleted", _LOOK_AGAIN)
        if not is_ours:
            await self._require_living_owner(certainly=True)
        return not is_ours

    async def _require_living_owner(self, *, certainly: bool) -> None:
        """The news that the owner's deletion took a child, or released it, can come before that of the deletion."""
        owner: Resource | None = self._owner
        causes = run.causes if (run := CURRENT.get()) else ()
        lost_a_child = any(isinstance(one, Trigger) and one.event == "delete" for one in causes)
        if (certainly or lost_a_child) and not self._owner_was_checked:
            # Not `uncached`: the client may be fixed to a namespace that the owner is not in.
            owner = await Reader(self._client._session).find(self._owner.gvk, self._owner.key)
        if owner is None or owner.metadata.uid != self._owner.metadata.uid or is_losing_dependents(owner):
            raise self._owner_is_going()
        self._owner_was_checked |= certainly or lost_a_child

    def _owner_is_going(self) -> NotReady:
        return NotReady("Deleting", f"{self._owner.gvk.kind} {self._owner.key} is being deleted")

    def _is_as_intended(self, child: _Child[R], live: R) -> bool:
        has_digest = live.metadata.annotations.get(INTENT) == child.body["metadata"]["annotations"][INTENT]
        if has_digest and is_intact(live.gvk, child.body, live._wire(), self._applier._owned(live) or {}):
            return True
        return self._applier._remembers(live, child.body)

    async def _create_by_apply(self, child: _Child[R]) -> R:
        await self._require_living_owner(certainly=False)
        return await self._send(child, None)

    async def _send(self, child: _Child[R], live: R | None) -> R:
        condition = {"uid": live.metadata.uid} if live else {"resourceVersion": _NO_SUCH_VERSION}
        body = child.body | {"metadata": child.body["metadata"] | condition}
        # A set that was renamed, or a program that applied by itself before, hands its fields over.
        former = live.metadata.annotations.get(marks.SET, self._client._managers.former) if live else None
        reply = await send_apply(
            child.target, body, force=True, former=former if former != self._name else None
        )
        stored = child.target.finish(
            child.view.adopt(dict(live._wire())) if live else child.blank(), reply, "whole"
        )
        if not child.target.options.get("dry_run") and not self._is_as_intended(child, stored):
            self._applier._remember(stored, child.body)  # A webhook rewrote it.
        return stored

    async def _reset(self, child: _Child[R], live: R, refusal: InvalidError) -> bool:
        """Clear away what an apply cannot, and say whether there was any.

        If somebody changes a port's number or a volume's source, an apply puts ours beside theirs, which is invalid.
        A default that the server added for an earlier intent can be in the way too.
        """
        blamed, client = [cause.field for cause in refusal.causes], self._client
        if client.dry_run or not parts_to_reset(blamed, child.body, live._wire()):
            return False
        stored = await client.uncached().get(child.view, child.target.key)
        parts = parts_to_reset(blamed, child.body, stored._wire())
        if not parts or stored.metadata.uid != live.metadata.uid or not await self._could_be_created(child):
            return False

        async def replace(values: Json) -> None:
            locked = values | {"/metadata/resourceVersion": stored.metadata.resource_version}
            operations = [{"op": "replace", "path": path, "value": value} for path, value in locked.items()]
            await client.patch(stored, JsonPatch(operations), field_manager=self._name)

        try:
            await replace(parts)
        except InvalidError:
            return False
        # The patch must not go on owning those fields, or no later apply could remove them.
        entries = (stored._baseline or {})["metadata"]["managedFields"]
        kept = [
            one for one in entries if (one.get("manager"), one.get("operation")) != (self._name, "Update")
        ]
        await replace({"/metadata/managedFields": kept})
        return True

    def _followed(self, live: R) -> R:
        if self._client._hiding_selector(live.gvk, live.key, live._wire()):
            ask_for(Result(requeue_after=_LOOK_AGAIN))
        return live

    async def _could_be_created(self, child: _Child[R]) -> bool:
        """The server validates an object before it finds that its name is taken."""
        try:
            await self._client.create(child.blank(), dry_run=True)
        except AlreadyExistsError:
            pass
        except InvalidError:
            return False
        return True

    async def _recreate(self, child: _Child[R], live: R) -> R:
        keeps_pods = live.gvk.group_kind == "StatefulSet.apps"
        await self._client.delete(live, missing_ok=True, propagation="Orphan" if keeps_pods else None)
        if self._client.dry_run:
            return live  # It is still there, and the run should go on to show its other writes.
        try:
            return await self._create_by_apply(child)
        except ConflictError:
            raise NotReady(
                "ChildNotReady", f"{child} is being deleted, to be made again", _LOOK_AGAIN
            ) from None

    async def _members(self, *, live: bool) -> list[Resource]:
        owner, found = self._owner, []
        for view in self._kinds.values():
            try:
                found += await self._client._list_unfiltered(view, owner=owner, live=live)
                if owner.metadata.namespace and owner.metadata.finalizers:
                    marked = {marks.OWNER_UID: owner.metadata.uid}
                    found += await self._client._list_unfiltered(view, labels=marked, live=live)
            except KindNotServedError:
                continue
        return [
            child
            for child in found
            if child.metadata.annotations.get(marks.SET) == self._name
            and marks.controller_uid(child) == owner.metadata.uid
            and not child.metadata.deletion_timestamp
        ]


def _naming_fields(refusal: InvalidError, child: _Child[R], live: R) -> InvalidError:
    """Some kinds say only that their spec cannot change."""
    blamed = tuple(cause.field for cause in refusal.causes)
    paths = [
        path
        for path in differences(child.body, live._wire())
        if path.startswith(blamed) and path not in blamed
    ]
    if not paths:
        return refusal
    return InvalidError(f"{child} would change in {', '.join(paths[:8])}: {refusal}", causes=refusal.causes)
