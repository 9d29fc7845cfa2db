"""The public surface is deliberate, documented, and enough for the controller packages."""

import ast
import importlib
import inspect
import shutil
import subprocess
import sys

import griffe
import pytest

from tools.public_api import ROOT, breaking_changes, documented_modules, is_public

EXTRAS = """aiobotocore aiosmtplib botocore cryptography filelock hypothesis jsonschema looptime platformdirs
pytest rattler semver watchfiles"""


def without_extras(code):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS.split()}))\n"
    return subprocess.run([sys.executable, "-c", blocked + code], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["reconcilekit", *documented_modules()])
def test_every_public_class_function_and_method_has_a_docstring(name):
    module, bare = importlib.import_module(name), []
    for exported in module.__all__:
        value = getattr(module, exported)
        if (inspect.isclass(value) or inspect.isfunction(value)) and not value.__doc__:
            bare.append(exported)
        for member, method in vars(value).items() if inspect.isclass(value) else ():
            is_method = inspect.isfunction(method) or isinstance(method, property | classmethod)
            if is_method and not member.startswith("_") and not inspect.getdoc(getattr(value, member)):
                bare.append(f"{exported}.{member}")
    assert bare == []


def test_the_controller_packages_import_only_what_users_may():
    private = []
    for path in (ROOT / "reconcilekit/controllers").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            source = node.module if isinstance(node, ast.ImportFrom) else ""
            if source.startswith("reconcilekit") and not source.startswith(
                (
                    "reconcilekit.controllers",
                    "reconcilekit.cel",
                    "reconcilekit.extras",
                    "reconcilekit.kube_yaml",
                )
            ):
                exported = importlib.import_module(source).__all__ if is_public(source) else ()
                private += [
                    f"{path.name}: {source}.{name.name}"
                    for name in node.names
                    if name.name not in exported and not is_public(f"{source}.{name.name}")
                ]
    assert private == []


def test_the_core_needs_no_extra_and_loads_nothing_that_it_may_not_need():
    unwanted = "('kubernetes_asyncio', 'aiohttp.web', 'reconcilekit.api.', 'reconcilekit.testing')"
    done = without_extras(f"import reconcilekit; print([m for m in sys.modules if m.startswith({unwanted})])")
    assert (done.stdout, done.stderr) == ("[]\n", "")


@pytest.mark.parametrize(
    ("code", "extra"),
    [
        ("from reconcilekit.testing import ControlPlane", "testing"),
        ("from reconcilekit.testing import explore", "testing"),
        ("import reconcilekit.testing.strategies", "testing"),
        ("import reconcilekit.controllers.maintenance", "maintenance"),
        ("import reconcilekit.controllers.machine", "machine"),
    ],
)
def test_a_feature_whose_extra_is_missing_names_it(code, extra):
    assert without_extras(code).stderr.strip().endswith(f"Install reconcilekit with its `{extra}` extra.")


def test_the_api_check_tells_a_public_change_from_an_internal_one(tmp_path):
    def load(folder):
        return griffe.load(
            "reconcilekit", search_paths=[folder], resolve_aliases=True, try_relative_path=False
        )

    ignored = shutil.ignore_patterns("__pycache__", "api", "controllers", "testing")
    for folder in ("old", "new"):
        shutil.copytree(ROOT / "reconcilekit", tmp_path / folder / "reconcilekit", ignore=ignored)
    for path, name in (("client/client.py", "missing_ok"), ("cache/store.py", "record_write")):
        source = tmp_path / "new/reconcilekit" / path
        source.write_text(source.read_text().replace(name, "renamed"))
    changes = breaking_changes(load(tmp_path / "old"), load(tmp_path / "new"))
    assert changes
    assert all("missing_ok" in change for change in changes)
