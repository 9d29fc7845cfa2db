"""A run that goes on after a part has failed, and that writes its object's status itself."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Generic

import attrs

from reconcilekit.client import Client, ConflictError, NotFoundError
from reconcilekit.model.baseline import as_read
from reconcilekit.model.kinds import R
from reconcilekit.reconcile.context import ask_for
from reconcilekit.reconcile.outcome import NotReady, Result, is_terminal, soonest
from reconcilekit.toolkit.steps import run_steps
from reconcilekit.toolkit.verdicts import Verdict, conditions_of

# A run over a thousand objects may fail for each, and all that is raised goes into one line of the log.
_MOST_RAISED = 10


@attrs.define
class Progress(Generic[R]):
    """One run over `obj`, for a kind whose conditions have rules of their own. Only `finish` sends a request."""

    obj: R
    now: datetime
    """The time of each transition, and that from which `requeue` counts."""
    errors: list[Exception] = attrs.field(factory=list, init=False)
    """What the run will end with. A step's `NotReady` is not among them."""
    steps: list[str] = attrs.field(factory=list, init=False)
    """The conditions of the steps, once `run_steps` has been called."""
    _waits: list[NotReady] = attrs.field(factory=list, init=False)
    _result: Result | None = attrs.field(default=None, init=False)

    def report(self, verdicts: Mapping[str, Verdict], /) -> None:
        """Set conditions, by their types."""
        for type_, verdict in verdicts.items():
            verdict.write_to(self.obj, type_, self.now)

    def requeue(self, when: Result | timedelta | datetime | None, /) -> None:
        """Ask for another run. The soonest request wins, and a time that has passed does not count."""
        wish = when - self.now if isinstance(when, datetime) else when
        if isinstance(wish, timedelta):
            wish = Result(requeue_after=wish) if wish > timedelta(0) else None
        self._result = soonest(self._result, wish)

    @contextmanager
    def deferring_errors(self) -> Iterator[None]:
        """An error ends the block, and fails the run only once the rest has been done and reported."""
        try:
            yield
        except Exception as error:
            self.errors.append(error)

    async def run_steps(self, reconciler: object, /, *, sum_up: Callable[[], object] | None = None) -> None:
        """Run the `@step` methods of any object, set their conditions, and defer their errors.

        `sum_up` is then called to set a condition that follows from theirs. A condition that ends with the status
        that is stored has made no transition, whatever it was in between.
        """
        for finding in await run_steps(reconciler, self.obj):
            generation = self.obj.metadata.generation
            finding.write_to(conditions_of(self.obj), observed_generation=generation, now=self.now)
            self.steps.append(finding.type)
            self.requeue(finding.result)
            if isinstance(finding.error, NotReady):
                self._waits.append(finding.error)
            elif finding.error:
                self.errors.append(finding.error)
        self._count_only_net_changes()
        if sum_up:
            sum_up()
            self._count_only_net_changes()

    def conclude(self) -> Result:
        """End the run: raise what was deferred and what the steps wait for, or give the soonest requeue."""
        if not self.errors and not self._waits:
            return self._result or Result()
        if not self.errors:
            ask_for(self._result)
        # Those that are worth a retry come first, so that the cut cannot make the whole look terminal.
        raised = [*sorted(self.errors, key=is_terminal)[:_MOST_RAISED], *self._waits]
        count = len(self.errors) + len(self._waits)
        raise raised[0] if count == 1 else ExceptionGroup(f"{count} parts did not succeed", raised)

    async def finish(self, client: Client, /) -> Result:
        """Store the status if it changed, and `conclude`. A conflict asks for a requeue instead."""
        try:
            await client.patch_status(self.obj)
        except ConflictError:
            return Result(requeue=True)
        except NotFoundError:
            return Result()
        return self.conclude()

    def _count_only_net_changes(self) -> None:
        """Or an override that runs a step and then overrules it would cause a write, and so a run, every time."""
        stored, conditions = (
            {one.type: one for one in conditions_of(as_read(self.obj))},
            conditions_of(self.obj),
        )
        unchanged = [
            one for one in conditions if one.type in stored and stored[one.type].status == one.status
        ]
        for one in unchanged:
            if one.last_transition_time != stored[one.type].last_transition_time:
                one.last_transition_time = stored[one.type].last_transition_time
        if len(unchanged) == len(conditions):
            conditions.sort(key=lambda one: list(stored).index(one.type))
