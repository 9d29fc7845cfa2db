"""Defaults that are the same for every object, and those that each object must carry."""

import copy
import enum
import itertools
import os
import random
import secrets
import time
import uuid
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import pytest

from reconcilekit import Model, ObjectMeta, Quantity, Resource, field, model, resource
from reconcilekit.api.core.v1 import ConfigMap, Secret
from reconcilekit.codegen import crd_from_model

ZONES = ["a", "b"]


class Tier(enum.Enum):
    SPOT = "Spot"


@model
class Port(Model):
    number: int = 80


@model
class Login(Model):
    token: str = field(factory=lambda: uuid.uuid4().hex)


@resource("defaults.example.com/v1")
class Account(Resource):
    spec: Login = field(factory=Login)
    guests: list[Login] = field(factory=list)


def usual_ports():
    return [Port(number=number) for number in (80, 443)]


def published_and_sent(factory):
    @resource("defaults.example.com/v1")
    class Sample(Resource):
        value: Any = field(factory=factory)

    schema = crd_from_model(Sample)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return schema["properties"]["value"].get("default"), Sample().to_dict().get("value")


@pytest.mark.parametrize(
    ("factory", "default"),
    [
        (lambda: ["a"], ["a"]),
        (lambda: list(ZONES), ZONES),
        (lambda: copy.deepcopy(ZONES), ZONES),
        (ZONES.copy, ZONES),
        (partial(Port, number=1), {"number": 1}),
        (lambda: Port.from_dict({"number": 2}), {"number": 2}),
        (usual_ports, [{"number": 80}, {"number": 443}]),
        (lambda: [Tier.SPOT.value, Quantity("1Gi"), timedelta(hours=1)], ["Spot", "1Gi", "1h0m0s"]),
    ],
)
def test_a_constant_default_is_published_and_not_sent(factory, default):
    assert published_and_sent(factory) == (default, None)


@pytest.mark.parametrize(
    "factory",
    [
        lambda: str(uuid.uuid4()),
        secrets.token_hex,
        time.time,
        lambda: int(time.time()),
        lambda: datetime.now(UTC),
        partial(datetime.now, UTC),
        lambda: random.choice(["the same", "the same"]),
        lambda: os.environ.get("NO_SUCH_VARIABLE", "this machine's"),
        itertools.count(1).__next__,
        Login,
        lambda: [Login()],
    ],
)
def test_any_other_default_is_sent_and_not_published(factory):
    published, sent = published_and_sent(factory)
    assert published is None
    assert sent


@pytest.mark.cluster("memory", "real", kinds=[Account])
async def test_each_object_keeps_the_value_that_was_drawn_for_it(cluster):
    made = Account(metadata=ObjectMeta(name="a", namespace="default"))
    loaded = Account.from_dict({"metadata": {"name": "b", "namespace": "default"}, "guests": [{}]})
    assert copy.copy(made) == made
    for account in (made, loaded):
        await cluster.client.create(account)
    first, second = await cluster.client.list(Account)
    tokens = [first.spec.token, second.spec.token, second.guests[0].token]
    assert tokens == [made.spec.token, loaded.spec.token, loaded.guests[0].token]
    assert len(set(tokens)) == 3


@pytest.mark.cluster(kinds=[Account])
async def test_a_value_that_is_drawn_on_reading_is_stored_by_the_next_patch(cluster):
    account = await cluster.client.create(
        Account(metadata=ObjectMeta(name="a", namespace="default"), spec=None)
    )
    account = await cluster.client.get(Account, account.key)
    assert "token" not in repr(account)
    assert "spec" not in account.to_dict()
    token = account.spec.token
    await cluster.client.patch(account)
    assert (await cluster.client.get(Account, account.key)).spec.token == token


def test_repr_hides_a_secrets_annotations_and_copies_of_any_object():
    annotations = {"note": "hunter2", "kopf.zalando.org/last-handled-configuration": '{"data":"swordfish"}'}
    read = Secret.from_dict({"metadata": {"name": "a", "annotations": annotations}})
    for shown in (read, read.metadata, Secret(metadata=ObjectMeta(name="a", annotations=annotations))):
        assert f"annotations={dict.fromkeys(annotations, '<hidden>')}" in repr(shown)
    config = repr(ConfigMap(metadata=ObjectMeta(annotations=annotations)))
    assert ("hunter2" in config, "swordfish" in config) == (True, False)
