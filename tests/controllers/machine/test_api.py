"""The names that programs rely on, and the kinds against Cluster API's own CRDs."""

import importlib
from pathlib import Path

import pytest
import yaml

from reconcilekit.codegen import crd_from_model
from reconcilekit.controllers.machine.api import KINDS
from tests.controllers.machine.objects import core_crds

PUBLIC = {
    "": """ClusterReconciler MachineReconciler MachineSetReconciler MachineDeploymentReconciler
        MachineHealthCheckReconciler EVENT_MACHINE_MARKED_UNHEALTHY EVENT_DETECTED_UNHEALTHY
        EVENT_REMEDIATION_RESTRICTED MACHINE_CONTROLLER_NAME NodeNotFoundError WorkloadClusters ClusterClientGetter
        KubeconfigIssuer Settings Timers MachinePoolReconciler ClusterResourceSetReconciler""",
    ".admission": "default validate",
    ".external": """get delete clone_template generate_template get_object_reference failures_from is_ready
        is_initialized ObjectTracker""",
    ".mdutil": """revision max_revision max_surge max_unavailable resolve_fenceposts get_proportion
        equal_machine_template find_new_machine_set find_old_machine_sets new_ms_new_replicas is_saturated
        deployment_complete compute_hash""",
    ".noderefutil": "get_ready_condition is_node_ready is_node_unreachable is_node_available ProviderID",
    ".remote": """ClusterCacheTracker ClusterCacheReconciler rest_config new_cluster_client ClusterNotConnectedError
        WorkloadClusters ClusterClientGetter Health Index""",
    ".remote.fake": "FakeClusterCacheTracker new_cluster_client",
    ".topology": """ClusterReconciler ClusterClassReconciler MachineDeploymentReconciler MachineSetReconciler
        PatchGenerator""",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_exports_just_these_names(name):
    module = importlib.import_module(f"reconcilekit.controllers.machine{name}")
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert all(hasattr(module, one) for one in module.__all__)


def mismatches(ours, theirs, path):
    if "type" in ours and ours["type"] != theirs.get("type"):
        yield f"{path} is of another type"
    for name in {*ours.get("required", ())} - {*theirs.get("required", ())}:
        yield f"{path}.{name} is optional"
    for name, schema in ours.get("properties", {}).items():
        if name in theirs["properties"]:
            yield from mismatches(schema, theirs["properties"][name], f"{path}.{name}")
        else:
            yield f"{path}.{name} would be dropped"
    if "items" in ours:
        yield from mismatches(ours["items"], theirs["items"], f"{path}[]")


@pytest.mark.parametrize("kind", KINDS)
def test_every_declared_field_is_in_the_real_crd(kind):
    folder, ours = core_crds()[0], crd_from_model(kind)
    if not isinstance(folder, Path):
        pytest.skip("RECONCILEKIT_UPSTREAM_CRDS is not set")
    [file] = folder.parent.glob(f"cluster-api*/*_{ours['spec']['names']['plural']}.yaml")
    theirs = yaml.safe_load(file.read_text())
    schemas = [crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] for crd in (ours, theirs)]
    assert list(mismatches(*schemas, kind.__name__)) == []
