"""What the controller needs from AWS, one Protocol a subject, so that each can be replaced alone.

Records have the shape of botocore's responses. A method that cannot tell raises; it never answers "nothing".
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from reconcilekit.controllers.nodeclass.api import EC2NodeClass, ResolvedAMI

Record: TypeAlias = Mapping[str, Any]


class AMIProvider(Protocol):
    """Finds images."""

    async def list(self, node_class: EC2NodeClass, /) -> Sequence[ResolvedAMI]:
        """The best image for each set of requirements, newest first. May raise `UnsupportedAliasError`."""
        ...


class SubnetProvider(Protocol):
    """Finds subnets."""

    async def list(self, node_class: EC2NodeClass, /) -> Sequence[Record]:
        """Those that the class selects, each once."""
        ...


class SecurityGroupProvider(Protocol):
    """Finds security groups."""

    async def list(self, node_class: EC2NodeClass, /) -> Sequence[Record]:
        """Those that the class selects, each once."""
        ...


class CapacityReservationProvider(Protocol):
    """Finds capacity reservations."""

    async def list(self, node_class: EC2NodeClass, /) -> Sequence[Record]:
        """The active ones that the class selects, each once."""
        ...


class PlacementGroupProvider(Protocol):
    """Finds placement groups."""

    async def get(self, node_class: EC2NodeClass, /) -> Record | None:
        """The one that the class selects, if it exists."""
        ...


class InstanceProvider(Protocol):
    """Finds instances."""

    async def get(self, instance_id: str, /, *, fresh: bool = False) -> Record | None:
        """The instance, unless it is gone or terminated. A `fresh` answer comes from no cache."""
        ...


class InstanceProfileProvider(Protocol):
    """Manages IAM instance profiles."""

    async def get(self, name: str, /) -> Record | None:
        """The profile, if it exists."""
        ...

    async def ensure(self, name: str, role: str, tags: Mapping[str, str], path: str, /) -> None:
        """Make the profile exist and hold this role. `tags` and `path` apply if it has to be created."""
        ...

    async def list(self, path: str, /) -> Sequence[Record]:
        """The profiles under a path."""
        ...

    async def delete(self, name: str, /) -> None:
        """Delete the profile, if it exists. Its role stays."""
        ...


class LaunchTemplateProvider(Protocol):
    """Knows what launch templates need, and removes them."""

    async def delete_all(self, node_class: EC2NodeClass, /) -> None:
        """Delete the templates that were made for this class in this cluster."""
        ...

    async def resolve_cluster_cidr(self) -> str:
        """The address range of the cluster's Services."""
        ...


class EC2API(Protocol):
    """The calls that are made as on an aiobotocore EC2 client."""

    async def create_fleet(self, **request: Any) -> Record:
        """Only ever a dry run."""
        ...

    async def create_launch_template(self, **request: Any) -> Record:
        """Only ever a dry run."""
        ...

    async def run_instances(self, **request: Any) -> Record:
        """Only ever a dry run."""
        ...

    async def describe_instance_type_offerings(self, **request: Any) -> Record:
        """One page of the offerings, or all of them."""
        ...

    async def describe_instance_types(self, **request: Any) -> Record:
        """One page of the region's types, or all of them."""
        ...
