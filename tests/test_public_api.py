"""The public surface is deliberate, documented, and enough for the controller packages."""

import ast
import importlib
import importlib.metadata
import inspect
import itertools
import re
import shutil
import subprocess
import sys
import tomllib

import griffe
import pytest

import reconcilekit
from tools.public_api import ONLY_HANDED_OUT, ROOT, breaking_changes, documented_modules, is_public

EXTRAS = """aiobotocore aiosmtplib botocore cryptography filelock hypothesis jsonschema looptime platformdirs
opentelemetry pytest rattler semver watchfiles"""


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
                    "reconcilekit.go_patterns",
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
        ("import reconcilekit; reconcilekit.run(print, args=['--traces'])", "otel"),
        ("import reconcilekit.webhook.keyring", "webhook"),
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
    errors = tmp_path / "new/reconcilekit/client/errors.py"
    text = errors.read_text().replace("class ConflictError(ApiError)", "class ConflictError(Error)")
    errors.write_text(
        text.replace("class ConnectError(TransportError)", "class ConnectError(SilentConnectionError)")
    )
    changes = breaking_changes(load(tmp_path / "old"), load(tmp_path / "new"))
    names = {re.search("missing_ok|ConflictError|$", change)[0] for change in changes}
    assert names == {"missing_ok", "ConflictError"}


def test_only_public_modules_declare_their_names():
    declaring = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for path in (ROOT / "reconcilekit").rglob("*.py")
        if re.search("^__all__", path.read_text(), re.M)
    ]
    assert [name for name in declaring if not is_public(name)] == []


def annotations_of(one):
    """Of a function or an attribute, or of the public members of a class."""
    if one.is_class:
        is_made_by_users = not one.canonical_path.endswith(ONLY_HANDED_OUT)
        for name, member in one.all_members.items():
            is_ours = not member.is_alias or member.target_path.startswith("reconcilekit.")
            if is_ours and (not name.startswith("_") or (name == "__init__" and is_made_by_users)):
                yield from annotations_of(member)
    elif one.is_function:
        yield from (each.annotation for each in one.parameters if not each.name.startswith("_"))
        yield one.returns
    elif one.is_attribute:
        yield one.annotation


def is_duck_type(cls):
    return cls.name.startswith("_") and "Protocol" in map(str, cls.bases)


def test_every_class_in_a_public_signature_is_exported():
    package = griffe.load("reconcilekit", search_paths=[ROOT], resolve_aliases=True, try_relative_path=False)
    modules = [package, *(package[name.partition(".")[2]] for name in documented_modules())]
    exported = [module[name] for module in modules for name in importlib.import_module(module.path).__all__]
    paths, hidden = {one.canonical_path for one in exported}, {}
    # These are parsed files, which users only walk through.
    for one in (one for one in exported if one.name not in ("ConfigDescriptor", "NodeInfo", "Profile")):
        for annotation in annotations_of(one):
            for name in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
                path = getattr(name, "canonical_path", "")
                if path.startswith("reconcilekit.") and not path.startswith("reconcilekit.api."):
                    found = package[path.partition(".")[2]]
                    if found.is_class and found.canonical_path not in paths and not is_duck_type(found):
                        hidden[found.canonical_path] = one.name
    # The library's own clients share one of these; users pass a `Connection` in its place.
    hidden.pop("reconcilekit.client.session.Session", None)
    assert not hidden, "\n".join(f"{path}, in {user}" for path, user in hidden.items())


def test_the_manual_and_the_examples_take_everyday_names_from_the_top():
    folders = ["docs", "examples", "reconcilekit/cli/template"]
    files = [ROOT / "README.md", *(file for folder in folders for file in (ROOT / folder).rglob("*.*"))]
    longer = [
        f"{file.name}: {module}.{name}"
        for file in files
        if file.suffix in (".md", ".py", ".txt")
        for module, names in re.findall(r"from (reconcilekit\.\w+) import (\([^)]*\)|.*)", file.read_text())
        for name in re.findall(r"\w+", names)
        if name in reconcilekit.__all__
        and getattr(reconcilekit, name) is getattr(importlib.import_module(module), name, None)
    ]
    assert longer == []


def test_every_library_that_the_package_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *itertools.chain(*project["optional-dependencies"].values())]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    imported = {
        name
        for path in (ROOT / "reconcilekit").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for each in (
            [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
        )
        if (name := each.partition(".")[0]) not in {*sys.stdlib_module_names, "reconcilekit"}
    }
    providers = importlib.metadata.packages_distributions()
    undeclared = {
        name
        for name in imported
        if not declared & {each.lower().replace("_", "-") for each in providers[name]}
    }
    assert undeclared == set()
