import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from reconcilekit import (
    Client,
    ForbiddenError,
    InvalidError,
    LeaderElection,
    Manager,
    ObjectMeta,
    ObjectReconciler,
    Operator,
    Resource,
    Result,
    StrategicMergePatch,
    TooManyRequestsError,
    in_thread,
    resource,
)
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import ConfigMap, Namespace
from reconcilekit.codegen import crd_from_model
from reconcilekit.testing import (
    NeverQuietError,
    NotModelledError,
    VirtualClock,
    in_memory_cluster,
    real_cluster,
    virtual_time,
)
from tests.support.operator import eventually
from tests.testing.samples import Poster, named, poster, print_posters, reconciling_with

pytestmark = pytest.mark.cluster(kinds=[Poster])
on_both = pytest.mark.cluster("memory", "real")


@on_both
async def test_settle_waits_for_every_consequence_of_a_change(cluster):
    await cluster.start(print_posters)
    obj = await cluster.client.create(poster())
    for text in "abcde":
        obj.spec.text = text
        await cluster.client.patch(obj)
        await cluster.settle()
        page = await cluster.client.get(ConfigMap, obj.key)
        assert page.data == {"text": text}
        await cluster.client.delete(page)
        await cluster.settle()
        assert (await cluster.client.get(ConfigMap, obj.key)).metadata.uid != page.metadata.uid


@on_both
async def test_settle_waits_for_a_slow_reconcile_and_for_prompt_retries(cluster):
    attempts = []

    async def flaky(manager, request):
        await asyncio.sleep(0.05)
        attempts.append(request.key)
        if len(attempts) < 3:
            raise RuntimeError("not yet")

    await cluster.start(reconciling_with(flaky))
    await cluster.client.create(poster())
    await cluster.settle()
    assert len(attempts) == 3


@on_both
async def test_a_restart_is_recorded_as_reads_alone(cluster):
    await cluster.start(print_posters)
    await cluster.client.create(poster())
    await cluster.settle()
    assert [(str(call), call.status) for call in cluster.writes] == [("create configmaps default/sale", 201)]
    cluster.calls.clear()
    await cluster.restart()
    await cluster.settle()
    assert sorted(call.verb for call in cluster.calls) == ["list", "list", "watch", "watch"]


async def test_the_real_cluster_is_left_as_it_was_found(control_plane, client):
    async with real_cluster(control_plane) as cluster:
        await cluster.client.create(Namespace(metadata=ObjectMeta(name="short-lived")))
        held = await cluster.client.create(ConfigMap(metadata=named("held", finalizers=["example.com/hold"])))
    assert await client.find(ConfigMap, held.key) is None
    assert await client.find(Namespace, "short-lived") is None


async def test_the_operator_finalizes_the_tests_objects_while_what_they_refer_to_exists(control_plane):
    servers, polls = set(), []

    class Provider(ObjectReconciler[Poster]):
        finalizer = "example.com/server"

        async def reconcile(self, obj):
            servers.add(obj.metadata.name)

        async def finalize(self, obj):
            polls.append(await self.client.get(ConfigMap, "credentials", namespace="default"))
            if len(polls) < 3:
                return Result(requeue_after=timedelta(seconds=0.1))
            return servers.discard(obj.metadata.name)

    async with real_cluster(control_plane, kinds=[Poster]) as cluster:
        await cluster.start(lambda manager: manager.controller(Poster).complete(Provider(manager.client)))
        await cluster.client.create(ConfigMap(metadata=named("credentials")))
        await cluster.client.create(poster())
        await cluster.settle()
        assert servers == {"sale"}
    assert servers == set()


async def test_a_finalizer_that_never_ends_is_named_and_removed(control_plane, client, caplog):
    async with real_cluster(
        control_plane, kinds=[Poster], teardown_timeout=timedelta(seconds=0.3)
    ) as cluster:
        await cluster.start(reconciling_with(lambda manager, request: asyncio.Event().wait()))
        held = await cluster.client.create(Poster(metadata=named("held", finalizers=["example.com/hold"])))
    assert "posters/held" in caplog.text
    assert await client.find(Poster, held.key) is None


@pytest.mark.cluster("real")
async def test_settle_ends_though_a_lease_is_used_during_each_of_its_checks(cluster, monkeypatch):
    manager, check = await cluster.start(lambda manager: None), cluster._backend.watches_are_current

    async def as_on_a_busy_machine():
        await manager.api_reader.find(Lease, "lock", namespace="default")
        return await check()

    monkeypatch.setattr(cluster._backend, "watches_are_current", as_on_a_busy_machine)
    await cluster.settle()
    assert cluster.calls[-1].resource == "leases.coordination.k8s.io"


@pytest.mark.cluster("real")
async def test_settle_waits_for_a_watch_that_the_server_refused_at_first(cluster):
    refused = []

    def still_loading(call):
        if (call.verb, call.resource, refused) == ("watch", "posters.kit.example.com", []):
            refused.append(call)
            raise TooManyRequestsError("storage is (re)initializing")

    with cluster.intercept(still_loading):
        await cluster.start(print_posters)
        await eventually(lambda: refused)
        obj = await cluster.client.create(poster())
        await cluster.settle()
    assert await cluster.client.find(ConfigMap, obj.key)


async def test_settling_takes_no_time_and_advancing_takes_exactly_its_duration(cluster):
    times = []

    async def poll(manager, request):
        times.append(manager.clock.now())
        return Result(requeue_after=timedelta(days=100))

    start = datetime(2030, 1, 1, tzinfo=UTC)
    await cluster.start(reconciling_with(poll))
    assert (await cluster.client.create(poster())).metadata.creation_timestamp == start
    await cluster.settle()
    assert cluster.clock.now() == start
    await cluster.advance(timedelta(hours=3))
    assert (cluster.clock.now(), times) == (start + timedelta(hours=3), [start])


async def test_a_requeue_that_falls_due_at_the_end_of_an_advance_has_run(cluster):
    runs = []

    async def poll(manager, request):
        runs.append(request)
        return Result(requeue_after=timedelta(seconds=0.1))

    await cluster.start(reconciling_with(poll))
    await cluster.client.create(poster())
    await cluster.settle()
    await cluster.advance(timedelta(seconds=30))
    assert len(runs) == 301


async def test_virtual_time_still_moves_after_years():
    with virtual_time():
        clock = VirtualClock(datetime(2000, 1, 1, tzinfo=UTC))
        for _ in range(3):
            await asyncio.sleep(timedelta(days=366).total_seconds())
            await asyncio.sleep(0.001)
        assert clock.now() == datetime(2003, 1, 3, 0, 0, 0, 3000, tzinfo=UTC)


async def test_settle_returns_while_a_key_keeps_failing(cluster):
    def refuse(call):
        if call.is_write:
            raise ForbiddenError("no")

    await cluster.start(print_posters)
    with cluster.intercept(refuse):
        obj = await cluster.client.create(poster())
        await cluster.settle()
        assert {call.status for call in cluster.writes} == {403}
    await cluster.advance(timedelta(seconds=2))
    assert await cluster.client.find(ConfigMap, obj.key)


@pytest.mark.parametrize("wait", [lambda c: c.settle(), lambda c: c.advance(timedelta(hours=1))])
async def test_a_hot_loop_is_reported_instead_of_hanging(cluster, wait):
    async def wake_itself(manager, request):
        obj = await manager.client.get(Poster, request.key)
        obj.spec.text = str(obj.metadata.generation)
        await manager.client.patch(obj)

    await cluster.start(reconciling_with(wake_itself))
    await cluster.client.create(poster())
    with pytest.raises(NeverQuietError, match=r"(?s)hot loop.*patch posters default/sale"):
        await wait(cluster)


async def test_a_large_clean_up_is_no_hot_loop(cluster):
    async def sweep(manager, request):
        for page in await manager.client.list(ConfigMap):
            await manager.client.delete(page)

    for number in range(1500):
        await cluster.client.create(ConfigMap(metadata=named(f"page-{number}")))
    await cluster.start(reconciling_with(sweep))
    await cluster.client.create(poster())
    await cluster.settle()
    assert await cluster.client.list(ConfigMap) == []


async def test_settle_waits_for_a_reconciler_in_a_thread(cluster):
    done = []

    @in_thread
    def block(request):
        time.sleep(0.3)
        done.append(request.key.name)

    await cluster.start(lambda manager: manager.controller(Poster).complete(block))
    await cluster.client.create(poster())
    await cluster.settle()
    assert done == ["sale"]


async def test_the_operator_does_not_run_between_the_users_requests(cluster):
    await cluster.start(print_posters)
    await cluster.settle()
    obj = await cluster.client.create(poster())
    for _ in range(50):
        assert await cluster.client.list(ConfigMap) == []
    await cluster.client.delete(obj)
    await cluster.settle()
    assert cluster.writes == []


@pytest.mark.cluster(kinds=[])
async def test_kinds_come_from_a_file_as_it_is_now(cluster, tmp_path):
    crd, file = crd_from_model(Poster), tmp_path / "crd.json"
    file.write_text(json.dumps(crd), encoding="utf-8-sig")
    cluster.install(file)
    assert (await cluster.client.create(poster())).spec.to_dict() == {"text": "hello"}

    del crd["spec"]["scope"]
    file.write_text(json.dumps(crd))
    os.utime(file, (0, 0))
    with pytest.raises(InvalidError, match="scope: Required"):
        cluster.install(file)


async def test_a_reconcile_that_never_ends_is_named(cluster):
    await cluster.start(reconciling_with(lambda manager, request: asyncio.Event().wait()))
    await cluster.client.create(poster())
    with pytest.raises(NeverQuietError, match="poster reconciles default/sale"):
        await cluster.settle()


@pytest.mark.cluster(kinds=[])
async def test_a_kind_that_was_not_installed_is_named(cluster):
    await cluster.start(print_posters)
    with pytest.raises(NeverQuietError, match="Poster"):
        await cluster.settle()


async def test_the_error_that_stops_a_manager_reaches_the_test(cluster):
    async def explode():
        raise ZeroDivisionError

    await cluster.start(lambda manager: manager.add(explode))
    with pytest.raises(ZeroDivisionError):
        await cluster.settle()


async def test_what_is_not_modelled_reaches_the_test_even_from_a_reconciler(cluster):
    async def patch_a_list(manager, request):
        await manager.client.patch(page, StrategicMergePatch({"metadata": {"finalizers": ["example.com/a"]}}))

    page = await cluster.client.create(ConfigMap(metadata=named("page")))
    await cluster.start(reconciling_with(patch_a_list))
    await cluster.client.create(poster())
    with pytest.raises(NotModelledError, match="strategic merge"):
        await cluster.settle()


async def test_a_standby_counts_as_idle_and_takes_over_in_virtual_time(cluster):
    election = LeaderElection(name="posters", namespace="default")
    first = await cluster.start(print_posters, leader_election=election)
    await cluster.settle()
    second = await cluster.start(print_posters, leader_election=election)
    await cluster.settle()
    assert (first.elected.is_set(), second.elected.is_set()) == (True, False)
    await cluster.stop(first)
    await cluster.advance(timedelta(seconds=30))
    assert second.elected.is_set()


async def test_a_second_cluster_shares_the_time_and_nothing_else(cluster):
    async with in_memory_cluster(name="workload", clock=cluster.clock) as workload:
        await cluster.advance(timedelta(hours=1))
        here = await cluster.client.create(ConfigMap(metadata=named("page")))
        there = await Client(workload.transport).create(ConfigMap(metadata=named("page")))
    assert here.metadata.creation_timestamp == there.metadata.creation_timestamp
    assert here.metadata.uid != there.metadata.uid


async def test_nothing_is_left_running_afterwards():
    before = asyncio.all_tasks()
    async with in_memory_cluster(kinds=[Poster]) as cluster:
        await cluster.start(print_posters)
        await cluster.client.create(poster())
        await cluster.settle()
    assert asyncio.all_tasks() == before


def test_the_kit_imports_without_pytest_or_hypothesis():
    program = (
        "import sys; from reconcilekit.testing import *; print({'pytest', 'hypothesis'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def greeter(seen):
    parser = argparse.ArgumentParser()
    parser.add_argument("--greeting", default="hello")

    def setup(manager):
        async def reconcile(request):
            seen.append((manager.name, manager.flags.greeting, str(request.key)))

        manager.controller(Poster).complete(reconcile)

    return Operator(setup, name="greeter", parser=parser, manager_factory=partial(Manager, workers=2))


@on_both
async def test_an_operator_starts_and_restarts_with_its_own_flags_and_the_common_ones(cluster):
    seen = []
    await cluster.client.create(poster())
    await cluster.client.create(Poster(metadata=ObjectMeta(name="other", namespace="kube-public")))
    await cluster.start(greeter(seen), flags=["--greeting", "hi", "--namespace", "default"])
    await cluster.settle()
    await cluster.restart()
    await cluster.settle()
    assert seen == [("greeter", "hi", "default/sale")] * 2


async def test_an_operator_without_flags_gets_their_defaults_and_a_bad_flag_is_named(cluster):
    assert (await cluster.start(greeter([]))).flags.greeting == "hello"
    assert (await cluster.start(print_posters, flags=argparse.Namespace(size=1))).flags.size == 1
    with pytest.raises(ValueError, match="unrecognized arguments: --greting"):
        await cluster.start(greeter([]), flags=["--greting"])


async def test_the_chance_of_a_tests_managers_repeats_in_each_run():
    draws = []
    for _ in range(2):
        async with in_memory_cluster(kinds=[Poster]) as cluster:
            draws.append((await cluster.start(greeter([]))).random.random())
    assert draws[0] == draws[1]


@resource("kit.k8s.io/v1")
class Lane(Resource):
    pass


@pytest.mark.cluster("memory", "real", kinds=[Lane])
async def test_a_class_in_one_of_kubernetes_own_groups_is_served(cluster):
    assert (await cluster.client.create(Lane(metadata=named("fast")))).metadata.uid
    assert "annotations" not in crd_from_model(Lane)["metadata"]
