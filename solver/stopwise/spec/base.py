"""What all request types share: strict numbers, immutability, and the limits of size."""

from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

MAX_ASSETS = 1_000
MAX_DATES = 20_000
MAX_PATHS = 10_000_000
MAX_YEARS = 1_000
MAX_AMOUNT = 1e15


def _known_or_read(value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
    return value if info.context == READING and isinstance(value, str) else validate(value)


READING = "reading"
"""The validation context of a server's answer."""
GROWING = WrapValidator(_known_or_read)
"""Marks a choice to which a newer server's answer may add."""

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Integer = Annotated[int, Field(strict=True)]
Flag = Annotated[bool, Field(strict=True)]
Amount = Annotated[Number, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
PositiveAmount = Annotated[Number, Field(gt=0, le=MAX_AMOUNT)]
Rate = Annotated[Number, Field(ge=-5, le=5)]
Volatility = Annotated[Number, Field(ge=0, le=10)]
Correlation = Annotated[Number, Field(ge=-1, le=1)]


class Spec(BaseModel):
    """An immutable part of a request that takes no unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _accept_numpy(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {  # most values are text or fractions, which need no call
            name: x if type(x) is str or (type(x) is float and x % 1) else cls._plain(name, x)
            for name, x in data.items()
        }

    @classmethod
    def _plain(cls, name: str, value: Any) -> Any:
        return _builtin(value)


def _builtin(value: Any, depth: int = 2) -> Any:
    """NumPy arrays and scalars as lists and numbers, as deep as any field nests them. As in JSON, 50.0 is 50."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= 2**53 else float(value)
    if hasattr(value, "tolist"):
        return listed(value)
    if depth and isinstance(value, list | tuple):
        return [_builtin(item, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {key: _builtin(item, depth - 1) for key, item in value.items()}
    return value


def listed(value: Any) -> Any:
    """An array or its scalar as Python's own. Dates and durations become text, as NumPy would list bare counts."""
    if getattr(getattr(value, "dtype", None), "kind", "") not in ("m", "M"):
        return value.tolist()
    numpy = import_module("numpy")
    times = numpy.asarray(value)
    return (numpy.datetime_as_string(times, "auto") if times.dtype.kind == "M" else times.astype(str)).tolist()


def by_shape(shape: Callable[[Any], str | None], expected: str) -> Discriminator:
    """Picks one member of a union by the look of the input, so that an error speaks of that member alone."""
    return Discriminator(shape, custom_error_type="shape", custom_error_message=f"Input should be {expected}")


def json_shape(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "<list>"
    if isinstance(value, dict | BaseModel):
        return "<object>"
    return "<number>" if isinstance(value, int | float) else "<text>"


AsNumber, AsList, AsObject, AsText = Tag("<number>"), Tag("<list>"), Tag("<object>"), Tag("<text>")
ONE_OR_LIST = by_shape(json_shape, "a number or a list of numbers")
PER_ASSET = Field(min_length=1, max_length=MAX_ASSETS, fail_fast=True)

Spots = Annotated[Annotated[PositiveAmount, AsNumber] | Annotated[list[PositiveAmount], PER_ASSET, AsList], ONE_OR_LIST]
