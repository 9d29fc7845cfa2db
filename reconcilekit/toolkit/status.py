"""The one write that ends a run: its conditions, and with them any edits to the status."""

import asyncio
import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import attrs
import msgspec

from reconcilekit.client import ApiError, Client, ConflictError, NotFoundError
from reconcilekit.client.patches import collide, edits_between
from reconcilekit.clock import Clock
from reconcilekit.model import (
    Condition,
    Model,
    ObjectKey,
    Resource,
    field,
    find_condition,
    model,
    remove_condition,
)
from reconcilekit.model.baseline import absorb, only
from reconcilekit.model.kinds import KindView
from reconcilekit.model.merge_patch import Json, apply_merge_patch
from reconcilekit.reconcile.context import ask_for, bookkeeping
from reconcilekit.reconcile.outcome import Result
from reconcilekit.toolkit.findings import Finding

_TRIES = 4
_MESSAGES_AT_ONCE = 5
_SECONDS_PER_MESSAGE = 60
_RECONCILE_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=;|$)")
_UNKNOWN_FIELD = re.compile(r'unknown field \\?"([^"\\]+)')
_OWN_FIELDS = ("status.conditions", "status.observedGeneration")


@model
class _Status(Model):
    conditions: list[Condition] = field(factory=list)


@model
class _AnyObject(Resource):
    status: _Status = field(factory=_Status)


@attrs.frozen(kw_only=True)
class Report:
    generation: int | None
    findings: Sequence[Finding] = ()
    withdrawn: Sequence[str] = ()
    """The types of conditions to remove."""
    saves_edits: bool = False
    marks_generation: bool = False
    """Whether to set `status.observedGeneration`."""


def declares(view: KindView[Any], name: str) -> bool:
    """Whether a kind's class has this field in its status."""
    if "status" not in view.cls._fields:
        return False
    return hasattr(type(view.adopt({"status": {}}).status), name)


class StatusWriter:
    """For all the objects of one controller."""

    def __init__(self, client: Callable[[], Client], view: KindView[Any], clock: Clock) -> None:
        self._client, self._clock = client, clock
        self._view = view if declares(view, "conditions") else KindView(view.gvk, _AnyObject)
        self._next_message: dict[ObjectKey, float] = {}

    def forget(self, key: ObjectKey) -> None:
        self._next_message.pop(key, None)

    async def write(self, obj: Resource, report: Report, stored: Json | None = None) -> None:
        """`stored` is a later state than the one that `obj` was read as. `obj` is refreshed from the reply."""
        read = obj._baseline or {}
        edits = edits_between(only("status", read), only("status", obj._wire())) if report.saves_edits else {}
        # Conditions are merged one by one, since several controllers may share the list.
        edited = _edited_conditions(read, obj._wire()) if edits else {}
        if edits.get("status"):
            edits["status"].pop("conditions", None)
        base = stored or read
        for tries_left in reversed(range(_TRIES)):
            if base is not read and collide(edits, read, base):
                raise ConflictError(f"somebody else has changed the status of {obj.gvk.kind} {obj.key}")
            wanted = self._wanted(base, edits, edited, report)
            try:
                written = await self._send(base, wanted, is_strict=bool(edits.get("status")))
                break
            except NotFoundError:
                if await self._read(obj) is None:
                    return
                raise
            except ConflictError:
                if not tries_left:
                    raise
                if (live := await self._read(obj)) is None:
                    return
                base = live
        if written is not read and not self._client().dry_run:
            absorb(obj, written, sent="status" if report.saves_edits else None)

    async def _read(self, obj: Resource) -> Json | None:
        live = await self._client().uncached().find(obj.gvk, obj.key)
        return live._wire() if live and live.metadata.uid == obj.metadata.uid else None

    def _wanted(self, base: Json, edits: Json, edited: dict[str, Json | None], report: Report) -> Json:
        wire = _with_edits(base, edits)
        if edited:
            merged = {each["type"]: each for each in _conditions(wire)} | edited
            wire = apply_merge_patch(wire, {"status": {"conditions": list(filter(None, merged.values()))}})
        if report.marks_generation and report.generation:
            wire = apply_merge_patch(wire, {"status": {"observedGeneration": report.generation}})
        if not (report.findings or report.withdrawn):
            return wire
        copy = self._view.adopt({**wire, "status": wire.get("status") or {}})
        if copy.status.conditions is None:
            copy.status.conditions = []
        conditions, now = copy.status.conditions, self._clock.now()
        changed = [remove_condition(conditions, type_) for type_ in report.withdrawn]
        for finding in report.findings:
            if finding.stated and finding.stated in _conditions(wire):
                continue
            old = getattr(find_condition(conditions, finding.type), "message", None) or ""
            if _RECONCILE_ID.sub("", old) == _RECONCILE_ID.sub("", finding.message):
                finding = attrs.evolve(finding, message=old)  # The log has the earlier run too.
            changed.append(finding.write_to(conditions, observed_generation=report.generation, now=now))
        return copy._wire() if any(changed) else wire

    async def _send(self, base: Json, wanted: Json, *, is_strict: bool) -> Json:
        client, obj = self._client(), KindView(self._view.gvk, _AnyObject).adopt(dict(base))
        if wanted.get("status") == base.get("status"):
            return base
        is_only_messages = _without_messages(wanted) == _without_messages(base)
        attempt = _attempt(base, wanted)
        if attempt in client._session.edits_without_effect or (
            is_only_messages and not self._may_reword(obj)
        ):
            return base
        reply = await self._patch(base, wanted, is_strict=is_strict)
        if reply.get("status") != wanted.get("status") and not client.dry_run:
            # Its CRD lacks a field of ours, or has a default. Sending this again would change nothing.
            client._session.edits_without_effect[_attempt(reply, wanted)] = True
        return reply

    async def _patch(self, base: Json, wanted: Json, *, is_strict: bool) -> Json:
        client, gvk = self._client(), self._view.gvk

        async def send(*, strictly: bool) -> Json:
            obj = _AnyObject._wrap(wanted)
            obj._baseline = base
            writer = client if strictly else client.with_options(field_validation="Warn")
            patch = (
                writer.patch_status if "status" in (await client.discover(gvk)).subresources else writer.patch
            )
            with bookkeeping():
                return (await patch(obj, optimistic_lock=True))._wire()

        # The CRD may have gained or lost its status subresource since it was looked up.
        before = (await client.discover(gvk)).subresources
        try:
            reply = await send(strictly=is_strict)
            if (
                "status" in before
                or reply["metadata"]["resourceVersion"] != base["metadata"]["resourceVersion"]
            ):
                return reply
            await client._session.discovery.refresh(gvk)
            if (await client.discover(gvk)).subresources == before:
                return reply
        except NotFoundError:
            if (await client.discover(gvk)).subresources == before:
                raise
        except ApiError as error:
            unknown = _UNKNOWN_FIELD.findall(error.message)
            if not unknown or not all(path.startswith(_OWN_FIELDS) for path in unknown):
                raise
            is_strict = False  # Only our own fields are missing from its CRD.
        return await send(strictly=is_strict)

    def _may_reword(self, obj: Resource) -> bool:
        """A token bucket, so that two programs whose messages vary cannot keep each other awake."""
        now = asyncio.get_running_loop().time()
        due = max(self._next_message.get(obj.key, now), now)
        if (wait := due - now - (_MESSAGES_AT_ONCE - 1) * _SECONDS_PER_MESSAGE) > 0.001:
            ask_for(Result(requeue_after=timedelta(seconds=max(wait, _SECONDS_PER_MESSAGE))))
            return False
        self._next_message[obj.key] = due + _SECONDS_PER_MESSAGE
        return True


def _attempt(base: Json, wanted: Json) -> int:
    identity = [base["metadata"].get(key) for key in ("uid", "resourceVersion")]
    return hash(msgspec.json.encode([identity, wanted.get("status")], order="sorted"))


def _conditions(wire: Json) -> list[Json]:
    return (wire.get("status") or {}).get("conditions") or []


def _edited_conditions(old: Json, new: Json) -> dict[str, Json | None]:
    before, after = ({each["type"]: each for each in _conditions(wire)} for wire in (old, new))
    return {type_: after.get(type_) for type_ in before | after if before.get(type_) != after.get(type_)}


def _with_edits(wire: Any, edits: Json) -> Json:
    result = dict(wire) if isinstance(wire, dict) else {}
    for key, edit in edits.items():
        if edit is None:
            result.pop(key, None)
        elif isinstance(edit, dict):
            result[key] = _with_edits(result.get(key), edit)
        else:
            result[key] = None if edit == () else edit
    return result


def _without_messages(wire: Json) -> Json:
    return (wire.get("status") or {}) | {"conditions": [each | {"message": ""} for each in _conditions(wire)]}
