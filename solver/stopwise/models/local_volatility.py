"""Dupire's local volatility, calibrated to an implied surface for each asset."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import cast

import numpy as np

from stopwise import spec
from stopwise.arrays import Array, column
from stopwise.market.clock import SAME_TIME, Clock, distinct
from stopwise.market.curves import Accrual
from stopwise.market.forward import AssetForward, Drop
from stopwise.market.lists import each
from stopwise.market.local_surface import LocalSurface
from stopwise.market.shifts import RiskFactor, risk_factors
from stopwise.market.surface import expiries, smiles
from stopwise.models.capabilities import Calibrated, TimeStepped
from stopwise.models.diffusion import Coefficients, Diffusion
from stopwise.models.equity import Equity
from stopwise.models.heun_step import HeunStep, HeunStretch
from stopwise.models.inputs import correlation_matrix
from stopwise.models.log_diffusion import LogDiffusion
from stopwise.models.protocol import Model, Transition
from stopwise.models.stretch import Stretch
from stopwise.spec import invalid

_LONGEST_STEP, _STEPS_PER_EXPIRY = 0.25, 3
"""A smile's features are about a deviation wide, so a step may take this share of the time to the next expiry."""
_LARGEST_CARRY = 100
_MOST_SMILES = 2_000
"""Expiries, summed over the assets. Each takes a few milliseconds to calibrate."""


class LocalVolatility(TimeStepped, Equity, LogDiffusion, Calibrated, Diffusion):
    lognormal = False
    steady = False  # the smile moves with the forward
    looks_ahead = True
    substeps = 1

    def __init__(self, given: spec.LocalVolatility, clock: Clock) -> None:
        super().__init__(given, clock)
        self.given, self.correlation = given, correlation_matrix(given.correlation, self.assets)
        self.drivers, self.nanoseconds = self.correlator.drivers, 4.0 * self.assets
        self.scales = tuple("log" for _ in range(self.assets))
        self._quoted, self._clock = each(given.volatility, self.assets, "/model/volatility"), clock
        if (count := sum(len(surface.times) for surface, _ in self._quoted)) > _MOST_SMILES:
            raise invalid(
                "/model/volatility", f"The assets have {count} expiries in all, and the limit is {_MOST_SMILES}"
            )
        self.surfaces = [self._surface(asset) for asset in range(self.assets)]
        self._steps: dict[tuple[float, float], HeunStep] = {}
        """A job lays out the same steps several times, and `cut_finer` shares them."""

    def survive(self, hazard: Accrual) -> None:
        """The quotes are then read on the forward before default."""
        super().survive(hazard)
        self.surfaces = [self._surface(asset) for asset in range(self.assets)]

    @property
    def longest_step(self) -> float:
        return _LONGEST_STEP

    def longest_step_from(self, time: float) -> float:
        # The quotes have no say in it, so that a shifted market keeps the same steps.
        coming = min(max(each.expiries[each.next_expiry(time + SAME_TIME)], time) for each in self.surfaces)
        return min(coming / _STEPS_PER_EXPIRY, _LONGEST_STEP)

    @property
    def breaks(self) -> list[float]:
        return distinct([time for surface in self.surfaces for time in surface.expiries[:-1]])

    @property
    def pillars(self) -> list[float]:
        return distinct([*super().pillars, *self.breaks])

    def transition(self, start: float, end: float, horizon: float) -> HeunStep:
        if (start, end) not in self._steps:
            self._steps[start, end] = self._step(start, end)
        step = self._steps[start, end]
        return step if step.substeps == self.substeps else replace(step, substeps=self.substeps)

    def _step(self, start: float, end: float) -> HeunStep:
        return HeunStep(
            self.surfaces,
            [surface.next_expiry((start + end) / 2) for surface in self.surfaces],
            np.array([surface.forward.cash(start) for surface in self.surfaces]),
            -np.log([surface.forward.scale(start) for surface in self.surfaces]),
            self.carry(start, end),
            self.fx_drags,
            self.correlator,
            end - start,
            self.substeps,
            self.discount(start, end),
        )

    def stretch(self, parts: Sequence[Transition], years: Sequence[float]) -> Stretch:
        steps = cast(Sequence[HeunStep], parts)
        alike = all(step.periods == steps[0].periods for step in steps)
        return (HeunStretch if alike else Stretch)(self, parts, years)

    def cut_finer(self, substeps: int, most: int) -> Model:
        finer = copy(self)
        finer.substeps, finer.drivers = substeps, most * self.correlator.drivers
        return finer

    def coefficients(self, start: float, end: float, coordinates: Sequence[Array]) -> Coefficients:
        middle, carry = (start + end) / 2, np.broadcast_to(self.carry(start, end) / (end - start), self.assets)
        sigma = [surface.volatility(middle, np.exp(x)) for surface, x in zip(self.surfaces, coordinates, strict=True)]
        assets = range(self.assets)
        drift = [carry[i] - sigma[i] * (self.fx_drags[i] + sigma[i] / 2) for i in assets]
        return Coefficients(drift, [[self.correlation[i, j] * sigma[i] * sigma[j] for j in assets] for i in assets])

    def coefficients_by_step(self, times: Array, coordinates: Array) -> Array:
        carried = self.rate.at(times) - self.yields[0].at(times)
        sigma = self.surfaces[0].volatilities(((times[1:] + times[:-1]) / 2).tolist(), np.exp(coordinates)).T
        table = np.zeros((3, *sigma.shape))
        table[0] = (carried[1:] - carried[:-1]) / (times[1:] - times[:-1]) - sigma * (self.fx_drags[0] + sigma / 2)
        table[1] = sigma**2
        return table

    def envelope(self, time: float, deviations: float) -> tuple[Array, Array]:
        """Along the likeliest path that far."""
        by_asset = zip(self.surfaces, self.fx_drags.tolist(), strict=True)
        ends = np.array(
            [[each.travelled(time, side * deviations, drag) for side in (-1, 1)] for each, drag in by_asset]
        )
        forwards = np.log(self.start) + self.carry(0, time)
        return forwards + ends.min(1), forwards + ends.max(1)

    def curves(self) -> list[Accrual]:
        return [self.rate, *self.yields, *(surface.variance for surface in self.surfaces)]

    def risk_factors(self) -> list[RiskFactor]:
        vegas = zip(risk_factors("vega", "volatility", self.given.volatility, self.assets), self.surfaces, strict=True)
        return [
            *risk_factors("delta", "spot", self.given.spot, self.assets),
            *(replace(factor, level=surface.least_volatility, curve=surface.pillars) for factor, surface in vegas),
            *risk_factors("rho", "rate", self.given.rate),
        ]

    def surface_fits(self) -> list[spec.SurfaceFit]:
        return [surface.report() for surface in self.surfaces]

    def scatter(self, normals: Array, years: float) -> Array:
        deviations = np.sqrt(self._variances(years))
        return column(self.start, normals) * np.exp(column(deviations, normals) * self.correlator(normals))

    def log_moments(self, years: float) -> tuple[Array, Array]:
        variances = self._variances(years)
        drift = self.carry(0, years) - variances / 2 - self.fx_drags * np.sqrt(variances * years)
        return drift / years, self.correlation * np.sqrt(np.outer(variances, variances)) / years

    def _variances(self, years: float) -> Array:
        return np.array([surface.variance(years) for surface in self.surfaces])

    def _surface(self, asset: int) -> LocalSurface:
        """In the asset's own currency. Dividends after the last expiry play no part, and are plain drops."""
        surface, pointer = self._quoted[asset]
        times = expiries(surface, self._clock, pointer)
        drops = tuple(
            Drop.of(time, dividend)
            for time, dividend in self.dividends
            if dividend.asset in (None, asset) and time <= times[-1] + SAME_TIME
        )
        shortfall = self.yields[asset if len(self.yields) > 1 else 0]
        forward = AssetForward(surface.spot or float(self.start[asset]), self.rate, shortfall, drops)
        if any(abs(forward.carry(time)) > _LARGEST_CARRY for time in times):
            raise invalid("/model/rate", "By the surface's last expiry the forward leaves floating point: 0.05 is 5%")
        if any(drop.fraction == 1 for drop in drops) or forward.scale(0) <= 0:
            raise invalid("/model/dividends", "These take the whole of the spot before the surface's last expiry")
        return LocalSurface(surface, forward, smiles(surface, times, forward, pointer), pointer)
