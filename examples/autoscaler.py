"""A whole node autoscaler over a simulated cloud, for an API server that has Karpenter's CRDs and no real Node.

`python -m examples.autoscaler_demo` shows it at work, and needs no cluster.
"""

import argparse
import sys

import attrs

from reconcilekit import Manager, Operator, Reader, duration_flag
from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.nodes import Autoscaler, SimulatedProvider, Timers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--instance-types", required=True, metavar="FILE", help="a JSON catalogue")
parser.add_argument("--sim-namespace", default="default", help="where the machines are kept, as ConfigMaps")
for name, default in attrs.asdict(Timers()).items():
    flag, meaning = "--" + name.replace("_", "-"), f"default: {default.total_seconds():g} seconds"
    parser.add_argument(flag, type=duration_flag, default=default, metavar="DURATION", help=meaning)


async def refuse_real_nodes(client: Reader) -> None:
    """The simulator binds and deletes Pods, which would wreck a real cluster."""
    for node in await client.list(Node):
        if not (node.spec.provider_id or "").startswith("sim://"):
            print(
                f"Node {node.metadata.name} is not simulated, so this cluster is left alone", file=sys.stderr
            )
            sys.exit(2)


async def setup(manager: Manager) -> None:
    flags = manager.flags
    try:
        timers = Timers(**{name: getattr(flags, name) for name in attrs.fields_dict(Timers)})
        cloud = SimulatedProvider(
            manager.client,
            flags.instance_types,
            namespace=flags.sim_namespace,
            timers=timers,
            clock=manager.clock,
        )
    except ValueError as error:
        parser.error(str(error))
    await refuse_real_nodes(manager.api_reader)
    cloud.setup_with_manager(manager)
    Autoscaler(manager.client, cloud, timers=timers).setup_with_manager(manager)


operator = Operator(setup, name="autoscaler", parser=parser)

if __name__ == "__main__":
    operator.run()
