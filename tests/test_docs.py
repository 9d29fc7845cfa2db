"""Runs the Python of the README and the manual, and checks their links.

The blocks of a page are one module. Of its functions, those called `setup...` are given to a Manager, those that
take only a `client` run on an in-memory cluster, and those called `test_...` run under pytest.
"""

import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from reconcilekit import ObjectMeta, Resource
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing import in_memory_cluster
from tests.support.operator import Operator, eventually

ROOT = Path(__file__).parents[1]
PAGES = [
    *(ROOT / f"{name}.md" for name in ("README", "CHANGELOG", "CONTRIBUTING")),
    *sorted((ROOT / "docs").rglob("*.md")),
]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def as_module(page, folder):
    module = folder / f"test_{page.stem.replace('-', '_')}_page.py"
    module.write_text("\n\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)))
    return module


def python(*arguments, cwd):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def defined(page, tmp_path):
    """What the page itself defines."""
    names = runpy.run_path(str(as_module(page, tmp_path)), run_name="page")
    return [value for value in names.values() if getattr(value, "__module__", None) == "page"]


@every_page
async def test_the_code_of_a_page_runs(defined):
    kinds = [one for one in defined if inspect.isclass(one) and issubclass(one, Resource)]
    for function in filter(inspect.isfunction, defined):
        parameters = list(inspect.signature(function).parameters)
        async with in_memory_cluster(kinds=list({kind.__name__: kind for kind in kinds}.values())) as cluster:
            if parameters == ["client"]:
                await function(cluster.client)
            elif parameters == ["manager"] and function.__name__.startswith("setup"):
                operator = function.__globals__.get("operator")  # It knows the page's own flags.
                await cluster.start(operator if operator and operator.setup is function else function)


def test_the_tests_in_the_manual_pass(tmp_path):
    modules = [module for page in PAGES if "def test_" in (module := as_module(page, tmp_path)).read_text()]
    # That profile draws the same examples in every run, and does not mind a slow machine.
    options = ["-o", "asyncio_mode=auto", "--hypothesis-profile=ci"]
    assert " passed" in python("-m", "pytest", *options, *modules, cwd=tmp_path)


@every_page
def test_the_links_of_a_page_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "x", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize(
    "checker", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]], ids=lambda c: c[0]
)
def test_the_readmes_operator_passes_type_checks_that_catch_a_mistake(checker, tmp_path):
    module = as_module(PAGES[0], tmp_path)
    python("-m", *checker, module, cwd=tmp_path)
    module.write_text(module.read_text().replace("widget.spec.message", "widget.spec.size"))
    with pytest.raises(AssertionError, match="int"):
        python("-m", *checker, module, cwd=tmp_path)


async def test_the_readmes_operator_runs(control_plane, client, namespace, tmp_path):
    module = as_module(PAGES[0], tmp_path)
    names = runpy.run_path(str(module), run_name="page")
    control_plane.install(names["Widget"])
    metadata = ObjectMeta(name="a", namespace=namespace)
    widget = await client.create(names["Widget"](metadata=metadata, spec=names["WidgetSpec"](message="hi")))

    async def is_observed():
        return (await client.get(type(widget), widget.key)).status.observed_generation == 1

    with Operator(module, control_plane.kubeconfig, "--namespace", namespace) as operator:
        await eventually(is_observed)
        assert (await client.get(ConfigMap, widget.key)).data == {"message": "hi"}
        assert await operator.stop() == 0
