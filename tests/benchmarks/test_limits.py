"""Input past a limit is refused quickly, and below it the cost grows with the size."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def cost(tmp_path):
    def cost(case, *sizes):
        arguments = [case, ",".join(map(str, sizes)), tmp_path]
        command = [sys.executable, "-m", "tests.benchmarks.programs.reading_input", *arguments]
        return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))

    return cost


@pytest.mark.parametrize(
    ("case", "size", "limit"),
    [
        ("crd_bytes", 100 * 2**20, "32 MiB"),
        ("crd_levels", 1_000_000, "100"),
        ("yaml_aliases", 30, "400,000"),
        ("maintenance_checks", 50_000, "100,000"),
        ("maintenance_checks", 500_000, "4 MiB"),
        ("template_actions", 1_000_000, "128 KiB"),
        ("template_steps", 5_000_000, "250,000"),
        ("variable_values", 200_000, "20,000"),
    ],
)
def test_a_refusal_names_its_limit_within_a_second(cost, case, size, limit):
    (past,) = cost(case, size)
    print(f"\n{case} of {size:,}: refused in {past['seconds']:.3f} s with {past['bytes'] / 2**20:.1f} MiB")
    assert limit in past["refusal"]
    assert past["seconds"] < 1


@pytest.mark.parametrize(
    ("case", "size"),
    [
        ("crd_bytes", 200_000),
        ("crd_fields", 500),
        ("maintenance_checks", 800),
        ("template_actions", 1_500),
        ("template_steps", 4_000),
        ("variable_values", 1_900),
        ("selector_terms", 2_000),
        ("duration_terms", 5_000),
    ],
)
def test_ten_times_the_input_costs_about_ten_times_as_much(cost, case, size):
    small, large = cost(case, size, 10 * size)
    time, memory = (large[measure] / small[measure] for measure in ("seconds", "bytes"))
    print(f"\n{case} from {size:,}: {time:.1f} times the time, {memory:.1f} times the memory")
    assert (small["refusal"], large["refusal"]) == (None, None)
    assert 2 < max(time, memory) < 13
