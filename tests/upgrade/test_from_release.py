"""Runs one program on an earlier release's library, and then on today's: nox -s upgrade -- COMMIT."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from reconcilekit import Client, ObjectMeta
from reconcilekit.api.coordination.v1 import Lease
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing import ControlPlane
from tests.support.operator import EXAMPLES, Operator, eventually
from tests.upgrade.program import Stall

PROGRAM = Path(__file__).with_name("program.py")
ELECTION = ["--leader-elect", "--leader-election-id=stalls", "--leader-election-namespace=default"]


@pytest.fixture
def release(tmp_path):
    archive = subprocess.check_output(["git", "archive", os.environ["RELEASE"], "reconcilekit"])
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    return tmp_path


@pytest.mark.parametrize("flags", [ELECTION, [*ELECTION, "--shards=2"]], ids=["leader", "shards"])
@pytest.mark.parametrize("is_killed", [False, True], ids=["stopped", "killed"])
async def test_today_takes_over_what_the_release_left(release, flags, is_killed):
    def running(library, data):
        env = {"PYTHONPATH": str(library), "DATA": json.dumps(data)}
        return Operator(PROGRAM, plane.kubeconfig, "--namespace=default", *flags, env=env)

    async def has_applied(data):
        config = await client.find(ConfigMap, stall.key)
        return config and config.data == data and (await client.get(Stall, stall.key)).status.conditions

    async def holders():
        leases = await client.list(Lease, namespace="default")
        return {one.key: one.spec.holder_identity for one in leases if "member" not in one.metadata.name}

    async def are_taken_over():
        now = await holders()
        return now.keys() == before.keys() and all(now[key] not in (None, "", before[key]) for key in now)

    async def are_all_held():
        now = await holders()
        return len(now) == (3 if "--shards=2" in flags else 1) and all(now.values()) and now

    with ControlPlane(kinds=[Stall]) as plane:
        async with Client(plane.config) as client:
            stall = await client.create(Stall(metadata=ObjectMeta(name="one", namespace="default")))
            with running(release, data := {"changed": "old", "dropped": "old"}) as old:
                conditions = await eventually(lambda: has_applied(data))
                before = await eventually(are_all_held)
                assert f"library {release}" in old.output
                assert is_killed or await old.stop() == 0
            with running(EXAMPLES.parent, data := {"changed": "new"}) as new:
                assert await eventually(lambda: has_applied(data)) == conditions
                await eventually(are_taken_over)
                await client.delete(stall)
                await new.says("finalized one")
                await eventually(lambda: is_gone(client, stall))


async def is_gone(client, stall):
    return await client.find(Stall, stall.key) is None
