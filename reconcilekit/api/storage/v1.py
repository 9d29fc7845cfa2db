"""The kinds of storage.k8s.io/v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from reconcilekit.api.deferred import DeferredModule
from reconcilekit.model import LabelSelector, Model, Quantity, Resource, field, model, resource

if TYPE_CHECKING:
    import reconcilekit.api.core.v1 as core_v1
else:
    core_v1 = DeferredModule("reconcilekit.api.core.v1")

__all__ = [
    "CSIDriver",
    "CSIDriverSpec",
    "CSINode",
    "CSINodeDriver",
    "CSINodeSpec",
    "CSIStorageCapacity",
    "StorageClass",
    "TokenRequest",
    "VolumeAttachment",
    "VolumeAttachmentSource",
    "VolumeAttachmentSpec",
    "VolumeAttachmentStatus",
    "VolumeAttributesClass",
    "VolumeError",
    "VolumeNodeResources",
]


@model
class TokenRequest(Model):
    audience: str
    expiration_seconds: int | None = None


@model
class CSIDriverSpec(Model):
    attach_required: bool | None = None
    fs_group_policy: str | None = None
    node_allocatable_update_period_seconds: int | None = None
    pod_info_on_mount: bool | None = None
    prevent_pod_scheduling_if_missing: bool | None = None
    requires_republish: bool | None = None
    se_linux_mount: bool | None = None
    service_account_token_in_secrets: bool | None = None
    storage_capacity: bool | None = None
    token_requests: list[TokenRequest] = field(factory=list)
    volume_lifecycle_modes: list[str] = field(factory=list, list_type="set")


@resource("storage.k8s.io/v1", plural="csidrivers", namespaced=False)
class CSIDriver(Resource):
    spec: CSIDriverSpec = field(factory=CSIDriverSpec, required=True)


@model
class VolumeNodeResources(Model):
    count: int | None = None


@model
class CSINodeDriver(Model):
    allocatable: VolumeNodeResources | None = None
    name: str
    node_id: str = field(name="nodeID")
    topology_keys: list[str] = field(factory=list)


@model
class CSINodeSpec(Model):
    drivers: list[CSINodeDriver] = field(factory=list, required=True, list_map_keys=["name"])


@resource("storage.k8s.io/v1", plural="csinodes", namespaced=False)
class CSINode(Resource):
    spec: CSINodeSpec = field(factory=CSINodeSpec, required=True)


@resource("storage.k8s.io/v1", plural="csistoragecapacities")
class CSIStorageCapacity(Resource):
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None
    node_topology: LabelSelector | None = None
    storage_class_name: str


@resource("storage.k8s.io/v1", plural="storageclasses", namespaced=False)
class StorageClass(Resource):
    allow_volume_expansion: bool | None = None
    allowed_topologies: list[core_v1.TopologySelectorTerm] = field(factory=list)
    mount_options: list[str] = field(factory=list)
    parameters: dict[str, str] = field(factory=dict)
    provisioner: str
    reclaim_policy: str | None = None
    volume_binding_mode: str | None = None


@model
class VolumeAttachmentSource(Model):
    inline_volume_spec: core_v1.PersistentVolumeSpec | None = None
    persistent_volume_name: str | None = None


@model
class VolumeAttachmentSpec(Model):
    attacher: str
    node_name: str
    source: VolumeAttachmentSource = field(factory=VolumeAttachmentSource, required=True)


@model
class VolumeError(Model):
    error_code: int | None = None
    message: str | None = None
    time: datetime | None = None


@model
class VolumeAttachmentStatus(Model):
    attach_error: VolumeError | None = None
    attached: bool = field(default=False, required=True)
    attachment_metadata: dict[str, str] = field(factory=dict)
    detach_error: VolumeError | None = None


@resource("storage.k8s.io/v1", plural="volumeattachments", namespaced=False)
class VolumeAttachment(Resource):
    spec: VolumeAttachmentSpec = field(factory=VolumeAttachmentSpec, required=True)
    status: VolumeAttachmentStatus = field(factory=VolumeAttachmentStatus)


@resource("storage.k8s.io/v1", plural="volumeattributesclasses", namespaced=False)
class VolumeAttributesClass(Resource):
    driver_name: str
    parameters: dict[str, str] = field(factory=dict)
