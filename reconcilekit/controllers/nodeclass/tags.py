"""The tags that say which cluster and node class an AWS resource belongs to."""

import re
from collections.abc import Mapping

from reconcilekit.controllers.disruption.labels import NODE_POOL
from reconcilekit.controllers.nodeclass.api import EC2NodeClass

_CLUSTER = "eks:eks-cluster-name"
_NODE_CLASS = "karpenter.k8s.aws/ec2nodeclass"
_RESTRICTED = (NODE_POOL, "karpenter.sh/nodeclaim", _NODE_CLASS, _CLUSTER)
_OWNERSHIP = re.compile(r"kubernetes\.io/cluster/[0-9A-Za-z][A-Za-z0-9_-]*")


def identifying_tags(node_class: EC2NodeClass, cluster_name: str) -> dict[str, str]:
    return {_CLUSTER: cluster_name, _NODE_CLASS: node_class.metadata.name}


def tags_for(node_class: EC2NodeClass, cluster_name: str) -> dict[str, str]:
    owned = {f"kubernetes.io/cluster/{cluster_name}": "owned"}
    return node_class.spec.tags | owned | identifying_tags(node_class, cluster_name)


def restricted_keys(tags: Mapping[str, str]) -> list[str]:
    return sorted(key for key in tags if key in _RESTRICTED or _OWNERSHIP.fullmatch(key))


def as_aws_tags(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
