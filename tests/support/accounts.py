"""Credentials that may do only what `reconcilekit manifests` grants to an operator."""

import subprocess
import sys
import uuid

import yaml

from tests.support.operator import EXAMPLES

STRICT_OWNERS = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"
_ACCESS = {"ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def generated_account(plane, program, *flags):
    """A kubeconfig with the token of the ServiceAccount that is generated for an example with these flags."""
    name = f"operator-{uuid.uuid4().hex[:8]}"
    options = ["--image=unused", "--no-crds", "--name", name, "--namespace=default", "--", *flags]
    text = output_of(sys.executable, "-m", "reconcilekit.cli", "manifests", EXAMPLES / program, *options)
    access = [document for document in yaml.safe_load_all(text) if document["kind"] in _ACCESS]
    kubectl = [plane.kubectl, "--kubeconfig", plane.kubeconfig]
    output_of(*kubectl, "create", "--validate=false", "-f", "-", input=yaml.safe_dump_all(access))
    config = yaml.safe_load(plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": output_of(*kubectl, "create", "token", name).strip()}
    file = plane.kubeconfig.with_name(name)
    file.write_text(yaml.safe_dump(config))
    return file
