"""What every exchange gets: an id, protective headers, a log line and a count."""

import asyncio
import logging
import re
import time

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stopwise_service.api.answers import ANSWER, Answer
from stopwise_service.api.errors import explain
from stopwise_service.logs import fields, request_id
from stopwise_service.metrics import Metrics
from stopwise_service.store.records import new_id

PROBES = ("/healthz", "/readyz", "/metrics")
REHEARSAL = "stopwise.rehearsal"
"""The key in the scope of a request that the server makes of itself, which is neither logged nor counted."""
POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
DOCS_POLICY = POLICY + "; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"  # Swagger UI needs them

log = logging.getLogger(__name__)


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        given = request.headers.get("x-request-id", "")
        id = given if re.fullmatch(r"[A-Za-z0-9._-]{1,64}", given) else new_id()
        request_id.set(id)
        is_docs = scope["path"] == scope.get("root_path", "") + "/docs"
        started, status = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                own = {b"x-request-id": id, b"x-content-type-options": "nosniff", b"cache-control": "no-store"}
                own[b"content-security-policy"] = DOCS_POLICY if is_docs else POLICY
                given = dict(message["headers"])
                added = [(name, value.encode()) for name, value in own.items() if name not in given]
                message["headers"] = [*message["headers"], *added]
            await answer.send(message)

        answer = scope[ANSWER] = Answer(send)
        try:
            async with answer:
                await self._app(scope, receive, send_with_headers)
        except Exception as error:
            log.exception("A request failed")
            if not status:
                await (await explain(request, error))(scope, receive, send_with_headers)
        if not scope.get(REHEARSAL):
            # In turn, behind the lines that the route has put off until after its answer.
            asyncio.get_running_loop().call_soon(_record, request, status, time.perf_counter() - started)


def _record(request: Request, status: int, seconds: float) -> None:
    # The route's template, since a caller can put anything in a path or a query.
    route = getattr(request.scope.get("route"), "path", "other")
    metrics: Metrics = request.app.state.runner.metrics
    metrics.requests.labels(route, status).inc()
    metrics.request_seconds.labels(route).observe(seconds)
    facts = fields(method=request.method, route=route, status=status, seconds=round(seconds, 4))
    log.log(logging.DEBUG if route in PROBES else logging.INFO, "Request answered", extra=facts)
