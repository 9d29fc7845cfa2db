"""How one value of the file is read, coerced and substituted."""

from datetime import timedelta

import attrs
import pytest

from reconcilekit.controllers.maintenance import (
    ConfigError,
    Registry,
    load_config,
)
from tests.controllers.maintenance.samples import CONFIG, ENV


@attrs.frozen
class Probe:
    text: str | None = None
    number: int | None = None
    flag: bool | None = None
    items: list[str] | None = None
    span: timedelta | None = None


def probed(line, top=""):
    """What one line of YAML in an instance's config is decoded to, and the warnings."""
    registry, seen = Registry(), []
    registry.add_check("probe", lambda options: seen.append(options.decode(Probe)))
    text = f"{top}\nintervals: {{requeue: 1}}\ninstances:\n check:\n - type: probe\n   name: a\n   config:\n    {line}"
    config = load_config(text, registry=registry, env=ENV)
    return getattr(seen[0], line.partition(":")[0]), config.warnings


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("text: yes", "yes"),
        ("text: N", "N"),
        ("text: yEs", "yEs"),
        ("text: 'on'", "on"),
        ("text: !!str 1.10", "1.10"),
        ("text: 1.10", "1.10"),
        ("text: 1e3", "1e3"),
        ("text: 010", "010"),
        ("text: 12:30", "12:30"),
        ("text: 2026-01-05", "2026-01-05"),
        ("text: ~", None),
        ("text: a\n    text: b", "b"),
        ("text: -.inf", "-.inf"),
        ("text: a\n    <<: [{text: b}, {text: c}]", "b"),
        ("text: a\n---\nnot: [read", "a"),
        ("number: '3'", 3),
        ("number: '0x10'", 16),
        ("number: -2.9", -2),
        ("number: 1_000", 1000),
        ("flag: 'T'", True),
        ("flag: '0'", False),
        ("flag: off", False),
        ("items: a", ["a"]),
        ("items: [1, null, no]", ["1", "no"]),
        ("items: {}", []),
        ("items: 1.30", ["1.30"]),
        ("items: ${NO:1.30, 007}", ["1.30", "007"]),
        ("text: ${NO:0123456}", "0123456"),
        ("number: ${NO:null}", None),
        ("span: 90", timedelta(seconds=90)),
        ("span: 0.5", timedelta(seconds=0.5)),
        ("span: 1.5h", timedelta(minutes=90)),
        ("span: '0'", timedelta(0)),
        ("span: -1h30m", timedelta(minutes=-90)),
        ("text: ${WORD}", "word"),
        ("text: ${YES}", "True"),
        ("text: ${QUOTED}", "x,y"),
        ("text: ${NO:a:b}", "a:b"),
        ("text: ${EMPTY:${WORD}}", "word"),
        ("text: <${WORD:+set}${NO:+set}>", "<set>"),
        ("text: ${${NO:WORD}}", "word"),
        ("text: $${WORD$} $x $", "${WORD} $x $"),
        ("text: ${NO:null}", "null"),
        ("text: ${NO:}", None),
        ("text: ${PAIR}", "a, b"),
        ("text: '{{ .State }} ${WORD}'", "{{ .State }} word"),
        ("text: ${NO:$$$}}", "$}"),
        ("number: ${ONE}0", 10),
        ("flag: ${NO:on}", True),
        ("items: ${PAIR}", ["a", "b"]),
        ("items: '[${ONE}, \"a,b\"]'", ["1", "a,b"]),
        ("span: ${TIME}", timedelta(minutes=5)),
    ],
)
def test_values_are_read_coerced_and_substituted_as_existing_files_expect(line, expected):
    assert probed(line)[0] == expected


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("text: [a]", "must be text"),
        ("items: {a: b}", "must be a list"),
        ("number: yes", "must be a number"),
        ("number: '1.5'", "whole number"),
        ("number: .nan", "must be a number"),
        ("number: 1e300", "too large"),
        ("flag: 1", "true or false"),
        ("flag: 'yes'", "true or false"),
        ("span: '30'", "duration"),
        ("span: 1d", "duration"),
        ("span: 1e300", "duration"),
        ("span: ${ONE}", "duration"),
        ("text: ${NO}", "unset"),
        ("text: ${EMPTY}", "unset or empty"),
        ("text: ${NO:?ask the admin}", "ask the admin"),
        ("text: ${WORD", "not closed"),
        ("text: ${loop}", "circle"),
        ("number: '{${ONE}'", "unbalanced"),
        ("text: a ${list}", "list or a mapping"),
    ],
)
def test_a_value_that_does_not_fit_is_reported_at_its_path(line, complaint):
    with pytest.raises(ConfigError, match=complaint) as caught:
        probed(line, top="loop: ${loop}\nlist: [a]")
    assert [one.path for one in caught.value.problems] == [f"{CONFIG}.{line.partition(':')[0]}"]


def test_a_top_level_key_comes_before_the_environment():
    assert probed("text: ${WORD}", top="WORD: file-${ONE}")[0] == "file-1"
    assert probed("items: ${days}", top="days: [mon, tue]")[0] == ["mon", "tue"]
    assert probed("text: ${version}", top="version: 1.30")[0] == "1.30"
    assert probed("flag: ${wanted}", top="wanted: yes")[0] is True


@pytest.mark.parametrize(("text", "count"), [("1.30", 1), ("${YES}", 1), ("1.3", 0), ("'1.30'", 0)])
def test_text_that_saps_controller_would_change_gets_a_warning(text, count):
    assert ["as it is written" in one.message for one in probed(f"text: {text}")[1]] == [True] * count
