"""Takes one netting set to its tolerance, by more batches of paths and by finer valuations."""

from collections import defaultdict
from collections.abc import Generator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from stopwise.arrays import Array
from stopwise.executor import OutOfTime, Task
from stopwise.market.curves import rate_curve
from stopwise.market.market import Market
from stopwise.market.scenarios import FactorMoves, pillars
from stopwise.risk.netting.figures import FIGURE_ROUNDING, SetFigures, estimate, sampling_error
from stopwise.risk.netting.holdings import Builder
from stopwise.risk.netting.joint import needed_currencies
from stopwise.risk.netting.tally import SetTerms
from stopwise.risk.netting.tasks import Packed, batch_tallies, in_tasks, solve_trades
from stopwise.risk.sharing import Figure
from stopwise.spec import Estimate, invalid
from stopwise.spec.errors import pointer_to
from stopwise.spec.netting import Credit, CvaRisk, NettingSetResult, NettingSettings
from stopwise.spec.portfolios import PortfolioRequest, Trade
from stopwise.spec.request import MAX_EXPOSURE_DATES
from stopwise.spec.result import Bucket

_MOST_GROWTH = 4
"""The most by which a round multiplies the batches. They stay a power of 2, at which Sobol's points are most even."""
_MOST_BATCHES, _FINEST_LEVEL = 1 << 12, 2
"""At these, a set that still misses its tolerance is reported as it stands."""
_MOST_EMPTY = 16
"""Batches with no exposure on any path, after which a set whose value today is unexplained is given up."""
_SMALL = 0.01
"""A CVA below this share of what the exposure's root mean square would give has the tolerance of that share."""
_BUMPS = {"spot": 0.005, "rate": 0.0005}
"""For the CVA's sensitivities: a share of a spot, and a rate per year."""

_Returned = TypeVar("_Returned")
Rounds = Generator[list[Task], list[Any], _Returned]
"""Yields tasks, and is sent their results: only the first few once time is up."""


class Built(NamedTuple):
    """A set's trades, solved in one market."""

    packed: Packed
    ids: list[str]
    left_out: dict[str, str]
    factors: set[str]
    """The assets that its trades are on, and the currencies that they pay in."""


class SetRefinement:
    def __init__(
        self,
        name: str,
        request: PortfolioRequest,
        market: Market,
        trades: list[Trade],
        prices: Mapping[str, Figure],
        left_out: dict[str, str],
    ) -> None:
        assert request.exposure
        self.given, self.settings, self.solver = request.netting_sets[name], request.exposure, request.solver
        self.market, self.trades, self.prices, self.left_out = market, trades, prices, left_out
        self.pointer = pointer_to("netting_sets", name)
        dates = dates_of(self.settings, market)
        losses = losses_of(self.given, dates, market, self.pointer)
        self.terms = SetTerms(dates, losses, self.given.collateral, self.settings.quantile)

    def rounds(self) -> Rounds[NettingSetResult]:
        """A finer level starts again, where the bias takes over half of the variance that the tolerance allows."""
        best: tuple[Built, SetFigures, int] | None = None
        for level in range(_FINEST_LEVEL + 1):
            try:
                built, figures = (yield from self._built(self.market, level)), SetFigures(self.terms)
                yield from self._sampled(built, figures, 1)
            except OutOfTime:
                if not best:
                    raise
                break
            best = built, figures, level
            if not (yield from self._refined(built, figures, level < _FINEST_LEVEL)):
                break
        assert best
        built, figures, level = best
        risk = (yield from self._risk(built, figures, level)) if self.settings.sensitivities else None
        return self._result(built, figures, risk)

    def _built(self, market: Market, level: int) -> Rounds[Built]:
        builder = Builder(self.market, market, self.solver, tuple(self.terms.times.tolist()), level)
        prices, parts = self.prices if market is self.market else {}, in_tasks(self.trades)
        tasks: list[Task] = [
            partial(solve_trades, builder, part, [prices.get(each.id) for each in part]) for part in parts
        ]
        if len(results := (yield tasks)) < len(tasks):
            raise OutOfTime
        left_out = {id: why for _, faults in results for id, why in faults.items()}
        kept = [trade for trade in self.trades if trade.id not in left_out]
        factors = {name for trade in kept for name in (*trade.on, market.currency_of(trade))}
        packed = Packed(market, self.terms, [part for part, _ in results], self.given.new_trades, level)
        return Built(packed, [trade.id for trade in kept], left_out, factors)

    def _sampled(self, built: Built, figures: SetFigures, batches: int) -> Rounds[bool]:
        """Up to so many batches. Returns whether there was time for all."""
        numbers = range(figures.batches, batches)
        for paths, tallies in (
            yield [partial(batch_tallies, built.packed, self.solver.seed, each) for each in numbers]
        ):
            figures.add(paths, tallies)
        if not figures.batches:
            raise OutOfTime
        return figures.batches == batches

    def _aim(self, figures: SetFigures) -> float:
        cva, scale = figures.adjustment(0, self.terms.losses).value, self.terms.losses @ figures.mean.sizes
        rounding = FIGURE_ROUNDING * np.abs(figures.mean.shares.mean(1)).sum()  # of trades that cancel
        return float(max(self.settings.relative_tolerance * max(cva, _SMALL * scale), rounding))

    def _refined(self, built: Built, figures: SetFigures, may_be_finer: bool) -> Rounds[bool]:
        """Adds batches until the tolerance is met. Returns whether a finer level is needed instead."""
        losses = self.terms.losses
        while (error := figures.adjustment(0, losses).std_error) > (aim := self._aim(figures)):
            mean = figures.mean
            bias = np.hypot(np.mean(losses @ figures.bias.exposure[0]), losses @ (mean.chances[0] * mean.missed[1:]))
            noise = sampling_error(losses @ mean.exposure[0])
            if not mean.chances.any() and figures.batches >= _MOST_EMPTY:
                break
            if bias > aim / np.sqrt(2) and (may_be_finer or noise < bias / 2):
                return may_be_finer
            # Randomised Sobol points err as about the number of batches to the power -3/4.
            growth = 2 if error < 2**0.75 * aim else _MOST_GROWTH
            if figures.batches >= _MOST_BATCHES:
                break
            if not (yield from self._sampled(built, figures, growth * figures.batches)):
                break
        return False

    def _risk(self, built: Built, figures: SetFigures, level: int) -> Rounds[CvaRisk | None]:
        """None if time runs out."""
        market, times = self.market, np.append(0, self.terms.dates)
        hazard = rate_curve(self.given.hazard_rate, market.clock, self.pointer + "/hazard_rate")
        by_hazard = (1 - self.given.recovery) * np.diff(times * np.exp(-hazard.at(times)))
        assets = [name for name in market.listed if name in built.factors]
        currencies = needed_currencies(
            market, built.factors & market.assets.keys(), built.factors & market.currencies.keys()
        )
        delta, rho, curve = dict[str, Estimate](), dict[str, Estimate](), defaultdict[str, list[Bucket]](list)
        slope = partial(self._slope, figures.batches, level)
        try:
            for name in (*assets, *(pair for pair, currency in market.pairs.items() if currency in currencies)):
                if spot := getattr(market.assets[name], "spot", 0.0):
                    delta[name] = yield from slope("spot", name, 1.0, spot)
            for name in currencies:
                rho[name] = yield from slope("rate", name, 1.0, 1.0)
                dated = pillars(market.currencies[name], "rate")
                for each, shape in zip(dated, np.eye(len(dated)), strict=True):
                    found = yield from slope("rate", name, shape, 1.0)
                    curve[name].append(Bucket(**dict(found), time=market.clock.fraction(each.pillar or 0.0, "/market")))
        except OutOfTime:
            return None
        return CvaRisk(delta=delta, rho=rho, curve=curve, hazard_rate=figures.adjustment(0, by_hazard))

    def _slope(self, batches: int, level: int, kind: str, name: str, shape: Any, unit: float) -> Rounds[Estimate]:
        """A central difference on the same paths. One of twice the width has four times its bias."""
        cvas = []
        for multiple in (1, -1, 2, -2):
            moves: FactorMoves = {(kind, name): np.multiply(shape, multiple * _BUMPS[kind]).tolist()}
            built, figures = (yield from self._built(self.market.moved(moves), level)), SetFigures(self.terms)
            if not (yield from self._sampled(built, figures, batches)):
                raise OutOfTime
            cvas.append([self.terms.losses @ each.exposure[0] for each in (figures.mean, figures.bias)])
        up, down, far_up, far_down = np.array(cvas) / (2 * _BUMPS[kind] * unit)
        (narrow, bias), (wide, _) = up - down, (far_up - far_down) / 2
        return estimate(narrow, bias, (wide - narrow) / 3)

    def _result(self, built: Built, figures: SetFigures, risk: CvaRisk | None) -> NettingSetResult:
        mean, bias, cva = figures.mean, figures.bias, figures.adjustment(0, self.terms.losses)
        own = self.settings.own_credit
        gains = None if own is None else -losses_of(own, self.terms.dates, self.market, "/exposure/own_credit")
        left_out, new = self.left_out | built.left_out, [id for id in self.given.new_trades if id in built.ids]
        has_all = not left_out and (risk is not None or not self.settings.sensitivities)
        return NettingSetResult(
            value=Estimate(value=float(mean.today) + 0.0, std_error=figures.today_error),
            exposure=figures.exposure(),
            cva=cva,
            dva=None if gains is None else figures.adjustment(1, gains),
            cva_by_trade=dict(zip(built.ids, map(estimate, mean.shares, bias.shares), strict=True)),
            incremental_cva=dict(zip(new, map(estimate, mean.increments, bias.increments), strict=True)),
            cva_risk=risk,
            left_out=left_out,
            paths=figures.paths,
            converged=has_all and cva.std_error <= self._aim(figures),
        )


def dates_of(settings: NettingSettings, market: Market) -> Array:
    dates = market.clock.upcoming(settings.dates, "/exposure/dates")
    if not 0 < len(dates) <= MAX_EXPOSURE_DATES:
        raise invalid(
            "/exposure/dates", f"There must be from 1 to {MAX_EXPOSURE_DATES:,} from today on, not {len(dates):,}"
        )
    return np.array(dates)


def losses_of(credit: Credit, dates: Array, market: Market, pointer: str) -> Array:
    """By date: (1 - recovery) times the chance of default since the date before."""
    hazard = rate_curve(credit.hazard_rate, market.clock, pointer + "/hazard_rate")
    if hazard.speeds.min() < -1e-12:
        raise invalid(pointer + "/hazard_rate", "The chance of survival cannot rise")
    return np.asarray((1 - credit.recovery) * -np.diff(np.exp(-hazard.at(np.append(0, dates)))))
