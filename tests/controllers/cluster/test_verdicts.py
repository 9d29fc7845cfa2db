from datetime import UTC, datetime, timedelta

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconcilekit import Condition
from reconcilekit.api.coordination.v1 import Lease, LeaseSpec
from reconcilekit.api.core.v1 import Taint, Toleration
from reconcilekit.controllers.cluster import Cluster, time_until_eviction
from reconcilekit.controllers.cluster.api import ClusterSpec, ClusterStatus
from reconcilekit.controllers.cluster.health import SILENCE_MESSAGE, Health, HealthPolicy

NOW = datetime(2030, 1, 1, tzinfo=UTC)
ZERO, SECOND = timedelta(0), timedelta(seconds=1)
POLICY = HealthPolicy(grace=40 * SECOND, startup_grace=60 * SECOND, failover_timeout=300 * SECOND)

quick = settings(derandomize=True, deadline=None, max_examples=100)
spans = st.integers(0, 600).map(lambda seconds: seconds * SECOND)
values = st.sampled_from([None, "", "v"])
statuses = st.sampled_from([None, "True", "False", "Unknown"])
modes = st.sampled_from(["Push", "Pull"])
one_taint = st.builds(
    lambda key, effect, value, age: Taint(key=key, effect=effect, value=value, time_added=NOW - age),
    st.sampled_from("ab"),
    st.sampled_from(["NoExecute", "NoExecute", "NoSchedule"]),
    values,
    spans,
)
one_toleration = st.builds(
    lambda key, operator, seconds: Toleration(key=key, operator=operator, toleration_seconds=seconds),
    st.sampled_from([None, "", "a", "b"]),
    st.sampled_from([None, "Exists", "Exists", "Equal", "Gt"]),
    st.none() | st.integers(-5, 900) | st.just(2**63 - 1),
)
some_taints, some_tolerations = st.lists(one_taint, max_size=3), st.lists(one_toleration, max_size=4)


@pytest.mark.parametrize(
    ("toleration", "value", "matches"),
    [
        ({"operator": "Exists"}, "v", True),
        ({"operator": "Exists", "key": "b"}, None, False),
        ({"operator": "Exists", "effect": "NoSchedule"}, None, False),
        ({"operator": "Exists", "effect": "NoExecute", "key": "a"}, None, True),
        ({"key": "a", "value": ""}, None, True),
        ({"key": "a", "operator": "Equal"}, "", True),
        ({"key": "a"}, "v", False),
        ({"value": "v"}, "v", True),
        ({"key": "a", "operator": "Gt", "value": "v"}, "v", False),
    ],
)
def test_which_tolerations_match(toleration, value, matches):
    taint = Taint(key="a", effect="NoExecute", value=value)
    assert time_until_eviction([taint], [Toleration(**toleration)], NOW) == (None if matches else ZERO)


def test_the_first_match_counts_and_runs_from_the_oldest_taint_that_it_matches():
    old = Taint(key="old", effect="NoExecute", time_added=NOW - 50 * SECOND)
    new = Taint(key="new", effect="NoExecute", time_added=NOW)
    tolerations = [Toleration(key="old"), Toleration(operator="Exists", toleration_seconds=60)]
    assert time_until_eviction([old], tolerations, NOW) is None
    assert time_until_eviction([new], tolerations, NOW) == 60 * SECOND
    assert time_until_eviction([old, new], tolerations, NOW) == 10 * SECOND


@quick
@given(some_taints, some_tolerations, spans)
def test_the_moment_of_an_eviction_does_not_move_as_time_passes(taints, tolerations, passed):
    first = time_until_eviction(taints, tolerations, NOW)
    later = time_until_eviction(taints, tolerations, NOW + passed)
    assert later == (None if first is None else max(first - passed, ZERO))


@quick
@given(some_taints, some_tolerations, one_taint)
def test_a_further_taint_never_postpones_an_eviction(taints, tolerations, extra):
    before = time_until_eviction(taints, tolerations, NOW)
    after = time_until_eviction([extra, *taints], tolerations, NOW)
    assert before is None or after <= before
    assert extra.effect == "NoExecute" or after == before
    assert after == time_until_eviction([*reversed(taints), extra], tolerations, NOW)


@quick
@given(some_taints, some_tolerations)
def test_tolerating_all_is_safe_and_tolerating_nothing_is_not(taints, tolerations):
    assert time_until_eviction(taints, [Toleration(operator="Exists"), *tolerations], NOW) is None
    evicts = any(taint.effect == "NoExecute" for taint in taints)
    assert time_until_eviction(taints, [], NOW) == (ZERO if evicts else None)


def member(mode, status, message=""):
    conditions = [Condition(type="Ready", status=status, message=message)] if status else []
    return Cluster(spec=ClusterSpec(sync_mode=mode), status=ClusterStatus(conditions=conditions))


def lease(number):
    return Lease(spec=LeaseSpec(renew_time=None if number is None else NOW + number * timedelta(hours=1)))


@quick
@given(statuses, st.lists(st.none() | st.integers(-99, 99), unique=True), st.integers(1, 40))
def test_an_agent_that_renews_within_its_grace_is_never_unreachable(status, renewals, gap):
    cluster, now = member("Pull", status), ZERO
    health = Health.at_first_sight(cluster.ready, now, age=1000 * SECOND)
    for renewal in renewals:
        health = health.with_lease(lease(renewal), now, source="cache")
        now += gap * SECOND
        assert POLICY.silence_reason(cluster, health, now) is None
        assert status == "False" or POLICY.failover_taints(cluster, health, now).add is None


@quick
@given(st.lists(st.tuples(st.sampled_from(["cache", "server", "verdict"]), spans)))
def test_neither_an_old_renewal_nor_our_own_verdict_is_a_sign_of_life(steps):
    health, now = Health.at_first_sight(member("Pull", "True").ready, ZERO, age=ZERO), ZERO
    seen = {"cache": lease(1), "server": lease(2)}
    for source, last in seen.items():
        health = health.with_lease(last, now, source=source)
    for step, passed in steps:
        now += passed
        if step == "verdict":
            health = health.with_ready(member("Pull", "Unknown", SILENCE_MESSAGE).ready, now)
        else:
            health = health.with_lease(seen[step], now, source=step)
    assert health.heard_at == ZERO


@quick
@given(modes, statuses, spans, spans, st.booleans())
def test_no_verdict_comes_early_or_while_we_cannot_hear(mode, status, now, outage_end, is_deaf):
    cluster = member(mode, status)
    health = Health(ready=cluster.ready, heard_at=ZERO, changed_at=ZERO, is_deaf=is_deaf)
    silent = mode == "Pull" and status != "Unknown" and now > (40 if status else 60) * SECOND
    assert bool(POLICY.silence_reason(cluster, health, now)) == (silent and not is_deaf)
    failing = status == "False" or (status == "Unknown" and not (mode == "Pull" and is_deaf))
    change = POLICY.failover_taints(cluster, health, now, counting_from=outage_end)
    assert (change.add is not None) == (failing and now - outage_end > 300 * SECOND)
    assert attrs.evolve(POLICY, failover_timeout=None).failover_taints(cluster, health, now).add is None
