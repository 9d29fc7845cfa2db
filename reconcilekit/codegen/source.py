"""Writes Python source. Text from a schema enters it only through `literal` and `docstring`."""

import ast
import inspect
import textwrap
from collections.abc import Iterable, Mapping

_LINE_LENGTH = 110
_INDENT = "    "

_STANDARD_IMPORTS = {"datetime": ["datetime"], "typing": ["TYPE_CHECKING", "Any", "ClassVar", "Literal"]}
_OUR_IMPORTS = {
    "reconcilekit.api.deferred": ["DeferredModule"],
    "reconcilekit.model": [
        *("Column", "Condition", "LabelSelector", "LabelSelectorRequirement", "ManagedFieldsEntry"),
        *("MicroTime", "Model", "ObjectMeta", "OwnerReference", "Quantity", "Resource", "Rule", "ScalePaths"),
        *("field", "model", "resource"),
    ],
}
IMPORTED_NAMES = frozenset(name for names in (_STANDARD_IMPORTS | _OUR_IMPORTS).values() for name in names)


class Code(str):
    """An expression, as opposed to a string that is to be quoted."""


def literal(value: object) -> str:
    """An expression for decoded JSON, in which `Code` stands as it is."""
    match value:
        case Code():
            return value
        case str() if '"' not in value:
            return f'"{repr(value)[1:-1]}"'
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case dict():
            return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
        case _:
            return repr(value)


def call(function: str, /, *arguments: object, **keywords: object) -> Code:
    return Code(f"{function}({', '.join(_arguments(arguments, keywords))})")


def statement(start: str, /, *arguments: object, **keywords: object) -> str:
    """A call that begins a line, with one argument to a line if it is long."""
    line = call(start, *arguments, **keywords)
    if len(_INDENT + line) <= _LINE_LENGTH:
        return line
    return "\n".join([f"{start}(", *(f"{_INDENT}{each}," for each in _arguments(arguments, keywords)), ")"])


def _arguments(arguments: Iterable[object], keywords: Mapping[str, object]) -> list[str]:
    return [*map(literal, arguments), *(f"{name}={literal(value)}" for name, value in keywords.items())]


def docstring(text: str) -> str:
    # repr escapes backslashes and all that is unprintable; a quote matters only in a run or at the end.
    escaped = "".join(c if c == "\n" else repr(c)[1:-1] for c in inspect.cleandoc(text).strip())
    escaped = escaped.replace('""', '"\\"')
    return f'"""{escaped}\n"""' if "\n" in escaped or escaped.endswith('"') else f'"""{escaped}"""'


def class_source(decorator: str, name: str, base: str, description: str, fields: list[str]) -> str:
    sections = [docstring(description) if description else "", "\n".join(fields).rstrip()]
    body = "\n\n".join(filter(None, sections)) or "pass"
    return f"{decorator}\nclass {name}({base}):\n{textwrap.indent(body, _INDENT)}"


def module_source(
    summary: str,
    classes: Mapping[str, str],
    *,
    imported: Mapping[str, str] | None = None,
    deferred: Mapping[str, str] | None = None,
) -> str:
    """A module of `classes`, which may name other modules by their aliases. A `deferred` one loads on first use."""
    aliases = []
    if deferred:
        modules = sorted(deferred.items())
        aliases = [
            "if TYPE_CHECKING:",
            *(f"{_INDENT}import {module} as {alias}" for alias, module in modules),
            "else:",
            *(f"{_INDENT}{alias} = {call('DeferredModule', module)}" for alias, module in modules),
        ]
    body = "\n\n\n".join(classes.values())
    used = {
        node.id for node in ast.walk(ast.parse("\n".join([*aliases, body]))) if isinstance(node, ast.Name)
    }
    modules_used = [
        f"import {module} as {alias}" for alias, module in sorted((imported or {}).items()) if alias in used
    ]
    head = [
        docstring(summary),
        "from __future__ import annotations",
        _imports(_STANDARD_IMPORTS, used),
        "\n".join(filter(None, [*modules_used, _imports(_OUR_IMPORTS, used)])),
        "\n".join(aliases),
        "\n".join(["__all__ = [", *(f"{_INDENT}{literal(name)}," for name in sorted(classes)), "]"]),
    ]
    return "\n\n".join(filter(None, head)) + f"\n\n\n{body}\n"


def _imports(offered: Mapping[str, list[str]], used: set[str]) -> str:
    needed = {module: [name for name in names if name in used] for module, names in offered.items()}
    return "\n".join(f"from {module} import {', '.join(names)}" for module, names in needed.items() if names)
