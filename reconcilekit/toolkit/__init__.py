"""What most operators need above the reconcile loop: children, references, readiness, steps and conditions.

Its parts take a Client, and never a Manager.
"""

from reconcilekit.expiring import expiring
from reconcilekit.toolkit.applier import Applier
from reconcilekit.toolkit.children import Children
from reconcilekit.toolkit.finalizing import with_finalizer
from reconcilekit.toolkit.progress import Progress
from reconcilekit.toolkit.readiness import Readiness, readiness, require_ready
from reconcilekit.toolkit.steps import keep_condition, step, step_conditions
from reconcilekit.toolkit.stored_versions import MigrationError, migrate_stored_versions
from reconcilekit.toolkit.verdicts import Verdict, summarize

__all__ = [
    "Applier",
    "Children",
    "MigrationError",
    "Progress",
    "Readiness",
    "Verdict",
    "expiring",
    "keep_condition",
    "migrate_stored_versions",
    "readiness",
    "require_ready",
    "step",
    "step_conditions",
    "summarize",
    "with_finalizer",
]
