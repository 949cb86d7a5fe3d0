"""Goes once through a request's steps before the server listens, so that the first real one pays for no loading."""

import json
from contextlib import suppress
from functools import partial

from sqlalchemy.exc import IntegrityError
from starlette.types import ASGIApp, Message

from stopwise_service.api.observer import REHEARSAL
from stopwise_service.engines.base import pack
from stopwise_service.jobs.opening import admit, sample_job
from stopwise_service.jobs.runner import Runner
from stopwise_service.store.database import DatabaseDown


async def rehearse(app: ASGIApp, runner: Runner) -> None:
    job = sample_job()
    # With an unknown field it is read and validated, and then refused, so that nothing is queued.
    body = json.dumps(json.loads(job.request.text) | {"unknown": 0}).encode()

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async def send(_: Message) -> None:
        pass

    headers = [(b"content-type", b"application/json")]
    for path in ("/v1/price", "/v1/batches"):
        scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": headers}
        await app(scope | {REHEARSAL: True}, receive, send)
    pack(partial(admit, job, runner.limits, 0))
    with suppress(DatabaseDown, IntegrityError):  # a store that takes no new job may still serve its old ones
        await runner.store.call(runner.store.warm_up)
