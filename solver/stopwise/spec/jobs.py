"""Jobs and batches, as the service sends them."""

from datetime import datetime
from itertools import accumulate
from typing import Any, Literal, Self

from pydantic import Field

from stopwise.spec.book_totals import SHIFTS
from stopwise.spec.books import book_columns
from stopwise.spec.calibration import CalibrationResult
from stopwise.spec.chains import ChainResult
from stopwise.spec.display import book_html, book_text
from stopwise.spec.frames import RowIndex, Tabular
from stopwise.spec.portfolio_results import PortfolioResult
from stopwise.spec.problems import Problem as Problem
from stopwise.spec.result import Estimate, Progress, Result
from stopwise.spec.theory import Report

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
FINISHED: frozenset[Status] = frozenset({"succeeded", "failed", "cancelled"})


class _Tracked(Report):
    id: str = Field(description="Chosen by the service.")
    status: Status = Field(description="`succeeded`, `failed` and `cancelled` are final.")
    created_at: datetime = Field(description="When it was accepted, in UTC.")
    started_at: datetime | None = Field(default=None, description="When work began, in UTC.")
    finished_at: datetime | None = Field(default=None, description="When it reached a final status, in UTC.")

    @property
    def finished(self) -> bool:
        return self.status in FINISHED


class JobSummary(_Tracked):
    """A job without its request and result."""


class Job(JobSummary):
    """One request on its way through the service."""

    progress: Progress | None = Field(default=None, description="The latest report from the solver.")
    request: dict[str, Any] | None = Field(
        default=None, description="As sent, less the `values` of the caller's own paths. Null if over 1 MB."
    )
    result: Result | ChainResult | CalibrationResult | PortfolioResult | None = Field(
        default=None, description="Once it has succeeded."
    )
    error: Problem | None = Field(default=None, description="Once it has failed.")


class JobPage(Report):
    """Some of the caller's jobs, newest first."""

    items: list[JobSummary]
    next_cursor: str | None = Field(description="Send it as `cursor` for the next page. Null on the last.")


class BatchItem(Report):
    """One row of a batch."""

    id: str = Field(description="The row's own id.")
    labels: dict[str, str | float] = Field(default={}, description="The book's own columns, and a ladder's shifts.")
    quantity: float | None = Field(default=None, description="Held; below 0 if short. `result` is for one.")
    status: Status
    result: Result | None = Field(default=None, description="Once it has succeeded.")
    error: Problem | None = Field(default=None, description="Once it has failed.")


class BookTotal(Report):
    """A book's positions added up, each being its `quantity` times its result."""

    labels: dict[str, float] = Field(description="The shifts of a ladder's rung, if any.")
    positions: int = Field(
        description="The trades that are in this total. On a ladder they are the same for every rung."
    )
    left_out: int = Field(description="The trades that are not, having no quantity, or no result on some rung.")
    value: float
    low: float = Field(description="If every row's interval holds its price, the true value is at least this.")
    high: float = Field(description="And at most this.")
    greeks: dict[str, Estimate] = Field(description="Those that every position has, named as in the CSV results.")


class BookResult(Tabular):
    """A book's trades, each with its `result` or its `error`."""

    items: list[BatchItem] = Field(default=[], description="In the order sent.")
    totals: list[BookTotal] = Field(
        default=[], description="If rows have a `quantity`, and `items` has them all: one, or one for each rung."
    )

    def columns(self) -> dict[str, list[Any]]:
        return book_columns(item.model_dump() for item in self.items)

    def of_trades(self, index: RowIndex) -> Self:
        """With the index of the book's frame. Each rung of a ladder has its trade's."""
        rungs = [[each for name in SHIFTS if isinstance(each := item.labels.get(name), float)] for item in self.items]
        first = next(filter(None, rungs), [])
        return self.indexed(index.at(count - 1 for count in accumulate(rung in ([], first) for rung in rungs)))

    def __repr__(self) -> str:
        return f"<BookResult of {len(self.items):,} rows>"

    def __str__(self) -> str:
        return book_text(self)

    def _repr_html_(self) -> str:
        return book_html(self)


class BatchCounts(Report):
    """How many rows have each status."""

    queued: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0

    @property
    def finished(self) -> int:
        return self.succeeded + self.failed + self.cancelled

    @property
    def total(self) -> int:
        return self.queued + self.running + self.finished


class Batch(BookResult, _Tracked):
    """Many trades. It has `succeeded` once every row has ended, even if some of them failed."""

    counts: BatchCounts
    rows_per_second: float | None = Field(
        default=None, description="Rows priced so far, over the time since the start."
    )

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts if count)
        return f"<Batch {self.id}: {counts}>"
