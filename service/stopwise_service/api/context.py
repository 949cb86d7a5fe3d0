"""What the routes share: the running service, the caller, and the headers that steer a request."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Request

from stopwise.spec import invalid
from stopwise.spec.jobs import Batch
from stopwise_service.api.access import BEARER, owner_of
from stopwise_service.api.answers import ANSWER, Answer
from stopwise_service.api.bodies import Bodies
from stopwise_service.jobs.intake import Intake
from stopwise_service.jobs.runner import Runner
from stopwise_service.problems import Refusal
from stopwise_service.store.queries import Record

MAX_WAIT_SECONDS = 3600
MAX_KEY_LENGTH = 255
Found = TypeVar("Found")
Ended = TypeVar("Ended", Record, Batch)

_PREFER = "`wait=N` waits up to N seconds for the end, and at most 3600."
_KEY = "Sending the same key and request again queues nothing new."
Prefer = Annotated[str | None, Header(description=_PREFER, examples=["wait=5"])]
IdempotencyKey = Annotated[str | None, Header(min_length=1, max_length=MAX_KEY_LENGTH, description=_KEY)]


@dataclass(frozen=True)
class Session:
    """The service as one caller may use it."""

    runner: Runner
    intake: Intake
    bodies: Bodies
    answer: Answer
    owner: str
    root: str
    """The path under which a proxy offers the service, if any."""

    async def find(self, kind: str, read: Callable[[str, str], Found | None], id: str) -> Found:
        """The caller's own job or batch, as `read(owner, id)` gives it."""
        found = await self.runner.store.call(read, self.owner, id) if re.fullmatch("[0-9a-f]{32}", id) else None
        if not found:
            raise Refusal(404, f"There is no such {kind}; it may have expired, or belong to another key")
        return found

    async def await_end(self, id: str, seconds: float | None, read: Callable[[], Awaitable[Ended]]) -> Ended:
        """What `read` gives once the job or batch has ended, the time is up, or the server stops."""
        with self.runner.signals.listen(id) as news:
            found = await read()
            if found.finished_at is not None or not seconds:
                return found
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await news.get()
        return await read()


async def session_of(http: Request) -> Session:
    state, root = http.app.state, http.scope.get("root_path", "")
    return Session(state.runner, state.intake, state.bodies, http.scope[ANSWER], await owner_of(http), root)


async def _session(http: Request, _documented: Annotated[object, Depends(BEARER)]) -> Session:
    return await session_of(http)


Caller = Annotated[Session, Depends(_session)]


def wait_of(http: Request) -> float | None:
    """The `wait` of RFC 7240, over all `Prefer` headers. What cannot be read or met is no error, as it says."""
    for preference in ",".join(http.headers.getlist("prefer")).split(","):
        name, _, value = (part.strip(' \t"') for part in preference.partition(";")[0].partition("="))
        if name.lower() == "wait" and re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
            return min(float(value), MAX_WAIT_SECONDS)
    return None


async def _wait(http: Request, prefer: Prefer = None) -> float | None:
    return wait_of(http)


Wait = Annotated[float | None, Depends(_wait)]


def idempotency_key_of(http: Request) -> str | None:
    key = http.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= MAX_KEY_LENGTH:
        raise invalid("", f"In the header, `idempotency-key`: it should have 1 to {MAX_KEY_LENGTH} characters")
    return key


def _header(name: str, description: str, **schema: object) -> dict[str, object]:
    return {"name": name, "in": "header", "description": description, "schema": {"type": "string", **schema}}


KEY_HEADER = _header("idempotency-key", _KEY, minLength=1, maxLength=MAX_KEY_LENGTH)
PREFER_HEADER = _header("prefer", _PREFER, examples=["wait=5"])


def by_hand(*headers: dict[str, object]) -> dict[str, object]:
    """The OpenAPI of a route that calls these functions itself. As dependencies, they take longer than a small job."""
    return {"security": [{BEARER.scheme_name: []}], "parameters": list(headers)}
