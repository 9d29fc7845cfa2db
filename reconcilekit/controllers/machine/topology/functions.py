"""The functions of Sprig that patches may use. In each, the value that is piped in comes last."""

import base64
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from reconcilekit.controllers.gotemplate import BUILTINS, to_text
from reconcilekit.controllers.machine.rules.versions import Version, parse_version

_COMPARISON = re.compile(
    r"\s*(>=|<=|!=|[=<>~^]?)\s*v?([\dxX*]+(?:\.[\dxX*]+){0,2})(-[\w.-]+)?(?:\+[\w.-]+)?[\s,]*"
)


def _to_json(value: Any) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def _indent(width: int, text: str) -> str:
    return " " * width + text.replace("\n", "\n" + " " * width)


def _semver_compare(constraint: str, text: str) -> bool:
    version = parse_version(text)
    alternatives = [re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", one) for one in constraint.split("||")]
    if any(not one.strip() or _COMPARISON.sub("", one) for one in alternatives):
        raise ValueError(f"{constraint!r} is no constraint; write one like '>= 1.30, < 1.33'")
    return any(
        # A pre-release satisfies only a constraint that mentions one.
        (not version.prerelease or any(prerelease for _, _, prerelease in tests))
        and all(_satisfies(version, *test) for test in tests)
        for tests in map(_COMPARISON.findall, alternatives)
    )


def _satisfies(version: Version, sign: str, numbers: str, prerelease: str) -> bool:
    given = [int(number) for number in re.split(r"[xX*]", numbers)[0].split(".") if number]
    bound = parse_version(".".join(map(str, [*given, 0, 0, 0][:3])) + prerelease)
    own = [version.major, version.minor, version.patch]
    # A bound such as 1.30 stands for all of 1.30.x.
    is_within = version == bound if len(given) == 3 else own[: len(given)] == given
    if sign in ("~", "^"):
        fixed = given[: 2 if sign == "~" else next((i for i, number in enumerate(given) if number), 2) + 1]
        return version >= bound and own[: len(fixed)] == fixed
    return {
        "!=": not is_within,
        ">": version > bound and not is_within,
        ">=": version >= bound,
        "<": version < bound,
        "<=": version < bound or is_within,
    }.get(sign, is_within)


FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    **{name: function for name, function in BUILTINS.items() if name != "print"},
    "default": lambda fallback, value=None: value or fallback,
    "empty": lambda value: not value,
    "ternary": lambda if_true, if_false, test: if_true if test else if_false,
    "list": lambda *items: list(items),
    "join": lambda glue, items: glue.join(map(to_text, items if isinstance(items, list) else [items])),
    "quote": lambda *values: " ".join(_to_json(to_text(value)) for value in values if value is not None),
    "upper": lambda text: to_text(text).upper(),
    "lower": lambda text: to_text(text).lower(),
    "trim": lambda text: to_text(text).strip(),
    "trimPrefix": lambda prefix, text: to_text(text).removeprefix(prefix),
    "trimSuffix": lambda suffix, text: to_text(text).removesuffix(suffix),
    "replace": lambda old, new, text: to_text(text).replace(old, new),
    "contains": lambda part, text: part in to_text(text),
    "hasPrefix": lambda prefix, text: to_text(text).startswith(prefix),
    "hasSuffix": lambda suffix, text: to_text(text).endswith(suffix),
    "indent": lambda width, text: _indent(width, to_text(text)),
    "nindent": lambda width, text: "\n" + _indent(width, to_text(text)),
    "toJson": _to_json,
    "b64enc": lambda text: base64.b64encode(to_text(text).encode()).decode(),
    "semverCompare": _semver_compare,
}
