"""A kind with a status, and a short way to run a reconciler of it."""

from reconcilekit import (
    Condition,
    Model,
    ObjectMeta,
    ObjectReconciler,
    Resource,
    field,
    find_condition,
    model,
    resource,
)


@model
class ShopSpec(Model):
    size: int = 1
    text: str = ""


@model
class ShopStatus(Model):
    observed_generation: int | None = None
    note: str | None = None
    conditions: list[Condition] = field(factory=list)


@resource("shops.reconcilekit.dev/v1")
class Shop(Resource):
    spec: ShopSpec = field(factory=ShopSpec)
    status: ShopStatus = field(factory=ShopStatus)


class Reporting(ObjectReconciler[Shop]):
    condition = "Ready"


class Saving(Reporting):
    saves_status = True


class Shops:
    """Plays the user of one Shop."""

    def __init__(self, cluster, namespace):
        self.cluster, self.client, self.namespace = cluster, cluster.client, namespace

    def named(self, name="shop", **more):
        return ObjectMeta(name=name, namespace=self.namespace, **more)

    async def open(
        self, reconciler, wire=lambda builder: builder, *, everywhere=False, metadata=None, **options
    ):
        def setup(manager):
            self.reconciler = reconciler(manager.client)
            wire(manager.controller(Shop)).complete(self.reconciler, **options)

        self.manager = await self.cluster.start(setup, namespaces=[] if everywhere else [self.namespace])
        self.key = (await self.client.create(Shop(metadata=self.named(**metadata or {})))).key
        await self.cluster.settle()

    async def get(self):
        return await self.client.get(Shop, self.key)

    async def edit(self, *, annotations=None, **spec):
        shop = await self.get()
        for name, value in spec.items():
            setattr(shop.spec, name, value)
        if annotations is not None:
            shop.metadata.annotations = annotations
        await self.client.patch(shop)
        await self.cluster.settle()

    async def delete(self, **options):
        await self.client.delete(await self.get(), **options)
        await self.cluster.settle()

    async def condition(self, type="Ready"):
        return find_condition((await self.get()).status.conditions, type)

    async def says(self, type="Ready"):
        condition = await self.condition(type)
        return condition and (condition.status, condition.reason)
