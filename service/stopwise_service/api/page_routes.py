"""The web page, and what it asks of the service beyond the public API."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, StreamingResponse
from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json

from stopwise.books.cells import respelt
from stopwise.books.chains import with_file
from stopwise.spec import parse
from stopwise.spec.base import Spec
from stopwise.spec.jobs import BatchItem
from stopwise.spec.spelling import DateOrder, DecimalMark
from stopwise_service.api import schema
from stopwise_service.api.answers import in_own_threads
from stopwise_service.api.batch_routes import OwnBatch
from stopwise_service.api.bodies import JSON, MULTIPART, form_parts
from stopwise_service.api.context import Caller
from stopwise_service.api.documents import item_document
from stopwise_service.problems import Refusal
from stopwise_service.report import RESULTS, BookPage, book_report, kind_of, report_html

WEB = Path(__file__).parents[1] / "web"
MAX_CELLS = 20_000

router = APIRouter(include_in_schema=False)


class Cells(Spec):
    texts: list[Annotated[str, Field(max_length=1000)]] = Field(max_length=MAX_CELLS)
    usual_decimal: DecimalMark
    date_order: DateOrder | None = None
    may_be_lists: bool = False


class Priced(BaseModel):
    request: dict[str, Any]
    result: dict[str, Any]


@router.get("/")
async def page() -> Response:
    return FileResponse(WEB / "index.html")


@router.get("/examples.json")
async def examples() -> dict[str, Any]:
    return schema.EXAMPLES | schema.OTHER_EXAMPLES


@router.post("/cells.json")
async def cells(caller: Caller, http: Request) -> Response:
    """Reads cells that were pasted or typed into the page as those of a book are read."""

    def read() -> bytes:
        given = parse(Cells, caller.bodies.json(body))
        return to_json(respelt(given.texts, given.usual_decimal, given.date_order, given.may_be_lists))

    async with caller.bodies.read(http, caller.owner, JSON) as (_, body):
        return Response(await caller.bodies.parsing(caller.owner, read), media_type=JSON)


@router.post("/report.html")
async def report(caller: Caller, http: Request) -> Response:
    """Writes the result on show as `stopwise report` does."""

    def write() -> str:
        priced = parse(Priced, caller.bodies.json(body))
        return report_html(priced.request, parse(RESULTS[kind_of(priced.request)], priced.result))

    async with caller.bodies.read(http, caller.owner, JSON) as (_, body):
        text = await caller.bodies.parsing(caller.owner, write)
    return HTMLResponse(text, headers={"Content-Disposition": "attachment"})


@router.get("/books/{id}/report.html")
async def report_of_book(caller: Caller, batch: OwnBatch) -> Response:
    """Writes a batch that has ended as `stopwise report` does, from its stored rows."""
    if not batch.finished:
        raise Refusal(409, "The book is still being priced")

    def pages() -> Iterator[BookPage]:
        for rows in caller.runner.store.rows(batch.id, 0, batch.counts.total, requests=True):
            yield [(BatchItem(**item_document(row)), row.request and from_json(row.request)) for row in rows]

    pieces = in_own_threads(caller.owner, book_report(pages))
    return StreamingResponse(pieces, headers={"Content-Disposition": "attachment"}, media_type="text/html")


@router.post("/quotes.json")
async def quotes(caller: Caller, http: Request) -> Response:
    """Reads the table pasted into the page as `stopwise chain` reads a file."""

    def read() -> bytes:
        request, table = form_parts(http.headers, body, "request", "options").values()
        return to_json(with_file(caller.bodies.json(request), table)["options"])

    async with caller.bodies.read(http, caller.owner, MULTIPART) as (_, body):
        return Response(await caller.bodies.parsing(caller.owner, read), media_type=JSON)
