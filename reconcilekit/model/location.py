"""Where a value sits in an object, kept so cheaply that it can be recorded for every nested model.

A location is a chain of `(parent, step)` pairs that ends in `(None, Root)`. It points at data and never at a
model, so models form no reference cycles and are freed without the garbage collector.
"""

from typing import Any

import msgspec

from reconcilekit.errors import Error

Location = tuple[Any, Any]


# It holds only JSON, and so is in no cycle. The collector then stops tracking the pairs that lead to it too.
class Root(msgspec.Struct, frozen=True, gc=False):
    """The top of a chain: a class or kind, and the metadata on the wire if it is a whole object."""

    name: str
    metadata: Any = None

    def __str__(self) -> str:
        known = self.metadata if isinstance(self.metadata, dict) else {}
        key = "/".join(str(known[part]) for part in ("namespace", "name") if known.get(part))
        return f"{self.name} {key}".rstrip()


class FieldError(Error):
    """A value does not fit its field, or a required one is missing. It never shows the value."""

    def __init__(self, path: str, problem: str, *, subject: str = "") -> None:
        super().__init__(path, problem)
        self.subject = subject
        """The object, such as `Widget default/demo`."""
        self.path = path
        """The field, such as `spec.ports[0].name`."""
        self.problem = problem

    def __str__(self) -> str:
        where = f"{self.subject}: {self.path}" if self.subject else self.path
        return f"{where} {self.problem}; correct the value, or the field's declaration"


def root_of(location: Location) -> Root:
    while location[0] is not None:
        location = location[0]
    root: Root = location[1]
    return root


def field_error(location: Location, problem: str) -> FieldError:
    subject = str(root_of(location))
    path = ""
    while location[0] is not None:
        location, step = location
        path = (f"[{step}]" if isinstance(step, int) else f".{step}") + path
    return FieldError(path.removeprefix("."), problem, subject=subject)
