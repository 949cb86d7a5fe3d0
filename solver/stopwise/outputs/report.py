"""Writes a method's valuation as a result."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from pydantic_core import to_json

from stopwise.market.surface_calibration import TOLERANCE
from stopwise.outputs import greeks, settlement
from stopwise.outputs.provenance import provenance
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate, Interval, Result, SurfaceFit, invalid
from stopwise.spec.result import CashFlow, Diagnostics, ErrorBudget, ExerciseReport, Exposure, Greeks, InventoryReport
from stopwise.spec.solver import INTERVAL_KINDS, IntervalKind
from stopwise.spec.theory import Theory
from stopwise.version import __version__


class PriceInterval(Protocol):
    """A best estimate, between two ends that hold the true value."""

    @property
    def low(self) -> float: ...

    @property
    def centre(self) -> float: ...

    @property
    def high(self) -> float: ...

    @property
    def half_width(self) -> float: ...


class Enclosure(NamedTuple):
    """The interval of a method that does not sample."""

    low: float
    centre: float
    high: float

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2


@dataclass(frozen=True)
class Valuation:
    """What a method found, in today's currency and to the holder."""

    price: PriceInterval
    lower_bound: Estimate
    upper_bound: Estimate | None
    error_budget: ErrorBudget
    european: Estimate | None
    theory: Theory
    diagnostics: Diagnostics
    greeks: Greeks | None = None
    exercise: ExerciseReport | None = None
    exposure: Exposure | None = None
    cash_flows: list[CashFlow] | None = None
    inventory: InventoryReport | None = None
    surfaces: Sequence[SurfaceFit] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The solver's settings that the method chose."""
    warnings: Sequence[str] = ()
    limit: str = ""
    """What keeps the interval from narrowing, as the end of a sentence."""
    final: bool = False
    """Whether no other method could narrow it."""

    @staticmethod
    def deterministic(
        price: Enclosure, european: Estimate | None, theory: Theory, grids: list[int], **more: Any
    ) -> "Valuation":
        """Without sampling, the bounds are the interval's ends, and all of its width is discretisation."""
        lower, upper = (Estimate(value=end + 0.0, std_error=0.0) for end in (price.low, price.high))
        budget = ErrorBudget(sampling=0.0, duality_gap=0.0, discretisation=price.half_width)
        work = Diagnostics(
            features=[],
            lookahead=[],
            fits=0,
            children=0,
            replicates=0,
            valuation_paths=0,
            grids=grids,
            precision="float64",
        )
        return Valuation(price, lower, upper, budget, european, theory, work, **more)


def interval_of(deal: Deal, price: PriceInterval, kind: IntervalKind | None = None) -> Interval:
    """While a job runs, its method is not yet known, and the kind goes by whether the interval was sampled."""
    return Interval(
        low=price.low + 0.0,
        high=price.high + 0.0,
        kind=kind or ("estimate" if isinstance(price, Enclosure) else "confidence"),
        confidence=deal.solver.confidence,
        covers="policy_value" if deal.on_own_paths else "price",
    )


def _with_extrinsic(inventory: InventoryReport | None, price: float) -> InventoryReport | None:
    if not inventory or inventory.intrinsic is None:
        return inventory
    return inventory.model_copy(update={"extrinsic": price - inventory.intrinsic})


def _of_the_contract(deal: Deal, price: float) -> dict[str, Any]:
    """The figures that only a bond, or a contract with a payment lag, has."""
    if (owed := deal.script.unsettled) is not None:
        return {"unsettled": sum(amount * deal.model.discount(0.0, time) for time, amount in owed.items()) + 0.0}
    if not (bond := deal.script.quoting):
        return {}
    return {"accrued": bond.accrued, "clean_price": price - bond.accrued, **bond.yields(price)}


def _smoothed(surfaces: Sequence[SurfaceFit]) -> list[str]:
    return [
        f"The surface of asset {asset} has arbitrage, and was smoothed. The quote at time {fit.time:g} and strike "
        f"{fit.strike:g} is missed by {abs(fit.worst_error) * 1e4:.0f} basis points."
        for asset, fit in enumerate(surfaces)
        if abs(fit.worst_error) > TOLERANCE
    ]


def report(deal: Deal, method: str, found: Valuation, seconds: float) -> Result:
    solver, half_width, wanted = deal.solver, found.price.half_width, deal.tolerance(found.price.centre)
    settings = {**found.settings, "method": method}
    if solver.tolerance is None and solver.relative_tolerance is None:
        settings["tolerance"] = min(wanted, 1e15) or None
    warnings = [*deal.warnings, *_smoothed(found.surfaces), *found.warnings, *greeks.warnings(deal, found.greeks)]
    if any(getattr(found, output) is None for output in deal.outputs):
        warnings.append("max_seconds ran out before all the outputs were computed.")
    if half_width > wanted:
        warnings.append(f"The half-width is {half_width:.3g}, above the tolerance of {wanted:.3g}: {found.limit}.")
    result = Result(
        price=found.price.centre + 0.0,  # never -0.0
        interval=interval_of(deal, found.price, INTERVAL_KINDS[method]),
        converged=half_width <= wanted,
        lower_bound=found.lower_bound,
        upper_bound=found.upper_bound,
        error_budget=found.error_budget,
        european=found.european,
        **_of_the_contract(deal, found.price.centre),
        state=deal.script.state() or None,
        theory=found.theory,
        greeks=settlement.greeks(deal, found.greeks, found.price.centre, half_width),
        exercise=found.exercise,
        exposure=settlement.exposure(deal, found.exposure),
        cash_flows=found.cash_flows,
        inventory=_with_extrinsic(found.inventory, found.price.centre),
        surfaces=list(found.surfaces),
        solver=solver.with_choices(settings),
        diagnostics=found.diagnostics,
        year_fractions=deal.year_fractions,
        warnings=list(dict.fromkeys(warnings)),
        seconds=seconds,
        version=__version__,
        provenance=provenance(deal.request),
    )
    plain = result.model_dump()
    text = to_json(plain)
    try:
        if b"NaN" in text or b"Infinity" in text:  # much the faster, but a warning may hold those words too
            json.dumps(plain, allow_nan=False, default=str)
    except ValueError:
        raise invalid("/contract", "A figure of the result left floating point: the amounts are too extreme") from None
    return result
