"""EC2NodeProvider on a fake that does what moto does not: tokens, shortages, prices and `shutting-down`."""

import base64
import email
import json
import shlex
import tomllib
from datetime import timedelta
from types import SimpleNamespace

import pytest
import yaml

from reconcilekit import Error, MergePatch, Quantity
from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers import nodeclass
from reconcilekit.controllers.disruption import NodeClaim, NodeClaimNotFoundError
from reconcilekit.controllers.disruption.api import Taint
from reconcilekit.controllers.nodeclass import EC2NodeClass, EC2NodeProvider, FilePrices
from reconcilekit.controllers.nodeclass.launching.prices import AWSPrices
from reconcilekit.controllers.nodeclass.launching.sizes import capacity_of, labels_of, overhead_of
from reconcilekit.controllers.nodeclass.launching.user_data import Joining, user_data
from reconcilekit.controllers.nodes import (
    Autoscaler,
    InsufficientCapacityError,
    LaunchError,
    NodeClassNotReadyError,
)
from tests.controllers.disruption import karpenter as k
from tests.controllers.nodeclass import fake_aws as f
from tests.controllers.nodes import objects as o

A, B = "us-east-1a", "us-east-1b"


def record(name="m5.large", arch="x86_64", cpus=2, memory=8192, **more):
    network = {"MaximumNetworkInterfaces": 3, "Ipv4AddressesPerInterface": 10}
    return f.instance_type(name, arch, cpus, MemoryInfo={"SizeInMiB": memory}, NetworkInfo=network, **more)


class LaunchingAWS(f.FakeAWS):
    def __init__(self, clock):
        super().__init__()
        self.clock, self.instances, self.replies = clock, [], {}
        self.subnets = [f.subnet("subnet-1"), f.subnet("subnet-roomy", 99)]
        self.subnets.append(f.subnet("subnet-b") | {"AvailabilityZone": B, "AvailabilityZoneId": "use1-az2"})
        self.images = [f.image("ami-1"), f.image("ami-arm", "arm64")]
        self.types = [
            record(),
            record("m6g.large", "arm64"),
            record("m5.xlarge", cpus=4),
            record("new.large"),
        ]
        self.offerings = [
            {"InstanceType": one["InstanceType"], "Location": zone}
            for one in self.types
            for zone in (A, B, "us-east-1c")
        ]
        self.prices = {"m5.large": 0.1, "m6g.large": 0.08, "m5.xlarge": 0.2}
        self.refusal = lambda override: None
        self.is_listing_late = False

    def answer(self, operation, request):
        handler = getattr(self, operation, None)
        if handler is None or request.get("DryRun"):
            return super().answer(operation, request)
        self.calls.append((operation, request))
        if error := self.failures.get(operation):
            raise error
        return handler(request)

    def DescribeCluster(self, request):  # noqa: N802
        facts = {"endpoint": "https://api.test", "certificateAuthority": {"data": "Q0E="}}
        return {"cluster": facts | {"kubernetesNetworkConfig": self.network}}

    def GetProducts(self, request):  # noqa: N802
        def product(name, price):
            terms = {"OnDemand": {"x": {"priceDimensions": {"y": {"pricePerUnit": {"USD": str(price)}}}}}}
            return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": terms})

        return {"PriceList": [product(*entry) for entry in self.prices.items()]}

    def DescribeSpotPriceHistory(self, request):  # noqa: N802
        price = {"InstanceType": "m5.large", "AvailabilityZone": B, "SpotPrice": "0.03", "Timestamp": k.START}
        return {"SpotPriceHistory": [price]}

    def CreateLaunchTemplate(self, request):  # noqa: N802
        if any(one["LaunchTemplateName"] == request["LaunchTemplateName"] for one in self.templates):
            raise f.aws_error("InvalidLaunchTemplateName.AlreadyExistsException")
        self.templates.append(
            request | {"Tags": request["TagSpecifications"][0]["Tags"], "CreateTime": self.clock.now()}
        )
        return {}

    def CreateFleet(self, request):  # noqa: N802
        asked, reply = self.replies.setdefault(request["ClientToken"], (request, {}))
        if asked != request:
            raise f.aws_error("IdempotentParameterMismatch")
        if not reply:
            reply |= {"Errors": [], "Instances": []}
            for config in request["LaunchTemplateConfigs"]:
                for override in config["Overrides"]:
                    self._try(
                        request, config["LaunchTemplateSpecification"]["LaunchTemplateName"], override, reply
                    )
        return reply

    def _try(self, request, template, override, reply):
        tried = {"LaunchTemplateAndOverrides": {"Overrides": override}}
        is_there = any(one["LaunchTemplateName"] == template for one in self.templates)
        if code := self.refusal(override) if is_there else "InvalidLaunchTemplateName.NotFoundException":
            reply["Errors"].append(tried | {"ErrorCode": code})
        elif not reply["Instances"]:
            made = f.instance(f"i-{len(self.replies)}", override["SubnetId"], State={"Name": "running"})
            made |= {key: override[key] for key in ("InstanceType", "ImageId")} | {
                "LaunchTime": self.clock.now()
            }
            made |= {"Placement": {"AvailabilityZone": override["AvailabilityZone"]}}
            made |= {"Tags": request["TagSpecifications"][0]["Tags"]} | (
                {"InstanceLifecycle": "spot"} if "SpotOptions" in request else {}
            )
            self.instances += [] if self.is_listing_late else [made]
            reply["Instances"].append(tried | {"InstanceIds": [made["InstanceId"]]})

    def TerminateInstances(self, request):  # noqa: N802
        for one in self.instances:
            if one["InstanceId"] in request["InstanceIds"]:
                one["State"] = {"Name": "shutting-down"}
        return {}


class Calls:
    """A client of the fake, which may launch."""

    meta = SimpleNamespace(region_name="us-east-1")

    def __init__(self, aws, service):
        self._client = f._Client(aws, service, SimpleNamespace(retries={"total_max_attempts": 1}))

    def __getattr__(self, method):
        return getattr(self._client, method)


@pytest.fixture
async def ec2(cluster):
    """The fake, a resolved class, and `new()` for a provider as a new process would have it."""
    cluster.install(*k.kinds())
    aws = LaunchingAWS(cluster.clock)
    async with aws.providers() as providers:

        def new(client=cluster.client):
            clients = {"ec2": Calls(aws, "ec2"), "eks": Calls(aws, "eks")}
            prices = AWSPrices(Calls(aws, "pricing"), clients["ec2"], "us-east-1", cluster.clock)
            return EC2NodeProvider(
                client, providers, cluster_name="test", prices=prices, clock=cluster.clock, **clients
            )

        async def edit(**spec):
            await cluster.client.patch(
                await cluster.client.get(EC2NodeClass, "default"), MergePatch({"spec": spec})
            )
            await cluster.settle()

        await k.create(cluster.client, k.node_class(amiFamily="AL2023", tags={"team": "shop"}))
        await cluster.start(
            lambda m: nodeclass.Controller(m.client, providers, **f.WHERE).setup_with_manager(m)
        )
        await cluster.settle()
        aws.calls.clear()
        aws.new, aws.provider, aws.edit = new, new(), edit
        yield aws
        await cluster.stop()


def claim(*tests, name="a", cpu="1"):
    spec = {
        "nodeClassRef": k.CLASS,
        "requirements": o.expressions(*tests),
        "resources": {"requests": {"cpu": cpu}},
    }
    metadata = {"name": name, "uid": f"uid-{name}", "labels": {k.POOL: "default"}}
    return NodeClaim.from_dict({"metadata": metadata, "spec": spec})


ON_DEMAND, AMD = (k.CAPACITY, "In", "on-demand"), (k.ARCH, "In", "amd64")


async def available(ec2):
    return {
        (one.name, *(min(offering.requirements[key].values) for key in (k.ZONE, k.CAPACITY)))
        for one in await ec2.provider.get_instance_types(o.pool())
        for offering in one.offerings
        if offering.available
    }


def sizes(of=None, **spec):
    given = k.node_class(**{"amiFamily": "AL2023"} | spec).spec
    capacity = capacity_of(of or record(), given)
    overhead = overhead_of(of or record(), given, capacity)
    return capacity, {name: amount - overhead.get(name, Quantity(0)) for name, amount in capacity.items()}


def test_the_sizes_of_an_m5_large_are_karpenters():
    capacity, allocatable = sizes()
    assert capacity == o.quantities(cpu=2, memory="7577Mi", pods=29, **{"ephemeral-storage": "20Gi"})
    assert allocatable == o.quantities(cpu="1930m", memory="6903Mi", pods=29, **{"ephemeral-storage": "17Gi"})


def test_sizes_follow_the_class_and_the_hardware():
    assert sizes(record(arch="arm64"))[0]["memory"] == Quantity("7518Mi")
    assert sizes(record(cpus=16))[1]["cpu"] == Quantity("15890m")
    assert sizes(kubelet={"maxPods": 110})[1]["memory"] == Quantity("6903Mi")
    assert sizes(amiFamily="Bottlerocket", kubelet={"maxPods": 110})[1]["memory"] == Quantity("6012Mi")
    assert sizes(amiFamily="Windows2022")[0]["pods"] == Quantity(110)
    kubelet = {"kubeReserved": {"memory": "1Gi"}, "systemReserved": {"cpu": "30m"}, "podsPerCore": 4}
    allocatable = sizes(kubelet=kubelet | {"evictionHard": {"memory.available": "500Mi"}})[1]
    assert [str(allocatable[name]) for name in ("cpu", "memory", "pods")] == ["1900m", "6053Mi", "8"]
    volumes = [
        {"deviceName": f"/dev/xvd{x}", "ebs": {"volumeSize": size}}
        for x, size in [("a", "4Gi"), ("b", "90Gi")]
    ]
    assert sizes(amiFamily="Bottlerocket", blockDeviceMappings=volumes)[0]["ephemeral-storage"] == Quantity(
        "90Gi"
    )
    gpu = record("g5.xlarge", GpuInfo={"Gpus": [{"Name": "A10G", "Manufacturer": "NVIDIA", "Count": 1}]})
    assert sizes(gpu)[0]["nvidia.com/gpu"] == Quantity(1)
    labels = {
        key.rpartition("instance-")[2]: value for key, value in labels_of(gpu, k.node_class().spec).items()
    }
    assert (
        labels.items() >= {"category": "g", "generation": "5", "size": "xlarge", "gpu-name": "a10g"}.items()
    )


async def test_an_offering_is_available_where_the_class_has_a_subnet_and_it_has_a_price(ec2):
    on_demand = {(name, zone, "on-demand") for name in ec2.prices for zone in (A, B)}
    assert await available(ec2) == on_demand | {("m5.large", B, "spot")}
    first = await ec2.provider.get_instance_types(o.pool())
    assert await ec2.provider.get_instance_types(o.pool()) is first
    assert ec2.operations().count("DescribeInstanceTypes") == 1


async def test_prices_outlast_a_failed_refresh(ec2, cluster):
    before = await available(ec2)
    ec2.failures["GetProducts"] = f.aws_error("ThrottlingException")
    await cluster.stop()
    await cluster.advance(timedelta(hours=13))
    assert await available(ec2) == before
    del ec2.failures["GetProducts"], ec2.prices["m5.xlarge"]
    await cluster.advance(timedelta(minutes=6))
    assert {name for name, *_ in await available(ec2)} == {"m5.large", "m6g.large"}


async def test_prices_can_come_from_a_file(tmp_path):
    path = tmp_path / "prices.json"
    path.write_text("\ufeff" + json.dumps({"onDemand": {"m5.large": 1}, "spot": {"m5.large": {A: 0.5}}}))
    assert (await FilePrices(path).on_demand(), await FilePrices(path).spot()) == (
        {"m5.large": 1},
        {("m5.large", A): 0.5},
    )
    path.write_text('{"onDemand": {"m5.large": "cheap"}}')
    with pytest.raises(ValueError, match=r"prices\.json.*onDemand"):
        FilePrices(path)


async def test_a_launch_asks_for_one_instance_and_describes_it(ec2, cluster):
    machine = await ec2.provider.create(claim(ON_DEMAND))
    (fleet,) = ec2.requests("CreateFleet")
    assert (fleet["Type"], fleet["ClientToken"], fleet["OnDemandOptions"]) == (
        "instant",
        "uid-a",
        {"AllocationStrategy": "lowest-price"},
    )
    tried = [
        (one["InstanceType"], one["SubnetId"], one["ImageId"])
        for config in fleet["LaunchTemplateConfigs"]
        for one in config["Overrides"]
    ]
    images = {"m6g.large": "ami-arm", "m5.large": "ami-1", "m5.xlarge": "ami-1"}
    assert tried == [
        (name, subnet, image) for name, image in images.items() for subnet in ("subnet-roomy", "subnet-b")
    ]
    assert [one["ResourceType"] for one in fleet["TagSpecifications"]] == ["instance", "volume", "fleet"]
    tags = {tag["Key"]: tag["Value"] for tag in ec2.instances[0]["Tags"]}
    assert (
        tags.items()
        >= {
            "team": "shop",
            k.POOL: "default",
            "karpenter.sh/nodeclaim": "a",
            "kubernetes.io/cluster/test": "owned",
        }.items()
    )

    data = ec2.templates[0]["LaunchTemplateData"]
    assert (len(ec2.templates), data["NetworkInterfaces"][0]["Groups"]) == (2, ["sg-1"])
    assert data["BlockDeviceMappings"][0]["Ebs"] == {"Encrypted": True, "VolumeType": "gp3", "VolumeSize": 20}
    assert b"karpenter.sh/unregistered" in base64.b64decode(data["UserData"])

    assert (machine.status.provider_id, machine.status.image_id) == (f"aws:///{A}/i-1", "ami-arm")
    assert (
        machine.metadata.labels.items() >= {k.ARCH: "arm64", "topology.k8s.aws/zone-id": "use1-az1"}.items()
    )
    stamped = (await cluster.client.get(EC2NodeClass, "default")).metadata.annotations
    assert len(machine.metadata.annotations) == 2
    assert machine.metadata.annotations.items() <= stamped.items()


async def test_spot_is_preferred_and_requests_rule_types_out(ec2):
    assert (await ec2.provider.create(claim())).metadata.labels[k.CAPACITY] == "spot"
    assert ec2.requests("CreateFleet")[0]["SpotOptions"] == {"AllocationStrategy": "price-capacity-optimized"}
    assert (await ec2.provider.create(claim(name="b", cpu="2"))).metadata.labels[k.TYPE] == "m5.xlarge"
    with pytest.raises(InsufficientCapacityError):
        await ec2.provider.create(claim(name="c", cpu="64"))


async def test_a_repeated_launch_gives_the_same_instance_even_before_ec2_lists_it(ec2):
    first = await ec2.provider.create(claim())
    assert (await ec2.new().create(claim())).to_dict() == first.to_dict()
    assert len(ec2.requests("CreateFleet")) == 1
    ec2.is_listing_late = True
    late = await ec2.provider.create(claim(name="b"))
    assert (await ec2.new().create(claim(name="b"))).status.provider_id == late.status.provider_id
    with pytest.raises(Error, match="an earlier launch has reached EC2"):
        await ec2.new().create(claim(ON_DEMAND, name="b"))


async def test_a_template_that_has_vanished_is_made_again_and_old_ones_are_deleted(ec2, cluster):
    await ec2.provider.create(claim())
    ec2.templates.clear()
    await ec2.provider.create(claim(name="b"))
    await cluster.stop()
    await cluster.advance(timedelta(minutes=61))
    await ec2.provider.create(claim(ON_DEMAND, AMD, name="c"))
    old, in_use = ec2.templates
    ec2.templates.append(old | {"LaunchTemplateName": "somebody-elses"})
    await ec2.provider.list()
    assert [one["LaunchTemplateName"] for one in ec2.templates] == [
        in_use["LaunchTemplateName"],
        "somebody-elses",
    ]


@pytest.mark.parametrize(
    ("code", "gone"),
    [
        ("InsufficientInstanceCapacity", {("m5.large", B, "on-demand")}),
        ("VcpuLimitExceeded", {("m5.large", B, "on-demand")}),
        ("AuthFailure.ServiceLinkedRoleCreationNotPermitted", {("m5.large", B, "spot")}),
        (
            "InsufficientFreeAddressesInSubnet",
            {
                ("m5.large", B, "spot"),
                *((name, B, "on-demand") for name in ("m5.large", "m6g.large", "m5.xlarge")),
            },
        ),
    ],
)
async def test_a_shortage_sells_out_its_offering_even_if_another_launched(ec2, cluster, code, gone):
    before = await available(ec2)
    ec2.refusal = lambda tried: (
        code if (tried["InstanceType"], tried["AvailabilityZone"]) == ("m5.large", B) else None
    )
    await ec2.provider.create(claim(ON_DEMAND))
    assert before - await available(ec2) == gone
    await cluster.advance(timedelta(minutes=3))
    assert await available(ec2) == before


async def test_only_shortages_are_insufficient_capacity(ec2):
    ec2.refusal = lambda tried: "Unsupported"
    with pytest.raises(InsufficientCapacityError, match="Unsupported"):
        await ec2.provider.create(claim())
    ec2.refusal = lambda tried: "Unsupported" if tried["AvailabilityZone"] == A else "UnauthorizedOperation"
    with pytest.raises(Error, match="UnauthorizedOperation") as raised:
        await ec2.provider.create(claim(name="b"))
    assert raised.type is Error


async def test_only_this_clusters_nodes_are_listed_and_ended(ec2):
    machine = await ec2.provider.create(claim())
    bastion = ec2.instances[0] | {"InstanceId": "i-bastion", **f.tagged({"eks:eks-cluster-name": "test"})}
    ec2.instances.append(bastion)
    assert [one.metadata.name for one in await ec2.provider.list()] == ["a"]
    foreign = claim()
    foreign.status.provider_id = f"aws:///{A}/i-bastion"
    with pytest.raises(Error, match="lacks the tags"):
        await ec2.provider.delete(foreign)

    await ec2.provider.delete(claim())
    await ec2.provider.delete(machine)
    assert (ec2.requests("TerminateInstances"), await ec2.provider.list()) == ([{"InstanceIds": ["i-1"]}], [])
    assert await ec2.provider.get(machine.status.provider_id)
    ec2.instances.clear()
    for call in (
        ec2.provider.delete(machine),
        ec2.provider.delete(claim()),
        ec2.provider.get(machine.status.provider_id),
    ):
        with pytest.raises(NodeClaimNotFoundError):
            await call


async def test_what_is_not_supported_or_not_ready_is_refused_by_name(ec2, cluster):
    with pytest.raises(NodeClassNotReadyError, match="instance-tenancy is not supported"):
        await ec2.provider.get_instance_types(
            o.pool("default", ("karpenter.k8s.aws/instance-tenancy", "Exists"))
        )
    with pytest.raises(LaunchError, match="dry run"):
        await ec2.new(cluster.client.with_options(dry_run=True)).create(claim())
    await ec2.edit(cpuOptions={"nestedVirtualization": "enabled"})
    with pytest.raises(NodeClassNotReadyError, match="cpuOptions"):
        await ec2.provider.create(claim())
    await ec2.edit(cpuOptions=None, userData="#" * 16_000)
    with pytest.raises(LaunchError, match="EC2 takes 16384"):
        user_data(
            k.node_class(amiFamily="AL2023", userData="#" * 15_000).spec,
            Joining(labels={f"key{n}": "v" * 60 for n in range(30)}),
        )
    assert (
        k.reason(await cluster.client.get(EC2NodeClass, "default"), "ValidationSucceeded")
        == "UserDataSizeLimitExceeded"
    )
    with pytest.raises(NodeClassNotReadyError, match="not ready"):
        await ec2.provider.create(claim())
    await ec2.edit(userData=None)
    await cluster.stop()
    await ec2.edit(tags={"team": "other"})
    with pytest.raises(NodeClassNotReadyError, match="present spec"):
        await ec2.provider.create(claim())
    assert ec2.instances == []


async def test_the_autoscaler_launches_a_node_that_does_not_drift_until_its_class_changes(ec2, cluster):
    client = cluster.client
    await cluster.start(
        lambda m: Autoscaler(m.client, ec2.new(m.client), disruptor=None).setup_with_manager(m)
    )
    await client.create(o.pool("default", ("karpenter.k8s.aws/instance-category", "In", "m")))
    pod = await client.create(o.pod(nodeSelector={"topology.k8s.aws/zone-id": "use1-az2"}))
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    await client.patch_status(pod, MergePatch({"status": {"conditions": [unschedulable]}}))
    await cluster.advance(timedelta(seconds=30))
    (made,) = await client.list(NodeClaim)
    await client.create(
        Node.from_dict({"metadata": {"name": "node"}, "spec": {"providerID": made.status.provider_id}})
    )
    await client.delete_all(Pod, namespace="default")
    await cluster.advance(timedelta(minutes=70))
    assert (made.metadata.labels[k.ZONE], len(ec2.instances), await k.reasons(client)) == (B, 1, {})
    await ec2.edit(tags={"team": "other"})
    assert await k.reasons(client) == {made.metadata.name: "NodeClassDrift"}


JOINING = Joining(
    cluster_name="it's $(x)",
    endpoint="https://api.test",
    certificate="Q0E=",
    cidr="10.100.0.0/16",
    labels={"team": "shop", "node-role.kubernetes.io/worker": "", "node.kubernetes.io/size": "s"},
    taints=[Taint(key="gpu", value="yes", effect="NoSchedule")],
    max_pods=29,
)
LABELS = '--node-labels="node.kubernetes.io/size=s,team=shop"'
MIME = (
    'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="//"\n\n'
    "--//\nContent-Type: text/x-shellscript\n\necho é\n--//--\n"
)


def data_for(family, own=None, **spec):
    return user_data(k.node_class(amiFamily=family, userData=own, **spec).spec, JOINING)


def parts(data):
    return [
        (one.get_content_type(), one.get_payload(decode=True).decode())
        for one in email.message_from_bytes(data).get_payload()
    ]


def test_al2023_gets_the_users_parts_and_then_a_node_config():
    own, (kind, text) = parts(data_for("AL2023", MIME, kubelet={"cpuCFSQuota": False}))
    spec = yaml.safe_load(text)["spec"]
    assert (own, kind) == (("text/x-shellscript", "echo é"), "application/node.eks.aws")
    assert spec["cluster"] == {
        "name": "it's $(x)",
        "apiServerEndpoint": "https://api.test",
        "certificateAuthority": "Q0E=",
        "cidr": "10.100.0.0/16",
    }
    taints = [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
    assert spec["kubelet"] == {
        "config": {"cpuCFSQuota": False, "maxPods": 29, "registerWithTaints": taints},
        "flags": [LABELS],
    }
    assert data_for("AL2023", "\ufeff" + MIME.replace("\n", "\r\n")) == data_for("AL2023", MIME)
    assert parts(data_for("AL2023", "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig"))[0][0] == kind
    with pytest.raises(LaunchError, match="not valid MIME"):
        data_for("AL2023", MIME.replace("--//--", ""))


def test_al2_gets_a_script_in_which_every_value_is_quoted():
    own, (_, script) = parts(
        data_for("AL2", "#!/bin/sh\necho a: b", kubelet={"evictionHard": {"memory.available": "5%"}})
    )
    words = shlex.split(script.splitlines()[1])
    assert (own[0], words[:2]) == ("text/x-shellscript", ["/etc/eks/bootstrap.sh", "it's $(x)"])
    assert (
        words[-1]
        == f'{LABELS} --register-with-taints="gpu=yes:NoSchedule" --max-pods="29" --eviction-hard="memory.available<5%"'
    )
    with pytest.raises(LaunchError, match="--kube-reserved has a character"):
        data_for("AL2", kubelet={"kubeReserved": {"cpu": "1 --anonymous-auth"}})


def test_bottlerocket_keeps_the_users_settings_unless_they_are_ours():
    own = '[settings]\nmotd = "hi"\n[settings.kubernetes]\ncluster-name = "theirs"\nnode-labels = {own = "1"}'
    settings = tomllib.loads(data_for("Bottlerocket", own).decode())["settings"]
    ours = settings["kubernetes"]
    assert (settings["motd"], ours["cluster-name"], ours["node-taints"]) == (
        "hi",
        "it's $(x)",
        {"gpu": ["yes:NoSchedule"]},
    )
    assert ours["node-labels"] == {"own": "1", "team": "shop", "node.kubernetes.io/size": "s"}
    with pytest.raises(LaunchError, match="not valid TOML"):
        data_for("Bottlerocket", "[oops")


def test_windows_gets_powershell_and_a_custom_image_gets_just_its_own():
    script = data_for("Windows2022", "Write-Host hi").decode()
    assert script.startswith("<powershell>\nWrite-Host hi\n& ")
    assert "Start-EKSBootstrap.ps1\" -EKSClusterName 'it''s $(x)' " in script
    assert data_for("Custom", "as\r\nis") == b"as\r\nis"
