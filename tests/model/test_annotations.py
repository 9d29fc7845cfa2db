"""The annotations and attrs features that people reach for, and the CRDs that come of them."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NewType
from uuid import UUID

import attrs
import pytest

from reconcilekit import (
    FieldError,
    InvalidError,
    Model,
    ObjectMeta,
    Quantity,
    Resource,
    Rule,
    field,
    model,
    resource,
    set_condition,
)
from reconcilekit.api.core.v1 import Pod
from reconcilekit.codegen import crd_from_model
from tests.codegen.server import accepts

API = "annotations.example.com/v1"


@model
class Disk(Model):
    type: Literal["disk"] = "disk"
    path: str


@model(rules=[Rule("self.url.startsWith('s3:')", message="only S3")])
class Bucket(Model):
    type: Literal["bucket"] = "bucket"
    url: str


@model
class Git(Model):
    repository: str


@model
class Image(Model):
    reference: str


@model(rules=[Rule("self.zone == oldSelf.zone", message="the zone is fixed")])
class Placement(Model):
    zone: str = "a"


@model
class ArchiveSpec(Model):
    store: Disk | Bucket | None = None
    sources: list[Git | Image] = field(factory=list)
    level: Literal["Debug", "Info"] | None
    disks: list[Disk] = field(factory=list, list_type="set")
    placement: Placement = field(factory=Placement)


@resource(API)
class Archive(Resource):
    spec: ArchiveSpec


@pytest.fixture
def create(control_plane, client, namespace):
    control_plane.install(Archive)
    metadata = {"name": "a", "namespace": namespace}
    return lambda spec: client.create(Archive.from_dict({"metadata": metadata, "spec": spec}))


async def test_a_union_is_read_as_the_member_that_fits(create):
    spec = ArchiveSpec(
        store=Bucket(url="s3://b"), sources=[Image(reference="i"), Git(repository="r")], level=None
    )
    stored = (await create(spec.to_dict())).spec
    assert [type(each) for each in (stored.store, *stored.sources)] == [Bucket, Image, Git]
    assert stored.level is None


def test_a_value_with_the_tag_of_no_member_is_an_error():
    with pytest.raises(FieldError, match=r"store must be an object \(Disk\) or an object \(Bucket\)"):
        _ = ArchiveSpec.from_dict({"store": {"type": "tape", "path": "/a"}}).store


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"store": {"type": "tape", "path": "/a"}}, "Unsupported value"),
        ({"store": {"type": "bucket", "path": "/a"}}, "at least one schema"),
        ({"store": {"type": "bucket", "url": "gs://b"}}, "only S3"),
        ({"sources": [{}]}, "at least one schema"),
        ({"disks": [{"path": "/a"}, {"path": "/a"}]}, "Duplicate"),
    ],
)
async def test_the_server_refuses_what_fits_no_member_and_a_twin_in_a_set(create, spec, complaint):
    with pytest.raises(InvalidError, match=complaint):
        await create(spec)


async def test_inner_defaults_and_rules_hold_when_their_parent_is_omitted(create, client):
    archive = await create({"store": {"type": "disk", "path": "/a"}})
    assert archive.to_dict()["spec"]["placement"] == {"zone": "a"}
    archive.spec.placement.zone = "b"
    with pytest.raises(InvalidError, match="the zone is fixed"):
        await client.patch(archive)


def test_a_part_whose_rule_demands_a_field_gets_no_default(control_plane):
    @model(rules=[Rule("has(self.git) || has(self.image)")])
    class Source(Model):
        git: str | None = None
        image: str | None = None
        retries: int = 3

    @resource(API)
    class Build(Resource):
        source: Source = field(factory=Source)

    assert accepts(control_plane, crd_from_model(Build))


@pytest.mark.parametrize(
    ("annotation", "value", "wire"),
    [
        (NewType("Region", str), "eu", "eu"),
        (Sequence[str], ["a"], ["a"]),
        (Mapping[str, int], {"a": 1}, {"a": 1}),
        (set[str], {"b", "a"}, ["a", "b"]),
        (frozenset[int], frozenset({2, 1}), [1, 2]),
        (tuple[str, ...], ("b", "a"), ["b", "a"]),
        (date, date(2030, 1, 2), "2030-01-02"),
        (UUID, UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    ],
)
def test_everyday_annotations_make_a_round_trip(control_plane, annotation, value, wire):
    @resource(API)
    class Holder(Resource):
        item: annotation

    assert Holder(item=value).to_dict()["item"] == wire
    assert Holder.from_dict({"item": wire}).item == value
    assert accepts(control_plane, crd_from_model(Holder))


@model
class Sized(Model):
    size: int = attrs.field(default=1, validator=attrs.validators.gt(0))
    name: str = attrs.field(default="", converter=str.lower)


def test_validators_and_converters_run_on_what_is_given_assigned_and_read():
    sized = Sized(name="A")
    assert sized.to_dict() == {"name": "a"}
    sized.name = "B"
    assert (sized.name, Sized.from_dict({"name": "C"}).name) == ("b", "c")
    with pytest.raises(ValueError, match="must be > 0"):
        Sized(size=0)
    with pytest.raises(ValueError, match="must be > 0"):
        sized.size = 0
    with pytest.raises(FieldError, match="size is refused by its validator"):
        _ = Sized.from_dict({"size": 0}).size


def test_a_hook_that_could_never_run_is_refused():
    with pytest.raises(TypeError, match="__attrs_post_init__ would never run"):
        model(type("Late", (Model,), {"__attrs_post_init__": lambda self: None}))


@model
class Budget(Model):
    limits: list[dict[str, Quantity]] = field(factory=list)
    every: timedelta | None = None
    since: datetime | None = None
    inner: "Budget | None" = None
    note: Any = None


@pytest.mark.parametrize(
    ("one", "other", "are_equal"),
    [
        ({"limits": [{"cpu": "1000m"}]}, {"limits": [{"cpu": 1}]}, True),
        ({"inner": {"every": "60m"}}, {"inner": {"every": "1h0m0s"}}, True),
        ({"since": "2030-01-01T01:00:00+01:00"}, {"since": "2030-01-01T00:00:00Z"}, True),
        ({"limits": [{"cpu": "1000m"}]}, {"limits": [{"cpu": "2"}]}, False),
        ({"limits": [{"cpu": "lots"}]}, {"limits": [{"cpu": "more"}]}, False),
        ({"note": "1000m"}, {"note": "1"}, False),
        ({"undeclared": "1000m"}, {"undeclared": "1"}, False),
        ({"limits": []}, {}, False),
    ],
)
def test_models_are_equal_if_only_the_spelling_of_a_value_differs(one, other, are_equal):
    assert (Budget.from_dict(one) == Budget.from_dict(other)) is are_equal


def test_set_condition_serves_a_pods_readiness_gate():
    pod = Pod(metadata=ObjectMeta(name="a"))
    set_condition(pod.status.conditions, "example.com/registered", True, reason="Registered")
    assert [type(each).__name__ for each in pod.status.conditions] == ["PodCondition"]
    assert pod.to_dict()["status"]["conditions"][0].keys() == {
        "type",
        "status",
        "reason",
        "lastTransitionTime",
    }


def test_mypy_catches_an_assignment_to_a_misspelt_field():
    program = "from reconcilekit.model import ObjectMeta; ObjectMeta().lables = {}"
    command = [sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent", "-c", program]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert 'has no attribute "lables"' in done.stdout
