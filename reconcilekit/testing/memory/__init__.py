"""An API server that lives in the test's own process, behind the transport seam."""

from reconcilekit.testing.memory.refusals import NotModelledError
from reconcilekit.testing.memory.server import MemoryServer

__all__ = ["MemoryServer", "NotModelledError"]
