"""Whatever the file holds, it loads or raises `ConfigError`."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconcilekit.controllers.maintenance import (
    ConfigError,
    load_config,
)
from tests.controllers.maintenance.samples import ENV, A
from tests.controllers.maintenance.world import (
    REQUIRED,
    document,
    go,
    instance,
    notifier,
)


def soup(*words):
    return st.lists(st.sampled_from(words) | st.text(max_size=2), max_size=14).map("".join)


def loads_or_is_refused(source):
    with suppress(ConfigError):
        load_config(source, env=ENV)


@settings(max_examples=200)
@given(soup("a", "b", "value", "1e999", "0", "!", "-", "(", ")", "&&", "||", "**", "/", "%", "<=", " "))
def test_any_expression_loads_or_is_refused(text):
    profile = {"name": "p", "operational": {"enter": text, "transitions": [go(text, REQUIRED)]}}
    loads_or_is_refused(document(profile, check=[A, instance("prometheusInstant", url=text, expr=text)]))


@settings(max_examples=300)
@given(
    soup(
        "{{",
        "}}",
        "{{ ",
        " }}",
        "-",
        "if ",
        "else",
        "end",
        "range ",
        "with ",
        "$x",
        ":=",
        ",",
        ".Node",
        "(",
        ")",
        "|",
        '"',
        "`",
        "/*",
        "*/",
        "index ",
        "1",
    )
)
def test_any_template_loads_or_is_refused(text):
    loads_or_is_refused(
        document(notify=[notifier("slack", hook="h", channel="c", message=f"{{{{{text}}}}}")])
    )


@settings(max_examples=200)
@given(soup("1", "9" * 20, ".", "-", "h", "ms", "µs", "e9", "0x") | st.floats() | st.integers())
def test_any_duration_loads_or_is_refused(value):
    loads_or_is_refused(
        document(check=[instance("wait", duration=value)]) | {"intervals": {"requeue": value}}
    )


@settings(max_examples=200)
@given(
    soup("${", "}", "$", ":", ":+", ":?", "ONE", "PAIR", "self", "instances", "[", "]", ",", '"', "'", "\\")
)
def test_any_substitution_loads_or_is_refused(text):
    limit = instance("maxMaintenance", max=text, profile=text, groupBy=text, skipAfter=text)
    loads_or_is_refused(document(text, check=[limit], self=text, dashboard=text))


KEYS = [
    "intervals",
    "requeue",
    "instances",
    "check",
    "notify",
    "type",
    "name",
    "config",
    "schedule",
    "profiles",
    "operational",
    "transitions",
    "next",
    "dashboard",
    "labelFilter",
]
LEAVES = st.sampled_from([None, True, 1, 1.5, "", "wait", "slack", "periodic", "operational"])
TREES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=8,
)


@given(
    TREES,
    TREES,
    soup("a", ": ", "- ", "\n", " ", "[", "]", "{", "}", "&a ", "*a", "<<", "!!int ", "? ", "'", "|"),
)
def test_any_shape_loads_or_is_refused(first, second, text):
    loads_or_is_refused(text)
    loads_or_is_refused({"intervals": first, "instances": second, "profiles": first, "dashboard": second})
    profile = {"name": first, "operational": {"transitions": second}, "in-maintenance": second}
    loads_or_is_refused(
        document(profile, check=[first], notify=[{"type": "mail", "config": first, "schedule": second}])
    )


def test_references_to_a_list_count_against_the_limit_of_the_file():
    def file(count):
        profiles = [{"name": f"p{n}", "operational": {"transitions": "${shared}"}} for n in range(count)]
        return document(*profiles, check=[A], shared=[go("a", REQUIRED)] * count)

    assert "p19" in load_config(file(20)).profiles
    with pytest.raises(ConfigError, match="with its references, it has over 100,000 values"):
        load_config(file(400))
