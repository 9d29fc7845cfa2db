"""Shows a Node to Go templates under Go's field names. Only the fields that a model declares can be reached."""

import functools
import html
import re
import typing
from datetime import datetime
from typing import Any

import attrs

from reconcilekit import FieldError, Model, ObjectMeta
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.gotemplate.budget import TemplateError, constant_time
from reconcilekit.controllers.gotemplate.functions import BUILTINS, to_text
from reconcilekit.controllers.gotemplate.template import Template
from reconcilekit.controllers.maintenance.plugin import Parameters, PluginError
from reconcilekit.controllers.maintenance.state import NEVER, plain_utc

# Go holds these by pointer, so an unset one is nil and not the zero time.
_OPTIONAL_TIMES = ("deletion_timestamp", "time_added")
_ZEROS: dict[Any, Any] = {str: "", int: 0, bool: False, datetime: NEVER}


@attrs.frozen
class Message:
    """A Go text template over `.Node`, `.State`, `.Profile`, `.InMaintenance`, `.LastTransition` and `.LogDetails`.

    A notifier declares such an option as `Annotated[Message, Message]`.
    """

    text: str
    _template: Template = attrs.field(init=False, eq=False, repr=False)

    @_template.default
    def _parse(self) -> Template:
        return Template(self.text, functions={**BUILTINS, "index": constant_time(_index), "printf": _printf})

    def render(self, p: Parameters, /, *, escape_data: bool = False) -> str:
        """The text. With `escape_data`, `&`, `<` and `>` from the Node become entities; the template's own stay."""
        root = {
            "node": p.node,
            "state": str(p.state),
            "profile": p.profile,
            "inmaintenance": p.in_maintenance,
            "lasttransition": p.last_transition,
            "logdetails": p.log_details,
        }
        try:
            return self._template.render(_Struct(root, escape_data), field=_field)
        except TemplateError as error:
            raise _RenderError(*error.args) from None


class _RenderError(PluginError, TemplateError):
    """It is about the file's own template, so the info route may show it."""


class _Escaped(str):
    """Compares as itself, and prints with entities."""

    def __str__(self) -> str:
        return html.escape(self, quote=False)


@attrs.frozen
class _Struct:
    source: Model | dict[str, Any]
    escape: bool

    def __str__(self) -> str:
        raise TemplateError("a whole object cannot be printed; name one of its fields")

    def field(self, name: str) -> Any:
        source, key = self.source, name.lower()
        if isinstance(source, Node):
            lifted = {"objectmeta": source.metadata, "kind": "Node", "apiversion": "v1"}
            if key in lifted:
                return self._shown(lifted[key])
            source = source.metadata if key in _declared(ObjectMeta) else source
        cls: type = type(source)
        if key not in (source if isinstance(source, dict) else _declared(cls)):
            raise TemplateError(f"there is no field {name}")
        if isinstance(source, dict):
            return self._shown(source[key])
        attribute, zero = _declared(cls)[key]
        try:
            value = getattr(source, attribute)
        except FieldError:
            value = None
        return self._shown(zero if value is None else value)

    def _shown(self, value: Any) -> Any:
        match value:
            case Model():
                return _Struct(value, self.escape)
            case list():
                return [self._shown(item) for item in value]
            case dict():
                return {key: self._shown(item) for key, item in value.items()}
            case datetime():
                return f"{plain_utc(value, ' ')} +0000 UTC"
            case None | bool() | int():
                return value
        text = str(value)
        return _Escaped(text) if self.escape and re.search("[&<>]", text) else text


@functools.cache
def _declared(cls: Any) -> dict[str, tuple[str, Any]]:
    """The attribute and the zero value of each field, by its Go name in lower case."""
    kinds, fields = typing.get_type_hints(cls), {}
    for name in (field.name for field in attrs.fields(cls) if not field.name.startswith("_")):
        kind = (typing.get_args(kinds[name]) or [kinds[name]])[0]
        fields[name.replace("_", "")] = name, None if name in _OPTIONAL_TIMES else _ZEROS.get(kind)
    return fields


def _field(value: Any, name: str) -> Any:
    if isinstance(value, _Struct):
        return value.field(name)
    if isinstance(value, dict):
        return value.get(name, "")
    if value is not None:
        raise TemplateError(f"there is no field {name} in a plain value")
    return None


def _index(value: Any, *keys: Any) -> Any:
    found = BUILTINS["index"](value, *keys)
    return "" if found is None else found


def _printf(pattern: Any, *values: Any) -> Any:
    """The pattern can be the Node's text too."""
    return BUILTINS["printf"](to_text(pattern), *values)
