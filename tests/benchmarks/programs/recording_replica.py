"""The Widget operator, printing when each reconcile begins and ends by the machine's monotonic clock."""

import asyncio
import time

from examples.widget_operator import Widget, WidgetReconciler
from reconcilekit import run
from reconcilekit.api.core.v1 import ConfigMap


class Recording(WidgetReconciler):
    async def reconcile(self, widget):
        print(f"begin {widget.metadata.name} {time.monotonic()}\n", end="")
        try:
            await asyncio.sleep(0.05)  # long enough for an overlap to show
            await super().reconcile(widget)
        finally:
            print(f"end {widget.metadata.name} {time.monotonic()}\n", end="")


run(
    lambda manager: (
        manager.controller(Widget)
        .owns(ConfigMap)
        .complete(Recording(manager.client), workers=4, sharded=True)
    ),
    name="sharded",
)
