"""The hash of a class, by which an edit to it drifts its nodes.

Karpenter's is the XOR of the hashes of the spec, the AMI family and its CA bundle. We do not know that bundle, so we
keep its share as a *seed*, which is worked out from whatever hash is found. Taking over thus changes no hash.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from reconcilekit import Client, NotFoundError, Quantity, Reader, Resource, find_condition
from reconcilekit.controllers.disruption.api import DRIFTED, NodeClaim
from reconcilekit.controllers.disruption.hashing import Record, nanoseconds, structure_hash
from reconcilekit.controllers.nodeclass.api import EC2NodeClass, class_name

HASH = "karpenter.k8s.aws/ec2nodeclass-hash"
HASH_VERSION = "karpenter.k8s.aws/ec2nodeclass-hash-version"
_SEED = "nodeclass.reconcilekit.dev/hash-seed"
_VERSION = "v5"

# The Go names and the order of the fields that count. A JSON key differs from its Go name only in case.
_FIELDS = {
    "EC2NodeClassSpec": "PlacementGroupSelector AssociatePublicIPAddress UserData Role InstanceProfile Tags Kubelet "
    "BlockDeviceMappings InstanceStorePolicy NetworkInterfaces DetailedMonitoring MetadataOptions "
    "ConnectionTracking Context CPUOptions",
    "PlacementGroupSelector": "Name ID",
    "KubeletConfiguration": "ClusterDNS MaxPods PodsPerCore SystemReserved KubeReserved EvictionHard EvictionSoft "
    "EvictionSoftGracePeriod EvictionMaxPodGracePeriod ImageGCHighThresholdPercent ImageGCLowThresholdPercent "
    "CPUCFSQuota",
    "BlockDeviceMapping": "DeviceName EBS RootVolume",
    "BlockDevice": "DeleteOnTermination Encrypted IOPS KMSKeyID SnapshotID Throughput VolumeInitializationRate "
    "VolumeSize VolumeType",
    "NetworkInterface": "NetworkCardIndex DeviceIndex InterfaceType",
    "MetadataOptions": "HTTPEndpoint HTTPProtocolIPv6 HTTPPutResponseHopLimit HTTPTokens",
    "ConnectionTracking": "TCPEstablishedTimeout UDPStreamTimeout UDPTimeout",
    "CPUOptions": "NestedVirtualization",
}
_STRUCT_OF = {
    "Kubelet": "KubeletConfiguration",
    "BlockDeviceMappings": "BlockDeviceMapping",
    "EBS": "BlockDevice",
    "NetworkInterfaces": "NetworkInterface",
}
_SKIPPED_IF_ZERO = ("RootVolume", "NetworkCardIndex", "DeviceIndex")
_OF_64_BITS = ("IOPS", "Throughput", "HTTPPutResponseHopLimit")


def _as_in_go(name: str, value: Any) -> Any:
    if value is None or (name in _SKIPPED_IF_ZERO and not value):
        return None
    if isinstance(value, list):
        return [_as_in_go(name, item) for item in value]
    if (struct := _STRUCT_OF.get(name, name)) in _FIELDS:
        given = {key.lower(): item for key, item in value.items()}
        return Record(
            struct, **{one: _as_in_go(one, given.get(one.lower())) for one in _FIELDS[struct].split()}
        )
    if name == "VolumeSize":
        return str(Quantity(value) * 1)  # Arithmetic gives the canonical spelling.
    if name == "EvictionSoftGracePeriod":
        return {key: Record("Duration", Duration=nanoseconds(text) or None) for key, text in value.items()}
    if type(value) is int and name not in _OF_64_BITS:
        return (value % 2**32).to_bytes(4, "little")
    return value


def _spec_hash(node_class: EC2NodeClass) -> int:
    spec = node_class.spec
    aliased = (spec.alias or "custom").partition("@")[0]
    family = spec.ami_family or (aliased.upper() if aliased.startswith("al2") else aliased.capitalize())
    return structure_hash([_as_in_go("EC2NodeClassSpec", spec.to_dict()), family])


def _number(annotations: Mapping[str, str], key: str) -> int | None:
    return int(annotations[key]) if annotations.get(key, "").isdecimal() else None


def _is_current(obj: Resource) -> bool:
    return obj.metadata.annotations.get(HASH_VERSION) == _VERSION


def is_hash_current(node_class: EC2NodeClass) -> bool:
    """Whether its annotation is for its present spec."""
    stated, seed = (_number(node_class.metadata.annotations, key) for key in (HASH, _SEED))
    return _is_current(node_class) and seed is not None and stated == _spec_hash(node_class) ^ seed


class Hashes:
    """Keeps the hash annotations of classes."""

    def __init__(self) -> None:
        # `kubectl replace` takes the annotations away, and may change the spec in the same write.
        self._seeds: dict[str, int] = {}

    def forget(self, node_class: EC2NodeClass) -> None:
        self._seeds.pop(node_class.metadata.uid, None)

    async def annotate(self, node_class: EC2NodeClass, client: Client, api_reader: Reader) -> None:
        """Edit the class. If its hash is missing or of another version, its claims are patched first."""
        annotations, uid = node_class.metadata.annotations, node_class.metadata.uid
        claims: list[NodeClaim] = []
        if not _is_current(node_class):
            listed = await api_reader.list(NodeClaim)
            claims = [
                one for one in listed if class_name(one.spec.node_class_ref) == node_class.metadata.name
            ]
        spec_hash = _spec_hash(node_class)
        seed = _number(annotations, _SEED)
        if seed is None:
            seed = self._seeds.get(uid)
        if seed is None:
            found = _hash_in_use(node_class, claims)
            seed = structure_hash("") if found is None else found ^ spec_hash
        self._seeds[uid] = seed
        pair = {HASH: str(spec_hash ^ seed), HASH_VERSION: _VERSION}
        for claim in claims:
            if not _is_current(claim):
                # A drifted claim keeps its old hash, so that it stays drifted.
                claim.metadata.annotations.update({HASH_VERSION: _VERSION} if _has_drifted(claim) else pair)
                with suppress(NotFoundError):
                    await client.patch(claim, optimistic_lock=True)
        annotations.update(pair | {_SEED: str(seed)})


def _has_drifted(claim: NodeClaim) -> bool:
    return find_condition(claim.status.conditions, DRIFTED) is not None


def _hash_in_use(node_class: EC2NodeClass, claims: list[NodeClaim]) -> int | None:
    """The class's own, or else that of its newest claim, if possible of one that has not drifted."""
    ranked = sorted(claims, key=lambda one: (not _has_drifted(one), str(one.metadata.creation_timestamp)))
    current = filter(_is_current, [node_class, *reversed(ranked)])
    return next(filter(None, (_number(obj.metadata.annotations, HASH) for obj in current)), None)
