"""An operator's Deployment, which meets the `restricted` Pod Security Standard."""

import math
from collections.abc import Sequence
from datetime import timedelta

import attrs

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.loading import webhooks_of
from reconcilekit.model import Json
from reconcilekit.runtime import Manager
from reconcilekit.webhook import WebhookServer
from reconcilekit.webhook.server import CERTIFICATES


@attrs.frozen
class Installation:
    name: str
    namespace: str

    @property
    def labels(self) -> Json:
        return {"app.kubernetes.io/name": self.name}

    @property
    def webhook_name(self) -> str:
        """Of the Service, and of the Secret that holds its certificate."""
        return f"{self.name}-webhook"

    @property
    def configuration_name(self) -> str:
        """Of the webhook configurations, which have no namespace."""
        return f"{self.name}.{self.namespace}"

    @property
    def metrics_name(self) -> str:
        return f"{self.name}-metrics"

    def document(self, api_version: str, kind: str, *, name: str = "", namespace: str | None = None) -> Json:
        namespace = self.namespace if namespace is None else namespace
        metadata = {"name": name or self.name} | ({"namespace": namespace} if namespace else {})
        return {"apiVersion": api_version, "kind": kind, "metadata": {**metadata, "labels": self.labels}}


def deployment(
    where: Installation, manager: Manager, *, image: str, arguments: Sequence[str], replicas: int
) -> Json:
    addresses = {"probes": manager.health_probe_address, "metrics": manager.metrics_address}
    volumes: list[Json] = [{"name": "tmp", "emptyDir": {}}]
    mounts: list[Json] = [{"name": "tmp", "mountPath": "/tmp"}]
    if webhooks_of(manager):
        server = WebhookServer.of(manager)
        addresses["webhooks"], settings = server.address, server._settings
        folder = settings.cert_dir.as_posix() if settings.cert_dir else f"/tmp/{CERTIFICATES}"
        if not folder.startswith("/"):
            raise CommandError(
                f"a Secret cannot be mounted at {folder}; make the webhooks' cert_dir absolute"
            )
        if not settings.service:
            volumes.append({"name": "certificate", "secret": {"secretName": where.webhook_name}})
            mounts.append({"name": "certificate", "mountPath": folder, "readOnly": True})
    container = {
        "name": "operator",
        "image": image,
        # The kubelet would expand $(NAME).
        "args": [argument.replace("$", "$$") for argument in arguments],
        "ports": [{"name": name, "containerPort": at[1]} for name, at in addresses.items() if at],
        **(_probes() if addresses["probes"] else {}),
        # No limits: the cache grows with the cluster, and any number here would be a guess.
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    }
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
    selector = {"matchLabels": where.labels}
    pod = {
        "serviceAccountName": where.name,
        # The user is the image's, as OpenShift refuses a Pod that names its own.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "terminationGracePeriodSeconds": _seconds_to_stop(manager),
        "topologySpreadConstraints": [{**spread, "labelSelector": selector}],
        "containers": [container],
        "volumes": volumes,
    }
    template = {"metadata": {"labels": where.labels}, "spec": pod}
    spec = {"replicas": replicas, "selector": selector, "template": template}
    return where.document("apps/v1", "Deployment") | {"spec": spec}


def metrics_service(where: Installation) -> Json:
    ports = [{"name": "metrics", "port": 8080, "targetPort": "metrics"}]
    return where.document("v1", "Service", name=where.metrics_name) | {
        "spec": {"selector": where.labels, "ports": ports}
    }


def _seconds_to_stop(manager: Manager) -> int:
    """Longer than the Manager's own grace period, so that the Lease is released. A Pod must have some limit."""
    grace = manager.describe().shutdown_grace_period
    return math.ceil((timedelta(hours=1) if grace is None else grace).total_seconds()) + 10


def _probes() -> Json:
    alive = {"httpGet": {"path": "/healthz", "port": "probes"}, "timeoutSeconds": 5}
    return {
        "startupProbe": {**alive, "periodSeconds": 2, "failureThreshold": 60},
        "livenessProbe": {**alive, "periodSeconds": 20},
        "readinessProbe": {**alive, "httpGet": {"path": "/readyz", "port": "probes"}, "periodSeconds": 5},
    }
