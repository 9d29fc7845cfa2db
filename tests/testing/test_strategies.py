import enum
from datetime import datetime, timedelta
from typing import Any, Literal

import pytest
from hypothesis import HealthCheck, find, given, settings
from hypothesis import strategies as st

from reconcilekit import Condition, LabelSelector, Model, Quantity, Resource, field, model, resource
from reconcilekit.api.apps.v1 import Deployment
from reconcilekit.testing.strategies import instances


class Tier(enum.Enum):
    GOLD = "gold"
    TIN = "tin"


@model
class Branch(Model):
    name: str = field(pattern=r"^[a-z]+-\d$", max_length=8)
    weight: float = field(default=1.0, minimum=0.5, maximum=2)
    branches: "list[Branch]" = field(factory=list, max_items=1)


@model
class TreeSpec(Model):
    height: int = field(minimum=3, maximum=9)
    tier: Tier
    motto: str = field(default="abc", min_length=2, max_length=4)
    season: Literal["spring", "autumn"] | None = None
    branches: list[Branch] = field(factory=list, list_map_keys=["name"], min_items=1)
    rings: list[int] = field(factory=list, list_type="set")
    limits: dict[str, Quantity] = field(factory=dict)
    port: int | str | None = None
    planted: datetime | None = None
    watering: timedelta | None = None
    seed: bytes | None = None
    selector: LabelSelector | None = None
    conditions: list[Condition] = field(factory=list)
    notes: dict[str, Any] = field(factory=dict)


@resource("kit.example.com/v1")
class Tree(Resource):
    spec: TreeSpec


@pytest.mark.cluster("memory", "real", kinds=[Tree])
@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(tree=instances(Tree))
async def test_the_server_accepts_every_instance(cluster, tree):
    sent = tree.spec.to_dict()
    stored = await cluster.client.create(tree, dry_run=True, field_validation="Strict")
    assert sent.keys() <= stored.spec.to_dict().keys()


@settings(max_examples=10, suppress_health_check=list(HealthCheck))
@given(instances(Deployment))
def test_a_built_in_kind_survives_the_wire(deployment):
    assert Deployment.from_dict(deployment.to_dict()) == deployment


def test_optional_fields_and_limits_are_reached():
    quick = settings(max_examples=500, phases=["generate"])
    assert (
        find(instances(TreeSpec), lambda spec: spec.height == 9 and spec.season, settings=quick).tier in Tier
    )


@settings(max_examples=5)
@given(instances(Branch, name=st.just("mine")))
def test_a_field_can_be_given_its_own_strategy(branch):
    assert branch.name == "mine"


def test_an_unknown_field_is_refused():
    with pytest.raises(TypeError, match="Branch has no field 'nmae'"):
        instances(Branch, nmae=st.none())
