"""Which instance type and image a class's dry runs should use, so that they look like a launch that could happen."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from reconcilekit.controllers.disruption import NodePool, Requirement, Requirements
from reconcilekit.controllers.disruption.labels import ARCH, INSTANCE_TYPE
from reconcilekit.controllers.nodeclass.api import EC2NodeClass, ResolvedAMI
from reconcilekit.controllers.nodeclass.protocols import Record

_PREFIX = "karpenter.k8s.aws/instance-"
_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_USUAL = {"m5.large": "amd64", "m6g.large": "arm64"}


class Candidate(NamedTuple):
    name: str
    labels: Requirements


class Launch(NamedTuple):
    instance_type: str
    image: ResolvedAMI


USUAL_CANDIDATES = [
    Candidate(name, Requirements.from_labels({INSTANCE_TYPE: name, ARCH: arch}))
    for name, arch in _USUAL.items()
]


def candidates_from(records: Sequence[Record]) -> list[Candidate]:
    """From what `DescribeInstanceTypes` gives. The usual types come first, and then the current and the small."""

    def rank(record: Record) -> tuple[object, ...]:
        name, cpus = record["InstanceType"], record.get("VCpuInfo", {}).get("DefaultVCpus", 0)
        return name not in _USUAL, not record.get("CurrentGeneration"), cpus, name

    return [Candidate(record["InstanceType"], _labels_of(record)) for record in sorted(records, key=rank)]


def launch_for(
    node_class: EC2NodeClass, pools: Sequence[NodePool], candidates: Sequence[Candidate]
) -> Launch:
    """The first type that one of the class's pools allows and an image suits; failing that, any that an image suits."""
    # An accelerator's image may need a larger volume than the class gives its ordinary nodes.
    images = sorted(node_class.status.amis, key=_needs_a_device)
    wishes = [] if node_class.spec.family.startswith("windows") else list(map(_wanted_by, pools))
    for alternatives in (wishes, [Requirements()]):
        for image in images:
            needed = Requirements.from_selectors(image.requirements)
            for name, labels in candidates:
                if _meets(labels, needed) and any(_meets(labels, wanted) for wanted in alternatives):
                    return Launch(name, image)
    return Launch("m5.large", images[0])


def _needs_a_device(image: ResolvedAMI) -> bool:
    return any(one.operator == "Exists" for one in image.requirements)


def _wanted_by(pool: NodePool) -> Requirements:
    template = pool.spec.template
    labels = Requirements.from_labels(template.metadata.labels or {})
    return Requirements([*Requirements.from_selectors(template.spec.requirements).values(), *labels.values()])


def _meets(labels: Requirements, wanted: Requirements) -> bool:
    """What does not follow from the type, such as the zone, rules no type out."""
    return labels.compatible(wanted, allow_undefined=wanted)


def _labels_of(record: Record) -> Requirements:
    name, processor = record["InstanceType"], record.get("ProcessorInfo", {})
    family, _, size = name.partition(".")
    parts = re.match(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+)", family)
    gpu = (record.get("GpuInfo", {}).get("Gpus") or [{}])[0]
    accelerators = record.get("NeuronInfo", {}).get("NeuronDevices") or record.get(
        "InferenceAcceleratorInfo", {}
    ).get("Accelerators")
    values = {
        "family": family,
        "size": size,
        "category": parts and parts[1],
        "generation": parts and parts[2],
        "cpu": record.get("VCpuInfo", {}).get("DefaultVCpus"),
        "cpu-manufacturer": processor.get("Manufacturer"),
        "memory": record.get("MemoryInfo", {}).get("SizeInMiB"),
        "hypervisor": record.get("Hypervisor"),
        "gpu-count": gpu.get("Count"),
        "gpu-name": gpu.get("Name"),
        "gpu-manufacturer": gpu.get("Manufacturer"),
        "accelerator-count": accelerators and accelerators[0].get("Count"),
    }
    supported = [_ARCHITECTURES.get(one, one) for one in processor.get("SupportedArchitectures", ())]
    return Requirements(
        [
            Requirement(INSTANCE_TYPE, "In", [name]),
            Requirement(ARCH, "In", supported),
            *(
                Requirement(_PREFIX + key, "In", [str(value).lower().replace(" ", "-")] if value else [])
                for key, value in values.items()
            ),
        ]
    )
