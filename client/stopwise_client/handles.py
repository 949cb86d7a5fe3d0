"""Work that the server has accepted: wait for it, watch it, cancel it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, Literal, TypeVar
from urllib.parse import quote

from stopwise.spec import PortfolioResult, Progress, Result
from stopwise.spec.frames import RowIndex
from stopwise.spec.jobs import Batch, BatchCounts, Job, Problem
from stopwise_client.connection import LONGEST_POLL, Connection, Deadline, read
from stopwise_client.errors import StopwiseError, WaitTimeout, api_error
from stopwise_client.modes import Mode, operation

PROGRESS_POLL = 0.25
"""Seconds between reports, when the caller asks for them."""
State = TypeVar("State", Job, Batch)


class _Handle(Generic[Mode]):
    _route: ClassVar[str]

    def __init__(self, connection: Connection[Mode], id: str) -> None:
        self.id = id
        self._connection: Connection[Mode] = connection
        self._mode: Mode = connection.mode
        self._path = f"{self._route}/{quote(id, safe='').replace('.', '%2E')}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @operation
    async def cancel(self) -> None:
        """Stops the work. What has already ended stays as it is."""
        await self._connection.call("POST", f"{self._path}/cancel")

    @operation
    async def delete(self) -> None:
        """Cancels the work, and has the server forget it."""
        await self._connection.call("DELETE", self._path)

    async def _end(
        self, kind: type[State], deadline: Deadline, report: Callable[[State], None] | None, **params: Any
    ) -> State:
        wait = PROGRESS_POLL if report else LONGEST_POLL
        while True:
            state = read(
                kind, await self._connection.call("GET", self._path, wait=wait, deadline=deadline, params=params)
            )
            if report:
                report(state)
            if state.finished:
                return state
            if not deadline.left:
                raise WaitTimeout(f"{kind.__name__} {self.id} is still {state.status} after {deadline.seconds:g} s")

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except StopwiseError as error:
            error.id = self.id
            raise


class _OneJob(_Handle[Mode]):
    _route = "/v1/jobs"

    @operation
    async def status(self) -> Job:
        """The job as it stands, with its latest `progress`."""
        return read(Job, await self._connection.call("GET", self._path))

    async def _result(self, deadline: Deadline, on_progress: Callable[[Progress], None] | None) -> Any:
        """Of the type that the job's kind gives."""
        last: Progress | None = None

        def report(job: Job) -> None:
            nonlocal last
            if on_progress and job.progress and job.progress != last:
                on_progress(last := job.progress)

        with self._naming_errors():
            job = await self._end(Job, deadline, report if on_progress else None)
            if job.result is None:
                raise api_error(
                    job.error or Problem(title="Conflict", status=409, detail=f"Job {job.id} was cancelled")
                )
            return job.result


class JobHandle(_OneJob[Mode]):
    """One request at the server."""

    @operation
    async def result(
        self, timeout: float | None = None, on_progress: Callable[[Progress], None] | None = None
    ) -> Result:
        """Waits for the result. `on_progress` gets each new report, with the interval so far."""
        return await self._result(Deadline(timeout), on_progress)


class PortfolioHandle(_OneJob[Mode]):
    """A portfolio at the server."""

    def __init__(self, connection: Connection[Mode], id: str, index: RowIndex | None = None) -> None:
        super().__init__(connection, id)
        self._index = index or RowIndex()

    @operation
    async def result(
        self, timeout: float | None = None, on_progress: Callable[[Progress], None] | None = None
    ) -> PortfolioResult:
        """Waits for the result. `on_progress` gets each new report, with the trades `done` and their `total`."""
        return (await self._result(Deadline(timeout), on_progress)).indexed(self._index)

    @operation
    async def csv(self, table: str = "trades", decimal: Literal["point", "comma"] = "point") -> str:
        """One table of the result, for a spreadsheet. The portfolio must have ended."""
        path = f"{self._path}/tables/{quote(table, safe='').replace('.', '%2E')}"
        return (await self._connection.call("GET", path, params={"decimal": decimal})).text


class BatchHandle(_Handle[Mode]):
    """A book at the server."""

    _route = "/v1/batches"

    def __init__(self, connection: Connection[Mode], id: str, index: RowIndex | None = None) -> None:
        super().__init__(connection, id)
        self._index = index or RowIndex()

    @operation
    async def status(self, offset: int = 0, limit: int | None = None) -> Batch:
        """The batch as it stands, with all its rows, or with `limit` of them after the first `offset`."""
        params = {"offset": offset} | ({} if limit is None else {"limit": limit})
        batch = read(Batch, await self._connection.call("GET", self._path, params=params))
        return batch.of_trades(self._index) if len(batch.items) == batch.counts.total else batch

    @operation
    async def result(
        self, timeout: float | None = None, on_progress: Callable[[BatchCounts], None] | None = None
    ) -> Batch:
        """Waits until every row has ended. A row that failed raises nothing: it holds its `error`."""
        return await self._result(Deadline(timeout), on_progress)

    @operation
    async def wait(
        self, timeout: float | None = None, on_progress: Callable[[BatchCounts], None] | None = None
    ) -> Batch:
        """Waits until every row has ended, and returns the counts. Read a large book afterwards in pages, or as CSV."""
        return await self._wait(Deadline(timeout), on_progress)

    @operation
    async def csv(self, decimal: Literal["point", "comma"] = "point") -> str:
        """The rows as they stand, for a spreadsheet."""
        params = {"format": "csv", "decimal": decimal}
        return (await self._connection.call("GET", self._path, params=params)).text

    async def _result(self, deadline: Deadline, on_progress: Callable[[BatchCounts], None] | None) -> Batch:
        await self._wait(deadline, on_progress)
        with self._naming_errors():
            return read(Batch, await self._connection.call("GET", self._path)).of_trades(self._index)

    async def _wait(self, deadline: Deadline, on_progress: Callable[[BatchCounts], None] | None) -> Batch:
        report = (lambda batch: on_progress(batch.counts)) if on_progress else None
        with self._naming_errors():
            return await self._end(Batch, deadline, report, limit=0)
