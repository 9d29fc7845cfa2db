"""How one write is built and sent, and how its reply reaches the object and the cache."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

import attrs

from reconcilekit.client.collection import accept_header
from reconcilekit.client.discovery import ApiResource
from reconcilekit.client.errors import NotFoundError
from reconcilekit.client.nesting import decode, encode
from reconcilekit.client.patches import Patch, patch_of_edits
from reconcilekit.client.session import Session
from reconcilekit.client.transport import ApiRequest
from reconcilekit.client.writes import Write, is_gone
from reconcilekit.model import ObjectKey, PartialObjectMetadata
from reconcilekit.model.baseline import AsSent, Part, absorb, contested_version, intent
from reconcilekit.model.kinds import KindView, R
from reconcilekit.model.merge_patch import Json
from reconcilekit.model.resource import Resource

__all__ = ["Propagation", "Target", "WriteOptions", "delete_options"]

Propagation: TypeAlias = Literal["Background", "Foreground", "Orphan"]

_JSON = "application/json"


class WriteOptions(TypedDict, total=False):
    """Keywords that every write takes, and that `Client.with_options` sets for all of them."""

    dry_run: bool
    """The server checks the write and stores nothing. Its answer is returned as a new object."""
    field_manager: str
    """Who the server records as the owner of the written fields."""
    field_validation: Literal["Ignore", "Warn", "Strict"]
    """What the server does about fields that it does not know; by default it warns."""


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


@attrs.frozen(kw_only=True)
class Target:
    """Where a write goes: an object, or one of its subresources."""

    session: Session
    resource: ApiResource
    key: ObjectKey
    options: WriteOptions
    subresource: str = ""

    @property
    def part(self) -> Part:
        """What the server takes from a write here."""
        if self.subresource == "status":
            return "status"
        return "main" if "status" in self.resource.subresources else "whole"

    async def create(self, obj: R) -> R:
        path = self.resource._path(self.key.namespace)
        as_sent = self._whole(obj, "created")
        return self._finish(obj, await self.send("POST", as_sent.wire, path=path), self.part, as_sent)

    async def update(self, obj: R) -> R:
        as_sent = self._whole(obj, "updated")
        body = as_sent.wire
        if version := contested_version(obj, self.part):
            body = body | {"metadata": body["metadata"] | {"resourceVersion": version}}
        return self._finish(obj, await self.send("PUT", body), self.part, as_sent)

    async def patch(self, obj: R, patch: Patch | None, optimistic_lock: bool | None) -> R:
        if patch is not None and optimistic_lock is not None:
            raise TypeError("optimistic_lock is for an object's own edits; put the version in your patch")
        as_sent = AsSent(obj._baseline, obj._wire())
        chosen = patch or patch_of_edits(obj, as_sent.wire, self.part, optimistic_lock)
        if chosen is None:
            return obj
        reply = await self.send("PATCH", chosen.document, content_type=chosen.content_type)
        return self._finish(obj, reply, None if patch else self.part, as_sent)

    async def apply(self, obj: R, *, force: bool) -> R:
        body, as_sent = intent(obj, self.part), AsSent(obj._baseline, obj._wire())
        metadata = {key: value for key, value in body.get("metadata", {}).items() if key != "managedFields"}
        identity = {"name": self.key.name, "namespace": self.key.namespace, "uid": obj.metadata.uid}
        if version := contested_version(obj, self.part):
            metadata["resourceVersion"] = version
        body = body | {
            "apiVersion": obj.gvk.api_version,
            "kind": obj.gvk.kind,
            # The UID keeps an object that was read, and has been deleted since, from being created again.
            "metadata": metadata | {key: value for key, value in identity.items() if value},
        }
        query = {"force": "true"} if force else {}
        reply = await self.send("PATCH", body, content_type="application/apply-patch+yaml", query=query)
        return self._finish(obj, reply, self.part, as_sent, applying=True)

    async def delete(self, obj: Resource, body: Json) -> None:
        reply = await self.send("DELETE", body)
        if self.options.get("dry_run"):
            return
        if reply.get("kind") == "Status":
            self._report_gone(obj, reply.get("details", {}).get("uid"))
        else:
            self._finish(obj, reply, None, deleted=True)

    async def catch_up(self, obj: Resource) -> None:
        """Read `obj` after a write whose reply does not show what became of it."""
        if self.options.get("dry_run"):
            return
        path = self.resource._path(self.key.namespace, self.key.name)
        try:
            body = await self.session.request(
                ApiRequest(method="GET", path=path, headers=accept_header(metadata_only=False))
            )
        except NotFoundError:
            self._report_gone(obj)
            return
        reply = decode(body)
        if obj.metadata.uid in ("", reply["metadata"].get("uid")):
            self._finish(obj, reply, None)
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
            "fieldManager": self.options.get("field_manager"),
            "fieldValidation": self.options.get("field_validation"),
        }
        request = ApiRequest(
            method=method,
            path=path or self.resource._path(self.key.namespace, self.key.name, *below),
            query={name: value for name, value in common.items() if value and method != "DELETE"}
            | dict(query or {}),
            headers={"accept": _JSON, "content-type": content_type},
            body=encode(body),
        )
        # A disruption budget may ask for ten seconds before each of ten retries, which would stall a drain.
        reply: Json = decode(await self.session.request(request, retry=self.subresource != "eviction"))
        return reply

    def _whole(self, obj: Resource, verb: str) -> AsSent:
        if isinstance(obj, PartialObjectMetadata):
            raise TypeError(f"{obj.gvk.kind} {obj.key} is only metadata, so it cannot be {verb}; patch it")
        return AsSent(obj._baseline, obj._wire())

    def _finish(
        self,
        obj: R,
        reply: Json,
        sent: Part | None,
        as_sent: AsSent | None = None,
        *,
        applying: bool = False,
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
        absorb(obj, own, sent=sent, applying=applying, as_sent=as_sent)
        return obj

    def _report_gone(self, obj: Resource, uid: str | None = None) -> None:
        known = obj.metadata
        self._report(
            key=self.key, uid=uid or known.uid, version=known.resource_version, before=None, after=None
        )

    def _report(self, **facts: Any) -> None:
        self.session.announce(Write(gvk=self.resource.gvk, **facts))
