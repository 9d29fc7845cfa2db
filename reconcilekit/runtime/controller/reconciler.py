"""What a user writes: a reconciler, which is asked about one key and says when to be asked again."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, Generic, Protocol, TypeAlias

import attrs
from typing_extensions import TypeVar

from reconcilekit.client import Client
from reconcilekit.errors import WiringError
from reconcilekit.model import ObjectKey, Resource, Unstructured
from reconcilekit.model.kinds import Kind, KindView, R
from reconcilekit.reconcile.outcome import Request, Result
from reconcilekit.toolkit import Children
from reconcilekit.toolkit.references import Reference, References
from reconcilekit.toolkit.steps import conclude, run_steps

PAUSED = "reconcilekit.dev/paused"

N = TypeVar("N", bound=Resource, default=Unstructured)


class Reconciler(Protocol):
    """Reconciles by key, also when the object is gone. Any exception is retried with a growing delay."""

    async def reconcile(self, request: Request, /) -> Result | None:
        """Make the world match the object of `request.key`."""
        ...


ReconcileFunction: TypeAlias = Callable[[Request], Awaitable[Result | None]]


@attrs.define
class Scope:
    """What a controller lends to one run of a reconciler."""

    key: ObjectKey
    owned: Sequence[KindView[Any]]
    references: References
    needed: list[Reference] = attrs.Factory(list)
    sets: dict[tuple[str, str | None], Children] = attrs.Factory(dict)


SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)


def _scope(method: str) -> Scope:
    if (scope := SCOPE.get()) is None:
        raise WiringError(
            f"{method}() works only while a controller runs this reconciler; in a test, use cluster.start()"
        )
    return scope


class RelatedObjects:
    """Gives a reconciler `children` and `need`. `ObjectReconciler` and the packaged controllers inherit it."""

    client: Client
    owned_kinds: Sequence[Kind[Any]] = ()
    """Added to the builder's `owns`, for a subclass whose builder is in somebody else's code."""
    needed_kinds: Sequence[Kind[Any]] = ()
    """Added to the builder's `needs`, likewise."""

    def children(self, owner: Resource, /, *, name: str | None = None) -> Children:
        """The children of `owner` for this run, among the kinds that the controller `owns`."""
        scope = _scope("children")
        if (owner.metadata.uid, name) not in scope.sets:
            scope.sets[owner.metadata.uid, name] = Children(self.client, owner, kinds=scope.owned, name=name)
        return scope.sets[owner.metadata.uid, name]

    async def need(
        self, kind: Kind[N], name: str, /, namespace: str | None = None, *, ready: bool = False
    ) -> N:
        """An object of a kind that the controller `needs`, by default from the reconciled object's namespace.

        It raises `NotReady` if the object is absent, or with `ready` if it is not ready. Either way, the next
        change to that object wakes this key.
        """
        scope = _scope("need")
        key = ObjectKey(namespace=namespace or scope.key.namespace, name=name)
        return await scope.references.need(self.client, scope.key, scope.needed, kind, key, ready=ready)


def with_scope(
    reconcile: ReconcileFunction, owned: Sequence[KindView[Any]], references: References
) -> ReconcileFunction:
    """`reconcile`, able to call `children` and `need`. A key forgets what its last successful run did not need."""

    async def run(request: Request) -> Result | None:
        SCOPE.set(scope := Scope(request.key, owned, references))
        result = await reconcile(request)
        references.keep_only(request.key, scope.needed)
        return result

    return run


class ObjectReconciler(RelatedObjects, Generic[R]):
    """Reconciles by object: it gets a private copy, and is not called once the object is gone.

    Give it a `reconcile` method, or methods decorated with `@step`.
    """

    finalizer: str | None = None
    """If set, it is added before the first `reconcile`, and deletion calls `finalize` instead."""
    condition: str | None = None
    """If set, such as to `"Ready"`, each outcome is reported in `status.conditions` under this type."""
    saves_status: bool = False
    """If true, edits to `obj.status` and its `observedGeneration` are written after each run, whatever its outcome."""
    reports_own_steps: bool = False
    """If true, `reconcile` runs and reports the steps with a `Progress`, for a kind with rules of its own."""
    poll: timedelta | None = None
    """If set, each object is reconciled at least this often, as with the builder's `every`."""

    def __init__(self, client: Client) -> None:
        self.client = client

    async def reconcile(self, obj: R, /) -> Result | None:
        """Make the world match the object. Any exception but `NotReady` is retried with a growing delay.

        By default this runs the steps. If an override returns without calling it, they run afterwards.
        """
        return conclude(await run_steps(self, obj))

    async def finalize(self, obj: R, /) -> Result | None:
        """Clean up after an object that is being deleted; it may be called more than once.

        The finalizer is removed unless this raises, or returns a `Result` that asks for a requeue.
        """
        return None

    def is_paused(self, obj: R, /) -> bool:
        """While this holds, nothing is run for the object. By default: `reconcilekit.dev/paused: "true"`."""
        # Every run begins with this, and an annotation that has been read makes each write dearer.
        annotations = obj._wire().get("metadata", {}).get("annotations") or {}
        return bool(annotations.get(PAUSED) == "true")
