"""The operator's limits on one request."""

from typing import TypeVar

from pydantic import ByteSize

from stopwise.methods.protocol import Size
from stopwise.spec import ChainRequest, FieldError, InvalidRequest, Paths, Request, invalid
from stopwise_service.settings import Limits

Timed = TypeVar("Timed", Request, ChainRequest)


def check_size(request: Request, limits: Limits, size: Size) -> None:
    """Raises `InvalidRequest` if the request is too large for this server."""
    own_paths = "/model/values" if isinstance(request.model, Paths) else None
    demands = [
        (own_paths or "/model", "max_assets", size.assets, "assets"),
        ("/contract", "max_dates", size.dates, "dates"),
        (own_paths or "/solver/paths", "max_paths", size.paths, "paths"),
        ("", "max_memory", ByteSize(size.memory_bytes), "of memory in each worker"),
        ("/solver/max_seconds", "max_seconds", timed(request, limits).solver.max_seconds, "seconds"),
    ]
    errors = [
        FieldError(pointer=pointer, detail=f"This needs {show(amount)} {unit}; {allowance(limits, setting)}")
        for pointer, setting, amount, unit in demands
        if amount > getattr(limits, setting)
    ]
    if errors:
        raise InvalidRequest(errors)


def check_rows(count: int, limits: Limits) -> None:
    if count > limits.max_batch_rows:
        raise invalid("", f"The book has {count:,} rows, ladders included; {allowance(limits, 'max_batch_rows')}")


def timed(request: Timed, limits: Limits) -> Timed:
    """The request with the server's time limit, if it names none and the default is longer."""
    if "max_seconds" in request.solver.model_fields_set or request.solver.max_seconds <= limits.max_seconds:
        return request
    return request.model_copy(update={"solver": request.solver.model_copy(update={"max_seconds": limits.max_seconds})})


def allowance(limits: Limits, setting: str) -> str:
    return f"this server allows {show(getattr(limits, setting))} (STOPWISE_{setting.upper()})"


def show(amount: float) -> str:
    return amount.human_readable(separator=" ") if isinstance(amount, ByteSize) else f"{amount:,.12g}"
