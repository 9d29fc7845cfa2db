"""Blocking calls to the real API server, which has the last word on every schema."""

import json
import subprocess


class RefusedError(Exception):
    pass


def kubectl(plane, *arguments, body=None):
    command = [plane.kubectl, "--kubeconfig", plane.kubeconfig, *arguments]
    done = subprocess.run(command, input=json.dumps(body), capture_output=True, text=True)
    if done.returncode:
        raise RefusedError(done.stderr)
    return done.stdout


def create(plane, path, body):
    return json.loads(kubectl(plane, "create", "--raw", path, "-f", "-", body=body))


def accepts(plane, crd):
    """Whether the server would take this CRD with no field dropped. Nothing is installed."""
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All&fieldValidation=Strict"
    try:
        return create(plane, path, crd)["metadata"]["name"] == crd["metadata"]["name"]
    except RefusedError as error:
        if "AlreadyExists" not in str(error):  # which the server says only of a valid one
            raise
        return True
