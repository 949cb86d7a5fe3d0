"""The web page, and what it asks of the service beyond the public API."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import BaseModel, Field
from pydantic_core import to_json

from stopwise.books.cells import respelt
from stopwise.books.chains import with_file
from stopwise.spec import parse
from stopwise.spec.base import Spec
from stopwise.spec.spelling import DateOrder, DecimalMark
from stopwise_service.api import schema
from stopwise_service.api.bodies import JSON, MULTIPART, form_parts
from stopwise_service.api.context import Caller
from stopwise_service.report import RESULTS, kind_of, report_html

WEB = Path(__file__).parents[1] / "web"
MAX_CELLS = 20_000

router = APIRouter(include_in_schema=False)


class Cells(Spec):
    texts: list[Annotated[str, Field(max_length=1000)]] = Field(max_length=MAX_CELLS)
    usual_decimal: DecimalMark
    date_order: DateOrder | None = None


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
        return to_json(respelt(given.texts, given.usual_decimal, given.date_order))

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


@router.post("/quotes.json")
async def quotes(caller: Caller, http: Request) -> Response:
    """Reads the table pasted into the page as `stopwise chain` reads a file."""

    def read() -> bytes:
        request, table = form_parts(http.headers, body, "request", "options").values()
        return to_json(with_file(caller.bodies.json(request), table)["options"])

    async with caller.bodies.read(http, caller.owner, MULTIPART) as (_, body):
        return Response(await caller.bodies.parsing(caller.owner, read), media_type=JSON)
