"""`Operator`, short of running it: for that, see the tests of the example programs."""

import argparse
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial

import pytest

from reconcilekit import Manager, Operator, run

PROGRAM = """
from reconcilekit import Operator

def setup(manager): ...

print(Operator(setup).new_manager().name)
"""


def idle(manager):
    pass


@pytest.mark.parametrize(
    ("file", "command", "name"),
    [
        ("billing_operator.py", "billing_operator.py", "billing-operator"),
        ("bin/billing.py", "-m bin.billing", "billing"),
        ("shop/operator_.py", "shop/operator_.py", "shop"),
        ("shop/__main__.py", "-m shop", "shop"),
        ("app/__main__.py", "app", "app"),
    ],
)
def test_an_operator_without_a_name_is_named_after_its_program(tmp_path, file, command, name):
    for path, text in {"shop/__init__.py": "", file: PROGRAM}.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    assert subprocess.check_output([sys.executable, *command.split()], cwd=tmp_path, text=True) == f"{name}\n"


def test_a_name_that_was_chosen_stays():
    factory = partial(Manager, name="old")
    assert Operator(idle, manager_factory=factory).new_manager().name == "old"
    assert Operator(idle, name="new", manager_factory=factory).new_manager().name == "new"


def test_a_lease_is_never_named_after_a_file():
    with pytest.raises(ValueError, match="needs --leader-election-id"):
        Operator(idle).new_manager(["--leader-elect"])


def test_the_factory_and_the_manager_get_the_flags_each_time():
    parser, seen = argparse.ArgumentParser(), []
    parser.add_argument("--region")

    def factory(config, **options):
        seen.append((options["flags"].region, options["namespaces"]))
        return Manager(config, **options)

    operator = Operator(idle, parser=parser, manager_factory=factory)
    assert operator.new_manager(["--region=eu", "--namespace=a"]).flags.region == "eu"
    assert operator.new_manager(["--namespace=a"], namespaces=["b"]).flags.region is None
    assert seen == [("eu", ["a"]), (None, ["b"])]


@pytest.mark.parametrize(
    ("mistake", "error", "complaint"),
    [
        (
            lambda: Operator(idle).new_manager(["--unheard"]),
            ValueError,
            "^unrecognized arguments: --unheard$",
        ),
        (lambda: Operator(idle).new_manager("--shards 2"), TypeError, "a list of words"),
        (lambda: Operator(idle, groups="example.com"), TypeError, "groups is a list"),
        (lambda: run(Operator(idle), name="shop"), TypeError, "to the Operator"),
    ],
)
def test_a_mistake_is_named(mistake, error, complaint):
    with pytest.raises(error, match=complaint):
        mistake()


async def test_a_setup_that_fails_closes_what_it_opened():
    closed = []

    @asynccontextmanager
    async def database():
        yield
        closed.append(True)

    async def setup(manager):
        await manager.enter_async_context(database())
        raise KeyError("region")

    operator = Operator(setup)
    with pytest.raises(KeyError):
        await operator.set_up(operator.new_manager())
    assert closed == [True]
