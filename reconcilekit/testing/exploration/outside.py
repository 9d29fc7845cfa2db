"""What an operator talks to beside its own cluster: a fake cloud, or a second cluster. Each run gets a fresh one."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any, Generic, NoReturn, TypeVar, cast

from reconcilekit.client import Client
from reconcilekit.client.transport import Transport
from reconcilekit.testing.control_plane.crds import CRDSource
from reconcilekit.testing.exploration.injector import Injector
from reconcilekit.testing.exploration.state import ClusterState

T = TypeVar("T")
Part = TypeVar("Part")


def _connection_error(method: str) -> Exception:
    return ConnectionError(f"an injected failure of {method}")


class OutsideSystem(Generic[T]):
    """A fake whose async methods are fault points, and whose state is compared between runs.

    Args:
        factory: Makes the fake, once for each run. It outlives the operator's crashes.
        state: What of the fake must end alike in all runs, as dicts, lists, sets, dataclasses or attrs classes.
        reads: The methods that change nothing, as patterns such as `"describe_*"`. They can only fail.
        error: Makes the exception of a failed call or a lost reply, given the method's name.
        name: What reports call it.
    """

    def __init__(
        self,
        factory: Callable[[], T],
        /,
        *,
        state: Callable[[T], object],
        reads: Sequence[str] = (),
        error: Callable[[str], Exception] = _connection_error,
        name: str = "cloud",
    ) -> None:
        if isinstance(reads, str):
            raise TypeError(f"reads takes a list: write reads=[{reads!r}]")
        self.name = name
        self._factory, self._state, self._reads, self._error = factory, state, reads, error
        self._current: tuple[T, Injector] | None = None

    @property
    def fake(self) -> T:
        """This run's fake itself, for the scenario and the invariants. No fault touches it."""
        return _during_a_run(self._current, self.name)[0]

    @property
    def client(self) -> T:
        """This run's fake as the operator must reach it. Read this in `setup`."""
        return self.wrap(self.fake)

    def wrap(self, part: Part, /) -> Part:
        """As `client`, for another object that acts on the fake, such as one service of a cloud."""
        return cast(
            Part, _Proxy(part, functools.partial(self._call, _during_a_run(self._current, self.name)[1]))
        )

    def _begin(self, injector: Injector) -> None:
        self._current = self._factory(), injector

    async def _call(self, injector: Injector, method: str, call: Callable[[], Awaitable[Any]]) -> Any:
        await asyncio.sleep(0)
        if injector.is_down:
            raise ConnectionError("the operator has crashed")
        what = f"{self.name}.{method}()"

        def fail() -> NoReturn:
            raise self._error(method)

        async def commit() -> Any:
            injector.timeline.note("operator", what)
            return await call()

        if not any(fnmatchcase(method, pattern) for pattern in self._reads):
            return await injector.write(what, commit, fail=fail, lose=lambda: self._error(method))
        if injector.reach("read", "fail"):
            injector.timeline.note("FAULT", f"{what} fails")
            fail()
        injector.timeline.note("read", what)
        return await call()


class _Proxy:
    def __init__(self, target: object, through: Callable[[str, Callable[[], Any]], Awaitable[Any]]) -> None:
        self.__target, self.__through = target, through

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.__target, name)
        if not inspect.iscoroutinefunction(member):
            return member

        async def method(*args: Any, **kwargs: Any) -> Any:
            return await self.__through(name, lambda: member(*args, **kwargs))

        return method


class OutsideCluster:
    """A second in-memory cluster, such as a workload cluster. Its writes and watches are fault points too."""

    def __init__(
        self, name: str, /, *, kinds: Sequence[CRDSource] = (), garbage_collection: bool = True
    ) -> None:
        self.name = name
        self._kinds, self._garbage_collection = kinds, garbage_collection
        self._current: tuple[Transport, Client, ClusterState] | None = None

    @property
    def transport(self) -> Transport:
        """The operator's way to this run's cluster."""
        return _during_a_run(self._current, self.name)[0]

    @property
    def client(self) -> Client:
        """The scenario's client. No fault touches it."""
        return _during_a_run(self._current, self.name)[1]

    @property
    def state(self) -> ClusterState:
        """Its objects, for invariants."""
        return _during_a_run(self._current, self.name)[2]


def _during_a_run(current: T | None, name: str) -> T:
    if current is None:
        raise RuntimeError(
            f"{name} exists only during a run; use it in `setup`, and list it in `outside=[...]`"
        )
    return current
