"""Plays schedules, judges each against the clean run, and shrinks the first that does harm."""

from collections import Counter
from collections.abc import Iterator

import attrs

from reconcilekit.testing.exploration.chance import Chance
from reconcilekit.testing.exploration.comparison import Difference, Snapshot, differences
from reconcilekit.testing.exploration.faults import TIMING_TYPES, Fault, Schedule, format_schedule
from reconcilekit.testing.exploration.report import Problem, problem_of_an_error
from reconcilekit.testing.exploration.run import play
from reconcilekit.testing.exploration.trial import END, BrokenInvariant, Moment, Outcome, Plan, Trial
from reconcilekit.testing.exploration.variations import Comparison, Variation

# A choice among few values can come out alike in two runs.
_MOST_RESEEDS = 3
_IN_THE_CLEAN_RUN = "in the clean run"


class _FailedTrialError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Search:
    def __init__(self, plan: Plan, *, compare_counts: bool) -> None:
        self.traces: dict[str, tuple[str, ...]] = {}
        self.chance = Chance()
        self.inconclusive: list[Fault] = []
        self._plan, self._compare_counts = plan, compare_counts
        self.clean = self._play_schedule(())
        self._plan = attrs.evolve(plan, max_writes=max(plan.max_writes, 5 * self.clean.writes))
        self._clean_until: dict[int, Outcome] = {}

    def problem_of_the_clean_run(self) -> Problem | None:
        if self.clean.error:
            return problem_of_an_error(self.clean, ())
        again = self._learn_chance(self.clean)
        if not again.error and not self._unexplained(self._with_the_clean_run(again)):
            return None
        # Were the operator not repeatable, every difference would be blamed on a fault.
        if (again := self._play(Trial())).error:
            return problem_of_an_error(again, ())
        headline = "two runs end differently; use manager.random and manager.clock, `masks` or `ignore`"
        return self._compare(attrs.evolve(self._with_the_clean_run(again), headline=headline), ())

    def problem_of_faults(self, schedule: Schedule, *, must_strike: bool = False) -> Problem | None:
        outcome = self._play_schedule(schedule)
        if problem := self._judge(outcome):
            return self._shrink(problem)
        if must_strike and (unused := tuple(fault for fault in schedule if fault not in outcome.struck)):
            raise ValueError(f"replay: the run never reaches {format_schedule(unused)}; explore it afresh")
        return None

    def problem_of_a_variation(self, name: Fault, variation: Variation) -> Problem | None:
        def play_or_raise(trial: Trial) -> Outcome:
            outcome = self._play(trial)
            self.traces[str(name)] = outcome.timeline.lines()
            if outcome.error:
                raise _FailedTrialError(outcome)
            return outcome

        try:
            comparisons = list(variation(play_or_raise))
        except _FailedTrialError as failure:
            if not failure.outcome.scenario_failed:
                return problem_of_an_error(failure.outcome, (name,))
            comparisons = []
        if not comparisons:
            self.inconclusive.append(name)
        return next(filter(None, (self._compare(each, (name,)) for each in comparisons)), None)

    def _judge(self, outcome: Outcome) -> Problem | None:
        types = {fault.type for fault in outcome.struck}
        is_hurried = "hurry" in types
        if is_hurried and not isinstance(outcome.error, BrokenInvariant) and outcome.scenario_failed:
            return None
        if types.intersection(TIMING_TYPES) and (problem := self._problem_on_the_way(outcome)):
            return problem
        if (
            is_hurried
            and not isinstance(outcome.error, BrokenInvariant)
            and _missed_its_cue(self.clean, outcome)
        ):
            return None
        if outcome.error:
            return problem_of_an_error(outcome, outcome.struck)
        if problem := self._compare(self._with_the_clean_run(outcome), outcome.struck):
            return problem
        if self._compare_counts and not is_hurried:
            for headline, found in (
                ("more objects come and go than in the clean run", _surplus(self.clean, outcome)),
                ("a random value is drawn again", self.chance.drawn_again(self.clean, outcome)),
            ):
                if details := list(found):
                    return Problem(headline, details, outcome.struck, outcome)
        return None

    def _problem_on_the_way(self, outcome: Outcome) -> Problem | None:
        """A later edit of the user's can repair what went wrong after an earlier one."""
        for edits in range(1, self.clean.user.edits):
            if edits not in outcome.snapshots or edits not in self.clean.snapshots:
                continue
            if not self._unexplained(self._with_the_clean_run(outcome, edits)):
                continue
            # A poll or a retry may be about to repair it too, so both runs are stopped there, and given time.
            if edits not in self._clean_until:
                self._clean_until[edits] = self._play(
                    Trial(most_actions=self.clean.user.position_of_edit(edits))
                )
            clean = self._clean_until[edits]
            stopped = self._play(
                Trial(schedule=outcome.struck, most_actions=outcome.user.position_of_edit(edits))
            )
            if clean.error or stopped.error or _missed_its_cue(clean, stopped):
                continue
            comparison = Comparison(
                headline=f"the state after the user's edit number {edits} differs from the clean run's",
                expected=(clean, END),
                found=(stopped, END),
                reference=_IN_THE_CLEAN_RUN,
            )
            if problem := self._compare(comparison, outcome.struck):
                return problem
        return None

    def _shrink(self, problem: Problem) -> Problem:
        for simpler in _simpler_than(problem.schedule):
            outcome = self._play_schedule(simpler)
            if outcome.struck and (smaller := self._judge(outcome)):
                return self._shrink(smaller)
        return problem

    def _with_the_clean_run(self, outcome: Outcome, moment: Moment = END) -> Comparison:
        return Comparison(
            headline="the end state differs from the clean run's",
            expected=(self.clean, moment),
            found=(outcome, moment),
            reference=_IN_THE_CLEAN_RUN,
        )

    def _compare(self, comparison: Comparison, schedule: Schedule) -> Problem | None:
        (reference, _), (outcome, _) = comparison.expected, comparison.found
        for reseed in range(1, _MOST_RESEEDS + 1):
            if not any(each.path is not None for each in self._unexplained(comparison)):
                break
            self._learn_chance(reference, reseed)
        found = self._unexplained(comparison)
        details = [each.describe(comparison.reference) for each in found]
        if not (details := details or list(self.chance.fallen_apart(*_snapshots(comparison)))):
            return None
        then, now = (each.events for each in _snapshots(comparison))
        beside = (
            []
            if reference is outcome
            else [f"Timeline {comparison.reference}:", *reference.timeline.summary(then)]
        )
        return Problem(comparison.headline, details, schedule, outcome, now, beside, _swapped_field(found))

    def _unexplained(self, comparison: Comparison) -> list[Difference]:
        return [
            each
            for each in differences(*_snapshots(comparison), statuses=comparison.statuses)
            if not self.chance.explains(each)
            and not _was_spared(each, comparison)
            and not (each.path is None and each.found > each.expected and each.kind in comparison.may_be_left)
        ]

    def _learn_chance(self, outcome: Outcome, reseed: int = 1) -> Outcome:
        self.chance.learn(outcome, again := self._play(attrs.evolve(outcome.trial, reseed=reseed)))
        return again

    def _play_schedule(self, schedule: Schedule) -> Outcome:
        outcome = self._play(Trial(schedule=schedule))
        self.traces[format_schedule(schedule)] = outcome.timeline.lines()
        return outcome

    def _play(self, trial: Trial) -> Outcome:
        return play(self._plan, trial)


def _snapshots(comparison: Comparison) -> tuple[Snapshot, Snapshot]:
    (expected, then), (found, now) = comparison.expected, comparison.found
    return expected.snapshots[then], found.snapshots[now]


def _simpler_than(schedule: Schedule) -> Iterator[Schedule]:
    for fault in schedule if len(schedule) > 1 else ():
        yield tuple(other for other in schedule if other != fault)
    # A crash or a failure also holds a write up, and is not to blame for what that alone does.
    if len(schedule) == 1 and schedule[0].place == "write" and schedule[0].type not in TIMING_TYPES:
        yield (schedule[0]._replace(type="delay"),)


def _surplus(clean: Outcome, outcome: Outcome) -> Iterator[str]:
    for (change, kind), count in outcome.counts.items():
        expected = clean.counts[change, kind]
        if change != "MODIFIED" and count > expected:
            yield f"{kind}: {count} {'created' if change == 'ADDED' else 'deleted'}, and {expected} in the clean run"


def _missed_its_cue(clean: Outcome, hurried: Outcome) -> bool:
    """Whether the scenario, in its hurry, did other things, or did not play the kubelet for the same workloads."""

    def deeds(outcome: Outcome) -> Counter[tuple[str, str]]:
        return Counter((one.call.verb, one.call.resource) for one in outcome.user.actions if not one.is_edit)

    if deeds(clean) != deeds(hurried) or clean.user.edits != hurried.user.edits:
        return True
    played, snapshots = (
        clean.user.played | hurried.user.played,
        (clean.snapshots[END], hurried.snapshots[END]),
    )
    if any(
        one.deleting and one.kind.kind in played and not snapshots[0].find(one)
        for _, one in snapshots[1].objects
    ):
        return True
    otherwise_unlike = {each.name for each in differences(*snapshots, statuses=False)}
    return any(each.kind in played and each.name not in otherwise_unlike for each in differences(*snapshots))


def _was_spared(difference: Difference, comparison: Comparison) -> bool:
    """An object that is deleted in a hurry may never have made what it would have left behind outside."""
    (outcome, moment), (name, _, expected, found) = comparison.found, difference
    is_hurried = any(fault.type == "hurry" for fault in outcome.struck)
    deletes = any(action.is_edit and action.call.verb == "delete" for action in outcome.user.actions)
    if not (is_hurried and deletes and name in outcome.snapshots[moment].fakes):
        return False
    if isinstance(expected, list) and isinstance(found, list):
        return all(item in expected for item in found)
    return found is None or (type(found) is type(expected) is int and found < expected)


def _swapped_field(found: list[Difference]) -> Difference | None:
    """One of several objects that hold each other's values."""
    for one in found:
        same_field = [each for each in found if one.path is not None and each.path == one.path]
        if len(same_field) > 1 and sorted(repr(e.expected) for e in same_field) == sorted(
            repr(e.found) for e in same_field
        ):
            return one
    return None
