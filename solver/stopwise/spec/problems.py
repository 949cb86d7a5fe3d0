"""Errors as documents, for an answer or for one row of it."""

from collections.abc import Sequence
from http import HTTPStatus

from pydantic import Field

from stopwise.spec.errors import FieldError, InvalidRequest
from stopwise.spec.theory import Report


class Problem(Report):
    """What went wrong, as an RFC 9457 problem document."""

    type: str = Field(default="about:blank", description="The status alone gives the kind of problem.")
    title: str = Field(description="The name of the status.")
    status: int = Field(description="The HTTP status; 422 means that the input is at fault.")
    detail: str = Field(description="The cause, in plain words.")
    errors: list[FieldError] = Field(default=[], description="For a 422: each field at fault.")


def problem(status: int, detail: str, errors: Sequence[FieldError] = ()) -> Problem:
    return Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, errors=list(errors))


def input_problem(errors: Sequence[FieldError]) -> Problem:
    return problem(422, str(InvalidRequest(errors)), errors)
