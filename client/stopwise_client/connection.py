"""Calls to the server, with idempotency keys, retries and typed errors."""

import random
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from itertools import count
from math import inf
from typing import Any, Generic, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from stopwise.spec.base import READING
from stopwise.spec.jobs import Problem
from stopwise_client.errors import ConnectionFailed, ServerError, api_error, problem_of
from stopwise_client.modes import Mode

_Document = TypeVar("_Document", bound=BaseModel)

LONGEST_POLL = 25.0
"""Seconds that one call asks the server to wait: under the idle limit of common proxies."""
FIRST_PAUSE = 0.25
LONGEST_BACK_OFF = 8.0
LONGEST_RETRY_AFTER = 120.0
"""Asked to pause for longer than this, the client raises rather than seem to hang."""
_PASSING_STATUSES = {429, 502, 503, 504}
_PASSING_FAULTS = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError)


class Deadline:
    """When a wait ends, if ever."""

    def __init__(self, seconds: float | None) -> None:
        if seconds is not None and not seconds >= 0:
            raise ValueError(f"A timeout is 0 or more seconds, or None; got {seconds}")
        self.seconds = inf if seconds is None else seconds
        self._end = time.monotonic() + self.seconds

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0.0)


NEVER = Deadline(None)


@dataclass(frozen=True)
class Connection(Generic[Mode]):
    mode: Mode
    retries: int
    network_timeout: float

    async def call(
        self, method: str, path: str, *, wait: float = 0, deadline: Deadline = NEVER, **content: Any
    ) -> httpx.Response:
        """A successful response. Every call is safe to repeat: those that queue work carry an idempotency key."""
        request = self.mode.http.build_request(method, path, **content)
        for attempt in count():
            seconds = min(wait, deadline.left)
            request.headers["Prefer"] = f"wait={round(seconds, 3):g}"
            request.extensions["timeout"] = httpx.Timeout(
                self.network_timeout, read=self.network_timeout + seconds
            ).as_dict()
            pause = random.uniform(0.5, 1) * min(FIRST_PAUSE * 2.0 ** min(attempt, 16), LONGEST_BACK_OFF)
            try:
                response = await self.mode.send(request)
            except httpx.RequestError as fault:
                if not (isinstance(fault, _PASSING_FAULTS) and self._may_retry(attempt, pause, deadline)):
                    server = request.url.netloc.decode()
                    raise ConnectionFailed(f"No answer from {server}: {str(fault) or type(fault).__name__}") from fault
            else:
                if response.is_success:
                    break
                pause = max(pause, _retry_after(response))
                if not (response.status_code in _PASSING_STATUSES and self._may_retry(attempt, pause, deadline)):
                    raise api_error(problem_of(response))
            await self.mode.sleep(pause)
        return response

    def _may_retry(self, attempt: int, pause: float, deadline: Deadline) -> bool:
        return attempt < self.retries and pause <= min(deadline.left, LONGEST_RETRY_AFTER)


def read(kind: type[_Document], response: httpx.Response) -> _Document:
    try:
        # What a newer server adds is kept, as plain data.
        return kind.model_validate_json(response.content, extra="allow", context=READING)
    except ValidationError as error:
        detail = f"The answer is not a Stopwise {kind.__name__}; check the URL and the server's version"
        raise ServerError(Problem(title="Bad Gateway", status=502, detail=detail)) from error


def _retry_after(response: httpx.Response) -> float:
    header = response.headers.get("Retry-After", "0")
    try:
        return float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0.0
