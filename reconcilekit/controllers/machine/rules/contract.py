"""What a provider's object says, under either version of the contract between Cluster API and its providers."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from reconcilekit import Unstructured
from reconcilekit.controllers.machine.api import ClusterCounters, ContractReference, Deprecated
from reconcilekit.controllers.machine.rules.conditions import named
from reconcilekit.controllers.machine.rules.versions import is_behind
from reconcilekit.toolkit import Verdict

CONTRACTS = ("v1beta2", "v1beta1")
_REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]{0,1000}[A-Za-z0-9_])?")


def contract_of(crd_labels: Mapping[str, str]) -> tuple[str, str] | None:
    """The newest contract that a CRD keeps, and its highest API version that does."""
    for contract in CONTRACTS:
        if versions := crd_labels.get(f"cluster.x-k8s.io/{contract}"):
            return contract, max(versions.split("_"), key=_rank)
    return None


def _rank(version: str) -> tuple[int, ...]:
    parts = re.fullmatch(r"v(\d+)(?:(alpha|beta)(\d+))?", version)
    if parts is None:
        return (-1,)
    return ["alpha", "beta", None].index(parts[2]), int(parts[1]), int(parts[3] or 0)


@attrs.frozen
class Provided:
    """A provider's object, and the contract by which to read it."""

    obj: Unstructured
    contract: str

    @property
    def is_provisioned(self) -> bool:
        return self._flag("provisioned", "ready")

    @property
    def has_bootstrap_data(self) -> bool:
        return self._flag("dataSecretCreated", "ready")

    @property
    def is_initialized(self) -> bool:
        return self._flag("controlPlaneInitialized", "initialized")

    @property
    def is_deleting(self) -> bool:
        return self.obj.metadata.deletion_timestamp is not None

    @property
    def failure_domains(self) -> list[dict[str, Any]]:
        domains = self.obj.get("status", "failureDomains", default=[])
        if isinstance(domains, dict):
            domains = [{"name": name, **(domain or {})} for name, domain in domains.items()]
        known = ("name", "controlPlane", "attributes")
        return [
            {key: domain[key] for key in known if domain.get(key) not in (None, {})}
            for domain in sorted(domains, key=lambda domain: str(domain["name"]))
        ]

    @property
    def counters(self) -> ClusterCounters:
        """A control plane's Machines, as far as it counts them."""
        status, wanted = self.obj.get("status", default={}), self.obj.get("spec", "replicas")
        up_to_date, available = status.get("upToDateReplicas"), status.get("availableReplicas")
        if self.contract == "v1beta1":
            up_to_date, available = status.get("updatedReplicas"), None
            if wanted is not None and "replicas" in status:
                available = max(wanted - status.get("unavailableReplicas", 0), 0)
        return ClusterCounters(
            desired_replicas=wanted,
            replicas=status.get("replicas"),
            ready_replicas=status.get("readyReplicas"),
            available_replicas=available,
            up_to_date_replicas=up_to_date,
        )

    @property
    def version(self) -> str:
        """The version that a control plane is asked to have."""
        return str(self.obj.get("spec", "version", default=""))

    @property
    def is_provisioning(self) -> bool:
        return not self._reported_versions

    @property
    def is_upgrading(self) -> bool:
        return bool(self.version) and any(is_behind(one, self.version) for one in self._reported_versions)

    def condition(self, type_: str) -> dict[str, Any] | None:
        # A provider on its way to the newer contract has its newer conditions one level down.
        newer = self.obj.get("status", "v1beta2", "conditions", default=[])
        conditions = [*newer, *self.obj.get("status", "conditions", default=[])]
        return next((condition for condition in conditions if condition.get("type") == type_), None)

    def copy_failure(self, deprecated: Deprecated) -> None:
        if reason := self.obj.get("status", "failureReason"):
            deprecated.v1beta1.failure_reason = reason
        if message := self.obj.get("status", "failureMessage"):
            deprecated.v1beta1.failure_message = message

    @property
    def _reported_versions(self) -> list[str]:
        listed = [entry.get("version") for entry in self.obj.get("status", "versions", default=[])]
        return [version for version in (self.obj.get("status", "version"), *listed) if version]

    def _flag(self, newer: str, older: str) -> bool:
        path = ("initialization", newer) if self.contract == "v1beta2" else (older,)
        return self.obj.get("status", *path) is True


def mirror(
    provided: Provided | None, reference: ContractReference, type_: str, *, latched: bool | None
) -> Verdict:
    """The provider's own condition of this type, or else whether it has ever been done."""
    subject = f"{reference.kind} {reference.name}"
    if provided is None:
        if latched:
            return Verdict(False, "ObjectDeleted", f"{subject} has been deleted")
        return Verdict(False, "ObjectDoesNotExist", f"{subject} does not exist")
    condition = provided.condition(type_)
    if condition is None:
        return named(type_, bool(latched), "" if latched else f"Waiting for {subject}")
    status = {"True": True, "False": False}.get(str(condition.get("status")))
    reason = str(condition.get("reason") or "")
    if not _REASON.fullmatch(reason):
        reason = type_ if status else "NoReasonReported"
    return Verdict(status, reason, str(condition.get("message") or ""))
