"""What the parts of one operator share. Each is given this, and never the Manager."""

from collections.abc import Callable
from datetime import timedelta
from random import Random, SystemRandom
from typing import TYPE_CHECKING

import attrs
from prometheus_client import CollectorRegistry

from reconcilekit.cache.informer import SYNC_TIMEOUT
from reconcilekit.client.field_managers import FieldManagers
from reconcilekit.clock import Clock, SystemClock
from reconcilekit.metrics import Metrics

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider


@attrs.frozen(kw_only=True)
class Services:
    """A Manager has one as `manager.services`. With no arguments, it serves a `Cluster` that stands alone."""

    clock: Clock = attrs.Factory(SystemClock)
    random: Random = attrs.Factory(SystemRandom)
    metrics: Metrics = attrs.Factory(lambda: Metrics(CollectorRegistry()))
    field_managers: FieldManagers = attrs.Factory(lambda: FieldManagers.of(None))
    cache_sync_timeout: timedelta = SYNC_TIMEOUT
    dry_run: bool = False
    tracer_provider: "TracerProvider | None" = None
    check_leadership: Callable[[], None] = lambda: None
    """Raises if a write now could meet another replica's."""
