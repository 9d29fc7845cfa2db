"""Under which name a write is recorded in `managedFields`, and what that record says of an object.

An apply removes what its field manager applied before and now leaves out. So no two controllers may share one.
"""

import sys
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import attrs
import msgspec

from reconcilekit.model.merge_patch import Json

UNNAMED_IN_FORMAT_1 = "reconcilekit"
"""The field manager that every program without a name had in stored format 1."""

CONTROLLER: ContextVar[str] = ContextVar("controller", default="main")
"""The controller that the running code belongs to."""

INTENT = "reconcilekit.dev/intent"
"""An annotation with the digest of what was applied. The cache keeps the applied fields of objects that have it."""

_LONGEST_NAME = 128


def program_name(module: str = "__main__") -> str:
    """The script or top package of a module. By its file, since its name depends on how the program was started."""
    name = module.partition(".")[0]
    if file := getattr(sys.modules.get(module), "__file__", None):
        path = Path(file).absolute()
        while (path.parent / "__init__.py").exists() or path.stem == "__main__":
            path = path.parent
        name = path.stem
    return name.strip("_").replace("_", "-").lower()


@attrs.frozen
class FieldManagers:
    """The names of one program. It takes over the fields that were applied under `former`."""

    name: str
    former: str

    @classmethod
    def of(cls, name: str | None, former: str | None = None) -> "FieldManagers":
        """Without a `name`, that of the running program."""
        return cls(name or program_name(), former or name or UNNAMED_IN_FORMAT_1)

    def applier(self, controller: str | None = None) -> str:
        """The field manager under which a controller applies; by default, the one that is running."""
        return f"{self.name}/{controller or CONTROLLER.get()}"[-_LONGEST_NAME:]


def fields_owned(wire: Json, manager: str, operation: str, subresource: str = "") -> Json | None:
    """One field manager's entry in an object's `managedFields`, as a `fieldsV1` tree."""
    wanted = (manager, operation, subresource)
    for entry in wire["metadata"].get("managedFields") or ():
        if (entry.get("manager"), entry.get("operation"), entry.get("subresource", "")) == wanted:
            tree: Json = entry.get("fieldsV1") or {}
            return tree
    return None


def owned_keys(tree: Json) -> Json:
    """The owned keys of a JSON object, each with its own tree."""
    return {name[2:]: below for name, below in tree.items() if name.startswith("f:")}


def owned_items(tree: Json) -> list[tuple[Any, Json]]:
    """The owned items of a list that is merged: the identity of each, and its own tree."""
    return [
        (msgspec.json.decode(name[2:]), below) for name, below in tree.items() if name[:2] in ("k:", "v:")
    ]


def has_identity(item: Any, identity: Any) -> bool:
    if not isinstance(identity, dict) or not isinstance(item, dict):
        return bool(item == identity)
    # What is sent may leave out a key that the server has a default for, such as a port's protocol.
    return all(item.get(key, value) == value for key, value in identity.items())


def with_foreign_fields(wanted: Any, live: Any, tree: Json) -> Any:
    """`wanted`, with those fields of `live` put back that it lacks and that are not in `tree`."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        owned = owned_keys(tree)
        result = {key: value for key, value in live.items() if key not in owned} | wanted
        for key in wanted.keys() & live.keys():
            if owned.get(key) != {}:  # An owned leaf is one value, however much it holds.
                result[key] = with_foreign_fields(wanted[key], live[key], owned.get(key, {}))
        return result
    if isinstance(wanted, list) and isinstance(live, list) and (items := owned_items(tree)):
        result_items, foreign = list(wanted), []
        for stored in live:
            identity, below = next((pair for pair in items if has_identity(stored, pair[0])), (None, {}))
            if identity is None:
                foreign += [] if stored in wanted else [stored]
            for index, item in enumerate(wanted):
                if identity is not None and has_identity(item, identity):
                    result_items[index] = with_foreign_fields(item, stored, below)
        return result_items + foreign
    return wanted
