"""Stored records as the documents of `stopwise.spec.jobs`.

Results are passed on as they were stored, so one from an earlier version of the solver stays readable.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

from fastapi import Response
from pydantic_core import from_json, to_json

from stopwise.spec.jobs import Batch, BatchCounts, JobSummary, Status
from stopwise_service.api.bodies import JSON
from stopwise_service.jobs.run import Run
from stopwise_service.store.queries import Record

PROBLEM_JSON = "application/problem+json"
Document = dict[str, Any]


def respond(document: Any, status: int = 200, location: str | None = None) -> Response:
    return Response(to_json(document), status, {"Location": location} if location else None, JSON)


def job_summary(job: Record, run: Run | None) -> JobSummary:
    stored = {name: getattr(job, name) for name in JobSummary.model_fields}
    live = {"status": "running", "started_at": run.started_at} if run and job.finished_at is None else {}
    return JobSummary.model_validate(stored | live)


def job_document(job: Record, run: Run | None) -> Document:
    document = job_summary(job, run).model_dump() | _stored(job, "progress", "request", "result", "error")
    if run and run.progress and job.finished_at is None:
        document["progress"] = run.progress.model_dump()
    return document


def batch_summary(id: str, tally: Sequence[Record], runs: Sequence[Run], now: float) -> Batch:
    """The batch without its items."""
    counts = {each.status: each.rows for each in tally}
    left = counts.pop("queued", 0)
    running = min(len(runs), left)
    starts = [each.started_at for each in tally if each.started_at] + [run.started_at for run in runs]
    started_at = min(starts, default=None)
    finished_at = None if left else max(each.finished_at for each in tally)
    elapsed = (finished_at or now) - started_at if started_at else 0
    ended: Status = "cancelled" if "cancelled" in counts else "succeeded"
    return Batch.model_validate(
        {
            "id": id,
            "status": ("running" if starts else "queued") if left else ended,
            "created_at": tally[0].created_at,
            "started_at": started_at,
            "finished_at": finished_at,
            "counts": BatchCounts(queued=left - running, running=running, **counts),
            "rows_per_second": counts.get("succeeded", 0) / elapsed if elapsed > 0 else None,
        }
    )


def item_document(row: Record, running: Collection[str]) -> Document:
    origin = json.loads(row.origin)
    status = "running" if row.status == "queued" and row.id in running else row.status
    return {"id": origin["id"], "labels": origin["labels"], "status": status} | _stored(row, "result", "error")


def _stored(record: Record, *names: str) -> Document:
    return {name: (text := getattr(record, name)) and from_json(text) for name in names}
