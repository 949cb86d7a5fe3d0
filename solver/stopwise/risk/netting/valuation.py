"""The trades of one netting set, valued together along a batch of paths."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.market.clock import SAME_TIME
from stopwise.market.curves import Accrual
from stopwise.market.market import Market
from stopwise.risk.netting.europeans import EuropeanTrade
from stopwise.risk.netting.flows import Bonds, FlowLadder, Flows
from stopwise.risk.netting.holdings import Holding, Linear
from stopwise.risk.netting.joint import Joint
from stopwise.risk.netting.normals import REPLICATES, PathBatch
from stopwise.risk.netting.paths import JointPaths, Simulation, indices_on
from stopwise.risk.netting.tally import BatchMeans, SetTerms, by_replicate, window
from stopwise.risk.netting.walking import Walker
from stopwise.spec import invalid

_BATCH_VALUES = 1 << 24
"""The numbers that a batch holds at once, unless that would leave it under `_FEWEST_POINTS`."""
_FEWEST_POINTS, _MOST_POINTS = 8, 128
"""In each replicate of a batch."""


class Valued(NamedTuple):
    """Some of the holdings, along one batch."""

    owners: list[int]
    values: Array
    """[time, path]: of them all, in the portfolio's currency."""
    sums: Callable[[Array], Array]
    """From weights [time, path], each one's weighted values as [owner, replicate], summed over times and points."""


class SetValuation:
    def __init__(self, market: Market, terms: SetTerms, holdings: list[Holding], new: list[str], level: int) -> None:
        self.terms, self.times, self.holdings, self.level = terms, terms.times, holdings, level
        self.new = [place for id in new for place, each in enumerate(holdings) if each.id == id]
        self.joint = Joint(
            market, (name for each in holdings for name in each.on), (each.currency for each in holdings)
        )
        groups = defaultdict[tuple[str, Accrual, int | None], dict[int, Flows]](dict)
        self._entered = dict[int, Flows]()
        for place, (_, quantity, _, currency, valuer, *_) in enumerate(holdings):
            if isinstance(valuer, Linear):
                for name, flows in valuer.flows.items():  # a new trade's values are needed apart
                    key = name, valuer.spread, place if place in self.new else None
                    groups[key][place] = flows.scaled(quantity, valuer.spread)
            elif isinstance(valuer, Walker) and (flows_entered := valuer.swap(self.joint.rates[currency])):
                self._entered[place] = flows_entered
        longest = defaultdict[str, float](float)
        for (name, *_), group in groups.items():
            longest[name] = max(longest[name], *(flows.ends.max(initial=0) for flows in group.values()))
        for place, flows in self._entered.items():
            longest[holdings[place].currency] = max(longest[holdings[place].currency], flows.ends.max())
        self._bonds = {name: Bonds(self.joint.rates[name], self.times, years) for name, years in longest.items()}
        self._ladders = [
            (list(group), spread, FlowLadder(name, self._bonds[name], list(group.values())))
            for (name, spread, _), group in groups.items()
        ]
        self._swaps = {
            place: FlowLadder(name := holdings[place].currency, self._bonds[name], [flows])
            for place, flows in self._entered.items()
        }
        self._moments = {
            place: each.fine.moments(self.joint, each.fine.alive(self.times))
            for place, each in enumerate(holdings)
            if isinstance(each.fine, EuropeanTrade) and each.fine.expiry > SAME_TIME
        }
        self._instants = {
            walker: walker.instants(self.times)
            for each in holdings
            for walker in (each.fine, each.coarse)
            if isinstance(walker, Walker)
        }

    @cached_property
    def simulations(self) -> tuple[Simulation, Simulation]:
        """The finer and the coarser, on one Gaussian core, so that they share their paths."""
        walked = {time for laid in self._instants.values() for time in (instant.time for instant in laid)}
        read = {name: set(self.times.tolist()) for name in self.joint.assets}
        for walker, laid in self._instants.items():
            for name in walker.on:
                read[name] |= {instant.time for instant in laid}
        fine, coarse = (
            {name: self.joint.steps(name, list(times), level) for name, times in read.items()}
            for level in (self.level + 1, self.level)
        )
        ladders = [*(ladder for *_, ladder in self._ladders), *self._swaps.values()]
        fixings = (
            time for each in ladders if each.currency in self.joint.random for time in each.fixing_times.tolist()
        )
        stepped = (time for steps in (*fine.values(), *coarse.values()) for time in steps)
        gaussian = self.joint.gaussian([*self.times.tolist(), *walked, *fixings, *stepped])
        return Simulation(self.joint, gaussian, fine), Simulation(self.joint, gaussian, coarse)

    @cached_property
    def is_exact(self) -> bool:
        fine, coarse = self.simulations
        return not self._instants and fine.steps == coarse.steps

    @cached_property
    def points(self) -> int:
        """In each replicate of a batch."""
        gaussian, apart = self.simulations[0].gaussian, len(self._moments) + len(self._instants) // 2
        coupons = sum(len(ladder.fixing_times) for *_, ladder in self._ladders)
        per_path = len(gaussian.times) * gaussian.rows + apart * len(self.times) + coupons
        most = np.clip(_BATCH_VALUES // (REPLICATES * max(per_path, 1)), _FEWEST_POINTS, _MOST_POINTS)
        return 1 << int(np.log2(most))

    @cached_property
    def missed(self) -> Array:
        """[time]: what the value functions miss of today's prices, over the trades that may still be alive."""
        walked = [(each.missed, each.fine.deal.horizon) for each in self.holdings if isinstance(each.fine, Walker)]
        return np.asarray(sum((missed * (self.times < end) for missed, end in walked), np.zeros(len(self.times))))

    @cached_property
    def _unpaid(self) -> dict[int, Array]:
        """For each option, [date]: whether it cannot yet have paid, so that its discounted value is a martingale."""
        first = {
            place: each.fine.first_flow for place, each in enumerate(self.holdings) if not isinstance(each.fine, Linear)
        }
        return {place: self.terms.dates < time - SAME_TIME for place, time in first.items()}

    def tallies(self, batch: PathBatch, both: bool) -> list[BatchMeans]:
        """The finer one; and if `both` and it is not exact, the coarser."""
        paths = JointPaths(self.simulations[0], batch)
        bonds = {name: each.at_nodes(paths.rates(name, self.times)) for name, each in self._bonds.items()}
        linear = [self._linear(paths, bonds, *each) for each in self._ladders]
        swaps = {place: self._swap(paths, bonds, place) for place in self._swaps}
        found = []
        for coarse in range(1 + (both and not self.is_exact)):
            paths = paths.stepped_by(self.simulations[coarse])
            others = [
                self._apart(paths, place, each.coarse if coarse else each.fine, swaps.get(place))
                for place, each in enumerate(self.holdings)
                if not isinstance(each.fine, Linear)
            ]
            found.append(self._tally(paths, linear + others))
        return found

    def _to_base(self, paths: JointPaths, currency: str, spread: Accrual) -> Value:
        """What turns a ladder's values into the portfolio's currency of their own date."""
        accrued = self.joint.rates[currency].rate.at(self.times) + spread.at(self.times)
        return np.exp(accrued)[:, None] * paths.fx(currency, self.times)

    def _linear(
        self, paths: JointPaths, bonds: dict[str, Array], owners: list[int], spread: Accrual, ladder: FlowLadder
    ) -> Valued:
        nodes, fixings, factor = (
            bonds[ladder.currency],
            ladder.fixings(paths),
            self._to_base(paths, ladder.currency, spread),
        )
        return Valued(
            owners, ladder.values(nodes, fixings) * factor, lambda by: ladder.sums(nodes, fixings, by * factor)
        )

    def _swap(self, paths: JointPaths, bonds: dict[str, Array], place: int) -> Array:
        """[time, path], in its currency: what a swaption's whole swap has left."""
        ladder = self._swaps[place]
        growth = np.exp(self.joint.rates[ladder.currency].rate.at(self.times))[:, None]
        return np.asarray(ladder.values(bonds[ladder.currency], ladder.fixings(paths)) * growth)

    def _apart(
        self, paths: JointPaths, place: int, valuer: Linear | EuropeanTrade | Walker, swap: Array | None
    ) -> Valued:
        holding, values = self.holdings[place], np.zeros((len(self.times), paths.count))
        if isinstance(valuer, Walker):
            values = valuer.follow(paths, self.times, self._instants[valuer], swap)
        elif isinstance(valuer, EuropeanTrade) and place in self._moments:
            alive = valuer.alive(self.times)
            values[: len(alive)] = valuer.values(paths, alive, self._moments[place])
        values *= holding.quantity * paths.fx(holding.currency, self.times)
        if not np.isfinite(values).all():
            raise invalid("/trades", f"The value of the trade {holding.id!r} leaves floating point on some paths")
        return Valued([place], values, lambda by: np.einsum("tp,tp->p", by, values).reshape(1, REPLICATES, -1).sum(2))

    def _tally(self, paths: JointPaths, valued: list[Valued]) -> BatchMeans:
        terms, discounts = self.terms, paths.discounts(self.terms.dates)
        values = sum((each.values for each in valued), np.zeros((len(self.times), paths.count)))
        exposure = terms.exposure(values)
        discounted = discounts * exposure
        parts = by_replicate(np.array([np.maximum(discounted, 0), np.minimum(discounted, 0)]))
        weights, shares = terms.weights(values, exposure, discounts), np.zeros((len(self.holdings), REPLICATES))
        for each in valued:
            shares[each.owners] += each.sums(weights) / paths.batch.points
        increments = np.zeros((len(self.new), REPLICATES))
        for row, place in enumerate(self.new):
            without = terms.exposure(values - sum(each.values for each in valued if each.owners == [place]))
            increments[row] = terms.losses @ (parts[0] - by_replicate(discounts * np.maximum(without, 0)))
        drifts, dates = np.zeros(discounted.shape), indices_on(self.times, terms.dates)
        for each in valued:
            if (unpaid := self._unpaid.get(each.owners[0])) is not None:
                drifts += unpaid[:, None] * (discounts * each.values[dates] - each.values[0])
        low, high = window(terms.level, paths.count)
        return BatchMeans(
            today=np.array(values[0, 0]),
            exposure=parts,
            chances=np.array([exposure > 0, exposure < 0]).mean(2),
            sizes=np.sqrt(np.square(discounted).mean(1)),
            missed=self.missed[indices_on(self.times, [0.0, *terms.dates])],
            drifts=by_replicate(drifts),
            quantiles=np.quantile(exposure, [low, terms.level, high], axis=1, method="median_unbiased").T,
            shares=shares,
            increments=increments,
        )
