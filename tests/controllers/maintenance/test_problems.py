"""The errors and warnings that a file gets, and what they must not show."""

import pytest

from reconcilekit.controllers.maintenance import (
    ConfigError,
    load_config,
)
from tests.controllers.maintenance.samples import CONFIG, ENV, A, B
from tests.controllers.maintenance.world import (
    MAINTAINED,
    OPERATIONAL,
    REQUIRED,
    document,
    go,
    instance,
    notifier,
    problems,
)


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
        instance("condition", "c", type="Ready", status="Yes"),
        {"type": "affinity", "name": "f"},
    ]
    checks += [
        instance("prometheusInstant", "q", url="nowhere"),
        instance("hasLabel", "d", key="${PAIR}", comment="x"),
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
        "instances.check[3].config.status": "none of True",
        "instances.check[5].config.url": "will fail",
        "instances.check[5].config.query": "will fail",
        "instances.check[5].config.expr": "will fail",
        "instances.check[6].config.key": "would refuse",
        "instances.check[6].config.comment": "ignored",
        "instances.notify[0].schedule.config": "would refuse",
        "profiles[1].name": "later one wins",
        "profiles[1].operational.enter": "would refuse",
        "profiles[1].operational.transitions[0].check": "would refuse",
        "profiles[1].operational.transitions[1].check": "would refuse",
        "profiles[1].operational.transitions[1].trigger": "of the first transition",
        "profiles[1].operational.transitions[2].check": "affinity",
    }
    found = {one.path: one.message for one in config.warnings}
    assert found.keys() == expected.keys()
    assert [path for path, words in expected.items() if words not in found[path]] == []
    assert list(config.profiles) == ["default", "p"]
    assert len(config.profiles["p"].states[OPERATIONAL].transitions) == 3


@pytest.mark.parametrize(
    ("limit", "words"), [({"profile": "pp"}, "did you mean 'p'?"), ({"skipAfter": "-1h"}, "count no Node")]
)
def test_a_limit_that_would_not_hold_is_refused(limit, words):
    room = instance("maxMaintenance", "room", max=1, **limit)
    [(path, message)] = problems(document({"name": "p"}, check=[room]))
    assert (path, words in message) == (f"{CONFIG}.{next(iter(limit))}", True)


@pytest.mark.parametrize(
    ("inside", "beside", "path", "words"),
    [
        ({"excludes": ["Jan 7"]}, {}, "config.excludes", "did you mean 'exclude'?"),
        ({"excludedDays": ["Jan 7"]}, {}, "config.excludedDays", "did you mean 'exclude'?"),
        ({"exclude": ["Jan 6"], "Exclude": ["Jan 7"]}, {}, "config.Exclude", "did you mean 'exclude'?"),
        ({"exclude": {"Jan 7": None}}, {}, "config.exclude", "must be a list"),
        ({}, {"exclude": ["Jan 7"]}, "exclude", "belongs under config"),
    ],
)
def test_a_slip_that_would_lose_a_freeze_day_is_refused(inside, beside, path, words):
    window = instance("timeWindow", start="0:00", end="23:59", weekdays="mon", **inside) | beside
    [(found, message)] = problems(document(check=[window]))
    assert (found, words in message) == (f"instances.check[0].{path}", True)


def test_a_variable_may_be_named_much_like_a_section():
    config = load_config({"interval": "5m", "intervals": {"requeue": "${interval}"}})
    assert config.requeue_interval.total_seconds() == 300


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
