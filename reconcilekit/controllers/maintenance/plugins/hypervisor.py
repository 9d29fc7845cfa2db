"""Plugins for the Hypervisor that has the Node's name. It is read live, so its CRD matters only when they run."""

import attrs

from reconcilekit.controllers.maintenance.api import Hypervisor
from reconcilekit.controllers.maintenance.plugin import CheckResult, Parameters
from reconcilekit.controllers.maintenance.plugins.node import HasCondition


@attrs.frozen
class CheckHypervisor:
    evicted: bool | None = None
    lib_virt_version: str | None = None
    hypervisor_version: str | None = None
    hypervisor_id: str | None = None
    service_id: str | None = None
    internal_ip: str | None = None
    spec_hash: str | None = None

    async def check(self, p: Parameters) -> CheckResult:
        status = (await _hypervisor(p)).status
        return CheckResult(all(getattr(status, name) == value for name, value in _given(self).items()))


@attrs.frozen
class HypervisorCondition(HasCondition):
    async def check(self, p: Parameters) -> CheckResult:
        return self._find((await _hypervisor(p)).status.conditions)


@attrs.frozen
class AlterHypervisor:
    version: str | None = None
    maintenance: str | None = None
    maintenance_reason: str | None = None
    reboot: bool | None = None
    evacuate_on_reboot: bool | None = None
    lifecycle_enabled: bool | None = None
    skip_tests: bool | None = None
    high_availability: bool | None = None
    create_cert_manager_certificate: bool | None = None
    install_certificate: bool | None = None

    async def trigger(self, p: Parameters) -> None:
        hypervisor = await _hypervisor(p)
        for name, value in _given(self).items():
            setattr(hypervisor.spec, name, None if value == "" else value)
        await p.client.patch(hypervisor)


async def _hypervisor(p: Parameters) -> Hypervisor:
    return await p.api_reader.get(Hypervisor, p.node.metadata.name)


def _given(plugin: CheckHypervisor | AlterHypervisor) -> dict[str, str | bool]:
    return attrs.asdict(plugin, filter=lambda _, value: value is not None)
