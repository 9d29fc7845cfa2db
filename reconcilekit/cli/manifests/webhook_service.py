"""How a cluster's API server reaches an operator's webhooks, and comes to trust their certificate."""

import base64
from collections.abc import Iterator
from pathlib import Path

from reconcilekit.cli.errors import CommandError
from reconcilekit.cli.manifests.rbac import bound_role
from reconcilekit.cli.manifests.workload import Installation
from reconcilekit.model.merge_patch import Json
from reconcilekit.webhook.registration import Registration, secret_name

_NEEDED_TO_START = {"pods", "replicasets", "deployments"}


class WebhookService:
    def __init__(
        self, where: Installation, registration: Registration, ca_file: Path | None, *, is_own: bool
    ) -> None:
        """`is_own` says that the operator makes its certificate. Otherwise, without a `ca_file`, cert-manager does."""
        self._is_own, self._uses_cert_manager = is_own, not (is_own or ca_file)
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
        if self._is_own:
            yield from self._certificate_roles()
        if self._uses_cert_manager:
            yield where.document("cert-manager.io/v1", "Issuer", name=self.name) | {
                "spec": {"selfSigned": {}}
            }
            certificate = {
                "dnsNames": [f"{self.name}.{where.namespace}.svc"],
                "issuerRef": {"kind": "Issuer", "name": self.name},
                "secretName": self.name,
            }
            yield where.document("cert-manager.io/v1", "Certificate", name=self.name) | {"spec": certificate}
        needed_to_start = _NEEDED_TO_START | ({"secrets"} if self._is_own else set())
        for configuration in self._registration.configurations(where.configuration_name, self._client_config):
            configuration["metadata"]["labels"] = where.labels
            self._ask_for_ca(configuration)
            for webhook in configuration["webhooks"]:
                if any(needed_to_start.intersection(rule["resources"]) for rule in webhook["rules"]):
                    webhook.setdefault("namespaceSelector", self._other_namespaces())
            yield configuration

    def _certificate_roles(self) -> Iterator[Json]:
        """Each rule is for one object by name: whoever may change any webhook configuration controls the cluster."""

        def rule(group: str, resource: str, name: str, *more: str) -> Json:
            return {
                "apiGroups": [group],
                "resources": [resource],
                "resourceNames": [name],
                "verbs": ["get", "patch", *more],
            }

        where = self._where
        holders = self._registration.holders_of_bundles(where.configuration_name)
        yield from bound_role(
            where, self.name, where.namespace, [rule("", "secrets", secret_name(self.name), "create")]
        )
        yield from bound_role(
            where, self.name, "", [rule(gvk.group, f"{gvk.kind.lower()}s", name) for gvk, name in holders]
        )

    def _other_namespaces(self) -> Json:
        """Or a webhook that is down would refuse the very Pods that serve it."""
        term = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [self._where.namespace]}
        return {"matchExpressions": [term]}

    def _client_config(self, path: str) -> Json:
        config: Json = {"service": {"name": self.name, "namespace": self._where.namespace, "path": path}}
        return config | ({"caBundle": base64.b64encode(self._ca).decode()} if self._ca else {})

    def _ask_for_ca(self, document: Json) -> None:
        if self._uses_cert_manager:
            annotations = document["metadata"].setdefault("annotations", {})
            annotations["cert-manager.io/inject-ca-from"] = f"{self._where.namespace}/{self.name}"
