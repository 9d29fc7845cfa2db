"""Server-side apply removes only what its caller left out on purpose."""

import pytest

from reconcilekit import Client, ConflictError, ObjectMeta, Operator
from reconcilekit.api.core.v1 import ConfigMap, Secret
from tests.support.kinds import KINDS, Gadget, config_map, gadget, key

pytestmark = pytest.mark.cluster("memory", "real", kinds=KINDS)


@pytest.fixture
def client(cluster):
    return Client(cluster.transport)


def appliers(obj):
    return sorted(entry.manager for entry in obj.metadata.managed_fields if entry.operation == "Apply")


@pytest.mark.parametrize("cached", [False, True])
async def test_an_edit_to_an_object_that_was_read_is_no_whole_intent(cluster, client, cached):
    client = (await cluster.start(lambda manager: None)).client if cached else client
    await client.apply(config_map(password="hunter2"))
    obj = await client.get(ConfigMap, key("a"))
    obj.metadata.labels["checked"] = "yes"
    with pytest.raises(ValueError, match=r"would remove data\.password.*use patch"):
        await client.apply(obj)
    assert (await cluster.client.get(ConfigMap, obj.key)).data == {"password": "hunter2"}


async def test_an_item_set_to_the_value_that_it_had_stays_and_one_that_is_deleted_goes(client):
    await client.apply(config_map(colour="red", size="9"))
    for _ in range(2):
        obj = await client.get(ConfigMap, key("a"))
        obj.data["colour"] = "red"
        obj.data.pop("size", None)
        assert (await client.apply(obj)).data == {"colour": "red"}
    assert (await client.apply(obj)).data == {"colour": "red"}


async def test_a_key_left_out_of_a_secrets_string_data_is_removed(client):
    for values in ({"user": "u", "old": "p"}, {"user": "u"}):
        secret = await client.apply(
            Secret(metadata=ObjectMeta(name="a", namespace="default"), string_data=values)
        )
    assert secret.data == {"user": b"u"}


async def test_every_character_is_stored_as_it_was_given(client):
    text = "a\x85b \u2028 \u2029 \x7f\x9f\ufeff\uffff\x00 é 😀 \\u0041"
    assert (await client.apply(config_map(text=text))).data == {"text": text}


async def test_the_controllers_and_runnables_of_a_manager_do_not_erase_what_the_others_applied(cluster):
    def setup(manager):
        def announcer(name):
            return lambda request=None: manager.client.apply(config_map("services", **{name: "up"}))

        def controller(name):
            async def reconcile(request):
                await announcer(name)()

            manager.controller(Gadget, name=name).complete(reconcile)

        controller("billing")
        controller("shipping")
        manager.add(announcer("runnable"))

    await cluster.start(setup, name="shop")
    await cluster.client.create(gadget())
    await cluster.settle()
    services = await cluster.client.get(ConfigMap, key("services"))
    assert services.data.keys() == {"billing", "shipping", "runnable"}
    assert appliers(services) == ["shop/billing", "shop/main", "shop/shipping"]


@pytest.mark.parametrize("colour", ["red", "blue"])
@pytest.mark.parametrize(("name", "former"), [(None, "reconcilekit"), ("shop", "shop")])
async def test_fields_that_format_1_applied_can_be_changed_and_removed(cluster, name, former, colour):
    await cluster.client.apply(config_map(colour="red", size="9"), field_manager=former)
    await cluster.client.apply(config_map(theirs="1"), field_manager="somebody")
    manager = await cluster.start(Operator(lambda manager: None, name=name))
    obj = await manager.client.apply(config_map(colour=colour))
    assert obj.data == {"colour": colour, "theirs": "1"}
    assert set(appliers(obj)) == {f"{manager.name}/main", "somebody"}
    cluster.calls.clear()
    with pytest.raises(ConflictError, match="somebody"):
        await manager.client.apply(config_map(theirs="2"))
    assert (await manager.client.apply(config_map())).data == {"theirs": "1"}
    assert len(cluster.writes) == 2


async def test_a_status_that_format_1_applied_is_taken_over_too(cluster, client):
    def with_status(**status):
        return Gadget.from_dict({"metadata": {"name": "a", "namespace": "default"}, "status": status})

    await client.create(gadget())
    await client.apply_status(with_status(phase="Up", replicas=1), field_manager="reconcilekit")
    assert (await client.apply_status(with_status(phase="Down"))).status.to_dict() == {"phase": "Down"}
