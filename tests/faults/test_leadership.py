import asyncio
import signal
import subprocess
from contextlib import ExitStack

from reconcilekit import LeaderElection, Manager, ObjectMeta
from reconcilekit.api.coordination.v1 import Lease
from tests.support.kinds import key
from tests.support.observing import seconds
from tests.support.operator import eventually
from tests.support.relay import Relay


def electing(widgets, *, duration, deadline):
    return [
        *(
            "--leader-elect",
            "--leader-election-namespace",
            widgets.namespace,
            "--leader-elect-retry-period",
            "250ms",
        ),
        *("--leader-elect-lease-duration", duration, "--leader-elect-renew-deadline", deadline),
    ]


async def released(client, name, namespace):
    """A Lease that is there already can be taken at once."""
    await client.create(Lease(metadata=ObjectMeta(name=name, namespace=namespace)))


def writes(relay):
    return [seen.path for seen in relay.requests if seen.is_write]


async def test_a_deposed_leader_writes_nothing_when_it_wakes_and_exits(
    widgets, relay, control_plane, tmp_path
):
    flags = electing(widgets, duration="7s", deadline="6s")
    await released(widgets.client, "widget-operator", widgets.namespace)
    await widgets.create("a")
    with (
        Relay(tmp_path, upstream=control_plane.kubeconfig) as other,
        widgets.operator(relay.kubeconfig, *flags) as old,
    ):
        await widgets.converge()
        with widgets.operator(other.kubeconfig, *flags) as new:
            await eventually(lambda: any("leases/" in seen.path for seen in other.requests))
            assert writes(other) == []
            old.process.send_signal(signal.SIGSTOP)
            await new.says("became leader")
            # Only the old leader hears of this one, so it has every reason to write.
            other.delay_watch("widgets", 600)
            await eventually(lambda: len(other.open_watches) == 2)
            await widgets.create("tempting")
            relay.requests.clear()
            old.process.send_signal(signal.SIGCONT)
            assert await old.exit_status() == 1
            # A renewal may have been on its way out at the pause. Its stale version makes it harmless.
            assert [path for path in writes(relay) if "/leases/" not in path] == []
            assert "was not renewed" in old.output
            assert new.is_running


async def test_a_stopped_leader_hands_over_without_the_lease_running_out(widgets, control_plane):
    flags = electing(widgets, duration="1h", deadline="1m")
    await released(widgets.client, "widget-operator", widgets.namespace)
    with widgets.operator(control_plane.kubeconfig, *flags) as old:
        await old.says("became leader")
        with widgets.operator(control_plane.kubeconfig, *flags) as new:
            await new.says("trying to become leader")
            assert await old.stop() == 0
            await widgets.create("a")
            await widgets.converge()
            assert await new.stop() == 0


async def test_a_lease_passes_to_kube_controller_manager_and_back(control_plane, client, namespace):
    def candidate():
        timings = {"lease_duration": seconds(8), "renew_deadline": seconds(7), "retry_period": seconds(0.25)}
        election = LeaderElection(name="shared", namespace=namespace, release_on_stop=True, **timings)
        return Manager(control_plane.config, leader_election=election).running()

    async def record():
        return (await client.get(Lease, key("shared", namespace))).spec

    async def stays_with_its_holder():
        """For longer than the Lease lasts, so only renewals that the other side understands can keep it."""
        first = await record()

        async def renewed_long_enough():
            return (await record()).renew_time - first.renew_time > seconds(9)

        await eventually(renewed_long_enough)
        assert (await record()).holder_identity == first.holder_identity
        return first.lease_transitions

    async def is_taken():
        return (await record()).holder_identity

    command = [
        control_plane.kubectl.with_name("kube-controller-manager"),
        *(f"--kubeconfig={control_plane.kubeconfig}", "--secure-port=0", "--controllers=ttl-after-finished"),
        *("--leader-elect-resource-name=shared", f"--leader-elect-resource-namespace={namespace}"),
        *(
            "--leader-elect-lease-duration=8s",
            "--leader-elect-renew-deadline=7s",
            "--leader-elect-retry-period=250ms",
        ),
    ]
    with ExitStack() as stack:
        async with candidate() as first:
            await first.elected.wait()
            go = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(go.kill)
            assert await asyncio.to_thread(
                any, ("ttempting to acquire leader lease" in line for line in go.stderr)
            )
            assert await stays_with_its_holder() == 0
        await eventually(is_taken)
        async with candidate() as second:
            assert (await stays_with_its_holder(), second.elected.is_set()) == (1, False)
            go.kill()
            await second.elected.wait()
            assert (await record()).lease_transitions == 2
