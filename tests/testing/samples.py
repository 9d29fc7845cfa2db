"""A kind and an operator for the tests of the testing kit."""

from datetime import timedelta

from reconcilekit import Model, ObjectMeta, ObjectReconciler, Resource, Result, field, model, resource
from reconcilekit.api.core.v1 import ConfigMap


@model
class PosterSpec(Model):
    text: str = "hello"


@resource("kit.example.com/v1")
class Poster(Resource):
    spec: PosterSpec = field(factory=PosterSpec)


def named(name, **metadata):
    return ObjectMeta(name=name, namespace="default", **metadata)


def poster(name="sale", **spec):
    return Poster(metadata=named(name), spec=PosterSpec(**spec))


class Printer(ObjectReconciler[Poster]):
    async def reconcile(self, obj):
        async with self.client.create_or_patch(ConfigMap, obj.key, owner=obj) as page:
            page.data = {"text": obj.spec.text}
        return Result(requeue_after=timedelta(minutes=1))


def print_posters(manager):
    manager.controller(Poster).owns(ConfigMap).complete(Printer(manager.client))


def reconciling_with(function):
    """A `setup` whose reconciler is `function(manager, request)`."""
    return lambda manager: manager.controller(Poster).complete(lambda request: function(manager, request))
