"""Server-side apply: what it sends, and how it takes over the fields of a former field manager."""

from contextlib import suppress
from typing import Any

import attrs

from reconcilekit.client.errors import ApiError, ConflictError, InvalidError, NotFoundError
from reconcilekit.client.field_managers import FieldManagers, fields_owned, owned_keys
from reconcilekit.client.patches import as_stored, refuse_to_erase_dropped
from reconcilekit.client.writer import APPLY, Target
from reconcilekit.model import Model, Resource
from reconcilekit.model.baseline import AsSent, contested_version, intent, only
from reconcilekit.model.kinds import R
from reconcilekit.model.merge_patch import Json


async def apply(target: Target, obj: R, *, force: bool, managers: FieldManagers) -> R:
    chosen = target.options.get("field_manager")
    name, former = chosen or managers.applier(), None if chosen else managers.former
    target = _under(target, name)
    as_sent, body = AsSent(obj._baseline, obj._wire()), intent(obj, target.part)
    refuse_to_erase_dropped(obj, body)
    body = as_stored(obj.gvk, body)
    if obj._baseline is not None:
        body = await _made_whole(target, obj, body, [name, former])
    metadata = {key: value for key, value in body.get("metadata", {}).items() if key != "managedFields"}
    if version := contested_version(obj, target.part):
        metadata["resourceVersion"] = version
    # The UID keeps an object that was read, and has been deleted since, from being created again.
    identity = _identity(target, obj, obj.metadata.uid)
    body = body | identity | {"metadata": metadata | identity["metadata"]}
    reply = await send_apply(target, body, force=force, former=former)
    return target.finish(obj, reply, target.part, as_sent, applied=only(target.part, body))


async def send_apply(target: Target, body: Json, *, force: bool, former: str | None) -> Json:
    """The usual case is one request. An object that `former` has applied to costs up to five, once."""

    async def send(to: Target, document: Json) -> Json:
        return await to.send("PATCH", document, content_type=APPLY, query={"force": "true"} if force else {})

    def is_formers(wire: Json) -> bool:
        return bool(former) and fields_owned(wire, former or "", "Apply", target.subresource) is not None

    try:
        reply = await send(target, body)
    except (ConflictError, InvalidError):
        live = None
        if former:
            with suppress(ApiError):
                live = await target.read()
        if not (former and live and is_formers(live)):
            raise
        # The former manager can change and remove its own fields in one step. After that, they can be shared.
        reply = await send(_under(target, former), body)
        if not target.options.get("dry_run"):
            reply = await send(target, _at(body, reply))
    if former and is_formers(reply) and not target.options.get("dry_run"):
        # Applying nothing gives up every field, which removes those that the new manager does not share.
        names = {
            key: reply["metadata"][key] for key in ("name", "namespace", "uid") if key in reply["metadata"]
        }
        nothing = {"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": names}
        reply = await send(_under(target, former), nothing)
    return reply


def _under(target: Target, field_manager: str) -> Target:
    return attrs.evolve(target, options=target.options | {"field_manager": field_manager})


def _identity(target: Target, obj: Resource, uid: str) -> Json:
    names = {"name": target.key.name, "namespace": target.key.namespace, "uid": uid}
    metadata = {key: value for key, value in names.items() if value}
    return {"apiVersion": obj.gvk.api_version, "kind": obj.gvk.kind, "metadata": metadata}


def _at(body: Json, reply: Json) -> Json:
    """`body`, with its lock moved on to the version that our own write made."""
    if "resourceVersion" not in body["metadata"]:
        return body
    return body | {"metadata": body["metadata"] | {"resourceVersion": reply["metadata"]["resourceVersion"]}}


async def _made_whole(target: Target, obj: Resource, body: Json, managers: list[str | None]) -> Json:
    """The intent of an object that was read. It must not remove a field by an oversight."""
    live = obj._baseline or {}
    if "managedFields" not in live["metadata"]:  # The cache leaves them out.
        try:
            live = await target.read()
        except NotFoundError:
            return body
    missing: list[str] = []
    for manager in filter(None, managers):
        owned = fields_owned(live, manager, "Apply", target.subresource) or {}
        body = _completed(body, owned, _Views(obj, obj._wire(), obj._baseline or {}, live), "", missing)
    if missing:
        raise ValueError(
            f"applying {obj.gvk.kind} {obj.key} would remove {', '.join(missing[:5])}, which it was read with but "
            "which this change does not state; use patch to send an edit, or apply a newly built, whole object"
        )
    return body


@attrs.frozen
class _Views:
    """One place in an object: its Python value if the caller has used it, and its JSON now, as read, and live."""

    held: Any
    wire: Json
    baseline: Json
    live: Json

    def below(self, key: str) -> "_Views":
        held = self.held
        if isinstance(held, Model):
            name = next((name for name, field in held._fields.items() if field.wire_name == key), None)
            held = vars(held).get(name) if name else vars(held).get("_undeclared", {}).get(key)
        elif held is not None:
            held = held.get(key)
        parts = (part.get(key) for part in (self.wire, self.baseline, self.live))
        return _Views(held, *(part if isinstance(part, dict) else {} for part in parts))


def _completed(body: Json, owned: Json, views: _Views, path: str, missing: list[str]) -> Json:
    """Setting an item to the value that it has leaves no trace, so a dict or list that was used counts as stated."""
    for key, tree in owned_keys(owned).items():
        if key not in views.live or (key in views.baseline and key not in views.wire):
            continue  # It is gone, or the caller removed it.
        below = views.below(key)
        if owned_keys(tree):
            if inner := _completed(body.get(key) or {}, tree, below, f"{path}{key}.", missing):
                body = body | {key: inner}
        elif key not in body:
            if key in views.wire and (isinstance(views.held, dict) or isinstance(below.held, dict | list)):
                body = body | {key: views.wire[key]}
            else:
                missing.append(path + key)
    return body
