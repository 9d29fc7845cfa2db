"""A reconcile of several steps, of which one that fails must neither stop the others nor cost them their write."""

from collections.abc import Awaitable

from reconcilekit import Client, ConflictError, NotFoundError, Resource, Result


def raise_all(errors: list[Exception]) -> None:
    """Raise the only error bare, and several as a group."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        raise ExceptionGroup(f"{type(errors[0]).__name__}: {errors[0]}, and more", errors)


class Outcome:
    """Collects the results and errors of the steps on one object."""

    def __init__(self) -> None:
        self._results: list[Result] = []
        self._errors: list[Exception] = []

    async def run(self, step: Awaitable[Result | None]) -> bool:
        """Await a step, and say whether it succeeded."""
        try:
            self._results.append(await step or Result())
        except Exception as error:
            self._errors.append(error)
            return False
        return True

    async def finish(self, client: Client, obj: Resource) -> Result:
        """Write the status if it changed. Then raise the steps' errors, or give their soonest requeue."""
        try:
            # A merge patch replaces the whole list, so only the lock protects other writers' conditions.
            await client.patch_status(obj, optimistic_lock=True)
        except ConflictError:
            return Result(requeue=True)
        except NotFoundError:
            return Result()
        raise_all(self._errors)
        if any(result.requeue for result in self._results):
            return Result(requeue=True)
        delays = (result.requeue_after for result in self._results if result.requeue_after)
        return Result(requeue_after=min(delays, default=None))
