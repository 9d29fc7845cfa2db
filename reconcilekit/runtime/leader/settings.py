"""What every program imports of leader election. The rest, with the Lease's API group, loads only if it is used."""

from datetime import timedelta

import attrs

from reconcilekit.errors import Error

JITTER = 1.2


class LeadershipLostError(Error):
    """A Lease was not renewed in time, so another replica may have taken over. The Manager ends with this."""


@attrs.frozen(kw_only=True)
class LeaderElection:
    """Lets only one replica at a time run the controllers: the one that holds the Lease called `name`."""

    name: str = attrs.field(validator=attrs.validators.min_len(1))
    namespace: str | None = None
    """The Pod's own by default."""
    lease_duration: timedelta = timedelta(seconds=15)
    """How long a standby must see the Lease unchanged before it takes over."""
    renew_deadline: timedelta = timedelta(seconds=10)
    """How long the leader goes on without a renewal."""
    retry_period: timedelta = timedelta(seconds=2)
    release_on_stop: bool = False
    """Hand over at once on a clean stop. That is safe only if nothing goes on writing after the Manager."""

    def __attrs_post_init__(self) -> None:
        if not self.lease_duration > self.renew_deadline > JITTER * self.retry_period > timedelta(0):
            raise ValueError(
                f"leader election needs lease duration ({self.lease_duration}) > renew deadline "
                f"({self.renew_deadline}) > 1.2 x retry period ({self.retry_period}) > 0"
            )
