"""Stored records as the documents of `stopwise.spec.jobs`.

Results are passed on as they were stored, so one from an earlier version of the solver stays readable.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import Response
from pydantic_core import from_json, to_json

from stopwise.spec import Progress
from stopwise.spec.jobs import Batch, BatchCounts, JobSummary, Status
from stopwise_service.api.bodies import JSON
from stopwise_service.problems import Refusal
from stopwise_service.store.queries import Record, Store
from stopwise_service.store.records import Fresh

PROBLEM_JSON = "application/problem+json"
Document = dict[str, Any]


def respond(document: Any) -> Response:
    return Response(to_json(document), media_type=JSON)


def job_summary(job: Record | Fresh) -> JobSummary:
    return JobSummary.model_validate({name: getattr(job, name) for name in JobSummary.model_fields})


def job_json(job: Record | Fresh, latest: Progress | None = None) -> bytes:
    """With no `result` if that is in parts."""
    return "".join([job_opening(job, latest), "null" if job.parts else job.result or "null", "}"]).encode()


def job_opening(job: Record | Fresh, latest: Progress | None = None) -> str:
    """A job's JSON up to its result. Stored texts go in unparsed: a large one would hold up the server for seconds."""
    texts = {name: getattr(job, name) or "null" for name in ("progress", "request", "error")}
    if latest and job.status == "running":
        texts["progress"] = latest.model_dump_json()
    stored = "".join(f',"{name}":{text}' for name, text in texts.items())
    return f'{job_summary(job).model_dump_json().removesuffix("}")}{stored},"result":'


def result_pieces(store: Store, job: Record | Fresh) -> Iterator[str]:
    """The text of a result, read a part at a time. It blocks."""
    for number in range(job.parts or 0):
        if (text := store.part(job.id, job.started_at, number)) is None:
            raise Refusal(404, "The job was deleted while its result was being read")
        yield text
    yield job.result or ""


def portfolio_document(store: Store, job: Record) -> Document:
    """The job's result as plain JSON. This call blocks, as does going through the `trades`, a part at a time."""
    if not job.parts:
        return dict(from_json(job.result))
    return dict(from_json('{"trades":[null' + job.result)) | {"trades": _Trades(store, job)}


@dataclass
class _Trades:
    store: Store
    job: Record

    def __iter__(self) -> Iterator[Document]:
        for number, text in enumerate(result_pieces(self.store, self.job)):
            opening, closing = '{"trades":[null' * bool(number), "]}" * (number < self.job.parts)
            yield from filter(None, from_json(opening + text + closing)["trades"])


def batch_summary(id: str, tally: Sequence[Record], now: float) -> Batch:
    """The batch without its items."""
    counts = BatchCounts(**{each.status: each.rows for each in tally})
    left = counts.queued + counts.running
    started_at = min((each.started_at for each in tally if each.started_at), default=None)
    finished_at = None if left else max(each.finished_at for each in tally)
    elapsed = (finished_at or now) - started_at if started_at else 0
    ended: Status = "cancelled" if counts.cancelled else "succeeded"
    return Batch.model_validate(
        {
            "id": id,
            "status": ("running" if started_at else "queued") if left else ended,
            "created_at": tally[0].created_at,
            "started_at": started_at,
            "finished_at": finished_at,
            "counts": counts,
            "rows_per_second": counts.succeeded / elapsed if elapsed > 0 else None,
        }
    )


def item_document(row: Record) -> Document:
    origin = from_json(row.origin)
    own = {"id": origin["id"], "labels": origin["labels"], "quantity": origin.get("quantity"), "status": row.status}
    return own | {name: (text := getattr(row, name)) and from_json(text) for name in ("result", "error")}
