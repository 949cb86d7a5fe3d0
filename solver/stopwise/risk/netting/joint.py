"""The joint model: Hull-White rates in each currency, exchange rates, and assets under their own models."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from math import ceil

import numpy as np
from scipy.linalg import block_diag

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.market.market import Market
from stopwise.models import MODELS
from stopwise.models.black_scholes import BlackScholes
from stopwise.models.equity import Equity
from stopwise.models.hull_white import HullWhite
from stopwise.models.protocol import Model
from stopwise.risk.netting.gaussian import MOST_DECAY, Gaussian
from stopwise.spec import invalid

_REVERTING_STEP = 0.1
"""Years. A commodity's steps are exact, but its correlation with others errs by the square of reversion times step."""
_MOST_COVARIANCES = 20_000_000
"""With their roots and the work on them, about 500 MB."""
_PROBE = 1e-6
"""The years of a step that shows which of a model's normals move its spot."""


def needed_currencies(market: Market, assets: set[str], paid_in: Iterable[str]) -> list[str]:
    homes, foreign = (market.assets[name].currency for name in assets), map(market.pairs.get, assets)
    return sorted({market.currency, *paid_in, *homes, *filter(None, foreign)})


def check_correlations(market: Market, factors: set[str]) -> None:
    """One trade needs only those of its own assets to be possible together, and the joint model needs all."""
    names = sorted({name for pair in market.correlations if pair <= factors for name in pair})
    if names and (least := np.linalg.eigvalsh(_named(market, names))[0]) < -1e-10 * len(names):
        raise invalid(
            "/market/correlations", f"No factors can have these: they give the negative eigenvalue {least:.3g}"
        )


def _named(market: Market, names: list[str]) -> Array:
    return np.array([[market.correlation(first, second) for second in names] for first in names], ndmin=2)


class Joint:
    """Of some of a market's assets and currencies, and of the exchange rates that they need."""

    def __init__(self, market: Market, assets: Iterable[str], currencies: Iterable[str]) -> None:
        self.base, assets = market.currency, set(assets)
        currencies = needed_currencies(market, assets, currencies)
        self.pairs = {currency: currency + self.base for currency in currencies if currency != self.base}
        self.homes = {name: market.assets[name].currency for name in sorted({*assets, *self.pairs.values()})}
        """Each asset's currency."""
        self.foreign = {pair: currency for currency, pair in self.pairs.items()}
        self.assets = {name: _model(market, [name], home) for name, home in self.homes.items()}
        self.rates: dict[str, HullWhite] = {name: _model(market, [], name) for name in currencies}  # type: ignore[misc]
        self.random = {name: model for name, model in self.rates.items() if not model.moments.vanishes}
        sizes = {name: model.factors for name, model in self.random.items()}
        sizes |= {name: model.drivers for name, model in self.assets.items()}
        ends = list(accumulate(sizes.values(), initial=0))
        self.rows = {name: np.arange(*span) for name, span in zip(sizes, pairwise(ends), strict=True)}
        """Of each currency's factors and each asset's drivers, in the Gaussian core."""
        self.factors = ends[-1]
        self.correlation = self._correlation(market)

    def _correlation(self, market: Market) -> Array:
        """The market's are those of short rates and spots. Each factor shares in them as far as it moves its own."""
        names = list(self.rows)
        named = _named(market, names)
        own = [model.moments.correlation for model in self.random.values()]
        own += [np.eye(model.drivers) for model in self.assets.values()]
        weights = [
            np.array([np.mean([*each.values()]) for each in model.moments.steps]) for model in self.random.values()
        ]
        weights += [_loadings(model) for model in self.assets.values()]
        if not self.factors:
            return np.eye(0)
        shares = [matrix @ w / (np.sqrt(abs(w @ matrix @ w)) or 1) for matrix, w in zip(own, weights, strict=True)]
        loadings = block_diag(*(each[:, None] for each in shares))
        return np.asarray(block_diag(*own) + loadings @ (named - np.eye(len(names))) @ loadings.T)

    def with_spot(self, asset: str) -> Array:
        """Each factor's correlation with the asset's spot."""
        loadings = _loadings(self.assets[asset])
        return np.asarray(self.correlation[:, self.rows[asset]] @ loadings / (np.linalg.norm(loadings) or 1))

    def grows_with(self, asset: str) -> dict[str, int]:
        """The currencies whose random rates enter the asset's drift, each with its sign."""
        if not isinstance(self.assets[asset], Equity):
            return {}
        signs = {self.homes[asset]: 1} | ({self.foreign[asset]: -1} if asset in self.foreign else {})
        return {currency: sign for currency, sign in signs.items() if currency in self.random}

    def touching(self, on: Iterable[str], currency: str) -> list[str]:
        """The currencies whose random rates move a trade's assets, or discount it."""
        return sorted({currency, *(name for asset in on for name in self.grows_with(asset))} & self.random.keys())

    def volatility(self, asset: str, times: Array) -> Array:
        """Of a lognormal asset, on each step."""
        model = self.assets[asset]
        assert isinstance(model, BlackScholes)
        return np.sqrt(model.variances[0].speeds[model.variances[0].piece((times[1:] + times[:-1]) / 2)])

    def longest_step(self, asset: str) -> float | None:
        """None if steps of any length are exact."""
        model, rows = self.assets[asset], self.rows[asset]
        is_correlated = np.count_nonzero(self.correlation[rows]) > len(rows)
        return model.longest_step or (_REVERTING_STEP if is_correlated and not isinstance(model, Equity) else None)

    def steps(self, asset: str, times: list[float], level: int) -> list[float]:
        """The times that an asset steps through, to be known on these. Each level halves the steps that err."""
        model, end = self.assets[asset], max(times)
        dividends = model.dividend_times if isinstance(model, Equity) else ()
        variances = [] if model.longest_step else model.curves()
        changes = [*dividends, *model.breaks, *(time for curve in variances for time in curve.times[1:-1])]
        times = distinct([0.0, *times, *(time for time in changes if time < end + SAME_TIME)])
        if not (longest := self.longest_step(asset)):
            return times
        spans = (np.linspace(a, b, (ceil((b - a) / longest) << level) + 1) for a, b in pairwise(times))
        return distinct([0.0, *(time for span in spans for time in span.tolist())])

    def gaussian(self, times: Iterable[float]) -> Gaussian:
        """On these times, and on those that make its steps exact."""
        wanted = distinct([0.0, *times])
        reversions = np.zeros(self.factors)
        for name, model in self.random.items():
            reversions[self.rows[name]] = model.reversion
        changes = [time for model in self.random.values() for time in model.breaks]
        changes += [time for model in self.assets.values() for curve in model.curves() for time in curve.times[1:-1]]
        changes += np.linspace(0, wanted[-1], ceil(wanted[-1] * reversions.max(initial=0) / MOST_DECAY) + 1).tolist()
        timeline = np.array(distinct([*wanted, *(time for time in changes if time < wanted[-1])]))
        if len(timeline) * self.factors**2 > _MOST_COVARIANCES:
            size = f"{self.factors:,} factors on {len(timeline):,} times"
            raise invalid("/netting_sets", f"A set has {size}. Times x factors² may be up to {_MOST_COVARIANCES:,}")
        middles = (timeline[1:] + timeline[:-1]) / 2
        volatilities, drifts = np.ones((len(middles), self.factors)), np.zeros((len(middles), self.factors))
        for name, model in self.random.items():
            for row, steps in zip(self.rows[name], model.moments.steps, strict=True):
                volatilities[:, row] = np.array([*steps.values()])[np.searchsorted([*steps][:-1], middles)]
        for name, rows in self.rows.items():
            if (pair := self.pairs.get(self.homes.get(name, name))) and len(self.rows[pair]):
                drifts[:, rows] = -np.outer(self.volatility(pair, timeline), self.correlation[self.rows[pair][0], rows])
        integrated = np.arange(sum(model.factors for model in self.random.values()))
        return Gaussian(timeline, reversions, volatilities, self.correlation, drifts, integrated)


def _model(market: Market, on: list[str], currency: str) -> Model:
    given = market.inputs(on, currency)
    return MODELS[given.type](given, market.clock)


def _loadings(model: Model) -> Array:
    """How far each of a model's normals moves its spot, over an instant."""
    if model.drivers <= 1:
        return np.ones(model.drivers)
    transition, normals = model.transition(0, _PROBE, np.inf), np.eye(model.drivers)[..., None]
    start = np.tile(model.start[:, None, None], (1, model.drivers, 1))
    up, down = (transition.apply(start, transition.shocks(sign * normals)).factors[0, :, 0] for sign in (1, -1))
    return np.asarray(up - down) if (up - down).any() else np.eye(model.drivers)[0]
