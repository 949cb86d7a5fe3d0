"""The operator's limits on one request, of whatever kind."""

from typing import TypeVar, cast

from pydantic import ByteSize

from stopwise.methods.protocol import Size
from stopwise.spec import CalibrationRequest, ChainRequest, FieldError, InvalidRequest, Paths, Request, invalid
from stopwise_service.jobs.sizes import repeated_bytes
from stopwise_service.settings import Limits

AnyRequest = Request | ChainRequest | CalibrationRequest
Timed = TypeVar("Timed", bound=AnyRequest)


def check_repeats(request: AnyRequest, limits: Limits) -> None:
    """Raises `InvalidRequest`. It builds nothing from the request, so it goes before all else."""
    if (size := ByteSize(repeated_bytes(request))) > limits.max_repeated:
        pointer, what = "", "Written out time by time, the schedules come to"
        if isinstance(request, ChainRequest):
            pointer, what = "/options", "Copied to every row, the columns and labels that have one value come to"
        raise invalid(pointer, f"{what} {show(size)}; {allowance(limits, 'max_repeated')}")


def check_size(request: AnyRequest, limits: Limits, size: Size) -> None:
    """Raises `InvalidRequest` if the request is too large for this server."""
    own_paths = "/model/values" if isinstance(request.model, Paths) else None
    dated = next((f"/{name}" for name in ("contract", "dates", "swaptions") if getattr(request, name, None)), "")
    demands = [
        (own_paths or "/model", "max_assets", size.assets, "assets"),
        (dated, "max_dates", size.dates, "dates"),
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


def timed(request: Timed, limits: Limits) -> Timed:
    """The request with the server's time limit, if it names none and the default is longer."""
    if "max_seconds" in request.solver.model_fields_set or request.solver.max_seconds <= limits.max_seconds:
        return request
    solver = request.solver.model_copy(update={"max_seconds": limits.max_seconds})
    return cast(Timed, request.model_copy(update={"solver": solver}))


def allowance(limits: Limits, setting: str) -> str:
    return f"this server allows {show(getattr(limits, setting))} (STOPWISE_{setting.upper()})"


def show(amount: float) -> str:
    return amount.human_readable(separator=" ") if isinstance(amount, ByteSize) else f"{amount:,.12g}"
