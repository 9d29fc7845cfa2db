"""Local copies of what is in a cluster, kept current by watches, and a client that reads from them."""

from reconcilekit.cache.cache import Cache
from reconcilekit.cache.client import CachingClient
from reconcilekit.cache.errors import CacheNotStartedError, CacheSyncError, NotCachedError
from reconcilekit.cache.events import CreateEvent, DeleteEvent, GenericEvent, ObjectEvent, UpdateEvent
from reconcilekit.cache.informer import Informer
from reconcilekit.cache.settings import OTHER_NAMESPACES
from reconcilekit.cache.shared_informer import InformerState
from reconcilekit.cache.subscription import Subscription

__all__ = [
    "OTHER_NAMESPACES",
    "Cache",
    "CacheNotStartedError",
    "CacheSyncError",
    "CachingClient",
    "CreateEvent",
    "DeleteEvent",
    "GenericEvent",
    "Informer",
    "InformerState",
    "NotCachedError",
    "ObjectEvent",
    "Subscription",
    "UpdateEvent",
]
