"""A reconcile as a list of steps, each with a condition of its own, which a subclass can add to."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import attrs

from reconcilekit.model import Resource
from reconcilekit.model.conditions import CONDITIONS_SET
from reconcilekit.reconcile.context import CURRENT, ask_for
from reconcilekit.reconcile.outcome import NotReady, Result, check_result, soonest
from reconcilekit.toolkit.findings import Finding, as_stated, condition_in, is_fresh, own_word

F = TypeVar("F", bound=Callable[[Any, Any], Awaitable[Result | None]])

FINDINGS: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)
"""Collects the finding of each step as it ends, so that a run which is cut short can still be reported."""
_KEPT: ContextVar[list[bool]] = ContextVar("kept")


class Step(NamedTuple):
    condition: str
    after: tuple[str, ...]


def step(condition: str, /, *, after: Sequence[str] = ()) -> Callable[[F], F]:
    """Make an async method a step, whose outcome is this condition. It runs only if those in `after` are True."""
    if not isinstance(condition, str) or isinstance(after, str):
        raise TypeError('write @step("Condition"), or @step("Condition", after=["Another"])')

    def mark(method: F) -> F:
        if not _is_async(method):
            raise TypeError(f"{method.__qualname__} must be async; if it blocks, decorate it with @in_thread")
        vars(method)["_step"] = Step(condition, tuple(after))
        return method

    return mark


def keep_condition() -> None:
    """Say, in a step, that it keeps its condition itself. That then stays as the step leaves it, also after an error.

    It is for a condition that may rightly outlast a failure, or wait for an answer. `NotReady` still makes it False.
    """
    _KEPT.get([]).append(True)


def _is_async(method: object) -> bool:
    return inspect.iscoroutinefunction(method)


def steps_of(reconciler: object) -> dict[str, Step]:
    """By the names of their methods. A method that overrides a step keeps that step's place."""
    cls: Any = type(reconciler)
    return _steps_of(cls)


def step_conditions(reconciler: object, /) -> list[str]:
    """The conditions of an object's steps, in order. Raises `TypeError` if the steps do not fit together."""
    return [one.condition for one in steps_of(reconciler).values()]


@functools.lru_cache(maxsize=256)
def _steps_of(cls: type) -> dict[str, Step]:
    steps = {
        name: found
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if inspect.isfunction(member) and (found := vars(member).get("_step"))
    }
    earlier: list[str] = []
    for name, (condition, after) in steps.items():
        if condition in earlier:
            raise TypeError(
                f"{cls.__name__}.{name} is a second step for {condition}; to replace a step, override its method"
            )
        if unknown := [one for one in after if one not in earlier]:
            raise TypeError(
                f"{cls.__name__}.{name} comes after {unknown[0]}, which is no earlier step; "
                f"those are: {', '.join(earlier) or 'none'}"
            )
        earlier.append(condition)
    return steps


def announce_steps() -> None:
    """From now until the steps have run, `Children.prune` waits for them."""
    if (run := CURRENT.get()) and run.after_steps is None:
        run.after_steps = []


async def run_steps(reconciler: object, obj: Resource, /) -> list[Finding]:
    """Run the `@step` methods of any object in order, and give their findings. What they raise is in those."""
    findings: dict[str, Finding] = {}
    collected, run = FINDINGS.get(), CURRENT.get()
    announce_steps()
    for name, (condition, after) in steps_of(reconciler).items():
        unmet = [findings[one] for one in after if findings[one].status != "True"]
        if blocker := next((one for one in unmet if one.status), None):
            finding = Finding(condition, "Unknown", "WaitingForStep", f"{blocker.type} is not True")
        elif unmet:
            finding = Finding(condition, None)
        else:
            finding = await _run(getattr(reconciler, name), condition, obj)
        findings[condition] = finding
        if collected is not None:
            collected.append(finding)
        if run and (finding.error or finding.status != "True"):
            run.has_failed_step = True
    is_inside_a_step = _KEPT.get(None) is not None
    if run and not is_inside_a_step:
        waiting, run.after_steps = run.after_steps or [], None
        for call in waiting:
            await call()
    return list(findings.values())


async def _run(method: Callable[[Resource], Awaitable[object]], condition: str, obj: Resource) -> Finding:
    before, was_fresh, kept, stated = (
        obj._wire(),
        is_fresh(obj, condition),
        list[bool](),
        set[tuple[str, str, str]](),
    )
    # What was said of the condition before this step is not the step's word.
    keeping, stating = _KEPT.set(kept), CONDITIONS_SET.set(stated)
    try:
        try:
            finding = Finding(condition, "True", result=check_result(await method(obj)))
        except Exception as error:
            finding = Finding.of_error(condition, error)
        ask_for(finding.result)
        if kept and not isinstance(finding.error, NotReady):
            found = condition_in(obj._wire(), condition) or {}
            return attrs.evolve(
                finding,
                status=found.get("status", "Unknown"),
                reason=found.get("reason") or finding.reason,
                message=found.get("message", ""),
                is_kept=True,
            )
        return as_stated(finding, None if kept else own_word(condition, obj, before, was_fresh=was_fresh))
    finally:
        _KEPT.reset(keeping)
        CONDITIONS_SET.reset(stating)
        if (of_the_run := CONDITIONS_SET.get()) is not None:
            of_the_run |= stated


def conclude(findings: Sequence[Finding], /) -> Result | None:
    """End a reconcile as its steps did: raise what they raised, or give the soonest requeue."""
    if errors := [finding.error for finding in findings if finding.error]:
        raise errors[0] if len(errors) == 1 else ExceptionGroup("several steps did not succeed", errors)
    return soonest(*(finding.result for finding in findings))
