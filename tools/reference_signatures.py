"""Gives attrs classes a constructor in the reference. attrs writes theirs at run time, so the source has none."""

import importlib
import inspect
from typing import Any

import attrs
import griffe

from reconcilekit import Model


class AttrsSignatures(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        if "__init__" in cls.members or not cls.decorators or not isinstance(cls.parent, griffe.Module):
            return
        if cls.module.path.startswith("reconcilekit.api."):
            return  # The built-in kinds have no page.
        live = getattr(importlib.import_module(cls.module.path), cls.name, None)
        if not (isinstance(live, type) and attrs.has(live)) or issubclass(live, Model):
            return
        fields = {field.alias: field for field in attrs.fields(live)}
        parameters = [griffe.Parameter("self", kind=griffe.ParameterKind.positional_or_keyword)]
        for name, parameter in inspect.signature(live).parameters.items():
            declared = cls.members.get(name)
            parameters.append(
                griffe.Parameter(
                    name,
                    annotation=getattr(declared, "annotation", None),
                    kind=griffe.ParameterKind[parameter.kind.name.lower()],
                    default=_default(fields[name].default) if name in fields else None,
                )
            )
        cls.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*parameters)))


def _default(value: Any) -> str | None:
    if value is attrs.NOTHING:
        return None
    if factory := getattr(value, "factory", None):
        return f"{factory.__name__}()" if isinstance(factory, type) else "..."
    return value.__name__ if isinstance(value, type) else repr(value).removeprefix("datetime.")
