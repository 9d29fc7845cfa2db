"""`run()` as users meet it: flags, exit statuses, signals and the messages for bad input."""

import json
import signal
import subprocess

import pytest
import yaml

from examples.bucket_operator import Bucket
from examples.widget_operator import Widget
from reconcilekit import Client, Config, ForbiddenError, ObjectMeta
from reconcilekit.api.core.v1 import Container, Pod, PodSpec
from tests.support.accounts import generated_account
from tests.support.operator import Operator, eventually
from tests.support.relay import Relay
from tests.support.widgets import Widgets

STUBBORN = """
import argparse, asyncio, datetime, functools, time
from reconcilekit import Manager, run

async def setup(manager):
    async def work():
        print("working")
        while True:
            try:
                await asyncio.Future()
            except asyncio.CancelledError:
                time.sleep(manager.flags.block)

    manager.add(work)

parser = argparse.ArgumentParser()
parser.add_argument("--block", type=float)
hasty = functools.partial(Manager, shutdown_grace_period=datetime.timedelta(seconds=0.1))
run(setup, parser=parser, manager_factory=hasty)
"""


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 1, "no kubeconfig: no file in KUBECONFIG="),
        (["--kubeconfig", "absent.yaml"], 1, "absent.yaml"),
        (["--kubeconfig", "{real}", "--context", "nope"], 1, "nope"),
        (["--kubeconfig", "{real}", "--leader-elect"], 1, "--leader-election-namespace"),
        (["--watch-idle-timeout", "soon"], 2, "write one like 90s"),
        (
            ["--leader-elect", "--leader-elect-lease-duration", "5"],
            2,
            "lease duration (0:00:05) > renew deadline",
        ),
        (["--metrics-bind-address", "8080"], 2, "like :8080"),
        (["--debug-route"], 2, "needs an address"),
    ],
)
async def test_bad_input_gives_one_line_that_names_it(control_plane, tmp_path, flags, status, message):
    flags = [flag.format(real=control_plane.kubeconfig) for flag in flags]
    with Operator("widget_operator.py", tmp_path / "none", *flags) as operator:
        assert await operator.exit_status() == status
        assert message in operator.output.splitlines()[-1]
        assert status == 2 or len(operator.output.splitlines()) == 1


async def test_an_unreachable_server_is_named_once_and_retried(tmp_path):
    with Relay(tmp_path) as relay:
        relay.refuse()
        with Operator("widget_operator.py", relay.kubeconfig) as operator:
            await operator.says(f"127.0.0.1:{relay.port}")
            assert await operator.stop() == 0
            assert (operator.output.count("cannot list or watch"), "Traceback" in operator.output) == (
                1,
                False,
            )


async def test_json_logs_name_the_trigger_and_sigint_stops_it(control_plane, client, namespace):
    control_plane.install(Widget)
    widgets = Widgets(client, namespace)
    with widgets.operator(control_plane.kubeconfig, "--log-format=json") as operator:
        await operator.says("starting workers")
        await widgets.create("a")
        await operator.says('"reconciled"')
        operator.process.send_signal(signal.SIGINT)
        assert await operator.exit_status() == 0
        lines = [json.loads(line) for line in operator.output.splitlines()]
    done = next(line for line in lines if line["event"] == "reconciled")
    assert (done["trigger"], done["writes"], done["level"]) == (f"create Widget {namespace}/a", 2, "info")


async def test_the_widget_operator_leads_and_shards_with_its_generated_rbac(control_plane, client, namespace):
    control_plane.install(Widget)
    widgets = Widgets(client, namespace)
    flags = ["--shards=2", "--leader-election-namespace", namespace, "--leader-elect-retry-period=0.2"]
    kubeconfig = generated_account(control_plane, "widget_operator.py", "--namespace", namespace, *flags)
    with widgets.operator(kubeconfig, *flags) as operator:
        await widgets.create("a")
        await widgets.converge()
        await widgets.edit("a", size=2)
        await widgets.converge()
        assert await operator.stop() == 0
        assert "forbidden" not in operator.output.lower()
    async with Client(Config(kubeconfig=kubeconfig)) as as_operator:
        with pytest.raises(ForbiddenError, match="system:serviceaccount:default:operator-"):
            await as_operator.list(Widget)


async def test_the_bucket_operator_makes_and_removes_a_folder(control_plane, client, namespace, tmp_path):
    control_plane.install(Bucket)
    flags = ["--root", tmp_path, "--namespace", namespace]
    with Operator(
        "bucket_operator.py", generated_account(control_plane, "bucket_operator.py", *flags), *flags
    ):
        bucket = await client.create(Bucket(metadata=ObjectMeta(name="a", namespace=namespace)))

        async def stored_id():
            return (await client.get(Bucket, bucket.key)).status.bucket_id

        async def is_gone():
            return await client.find(Bucket, bucket.key) is None

        assert (tmp_path / await eventually(stored_id) / "quota").read_text() == "1"
        await client.delete(bucket)
        await eventually(is_gone)
    assert list(tmp_path.iterdir()) == []


async def test_a_restart_writes_nothing(control_plane, client, namespace, tmp_path):
    control_plane.install(Widget)
    widgets = Widgets(client, namespace)
    for number in range(20):
        await widgets.create(f"w{number}")
    with Relay(tmp_path, upstream=control_plane.kubeconfig) as relay:
        for expected_writes in (40, 0):
            relay.requests.clear()
            with widgets.operator(relay.kubeconfig, "--log-level=debug") as operator:
                await eventually(lambda: operator.output.count("list Widget") >= 20)
                await widgets.converge()
                assert await operator.stop() == 0
            assert sum(seen.is_write for seen in relay.requests) == expected_writes
            assert not [seen for seen in relay.requests if seen.method == "GET" and "/w1" in seen.path]


@pytest.mark.parametrize("block", [0, 600])
async def test_a_stuck_stop_ends_with_the_grace_period_or_a_second_signal(control_plane, tmp_path, block):
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    with Operator(tmp_path / "stubborn.py", control_plane.kubeconfig, "--block", block) as operator:
        await operator.says("working")
        operator.process.terminate()
        await operator.says("stopping" if block else "did not stop within")
        if block:
            operator.process.terminate()
        assert await operator.exit_status() == 1


async def test_the_pods_operator_counts_running_pods(control_plane, client, namespace):
    flags = ["--pods=2", "--namespace", namespace]
    with Operator(
        "pods_operator.py", generated_account(control_plane, "pods_operator.py", *flags), *flags
    ) as operator:
        for name in "ab":
            spec = PodSpec(containers=[Container(name="c", image="i")])
            pod = await client.create(Pod(metadata=ObjectMeta(name=name, namespace=namespace), spec=spec))
            assert "synced" not in operator.output
            pod.status.phase = "Running"
            await client.patch_status(pod)
        await operator.says("synced\n")
        assert await operator.stop() == 0


@pytest.fixture
def as_a_background_job():
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("as_a_background_job")
async def test_the_quickstart_tells_its_story_and_with_keep_stays_up_for_kubectl(tmp_path):
    with Operator("quickstart.py", tmp_path / "never-read", "--keep") as quickstart:
        await quickstart.says("get widgets")
        story = quickstart.output
        assert (story.count("created ConfigMap"), story.count(" fails at "), story.count("cleaning up")) == (
            2,
            7,
            1,
        )
        kubectl = story.splitlines()[-1]
        assert subprocess.run(kubectl, shell=True, capture_output=True, check=False).returncode == 0
        kubeconfig = tmp_path / kubectl.split()[2]
        assert yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]["server"].startswith(
            "https://127.0.0.1"
        )
        assert await quickstart.stop() == 0
        assert not kubeconfig.exists()
