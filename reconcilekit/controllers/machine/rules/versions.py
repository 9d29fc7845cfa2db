"""Kubernetes versions, which are semantic versions after a `v`."""

from reconcilekit.controllers.machine.api import Machine, MachinePool
from reconcilekit.extras import needing_extra

with needing_extra("machine"):
    from semver import Version as Version

MOST_MINORS_BEHIND = 3
_PRE_RELEASES = ("alpha", "beta", "rc")


def with_v(text: str) -> str:
    return text if not text or text.startswith("v") else f"v{text}"


def is_version(text: str) -> bool:
    return Version.is_valid(text.removeprefix("v"))


def parse_version(text: str) -> Version:
    """Raises `ValueError`. A provider may leave the patch number out, so that is accepted here."""
    return Version.parse(text.removeprefix("v"), optional_minor_and_patch=True)


def satisfies(reported: str, wanted: str) -> bool:
    """Whether it is the wanted version. A distribution may add to that, as in v1.33.0-eks-1 or v1.33.0+k3s1."""
    reported, wanted = with_v(reported), with_v(wanted)
    suffix = reported.removeprefix(wanted)
    if suffix == reported:
        return False
    return not suffix or suffix[0] == "+" or (suffix[0] == "-" and not suffix[1:].startswith(_PRE_RELEASES))


def is_behind(reported: str, wanted: str) -> bool:
    """Builds have no order, so where one is asked for, any other of the same release is behind it."""
    theirs, ours = parse_version(reported), parse_version(wanted)
    if not ours.prerelease and not (theirs.prerelease or "").startswith(_PRE_RELEASES):
        theirs = theirs.replace(prerelease=None)
    return theirs < ours or (theirs == ours and ours.build not in (None, theirs.build))


def kubelet_differs(machine: Machine, version: str) -> bool:
    """Whether the Node reports a version, and another one."""
    reported = machine.status.node_info.get("kubeletVersion")
    return bool(version and reported and not satisfies(reported, version))


def kubelets_differ(pool: MachinePool) -> bool:
    """Whether any of the pool's Nodes reports another version than the pool's."""
    version = pool.spec.template.spec.version
    return bool(version) and not all(satisfies(one["version"], version) for one in pool.status.versions)
