from reconcilekit.api.core.v1 import Node
from reconcilekit.controllers.machine.api import Machine, MachineDeployment
from tests.controllers.machine.objects import PREFIX, deployment, machine_objects
from tests.controllers.machine.world import names

KEPT = {"key": "kept", "value": "a", "effect": "NoSchedule", "propagation": "Always"}
ONCE = {"key": "once", "effect": "NoExecute", "propagation": "OnInitialization"}
FOREIGN = {"key": "kept", "effect": "PreferNoSchedule"}
RECORD = PREFIX + "taints-from-machine"


async def taints(world):
    [node] = await world.all(Node)
    return sorted(f"{one.key}={one.value or ''}:{one.effect}" for one in node.spec.taints)


async def test_taints_are_kept_or_set_once_and_those_of_others_stay(world):
    await world.start_with_cluster(provider=False)
    await world.create(*machine_objects(spec={"taints": [KEPT, ONCE]}))
    await world.provision("m")
    assert await taints(world) == ["kept=a:NoSchedule", "once=:NoExecute"]
    assert (await world.get(Node, "m")).metadata.annotations[RECORD] == "kept:NoSchedule"
    await world.edit(Node, "m", {"taints": [FOREIGN]})
    assert await taints(world) == ["kept=:PreferNoSchedule", "kept=a:NoSchedule"]
    await world.edit(Machine, "m", {"taints": [KEPT | {"value": "b"}]})
    assert await taints(world) == ["kept=:PreferNoSchedule", "kept=b:NoSchedule"]
    assert await world.writes_after_restart() == []
    await world.edit(Machine, "m", {"taints": None})
    assert await taints(world) == ["kept=:PreferNoSchedule"]


async def test_a_node_from_before_taints_were_applied_gets_none_that_are_for_new_nodes(world):
    await world.start_with_cluster(provider=False)
    await world.create(*machine_objects())
    await world.provision("m")
    assert RECORD not in (await world.get(Node, "m")).metadata.annotations
    await world.cluster.stop()
    await world.edit(Machine, "m", {"taints": [KEPT, ONCE]})
    await world.start(**world.options)
    await world.wait(60)
    assert await taints(world) == ["kept=a:NoSchedule"]


async def test_a_deployments_taints_change_in_place(world):
    await world.start_with_cluster()
    await world.create(deployment(1))
    machines = names(await world.all(Machine))
    await world.edit(MachineDeployment, "d", {"template": {"spec": {"taints": [KEPT]}}})
    assert (await taints(world), names(await world.all(Machine))) == (["kept=a:NoSchedule"], machines)
