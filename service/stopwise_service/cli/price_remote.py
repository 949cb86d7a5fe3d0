"""`stopwise price --url`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stopwise.books import BookOptions
from stopwise.spec import CalibrationResult, ChainResult, Progress, Result, invalid
from stopwise.spec.jobs import BatchCounts, BatchItem
from stopwise_client import BatchHandle, Client, JobHandle, Rejected, StopwiseError, Unauthorized


class RemotePricer:
    def __init__(self, client: Client) -> None:
        self._client = client

    def price(self, request: Any, on_progress: Callable[[Progress], None] | None) -> Result:
        job = self._client.submit(request)
        with _cancelled_on_interrupt(job):
            return job.result(on_progress=on_progress)

    def calibrate(self, request: Any) -> CalibrationResult:
        return self._client.calibrate(request)

    def price_chain(self, request: Any) -> ChainResult:
        return self._client.price_chain(request)

    def price_book(
        self, book: Any, options: BookOptions, on_rows: Callable[[int, int], None] | None
    ) -> list[BatchItem]:
        def report(counts: BatchCounts) -> None:
            if on_rows:
                on_rows(counts.finished, counts.total)

        batch = self._client.submit_book(book, **options.model_dump())
        with _cancelled_on_interrupt(batch):
            return batch.result(on_progress=report if on_rows else None).items


@contextmanager
def remote_pricer(url: str) -> Iterator[RemotePricer]:
    """Raises `InvalidRequest` for the user's faults, and `ConnectionError` for all others."""
    try:
        client = Client(url)
    except ValueError as error:
        raise invalid("", str(error)) from None
    try:
        with client:
            yield RemotePricer(client)
    except Rejected:
        raise
    except Unauthorized as error:
        raise ConnectionError(f"{error} (the key is read from STOPWISE_API_KEY)") from error
    except StopwiseError as error:
        raise ConnectionError(f"{error} (id {error.id})" if error.id else str(error)) from error


@contextmanager
def _cancelled_on_interrupt(handle: JobHandle[Any] | BatchHandle[Any]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        handle.cancel()
        raise
