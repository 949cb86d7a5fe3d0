"""Errors as documents, for an answer or for one row of it."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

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


def own_fault(error: Exception) -> Problem:
    """For a row or a trade, which then fails alone."""
    return problem(500, f"A fault in Stopwise: {error!r}")


def cause(document: Mapping[str, Any]) -> str:
    """Why a row failed, from its problem as JSON. Its errors name their own row and column, so no pointer is shown."""
    return "; ".join(error["detail"] for error in document["errors"]) or str(document["detail"])
