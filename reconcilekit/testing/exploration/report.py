"""What is wrong with a run, and the report that says so."""

import textwrap
import traceback
from collections.abc import Iterator

from reconcilekit.testing.cluster.cluster import NeverQuietError
from reconcilekit.testing.exploration.comparison import differences
from reconcilekit.testing.exploration.faults import format_schedule
from reconcilekit.testing.exploration.run import Outcome, Violation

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
}


class Finding(AssertionError):  # noqa: N818
    """A run that went wrong. Its text is the whole report.

    Attributes:
        replay: The smallest failing schedule, for `explore(..., replay=...)`. It is empty for the clean run.
        trace: Every request, event and fault of that run.
    """

    def __init__(self, problem: list[str], outcome: Outcome, seed: int) -> None:
        self.replay = format_schedule(outcome.struck)
        self.trace = tuple(map(str, outcome.timeline.entries))
        headline, *details = problem
        if len(details) > _MOST_DETAILS:
            details[_MOST_DETAILS:] = [f"and {len(details) - _MOST_DETAILS} more"]
        advice = dict.fromkeys(_ADVICE[fault.type] for fault in outcome.struck)
        sections = [
            [f"{f'With {self.replay}' if self.replay else 'Without any fault'}, {headline}"]
            + [f"  {line}" for line in details],
            ["Timeline:", *outcome.timeline.summary()],
            [textwrap.fill(text, 100) for text in advice],
            [f'Replay it with: explore(..., seed={seed}, replay="{self.replay}")'],
        ]
        super().__init__("\n\n".join("\n".join(section) for section in sections if section))


def problem_of(outcome: Outcome, clean: Outcome, *, compare_counts: bool) -> list[str]:
    """A headline and its details, or nothing if the run went well."""
    if (error := outcome.error) is not None:
        if isinstance(error, Violation):
            return str(error).splitlines()
        if isinstance(error, NeverQuietError):
            return ["the operator never goes quiet", *str(error).splitlines()]
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"at {frame.filename}:{frame.lineno}"
        return [f"the run ends in {type(error).__name__}", *str(error).splitlines(), where]
    if found := list(differences(clean.state, outcome.state)):
        return ["the end state differs from the clean run's", *found]
    if compare_counts and (found := list(_surplus(clean, outcome))):
        return ["more objects come and go than in the clean run", *found]
    return []


def _surplus(clean: Outcome, outcome: Outcome) -> Iterator[str]:
    for (change, kind), count in outcome.counts.items():
        expected = clean.counts[change, kind]
        if change != "MODIFIED" and count > expected:
            yield f"{kind}: {count} {'created' if change == 'ADDED' else 'deleted'}, and {expected} in the clean run"
