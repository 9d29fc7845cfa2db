"""A reconcile of several parts, of which one that fails must neither stop the others nor cost them their write."""

from collections.abc import Awaitable, Sequence

from reconcilekit import Client, ConflictError, NotFoundError, Resource, Result
from reconcilekit.toolkit import Verdict, conclude


async def attempt(part: Awaitable[Result | None]) -> Verdict:
    try:
        return Verdict("", None, result=await part)
    except Exception as error:
        return Verdict("", None, error=error)


async def finish(client: Client, obj: Resource, verdicts: Sequence[Verdict]) -> Result:
    """Write the status if it changed. Then raise the errors, or give the soonest requeue."""
    try:
        # A merge patch replaces the whole list, so only the lock protects other writers' conditions.
        await client.patch_status(obj, optimistic_lock=True)
    except ConflictError:
        return Result(requeue=True)
    except NotFoundError:
        return Result()
    return conclude(verdicts) or Result()
