"""Pods, pools and instance types, written briefly."""

import itertools

from reconcilekit import Quantity
from reconcilekit.api.apps.v1 import DaemonSet
from reconcilekit.api.core.v1 import Pod
from reconcilekit.controllers.disruption import InstanceType, NodePool, Offering, Requirements
from reconcilekit.controllers.nodes import ExistingNode, PoolOffer
from tests.controllers.disruption.karpenter import ARCH, CAPACITY, CLASS, ZONE

HOSTNAME = "kubernetes.io/hostname"
_serial = itertools.count()


def quantities(**amounts):
    return {name: Quantity(amount) for name, amount in amounts.items()}


def expressions(*tests):
    return [{"key": key, "operator": operator, "values": list(values)} for key, operator, *values in tests]


def container(cpu="100m", name="main", ports=(), **more):
    resources = {"requests": {"cpu": cpu, **more}}
    return {"name": name, "image": "app", "resources": resources, "ports": list(ports)}


def pod(name=None, cpu="100m", *, labels=None, annotations=None, owner=None, namespace="default", **spec):
    metadata = {"name": name or f"pod-{next(_serial)}", "namespace": namespace}
    metadata |= {"labels": labels or {}, "annotations": annotations or {}}
    if owner:
        reference = {"apiVersion": "apps/v1", "kind": owner.gvk.kind, "name": owner.metadata.name}
        metadata["ownerReferences"] = [reference | {"uid": owner.metadata.uid, "controller": True}]
    return Pod.from_dict({"metadata": metadata, "spec": {"containers": [container(cpu)], **spec}})


def daemon_set(name="agent", cpu="100m", **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container(cpu)], **spec}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return DaemonSet.from_dict({"metadata": {"name": name, "namespace": "default"}, "spec": spec})


def node_affinity(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": expressions(*term)} for term in terms]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def pod_affinity(kind, app, key, **more):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **more}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def spread(app, key=ZONE, skew=1, **more):
    selector = {"matchLabels": {"app": app}}
    return {
        "maxSkew": skew,
        "topologyKey": key,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    } | more


def pool(name="default", *tests, labels=None, template=None, after="Never", disruption=None, **spec):
    inner = {"nodeClassRef": CLASS, "requirements": expressions(*tests), **(template or {})}
    spec["template"] = {"spec": inner} | ({"metadata": {"labels": labels}} if labels else {})
    spec["disruption"] = {"consolidateAfter": after, **(disruption or {})}
    return NodePool.from_dict({"metadata": {"name": name}, "spec": spec})


def instance_type(
    name, cpu, *, price=None, arch="amd64", zones="abc", kinds=("on-demand",), labels=None, **more
):
    offerings = [
        Offering(
            Requirements.from_labels({ZONE: zone, CAPACITY: kind}),
            price=(price or cpu) * (0.3 if kind == "spot" else 1),
        )
        for zone in zones
        for kind in kinds
    ]
    capacity = quantities(**{"cpu": cpu, "memory": f"{cpu * 4}Gi", "pods": 110} | more)
    stated = Requirements.from_labels({ARCH: arch, **(labels or {})})
    return InstanceType(name, offerings, requirements=stated, capacity=capacity)


TYPES = [instance_type("small", 2), instance_type("large", 8), instance_type("arm", 4, arch="arm64")]


def offer(of=None, types=TYPES, **in_use):
    return PoolOffer(of or pool(), types, in_use=quantities(**in_use))


def node(name, cpu=4, *, labels=None, **more):
    allocatable = quantities(cpu=cpu, memory="16Gi", pods=110)
    return ExistingNode(name=name, labels={ZONE: "a", **(labels or {})}, allocatable=allocatable, **more)
