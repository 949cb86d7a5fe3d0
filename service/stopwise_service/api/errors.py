"""Every error as a problem document."""

import logging

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from stopwise.spec import FieldError, InvalidRequest
from stopwise.spec.errors import MAX_ERRORS
from stopwise.spec.problems import Problem, input_problem, problem
from stopwise_service.api.documents import PROBLEM_JSON
from stopwise_service.logs import fields
from stopwise_service.problems import RETRY_SOON, Refusal
from stopwise_service.store.database import DatabaseDown

EXPECTED = (Refusal, InvalidRequest, RequestValidationError, HTTPException, DatabaseDown, OSError)

log = logging.getLogger(__name__)


async def explain(_: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return _respond(error.problem, error.headers)
        case InvalidRequest():
            return _respond(input_problem(error.errors))
        case RequestValidationError():  # only for parameters, since routes read their own bodies
            faults = (f"In the {each['loc'][0]}, `{each['loc'][-1]}`: {each['msg']}" for each in error.errors())
            return _respond(input_problem([FieldError(pointer="", detail=fault) for fault in faults][:MAX_ERRORS]))
        case HTTPException():
            return _respond(problem(error.status_code, error.detail), dict(error.headers or {}))
        case DatabaseDown():
            return _respond(problem(503, "The database is out of reach, read-only or full"), RETRY_SOON)
        case OSError():  # a route touches no file but its temporary ones
            log.warning("A temporary file cannot be written", exc_info=error, extra=fields(cause=error.strerror))
            return _respond(problem(503, "The server's disk for temporary files is full or failing"), RETRY_SOON)
    return _respond(problem(500, "A fault in Stopwise. The server's log has it, under this answer's X-Request-ID"))


def _respond(document: Problem, headers: dict[str, str] | None = None) -> Response:
    return Response(document.model_dump_json(), document.status, headers, PROBLEM_JSON)
