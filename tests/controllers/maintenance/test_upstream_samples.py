"""SAP's own sample files, where RECONCILEKIT_UPSTREAM_CRDS names their folder."""

import os
from pathlib import Path

import pytest

from reconcilekit.controllers.maintenance import (
    load_config,
)
from tests.controllers.maintenance.world import (
    problems,
)

UPSTREAM = os.environ.get("RECONCILEKIT_UPSTREAM_CRDS")


UNDEFINED = "profiles[0].in-maintenance."


@pytest.mark.skipif(
    not UPSTREAM, reason="RECONCILEKIT_UPSTREAM_CRDS does not name the folder of SAP's samples"
)
class TestSamplesOfSAP:
    def read(self, name):
        return Path(UPSTREAM, "maintenance", f"{name}.yaml").read_bytes()

    @pytest.mark.parametrize("name", ["flatcar", "flatcar-and-kubelet", "e2e", "minimal", "six-profiles"])
    def test_valid_ones_load_with_nothing_that_blocks_switching_back(self, name):
        warnings = load_config(self.read(name), env={"TRUE": "true"}).warnings
        assert "intervals.notify" in [one.path for one in warnings]
        assert not any("refuse" in one.message for one in warnings)

    @pytest.mark.parametrize(
        ("name", "paths"),
        [
            ("e2e", [f"instances.{one}.config.value" for one in ("check[0]", "check[1]", "trigger[0]")]),
            (
                "invalid-docs-sections",
                ["instances.notify[0].config.channel", "instances.notify[0].config.message"],
            ),
            (
                "invalid-docs-example",
                [
                    UNDEFINED + one
                    for one in [
                        "transitions[0].next",
                        *["notify", "transitions[0].check", "transitions[0].trigger"] * 2,
                    ]
                ],
            ),
        ],
    )
    def test_invalid_ones_have_exactly_these_errors(self, name, paths):
        assert sorted(path for path, _ in problems(self.read(name), env={})) == sorted(paths)

    def test_the_format_of_2021_is_refused(self):
        assert ("instances.check[0].type", "is required") in problems(self.read("invalid-chart-2021"))
