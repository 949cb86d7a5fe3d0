"""European calls, puts and forwards on a lognormal spot, by Black's formula with the variance that random rates add."""

from dataclasses import dataclass

import numpy as np

from stopwise.arrays import Array
from stopwise.market.black import black
from stopwise.market.clock import SAME_TIME
from stopwise.market.curves import Accrual
from stopwise.market.durations import bond_duration
from stopwise.risk.netting.joint import Joint
from stopwise.risk.netting.paths import JointPaths, indices_on


@dataclass(frozen=True, eq=False)
class EuropeanTrade:
    asset: str
    currency: str
    side: int
    """1 for a call, -1 for a put, and 0 for a forward."""
    strike: float
    expiry: float
    spread: Accrual

    @property
    def first_flow(self) -> float:
        """A spread acts as a flow from today on."""
        return 0.0 if self.spread(self.expiry) else self.expiry

    def moments(self, joint: Joint, times: Array) -> tuple[Array, Array]:
        """From each time to the expiry: the variance of ln S, and what paying in another currency adds to ln F.

        The addition is the covariance of ln S with the log of the ratio of the two currencies' deflators.
        """
        gaussian = joint.gaussian([*times, self.expiry])
        left, spot = self.expiry - gaussian.times[1:, None], np.zeros((len(gaussian.times) - 1, gaussian.rows))

        def by_volatility(asset: str) -> Array:
            loadings = np.zeros_like(spot)
            loadings[:, joint.rows[asset]] = joint.volatility(asset, gaussian.times)[:, None]
            return loadings

        def by_rate(currency: str) -> Array:
            """Of the short rate's integral to the expiry, on what each step adds."""
            loadings = np.zeros_like(spot)
            if model := joint.random.get(currency):
                loadings[:, joint.rows[currency]] = bond_duration(model.reversion, left)
                loadings[:, joint.factors + joint.rows[currency]] = 1
            return loadings

        def deflator(currency: str) -> Array:
            return (by_volatility(joint.pairs[currency]) if currency in joint.pairs else 0) - by_rate(currency)

        spot = by_volatility(self.asset) + sum(
            sign * by_rate(each) for each, sign in joint.grows_with(self.asset).items()
        )
        others = np.array([spot, deflator(self.currency) - deflator(joint.homes[self.asset])])
        by_step = np.einsum("ksi,sij,sj->ks", others, gaussian.covariances, spot)
        variances, quantos = by_step[:, ::-1].cumsum(1)[:, ::-1][:, indices_on(gaussian.times, times)]
        return np.maximum(variances, 0), quantos

    def alive(self, times: Array) -> Array:
        return np.asarray(times[times < self.expiry - SAME_TIME])

    def values(self, paths: JointPaths, times: Array, moments: tuple[Array, Array]) -> Array:
        """[time, path], in its currency, at times before the expiry."""
        joint, (variances, quantos) = paths.joint, moments
        model = joint.assets[self.asset]
        forwards = model.forward_factors([*times, self.expiry])[0]  # type: ignore[attr-defined]
        growth = (forwards[-1] / forwards[:-1] * np.exp(quantos))[:, None]
        for currency, sign in joint.grows_with(self.asset).items():
            growth = growth / self._bonds(paths, currency, times) ** sign
        forward, discounting = paths.factors(self.asset, times)[0] * growth, joint.rates[self.currency].rate
        accrued = sum(curve.at(times) - curve(self.expiry) for curve in (discounting, self.spread))
        discount = np.exp(accrued)[:, None] * self._bonds(paths, self.currency, times)
        if not self.side:
            return np.asarray(discount * (forward - self.strike))
        deviations = np.sqrt(variances)[:, None] + 1e-150  # with no variance, the formula is then the payoff
        return np.asarray(discount * black(forward, self.strike, deviations, self.side))

    def _bonds(self, paths: JointPaths, currency: str, times: Array) -> Array:
        """The bond to the expiry, over its forward price."""
        if not (model := paths.joint.random.get(currency)):
            return np.ones((len(times), 1))
        durations = bond_duration(model.reversion, self.expiry - times[:, None])
        convexity = np.einsum("tf,tfg,tg->t", durations, model.moments.covariances(times), durations) / 2
        return np.asarray(
            np.exp(-np.einsum("tf,ftp->tp", durations, paths.rates(currency, times)) - convexity[:, None])
        )
