"""Why the cache could not answer. None of these means that an object does not exist."""

from reconcilekit.errors import Error


class CacheNotStartedError(Error):
    """The cache was read while it was not running."""


class CacheSyncError(Error):
    """A kind was not loaded in time. The message names the last thing that went wrong."""


class NotCachedError(Error):
    """The read is outside what the cache was set up to hold: its kinds, its namespaces or its indexes."""
