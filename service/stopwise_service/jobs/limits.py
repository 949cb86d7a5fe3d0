"""The operator's limits on one request, of whatever kind."""

from typing import Any, TypeVar, cast

from pydantic import ByteSize

from stopwise.methods.protocol import Size
from stopwise.spec import CalibrationRequest, ChainRequest, FieldError, InvalidRequest, Paths, Request, invalid
from stopwise.spec.portfolios import PortfolioRequest, Trade
from stopwise_service.jobs.sizes import profit_bytes, repeats
from stopwise_service.settings import Limits

AnyRequest = Request | ChainRequest | CalibrationRequest | PortfolioRequest
Timed = TypeVar("Timed", bound=AnyRequest | Trade)


def check_request(request: AnyRequest, limits: Limits) -> None:
    """Raises `InvalidRequest`. It builds nothing from the request, so it goes before all else."""
    check_seconds(request, limits)
    check_repeats(request, limits)
    if isinstance(request, PortfolioRequest):
        _check_portfolio(request, limits)


def check_seconds(request: AnyRequest | Trade, limits: Limits, pointer: str = "") -> None:
    if solver := timed(request, limits).solver:
        _check(limits, (f"{pointer}/solver/max_seconds", "max_seconds", solver.max_seconds, "seconds"))


def check_repeats(request: AnyRequest, limits: Limits) -> None:
    for pointer, what, size in repeats(request):
        if size > limits.max_repeated:
            raise invalid(pointer, f"{what} come to {show(ByteSize(size))}; {allowance(limits, 'max_repeated')}")


def check_size(limits: Limits, size: Size, /, dates: str = "/contract", own_paths: str = "") -> None:
    """Raises `InvalidRequest` if a job or a trade is too large for this server. The rest are pointers to blame."""
    _check(
        limits,
        (own_paths or "/model", "max_assets", size.assets, "assets"),
        (dates, "max_dates", size.dates, "dates"),
        (own_paths or "/solver/paths", "max_paths", size.paths, "paths"),
        ("", "max_memory", ByteSize(size.memory_bytes), "of memory in each worker"),
    )


def pointers_to_blame(request: AnyRequest) -> dict[str, str]:
    """The pointers that `check_size` takes."""
    if isinstance(request, ChainRequest):
        return {"dates": "/dates"}
    if isinstance(request, CalibrationRequest):
        return {"dates": "/swaptions" if request.swaptions else "/surface"}
    return {"own_paths": "/model/values"} if isinstance(getattr(request, "model", None), Paths) else {}


def timed(request: Timed, limits: Limits) -> Timed:
    """The request with the server's time limit, wherever it names none and the default is longer."""
    changes: dict[str, Any] = {}
    solver = request.solver
    if solver and solver.max_seconds > limits.max_seconds and "max_seconds" not in solver.model_fields_set:
        changes["solver"] = solver.model_copy(update={"max_seconds": limits.max_seconds})
    if isinstance(request, PortfolioRequest):
        changes["trades"] = [timed(each, limits) if isinstance(each, Trade) else each for each in request.trades]
    return cast(Timed, request.model_copy(update=changes)) if changes else request


def _check_portfolio(request: PortfolioRequest, limits: Limits) -> None:
    _check(
        limits,
        ("/trades", "max_batch_rows", len(request.trades), "trades"),
        ("/scenarios", "max_stored_book", ByteSize(profit_bytes(request)), "for each trade's profit in each scenario"),
    )
    for number, trade in enumerate(request.trades):
        if isinstance(trade, Trade):
            check_seconds(trade, limits, f"/trades/{number}")


def _check(limits: Limits, *demands: tuple[str, str, float, str]) -> None:
    """Each demand is a pointer, a setting, an amount and its unit."""
    errors = [
        FieldError(pointer=pointer, detail=f"This needs {show(amount)} {unit}; {allowance(limits, setting)}")
        for pointer, setting, amount, unit in demands
        if amount > getattr(limits, setting)
    ]
    if errors:
        raise InvalidRequest(errors)


def allowance(limits: Limits, setting: str) -> str:
    return f"this server allows {show(getattr(limits, setting))} (STOPWISE_{setting.upper()})"


def show(amount: float) -> str:
    return amount.human_readable(separator=" ") if isinstance(amount, ByteSize) else f"{amount:,.12g}"
