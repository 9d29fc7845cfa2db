"""What a node of an instance type has, and what its system keeps, for one node class."""

import math
import re
from fractions import Fraction
from typing import Any

from reconcilekit import Quantity
from reconcilekit.controllers.disruption.labels import ARCH, INSTANCE_TYPE, OS, WINDOWS_BUILD
from reconcilekit.controllers.nodeclass.api import EC2NodeClassSpec
from reconcilekit.controllers.nodeclass.aws.aliases import WINDOWS_BUILDS
from reconcilekit.controllers.nodeclass.protocols import Record

_PREFIX = "karpenter.k8s.aws/instance-"
_TRAITS = """category family generation size cpu cpu-manufacturer memory hypervisor local-nvme
encryption-in-transit-supported gpu-name gpu-manufacturer gpu-count gpu-memory accelerator-name
accelerator-manufacturer accelerator-count"""
TYPE_LABELS = tuple(_PREFIX + trait for trait in _TRAITS.split())

_MEBIBYTE, _GIBIBYTE = Quantity("1Mi"), Quantity("1Gi")
_KEPT_BY_THE_HYPERVISOR = Fraction(75, 1000)
# Up to which millicore the kubelet is given which share.
_CPU_SHARES = (
    (1000, Fraction(6, 100)),
    (2000, Fraction(1, 100)),
    (4000, Fraction(1, 200)),
    (2**31, Fraction(1, 400)),
)
_GPUS = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}
_DATA_VOLUMES = {"bottlerocket": "/dev/xvdb", "windows": "/dev/sda1"}


def _architecture(record: Record) -> str:
    return "arm64" if "arm64" in record["ProcessorInfo"]["SupportedArchitectures"] else "amd64"


def _is_windows(spec: EC2NodeClassSpec) -> bool:
    return spec.family.startswith("windows")


def labels_of(record: Record, spec: EC2NodeClassSpec) -> dict[str, str]:
    name = record["InstanceType"]
    family, _, size = name.partition(".")
    parts = re.match(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+)", family)
    gpu = (record.get("GpuInfo", {}).get("Gpus") or [{}])[0]
    neuron = [one | {"Manufacturer": "aws"} for one in record.get("NeuronInfo", {}).get("NeuronDevices", ())]
    accelerator = (neuron or record.get("InferenceAcceleratorInfo", {}).get("Accelerators") or [{}])[0]
    disks = record.get("InstanceStorageInfo", {})
    traits = {
        "category": parts and parts[1],
        "family": family,
        "generation": parts and parts[2],
        "size": size,
        "cpu": record["VCpuInfo"]["DefaultVCpus"],
        "cpu-manufacturer": record["ProcessorInfo"].get("Manufacturer"),
        "memory": record["MemoryInfo"]["SizeInMiB"],
        "hypervisor": record.get("Hypervisor"),
        "local-nvme": disks.get("NvmeSupport", "unsupported") != "unsupported" and disks.get("TotalSizeInGB"),
        "encryption-in-transit-supported": str(
            record["NetworkInfo"].get("EncryptionInTransitSupported", False)
        ),
        "gpu-memory": gpu.get("MemoryInfo", {}).get("SizeInMiB"),
        **{f"gpu-{key.lower()}": gpu.get(key) for key in ("Name", "Manufacturer", "Count")},
        **{f"accelerator-{key.lower()}": accelerator.get(key) for key in ("Name", "Manufacturer", "Count")},
    }
    labels = {_PREFIX + key: str(value).lower().replace(" ", "-") for key, value in traits.items() if value}
    labels |= {
        INSTANCE_TYPE: name,
        ARCH: _architecture(record),
        OS: "windows" if _is_windows(spec) else "linux",
    }
    return labels | ({WINDOWS_BUILD: WINDOWS_BUILDS[spec.family]} if spec.family in WINDOWS_BUILDS else {})


def _pods_by_interfaces(record: Record) -> int:
    network = record["NetworkInfo"]
    cards = network.get("NetworkCards")
    card = cards[network.get("DefaultNetworkCardIndex", 0)] if cards else network
    return int(card["MaximumNetworkInterfaces"] * (network["Ipv4AddressesPerInterface"] - 1) + 2)


def _pods(record: Record, spec: EC2NodeClassSpec) -> int:
    kubelet = spec.kubelet or {}
    pods = kubelet.get("maxPods", 110 if _is_windows(spec) else _pods_by_interfaces(record))
    if kubelet.get("podsPerCore") and spec.family != "bottlerocket":
        pods = min(pods, kubelet["podsPerCore"] * record["VCpuInfo"]["DefaultVCpus"])
    return int(pods)


def _storage(record: Record, spec: EC2NodeClassSpec) -> Quantity:
    if spec.instance_store_policy == "RAID0" and (
        local := record.get("InstanceStorageInfo", {}).get("TotalSizeInGB")
    ):
        return Quantity(f"{local}G")
    device = _DATA_VOLUMES.get("windows" if _is_windows(spec) else spec.family, "/dev/xvda")
    mappings = spec.block_device_mappings
    usual = (
        mappings[-1:] if spec.family == "custom" else [one for one in mappings if one.device_name == device]
    )
    sizes = (
        one.ebs.volume_size for one in [*(one for one in mappings if one.root_volume), *usual] if one.ebs
    )
    return next(filter(None, sizes), _GIBIBYTE * (50 if _is_windows(spec) else 20))


def capacity_of(record: Record, spec: EC2NodeClassSpec) -> dict[str, Quantity]:
    mebibytes = record["MemoryInfo"]["SizeInMiB"] - (64 if _architecture(record) == "arm64" else 0)
    counts = {"cpu": record["VCpuInfo"]["DefaultVCpus"], "pods": _pods(record, spec)}
    devices = [
        (_GPUS.get(one["Manufacturer"]), one["Count"]) for one in record.get("GpuInfo", {}).get("Gpus", ())
    ]
    for one in record.get("NeuronInfo", {}).get("NeuronDevices", ()):
        cores = one["Count"] * one.get("CoreInfo", {}).get("Count", 0)
        devices += [("aws.amazon.com/neuron", one["Count"]), ("aws.amazon.com/neuroncore", cores)]
    if _is_windows(spec):
        devices.append(
            ("vpc.amazonaws.com/PrivateIPv4Address", record["NetworkInfo"]["Ipv4AddressesPerInterface"] - 1)
        )
    for name, count in devices:
        if name and count:
            counts[name] = counts.get(name, 0) + count
    return {name: Quantity(count) for name, count in counts.items()} | {
        "memory": _MEBIBYTE * (mebibytes - math.ceil(mebibytes * _KEPT_BY_THE_HYPERVISOR)),
        "ephemeral-storage": _storage(record, spec),
    }


def _threshold(setting: str, whole: Quantity) -> Quantity:
    if not setting.endswith("%"):
        return Quantity(setting)
    share = Fraction(setting[:-1]) / 100
    return Quantity(0 if share == 1 else math.ceil(whole.value * share))  # 100% turns the eviction off.


def overhead_of(record: Record, spec: EC2NodeClassSpec, capacity: dict[str, Quantity]) -> dict[str, Quantity]:
    kubelet: dict[str, Any] = spec.kubelet or {}
    millicores, reserved, start = int(capacity["cpu"].value * 1000), 0, 0
    for end, share in _CPU_SHARES:
        reserved, start = reserved + int(max(0, min(millicores, end) - start) * share), end
    pods = _pods_by_interfaces(record) if spec.family in ("al2", "al2023") else int(capacity["pods"].value)
    overhead = {
        "cpu": Quantity(f"{reserved}m"),
        "memory": _MEBIBYTE * (255 + 11 * pods),
        "ephemeral-storage": _GIBIBYTE,
    }
    overhead |= {name: Quantity(amount) for name, amount in kubelet.get("kubeReserved", {}).items()}
    eviction = kubelet.get("evictionHard", {})
    more = [
        *((name, Quantity(amount)) for name, amount in kubelet.get("systemReserved", {}).items()),
        ("memory", _threshold(eviction.get("memory.available", "100Mi"), capacity["memory"])),
        (
            "ephemeral-storage",
            _threshold(eviction.get("nodefs.available", "10%"), capacity["ephemeral-storage"]),
        ),
    ]
    for name, amount in more:
        overhead[name] = overhead.get(name, Quantity(0)) + amount
    return overhead
