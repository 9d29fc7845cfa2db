"""kubectl's JSONPath templates, as far as they pick values: fields, indexes, `*` and filters by equality."""

import json
import re
from typing import Any

_QUOTED = r"""'[^']*'|"[^"]*\""""
_STEP = re.compile(
    rf"""\.(?P<field>(?:\\.|[^\s.\[\]\\*])+) | \[(?P<quoted>{_QUOTED})\] | \[(?P<index>-?[0-9]{{1,9}})\] | \.\* | \[\*\]
    | \[\?\(@(?P<tested>(?:\.[\w-]+)+)\s*(?P<operator>[=!]=)\s*(?P<wanted>{_QUOTED}|[\w.-]+)\)\]""",
    re.VERBOSE,
)


def render(template: str, document: Any) -> str:
    """The text with each `{path}` replaced. Raises `ValueError` for a missing key, and for other syntax."""
    pieces = re.split(r"\{([^{}]*)\}", template)
    if any("{" in text for text in pieces[::2]):
        raise ValueError(f"{template} has a {{ that is not closed")
    pieces[1::2] = (" ".join(map(_text, _select(path.strip(), document))) for path in pieces[1::2])
    return "".join(pieces)


def _select(path: str, document: Any) -> list[Any]:
    values, at = [document], int(path.startswith("$"))
    while at < len(path):
        if (step := _STEP.match(path, at)) is None:
            raise ValueError(
                f"{path} is not supported from character {at + 1}; use fields, indexes, * and =="
            )
        values, at = [found for value in values for found in _below(value, step)], step.end()
        if not values:
            raise ValueError(f"there is nothing at {path[:at]}")
    return values


def _below(value: Any, step: re.Match[str]) -> list[Any]:
    items = value if isinstance(value, list) else []
    if step["field"] or step["quoted"]:
        key = re.sub(r"\\(.)", r"\1", step["field"] or step["quoted"][1:-1])
        return [value[key]] if isinstance(value, dict) and key in value else []
    if step["index"]:
        return [items[int(step["index"])]] if -len(items) <= int(step["index"]) < len(items) else []
    if step["tested"]:
        return [item for item in items if _passes(item, step)]
    return [value[key] for key in sorted(value)] if isinstance(value, dict) else items


def _passes(item: Any, step: re.Match[str]) -> bool:
    try:
        [found] = _select(step["tested"], item)
    except ValueError:
        return False
    return (_text(found) == step["wanted"].strip("'\"")) == (step["operator"] == "==")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), sort_keys=True)
