"""Every wait of the package. All other progress comes from watches."""

from datetime import timedelta

import attrs


@attrs.frozen(kw_only=True)
class Timers:
    """How long the controllers wait. Each must be positive, or `ValueError` is raised."""

    external_retry: timedelta = timedelta(seconds=30)
    """For a provider object, a template or a certificate authority that is missing."""
    drain_retry: timedelta = timedelta(seconds=20)
    """For Pods to leave a Node, and for volumes to detach."""
    preflight_retry: timedelta = timedelta(seconds=15)
    """For a control plane that holds up new Machines."""
    delete_retry: timedelta = timedelta(seconds=5)
    """For a deleting Cluster's workers, and after a Node could not be deleted."""
    connect_retry: timedelta = timedelta(seconds=30)
    """Between attempts to connect to a workload cluster."""
    probe_interval: timedelta = timedelta(seconds=10)
    """Between probes of a connected one."""
    connection_grace: timedelta = timedelta(seconds=50)
    """After the last good probe, until the Cluster reports the failure."""
    conditions_grace: timedelta = timedelta(seconds=300)
    """After the last good probe, until Machines report that they know nothing of their Nodes."""

    def __attrs_post_init__(self) -> None:
        for name, value in attrs.asdict(self).items():
            if not isinstance(value, timedelta) or value <= timedelta(0):
                raise ValueError(f"{name} must be a positive timedelta, not {value!r}")
