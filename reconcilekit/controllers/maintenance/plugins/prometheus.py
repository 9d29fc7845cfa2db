"""A check on one sample from Prometheus's instant query API."""

import math
from typing import Annotated, Any, Self

import attrs
import msgspec
from yarl import URL

from reconcilekit.controllers.maintenance import web
from reconcilekit.controllers.maintenance.expressions import Expression
from reconcilekit.controllers.maintenance.options import Options
from reconcilekit.controllers.maintenance.plugin import CheckResult, Parameters, PluginError


class _Data(msgspec.Struct, rename="camel"):
    result_type: str = ""
    result: Any = None


class _Answer(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None


@attrs.frozen
class PrometheusInstant:
    url: str = attrs.field(repr=False)
    query: str = ""
    expr: Annotated[Expression, Expression.of_value] | None = None
    _prometheus: web.Service = attrs.field(
        factory=lambda: web.Service("Prometheus"), init=False, eq=False, repr=False
    )

    @classmethod
    def from_options(cls, options: Options) -> Self:
        check = options.decode(cls)
        if not web.is_web_address(check.url):
            options.warn("url", "is not an http or https URL, so this check will fail")
        for key in ("query", "expr"):
            if not getattr(check, key):
                options.warn(key, "is empty, so this check will fail")
        return check

    async def check(self, p: Parameters) -> CheckResult:
        if not (self.query and self.expr and web.is_web_address(self.url)):
            raise PluginError("prometheusInstant needs an http or https url, a query and an expr")
        value = await self._sample(p)
        if math.isnan(value):
            raise PluginError("the query gave NaN, which decides nothing")
        without_secrets = str(URL(self.url).with_user(None).with_query(None))
        info = {"url": without_secrets, "query": self.query, "expr": self.expr.text, "value": value}
        return CheckResult(self.expr.holds({"value": value}), info)

    async def _sample(self, p: Parameters) -> float:
        form = {"query": self.query, "time": f"{p.clock.now().timestamp():.3f}"}
        url = str(URL(self.url).joinpath("api/v1/query").with_query(URL(self.url).query))
        reply = await self._prometheus.call(p.clock, "POST", url, data=form)
        if reply.status in (405, 501):
            reply = await self._prometheus.call(p.clock, "GET", url, params=form)
        answer = reply.json(_Answer)
        if answer.status != "success":
            raise PluginError(f"Prometheus refused the query: {answer.error[:500]}")
        reply.successful()
        # Prometheus 2 also puts its remarks on a query's style among the warnings.
        if warnings := [one for one in answer.warnings or () if not one.startswith("PromQL info")]:
            raise PluginError(f"the answer of Prometheus may be partial: {warnings[0][:500]}")
        match answer.data:
            case _Data("vector", [{"value": [_, str(value)]}]):
                return float(value)
            case _Data("vector", list(samples)):
                raise PluginError(
                    f"the query must give exactly one plain sample, but gave {len(samples)} series"
                )
        raise PluginError("the query must give an instant vector")
