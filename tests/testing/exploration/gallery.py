"""Small operators, each with one realistic bug that `repaired=True` mends."""

import contextlib
import itertools
from collections.abc import Callable
from datetime import timedelta

import attrs

from reconcilekit import (
    ApiError,
    ConflictError,
    Model,
    ObjectKey,
    ObjectMeta,
    ObjectReconciler,
    Predicate,
    Resource,
    Result,
    add_finalizer,
    field,
    generation_changed,
    model,
    remove_finalizer,
    resource,
    set_controller_reference,
)
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing import OutsideSystem, explore

KEY = ObjectKey(namespace="default", name="shop")
FINALIZER = "example.com/server"


@model
class SiteSpec(Model):
    text: str = "hello"
    config: str = "settings"


@model
class SiteStatus(Model):
    server: str | None = None
    text: str | None = None
    observed_generation: int | None = None
    checks: int | None = None


@resource("example.com/v1")
class Site(Resource):
    spec: SiteSpec = field(factory=SiteSpec)
    status: SiteStatus = field(factory=SiteStatus)


class Cloud:
    def __init__(self):
        self.servers = {}
        self._numbers = itertools.count(1)

    async def find(self, tag):
        return next((server for server, tagged in self.servers.items() if tagged == tag), None)

    async def launch(self, tag):
        self.servers[server := f"srv-{next(self._numbers)}"] = tag
        return server

    async def terminate(self, tag):
        self.servers = {server: tagged for server, tagged in self.servers.items() if tagged != tag}


cloud = OutsideSystem(Cloud, state=lambda fake: {"servers": sorted(fake.servers.values())}, reads=["find"])


def site(**spec):
    return Site(metadata=ObjectMeta(name="shop", namespace="default"), spec=SiteSpec(**spec))


def config_map(name, labels=None, **data):
    return ConfigMap(metadata=ObjectMeta(name=name, namespace="default", labels=labels or {}), data=data)


def reconciling(manager, function):
    class Reconciler(ObjectReconciler[Site]):
        async def reconcile(self, obj):
            return await function(obj)

    return Reconciler(manager.client)


async def ensure_server(name):
    return await cloud.client.find(name) or await cloud.client.launch(name)


async def publish(client, obj):
    async with client.create_or_patch(ConfigMap, obj.key, owner=obj) as page:
        page.data = {"text": obj.spec.text}


async def create(cluster):
    await cluster.client.create(site())


async def create_then_edit(cluster):
    obj = await cluster.client.create(site())
    await cluster.settle()
    obj.spec.text = "goodbye"
    await cluster.client.patch(obj)


async def create_then_delete(cluster):
    obj = await cluster.client.create(site())
    await cluster.settle()
    await cluster.client.delete(obj)


@attrs.frozen
class Exhibit:
    """`fault` is the type of the smallest failing schedule, and `clue` is what the report must say."""

    setup: Callable
    scenario: Callable
    fault: str
    clue: str
    invariants: tuple = ()

    def explore(self, *, repaired, **options):
        return explore(
            lambda manager: self.setup(manager, repaired),
            self.scenario,
            kinds=[Site],
            outside=[cloud],
            invariants=self.invariants,
            masks=[r"srv-\d+"],
            **options,
        )


GALLERY = {}


def exhibit(*args, **kwargs):
    return lambda setup: GALLERY.setdefault(setup.__name__, Exhibit(setup, *args, **kwargs))


@exhibit(create, "crash", 'cloud: servers is ["shop","shop"], and ["shop"] in the clean run')
def a_leak_after_a_crash(manager, repaired):
    async def reconcile(obj):
        if obj.status.server is None:
            obj.status.server = await (ensure_server if repaired else cloud.client.launch)("shop")
            await manager.client.patch_status(obj)

    manager.controller(Site).complete(reconciling(manager, reconcile))


@exhibit(create, "lose", "cloud.launch() takes effect, but its reply is lost")
def a_duplicate_after_a_lost_reply(manager, repaired):
    async def reconcile(obj):
        if await cloud.client.find("shop"):
            return
        try:
            await cloud.client.launch("shop")
        except ConnectionError:
            await (ensure_server if repaired else cloud.client.launch)("shop")

    manager.controller(Site).complete(reconciling(manager, reconcile))


async def replace_a_draft_then_sweep(cluster):
    draft = await cluster.client.create(config_map("page", labels={"draft": "true"}))
    await cluster.settle()
    await cluster.client.delete(draft)
    await cluster.client.create(config_map("page", text="final"))
    await cluster.client.create(site())


@exhibit(replace_a_draft_then_sweep, "hold", "ConfigMap default/page: is missing")
def deleting_a_recreated_object_by_name(manager, repaired):
    async def reconcile(obj):
        for draft in await manager.client.list(ConfigMap, labels={"draft": "true"}):
            await manager.client.delete(
                draft if repaired else config_map(draft.metadata.name), missing_ok=True
            )

    manager.controller(Site).watches(ConfigMap, lambda page: []).complete(reconciling(manager, reconcile))


@exhibit(create_then_delete, "down", 'cloud: servers is ["shop"], and [] in the clean run')
def a_clean_up_that_needs_to_see_the_deletion(manager, repaired):
    async def reconcile(request):
        if await manager.client.find(Site, request.key):
            await ensure_server(request.key.name)
        else:
            await cloud.client.terminate(request.key.name)

    class WithFinalizer(ObjectReconciler[Site]):
        finalizer = FINALIZER

        async def reconcile(self, obj):
            await ensure_server(obj.metadata.name)

        async def finalize(self, obj):
            await cloud.client.terminate(obj.metadata.name)

    manager.controller(Site).complete(WithFinalizer(manager.client) if repaired else reconcile)


@exhibit(create, "", "Site shop keeps changing in status.checks")
def a_hot_loop(manager, repaired):
    async def reconcile(obj):
        obj.status.checks = 1 if repaired else (obj.status.checks or 0) + 1
        await manager.client.patch_status(obj)

    manager.controller(Site).complete(reconciling(manager, reconcile))


@exhibit(create, "", "the operator never goes quiet\n  ConfigMap shop keeps changing in data.text")
def two_controllers_that_undo_each_other(manager, repaired):
    def publishing(change_case):
        async def reconcile(obj):
            async with manager.client.create_or_patch(ConfigMap, obj.key, owner=obj) as page:
                page.data[change_case.__name__ if repaired else "text"] = change_case(obj.spec.text)
            return Result(requeue_after=timedelta(seconds=25))

        return reconciling(manager, reconcile)

    manager.controller(Site, name="upper").complete(publishing(str.upper))
    manager.controller(Site, name="lower").complete(publishing(str.lower))


async def edit_the_settings(cluster):
    settings = await cluster.client.create(config_map("settings", text="one"))
    await cluster.client.create(site())
    await cluster.settle()
    settings.data["text"] = "two"
    await cluster.client.patch(settings)


@exhibit(edit_the_settings, "down", 'status.text is "two", and "one" in the clean run')
def a_missing_watch(manager, repaired):
    async def reconcile(obj):
        settings = await manager.client.get(ConfigMap, obj.spec.config, namespace="default")
        obj.status.text = settings.data["text"]
        await manager.client.patch_status(obj)

    builder = manager.controller(Site)
    if repaired:
        builder.watches(ConfigMap, lambda settings: [KEY])
    builder.complete(reconciling(manager, reconcile))


@exhibit(create, "fail", "ConfigMap default/shop: is missing")
def a_swallowed_error(manager, repaired):
    async def reconcile(obj):
        with contextlib.suppress(() if repaired else ApiError):
            await publish(manager.client, obj)

    manager.controller(Site).owns(ConfigMap).complete(reconciling(manager, reconcile))


@exhibit(create, "crash", "crashes before it hears the reply to patch sites/status default/shop")
def marking_work_done_before_doing_it(manager, repaired):
    async def reconcile(obj):
        if obj.status.observed_generation == obj.metadata.generation:
            return
        if repaired:
            await publish(manager.client, obj)
        obj.status.observed_generation = obj.metadata.generation
        await manager.client.patch_status(obj)
        await publish(manager.client, obj)

    manager.controller(Site).complete(reconciling(manager, reconcile))


def no_server_outlives_its_site(state):
    return len(cloud.fake.servers) <= len(state.list(Site))


@exhibit(create_then_delete, "", "no_server_outlives_its_site is broken", (no_server_outlives_its_site,))
def releasing_the_finalizer_before_cleaning_up(manager, repaired):
    async def reconcile(obj):
        if not obj.metadata.deletion_timestamp:
            add_finalizer(obj, FINALIZER)
            await manager.client.patch(obj)
            await ensure_server("shop")
            return
        if repaired:
            await cloud.client.terminate("shop")
        remove_finalizer(obj, FINALIZER)
        await manager.client.patch(obj)
        await cloud.client.terminate("shop")

    manager.controller(Site).complete(reconciling(manager, reconcile))


async def create_a_page(client, obj):
    page = ConfigMap(metadata=ObjectMeta(generate_name="shop-", namespace="default"))
    set_controller_reference(page, owner=obj)
    await client.create(page)


@exhibit(create, "crash", "ConfigMap default/shop-<generated>: there are 2, and 1 in the clean run")
def remembering_children_only_in_memory(manager, repaired):
    served = set()

    async def reconcile(obj):
        if obj.key not in served:
            await (publish if repaired else create_a_page)(manager.client, obj)
            served.add(obj.key)

    manager.controller(Site).complete(reconciling(manager, reconcile))


@exhibit(create, "lose hold", "create configmaps default/shop-* takes effect, but its reply is lost")
def counting_children_in_a_stale_cache_after_a_lost_reply(manager, repaired):
    async def reconcile(obj):
        reader = manager.api_reader if repaired else manager.client
        if not await reader.list(ConfigMap, owner=obj):
            await create_a_page(manager.client, obj)

    manager.controller(Site).owns(ConfigMap).complete(reconciling(manager, reconcile))


@exhibit(create_then_edit, "conflict", 'status.text is "hello", and "goodbye" in the clean run')
def leaving_a_conflict_to_an_event_that_is_filtered_out(manager, repaired):
    async def reconcile(obj):
        obj.status.text = obj.spec.text
        with contextlib.suppress(() if repaired else ConflictError):
            await manager.client.patch_status(obj)

    manager.controller(Site, predicates=[generation_changed]).complete(reconciling(manager, reconcile))


async def switch_to_new_settings(cluster):
    await cluster.client.create(config_map("settings"))
    obj = await cluster.client.create(site())
    await cluster.settle()
    await cluster.client.create(config_map("new-settings"))
    obj.spec.config = "new-settings"
    await cluster.client.patch(obj)


@exhibit(switch_to_new_settings, "hold", "ConfigMap: 1 deleted, and 0 in the clean run")
def trusting_an_absence_in_the_cache(manager, repaired):
    async def reconcile(obj):
        reader = manager.api_reader if repaired else manager.client
        if await reader.find(ConfigMap, obj.spec.config, namespace="default"):
            await publish(manager.client, obj)
        elif page := await manager.client.find(ConfigMap, obj.key):
            await manager.client.delete(page, missing_ok=True)

    manager.controller(Site).watches(ConfigMap, lambda any_map: [KEY]).complete(
        reconciling(manager, reconcile)
    )


async def edit_as_a_draft(cluster):
    obj = await cluster.client.create(site())
    await cluster.settle()
    for text in ("draft", "goodbye"):
        obj.spec.text = text
        await cluster.client.patch(obj)


@exhibit(edit_as_a_draft, "miss", "the watch of sites misses every event from MODIFIED shop on")
def waiting_for_a_transition(manager, repaired):
    left_draft = Predicate(update=lambda event: event.old.spec.text == "draft")
    builder = manager.controller(Site, predicates=[] if repaired else [left_draft])
    builder.complete(reconciling(manager, lambda obj: publish(manager.client, obj)))
