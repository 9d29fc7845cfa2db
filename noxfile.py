"""Every check of the project. A bare `nox` runs those that CI runs."""

import shutil
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_existing_virtualenvs = True
nox.options.sessions = ["check"]


def install(session: nox.Session) -> None:
    groups = nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), "dev")
    session.install("--editable", ".[all]", *groups)
    # Where PYTHONDONTWRITEBYTECODE is set, each program that a test starts would compile the library again.
    session.run("python", "-m", "compileall", "-q", "reconcilekit")


def lowest_versions() -> list[str]:
    project = nox.project.load_toml("pyproject.toml")["project"]
    extras = [requirement for extra in project["optional-dependencies"].values() for requirement in extra]
    return [one.replace(">=", "==") for one in project["dependencies"] + extras if ">=" in one]


@nox.session
def check(session: nox.Session) -> None:
    """Lint, check types and layers, build the manual, and run the tests."""
    install(session)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
    session.run("mkdocs", "build")
    session.run("pytest", "--numprocesses=3", "--dist=loadfile", *session.posargs)


@nox.session(python=["3.11", "3.13"])
def tests(session: nox.Session) -> None:
    """Run the tests on the oldest and the newest Python that are supported."""
    install(session)
    session.run("pytest", "--numprocesses=3", "--dist=loadfile", *session.posargs)


@nox.session
def benchmarks(session: nox.Session) -> None:
    """Measure costs and compare them with their targets."""
    install(session)
    session.run("pytest", "--capture=no", "--timeout=1800", *(session.posargs or ["tests/benchmarks"]))


@nox.session
def soak(session: nox.Session) -> None:
    """Run two replicas through about ten minutes of churn and faults."""
    install(session)
    session.run("pytest", "--capture=no", "--timeout=1800", "tests/soak", *session.posargs)


@nox.session
def differential(session: nox.Session) -> None:
    """Play 10,000 operations on the in-memory and the real API server, and compare the answers."""
    install(session)
    test = "tests/testing/memory/test_same_as_real.py"
    session.run("pytest", "--capture=no", "--timeout=1800", test, env={"DIFFERENTIAL_OPERATIONS": "10000"})


@nox.session
def gallery(session: nox.Session) -> None:
    """Explore the gallery of buggy reconcilers, and their repaired twins under 100 seeds."""
    install(session)
    tests = [f"tests/testing/exploration/test_{name}.py" for name in ("gallery", "known_bugs")]
    session.run("pytest", "--numprocesses=2", "--timeout=1800", *tests, env={"GALLERY_SEEDS": "100"})


@nox.session
def autoscaler(session: nox.Session) -> None:
    """Have kube-scheduler judge 250 plans, and explore the autoscaler under some 450 faults."""
    install(session)
    tests = [f"tests/controllers/nodes/test_{name}.py" for name in ("against_kube_scheduler", "faults")]
    sizes = {"SCHEDULER_CASES": "250", "AUTOSCALER_FAULTS": "120"}
    session.run("pytest", "--capture=no", "--timeout=3600", *tests, env=sizes)


@nox.session(reuse_venv=False, venv_backend="virtualenv")
@nox.parametrize("source", ["wheel", "git"])
@nox.parametrize("dependencies", ["highest", "lowest"])
def installed(session: nox.Session, source: str, dependencies: str) -> None:
    """Run the quickstart outside the checkout, from a built wheel or from the last commit by its git URL."""
    with tempfile.TemporaryDirectory() as folder:
        url = f"git+{Path.cwd().as_uri()}"
        if source == "wheel":
            session.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ".")
            url = next(Path(folder).glob("*.whl")).as_uri()
        session.install(
            f"reconcilekit[all] @ {url}", *(lowest_versions() if dependencies == "lowest" else ())
        )
        shutil.copy("examples/quickstart.py", folder)
        with session.chdir(folder):
            session.run("python", "quickstart.py")


@nox.session
def api(session: nox.Session) -> None:
    """Fail on a break of the public API that CHANGELOG.md does not name: nox -s api -- COMMIT."""
    session.install("griffe")
    session.run("python", "tools/public_api.py", *(session.posargs or ["HEAD"]))


@nox.session
def upgrade(session: nox.Session) -> None:
    """Hand a cluster over from a release's library to today's: nox -s upgrade -- COMMIT."""
    install(session)
    session.run("pytest", "tests/upgrade", env={"RELEASE": (session.posargs or ["HEAD"])[0]})
