"""What is wrong with a run, and the report that says so."""

import textwrap
import traceback
from collections.abc import Sequence

import attrs

from reconcilekit.testing.cluster.cluster import NeverQuietError
from reconcilekit.testing.exploration.comparison import Difference
from reconcilekit.testing.exploration.faults import FAULT_TYPES, Schedule, format_schedule
from reconcilekit.testing.exploration.paths import dotted
from reconcilekit.testing.exploration.trial import Outcome, Violation

_MOST_DETAILS = 12
_ADVICE = {
    "crash": "A crash loses all that is only in memory. Record an intent before acting on it, and look for "
    "what an earlier attempt left behind.",
    "fail": "Any call can fail. Let the error through, so that the key is retried, and make sure that the "
    "retry does not skip the failed step.",
    "lose": "A call that raises may still have taken effect. Give what it creates a fixed name or token.",
    "conflict": "A conflict must lead to a retry from a fresh read.",
    "hold": "A cache can be stale. Do not trust an absence, and tie writes to the UID or version that was read.",
    "miss": "Events can be missed. Act on the state that there is now, not on the steps that led to it.",
    "down": "The operator can be down when things change. If a restart loses work, a finalizer or stored "
    "state is missing; if a restart does work that the clean run left undone, a watch is.",
    "hang": "A call can hang until the reconcile is cancelled, which no `except Exception` sees. Undo what is "
    "only in memory in a `finally` block, and set a `reconcile_timeout`.",
    "outage": "An outage can last longer than any count of retries. Keep trying for as long as the object exists.",
    "delay": "This is a race, so the clean run may be the one that is wrong. Two writers of one object need an "
    "optimistic lock or separate fields, and workers must share no state.",
    "hurry": "The operator does not see every state that the user passes through. Decide from the spec and from "
    "what exists now, not from having seen a change.",
    "change": "Every field must be set on each reconcile, and removed when the spec no longer asks for it, also "
    "while a rollout is stuck. If this field is not meant to change, give it the rule `self == oldSelf`, or name it "
    "in `keep`. If the operator waits for a child of a custom kind, add a stand-in for its controller to `setup`.",
    "delete": "A child's kind must be watched, as with `owns`. If it is not to come back, name its kind in `keep`. "
    "If it rightly comes back with other values, such as a new key, cover those with `masks` or `ignore`.",
    "edit": "Write a child on each reconcile, not only when it is absent or the spec has changed, and watch its kind. "
    "If others may edit it, name its kind in `keep`.",
    "copy": "One reconciler serves all keys, and its workers take turns at each `await`. Keep what belongs to one "
    "object in local variables.",
}


@attrs.frozen
class Problem:
    headline: str
    details: list[str]
    schedule: Schedule
    outcome: Outcome
    until: int | None = None
    """How much of the timeline leads to it."""
    beside: Sequence[str] = ()
    """The timeline of the run that it was compared with."""
    swapped: Difference | None = None

    @property
    def cause(self) -> Exception | None:
        return None if isinstance(self.outcome.error, Violation | NeverQuietError) else self.outcome.error


class Finding(AssertionError):  # noqa: N818
    """A run that went wrong. Its text is the whole report.

    Attributes:
        replay: The smallest failing schedule, for `explore(..., replay=...)`. It is empty for the clean run.
        trace: Every request, event and fault of that run.
    """

    def __init__(self, problem: Problem, seed: int, masked: Sequence[str]) -> None:
        self.replay = format_schedule(problem.schedule)
        self.trace = problem.outcome.timeline.lines()
        details = problem.details[:_MOST_DETAILS]
        if len(problem.details) > _MOST_DETAILS:
            details.append(f"and {len(problem.details) - _MOST_DETAILS} more")
        sections = [
            [f"{f'With {self.replay}' if self.replay else 'Without any fault'}, {problem.headline}"]
            + [f"  {line}" for line in details],
            ["Timeline:", *problem.outcome.timeline.summary(problem.until)],
        ]
        if problem.beside and any(fault.type not in FAULT_TYPES for fault in problem.schedule):
            sections.append(list(problem.beside))
        sections += [
            [textwrap.fill(text, 100) for text in _advice(problem)],
            ["Not compared, since it is random:", *(f"  {place}" for place in masked)] if masked else [],
            [f'Replay it with: explore(..., seed={seed}, replay="{self.replay}")'],
        ]
        super().__init__("\n\n".join("\n".join(section) for section in sections if section))


def _advice(problem: Problem) -> list[str]:
    if problem.swapped and problem.swapped.path:
        field = dotted(tuple(part for part in problem.swapped.path if isinstance(part, str)))
        return [
            "These objects hold each other's values, as when each takes the first free slot. If any order will do, "
            f'pass ignore=["{field}"] and an invariant that no two are equal, or settle between their creations.'
        ]
    return list(dict.fromkeys(_ADVICE[fault.type] for fault in problem.schedule))


def problem_of_an_error(outcome: Outcome, schedule: Schedule) -> Problem:
    error = outcome.error
    if isinstance(error, Violation) or error is None:
        headline, *details = str(error).splitlines()
    elif isinstance(error, NeverQuietError):
        headline, details = "the operator never goes quiet", str(error).splitlines()
    else:
        headline, details = f"the run ends in {type(error).__name__}", str(error).splitlines()
        details += [
            f"at {frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-1:]
        ]
    return Problem(headline, details, schedule, outcome)
