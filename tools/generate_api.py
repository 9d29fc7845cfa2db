"""Writes reconcilekit/api/ from the OpenAPI of a real API server: `python tools/generate_api.py`."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from reconcilekit.codegen import models_from_openapi
from reconcilekit.testing import ControlPlane

PROJECT = Path(__file__).parent.parent
STABLE = re.compile(r"apis?/(?P<api_version>(?:(?P<group>[^/]+)/)?(?P<version>v[0-9]+))")


def generate(plane: ControlPlane, folder: Path) -> None:
    """Write a module into `folder` for each stable version of each built-in group."""

    def get(path: str) -> Any:
        command: list[str | Path] = [plane.kubectl, "--kubeconfig", plane.kubeconfig, "get", "--raw", path]
        return json.loads(subprocess.check_output(command))

    custom = {
        crd["spec"]["group"]
        for crd in get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")["items"]
    }
    stable = [
        found
        for path in sorted(get("/openapi/v3")["paths"])
        if (found := STABLE.fullmatch(path)) and found["group"] not in custom
    ]
    # All at once, because a kind such as Scale is described only in other groups' documents.
    documents = [get(f"/openapi/v3/{found[0]}") for found in stable]
    for found in stable:
        group = found["group"] or "core"
        package = folder / group.partition(".")[0]
        package.mkdir(parents=True, exist_ok=True)
        (package / "__init__.py").write_text(f'"""The {group} API group."""\n')
        source = models_from_openapi(documents, found["api_version"], descriptions=False)
        (package / f"{found['version']}.py").write_text(source)
    for step in (["check", "--fix-only"], ["format"]):
        options = ["--quiet", "--no-cache", "--config", "pyproject.toml"]
        subprocess.run([sys.executable, "-m", "ruff", *step, *options, folder], cwd=PROJECT, check=True)


if __name__ == "__main__":
    with ControlPlane() as plane:
        generate(plane, PROJECT / "reconcilekit" / "api")
