"""Pools, claims and a scripted cloud. With RECONCILEKIT_UPSTREAM_CRDS set, the CRDs are Karpenter's own."""

import functools
import os
from datetime import UTC, datetime
from pathlib import Path

import yaml

from reconcilekit import GroupVersionKind, find_condition
from reconcilekit.codegen import crd_from_model
from reconcilekit.controllers.disruption import (
    InstanceType,
    LabelScheme,
    NodeClaim,
    NodePool,
    Offering,
    Requirements,
)
from reconcilekit.controllers.nodeclass import EC2NodeClass

START = datetime(2030, 1, 1, tzinfo=UTC)
POOL = "karpenter.sh/nodepool"
TYPE = "node.kubernetes.io/instance-type"
ZONE = "topology.kubernetes.io/zone"
ARCH = "kubernetes.io/arch"
CAPACITY = "karpenter.sh/capacity-type"
RESERVATION = "karpenter.k8s.aws/capacity-reservation-id"
HASH = "karpenter.sh/nodepool-hash"
VERSION = "karpenter.sh/nodepool-hash-version"
CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
FOREIGN_CLASS = {"group": "example.com", "kind": "OtherNodeClass", "name": "default"}
RUNNING = ("Launched", "Registered", "Initialized", "Ready")


def keeping_all_of(kind, part):
    """The real CRD has fields there that the model does not declare."""
    crd = crd_from_model(kind)
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"][part] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return crd


@functools.cache
def kinds():
    folder = os.environ.get("RECONCILEKIT_UPSTREAM_CRDS")
    if not folder:
        return [NodePool, keeping_all_of(NodeClaim, "status"), keeping_all_of(EC2NodeClass, "spec")]
    files = sorted(Path(folder).glob("karpenter*/*.yaml"))
    assert len(files) == 3, f"{folder} must hold the CRDs of NodePool, NodeClaim and EC2NodeClass"
    return [yaml.safe_load(file.read_text()) for file in files]


class FixedClock:
    def __init__(self, time=START):
        self.time = time

    def now(self):
        return self.time


def hashed(value, version="v3"):
    return {HASH: value, VERSION: version}


def pool(name="default", *, requirements=(), after="Never", annotations=None, node_class=CLASS, **spec):
    selectors = [{"key": key, "operator": op, "values": list(values)} for key, op, *values in requirements]
    return NodePool.from_dict(
        {
            "metadata": {"name": name, "annotations": annotations or {}},
            "spec": {
                "template": {"spec": {"nodeClassRef": node_class, "requirements": selectors}},
                "disruption": {"consolidateAfter": after},
                **spec,
            },
        }
    )


def condition(type, status="True", *, at=START, generation=1):
    return {
        "type": type,
        "status": status,
        "reason": type,
        "message": "",
        "lastTransitionTime": at.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "observedGeneration": generation,
    }


def claim(name="a", *, labels=None, annotations=None, true=RUNNING, node_class=CLASS, **status):
    """As if read from a server. A label that is None is left out."""
    usual = {POOL: "default", TYPE: "m5.large", ZONE: "us-east-1a", CAPACITY: "on-demand", ARCH: "amd64"}
    return NodeClaim.from_dict(
        {
            "metadata": {
                "name": name,
                "uid": f"uid-{name}",
                "generation": 1,
                "creationTimestamp": "2030-01-01T00:00:00Z",
                "labels": {
                    key: value for key, value in (usual | (labels or {})).items() if value is not None
                },
                "annotations": annotations or {},
            },
            "spec": {"nodeClassRef": node_class, "requirements": []},
            "status": {"conditions": [condition(type) for type in true], **status},
        }
    )


def node_class(name="default", **spec):
    """A field that is None is left out."""
    usual = {
        "amiFamily": "Custom",
        "amiSelectorTerms": [{"tags": {"use": "nodes"}}],
        "subnetSelectorTerms": [{"tags": {"use": "nodes"}}],
        "securityGroupSelectorTerms": [{"tags": {"use": "nodes"}}],
        "role": "node",
    }
    given = {key: value for key, value in (usual | spec).items() if value is not None}
    return EC2NodeClass.from_dict(
        {"metadata": {"name": name, "uid": f"uid-{name}", "generation": 1}, "spec": given}
    )


async def create(client, obj):
    """Create an object, and then give it its status."""
    wire = obj.to_dict()
    for set_by_the_server in ("uid", "generation", "creationTimestamp"):
        wire["metadata"].pop(set_by_the_server, None)
    status = wire.pop("status", None)
    made = await client.create(type(obj).from_dict(wire))
    if status:
        made.status = obj.status
        await client.patch_status(made)
    return made


def reason(obj, type="Drifted"):
    found = find_condition(obj.status.conditions, type)
    return found and found.reason


async def reasons(client, type="Drifted"):
    """Of the claims that have the condition."""
    return {one.metadata.name: reason(one, type) for one in await client.list(NodeClaim) if reason(one, type)}


def offered(zone="us-east-1a", capacity="on-demand", *, available=True, labels=None):
    return Offering(Requirements.from_labels({ZONE: zone, CAPACITY: capacity} | (labels or {})), available)


class Cloud:
    """Answers with `types` and `drifted`, or raises whichever of them is an error."""

    node_classes = (GroupVersionKind("karpenter.k8s.aws", "v1", "EC2NodeClass"),)
    labels = LabelScheme().extended(reserved=[RESERVATION, "example.com/reservation-type"])

    def __init__(self):
        self.types = [InstanceType("m5.large", [offered()])]
        self.drifted = None
        self.calls = []

    async def get_instance_types(self, node_pool):
        return self._answer("types", self.types)

    async def is_drifted(self, node_claim):
        return self._answer(node_claim.metadata.name, self.drifted)

    def _answer(self, call, answer):
        self.calls.append(call)
        if isinstance(answer, Exception):
            raise answer.with_traceback(None)
        return answer
