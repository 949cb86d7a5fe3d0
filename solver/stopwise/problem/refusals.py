"""The checks that refuse a deal whose parts are each valid, but do not go together."""

from stopwise.arrays import LARGEST_EXPONENT
from stopwise.contracts.expressions.analysis import single_level
from stopwise.contracts.expressions.tree import with_known_rates
from stopwise.market.swaps import Swap
from stopwise.models.capabilities import DiscreteTime, ShortRate
from stopwise.models.diffusion import Diffusion
from stopwise.problem.inventory_checks import check_inventory
from stopwise.problem.stationarity import check_perpetual
from stopwise.problem.terms import EXPOSURE, Terms
from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.base import MAX_DATES
from stopwise.spec.request import MAX_EXPOSURE_DATES

_EXERCISE = "/contract/exercise"
_LEAST_AMOUNT = 1e-301
"""The default tolerance of so small a contract, a millionth of this, is still a normal floating-point number."""
_LEAST_RATIO = 1e-30
"""The methods raise ratios of amounts to powers, and the tenth power of this is still in floating point."""


def check_deal(deal: Terms) -> None:
    """Raises `InvalidRequest`."""
    _check_sizes(deal)
    if not isinstance(deal.model, ShortRate) and (
        "swap" in deal.script.observes or isinstance(deal.script.linear, Swap)
    ):
        raise invalid(
            "/contract/type",
            f"A {deal.request.contract.type} needs a model of interest rates, such as hull_white",
        )
    if deal.script.barriers and not isinstance(deal.model, Diffusion):
        pointer = deal.script.barriers[0].when.pointer
        raise invalid(pointer, "This model has no values between its dates: watch the barrier on dates")
    if deal.script.barriers and isinstance(deal.model, Diffusion) and deal.model.seasonal:
        raise invalid("/contract", "This model's spot is a price for each date: watch the barrier on dates")
    if deal.script.inventory:
        check_inventory(deal.script, deal.model, deal.request)
    if deal.style == "american" and deal.script.running:
        raise invalid("/contract/running", "American exercise has no dates to pay `running` on: use an event")
    if deal.style == "american" and isinstance(deal.model, DiscreteTime):
        raise invalid(_EXERCISE + "/style", "This model has no values between its dates: use bermudan exercise")
    if deal.windows and (level := single_level(with_known_rates(deal.script.payoff.root, deal.model.known_rates))):
        raise invalid(
            deal.script.payoff.pointer,
            f"{level.text} holds only in an instant, which no date or node can catch: write it with >= or <=",
        )
    if deal.script.exit and isinstance(deal.model, DiscreteTime):
        raise invalid("/contract/exit", "This model has no values between its dates, when an exit would come")
    if deal.is_game and deal.on_own_paths:
        raise invalid("/model/type", "A contract that both sides may end needs a model, to bound each side's rule")
    if deal.script.exit and deal.script.exit.hazard(deal.horizon) > LARGEST_EXPONENT:
        raise invalid("/contract", "At this intensity the chance of no exit leaves floating point: 0.05 is 5%")
    if deal.style == "perpetual":
        check_perpetual(deal.model, deal.script)
    if isinstance(deal.model, DiscreteTime):
        deal.model.check_dates(sorted({*deal.decisions, *deal.event_times}))
    if "cash_flows" in deal.outputs and (deal.style == "perpetual" or deal.on_own_paths):
        raise invalid("/outputs", "Cash flows need a model and a last date. The `exercise` report needs neither")
    if deal.request.exposure:
        _check_exposure(deal)
    horizon = max(deal.horizon, 1e-6)
    for pointer, curve in (("/model/rate", deal.model.rate), ("/discount_spread", deal.model.discounting)):
        if abs(curve(horizon)) > LARGEST_EXPONENT:
            raise invalid(pointer, "Over this horizon the discount factor leaves floating point: 0.05 is 5%")
    if deal.model.positive and deal.model.log_moments(horizon)[1].diagonal().max() * horizon > LARGEST_EXPONENT:
        raise invalid("/model/volatility", "Over this horizon the prices leave floating point: 0.2 is 20%")


def _check_sizes(deal: Terms) -> None:
    solver, model = deal.request.solver, deal.model
    spots = model.start[: model.assets].tolist() if model.positive else []
    largest = max([deal.script.scale, *spots])
    if 0 < largest < _LEAST_AMOUNT:
        raise invalid("/contract", f"Amounts of {largest:g} are too small for floating point: use a smaller unit")
    for pointer, name, size, whole in (
        ("/model", "spot", min(spots, default=None), largest),
        ("/solver/tolerance", "tolerance", solver.tolerance, largest or 1.0),
        ("/solver/relative_tolerance", "relative tolerance", solver.relative_tolerance, 1.0),
    ):
        if size and size < _LEAST_RATIO * whole:
            raise invalid(pointer, f"A {name} of {size:g} is too small to compute with, beside amounts of {whole:g}")


def _check_exposure(deal: Terms) -> None:
    times = deal.exposure_times
    if not 0 < len(times) <= MAX_EXPOSURE_DATES:
        raise invalid(EXPOSURE, f"There must be 1 to {MAX_EXPOSURE_DATES:,} from today on, and not {len(times):,}")
    if deal.style == "perpetual" and times[-1] > MAX_DATES * deal.horizon:
        raise invalid(EXPOSURE, f"A perpetual contract is followed for at most {MAX_DATES:,} of its dates")
    if isinstance(deal.model, DiscreteTime):
        try:
            deal.model.check_dates([time for time in times if time < deal.horizon])
        except InvalidRequest as error:
            raise invalid(EXPOSURE, error.errors[0].detail.replace("The contract", "The exposure")) from None
