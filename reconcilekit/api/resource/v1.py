"""The kinds of resource.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from reconcilekit.api.deferred import DeferredModule
from reconcilekit.model import Condition, Model, ObjectMeta, Quantity, Resource, field, model, resource

if TYPE_CHECKING:
    import reconcilekit.api.core.v1 as core_v1
else:
    core_v1 = DeferredModule("reconcilekit.api.core.v1")

__all__ = [
    "AllocatedDeviceStatus",
    "AllocationResult",
    "CELDeviceSelector",
    "CapacityRequestPolicy",
    "CapacityRequestPolicyRange",
    "CapacityRequirements",
    "Counter",
    "CounterSet",
    "Device",
    "DeviceAllocationConfiguration",
    "DeviceAllocationResult",
    "DeviceAttribute",
    "DeviceCapacity",
    "DeviceClaim",
    "DeviceClaimConfiguration",
    "DeviceClass",
    "DeviceClassConfiguration",
    "DeviceClassSpec",
    "DeviceConstraint",
    "DeviceCounterConsumption",
    "DeviceRequest",
    "DeviceRequestAllocationResult",
    "DeviceSelector",
    "DeviceSubRequest",
    "DeviceTaint",
    "DeviceToleration",
    "ExactDeviceRequest",
    "NetworkDeviceData",
    "NodeAllocatableResourceMapping",
    "OpaqueDeviceConfiguration",
    "ResourceClaim",
    "ResourceClaimConsumerReference",
    "ResourceClaimSpec",
    "ResourceClaimStatus",
    "ResourceClaimTemplate",
    "ResourceClaimTemplateSpec",
    "ResourcePool",
    "ResourceSlice",
    "ResourceSliceSpec",
]


@model
class NetworkDeviceData(Model):
    hardware_address: str | None = None
    interface_name: str | None = None
    ips: list[str] = field(factory=list)


@model
class AllocatedDeviceStatus(Model):
    conditions: list[Condition] = field(factory=list, list_map_keys=["type"])
    data: dict[str, Any] = field(factory=dict)
    device: str = field(default="", required=True)
    driver: str = field(default="", required=True)
    network_data: NetworkDeviceData | None = None
    pool: str = field(default="", required=True)
    share_id: str | None = field(default=None, name="shareID")


@model
class OpaqueDeviceConfiguration(Model):
    driver: str
    parameters: dict[str, Any] = field(factory=dict, required=True)


@model
class DeviceAllocationConfiguration(Model):
    opaque: OpaqueDeviceConfiguration | None = None
    requests: list[str] = field(factory=list)
    source: str


@model
class DeviceToleration(Model):
    effect: str | None = None
    key: str | None = None
    operator: str = "Equal"
    toleration_seconds: int | None = None
    value: str | None = None


@model
class DeviceRequestAllocationResult(Model):
    admin_access: bool | None = None
    binding_conditions: list[str] = field(factory=list)
    binding_failure_conditions: list[str] = field(factory=list)
    consumed_capacity: dict[str, Quantity] = field(factory=dict)
    device: str
    driver: str
    pool: str
    request: str
    share_id: str | None = field(default=None, name="shareID")
    tolerations: list[DeviceToleration] = field(factory=list)


@model
class DeviceAllocationResult(Model):
    config: list[DeviceAllocationConfiguration] = field(factory=list)
    results: list[DeviceRequestAllocationResult] = field(factory=list)


@model
class AllocationResult(Model):
    allocation_timestamp: datetime | None = None
    devices: DeviceAllocationResult = field(factory=DeviceAllocationResult)
    node_selector: core_v1.NodeSelector | None = None


@model
class CELDeviceSelector(Model):
    expression: str


@model
class CapacityRequestPolicyRange(Model):
    max: Quantity | None = None
    min: Quantity
    step: Quantity | None = None


@model
class CapacityRequestPolicy(Model):
    default: Quantity | None = None
    valid_range: CapacityRequestPolicyRange | None = None
    valid_values: list[Quantity] = field(factory=list)


@model
class CapacityRequirements(Model):
    requests: dict[str, Quantity] = field(factory=dict)


@model
class Counter(Model):
    value: Quantity


@model
class CounterSet(Model):
    counters: dict[str, Counter] = field(factory=dict, required=True)
    name: str


@model
class DeviceAttribute(Model):
    bool_: bool | None = None
    bools: list[bool] = field(factory=list)
    int_: int | None = None
    ints: list[int] = field(factory=list)
    string: str | None = None
    strings: list[str] = field(factory=list)
    version: str | None = None
    versions: list[str] = field(factory=list)


@model
class DeviceCapacity(Model):
    request_policy: CapacityRequestPolicy | None = None
    value: Quantity


@model
class DeviceCounterConsumption(Model):
    counter_set: str
    counters: dict[str, Counter] = field(factory=dict, required=True)


@model
class NodeAllocatableResourceMapping(Model):
    allocation_multiplier: Quantity | None = None
    capacity_key: str | None = None


@model
class DeviceTaint(Model):
    effect: str
    key: str
    time_added: datetime | None = None
    value: str | None = None


@model
class Device(Model):
    all_nodes: bool | None = None
    allow_multiple_allocations: bool | None = None
    attributes: dict[str, DeviceAttribute] = field(factory=dict)
    binding_conditions: list[str] = field(factory=list)
    binding_failure_conditions: list[str] = field(factory=list)
    binds_to_node: bool | None = None
    capacity: dict[str, DeviceCapacity] = field(factory=dict)
    consumes_counters: list[DeviceCounterConsumption] = field(factory=list)
    name: str
    node_allocatable_resource_mappings: dict[str, NodeAllocatableResourceMapping] = field(factory=dict)
    node_name: str | None = None
    node_selector: core_v1.NodeSelector | None = None
    taints: list[DeviceTaint] = field(factory=list)


@model
class DeviceClaimConfiguration(Model):
    opaque: OpaqueDeviceConfiguration | None = None
    requests: list[str] = field(factory=list)


@model
class DeviceConstraint(Model):
    distinct_attribute: str | None = None
    match_attribute: str | None = None
    requests: list[str] = field(factory=list)


@model
class DeviceSelector(Model):
    cel: CELDeviceSelector | None = None


@model
class ExactDeviceRequest(Model):
    admin_access: bool | None = None
    allocation_mode: str | None = None
    capacity: CapacityRequirements | None = None
    count: int | None = None
    device_class_name: str
    selectors: list[DeviceSelector] = field(factory=list)
    tolerations: list[DeviceToleration] = field(factory=list)


@model
class DeviceSubRequest(Model):
    allocation_mode: str | None = None
    capacity: CapacityRequirements | None = None
    count: int | None = None
    device_class_name: str
    name: str
    selectors: list[DeviceSelector] = field(factory=list)
    tolerations: list[DeviceToleration] = field(factory=list)


@model
class DeviceRequest(Model):
    exactly: ExactDeviceRequest | None = None
    first_available: list[DeviceSubRequest] = field(factory=list)
    name: str


@model
class DeviceClaim(Model):
    config: list[DeviceClaimConfiguration] = field(factory=list)
    constraints: list[DeviceConstraint] = field(factory=list)
    requests: list[DeviceRequest] = field(factory=list)


@model
class DeviceClassConfiguration(Model):
    opaque: OpaqueDeviceConfiguration | None = None


@model
class DeviceClassSpec(Model):
    config: list[DeviceClassConfiguration] = field(factory=list)
    extended_resource_name: str | None = None
    selectors: list[DeviceSelector] = field(factory=list)


@resource("resource.k8s.io/v1", plural="deviceclasses", namespaced=False)
class DeviceClass(Resource):
    spec: DeviceClassSpec = field(factory=DeviceClassSpec, required=True)


@model
class ResourceClaimSpec(Model):
    devices: DeviceClaim = field(factory=DeviceClaim)


@model
class ResourceClaimConsumerReference(Model):
    api_group: str | None = None
    name: str
    resource: str
    uid: str


@model
class ResourceClaimStatus(Model):
    allocation: AllocationResult | None = None
    devices: list[AllocatedDeviceStatus] = field(
        factory=list,
        list_map_keys=["driver", "device", "pool", "shareID"],
    )
    reserved_for: list[ResourceClaimConsumerReference] = field(factory=list, list_map_keys=["uid"])


@resource("resource.k8s.io/v1", plural="resourceclaims")
class ResourceClaim(Resource):
    spec: ResourceClaimSpec = field(factory=ResourceClaimSpec, required=True)
    status: ResourceClaimStatus = field(factory=ResourceClaimStatus)


@model
class ResourceClaimTemplateSpec(Model):
    metadata: ObjectMeta = field(factory=ObjectMeta)
    spec: ResourceClaimSpec = field(factory=ResourceClaimSpec, required=True)


@resource("resource.k8s.io/v1", plural="resourceclaimtemplates")
class ResourceClaimTemplate(Resource):
    spec: ResourceClaimTemplateSpec = field(factory=ResourceClaimTemplateSpec, required=True)


@model
class ResourcePool(Model):
    generation: int
    name: str
    resource_slice_count: int


@model
class ResourceSliceSpec(Model):
    all_nodes: bool | None = None
    devices: list[Device] = field(factory=list)
    driver: str
    node_name: str | None = None
    node_selector: core_v1.NodeSelector | None = None
    per_device_node_selection: bool | None = None
    pool: ResourcePool = field(factory=ResourcePool, required=True)
    shared_counters: list[CounterSet] = field(factory=list)


@resource("resource.k8s.io/v1", plural="resourceslices", namespaced=False)
class ResourceSlice(Resource):
    spec: ResourceSliceSpec = field(factory=ResourceSliceSpec, required=True)
