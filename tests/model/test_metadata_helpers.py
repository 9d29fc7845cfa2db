from datetime import UTC, datetime, timedelta

import pytest

from reconcilekit import (
    ObjectMeta,
    OwnerReference,
    add_finalizer,
    controller_of,
    find_condition,
    is_condition_false,
    is_condition_true,
    is_controlled_by,
    remove_condition,
    remove_finalizer,
    remove_owner_reference,
    set_condition,
    set_controller_reference,
    set_owner_reference,
)
from reconcilekit.model import AlreadyOwnedError
from tests.support.kinds import Gadget, Zone, config_map

NOON = datetime(2030, 1, 1, 12, 0, 0, 999, tzinfo=UTC)


def owner(name="a", uid="1", namespace="default"):
    return Gadget(metadata=ObjectMeta(name=name, namespace=namespace, uid=uid))


def test_a_reference_to_the_same_group_kind_and_name_is_replaced_in_place():
    child = config_map()
    older = OwnerReference(api_version="test.reconcilekit.dev/v0", kind="Gadget", name="a", uid="0")
    child.metadata.owner_references = [older]
    set_owner_reference(child, owner=owner("b", "2"))
    set_controller_reference(child, owner=owner())
    base = {"apiVersion": "test.reconcilekit.dev/v1", "kind": "Gadget"}
    assert child.to_dict()["metadata"]["ownerReferences"] == [
        base | {"name": "a", "uid": "1", "controller": True, "blockOwnerDeletion": True},
        base | {"name": "b", "uid": "2"},
    ]
    assert is_controlled_by(child, owner=owner())
    assert not is_controlled_by(child, owner=owner(uid="re-created"))


def test_an_object_has_one_controller_until_that_is_removed():
    child = config_map()
    set_controller_reference(child, owner=owner())
    with pytest.raises(AlreadyOwnedError, match="controlled by Gadget a"):
        set_controller_reference(child, owner=owner("b"))
    remove_owner_reference(child, owner=owner())
    assert controller_of(child) is None
    with pytest.raises(ValueError, match="not owned"):
        remove_owner_reference(child, owner=owner())


def test_a_namespaced_owner_owns_only_in_its_namespace_and_a_cluster_scoped_one_anywhere():
    zone = Zone(metadata=ObjectMeta(name="z", uid="9"))
    for child in (zone, config_map(namespace="other")):
        with pytest.raises(ValueError, match="own namespace"):
            set_owner_reference(child, owner=owner())
    with pytest.raises(ValueError, match="no UID"):
        set_owner_reference(config_map(), owner=owner(uid=""))
    set_controller_reference(child, owner=zone)
    assert controller_of(child).name == "z"


def test_finalizer_edits_say_whether_they_changed_anything():
    obj = config_map(finalizers=["a", "b", "a"])
    assert [add_finalizer(obj, "a"), add_finalizer(obj, "c")] == [False, True]
    assert [remove_finalizer(obj, "a"), remove_finalizer(obj, "a")] == [True, False]
    assert obj.metadata.finalizers == ["b", "c"]


def test_a_conditions_time_moves_only_with_its_status():
    conditions, later = [], NOON + timedelta(hours=1)
    assert set_condition(conditions, "Ready", False, reason="A", now=NOON)
    assert set_condition(conditions, "Other", "Unknown", reason="A", now=NOON)
    assert not set_condition(conditions, "Ready", "False", reason="A", now=later)
    assert set_condition(conditions, "Ready", False, reason="B", observed_generation=2, now=later)
    assert conditions[0].to_dict() == {
        "type": "Ready",
        "status": "False",
        "reason": "B",
        "message": "",
        "observedGeneration": 2,
        "lastTransitionTime": "2030-01-01T12:00:00Z",
    }
    assert set_condition(conditions, "Ready", True, reason="B", now=later)
    assert find_condition(conditions, "Ready").last_transition_time == later.replace(microsecond=0)
    assert [condition.type for condition in conditions] == ["Ready", "Other"]


def test_an_absent_condition_is_neither_true_nor_false():
    conditions = []
    set_condition(conditions, "Ready", True, reason="A")
    assert (is_condition_true(conditions, "Ready"), is_condition_false(conditions, "Ready")) == (True, False)
    assert [remove_condition(conditions, "Ready"), remove_condition(conditions, "Ready")] == [True, False]
    assert (is_condition_true(conditions, "Ready"), is_condition_false(conditions, "Ready")) == (False, False)


def test_a_condition_always_fits_the_standard_schema():
    conditions = []
    with pytest.raises(ValueError, match="CamelCase"):
        set_condition(conditions, "Ready", True, reason="not ready")
    set_condition(conditions, "Ready", True, reason="A", message="x" + "é" * 40000)
    assert len(conditions[0].message.encode()) == 32767
