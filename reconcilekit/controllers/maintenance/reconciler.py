"""The I/O around a reconcile: the present configuration, the Node, one write, and the Events that follow it."""

from collections.abc import Sequence
from datetime import timedelta

from structlog.stdlib import BoundLogger

from reconcilekit import (
    Client,
    Clock,
    ConflictError,
    Controller,
    EventRecorder,
    Manager,
    Request,
    Result,
    get_logger,
)
from reconcilekit.api.core.v1 import Node
from reconcilekit.cache import CachingClient
from reconcilekit.controllers.maintenance.config import Config
from reconcilekit.controllers.maintenance.config_file import ConfigFile
from reconcilekit.controllers.maintenance.fleet import Fleet
from reconcilekit.controllers.maintenance.handlers import (
    DEFAULT_HANDLERS,
    EVENT_ACTION,
    NodeHandler,
    ReconcileParameters,
    handle_node,
)
from reconcilekit.controllers.maintenance.info import NodeInfoCache
from reconcilekit.controllers.maintenance.info_route import add_info_route
from reconcilekit.controllers.maintenance.metrics import Counters
from reconcilekit.controllers.maintenance.permissions import declare_permissions
from reconcilekit.controllers.maintenance.plugin import PluginError
from reconcilekit.controllers.maintenance.problems import ConfigError
from reconcilekit.controllers.maintenance.state import DATA_ANNOTATION, Data, State, data_of
from reconcilekit.controllers.maintenance.step import ROUTINE_ERRORS, NodeMemory, describe
from reconcilekit.controllers.maintenance.writes import NodeWriter
from reconcilekit.controllers.wiring import PackagedController

_INTERVAL_WITHOUT_A_CONFIG = timedelta(seconds=10)


class NodeReconciler(PackagedController):
    """Moves Nodes through the states of their profiles. It has one worker, since its limits span all Nodes.

    A `ConfigFile` is read again for each reconcile. `node_info_cache`, by default a new one, gets each result.
    `recorder` and `clock` are the Manager's by default. Outside a Manager, give it a client without a cache.
    """

    name = "maintenance"
    handlers: Sequence[NodeHandler] = DEFAULT_HANDLERS
    """The stages of a reconcile, for a subclass to extend."""

    def __init__(
        self,
        client: Client,
        config: Config | ConfigFile,
        *,
        recorder: EventRecorder | None = None,
        node_info_cache: NodeInfoCache | None = None,
        log: BoundLogger | None = None,
        clock: Clock | None = None,
        workers: int = 1,
    ) -> None:
        if workers != 1:
            raise ValueError("workers must be 1, since the limits on maintenance span all Nodes")
        super().__init__(client, workers=workers, recorder=recorder, clock=clock)
        self.config = config
        self.node_info_cache = node_info_cache or NodeInfoCache()
        self.log = log or get_logger(__name__)
        self._fleet = Fleet(self.client)
        self._writer = NodeWriter(self.client, self.client, self._fleet._in_doubt)
        self._counters = Counters()
        self._memories: dict[str, NodeMemory] = {}
        self._last_good: Config | None = None
        self._complaint = ""

    def _register(self, manager: Manager) -> Controller:
        if isinstance(self.client, CachingClient):
            self._fleet = Fleet(self.client, cache=manager.cache)
            self._writer = NodeWriter(self.client, self.api_reader, self._fleet._in_doubt)
        manager.registry.register(self._counters)
        add_info_route(manager, self.node_info_cache)
        declare_permissions(manager)
        return manager.controller(Node, name=self.name).complete(self, workers=1)

    async def reconcile(self, request: Request, /) -> Result:
        """One reconcile of one Node. A failure is logged and not raised, so that the next reconcile comes on time."""
        config, name = self._present_config(), request.key.name
        try:
            if config:
                await self._writer.catch_up()
            node = await self.client.find(Node, name)
            if node is None:
                self.node_info_cache.delete(name)
                self._memories.pop(name, None)
                return Result()
            if config:
                await self._reconcile_node(node, config)
        except ConflictError as error:
            # If it was the Node that changed, that change's event brings the next reconcile at once.
            self.log.info("the reconcile will be redone", reason=describe(error))
        except Exception as error:
            traceback = None if isinstance(error, ROUTINE_ERRORS) else error
            self.log.error("the reconcile failed", error=describe(error), exc_info=traceback)
        good = self._last_good
        return Result(requeue_after=good.requeue_interval if good else _INTERVAL_WITHOUT_A_CONFIG)

    def _present_config(self) -> Config | None:
        try:
            config = self.config.load() if isinstance(self.config, ConfigFile) else self.config
        except ConfigError as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                problems = [str(problem) for problem in error.problems]
                self.log.error("no Node is touched until the configuration is valid again", problems=problems)
            return None
        if config is not self._last_good or self._complaint:
            self.log.info("loaded the configuration", profiles=list(config.profiles))
            for warning in config.warnings:
                self.log.warning("the configuration is doubtful", path=warning.path, problem=warning.message)
        self._last_good, self._complaint = config, ""
        return config

    async def _reconcile_node(self, node: Node, config: Config) -> None:
        meta, data = node.metadata, _readable_data(node)
        memory = self._memories.get(meta.name)
        if memory is None or memory.uid != meta.uid:
            memory = self._memories[meta.name] = NodeMemory(meta.uid)
        params = ReconcileParameters(
            node=node,
            config=config,
            client=self.client,
            api_reader=self.api_reader,
            fleet=self._fleet,
            recorder=self.recorder,
            log=self.log,
            clock=self.clock,
            node_info_cache=self.node_info_cache,
            _memory=memory,
            _counters=self._counters,
        )
        before, finalizers = {name: one.current for name, one in data.profiles.items()}, list(meta.finalizers)
        await handle_node(params, data, self.handlers)
        meta.annotations[DATA_ANNOTATION] = data.dump()

        def announce(stored: Node) -> None:
            for name, entry in data.profiles.items():
                if entry.current != before.get(name, State.OPERATIONAL):
                    self.log.info("changed state", node=meta.name, profile=name, state=str(entry.current))
                    note = f"The Node is now {entry.current} in profile {name}"
                    params.recorder.normal(stored, "ChangedMaintenanceState", note, action=EVENT_ACTION)

        await self._writer.write(node, lock=meta.finalizers != finalizers, on_stored=announce)
        if not self.client.dry_run:
            memory.unstored_sends.clear()


def _readable_data(node: Node) -> Data:
    try:
        return data_of(node)
    except ValueError as error:
        raise PluginError(
            f"the annotation {DATA_ANNOTATION} cannot be read ({error}); correct or remove it"
        ) from None
