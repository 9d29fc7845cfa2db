"""Plays the user of `examples/widget_operator.py`, straight on the API server."""

from examples.widget_operator import Widget, WidgetSpec
from reconcilekit import MergePatch, ObjectMeta, is_controlled_by
from reconcilekit.api.core.v1 import ConfigMap
from tests.support.operator import Operator, eventually


class Widgets:
    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace

    def operator(self, kubeconfig, *flags, **options):
        return Operator("widget_operator.py", kubeconfig, "--namespace", self.namespace, *flags, **options)

    def named(self, name, message="hello"):
        return Widget(
            metadata=ObjectMeta(name=name, namespace=self.namespace), spec=WidgetSpec(message=message)
        )

    async def create(self, name, message="hello"):
        return await self.client.create(self.named(name, message))

    async def edit(self, name, **spec):
        await self.client.patch(self.named(name), MergePatch({"spec": spec}))

    async def wrong(self):
        """The names of the Widgets whose ConfigMap or status is not as it should be."""
        widgets = await self.client.list(Widget, namespace=self.namespace)
        children = {child.key: child for child in await self.client.list(ConfigMap, namespace=self.namespace)}
        return [widget.metadata.name for widget in widgets if not is_right(widget, children.get(widget.key))]

    async def converge(self, *, apart_from=(), **options):
        async def check():
            assert set(await self.wrong()) <= set(apart_from)
            return True

        await eventually(check, **options)


def is_right(widget, child):
    spec = widget.spec.to_dict()
    return (
        child is not None
        and is_controlled_by(child, owner=widget)
        and child.data == {"message": spec.get("message", ""), "size": str(spec.get("size", 0))}
        and widget.status.observed_generation == widget.metadata.generation
        and widget.status.config_map == widget.metadata.name
    )
