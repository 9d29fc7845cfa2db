"""Pods as a Deployment and a kubelet leave them: about 7.4 KB each, of which half is managedFields."""

import asyncio

from reconcilekit import MergePatch
from reconcilekit.api.core.v1 import Pod

STARTED = "2026-01-01T00:00:00Z"


def container(name, port):
    probe = {"httpGet": {"path": "/healthz", "port": port}, "periodSeconds": 10}
    return {
        "name": name,
        "image": f"example.com/shop/{name}:1.42.7",
        "args": [f"--port={port}", "--log-format=json"],
        "ports": [{"name": name, "containerPort": port}],
        "env": [
            {"name": "LOG_LEVEL", "value": "info"},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        ],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
        "readinessProbe": probe,
        "volumeMounts": [{"name": "config", "mountPath": "/etc/shop", "readOnly": True}],
    }


def pod(number, namespace):
    app = f"shop-{number // 20}"
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": app,
        "uid": f"{number // 20:036}",
        "controller": True,
    }
    metadata = {
        "name": f"{app}-7d9c5b6f4-{number:05}",
        "namespace": namespace,
        "labels": {"app.kubernetes.io/name": app, "pod-template-hash": "7d9c5b6f4", "tier": "web"},
        "annotations": {"prometheus.io/scrape": "true", "checksum/config": f"{number // 20:064}"},
        "ownerReferences": [owner],
    }
    spec = {
        "nodeName": f"node-{number % 200}",
        "containers": [container("web", 8080), container("proxy", 9090)],
        "volumes": [{"name": "config", "configMap": {"name": app}}],
    }
    return Pod.from_dict({"metadata": metadata, "spec": spec})


def running(number):
    address = f"10.1.{number // 250 % 250}.{number % 250 + 1}"
    types = ("Initialized", "Ready", "ContainersReady", "PodScheduled")
    return {
        "phase": "Running",
        "podIP": address,
        "startTime": STARTED,
        "conditions": [{"type": one, "status": "True", "lastTransitionTime": STARTED} for one in types],
        "containerStatuses": [
            {
                "name": name,
                "ready": True,
                "restartCount": 0,
                "image": f"example.com/shop/{name}:1.42.7",
                "imageID": f"example.com/shop/{name}@sha256:{7:064}",
                "containerID": f"containerd://{number:064}",
                "state": {"running": {"startedAt": STARTED}},
            }
            for name in ("web", "proxy")
        ],
    }


async def create_running_pods(client, numbers, namespace="default"):
    async def create(share):
        for number in share:
            created = await client.create(pod(number, namespace), field_manager="kube-controller-manager")
            await client.patch_status(
                created, MergePatch({"status": running(number)}), field_manager="kubelet"
            )

    await asyncio.gather(*(create(numbers[start::8]) for start in range(8)))
