"""`reconcilekit dev`, and `control-plane`, which is its first half."""

import re
import signal
import sys
from pathlib import Path

import pytest

from reconcilekit import ApiError, Client, Config, ForbiddenError, ObjectMeta, Unstructured
from reconcilekit.api.core.v1 import ConfigMap
from tests.support.accounts import output_of
from tests.support.operator import Operator, eventually

SCRIPT = Path(sys.executable).with_name("reconcilekit")
OWN_CLUSTER = """
import argparse, os
parser = argparse.ArgumentParser()
parser.set_defaults(kubeconfig="never-read", context="never-used")
os.environ["KUBECONFIG"] = "never-read"

def manager_factory(config, **options):
    return Manager(config, **options | {"name": "own-factory"})

operator = Operator(setup, parser=parser, manager_factory=manager_factory)
"""
WEBHOOK = """
    from reconcilekit.webhook import WebhookServer

    def refuse(obj, old):
        raise ValueError("closed")

    WebhookServer.of(manager).validate(Greeting, refuse)
"""
DISKS = """
from reconcilekit import Resource, resource
from reconcilekit.webhook import Spoke, WebhookServer

@resource("disks.example.com/v1")
class Disk(Resource):
    size_gib: int

@resource("disks.example.com/v1beta1", kind="Disk")
class Old(Resource):
    gib: int

async def idle(request): ...

def setup(manager):
    manager.controller(Disk).complete(idle)
"""
CONVERSION = """
    up, down = lambda old: Disk(size_gib=old.gib), lambda disk: Old(gib=disk.size_gib)
    WebhookServer.of(manager).convert(Disk, Spoke(Old, to_hub=up, from_hub=down))
"""


def kubeconfig_of(process):
    return Path(re.search(r"export KUBECONFIG=(\S+)", process.output)[1])


async def test_dev_runs_a_new_project_and_follows_its_edits(command, tmp_path, monkeypatch):
    command("init", "shop")
    monkeypatch.chdir("shop")
    source = Path("shop/operator.py")
    original = source.read_text()
    source.write_text(original + OWN_CLUSTER)
    data = {"apiVersion": "shop.example.com/v1", "kind": "Greeting", "spec": {"message": "hello"}}
    greeting = Unstructured.from_dict(data)
    greeting.metadata = ObjectMeta(name="demo", namespace="default")
    with Operator(
        SCRIPT, tmp_path / "never-read", "dev", "shop.operator:operator", "--", "--log-format=json"
    ) as dev:
        await dev.says('"starting workers"')
        async with Client(Config(kubeconfig=kubeconfig_of(dev))) as client:

            async def says(message):
                config = await client.find(ConfigMap, greeting.key)
                return config and config.data == {"message": message}

            await client.create(greeting)
            await eventually(lambda: says("hello"))
            written = await client.get(ConfigMap, greeting.key)
            assert [entry.manager for entry in written.metadata.managed_fields] == ["own-factory/greeting"]
            assert "(re)initializing" not in dev.output
            source.write_text("half an edit")
            await dev.says("waiting for an edit")
            edited = original.replace("spec.message", "spec.message.upper()")
            source.write_text(edited.replace("\noperator =", f"{WEBHOOK}\noperator ="))
            await eventually(lambda: says("HELLO"))
            greeting["spec"]["message"] = "again"
            with pytest.raises(ForbiddenError, match="closed"):
                await client.patch(greeting)
        assert (await dev.stop(), kubeconfig_of(dev).exists()) == (0, False)
        assert '"stopping"' in dev.output


async def test_dev_never_serves_versions_that_differ_without_conversion(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (source := Path("disks.py")).write_text(DISKS)

    def disk(name):
        metadata = {"name": name, "namespace": "default"}
        return Unstructured.from_dict(
            {"apiVersion": "disks.example.com/v1beta1", "kind": "Disk", "metadata": metadata, "gib": 5}
        )

    with Operator(SCRIPT, tmp_path / "never-read", "dev", "disks:setup") as dev:
        await dev.says("differs from v1 at .sizeGib")
        await dev.says("waiting for an edit")
        source.write_text(DISKS + CONVERSION)
        await dev.says("starting workers")
        async with Client(Config(kubeconfig=kubeconfig_of(dev))) as client:
            assert (await client.create(disk("a")))["gib"] == 5
            source.write_text("half an edit")
            await eventually(lambda: dev.output.count("waiting for an edit") == 2)
            with pytest.raises(ApiError, match="conversion webhook"):
                await client.create(disk("b"))
        assert await dev.stop() == 0


async def test_dev_serves_a_kind_in_one_of_kubernetes_own_groups(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("disks.py").write_text(DISKS.replace("example.com", "k8s.io") + CONVERSION)
    with Operator(SCRIPT, tmp_path / "never-read", "dev", "disks:setup") as dev:
        await dev.says("starting workers")
        assert await dev.stop() == 0


async def test_the_control_plane_runs_alone_until_interrupted(tmp_path):
    crd = Path(__file__).parents[2] / "codegen/awkward.yaml"
    with Operator(SCRIPT, tmp_path / "never-read", "control-plane", "--crd", crd) as plane:
        await plane.says("get crds\n")
        assert "models.import.example.com" in output_of("sh", "-c", plane.output.splitlines()[-1])
        plane.process.send_signal(signal.SIGINT)
        assert (await plane.exit_status(), kubeconfig_of(plane).exists()) == (0, False)
