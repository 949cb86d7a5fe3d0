"""A position's sensitivities by the names of the market's factors.

A method finds those to its model's spots, volatilities, correlations and rate. The others are central differences of
whole solves in a bumped market: to dividends, to another currency's curve, to a quanto's terms, and at sticky strikes.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import combinations
from math import inf, log2, sqrt
from typing import Any, get_args

import numpy as np

from stopwise.market.scenarios import pillars
from stopwise.outputs.bumps import spot_bumps
from stopwise.outputs.greeks import DEFAULT_TOLERANCE, wanted
from stopwise.risk.sharing import Figure
from stopwise.risk.trades import Revaluation
from stopwise.risk.underlyings import Underlying
from stopwise.spec import Estimate, GreekSettings, InvalidRequest
from stopwise.spec.portfolio_results import Risk
from stopwise.spec.portfolios import RiskName, RiskSettings

Key = tuple[Any, ...]
"""The field of `Risk`, and then a factor's name, with another's or a pillar's time where the field has those."""
Sensitivities = dict[Key, Figure]

_FORWARD_BUMP = {True: 1 / 16, False: 1 / 2}
"""How many of the spot's deviations a bump moves the forward by: if solves can be refined, and if they are noisy."""
_LEAST_DEVIATION = 1e-3
"""Of a log spot over the contract's life. This floor keeps a bump above rounding where nothing is random."""
_LARGEST_BUMP = 1 / 4
"""Of a yield, per year, however short the contract. A curve or a surface runs on beyond the contract."""
_HALVINGS, _SMALL_BIAS = 8, DEFAULT_TOLERANCE / 2
"""A bump is halved at most so often, and not for a bias within this share of the derivative."""
_FINER = 1 / 16
"""The share of the tolerance for bumped solves, where a grid has one axis and so gets there cheaply."""


def method_greeks(settings: RiskSettings | None, underlying: Underlying) -> GreekSettings | None:
    """What to ask of a trade's method. A currency's second derivatives need the first."""
    if not settings or not settings.only:
        return settings
    only = [name for name in settings.only if name != "dividend"]
    only += ["delta"] * (not only or any(name.endswith("gamma") for name in only))
    if "delta" in only and any(underlying.market.assets[name].type == "forward_curve" for name in underlying.on):
        only.append("forward_deltas")
    return GreekSettings(only=list(dict.fromkeys(only)), relative_tolerance=settings.relative_tolerance)


def sensitivities(trade: Revaluation, settings: RiskSettings | None) -> tuple[Sensitivities, list[str], list[str]]:
    """Of one unit, in the portfolio's currency.

    Also the names of those that its method left out, and of those from whole solves that miss a tolerance that is set.
    """
    names = (settings and settings.only) or get_args(RiskName)
    by_solves = [*_of_yields(trade, names), *_of_quantos(trade, names)]
    found = summed([*_of_the_method(trade), *by_solves])
    if trade.underlying.market.sticky_strike and trade.deal.inputs.type == "local_volatility":
        by_solves += (sticky := list(_sticky(trade, names)))
        found = {key: figure for key, figure in found.items() if key[0] != "cross_gamma"} | dict(sticky)
    lacking = {each.name for each in wanted(trade.deal) if not getattr(trade.result.greeks, each.name, None)}
    converted = {key: figure for key, figure in summed(_converted(trade, found)).items() if key[0] in names}
    return converted, sorted(lacking & set(names)), _loose(by_solves, found, settings)


def _loose(checked: list[tuple[Key, Figure]], found: Sensitivities, settings: RiskSettings | None) -> list[str]:
    """Each error is held against the largest figure of its name."""
    if not settings or not (share := settings.relative_tolerance):
        return []
    held = settings.only or ("delta", "gamma", "vega", "rho")
    largest = {name: max((abs(x) for key, (x, _) in found.items() if key[0] == name), default=0.0) for name in held}
    return sorted({name for (name, *_), (_, error) in checked if 0 < share * largest.get(name, 0.0) < error})


def summed(terms: Iterable[tuple[Key, Figure]], into: Sensitivities | None = None) -> Sensitivities:
    """Errors add in full, since they are biases, or noise from shared seeds."""
    sums: Sensitivities = {} if into is None else into
    for key, (value, error) in terms:
        so_far, errors = sums.get(key, (0.0, 0.0))
        sums[key] = so_far + value, errors + error
    return sums


def risk_of(found: Sensitivities) -> Risk:
    fields: dict[str, Any] = {}
    for (field, *names), (value, error) in sorted(found.items(), key=lambda each: _order(each[0])):
        estimate = {"value": value, "std_error": error}
        if not names:
            fields[field] = estimate
        elif len(names) == 1:
            fields.setdefault(field, {})[names[0]] = estimate
        elif isinstance(names[1], str):
            for first, second in (names, names[::-1]):
                fields.setdefault(field, {}).setdefault(first, {})[second] = estimate
        else:
            fields.setdefault(field, {}).setdefault(names[0], []).append(estimate | {"time": names[1]})
    return Risk.model_validate(fields)


def _order(key: Key) -> Key:
    return tuple(0.0 if part is None else part for part in key)


def _figure(estimate: Estimate) -> Figure:
    return estimate.value, estimate.std_error


def _times(weight: float, figure: Figure) -> Figure:
    return weight * figure[0], abs(weight) * figure[1]


def _of_the_method(trade: Revaluation) -> Iterator[tuple[Key, Figure]]:
    """The factors of one model, such as the two of a currency's rates, count as moving together."""
    if not (greeks := trade.result.greeks):
        return
    on, currency = trade.underlying.on, trade.underlying.currency
    owners = on or (currency,)
    for field in ("delta", "gamma", "vega"):
        for index, each in enumerate(getattr(greeks, field)):
            yield (field, owners[index if len(owners) > 1 else 0]), _figure(each)
    if greeks.rho:
        yield ("rho", currency), _figure(greeks.rho)
    if greeks.theta:
        yield ("theta",), _figure(greeks.theta)
    for field in ("cross_gamma", "correlation"):
        for first, second in combinations(range(len(on)), 2) if (matrix := getattr(greeks, field)) else ():
            yield (field, *sorted((on[first], on[second]))), _figure(matrix[first][second])
    for field in ("curve", "forward_curve", "vega_buckets", "forward_deltas"):
        for each in getattr(greeks, field):
            owner = currency if field.endswith("curve") else owners[each.asset or 0 if len(owners) > 1 else 0]
            if each.time is not None or field == "forward_curve":
                yield (field, owner, each.time), _figure(each)
    # A forward curve has no spot: its delta is to all its forwards at once.
    yield from ((("delta", owners[0]), _figure(each)) for each in greeks.forward_deltas)


def _of_yields(trade: Revaluation, names: Collection[str]) -> Iterator[tuple[Key, Figure]]:
    """Another currency's rate is the yield of its pair, and a part of the drift of its assets."""
    market, on, size = trade.underlying.market, trade.underlying.on, _yield_bump(trade)
    for name in on if "dividend" in names else ():
        if name in market.listed and hasattr(market.listed[name], "dividend_yield"):
            yield ("dividend", name), _derivatives(trade, ("dividend_yield", name), size)[0]
    quantos = (market.assets[name].currency for name in on if market.assets[name].currency != trade.underlying.currency)
    for currency in dict.fromkeys([*quantos, *(market.pairs[name] for name in on if name in market.pairs)]):
        # If the trade also pays in this currency, the method has the part through `rate`, and `moved` has the rest.
        moved = partial(_with_foreign_rate, trade, currency)
        if "rho" in names:
            yield ("rho", currency), _derivatives(trade, ("foreign", currency), size, moved)[0]
        factors = pillars(market.currencies[currency], "rate") if "curve" in names else []
        for place, factor in enumerate(factors):
            one = partial(moved, weights=[float(each is factor) for each in factors])
            slope = _derivatives(trade, ("foreign", currency, place), size, one)[0]
            yield ("curve", currency, market.clock.fraction(factor.pillar or 0.0, "")), slope


def _with_foreign_rate(trade: Revaluation, currency: str, size: float, weights: list[float] | None = None) -> Any:
    inputs = trade.underlying.inputs({("rate", currency): [size * each for each in weights] if weights else size})
    return inputs.model_copy(update={"rate": trade.deal.inputs.rate})


def _of_quantos(trade: Revaluation, names: Collection[str]) -> Iterator[tuple[Key, Figure]]:
    """A quanto's drift has the term -σ Σ ± ρ σ_fx over its pairs. One bump of that sum gives all its parts."""
    if not {"vega", "correlation"} & {*names}:
        return
    market, currency = trade.underlying.market, trade.underlying.currency
    for place, quanto in enumerate(getattr(trade.deal.inputs, "quanto", ())):
        name = trade.underlying.on[quanto.asset]
        size = _rounded(min(_FORWARD_BUMP[trade.refines_cheaply] / sqrt(trade.deal.lifetime), 1.0))
        slope = _derivatives(trade, ("quanto", name), size, partial(_with_quanto, trade.deal.inputs, place))[0]
        for pair, sign in market.quanto_pairs(name, currency).items():
            yield ("vega", pair), _times(sign * market.correlation(name, pair), slope)
            if pair != name:
                yield ("correlation", *sorted((name, pair))), _times(sign * market.assets[pair].volatility, slope)


def _with_quanto(inputs: Any, place: int, size: float) -> Any:
    terms = list(inputs.quanto)
    product = terms[place].correlation * terms[place].fx_volatility + size
    terms[place] = terms[place].model_copy(update={"fx_volatility": 1.0, "correlation": product})
    return inputs.model_copy(update={"quanto": terms})


def _sticky(trade: Revaluation, names: Collection[str]) -> Iterator[tuple[Key, Figure]]:
    if not {"delta", "gamma"} & {*names}:
        return
    spots, bumps = trade.deal.model.start.tolist(), spot_bumps(trade.deal, today_alone=False)
    for name, spot, bump in zip(trade.underlying.on, spots, bumps, strict=False):
        slope, curvature = _derivatives(trade, ("spot", name), _rounded(bump / spot))
        yield ("delta", name), _times(1 / spot, slope)
        yield ("gamma", name), _times(1 / spot**2, curvature)


def _converted(trade: Revaluation, found: Sensitivities) -> Iterator[tuple[Key, Figure]]:
    """The derivatives of X V, where X is the exchange rate of the currency paid in."""
    market, currency = trade.underlying.market, trade.underlying.currency
    yield from ((key, _times(market.fx(currency), figure)) for key, figure in found.items())
    if currency == market.currency:
        return
    yield ("delta", pair := currency + market.currency), trade.figure
    for (field, *names), figure in found.items():
        if field == "delta" and names[0] == pair:
            yield ("gamma", pair), _times(2, figure)
        elif field == "delta":
            yield ("cross_gamma", *sorted((names[0], pair))), figure


def _yield_bump(trade: Revaluation) -> float:
    deal, life = trade.deal, trade.deal.lifetime
    variance = deal.model.log_moments(life)[1].diagonal().min(initial=inf) * life if deal.model.positive else 1.0
    deviation = min(max(sqrt(variance), _LEAST_DEVIATION), 1.0)
    return _rounded(min(_FORWARD_BUMP[trade.refines_cheaply] * deviation / life, _LARGEST_BUMP))


def _rounded(size: float) -> float:
    """Down to a power of 2, so that trades share their bumped markets."""
    return float(2.0 ** (log2(size) // 1))


def _derivatives(
    trade: Revaluation, factor: Any, size: float, inputs: Callable[[float], Any] | None = None
) -> tuple[Figure, Figure]:
    """The first derivative, and for a spot the second, by Richardson's rule on a bump and its double.

    The two bumps' difference measures the bias. The bump is halved while the bias is over the noise, or the moved
    market is not valid.
    """
    moved = inputs or (lambda move: trade.underlying.inputs({factor: move}))

    def at(move: float) -> Figure:
        return trade.value((factor, move), partial(moved, move), _FINER)

    for left in range(_HALVINGS, -1, -1):
        try:
            values, errors = np.array([at(multiple * size) for multiple in (-2, -1, 1, 2)]).T
        except InvalidRequest:
            if not left:
                raise
        else:
            near, far = (values[2] - values[1]) / (2 * size), (values[3] - values[0]) / (4 * size)
            bias, noise = abs(near - far) / 2, errors @ (1, 8, 8, 1) / (12 * size)
            if not left or bias <= max(2 * noise, _SMALL_BIAS * abs(near)):
                break
        size /= 2
    slope = float(4 * near - far) / 3, float(bias + noise)
    if factor[0] != "spot":
        return slope, (0.0, 0.0)
    centre, centre_error = at(0.0)
    near, far = (values[1] - 2 * centre + values[2]) / size**2, (values[0] - 2 * centre + values[3]) / (4 * size**2)
    noise = (errors @ (1, 16, 16, 1) + 30 * centre_error) / (12 * size**2)
    return slope, (float(4 * near - far) / 3, float(abs(near - far) / 2 + noise))
