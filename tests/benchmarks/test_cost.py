"""CPU and memory beside kopf and a featureless floor, back to back on one API server.

Each figure is the operator process's own, less what it takes with a single object, and the least of a few runs.
"""

import asyncio
import os
import re
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from examples.widget_operator import Widget
from reconcilekit import Client, MergePatch
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.testing import ControlPlane
from tests.benchmarks.picture import draw
from tests.support.operator import EXAMPLES, Operator
from tests.support.pods import create_running_pods, pod
from tests.support.process_costs import cpu_seconds, memory_kib
from tests.support.widgets import Widgets

PROGRAMS = Path(__file__).with_name("programs")
CONTENDERS = os.environ.get("BENCHMARK_CONTENDERS", "reconcilekit,tuned,floor,kopf").split(",")
# As when installed: compiling at start would leave freed memory for the workload to hide in.
COMPILED = {
    "PYTHONPATH": str(EXAMPLES.parent),
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": f"{tempfile.gettempdir()}/reconcilekit-bytecode",
}
RUNS = {"reconcilekit": 5, "tuned": 5, "floor": 5, "kopf": 1}


def command(contender, workload, *count):
    if contender == "reconcilekit":
        return ("pods_operator.py", "--pods", *count) if workload == "pods" else ("widget_operator.py",)
    if contender == "tuned":
        return PROGRAMS / "tuned.py", workload, *(("--pods", *count) if count else ())
    return PROGRAMS / ("floor.py" if contender == "floor" else "with_kopf.py"), workload, *count


async def cpu_once_idle(operator):
    before = -1
    while (used := cpu_seconds(operator.process.pid)) - before > 0.002:
        before = used
        await asyncio.sleep(0.7)
    return used - float(re.search(r"imports took (\S+)", operator.output)[1])


@asynccontextmanager
async def started(plane, contender, workload, *count):
    program, *flags = command(contender, workload, *count)
    with Operator(
        PROGRAMS / "after_imports.py", plane.kubeconfig, EXAMPLES / program, *flags, env=COMPILED
    ) as operator:
        await operator.says("synced" if workload == "pods" else "starting workers")
        yield operator


def report(figures):
    print()
    for measure, values in figures.items():
        ours = values["reconcilekit"]
        others = (
            f"{name} {value:.3f} (x{ours / value:.2f})"
            for name, value in values.items()
            if name != "reconcilekit"
        )
        print(f"{measure:34} reconcilekit {ours:.3f}  {'  '.join(others)}")


def note_least(figures, measure, contender, value):
    values = figures.setdefault(measure, {})
    values[contender] = min(value, values.get(contender, value))


def turns():
    """The contenders in rotation, so that a slow spell of the machine falls on all alike."""
    return [one for run in range(max(RUNS.values())) for one in CONTENDERS if run < RUNS[one]]


@pytest.fixture(scope="module")
def figures():
    figures = {}
    asyncio.run(measure_pods(figures))
    asyncio.run(measure_widgets(figures))
    report(figures)
    if path := os.environ.get("BENCHMARK_PICTURE"):
        Path(path).write_text(draw(figures))
    return figures


async def measure_pods(figures):
    async def touch(numbers, mark):
        for number in numbers:
            await client.patch(
                pod(number, "default"), MergePatch({"metadata": {"annotations": {"mark": mark}}})
            )

    with ControlPlane() as plane:
        async with Client(plane.config) as client:
            bare, present, marks = {}, 0, iter(map(str, range(10**6)))
            for count in (1, 501, 5001):
                await create_running_pods(client, range(present, count))
                present = count
                for contender in turns():
                    async with started(plane, contender, "pods", count) as operator:
                        cpu, pid = await cpu_once_idle(operator), operator.process.pid
                        if count == 1:
                            note_least(bare, "cpu", contender, cpu)
                            note_least(bare, "memory", contender, memory_kib(pid))
                            continue
                        size, added = count - 1, memory_kib(pid) - bare["memory"][contender]
                        peak = memory_kib(pid, "VmHWM") - bare["memory"][contender]
                        note_least(
                            figures,
                            f"ms a Pod of {size}",
                            contender,
                            (cpu - bare["cpu"][contender]) * 1000 / size,
                        )
                        note_least(figures, f"KiB a Pod of {size}", contender, added / size)
                        note_least(figures, f"peak over settled with {size}", contender, peak / added)
                        mark = next(marks)
                        await asyncio.gather(*(touch(range(start, 500, 8), mark) for start in range(8)))
                        note_least(
                            figures,
                            f"ms an event among {size}",
                            contender,
                            (await cpu_once_idle(operator) - cpu) * 2,
                        )


async def measure_widgets(figures):
    async def undo(names):
        for name in names:
            await client.patch_status(widgets.named(name), MergePatch({"status": None}))

    async def cpu_to_converge(contender):
        async with started(plane, contender, "widgets") as operator:
            while await cpu_once_idle(operator) and await widgets.wrong():
                pass
            return await cpu_once_idle(operator)

    with ControlPlane(kinds=[Widget]) as plane:
        async with Client(plane.config) as client:
            widgets, bare, names = Widgets(client, "default"), {}, []
            for count in (1, 101, 1001):
                new = [f"w{number}" for number in range(len(names), count)]
                await asyncio.gather(*map(widgets.create, new))
                names += new
                for contender in turns():
                    await client.delete_all(ConfigMap, namespace="default")
                    await asyncio.gather(*(undo(names[start::8]) for start in range(8)))
                    for measure in ("ms a Widget", "ms a Widget after a restart"):
                        cpu = await cpu_to_converge(contender)
                        if count == 1:
                            note_least(bare, measure, contender, cpu)
                        else:
                            each = (cpu - bare[measure][contender]) * 1000 / (count - 1)
                            note_least(figures, f"{measure} of {count - 1}", contender, each)


MEASURES = ["ms a Pod of 5000", "ms an event among 5000", "ms a Widget of 1000"]


@pytest.mark.parametrize(
    ("measure", "contender", "limit"),
    [
        ("ms a Pod of 5000", "reconcilekit", 1.0),
        ("ms a Pod of 5000", "tuned", 1.25),
        ("ms an event among 5000", "reconcilekit", 1.5),
        ("ms a Widget of 1000", "reconcilekit", 1.8),
        ("ms a Widget of 1000", "tuned", 1.55),
    ],
)
def test_cpu_is_near_the_floor(figures, measure, contender, limit):
    assert figures[measure][contender] <= limit * figures[measure]["floor"]


@pytest.mark.parametrize("measure", MEASURES)
def test_cpu_is_far_below_kopfs(figures, measure):
    assert figures[measure]["reconcilekit"] <= figures[measure]["kopf"] / 3


@pytest.mark.parametrize("measure", MEASURES)
def test_ten_times_the_objects_cost_at_most_twelve_times_the_cpu(figures, measure):
    assert figures[measure]["reconcilekit"] <= 1.2 * figures[measure.removesuffix("0")]["reconcilekit"]


def test_a_cached_pod_takes_at_most_six_kibibytes_and_a_list_little_more(figures):
    assert figures["KiB a Pod of 5000"]["reconcilekit"] <= 6
    assert figures["KiB a Pod of 5000"]["tuned"] <= 2
    assert figures["peak over settled with 5000"]["reconcilekit"] <= 1.3
