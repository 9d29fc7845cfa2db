"""Defaults and validation, as pure functions. The reconcilers use them, so that no webhook is needed."""

import copy
import ipaddress
from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import Any, TypeAlias, TypeVar

from reconcilekit import FieldError, LabelSelector, Resource, Selector
from reconcilekit.controllers.machine.api import (
    Cluster,
    Machine,
    MachineDeployment,
    MachineHealthCheck,
    MachinePool,
    MachineSet,
    MachineSpec,
    keys,
)
from reconcilekit.controllers.machine.rules.amounts import parse_range, scaled
from reconcilekit.controllers.machine.rules.names import is_label_value, label_value, name_from
from reconcilekit.controllers.machine.rules.relations import Member, cluster_name_of, is_moved
from reconcilekit.controllers.machine.rules.versions import is_version, with_v

T = TypeVar("T", bound=Resource)
_Problems: TypeAlias = Iterator[tuple[str, str]]

_SHORTEST_STARTUP_TIMEOUT = 30


class _InvalidField(FieldError):  # noqa: N818
    def __str__(self) -> str:
        return f"{self.subject}: {self.path} {self.problem}"


def default(obj: T, old: T | None = None) -> T:
    """A copy of `obj` with its defaults. `old` is what it replaces, whose replica count an update keeps."""
    obj = copy.copy(obj)
    fill_defaults(
        obj, old.spec.replicas if isinstance(old, MachineSet | MachineDeployment | MachinePool) else None
    )
    return obj


def validate(obj: T, old: T | None = None) -> list[FieldError]:
    """All that is wrong with a defaulted object, or with the change to it from `old`."""
    return blocking_errors(obj) + _errors(obj, _tolerated(obj, old))


def blocking_errors(obj: Resource) -> list[FieldError]:
    """What keeps a reconciler from acting on the object."""
    return _errors(obj, _blocking(obj))


def fill_defaults(obj: Resource, former_replicas: int | None = None) -> None:
    if isinstance(obj, Member):
        if is_moved(obj):
            return  # With the new name in its selector, a group would lose sight of its Machines.
        obj.metadata.labels[keys.CLUSTER_NAME] = obj.spec.cluster_name
    match obj:
        case Cluster() if obj.spec.topology:
            obj.spec.topology.version = with_v(obj.spec.topology.version)
        case Machine():
            _default_machine(obj.spec)
        case MachinePool():
            _default_machine(obj.spec.template.spec)
            _default_replicas(obj, former_replicas)
        case MachineSet() | MachineDeployment():
            _default_group(obj, former_replicas)
        case MachineHealthCheck() if obj.spec.checks.node_startup_timeout_seconds is None:
            obj.spec.checks.node_startup_timeout_seconds = 600


def _default_version(spec: MachineSpec) -> None:
    if spec.version:
        spec.version = with_v(spec.version)


def _default_machine(spec: MachineSpec) -> None:
    _default_version(spec)
    if spec.deletion.node_deletion_timeout_seconds is None:
        spec.deletion.node_deletion_timeout_seconds = 10


def _default_replicas(obj: MachineSet | MachineDeployment | MachinePool, former_replicas: int | None) -> None:
    spec = obj.spec
    if spec.replicas is None:
        spec.replicas = 1 if former_replicas is None else former_replicas
        low, high = (
            obj.metadata.annotations.get(key, "")
            for key in (keys.AUTOSCALER_MIN_SIZE, keys.AUTOSCALER_MAX_SIZE)
        )
        if low.isdecimal() and high.isdecimal():
            spec.replicas = max(int(low), min(former_replicas or 0, int(high)))


def _default_group(obj: MachineSet | MachineDeployment, former_replicas: int | None) -> None:
    spec, labels = obj.spec, {keys.CLUSTER_NAME: obj.spec.cluster_name}
    _default_version(spec.template.spec)
    _default_replicas(obj, former_replicas)
    if _is_empty(spec.selector):
        key = keys.SET_NAME if isinstance(obj, MachineSet) else keys.DEPLOYMENT_NAME
        labels[key] = label_value(obj.metadata.name)
    spec.selector.match_labels.update(labels)
    spec.template.metadata.labels.update(labels)
    if isinstance(obj, MachineDeployment):
        strategy = obj.spec.rollout.strategy
        strategy.type = strategy.type or "RollingUpdate"
        if strategy.type == "RollingUpdate" and strategy.rolling_update.max_surge is None:
            strategy.rolling_update.max_surge = 1
        if strategy.type == "RollingUpdate" and strategy.rolling_update.max_unavailable is None:
            strategy.rolling_update.max_unavailable = 0


def _is_empty(selector: LabelSelector) -> bool:
    return not selector.match_labels and not selector.match_expressions


def _errors(obj: Resource, problems: Iterable[tuple[str, str]]) -> list[FieldError]:
    errors: list[FieldError] = []
    try:
        errors.extend(_InvalidField(*problem, subject=f"{obj.gvk.kind} {obj.key}") for problem in problems)
    except FieldError as unreadable:
        errors.append(unreadable)
    return errors


def _blocking(obj: Resource) -> _Problems:
    if isinstance(obj, Cluster | MachineDeployment) and not is_label_value(obj.metadata.name):
        yield "metadata.name", "must serve as a label's value, so it can have at most 63 characters"
    if isinstance(obj, Member) and is_moved(obj):
        yield "spec.clusterName", f"cannot be changed; set it back to {cluster_name_of(obj)}"
    match obj:
        case Cluster() if obj.spec.topology:
            yield from _version("spec.topology.version", obj.spec.topology.version)
        case Cluster() if not obj.spec.infrastructure_ref and not obj.spec.control_plane_ref:
            yield "spec", "needs an infrastructureRef, a controlPlaneRef or a topology"
        case Machine():
            yield from _machine("spec", obj.spec)
        case MachineSet() | MachineDeployment():
            yield from _group(obj)
        case MachinePool():
            yield from _replicated(obj)
        case MachineHealthCheck():
            yield from _health_check(obj)


def _version(path: str, version: str) -> _Problems:
    if version and not is_version(version):
        yield path, f"must be a semantic version, such as v1.34.0, not {version!r}"


def _machine(path: str, spec: MachineSpec) -> _Problems:
    if spec.bootstrap.config_ref is None and spec.bootstrap.data_secret_name is None:
        yield f"{path}.bootstrap", "needs a configRef or a dataSecretName"
    yield from _version(f"{path}.version", spec.version)


def _replicated(obj: MachineSet | MachineDeployment | MachinePool) -> _Problems:
    spec = obj.spec
    yield from _machine("spec.template.spec", spec.template.spec)
    if spec.template.spec.cluster_name != spec.cluster_name:
        yield "spec.template.spec.clusterName", "must be the same as spec.clusterName"
    if (spec.replicas or 0) < 0:
        yield "spec.replicas", "must not be negative"


def _group(obj: MachineSet | MachineDeployment) -> _Problems:
    spec = obj.spec
    yield from _replicated(obj)
    if malformed := list(_refusal("spec.selector", Selector.of, spec.selector, "is malformed: ")):
        yield from malformed
    elif not Selector.of(spec.selector).matches(spec.template.metadata.labels):
        yield "spec.selector", "must select spec.template.metadata.labels"
    if naming := spec.machine_naming.template:
        yield from _refusal("spec.machineNaming.template", _try_naming, naming, "cannot be used: ")
    if isinstance(obj, MachineDeployment):
        limits = obj.spec.rollout.strategy.rolling_update
        yield from _amount("spec.rollout.strategy.rollingUpdate.maxSurge", limits.max_surge)
        yield from _amount("spec.rollout.strategy.rollingUpdate.maxUnavailable", limits.max_unavailable)
        yield from _amount("spec.remediation.maxInFlight", obj.spec.remediation.max_in_flight)


def _try_naming(template: str) -> None:
    values = {"cluster": {"name": "cluster"}, "machineSet": {"name": "set"}}
    if name_from(template, values, Random(0)) == name_from(template, values, Random(1)):
        raise ValueError("it must contain {{ .random }}")


def _health_check(check: MachineHealthCheck) -> _Problems:
    yield from _refusal("spec.selector", Selector.of, check.spec.selector, "is malformed: ")
    if _is_empty(check.spec.selector):
        yield "spec.selector", "must not be empty"
    trigger, path = check.spec.remediation.trigger_if, "spec.remediation.triggerIf"
    yield from _amount(f"{path}.unhealthyLessThanOrEqualTo", trigger.unhealthy_less_than_or_equal_to)
    if trigger.unhealthy_in_range:
        yield from _refusal(f"{path}.unhealthyInRange", parse_range, trigger.unhealthy_in_range)


def _amount(path: str, amount: int | str | None) -> _Problems:
    if amount is not None:
        yield from _refusal(path, lambda value: scaled(value, 1, round_up=True), amount)


def _refusal(path: str, read: Callable[[Any], object], value: object, preface: str = "") -> _Problems:
    try:
        read(value)
    except ValueError as error:
        yield path, f"{preface}{error}"


def _tolerated(obj: Resource, old: Resource | None) -> _Problems:
    if (
        isinstance(obj, Member)
        and isinstance(old, Member)
        and obj.spec.cluster_name != cluster_name_of(old)
        and not is_moved(obj)
    ):
        yield "spec.clusterName", "cannot be changed"
    match obj:
        case MachineDeployment():
            limits = obj.spec.rollout.strategy.rolling_update
            if limits.max_surge in (0, "0%") and limits.max_unavailable in (0, "0%"):
                yield (
                    "spec.rollout.strategy.rollingUpdate",
                    "cannot have both maxSurge and maxUnavailable at 0",
                )
        case MachineHealthCheck():
            if 0 < (obj.spec.checks.node_startup_timeout_seconds or 0) < _SHORTEST_STARTUP_TIMEOUT:
                yield (
                    "spec.checks.nodeStartupTimeoutSeconds",
                    f"must be 0, or at least {_SHORTEST_STARTUP_TIMEOUT}",
                )
        case Cluster():
            network = obj.spec.cluster_network
            for name, ranges in (("pods", network.pods), ("services", network.services)):
                for index, block in enumerate(ranges.cidr_blocks):
                    yield from _refusal(
                        f"spec.clusterNetwork.{name}.cidrBlocks[{index}]", _read_cidr, block, "is no CIDR: "
                    )
            before, after = old.spec.to_dict() if isinstance(old, Cluster) else {}, obj.spec.to_dict()
            for name in ("infrastructureRef", "controlPlaneRef", "topology"):
                if name in before and name not in after:
                    yield f"spec.{name}", "cannot be removed"


def _read_cidr(block: str) -> None:
    if not block.partition("/")[2].isdecimal():
        raise ValueError(f"{block!r} needs a prefix length, as in 10.0.0.0/16")
    ipaddress.ip_network(block, strict=False)
