"""Books of trades."""

import asyncio
import logging
import re
import time
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json

from stopwise.books import BookOptions, read_csv, read_json, write_csv
from stopwise.spec.base import READING
from stopwise.spec.jobs import Batch, BatchItem
from stopwise_service.api import schema
from stopwise_service.api.bodies import CSV, JSON
from stopwise_service.api.context import Caller, IdempotencyKey, Session, Wait
from stopwise_service.api.documents import Document, batch_summary, item_document, respond
from stopwise_service.jobs.intake import new_rows
from stopwise_service.jobs.limits import check_rows
from stopwise_service.logs import fields
from stopwise_service.problems import problem
from stopwise_service.store import tables
from stopwise_service.store.records import NewRow, Submission

ROWS_AT_ONCE = 100
BatchId = Annotated[str, Path(description="The batch's `id`.")]

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1/batches", tags=["Batches"])


class View(BaseModel, extra="forbid"):
    format: Literal["json", "csv"] | None = Field(
        default=None, description="Of the answer; by default as `Accept` asks."
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark in CSV, sent or returned. Commas come back with semicolons."
    )
    offset: int = Field(default=0, ge=0, le=10**9, description="Items to skip.")
    limit: int = Field(default=10**9, ge=0, le=10**9, description="Items to return; 0 gives only the counts.")


class Sending(View, BookOptions):
    pass


@router.post(
    "",
    response_model=Batch,
    responses={
        200: {"description": "It ended within the wait.", "content": schema.CSV_CONTENT},
        202: {"model": Batch, "description": "It is queued; follow `Location`.", "content": schema.CSV_CONTENT},
    },
    openapi_extra=schema.BOOK_BODY,
)
async def submit_batch(
    caller: Caller,
    http: Request,
    query: Annotated[Sending, Query()],
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queues a book of trades. A bad row fails alone, and its error names the row and column."""
    id = await _submit(caller, http, query, idempotency_key)
    batch = await caller.await_end(id, wait, lambda: _find(caller, id))
    response = await _respond(caller, batch, query, http)
    response.status_code = 200 if batch.finished else 202
    response.headers["Location"] = f"{caller.root}/v1/batches/{id}"
    return response


@router.get("/{id}", response_model=Batch, responses={200: {"content": schema.CSV_CONTENT}})
async def read_batch(
    caller: Caller, http: Request, id: BatchId, view: Annotated[View, Query()], wait: Wait
) -> Response:
    """The batch as it stands, or once it has ended if `Prefer` asks to wait."""
    batch = await caller.await_end(id, wait, lambda: _find(caller, id))
    return await _respond(caller, batch, view, http)


async def _find(caller: Caller, id: BatchId) -> Batch:
    tally = await caller.find("batch", caller.runner.store.tally, id)
    return batch_summary(id, tally, time.time())


OwnBatch = Annotated[Batch, Depends(_find)]


@router.post("/{id}/cancel", response_model=Batch)
async def cancel_batch(caller: Caller, batch: OwnBatch) -> Response:
    """Cancels the rows that have not ended. The answer has the counts, and no items."""
    await caller.runner.cancel(batch.id)
    return respond(await _find(caller, batch.id))


@router.delete("/{id}", status_code=204)
async def delete_batch(caller: Caller, batch: OwnBatch) -> None:
    """Cancels the batch, and forgets it."""
    await caller.runner.cancel(batch.id)
    await caller.runner.store.call(caller.runner.store.forget, tables.batches, batch.id)


async def _submit(caller: Session, http: Request, query: Sending, idempotency_key: str | None) -> str:
    options = BookOptions(**{name: getattr(query, name) for name in BookOptions.model_fields})

    def accept() -> tuple[Submission, list[NewRow]]:
        limits = caller.runner.limits
        fits = partial(check_rows, limits=limits)
        book = (
            read_csv(body, options, fits) if media_type == CSV else read_json(caller.bodies.json(body), options, fits)
        )
        rows = new_rows(book, limits)
        return Submission.of(caller.owner, idempotency_key, [body, options.model_dump_json().encode()]), rows

    async with caller.bodies.read(http, caller.owner, JSON, CSV) as (media_type, body):
        id = await caller.intake.add_batch(*await caller.bodies.parsing(caller.owner, accept))
    log.info("Batch accepted", extra=fields(batch_id=id))
    return id


async def _respond(caller: Session, batch: Batch, view: View, http: Request) -> Response:
    pages = _pages(caller, batch, view)
    if view.format == "csv" or (view.format is None and _prefers_csv(",".join(http.headers.getlist("accept")))):
        items = (_typed(item) for page in pages for item in page)
        table = await asyncio.to_thread(write_csv, items, view.decimal or "point")
        headers = {"Content-Disposition": f'attachment; filename="{batch.id}.csv"'}
        return Response(table, headers=headers, media_type=CSV)
    return StreamingResponse(_json_pieces(batch, pages), media_type=JSON)


def _prefers_csv(accept: str) -> bool:
    """By the weights of RFC 9110, then by which type is named rather than matched by `*`, then by which is first."""
    ranges: dict[str, float] = {}
    for name, _, parameters in (part.partition(";") for part in accept.lower().split(",")):
        weight = re.search(r"(?:^|;)\s*q=([01](?:\.[0-9]*)?)", parameters)
        ranges.setdefault(name.strip(), float(weight[1]) if weight else 1.0)

    def rank(media_type: str) -> tuple[float, int, int]:
        for stars, name in enumerate([media_type, f"{media_type.partition('/')[0]}/*", "*/*"]):
            if ranges.get(name) is not None:
                return (ranges[name], -stars, -list(ranges).index(name)) if ranges[name] else (0, 0, 0)
        return 0, 0, 0

    return rank(CSV) > rank(JSON)


def _typed(item: Document) -> BatchItem:
    try:
        return BatchItem.model_validate(item, extra="ignore", context=READING)
    except ValidationError:  # version 0.1.0 stored an infinite number as null
        error = problem(500, "This result holds a number that is not finite; read the batch as JSON")
        return BatchItem.model_validate(item | {"result": None, "error": error})


def _pages(caller: Session, batch: Batch, view: View) -> Iterator[list[Document]]:
    """The items, a few at a time, so that a large book is never in memory whole."""
    end = min(view.offset + view.limit, batch.counts.total)
    for offset in range(view.offset, end, ROWS_AT_ONCE):
        if rows := caller.runner.store.rows(batch.id, offset, min(ROWS_AT_ONCE, end - offset)):
            yield [item_document(row) for row in rows]


def _json_pieces(batch: Batch, pages: Iterator[list[Document]]) -> Iterator[bytes]:
    yield to_json(batch, exclude={"items"}).removesuffix(b"}") + b',"items":['
    for number, page in enumerate(pages):
        yield (b"," if number else b"") + to_json(page)[1:-1]
    yield b"]}"
