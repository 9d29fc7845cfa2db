"""An operator at work on a throwaway control plane on this machine. Your own cluster is never contacted."""

import argparse
import asyncio
import logging
import shlex
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from reconcilekit import (
    Client,
    Column,
    Condition,
    Error,
    Manager,
    Model,
    ObjectMeta,
    ObjectReconciler,
    Resource,
    field,
    is_condition_true,
    model,
    resource,
)
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing import ControlPlane


@model
class WidgetSpec(Model):
    message: str
    failures: int = field(default=0, minimum=0)
    """How many tries fail before one succeeds."""


@model
class WidgetStatus(Model):
    conditions: list[Condition] = field(factory=list)


@resource("example.com/v1", columns=[Column("Ready", '.status.conditions[?(@.type=="Ready")].status')])
class Widget(Resource):
    spec: WidgetSpec
    status: WidgetStatus = field(factory=WidgetStatus)


class WidgetReconciler(ObjectReconciler[Widget]):
    """Keeps each Widget's message in a ConfigMap."""

    finalizer = "example.com/cleanup"
    condition = "Ready"

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self.failed_at: dict[str, list[float]] = {}

    async def reconcile(self, widget: Widget) -> None:
        self.pretend_to_call_a_service(widget)
        upsert = self.client.create_or_patch(ConfigMap, widget.key, owner=widget)
        async with upsert as config:
            config.data = {"message": widget.spec.message}
        if upsert.outcome != "unchanged":
            print(f"   operator: {upsert.outcome} ConfigMap {config.key} with {config.data}")

    async def finalize(self, widget: Widget) -> None:
        self.failed_at.pop(widget.metadata.uid, None)
        print(f"   operator: cleaning up after Widget {widget.key}")

    def pretend_to_call_a_service(self, widget: Widget) -> None:
        failed_at = self.failed_at.setdefault(widget.metadata.uid, [])
        if len(failed_at) < widget.spec.failures:
            failed_at.append(time.monotonic())
            print(
                f"   operator: try {len(failed_at)} fails at {(failed_at[-1] - failed_at[0]) * 1000:.0f} ms"
            )
            raise Error("the service is down")  # Its message appears in the condition.


async def play_the_user(client: Client) -> None:
    async def until(happened: Callable[[], Awaitable[bool]]) -> None:
        async with asyncio.timeout(60):
            while not await happened():  # noqa: ASYNC110 - as a person at kubectl would
                await asyncio.sleep(0.02)

    async def is_ready() -> bool:
        current = await client.get(Widget, widget.key)
        generations = [condition.observed_generation for condition in current.status.conditions]
        return (
            is_condition_true(current.status.conditions, "Ready")
            and current.metadata.generation in generations
        )

    async def has_config_map() -> bool:
        return await client.find(ConfigMap, widget.key) is not None

    async def is_gone() -> bool:
        return await client.find(Widget, widget.key) is None

    print("1. Create a Widget: it is reconciled.")
    widget = Widget(metadata=ObjectMeta(namespace="default", name="demo"), spec=WidgetSpec(message="hello"))
    await client.create(widget)
    await until(is_ready)

    print("2. Delete its ConfigMap: it comes back.")
    await client.delete(await client.get(ConfigMap, widget.key))
    await until(has_config_map)

    print("3. Change it while a service is down: each retry waits twice as long.")
    widget.spec.message, widget.spec.failures = "hello again", 7
    await client.patch(widget)
    await until(is_ready)

    print("4. Delete the Widget: its finalizer runs first.")
    await client.delete(widget)
    await until(is_gone)


async def main(plane: ControlPlane, *, keep: bool) -> None:
    manager = Manager(plane.config)
    manager.controller(Widget).owns(ConfigMap).complete(WidgetReconciler(manager.client))
    async with manager.running(), Client(plane.config) as user:
        await play_the_user(user)
        if keep:
            kubectl = shlex.join([str(plane.kubectl), "--kubeconfig", str(plane.kubeconfig)])
            print(
                f"Still running; Ctrl-C stops it. In another terminal:\n   {kubectl} get widgets", flush=True
            )
            await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="stay up afterwards, to try it with kubectl")
    keep = parser.parse_args().keep
    logging.disable(logging.ERROR)  # The failures are staged, and the story tells of them.
    # A shell's background jobs start with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    print("Starting etcd and kube-apiserver on this machine...", flush=True)
    with suppress(KeyboardInterrupt), ControlPlane(kinds=[Widget]) as control_plane:
        asyncio.run(main(control_plane, keep=keep))
    print("Done; the control plane is gone.")
