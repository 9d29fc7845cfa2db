"""Each CRD is sent to the real server too, as a dry run, which checks the expectation."""

import pytest

from reconcilekit import InvalidError, Unstructured
from reconcilekit.model.merge_patch import apply_merge_patch
from tests.testing.memory.differential import NUMBER, TEXT, crd

pytestmark = pytest.mark.cluster("memory", "real")


def with_field(schema):
    return crd("Draft", {}, {"type": "object", "properties": {"a": schema, "colour": TEXT}})


def with_spec(**changes):
    return apply_merge_patch(with_field(TEXT), {"spec": changes})


def ruled(schema, rule):
    return schema | {"x-kubernetes-validations": [{"rule": rule}]}


PAIR = {"type": "object", "properties": {"name": TEXT, "size": NUMBER}}
KEYED = {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
NUMBERS, UNIQUE = {"type": "array", "items": NUMBER}, "self.all(a, self.exists_one(b, a == b))"
VERSION = with_field(TEXT)["spec"]["versions"][0]
REFUSED = {
    "a name that is not plural.group": with_spec(group="other.example.com"),
    "no storage version": with_spec(versions=[VERSION | {"storage": False}]),
    "a version twice": with_spec(versions=[VERSION, VERSION | {"storage": False}]),
    "a column without a dot": with_spec(
        versions=[VERSION | {"additionalPrinterColumns": [{"name": "A", "type": "string", "jsonPath": "a"}]}]
    ),
    "a field without a type": with_field({}),
    "a list without items": with_field({"type": "array"}),
    "uniqueItems": with_field({"type": "array", "items": TEXT, "uniqueItems": True}),
    "fields beside a map": with_field(PAIR | {"additionalProperties": TEXT}),
    "a pattern that looks ahead": with_field(TEXT | {"pattern": "(?=a)"}),
    "an optional key": with_field(KEYED | {"items": PAIR}),
    "a default out of range": with_field(NUMBER | {"minimum": 1, "default": 0}),
    "a default that breaks a rule": with_field(ruled(NUMBER | {"default": 0}, "self > 0")),
    "a rule on an unknown field": with_field(ruled(PAIR, "self.sise > 0")),
    "a loop in a loop over a list of any length": with_field(ruled(NUMBERS, UNIQUE)),
    "a selectable field that does not exist": with_spec(
        versions=[VERSION | {"selectableFields": [{"jsonPath": ".spec.b"}]}]
    ),
    "oldSelf in a plain list": with_field({"type": "array", "items": ruled(NUMBER, "self == oldSelf")}),
}
ACCEPTED = {
    "a required key": with_field(KEYED | {"items": PAIR | {"required": ["name"]}}),
    "a rule with a name in a string": with_field(ruled(PAIR, "self.name != 'self.other' && self.size > 0")),
    "a loop in a loop over a short list": with_field(ruled(NUMBERS | {"maxItems": 9}, UNIQUE)),
    "an open field": with_field({"x-kubernetes-preserve-unknown-fields": True}),
}


@pytest.mark.parametrize("definition", REFUSED.values(), ids=REFUSED)
async def test_a_crd_with_a_mistake_is_refused(cluster, definition):
    with pytest.raises(InvalidError):
        await cluster.client.create(Unstructured.from_dict(definition), dry_run=True)


@pytest.mark.parametrize("definition", ACCEPTED.values(), ids=ACCEPTED)
async def test_a_sound_crd_is_accepted(cluster, definition):
    assert (await cluster.client.create(Unstructured.from_dict(definition), dry_run=True)).metadata.uid
