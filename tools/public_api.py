"""Says which modules are public, and compares their API with that of an earlier commit.

Usage: python tools/public_api.py COMMIT
"""

import re
import sys
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).parents[1]
_ONLY_HANDED_OUT = (
    ".builder.Builder",
    "runtime.controller.Controller",
    ".CachingClient",
    ".ClusterState",
    ".Enqueuer",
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


def breaking_changes(old: Any, new: Any) -> list[str]:
    for package in (old, new):
        _hide_private_modules(package)
        _tighten(package)
    found = griffe.find_breaking_changes(old, new)
    # For an instance attribute, the "value" is only the expression that first sets it.
    return [one.explain() for one in found if one.kind is not griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE]


def _tighten(parent: Any) -> None:
    for member in [one for one in parent.members.values() if not one.is_alias]:
        if member.is_function:
            # griffe takes any `**` to accept a removed keyword, but an unpacked TypedDict does not.
            named = [one for one in member.parameters if not str(one.annotation).startswith("Unpack[")]
            member.parameters = griffe.Parameters(*named)
            if member.name == "__init__" and parent.path.endswith(_ONLY_HANDED_OUT):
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
    changes = breaking_changes(
        griffe.load_git("reconcilekit", ref=commit, repo=ROOT, resolve_aliases=True),
        griffe.load("reconcilekit", search_paths=[ROOT], resolve_aliases=True),
    )
    print("\n".join(changes) or f"Nothing that worked at {commit} has been broken.")
    sys.exit(bool(changes))
