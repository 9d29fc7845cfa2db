"""Says which modules are public, and fails on a break of their API that CHANGELOG.md does not name.

Usage: python tools/public_api.py COMMIT
"""

import builtins
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).parents[1]
ONLY_HANDED_OUT = (
    ".builder.Builder",
    "runtime.controller.Controller",
    "runtime.controller.controller.Controller",
    ".CachingClient",
    ".ClusterState",
    ".Enqueuer",
    ".Finding",
    ".Fleet",
    ".Options",
    ".Profile",
    ".ResourceDefinition",
    ".WebhookServer",
    "maintenance.config.Config",
    ".Subresource",
    ".Subscription",
    ".TestCluster",
    ".Upsert",
)


def documented_modules() -> list[str]:
    """The modules that the manual's reference shows. The names in their `__all__` are the public API."""
    pages = sorted((ROOT / "docs/reference").glob("*.md"))
    return [module for page in pages for module in re.findall(r"^::: (\S+)", page.read_text(), re.M)]


def is_public(module: str) -> bool:
    is_built_in_kinds = re.fullmatch(r"reconcilekit\.api\.\w+\.v\d+", module) is not None
    return module == "reconcilekit" or is_built_in_kinds or module in documented_modules()


def breaking_changes(old: Any, new: Any, changelog: str = "") -> list[str]:
    """Those that the changelog does not name in backticks."""
    for package in (old, new):
        _hide_private_modules(package)
        _tighten(package)
    named = {word for code in re.findall(r"`([^`]+)`", changelog) for word in re.findall(r"\w+", code)}
    found = griffe.find_breaking_changes(old, new)
    # For an instance attribute, the "value" is only the expression that first sets it.
    breaks = [one for one in found if one.kind is not griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE]
    exported = _exported_names(old)
    breaks = [one for one in breaks if not _is_only_a_move(one, exported)]
    return [one.explain() for one in breaks if _name_of(one) not in named]


def _exported_names(module: Any) -> set[str]:
    below = (one for one in module.members.values() if not one.is_alias and one.is_module)
    own = set(map(str, module.exports or ())) if is_public(module.path) else set()
    return own.union(*map(_exported_names, below))


def _is_only_a_move(breakage: Any, exported: set[str]) -> bool:
    """griffe compares bases by their paths, and takes an annotation that is gone for a changed one."""
    if breakage.kind is griffe.BreakageKind.RETURN_CHANGED_TYPE:
        return bool(breakage.obj.name == "__setattr__")
    if breakage.kind is not griffe.BreakageKind.CLASS_REMOVED_BASE:
        return False
    now = {_last_name(base) for cls in (breakage.obj, *breakage.obj.mro()) for base in cls.bases}
    before = {_last_name(base) for base in breakage.old_value}
    return all(name in now for name in before if name in exported or hasattr(builtins, name))


def _last_name(base: Any) -> str:
    return str(base).partition("[")[0].rpartition(".")[2]


def _name_of(breakage: Any) -> str:
    """Of the parameter that changed, or else of the class, function or attribute."""
    for value in (breakage.old_value, breakage.new_value):
        if isinstance(value, griffe.Parameter):
            return value.name
    return str(breakage.obj.parent.name if breakage.obj.name == "__init__" else breakage.obj.name)


def news(changelog: str, earlier: str) -> str:
    """Without the paragraphs and bullets that the earlier commit had, which excuse no later break."""
    old, new = (re.split(r"\n\s*\n|\n(?=[-*#] )", text.strip()) for text in (earlier, changelog))
    return "\n".join(entry for entry in new if entry not in old)


def _tighten(parent: Any) -> None:
    for member in [one for one in parent.members.values() if not one.is_alias]:
        if member.is_function:
            # griffe takes any `**` to accept a removed keyword, but an unpacked TypedDict does not.
            named = [one for one in member.parameters if not str(one.annotation).startswith("Unpack[")]
            member.parameters = griffe.Parameters(*named)
            if member.name == "__init__" and parent.path.endswith(ONLY_HANDED_OUT):
                member.public = False
        else:
            _tighten(member)


def _hide_private_modules(module: Any) -> bool:
    """Mark the module, and say whether it is public or leads to one that is."""
    below = [
        _hide_private_modules(one) for one in module.members.values() if not one.is_alias and one.is_module
    ]
    module.public = is_public(module.path) or any(below)
    return bool(module.public)


if __name__ == "__main__":
    (commit,) = sys.argv[1:]
    # A commit without the file gives no output.
    earlier = subprocess.run(
        ["git", "show", f"{commit}:CHANGELOG.md"], cwd=ROOT, capture_output=True, check=False
    )
    changelog = file.read_text("utf-8") if (file := ROOT / "CHANGELOG.md").exists() else ""
    changes = breaking_changes(
        griffe.load_git("reconcilekit", ref=commit, repo=ROOT, resolve_aliases=True),
        griffe.load("reconcilekit", search_paths=[ROOT], resolve_aliases=True),
        news(changelog, earlier.stdout.decode()),
    )
    print("\n".join(changes) or f"CHANGELOG.md names every break since {commit}.")
    sys.exit(bool(changes))
