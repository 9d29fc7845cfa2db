"""Takes Nodes through maintenance as a YAML file directs. A drop-in for SAP's maintenance controller, v2.1.0."""

from reconcilekit.extras import needing_extra

with needing_extra("maintenance"):
    import aiosmtplib as _aiosmtplib  # noqa: F401
    import semver as _semver  # noqa: F401

from reconcilekit.controllers.maintenance.config import Config, load_config
from reconcilekit.controllers.maintenance.config_file import ConfigFile
from reconcilekit.controllers.maintenance.descriptors import (
    ConfigDescriptor,
    ProfileDescriptor,
    StateDescriptor,
    TransitionDescriptor,
)
from reconcilekit.controllers.maintenance.fleet import Fleet
from reconcilekit.controllers.maintenance.handlers import (
    DEFAULT_HANDLERS,
    NodeHandler,
    ReconcileParameters,
    apply_profiles,
    ensure_label_map,
    handle_node,
    maintain_profile_states,
    update_maintenance_state_label,
)
from reconcilekit.controllers.maintenance.info import NodeInfo, NodeInfoCache
from reconcilekit.controllers.maintenance.messages import Message
from reconcilekit.controllers.maintenance.options import Options
from reconcilekit.controllers.maintenance.plugin import (
    Checker,
    CheckResult,
    Notifier,
    Parameters,
    PluginError,
    RetryError,
    Schedule,
    Trigger,
)
from reconcilekit.controllers.maintenance.problems import ConfigError, Problem
from reconcilekit.controllers.maintenance.profiles import Profile
from reconcilekit.controllers.maintenance.reconciler import NodeReconciler
from reconcilekit.controllers.maintenance.registry import Registry
from reconcilekit.controllers.maintenance.state import Data, ProfileData, State

__all__ = [
    "DEFAULT_HANDLERS",
    "CheckResult",
    "Checker",
    "Config",
    "ConfigDescriptor",
    "ConfigError",
    "ConfigFile",
    "Data",
    "Fleet",
    "Message",
    "NodeHandler",
    "NodeInfo",
    "NodeInfoCache",
    "NodeReconciler",
    "Notifier",
    "Options",
    "Parameters",
    "PluginError",
    "Problem",
    "Profile",
    "ProfileData",
    "ProfileDescriptor",
    "ReconcileParameters",
    "Registry",
    "RetryError",
    "Schedule",
    "State",
    "StateDescriptor",
    "TransitionDescriptor",
    "Trigger",
    "apply_profiles",
    "ensure_label_map",
    "handle_node",
    "load_config",
    "maintain_profile_states",
    "update_maintenance_state_label",
]
