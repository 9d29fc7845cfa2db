"""Objects that a reconcile reads and does not own, and the keys to wake when one of them changes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from reconcilekit.client import Client, KindNotServedError
from reconcilekit.errors import WiringError
from reconcilekit.model import GroupVersionKind, ObjectKey
from reconcilekit.model.kinds import Kind, KindView, R, view_of
from reconcilekit.reconcile.outcome import NotReady
from reconcilekit.toolkit.readiness import readiness

Reference: TypeAlias = tuple[GroupVersionKind, ObjectKey]


class References:
    """Those of all the keys of one controller."""

    def __init__(self, kinds: Sequence[KindView[Any]]) -> None:
        self._kinds = {view.gvk for view in kinds}
        self._needed_by: dict[ObjectKey, tuple[Reference, ...]] = {}
        self._dependents: dict[Reference, dict[ObjectKey, None]] = {}

    async def need(
        self,
        client: Client,
        dependent: ObjectKey,
        needed: list[Reference],
        kind: Kind[R],
        key: ObjectKey,
        *,
        ready: bool,
    ) -> R:
        """`needed` collects what one run asks for."""
        view = view_of(kind)
        name = view.gvk.kind
        if view.gvk not in self._kinds:
            raise WiringError(
                f"this controller does not watch {name} for need(); add .needs({name}) to its builder, "
                f"or needed_kinds = [{name}] to its class"
            )
        try:
            is_namespaced = (await client.discover(view)).namespaced
        except KindNotServedError as error:
            # Its scope is unknown until its CRD is installed.
            self._note(dependent, needed, (view.gvk, key), (view.gvk, ObjectKey(namespace="", name=key.name)))
            raise NotReady("ReferenceNotFound", f"{name} {key} does not exist: {error}") from None
        if not is_namespaced:
            key = ObjectKey(namespace="", name=key.name)
        elif not key.namespace:
            raise WiringError(f"need({name}, {key.name!r}) needs a namespace, since {dependent} has none")
        # Before the read, so that no change can fall between the two.
        self._note(dependent, needed, (view.gvk, key))
        obj = await client.find(view, key)
        if obj is None:
            selector = client._hiding_selector(view.gvk, key)
            hidden = f", or does not match the operator's selector {selector}" if selector else ""
            raise NotReady("ReferenceNotFound", f"{name} {key} does not exist{hidden}")
        if ready and not (state := readiness(obj)).ready:
            raise NotReady("ReferenceNotReady", state.message)
        return obj

    def dependents_of(self, gvk: GroupVersionKind, key: ObjectKey) -> Iterable[ObjectKey]:
        return self._dependents.get((gvk, key), ())

    def keep_only(self, dependent: ObjectKey, needed: Sequence[Reference] = ()) -> None:
        if not (known := self._needed_by.pop(dependent, ())):
            return
        for reference in known:
            if reference not in needed:
                del self._dependents[reference][dependent]
                if not self._dependents[reference]:
                    del self._dependents[reference]
        if kept := tuple(reference for reference in known if reference in needed):
            self._needed_by[dependent] = kept

    def forget_unless(self, is_ours: Callable[[ObjectKey], bool]) -> None:
        for dependent in [key for key in self._needed_by if not is_ours(key)]:
            self.keep_only(dependent)

    def _note(self, dependent: ObjectKey, needed: list[Reference], *references: Reference) -> None:
        needed += references
        for reference in references:
            if dependent not in (dependents := self._dependents.setdefault(reference, {})):
                dependents[dependent] = None
                self._needed_by[dependent] = (*self._needed_by.get(dependent, ()), reference)
