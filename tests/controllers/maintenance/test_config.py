"""Loading: YAML, coercion, substitution, and the problems that are reported."""

import dataclasses
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import attrs
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconcilekit.controllers.maintenance import (
    CheckResult,
    ConfigError,
    ConfigFile,
    ProfileDescriptor,
    Registry,
    StateDescriptor,
    TransitionDescriptor,
    load_config,
)
from tests.controllers.maintenance.world import (
    MAINTAINED,
    OPERATIONAL,
    REQUIRED,
    check,
    document,
    go,
    instance,
    notifier,
    parameters,
    problems,
)
from tests.support.operator import EXAMPLES

SAMPLE = (EXAMPLES / "maintenance.yaml").read_text()
UPSTREAM = os.environ.get("RECONCILEKIT_UPSTREAM_CRDS")
A, B = instance("hasLabel", "a", key="a"), instance("hasLabel", "b", key="b")
ENV = {
    "ONE": "1",
    "WORD": "word",
    "EMPTY": "",
    "YES": "True",
    "PAIR": "a, b",
    "QUOTED": " 'x,y' ",
    "TIME": "5m",
}
CONFIG = "instances.check[0].config"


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
        ("text: yes", "true"),
        ("text: N", "false"),
        ("text: yEs", "yEs"),
        ("text: 'on'", "on"),
        ("text: !!str 1.10", "1.10"),
        ("text: 1.10", "1.1"),
        ("text: 1e3", "1000"),
        ("text: 010", "8"),
        ("text: 12:30", "12:30"),
        ("text: 2026-01-05", "2026-01-05"),
        ("text: ~", None),
        ("text: a\n    text: b", "b"),
        ("text: -.inf", "-Inf"),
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
        ("items: [1, null, no]", ["1", "false"]),
        ("items: {a: b}", []),
        ("span: 90", timedelta(seconds=90)),
        ("span: 0.5", timedelta(seconds=0.5)),
        ("span: 1.5h", timedelta(minutes=90)),
        ("span: '0'", timedelta(0)),
        ("span: -1h30m", timedelta(minutes=-90)),
        ("text: ${WORD}", "word"),
        ("text: ${YES}", "true"),
        ("text: ${QUOTED}", "x,y"),
        ("text: ${NO:a:b}", "a:b"),
        ("text: ${EMPTY:${WORD}}", "word"),
        ("text: <${WORD:+set}${NO:+set}>", "<set>"),
        ("text: ${${NO:WORD}}", "word"),
        ("text: $${WORD$} $x $", "${WORD} $x $"),
        ("text: ${NO:null}", None),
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


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.encode("utf-8-sig"),
        "\ufeff" + SAMPLE,
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", "\r\n"),
        "---\n" + SAMPLE.replace("\n", "  # é\n\n"),
        SAMPLE.replace("max: 2", 'max: "2"').replace("30s", "30"),
        SAMPLE.replace("instances:\n", "instances:\n  notify:\n"),
        SAMPLE.replace("{key: example.com/reboot-now, v", "&now {key: example.com/reboot-now, v").replace(
            "{key: example.com/reboot-now, r", "{<<: *now, value: null, r"
        ),
    ],
    ids=["bom", "bom in text", "utf-16", "crlf", "comments", "quoted numbers", "empty section", "anchors"],
)
def test_a_file_loads_the_same_however_it_was_saved(saved):
    assert saved != SAMPLE
    assert load_config(saved) == load_config(SAMPLE) != load_config(SAMPLE.replace("max: 2", "max: 3"))
    assert load_config(saved).warnings == ()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("#" * (4 * 2**20 + 1), "larger than 4 MiB"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "over 100,000 values",
        ),
        ("[" * 101 + "[]" + "]" * 101, "nested more than 100"),
        ("{" * 10**6, "nest"),
        ("a: &a [*a]", "no anchor"),
        ("a:\n\tb: 1", "line 2, column 1: this is not valid YAML"),
        ("check: !ready", "put the value in quotes"),
        ("message: {{ .State }}", "quote a value"),
        ("a: {<<: 1}", "takes a mapping"),
        ("- a", "must be a mapping"),
        (b"a: caf\xe9 x", "UTF-8"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_that_cannot_be_read_is_refused_whole(text, complaint):
    [(path, message)] = problems(text)
    assert path == "(file)"
    assert complaint in message


def test_references_cannot_blow_up():
    doubling = {f"v{n + 1}": f"${{v{n}}}${{v{n}}}" for n in range(40)} | {"v0": "x"}
    [(_, message)] = problems(document(check=[instance("hasLabel", key="${v40}")], **doubling))
    assert "too much text" in message


def test_every_problem_is_listed_with_its_path_and_the_nearest_name():
    checks = [
        instance("haslabel", "a"),
        None,
        instance("maxMaintenance", "room", max=0),
        {"type": "nodeCount"},
    ]
    checks += [
        instance("timeWindow", "t", start="9:00", end="8:00", weekdays="mon"),
        instance("hasLabel", "x-y", key="k"),
    ]
    checks += [instance("waitExclude", "w", duration=30, exclude=["mon", "someday"])]
    chat = notifier("slack", "chat", {"type": "periodical"}, hook="h", message="{{ if .State }}")
    transitions = [go("room && rom", "in-maintenanc"), go("x-y", REQUIRED, "nothing"), {}]
    found = dict(
        problems(
            document(
                {"name": "p", "operational": {"notify": "chat", "transitions": transitions}},
                {},
                check=checks,
                notify=[chat],
            )
            | {"intervals": None}
        )
    )
    expected = {
        "intervals.requeue": "required",
        "instances.check[0].type": "did you mean 'hasLabel'?",
        "instances.check[2].config.max": "empty or zero",
        "instances.check[3].name": "required",
        "instances.check[3].config.count": "required",
        "instances.check[4].config.start": "after end",
        "instances.check[6].config.duration": "not a duration",
        "instances.check[6].config.exclude[1]": "not a weekday",
        "instances.notify[0].config.channel": "required",
        "instances.notify[0].config.message": "no end",
        "instances.notify[0].schedule.type": "did you mean 'periodic'?",
        "profiles[0].operational.transitions[0].check": "did you mean 'room'?",
        "profiles[0].operational.transitions[0].next": "did you mean 'in-maintenance'?",
        "profiles[0].operational.transitions[1].check": "unexpected '-'",
        "profiles[0].operational.transitions[1].trigger": "instances.trigger",
        "profiles[0].operational.transitions[2].check": "required",
        "profiles[0].operational.transitions[2].next": "required",
        "profiles[1].name": "required",
    }
    assert found.keys() == expected.keys()
    assert [path for path, words in expected.items() if words not in found[path]] == []


@pytest.mark.parametrize("interval", [0, "0", "-1s"])
def test_the_interval_must_be_above_zero(interval):
    assert [path for path, _ in problems({"intervals": {"requeue": interval}})] == ["intervals.requeue"]


def test_doubtful_things_load_with_a_warning():
    checks = [
        A,
        A,
        B,
        instance("condition", "c", type="Ready", status=True),
        {"type": "affinity", "name": "f"},
    ]
    checks += [
        instance("prometheusInstant", "q", url="nowhere"),
        instance("hasLabel", "d", key="${PAIR}", valu="x"),
    ]
    triggers = [instance("alterLabel", "set-it", key="k")]
    chat = notifier("slack", "chat", {"type": "OneShot"}, hook="h", channel="c", message="m")
    transitions = [go("a&&b", REQUIRED), go("a ||\n b", REQUIRED, "set-it"), go("f", MAINTAINED)]
    profile = {"name": "p", "operational": {"enter": "set-it\n", "transitions": transitions}}
    config = load_config(
        document({"name": "p"}, profile, check=checks, trigger=triggers, notify=[chat]), env=ENV
    )
    expected = {
        "instances.check[1].name": "later one wins",
        "instances.check[3].config.status": "never matches",
        "instances.check[5].config.url": "will fail",
        "instances.check[5].config.query": "will fail",
        "instances.check[5].config.expr": "will fail",
        "instances.check[6].config.key": "would refuse",
        "instances.check[6].config.valu": "did you mean 'value'?",
        "instances.notify[0].schedule.config": "would refuse",
        "profiles[1].name": "later one wins",
        "profiles[1].operational.enter": "would refuse",
        "profiles[1].operational.transitions[0].check": "would refuse",
        "profiles[1].operational.transitions[1].check": "would refuse",
        "profiles[1].operational.transitions[1].trigger": "never used",
        "profiles[1].operational.transitions[2].check": "affinity",
    }
    found = {one.path: one.message for one in config.warnings}
    assert found.keys() == expected.keys()
    assert [path for path, words in expected.items() if words not in found[path]] == []
    assert list(config.profiles) == ["default", "p"]
    assert len(config.profiles["p"].states[OPERATIONAL].transitions) == 3


@pytest.mark.parametrize(
    ("limit", "triggers", "words"),
    [
        ({"profile": "p"}, None, None),
        ({}, "drain", "a drain belongs in"),
        ({"profile": "pp"}, None, "did you mean 'p'?"),
        ({"profile": "default"}, None, "without a profile label"),
        ({"skipAfter": "-1h"}, None, "counts no Node"),
    ],
)
def test_a_limit_that_would_not_hold_gets_a_warning(limit, triggers, words):
    profile = {"name": "p", "operational": {"transitions": [go("room", MAINTAINED, triggers)]}}
    room, drain = (
        instance("maxMaintenance", "room", max=1, **limit),
        instance("eviction", "drain", action="drain"),
    )
    warnings = load_config(document(profile, check=[room], trigger=[drain])).warnings
    assert [words in one.message for one in warnings] == ([True] if words else [])


@pytest.mark.parametrize("slip", ["password:hunter2", "password hunter2", "password=hunter2"])
@pytest.mark.parametrize("kind", ["alterLabel", "alterHypervisor"])
def test_a_value_that_a_slip_made_part_of_its_key_is_not_shown(kind, slip):
    text = f"instances: {{trigger: [{{type: {kind}, name: t, config: {{{slip}}}}}]}}"
    with pytest.raises(ConfigError, match=r"config\.password") as caught:
        load_config(text)
    assert "hunter2" not in str(caught.value)


def test_no_message_shows_a_secret_or_a_substituted_value():
    env, hidden = {"S": "hunter2 {{ hunter2"}, "${S}"
    checks = [
        instance(hidden),
        instance("wait", "w", duration=hidden),
        instance("nodeCount", "c", count=hidden),
    ]
    chat = notifier("slack", hook=["hunter2"], channel="c", message=hidden)
    profile = {"name": "p", "operational": {"enter": hidden, "transitions": [go(hidden, hidden)]}}
    found = problems(document(profile, check=checks, notify=[chat]), env=env)
    assert len(found) == 8
    for broken in ("password: *hunter2", "password: !hunter2", "password: 'hunter2", "password: hunter2: x"):
        found += problems(broken)
    lease = {"leaseName": "l", "leaseNamespace": "n", "period": 1}
    senders = [
        notifier("slack", "a", hook="hunter2", channel="c", message="m"),
        notifier("slackThread", "b", token="hunter2", channel="c", title="t", message="m", **lease),
        notifier(
            "mail", "c", address="h:25", to="t", subject="s", message="m", password="hunter2", **{"from": "f"}
        ),
    ]
    config = load_config(document({"name": "p", "operational": {"notify": "a && b && c"}}, notify=senders))
    assert "hunter2" not in repr(found) + repr(config)


@pytest.mark.parametrize(
    "text",
    [
        "a and b",
        "a == b",
        "true",
        "a.b",
        "a b",
        "(a",
        "a)",
        "a &&",
        "a & b",
        "1",
        "!" * 101 + "a",
        "(" * 101 + "a" + ")" * 101,
    ],
)
def test_a_check_chain_has_only_names_and_logic(text):
    profile = {"name": "p", "operational": {"transitions": [go(text, REQUIRED)]}}
    assert [path for path, _ in problems(document(profile, check=[A, B]))] == [
        "profiles[0].operational.transitions[0].check"
    ]


@pytest.mark.parametrize(
    ("plugin", "config", "key"),
    [
        ("checkHypervisor", {"evicted": "true"}, "evicted"),
        ("checkHypervisor", {"hypervisorId": 7}, "hypervisorId"),
        ("checkHypervisor", {"numInstances": 0}, "numInstances"),
        ("prometheusInstant", {"url": "u", "expr": "value in [1]"}, "expr"),
        ("prometheusInstant", {"url": "u", "expr": "__import__('os')"}, "expr"),
        ("timeWindow", {"start": "24:00", "end": "9:00", "weekdays": "mon"}, "start"),
        ("timeWindow", {"start": "8:00", "end": "9:00", "weekdays": []}, "weekdays"),
        ("timeWindow", {"start": "8:00", "end": "9:00", "weekdays": ""}, "weekdays"),
        (
            "timeWindow",
            {"start": "8:00", "end": "9:00", "weekdays": "mon", "exclude": ["Feb 30"]},
            "exclude[0]",
        ),
    ],
)
def test_plugins_refuse_bad_options(plugin, config, key):
    assert [path for path, _ in problems(document(check=[instance(plugin, **config)]))] == [f"{CONFIG}.{key}"]


def test_descriptors_can_stand_for_parts_of_a_mapping():
    state = StateDescriptor(transitions=(TransitionDescriptor(check="a", next="operational"),))
    plain = {"name": "p", "in-maintenance": {"transitions": [go("a", OPERATIONAL)]}}
    described = ProfileDescriptor(name="p", in_maintenance=state)
    assert load_config(document(described, check=[A])) == load_config(document(plain, check=[A]))


@dataclasses.dataclass
class AsDataclass:
    min_size: int
    tags: list[str] = dataclasses.field(default_factory=list)


class AsStruct(msgspec.Struct):
    min_size: int
    tags: list[str] = []


@pytest.mark.parametrize("struct", [AsDataclass, AsStruct])
async def test_a_new_type_gets_the_same_coercion_and_reports(struct):
    class Big:
        def __init__(self, options):
            self.settings = options.decode(struct)
            if self.settings.min_size == 13:
                raise ValueError("unlucky")

        async def check(self, p):
            return CheckResult(True, {"settings": self.settings})

    registry = Registry.default()
    registry.add_check("big", Big)
    assert (await check("big", registry, minSize="3").check(parameters())).info == {"settings": struct(3, [])}
    assert problems(document(check=[instance("big")]), registry=registry) == [
        (f"{CONFIG}.minSize", "is required")
    ]
    assert problems(document(check=[instance("big", minSize=13)]), registry=registry) == [(CONFIG, "unlucky")]
    assert "unknown check type" in problems(document(check=[instance("big")]))[0][1]


def test_a_file_is_compiled_only_when_its_content_changes(tmp_path):
    file = ConfigFile(tmp_path / "c.yaml")
    with pytest.raises(ConfigError, match=r"c\.yaml: cannot be read"):
        file.load()
    file.path.write_text(SAMPLE)
    assert file.load() is file.load()
    file.path.write_text(SAMPLE.replace("30s", "40s"))
    assert file.load().requeue_interval == timedelta(seconds=40)
    file.path.write_text("[")
    with pytest.raises(ConfigError, match=r"c\.yaml: line 2"):
        file.load()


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


UNDEFINED = "profiles[0].in-maintenance."


@pytest.mark.skipif(
    not UPSTREAM, reason="RECONCILEKIT_UPSTREAM_CRDS does not name the folder of SAP's samples"
)
class TestSamplesOfSAP:
    def read(self, name):
        return Path(UPSTREAM, "maintenance", f"{name}.yaml").read_bytes()

    @pytest.mark.parametrize("name", ["flatcar", "flatcar-and-kubelet", "e2e", "minimal", "six-profiles"])
    def test_valid_ones_load_with_nothing_that_blocks_switching_back(self, name):
        warnings = load_config(self.read(name), env={"TRUE": "true"}).warnings
        assert "intervals.notify" in [one.path for one in warnings]
        assert not any("refuse" in one.message for one in warnings)

    @pytest.mark.parametrize(
        ("name", "paths"),
        [
            ("e2e", [f"instances.{one}.config.value" for one in ("check[0]", "check[1]", "trigger[0]")]),
            (
                "invalid-docs-sections",
                ["instances.notify[0].config.channel", "instances.notify[0].config.message"],
            ),
            (
                "invalid-docs-example",
                [
                    UNDEFINED + one
                    for one in [
                        "transitions[0].next",
                        *["notify", "transitions[0].check", "transitions[0].trigger"] * 2,
                    ]
                ],
            ),
        ],
    )
    def test_invalid_ones_have_exactly_these_errors(self, name, paths):
        assert sorted(path for path, _ in problems(self.read(name), env={})) == sorted(paths)

    def test_the_format_of_2021_is_refused(self):
        assert ("instances.check[0].type", "is required") in problems(self.read("invalid-chart-2021"))
