"""What most operators need above the reconcile loop: children, references, readiness, steps and conditions.

Its parts take a Client, and never a Manager.
"""

from reconcilekit.toolkit.children import Children
from reconcilekit.toolkit.readiness import Readiness, readiness, require_ready
from reconcilekit.toolkit.steps import conclude, keep_condition, run_steps, step, step_conditions
from reconcilekit.toolkit.stored_versions import MigrationError, migrate_stored_versions
from reconcilekit.toolkit.verdicts import Verdict, summarize

__all__ = [
    "Children",
    "MigrationError",
    "Readiness",
    "Verdict",
    "conclude",
    "keep_condition",
    "migrate_stored_versions",
    "readiness",
    "require_ready",
    "run_steps",
    "step",
    "step_conditions",
    "summarize",
]
