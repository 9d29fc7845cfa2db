"""The rules of a managed finalizer, for a reconciler that fetches its object itself."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from reconcilekit.client import Client, ConflictError, NotFoundError
from reconcilekit.model import Resource, add_finalizer, remove_finalizer
from reconcilekit.model.baseline import as_read
from reconcilekit.model.kinds import R
from reconcilekit.reconcile.outcome import Result, asks_for_requeue, check_result


async def with_finalizer(
    client: Client,
    obj: R,
    finalizer: str,
    /,
    *,
    finalize: Callable[[R], Awaitable[Result | None]],
    reconcile: Callable[[R], Awaitable[Result | None]] | None = None,
) -> Result:
    """Store the finalizer, with any unsent edits to `obj`, and then call `reconcile`.

    Once `obj` is being deleted, call `finalize` instead, and remove the finalizer unless that raises or asks for a
    requeue. Nothing is called for an object that is gone, or is going without the finalizer. If the finalizer
    cannot be written because `obj` is stale, the result asks for a requeue.
    """
    if not obj.metadata.deletion_timestamp:
        add_finalizer(obj, finalizer)
        try:
            await client.patch(obj, optimistic_lock=True)
        except ConflictError:
            return Result(requeue=True)
        except NotFoundError:
            return Result()
        return check_result(await reconcile(obj) if reconcile else None) or Result()
    if finalizer not in obj.metadata.finalizers:
        return Result()
    result = check_result(await finalize(obj)) or Result()
    try:
        if not asks_for_requeue(result):
            await release(client, obj, finalizer)
    except ConflictError:
        return Result(requeue=True)
    return result


async def release(client: Client, obj: Resource, finalizer: str) -> None:
    """Remove the finalizer, and send nothing else."""
    released = as_read(obj)
    remove_finalizer(released, finalizer)
    with suppress(NotFoundError):
        await client.patch(released)
