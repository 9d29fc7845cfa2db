import asyncio
import os
from collections import Counter
from contextlib import AsyncExitStack

import hypothesis
import pytest
from hypothesis.stateful import run_state_machine_as_test

from reconcilekit.client.transport.http import HttpTransport
from reconcilekit.testing import real_cluster
from tests.testing.memory.differential import API_VERSIONS, CRDS, machine_for, webhooks

OPERATIONS = int(os.environ.get("DIFFERENTIAL_OPERATIONS", "1700"))
FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))


def compared(played):
    return sum(count for (verb, code), count in played.items() if verb != "EVENT" and code != "not modelled")


@pytest.mark.parametrize("kind", API_VERSIONS)
def test_the_in_memory_server_answers_as_the_real_one_does(control_plane, kind):
    played = Counter()
    # Shrinking would replay thousands of requests; the failing one is printed with both answers.
    settings = hypothesis.settings(
        max_examples=4,
        stateful_step_count=40,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )

    async def connect(stack):
        crds = [crd for crd in CRDS if crd["spec"]["names"]["kind"] == kind]
        cluster = await stack.enter_async_context(real_cluster(control_plane, kinds=crds))
        if kind == "Hook":
            await cluster.start(webhooks)
        return await stack.enter_async_context(HttpTransport(control_plane.config))

    with asyncio.Runner() as runner:
        transport = runner.run(connect(stack := AsyncExitStack()))
        machine = machine_for(kind, runner.run, transport, control_plane.create_namespace, played)
        try:
            seed = FIRST_SEED
            while compared(played) < OPERATIONS / len(API_VERSIONS):
                run_state_machine_as_test(hypothesis.seed(f"{kind}{seed}")(machine), settings=settings)
                seed += 1
        finally:
            runner.run(stack.aclose())
    refused = sum(count for (_, code), count in played.items() if code == "not modelled")
    print(
        f"\n{kind}: {compared(played)} operations and {played['EVENT', 200]} events alike, {refused} not modelled"
    )
    assert refused < compared(played) / 20
    assert {code for _, code in played} >= {200, 201, 404, 422}
    assert played["EVENT", 200] > 5
