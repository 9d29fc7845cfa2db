"""The providers that make plain EC2 calls. A term that gives no filter is never sent: it would match everything."""

import json
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from reconcilekit.controllers.nodeclass.api import EC2NodeClass
from reconcilekit.controllers.nodeclass.aws.memo import Memo, Memos
from reconcilekit.controllers.nodeclass.aws.queries import Request, Search, any_of, tag_filters
from reconcilekit.controllers.nodeclass.errors import UnresolvableError, ignoring
from reconcilekit.controllers.nodeclass.paging import all_pages
from reconcilekit.controllers.nodeclass.protocols import Record
from reconcilekit.controllers.nodeclass.tags import as_aws_tags, identifying_tags


class Subnets:
    def __init__(self, ec2: Any, memos: Memos) -> None:
        self._search = Search(ec2.describe_subnets, "Subnets", "SubnetId", memos)

    async def list(self, node_class: EC2NodeClass, /) -> Sequence[Record]:
        terms = node_class.spec.subnet_selector_terms
        choices = [
            any_of("subnet-id", (term.id for term in terms)),
            *(tag_filters(term.tags) for term in terms if not term.id),
        ]
        return await self._search.union(
            node_class, [{"Filters": one, "MaxResults": 500} for one in choices if one]
        )


class SecurityGroups:
    def __init__(self, ec2: Any, memos: Memos) -> None:
        self._search = Search(ec2.describe_security_groups, "SecurityGroups", "GroupId", memos)

    async def list(self, node_class: EC2NodeClass, /) -> Sequence[Record]:
        terms = node_class.spec.security_group_selector_terms
        choices = [
            any_of("group-id", (term.id for term in terms)),
            any_of("group-name", (term.name for term in terms if not term.id)),
            *(tag_filters(term.tags) for term in terms if not term.id and not term.name),
        ]
        return await self._search.union(
            node_class, [{"Filters": one, "MaxResults": 500} for one in choices if one]
        )


class CapacityReservations:
    def __init__(self, ec2: Any, memos: Memos) -> None:
        self._search = Search(
            ec2.describe_capacity_reservations,
            "CapacityReservations",
            "CapacityReservationId",
            memos,
            not_found=["InvalidCapacityReservationId.NotFound"],
        )

    async def list(self, node_class: EC2NodeClass, /) -> Sequence[Record]:
        active = any_of("state", ["active"])
        requests: list[Request] = []
        for term in node_class.spec.capacity_reservation_selector_terms:
            filters = [
                *tag_filters(term.tags),
                *any_of("owner-id", [term.owner_id]),
                *any_of("instance-match-criteria", [term.instance_match_criteria]),
            ]
            if term.id:
                # Alone, because one unknown ID fails the whole call.
                requests.append({"Filters": active, "CapacityReservationIds": [term.id]})
            elif filters:
                requests.append({"Filters": filters + active, "MaxResults": 1000})
        return await self._search.union(node_class, requests)


class PlacementGroups:
    def __init__(self, ec2: Any, memos: Memos) -> None:
        self._search = Search(
            ec2.describe_placement_groups,
            "PlacementGroups",
            "GroupId",
            memos,
            not_found=["InvalidPlacementGroup.Unknown"],
        )

    async def get(self, node_class: EC2NodeClass, /) -> Record | None:
        selector = node_class.spec.placement_group_selector
        if selector is None or not (selector.name or selector.id):
            return None
        which = {"GroupNames": [selector.name]} if selector.name else {"GroupIds": [selector.id]}
        groups = await self._search.union(node_class, [{"Filters": any_of("state", ["available"]), **which}])
        return groups[0] if groups else None


class LaunchTemplates:
    def __init__(self, ec2: Any, eks: Any, cluster_name: str) -> None:
        self._ec2, self._eks, self._cluster_name = ec2, eks, cluster_name
        self._cidr = Memo[str]({})

    async def delete_all(self, node_class: EC2NodeClass, /) -> None:
        tags = identifying_tags(node_class, self._cluster_name)
        templates = await all_pages(
            self._ec2.describe_launch_templates, "LaunchTemplates", Filters=tag_filters(tags), MaxResults=200
        )
        errors = []
        for template in templates:
            # A filter expands wildcards, so it alone does not prove that a template is ours.
            if any(tag not in template.get("Tags", ()) for tag in as_aws_tags(tags)):
                continue
            try:
                with ignoring(
                    "InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound"
                ):
                    await self._ec2.delete_launch_template(LaunchTemplateName=template["LaunchTemplateName"])
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    async def resolve_cluster_cidr(self) -> str:
        return await self._cidr.get(self._cluster_name, self._describe_cidr)

    async def _describe_cidr(self) -> str:
        cluster = (await self._eks.describe_cluster(name=self._cluster_name))["cluster"]
        network = cluster.get("kubernetesNetworkConfig", {})
        cidr: str | None = network.get("serviceIpv4Cidr") or network.get("serviceIpv6Cidr")
        if not cidr:
            raise UnresolvableError(f"EKS reports no service CIDR for cluster {self._cluster_name}")
        return cidr


class Launches:
    """The `EC2API`: dry runs go through a client that does not retry, and offerings come whole and cached."""

    def __init__(self, ec2: Any, without_retries: Any, memos: Memos) -> None:
        self._ec2 = ec2
        # Less than a claim's age at its first check: an answer older than the claim may lack its type or zone.
        self._offerings: Memo[list[Record]] = memos.lasting(timedelta(minutes=30))
        self.create_fleet = without_retries.create_fleet
        self.create_launch_template = without_retries.create_launch_template
        self.run_instances = without_retries.run_instances
        self.describe_instance_types = ec2.describe_instance_types

    async def describe_instance_type_offerings(self, **request: Any) -> Record:
        field, key = "InstanceTypeOfferings", json.dumps(request)
        offerings = await self._offerings.get(
            key, lambda: all_pages(self._ec2.describe_instance_type_offerings, field, **request)
        )
        if not offerings:
            # No region is like that, and keeping it would suspend the check of instance types.
            self._offerings.answers.pop(key, None)
        return {field: offerings}
