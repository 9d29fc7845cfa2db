"""Semantic versions, and constraints on them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from reconcilekit.controllers.gotemplate.budget import TemplateError, spend
from reconcilekit.controllers.gotemplate.functions import Struct
from reconcilekit.controllers.machine.rules.versions import Version, parse_version

_LONGEST = 256
_COMPARISON = re.compile(
    r"\s*(>=|<=|!=|[=<>~^]?)\s*v?([\dxX*]+(?:\.[\dxX*]+){0,2})(-[\w.-]+)?(?:\+[\w.-]+)?[\s,]*"
)


def _parsed(text: str) -> Version:
    if len(text) > _LONGEST:
        raise TemplateError(f"a version has at most {_LONGEST} characters")
    return parse_version(text)


def _struct(version: Version, original: str = "") -> Struct:
    fields: dict[str, Callable[[], Any]] = {
        "Major": lambda: version.major,
        "Minor": lambda: version.minor,
        "Patch": lambda: version.patch,
        "Prerelease": lambda: version.prerelease or "",
        "Metadata": lambda: version.build or "",
        "Original": lambda: original or str(version),
        "String": lambda: str(version),
        "IncMajor": lambda: _struct(version.bump_major()),
        "IncMinor": lambda: _struct(version.bump_minor()),
        "IncPatch": lambda: _struct(
            version.finalize_version() if version.prerelease else version.bump_patch()
        ),
    }
    return Struct(str(version), fields, version)


def _semver_compare(constraint: str, text: str) -> bool:
    version = _parsed(text)
    if len(constraint) > _LONGEST:
        raise TemplateError(f"a constraint has at most {_LONGEST} characters")
    spend(20 + len(constraint))
    alternatives = [re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", one) for one in constraint.split("||")]
    if any(not one.strip() or _COMPARISON.sub("", one) for one in alternatives):
        raise TemplateError("that is no constraint; write one like '>= 1.30, < 1.33'")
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
    "semver": lambda text: _struct(_parsed(text), text),
    "semverCompare": _semver_compare,
    ".Compare": lambda first, second: first.source.compare(second.source),
    ".Equal": lambda first, second: first.source == second.source,
    ".LessThan": lambda first, second: first.source < second.source,
    ".GreaterThan": lambda first, second: first.source > second.source,
}
