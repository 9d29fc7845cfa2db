from datetime import timedelta

import pytest

from reconcilekit import Condition
from reconcilekit.controllers.disruption import ConditionSet
from tests.controllers.disruption.karpenter import START, FixedClock, claim, condition

LATER = START + timedelta(hours=1)


def opened(obj):
    return ConditionSet(obj, clock=FixedClock(LATER + timedelta(microseconds=5)))


def said(one):
    return one.status, one.reason, one.message


def types(obj):
    return [one.type for one in obj.status.conditions]


def test_opening_adds_what_is_missing_as_unknown_since_creation():
    conditions = opened(new := claim(true=()))
    assert types(new) == ["Launched", "Registered", "Initialized", "Ready"]
    assert said(conditions.get("Launched")) == (
        "Unknown",
        "AwaitingReconciliation",
        "object is awaiting reconciliation",
    )
    assert said(conditions.get("Ready")) == (
        "Unknown",
        "ReconcilingDependents",
        "Launched=Unknown, Registered=Unknown, Initialized=Unknown",
    )
    assert {(one.last_transition_time, one.observed_generation) for one in new.status.conditions} == {
        (START, 1)
    }


def test_the_time_moves_only_with_the_status_and_repeating_a_set_changes_nothing():
    conditions = opened(obj := claim())
    assert conditions.set_true("Launched", "Again")
    assert conditions.get("Launched").last_transition_time == START
    assert conditions.set_true("Drifted")
    assert conditions.get("Drifted").to_dict() == condition("Drifted", at=LATER)
    before = obj.to_dict()
    assert not conditions.set_true("Drifted")
    assert obj.to_dict() == before


def test_ready_lists_its_unhealthy_dependents_latest_first():
    conditions = opened(claim(true=["Registered"]))
    conditions.set_false("Initialized", "Broken")
    assert said(conditions.get("Ready")) == (
        "False",
        "UnhealthyDependents",
        "Initialized=False, Launched=Unknown",
    )
    conditions.set_true("Initialized")
    conditions.set_true("Launched")
    conditions.set_false("Drifted", "NoDependent")
    assert said(conditions.get("Ready")) == ("True", "Ready", "")


def test_a_dependent_of_an_older_generation_makes_ready_unknown_even_if_it_is_false():
    obj = claim()
    obj.status.conditions[0] = Condition.from_dict(condition("Launched", "False", generation=0))
    conditions = opened(obj)
    conditions.set_true("Drifted")
    assert said(conditions.get("Ready")) == ("Unknown", "ReconcilingDependents", "Launched=False")


def test_a_set_sorts_by_time_and_a_clear_by_type_and_other_conditions_survive_both():
    foreign = {"type": "Alien", "status": "True", "lastTransitionTime": "2030-01-01T00:30:00Z", "extra": 1}
    obj = claim()
    obj.status.conditions.insert(0, Condition.from_dict(foreign))
    conditions = opened(obj)
    conditions.set_true("Drifted")
    assert types(obj) == ["Launched", "Registered", "Initialized", "Alien", "Drifted", "Ready"]
    obj.metadata.generation = 2
    assert conditions.clear("Drifted")
    assert not conditions.clear("Drifted")
    assert types(obj) == ["Alien", "Initialized", "Launched", "Ready", "Registered"]
    assert conditions.is_true("Ready")
    assert conditions.get("Alien").to_dict() == foreign


@pytest.mark.parametrize("type", ["Ready", "Launched"])
def test_ready_and_its_dependents_cannot_be_cleared(type):
    with pytest.raises(ValueError, match=type):
        opened(claim()).clear(type)
