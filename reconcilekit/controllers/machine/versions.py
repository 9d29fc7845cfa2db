"""Kubernetes versions, which are semantic versions after a `v`."""

try:
    from semver import Version
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. Install reconcilekit with its `machine` extra.") from None

from reconcilekit.controllers.machine.api import Machine

__all__ = ["Version", "is_version", "kubelet_differs", "parse_version", "with_v"]

MOST_MINORS_BEHIND = 3


def with_v(text: str) -> str:
    return text if not text or text.startswith("v") else f"v{text}"


def is_version(text: str) -> bool:
    return Version.is_valid(text.removeprefix("v"))


def parse_version(text: str) -> Version:
    """Raises `ValueError`. A provider may leave the patch number out, so that is accepted here."""
    return Version.parse(text.removeprefix("v"), optional_minor_and_patch=True)


def kubelet_differs(machine: Machine, version: str) -> bool:
    """Whether the Node reports a version, and another one."""
    return bool(version) and machine.status.node_info.get("kubeletVersion", "") not in ("", version)
