"""The node labels that mean something to Karpenter, and what a cloud provider adds to them."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

import attrs

NODE_POOL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
WINDOWS_BUILD = "node.kubernetes.io/windows-build"

ALIASES: Mapping[str, str] = MappingProxyType(
    {
        "failure-domain.beta.kubernetes.io/zone": ZONE,
        "failure-domain.beta.kubernetes.io/region": REGION,
        "beta.kubernetes.io/arch": ARCH,
        "beta.kubernetes.io/os": OS,
        "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    }
)
_WELL_KNOWN = frozenset({NODE_POOL, CAPACITY_TYPE, ZONE, REGION, INSTANCE_TYPE, ARCH, OS, WINDOWS_BUILD})


def _frozen_map(entries: Mapping[str, str]) -> Mapping[str, str]:
    return MappingProxyType(dict(entries))


def _frozen_set(keys: Iterable[str]) -> frozenset[str]:
    return frozenset(keys)


@attrs.frozen(kw_only=True)
class LabelScheme:
    """How a cloud provider's labels are read. The defaults are Karpenter's own."""

    aliases: Mapping[str, str] = attrs.field(default=ALIASES, converter=_frozen_map, hash=False)
    """Old keys, each with the key that it stands for."""
    well_known: frozenset[str] = attrs.field(default=_WELL_KNOWN, converter=_frozen_set)
    """The keys that an offering may require although a claim lacks them."""
    reserved: frozenset[str] = attrs.field(default=frozenset(), converter=_frozen_set)
    """The keys that only a claim on reserved capacity has."""

    def extended(
        self,
        *,
        aliases: Mapping[str, str] | None = None,
        reserved: Iterable[str] = (),
        well_known: Iterable[str] = (),
    ) -> "LabelScheme":
        """This scheme with more keys. The `reserved` ones become well known too."""
        added = frozenset(reserved)
        return LabelScheme(
            aliases={**self.aliases, **(aliases or {})},
            well_known=self.well_known | added | frozenset(well_known),
            reserved=self.reserved | added,
        )
