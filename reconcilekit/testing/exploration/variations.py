"""The steps that the kit can add to a scenario, and which states must be equal after them."""

import base64
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import attrs
import msgspec

from reconcilekit.client.field_managers import INTENT
from reconcilekit.model import ObjectKey
from reconcilekit.testing.exploration import added_steps
from reconcilekit.testing.exploration.added_steps import BACK, BACK_UNREADY, BEFORE, CHANGED
from reconcilekit.testing.exploration.chance import Chance
from reconcilekit.testing.exploration.faults import Fault
from reconcilekit.testing.exploration.paths import Path, at, dotted, leaves
from reconcilekit.testing.exploration.spec_values import Change, changes_of, other_values
from reconcilekit.testing.exploration.trial import END, Moment, Outcome, Trial
from reconcilekit.testing.exploration.user import Pin
from reconcilekit.testing.memory.kinds import FREE_FORM, Schema
from reconcilekit.testing.memory.schema import field_schema
from reconcilekit.testing.memory.store import Stored
from reconcilekit.toolkit.marks import SET

_MOST_CHANGES_OF_A_SPEC = 60
# Little of these can change, so operators replace them and do not repair them.
_NOT_EDITED = ("Job", "PersistentVolumeClaim", "Pod")
_FIRST_TO_EDIT = ("image", "replicas", "schedule")


@attrs.frozen(kw_only=True)
class Comparison:
    headline: str
    expected: tuple[Outcome, Moment]
    found: tuple[Outcome, Moment]
    reference: str
    """Where the expected value was seen, such as "in the clean run"."""
    statuses: bool = True
    may_be_left: Collection[str] = ()
    """The kinds of which more objects than expected are no finding."""


Player: TypeAlias = Callable[[Trial], Outcome]
Variation: TypeAlias = Callable[[Player], Iterator[Comparison]]
"""Plays its trials, and gives nothing if they prove nothing."""


class Variations:
    """They are added where the scenario has most to show, which is before it deletes its objects."""

    def __init__(
        self, clean: Outcome, chance: Chance, fields: Collection[str], kinds: Collection[str]
    ) -> None:
        self.unvaried: list[str] = []
        self._clean, self._chance, self._kept_fields, self._kept_kinds = clean, chance, fields, kinds
        moments: list[Moment] = [END, *(k for k in reversed(range(clean.user.edits)) if k in clean.snapshots)]
        moment = max(moments, key=lambda one: (bool(self._objects(one)), len(self._children(one))))
        self._moment = moment
        self._created_rightly: dict[str, Outcome] = {}
        self._trial = Trial(
            most_actions=clean.user.position_of_edit(moment) if isinstance(moment, int) else None
        )

    def of_specs(self) -> Iterator[tuple[Fault, Variation]]:
        for obj in self._one_of_each_kind():
            changes = self._changes(obj)
            self.unvaried += [_place(obj, one.path) for one in changes[_MOST_CHANGES_OF_A_SPEC:]]
            paths = [change.path for change in changes]
            for index, change in enumerate(changes[:_MOST_CHANGES_OF_A_SPEC]):
                fault = Fault("change", _place(obj, change.path), paths[: index + 1].count(change.path))
                yield fault, partial(self._change, obj, change)
            first = next(one for _, one in self._clean.history if one.uid == obj.uid)
            for change in self._plain_changes(first):
                yield (
                    Fault("change", f"new/{_place(obj, change.path)}", 1),
                    partial(self._mend, first, change),
                )

    def of_children(self) -> Iterator[tuple[Fault, Variation]]:
        masker = self._clean.snapshots[self._moment].masker
        for name, child in {masker.name("", one): one for one in self._children(self._moment)}.items():
            if child.kind.kind in self._kept_kinds:
                continue
            place = "/".join(filter(None, [child.kind.kind, child.namespace, "_".join(child.name.split())]))
            steps = partial(added_steps.delete_child, child)
            yield (
                Fault("delete", place, 1),
                partial(self._harm, steps, "the deleted child does not come back as it was"),
            )
            if not self._chance.touches(name) and (edits := self._edits(child)):
                steps = partial(added_steps.edit_child, child, edits)
                yield Fault("edit", place, 1), partial(self._harm, steps, "the edit of a child is not undone")

    def of_copies(self) -> Iterator[tuple[Fault, Variation]]:
        if not any(one.is_edit and one.call.key.namespace for one in self._clean.user.actions):
            self.unvaried.append("copies: the scenario makes no custom object in a namespace")
            return
        yield Fault("copy", "objects", 1), partial(self._copy, [])
        # Values that leak from one reconcile to another show only if they differ.
        objects = self._one_of_each_kind()
        if pins := [_pin(obj, one, one.value) for obj in objects for one in self._plain_changes(obj)]:
            yield Fault("copy", "objects", 2), partial(self._copy, pins)

    def _change(self, obj: Stored, change: Change, play: Player) -> Iterator[Comparison]:
        pin, start = _pin(obj, change, change.value), _pin(obj, change, change.start)
        fresh = play(attrs.evolve(self._trial, pins=[pin], added_steps=added_steps.come_to_rest))
        reached = fresh.user.gave_up_after
        edited = play(
            Trial(
                most_actions=self._trial.most_actions if reached is None else reached,
                pins=[] if change.start == obj.obj.get("spec") else [start],
                added_steps=partial(added_steps.change_and_change_back, obj, pin.path, pin.value),
            )
        )
        compared = partial(Comparison, statuses=False, may_be_left=self._kept_kinds)
        for moment in filter(edited.snapshots.__contains__, (BACK_UNREADY, CHANGED, BACK)):
            if moment != CHANGED:
                yield compared(
                    headline="changing it back does not undo the change",
                    expected=(edited, BEFORE),
                    found=(edited, moment),
                    reference="before the change",
                )
            elif edited.user.gave_up_after in (None, reached) and self._was_accepted(obj, fresh, edited):
                yield compared(
                    headline="the changed object differs from one that was created so",
                    expected=(fresh, CHANGED),
                    found=(edited, CHANGED),
                    reference="if it is created so",
                )

    def _mend(self, obj: Stored, change: Change, play: Player) -> Iterator[Comparison]:
        """An operator may look at edits only once the object has been ready."""
        user = self._clean.user
        position = user.created[obj.uid].position
        creation, wrong = user.actions[position], _pin(obj, change, change.value)
        if obj.uid not in self._created_rightly:
            steps = partial(added_steps.create, creation)
            self._created_rightly[obj.uid] = play(Trial(most_actions=position, added_steps=steps))
        steps = partial(added_steps.create_wrongly_and_mend, creation, obj, wrong)
        if BACK_UNREADY in (mended := play(Trial(most_actions=position, added_steps=steps))).snapshots:
            yield Comparison(
                headline="an object that never became ready cannot be mended",
                expected=(self._created_rightly[obj.uid], CHANGED),
                found=(mended, BACK_UNREADY),
                reference="if it is created so",
                statuses=False,
                may_be_left=self._kept_kinds,
            )

    def _was_accepted(self, obj: Stored, fresh: Outcome, edited: Outcome) -> bool:
        """An operator that cannot act on a spec, say for want of a Secret that it names, rightly does nothing."""
        created, before = fresh.snapshots[CHANGED].find(obj), edited.snapshots[BEFORE].find(obj)
        if created is None or before is None or fresh.timeline.errors - self._clean.timeline.errors:
            return False
        made_any = any(one.uid in fresh.sent for _, one in fresh.snapshots[CHANGED].objects)
        is_stalled = not made_any and bool(edited.sent) and _numbers_aside(created) != _numbers_aside(before)
        return not is_stalled and (_is_unready(before) or not _is_unready(created))

    def _harm(self, steps: Callable[..., Any], headline: str, play: Player) -> Iterator[Comparison]:
        harmed = play(attrs.evolve(self._trial, added_steps=steps))
        if BACK in harmed.snapshots:
            yield Comparison(
                headline=headline,
                expected=(harmed, BEFORE),
                found=(harmed, BACK),
                reference="before",
                statuses=False,
            )

    def _copy(self, pins: Sequence[Pin], play: Player) -> Iterator[Comparison]:
        user = self._clean.user
        done = user.position_of_edit(0) or 0
        steps = partial(added_steps.double, user.actions, done, pins)
        in_turn, at_once = (
            play(Trial(most_actions=done, added_steps=partial(steps, at_once=each))) for each in (False, True)
        )
        for moment in at_once.snapshots:
            if isinstance(moment, str) and moment != END:
                yield Comparison(
                    headline="two objects at once end differently than one after the other",
                    expected=(in_turn, moment),
                    found=(at_once, moment),
                    reference="one after the other",
                )

    def _living(self, moment: Moment) -> list[Stored]:
        return [
            one for prefix, one in self._clean.snapshots[moment].objects if not prefix and not one.deleting
        ]

    def _objects(self, moment: Moment) -> list[Stored]:
        return [
            one for one in self._living(moment) if one.kind.custom and one.uid in self._clean.user.created
        ]

    def _children(self, moment: Moment) -> list[Stored]:
        return [one for one in self._living(moment) if one.uid in self._clean.sent]

    def _one_of_each_kind(self) -> Iterator[Stored]:
        for obj in {one.kind.resource: one for one in reversed(self._objects(self._moment))}.values():
            if (
                "generateName" in obj.metadata
                or self._clean.user.created[obj.uid].api_version != obj.kind.api_version
            ):
                self.unvaried.append(
                    f"{obj.kind.kind}: it needs a name, and to be written in its stored version"
                )
            elif "spec" in obj.kind.schema["properties"]:
                yield obj

    def _changes(self, obj: Stored) -> list[Change]:
        unvaried: list[Path] = []
        found = list(
            changes_of(obj.obj.get("spec"), obj.kind.schema["properties"]["spec"], ("spec",), unvaried)
        )
        self.unvaried += [_place(obj, path) for path in unvaried if not self._is_kept(path)]
        return sorted((one for one in found if not self._is_kept(one.path)), key=lambda one: len(one.path))

    def _plain_changes(self, obj: Stored) -> list[Change]:
        """One other value for each text, number and switch at the top of the spec."""
        first: dict[Path, Change] = {}
        for one in self._changes(obj):
            if len(one.path) == 2 and all(
                isinstance(at(spec, one.path[1:]), str | int) for spec in (obj.obj.get("spec"), one.value)
            ):
                first.setdefault(one.path, one)
        return list(first.values())

    def _is_kept(self, path: Path) -> bool:
        name = dotted(tuple(part for part in path if isinstance(part, str)))
        return any(f"{name}.".startswith(f"{kept}.") for kept in self._kept_fields)

    def _edits(self, child: Stored) -> list[tuple[Path, Any]]:
        """Other values for what the operator has written, the likeliest to matter first."""
        annotations = child.metadata.get("annotations", {})
        if child.kind.kind in _NOT_EDITED or (SET in annotations and INTENT not in annotations):
            return []
        bodies = [msgspec.json.decode(body) for body in self._clean.sent[child.uid]]
        is_applied = any(owner.operation == "Apply" for owner in child.owners)
        edits = []
        for path, value in leaves(child.obj):
            if (
                len(path) < 2
                or path[0] in ("metadata", "status")
                or path[-1] in ("name", "type")
                or value is None
            ):
                continue
            is_secret = child.kind.kind == "Secret"
            schema, is_key = _schema_at(child.kind.schema, path)
            if is_secret and any(at(body, ("stringData", path[1])) or at(body, path) for body in bodies):
                edits.append((False, path, base64.b64encode(b"edited").decode()))
            # Under another key it is another item, which an apply rightly leaves to whoever wrote it.
            elif any(at(body, path) == value for body in bodies) and not (is_key and is_applied):
                edits += [(is_key, path, other) for other in other_values(value, schema)[:1]]
        edits.sort(key=lambda edit: (edit[0], edit[1][-1] not in _FIRST_TO_EDIT))
        return [(path, value) for _, path, value in edits]


def _place(obj: Stored, path: Path) -> str:
    return f"{obj.kind.kind}/{'_'.join(dotted(path).split())}"


def _pin(obj: Stored, change: Change, spec: Any) -> Pin:
    """As deep as can be, so that the scenario's edits of other fields stay."""
    path: Path = ()
    for part in change.path[1:]:
        if not all(
            isinstance(at(each, path), dict) for each in (obj.obj.get("spec"), change.start, change.value)
        ):
            break
        path += (part,)
    key = ObjectKey(namespace=obj.namespace, name=obj.name)
    return Pin(obj.kind.resource, key, ("spec", *path), at(spec, path))


def _is_unready(obj: Stored) -> bool:
    conditions = at(obj.obj, ("status", "conditions")) or ()
    return any(one.get("type") == "Ready" and one.get("status") != "True" for one in conditions)


def _numbers_aside(obj: Stored) -> dict[Path, Any]:
    """No children at all is the right answer to a count of zero."""
    return {path: value for path, value in leaves(obj.obj.get("spec")) if type(value) is not int}


def _schema_at(schema: Schema, path: Path) -> tuple[Schema, bool]:
    """Also whether the field is a key of a list."""
    keys: Sequence[str] = ()
    is_key = False
    for part in path:
        is_key, keys = part in keys, schema.get("x-kubernetes-list-map-keys", ())
        schema = (schema.get("items") if isinstance(part, int) else field_schema(schema, part)) or FREE_FORM
    return schema, is_key
