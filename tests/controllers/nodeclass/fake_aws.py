"""AWS in memory, behind the interface of an aiobotocore session, so that the real providers run on virtual time.

Every request is checked against botocore's model. Pages hold two records, except those of instances and their types.
"""

import asyncio
import copy
import functools
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase

import botocore.session
from botocore.exceptions import ClientError
from botocore.validate import validate_parameters

from reconcilekit.controllers.nodeclass import Providers

WHERE = {"cluster_name": "test", "region": "us-east-1"}
LEGACY_PROFILE = "test_15843455441266977890"
DRY_RUNS = ["CreateFleet", "CreateLaunchTemplate", "RunInstances"]

_FILTERED_FIELDS = {
    "subnet-id": "SubnetId",
    "group-id": "GroupId",
    "group-name": "GroupName",
    "image-id": "ImageId",
    "instance-id": "InstanceId",
    "name": "Name",
    "state": "State",
    "owner-id": "OwnerId",
    "instance-match-criteria": "InstanceMatchCriteria",
}


@functools.cache
def _model(service):
    return botocore.session.get_session().get_service_model(service)


def aws_error(code, operation="Operation", *, message="", status=400):
    reply = {"Error": {"Code": code, "Message": message}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(reply, operation)


def tagged(tags=None):
    return {"Tags": [{"Key": key, "Value": value} for key, value in (tags or {"use": "nodes"}).items()]}


def subnet(id, free=10, tags=None):
    place = {"AvailabilityZone": "us-east-1a", "AvailabilityZoneId": "use1-az1"}
    return {"SubnetId": id, "AvailableIpAddressCount": free, **place, **tagged(tags)}


def group(id, tags=None):
    return {"GroupId": id, "GroupName": f"name-{id}", **tagged(tags)}


def image(id, arch="x86_64", day=1, **more):
    created = f"2029-01-{day:02}T00:00:00.000Z"
    usual = {"Name": "node", "OwnerId": "self", "State": "available", **tagged()}
    return {"ImageId": id, "Architecture": arch, "CreationDate": created, **usual, **more}


def reservation(id, **more):
    usual = {"AvailabilityZone": "us-east-1a", "InstanceType": "m5.large", "InstanceMatchCriteria": "open"}
    return {
        "CapacityReservationId": id,
        "OwnerId": "123456789012",
        "State": "active",
        **usual,
        **tagged(),
        **more,
    }


def instance(id="i-a", subnet="subnet-1", groups=("sg-1",), **more):
    return {
        "InstanceId": id,
        "SubnetId": subnet,
        "SecurityGroups": [{"GroupId": one} for one in groups],
        **more,
    }


def instance_type(name, arch="x86_64", cpus=2, **more):
    facts = {"ProcessorInfo": {"SupportedArchitectures": [arch]}, "VCpuInfo": {"DefaultVCpus": cpus}}
    return {"InstanceType": name, "CurrentGeneration": True, **facts, **more}


def profile(name, path="/", role="node"):
    return {"InstanceProfileName": name, "Path": path, "Roles": [{"RoleName": role}] if role else []}


def _matches(record, name, values):
    tags = {tag["Key"]: tag["Value"] for tag in record.get("Tags", ())}
    if name.startswith("tag:"):
        found = [tags[name[4:]]] if name[4:] in tags else []
    else:
        found = list(tags) if name == "tag-key" else [record[_FILTERED_FIELDS[name]]]
    patterns = [value for value in values if "*" in value or "?" in value]
    return any(one in values or any(fnmatchcase(one, pattern) for pattern in patterns) for one in found)


def _page(field, records, request, size=2):
    # As in moto, only the last of several filters of one name applies.
    filters = {one["Name"]: one["Values"] for one in request.get("Filters", ())}
    found = [one for one in records if all(_matches(one, *entry) for entry in filters.items())]
    start = int(request.get("NextToken", 0))
    end = start + size
    return {field: found[start:end]} | ({"NextToken": str(end)} if found[end:] else {})


class FakeAWS:
    def __init__(self):
        self.subnets = [subnet("subnet-1")]
        self.groups = [group("sg-1")]
        self.images = [image("ami-1")]
        self.instances = [instance()]
        self.types = [instance_type("m5.large"), instance_type("m6g.large", "arm64")]
        self.offerings = [{"InstanceType": "m5.large", "Location": "us-east-1a"}]
        self.reservations, self.placement_groups, self.templates = [], [], []
        self.parameters, self.profiles = {}, {}
        self.roles = {"node", "other"}
        self.network = {"serviceIpv4Cidr": "10.100.0.0/16"}
        self.version = "v1.32.1"
        self.calls = []
        self.failures = {}
        """By operation: an error, or a function from the request to an error or None."""

    def operations(self):
        return [operation for operation, _ in self.calls]

    def requests(self, operation):
        return [request for name, request in self.calls if name == operation]

    def providers(self, *, wrap=lambda client: client, **options):
        async def version():
            return self.version

        return Providers.from_aws(_Session(self, wrap), **WHERE, kubernetes_version=version, **options)

    def answer(self, operation, request):
        self.calls.append((operation, copy.deepcopy(request)))
        failure = self.failures.get(operation)
        if error := failure(request) if callable(failure) else failure:
            raise error.with_traceback(None)
        if operation in DRY_RUNS:
            assert request["DryRun"] is True
            raise aws_error("DryRunOperation", operation, status=412)
        if "InstanceProfile" in operation:
            return copy.deepcopy(self._iam(operation, request))
        return copy.deepcopy(self._compute(operation, request))

    def _compute(self, operation, request):
        def only(records, field, wanted, code):
            found = [one for one in records if wanted is None or one[field] in wanted]
            if wanted and not found:
                raise aws_error(code, operation)
            return found

        match operation:
            case "DescribeSubnets":
                return _page("Subnets", self.subnets, request)
            case "DescribeSecurityGroups":
                return _page("SecurityGroups", self.groups, request)
            case "DescribeImages":
                owners = request.get("Owners")
                return _page(
                    "Images", [i for i in self.images if not owners or i["OwnerId"] in owners], request
                )
            case "DescribeCapacityReservations":
                ids, code = request.get("CapacityReservationIds"), "InvalidCapacityReservationId.NotFound"
                return _page(
                    "CapacityReservations",
                    only(self.reservations, "CapacityReservationId", ids, code),
                    request,
                )
            case "DescribePlacementGroups":
                field = "GroupName" if "GroupNames" in request else "GroupId"
                found = only(
                    self.placement_groups, field, request[f"{field}s"], "InvalidPlacementGroup.Unknown"
                )
                return _page("PlacementGroups", found, request)
            case "DescribeInstances":
                wanted = [one for one in request["Filters"] if one["Name"] != "instance-state-name"]
                assert all(len(one["Values"]) <= 200 for one in wanted)
                page = _page(
                    "Instances", self.instances, request | {"Filters": wanted}, request["MaxResults"]
                )
                return {"Reservations": [{"Instances": page.pop("Instances")}], **page}
            case "DescribeInstanceTypes":
                return _page("InstanceTypes", self.types, request | {"Filters": []}, request["MaxResults"])
            case "DescribeInstanceTypeOfferings":
                return _page(
                    "InstanceTypeOfferings", self.offerings, request, max(2, len(self.offerings) // 6)
                )
            case "DescribeLaunchTemplates":
                return _page("LaunchTemplates", self.templates, request)
            case "DeleteLaunchTemplate":
                name, code = request["LaunchTemplateName"], "InvalidLaunchTemplateName.NotFoundException"
                self.templates.remove(*only(self.templates, "LaunchTemplateName", [name], code))
                return {}
            case "GetParameter":
                if request["Name"] not in self.parameters:
                    raise aws_error("ParameterNotFound", operation)
                return {"Parameter": {"Value": self.parameters[request["Name"]]}}
            case "DescribeCluster":
                return {"cluster": {"kubernetesNetworkConfig": self.network}}
        raise NotImplementedError(operation)

    def _iam(self, operation, request):
        name = request.get("InstanceProfileName")
        if operation == "ListInstanceProfiles":  # As moto does, it ignores the prefix.
            page = _page("InstanceProfiles", self.profiles.values(), {"NextToken": request.get("Marker", 0)})
            return page | {"IsTruncated": "NextToken" in page, "Marker": page.get("NextToken")}
        if operation == "CreateInstanceProfile":
            if name in self.profiles:
                raise aws_error("EntityAlreadyExists", operation)
            self.profiles[name] = profile(name, request["Path"], None) | {"Tags": request["Tags"]}
        if name not in self.profiles or request.get("RoleName", "node") not in self.roles:
            raise aws_error("NoSuchEntity", operation, status=404)
        found = self.profiles[name]
        if operation in ("AddRoleToInstanceProfile", "DeleteInstanceProfile") and found["Roles"]:
            raise aws_error("DeleteConflict" if "Delete" in operation else "LimitExceeded", operation)
        if operation == "AddRoleToInstanceProfile":
            found["Roles"] = [{"RoleName": request["RoleName"]}]
        elif operation == "RemoveRoleFromInstanceProfile":
            found["Roles"].remove({"RoleName": request["RoleName"]})
        elif operation == "DeleteInstanceProfile":
            del self.profiles[name]
        return {"InstanceProfile": found}


class _Session:
    def __init__(self, aws, wrap):
        self._aws, self._wrap = aws, wrap

    @asynccontextmanager
    async def create_client(self, service, *, region_name, config=None):
        yield self._wrap(_Client(self._aws, service, config))


class _Client:
    def __init__(self, aws, service, config):
        self._aws, self._service, self._config = aws, service, config

    def __getattr__(self, method):
        operation = method.title().replace("_", "")

        async def call(**request):
            validate_parameters(request, _model(self._service).operation_model(operation).input_shape)
            assert operation not in DRY_RUNS or self._config.retries == {"total_max_attempts": 1}
            await asyncio.sleep(0)
            return self._aws.answer(operation, request)

        return call
