"""Faults that users of other runtimes met in production, made again in front of a real API server.

Each test waits for the operator to recover. How quickly it does is measured in `tests/benchmarks/`.
"""

import pytest

from examples.widget_operator import Widget
from tests.support.relay import Relay
from tests.support.widgets import Widgets


@pytest.fixture
def widgets(control_plane, client, namespace):
    control_plane.install(Widget)
    return Widgets(client, namespace)


@pytest.fixture
def relay(tmp_path, control_plane):
    with Relay(tmp_path, upstream=control_plane.kubeconfig) as relay:
        yield relay
