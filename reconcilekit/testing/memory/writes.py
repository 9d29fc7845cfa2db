"""The life of an object in the in-memory server: create, update, delete, in the real server's order of checks."""

import hashlib
import uuid
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, timedelta

import attrs

from reconcilekit.client.errors import (
    AlreadyExistsError,
    ApiError,
    BadRequestError,
    ForbiddenError,
    NotFoundError,
    StatusCause,
)
from reconcilekit.clock import Clock
from reconcilekit.model import Json
from reconcilekit.testing.memory import ownership
from reconcilekit.testing.memory.builtin.go_types import as_go_has_it
from reconcilekit.testing.memory.builtin.kinds import CRDS
from reconcilekit.testing.memory.builtin.preparation import is_stored_without_defaults, prepare
from reconcilekit.testing.memory.kinds import ServedKind, value_at
from reconcilekit.testing.memory.matching import Attempt
from reconcilekit.testing.memory.ownership import Owner, Owners
from reconcilekit.testing.memory.refusals import NotModelledError, bad_value, conflict, invalid
from reconcilekit.testing.memory.schema import conform, encode
from reconcilekit.testing.memory.store import Change, Store, Stored
from reconcilekit.testing.memory.validation import validate
from reconcilekit.testing.memory.webhooks import Webhooks

_NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_SET_BY_THE_SERVER = (
    "uid",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
)
_COLLECTOR_FINALIZERS = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}


@attrs.frozen(kw_only=True)
class Target:
    """What a request is aimed at, and on whose behalf."""

    kind: ServedKind
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    manager: str = ""
    dry_run: bool = False
    versions: Sequence[ServedKind] = ()
    warnings: list[str] = attrs.field(factory=list)
    """The headers to go with the reply."""

    def attempt(self, operation: str, obj: Json | None, old: Json | None) -> Attempt:
        return Attempt(
            operation=operation,
            kind=self.kind,
            versions=self.versions,
            namespace=value_at(obj or old, "metadata.namespace") or "",
            subresource=self.subresource,
            dry_run=self.dry_run,
            obj=obj,
            old=old,
        )


class OvertakenError(Exception):
    """Another write came in while a webhook was being asked, so the request must begin again."""


class Writer:
    """Applies the rules that all kinds share to decoded objects, and commits the outcome."""

    def __init__(self, store: Store, clock: Clock, salt: str) -> None:
        self.store = store
        self.webhooks = Webhooks(store)
        self.generated_names: list[str] = []
        self._clock = clock
        self._salt = salt
        self._draws: Counter[tuple[str, ...]] = Counter()
        self._deletions: Counter[tuple[str, str, str]] = Counter()
        self._defaulted_on_read: set[str] = set()
        store.listeners.append(self._count_deletions)

    def timestamp(self, after: int = 0) -> str:
        return f"{(self._clock.now() + timedelta(seconds=after)).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"

    def as_owner(self, target: Target, operation: str) -> Owner:
        return Owner(
            manager=target.manager,
            operation=operation,
            api_version=target.kind.api_version,
            subresource=target.subresource,
            time=self.timestamp(),
        )

    async def create(self, target: Target, obj: Json, owners: Owners | None = None) -> Stored:
        """Store a new object. `owners` comes from an apply; otherwise the writer owns all that it sent."""
        kind, metadata = target.kind, obj["metadata"]
        place(target, metadata)
        self._admit(target)
        for name in _SET_BY_THE_SERVER:
            metadata.pop(name, None)
        sent_owners = ownership.parse(metadata.pop("managedFields", []), ())
        if owners is None:
            claimed = _as_created(kind, obj)
            owners = ownership.after_update(kind, sent_owners, self.as_owner(target, "Update"), None, claimed)
        obj = _as_created(
            kind, await self.webhooks.mutate(target.attempt("CREATE", obj, None), target.warnings)
        )
        place(target, metadata := obj["metadata"])
        if "name" not in metadata and "generateName" in metadata:
            metadata["name"] = self._generate_name(target, metadata["generateName"])
        if kind.has_generation:
            metadata["generation"] = 1
        name = self._draw("dry run").hex() if target.dry_run else metadata.get("name", "")
        metadata["uid"] = self.new_uid(kind, target.namespace, name)
        lacks_defaults = is_stored_without_defaults(kind, obj)
        prepare(kind, obj, None, self._objects)
        validate(kind, obj, None)
        if metadata.get("resourceVersion", "0") != "0" and not (target.dry_run or target.name):
            raise ApiError("resourceVersion should not be set on objects to be created", code=500)
        metadata["creationTimestamp"] = self.timestamp()
        await self.webhooks.validate(target.attempt("CREATE", obj, None), target.warnings)
        stored = await self._for_storage(Stored(kind, _with_default_status(kind, obj), owners))
        if existing := self.store.get(kind.resource, target.namespace, metadata["name"]):
            if target.name:
                raise OvertakenError
            prefix = "object is being deleted: " if existing.deleting and not target.dry_run else ""
            raise AlreadyExistsError(f'{prefix}{kind.resource} "{existing.name}" already exists')
        if not target.dry_run:
            stored = self.store.put(stored)
            if lacks_defaults:
                self._defaulted_on_read.add(stored.metadata["resourceVersion"])
        return stored

    async def update(
        self, target: Target, current: Stored, obj: Json, owners: Owners | None = None
    ) -> Stored:
        """Replace the part of an object that the target stands for. A write that changes nothing is free."""
        kind, old = target.kind, {**current.obj, "apiVersion": target.kind.api_version}
        place(target, obj["metadata"])
        _check_version(target, current, obj["metadata"].get("resourceVersion"))
        sent_owners = obj["metadata"].pop("managedFields", [])
        sent, obj = obj, _writable_part(target, old, obj)
        if owners is None:
            before = current.owners if target.subresource else ownership.parse(sent_owners, current.owners)
            # A writer comes to own the metadata that it sent, even where that is then dropped.
            claimed = {**obj, "metadata": _sent_metadata(target, old, sent)}
            owners = ownership.after_update(kind, before, self.as_owner(target, "Update"), old, claimed)
        mutated = await self.webhooks.mutate(target.attempt("UPDATE", sent, old), target.warnings)
        if mutated is not sent:
            place(target, mutated["metadata"])
            obj = _writable_part(target, old, mutated)
        if not target.subresource:
            prepare(kind, obj, old, self._objects)
        if (
            kind.has_generation
            and target.subresource != "status"
            and _desired_state(kind, obj) != _desired_state(kind, old)
        ):
            obj["metadata"]["generation"] += 1
        validate(kind, obj, old)
        await self.webhooks.validate(target.attempt("UPDATE", obj, old), target.warnings)
        new = await self._for_storage(Stored(kind, _with_default_status(kind, obj), owners))
        current = self.still_stored(current)
        if current.deleting and _nothing_holds(new):
            if not target.dry_run:
                self.store.remove(current)
            return new
        if (
            encode(new.obj) == encode(current.obj | {"apiVersion": new.kind.api_version})
            and ownership.same_but_for_times(owners, current.owners)
            and current.metadata["resourceVersion"] not in self._defaulted_on_read
        ):
            return current
        return new if target.dry_run else self.store.put(new)

    async def in_version(self, stored: Stored, kind: ServedKind) -> Stored:
        """A stored object, as a client of that version must see it."""
        if kind.storage is None:
            return stored
        return Stored(kind, await self.webhooks.convert(stored.obj, kind.storage, kind), stored.owners)

    def still_stored(self, read: Stored) -> Stored:
        """What the store holds for an object that was read before a webhook was asked."""
        stored = self.store.get(read.kind.resource, read.namespace, read.name)
        if stored is None or stored.metadata["resourceVersion"] != read.metadata["resourceVersion"]:
            raise OvertakenError
        return stored

    async def admit_deletion(self, target: Target, current: Stored, options: Json) -> None:
        _check_preconditions(current, options)
        if self.webhooks.reviews(target.attempt("DELETE", None, current.obj)):
            attempt = target.attempt(
                "DELETE", None, (await self.in_version(current, target.kind)).as_version(target.kind)
            )
            await self.webhooks.mutate(attempt, target.warnings)
            await self.webhooks.validate(attempt, target.warnings)

    async def _for_storage(self, new: Stored) -> Stored:
        if (storage := new.kind.storage) is None:
            return new
        return Stored(storage, await self.webhooks.convert(new.obj, new.kind, storage), new.owners)

    def delete(self, current: Stored, options: Json, *, dry_run: bool = False) -> tuple[Stored, bool]:
        """Delete an object or begin to. Returns its last state, and whether it is gone."""
        kind = current.kind
        _check_preconditions(current, options)
        if kind.resource == CRDS and self.store.of(current.name):
            raise NotModelledError("the deletion of a CRD that still has objects")
        if kind.resource == "namespaces" and current.name in ("default", "kube-system", "kube-public"):
            raise ForbiddenError(
                f'namespaces "{current.name}" is forbidden: this namespace may not be deleted'
            )
        new = current.with_metadata(finalizers=_finalizers_for_deletion(current, options))
        grace = _grace_period(current, options)
        if not grace and _nothing_holds(new, ignoring_grace=True):
            if new.obj != current.obj and (dry_run or value_at(options, "preconditions.resourceVersion")):
                # The real server stumbles over both: it answers with an empty object, or with a conflict.
                raise NotModelledError(
                    "a change of propagation policy in a dry run or with an optimistic lock"
                )
            if kind.resource == "pods" and current.metadata.get("deletionGracePeriodSeconds") != 0:
                new = self._mark_as_deleting(
                    new, 0
                )  # Even one that goes at once is first seen as terminating.
                current = current if dry_run else self.store.put(new)
            return new if dry_run else self.store.remove(current), True
        new = self._mark_as_deleting(new, grace)
        if new.obj == current.obj:
            return current, False
        return new if dry_run else self.store.put(new), False

    def replace(self, current: Stored, new: Stored) -> None:
        """Commit a change that one of the cluster's own controllers makes, which needs no checks."""
        if current.deleting and _nothing_holds(new):
            self.store.remove(current)
        else:
            self.store.put(new)

    def new_uid(self, kind: ServedKind, namespace: str, name: str) -> str:
        """It depends only on how many objects have had that name, and not on attempts that failed."""
        seed = repr((self._salt, key := (kind.resource, namespace, name), self._deletions[key]))
        return str(uuid.UUID(bytes=hashlib.sha256(seed.encode()).digest()[:16], version=4))

    def _count_deletions(self, change: Change) -> None:
        if change.type == "DELETED":
            self._deletions[change.new.kind.resource, change.new.namespace, change.new.name] += 1

    def _objects(self, resource: str) -> list[Json]:
        return [stored.obj for stored in self.store.of(resource)]

    def _mark_as_deleting(self, stored: Stored, grace: int) -> Stored:
        if stored.deleting and grace >= stored.metadata.get("deletionGracePeriodSeconds", 0):
            return stored
        generation = stored.metadata.get("generation")
        if stored.kind.resource == "namespaces":
            terminating = Stored(
                stored.kind, {**stored.obj, "status": {"phase": "Terminating"}}, stored.owners
            )
            return terminating.with_metadata(deletionTimestamp=self.timestamp())
        return stored.with_metadata(
            deletionTimestamp=self.timestamp(after=grace),
            deletionGracePeriodSeconds=grace,
            generation=generation + 1 if generation and not stored.deleting else generation,
        )

    def _admit(self, target: Target) -> None:
        if target.kind.group == "admissionregistration.k8s.io":
            raise NotModelledError("admission by anything but the webhooks of a started Manager")
        if not target.kind.namespaced:
            return
        namespace = self.store.get("namespaces", "", target.namespace)
        if namespace is None:
            raise NotFoundError(f'namespaces "{target.namespace}" not found')
        if namespace.deleting:
            why = f"namespace {target.namespace} because it is being terminated"
            cause = StatusCause(reason="NamespaceTerminating", message=why, field="metadata.namespace")
            raise ForbiddenError(f"unable to create new content in {why}", causes=(cause,))

    def _generate_name(self, target: Target, prefix: str) -> str:
        while True:
            drawn = self._draw(target.kind.resource, target.namespace, prefix)
            name = prefix[:58] + "".join(_NAME_ALPHABET[byte % len(_NAME_ALPHABET)] for byte in drawn[:5])
            if self.store.get(target.kind.resource, target.namespace, name) is None:
                self.generated_names.append(name)
                return name

    def _draw(self, *purpose: str) -> bytes:
        # Each purpose has its own sequence, so an object's name does not depend on unrelated writes.
        self._draws[purpose] += 1
        return hashlib.sha256(repr((self._salt, purpose, self._draws[purpose])).encode()).digest()


def place(target: Target, metadata: Json) -> None:
    """Check an object's name and namespace against the URL, and fill in the namespace."""
    if target.name and metadata.get("name") != target.name:
        sent = metadata.get("name", "")
        raise BadRequestError(
            f"the name of the object ({sent}) does not match the name on the URL ({target.name})"
        )
    if not target.kind.namespaced:
        metadata.pop("namespace", None)
    elif metadata.setdefault("namespace", target.namespace) != target.namespace:
        raise BadRequestError("the namespace of the object does not match the namespace on the URL")


def _as_created(kind: ServedKind, obj: Json) -> Json:
    return _with_field(obj, "status", {}) if kind.has_status and kind.resource != "nodes" else obj


def _check_version(target: Target, current: Stored, version: str | None) -> None:
    if version in (None, "0"):
        if target.kind.update_needs_version:
            cause = bad_value("metadata.resourceVersion", "must be specified for an update")
            raise invalid(target.kind.resource, current.name, [cause])
    elif version != current.metadata["resourceVersion"]:
        why = "the object has been modified; please apply your changes to the latest version and try again"
        raise conflict(target.kind, current.name, why)


def _check_preconditions(current: Stored, options: Json) -> None:
    for name, label in (("uid", "UID"), ("resourceVersion", "ResourceVersion")):
        wanted, actual = value_at(options, f"preconditions.{name}"), current.metadata[name]
        if wanted is not None and wanted != actual:
            why = (
                f"the {label} in the precondition ({wanted}) does not match the {label} in record ({actual})"
            )
            raise conflict(current.kind, current.name, why)


def _writable_part(target: Target, old: Json, sent: Json) -> Json:
    """The old object, with that part of the sent one which this URL may change."""
    kind = target.kind
    if target.subresource == "status":
        # Of a custom resource only the status counts. Built-in kinds take the metadata too.
        taken = old["metadata"] if kind.custom else _sent_metadata(target, old, sent)
        obj = _with_field({**old, "metadata": taken}, "status", sent)
    else:
        obj = _with_field(sent, "status", old) if kind.has_status else dict(sent)
    metadata = obj["metadata"] = dict(obj["metadata"])
    metadata.pop("generation", None)
    for name, value in old["metadata"].items():
        if name in ("uid", "deletionGracePeriodSeconds"):
            metadata.setdefault(name, value)
        elif name in ("generation", "creationTimestamp", "deletionTimestamp", "resourceVersion"):
            metadata[name] = value
    return obj


def _sent_metadata(target: Target, old: Json, sent: Json) -> Json:
    metadata: Json = sent["metadata"]
    if (target.kind.resource, target.subresource) == ("deployments.apps", "status"):
        return _with_field(metadata, "labels", old["metadata"])
    return metadata


def _with_field(obj: Json, name: str, source: Json) -> Json:
    rest = {key: value for key, value in obj.items() if key != name}
    return {**rest, name: source[name]} if name in source else rest


def _with_default_status(kind: ServedKind, obj: Json) -> Json:
    # The real server defaults whatever it reads from storage, so a dropped status comes back as its default.
    schema = kind.schema["properties"].get("status", {})
    if "status" not in obj and not kind.custom and kind.has_status:
        return {**obj, "status": as_go_has_it({}, schema)}
    if "status" in obj or "default" not in schema:
        return obj
    return {**obj, "status": conform(schema["default"], schema, [])}


def _desired_state(kind: ServedKind, obj: Json) -> bytes:
    ignored = ("metadata", "status") if kind.has_status else ("metadata",)
    state = {name: value for name, value in obj.items() if name not in ignored}
    if kind.resource == "deployments.apps":
        state["annotations"] = obj["metadata"].get("annotations")
    return encode(state)


def _nothing_holds(stored: Stored, *, ignoring_grace: bool = False) -> bool:
    if stored.kind.resource == "namespaces" and value_at(stored.obj, "spec.finalizers"):
        return False
    in_grace = bool(stored.metadata.get("deletionGracePeriodSeconds")) and not ignoring_grace
    return not in_grace and not stored.metadata.get("finalizers")


def _finalizers_for_deletion(stored: Stored, options: Json) -> list[str]:
    finalizers: list[str] = stored.metadata.get("finalizers", [])
    policy = options.get("propagationPolicy")
    if policy is None and options.get("orphanDependents") is not None:
        policy = "Orphan" if options["orphanDependents"] else "Background"
    if policy is None and stored.kind.resource == "jobs.batch" and "foregroundDeletion" not in finalizers:
        policy = "Orphan"
    if policy is None or stored.kind.kind == "Event":
        return finalizers
    if policy not in ("Orphan", "Foreground", "Background"):
        cause = StatusCause(reason="FieldValueNotSupported", field="propagationPolicy", message=repr(policy))
        raise invalid("DeleteOptions.meta.k8s.io", "", [cause])
    result = [name for name in finalizers if name not in _COLLECTOR_FINALIZERS.values()]
    result += [_COLLECTOR_FINALIZERS[policy]] if policy in _COLLECTOR_FINALIZERS else []
    return finalizers if set(result) == set(finalizers) else result


def _grace_period(stored: Stored, options: Json) -> int:
    """Only a Pod that may be running on a Node has one. As there is no kubelet, nobody ends it."""
    if stored.kind.resource != "pods":
        return 0
    requested = options.get("gracePeriodSeconds")
    if stored.deleting:
        granted: int = stored.metadata.get("deletionGracePeriodSeconds", 0)
        return granted if requested is None else min(granted, requested)
    if not value_at(stored.obj, "spec.nodeName") or value_at(stored.obj, "status.phase") in (
        "Succeeded",
        "Failed",
    ):
        return 0
    default = stored.obj["spec"].get("terminationGracePeriodSeconds", 30)
    return int(default if requested is None else 1 if requested < 0 else requested)
