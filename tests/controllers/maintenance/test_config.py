"""Loading a file: its forms, new plugin types, and following its edits."""

import dataclasses
from datetime import timedelta

import msgspec
import pytest

from reconcilekit.controllers.maintenance import (
    CheckResult,
    ConfigError,
    ConfigFile,
    ProfileDescriptor,
    Registry,
    StateDescriptor,
    TransitionDescriptor,
    load_config,
)
from tests.controllers.maintenance.samples import CONFIG, A
from tests.controllers.maintenance.world import (
    OPERATIONAL,
    check,
    document,
    go,
    instance,
    parameters,
    problems,
)
from tests.support.operator import EXAMPLES

SAMPLE = (EXAMPLES / "maintenance.yaml").read_text()


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.encode("utf-8-sig"),
        "\ufeff" + SAMPLE,
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", "\r\n"),
        "---\n" + SAMPLE.replace("\n", "  # é\n\n"),
        SAMPLE.replace("max: 2", 'max: "2"').replace("30s", "30"),
        SAMPLE.replace("instances:\n", "instances:\n  notify:\n"),
        SAMPLE.replace("{key: example.com/reboot-now, v", "&now {key: example.com/reboot-now, v").replace(
            "{key: example.com/reboot-now, r", "{<<: *now, value: null, r"
        ),
    ],
    ids=["bom", "bom in text", "utf-16", "crlf", "comments", "quoted numbers", "empty section", "anchors"],
)
def test_a_file_loads_the_same_however_it_was_saved(saved):
    assert saved != SAMPLE
    assert load_config(saved) == load_config(SAMPLE) != load_config(SAMPLE.replace("max: 2", "max: 3"))
    assert load_config(saved).warnings == ()


def test_descriptors_can_stand_for_parts_of_a_mapping():
    state = StateDescriptor(transitions=(TransitionDescriptor(check="a", next="operational"),))
    plain = {"name": "p", "in-maintenance": {"transitions": [go("a", OPERATIONAL)]}}
    described = ProfileDescriptor(name="p", in_maintenance=state)
    assert load_config(document(described, check=[A])) == load_config(document(plain, check=[A]))


@dataclasses.dataclass
class AsDataclass:
    min_size: int
    tags: list[str] = dataclasses.field(default_factory=list)


class AsStruct(msgspec.Struct):
    min_size: int
    tags: list[str] = []


@pytest.mark.parametrize("struct", [AsDataclass, AsStruct])
async def test_a_new_type_gets_the_same_coercion_and_reports(struct):
    class Big:
        def __init__(self, options):
            self.settings = options.decode(struct)
            if self.settings.min_size == 13:
                raise ValueError("unlucky")

        async def check(self, p):
            return CheckResult(True, {"settings": self.settings})

    registry = Registry.default()
    registry.add_check("big", Big)
    assert (await check("big", registry, minSize="3").check(parameters())).info == {"settings": struct(3, [])}
    assert problems(document(check=[instance("big")]), registry=registry) == [
        (f"{CONFIG}.minSize", "is required")
    ]
    assert problems(document(check=[instance("big", minSize=13)]), registry=registry) == [(CONFIG, "unlucky")]
    assert "unknown check type" in problems(document(check=[instance("big")]))[0][1]


def test_a_file_is_compiled_only_when_its_content_changes(tmp_path):
    file = ConfigFile(tmp_path / "c.yaml")
    with pytest.raises(ConfigError, match=r"c\.yaml: cannot be read"):
        file.load()
    file.path.write_text(SAMPLE)
    assert file.load() is file.load()
    file.path.write_text(SAMPLE.replace("30s", "40s"))
    assert file.load().requeue_interval == timedelta(seconds=40)
    file.path.write_text("[")
    with pytest.raises(ConfigError, match=r"c\.yaml: line 2"):
        file.load()
