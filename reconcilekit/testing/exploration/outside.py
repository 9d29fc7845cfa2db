"""What an operator talks to beside its own cluster: a fake cloud, or a second cluster. Each run gets a fresh one."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from enum import Enum
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Generic, NoReturn, TypeVar, cast

from reconcilekit.client import Client
from reconcilekit.client.transport import Transport
from reconcilekit.model import Model
from reconcilekit.testing.crds import CRDSource
from reconcilekit.testing.exploration.injector import Injector
from reconcilekit.testing.exploration.state import ClusterState

T = TypeVar("T")
Part = TypeVar("Part")

_NOT_FAKES = {*sys.stdlib_module_names, "reconcilekit"}


def _connection_error(method: str) -> Exception:
    return ConnectionError(f"an injected failure of {method}")


class OutsideSystem(Generic[T]):
    """A fake whose methods, async or not, are fault points, and whose state is compared between runs.

    Args:
        factory: Makes the fake, once for each run. It outlives the operator's crashes.
        state: What of the fake must end alike in all runs, as dicts, lists, sets, dataclasses or attrs classes.
        reads: The methods that change nothing, as patterns such as `"describe_*"`. They can only fail.
        local: The methods that make no request in the real client, as patterns. No fault touches them.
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
        local: Sequence[str] = (),
        error: Callable[[str], Exception] = _connection_error,
        name: str = "cloud",
    ) -> None:
        for option, patterns in (("reads", reads), ("local", local)):
            if isinstance(patterns, str):
                raise TypeError(f"{option} takes a list: write {option}=[{patterns!r}]")
        self.name, self._local = name, local
        self._factory, self._state, self._reads, self._error = factory, state, reads, error
        self._current: tuple[T, Injector, asyncio.AbstractEventLoop] | None = None

    @property
    def fake(self) -> T:
        """This run's fake itself, for the scenario and the invariants. No fault touches it."""
        return _during_a_run(self._current, self.name)[0]

    @property
    def client(self) -> T:
        """This run's fake as the operator must reach it. Read this in `setup`."""
        return self.wrap(self.fake)

    def wrap(self, part: Part, /) -> Part:
        """As `client`, for a function or another object that acts on the fake, such as one that it returns."""
        _, injector, loop = _during_a_run(self._current, self.name)

        def faulty(method: str, function: Callable[..., Any]) -> Callable[..., Any]:
            if _matches(method, self._local):
                return function

            what = f"{self.name}.{method}()"
            error = partial(self._error, method)

            async def call(*args: Any, **kwargs: Any) -> Any:
                async def commit() -> Any:
                    injector.timeline.note("operator", what)
                    return await function(*args, **kwargs)

                await asyncio.sleep(0)
                if injector.is_down:
                    raise ConnectionError("the operator has crashed")
                if trouble := injector.begin_call(self.name, method, can_wait=True):
                    if trouble == "hang":
                        await injector.hang()
                    raise error()
                if self._is_read(injector, method):
                    return await function(*args, **kwargs)
                return await injector.write(what, commit, fail=partial(_raise, error), lose=error)

            def write_at_once(work: Callable[[], Any]) -> Any:
                if "fail" in (faults := injector.begin_write(what)):
                    raise error()
                injector.timeline.note("operator", what)
                try:
                    result = work()
                finally:
                    injector.on_write()
                injector.end_write(what, faults, error)
                return result

            def call_on_the_loop(*args: Any, **kwargs: Any) -> Any:
                if not injector.is_down:
                    if injector.begin_call(self.name, method, can_wait=False):
                        raise error()
                    work = partial(function, *args, **kwargs)
                    result = work() if self._is_read(injector, method) else write_at_once(work)
                    if not injector.is_down:
                        return result
                # Blocking code cannot be left waiting for ever, and this gets past its `except Exception`.
                raise asyncio.CancelledError("the operator has crashed")

            if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inspect.unwrap(function)):
                return call
            return lambda *args, **kwargs: _on_the_loop(loop, partial(call_on_the_loop, *args, **kwargs))

        if inspect.isroutine(part):
            return cast(Part, faulty(part.__name__, part))
        return part if type(part) is _Proxy else cast(Part, _Proxy(part, faulty))

    def _begin(self, injector: Injector) -> None:
        self._current = self._factory(), injector, asyncio.get_running_loop()

    def _is_read(self, injector: Injector, method: str) -> bool:
        """If it is one, this is its fault point."""
        if not _matches(method, self._reads):
            return False
        if injector.reach("read", "fail"):
            injector.timeline.note("FAULT", f"{self.name}.{method}() fails")
            raise self._error(method)
        injector.timeline.note("read", f"{self.name}.{method}()")
        return True


def _raise(error: Callable[[], Exception]) -> NoReturn:
    raise error()


def _matches(method: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(method, pattern) for pattern in patterns)


def _on_the_loop(loop: asyncio.AbstractEventLoop, call: Callable[[], T]) -> T:
    """Make a call from any thread. Faults are counted, and invariants checked, in the loop's alone."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    if asyncio._get_running_loop() is loop:
        return call()
    loop.call_soon_threadsafe(work)
    return outcome.result()


class _Proxy:
    """Stands for a fake, and for each service that the fake holds in an attribute."""

    def __init__(
        self, target: object, faulty: Callable[[str, Callable[..., Any]], Callable[..., Any]]
    ) -> None:
        vars(self).update(_proxied=target, _faulty=faulty)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._proxied)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._proxied, name)
        if callable(member) and not isinstance(member, type):
            return self._faulty(name, member)
        return _Proxy(member, self._faulty) if _is_service(member) else member

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._proxied, name, value)


def _is_service(value: object) -> bool:
    own = (cls for cls in type(value).__mro__ if cls.__module__.partition(".")[0] not in _NOT_FAKES)
    has_methods = any(
        inspect.isfunction(each) and name[0] != "_" for cls in own for name, each in vars(cls).items()
    )
    return has_methods and not isinstance(value, Collection | Enum | Model)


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
