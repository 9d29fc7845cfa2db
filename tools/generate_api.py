"""Writes reconcilekit/api/ from Kubernetes' OpenAPI v3.

python tools/generate_api.py KUBERNETES_CHECKOUT/api/openapi-spec/v3
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from reconcilekit.codegen import models_from_openapi

PROJECT = Path(__file__).parent.parent
STABLE = re.compile(r"/apis?/(?P<api_version>(?:(?P<group>[^/]+)/)?(?P<version>v[0-9]+))/")


def generate(documents: list[dict[str, Any]], folder: Path) -> None:
    """Write a module into `folder` for each stable version of each group in the documents."""
    paths = sorted({path for document in documents for path in document["paths"]})
    for found in filter(None, map(STABLE.fullmatch, paths)):
        group = found["group"] or "core"
        package = folder / group.partition(".")[0]
        package.mkdir(parents=True, exist_ok=True)
        (package / "__init__.py").write_text(f'"""The {group} API group."""\n')
        # Given all documents, because a kind such as Scale is described only in those of other groups.
        source = models_from_openapi(documents, found["api_version"], descriptions=False)
        (package / f"{found['version']}.py").write_text(source)
    for step in (["check", "--fix-only"], ["format"]):
        options = ["--quiet", "--no-cache", "--config", "pyproject.toml"]
        subprocess.run([sys.executable, "-m", "ruff", *step, *options, folder], cwd=PROJECT, check=True)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not (files := sorted(Path(sys.argv[1]).rglob("*.json"))):
        sys.exit(__doc__)
    generate([json.loads(file.read_bytes()) for file in files], PROJECT / "reconcilekit" / "api")
