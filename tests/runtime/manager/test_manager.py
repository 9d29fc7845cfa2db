"""The order in which a Manager starts and stops its parts, and what a failure does."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from reconcilekit import Config, ConfigError, LeaderElection, Manager
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.runtime import Cluster, ShutdownTimeoutError
from reconcilekit.testing import in_memory_cluster
from tests.support.kinds import KINDS, Gadget, config_map, names
from tests.support.observing import logged, now, seconds

pytestmark = pytest.mark.cluster(kinds=KINDS)


def noting(steps, name, *, unwinds_in=1):
    async def run():
        steps.append(f"start {name}")
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(unwinds_in)
            steps.append(f"stop {name}")

    return run


async def test_parts_start_and_stop_in_order_and_leave_nothing_behind(cluster):
    steps, tasks = [], asyncio.all_tasks()
    manager = Manager(cluster.transport, leader_election=LeaderElection(name="l", namespace="default"))

    @asynccontextmanager
    async def resource():
        yield "held"
        steps.append("release")

    async def note_requests(call):
        if call.verb == "list":
            await asyncio.sleep(5)
        if call.verb == "list" or (call.verb, call.key.name) == ("create", "l"):
            steps.append(f"{call.verb} {call.resource.partition('.')[0]}")

    class ReadsWhileStopping:
        async def run(self):
            try:
                await noting(steps, "leader", unwinds_in=0)()
            finally:
                steps.append(await manager.client.list(Gadget))

    assert await manager.enter_async_context(resource()) == "held"
    manager.cache.informer(Gadget)
    manager.add(ReadsWhileStopping())
    manager.add(noting(steps, "other"), needs_leadership=False)
    with cluster.intercept(note_requests):
        async with manager.running():
            await manager.elected.wait()
            await asyncio.sleep(1)
    assert steps == [
        *("list gadgets", "start other", "create leases", "start leader"),
        *("stop other", "stop leader", [], "release"),
    ]
    assert asyncio.all_tasks() == tasks
    assert not [timer for timer in asyncio.get_running_loop()._scheduled if not timer.cancelled()]


async def test_a_late_runnable_starts_at_once_and_one_that_returns_is_just_finished(cluster):
    steps, manager = [], Manager(cluster.transport)
    manager.add(lambda: asyncio.sleep(0))
    async with manager.running():
        await manager.elected.wait()
        manager.add(noting(steps, "late"))
        await asyncio.sleep(1)
        assert steps == ["start late"]
        with pytest.raises(RuntimeError, match="only once"):
            await manager.run()
    with pytest.raises(RuntimeError, match="stopping"):
        manager.add(noting(steps, "too late"))


async def test_the_first_failure_interrupts_the_body_and_is_raised_bare(cluster, caplog):
    async def first():
        await asyncio.sleep(1)
        raise OSError("first")

    async def second():
        try:
            await asyncio.Future()
        finally:
            raise KeyError("second")

    manager = Manager(cluster.transport)
    manager.add(first)
    manager.add(second)
    with pytest.raises(OSError, match="first"):
        async with manager.running():
            await asyncio.Future()
    assert [line["error"] for line in logged(caplog, "a further part failed")] == ["'second'"]


async def test_an_error_of_the_body_is_raised_bare_after_an_orderly_stop(cluster):
    steps, manager = [], Manager(cluster.transport)
    manager.add(noting(steps, "it"))
    with pytest.raises(KeyError):  # noqa: PT012
        async with manager.running():
            await asyncio.sleep(1)
            raise KeyError
    assert steps == ["start it", "stop it"]


async def test_a_stop_during_start_up_is_prompt_and_no_error(cluster):
    manager, began = Manager(cluster.transport), now()
    manager.cache.informer(Gadget)
    with cluster.intercept(lambda call: asyncio.Future()):
        async with manager.running():
            await asyncio.sleep(1)
    assert (now() - began, manager.elected.is_set()) == (pytest.approx(1), False)


@pytest.mark.parametrize(("grace", "takes"), [(None, 100), (seconds(-1), 100), (seconds(0), 1)])
async def test_the_grace_period_can_be_unlimited_or_nothing(cluster, grace, takes):
    manager = Manager(cluster.transport, shutdown_grace_period=grace)
    manager.add(noting([], "slow", unwinds_in=100))
    async with manager.running():
        await asyncio.sleep(1)
        began = now()
    assert now() - began == pytest.approx(takes)


async def test_one_grace_period_covers_all_stages(cluster):
    manager = Manager(cluster.transport)
    manager.add(noting([], "other", unwinds_in=20), needs_leadership=False)
    manager.add(noting([], "leader", unwinds_in=20))
    with pytest.raises(ShutdownTimeoutError, match="controllers and runnables did not stop within 0:00:30"):
        async with manager.running():
            await asyncio.sleep(1)


async def test_a_bad_configuration_fails_the_start(tmp_path):
    manager = Manager(Config(kubeconfig=tmp_path / "absent"))
    with pytest.raises(ConfigError, match="absent"):
        async with manager.running():
            pytest.fail("the body must not begin")


async def test_a_cluster_can_come_and_go_under_a_running_controller(cluster):
    seen, manager = [], Manager(cluster.transport)

    async def reconcile(request):
        seen.append(request.key.name)

    controller = manager.controller(Gadget).complete(reconcile)
    async with manager.running(), in_memory_cluster(name="other", clock=cluster.clock) as other:
        async with Cluster(manager, other.transport).running() as remote:
            controller.watch(ConfigMap, cache=remote.cache)
            await remote.client.create(config_map("during"))
            assert names(await remote.client.list(ConfigMap)) == ["during"]
            await asyncio.sleep(1)
        await other.client.create(config_map("after"))
        await asyncio.sleep(1)
    assert seen == ["during"]
