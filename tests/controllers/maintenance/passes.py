"""Plugins that note their calls, and short ways to run a pass and read what it left."""

from datetime import timedelta

import attrs

from reconcilekit import ObjectKey, Request, Result
from reconcilekit.api.core.v1 import Node
from reconcilekit.api.events.v1 import Event
from reconcilekit.controllers.maintenance import (
    CheckResult,
    Data,
    NodeReconciler,
    Registry,
    load_config,
)
from tests.controllers.maintenance.world import (
    DATA,
    INTERVAL,
    document,
    instance,
    notifier,
)

CHECKS = [instance("hasLabel", name, key=name) for name in ("a", "b", "c")]
TRIGGERS = [instance("alterLabel", f"set_{name}", key=name, value="set") for name in ("b", "x", "y")]
TRIGGERS += [instance("eviction", action, action=action) for action in ("cordon", "uncordon", "drain")]
TRIGGERS += [
    instance("eviction", "force", action="drain", forceEviction=True),
    instance("alterFinalizer", "hold", key="x.io/hold"),
]


@attrs.frozen
class Named:
    name: str


class Spies:
    """Plugins that note their calls, and raise what `faults` holds for them."""

    def __init__(self):
        self.calls, self.faults, self.registry = [], {}, Registry.default()
        for add in (self.registry.add_check, self.registry.add_trigger, self.registry.add_notifier):
            add("spy", lambda options: Spy(self, options.decode(Named).name))

    def take(self):
        calls, self.calls = self.calls, []
        return calls

    def config(self, *profiles, **more):
        def spies(make, *names):
            return [make("spy", name, name=name) for name in names]

        source = document(
            *profiles,
            check=CHECKS + spies(instance, "passes", "passes_too", "fails"),
            trigger=TRIGGERS + spies(instance, "act"),
            notify=spies(notifier, "tell"),
            **more,
        )
        return load_config(source, registry=self.registry)


@attrs.frozen
class Spy:
    spies: Spies
    name: str

    async def trigger(self, p):
        self.spies.calls.append(self.name)
        if self.name in self.spies.faults:
            raise self.spies.faults[self.name]

    notify = trigger

    async def check(self, p):
        await self.trigger(p)
        return CheckResult(self.name.startswith("passes"), {"seen": p.node.key})

    async def on_transition(self, p):
        self.spies.calls.append(f"won {self.name}")


def profile(name="p", /, *transitions, required=None, maintained=None, **operational):
    operational["transitions"] = list(transitions)
    return {
        "name": name,
        "operational": operational,
        "maintenance-required": required,
        "in-maintenance": maintained,
    }


async def one_pass(cluster, reconciler, subject=None):
    """Without a Manager, so that exactly one pass runs."""
    if subject:
        await cluster.client.create(subject)
    assert await reconciler.reconcile(Request(ObjectKey(name="n"))) == Result(requeue_after=INTERVAL)
    return await cluster.client.get(Node, "n")


def alone(cluster, config):
    return NodeReconciler(cluster.client, config, clock=cluster.clock)


def entry(subject, name="p"):
    found = Data.parse(subject.metadata.annotations[DATA]).profiles[name]
    return found.previous, found.current


async def events(cluster, reason):
    await cluster.advance(timedelta(seconds=1))
    return [one for one in await cluster.client.list(Event) if one.reason == reason]


def sample(manager, name, **labels):
    return manager.registry.get_sample_value(f"maintenance_controller_{name}", labels)
