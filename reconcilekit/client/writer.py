"""How one write is built and sent, and how its reply reaches the object and the cache."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict, cast

import attrs

from reconcilekit.client.collection import accept_header
from reconcilekit.client.discovery import ApiResource
from reconcilekit.client.dry_run_log import DryRunLog
from reconcilekit.client.errors import ConflictError, ForbiddenError, NotFoundError
from reconcilekit.client.nesting import decode, encode
from reconcilekit.client.patches import (
    Patch,
    as_stored,
    collide,
    edits_between,
    patch_for,
    refuse_to_erase_dropped,
)
from reconcilekit.client.session import Session
from reconcilekit.client.transport import ApiRequest
from reconcilekit.client.writes import Write, is_gone
from reconcilekit.model import ObjectKey, PartialObjectMetadata
from reconcilekit.model.baseline import AsSent, Part, absorb, contested_version, only, without_server_fields
from reconcilekit.model.kinds import KindView, R
from reconcilekit.model.merge_patch import Json, replaces_a_list
from reconcilekit.model.resource import Resource

Propagation: TypeAlias = Literal["Background", "Foreground", "Orphan"]
"""What a deletion does to the object's dependents."""

APPLY = "application/apply-patch+yaml"
_JSON = "application/json"
_MOST_REBASES = 5
# The server reads an apply as YAML, which refuses these characters or takes them for line breaks.
_NEEDS_ESCAPE_IN_YAML = re.compile(
    rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]|\xef\xbb\xbf|\xef\xbf[\xbe\xbf]"
)


class WriteOptions(TypedDict, total=False):
    """Keywords that every write takes, and that `Client.with_options` sets for all of them."""

    dry_run: bool
    """The server checks the write and stores nothing. Its answer is returned as a new object."""
    field_manager: str
    """Who the server records as the owner of the written fields."""
    field_validation: Literal["Ignore", "Warn", "Strict"]
    """What the server does about fields that it does not know; by default it refuses the write."""


def delete_options(
    options: WriteOptions,
    *,
    grace_period: timedelta | None = None,
    propagation: Propagation | None = None,
    preconditions: Mapping[str, str] | None = None,
) -> Json:
    """The body of a deletion. A dry run must be asked for in it: the server then ignores the query."""
    body = {
        "apiVersion": "v1",
        "kind": "DeleteOptions",
        "dryRun": ["All"] if options.get("dry_run") else None,
        # Rounded up, since zero means at once.
        "gracePeriodSeconds": None if grace_period is None else -(-grace_period // timedelta(seconds=1)),
        "propagationPolicy": propagation,
        "preconditions": {key: value for key, value in (preconditions or {}).items() if value} or None,
    }
    return {key: value for key, value in body.items() if value is not None}


@attrs.define(kw_only=True, on_setattr=attrs.setters.NO_OP)
class Target:
    """Where a write goes: an object, or one of its subresources."""

    session: Session
    resource: ApiResource
    key: ObjectKey
    options: WriteOptions
    program: str
    subresource: str = ""

    @property
    def writer(self) -> str:
        return self.options.get("field_manager") or self.program

    @property
    def part(self) -> Part:
        """What the server takes from a write here."""
        if self.subresource == "status":
            return "status"
        return "main" if "status" in self.resource.subresources else "whole"

    async def create(self, obj: R) -> R:
        path = self.resource._path(self.key.namespace)
        as_sent = self._whole(obj, "created")
        reply = await self.send("POST", without_server_fields(as_sent.wire), path=path)
        # A Binding is acted on, and not stored.
        return obj if reply.get("kind") == "Status" else self.finish(obj, reply, self.part, as_sent)

    async def update(self, obj: R) -> R:
        as_sent = self._whole(obj, "updated")
        body = as_sent.wire
        refuse_to_erase_dropped(obj, body, replacing=self.part)
        if version := contested_version(obj, self.part):
            body = body | {"metadata": body["metadata"] | {"resourceVersion": version}}
        return self.finish(obj, await self.send("PUT", body), self.part, as_sent)

    async def patch(self, obj: R, patch: Patch | None, optimistic_lock: bool | None) -> R:
        if patch is not None and optimistic_lock is not None:
            raise TypeError("optimistic_lock is for an object's own edits; put the version in your patch")
        as_sent = AsSent(obj._baseline, obj._wire())
        if patch is not None:
            return self.finish(obj, await self._send_patch(patch), None, as_sent)
        if as_sent.wire is obj._baseline:
            return obj
        wire = as_stored(obj.gvk, as_sent.wire)
        edits = edits_between(only(self.part, obj._baseline or {}), only(self.part, wire))
        if not edits:
            return obj
        refuse_to_erase_dropped(obj, edits)
        return self.finish(obj, await self._send_edits(obj, edits, optimistic_lock), self.part, as_sent)

    async def _send_edits(self, obj: Resource, edits: Json, optimistic_lock: bool | None) -> Json:
        """Send them with the version that was read. If that is stale only in other fields, send them again."""
        read = base = obj._baseline or {}
        known = (read or obj._wire()).get("metadata", {})
        contested = contested_version(obj, self.part)
        uid, version = known.get("uid"), contested or known.get("resourceVersion")
        if optimistic_lock and not version:
            raise ValueError(f"{obj.gvk.kind} {obj.key} has no resourceVersion to lock on; read it first")
        for _ in range(_MOST_REBASES):
            conditions = {"uid": uid, "resourceVersion": optimistic_lock is not False and version}
            try:
                return await self._send_patch(
                    patch_for(edits, base, {k: v for k, v in conditions.items() if v})
                )
            except ConflictError as conflict:
                # A status describes the whole object, so it is out of date after any change.
                is_strict = contested or self.part == "status" or replaces_a_list(read, edits)
                if is_strict or optimistic_lock is not None or not read:
                    raise
                try:
                    base = await self.read()
                except ForbiddenError:
                    raise conflict from None
                now = base["metadata"]
                if now.get("uid") != uid or now["resourceVersion"] == version or collide(edits, read, base):
                    raise
                version = now["resourceVersion"]
        raise ConflictError(
            f"{obj.gvk.kind} {obj.key} changed during each of {_MOST_REBASES} tries to patch it"
        )

    async def _send_patch(self, patch: Patch) -> Json:
        return await self.send("PATCH", patch.document, content_type=patch.content_type)

    async def read(self, *, parent: bool = False) -> Json:
        """What the server has here now, or with `parent` what it has for the whole object."""
        below = (self.subresource,) if self.subresource not in ("", "status") and not parent else ()
        path = self.resource._path(self.key.namespace, self.key.name, *below)
        request = ApiRequest(method="GET", path=path, headers=accept_header(metadata_only=False))
        wire: Json = decode(await self.session.request(request))
        return wire

    async def delete(self, obj: Resource, body: Json) -> None:
        reply = await self.send("DELETE", body)
        if self.options.get("dry_run"):
            return
        if reply.get("kind") == "Status":
            self._report_gone(obj, reply.get("details", {}).get("uid"))
        else:
            self.finish(obj, reply, None, deleted=True)

    async def catch_up(self, obj: Resource) -> None:
        """Read `obj` after a write whose reply does not show what became of it."""
        if self.options.get("dry_run"):
            return
        try:
            reply = await self.read(parent=True)
        except NotFoundError:
            self._report_gone(obj)
            return
        if obj.metadata.uid in ("", reply["metadata"].get("uid")):
            self.finish(obj, reply, None)
        else:
            self._report_gone(obj)

    async def send(
        self,
        method: str,
        body: Any,
        *,
        path: str | None = None,
        content_type: str = _JSON,
        query: Mapping[str, str] | None = None,
    ) -> Json:
        below = (self.subresource,) if self.subresource else ()
        common = {
            "dryRun": self.options.get("dry_run") and "All",
            "fieldManager": self.writer,
            "fieldValidation": self.options.get("field_validation", "Strict"),
        }
        text = encode(body)
        if content_type == APPLY:
            text = _NEEDS_ESCAPE_IN_YAML.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), text)
        request = ApiRequest(
            method=method,
            path=path or self.resource._path(self.key.namespace, self.key.name, *below),
            query={name: value for name, value in common.items() if value and method != "DELETE"}
            | dict(query or {}),
            headers={"accept": _JSON, "content-type": content_type},
            body=text,
        )
        place, reply = (self.resource.gvk, self.key), None
        self.session.own_writes.begin(place)
        try:
            # A disruption budget may ask for ten seconds before each of ten retries, which would stall a drain.
            reply = decode(await self.session.request(request, retry=self.subresource != "eviction"))
        except NotFoundError:
            if self.subresource == "status":  # Its CRD may have lost the subresource.
                await self.session.discovery.refresh(self.resource.gvk)
            raise
        finally:
            may_echo = self.session.write_observers and method != "DELETE" and not self.options.get("dry_run")
            self.session.own_writes.end(place, method, body, reply if may_echo else None)
        if self.session.dry_run and not self.resource.plural.endswith("reviews"):
            await self._log_dry_run(self.session.dry_run, method, body, reply)
        return cast(Json, reply)

    async def _log_dry_run(self, dry_run: DryRunLog, method: str, body: Json, reply: Json) -> None:
        name = self.key.name or f"{(body.get('metadata') or {}).get('generateName', '')}*"
        key = ObjectKey(namespace=self.key.namespace, name=name)
        what = f"{self.resource.gvk.kind} {key} {self.subresource}".strip()
        if method in ("POST", "DELETE"):
            dry_run.note("create" if method == "POST" else "delete", what)
            return
        try:
            dry_run.note("change", what, await self.read(), reply)
        except NotFoundError:
            dry_run.note("create", what)
        except ForbiddenError:
            dry_run.note("change", what)

    def _whole(self, obj: Resource, verb: str) -> AsSent:
        if isinstance(obj, PartialObjectMetadata):
            raise TypeError(f"{obj.gvk.kind} {obj.key} is only metadata, so it cannot be {verb}; patch it")
        return AsSent(obj._baseline, obj._wire())

    def finish(
        self,
        obj: R,
        reply: Json,
        sent: Part | None,
        as_sent: AsSent | None = None,
        *,
        applied: Json | None = None,
        deleted: bool = False,
    ) -> R:
        own = reply
        if isinstance(obj, PartialObjectMetadata):
            own = {key: reply[key] for key in ("apiVersion", "kind", "metadata")}
        if self.options.get("dry_run"):
            return KindView(obj.gvk, type(obj)).adopt(own)
        if obj.gvk == self.resource.gvk:
            metadata = reply["metadata"]
            self._report(
                key=ObjectKey(namespace=self.key.namespace, name=metadata.get("name", "")),
                uid=metadata.get("uid", ""),
                version=metadata.get("resourceVersion", ""),
                before=obj._baseline,
                after=None if is_gone(reply, deleted=deleted) else reply,
            )
        absorb(obj, own, sent=sent, applied=applied, as_sent=as_sent)
        return obj

    def _report_gone(self, obj: Resource, uid: str | None = None) -> None:
        known = obj.metadata
        self._report(
            key=self.key, uid=uid or known.uid, version=known.resource_version, before=None, after=None
        )

    def _report(self, **facts: Any) -> None:
        self.session.announce(Write(gvk=self.resource.gvk, **facts))
