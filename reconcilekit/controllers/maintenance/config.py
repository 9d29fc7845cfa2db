"""From the file's text to profiles that can run, or to a list of all that is wrong with it."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from types import MappingProxyType
from typing import Any, TypeVar

import attrs

from reconcilekit.controllers.maintenance.decoder import Decoder
from reconcilekit.controllers.maintenance.descriptors import (
    ConfigDescriptor,
    StateDescriptor,
    TransitionDescriptor,
)
from reconcilekit.controllers.maintenance.expressions import Expression
from reconcilekit.controllers.maintenance.options import Options, ReportedError
from reconcilekit.controllers.maintenance.plugins.cluster import MaxMaintenance
from reconcilekit.controllers.maintenance.problems import ConfigError, Problem, Report, Substituted
from reconcilekit.controllers.maintenance.profiles import Chains, Instance, Notification, Profile, Transition
from reconcilekit.controllers.maintenance.registry import Registry
from reconcilekit.controllers.maintenance.state import DEFAULT_PROFILE, State
from reconcilekit.controllers.maintenance.substitution import LARGEST_FILE, Variables, check_expansion
from reconcilekit.kube_yaml import load

T = TypeVar("T")

_MOST_VALUES = 100_000
WHOLE_FILE = "(file)"


@attrs.frozen(kw_only=True)
class Config:
    """A valid configuration. Two are equal if they do the same."""

    requeue_interval: timedelta
    profiles: Mapping[str, Profile]
    registry: Registry = attrs.field(eq=False, repr=False)
    label_filter: tuple[str, ...] = ()
    """The labels that the info route shows."""
    warnings: tuple[Problem, ...] = attrs.field(default=(), eq=False)


def load_config(
    source: str | bytes | Mapping[str, Any],
    /,
    *,
    registry: Registry | None = None,
    env: Mapping[str, str] = os.environ,
) -> Config:
    """Load YAML text, or a mapping of the same shape, without any I/O. Raises `ConfigError` with every problem.

    `registry` is by default `Registry.default()`. `env` has the values for `${NAME}`.
    """
    try:
        document: Any = source
        if isinstance(source, str | bytes):
            document = load(source, most_bytes=LARGEST_FILE, most_values=_MOST_VALUES, as_written=True)
        if not isinstance(document, Mapping | None):
            raise ValueError("must be a mapping with the keys intervals, instances and profiles")
        check_expansion(document or {}, _MOST_VALUES)
    except ValueError as error:
        raise ConfigError([Problem(WHOLE_FILE, str(error))]) from None
    return _Loader(document or {}, registry or Registry.default(), env).load()


def _numbered(path: str, items: Sequence[T | None]) -> Iterator[tuple[str, T]]:
    return ((f"{path}[{index}]", item) for index, item in enumerate(items) if item is not None)


class _Loader:
    """Carries on past each problem. What was bad is None from then on, and such a result is never returned."""

    def __init__(self, document: Mapping[str, Any], registry: Registry, env: Mapping[str, str]) -> None:
        self._registry, self._report = registry, Report()
        variables = Variables(document, env)
        self._decoder = Decoder(self._report, variables)
        document = {**document, "intervals": document.get("intervals") or {}}
        outline = Decoder(self._report, variables, lenient=True)
        self._file: ConfigDescriptor = outline.struct(ConfigDescriptor, document, "")
        self._instances: dict[str, dict[str, Any]] = {"check": {}, "trigger": {}, "notify": {}}

    def load(self) -> Config:
        file, report = self._file, self._report
        if file.intervals and file.intervals.requeue and file.intervals.requeue < timedelta(0):
            report.error("intervals.requeue", "must be above zero")
        self._load_instances()
        profiles: dict[str, Profile] = {}
        for path, one in _numbered("profiles", file.profiles):
            described = zip(
                State, (one.operational, one.maintenance_required, one.in_maintenance), strict=True
            )
            states = {state: self._chains(f"{path}.{state}", state, chains) for state, chains in described}
            self._define(profiles, path, one.name, Profile(str(one.name), MappingProxyType(states)))
        if report.errors:
            raise ConfigError(report.errors, report.warnings)
        return Config(
            requeue_interval=file.intervals.requeue,
            profiles=MappingProxyType(
                {one.name: one for one in (Profile(DEFAULT_PROFILE), *profiles.values())}
            ),
            registry=self._registry,
            label_filter=tuple(str(key) for key in file.dashboard.label_filter if key),
            warnings=tuple(report.warnings),
        )

    def _load_instances(self) -> None:
        for kind, defined in self._instances.items():
            for path, one in _numbered(f"instances.{kind}", getattr(self._file.instances, kind)):
                plugin = self._build(path, kind, one.type, one.config)
                if isinstance(plugin, MaxMaintenance):
                    self._check_limit(f"{path}.config", plugin)
                if kind == "notify":
                    when = one.schedule
                    schedule = when and self._build(f"{path}.schedule", "schedule", when.type, when.config)
                    self._define(defined, path, one.name, Notification(str(one.name), plugin, schedule))
                else:
                    self._define(defined, path, one.name, Instance(str(one.name), str(one.type), plugin))

    def _check_limit(self, path: str, limit: MaxMaintenance) -> None:
        """A limit that counts no Node always passes, and nothing else would show it."""
        report, names = self._report, [one.name for one in self._file.profiles if one and one.name]
        if limit.skip_after < timedelta(0):
            report.error(f"{path}.skipAfter", "is negative, so the limit would count no Node")
        if limit.profile not in ("", DEFAULT_PROFILE, *names):
            hint = report.suggestion(limit.profile, names)
            report.error(f"{path}.profile", f"is no profile of this file, so the limit would not hold{hint}")

    def _build(self, path: str, kind: str, type_name: str, config: Any) -> Any:
        if not type_name:
            return None
        factories: Mapping[str, Callable[[Options], Any]] = self._registry._factories[kind]
        key = type_name.lower() if kind == "schedule" else type_name
        if key not in factories:
            self._report.unknown(f"{path}.type", f"{kind} type", type_name, factories)
            return None
        before = len(self._report.errors)
        try:
            plugin = factories[key](
                Options(self._decoder, {} if config is None else config, f"{path}.config")
            )
        except ReportedError:
            return None
        except ValueError as error:
            self._report.error(f"{path}.config", str(error))
            return None
        is_shared_type = (kind, key) in self._registry._built_in and key != "affinity"
        if config is None and is_shared_type and len(self._report.errors) == before:
            self._report.blocks_switching_back(f"{path}.config", "is missing, so the defaults apply")
        return plugin

    def _define(self, defined: dict[str, T], path: str, name: str, value: T) -> None:
        if name in defined:
            self._report.warn(f"{path}.name", "is used above too, and this later one wins")
        if name:
            defined[name] = value

    def _chains(self, path: str, state: State, described: StateDescriptor) -> Chains:
        enter = self._chain(f"{path}.enter", "trigger", described.enter)
        notify = self._chain(f"{path}.notify", "notify", described.notify)
        transitions: list[Transition] = []
        first_triggers: dict[State, object] = {}
        for here, one in _numbered(f"{path}.transitions", described.transitions):
            if transition := self._transition(here, state, one):
                transitions.append(transition)
                if first_triggers.setdefault(transition.next, transition.triggers) != transition.triggers:
                    self._report.differs_from_sap(
                        f"{here}.trigger", "would run the triggers of the first transition with this next"
                    )
        return Chains(enter=enter, notify=notify, transitions=tuple(transitions))

    def _transition(self, path: str, state: State, described: TransitionDescriptor) -> Transition | None:
        expression = self._expression(f"{path}.check", described.check)
        checks = self._resolve(
            f"{path}.check", "check", expression.names if expression else [], described.check
        )
        if state is not State.MAINTENANCE_REQUIRED and any(check.type == "affinity" for check in checks):
            self._report.warn(f"{path}.check", "affinity fails in every state but maintenance-required")
        triggers = self._chain(f"{path}.trigger", "trigger", described.trigger)
        if described.next not in list(State):
            if described.next:
                self._report.unknown(
                    f"{path}.next", "state", described.next, [state.value for state in State]
                )
            return None
        if expression is None:
            return None
        return Transition(expression=expression, checks=checks, next=State(described.next), triggers=triggers)

    def _expression(self, path: str, text: str) -> Expression | None:
        if not text:
            return None
        try:
            expression = Expression.of_checks(str(text))
        except ValueError as error:
            hidden = isinstance(text, Substituted)
            self._report.error(path, "is no valid expression after substitution" if hidden else str(error))
            return None
        # SAP's controller finds the names by dropping the operators and splitting at blanks.
        if set(re.sub(r"[&|!()]", "", text).split(" ")) - {"", *expression.names}:
            self._report.blocks_switching_back(path, "has a tab, a line break, or no blank between two names")
        return expression

    def _chain(self, path: str, kind: str, text: str) -> tuple[Any, ...]:
        if re.search(r"[\t\r\n]", text):
            self._report.blocks_switching_back(path, "has a tab or a line break")
        return self._resolve(
            path, kind, [name.strip() for name in text.split("&&")] if text.strip() else [], text
        )

    def _resolve(self, path: str, kind: str, names: list[str], text: str) -> tuple[Any, ...]:
        defined = self._instances[kind]
        for name in dict.fromkeys(names):
            if name not in defined:
                shown = Substituted(name) if isinstance(text, Substituted) else name
                remedy = f"define it under instances.{kind}"
                self._report.unknown(path, f"{kind} instance", shown, defined, remedy=remedy)
        return tuple(defined[name] for name in names if name in defined)
