"""`stopwise price --url`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from stopwise.books import BookOptions
from stopwise.spec import CalibrationResult, ChainResult, PortfolioResult, Progress, Result, invalid
from stopwise.spec.jobs import FINISHED, BatchCounts
from stopwise_client import BatchHandle, Client, JobHandle, PortfolioHandle, Rejected, StopwiseError, Unauthorized
from stopwise_service.cli.book_output import OnItems, uninterrupted

ROWS_AT_ONCE = 1000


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

    def price_portfolio(self, request: Any, on_progress: Callable[[Progress], None] | None) -> PortfolioResult:
        job = self._client.submit_portfolio(request)
        with _cancelled_on_interrupt(job):
            return job.result(on_progress=on_progress)

    def price_book(self, book: Any, options: BookOptions, on_items: OnItems) -> None:
        batch, passed = self._client.submit_book(book, **options.model_dump()), 0

        def pass_on(counts: BatchCounts) -> None:
            """The rows that have ended, up to the first that has not."""
            nonlocal passed
            while passed < counts.finished:
                page = batch.status(passed, min(counts.finished - passed, ROWS_AT_ONCE)).items
                ended = list(takewhile(lambda item: item.status in FINISHED, page))
                with uninterrupted():
                    on_items(ended, counts.total)
                    passed += len(ended)
                if len(ended) < len(page):
                    return

        try:
            with _cancelled_on_interrupt(batch):
                batch.wait(on_progress=pass_on)
        except KeyboardInterrupt:
            counts = batch.status(limit=0).counts
            left = counts.succeeded + counts.failed - passed
            while left > 0 and (page := batch.status(passed, ROWS_AT_ONCE).items):
                on_items(kept := [item for item in page if item.status != "cancelled"], counts.total)
                passed, left = passed + len(page), left - len(kept)
            raise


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
def _cancelled_on_interrupt(handle: JobHandle[Any] | PortfolioHandle[Any] | BatchHandle[Any]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        handle.cancel()
        raise
