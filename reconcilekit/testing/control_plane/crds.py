"""Installs CRDs, and returns only when their kinds can be used."""

import time
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from reconcilekit.testing.control_plane.endpoint import Endpoint, RefusedError
from reconcilekit.testing.control_plane.errors import ControlPlaneError

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def install_crds(api: Endpoint, crds: Iterable[Mapping[str, Any]], timeout: timedelta) -> None:
    names = [_create_or_update(api, crd)["metadata"]["name"] for crd in crds]
    deadline = time.monotonic() + timeout.total_seconds()
    for name in names:
        while not _is_served(api, name):
            if time.monotonic() > deadline:
                raise ControlPlaneError(f"The CRD {name} was not served in {timeout.total_seconds():g} s.")
            time.sleep(0.05)
        _backdate(api, name)


def _create_or_update(api: Endpoint, crd: Mapping[str, Any]) -> Any:
    method, path, body = "POST", _CRDS, dict(crd)
    while True:
        try:
            return api.request(method, path, body)
        except RefusedError as error:
            if error.status != 409:  # it exists, or the server has just written its status
                raise
        method, path = "PUT", f"{_CRDS}/{quote(crd['metadata']['name'], safe='')}"
        version = api.request("GET", path)["metadata"]["resourceVersion"]
        body["metadata"] = {**crd["metadata"], "resourceVersion": version}


def _backdate(api: Endpoint, name: str) -> None:
    """For a CRD's first five seconds, the server holds every create for two, so its peers can catch up."""
    while True:
        crd = api.request("GET", f"{_CRDS}/{name}")
        for condition in crd["status"].get("conditions") or ():
            condition["lastTransitionTime"] = "2000-01-01T00:00:00Z"
        try:
            api.request("PUT", f"{_CRDS}/{name}/status", crd)
            return
        except RefusedError as error:
            if error.status != 409:
                raise


def _is_served(api: Endpoint, name: str) -> bool:
    crd = api.request("GET", f"{_CRDS}/{name}")
    for condition in crd["status"].get("conditions") or ():
        if (condition["type"], condition["status"]) == ("NamesAccepted", "False"):
            raise ControlPlaneError(f"The CRD {name} clashes with another: {condition['message']}")
    spec = crd["spec"]
    # The list of groups is kept up apart from each group's own list of resources.
    listed = {v["groupVersion"] for group in api.request("GET", "/apis")["groups"] for v in group["versions"]}
    served = [f"{spec['group']}/{version['name']}" for version in spec["versions"] if version["served"]]
    return all(each in listed and spec["names"]["plural"] in _resources(api, each) for each in served)


def _resources(api: Endpoint, group_version: str) -> list[str]:
    try:
        return [resource["name"] for resource in api.request("GET", f"/apis/{group_version}")["resources"]]
    except RefusedError:
        return []
