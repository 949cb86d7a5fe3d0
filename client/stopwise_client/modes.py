"""One body of code for the blocking and the asynchronous client.

Every operation is written once, as a coroutine that only ever awaits its mode. `Blocking` does its work without
suspending, so there the coroutine runs to its end in a single step and needs no event loop.
"""

import time
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

import httpx

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self.http.send(request)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def deliver(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            work.send(None)
        except StopIteration as finished:
            return finished.value
        raise RuntimeError("A blocking call awaited something other than its mode")


class Asynchronous:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self.http = http

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self.http.send(request)

    async def sleep(self, seconds: float) -> None:
        from asyncio import sleep

        await sleep(seconds)

    def deliver(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        return work


Mode = TypeVar("Mode", bound=Blocking | Asynchronous, covariant=True)


class _HasMode(Protocol[Mode]):
    @property
    def _mode(self) -> Mode: ...


class operation(Generic[P, T]):
    """Makes a coroutine method return its value in the blocking mode, and an awaitable in the asynchronous one."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        @wraps(method)
        def call(owner: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return owner._mode.deliver(method(owner, *args, **kwargs))

        self._call = call

    @overload
    def __get__(self, owner: _HasMode[Blocking], kind: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, owner: _HasMode[Asynchronous], kind: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, owner: Any, kind: type) -> Any:
        return self._call.__get__(owner, kind)
