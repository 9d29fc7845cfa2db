"""How long the Widget operator takes to get over a fault, by the wall clock."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.faults.conftest import relay, widgets  # noqa: F401 - fixtures
from tests.support.operator import eventually


@contextmanager
def within(limit, what):
    began = time.monotonic()
    yield
    took = time.monotonic() - began
    print(f"\n{what}: {took:.1f} s (limit {limit} s)")
    assert took <= limit


def electing(widgets):
    return ["--leader-elect", "--leader-election-namespace", widgets.namespace]


@pytest.mark.parametrize(("end", "limit"), [(signal.SIGTERM, 6), (signal.SIGKILL, 25)])
async def test_a_standby_takes_over_at_the_default_timings(widgets, control_plane, end, limit):
    with widgets.operator(control_plane.kubeconfig, *electing(widgets)) as leader:
        await leader.says("starting workers")
        with widgets.operator(control_plane.kubeconfig, *electing(widgets)) as standby:
            await standby.says("trying to become leader")
            with within(limit, f"a standby leads after {end.name}"):
                leader.process.send_signal(end)
                await standby.says("became leader")


async def test_dead_connections_are_replaced(widgets, relay):
    await widgets.create("a")
    with widgets.operator(relay.kubeconfig, "--watch-idle-timeout=2s"):
        await widgets.converge()
        relay.silence(watches=True, idle=True)
        with within(20, "converged after every connection went silent"):
            await widgets.edit("a", size=2)
            await widgets.converge()


async def test_a_rotated_token_is_taken_up(widgets, relay):
    (relay.folder / "token").write_text("one\n")
    await widgets.create("a")
    with widgets.operator(relay.write_kubeconfig(user={"tokenFile": "token"})):
        await widgets.converge()
        (relay.folder / "token").write_text("two\n")
        relay.accept_tokens(["two"])
        relay.reset()
        with within(10, "converged after the token was rotated"):
            await widgets.edit("a", size=2)
            await widgets.converge()


@pytest.mark.parametrize("idle", [True, False])
async def test_a_stop_does_not_wait_for_a_silent_server(widgets, relay, idle):
    await widgets.create("a")
    if not idle:
        relay.hang()
    with widgets.operator(relay.kubeconfig, *electing(widgets)) as operator:
        await (widgets.converge() if idle else eventually(lambda: relay.requests))
        relay.hang()
        with within(10, f"{'a leader' if idle else 'a starting operator'} exits while the server is silent"):
            assert await operator.stop() == 0


def test_twenty_thousand_widgets_and_a_thousand_cuts_leave_nothing_behind():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--capture=no",
        "--timeout=1800",
        "tests/faults/test_long_runs.py",
    ]
    assert (
        subprocess.run(command, env=os.environ | {"RECONCILEKIT_CHURN": "20000,1000"}, check=False).returncode
        == 0
    )
