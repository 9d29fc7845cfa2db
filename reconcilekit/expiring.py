"""Mappings whose entries expire by the event loop's time."""

import asyncio
import math
from collections.abc import MutableMapping
from datetime import timedelta
from typing import Any

from cachetools import TTLCache


def expiring(lifetime: timedelta, *, most: float = math.inf) -> MutableMapping[Any, Any]:
    """A mapping whose entries last for `lifetime` by the event loop's time, and so under virtual time too.

    Each write drops whatever has expired, and beyond `most` entries the least recently used one.
    """
    return TTLCache(most, lifetime.total_seconds(), timer=lambda: asyncio.get_running_loop().time())
