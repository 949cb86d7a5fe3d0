"""Jobs, batches and errors, as the service sends them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from stopwise.spec.calibration import CalibrationResult
from stopwise.spec.chains import ChainResult
from stopwise.spec.errors import FieldError
from stopwise.spec.result import Progress, Result
from stopwise.spec.theory import Report

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
FINISHED: frozenset[Status] = frozenset({"succeeded", "failed", "cancelled"})


class Problem(Report):
    """What went wrong, as an RFC 9457 problem document."""

    type: str = Field(default="about:blank", description="The status alone gives the kind of problem.")
    title: str = Field(description="The name of the status.")
    status: int = Field(description="The HTTP status; 422 means that the input is at fault.")
    detail: str = Field(description="The cause, in plain words.")
    errors: list[FieldError] = Field(default=[], description="For a 422: each field at fault.")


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
    result: Result | ChainResult | CalibrationResult | None = Field(default=None, description="Once it has succeeded.")
    error: Problem | None = Field(default=None, description="Once it has failed.")


class JobPage(Report):
    """Some of the caller's jobs, newest first."""

    items: list[JobSummary]
    next_cursor: str | None = Field(description="Send it as `cursor` for the next page. Null on the last.")


class BatchItem(Report):
    """One row of a batch."""

    id: str = Field(description="The row's own id.")
    labels: dict[str, str | float] = Field(default={}, description="The book's own columns, and a ladder's shifts.")
    status: Status
    result: Result | None = Field(default=None, description="Once it has succeeded.")
    error: Problem | None = Field(default=None, description="Once it has failed.")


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


class Batch(_Tracked):
    """Many trades. It has `succeeded` once every row has ended, even if some of them failed."""

    counts: BatchCounts
    rows_per_second: float | None = Field(
        default=None, description="Rows priced so far, over the time since the start."
    )
    items: list[BatchItem] = Field(default=[], description="In the order sent.")
