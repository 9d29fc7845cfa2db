"""Where AWS publishes the images of each alias, and which nodes each of them is for."""

import re
from typing import NamedTuple

from reconcilekit.controllers.disruption.labels import OS, WINDOWS_BUILD
from reconcilekit.controllers.nodeclass.errors import UnsupportedAliasError


class ImageRequirement(NamedTuple):
    """A requirement in a form that can be hashed and sorted."""

    key: str
    operator: str
    values: tuple[str, ...] = ()


Variant = tuple[ImageRequirement, ...]

_GPUS = "karpenter.k8s.aws/instance-gpu-count"
_ACCELERATORS = "karpenter.k8s.aws/instance-accelerator-count"
_STANDARD = (ImageRequirement(_GPUS, "DoesNotExist"), ImageRequirement(_ACCELERATORS, "DoesNotExist"))
_NVIDIA = (ImageRequirement(_GPUS, "Exists"),)
_NEURON = (ImageRequirement(_ACCELERATORS, "Exists"),)
WINDOWS_BUILDS = {"windows2019": "10.0.17763", "windows2022": "10.0.20348", "windows2025": "10.0.26100"}


def parameters_of(alias: str, kubernetes_version: str) -> dict[str, list[Variant]]:
    """The name of each SSM parameter that holds an image of the alias, with that image's variants."""
    match = re.match(r"v?([0-9]+)\.([0-9]+)", kubernetes_version)
    if not match:
        raise ValueError(f"{kubernetes_version!r} is not a Kubernetes version such as 1.34")
    k8s, release = f"{match[1]}.{match[2]}", (int(match[1]), int(match[2]))
    family, _, version = alias.partition("@")
    if family == "al2023":
        found = _al2023(k8s, version)
    elif family == "al2" and release < (1, 33):
        found = _al2(k8s, version)
    elif family == "bottlerocket":
        found = _bottlerocket(k8s, version)
    elif family in WINDOWS_BUILDS and (family != "windows2025" or release >= (1, 35)):
        found = _windows(k8s, family)
    else:
        raise UnsupportedAliasError(f"{family} has no images for Kubernetes {k8s}; choose another alias")
    return {f"/aws/service/{path}/image_id": variants for path, variants in found.items()}


def _release(version: str, prefix: str) -> str:
    return "recommended" if version == "latest" else f"{prefix}-{version}"


def _al2023(k8s: str, version: str) -> dict[str, list[Variant]]:
    variants: dict[str, Variant] = {"standard": _STANDARD, "nvidia": _NVIDIA, "neuron": _NEURON}
    return {
        f"eks/optimized-ami/{k8s}/amazon-linux-2023/{arch}/{name}/"
        + _release(version, f"amazon-eks-node-al2023-{arch}-{name}-{k8s}"): [variant]
        for arch in ("x86_64", "arm64")
        for name, variant in variants.items()
        if (arch, name) != ("arm64", "neuron")
    }


def _al2(k8s: str, version: str) -> dict[str, list[Variant]]:
    builds: dict[str, list[Variant]] = {"": [_STANDARD], "-arm64": [_STANDARD], "-gpu": [_NVIDIA, _NEURON]}
    return {
        f"eks/optimized-ami/{k8s}/amazon-linux-2{suffix}/"
        + _release(version, f"amazon-eks{suffix}-node-{k8s}"): variants
        for suffix, variants in builds.items()
    }


def _bottlerocket(k8s: str, version: str) -> dict[str, list[Variant]]:
    base, version = f"bottlerocket/aws-k8s-{k8s}", version.removeprefix("v")
    return {
        f"{base}/x86_64/{version}": [_STANDARD, _NEURON],
        f"{base}/arm64/{version}": [_STANDARD],
        f"{base}-nvidia/x86_64/{version}": [_NVIDIA],
        f"{base}-nvidia/arm64/{version}": [_NVIDIA],
    }


def _windows(k8s: str, family: str) -> dict[str, list[Variant]]:
    variant = (
        ImageRequirement(OS, "In", ("windows",)),
        ImageRequirement(WINDOWS_BUILD, "In", (WINDOWS_BUILDS[family],)),
    )
    year = family.removeprefix("windows")
    return {f"ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{k8s}": [variant]}
