"""`reconcilekit init`. The project's files are in `../template/`."""

import argparse
import json
import keyword
import re
import shlex
import sys
from importlib import metadata, resources
from pathlib import Path
from string import Template
from urllib.parse import urlsplit
from urllib.request import url2pathname

import reconcilekit
from reconcilekit.cli.errors import CommandError
from reconcilekit.model.resource import _plural_of

_FILES = {
    "README.md": "README.md",
    "pyproject.toml": "pyproject.toml",
    "Dockerfile": "Dockerfile",
    ".gitignore": "ignore",
    ".dockerignore": "ignore",
    "$package/__init__.py": "init.py",
    "$package/__main__.py": "main.py",
    "$package/api.py": "api.py",
    "$package/operator.py": "operator.py",
    "tests/test_operator.py": "tests.py",
}
_LABEL = r"[a-z]([a-z0-9-]*[a-z0-9])?"
_TAKEN_PACKAGES = {*sys.stdlib_module_names, *keyword.kwlist, "reconcilekit", "tests"}
_TAKEN_KINDS = {*reconcilekit.__all__, *keyword.kwlist, "ConfigMap", "ClusterState", "TestCluster"}


def run(options: argparse.Namespace) -> None:
    name, kind = options.name, options.kind
    package, group = name.replace("-", "_"), options.group or f"{name}.example.com"
    if len(name) > 55 or not re.fullmatch(_LABEL, name):
        raise CommandError(f"{name!r} will not do; write a short name like shop or shop-operator")
    if package in _TAKEN_PACKAGES or package in metadata.packages_distributions():
        raise CommandError(f"Python has a {package} already; try {name}-operator")
    if kind in _TAKEN_KINDS or not re.fullmatch("[A-Z][A-Za-z0-9]{0,50}", kind):
        raise CommandError(f"{kind!r} is taken, or is no class name; pass a --kind like Storefront")
    if not re.fullmatch(rf"{_LABEL}(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)+", group):
        raise CommandError(f"{group!r} is not an API group; pass a domain like shop.example.com")
    folder = Path(name)
    if folder.exists() and any(folder.iterdir()):
        raise CommandError(f"the folder {name} is not empty; choose another name, or empty it")
    values = {"name": name, "package": package, "kind": kind, "group": group, "plural": _plural_of(kind)}
    values |= _dependency(options.source or _origin())
    for path, template in _FILES.items():
        text = resources.files("reconcilekit.cli").joinpath(f"template/{template}.txt").read_text("utf-8")
        file = folder / Template(path).substitute(values)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(Template(text).substitute(values), "utf-8")
    print(f"Made {name}/. Next:\n  cd {name}\n  pip install -e '.[dev]'\n  pytest")
    print(f"  reconcilekit dev {package}.operator:operator")


def _origin() -> str:
    """The URL that the installer noted. On a package index, the bare name could be anybody's."""
    noted = metadata.distribution("reconcilekit").read_text("direct_url.json")
    if not noted:
        raise CommandError(
            "it is not known where this reconcilekit came from; pass its path or git URL as --source"
        )
    origin = json.loads(noted)
    url: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return url + (f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else "")


def _dependency(source: str) -> dict[str, str]:
    url = Path(source).resolve().as_uri() if Path(source).exists() else source
    if not re.fullmatch(r"(file|https?|git\+[a-z]+)://[!#-\[\]-z~]+", url):
        raise CommandError(
            "--source must be an existing path, or a URL like git+https://host/reconcilekit.git"
        )
    parts = urlsplit(url)
    # Over HTTP, a lone user name is usually a token.
    if parts.password or parts.query or (parts.username and "http" in parts.scheme):
        raise CommandError(
            "the source's URL holds a password, a user name or a query, which would be committed; "
            "pass --source without it"
        )
    if not parts.scheme.endswith("file"):
        return {"source": url, "copy_source": "", "build_context": ""}
    # A path of this machine must exist inside the build too.
    path = Path(
        url2pathname(parts.path.rpartition("@")[0] or parts.path if "+" in parts.scheme else parts.path)
    )
    context, inside = (path.parent, path.name) if path.is_file() else (path, ".")
    return {
        "source": url,
        "copy_source": f"COPY --from=reconcilekit {json.dumps([inside, path.as_posix()])}\n",
        "build_context": f" --build-context {shlex.quote(f'reconcilekit={context}')}",
    }
