"""Decides which classes become CRDs. A model of somebody else's kind must never replace its real CRD."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.loading import webhooks_of
from reconcilekit.codegen import crd_from_model
from reconcilekit.codegen.versions import unconverted_difference
from reconcilekit.model import Resource, definition_of
from reconcilekit.runtime import Manager
from reconcilekit.runtime.manager.known_kinds import declared_kinds, is_built_in


def is_beside(cls: type[Resource], module: ModuleType) -> bool:
    """Whether a class is in the module's package or, for a lone file, in its folder."""
    if cls.__module__.partition(".")[0] == module.__name__.partition(".")[0]:
        return True
    files = [getattr(each, "__file__", None) for each in (sys.modules.get(cls.__module__), module)]
    return len({file and Path(file).parent for file in files}) == 1


def is_hand_written(cls: type[Resource], module: ModuleType) -> bool:
    return is_beside(cls, module) and "__crd__" not in vars(cls)


def own_kinds(kinds: Iterable[type[Resource]], groups: Sequence[str]) -> list[type[Resource]]:
    """Those in the Operator's groups, but for imported models and this library's, which are not whole."""
    written = [
        cls for cls in kinds if "__crd__" not in vars(cls) and not cls.__module__.startswith("reconcilekit.")
    ]
    return in_groups(written, groups)


def in_groups(kinds: Sequence[type[Resource]], groups: Sequence[str]) -> list[type[Resource]]:
    found = groups_of(kinds)
    if unknown := [group for group in groups if group not in found]:
        raise CommandError(
            f"there is no model of your own in the group {unknown[0]}; there are some in: {', '.join(found) or 'none'}"
        )
    return [cls for cls in kinds if definition_of(cls).gvk.group in groups]


def groups_of(kinds: Iterable[type[Resource]]) -> list[str]:
    return sorted({definition_of(cls).gvk.group for cls in kinds})


def used_kinds(manager: Manager, module: ModuleType) -> list[type[Resource]]:
    """A class for each version of each custom kind that the Manager deals with."""
    hooks = webhooks_of(manager)
    views = manager.describe().kinds
    gvks = [view.gvk for view in views] + [hook.gvk for hook in hooks.admission]
    used, named = {gvk.group_kind for gvk in gvks}, {view.cls for view in views}
    chosen: dict[str, dict[str, type[Resource]]] = {}
    for cls in sorted(declared_kinds(), key=lambda cls: (not is_beside(cls, module), cls not in named)):
        gvk = definition_of(cls).gvk
        if (gvk.group_kind in used or _crd_name(cls) in hooks.conversions) and not is_built_in(gvk):
            chosen.setdefault(gvk.group_kind, {}).setdefault(gvk.version, cls)
    wanted = {cls for versions in chosen.values() for cls in versions.values()}
    return [cls for cls in declared_kinds() if cls in wanted]


def crds_of(classes: Iterable[type[Resource]]) -> list[dict[str, Any]]:
    versions: dict[str, list[type[Resource]]] = {}
    for cls in sorted(dict.fromkeys(classes), key=_precedence):
        versions.setdefault(definition_of(cls).gvk.group_kind, []).append(cls)
    try:
        return [crd_from_model(*each) for each in versions.values()]
    except (TypeError, ValueError) as error:
        raise CommandError(str(error)) from None


def check_conversion(
    crd: dict[str, Any], remedy: str = "register a Spoke for it with WebhookServer.of(manager).convert(...)"
) -> None:
    if difference := unconverted_difference(crd):
        raise CommandError(f"{difference}, and with no conversion the server would lose data; {remedy}")


def _precedence(cls: type[Resource]) -> tuple[str, bool]:
    return _crd_name(cls), cls.__name__ != definition_of(cls).gvk.kind


def _crd_name(cls: type[Resource]) -> str:
    return f"{definition_of(cls).plural}.{definition_of(cls).gvk.group}"
