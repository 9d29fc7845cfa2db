"""How a cluster's API server reaches an operator's webhooks, and comes to trust their certificate."""

import base64
from collections.abc import Iterator
from pathlib import Path

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.manifests.workload import Installation
from reconcilekit.model.merge_patch import Json
from reconcilekit.webhook.registration import Registration

_NEEDED_TO_START = {"pods", "replicasets", "deployments"}


class WebhookService:
    def __init__(self, where: Installation, registration: Registration, ca_file: Path | None) -> None:
        self.name = where.webhook_name
        self._where, self._registration = where, registration
        self._ca = ca_file.read_bytes() if ca_file else None
        if self._ca is not None and (b"BEGIN CERTIFICATE" not in self._ca or b"PRIVATE KEY" in self._ca):
            raise CommandError(f"--ca-bundle {ca_file} must hold certificates in PEM, and no private key")

    def add_conversion(self, crd: Json) -> None:
        if crd["metadata"]["name"] in self._registration.conversions:
            try:
                crd["spec"]["conversion"] = self._registration.conversion_for(crd, self._client_config)
            except ValueError as error:
                raise CommandError(str(error)) from None
            self._ask_for_ca(crd)

    def documents(self) -> Iterator[Json]:
        where = self._where
        spec: Json = {"selector": where.labels, "ports": [{"port": 443, "targetPort": "webhooks"}]}
        if self._registration.conversions:
            # A replica is ready once its caches have loaded, and loading them may take a conversion.
            spec["publishNotReadyAddresses"] = True
        yield where.document("v1", "Service", name=self.name) | {"spec": spec}
        if self._ca is None:
            yield where.document("cert-manager.io/v1", "Issuer", name=self.name) | {
                "spec": {"selfSigned": {}}
            }
            certificate = {
                "dnsNames": [f"{self.name}.{where.namespace}.svc"],
                "issuerRef": {"kind": "Issuer", "name": self.name},
                "secretName": self.name,
            }
            yield where.document("cert-manager.io/v1", "Certificate", name=self.name) | {"spec": certificate}
        name = f"{where.name}.{where.namespace}"
        for configuration in self._registration.configurations(name, self._client_config):
            configuration["metadata"]["labels"] = where.labels
            self._ask_for_ca(configuration)
            for webhook in configuration["webhooks"]:
                if any(_NEEDED_TO_START.intersection(rule["resources"]) for rule in webhook["rules"]):
                    webhook.setdefault("namespaceSelector", self._other_namespaces())
            yield configuration

    def _other_namespaces(self) -> Json:
        """Or a webhook that is down would refuse the very Pods that serve it."""
        term = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [self._where.namespace]}
        return {"matchExpressions": [term]}

    def _client_config(self, path: str) -> Json:
        config: Json = {"service": {"name": self.name, "namespace": self._where.namespace, "path": path}}
        return config | ({"caBundle": base64.b64encode(self._ca).decode()} if self._ca else {})

    def _ask_for_ca(self, document: Json) -> None:
        if self._ca is None:
            annotations = document["metadata"].setdefault("annotations", {})
            annotations["cert-manager.io/inject-ca-from"] = f"{self._where.namespace}/{self.name}"
