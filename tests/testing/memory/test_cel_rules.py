"""Both servers judge an object alike by its CRD's CEL rules, patterns and formats."""

from datetime import datetime
from typing import Any

import pytest

from reconcilekit import InvalidError, MergePatch, Model, Resource, field, model, resource
from reconcilekit.codegen import crd_from_model
from reconcilekit.model import Rule
from reconcilekit.testing import NotModelledError

pytestmark = pytest.mark.cluster("memory", "real")

TRUE = [
    "size('né') == 2 && 'né'.size() == 2",
    r"'é'.matches(r'^\pL$') && !'a\n'.matches('^a$')",
    "'a,b'.split(',') == ['a', 'b'] && 'a'.upperAscii() == 'A' && ' a '.trim().replace('a', 'b') == 'b'",
    "'abc'.substring(1).indexOf('c') == 1 && 'a1'.find('[0-9]') == '1' && '%d'.format([1]) == '1'",
    "[1, 2].isSorted() && [1, 2].sum() == 3 && [1, 2].max() == 2 && sets.contains([1, 2], [2])",
    "[1, 2].exists_one(x, x > 1) && [1, 2].filter(x, x > 1).map(x, x * 2) == [4]",
    "quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('1k') == quantity('1000') && !isQuantity('x')",
    "url('https://a.test:80/p').getHostname() == 'a.test' && !isURL('a.test')",
    "cidr('10.0.0.0/8').containsIP('10.1.1.1') && ip('::1').family() == 6 && !isIP('1.2.3')",
    "self.?absent.orValue('none') == 'none' && !has(self.absent) && self.labels[?'a'].hasValue()",
    "self.ratio == 1.0 && self.data == b'hi' && self.every > duration('1m')",
    "self.at < timestamp('2031-01-01T00:00:00Z') && self.a__dash__b == 1 && self.__namespace__ == 'n'",
    "type(self.port) == string ? self.port.endsWith('%') : self.port > 0",
    "self.absent == 'x' || true",
]


@model
class Values(Model):
    absent: str | None = field(default=None, max_length=9)
    labels: dict[str, str] = field(factory=dict)
    ratio: float = 1
    data: bytes = b"hi"
    every: str = field(default="1h", format="duration")
    at: datetime | None = None
    dashed: int = field(default=1, name="a-b")
    namespace: str = "n"
    port: int | str = field(default="5%", schema={"maxLength": 9})


def kind_with(name, hint, **options):
    cls = type(name, (Resource,), {"__annotations__": {"spec": hint}, "spec": field(**options)})
    return resource("rules.example.com/v1")(cls)


async def causes_of(write):
    try:
        await write
    except InvalidError as error:
        return sorted(
            (cause.field, cause.reason, cause.message.rpartition(": ")[2]) for cause in error.causes
        )
    return []


def made(cls, spec, name="a"):
    return cls.from_dict({"metadata": {"name": name, "namespace": "default"}, "spec": spec})


async def test_kubernetes_functions_and_types_give_the_same_results(cluster):
    rules = [Rule(f"!({rule})", message=f"{index:02}") for index, rule in enumerate(TRUE)]
    cluster.install(kind := kind_with("Function", Values, rules=rules))
    obj = made(kind, {"labels": {"a": "b"}, "at": "2030-01-01T00:00:00Z"})
    assert await causes_of(cluster.client.create(obj)) == [
        ("spec", "FieldValueInvalid", r.message) for r in rules
    ]


@model
class Disk(Model):
    name: str = field(max_length=9)
    gib: int = field(rules=[Rule("self >= oldSelf", message="cannot shrink", reason="FieldValueForbidden")])


@model(
    rules=[
        Rule("self.size <= 3", message_expression="'%d is too large'.format([self.size])", field_path=".size")
    ]
)
class PoolSpec(Model):
    size: int = 1
    zone: str | None = field(default=None, max_length=9, rules=[Rule("self == oldSelf", message="immutable")])
    disks: list[Disk] = field(factory=list, list_map_keys=["name"], max_items=9)


@resource("rules.example.com/v1", rules=[Rule("self.metadata.name != 'taken'", message="the name is taken")])
class Pool(Resource):
    spec: PoolSpec


async def test_a_broken_rule_gives_its_place_reason_and_message(cluster):
    cluster.install(Pool)
    assert await causes_of(cluster.client.create(made(Pool, {"size": 9}, "taken"))) == [
        ("<nil>", "FieldValueInvalid", "the name is taken"),
        ("spec.size", "FieldValueInvalid", "9 is too large"),
    ]


async def test_transition_rules_compare_each_value_with_its_predecessor(cluster):
    cluster.install(Pool)
    pool = await cluster.client.create(made(Pool, {"zone": "a", "disks": [{"name": "x", "gib": 5}]}))
    change = MergePatch(
        {"spec": {"zone": "b", "disks": [{"name": "new", "gib": 1}, {"name": "x", "gib": 4}]}}
    )
    assert await causes_of(cluster.client.patch(pool, change)) == [
        ("spec.disks[1].gib", "FieldValueForbidden", "cannot shrink"),
        ("spec.zone", "FieldValueInvalid", "immutable"),
    ]


@pytest.mark.cluster("memory")
async def test_a_value_that_is_older_than_its_rule_may_stay_until_it_changes(cluster):
    lax = crd_from_model(Pool)
    del lax["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"][
        "x-kubernetes-validations"
    ]
    cluster.install(lax)
    pool = await cluster.client.create(made(Pool, {"size": 9}))
    cluster.install(Pool)
    assert not await causes_of(cluster.client.patch(pool, MergePatch({"metadata": {"labels": {"a": "b"}}})))
    assert await causes_of(cluster.client.patch(pool, MergePatch({"spec": {"size": 8}})))


@pytest.mark.cluster("memory")
@pytest.mark.parametrize(
    "options",
    [
        {"rules": [Rule("isSemver(self)")]},
        {"rules": [Rule("self ==")]},
        {"format": "isbn"},
        {"format": "email"},
    ],
)
async def test_what_cannot_be_evaluated_is_not_passed_over(cluster, options):
    cluster.install(kind := kind_with("Unknown", str, **options))
    with pytest.raises(NotModelledError, match=r"CEL rule .* at spec|format"):
        await cluster.client.create(made(kind, "1.0.0"))


async def test_formats_and_go_patterns_are_checked(cluster):
    samples = {
        "byte": ("aGk=", "hi!"),
        "cidr": ("10.0.0.1/8", "10.0.0.1"),
        "date": ("2030-01-31", "2030-02-31"),
        "date-time": ("2030-01-31T00:00:00Z", "2030-01-31"),
        "ipv4": ("10.0.0.1", "::1"),
        "ipv6": ("::1", "10.0.0.1"),
        "uri": ("https://a.test/", "a.test"),
        "uuid": ("0" * 32, "0"),
    }
    properties = {name: {"type": "string", "format": name} for name in samples}
    properties["pattern"], samples["pattern"] = {"type": "string", "pattern": r"^\pL+$"}, ("né", "a\n")
    cluster.install(kind := kind_with("Format", dict[str, Any], schema={"properties": properties}))
    good, bad = ({name: pair[side] for name, pair in samples.items()} for side in (0, 1))
    await cluster.client.create(made(kind, good))
    causes = await causes_of(cluster.client.create(made(kind, bad, "b")))
    assert [cause[0] for cause in causes] == sorted(f"spec.{name}" for name in samples)
