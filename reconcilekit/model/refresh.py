"""Gives an object new data in place, so that the nested models which a caller holds stay part of it."""

from typing import Any

from reconcilekit.model.base import EDITABLE, Model
from reconcilekit.model.location import FieldError, Location, Root, root_of
from reconcilekit.model.merge_patch import Json, containers_in, same_json

# What tells the items of a list apart, most telling first.
_ITEM_IDENTITIES = ("uid", "name", "key", "type")
_HELD = (Model, list, dict)


def refresh(obj: Model, data: Json) -> None:
    """Make `data` the wire form of `obj`, with nothing assigned."""
    refresher = _Refresher(root_of(obj._location) if obj._location else None)
    obj.__dict__["_data"] = data
    refresher.model(obj, data, obj._become_root())


class _Refresher:
    def __init__(self, old_root: Root | None) -> None:
        self._old_root = old_root
        self._done: set[int] = set()

    def model(self, held: Model, data: Json, location: Location) -> None:
        state, assigned = held.__dict__, held._assigned
        in_use = [(each, state[each.name]) for each in held._open if isinstance(state[each.name], _HELD)]
        for name in held._fields.keys() & state.keys():
            del state[name]
        state.update(_data=data, _assigned=frozenset(), _open=(), _location=location)
        if "_undeclared" in state:
            state.pop("_assigned_keys", None)
            others = held._undeclared_data()
            own, state["_own_json"] = state["_own_json"], containers_in(others)
            _merge_json(state["_undeclared"], others, own, state["_own_json"])
        for declared, value in in_use:
            raw, at = data.get(declared.wire_name), (location, declared.wire_name)
            was_read = declared.name not in assigned
            # The usual part was read from this very object, and needs no new model to be compared with.
            is_usual = was_read and isinstance(value, Model) and type(value) is declared.type
            if is_usual and type(raw) is dict and self._claim(value):
                self.model(value, raw, at)
            else:
                try:
                    # An assigned list or dict may be the caller's constant, or another object's: leave it alone.
                    value = self._merge(value, declared.read(raw, at), containers=was_read)
                except FieldError:
                    continue  # It raises again for whoever reads it.
            if isinstance(value, EDITABLE):
                state[declared.name] = value
                state["_open"] += (declared,)

    def _merge(self, held: Any, fresh: Any, *, containers: bool = True) -> Any:
        """`held` brought up to `fresh` if that can be done in place, or else `fresh`."""
        if isinstance(fresh, Model) and isinstance(held, type(fresh)) and self._claim(held):
            self.model(held, fresh._data, fresh._location or fresh._become_root())
            return held
        if isinstance(held, list) and isinstance(fresh, list):
            pairs = zip(_counterparts(held, fresh), fresh, strict=True)
            items = [self._merge(old, new, containers=containers) for old, new in pairs]
            kept = held if containers else fresh
            kept[:] = items
            return kept
        if isinstance(held, dict) and isinstance(fresh, dict):
            entries = {
                key: self._merge(held.get(key), new, containers=containers) for key, new in fresh.items()
            }
            if containers:
                held.clear()
                held.update(entries)
            return held if containers else entries
        return fresh

    def _claim(self, held: Model) -> bool:
        """A model that is part of another object, or is used twice in this one, must not change with it."""
        root = root_of(held._location) if held._location else None
        foreign = root is not None and root.metadata is not None and root is not self._old_root
        if foreign or id(held) in self._done:
            return False
        self._done.add(id(held))
        return True


def _merge_json(held: Any, fresh: Any, own: dict[int, Any], kept: dict[int, Any]) -> Any:
    """As `_merge`, for plain JSON. The containers in `own` are the model's, and move to `kept` if they stay."""
    if type(held) is not type(fresh) or not isinstance(fresh, dict | list):
        return fresh
    if own.pop(id(held), None) is None:
        # The caller put it here, so it may be a constant or part of another object, and must not change.
        return held if same_json(held, fresh) else fresh
    kept[id(held)] = held
    if isinstance(fresh, list):
        pairs = zip(_counterparts(held, fresh), fresh, strict=True)
        held[:] = [_merge_json(old, new, own, kept) for old, new in pairs]
    else:
        entries = {key: _merge_json(held.get(key), new, own, kept) for key, new in fresh.items()}
        held.clear()
        held.update(entries)
    return held


def _counterparts(held: list[Any], fresh: list[Any]) -> list[Any]:
    """For each fresh item, the held one that it is a new state of, or None."""
    unmatched: dict[Any, list[Any]] = {}
    for item in reversed(held):
        unmatched.setdefault(_identity(item), []).append(item)
    return [(unmatched.get(_identity(item)) or [None]).pop() for item in fresh]


def _identity(item: Any) -> str | None:
    wire = item._wire() if isinstance(item, Model) else item
    if isinstance(wire, dict):
        return next((f"{key}={wire[key]}" for key in _ITEM_IDENTITIES if key in wire), None)
    return None
