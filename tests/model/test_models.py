import copy
import enum
import gc
import json
import pickle
import weakref
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, Literal

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconcilekit import (
    FieldError,
    GroupVersionKind,
    Model,
    ObjectKey,
    ObjectMeta,
    Quantity,
    Resource,
    Unstructured,
    field,
    model,
    resource,
)
from reconcilekit.api.core.v1 import EmptyDirVolumeSource, Pod, Secret, Volume
from reconcilekit.model import MicroTime, undeclared


class Mood(enum.StrEnum):
    CALM = "Calm"


@model
class Inner(Model):
    needed: str
    size: int = 1
    provider_id: str | None = field(default=None, name="providerID")


@resource("example.com/v1")
class Thing(Resource):
    spec: Inner = field(factory=Inner)
    items: list[Inner] = field(factory=list)
    by_name: dict[str, Inner] = field(factory=dict)
    tags: list[str] = field(default=["new"])
    times: list[datetime] = field(factory=list)
    at: datetime | None = None
    precisely_at: MicroTime | None = None
    every: timedelta | None = None
    memory: Quantity | None = None
    blob: bytes | None = None
    ratio: float | None = None
    port: int | str | None = None
    mood: Mood | None = None
    side: Literal["Left", "Right"] | None = None
    free: Any = None
    child: "Thing | None" = None


TYPE_META = {"apiVersion": "example.com/v1", "kind": "Thing"}
FIELDS = [attribute.name for attribute in attrs.fields(Thing) if not attribute.name.startswith("_")]
keys = st.sampled_from([*FIELDS, "byName", "needed", "size", "name", "labels"]) | st.text(max_size=3)
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5)
    | st.sampled_from(["2030-01-01T01:00:00.123456789+01:00", "1.50Gi", "90s", "aGk=", "Calm"])
)
documents = st.dictionaries(
    keys, st.recursive(scalars, lambda x: st.lists(x, max_size=3) | st.dictionaries(keys, x, max_size=3))
).map(lambda document: document | TYPE_META)


def read_everything(value):
    if isinstance(value, Model):
        undeclared(value)
        for attribute in attrs.fields(type(value))[:-1]:
            try:
                read_everything(getattr(value, attribute.name))
            except FieldError:
                continue
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            read_everything(item)


@given(documents, st.sampled_from([Thing, Unstructured]))
def test_any_json_survives_reading_copying_and_pickling(document, cls):
    obj = cls.from_dict(document)
    read_everything(obj)
    repr(obj)
    for twin in (obj, copy.copy(obj), copy.deepcopy(obj), pickle.loads(pickle.dumps(obj)), attrs.evolve(obj)):
        assert twin == obj
        assert json.dumps(twin.to_dict(), sort_keys=True) == json.dumps(document, sort_keys=True)


@given(documents)
def test_an_edit_changes_nothing_but_its_field(document):
    obj = Thing.from_dict(document)
    read_everything(obj)
    obj.port = "http"
    assert obj.to_dict() == document | {"port": "http"}


def test_undeclared_fields_survive_edits_beside_them_and_count_for_equality():
    thing = Thing.from_dict({"items": [{"needed": "a", "future": 1}], "spec": {"future": 2}})
    thing.items[0].size = thing.spec.size = 5
    assert thing.to_dict() == TYPE_META | {
        "items": [{"needed": "a", "future": 1, "size": 5}],
        "spec": {"future": 2, "size": 5},
    }
    assert Inner.from_dict({"needed": "a", "future": 1}) != Inner(needed="a")
    assert Inner.from_dict({"future": 1}) != Inner.from_dict({"future": True})
    assert Inner.from_dict({"needed": "a"}) == Inner(needed="a")


def test_a_default_that_was_only_read_is_not_sent():
    thing = Thing()
    assert (thing.spec.size, thing.items, thing.tags, thing.metadata.labels) == (1, [], ["new"], {})
    assert repr(thing) == "Thing()"
    assert thing == Thing()
    assert thing.to_dict() == TYPE_META


def test_a_default_that_was_changed_is_sent_and_is_nobody_elses():
    thing = Thing()
    thing.tags.append("more")
    thing.metadata.labels["a"] = "b"
    assert thing.to_dict() == TYPE_META | {"tags": ["new", "more"], "metadata": {"labels": {"a": "b"}}}
    assert Thing().tags == ["new"]


def test_what_was_assigned_is_sent_even_if_it_is_a_default_or_empty():
    assert Inner(needed="", size=1).to_dict() == {"needed": "", "size": 1}
    assert Volume(name="v", empty_dir=EmptyDirVolumeSource()).to_dict() == {"name": "v", "emptyDir": {}}
    assert Thing(items=[]).to_dict() == TYPE_META | {"items": []}


def test_none_and_del_remove_a_field():
    inner = Inner.from_dict({"providerID": "x", "size": 3})
    inner.provider_id = None
    del inner.size
    assert (inner.to_dict(), inner.size) == ({}, 1)


def test_objects_that_go_holds_by_value_need_no_none_check():
    assert Pod().status.phase is None
    assert Pod.from_dict({"status": None}).status.conditions == []


@pytest.mark.parametrize(
    ("name", "wire_name", "value", "wire"),
    [
        ("at", "at", datetime(2030, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))), "2030-01-01T00:00:00Z"),
        ("precisely_at", "preciselyAt", datetime(2030, 1, 1, tzinfo=UTC), "2030-01-01T00:00:00.000000Z"),
        ("every", "every", timedelta(minutes=90), "1h30m0s"),
        ("memory", "memory", Quantity("1.5Gi"), "1.5Gi"),
        ("blob", "blob", b"hi", "aGk="),
        ("ratio", "ratio", 0.5, 0.5),
        ("port", "port", 80, 80),
        ("port", "port", "http", "http"),
        ("mood", "mood", Mood.CALM, "Calm"),
        ("side", "side", "Left", "Left"),
        (
            "by_name",
            "byName",
            {"a": Inner(needed="x", provider_id="p")},
            {"a": {"needed": "x", "providerID": "p"}},
        ),
        ("free", "free", {"a": [1, None]}, {"a": [1, None]}),
    ],
)
def test_each_type_has_its_wire_form(name, wire_name, value, wire):
    assert Thing(**{name: value}).to_dict() == TYPE_META | {wire_name: wire}
    assert getattr(Thing.from_dict({wire_name: wire}), name) == value


@pytest.mark.parametrize(
    ("content", "read", "path"),
    [
        ({"spec": {"size": "s3cret"}}, lambda t: t.spec.size, "spec.size must be an integer"),
        ({"spec": {"size": True}}, lambda t: t.spec.size, "spec.size must be an integer"),
        ({}, lambda t: t.spec.needed, "spec.needed is required"),
        ({"items": [{"needed": "a"}, {}]}, lambda t: t.items[1].needed, "items[1].needed is required"),
        ({"byName": {"a": "s3cret"}}, lambda t: t.by_name, "byName.a must be an object"),
        ({"at": "s3cret"}, lambda t: t.at, "at must be a time"),
        ({"blob": "s3cret!"}, lambda t: t.blob, "blob must be bytes"),
        ({"memory": "s3cret"}, lambda t: t.memory, "memory must be a quantity"),
        ({"mood": "s3cret"}, lambda t: t.mood, "mood must be one of 'Calm'"),
        ({"port": 1.5}, lambda t: t.port, "port must be an integer or a string"),
    ],
)
def test_a_misfit_raises_on_access_naming_the_object_and_the_path_but_not_the_value(content, read, path):
    thing = Thing.from_dict({"metadata": {"name": "x", "namespace": "ns"}} | content)
    assert thing.key == ObjectKey(namespace="ns", name="x")
    with pytest.raises(FieldError) as caught:
        read(thing)
    assert str(caught.value).startswith(f"Thing ns/x: {path}")
    assert "s3cret" not in str(caught.value) + repr(thing)
    assert caught.value.__cause__ is None


@pytest.mark.parametrize(
    ("values", "path"),
    [
        ({"spec": Inner(needed="a", size="many")}, "spec.size"),
        ({"spec": {"needed": "a"}}, "spec"),
        ({"tags": "abc"}, "tags"),
        ({"at": datetime(2030, 1, 1)}, "at"),  # noqa: DTZ001
        ({"ratio": float("nan")}, "ratio"),
        ({"free": {"a": [object()]}}, "free.a[0]"),
    ],
)
def test_an_assigned_misfit_raises_before_it_can_be_sent(values, path):
    with pytest.raises(FieldError) as caught:
        Thing(metadata=ObjectMeta(name="x"), **values).to_dict()
    assert (caught.value.subject, caught.value.path) == ("Thing x", path)


def test_a_misspelt_field_is_refused_with_the_nearest_name():
    with pytest.raises(TypeError, match="did you mean 'size'"):
        Inner(sizes=1)
    with pytest.raises(AttributeError, match="did you mean 'size'"):
        Inner(needed="a").sise = 1


def test_evolve_and_match_work_and_evolve_loses_nothing():
    inner = Inner.from_dict({"needed": "a", "future": 1})
    assert attrs.evolve(inner, needed="b").to_dict() == {"needed": "b", "future": 1}
    match inner:
        case Inner(needed="a", size=size):
            matched = size
    assert matched == 1


def test_a_model_shares_nothing_mutable_with_its_source_its_copies_or_its_output():
    source = {"free": {"a": [1]}, "items": [{"needed": "a"}]}
    thing = Thing.from_dict(source)
    twin = copy.copy(thing)
    source["free"]["a"].append(2)
    thing.to_dict()["items"].clear()
    twin.free["a"].append(3)
    twin.items[0].needed = "b"
    assert thing.to_dict() == TYPE_META | {"free": {"a": [1]}, "items": [{"needed": "a"}]}


def test_a_model_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        thing = Thing.from_dict({"items": [{"needed": "a"}]})
        read_everything(thing)
        watched = weakref.ref(thing)
        del thing
        assert watched() is None
    finally:
        gc.enable()


def test_mistakes_in_a_declaration_are_named():
    with pytest.raises(TypeError, match="call it key_"):
        resource("a.b/v1")(type("Bad", (Resource,), {"__annotations__": {"key": str}}))
    with pytest.raises(TypeError, match="same name on the wire"):
        model(type("Bad", (Model,), {"__annotations__": {"a_b": str, "aB": str}}))
    with pytest.raises(TypeError, match=r"Bad\.x: .* has no JSON form"):
        model(type("Bad", (Model,), {"__annotations__": {"x": complex}}))(x=1j).to_dict()
    with pytest.raises(TypeError, match="add @model"):
        type("Bad", (Model,), {"__annotations__": {"x": str}})(x="")
    with pytest.raises(ValueError, match="needs kind 'Thing'"):
        Thing.from_dict({"kind": "Other"})


def test_unstructured_has_typed_metadata_and_plain_content():
    obj = Unstructured(GroupVersionKind("a.b", "v1", "C"), metadata=ObjectMeta(name="x"))
    obj["spec"] = {"size": 1}
    obj["spec"]["size"] += 1
    assert ("spec" in obj, obj.get("spec", "size"), obj.get("spec", "size", "no", default=7)) == (True, 2, 7)
    assert obj.to_dict() == {
        "apiVersion": "a.b/v1",
        "kind": "C",
        "metadata": {"name": "x"},
        "spec": {"size": 2},
    }
    del obj["spec"]
    assert "spec" not in obj.to_dict()
    with pytest.raises(KeyError, match="use the attributes"):
        obj["metadata"]


def test_a_secrets_values_are_in_no_repr():
    applied = {"kubectl.kubernetes.io/last-applied-configuration": '{"stringData":{"k":"s3cret"}}'}
    wire = Secret(
        metadata=ObjectMeta(annotations=applied), data={"k": b"s3cret"}, string_data={"k": "s3cret"}
    )
    for obj in (wire, Secret.from_dict(wire.to_dict()), Unstructured.from_dict(wire.to_dict())):
        assert "s3cret" not in repr(obj)
        assert "czNjcmV0" not in repr(obj)
