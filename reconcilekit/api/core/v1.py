"""The kinds of v1. Generated from the API server's OpenAPI: do not edit."""

from __future__ import annotations

from datetime import datetime

from reconcilekit.model import (
    Condition,
    LabelSelector,
    MicroTime,
    Model,
    ObjectMeta,
    Quantity,
    Resource,
    field,
    model,
    resource,
)

__all__ = [
    "AWSElasticBlockStoreVolumeSource",
    "Affinity",
    "AppArmorProfile",
    "AttachedVolume",
    "AzureDiskVolumeSource",
    "AzureFilePersistentVolumeSource",
    "AzureFileVolumeSource",
    "Binding",
    "CSIPersistentVolumeSource",
    "CSIVolumeSource",
    "Capabilities",
    "CephFSPersistentVolumeSource",
    "CephFSVolumeSource",
    "CinderPersistentVolumeSource",
    "CinderVolumeSource",
    "ClientIPConfig",
    "ClusterTrustBundleProjection",
    "ComponentCondition",
    "ComponentStatus",
    "ConfigMap",
    "ConfigMapEnvSource",
    "ConfigMapKeySelector",
    "ConfigMapNodeConfigSource",
    "ConfigMapProjection",
    "ConfigMapVolumeSource",
    "Container",
    "ContainerExtendedResourceRequest",
    "ContainerImage",
    "ContainerPort",
    "ContainerResizePolicy",
    "ContainerRestartRule",
    "ContainerRestartRuleOnExitCodes",
    "ContainerState",
    "ContainerStateRunning",
    "ContainerStateTerminated",
    "ContainerStateWaiting",
    "ContainerStatus",
    "ContainerUser",
    "DaemonEndpoint",
    "DownwardAPIProjection",
    "DownwardAPIVolumeFile",
    "DownwardAPIVolumeSource",
    "EmptyDirVolumeSource",
    "EndpointAddress",
    "EndpointPort",
    "EndpointSubset",
    "Endpoints",
    "EnvFromSource",
    "EnvVar",
    "EnvVarSource",
    "EphemeralContainer",
    "EphemeralVolumeSource",
    "Event",
    "EventSeries",
    "EventSource",
    "ExecAction",
    "FCVolumeSource",
    "FileKeySelector",
    "FlexPersistentVolumeSource",
    "FlexVolumeSource",
    "FlockerVolumeSource",
    "GCEPersistentDiskVolumeSource",
    "GRPCAction",
    "GitRepoVolumeSource",
    "GlusterfsPersistentVolumeSource",
    "GlusterfsVolumeSource",
    "HTTPGetAction",
    "HTTPHeader",
    "HostAlias",
    "HostIP",
    "HostPathVolumeSource",
    "ISCSIPersistentVolumeSource",
    "ISCSIVolumeSource",
    "ImageVolumeSource",
    "ImageVolumeStatus",
    "KeyToPath",
    "Lifecycle",
    "LifecycleHandler",
    "LimitRange",
    "LimitRangeItem",
    "LimitRangeSpec",
    "LinuxContainerUser",
    "LoadBalancerIngress",
    "LoadBalancerStatus",
    "LocalObjectReference",
    "LocalVolumeSource",
    "ModifyVolumeStatus",
    "NFSVolumeSource",
    "Namespace",
    "NamespaceCondition",
    "NamespaceSpec",
    "NamespaceStatus",
    "Node",
    "NodeAddress",
    "NodeAffinity",
    "NodeAllocatableResourceClaimStatus",
    "NodeCondition",
    "NodeConfigSource",
    "NodeConfigStatus",
    "NodeDaemonEndpoints",
    "NodeFeatures",
    "NodeRuntimeHandler",
    "NodeRuntimeHandlerFeatures",
    "NodeSelector",
    "NodeSelectorRequirement",
    "NodeSelectorTerm",
    "NodeSpec",
    "NodeStatus",
    "NodeSwapStatus",
    "NodeSystemInfo",
    "ObjectFieldSelector",
    "ObjectReference",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "PersistentVolumeClaimCondition",
    "PersistentVolumeClaimSpec",
    "PersistentVolumeClaimStatus",
    "PersistentVolumeClaimTemplate",
    "PersistentVolumeClaimVolumeSource",
    "PersistentVolumeSpec",
    "PersistentVolumeStatus",
    "PhotonPersistentDiskVolumeSource",
    "Pod",
    "PodAffinity",
    "PodAffinityTerm",
    "PodAntiAffinity",
    "PodCertificateProjection",
    "PodCondition",
    "PodDNSConfig",
    "PodDNSConfigOption",
    "PodExtendedResourceClaimStatus",
    "PodIP",
    "PodOS",
    "PodReadinessGate",
    "PodResourceClaim",
    "PodResourceClaimStatus",
    "PodSchedulingGate",
    "PodSchedulingGroup",
    "PodSecurityContext",
    "PodSpec",
    "PodStatus",
    "PodTemplate",
    "PodTemplateSpec",
    "PortStatus",
    "PortworxVolumeSource",
    "PreferredSchedulingTerm",
    "Probe",
    "ProjectedVolumeSource",
    "QuobyteVolumeSource",
    "RBDPersistentVolumeSource",
    "RBDVolumeSource",
    "ReplicationController",
    "ReplicationControllerCondition",
    "ReplicationControllerSpec",
    "ReplicationControllerStatus",
    "ResourceClaim",
    "ResourceFieldSelector",
    "ResourceHealth",
    "ResourceQuota",
    "ResourceQuotaSpec",
    "ResourceQuotaStatus",
    "ResourceRequirements",
    "ResourceStatus",
    "SELinuxOptions",
    "ScaleIOPersistentVolumeSource",
    "ScaleIOVolumeSource",
    "ScopeSelector",
    "ScopedResourceSelectorRequirement",
    "SeccompProfile",
    "Secret",
    "SecretEnvSource",
    "SecretKeySelector",
    "SecretProjection",
    "SecretReference",
    "SecretVolumeSource",
    "SecurityContext",
    "Service",
    "ServiceAccount",
    "ServiceAccountTokenProjection",
    "ServicePort",
    "ServiceSpec",
    "ServiceStatus",
    "SessionAffinityConfig",
    "SleepAction",
    "StorageOSPersistentVolumeSource",
    "StorageOSVolumeSource",
    "Sysctl",
    "TCPSocketAction",
    "Taint",
    "Toleration",
    "TopologySelectorLabelRequirement",
    "TopologySelectorTerm",
    "TopologySpreadConstraint",
    "TypedLocalObjectReference",
    "TypedObjectReference",
    "Volume",
    "VolumeDevice",
    "VolumeMount",
    "VolumeMountStatus",
    "VolumeNodeAffinity",
    "VolumeProjection",
    "VolumeResourceRequirements",
    "VolumeStatus",
    "VsphereVirtualDiskVolumeSource",
    "WeightedPodAffinityTerm",
    "WindowsSecurityContextOptions",
]


@model
class AWSElasticBlockStoreVolumeSource(Model):
    fs_type: str | None = None
    partition: int | None = None
    read_only: bool | None = None
    volume_id: str = field(name="volumeID")


@model
class NodeSelectorRequirement(Model):
    key: str
    operator: str
    values: list[str] = field(factory=list)


@model
class NodeSelectorTerm(Model):
    match_expressions: list[NodeSelectorRequirement] = field(factory=list)
    match_fields: list[NodeSelectorRequirement] = field(factory=list)


@model
class PreferredSchedulingTerm(Model):
    preference: NodeSelectorTerm = field(factory=NodeSelectorTerm, required=True)
    weight: int


@model
class NodeSelector(Model):
    node_selector_terms: list[NodeSelectorTerm] = field(factory=list, required=True)


@model
class NodeAffinity(Model):
    preferred_during_scheduling_ignored_during_execution: list[PreferredSchedulingTerm] = field(factory=list)
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


@model
class PodAffinityTerm(Model):
    label_selector: LabelSelector | None = None
    match_label_keys: list[str] = field(factory=list)
    mismatch_label_keys: list[str] = field(factory=list)
    namespace_selector: LabelSelector | None = None
    namespaces: list[str] = field(factory=list)
    topology_key: str


@model
class WeightedPodAffinityTerm(Model):
    pod_affinity_term: PodAffinityTerm = field(factory=PodAffinityTerm, required=True)
    weight: int


@model
class PodAffinity(Model):
    preferred_during_scheduling_ignored_during_execution: list[WeightedPodAffinityTerm] = field(factory=list)
    required_during_scheduling_ignored_during_execution: list[PodAffinityTerm] = field(factory=list)


@model
class PodAntiAffinity(Model):
    preferred_during_scheduling_ignored_during_execution: list[WeightedPodAffinityTerm] = field(factory=list)
    required_during_scheduling_ignored_during_execution: list[PodAffinityTerm] = field(factory=list)


@model
class Affinity(Model):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAntiAffinity | None = None


@model
class AppArmorProfile(Model):
    localhost_profile: str | None = None
    type: str


@model
class AttachedVolume(Model):
    device_path: str
    name: str


@model
class AzureDiskVolumeSource(Model):
    caching_mode: str = "ReadWrite"
    disk_name: str
    disk_uri: str = field(name="diskURI")
    fs_type: str = "ext4"
    kind: str = "Shared"
    read_only: bool = False


@model
class AzureFilePersistentVolumeSource(Model):
    read_only: bool | None = None
    secret_name: str
    secret_namespace: str | None = None
    share_name: str


@model
class AzureFileVolumeSource(Model):
    read_only: bool | None = None
    secret_name: str
    share_name: str


@model
class ObjectReference(Model):
    api_version: str | None = None
    field_path: str | None = None
    kind: str | None = None
    name: str | None = None
    namespace: str | None = None
    resource_version: str | None = None
    uid: str | None = None


@resource("v1", plural="bindings")
class Binding(Resource):
    target: ObjectReference = field(factory=ObjectReference, required=True)


@model
class SecretReference(Model):
    name: str | None = None
    namespace: str | None = None


@model
class CSIPersistentVolumeSource(Model):
    controller_expand_secret_ref: SecretReference | None = None
    controller_publish_secret_ref: SecretReference | None = None
    driver: str
    fs_type: str | None = None
    node_expand_secret_ref: SecretReference | None = None
    node_publish_secret_ref: SecretReference | None = None
    node_stage_secret_ref: SecretReference | None = None
    read_only: bool | None = None
    volume_attributes: dict[str, str] = field(factory=dict)
    volume_handle: str


@model
class LocalObjectReference(Model):
    name: str = ""


@model
class CSIVolumeSource(Model):
    driver: str
    fs_type: str | None = None
    node_publish_secret_ref: LocalObjectReference | None = None
    read_only: bool | None = None
    volume_attributes: dict[str, str] = field(factory=dict)


@model
class Capabilities(Model):
    add: list[str] = field(factory=list)
    drop: list[str] = field(factory=list)


@model
class CephFSPersistentVolumeSource(Model):
    monitors: list[str] = field(factory=list, required=True)
    path: str | None = None
    read_only: bool | None = None
    secret_file: str | None = None
    secret_ref: SecretReference | None = None
    user: str | None = None


@model
class CephFSVolumeSource(Model):
    monitors: list[str] = field(factory=list, required=True)
    path: str | None = None
    read_only: bool | None = None
    secret_file: str | None = None
    secret_ref: LocalObjectReference | None = None
    user: str | None = None


@model
class CinderPersistentVolumeSource(Model):
    fs_type: str | None = None
    read_only: bool | None = None
    secret_ref: SecretReference | None = None
    volume_id: str = field(name="volumeID")


@model
class CinderVolumeSource(Model):
    fs_type: str | None = None
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None
    volume_id: str = field(name="volumeID")


@model
class ClientIPConfig(Model):
    timeout_seconds: int | None = None


@model
class ClusterTrustBundleProjection(Model):
    label_selector: LabelSelector | None = None
    name: str | None = None
    optional: bool | None = None
    path: str
    signer_name: str | None = None


@model
class ComponentCondition(Model):
    error: str | None = None
    message: str | None = None
    status: str
    type: str


@resource("v1", plural="componentstatuses", namespaced=False)
class ComponentStatus(Resource):
    conditions: list[ComponentCondition] = field(factory=list, list_map_keys=["type"])


@resource("v1", plural="configmaps")
class ConfigMap(Resource):
    binary_data: dict[str, bytes] = field(factory=dict)
    data: dict[str, str] = field(factory=dict)
    immutable: bool | None = None


@model
class ConfigMapEnvSource(Model):
    name: str = ""
    optional: bool | None = None


@model
class ConfigMapKeySelector(Model):
    key: str
    name: str = ""
    optional: bool | None = None


@model
class ConfigMapNodeConfigSource(Model):
    kubelet_config_key: str
    name: str
    namespace: str
    resource_version: str | None = None
    uid: str | None = None


@model
class KeyToPath(Model):
    key: str
    mode: int | None = None
    path: str


@model
class ConfigMapProjection(Model):
    items: list[KeyToPath] = field(factory=list)
    name: str = ""
    optional: bool | None = None


@model
class ConfigMapVolumeSource(Model):
    default_mode: int | None = None
    items: list[KeyToPath] = field(factory=list)
    name: str = ""
    optional: bool | None = None


@model
class ObjectFieldSelector(Model):
    api_version: str | None = None
    field_path: str


@model
class FileKeySelector(Model):
    key: str
    optional: bool = False
    path: str
    volume_name: str


@model
class ResourceFieldSelector(Model):
    container_name: str | None = None
    divisor: Quantity | None = None
    resource: str


@model
class SecretKeySelector(Model):
    key: str
    name: str = ""
    optional: bool | None = None


@model
class EnvVarSource(Model):
    config_map_key_ref: ConfigMapKeySelector | None = None
    field_ref: ObjectFieldSelector | None = None
    file_key_ref: FileKeySelector | None = None
    resource_field_ref: ResourceFieldSelector | None = None
    secret_key_ref: SecretKeySelector | None = None


@model
class EnvVar(Model):
    name: str
    value: str | None = None
    value_from: EnvVarSource | None = None


@model
class SecretEnvSource(Model):
    name: str = ""
    optional: bool | None = None


@model
class EnvFromSource(Model):
    config_map_ref: ConfigMapEnvSource | None = None
    prefix: str | None = None
    secret_ref: SecretEnvSource | None = None


@model
class ExecAction(Model):
    command: list[str] = field(factory=list)


@model
class HTTPHeader(Model):
    name: str
    value: str


@model
class HTTPGetAction(Model):
    host: str | None = None
    http_headers: list[HTTPHeader] = field(factory=list)
    path: str | None = None
    port: int | str
    scheme: str | None = None


@model
class SleepAction(Model):
    seconds: int


@model
class TCPSocketAction(Model):
    host: str | None = None
    port: int | str


@model
class LifecycleHandler(Model):
    exec: ExecAction | None = None
    http_get: HTTPGetAction | None = None
    sleep: SleepAction | None = None
    tcp_socket: TCPSocketAction | None = None


@model
class Lifecycle(Model):
    post_start: LifecycleHandler | None = None
    pre_stop: LifecycleHandler | None = None
    stop_signal: str | None = None


@model
class GRPCAction(Model):
    port: int
    service: str = ""


@model
class Probe(Model):
    exec: ExecAction | None = None
    failure_threshold: int | None = None
    grpc: GRPCAction | None = None
    http_get: HTTPGetAction | None = None
    initial_delay_seconds: int | None = None
    period_seconds: int | None = None
    success_threshold: int | None = None
    tcp_socket: TCPSocketAction | None = None
    termination_grace_period_seconds: int | None = None
    timeout_seconds: int | None = None


@model
class ContainerPort(Model):
    container_port: int
    host_ip: str | None = field(default=None, name="hostIP")
    host_port: int | None = None
    name: str | None = None
    protocol: str = "TCP"


@model
class ContainerResizePolicy(Model):
    resource_name: str
    restart_policy: str


@model
class ResourceClaim(Model):
    name: str
    request: str | None = None


@model
class ResourceRequirements(Model):
    claims: list[ResourceClaim] = field(factory=list, list_map_keys=["name"])
    limits: dict[str, Quantity] = field(factory=dict)
    requests: dict[str, Quantity] = field(factory=dict)


@model
class ContainerRestartRuleOnExitCodes(Model):
    operator: str
    values: list[int] = field(factory=list, list_type="set")


@model
class ContainerRestartRule(Model):
    action: str
    exit_codes: ContainerRestartRuleOnExitCodes | None = None


@model
class SELinuxOptions(Model):
    level: str | None = None
    role: str | None = None
    type: str | None = None
    user: str | None = None


@model
class SeccompProfile(Model):
    localhost_profile: str | None = None
    type: str


@model
class WindowsSecurityContextOptions(Model):
    gmsa_credential_spec: str | None = None
    gmsa_credential_spec_name: str | None = None
    host_process: bool | None = None
    run_as_user_name: str | None = None


@model
class SecurityContext(Model):
    allow_privilege_escalation: bool | None = None
    app_armor_profile: AppArmorProfile | None = None
    capabilities: Capabilities | None = None
    privileged: bool | None = None
    proc_mount: str | None = None
    read_only_root_filesystem: bool | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    se_linux_options: SELinuxOptions | None = None
    seccomp_profile: SeccompProfile | None = None
    windows_options: WindowsSecurityContextOptions | None = None


@model
class VolumeDevice(Model):
    device_path: str
    name: str


@model
class VolumeMount(Model):
    mount_path: str
    mount_propagation: str | None = None
    name: str
    read_only: bool | None = None
    recursive_read_only: str | None = None
    sub_path: str | None = None
    sub_path_expr: str | None = None


@model
class Container(Model):
    args: list[str] = field(factory=list)
    command: list[str] = field(factory=list)
    env: list[EnvVar] = field(factory=list, list_map_keys=["name"])
    env_from: list[EnvFromSource] = field(factory=list)
    image: str | None = None
    image_pull_policy: str | None = None
    lifecycle: Lifecycle | None = None
    liveness_probe: Probe | None = None
    name: str
    ports: list[ContainerPort] = field(factory=list, list_map_keys=["containerPort", "protocol"])
    readiness_probe: Probe | None = None
    resize_policy: list[ContainerResizePolicy] = field(factory=list)
    resources: ResourceRequirements = field(factory=ResourceRequirements)
    restart_policy: str | None = None
    restart_policy_rules: list[ContainerRestartRule] = field(factory=list)
    security_context: SecurityContext | None = None
    startup_probe: Probe | None = None
    stdin: bool | None = None
    stdin_once: bool | None = None
    termination_message_path: str | None = None
    termination_message_policy: str | None = None
    tty: bool | None = None
    volume_devices: list[VolumeDevice] = field(factory=list, list_map_keys=["devicePath"])
    volume_mounts: list[VolumeMount] = field(factory=list, list_map_keys=["mountPath"])
    working_dir: str | None = None


@model
class ContainerExtendedResourceRequest(Model):
    container_name: str
    request_name: str
    resource_name: str


@model
class ContainerImage(Model):
    names: list[str] = field(factory=list)
    size_bytes: int | None = None


@model
class ContainerStateRunning(Model):
    started_at: datetime | None = None


@model
class ContainerStateTerminated(Model):
    container_id: str | None = field(default=None, name="containerID")
    exit_code: int
    finished_at: datetime | None = None
    message: str | None = None
    reason: str | None = None
    signal: int | None = None
    started_at: datetime | None = None


@model
class ContainerStateWaiting(Model):
    message: str | None = None
    reason: str | None = None


@model
class ContainerState(Model):
    running: ContainerStateRunning | None = None
    terminated: ContainerStateTerminated | None = None
    waiting: ContainerStateWaiting | None = None


@model
class ResourceHealth(Model):
    health: str | None = None
    message: str | None = None
    resource_id: str = field(name="resourceID")


@model
class ResourceStatus(Model):
    name: str = field(default="", required=True)
    resources: list[ResourceHealth] = field(factory=list, list_map_keys=["resourceID"])


@model
class LinuxContainerUser(Model):
    gid: int
    supplemental_groups: list[int] = field(factory=list)
    uid: int


@model
class ContainerUser(Model):
    linux: LinuxContainerUser | None = None


@model
class ImageVolumeStatus(Model):
    image_ref: str


@model
class VolumeStatus(Model):
    image: ImageVolumeStatus | None = None


@model
class VolumeMountStatus(Model):
    mount_path: str = field(default="", required=True)
    name: str = field(default="", required=True)
    read_only: bool | None = None
    recursive_read_only: str | None = None
    volume_status: VolumeStatus | None = None


@model
class ContainerStatus(Model):
    allocated_resources: dict[str, Quantity] = field(factory=dict)
    allocated_resources_status: list[ResourceStatus] = field(factory=list, list_map_keys=["name"])
    container_id: str | None = field(default=None, name="containerID")
    image: str = field(default="", required=True)
    image_id: str = field(default="", required=True, name="imageID")
    last_state: ContainerState = field(factory=ContainerState)
    name: str = field(default="", required=True)
    ready: bool = field(default=False, required=True)
    resources: ResourceRequirements | None = None
    restart_count: int = field(default=0, required=True)
    started: bool | None = None
    state: ContainerState = field(factory=ContainerState)
    stop_signal: str | None = None
    user: ContainerUser | None = None
    volume_mounts: list[VolumeMountStatus] = field(factory=list, list_map_keys=["mountPath"])


@model
class DaemonEndpoint(Model):
    port: int = field(name="Port")


@model
class DownwardAPIVolumeFile(Model):
    field_ref: ObjectFieldSelector | None = None
    mode: int | None = None
    path: str
    resource_field_ref: ResourceFieldSelector | None = None


@model
class DownwardAPIProjection(Model):
    items: list[DownwardAPIVolumeFile] = field(factory=list)


@model
class DownwardAPIVolumeSource(Model):
    default_mode: int | None = None
    items: list[DownwardAPIVolumeFile] = field(factory=list)


@model
class EmptyDirVolumeSource(Model):
    medium: str | None = None
    size_limit: Quantity | None = None


@model
class EndpointAddress(Model):
    hostname: str | None = None
    ip: str
    node_name: str | None = None
    target_ref: ObjectReference | None = None


@model
class EndpointPort(Model):
    app_protocol: str | None = None
    name: str | None = None
    port: int
    protocol: str | None = None


@model
class EndpointSubset(Model):
    addresses: list[EndpointAddress] = field(factory=list)
    not_ready_addresses: list[EndpointAddress] = field(factory=list)
    ports: list[EndpointPort] = field(factory=list)


@resource("v1", plural="endpoints")
class Endpoints(Resource):
    subsets: list[EndpointSubset] = field(factory=list)


@model
class EphemeralContainer(Model):
    args: list[str] = field(factory=list)
    command: list[str] = field(factory=list)
    env: list[EnvVar] = field(factory=list, list_map_keys=["name"])
    env_from: list[EnvFromSource] = field(factory=list)
    image: str | None = None
    image_pull_policy: str | None = None
    lifecycle: Lifecycle | None = None
    liveness_probe: Probe | None = None
    name: str
    ports: list[ContainerPort] = field(factory=list, list_map_keys=["containerPort", "protocol"])
    readiness_probe: Probe | None = None
    resize_policy: list[ContainerResizePolicy] = field(factory=list)
    resources: ResourceRequirements = field(factory=ResourceRequirements)
    restart_policy: str | None = None
    restart_policy_rules: list[ContainerRestartRule] = field(factory=list)
    security_context: SecurityContext | None = None
    startup_probe: Probe | None = None
    stdin: bool | None = None
    stdin_once: bool | None = None
    target_container_name: str | None = None
    termination_message_path: str | None = None
    termination_message_policy: str | None = None
    tty: bool | None = None
    volume_devices: list[VolumeDevice] = field(factory=list, list_map_keys=["devicePath"])
    volume_mounts: list[VolumeMount] = field(factory=list, list_map_keys=["mountPath"])
    working_dir: str | None = None


@model
class TypedLocalObjectReference(Model):
    api_group: str | None = None
    kind: str
    name: str


@model
class TypedObjectReference(Model):
    api_group: str | None = None
    kind: str
    name: str
    namespace: str | None = None


@model
class VolumeResourceRequirements(Model):
    limits: dict[str, Quantity] = field(factory=dict)
    requests: dict[str, Quantity] = field(factory=dict)


@model
class PersistentVolumeClaimSpec(Model):
    access_modes: list[str] = field(factory=list)
    data_source: TypedLocalObjectReference | None = None
    data_source_ref: TypedObjectReference | None = None
    resources: VolumeResourceRequirements = field(factory=VolumeResourceRequirements)
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str | None = None
    volume_name: str | None = None


@model
class PersistentVolumeClaimTemplate(Model):
    metadata: ObjectMeta = field(factory=ObjectMeta)
    spec: PersistentVolumeClaimSpec = field(factory=PersistentVolumeClaimSpec, required=True)


@model
class EphemeralVolumeSource(Model):
    volume_claim_template: PersistentVolumeClaimTemplate | None = None


@model
class EventSeries(Model):
    count: int | None = None
    last_observed_time: MicroTime | None = None


@model
class EventSource(Model):
    component: str | None = None
    host: str | None = None


@resource("v1", plural="events")
class Event(Resource):
    metadata: ObjectMeta = field(factory=ObjectMeta, required=True)
    action: str | None = None
    count: int | None = None
    event_time: MicroTime | None = None
    first_timestamp: datetime | None = None
    involved_object: ObjectReference = field(factory=ObjectReference, required=True)
    last_timestamp: datetime | None = None
    message: str | None = None
    reason: str | None = None
    related: ObjectReference | None = None
    reporting_component: str = ""
    reporting_instance: str = ""
    series: EventSeries | None = None
    source: EventSource = field(factory=EventSource)
    type: str | None = None


@model
class FCVolumeSource(Model):
    fs_type: str | None = None
    lun: int | None = None
    read_only: bool | None = None
    target_wwns: list[str] = field(factory=list, name="targetWWNs")
    wwids: list[str] = field(factory=list)


@model
class FlexPersistentVolumeSource(Model):
    driver: str
    fs_type: str | None = None
    options: dict[str, str] = field(factory=dict)
    read_only: bool | None = None
    secret_ref: SecretReference | None = None


@model
class FlexVolumeSource(Model):
    driver: str
    fs_type: str | None = None
    options: dict[str, str] = field(factory=dict)
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None


@model
class FlockerVolumeSource(Model):
    dataset_name: str | None = None
    dataset_uuid: str | None = field(default=None, name="datasetUUID")


@model
class GCEPersistentDiskVolumeSource(Model):
    fs_type: str | None = None
    partition: int | None = None
    pd_name: str
    read_only: bool | None = None


@model
class GitRepoVolumeSource(Model):
    directory: str | None = None
    repository: str
    revision: str | None = None


@model
class GlusterfsPersistentVolumeSource(Model):
    endpoints: str
    endpoints_namespace: str | None = None
    path: str
    read_only: bool | None = None


@model
class GlusterfsVolumeSource(Model):
    endpoints: str
    path: str
    read_only: bool | None = None


@model
class HostAlias(Model):
    hostnames: list[str] = field(factory=list)
    ip: str


@model
class HostIP(Model):
    ip: str


@model
class HostPathVolumeSource(Model):
    path: str
    type: str | None = None


@model
class ISCSIPersistentVolumeSource(Model):
    chap_auth_discovery: bool | None = None
    chap_auth_session: bool | None = None
    fs_type: str | None = None
    initiator_name: str | None = None
    iqn: str
    iscsi_interface: str = "default"
    lun: int
    portals: list[str] = field(factory=list)
    read_only: bool | None = None
    secret_ref: SecretReference | None = None
    target_portal: str


@model
class ISCSIVolumeSource(Model):
    chap_auth_discovery: bool | None = None
    chap_auth_session: bool | None = None
    fs_type: str | None = None
    initiator_name: str | None = None
    iqn: str
    iscsi_interface: str = "default"
    lun: int
    portals: list[str] = field(factory=list)
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None
    target_portal: str


@model
class ImageVolumeSource(Model):
    pull_policy: str | None = None
    reference: str | None = None


@model
class LimitRangeItem(Model):
    default: dict[str, Quantity] = field(factory=dict)
    default_request: dict[str, Quantity] = field(factory=dict)
    max: dict[str, Quantity] = field(factory=dict)
    max_limit_request_ratio: dict[str, Quantity] = field(factory=dict)
    min: dict[str, Quantity] = field(factory=dict)
    type: str


@model
class LimitRangeSpec(Model):
    limits: list[LimitRangeItem] = field(factory=list, required=True)


@resource("v1", plural="limitranges")
class LimitRange(Resource):
    spec: LimitRangeSpec = field(factory=LimitRangeSpec)


@model
class PortStatus(Model):
    error: str | None = None
    port: int = field(default=0, required=True)
    protocol: str = field(default="", required=True)


@model
class LoadBalancerIngress(Model):
    hostname: str | None = None
    ip: str | None = None
    ip_mode: str | None = None
    ports: list[PortStatus] = field(factory=list)


@model
class LoadBalancerStatus(Model):
    ingress: list[LoadBalancerIngress] = field(factory=list)


@model
class LocalVolumeSource(Model):
    fs_type: str | None = None
    path: str


@model
class ModifyVolumeStatus(Model):
    status: str = field(default="", required=True)
    target_volume_attributes_class_name: str | None = None


@model
class NFSVolumeSource(Model):
    path: str
    read_only: bool | None = None
    server: str


@model
class NamespaceSpec(Model):
    finalizers: list[str] = field(factory=list)


@model
class NamespaceCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class NamespaceStatus(Model):
    conditions: list[NamespaceCondition] = field(factory=list, list_map_keys=["type"])
    phase: str | None = None


@resource("v1", plural="namespaces", namespaced=False)
class Namespace(Resource):
    spec: NamespaceSpec = field(factory=NamespaceSpec)
    status: NamespaceStatus = field(factory=NamespaceStatus)


@model
class NodeConfigSource(Model):
    config_map: ConfigMapNodeConfigSource | None = None


@model
class Taint(Model):
    effect: str
    key: str
    time_added: datetime | None = None
    value: str | None = None


@model
class NodeSpec(Model):
    config_source: NodeConfigSource | None = None
    external_id: str | None = field(default=None, name="externalID")
    pod_cidr: str | None = field(default=None, name="podCIDR")
    pod_cidrs: list[str] = field(factory=list, name="podCIDRs", list_type="set")
    provider_id: str | None = field(default=None, name="providerID")
    taints: list[Taint] = field(factory=list)
    unschedulable: bool | None = None


@model
class NodeAddress(Model):
    address: str
    type: str


@model
class NodeCondition(Model):
    last_heartbeat_time: datetime | None = None
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class NodeConfigStatus(Model):
    active: NodeConfigSource | None = None
    assigned: NodeConfigSource | None = None
    error: str | None = None
    last_known_good: NodeConfigSource | None = None


@model
class NodeDaemonEndpoints(Model):
    kubelet_endpoint: DaemonEndpoint = field(factory=DaemonEndpoint)


@model
class NodeFeatures(Model):
    supplemental_groups_policy: bool | None = None


@model
class NodeSwapStatus(Model):
    capacity: int | None = None


@model
class NodeSystemInfo(Model):
    architecture: str
    boot_id: str = field(name="bootID")
    container_runtime_version: str
    kernel_version: str
    kube_proxy_version: str
    kubelet_version: str
    machine_id: str = field(name="machineID")
    operating_system: str
    os_image: str
    swap: NodeSwapStatus | None = None
    system_uuid: str = field(name="systemUUID")


@model
class NodeRuntimeHandlerFeatures(Model):
    recursive_read_only_mounts: bool | None = None
    user_namespaces: bool | None = None


@model
class NodeRuntimeHandler(Model):
    features: NodeRuntimeHandlerFeatures | None = None
    name: str = ""


@model
class NodeStatus(Model):
    addresses: list[NodeAddress] = field(factory=list, list_map_keys=["type"])
    allocatable: dict[str, Quantity] = field(factory=dict)
    capacity: dict[str, Quantity] = field(factory=dict)
    conditions: list[NodeCondition] = field(factory=list, list_map_keys=["type"])
    config: NodeConfigStatus | None = None
    daemon_endpoints: NodeDaemonEndpoints = field(factory=NodeDaemonEndpoints)
    declared_features: list[str] = field(factory=list)
    features: NodeFeatures | None = None
    images: list[ContainerImage] = field(factory=list)
    node_info: NodeSystemInfo = field(factory=NodeSystemInfo)
    phase: str | None = None
    runtime_handlers: list[NodeRuntimeHandler] = field(factory=list)
    volumes_attached: list[AttachedVolume] = field(factory=list)
    volumes_in_use: list[str] = field(factory=list)


@resource("v1", plural="nodes", namespaced=False)
class Node(Resource):
    spec: NodeSpec = field(factory=NodeSpec)
    status: NodeStatus = field(factory=NodeStatus)


@model
class NodeAllocatableResourceClaimStatus(Model):
    containers: list[str] = field(factory=list, list_type="set")
    resource_claim_name: str = field(default="", required=True)
    resources: dict[str, Quantity] = field(factory=dict, required=True)


@model
class VolumeNodeAffinity(Model):
    required: NodeSelector | None = None


@model
class PhotonPersistentDiskVolumeSource(Model):
    fs_type: str | None = None
    pd_id: str = field(name="pdID")


@model
class PortworxVolumeSource(Model):
    fs_type: str | None = None
    read_only: bool | None = None
    volume_id: str = field(name="volumeID")


@model
class QuobyteVolumeSource(Model):
    group: str | None = None
    read_only: bool | None = None
    registry: str
    tenant: str | None = None
    user: str | None = None
    volume: str


@model
class RBDPersistentVolumeSource(Model):
    fs_type: str | None = None
    image: str
    keyring: str = "/etc/ceph/keyring"
    monitors: list[str] = field(factory=list, required=True)
    pool: str = "rbd"
    read_only: bool | None = None
    secret_ref: SecretReference | None = None
    user: str = "admin"


@model
class ScaleIOPersistentVolumeSource(Model):
    fs_type: str = "xfs"
    gateway: str
    protection_domain: str | None = None
    read_only: bool | None = None
    secret_ref: SecretReference = field(factory=SecretReference, required=True)
    ssl_enabled: bool | None = None
    storage_mode: str = "ThinProvisioned"
    storage_pool: str | None = None
    system: str
    volume_name: str | None = None


@model
class StorageOSPersistentVolumeSource(Model):
    fs_type: str | None = None
    read_only: bool | None = None
    secret_ref: ObjectReference | None = None
    volume_name: str | None = None
    volume_namespace: str | None = None


@model
class VsphereVirtualDiskVolumeSource(Model):
    fs_type: str | None = None
    storage_policy_id: str | None = field(default=None, name="storagePolicyID")
    storage_policy_name: str | None = None
    volume_path: str


@model
class PersistentVolumeSpec(Model):
    access_modes: list[str] = field(factory=list)
    aws_elastic_block_store: AWSElasticBlockStoreVolumeSource | None = None
    azure_disk: AzureDiskVolumeSource | None = None
    azure_file: AzureFilePersistentVolumeSource | None = None
    capacity: dict[str, Quantity] = field(factory=dict)
    cephfs: CephFSPersistentVolumeSource | None = None
    cinder: CinderPersistentVolumeSource | None = None
    claim_ref: ObjectReference | None = None
    csi: CSIPersistentVolumeSource | None = None
    fc: FCVolumeSource | None = None
    flex_volume: FlexPersistentVolumeSource | None = None
    flocker: FlockerVolumeSource | None = None
    gce_persistent_disk: GCEPersistentDiskVolumeSource | None = None
    glusterfs: GlusterfsPersistentVolumeSource | None = None
    host_path: HostPathVolumeSource | None = None
    iscsi: ISCSIPersistentVolumeSource | None = None
    local: LocalVolumeSource | None = None
    mount_options: list[str] = field(factory=list)
    nfs: NFSVolumeSource | None = None
    node_affinity: VolumeNodeAffinity | None = None
    persistent_volume_reclaim_policy: str | None = None
    photon_persistent_disk: PhotonPersistentDiskVolumeSource | None = None
    portworx_volume: PortworxVolumeSource | None = None
    quobyte: QuobyteVolumeSource | None = None
    rbd: RBDPersistentVolumeSource | None = None
    scale_io: ScaleIOPersistentVolumeSource | None = field(default=None, name="scaleIO")
    storage_class_name: str | None = None
    storageos: StorageOSPersistentVolumeSource | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: str | None = None
    vsphere_volume: VsphereVirtualDiskVolumeSource | None = None


@model
class PersistentVolumeStatus(Model):
    last_phase_transition_time: datetime | None = None
    message: str | None = None
    phase: str | None = None
    reason: str | None = None


@resource("v1", plural="persistentvolumes", namespaced=False)
class PersistentVolume(Resource):
    spec: PersistentVolumeSpec = field(factory=PersistentVolumeSpec)
    status: PersistentVolumeStatus = field(factory=PersistentVolumeStatus)


@model
class PersistentVolumeClaimCondition(Model):
    last_probe_time: datetime | None = None
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class PersistentVolumeClaimStatus(Model):
    access_modes: list[str] = field(factory=list)
    allocated_resource_statuses: dict[str, str] = field(factory=dict)
    allocated_resources: dict[str, Quantity] = field(factory=dict)
    capacity: dict[str, Quantity] = field(factory=dict)
    conditions: list[PersistentVolumeClaimCondition] = field(factory=list, list_map_keys=["type"])
    current_volume_attributes_class_name: str | None = None
    modify_volume_status: ModifyVolumeStatus | None = None
    phase: str | None = None


@resource("v1", plural="persistentvolumeclaims")
class PersistentVolumeClaim(Resource):
    spec: PersistentVolumeClaimSpec = field(factory=PersistentVolumeClaimSpec)
    status: PersistentVolumeClaimStatus = field(factory=PersistentVolumeClaimStatus)


@model
class PersistentVolumeClaimVolumeSource(Model):
    claim_name: str
    read_only: bool | None = None


@model
class PodDNSConfigOption(Model):
    name: str | None = None
    value: str | None = None


@model
class PodDNSConfig(Model):
    nameservers: list[str] = field(factory=list)
    options: list[PodDNSConfigOption] = field(factory=list)
    searches: list[str] = field(factory=list)


@model
class PodOS(Model):
    name: str


@model
class PodReadinessGate(Model):
    condition_type: str


@model
class PodResourceClaim(Model):
    name: str
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


@model
class PodSchedulingGate(Model):
    name: str


@model
class PodSchedulingGroup(Model):
    pod_group_name: str | None = None


@model
class Sysctl(Model):
    name: str
    value: str


@model
class PodSecurityContext(Model):
    app_armor_profile: AppArmorProfile | None = None
    fs_group: int | None = None
    fs_group_change_policy: str | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    se_linux_change_policy: str | None = None
    se_linux_options: SELinuxOptions | None = None
    seccomp_profile: SeccompProfile | None = None
    supplemental_groups: list[int] = field(factory=list)
    supplemental_groups_policy: str | None = None
    sysctls: list[Sysctl] = field(factory=list)
    windows_options: WindowsSecurityContextOptions | None = None


@model
class Toleration(Model):
    effect: str | None = None
    key: str | None = None
    operator: str | None = None
    toleration_seconds: int | None = None
    value: str | None = None


@model
class TopologySpreadConstraint(Model):
    label_selector: LabelSelector | None = None
    match_label_keys: list[str] = field(factory=list)
    max_skew: int
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
    topology_key: str
    when_unsatisfiable: str


@model
class PodCertificateProjection(Model):
    certificate_chain_path: str | None = None
    credential_bundle_path: str | None = None
    key_path: str | None = None
    key_type: str
    max_expiration_seconds: int | None = None
    signer_name: str
    user_annotations: dict[str, str] = field(factory=dict)


@model
class SecretProjection(Model):
    items: list[KeyToPath] = field(factory=list)
    name: str = ""
    optional: bool | None = None


@model
class ServiceAccountTokenProjection(Model):
    audience: str | None = None
    expiration_seconds: int | None = None
    path: str


@model
class VolumeProjection(Model):
    cluster_trust_bundle: ClusterTrustBundleProjection | None = None
    config_map: ConfigMapProjection | None = None
    downward_api: DownwardAPIProjection | None = field(default=None, name="downwardAPI")
    pod_certificate: PodCertificateProjection | None = None
    secret: SecretProjection | None = None
    service_account_token: ServiceAccountTokenProjection | None = None


@model
class ProjectedVolumeSource(Model):
    default_mode: int | None = None
    sources: list[VolumeProjection] = field(factory=list)


@model
class RBDVolumeSource(Model):
    fs_type: str | None = None
    image: str
    keyring: str = "/etc/ceph/keyring"
    monitors: list[str] = field(factory=list, required=True)
    pool: str = "rbd"
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None
    user: str = "admin"


@model
class ScaleIOVolumeSource(Model):
    fs_type: str = "xfs"
    gateway: str
    protection_domain: str | None = None
    read_only: bool | None = None
    secret_ref: LocalObjectReference = field(factory=LocalObjectReference, required=True)
    ssl_enabled: bool | None = None
    storage_mode: str = "ThinProvisioned"
    storage_pool: str | None = None
    system: str
    volume_name: str | None = None


@model
class SecretVolumeSource(Model):
    default_mode: int | None = None
    items: list[KeyToPath] = field(factory=list)
    optional: bool | None = None
    secret_name: str | None = None


@model
class StorageOSVolumeSource(Model):
    fs_type: str | None = None
    read_only: bool | None = None
    secret_ref: LocalObjectReference | None = None
    volume_name: str | None = None
    volume_namespace: str | None = None


@model
class Volume(Model):
    aws_elastic_block_store: AWSElasticBlockStoreVolumeSource | None = None
    azure_disk: AzureDiskVolumeSource | None = None
    azure_file: AzureFileVolumeSource | None = None
    cephfs: CephFSVolumeSource | None = None
    cinder: CinderVolumeSource | None = None
    config_map: ConfigMapVolumeSource | None = None
    csi: CSIVolumeSource | None = None
    downward_api: DownwardAPIVolumeSource | None = field(default=None, name="downwardAPI")
    empty_dir: EmptyDirVolumeSource | None = None
    ephemeral: EphemeralVolumeSource | None = None
    fc: FCVolumeSource | None = None
    flex_volume: FlexVolumeSource | None = None
    flocker: FlockerVolumeSource | None = None
    gce_persistent_disk: GCEPersistentDiskVolumeSource | None = None
    git_repo: GitRepoVolumeSource | None = None
    glusterfs: GlusterfsVolumeSource | None = None
    host_path: HostPathVolumeSource | None = None
    image: ImageVolumeSource | None = None
    iscsi: ISCSIVolumeSource | None = None
    name: str
    nfs: NFSVolumeSource | None = None
    persistent_volume_claim: PersistentVolumeClaimVolumeSource | None = None
    photon_persistent_disk: PhotonPersistentDiskVolumeSource | None = None
    portworx_volume: PortworxVolumeSource | None = None
    projected: ProjectedVolumeSource | None = None
    quobyte: QuobyteVolumeSource | None = None
    rbd: RBDVolumeSource | None = None
    scale_io: ScaleIOVolumeSource | None = field(default=None, name="scaleIO")
    secret: SecretVolumeSource | None = None
    storageos: StorageOSVolumeSource | None = None
    vsphere_volume: VsphereVirtualDiskVolumeSource | None = None


@model
class PodSpec(Model):
    active_deadline_seconds: int | None = None
    affinity: Affinity | None = None
    automount_service_account_token: bool | None = None
    containers: list[Container] = field(factory=list, required=True, list_map_keys=["name"])
    dns_config: PodDNSConfig | None = None
    dns_policy: str | None = None
    enable_service_links: bool | None = None
    ephemeral_containers: list[EphemeralContainer] = field(factory=list, list_map_keys=["name"])
    host_aliases: list[HostAlias] = field(factory=list, list_map_keys=["ip"])
    host_ipc: bool | None = field(default=None, name="hostIPC")
    host_network: bool | None = None
    host_pid: bool | None = field(default=None, name="hostPID")
    host_users: bool | None = None
    hostname: str | None = None
    hostname_override: str | None = None
    image_pull_secrets: list[LocalObjectReference] = field(factory=list, list_map_keys=["name"])
    init_containers: list[Container] = field(factory=list, list_map_keys=["name"])
    node_name: str | None = None
    node_selector: dict[str, str] = field(factory=dict)
    os: PodOS | None = None
    overhead: dict[str, Quantity] = field(factory=dict)
    preemption_policy: str | None = None
    priority: int | None = None
    priority_class_name: str | None = None
    readiness_gates: list[PodReadinessGate] = field(factory=list)
    resource_claims: list[PodResourceClaim] = field(factory=list, list_map_keys=["name"])
    resources: ResourceRequirements | None = None
    restart_policy: str | None = None
    runtime_class_name: str | None = None
    scheduler_name: str | None = None
    scheduling_gates: list[PodSchedulingGate] = field(factory=list, list_map_keys=["name"])
    scheduling_group: PodSchedulingGroup | None = None
    security_context: PodSecurityContext | None = None
    service_account: str | None = None
    service_account_name: str | None = None
    set_hostname_as_fqdn: bool | None = field(default=None, name="setHostnameAsFQDN")
    share_process_namespace: bool | None = None
    subdomain: str | None = None
    termination_grace_period_seconds: int | None = None
    tolerations: list[Toleration] = field(factory=list)
    topology_spread_constraints: list[TopologySpreadConstraint] = field(
        factory=list,
        list_map_keys=["topologyKey", "whenUnsatisfiable"],
    )
    volumes: list[Volume] = field(factory=list, list_map_keys=["name"])


@model
class PodCondition(Model):
    last_probe_time: datetime | None = None
    last_transition_time: datetime | None = None
    message: str | None = None
    observed_generation: int | None = None
    reason: str | None = None
    status: str
    type: str


@model
class PodExtendedResourceClaimStatus(Model):
    request_mappings: list[ContainerExtendedResourceRequest] = field(factory=list, required=True)
    resource_claim_name: str = field(default="", required=True)


@model
class PodIP(Model):
    ip: str


@model
class PodResourceClaimStatus(Model):
    name: str = field(default="", required=True)
    resource_claim_name: str | None = None


@model
class PodStatus(Model):
    allocated_resources: dict[str, Quantity] = field(factory=dict)
    conditions: list[PodCondition] = field(factory=list, list_map_keys=["type"])
    container_statuses: list[ContainerStatus] = field(factory=list)
    ephemeral_container_statuses: list[ContainerStatus] = field(factory=list)
    extended_resource_claim_status: PodExtendedResourceClaimStatus | None = None
    host_ip: str | None = field(default=None, name="hostIP")
    host_ips: list[HostIP] = field(factory=list, name="hostIPs")
    init_container_statuses: list[ContainerStatus] = field(factory=list)
    message: str | None = None
    node_allocatable_resource_claim_statuses: list[NodeAllocatableResourceClaimStatus] = field(factory=list)
    nominated_node_name: str | None = None
    observed_generation: int | None = None
    phase: str | None = None
    pod_ip: str | None = field(default=None, name="podIP")
    pod_ips: list[PodIP] = field(factory=list, name="podIPs", list_map_keys=["ip"])
    qos_class: str | None = None
    reason: str | None = None
    resize: str | None = None
    resource_claim_statuses: list[PodResourceClaimStatus] = field(factory=list, list_map_keys=["name"])
    resources: ResourceRequirements | None = None
    start_time: datetime | None = None


@resource("v1", plural="pods")
class Pod(Resource):
    spec: PodSpec = field(factory=PodSpec)
    status: PodStatus = field(factory=PodStatus)


@model
class PodTemplateSpec(Model):
    metadata: ObjectMeta = field(factory=ObjectMeta)
    spec: PodSpec = field(factory=PodSpec)


@resource("v1", plural="podtemplates")
class PodTemplate(Resource):
    template: PodTemplateSpec = field(factory=PodTemplateSpec)


@model
class ReplicationControllerSpec(Model):
    min_ready_seconds: int = 0
    replicas: int = 1
    selector: dict[str, str] = field(factory=dict)
    template: PodTemplateSpec | None = None


@model
class ReplicationControllerCondition(Model):
    last_transition_time: datetime | None = None
    message: str | None = None
    reason: str | None = None
    status: str
    type: str


@model
class ReplicationControllerStatus(Model):
    available_replicas: int | None = None
    conditions: list[ReplicationControllerCondition] = field(factory=list, list_map_keys=["type"])
    fully_labeled_replicas: int | None = None
    observed_generation: int | None = None
    ready_replicas: int | None = None
    replicas: int = field(default=0, required=True)


@resource("v1", plural="replicationcontrollers")
class ReplicationController(Resource):
    spec: ReplicationControllerSpec = field(factory=ReplicationControllerSpec)
    status: ReplicationControllerStatus = field(factory=ReplicationControllerStatus)


@model
class ScopedResourceSelectorRequirement(Model):
    operator: str
    scope_name: str
    values: list[str] = field(factory=list)


@model
class ScopeSelector(Model):
    match_expressions: list[ScopedResourceSelectorRequirement] = field(factory=list)


@model
class ResourceQuotaSpec(Model):
    hard: dict[str, Quantity] = field(factory=dict)
    scope_selector: ScopeSelector | None = None
    scopes: list[str] = field(factory=list)


@model
class ResourceQuotaStatus(Model):
    hard: dict[str, Quantity] = field(factory=dict)
    used: dict[str, Quantity] = field(factory=dict)


@resource("v1", plural="resourcequotas")
class ResourceQuota(Resource):
    spec: ResourceQuotaSpec = field(factory=ResourceQuotaSpec)
    status: ResourceQuotaStatus = field(factory=ResourceQuotaStatus)


@resource("v1", plural="secrets")
class Secret(Resource):
    data: dict[str, bytes] = field(factory=dict, repr=False)
    immutable: bool | None = None
    string_data: dict[str, str] = field(factory=dict, repr=False)
    type: str | None = None


@model
class ServicePort(Model):
    app_protocol: str | None = None
    name: str | None = None
    node_port: int | None = None
    port: int
    protocol: str = "TCP"
    target_port: int | str | None = None


@model
class SessionAffinityConfig(Model):
    client_ip: ClientIPConfig | None = field(default=None, name="clientIP")


@model
class ServiceSpec(Model):
    allocate_load_balancer_node_ports: bool | None = None
    cluster_ip: str | None = field(default=None, name="clusterIP")
    cluster_ips: list[str] = field(factory=list, name="clusterIPs")
    external_ips: list[str] = field(factory=list, name="externalIPs")
    external_name: str | None = None
    external_traffic_policy: str | None = None
    health_check_node_port: int | None = None
    internal_traffic_policy: str | None = None
    ip_families: list[str] = field(factory=list)
    ip_family_policy: str | None = None
    load_balancer_class: str | None = None
    load_balancer_ip: str | None = field(default=None, name="loadBalancerIP")
    load_balancer_source_ranges: list[str] = field(factory=list)
    ports: list[ServicePort] = field(factory=list, list_map_keys=["port", "protocol"])
    publish_not_ready_addresses: bool | None = None
    selector: dict[str, str] = field(factory=dict)
    session_affinity: str | None = None
    session_affinity_config: SessionAffinityConfig | None = None
    traffic_distribution: str | None = None
    type: str | None = None


@model
class ServiceStatus(Model):
    conditions: list[Condition] = field(factory=list, list_map_keys=["type"])
    load_balancer: LoadBalancerStatus = field(factory=LoadBalancerStatus)


@resource("v1", plural="services")
class Service(Resource):
    spec: ServiceSpec = field(factory=ServiceSpec)
    status: ServiceStatus = field(factory=ServiceStatus)


@resource("v1", plural="serviceaccounts")
class ServiceAccount(Resource):
    automount_service_account_token: bool | None = None
    image_pull_secrets: list[LocalObjectReference] = field(factory=list)
    secrets: list[ObjectReference] = field(factory=list, list_map_keys=["name"])


@model
class TopologySelectorLabelRequirement(Model):
    key: str
    values: list[str] = field(factory=list, required=True)


@model
class TopologySelectorTerm(Model):
    match_label_expressions: list[TopologySelectorLabelRequirement] = field(factory=list)
