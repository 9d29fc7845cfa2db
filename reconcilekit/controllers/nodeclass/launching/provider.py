"""The `NodeProvider` for EC2."""

import base64
import builtins
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any, Self

import attrs

from reconcilekit import Client, Clock, Error, SystemClock, find_condition
from reconcilekit.controllers.disruption import InstanceType, NodeClaim, NodeClaimNotFoundError, NodePool
from reconcilekit.controllers.disruption.api import Taint
from reconcilekit.controllers.disruption.labels import CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, ZONE
from reconcilekit.controllers.nodeclass.api import EC2NodeClass
from reconcilekit.controllers.nodeclass.aws.instances import Instances
from reconcilekit.controllers.nodeclass.aws.memo import Memo, Memos
from reconcilekit.controllers.nodeclass.cloud_provider import AWSCloudProvider
from reconcilekit.controllers.nodeclass.dry_runs import launch_data
from reconcilekit.controllers.nodeclass.errors import error_code, ignoring, summary
from reconcilekit.controllers.nodeclass.hashing import HASH, HASH_VERSION, is_hash_current
from reconcilekit.controllers.nodeclass.launching import fleets, templates
from reconcilekit.controllers.nodeclass.launching.catalogue import ZONE_ID, Entry, zone_labels
from reconcilekit.controllers.nodeclass.launching.prices import AWSPrices, Prices, pricing_region
from reconcilekit.controllers.nodeclass.launching.shop import Shop
from reconcilekit.controllers.nodeclass.launching.sizes import TYPE_LABELS
from reconcilekit.controllers.nodeclass.launching.user_data import Joining, user_data
from reconcilekit.controllers.nodeclass.protocols import Record
from reconcilekit.controllers.nodeclass.providers import Providers
from reconcilekit.controllers.nodeclass.tags import as_aws_tags, tags_for
from reconcilekit.controllers.nodes import (
    InsufficientCapacityError,
    LaunchError,
    NodeClassNotReadyError,
    Timers,
)
from reconcilekit.controllers.nodes.keys import DO_NOT_SYNC_TAINTS, UNREGISTERED
from reconcilekit.extras import needing_extra

_CLUSTER, _CLASS, _CLAIM = "eks:eks-cluster-name", "karpenter.k8s.aws/ec2nodeclass", "karpenter.sh/nodeclaim"
_PLACEMENT_GROUP = "karpenter.k8s.aws/placement-group-id"
_UNSUPPORTED = ("networkInterfaces", "cpuOptions", "connectionTracking")


def _tags(instance: Record) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in instance.get("Tags", ())}


def _is_ending(instance: Record) -> bool:
    return bool(instance["State"]["Name"] == "shutting-down")


def _refuse_what_is_unsupported(node_class: EC2NodeClass) -> None:
    spec = node_class.spec.to_dict()
    named = [name for name in _UNSUPPORTED if spec.get(name)]
    named += (
        ["an expression for kubelet.maxPods"]
        if isinstance((spec.get("kubelet") or {}).get("maxPods"), str)
        else []
    )
    if named:
        raise NodeClassNotReadyError(
            f"EC2NodeClass {node_class.key} has {', '.join(named)}, which is not supported"
        )


class EC2NodeProvider(AWSCloudProvider):
    """A `NodeProvider` for `nodes.Autoscaler`. It needs the nodeclass `Controller` beside it.

    `ec2` and `eks` are aiobotocore clients; `from_aws` makes them. With a client that is in a dry run, it refuses
    to launch and to end anything.
    """

    labels = AWSCloudProvider.labels.extended(well_known=[ZONE_ID, *TYPE_LABELS])

    def __init__(
        self,
        client: Client,
        providers: Providers,
        *,
        cluster_name: str,
        ec2: Any,
        eks: Any,
        prices: Prices,
        timers: Timers | None = None,
        clock: Clock | None = None,
        reserved_capacity: bool = True,
    ) -> None:
        # One cache for both, so that a listing of the fleet also serves the checks for drift.
        shared = providers.instance
        self._instances = (
            shared if isinstance(shared, Instances) else Instances(ec2, cluster_name, Memos(None))
        )
        super().__init__(client, providers, reserved_capacity=reserved_capacity)
        self._cluster_name, self._ec2, self._eks, self._clock = cluster_name, ec2, eks, clock or SystemClock()
        lasting = (timers or Timers()).unavailable_for
        self._shop = Shop(providers.ec2, ec2.meta.region_name, prices, self.labels, lasting, self._clock)
        self._templates = templates.Templates(ec2, cluster_name, self._clock)
        self._cluster: Memo[Record] = Memos(None).lasting(timedelta(hours=1))

    @classmethod
    @asynccontextmanager
    async def from_aws(
        cls,
        client: Client,
        providers: Providers,
        session: Any = None,
        *,
        cluster_name: str,
        region: str,
        prices: Prices | None = None,
        timers: Timers | None = None,
        clock: Clock | None = None,
    ) -> AsyncIterator[Self]:
        """On clients of an aiobotocore `session` that the block holds. The prices are by default AWS's own."""
        with needing_extra("aws"):
            from aiobotocore.session import get_session
        session = session or get_session()
        async with (
            session.create_client("ec2", region_name=region) as ec2,
            session.create_client("eks", region_name=region) as eks,
            session.create_client("pricing", region_name=pricing_region(region)) as pricing,
        ):
            prices = prices or AWSPrices(pricing, ec2, region, clock)
            yield cls(
                client,
                providers,
                cluster_name=cluster_name,
                ec2=ec2,
                eks=eks,
                prices=prices,
                timers=timers,
                clock=clock,
            )

    async def get_instance_types(self, node_pool: NodePool, /) -> Sequence[InstanceType]:
        """Every type of the region, as large as the pool's class makes it, and available where that can launch it."""
        node_class = await self._class_of(node_pool)
        if node_class is None:
            raise NodeClassNotReadyError(f"the EC2NodeClass of NodePool {node_pool.key} does not exist")
        _refuse_what_is_unsupported(node_class)
        self._refuse_unknown_labels(one.key for one in node_pool.spec.template.spec.requirements)
        return await self._shop.instance_types(node_class)

    def _refuse_unknown_labels(self, keys: Iterable[str]) -> None:
        """A node would be given such a label, whether or not it were true."""
        for key in keys:
            if key.startswith("karpenter.k8s.aws/") and key != _CLASS and key not in self.labels.well_known:
                raise NodeClassNotReadyError(f"a requirement on {key} is not supported")

    async def create(self, node_claim: NodeClaim, /) -> NodeClaim:
        """Launch one instance with `CreateFleet`, unless the claim has one already."""
        self._refuse_a_dry_run()
        node_class = await self._ready_class(node_claim)
        self._refuse_unknown_labels(one.key for one in node_claim.spec.requirements)
        try:
            entries = await self._shop.entries(node_class)
            group = await self._placement_group_id(node_class)
            earlier = [one for one in await self._of_claim(node_claim) if not _is_ending(one)]
            instance = earlier[0] if earlier else await self._launch(node_claim, node_class, entries, group)
        except Exception as error:
            if error_code(error):
                raise Error(summary(error)) from error
            raise
        machine, entry = self._describe(instance), entries[instance["InstanceType"]]
        labels, annotations = machine.metadata.labels, node_class.metadata.annotations
        labels |= (
            entry.labels
            | zone_labels(node_class, labels[ZONE])
            | ({_PLACEMENT_GROUP: group} if group else {})
        )
        machine.metadata.annotations = {key: annotations[key] for key in (HASH, HASH_VERSION)}
        machine.status.capacity = dict(entry.instance_type.capacity)
        machine.status.allocatable = entry.instance_type.allocatable
        return machine

    async def _ready_class(self, claim: NodeClaim) -> EC2NodeClass:
        name = claim.spec.node_class_ref.name
        node_class = await self.client.find(EC2NodeClass, name)
        if node_class is None or node_class.metadata.deletion_timestamp:
            raise NodeClassNotReadyError(f"EC2NodeClass {name} does not exist, or is being deleted")
        _refuse_what_is_unsupported(node_class)
        ready = find_condition(node_class.status.conditions, "Ready")
        if ready and (ready.status == "False" or ready.observed_generation != node_class.metadata.generation):
            raise NodeClassNotReadyError(f"EC2NodeClass {name} is not ready for its present spec")
        # A node that were stamped with the hash of an earlier spec would drift at once.
        if not ready or ready.status != "True" or not is_hash_current(node_class):
            raise Error(f"EC2NodeClass {name} is not resolved yet")
        return node_class

    async def _launch(
        self, claim: NodeClaim, node_class: EC2NodeClass, entries: Mapping[str, Entry], group: str
    ) -> Record:
        capacity_type, choices = fleets.choose(
            claim, await self._shop.instance_types(node_class), self.labels
        )
        subnets = self._shop.roomiest_subnets(node_class, await self.providers.subnet.list(node_class))
        tags, joining = tags_for(node_class, self._cluster_name), await self._joining(claim, capacity_type)
        overrides: defaultdict[tuple[str, int], builtins.list[Record]] = defaultdict(builtins.list)
        for instance_type, zones in choices:
            image, pods = (
                entries[instance_type.name].image_id or "",
                int(instance_type.capacity["pods"].value),
            )
            for zone in (zone for zone in zones if zone in subnets):
                where = {"SubnetId": subnets[zone], "AvailabilityZone": zone}
                overrides[image, pods].append({"InstanceType": instance_type.name, "ImageId": image, **where})
        if not overrides:
            raise InsufficientCapacityError("no subnet has room in a zone that the claim allows")
        # All of them first, so that user data which is too long is refused before anything is made.
        data = {
            key: _template_data(node_class, key[0], attrs.evolve(joining, max_pods=key[1]), group, tags)
            for key in overrides
        }
        own_tags = tags | {NODE_POOL: claim.metadata.labels.get(NODE_POOL, ""), _CLAIM: claim.metadata.name}
        # EC2 would answer the first token with the first reply, so the one second try has a token of its own.
        for token in (claim.metadata.uid, f"{claim.metadata.uid}-again"):
            named = {await self._templates.ensure(data[key], tags): its for key, its in overrides.items()}
            request = fleets.fleet_request(capacity_type, named, own_tags) | {"ClientToken": token}
            reply = await self._create_fleet(
                request | ({"Context": node_class.spec.context} if node_class.spec.context else {})
            )
            others = self._shop.note_errors(reply.get("Errors", ()), capacity_type, node_class)
            if launched := [one for one in reply.get("Instances", ()) if one.get("InstanceIds")]:
                return await self._launched(launched[0], capacity_type, own_tags)
            if not set(others) & set(templates.NOT_FOUND):
                break
            for name in named:
                self._templates.forget(name)
        if others or not reply.get("Errors"):
            raise Error(f"CreateFleet launched nothing: {', '.join(others) or 'it gave no reason'}")
        raise InsufficientCapacityError(
            f"EC2 has no capacity: {', '.join(sorted({one['ErrorCode'] for one in reply['Errors']}))}"
        )

    async def _create_fleet(self, request: Record) -> Record:
        try:
            reply: Record = await self._ec2.create_fleet(**request)
        except Exception as error:
            if error_code(error) in templates.NOT_FOUND:
                return {"Errors": [{"ErrorCode": error_code(error)}]}
            if error_code(error) == "IdempotentParameterMismatch":
                raise Error(
                    "an earlier launch has reached EC2, and its instance is not listed yet"
                ) from error
            raise
        return reply

    async def _launched(self, entry: Record, capacity_type: str, tags: Mapping[str, str]) -> Record:
        """From the reply if that says enough, since EC2 lists a new instance only after a while."""
        instance_id, chosen = (
            entry["InstanceIds"][0],
            entry.get("LaunchTemplateAndOverrides", {}).get("Overrides", {}),
        )
        if all(chosen.get(key) for key in ("AvailabilityZone", "ImageId", "InstanceType")):
            return {
                "InstanceId": instance_id,
                "InstanceType": chosen["InstanceType"],
                "ImageId": chosen["ImageId"],
                "Placement": {"AvailabilityZone": chosen["AvailabilityZone"]},
                "InstanceLifecycle": capacity_type,
                "LaunchTime": self._clock.now(),
                "Tags": as_aws_tags(tags),
            }
        if (instance := await self._instances.get(instance_id, fresh=True)) is None:
            raise Error(f"instance {instance_id} is not listed yet")
        return instance

    async def _joining(self, claim: NodeClaim, capacity_type: str) -> Joining:
        cluster = (
            await self._cluster.get(None, lambda: self._eks.describe_cluster(name=self._cluster_name))
        )["cluster"]
        network = cluster.get("kubernetesNetworkConfig", {})
        return Joining(
            cluster_name=self._cluster_name,
            endpoint=cluster["endpoint"],
            certificate=cluster["certificateAuthority"]["data"],
            cidr=network.get("serviceIpv4Cidr") or network.get("serviceIpv6Cidr") or "",
            # The kubelet brings the taints, and a startup taint may be off again before the Node is registered.
            labels=claim.metadata.labels | {CAPACITY_TYPE: capacity_type, DO_NOT_SYNC_TAINTS: "true"},
            taints=[
                *claim.spec.taints,
                *claim.spec.startup_taints,
                Taint(key=UNREGISTERED, effect="NoExecute"),
            ],
        )

    async def get(self, provider_id: str, /) -> NodeClaim:
        """One instance, as EC2 has it now. Its sizes are left out."""
        return self._describe(await self._read(provider_id))

    async def list(self) -> Sequence[NodeClaim]:
        """The instances that have this cluster's tags and are not shutting down. Their sizes are left out."""
        if not self.client.dry_run:
            await self._templates.sweep()
        instances = await self._instances.tagged({_CLUSTER: self._cluster_name})
        return [self._describe(one) for one in instances if self._is_ours(one) and not _is_ending(one)]

    async def delete(self, node_claim: NodeClaim, /) -> None:
        """Terminate the claim's instance. One that does not have this cluster's tags is refused."""
        self._refuse_a_dry_run()
        provider_id = node_claim.status.provider_id
        instances = [await self._read(provider_id)] if provider_id else await self._of_claim(node_claim)
        if not instances:
            raise NodeClaimNotFoundError(f"NodeClaim {node_claim.key} has no instance")
        for instance in instances:
            if not self._is_ours(instance):
                raise Error(
                    f"instance {instance['InstanceId']} lacks the tags of this cluster's nodes, so it stays"
                )
            if not _is_ending(instance):
                with ignoring("InvalidInstanceID.NotFound"):
                    await self._ec2.terminate_instances(InstanceIds=[instance["InstanceId"]])

    async def _read(self, provider_id: str) -> Record:
        if not (match := re.fullmatch(r"aws:///[^/]*/([^/]+)", provider_id)):
            raise Error(f"the providerID {provider_id!r} is not like aws:///ZONE/INSTANCE")
        if (instance := await self._instances.get(match[1], fresh=True)) is None:
            raise NodeClaimNotFoundError(f"instance {match[1]} is gone")
        return instance

    async def _of_claim(self, claim: NodeClaim) -> builtins.list[Record]:
        found = await self._instances.tagged({_CLUSTER: self._cluster_name, _CLAIM: claim.metadata.name})
        return [one for one in found if self._is_ours(one) and _tags(one).get(_CLAIM) == claim.metadata.name]

    def _is_ours(self, instance: Record) -> bool:
        """A filter expands wildcards, so it alone proves nothing."""
        tags = _tags(instance)
        return tags.get(_CLUSTER) == self._cluster_name and NODE_POOL in tags and _CLASS in tags

    def _describe(self, instance: Record) -> NodeClaim:
        tags, zone = _tags(instance), instance["Placement"]["AvailabilityZone"]
        machine = NodeClaim.from_dict({"metadata": {"name": tags.get(_CLAIM) or instance["InstanceId"]}})
        machine.metadata.creation_timestamp = instance["LaunchTime"]
        capacity_type = "spot" if instance.get("InstanceLifecycle") == "spot" else "on-demand"
        machine.metadata.labels = {
            INSTANCE_TYPE: instance["InstanceType"],
            ZONE: zone,
            CAPACITY_TYPE: capacity_type,
        }
        machine.status.provider_id = f"aws:///{zone}/{instance['InstanceId']}"
        machine.status.image_id = instance.get("ImageId")
        return machine

    def _refuse_a_dry_run(self) -> None:
        if self.client.dry_run:
            raise LaunchError("DryRun", "a dry run launches and ends no instance")


def _template_data(
    node_class: EC2NodeClass, image_id: str, joining: Joining, group: str, tags: Mapping[str, str]
) -> Record:
    data = launch_data(node_class, image_id)
    data["TagSpecifications"] = [{"ResourceType": "network-interface", "Tags": as_aws_tags(tags)}]
    interface, is_ipv6 = data["NetworkInterfaces"][0], ":" in joining.cidr
    if is_ipv6:
        interface |= {"Ipv6AddressCount": 1, "PrimaryIpv6": True}
    if node_class.spec.ip_prefix_count:
        interface["Ipv6PrefixCount" if is_ipv6 else "Ipv4PrefixCount"] = node_class.spec.ip_prefix_count
    if script := user_data(node_class.spec, joining):
        data["UserData"] = base64.b64encode(script).decode()
    return data | ({"Placement": {"GroupId": group}} if group else {})
