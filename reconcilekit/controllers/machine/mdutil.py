"""Pure functions on MachineDeployments and their MachineSets. Give them objects that have their defaults."""

from reconcilekit.controllers.machine.rules.deployments import (
    compute_hash,
    deployment_complete,
    equal_machine_template,
    find_new_machine_set,
    find_old_machine_sets,
    get_proportion,
    is_saturated,
    max_revision,
    max_surge,
    max_unavailable,
    new_ms_new_replicas,
    resolve_fenceposts,
    revision,
)

__all__ = [
    "compute_hash",
    "deployment_complete",
    "equal_machine_template",
    "find_new_machine_set",
    "find_old_machine_sets",
    "get_proportion",
    "is_saturated",
    "max_revision",
    "max_surge",
    "max_unavailable",
    "new_ms_new_replicas",
    "resolve_fenceposts",
    "revision",
]
