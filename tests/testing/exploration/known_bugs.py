"""Published operator bugs, each cut down to a few lines, with `fixed` switching to its repaired twin.

The scenarios are the everyday ones that an author writes, and know nothing of the bugs. `explore` must flag each
buggy operator and clear each twin. Where a twin is not the upstream repair, it is the smallest one that is right.
"""

from datetime import timedelta

from reconcilekit import (
    Model,
    ObjectKey,
    ObjectMeta,
    ObjectReconciler,
    Resource,
    Result,
    Rule,
    field,
    model,
    resource,
    set_controller_reference,
)
from reconcilekit.api.apps.v1 import StatefulSet
from reconcilekit.api.core.v1 import ConfigMap, PersistentVolumeClaim, Pod, Secret, Service, ServicePort
from reconcilekit.api.networking.v1 import Ingress, IngressTLS
from reconcilekit.client import MergePatch

BUGS = []


@model
class DbSpec(Model):
    replicas: int = field(default=2, minimum=0, maximum=9)
    image: str = "db:1"
    storage: int = field(default=10, minimum=10, maximum=99, rules=[Rule("self >= oldSelf")])
    exporter: bool = False
    tls_secret: str | None = None
    extra_labels: dict[str, str] = field(factory=dict)
    node_selector: dict[str, str] = field(factory=dict)


@model
class DbStatus(Model):
    phase: str | None = None
    replicas: int | None = None
    members: list[str] = field(factory=list)


@resource("bugs.example.com/v1")
class Db(Resource):
    spec: DbSpec = field(factory=DbSpec)
    status: DbStatus = field(factory=DbStatus)


def key(db, suffix=""):
    return ObjectKey(namespace=db.metadata.namespace, name=db.metadata.name + suffix)


def child(kind, db, suffix="", *, labels=None, owned=True, **body):
    metadata = {"namespace": db.metadata.namespace, "name": db.metadata.name + suffix}
    made = kind.from_dict(
        {"metadata": metadata | {"labels": {"db": db.metadata.name} | (labels or {})}, **body}
    )
    if owned:
        set_controller_reference(made, owner=db)
    return made


def pod_spec(db):
    spec = {"containers": [{"name": "db", "image": db.spec.image}]}
    return spec | ({"nodeSelector": dict(db.spec.node_selector)} if db.spec.node_selector else {})


def claim_spec(db):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": f"{db.spec.storage}Gi"}}}


def stateful_set(db, *, selector=None, labels=None, **more):
    own = {"db": db.metadata.name}
    template = {"metadata": {"labels": own | (labels or {})}, "spec": pod_spec(db)}
    spec = {
        "replicas": db.spec.replicas,
        "selector": {"matchLabels": own | (selector or {})},
        "template": template,
    }
    return child(StatefulSet, db, spec=spec | more)


def ordinal(obj):
    return int(obj.metadata.name.rpartition("-")[2])


class Operator(ObjectReconciler[Db]):
    owns = ()
    workers = 1

    def __init__(self, manager, fixed):
        super().__init__(manager.client)
        self.fixed = fixed

    def register(self, manager):
        builder = manager.controller(Db)
        for kind in self.owns:
            builder = builder.owns(kind)
        builder.complete(self, workers=self.workers)

    async def reconcile(self, db):
        raise NotImplementedError

    async def ensure(self, obj):
        return await self.client.find(type(obj), obj.key) or await self.client.create(obj)

    async def children(self, kind, db):
        return await self.client.list(kind, namespace=db.metadata.namespace, labels={"db": db.metadata.name})

    async def report(self, db, **status):
        for name, value in status.items():
            setattr(db.status, name, value)
        await self.client.patch_status(db)


def is_ready(each):
    return each.status.observed_generation == each.metadata.generation


async def create(cluster, name="main", **spec):
    await cluster.client.create(Db(metadata=ObjectMeta(name=name, namespace="default"), spec=DbSpec(**spec)))
    await cluster.roll_out()


async def edit(cluster, **spec):
    await cluster.client.patch(
        await cluster.client.get(Db, "main", namespace="default"), MergePatch({"spec": spec})
    )
    await cluster.roll_out()


async def lifecycle(cluster):
    await create(cluster)
    await edit(cluster, replicas=3)
    await edit(cluster, image="db:2")


async def resize(cluster):
    await create(cluster)
    await edit(cluster, storage=15)


def scaling(first, *others):
    async def scale(cluster):
        await create(cluster, replicas=first)
        for replicas in others:
            await edit(cluster, replicas=replicas)

    return scale


def bug(found_by, scenario):
    """`found_by` is the type of fault or variation that shows it."""

    def add(operator):
        operator.found_by, operator.scenario = found_by, staticmethod(scenario)
        BUGS.append(operator)
        return operator

    return add


@bug("crash", lifecycle)
class SecondSecretOnlyWithTheFirst(Operator):
    """https://github.com/percona/percona-server-mongodb-operator/pull/797 (Sieve)"""

    owns = (Secret,)

    async def reconcile(self, db):
        if self.fixed or await self.client.find(Secret, key(db, "-ssl")) is None:
            await self.ensure(child(Secret, db, "-ssl"))
            await self.ensure(child(Secret, db, "-ssl-internal"))


@bug("crash", resize)
class ResizeJudgedByTheDeletedSet(Operator):
    """https://github.com/rabbitmq/cluster-operator/issues/782 (Sieve)"""

    owns = (StatefulSet, PersistentVolumeClaim)

    async def reconcile(self, db):
        wanted = stateful_set(
            db, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim_spec(db)}]
        )
        size = wanted.spec.volume_claim_templates[0].spec.resources.requests["storage"]
        claim = await self.ensure(child(PersistentVolumeClaim, db, "-0", spec=claim_spec(db)))
        live = await self.client.find(StatefulSet, db.key)
        grows = live and live.spec.volume_claim_templates[0].spec.resources.requests["storage"] < size
        if grows:
            await self.client.delete(live)
        if grows or (self.fixed and claim.spec.resources.requests["storage"] < size):
            claim.spec.resources.requests["storage"] = size
            await self.client.patch(claim)
        live = await self.ensure(wanted)
        live.spec.replicas, live.spec.template = wanted.spec.replicas, wanted.spec.template
        await self.client.patch(live)


@bug("crash", scaling(2, 1))
class MemberRecordedOnlyWhenItsPodIsMade(Operator):
    """https://github.com/konpyutaika/nifikop/issues/79 (Sieve)"""

    owns = (Pod,)

    async def reconcile(self, db):
        for index in range(db.spec.replicas):
            pod = child(Pod, db, f"-{index}", spec={"containers": [{"name": "db", "image": "db"}]})
            is_new = await self.client.find(Pod, pod.key) is None
            await self.ensure(pod)
            if is_new or self.fixed:
                await self.report(db, members=sorted({*db.status.members, pod.metadata.name}))
        for pod in await self.children(Pod, db):
            may_leave = self.fixed or pod.metadata.name in db.status.members
            if ordinal(pod) >= db.spec.replicas and may_leave and not pod.metadata.deletion_timestamp:
                await self.client.delete(pod)
        await self.report(
            db, members=[name for name in db.status.members if int(name[-1]) < db.spec.replicas]
        )


@bug("hurry", scaling(2, 1, 2))
class ClaimDeletedOnlyIfThePodIsSeenEnding(Operator):
    """A new member gets an old member's data.

    https://github.com/instaclustr/cassandra-operator/issues/398 (Sieve)
    """

    owns = (Pod, PersistentVolumeClaim)

    async def reconcile(self, db):
        for pod in await self.children(Pod, db):
            claim = await self.client.find(PersistentVolumeClaim, pod.key)
            if not self.fixed and pod.metadata.deletion_timestamp and claim:
                await self.client.delete(claim)
        for claim in await self.children(PersistentVolumeClaim, db):
            if self.fixed and ordinal(claim) >= db.spec.replicas:
                await self.client.delete(claim)
        for index in range(db.spec.replicas):
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            await self.ensure(child(PersistentVolumeClaim, db, f"-{index}", spec=claim))
            spec = {"nodeName": "node", "containers": [{"name": "db", "image": "db"}]}
            await self.ensure(child(Pod, db, f"-{index}", spec=spec))
        for pod in await self.children(Pod, db):
            if ordinal(pod) >= db.spec.replicas and not pod.metadata.deletion_timestamp:
                await self.client.delete(pod)


@bug("hurry", scaling(1, 3, 2))
class ShrinkingRefusedOnlyIfGrowthWasSeen(Operator):
    """The size depends on which edits were seen.

    https://github.com/rabbitmq/cluster-operator/issues/758 (Sieve)
    """

    owns = (StatefulSet,)

    async def reconcile(self, db):
        live = await self.client.find(StatefulSet, db.key)
        if not self.fixed and live and live.spec.replicas > db.spec.replicas:
            return
        await self.client.apply(stateful_set(db), force=True)


@bug("change", lifecycle)
class AnnotationsOnlyEverMerged(Operator):
    """https://github.com/rabbitmq/cluster-operator/issues/968 (Acto)"""

    owns = (Service,)

    async def reconcile(self, db):
        async with self.client.create_or_patch(Service, db.key, owner=db) as service:
            service.spec.ports = [ServicePort(name="db", port=5672, protocol="TCP", target_port=5672)]
            kept = {} if self.fixed else service.metadata.annotations
            service.metadata.annotations = {**kept, **db.spec.extra_labels}


@bug("change", lifecycle)
class TlsSecretSetOnlyAtCreation(Operator):
    """https://github.com/cockroachdb/cockroach-operator/issues/920 (Acto)"""

    owns = (Ingress,)

    async def reconcile(self, db):
        backend = {"service": {"name": db.metadata.name, "port": {"number": 80}}}
        tls = [IngressTLS(secret_name=db.spec.tls_secret or "default-certificate")]
        wanted = child(Ingress, db, spec={"defaultBackend": backend, "tls": [each.to_dict() for each in tls]})
        ingress = await self.ensure(wanted)
        ingress.spec.default_backend = wanted.spec.default_backend
        if self.fixed:
            ingress.spec.tls = tls
        await self.client.patch(ingress)


@bug("change", lifecycle)
class NoUpdateWhileUnready(Operator):
    """A bad node selector cannot be taken back.

    https://github.com/k8ssandra/cass-operator/issues/334 (Acto)
    """

    owns = (StatefulSet,)

    async def reconcile(self, db):
        live = await self.client.find(StatefulSet, db.key)
        if not self.fixed and live and not is_ready(live):
            return Result(requeue_after=timedelta(seconds=20))
        await self.client.apply(stateful_set(db), force=True)
        return None


@bug("change", lifecycle)
class UsersLabelsInTheSelector(Operator):
    """The server refuses every update after a relabel.

    https://github.com/OT-CONTAINER-KIT/redis-operator/issues/488
    """

    owns = (StatefulSet,)

    async def reconcile(self, db):
        labels = dict(db.spec.extra_labels)
        await self.client.apply(
            stateful_set(db, labels=labels, selector={} if self.fixed else labels), force=True
        )


@bug("delete", lifecycle)
class DeletedChildIsNotWatched(Operator):
    """https://github.com/appsody/appsody-operator/issues/184"""

    @property
    def owns(self):
        return (Service,) if self.fixed else ()

    async def reconcile(self, db):
        await self.client.apply(
            child(Service, db, spec={"ports": [{"port": 80, "protocol": "TCP"}]}), force=True
        )


@bug("delay", lifecycle)
class FinalizersPatchedWithoutALock(Operator):
    """https://github.com/kubermatic/kubermatic/issues/6759"""

    def register(self, manager):
        for name in ("backups", "network"):
            manager.controller(Db, name=name).complete(self.guard(f"bugs.example.com/{name}"))

    def guard(self, finalizer):
        async def reconcile(request):
            db = await self.client.find(Db, request.key)
            # Once the part is set up, its controller has no more to do.
            if db and not db.metadata.deletion_timestamp and finalizer not in db.metadata.annotations:
                db.metadata.finalizers.append(finalizer)
                db.metadata.annotations[finalizer] = "ready"
                await self.client.patch(db, optimistic_lock=self.fixed)

        return reconcile


@bug("copy", lifecycle)
class CurrentObjectKeptOnTheReconciler(Operator):
    """https://github.com/opensearch-project/opensearch-k8s-operator/pull/1342"""

    owns = (ConfigMap, StatefulSet)
    workers = 4

    async def reconcile(self, db):
        self.current = db
        await self.client.apply(child(ConfigMap, db, data={"image": db.spec.image}), force=True)
        await self.client.apply(stateful_set(db if self.fixed else self.current), force=True)
        await self.report(db if self.fixed else self.current, phase="Running")


@bug("edit", lifecycle)
class UpdateSkippedWhileItsHashMatches(Operator):
    owns = (StatefulSet,)

    async def reconcile(self, db):
        wanted = stateful_set(db)
        wanted.metadata.annotations["spec"] = repr(wanted.spec.to_dict())
        live = await self.client.find(StatefulSet, db.key)
        if self.fixed or not live or live.metadata.annotations != wanted.metadata.annotations:
            await self.client.apply(wanted, force=True)


@bug("change", lifecycle)
class ExporterNeverRemoved(Operator):
    owns = (Service,)

    async def reconcile(self, db):
        service = child(Service, db, "-metrics", spec={"ports": [{"port": 9187}]})
        if db.spec.exporter:
            await self.client.apply(service, force=True)
        elif self.fixed:
            await self.client.delete(service, missing_ok=True)


@bug("copy", lifecycle)
class ImageKeptOnTheReconciler(Operator):
    """With two equal objects, nothing would show."""

    owns = (ConfigMap,)
    workers = 4

    async def reconcile(self, db):
        self.image = db.spec.image
        await self.client.apply(child(ConfigMap, db, "-labels"), force=True)
        data = {"image": db.spec.image if self.fixed else self.image}
        await self.client.apply(child(ConfigMap, db, data=data), force=True)


@bug("change", lifecycle)
class NoUpdateUntilItWasReadyOnce(Operator):
    owns = (StatefulSet,)

    async def reconcile(self, db):
        if is_ready(await self.ensure(stateful_set(db))):
            await self.report(db, phase="Running")
        if self.fixed or db.status.phase:
            await self.client.apply(stateful_set(db), force=True)
