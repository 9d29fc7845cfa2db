import asyncio
import os
from collections import Counter

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from reconcilekit.client.transport.http import HttpTransport
from tests.testing.memory.differential import CRDS, machine_for

OPERATIONS = int(os.environ.get("DIFFERENTIAL_OPERATIONS", "800"))
FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))


def compared(played):
    return sum(count for (verb, code), count in played.items() if verb != "EVENT" and code != "not modelled")


def test_the_in_memory_server_answers_as_the_real_one_does(control_plane):
    control_plane.install(*CRDS)
    played = Counter()
    # Shrinking would replay thousands of requests; the failing one is printed with both answers.
    settings = hypothesis.settings(
        max_examples=25,
        stateful_step_count=40,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    with asyncio.Runner() as runner:
        transport = HttpTransport(control_plane.config)
        machine = machine_for(runner.run, transport, control_plane.create_namespace, played)
        try:
            seed = FIRST_SEED
            while compared(played) < OPERATIONS:
                run_state_machine_as_test(hypothesis.seed(seed)(machine), settings=settings)
                seed += 1
        finally:
            runner.run(transport.aclose())
    refused = sum(count for (_, code), count in played.items() if code == "not modelled")
    print(f"\n{compared(played)} operations and {played['EVENT', 200]} events alike, {refused} not modelled")
    assert refused < compared(played) / 100
    assert {code for _, code in played} >= {200, 201, 400, 404, 409, 422}
    assert played["EVENT", 200] > 50
