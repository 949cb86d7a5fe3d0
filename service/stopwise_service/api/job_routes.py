"""Single jobs."""

import asyncio
import logging
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from math import inf
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi import Request as HttpRequest
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field
from pydantic_core import from_json
from starlette.datastructures import Headers

from stopwise.books.chains import with_file
from stopwise.books.csv_writer import MARK, table_csv
from stopwise.spec import CalibrationResult, ChainResult, PortfolioResult, Result, parse
from stopwise.spec.jobs import Job, JobPage
from stopwise.spec.portfolio_tables import TABLES
from stopwise_service.api import schema
from stopwise_service.api.answers import in_own_threads
from stopwise_service.api.bodies import CSV, JSON, MULTIPART, form_parts
from stopwise_service.api.context import (
    KEY_HEADER,
    PREFER_HEADER,
    Caller,
    Session,
    by_hand,
    idempotency_key_of,
    session_of,
    wait_of,
)
from stopwise_service.api.documents import (
    PROBLEM_JSON,
    job_json,
    job_opening,
    job_summary,
    portfolio_document,
    result_pieces,
)
from stopwise_service.jobs.books import portfolio_with_tables
from stopwise_service.jobs.kinds import KINDS
from stopwise_service.jobs.opening import is_plain
from stopwise_service.logs import fields
from stopwise_service.npy import with_paths
from stopwise_service.problems import Refusal
from stopwise_service.store import tables
from stopwise_service.store.database import DatabaseDown
from stopwise_service.store.queries import Record
from stopwise_service.store.records import Fresh, StoredRequest, Submission

PRICE_WAIT_SECONDS = 120
_Route = Callable[[HttpRequest], Awaitable[Response]]
JobId = Annotated[str, Path(description="The job's `id`.")]

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1", tags=["Jobs"])


class Paging(BaseModel, extra="forbid"):
    limit: int = Field(default=100, ge=1, le=1000, description="Jobs on a page.")
    cursor: str | None = Field(default=None, pattern="^[0-9]{1,18}$", description="The last page's `next_cursor`.")


class TableView(BaseModel, extra="forbid"):
    decimal: Literal["point", "comma"] = Field(default="point", description="Commas come back with semicolons.")


def _waiting(path: str, result: type[BaseModel], body: dict[str, Any]) -> Callable[[_Route], _Route]:
    """Declares a route that queues a job and waits for its result."""
    late: dict[int | str, Any] = {202: {"model": Job, "description": "The wait ran out; follow `Location`."}}
    return router.post(
        path, response_model=result, responses=late, openapi_extra=body | by_hand(KEY_HEADER, PREFER_HEADER)
    )


@_waiting("/price", Result, schema.PRICING_BODY)
async def price(http: HttpRequest) -> Response:
    """Queues a job and waits for its result, by default for 120 seconds."""
    return await _answer(http, "price")


@_waiting("/option-chains", ChainResult, schema.CHAIN_BODY)
async def price_chain(http: HttpRequest) -> Response:
    """Prices calls and puts on one underlying, or implies their volatilities, as one job. A bad row fails alone."""
    return await _answer(http, "chain")


@_waiting("/calibrations", CalibrationResult, schema.CALIBRATION_BODY)
async def calibrate(http: HttpRequest) -> Response:
    """Fits a model of rates to swaptions, or Heston to a surface. The answer's `model` is ready for a request."""
    return await _answer(http, "calibration")


@_waiting("/portfolios", PortfolioResult, schema.PORTFOLIO_BODY)
async def price_portfolio(http: HttpRequest) -> Response:
    """Values trades on one market, with their risk and scenarios, as one job. A bad trade fails alone."""
    return await _answer(http, "portfolio")


@router.post("/jobs", status_code=202, response_model=Job, openapi_extra=schema.PRICING_BODY | by_hand(KEY_HEADER))
async def submit_job(http: HttpRequest) -> Response:
    """Queues a job. From this answer on, it survives a crash of the server. A small one may have ended already."""
    caller = await session_of(http)
    id, ended = await _submit(caller, http, "price", awaited=False)
    return _respond(caller, ended or await _find(caller, id), 202)


@router.get("/jobs")
async def list_jobs(caller: Caller, paging: Annotated[Paging, Query()]) -> JobPage:
    """The caller's jobs, newest first. Rows of batches are not among them."""
    before = None if paging.cursor is None else int(paging.cursor)
    jobs = await caller.runner.store.call(caller.runner.store.page, caller.owner, before, paging.limit + 1)
    return JobPage(
        items=[job_summary(job) for job in jobs[: paging.limit]],
        next_cursor=str(jobs[-2].position) if len(jobs) > paging.limit else None,
    )


@router.get("/jobs/{id}", response_model=Job, openapi_extra=by_hand(PREFER_HEADER))
async def read_job(http: HttpRequest, id: JobId) -> Response:
    """The job as it stands, or once it has ended if `Prefer` asks to wait."""
    caller = await session_of(http)
    return _respond(caller, await _awaited(caller, id, wait_of(http)))


async def _find(caller: Caller, id: JobId) -> Record:
    job = await _find_small(caller, id)
    if job.status == "succeeded" and job.result is None:
        await caller.answer.await_turn(caller.owner, caller.runner.limits.max_upload_seconds)
        return await caller.find("job", caller.runner.store.job, id)
    return job


async def _find_small(caller: Caller, id: JobId) -> Record:
    return await caller.find("job", caller.runner.store.small_job, id)


OwnJob = Annotated[Record, Depends(_find_small)]


@router.get("/jobs/{id}/events", response_class=EventSourceResponse)
async def follow_job(caller: Caller, job: OwnJob) -> AsyncIterable[ServerSentEvent]:
    """Server-sent events: `progress` as the interval narrows, then `done` with the job.

    There a portfolio's `result` is null if it is over 1 MiB: read the job for it.
    The stream ends without `done` if the server stops or loses its database, or the job is deleted.
    """
    runner = caller.runner
    with runner.signals.listen(job.id, progress=True) as news, suppress(DatabaseDown, Refusal):
        current = await _find(caller, job.id)
        if current.finished_at is None:
            if news.empty() and (latest := runner.progress(job.id)):
                news.put_nowait(latest.model_dump_json())
            sent = None
            while progress := await news.get():
                if progress != sent:  # what another server reports is read again and again
                    yield ServerSentEvent(event="progress", raw_data=(sent := progress))
            current = await _find(caller, job.id)
        if current.finished_at is not None:
            yield ServerSentEvent(event="done", raw_data=job_json(current).decode())


@router.get("/jobs/{id}/tables/{name}", response_class=Response, responses={200: {"content": schema.CSV_CONTENT}})
async def read_table(
    caller: Caller,
    id: JobId,
    name: Annotated[str, Path(description="Which table.", json_schema_extra={"enum": list(TABLES)})],
    view: Annotated[TableView, Query()],
) -> Response:
    """One table of a portfolio's result, as CSV."""
    job = await _find(caller, id)
    if job.kind != "portfolio" or name not in TABLES:
        raise Refusal(404, f"Only a portfolio has tables, and those are {', '.join(TABLES)}")
    if job.status != "succeeded":
        raise Refusal(409, f"The portfolio has no result: its status is `{job.status}`")

    def pieces() -> Iterator[str]:
        store = caller.runner.store
        if not all(map(str.isascii, result_pieces(store, job))):
            yield MARK
        yield from table_csv(name, portfolio_document(store, job), view.decimal)

    headers = {"Content-Disposition": f'attachment; filename="{id}-{name}.csv"'}
    return StreamingResponse(in_own_threads(caller.owner, pieces()), headers=headers, media_type=CSV)


@router.post("/jobs/{id}/cancel", response_model=Job)
async def cancel_job(caller: Caller, job: OwnJob) -> Response:
    """Stops the job and frees its workers. A job that has already ended stays as it is."""
    await caller.runner.cancel(job.id)
    return _respond(caller, await _find(caller, job.id))


@router.delete("/jobs/{id}", status_code=204)
async def delete_job(caller: Caller, job: OwnJob) -> None:
    """Cancels the job, and forgets it."""
    await caller.runner.cancel(job.id)
    await caller.runner.store.call(caller.runner.store.forget, tables.jobs, job.id)


async def _submit(caller: Session, http: HttpRequest, kind: str, awaited: bool) -> tuple[str, Fresh | None]:
    idempotency_key = idempotency_key_of(http)
    async with caller.bodies.read(http, caller.owner, JSON, *[MULTIPART] * (kind != "calibration")) as (
        media_type,
        body,
    ):
        form = http.headers if media_type == MULTIPART else None
        accept = partial(_accept, caller, kind, idempotency_key, body, form)
        # A small workbook may unpack to megabytes.
        submission, request, plain = await caller.bodies.parsing(caller.owner, accept, inf if form else len(body))
        id, ending = await caller.intake.add_job(submission, request, awaited or plain)
    asyncio.get_running_loop().call_soon(partial(log.info, "Job accepted", extra=fields(job_id=id)))  # after answering
    return id, ending


def _accept(
    caller: Session, kind: str, idempotency_key: str | None, body: bytes, form: Headers | None
) -> tuple[Submission, StoredRequest, bool]:
    data = _from_form(caller, kind, form, body) if form else caller.bodies.json(body)
    request = parse(KINDS[kind].request_type, data)
    stored = StoredRequest.of(request, kind)
    submission = Submission.of(caller.owner, idempotency_key, [stored.text.encode(), stored.npy or b""])
    return submission, stored, is_plain(request)


def _from_form(caller: Session, kind: str, form: Headers, body: bytes) -> Any:
    """The request, with what its files hold."""
    if kind == "portfolio":
        files = form_parts(form, body, "request", optional=("trades", "scenarios"))
        return portfolio_with_tables(caller.bodies.json(files.pop("request")), files, caller.runner.limits)
    text, file = form_parts(form, body, "request", "options" if kind == "chain" else "values").values()
    return (with_file if kind == "chain" else with_paths)(caller.bodies.json(text), file)


async def _answer(http: HttpRequest, kind: str) -> Response:
    """The job's result or error, or the job itself if it does not end within the wait."""
    caller, wait = await session_of(http), wait_of(http)
    id, ending = await _submit(caller, http, kind, awaited=True)
    job: Fresh | Record = ending or await _awaited(caller, id, PRICE_WAIT_SECONDS if wait is None else wait)
    if job.parts:
        return _streamed(caller, result_pieces(caller.runner.store, job))
    if job.result:
        return Response(job.result, media_type=JSON)
    if job.error:
        return Response(job.error, from_json(job.error)["status"], {"Location": _location(caller, id)}, PROBLEM_JSON)
    if job.status == "cancelled":
        raise Refusal(409, "The job was cancelled")
    return _respond(caller, job, 202)


async def _awaited(caller: Session, id: str, seconds: float | None) -> Record:
    return await caller.await_end(id, seconds, lambda: _find(caller, id))


def _respond(caller: Session, job: Record | Fresh, status: int = 200) -> Response:
    headers = {"Location": _location(caller, job.id)} if status == 202 else None
    if job.parts:
        return _streamed(caller, chain([job_opening(job)], result_pieces(caller.runner.store, job), ["}"]))
    return Response(job_json(job, caller.runner.progress(job.id)), status, headers, JSON)


def _streamed(caller: Session, pieces: Iterator[str]) -> Response:
    return StreamingResponse(in_own_threads(caller.owner, pieces), media_type=JSON)


def _location(caller: Session, id: str) -> str:
    return f"{caller.root}/v1/jobs/{id}"
