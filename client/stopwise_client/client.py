"""The clients. All that they do is written once, in `BaseClient`."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any, Generic, Literal, Self, TypedDict, TypeVar, Unpack, cast
from uuid import uuid4

import httpx

from stopwise.spec import (
    Bounds,
    BoundsRequest,
    CalibrationRequest,
    CalibrationResult,
    ChainRequest,
    ChainResult,
    PortfolioRequest,
    PortfolioResult,
    Progress,
    Result,
    Solver,
)
from stopwise.spec.contracts import ContractSpec
from stopwise.spec.jobs import Batch, BatchCounts, Job, JobPage
from stopwise.spec.models import ModelSpec
from stopwise.spec.reading import listed_pairs
from stopwise.spec.request import ExposureSettings, GreekSettings
from stopwise.version import __version__
from stopwise_client.bodies import (
    Book,
    RequestLike,
    book_body,
    calibration_body,
    chain_body,
    json_body,
    portfolio_body,
    request_body,
)
from stopwise_client.connection import LONGEST_POLL, Connection, Deadline, read
from stopwise_client.handles import PROGRESS_POLL, BatchHandle, JobHandle, PortfolioHandle
from stopwise_client.modes import Asynchronous, Blocking, Mode, operation

DEFAULT_URL = "http://127.0.0.1:8000"
_Solved = TypeVar("_Solved", Result, ChainResult, CalibrationResult, PortfolioResult)


class RequestParts(TypedDict, total=False):
    """The fields of a request as keywords. Each replaces that whole field of a request given with it."""

    model: ModelSpec | Mapping[str, Any]
    contract: ContractSpec | Mapping[str, Any]
    solver: Solver | Mapping[str, Any]
    outputs: list[str]
    greeks: GreekSettings | Mapping[str, Any]
    exposure: ExposureSettings | Mapping[str, Any]
    valuation_date: date | str
    day_count: str


class BookOptions(TypedDict, total=False):
    """Ladders, and what a file leaves open about how to read it."""

    spot_shifts: Iterable[float]
    volatility_shifts: Iterable[float]
    decimal: Literal["point", "comma"]
    date_order: Literal["dmy", "mdy", "ymd"]
    encoding: str
    sheet: str
    columns: Mapping[str, str]
    units: Mapping[str, str]


class BaseClient(ABC, Generic[Mode]):
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        retries: int = 4,
        network_timeout: float = 60.0,
        **http: Any,
    ) -> None:
        """`url` and `api_key` default to `STOPWISE_URL` and `STOPWISE_API_KEY`.

        `network_timeout` is how many seconds of silence count as a lost call, beyond the wait that the server was
        asked for. Other keywords, such as `verify` or `transport`, go to httpx.
        """
        url = url or os.environ.get("STOPWISE_URL") or DEFAULT_URL
        if not re.match(r"https?://[^/]", url, re.IGNORECASE):
            raise ValueError(f"The URL needs http:// or https:// and a host, as in {DEFAULT_URL}; got {url!r}")
        if "timeout" in http:
            raise TypeError("Give `timeout` to the call that waits, or `network_timeout` to the client")
        headers = httpx.Headers({"User-Agent": f"stopwise-client/{__version__}"})
        headers.update(http.pop("headers", None))
        if api_key := (api_key or os.environ.get("STOPWISE_API_KEY", "")).strip():
            if not (api_key.isascii() and api_key.isprintable()):  # httpx's own error would quote the key
                raise ValueError("The API key holds characters that a header cannot carry")
            headers["Authorization"] = f"Bearer {api_key}"
        self._mode: Mode = self._open(base_url=url, headers=headers, **http)
        self._connection: Connection[Mode] = Connection(self._mode, retries, network_timeout)

    @abstractmethod
    def _open(self, **http: Any) -> Mode: ...

    @operation
    async def price(
        self,
        request: RequestLike | None = None,
        *,
        timeout: float | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        idempotency_key: str | None = None,
        **parts: Unpack[RequestParts],
    ) -> Result:
        """Prices a `Request`, a dict, or the parts given as keywords, and waits for the result."""
        body = request_body(request, parts)
        return await self._solve("/v1/price", Result, body, idempotency_key, timeout, on_progress)

    @operation
    async def price_chain(
        self,
        request: ChainRequest | Mapping[str, Any] | None = None,
        /,
        *,
        timeout: float | None = None,
        idempotency_key: str | None = None,
        **parts: Any,
    ) -> ChainResult:
        """Prices a `ChainRequest`, a dict, or its fields as keywords. `options` may be a frame or a file."""
        body, index = chain_body(request, parts)
        return (await self._solve("/v1/option-chains", ChainResult, body, idempotency_key, timeout)).indexed(index)

    @operation
    async def calibrate(
        self,
        request: CalibrationRequest | Mapping[str, Any] | None = None,
        /,
        *,
        timeout: float | None = None,
        idempotency_key: str | None = None,
        **parts: Any,
    ) -> CalibrationResult:
        """Calibrates a `CalibrationRequest`, a dict, or its fields as keywords. Pass on the result's `model`."""
        body = calibration_body(request, parts)
        return await self._solve("/v1/calibrations", CalibrationResult, body, idempotency_key, timeout)

    @operation
    async def price_portfolio(
        self,
        request: PortfolioRequest | Mapping[str, Any] | None = None,
        /,
        *,
        timeout: float | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        idempotency_key: str | None = None,
        **parts: Any,
    ) -> PortfolioResult:
        """Values a `PortfolioRequest`, a dict, or its fields as keywords. `trades` and `scenarios` may be tables."""
        body, index = portfolio_body(request, parts)
        result = await self._solve("/v1/portfolios", PortfolioResult, body, idempotency_key, timeout, on_progress)
        return result.indexed(index)

    @operation
    async def submit_portfolio(
        self,
        request: PortfolioRequest | Mapping[str, Any] | None = None,
        /,
        *,
        idempotency_key: str | None = None,
        **parts: Any,
    ) -> PortfolioHandle[Mode]:
        """Queues what `price_portfolio` takes, and returns at once."""
        body, index = portfolio_body(request, parts)
        response = await self._queue("/v1/portfolios", body, idempotency_key)
        accepted = response.status_code == httpx.codes.ACCEPTED
        id = read(Job, response).id if accepted else read(PortfolioResult, response).job_id
        return PortfolioHandle(self._connection, str(id), index)

    @operation
    async def submit(
        self, request: RequestLike | None = None, *, idempotency_key: str | None = None, **parts: Unpack[RequestParts]
    ) -> JobHandle[Mode]:
        """Queues what `price` takes, and returns at once."""
        return self.job(read(Job, await self._queue("/v1/jobs", request_body(request, parts), idempotency_key)).id)

    @operation
    async def price_book(
        self,
        book: Book,
        *,
        timeout: float | None = None,
        on_progress: Callable[[BatchCounts], None] | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[BookOptions],
    ) -> Batch:
        """Prices a frame, a file, CSV bytes, a list of requests or a dict of them by id, and waits for every row."""
        deadline = Deadline(timeout)
        handle = await self._queue_book(book, options, idempotency_key, deadline)
        return await handle._result(deadline, on_progress)

    @operation
    async def submit_book(
        self, book: Book, *, idempotency_key: str | None = None, **options: Unpack[BookOptions]
    ) -> BatchHandle[Mode]:
        """Queues what `price_book` takes, and returns at once."""
        return await self._queue_book(book, options, idempotency_key, Deadline(None))

    @operation
    async def bounds(self, request: BoundsRequest | Mapping[str, Any] | None = None, /, **fields: float) -> Bounds:
        """Egloff's bounds for a `BoundsRequest`, a dict, or its fields as keywords."""
        return read(
            Bounds, await self._connection.call("POST", "/v1/bounds", **json_body(dict(request or {}) | fields))
        )

    @operation
    async def jobs(self, limit: int = 50, cursor: str | None = None) -> JobPage:
        """A page of this key's jobs, newest first."""
        params = {"limit": limit} | ({"cursor": cursor} if cursor else {})
        return read(JobPage, await self._connection.call("GET", "/v1/jobs", params=params))

    def job(self, id: str) -> JobHandle[Mode]:
        """The handle of a job submitted earlier, perhaps by another process."""
        return JobHandle(self._connection, id)

    def portfolio(self, id: str) -> PortfolioHandle[Mode]:
        """The handle of a portfolio submitted earlier, perhaps by another process."""
        return PortfolioHandle(self._connection, id)

    def batch(self, id: str) -> BatchHandle[Mode]:
        """The handle of a book submitted earlier, perhaps by another process."""
        return BatchHandle(self._connection, id)

    async def _solve(
        self,
        path: str,
        kind: type[_Solved],
        body: dict[str, Any],
        key: str | None,
        timeout: float | None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> _Solved:
        """Queues a job, and follows it if it outlasts the first wait."""
        deadline, wait = Deadline(timeout), PROGRESS_POLL if on_progress else LONGEST_POLL
        response = await self._queue(path, body, key, wait=wait, deadline=deadline)
        if response.status_code == httpx.codes.ACCEPTED:
            return cast(_Solved, await self.job(read(Job, response).id)._result(deadline, on_progress))
        return read(kind, response)

    async def _queue(self, path: str, body: dict[str, Any], key: str | None, **options: Any) -> httpx.Response:
        headers = body.get("headers", {}) | {"Idempotency-Key": key or uuid4().hex}
        return await self._connection.call("POST", path, **body | {"headers": headers}, **options)

    async def _queue_book(
        self, book: Book, options: Mapping[str, Any], key: str | None, deadline: Deadline
    ) -> BatchHandle[Mode]:
        # A query repeats a name for each entry of a list, and shifts may also share one.
        params = {name: listed_pairs(value) for name, value in options.items()}
        for name in ("spot_shifts", "volatility_shifts"):
            if not isinstance(shifts := options.get(name), str | None):
                params[name] = ",".join(map(str, shifts))
        params = {name: value for name, value in params.items() if value not in (None, "")}
        body, index = book_body(book, options.get("decimal"))
        response = await self._queue("/v1/batches", body, key, params=params | {"limit": 0}, deadline=deadline)
        return BatchHandle(self._connection, read(Batch, response).id, index)


class Client(BaseClient[Blocking]):
    """A Stopwise server, called with blocking methods. One client may be shared between threads."""

    def _open(self, **http: Any) -> Blocking:
        return Blocking(httpx.Client(**http))

    def close(self) -> None:
        self._mode.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(BaseClient[Asynchronous]):
    """`Client` for asyncio: the same arguments and methods, awaited."""

    def _open(self, **http: Any) -> Asynchronous:
        return Asynchronous(httpx.AsyncClient(**http))

    async def aclose(self) -> None:
        await self._mode.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
