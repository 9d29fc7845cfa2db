"""`managedFields`: which manager owns which fields, after an ordinary write and after an apply."""

import copy
from collections.abc import Iterable, Set
from functools import cached_property, lru_cache

import attrs

from reconcilekit.client.errors import ConflictError, StatusCause
from reconcilekit.model import Json
from reconcilekit.testing.memory import fields
from reconcilekit.testing.memory.builtin.go_types import as_go_has_it
from reconcilekit.testing.memory.fields import Path
from reconcilekit.testing.memory.kinds import ServedKind

FIRST_OWNER = "before-first-apply"
_NEVER_OWNED = ("name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink")


@attrs.frozen(kw_only=True, slots=False)
class Owner:
    """One entry of `managedFields`."""

    manager: str
    operation: str
    api_version: str
    subresource: str
    time: str | None
    paths: frozenset[Path] = frozenset()

    @property
    def identity(self) -> tuple[str, ...]:
        version = self.api_version if self.operation == "Update" else ""
        return self.manager, self.operation, version, self.subresource

    @cached_property
    def entry(self) -> Json:
        entry = {
            "manager": self.manager,
            "operation": self.operation,
            "apiVersion": self.api_version,
            "time": self.time,
            "fieldsType": "FieldsV1",
            "fieldsV1": fields.to_tree(self.paths),
            "subresource": self.subresource,
        }
        return {name: value for name, value in entry.items() if value}


Owners = tuple[Owner, ...]


def parse(entries: list[Json], otherwise: Owners) -> Owners:
    """The owners that a client sent. One empty entry clears them; anything unusable is ignored."""
    if entries == [{}]:
        return ()
    if not entries or entries == [owner.entry for owner in otherwise]:
        return otherwise
    if not all(isinstance(e, dict) and e.get("operation") in ("Apply", "Update") for e in entries):
        return otherwise
    return _tidy(
        Owner(
            manager=entry.get("manager", ""),
            operation=entry["operation"],
            api_version=entry.get("apiVersion", ""),
            subresource=entry.get("subresource", ""),
            time=entry.get("time"),
            paths=frozenset(fields.from_tree(entry.get("fieldsV1") or {})),
        )
        for entry in entries
    )


def after_update(kind: ServedKind, owners: Owners, writer: Owner, old: Json | None, new: Json) -> Owners:
    """The writer takes over every field that it changed, from whoever had it."""
    if old is not None and not owners:
        return ()  # Tracking resumes only with the next apply.
    blank = _blank(kind)
    changed, removed = fields.compare(_ownable(blank | (old or {})), _ownable(blank | new), kind.schema)
    result = {owner.identity: owner for owner in _without(owners, changed | removed)}
    if changed:
        held = result.get(writer.identity, writer).paths
        result[writer.identity] = attrs.evolve(writer, paths=held | changed)
    return _tidy(result.values())


def apply(
    kind: ServedKind, owners: Owners, applier: Owner, live: Json | None, config: Json, *, force: bool
) -> tuple[Json, Owners]:
    """The object with the configuration merged in, and its owners. Raises on another manager's field."""
    if live is not None and not owners:
        earlier = attrs.evolve(applier, manager=FIRST_OWNER, operation="Update")
        other_part = "spec" if applier.subresource else "status" if kind.has_status else None
        owners = after_update(kind, (), earlier, None, {k: v for k, v in live.items() if k != other_part})
    live = live or copy.deepcopy(_blank(kind))
    previous = next((owner for owner in owners if owner.identity == applier.identity), None)
    others = [owner for owner in owners if owner is not previous]
    stated = frozenset(fields.stated(_ownable(config), kind.schema)) - {(), ("f:metadata",)}
    merged = fields.merge(live, config, kind.schema)
    if previous is not None:
        kept = stated.union(*(owner.paths for owner in others), [("f:metadata",)])
        merged = fields.prune(merged, kind.schema, previous.paths, kept)
    changed, removed = fields.compare(_ownable(live), _ownable(merged), kind.schema)
    if not force:
        _refuse_conflicts(others, changed)
    time = applier.time if merged != live else previous.time if previous else None
    return merged, _tidy(
        [*_without(others, changed | removed), attrs.evolve(applier, paths=stated, time=time)]
    )


def after_scaling(owners: Owners, scaler: Owner, path: Path, *, to_zero: bool) -> Owners:
    """Only the replica count can change hands, and only if it had an owner. A zero counts as unset."""
    if not any(path in owner.paths for owner in owners):
        return owners
    return _tidy(
        [*_without(owners, {path}), attrs.evolve(scaler, paths=frozenset(() if to_zero else [path]))]
    )


def same_but_for_times(left: Owners, right: Owners) -> bool:
    return {o.identity: o.paths for o in left} == {o.identity: o.paths for o in right}


def _refuse_conflicts(others: list[Owner], changed: Set[Path]) -> None:
    causes = tuple(
        StatusCause(
            reason="FieldManagerConflict",
            message=f'conflict with "{owner.manager}"',
            field=fields.dotted(path),
        )
        for owner in others
        for path in sorted(owner.paths & changed)
    )
    if causes:
        listed = ", ".join(f"{cause.message}: {cause.field}" for cause in causes)
        count = "1 conflict" if len(causes) == 1 else f"{len(causes)} conflicts"
        raise ConflictError(f"Apply failed with {count}: {listed}", causes=causes)


@lru_cache(maxsize=256)
def _blank(kind: ServedKind) -> Json:
    blank: Json = {"metadata": {}}
    return blank if kind.custom else as_go_has_it(blank, kind.schema, defaults=False)


def _ownable(obj: Json) -> Json:
    metadata = obj.get("metadata") or {}
    body = {name: value for name, value in obj.items() if name not in ("apiVersion", "kind")}
    return {**body, "metadata": {name: value for name, value in metadata.items() if name not in _NEVER_OWNED}}


def _without(owners: Iterable[Owner], paths: Set[Path]) -> list[Owner]:
    return [o if o.paths.isdisjoint(paths) else attrs.evolve(o, paths=o.paths - paths) for o in owners]


def _tidy(owners: Iterable[Owner]) -> Owners:
    kept = (owner for owner in owners if owner.paths)
    return tuple(
        sorted(kept, key=lambda o: (o.operation, o.time or "", o.manager, o.api_version, o.subresource))
    )
