"""Runs a scenario again and again, each time with other faults, and reports the smallest that does harm."""

from reconcilekit.testing.exploration.explorer import Exploration, explore
from reconcilekit.testing.exploration.outside import OutsideCluster, OutsideSystem
from reconcilekit.testing.exploration.report import Finding
from reconcilekit.testing.exploration.state import ClusterState

__all__ = ["ClusterState", "Exploration", "Finding", "OutsideCluster", "OutsideSystem", "explore"]
