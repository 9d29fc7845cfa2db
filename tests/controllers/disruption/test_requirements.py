import functools
import operator
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconcilekit.controllers.disruption import LabelScheme, Requirement, Requirements

NAMED = ["a", "b", "0", "1", "2", "3", "02"]
# Beside the values that a requirement can name, each number has a spelling that none can exclude.
UNIVERSE = [*NAMED, "other", *(f"{number:+}" for number in range(-2, 7))]
COMPARISONS = {"Gt": operator.gt, "Gte": operator.ge, "Lt": operator.lt, "Lte": operator.le}

terms = st.one_of(
    st.tuples(st.sampled_from(["In", "NotIn"]), st.lists(st.sampled_from(NAMED), max_size=4)),
    st.tuples(st.sampled_from(["Exists", "DoesNotExist"]), st.just([])),
    st.tuples(st.sampled_from(list(COMPARISONS)), st.integers(0, 4).map(lambda number: [str(number)])),
)
descriptions = st.dictionaries(st.sampled_from("xy"), st.lists(terms, min_size=1, max_size=3))


def allows(op, values, value):
    if op in COMPARISONS:
        return bool(re.fullmatch(r"[+-]?\d+", value)) and COMPARISONS[op](int(value), int(values[0]))
    return {"In": value in values, "NotIn": value not in values, "Exists": True, "DoesNotExist": False}[op]


def allowed(some):
    return {value for value in UNIVERSE if all(allows(op, values, value) for op, values in some)}


def operator_of(some):
    if not allowed(some):
        return "DoesNotExist"
    if any(op == "In" for op, _ in some):
        return "In"
    return "NotIn" if allowed([term for term in some if term[0] != "NotIn"]) != allowed(some) else "Exists"


def is_negative(some):
    return operator_of(some) in ("NotIn", "DoesNotExist")


def built(description):
    return Requirements(Requirement(key, *term) for key, some in description.items() for term in some)


@settings(max_examples=300)
@given(st.lists(terms, min_size=1, max_size=4))
def test_an_intersection_is_what_brute_force_finds_in_either_order(some):
    each = [Requirement("k", *term) for term in some]
    whole = functools.reduce(Requirement.intersection, each)
    assert {value for value in UNIVERSE if whole.has(value)} == allowed(some)
    assert whole.operator == operator_of(some)
    assert whole == functools.reduce(Requirement.intersection, reversed(each))


@settings(max_examples=300)
@given(descriptions, descriptions, st.sets(st.sampled_from("xy")))
def test_compatibility_is_what_brute_force_finds(ours, theirs, undefined):
    def passes(key):
        if key not in ours:
            return key in undefined or is_negative(theirs[key])
        return allowed(ours[key]) & allowed(theirs[key]) or (
            is_negative(ours[key]) and is_negative(theirs[key])
        )

    assert built(ours).compatible(built(theirs), undefined) == all(map(passes, theirs))


@pytest.mark.parametrize(
    ("some", "fit", "unfit"),
    [
        ([("Gt", ["4"])], ["10"], ["4", "big", None]),
        ([("Gte", ["4"]), ("Lte", ["8"])], ["4", "8"], ["9", "3"]),
        ([("In", ["a", "b"]), ("NotIn", ["b"])], ["a"], ["b", None]),
        ([("In", ["a"]), ("In", ["b"])], [None], ["a"]),
        ([("Exists", []), ("NotIn", ["a"])], ["b", None], ["a"]),
        ([("NotIn", [])], ["a"], [None]),
        ([("Gt", [str(2**63 - 1)])], [None], [str(2**63 - 1)]),
        ([("Gt", ["0"])], ["+7", "007", str(2**63 - 1)], ["1_0", "1.5", " 7", "7\n", "٧", str(2**63)]),  # noqa: RUF001
    ],
)
def test_labels_are_judged_as_karpenter_judges_them(some, fit, unfit):
    def fits(value):
        return Requirements.from_labels({} if value is None else {"k": value}).compatible(built({"k": some}))

    assert [value for value in fit + unfit if fits(value)] == fit


def test_old_keys_stand_for_new_ones_on_both_sides():
    old, new = "beta.kubernetes.io/arch", "kubernetes.io/arch"
    assert Requirements.from_labels({old: "arm64"}).compatible(built({new: [("In", ["arm64"])]}))
    assert not Requirements.from_labels({new: "amd64"}).compatible(built({old: [("NotIn", ["amd64"])]}))
    assert Requirements.from_labels({old: "arm64", new: "amd64"}) == {new: Requirement(new, "DoesNotExist")}


def test_a_scheme_is_frozen_and_extending_it_changes_no_other():
    extended = LabelScheme().extended(aliases={"a": "b"}, reserved=["r"])
    assert (extended.aliases["a"], extended.reserved, "r" in extended.well_known) == ("b", {"r"}, True)
    assert "a" not in LabelScheme().aliases
    with pytest.raises(TypeError):
        extended.aliases["c"] = "d"


@pytest.mark.parametrize("term", [("Near", ["1"]), ("Gt", []), ("Lt", ["big"]), ("Gte", ["1", "2"])])
def test_a_requirement_that_makes_no_sense_is_an_error_that_names_its_key(term):
    with pytest.raises(ValueError, match="cpus"):
        Requirement("cpus", *term)


def test_a_bare_string_is_not_taken_for_its_letters():
    with pytest.raises(TypeError, match="a list"):
        Requirement("k", "In", "abc")
