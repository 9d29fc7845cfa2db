"""What the API server must be told about a Manager's webhooks, in a cluster or on the local control plane."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from reconcilekit.model import GroupVersionKind
from reconcilekit.model.merge_patch import Json

CONVERSION_PATH = "/convert"


def secret_name(service: str) -> str:
    """Of the Secret in which an operator keeps the certificate that it has made for this Service."""
    return f"{service}-certificate"


@attrs.frozen(kw_only=True)
class AdmissionHook:
    mutating: bool
    path: str
    gvk: GroupVersionKind
    plural: str
    operations: Sequence[str]
    settings: Json


@attrs.define
class Registration:
    admission: list[AdmissionHook] = attrs.field(factory=list)
    conversions: dict[str, list[str]] = attrs.field(factory=dict)
    """The versions that can be converted, by the name of their CRD."""

    def __bool__(self) -> bool:
        return bool(self.admission or self.conversions)

    def configurations(self, name: str, client_config: Callable[[str], Json]) -> list[Json]:
        """`client_config` says how to reach a path."""
        by_kind: dict[str, list[Json]] = {}
        for hook in self.admission:
            entries = by_kind.setdefault("Mutating" if hook.mutating else "Validating", [])
            gvk = hook.gvk
            label = f"{hook.plural}-{gvk.version}-{len(entries) + 1}"
            rule = {"apiGroups": [gvk.group], "apiVersions": [gvk.version], "resources": [hook.plural]}
            entry = {
                "name": f"{label}.{gvk.group if '.' in gvk.group else 'reconcilekit.dev'}",
                "admissionReviewVersions": ["v1"],
                "clientConfig": client_config(hook.path),
                "rules": [rule | {"operations": list(hook.operations)}],
                "failurePolicy": "Fail",
                "sideEffects": "None",
            }
            entries.append(entry | hook.settings)
        return [
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": f"{kind}WebhookConfiguration",
                "metadata": {"name": name},
                "webhooks": entries,
            }
            for kind, entries in by_kind.items()
        ]

    def holders_of_bundles(self, configuration: str) -> list[tuple[GroupVersionKind, str]]:
        """The kind and name of each object that tells the API server which certificate to trust."""
        holders = [
            (each["apiVersion"], each["kind"], configuration)
            for each in self.configurations("", lambda path: {})
        ]
        holders += [
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition", name) for name in self.conversions
        ]
        return [(GroupVersionKind.parse(api_version, kind), name) for api_version, kind, name in holders]

    def conversion_for(self, crd: Any, client_config: Callable[[str], Json]) -> Json:
        """A CRD's `spec.conversion`. Raises `ValueError` if one of its versions would be left out."""
        name = crd["metadata"]["name"]
        for version in crd["spec"]["versions"]:
            if (version["served"] or version["storage"]) and version["name"] not in self.conversions[name]:
                raise ValueError(f"version {version['name']} of {name} has no Spoke; pass one to convert()")
        webhook = {"clientConfig": client_config(CONVERSION_PATH), "conversionReviewVersions": ["v1"]}
        return {"strategy": "Webhook", "webhook": webhook}
