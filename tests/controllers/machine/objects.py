"""The objects that the tests create, and the CRDs that they need."""

import json
import os
from pathlib import Path

from examples.machine_provider import GROUP, V1, crds
from reconcilekit import GroupVersionKind, Unstructured
from reconcilekit.api.core.v1 import ConfigMap, Pod, Secret
from reconcilekit.controllers.machine import api

PREFIX = "cluster.x-k8s.io/"
VERSION = "v1.33.0"
SELECTED = {"cni": "yes"}
OPTIONAL_KINDS = [api.MachinePool, api.ClusterResourceSet, api.ClusterResourceSetBinding]


def core_crds():
    folder = os.environ.get("RECONCILEKIT_UPSTREAM_CRDS")
    return (
        [Path(folder) / "cluster-api"] if folder else [one for one in api.KINDS if one not in OPTIONAL_KINDS]
    )


def optional_crds():
    folder = os.environ.get("RECONCILEKIT_UPSTREAM_CRDS")
    return [Path(folder) / "cluster-api-more"] if folder else OPTIONAL_KINDS


def open_crd(kind, labels, versions=("v1",)):
    """A provider's CRD that takes any content."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = [
        {
            "name": name,
            "served": True,
            "storage": name == versions[0],
            "schema": schema,
            "subresources": {"status": {}},
        }
        for name in versions
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}", "labels": labels},
        "spec": {
            "group": GROUP,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": served,
        },
    }


TOY_KINDS = [crd["spec"]["names"]["kind"] for crd in crds()]


def open_crds(contract="v1beta2"):
    return [
        open_crd(kind, {PREFIX + contract: "v1"})
        for kind in (*TOY_KINDS, "ToyFix", "ToyFixTemplate", "ToyPool", "ToyPoolTemplate")
    ]


def gvk(kind):
    return GroupVersionKind(GROUP, "v1", kind) if isinstance(kind, str) else kind


def ref(kind, name):
    return {"apiGroup": GROUP, "kind": kind, "name": name}


def template_ref(kind, name):
    return {"apiVersion": V1, "kind": kind, "name": name}


def make(cls, name, spec, **metadata):
    return cls.from_dict({"metadata": {"name": name, "namespace": "default", **metadata}, "spec": spec})


def toy(kind, name, spec=None, **metadata):
    metadata = {"name": name, "namespace": "default", **metadata}
    return Unstructured.from_dict({"apiVersion": V1, "kind": kind, "metadata": metadata, "spec": spec or {}})


def template(kind, name, spec=None, **body):
    return toy(kind, name, {"template": {"spec": spec or {"flavor": "small"}, **body}})


def kubeconfig(name="c", text="unused"):
    return Secret.from_dict(
        {"metadata": {"name": f"{name}-kubeconfig", "namespace": "default"}, "stringData": {"value": text}}
    )


def cluster_objects(name="c", text="unused", **metadata):
    spec = {"infrastructureRef": ref("ToyCluster", name), "controlPlaneRef": ref("ToyControlPlane", name)}
    return [
        kubeconfig(name, text),
        toy("ToyCluster", name, {"controlPlaneEndpoint": {"host": "api.example.com", "port": 6443}}),
        toy("ToyControlPlane", name, {"version": VERSION}),
        make(api.Cluster, name, spec, **metadata),
    ]


def templates(name="t"):
    return [template("ToyMachineTemplate", name), template("ToyConfigTemplate", name)]


def machine_spec(name, suffix="", cluster="c", **more):
    return {
        "clusterName": cluster,
        "version": VERSION,
        "bootstrap": {"configRef": ref(f"ToyConfig{suffix}", name)},
        "infrastructureRef": ref(f"ToyMachine{suffix}", name),
        **more,
    }


def machine_objects(name="m", spec=None, **metadata):
    machine = make(api.Machine, name, machine_spec(name) | (spec or {}), **metadata)
    return [toy("ToyConfig", name), toy("ToyMachine", name), machine]


def group(cls, name, replicas, *, machine=None, metadata=None, cluster="c", **spec):
    body = {
        "metadata": {"labels": {"app": name}},
        "spec": machine_spec("t", "Template", cluster) | (machine or {}),
    }
    whole = {
        "clusterName": cluster,
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": body,
    }
    return make(
        cls,
        name,
        {key: value for key, value in (whole | spec).items() if value is not None},
        **(metadata or {}),
    )


def machine_set(replicas=2, name="s", **options):
    return group(api.MachineSet, name, replicas, **options)


def deployment(replicas=2, name="d", **options):
    return group(api.MachineDeployment, name, replicas, **options)


def rolling(surge, unavailable):
    return {
        "strategy": {
            "type": "RollingUpdate",
            "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable},
        }
    }


def health_check(name="h", timeout=60, checks=None, **spec):
    conditions = [{"type": "Ready", "status": "False", "timeoutSeconds": timeout}]
    whole = {
        "clusterName": "c",
        "selector": {"matchLabels": {PREFIX + "cluster-name": "c"}},
        "checks": {"unhealthyNodeConditions": conditions} | (checks or {}),
    }
    return make(api.MachineHealthCheck, name, whole | spec)


def pod(name, node="m", volumes=(), **metadata):
    return make(
        Pod,
        name,
        {"nodeName": node, "containers": [{"name": "c", "image": "i"}], "volumes": list(volumes)},
        **metadata,
    )


def owner(obj, controller=True):
    identity = {"name": obj.metadata.name, "uid": obj.metadata.uid, "controller": controller}
    return {"apiVersion": obj.gvk.api_version, "kind": obj.gvk.kind, **identity}


def new_image(name="t2"):
    """An edit to a group's spec that replaces its Machines."""
    return {"template": {"spec": {"infrastructureRef": {"name": name}}}}


def worker_class(name="general", **more):
    return {
        "class": name,
        "bootstrap": {"templateRef": template_ref("ToyConfigTemplate", "t")},
        "infrastructure": {"templateRef": template_ref("ToyMachineTemplate", "t")},
        **more,
    }


def class_objects(control_plane=None, workers=None, **spec):
    """The class `k`, after its templates."""
    whole = {
        "infrastructure": {"templateRef": template_ref("ToyClusterTemplate", "k")},
        "controlPlane": {"templateRef": template_ref("ToyControlPlaneTemplate", "k")} | (control_plane or {}),
        "workers": {"machineDeployments": workers or [worker_class()]},
    }
    network = template(
        "ToyClusterTemplate", "k", {"flavor": "small", "controlPlaneEndpoint": {"host": "", "port": 0}}
    )
    return [
        *templates(),
        network,
        template("ToyControlPlaneTemplate", "k"),
        make(api.ClusterClass, "k", whole | spec),
    ]


def entry(name, **more):
    return {"name": name, "class": "general", "replicas": 1} | more


def with_workers(*entries):
    return {"workers": {"machineDeployments": list(entries)} if entries else None}


def topology_cluster(*entries, name="c", **more):
    spec = (
        {"classRef": {"name": "k"}, "version": VERSION} | (with_workers(*entries) if entries else {}) | more
    )
    return make(api.Cluster, name, {"topology": spec})


def variable(name, schema, required=False):
    return {"name": name, "required": required, "schema": {"openAPIV3Schema": schema}}


def patch(kind, resources, *operations, name="p", **more):
    selector = {"apiVersion": V1, "kind": kind, "matchResources": resources}
    return {"name": name, "definitions": [{"selector": selector, "jsonPatches": list(operations)}], **more}


def adding(field, **source):
    value = source if "value" in source else {"valueFrom": source}
    return {"op": "add", "path": f"/spec/template/spec/{field}", **value}


def pool_objects(replicas=2, **machine):
    spec = machine_spec("p", infrastructureRef=ref("ToyPool", "p"), **machine)
    pool = make(api.MachinePool, "p", {"clusterName": "c", "replicas": replicas, "template": {"spec": spec}})
    return [toy("ToyConfig", "p"), toy("ToyPool", "p"), pool]


def manifest(name="settings", value="1", namespace="default"):
    metadata = {"name": name, "namespace": namespace}
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"v": value}})


def source(name="cni", **data):
    return ConfigMap.from_dict({"metadata": {"name": name, "namespace": "default"}, "data": data})


def resource_set(name="s", kind="ConfigMap", of="cni", **spec):
    usual = {"clusterSelector": {"matchLabels": SELECTED}, "resources": [{"kind": kind, "name": of}]}
    return make(api.ClusterResourceSet, name, usual | spec)
