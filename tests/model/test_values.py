import re
from datetime import timedelta
from fractions import Fraction

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reconcilekit import GroupVersionKind, LabelSelector, Quantity, Selector
from reconcilekit.model import FieldSelector, LabelSelectorRequirement, format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("100m", Fraction(1, 10)),
        ("1.5Gi", 3 * 2**29),
        ("1e3", 1000),
        ("1E", 10**18),
        ("-2k", -2000),
        (".5", Fraction(1, 2)),
        ("0.1n", Fraction(1, 10**9)),
    ],
)
def test_a_quantity_keeps_its_text_and_has_an_exact_value(text, value):
    assert (str(Quantity(text)), Quantity(text).value) == (text, value)


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "Gi", "1e99999", "1_0", "٣", "1\n", True])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="not a quantity"):
        Quantity(text)


def test_quantities_compare_and_add_by_value():
    assert {Quantity("1Gi"), Quantity("1024Mi")} == {Quantity(2**30)}
    assert Quantity("999m") < Quantity(1)
    assert str(Quantity("1Gi") + Quantity("512Mi")) == "1536Mi"
    assert str(Quantity("1") - Quantity("250m")) == "750m"
    assert str(3 * Quantity("1000")) == "3k"


@pytest.mark.parametrize(
    ("text", "length"),
    [("0", 0), ("90s", 90), ("1h30m", 5400), ("-1.5h", -5400), ("250ms", 0.25), ("1us", 1e-6)],
)
def test_durations_read_as_in_go(text, length):
    assert parse_duration(text) == timedelta(seconds=length)


@pytest.mark.parametrize("text", ["", "5", "1d", "h", "1h 30m", "9999999999h", "1s\n"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@given(st.timedeltas(min_value=timedelta(days=-10000), max_value=timedelta(days=10000)))
def test_durations_round_trip(duration):
    assert parse_duration(format_duration(duration)) == duration


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("app=web", True),
        ("app == web , size", True),
        ("app!=web", False),
        ("other!=web", True),
        ("app in (db, web)", True),
        ("app notin (db,web)", False),
        ("!app", False),
        ("!other,empty=", True),
        ("size>2,size<4", True),
        ("app>2", False),
    ],
)
def test_label_selectors_match_as_the_server_does(text, matches):
    selector = Selector.of(text)
    assert selector.matches({"app": "web", "size": "3", "empty": ""}) is matches
    assert Selector.of(str(selector)) == selector


@pytest.mark.parametrize(
    "labels", ["a=b,", "a in b", "a=b c", "=b", "a>x", {"a": "b,c=d"}, {"a b": "c"}, {"a": 1}]
)
def test_a_label_cannot_smuggle_in_another_test(labels):
    with pytest.raises(ValueError, match="label"):
        Selector.of(labels)


def test_a_label_selector_object_becomes_text():
    test = LabelSelectorRequirement(key="tier", operator="NotIn", values=["a", "b"])
    assert str(Selector.of(LabelSelector(match_labels={"x.io/app": "web"}, match_expressions=[test]))) == (
        "x.io/app=web,tier notin (a,b)"
    )


@given(st.text())
def test_any_text_is_one_value_in_a_field_selector(value):
    selector = FieldSelector.of({"spec.nodeName": value})
    assert FieldSelector.of(str(selector)) == selector
    assert selector.matches({"spec": {"nodeName": value}})
    assert not selector.matches({"spec": {"nodeName": value + "x"}})


def texts_of(*words):
    """Any text, and more often what nearly parses."""
    return st.text() | st.lists(st.sampled_from(words) | st.characters(), max_size=12).map("".join)


NUMBERS = ("0", "1", "25", "9" * 30, "9" * 70, ".", "+", "-", " ")


@settings(max_examples=300)
@given(
    texts_of("a", "b.c/d", "1", "=", "==", "!=", "!", "<", ">", "(", ")", ",", " ", " in ", " notin ", "\\")
)
@pytest.mark.parametrize("parse", [Selector.of, FieldSelector.of])
def test_any_text_is_a_selector_that_reads_back_or_a_value_error(parse, text):
    try:
        parsed = parse(text)
    except ValueError as error:
        assert re.search("label|field", str(error))  # noqa: PT017
    else:
        assert parse(str(parsed)) == parsed


@settings(max_examples=300)
@given(texts_of(*NUMBERS, "e", "E", "e999", "e-999", "n", "m", "k", "Mi", "Ei"))
@example("1e999")
@example("9" * 64 + "Ei")
def test_any_text_is_a_quantity_that_adds_up_or_a_value_error(text):
    try:
        quantity = Quantity(text)
    except ValueError as error:
        assert "not a quantity" in str(error)  # noqa: PT017
    else:
        assert (quantity + Quantity("1m")).value == quantity.value + Fraction(1, 1000)
        assert (float(quantity) > 0) == (quantity.value > 0)


@settings(max_examples=300)
@given(texts_of(*NUMBERS, "ns", "us", "ms", "s", "m", "h", "1h", "2562047h"))
def test_any_text_is_a_duration_that_reads_back_or_a_value_error(text):
    try:
        duration = parse_duration(text)
    except ValueError as error:
        assert "duration" in str(error)  # noqa: PT017
    else:
        assert parse_duration(format_duration(duration)) == duration


def test_a_kind_is_named_by_its_api_version():
    assert GroupVersionKind.parse("v1", "Pod") == GroupVersionKind("", "v1", "Pod")
    assert GroupVersionKind.parse("apps/v1", "Deployment").group_kind == "Deployment.apps"
    with pytest.raises(ValueError, match="do not name a kind"):
        GroupVersionKind.parse("a/b/c", "Pod")
