"""The one error that bad input raises, and its making from pydantic's."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

MAX_ERRORS = 20
"""The faults of one request that are reported."""
MAX_MESSAGE = 2_000
"""Characters. A message may quote the caller's own text, and a book or a chain may repeat it on every row."""
Parsed = TypeVar("Parsed", bound=BaseModel)


class FieldError(BaseModel, frozen=True):
    """What is wrong with one field."""

    pointer: str = Field(description="JSON pointer to the field, such as `/model/volatility`.")
    detail: str = Field(description="What is wrong, in plain words.")


class InvalidRequest(ValueError):
    """The request cannot be priced as it stands; `errors` names the fields."""

    def __init__(self, errors: Iterable[FieldError]) -> None:
        self.errors = [FieldError(pointer=_brief(each.pointer), detail=_brief(each.detail)) for each in errors]
        super().__init__(self.errors)

    def __str__(self) -> str:
        return "; ".join(f"{error.pointer or 'request'}: {error.detail}" for error in self.errors)


def invalid(pointer: str, detail: str) -> InvalidRequest:
    return InvalidRequest([FieldError(pointer=pointer, detail=detail)])


def pointer_to(*keys: str | int) -> str:
    """The JSON pointer along these keys, which may hold any character."""
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def under(pointer: str, errors: Iterable[FieldError]) -> list[FieldError]:
    """The errors of one part of a request, with pointers from the whole. `pointer` leads to the part."""
    return [FieldError(pointer=pointer + each.pointer, detail=each.detail) for each in errors]


@contextmanager
def numerical_failures() -> Iterator[None]:
    """Raises `InvalidRequest` for arithmetic that breaks down, where no check names the number that caused it.

    `math`, NumPy's linear algebra and SciPy's solvers all report that as a `ValueError`.
    """
    try:
        yield
    except InvalidRequest:
        raise
    except (ArithmeticError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        detail = (
            f"The arithmetic broke down on these inputs ({cause}): look for a number that is far too small or large"
        )
        raise invalid("", detail) from error


def parse(kind: type[Parsed], data: Any) -> Parsed:
    """Validates plain data as `kind`, raising `InvalidRequest`."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise InvalidRequest(field_errors(error.errors(include_url=False), data)) from None


def field_errors(details: Iterable[Mapping[str, Any]], data: Any) -> list[FieldError]:
    """Pydantic's error details, whose locations start at `data`, as JSON pointers and plain words."""
    return [_field_error(detail, data) for detail, _ in zip(details, range(MAX_ERRORS), strict=False)]


def _brief(text: str) -> str:
    """Without its middle, if it is long: a message may name its cause at either end."""
    half = (MAX_MESSAGE - len(" ... ")) // 2
    return text if len(text) <= MAX_MESSAGE else f"{text[:half]} ... {text[-half:]}"


def _field_error(detail: Mapping[str, Any], data: Any) -> FieldError:
    path = _path(detail["loc"], data)
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "missing":
        path, message = [*path, detail["loc"][-1]], "This field is required"
    elif detail["type"] == "extra_forbidden":
        message = "There is no such field here"
    elif detail["type"] in ("union_tag_invalid", "union_tag_not_found"):
        choices = detail["ctx"].get("expected_tags")
        path = [*path, detail["ctx"]["discriminator"].strip("'")]
        message = f"Input should be one of {choices}" if choices else "This field is required"
    elif not path and detail["loc"]:  # a field of the whole that was left out, and whose default will not do
        path = [detail["loc"][0]]
    # JSON can carry lone surrogates, which no response could then encode.
    pointer, message = (text.encode(errors="replace").decode() for text in (pointer_to(*path), message))
    return FieldError(pointer=pointer, detail=message)


def _path(location: Iterable[str | int], data: Any) -> list[str | int]:
    """The location without the labels of union members, which are not keys of the data."""
    path = []
    for key in location:
        data = data.tolist() if hasattr(data, "tolist") else data
        in_list = isinstance(data, list | tuple) and isinstance(key, int) and key < len(data)
        if in_list or (isinstance(data, dict) and key in data):
            path.append(key)
            data = data[key]
    return path
