"""A kind with three versions, and the webhooks that go with it."""

from reconcilekit import Model, Resource, field, model, resource
from reconcilekit.webhook import Spoke


@model
class GadgetSpec(Model):
    size: int | None = None
    color: str | None = None


@resource("hooks.example.com/v1")
class Gadget(Resource):
    spec: GadgetSpec = field(factory=GadgetSpec, schema={"x-kubernetes-preserve-unknown-fields": True})


@resource("hooks.example.com/v1beta1", kind="Gadget")
class GadgetV1beta1(Resource):
    dozens: int = 0


@resource("hooks.example.com/v1alpha1", kind="Gadget")
class GadgetV1alpha1(Resource):
    pairs: int = 0


async def pairs_from(hub):
    return GadgetV1alpha1(pairs=hub.spec.size // 2)


SPOKES = [
    Spoke(
        GadgetV1beta1,
        to_hub=lambda old: Gadget(spec=GadgetSpec(size=old.dozens * 12)),
        from_hub=lambda hub: GadgetV1beta1(dozens=hub.spec.size // 12),
    ),
    Spoke(
        GadgetV1alpha1, to_hub=lambda old: Gadget(spec=GadgetSpec(size=old.pairs * 2)), from_hub=pairs_from
    ),
]


def paint(gadget, old):
    if gadget.spec.color is None:
        gadget.spec = GadgetSpec(size=gadget.spec.size, color="grey")


def never_shrinks(gadget, old):
    if old and gadget.spec.size < old.spec.size:
        raise ValueError("a gadget cannot shrink")
