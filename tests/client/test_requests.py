"""Retries, error classes and paging, against replies that a script makes up."""

import asyncio
from datetime import timedelta

import pytest

from reconcilekit import Client, ConflictError, GroupVersionKind, retry_on_conflict
from reconcilekit import client as errors
from reconcilekit.api.core.v1 import ConfigMap
from reconcilekit.client import ApiResponse, ConnectionLostError
from tests.support.kinds import config_map, key, names
from tests.support.observing import gaps, now
from tests.support.scripted import DISCOVERY, Scripted, item, listing, refusal

pytestmark = pytest.mark.usefixtures("virtual")


@pytest.mark.parametrize(
    ("code", "reason", "name"),
    [
        (400, "BadRequest", "BadRequestError"),
        (401, "Unauthorized", "UnauthorizedError"),
        (403, "Forbidden", "ForbiddenError"),
        (404, "NotFound", "NotFoundError"),
        (405, "MethodNotAllowed", "MethodNotAllowedError"),
        (406, "NotAcceptable", "NotAcceptableError"),
        (409, "AlreadyExists", "AlreadyExistsError"),
        (409, "Novel", "ConflictError"),
        (410, "Expired", "ExpiredError"),
        (410, None, "GoneError"),
        (413, None, "RequestEntityTooLargeError"),
        (415, None, "UnsupportedMediaTypeError"),
        (422, "Invalid", "InvalidError"),
        (429, None, "TooManyRequestsError"),
        (500, "ServerTimeout", "ServerTimeoutError"),
        (500, None, "InternalError"),
        (500, "Forbidden", "ForbiddenError"),
        (503, None, "ServiceUnavailableError"),
        (504, "Timeout", "GatewayTimeoutError"),
        (418, None, "ApiError"),
    ],
)
async def test_an_error_is_classed_by_its_reason_or_else_by_its_code(code, reason, name):
    details = {"retryAfterSeconds": 3, "causes": [{"reason": "R", "message": "M", "field": "f"}]}
    with pytest.raises(errors.ApiError) as caught:
        await Client(Scripted([refusal(code, reason, details=details)])).get(ConfigMap, key("a"))
    error = caught.value
    assert (type(error), error.code, error.retry_after) == (getattr(errors, name), code, timedelta(seconds=3))
    assert error.causes == (errors.StatusCause(reason="R", message="M", field="f"),)
    assert error.message.startswith(f"refused with {code}")


@pytest.mark.parametrize("body", [b"upstream down\n", b'["upstream down"]', b"upstream down \xff"])
async def test_an_error_body_may_be_any_text(body):
    with pytest.raises(errors.ServiceUnavailableError, match="upstream down"):
        await Client(Scripted([ApiResponse(status=503, body=body)])).get(ConfigMap, key("a"))


async def test_any_verb_is_retried_ten_times_when_the_server_says_after_how_long():
    server = Scripted([refusal(429, retry_after="2"), refusal(503, retry_after="5"), item("a", 1)])
    await Client(server).create(config_map())
    assert gaps(server.times) == [2, 5]
    server = Scripted([refusal(500, retry_after="1")] * 20)
    with pytest.raises(errors.InternalError):
        await Client(server).get(ConfigMap, key("a"))
    assert len(server.requests) == 11


@pytest.mark.parametrize(
    "reply",
    [
        refusal(429),
        refusal(503, retry_after="1.5"),
        refusal(503, retry_after="soon"),
        refusal(409, retry_after="1"),
    ],
)
async def test_nothing_else_that_the_server_says_is_retried(reply):
    with pytest.raises(errors.ApiError):
        await Client(Scripted([reply, item("a", 1)])).get(ConfigMap, key("a"))


async def test_a_cut_connection_repeats_a_read_but_never_a_write():
    server = Scripted([ConnectionLostError(), item("a", 1), ConnectionLostError(), item("a", 2)])
    obj = await Client(server).get(ConfigMap, key("a"))
    with pytest.raises(ConnectionLostError):
        await Client(server).update(obj)
    assert (server.verbs, gaps(server.times)) == (["GET", "GET", "PUT"], [1, 0])


async def test_there_is_no_rate_limit_and_no_overall_timeout():
    server = Scripted([item("a", 1)] * 500)
    client = Client(server)
    await asyncio.gather(*(client.get(ConfigMap, key("a")) for _ in range(500)))
    assert set(gaps(server.times)) == {0}
    waiting = asyncio.create_task(client.get(ConfigMap, key("a")))
    await asyncio.sleep(86400)
    assert waiting.cancel()


async def test_a_list_is_paged_without_a_version_and_starts_over_unpaged_if_its_token_expires():
    server = Scripted(
        [
            listing(5, item("a", 1), token="t1"),
            listing(5, item("b", 2), token="t2"),
            refusal(410, "Expired"),
            listing(9, item("c", 9)),
        ]
    )
    assert names(await Client(server).list(ConfigMap)) == ["c"]
    assert [request.query for request in server.requests] == [
        {"limit": "500"},
        {"limit": "500", "continue": "t1"},
        {"limit": "500", "continue": "t2"},
        {},
    ]


async def test_discovery_asks_once_for_each_group_and_a_broken_group_harms_no_other():
    served = {"resources": [{"name": "things", "kind": "Thing", "namespaced": False}]}
    server = Scripted([refusal(503), served, served])
    client, thing = Client(server), GroupVersionKind("good.io", "v1", "Thing")
    with pytest.raises(errors.ServiceUnavailableError):
        await client.discover(GroupVersionKind("broken.io", "v1", "Thing"))
    await asyncio.gather(*(client.discover(thing) for _ in range(5)))
    with pytest.raises(errors.KindNotServedError):
        await client.discover(GroupVersionKind("good.io", "v1", "Other"))
    assert [request.path for request in server.requests] == ["/apis/broken.io/v1", *["/apis/good.io/v1"] * 2]


@pytest.mark.parametrize(
    ("options", "pauses"), [({}, [0.01] * 4), ({"tries": 4, "factor": 5}, [0.01, 0.05, 0.25])]
)
async def test_retry_on_conflict_pauses_and_then_raises_the_last_error(options, pauses):
    times = []

    async def attempt():
        times.append(now())
        raise ConflictError(f"try {len(times)}")

    with pytest.raises(ConflictError, match=f"try {len(pauses) + 1}"):
        await retry_on_conflict(attempt, **options)
    assert all(pause <= gap <= pause * 1.1 for gap, pause in zip(gaps(times), pauses, strict=True))


async def test_a_status_subresource_that_a_kind_gains_later_is_found(monkeypatch):
    client = Client(server := Scripted([item("a", 2)]))
    with pytest.raises(TypeError, match="has no status subresource"):
        await client.update_status(config_map())
    status = {"name": "configmaps/status", "kind": "ConfigMap", "namespaced": True}
    monkeypatch.setitem(DISCOVERY, "resources", [*DISCOVERY["resources"], status])
    await client.update_status(config_map())
    assert server.requests[0].path.endswith("/a/status")
