"""Server-side apply that sends nothing when it would change nothing, also after a restart."""

from collections.abc import MutableMapping
from typing import TypeAlias
from weakref import WeakKeyDictionary

from reconcilekit.client import Client
from reconcilekit.client.field_managers import fields_owned
from reconcilekit.client.session import ANSWER_LIFETIME, Session
from reconcilekit.expiring import expiring
from reconcilekit.model import Json, Resource, Unstructured
from reconcilekit.toolkit.intent import Fingerprint, fingerprint, is_exactly

_MOST_REMEMBERED = 100_000

_Settled: TypeAlias = MutableMapping[tuple[str, str], Fingerprint]
_SETTLED = WeakKeyDictionary[Session, _Settled]()
"""For each cluster, by field manager and UID: an intent, and what an object looks like that needs no apply of it."""


class Applier:
    """Applies intents, which are whole objects as JSON, under one field manager and with force.

    Unlike `Children`, it adds no owner and no annotation, and deletes nothing. Use it for objects that you
    do not control, or that must look as another program makes them.
    """

    def __init__(self, client: Client, field_manager: str, /) -> None:
        self._client, self._manager = client, field_manager
        if client._session not in _SETTLED:
            _SETTLED[client._session] = expiring(ANSWER_LIFETIME, most=_MOST_REMEMBERED)
        self._settled = _SETTLED[client._session]

    async def create(self, intent: Json, /) -> None:
        """Apply without looking first. An object that has the name already is taken over."""
        await self._send(intent, {})

    async def update(self, current: Resource, intent: Json, /, *, optimistic_lock: bool = False) -> bool:
        """Apply to this very object unless it `is_settled`, and say whether that changed it."""
        if await self.is_settled(current, intent):
            return False
        known = current.metadata
        lock = {"resourceVersion": known.resource_version} if optimistic_lock else {}
        applied = await self._send(intent, {"uid": known.uid, **lock})
        return applied.metadata.resource_version != known.resource_version

    async def is_settled(self, current: Resource, intent: Json, /) -> bool:
        """Whether an apply would change nothing.

        This reads the object from the server once, since a cache leaves out `managedFields`, and again when
        a field of the intent has changed or an hour has passed.
        """
        if not current.metadata.uid:
            return False  # It has never been stored, as when a dry run has created it.
        if self._remembers(current, intent):
            return True
        former = self._settled.get((self._manager, current.metadata.uid))
        # No read is needed to know that the intent has changed, or that it has never been applied.
        if (former and former.intent != fingerprint(intent, {}).intent) or self._owned(current) == {}:
            return False
        live = await self._client.uncached().get(current.gvk, current.key)
        if is_settled := is_exactly(intent, live._wire(), self._owned(live) or {}):
            self._remember(live, intent)
        return is_settled

    def _owned(self, obj: Resource) -> Json | None:
        """None if the object came without its `managedFields`."""
        if not (entries := self._client._managed_fields(obj)):
            return None
        return fields_owned({"metadata": {"managedFields": entries}}, self._manager, "Apply") or {}

    async def _send(self, intent: Json, preconditions: Json) -> Resource:
        obj = Unstructured.from_dict(intent | {"metadata": intent["metadata"] | preconditions})
        await self._client.apply(obj, force=True, field_manager=self._manager)
        self._remember(obj, intent)
        return obj

    def _remembers(self, current: Resource, intent: Json) -> bool:
        remembered = self._settled.get((self._manager, current.metadata.uid))
        return remembered is not None and remembered == fingerprint(intent, current._wire())

    def _remember(self, settled: Resource, intent: Json) -> None:
        self._settled[self._manager, settled.metadata.uid] = fingerprint(intent, settled._wire())
