"""Server-side apply that sends nothing when it would change nothing, also after a restart.

An apply is needless if the object has every intended value, and the field manager owns the intended fields and no
others. The second half is in `managedFields`, which the cache leaves out. So the object is read from the server
once, and from then on a fingerprint tells whether the intent or the fields that it names have changed.
"""

from typing import Any

import msgspec
from cachetools import LRUCache

from reconcilekit import Client, InvalidError, Reader, Resource, Unstructured
from reconcilekit.model import Json

_UNOWNED = ("name", "namespace")
_MOST_REMEMBERED = 100_000


class Applier:
    """Applies intents, which are whole objects as JSON, under one field manager and with force."""

    def __init__(self, client: Client, api_reader: Reader, field_manager: str) -> None:
        self._client, self._api_reader, self._manager = client, api_reader, field_manager
        self._settled: LRUCache[str, tuple[int, int]] = LRUCache(_MOST_REMEMBERED)

    async def create(self, intent: Json) -> Unstructured:
        return await self._send(intent, {})

    async def overwrite(self, current: Resource, intent: Json) -> None:
        """Apply to this very object, without looking whether that is needed."""
        await self._send(intent, {"uid": current.metadata.uid})

    async def update(self, current: Resource, intent: Json, *, optimistic_lock: bool = False) -> bool:
        """Apply to this very object if that changes it, and say whether it did."""
        if await self.is_settled(current, intent):
            return False
        known = current.metadata
        lock = {"resourceVersion": known.resource_version} if optimistic_lock else {}
        applied = await self._send(intent, {"uid": known.uid, **lock})
        return applied.metadata.resource_version != known.resource_version

    async def would_change_spec(self, current: Unstructured, intent: Json) -> bool:
        """Only the server can tell, since it adds defaults."""
        if await self.is_settled(current, intent):
            return False
        trial = Unstructured.from_dict(intent)
        # With this, a provider's webhook does not insist that the template is immutable.
        trial.metadata.annotations["topology.cluster.x-k8s.io/dry-run"] = ""
        try:
            outcome = await self._client.apply(trial, force=True, field_manager=self._manager, dry_run=True)
        except InvalidError:  # A rule in its CRD still may.
            return True
        return bool(outcome.get("spec") != current.get("spec"))

    async def _send(self, intent: Json, preconditions: Json) -> Unstructured:
        obj = Unstructured.from_dict(intent | {"metadata": intent["metadata"] | preconditions})
        await self._client.apply(obj, force=True, field_manager=self._manager)
        self._settled[obj.metadata.uid] = _fingerprints(obj, intent)
        return obj

    async def is_settled(self, current: Resource, intent: Json) -> bool:
        uid, now = current.metadata.uid, _fingerprints(current, intent)
        remembered = self._settled.get(uid)
        if remembered == now or (remembered and remembered[0] != now[0]):
            return remembered == now
        live = await self._api_reader.get(current.gvk, current.key)
        entries = live.metadata.managed_fields
        owned = next(
            (e.fields_v1 for e in entries if (e.manager, e.operation) == (self._manager, "Apply")), {}
        )
        metadata = {key: value for key, value in intent["metadata"].items() if key not in _UNOWNED}
        body = {key: value for key, value in intent.items() if key not in ("apiVersion", "kind")}
        if not _holds(body | {"metadata": metadata}, live.to_dict(), owned):
            return False
        self._settled[uid] = _fingerprints(live, intent)
        return True


def _fingerprints(obj: Resource, intent: Json) -> tuple[int, int]:
    found = _named_by(intent, obj.to_dict())
    return hash(msgspec.json.encode(intent, order="sorted")), hash(msgspec.json.encode(found, order="sorted"))


def _named_by(intent: Any, actual: Any) -> Any:
    if isinstance(intent, dict) and isinstance(actual, dict):
        return {key: _named_by(value, actual.get(key)) for key, value in intent.items()}
    return actual


def _holds(intent: Any, actual: Any, owned: Json) -> bool:
    """Whether `actual` has the intended values, and `owned` (in the form of `fieldsV1`) names just those."""
    members = {key: below for key, below in owned.items() if key != "."}
    if not members:
        return bool(intent == actual) or (intent == {} and isinstance(actual, dict))
    if isinstance(intent, dict) and isinstance(actual, dict):
        return members.keys() == {f"f:{key}" for key in intent} and all(
            _holds(value, actual.get(key), members[f"f:{key}"]) for key, value in intent.items()
        )
    if not isinstance(intent, list) or not isinstance(actual, list) or len(intent) != len(members):
        return False
    for key, below in members.items():
        identity = msgspec.json.decode(key[2:])
        wanted, found = _item(intent, identity), _item(actual, identity)
        if wanted is None or not _holds(wanted, found, below):
            return False
    return True


def _item(items: list[Any], identity: Any) -> Any:
    if not isinstance(identity, dict):
        return identity if identity in items else None
    # An intent may leave out a key that the server has a default for.
    return next((item for item in items if all(item.get(k, v) == v for k, v in identity.items())), None)
