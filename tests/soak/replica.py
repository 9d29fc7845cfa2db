"""The Widget operator, with a gauge of its tasks."""

import asyncio

from prometheus_client import Gauge

from examples import widget_operator
from reconcilekit import run


def setup(manager):
    Gauge("tasks", "Tasks in the loop.", registry=manager.registry).set_function(
        lambda: len(asyncio.all_tasks())
    )
    widget_operator.setup(manager)


run(setup, name="soak")
