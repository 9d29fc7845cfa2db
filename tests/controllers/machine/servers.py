"""Looks into the example operator as a process, through its metrics."""

import asyncio
from contextlib import ExitStack

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.support.operator import Operator, eventually
from tests.support.ports import reserved_port

PASSES, REQUESTS = "controller_runtime_reconcile_total", "rest_client_requests_total"


def total(samples, name, wanted=lambda labels: True):
    return sum(one.value for one in samples if one.name == name and wanted(one.labels))


class MachineOperator(Operator):
    def __init__(self, kubeconfig, *flags):
        self._reservation = ExitStack()
        self.address = f"127.0.0.1:{self._reservation.enter_context(reserved_port())}"
        super().__init__("machine_operator.py", kubeconfig, f"--metrics-bind-address={self.address}", *flags)

    def __exit__(self, *exception):
        with self._reservation:
            super().__exit__(*exception)

    async def scrape(self):
        try:
            async with aiohttp.request("GET", f"http://{self.address}/metrics") as reply:
                return [
                    one
                    for family in text_string_to_metric_families(await reply.text())
                    for one in family.samples
                ]
        except aiohttp.ClientError:
            return []

    async def writes_until_at_rest(self, *, pause=0.5):
        """Wait until it has gone over everything and nothing has happened for `pause` seconds."""

        async def at_rest():
            before = await self.scrape()
            await asyncio.sleep(pause)
            after = await self.scrape()
            assert total(after, PASSES, lambda labels: labels["controller"] == "machineset-controller")
            assert total(after, "controller_runtime_active_workers") == 0
            return total(before, PASSES) == total(after, PASSES) and after

        samples = await eventually(at_rest, patience=300)
        assert total(samples, REQUESTS)
        return total(samples, REQUESTS, lambda labels: labels["method"] != "GET")
