"""Something that happened to an object, before it has become an Event of either API."""

import re
import uuid
from datetime import UTC, datetime, timedelta
from random import Random
from typing import NamedTuple

import attrs

from reconcilekit.model import GroupVersionKind, Resource
from reconcilekit.model.merge_patch import Json

_DNS_SUBDOMAIN = re.compile(r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_EPOCH = datetime.fromtimestamp(0, UTC)


class Reference(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    resource_version: str

    @classmethod
    def to(cls, obj: Resource) -> "Reference":
        meta = obj.metadata
        return cls(
            obj.gvk.api_version, obj.gvk.kind, meta.namespace, meta.name, meta.uid, meta.resource_version
        )

    def wire(self) -> Json:
        keys = ("apiVersion", "kind", "namespace", "name", "uid", "resourceVersion")
        return {key: value for key, value in zip(keys, self, strict=True) if value}


@attrs.frozen(kw_only=True)
class Occurrence:
    reporter: str
    regarding: Reference
    related: Reference | None
    type: str
    reason: str
    action: str
    message: str
    time: datetime


@attrs.frozen
class EventWrite:
    """An Event to create; or, with `patch`, one to patch, and to create again if it has expired."""

    gvk: GroupVersionKind
    event: Json
    patch: Json | None = None


def timestamp(moment: datetime, precision: str) -> str:
    return moment.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


class Namer:
    """Gives each Event its metadata."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._last = 0

    def __call__(self, occurrence: Occurrence) -> Json:
        # Our clock has microseconds only, so two Events may well share a time.
        self._last = max(self._last + 1, (occurrence.time - _EPOCH) // timedelta(microseconds=1) * 1000)
        name = f"{occurrence.regarding.name}.{self._last:x}"
        if not _DNS_SUBDOMAIN.fullmatch(name):
            name = str(uuid.UUID(int=self._random.getrandbits(128), version=4))
        return {"name": name, "namespace": occurrence.regarding.namespace or "default"}
