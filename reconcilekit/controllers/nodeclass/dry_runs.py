"""The requests that ask EC2 whether a node could be launched from a class. None of them creates anything."""

import math
from typing import Any

from reconcilekit.controllers.disruption.labels import NODE_POOL
from reconcilekit.controllers.nodeclass.api import BlockDevice, EC2NodeClass
from reconcilekit.controllers.nodeclass.instance_types import Launch
from reconcilekit.controllers.nodeclass.tags import as_aws_tags, tags_for

_Request = dict[str, Any]
_PLACEHOLDER_TEMPLATE = {"LaunchTemplateId": "lt-1234567890abcdef0", "Version": "1"}
_DEFAULT_VOLUMES_IN_GIB = {
    "al2": {"/dev/xvda": 20},
    "al2023": {"/dev/xvda": 20},
    "bottlerocket": {"/dev/xvda": 4, "/dev/xvdb": 20},
    "windows": {"/dev/sda1": 50},
}


def _given(**values: Any) -> _Request:
    """botocore refuses None."""
    return {key: value for key, value in values.items() if value is not None}


def _volume(ebs: BlockDevice) -> _Request:
    return _given(
        DeleteOnTermination=ebs.delete_on_termination,
        Encrypted=ebs.encrypted,
        Iops=ebs.iops,
        KmsKeyId=ebs.kms_key_id,
        SnapshotId=ebs.snapshot_id,
        Throughput=ebs.throughput,
        VolumeInitializationRate=ebs.volume_initialization_rate,
        VolumeSize=math.ceil(ebs.volume_size.value / 2**30) if ebs.volume_size else None,
        VolumeType=ebs.volume_type,
    )


def _default_devices(family: str) -> list[_Request]:
    volumes = _DEFAULT_VOLUMES_IN_GIB.get("windows" if family.startswith("windows") else family, {})
    return [
        {"DeviceName": name, "Ebs": {"Encrypted": True, "VolumeType": "gp3", "VolumeSize": size}}
        for name, size in volumes.items()
    ]


class DryRuns:
    """For a class whose images, subnets, groups and profile are resolved. Each method gives requests to try."""

    def __init__(self, node_class: EC2NodeClass, cluster_name: str, launch: Launch) -> None:
        self._class = node_class
        self._tags = as_aws_tags(tags_for(node_class, cluster_name) | {NODE_POOL: ""})
        self._instance_type, self._image = launch

    def create_fleet(self) -> list[_Request]:
        override = {"InstanceType": self._instance_type, "SubnetId": self._class.status.subnets[0].id}
        return [
            {
                "DryRun": True,
                "Type": "instant",
                "TargetCapacitySpecification": {
                    "TotalTargetCapacity": 1,
                    "DefaultTargetCapacityType": "on-demand",
                },
                "OnDemandOptions": {"AllocationStrategy": "lowest-price"},
                "LaunchTemplateConfigs": [
                    {"LaunchTemplateSpecification": dict(_PLACEHOLDER_TEMPLATE), "Overrides": [override]}
                ],
                "TagSpecifications": self._tags_on("instance", "volume", "fleet"),
            }
        ]

    def create_launch_template(self) -> list[_Request]:
        return [
            {
                "DryRun": True,
                "LaunchTemplateName": f"karpenter.k8s.aws/{self._class.metadata.uid}",
                "LaunchTemplateData": launch_data(self._class, self._image.id)
                | {"TagSpecifications": self._tags_on("network-interface")},
                "TagSpecifications": self._tags_on("launch-template"),
            }
        ]

    def run_instances(self) -> list[_Request]:
        """One for each subnet, since a single bad one does not stop launches."""
        return [
            {
                "DryRun": True,
                "InstanceType": self._instance_type,
                "MinCount": 1,
                "MaxCount": 1,
                "TagSpecifications": self._tags_on("instance", "volume", "network-interface"),
                **launch_data(self._class, self._image.id, subnet.id),
            }
            for subnet in self._class.status.subnets
        ]

    def _tags_on(self, *resource_types: str) -> list[_Request]:
        return [{"ResourceType": resource_type, "Tags": self._tags} for resource_type in resource_types]


def launch_data(node_class: EC2NodeClass, image_id: str, subnet_id: str | None = None) -> _Request:
    """What real launches and dry runs have in common."""
    spec, status = node_class.spec, node_class.status
    interface = _given(
        DeviceIndex=0,
        Groups=[group.id for group in status.security_groups],
        AssociatePublicIpAddress=spec.associate_public_ip_address,
        SubnetId=subnet_id,
    )
    devices = [
        _given(DeviceName=mapping.device_name, Ebs=mapping.ebs and _volume(mapping.ebs))
        for mapping in spec.block_device_mappings
    ] or _default_devices(spec.family)
    return _given(
        ImageId=image_id,
        IamInstanceProfile={"Name": status.instance_profile},
        MetadataOptions={
            "HttpEndpoint": spec.metadata_options.http_endpoint,
            "HttpProtocolIpv6": spec.metadata_options.http_protocol_ipv6,
            "HttpPutResponseHopLimit": spec.metadata_options.http_put_response_hop_limit,
            "HttpTokens": spec.metadata_options.http_tokens,
            "InstanceMetadataTags": "disabled",
        },
        Monitoring={"Enabled": bool(spec.detailed_monitoring)},
        BlockDeviceMappings=devices or None,
        NetworkInterfaces=[interface],
    )
