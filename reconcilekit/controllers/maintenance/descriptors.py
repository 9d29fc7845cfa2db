"""The shape of the file. In a mapping given to `load_config`, a descriptor can stand for its part."""

from datetime import timedelta
from typing import Annotated, Any

import attrs


@attrs.frozen(kw_only=True)
class TransitionDescriptor:
    """Go to the state `next` when the expression `check` holds, after running `trigger`."""

    check: str
    next: str
    trigger: str = ""


@attrs.frozen(kw_only=True)
class StateDescriptor:
    """What a profile does in one state. `enter` and `notify` are instance names joined by `&&`."""

    enter: str = ""
    notify: str = ""
    transitions: tuple[TransitionDescriptor, ...] = ()


@attrs.frozen(kw_only=True)
class ProfileDescriptor:
    """A profile's name and its three states."""

    name: str
    operational: StateDescriptor = attrs.field(factory=StateDescriptor)
    maintenance_required: Annotated[StateDescriptor, "maintenance-required"] = attrs.field(
        factory=StateDescriptor
    )
    in_maintenance: Annotated[StateDescriptor, "in-maintenance"] = attrs.field(factory=StateDescriptor)


@attrs.frozen(kw_only=True)
class _Typed:
    type: str
    config: Any = attrs.field(default=None, repr=False)


@attrs.frozen(kw_only=True)
class _Instance(_Typed):
    name: str


@attrs.frozen(kw_only=True)
class _NotifierInstance(_Instance):
    schedule: _Typed


@attrs.frozen(kw_only=True)
class _Instances:
    check: tuple[_Instance, ...] = ()
    trigger: tuple[_Instance, ...] = ()
    notify: tuple[_NotifierInstance, ...] = ()


@attrs.frozen(kw_only=True)
class _Intervals:
    requeue: timedelta


@attrs.frozen(kw_only=True)
class _Dashboard:
    label_filter: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class ConfigDescriptor:
    """The whole file, before names are resolved: `intervals.requeue`, `instances`, `profiles` and `dashboard`."""

    intervals: _Intervals
    instances: _Instances = attrs.field(factory=_Instances)
    profiles: tuple[ProfileDescriptor, ...] = ()
    dashboard: _Dashboard = attrs.field(factory=_Dashboard)
