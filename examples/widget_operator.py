"""Keeps a ConfigMap for each Widget. It expects the CRD to be installed: `crd_from_model(Widget)` gives it."""

from reconcilekit import Manager, Model, ObjectReconciler, Operator, Resource, field, model, resource
from reconcilekit.api.core.v1 import ConfigMap


@model
class WidgetSpec(Model):
    message: str = ""
    size: int = 0


@model
class WidgetStatus(Model):
    observed_generation: int | None = None
    config_map: str | None = None


@resource("bench.reconcilekit.dev/v1")
class Widget(Resource):
    spec: WidgetSpec = field(factory=WidgetSpec)
    status: WidgetStatus = field(factory=WidgetStatus)


class WidgetReconciler(ObjectReconciler[Widget]):
    async def reconcile(self, widget: Widget) -> None:
        async with self.client.create_or_patch(ConfigMap, widget.key, owner=widget) as config:
            config.data = {"message": widget.spec.message, "size": str(widget.spec.size)}
        widget.status.observed_generation = widget.metadata.generation
        widget.status.config_map = config.metadata.name
        await self.client.patch_status(widget)


def setup(manager: Manager) -> None:
    reconciler = WidgetReconciler(manager.client)
    manager.controller(Widget).owns(ConfigMap).complete(reconciler, workers=16, sharded=True)


operator = Operator(setup, name="widget-operator", groups=["bench.reconcilekit.dev"])

if __name__ == "__main__":
    operator.run()
