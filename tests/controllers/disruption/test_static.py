import json

import pytest

from reconcilekit.controllers.disruption import Requirement, StaticCloudProvider
from tests.controllers.disruption import karpenter as k
from tests.support.operator import EXAMPLES

TEXT = (EXAMPLES / "instance_types.json").read_text()
CATALOGUE = json.loads(TEXT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_catalogue_is_read_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "types.json").write_text(TEXT, encoding=encoding, newline="\r\n")
    provider = StaticCloudProvider.from_file(path)
    [instance_type] = await provider.get_instance_types(k.pool())
    on_demand, spot, reserved = instance_type.offerings
    assert provider.node_classes == k.Cloud.node_classes
    assert provider.labels.reserved == {k.RESERVATION} < provider.labels.well_known
    assert (instance_type.name, on_demand.available, spot.available) == ("m5.large", True, False)
    assert list(on_demand.requirements.values()) == [
        Requirement(k.ZONE, "In", ["us-east-1a"]),
        Requirement(k.CAPACITY, "In", ["on-demand"]),
        Requirement(k.RESERVATION, "DoesNotExist"),
    ]
    assert reserved.requirements[k.RESERVATION] == Requirement(k.RESERVATION, "In", ["cr-1"])
    assert await provider.is_drifted(k.claim()) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot be read"),
        ("", "line 1"),
        ("// types\n" + TEXT, "without comments"),
        (TEXT.replace('"zone"', '"zoen"', 1), r"zoen.*instanceTypes\[0\].offerings\[0\]"),
        (TEXT.replace("on-demand", "ondemand"), "capacityType"),
        (TEXT.replace("m5.large", "m5.large "), r"instanceTypes\[0\].name"),
        (TEXT.replace("aws/v1", "aws/"), "apiVersion"),
        (TEXT.replace('"reservedLabels"', '"instanceTypes"'), "'instanceTypes' appears 2 times"),
        (json.dumps(CATALOGUE | {"instanceTypes": []}), "instanceTypes"),
        (json.dumps({"instanceTypes": CATALOGUE["instanceTypes"]}), "nodeClasses"),
        (json.dumps(CATALOGUE | {"instanceTypes": CATALOGUE["instanceTypes"] * 2}), "'m5.large' appears 2"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_catalogue_is_an_error_that_names_the_file_and_the_cause(tmp_path, text, cause):
    path = tmp_path / "types.json"
    if text is not None:
        path.write_text(text)
    with pytest.raises(ValueError, match=f"types.json.*{cause}"):
        StaticCloudProvider.from_file(path)
