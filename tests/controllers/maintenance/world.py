"""Configurations, Nodes and loopback services for the maintenance tests."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import attrs
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from reconcilekit.api.core.v1 import Node, Pod
from reconcilekit.controllers.maintenance import (
    ConfigError,
    Data,
    NodeReconciler,
    Parameters,
    ProfileData,
    State,
    load_config,
)

PROFILE = "cloud.sap/maintenance-profile"
STATE = "cloud.sap/maintenance-state"
DATA = "cloud.sap/maintenance-data"
OPERATIONAL, REQUIRED, MAINTAINED = State
MONDAY = datetime(2030, 1, 7, tzinfo=UTC)
INTERVAL = timedelta(minutes=1)
NEVER = datetime(1, 1, 1, tzinfo=UTC)


@attrs.define
class StoppedClock:
    time: datetime = MONDAY

    def now(self):
        return self.time


def instance(type_name, name="it", /, **config):
    return {"type": type_name, "name": name, "config": config}


def notifier(type_name, name="it", schedule=None, /, **config):
    return instance(type_name, name, **config) | {"schedule": schedule or {"type": "periodic", "config": {}}}


def go(check, target, trigger=None):
    return {"check": check, "next": str(target), "trigger": trigger}


def document(*profiles, check=(), trigger=(), notify=(), **more):
    instances = {"check": list(check), "trigger": list(trigger), "notify": list(notify)}
    return {"intervals": {"requeue": "1m"}, "instances": instances, "profiles": list(profiles), **more}


def problems(source, **options):
    with pytest.raises(ConfigError) as caught:
        load_config(source, **options)
    return [(problem.path, problem.message) for problem in caught.value.problems]


def _chains(state, registry=None, **instances):
    profiles = {"name": "p", "operational": state}, {"name": "os"}, {"name": "o"}
    config = load_config(document(*profiles, **instances), registry=registry)
    return config.profiles["p"].states[OPERATIONAL]


def check(type_name, registry=None, /, **config):
    chains = _chains({"transitions": [go("it", REQUIRED)]}, registry, check=[instance(type_name, **config)])
    return chains.transitions[0].checks[0].plugin


def trigger(type_name, /, **config):
    return _chains({"enter": "it"}, trigger=[instance(type_name, **config)]).enter[0].plugin


def sender(type_name, registry=None, /, **config):
    return _chains({"notify": "it"}, registry, notify=[notifier(type_name, **config)]).notify[0].plugin


def schedule(type_name, /, **config):
    slack = notifier("slack", "it", {"type": type_name, "config": config}, hook="h", channel="c", message="m")
    return _chains({"notify": "it"}, notify=[slack]).notify[0].schedule


def node(name="n", labels=None, *, profile=None, state=None, since=MONDAY, annotations=None, **parts):
    """With `state`, a Node that has entered it in each of its profiles."""
    labels, annotations = dict(labels or {}), dict(annotations or {})
    if profile:
        labels[PROFILE] = profile
    if state:
        entry = ProfileData(transition=since, current=state, previous=state)
        labels[STATE], annotations[DATA] = str(state), Data(dict.fromkeys(profile.split("--"), entry)).dump()
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    return Node.from_dict({"metadata": {key: value for key, value in metadata.items() if value}, **parts})


def pod(name, on="n", *, owner=None, spec=None, **metadata):
    if owner:
        metadata["ownerReferences"] = [owned_by(*owner)]
    spec = {"nodeName": on, "containers": [{"name": "c", "image": "i"}], **(spec or {})}
    return Pod.from_dict({"metadata": {"name": name, "namespace": "default", **metadata}, "spec": spec})


def owned_by(kind, name):
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"uid-{name}"}


def parameters(subject=None, client=None, *, now=MONDAY, state=OPERATIONAL, **more):
    return Parameters(
        node=subject or node(), client=client, state=state, profile="p", clock=StoppedClock(now), **more
    )


def operator(config, registry=None):
    config = load_config(config, registry=registry) if isinstance(config, dict) else config
    return lambda manager: NodeReconciler(manager.client, config).setup_with_manager(manager)


async def run(cluster, config, *objects, registry=None, **options):
    for obj in objects:
        await cluster.client.create(obj)
    manager = await cluster.start(operator(config, registry), **options)
    await cluster.settle()
    return manager


async def relabel(cluster, name="n", /, **labels):
    subject = await cluster.client.get(Node, name)
    subject.metadata.labels = {k: v for k, v in (subject.metadata.labels | labels).items() if v is not None}
    await cluster.client.patch(subject)
    await cluster.settle()


async def labels_of(cluster, name="n"):
    return (await cluster.client.get(Node, name)).metadata.labels


async def data_of(cluster, name="n"):
    return Data.parse((await cluster.client.get(Node, name)).metadata.annotations[DATA])


def node_writes(cluster):
    return [call for call in cluster.writes if call.resource == "nodes"]


@asynccontextmanager
async def serving(handler):
    """The address of a loopback server that hands every request to `handler`."""
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    async with TestServer(app, host="127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.port}"
