"""How long the autoscaler waits for things."""

from datetime import timedelta

import attrs

_MAY_BE_ZERO = (
    "batch_idle",
    "batch_max",
    "nomination_window",
    "min_drain",
    "unavailable_for",
    "gc_min_age",
    "validation_delay",
)


@attrs.frozen(kw_only=True)
class Timers:
    """The defaults are Karpenter's, where it has the timer."""

    batch_idle: timedelta = timedelta(seconds=1)
    """Pods are planned for once no new one has turned pending for this long."""
    batch_max: timedelta = timedelta(seconds=10)
    """They are planned for this long after the first at the latest."""
    provision_retry: timedelta = timedelta(seconds=10)
    """Between two plans, while a Pod still needs a place."""
    nomination_window: timedelta = timedelta(seconds=20)
    """A node that is new, or that a plan gave a Pod, is not disrupted for this long."""
    launch_timeout: timedelta = timedelta(minutes=5)
    """A claim that has no machine at this age is deleted."""
    registration_timeout: timedelta = timedelta(minutes=15)
    """A claim that has no Node at this age is deleted."""
    provider_timeout: timedelta = timedelta(minutes=2)
    """For each call of the provider but `create`, which has until `launch_timeout`."""
    min_drain: timedelta = timedelta(seconds=5)
    """A drain lasts at least this long, so that load balancers can let go."""
    terminate_poll: timedelta = timedelta(seconds=5)
    """Between two calls of `delete` for a machine that is ending."""
    unavailable_for: timedelta = timedelta(minutes=3)
    """For a provider's `SoldOut`: how long it does not offer what has sold out."""
    gc_interval: timedelta = timedelta(minutes=2)
    """Between two comparisons of claims and machines."""
    gc_min_age: timedelta = timedelta(seconds=30)
    """A machine without a claim is spared until this age."""
    disruption_interval: timedelta = timedelta(seconds=10)
    """Between two searches for nodes to disrupt."""
    validation_delay: timedelta = timedelta(seconds=15)
    """A consolidation is carried out only if it still holds after this long."""
    replacement_timeout: timedelta = timedelta(minutes=10)
    """A node is kept if its replacements are not initialised within this time."""

    def __attrs_post_init__(self) -> None:
        for name, value in attrs.asdict(self).items():
            if not isinstance(value, timedelta):
                raise TypeError(f"{name} is a timedelta, not {value!r}")
            if value < timedelta(0) or not (value or name in _MAY_BE_ZERO):
                limit = "cannot be negative" if name in _MAY_BE_ZERO else "must be longer than zero"
                raise ValueError(f"{name} {limit}")
