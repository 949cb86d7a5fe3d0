"""Everything that a call can raise, under `StopwiseError`."""

import httpx
from pydantic import ValidationError

from stopwise.spec import InvalidRequest
from stopwise.spec.jobs import Problem

_LONGEST_FOREIGN_BODY = 200


class StopwiseError(Exception):
    """A call did not give its result."""

    id: str | None = None
    """The job or batch that was being waited for, if any. `client.job(id)` or `client.batch(id)` takes it up again."""


class ConnectionFailed(StopwiseError):
    """No answer came from the server, retries included."""


class WaitTimeout(StopwiseError, TimeoutError):
    """The wait ran out. The work goes on at the server, under `id`."""


class ApiError(StopwiseError):
    """The server answered with a problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.status = problem.status
        self.errors = problem.errors
        self.args = (problem,)  # so that it can be pickled, as from a worker process

    def __str__(self) -> str:
        return self.problem.detail


class Rejected(ApiError, InvalidRequest):
    """The request is at fault, and `errors` names the fields. It is also the `InvalidRequest` of the library."""


class Unauthorized(ApiError):
    """The API key is missing or wrong."""


class NotFound(ApiError):
    """There is no such job or batch for this key."""


class Cancelled(ApiError):
    """The job was cancelled before it had a result."""


class Busy(ApiError):
    """The server's queue was full, or the server was stopping, on every try."""


class ServerError(ApiError):
    """A fault in the server, or in a proxy before it."""


_BY_STATUS: dict[int, type[ApiError]] = {
    401: Unauthorized,
    403: Unauthorized,
    404: NotFound,
    409: Cancelled,
    413: Rejected,
    422: Rejected,
    429: Busy,
    503: Busy,
}


def api_error(problem: Problem) -> ApiError:
    return _BY_STATUS.get(problem.status, ServerError if problem.status >= 500 else ApiError)(problem)


def problem_of(response: httpx.Response) -> Problem:
    try:
        return Problem.model_validate_json(response.content)
    except ValidationError:  # a proxy's page, or some other service
        body = response.text[:_LONGEST_FOREIGN_BODY]
        detail = f"{response.status_code} {response.reason_phrase}, in an answer that is not from Stopwise: {body!r}"
        return Problem(title=response.reason_phrase, status=response.status_code, detail=detail)
