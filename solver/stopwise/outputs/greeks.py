"""What every method's Greeks share: which are wanted, how accurately, and their places in the result.

A method takes `wanted(deal)`, finds an `Estimate` for each, refines while any of `shortfalls` is above 1, and returns
`assemble`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from math import comb
from typing import Any, NamedTuple, get_args

from stopwise.arrays import TINY
from stopwise.market.clock import MOMENT
from stopwise.market.shifts import TIME, RiskFactor, correlation_factor
from stopwise.models.capabilities import Correlated, DiscreteTime
from stopwise.problem.deal import FINEST_DEFAULT, Deal
from stopwise.spec import Estimate
from stopwise.spec.request import GreekName
from stopwise.spec.result import Bucket, Greeks

MOST_CROSSED_ASSETS = 10
"""With more assets there are no Greeks by pair, whose number grows as the square."""
DEFAULT_TOLERANCE = 0.01
"""A warning names any Greek whose standard error is a larger share of it."""
AIMS: Mapping[str, float] = dict.fromkeys(get_args(GreekName), DEFAULT_TOLERANCE) | {
    "delta": 0.002,
    "vega": 0.004,
    "rho": 0.008,
}
"""By default, where it is cheap: standard errors to stay within, as shares of the values."""
_MAIN = "delta", "gamma", "vega", "rho"
"""A request's tolerance holds for these, unless it names its own."""
ZERO = Estimate(value=0.0, std_error=0.0)
_SMALL = 0.25
"""A Greek's aim is a share of itself, or of this much of the largest of its name if that is more."""
_LEAST_STAKE = FINEST_DEFAULT / DEFAULT_TOLERANCE
"""A Greek near 0 counts as one that changes the price by this share of the deal's scale, over a typical move of its
input. Its error then need not move the price by less than the finest default tolerance."""
_TYPICAL_RATE = 0.05
"""A usual size of a rate, which sets the scale of its Greeks and enters no value."""


class Sensitivity(NamedTuple):
    """One number among the Greeks: the derivative by `factor`, and for gamma and cross-gamma by `other` too."""

    name: GreekName
    factor: RiskFactor
    other: RiskFactor | None = None


def wanted(deal: Deal) -> list[Sensitivity]:
    """All that the request asks for and the model has. Cross-gamma brings gamma along, which is its diagonal."""
    if "greeks" not in deal.outputs:
        return []
    only = _only(deal)
    names = only and {*only, *(["gamma"] if "cross_gamma" in only else [])}
    found = [each for each in _sensitivities(deal) if not names or each.name in names]
    unread = _unread_forwards(deal) if any(each.name == "forward_deltas" for each in found) else {}
    return [each for each in found if each not in unread] if unread else found


def _unread_forwards(deal: Deal) -> dict[Sensitivity, Estimate]:
    """A forward price that starts after the contract's last date has no delta, so it needs no valuation."""
    later = [factor for factor in deal.model.risk_factors() if factor.greek == "forward_deltas" and deal.model.assets][
        1:
    ]
    return {
        Sensitivity(factor.greek, factor): ZERO
        for factor in later
        if deal.clock.time(factor.pillar or 0.0, "/model") > max(deal.horizon, 0.0) + MOMENT
    }


def _sensitivities(deal: Deal) -> Iterator[Sensitivity]:
    model, factors = deal.model, deal.model.risk_factors()
    spots = [factor for factor in factors if factor.greek == "delta"]
    yield from (Sensitivity(factor.greek, factor) for factor in factors)
    yield from (Sensitivity("gamma", spot, spot) for spot in spots)
    if not isinstance(model, DiscreteTime) and deal.style != "perpetual" and deal.horizon > 0:
        yield Sensitivity("theta", TIME)
    if isinstance(model, Correlated) and model.assets <= MOST_CROSSED_ASSETS:
        for first, second in combinations(range(model.assets), 2):
            yield Sensitivity("cross_gamma", spots[first], spots[second])
            yield Sensitivity("correlation", correlation_factor(model.correlation, first, second))
    for factor in factors:
        if factor.curve or (factor.greek == "rho" and not model.assets and not isinstance(model, DiscreteTime)):
            yield from (Sensitivity(each.greek, each) for each in factor.buckets())


def tolerance(deal: Deal) -> float | None:
    """The relative standard error that the request sets for the Greeks, if any."""
    return deal.greeks.relative_tolerance if deal.greeks else None


def aims(deal: Deal, default: Mapping[str, float] = AIMS) -> Mapping[str, float]:
    """By name, the standard error to reach, as a share of the Greek. Some names have no aim."""
    asked = tolerance(deal)
    return default if asked is None else dict.fromkeys(_only(deal) or _MAIN, asked)


def shortfalls(found: Mapping[Sensitivity, Estimate], aim: Mapping[str, float], deal: Deal) -> dict[str, float]:
    """By name, the largest error as a multiple of its aim."""
    by_name = defaultdict[str, list[Estimate]](list)
    for each, estimate in found.items():
        by_name[each.name].append(estimate)
    return {name: _relative_error(deal, name, by_name[name]) / share for name, share in aim.items()}


def _relative_error(deal: Deal, name: str, estimates: list[Estimate]) -> float:
    return max(relative_errors(deal, name, estimates), default=0.0)


def relative_errors(deal: Deal, name: str, estimates: list[Estimate]) -> list[float]:
    """Of the Greeks of one name. One that is small beside the others needs no more digits than they do."""
    if not any(each.std_error for each in estimates):
        return [0.0] * len(estimates)
    least = _SMALL * max(abs(each.value) for each in estimates) + TINY
    stakes = typical_move(deal, name) / (_LEAST_STAKE * deal.scale)
    return [min(each.std_error / max(abs(each.value), least), each.std_error * stakes) for each in estimates]


def typical_move(deal: Deal, name: str) -> float:
    """Of the input that a Greek is the derivative by, or its square for a second derivative. It sets scales alone."""
    if name == "theta":
        return deal.lifetime
    if name == "correlation":
        return 1.0
    if name in ("vega", "vega_buckets"):
        return max((each.level for each in deal.model.risk_factors() if each.greek == "vega"), default=0.0)
    if name in ("rho", "curve", "forward_curve") or not deal.model.assets:
        return _TYPICAL_RATE
    return float(deal.model.deviations(deal.lifetime).max(initial=0.0)) ** (2 if name.endswith("gamma") else 1)


def assemble(deal: Deal, found: Mapping[Sensitivity, Estimate]) -> Greeks:
    """The result's Greeks, from an estimate for each of `wanted`. Names that have no estimates stay empty."""
    by_name = defaultdict[str, dict[Sensitivity, Estimate]](dict)
    for each in wanted(deal):
        if each in found:
            by_name[each.name][each] = found[each]
    if "forward_deltas" in by_name:
        by_name["forward_deltas"] |= _unread_forwards(deal)
    fields: dict[str, Any] = {}
    for name, estimates in by_name.items():
        if name in ("rho", "theta"):
            (fields[name],) = estimates.values()
        elif name == "vega_buckets" and (reading := getattr(deal.model, "reading", None)):
            fields[name] = reading.by_node([*estimates.values()]) if len(estimates) == len(reading.swaptions) else []
        elif name in ("curve", "forward_curve", "vega_buckets", "forward_deltas"):
            fields[name] = [bucket(deal, each.factor, estimate) for each, estimate in estimates.items()]
        elif name in ("cross_gamma", "correlation"):
            diagonal = [*by_name["gamma"].values()] if name == "cross_gamma" else [ZERO] * deal.model.assets
            complete = len(estimates) == comb(deal.model.assets, 2)
            fields[name] = _symmetric(diagonal, estimates) if complete else []
        else:
            fields[name] = [*estimates.values()]
    if not isinstance(deal.model, DiscreteTime) and (deal.style == "perpetual" or deal.horizon <= 0):
        fields["theta"] = ZERO  # seen from one decision date, a perpetual contract is the same as from the next
    only = _only(deal)
    return Greeks(**{name: value for name, value in fields.items() if not only or name in only})


def warnings(deal: Deal, greeks: Greeks | None) -> Iterator[str]:
    """Of Greeks that are missing, or less accurate than their tolerance."""
    if greeks is None:
        return
    applying = dict.fromkeys(each.name for each in wanted(deal))
    empty = [name for name in dict.fromkeys(_only(deal) or applying) if not getattr(greeks, name)]
    if alien := [name for name in empty if name not in applying]:
        yield f"These Greeks do not apply to this model and its inputs: {', '.join(alien)}."
    if left_out := [name for name in empty if name in applying]:
        why = "Their inputs cannot move, or they take long: name them in `greeks.only`, and allow more `max_seconds`"
        yield f"These Greeks were left out: {', '.join(left_out)}. {why}."
    asked = aims(deal, {})
    missed = [
        name for name in AIMS if name in applying and _misses(deal, greeks, name, asked.get(name, DEFAULT_TOLERANCE))
    ]
    if names := ", ".join(name for name in missed if name in asked):
        yield f"The Greeks' tolerance was not met for {names}. Their bias falls with the price's tolerance."
    if names := ", ".join(name for name in missed if name not in asked):
        how = "To work further on them, name them in `greeks.only` and set `greeks.relative_tolerance`"
        yield f"These Greeks have errors of over {DEFAULT_TOLERANCE:.0%}: {names}. {how}."


def _misses(deal: Deal, greeks: Greeks, name: str, share: float) -> bool:
    estimates = _flattened(getattr(greeks, name))
    is_sharp = all(each.std_error <= share * abs(each.value) for each in estimates)  # a book's usual row, and quick
    return not is_sharp and _relative_error(deal, name, estimates) > share


def _only(deal: Deal) -> list[GreekName] | None:
    return deal.greeks.only if deal.greeks else None


def _flattened(value: Any) -> list[Estimate]:
    return (
        [each for part in value for each in _flattened(part)] if isinstance(value, list) else [value] if value else []
    )


def bucket(deal: Deal, factor: RiskFactor, estimate: Estimate) -> Bucket:
    return Bucket(
        value=estimate.value,
        std_error=estimate.std_error,
        time=None if factor.pillar is None else deal.clock.fraction(factor.pillar, "/model"),
        asset=(factor.index or 0) if factor.greek == "vega_buckets" else None,
    )


def _symmetric(diagonal: list[Estimate], pairs: Mapping[Sensitivity, Estimate]) -> list[list[Estimate]]:
    matrix = [[estimate] * len(diagonal) for estimate in diagonal]
    for each, estimate in pairs.items():
        first, second = (each.factor.index or 0, each.other.index or 0) if each.other else each.factor.pair or (0, 0)
        matrix[first][second] = matrix[second][first] = estimate
    return matrix
