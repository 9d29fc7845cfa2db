"""Custom kinds for the tests of the core."""

from reconcilekit import Condition, Model, ObjectKey, ObjectMeta, Resource, field, model, resource
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.model import ScalePaths


@model
class Part(Model):
    name: str
    weight: int | None = None


@model
class GadgetSpec(Model):
    color: str | None = None
    replicas: int | None = None
    parts: list[Part] = field(factory=list)


@model
class GadgetStatus(Model):
    phase: str | None = None
    replicas: int | None = None
    conditions: list[Condition] = field(factory=list)


@resource("test.reconcilekit.dev/v1", scale=ScalePaths())
class Gadget(Resource):
    spec: GadgetSpec = field(factory=GadgetSpec)
    status: GadgetStatus = field(factory=GadgetStatus)


@resource("test.reconcilekit.dev/v1", namespaced=False)
class Zone(Resource):
    spec: GadgetSpec = field(factory=GadgetSpec)


@resource("test.reconcilekit.dev/v1", status_subresource=False)
class Note(Resource):
    status: GadgetStatus = field(factory=GadgetStatus)


KINDS = [Gadget, Zone, Note]


def key(name, namespace="default"):
    return ObjectKey(namespace=namespace, name=name)


def gadget(name="a", namespace="default", *, labels=None, finalizers=None, **spec):
    metadata = ObjectMeta(name=name, namespace=namespace, labels=labels, finalizers=finalizers)
    return Gadget(metadata=metadata, spec=GadgetSpec(**spec))


def config_map(name="a", namespace="default", *, labels=None, finalizers=None, **data):
    metadata = ObjectMeta(name=name, namespace=namespace, labels=labels, finalizers=finalizers)
    return ConfigMap(metadata=metadata, data=data or None)


def names(objects):
    return sorted(obj.metadata.name for obj in objects)
