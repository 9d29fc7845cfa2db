"""Mappings whose entries expire by the event loop's time, so that they work under virtual time too."""

import asyncio
import math
from collections.abc import MutableMapping
from datetime import timedelta
from typing import Any

from cachetools import TTLCache


def expiring(lifetime: timedelta) -> MutableMapping[Any, Any]:
    """It has no size limit: each write drops whatever has expired."""
    return TTLCache(math.inf, lifetime.total_seconds(), timer=lambda: asyncio.get_running_loop().time())
