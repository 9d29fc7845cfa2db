"""The part of the OpenStack hypervisor operator's kind that the hypervisor plugins use."""

from reconcilekit import Condition, Model, Resource, field, model, resource


@model
class HypervisorSpec(Model):
    """What `alterHypervisor` can set."""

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


@model
class HypervisorStatus(Model):
    """What `checkHypervisor` and `hypervisorCondition` look at."""

    evicted: bool = False
    lib_virt_version: str = ""
    hypervisor_version: str = ""
    hypervisor_id: str = ""
    service_id: str = ""
    internal_ip: str = ""
    spec_hash: str = ""
    conditions: list[Condition] = field(factory=list)


@resource("kvm.cloud.sap/v1", namespaced=False)
class Hypervisor(Resource):
    """The hypervisor on the Node of the same name."""

    spec: HypervisorSpec = field(factory=HypervisorSpec)
    status: HypervisorStatus = field(factory=HypervisorStatus)
