"""What every method's Greeks share: which are wanted, how accurately, and their places in the result.

A method takes `wanted(deal)`, finds an `Estimate` for each, refines while any of `shortfalls` is above 1, and returns
`assemble`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from math import comb, inf
from typing import Any, NamedTuple

from stopwise.market.clock import MOMENT
from stopwise.market.shifts import TIME, RiskFactor, correlation_factor
from stopwise.models.capabilities import Correlated, DiscreteTime
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate
from stopwise.spec.request import GreekName
from stopwise.spec.result import Bucket, Greeks

MOST_CROSSED_ASSETS = 10
AIMS: Mapping[str, float] = {"delta": 0.002, "gamma": 0.012, "vega": 0.004, "rho": 0.008}
"""By default, on one asset: standard errors to stay within, as shares of the values."""
ZERO = Estimate(value=0.0, std_error=0.0)
_SMALL = 0.25
"""A Greek's aim is a share of itself, or of this much of the largest of its name if that is more."""


class Sensitivity(NamedTuple):
    """One number among the Greeks: the derivative by `factor`, and for gamma and cross-gamma by `other` too."""

    name: GreekName
    factor: RiskFactor
    other: RiskFactor | None = None


def wanted(deal: Deal) -> list[Sensitivity]:
    """All that the request asks for and the model has. Cross-gamma brings gamma along, which is its diagonal."""
    if "greeks" not in deal.request.outputs:
        return []
    only = _only(deal)
    names = only and {*only, *(["gamma"] if "cross_gamma" in only else [])}
    unread = _unread_forwards(deal)
    return [each for each in _sensitivities(deal) if (not names or each.name in names) and each not in unread]


def _unread_forwards(deal: Deal) -> dict[Sensitivity, Estimate]:
    """A forward that starts after the contract's last date has no delta, so it needs no valuation."""
    later = [factor for factor in deal.model.risk_factors() if factor.greek == "forward_deltas"][1:]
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
    return deal.request.greeks.relative_tolerance if deal.request.greeks else None


def aims(deal: Deal, default: Mapping[str, float] = AIMS) -> Mapping[str, float]:
    """By name, the standard error to reach, as a share of the Greek. Some names have no aim."""
    asked = tolerance(deal)
    return default if asked is None else dict.fromkeys(_only(deal) or AIMS, asked)


def shortfalls(found: Mapping[Sensitivity, Estimate], aim: Mapping[str, float]) -> dict[str, float]:
    """By name, the largest error as a multiple of its aim. Greeks that cannot be told from zero have no aim."""
    by_name = defaultdict[str, list[Estimate]](list)
    for each, estimate in found.items():
        by_name[each.name].append(estimate)
    return {name: error / share for name, share in aim.items() if (error := _relative_error(by_name[name])) < 1}


def _relative_error(estimates: list[Estimate]) -> float:
    """The largest among Greeks of one name. One that is small beside the others needs no more digits than they do."""
    least = _SMALL * max((abs(each.value) for each in estimates), default=0.0)
    sizes = [max(abs(each.value), least) for each in estimates]
    shares = (
        each.std_error / size if size else inf for each, size in zip(estimates, sizes, strict=True) if each.std_error
    )
    return max(shares, default=0.0)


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
    """Of Greeks that are missing, and of a tolerance that was set and missed."""
    if greeks is None:
        return
    applying = dict.fromkeys(each.name for each in wanted(deal))
    empty = [name for name in dict.fromkeys(_only(deal) or applying) if not getattr(greeks, name)]
    if alien := [name for name in empty if name not in applying]:
        yield f"These Greeks do not apply to this model and its inputs: {', '.join(alien)}."
    if left_out := [name for name in empty if name in applying]:
        why = "Their inputs cannot move, or they take long: name them in `greeks.only`, and allow more `max_seconds`"
        yield f"These Greeks were left out: {', '.join(left_out)}. {why}."
    if missed := [
        name for name, aim in aims(deal, {}).items() if _relative_error(_flattened(getattr(greeks, name))) > aim
    ]:
        yield f"The Greeks' tolerance was not met for {', '.join(missed)}. Their bias falls with the price's tolerance."


def _only(deal: Deal) -> list[GreekName] | None:
    return deal.request.greeks.only if deal.request.greeks else None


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
