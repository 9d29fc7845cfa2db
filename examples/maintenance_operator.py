"""Takes Nodes through maintenance as a YAML file directs. `maintenance.yaml` beside this program is a sample."""

import argparse
import asyncio
import sys
from contextlib import suppress
from datetime import timedelta
from typing import Any

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from reconcilekit import Manager, Operator, duration_flag, get_logger
from reconcilekit.client import Connection
from reconcilekit.controllers.maintenance import ConfigError, ConfigFile, NodeReconciler, Registry

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--config", metavar="FILE", default="./config/maintenance.yaml", help="default: %(default)s"
)
parser.add_argument(
    "--check", action="store_true", help="list the file's problems and exit; needs no cluster"
)
parser.add_argument(
    "--slack-api-url", metavar="URL", default="https://slack.com/api/", help="for slackThread"
)
parser.add_argument(
    "--metrics-timeout",
    type=duration_flag,
    default="65s",
    metavar="DURATION",
    help="how long a stop waits for a last scrape (default: %(default)s)",
)
aliases = parser.add_argument_group("the spellings of SAP's controller")
aliases.add_argument("--enable-leader-election", dest="leader_elect", action="store_true")
aliases.add_argument("--metrics-addr", dest="metrics_bind_address", metavar="HOST:PORT")
aliases.add_argument("--health-addr", dest="health_probe_bind_address", metavar="HOST:PORT")
# The same Lease as SAP's controller, so that the two never work at once.
parser.set_defaults(
    leader_election_id="maintenance-controller-leader-election.cloud.sap",
    leader_elect_retry_period=timedelta(seconds=5),
)


class LastScrape(Collector):
    """Delays a stop until Prometheus has seen the final counts: the operator may be draining its own Node."""

    def __init__(self, timeout: timedelta) -> None:
        self._timeout, self._scraped = timeout, asyncio.Event()

    def collect(self) -> list[Metric]:
        self._scraped.set()
        return []

    async def run(self) -> None:
        try:
            await asyncio.Future()
        finally:
            self._scraped.clear()
            get_logger().info("waiting for a last scrape")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._scraped.wait(), self._timeout.total_seconds())


def config_file(flags: argparse.Namespace) -> ConfigFile:
    return ConfigFile(flags.config, Registry.default(slack_api_url=flags.slack_api_url))


def new_manager(connection: Connection, *, flags: argparse.Namespace, **options: Any) -> Manager:
    """A stop must outlast the wait for the last scrape."""
    grace = flags.metrics_timeout + timedelta(seconds=30)
    return Manager(connection, flags=flags, shutdown_grace_period=grace, **options)


def check(flags: argparse.Namespace) -> None:
    """Ends the program if the file is invalid, or is only to be checked, before anything is connected."""
    try:
        config = config_file(flags).load()
    except ConfigError as error:
        print(error)
        sys.exit(1)
    if flags.check:
        print(*config.warnings, f"ok: {flags.config} is valid", sep="\n")
        sys.exit(0)


def setup(manager: Manager) -> None:
    NodeReconciler(manager.client, config_file(manager.flags)).setup_with_manager(manager)
    if manager.metrics_address:
        last_scrape = LastScrape(manager.flags.metrics_timeout)
        manager.registry.register(last_scrape)
        manager.add(last_scrape)


operator = Operator(setup, name="maintenance-controller", parser=parser, manager_factory=new_manager)

if __name__ == "__main__":
    check(operator.parse_flags(sys.argv[1:]))
    operator.run()
