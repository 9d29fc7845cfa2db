"""The checks that ask Prometheus and Kubernikus, against servers on loopback."""

from datetime import timedelta

import pytest
from aiohttp import web

from reconcilekit import ObjectMeta
from reconcilekit.api.core.v1 import Secret
from reconcilekit.controllers.maintenance import PluginError, Registry
from tests.controllers.maintenance.awkward_node import P
from tests.controllers.maintenance.world import MONDAY, check, parameters, serving


def vector(*values):
    return {
        "status": "success",
        "data": {"resultType": "vector", "result": [{"metric": {}, "value": [1.5, one]} for one in values]},
    }


@pytest.mark.parametrize("refusal", [None, 405, 501])
async def test_prometheus_is_asked_by_post_and_else_by_get(refusal):
    asked, query = [], 'sum(up{job=~"a&b+"})'

    async def prometheus(request):
        if refusal and request.method == "POST":
            return web.Response(status=refusal)
        asked.append((request.method, request.path, dict(request.query if refusal else await request.post())))
        assert request.headers["Authorization"].startswith("Basic ")
        return web.json_response(vector("3"))

    async with serving(prometheus) as url:
        with_password = url.replace("//", "//me:hunter2@")
        result = await check(
            "prometheusInstant", url=f"{with_password}/prom/", query=query, expr="value > 2"
        ).check(P)
    assert asked == [
        ("GET" if refusal else "POST", "/prom/api/v1/query", {"query": query, "time": "1893974400.000"})
    ]
    assert (result.passed, result.info) == (
        True,
        {"url": f"{url}/prom/", "query": query, "expr": "value > 2", "value": 3},
    )


async def test_a_token_in_the_address_of_prometheus_is_sent_but_not_shown():
    async def prometheus(request):
        return web.json_response(vector("1" if request.query["token"] == "hunter2" else "0"))

    async with serving(prometheus) as url:
        plugin = check("prometheusInstant", url=f"{url}/?token=hunter2", query="up", expr="value")
        result = await plugin.check(P)
    assert (result.passed, result.info["url"]) == (True, f"{url}/")


async def test_an_expr_follows_ieee_arithmetic_and_its_own_precedence():
    async def echo(request):
        return web.json_response(vector((await request.post())["query"]))

    true = [
        "value",
        "-value ** 2 == 9",
        "2 ** 3 ** 2 == 64",
        "1 + value * 2 == 7",
        "9 - 3 - 2 == 4",
        "-7 % value == -1",
    ]
    true += [
        "value / 0 > 1e308",
        "-1 / 0 < 0",
        "0 / 0 != 0 / 0",
        "1 % 0 != 1 % 0",
        "10 ** 999 > 1",
        "(-10) ** 999 < 0",
        "0 ** -1 > 1",
    ]
    true += [
        "true || false && false",
        "!0 == true",
        "value >= 3 && value <= 3.0",
        "+".join(["1"] * 5000) + " == 5000",
    ]
    false = ["value - 3", "!value", "(true || false) && false", "(-8) ** .5 < 1e999"]
    cases = [("3", text, True) for text in true] + [("3", text, False) for text in false]
    async with serving(echo) as url:
        for value, text, expected in [
            *cases,
            ("+Inf", "value > 1e308", True),
        ]:
            assert (
                await check("prometheusInstant", url=url, query=value, expr=text).check(P)
            ).passed is expected, text


@pytest.mark.parametrize(
    ("status", "body", "complaint"),
    [
        (200, vector(), "gave 0"),
        (200, vector("NaN"), "gave NaN"),
        (200, vector("0") | {"warnings": ["PromQL info: x", "a store is down"]}, "partial: a store is down"),
        (200, vector("1", "2"), "gave 2"),
        (200, {"status": "success", "data": {"resultType": "scalar", "result": [1, "1"]}}, "instant vector"),
        (400, {"status": "error", "errorType": "bad_data", "error": "parse error"}, "parse error"),
        (502, "a proxy's page", "status 502"),
    ],
)
async def test_anything_but_one_sample_is_an_error(status, body, complaint):
    async def prometheus(request):
        return web.json_response(body, status=status)

    async with serving(prometheus) as url:
        with pytest.raises(PluginError, match=complaint):
            await check("prometheusInstant", url=url, query="up", expr="value").check(P)
        with pytest.raises(PluginError, match="needs"):
            await check("prometheusInstant", url=url).check(P)


@pytest.mark.cluster("real")
async def test_kubernikus_is_asked_with_a_keystone_token_from_a_secret_or_a_file(
    cluster, namespace, tmp_path, monkeypatch
):
    sizes, logins = {"empty": [0], "large": [5000, 5000]}, []

    async def cloud(request):
        if request.path == "/v3/auth/tokens":
            logins.append((await request.json())["auth"])
            return web.json_response({"token": {}}, status=201, headers={"X-Subject-Token": "token"})
        region, name = request.path.split("/")[1:]
        assert (region, request.headers["X-Auth-Token"]) == ("eu-1", "token")
        pools = [{"size": size} for size in sizes.get(name, [])]
        return web.json_response({"spec": {"nodePools": pools}}, status=200 if pools else 404)

    async with serving(cloud) as url:
        ini = f'[Global]\r\nauth-url = {url}/v3/\nusername = me\npassword = "1%;#"\n'
        ini += "domain-name = d\ntenant-id = t\nregion = eu-1\n"
        data = {"cloudprovider.conf": ini.encode()}
        await cluster.client.create(Secret(metadata=ObjectMeta(name="cloud", namespace=namespace), data=data))
        registry, p = (
            Registry.default(kubernikus_url=url + "/{region}/{cluster}"),
            parameters(client=cluster.client),
        )
        secret = {"name": "cloud", "namespace": namespace}
        result = await check("kubernikusCount", registry, cluster="large", cloudProviderSecret=secret).check(
            p
        )
        assert (result.passed, result.info["expected"]) == (False, 10000)
        monkeypatch.chdir(tmp_path)
        file = tmp_path / "provider" / "cloudprovider.conf"
        file.parent.mkdir()
        file.write_text(ini)
        assert (await check("kubernikusCount", registry, cluster="empty").check(p)).passed
        with pytest.raises(PluginError, match="status 404"):
            await check("kubernikusCount", registry, cluster="missing").check(p)
        file.write_text("password = hunter2")
        with pytest.raises(PluginError, match=r"^cloudprovider\.conf is not an INI file$"):
            await check("kubernikusCount", registry, cluster="empty").check(p)
    user = {"name": "me", "password": "1%;#", "domain": {"name": "d"}}
    assert logins[0] == {
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"id": "t"}},
    }


async def test_one_login_serves_until_it_ends_and_a_refused_password_rests(cluster, tmp_path, monkeypatch):
    logins, valid = [], set()

    async def cloud(request):
        if request.path != "/v3/auth/tokens":
            known = request.headers["X-Auth-Token"] in valid
            return web.json_response({"spec": {}}, status=200 if known else 401)
        logins.append((await request.json())["auth"]["identity"]["password"]["user"]["password"])
        valid.add(token := str(len(logins)))
        return web.Response(status=401 if logins[-1] == "wrong" else 201, headers={"X-Subject-Token": token})

    monkeypatch.chdir(tmp_path)
    (tmp_path / "provider").mkdir()
    async with serving(cloud) as url:
        plugin = check("kubernikusCount", Registry.default(kubernikus_url=url), cluster="c")

        async def ask(password, minutes=0):
            ini = f"[Global]\nauth-url = {url} ; ours\npassword = {password}\n"
            ini += "username = me\ndomain-name = d\ntenant-id = t\nregion = r\n"
            (tmp_path / "provider/cloudprovider.conf").write_text(ini)
            await plugin.check(parameters(client=cluster.client, now=MONDAY + timedelta(minutes=minutes)))

        await ask("a#b # rotated in May")
        await ask("a#b")
        assert logins == ["a#b"]
        valid.clear()
        await ask("a#b")
        for minutes in (0, 14, 15):
            with pytest.raises(PluginError, match="Keystone refused"):
                await ask("wrong", minutes)
        await ask('"c ;d" ; the "new" one', 16)
    assert logins == ["a#b", "a#b", "wrong", "wrong", "c ;d"]
