"""Books of trades."""

import logging
import re
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from pydantic_core import to_json
from python_multipart.multipart import parse_options_header

from stopwise.books import BookOptions, Row, read_csv, read_json
from stopwise.books.csv_writer import CsvResults
from stopwise.spec import InvalidRequest, parse
from stopwise.spec.book_totals import BookSums
from stopwise.spec.jobs import Batch
from stopwise_service.api import schema
from stopwise_service.api.answers import in_own_threads
from stopwise_service.api.bodies import CSV, JSON, XLSX
from stopwise_service.api.context import Caller, IdempotencyKey, Session, Wait
from stopwise_service.api.documents import Document, batch_summary, item_document, respond
from stopwise_service.jobs.limits import allowance
from stopwise_service.jobs.sizes import NUMBER_BYTES
from stopwise_service.logs import fields
from stopwise_service.problems import Refusal
from stopwise_service.settings import Limits
from stopwise_service.store import tables
from stopwise_service.store.records import Submission

FIRST_OPTIONS = ("spot_shifts", "volatility_shifts", "decimal", "date_order")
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
    async with caller.bodies.spooled(http, caller.owner, JSON, CSV, XLSX) as (media_type, body):
        options = _options(query, http.headers["content-type"] if media_type == CSV else "")
        # Options that are not given and came after version 0.1.0 are left out, so that its fingerprints still match.
        later = {name for name, value in options if not value and name not in FIRST_OPTIONS}
        content = body, options.model_dump_json(exclude=later).encode()
        sent_bytes = body.tell()
        in_thread = partial(caller.bodies.parsing, caller.owner)

        def read(*hooks: Any) -> Iterator[Row]:
            if media_type != JSON:
                return read_csv(body, options, *hooks)
            body.seek(0)
            return read_json(caller.bodies.json(body.read()), options, *hooks)

        submission = await in_thread(partial(Submission.of, caller.owner, idempotency_key, content))
        store = partial(in_thread, partial(caller.intake.store_book, submission, read, sent_bytes))
        id = await caller.intake.add_batch(submission, store)
    log.info("Batch accepted", extra=fields(batch_id=id))
    return id


def _options(query: Sending, content_type: str) -> BookOptions:
    given = {name: getattr(query, name) for name in BookOptions.model_fields}
    charset = parse_options_header(content_type)[1].get(b"charset", b"").decode("latin-1")
    try:
        return parse(BookOptions, given | {"encoding": query.encoding or charset or None})
    except InvalidRequest as error:
        raise Refusal(415, f"In the Content-Type, the charset {error.errors[0].detail}") from None


async def _respond(caller: Session, batch: Batch, view: View, http: Request) -> Response:
    pages = (list(map(item_document, rows)) for rows in caller.runner.store.rows(batch.id, view.offset, view.limit))
    if view.format == "csv" or (view.format is None and _prefers_csv(",".join(http.headers.getlist("accept")))):
        results = CsvResults(view.decimal or "point")
        lines = 0
        async for page in in_own_threads(caller.owner, map(partial(_added, results), pages)):
            lines += page
            _check_cells(lines, results.width, caller.runner.limits)
        pieces = results.pieces()
        # A full disk shows in the first two, and must do so before the status is sent.
        first = [piece async for piece in in_own_threads(caller.owner, islice(pieces, 2))]
        headers = {"Content-Disposition": f'attachment; filename="{batch.id}.csv"'}
        return StreamingResponse(in_own_threads(caller.owner, chain(first, pieces)), headers=headers, media_type=CSV)
    whole = not view.offset and view.limit >= batch.counts.total
    return StreamingResponse(in_own_threads(caller.owner, _json_pieces(batch, pages, whole)), media_type=JSON)


def _added(results: CsvResults, page: list[Document]) -> int:
    results.add(page)
    return len(page)


def _check_cells(lines: int, columns: int, limits: Limits) -> None:
    """One row with many exposure dates gives its columns to all the others."""
    if lines * columns * NUMBER_BYTES > limits.max_stored_book:
        detail = f"As CSV this has {columns:,} columns, and is too large: ask for JSON, or use `offset` and `limit`"
        raise Refusal(413, f"{detail}; {allowance(limits, 'max_stored_book')}")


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


def _json_pieces(batch: Batch, pages: Iterator[list[Document]], whole: bool) -> Iterator[bytes]:
    totals = BookSums()
    yield to_json(batch, exclude={"items", "totals"}).removesuffix(b"}") + b',"items":['
    for number, page in enumerate(pages):
        for item in page if whole else ():
            totals.add(item)
        yield (b"," if number else b"") + to_json(page)[1:-1]
    yield b'],"totals":' + to_json(totals.documents()) + b"}"
