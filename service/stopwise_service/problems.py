"""Refusals, and the problem documents that they become."""

from collections.abc import Sequence
from http import HTTPStatus

from stopwise.spec import FieldError, InvalidRequest
from stopwise.spec.jobs import Problem

RETRY_SOON = {"Retry-After": "1"}


class Refusal(Exception):
    """Ends an HTTP request with a problem document."""

    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        self.problem = problem(status, detail)
        self.headers = headers


def problem(status: int, detail: str, errors: Sequence[FieldError] = ()) -> Problem:
    return Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(errors))


def input_problem(errors: Sequence[FieldError]) -> Problem:
    return problem(422, str(InvalidRequest(errors)), errors)
