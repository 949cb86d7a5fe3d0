"""The calculator and the probes."""

import asyncio
import math
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

import stopwise
from stopwise.spec import Bounds, BoundsRequest, parse
from stopwise.spec.errors import numerical_failures
from stopwise_service.api import schema
from stopwise_service.api.bodies import JSON
from stopwise_service.api.context import Caller
from stopwise_service.jobs.runner import Runner
from stopwise_service.jobs.upkeep import PROBE_SECONDS
from stopwise_service.problems import RETRY_SOON, Refusal
from stopwise_service.store.database import DatabaseDown

router = APIRouter()


class Health(BaseModel):
    """The answer to a probe that passes."""

    status: Literal["ok"] = "ok"
    version: str = stopwise.__version__


@router.post("/v1/bounds", tags=["Theory"], openapi_extra=schema.BOUNDS_BODY)
async def bounds(caller: Caller, http: Request) -> Bounds:
    """Egloff's Theorem 5.3 and Corollary 5.4, as a calculator."""
    async with caller.bodies.read(http, caller.owner, JSON) as (_, body):
        request = await caller.bodies.parsing(
            caller.owner, lambda: parse(BoundsRequest, caller.bodies.json(body)), len(body)
        )
    with numerical_failures():
        return stopwise.bounds(request)


@router.get("/healthz", tags=["Operations"])
async def health() -> Health:
    """Passes as long as the server answers at all."""
    return Health()


@router.get("/readyz", tags=["Operations"])
async def readiness(http: Request) -> Health:
    """Passes if a job sent now would be stored and has a worker to run on."""
    runner: Runner = http.app.state.runner
    if runner.stopping or not runner.engine.serving:
        raise Refusal(503, "The server is stopping" if runner.stopping else "No worker is ready", RETRY_SOON)
    await http.app.state.upkeep.probe()
    return Health()


@router.get("/metrics", tags=["Operations"], response_class=PlainTextResponse)
async def metrics(caller: Caller) -> Response:
    """Prometheus's text format."""
    store, metrics = caller.runner.store, caller.runner.metrics
    try:
        jobs, rows = await asyncio.wait_for(store.call(store.queued), PROBE_SECONDS)
    except (DatabaseDown, TimeoutError):  # the other metrics matter most just then
        jobs = rows = math.nan
    metrics.jobs_queued.set(jobs)
    metrics.rows_queued.set(rows)
    return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)
