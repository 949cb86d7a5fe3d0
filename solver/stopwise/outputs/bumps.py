"""How far each input is moved for a Greek, and which way.

A usual bump is small beside the move over which a price bends. A simulation takes all of it, and a grid a share.
"""

from math import inf, sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.barriers import room_to_barriers
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.market.shifts import RiskFactor
from stopwise.models.capabilities import Calibrated, Correlated, ShortRate
from stopwise.models.diffusion import Diffusion
from stopwise.problem.deal import Deal

_SPOT_BUMP = 0.1
"""In standard deviations of the spot over the contract's life."""
_FINEST, _CERTAIN_BUMP = 1e-7, 1e-4
"""As shares of a spot: the least bump, which float64 still resolves, and the bump of a spot that does not move."""
_SINGULAR = 1e-9
"""A correlation matrix with an eigenvalue below this counts as singular."""
_VOLATILITY_BUMP = 0.015
"""As a share of the volatility."""
_RATE_BUMP = 1e-3
"""For a life of a year; longer lives take less."""
_TIME_BUMP = 0.005
"""As a share of the life."""
_FORWARD_BUMP = 0.005
"""As a share of the forward."""
_CORRELATION_BUMP = 0.01
"""The usual bump of a correlation. Near a singular matrix the bump is smaller."""


def way_off_the_edge(deal: Deal, factor: RiskFactor) -> int:
    """1 or -1 if the input can only rise, or only fall; otherwise 0."""
    if not factor.pair:
        return int(factor.greek in ("vega", "vega_buckets") and not factor.level)
    # To first order, a shift changes an eigenvalue of 0 by twice the product of its eigenvector's two entries.
    values, vectors = np.linalg.eigh(_correlation(deal))
    first, second = vectors[factor.pair, 0]
    return int(np.sign(first * second)) if values[0] < _SINGULAR < abs(first * second) else 0


def _correlation(deal: Deal) -> Array:
    assert isinstance(deal.model, Correlated)
    return deal.model.correlation


def _life(deal: Deal) -> float:
    return deal.lifetime if deal.horizon > 0 else 1.0


def spot_bumps(deal: Deal, today_alone: bool) -> list[float]:
    model, life = deal.model, _life(deal)
    soonest_event = min((time for time in deal.event_times if time > 0), default=life)
    # A barrier that is watched soon bends the price on the scale of that time.
    years = min(life, 1.0 if deal.style == "perpetual" else life, max(25 * soonest_event, life / 16))
    spots, deviations = (
        np.abs(model.spots(model.start)),
        model.deviations(years) * (not today_alone) * _diffusive_share(deal, years),
    )
    sizes = np.where(deviations > 0, np.maximum(_SPOT_BUMP * deviations, _FINEST * spots), _CERTAIN_BUMP * spots)
    sizes = np.minimum(sizes, room_to_faces(deal) / 2.5)  # each is also taken twice
    return [size or 1e-4 for size in (np.minimum(sizes, 0.05 * spots) if model.positive else sizes).tolist()]


def room_to_faces(deal: Deal) -> Array:
    """How far each spot is from the nearest barrier that is watched today. A curved face is taken as its tangent."""
    model, room = deal.model, room_to_barriers(deal.script.barriers, deal.model)
    nudges = _FINEST * (np.abs(model.start) + (model.start == 0))
    points = model.start[:, None] + np.eye(model.factors, model.assets + 1, 1) * nudges[:, None]
    scope = Scope(model, 0.0, points[..., None], deal.script.opening, strict=False)
    for margin in (margin for each in deal.script.barriers if not each.start for margin in each.margins):
        values = np.reshape(scope(margin) + 0 * points[0, :, None], (-1, model.assets + 1))
        with np.errstate(all="ignore"):
            distances = np.abs(values[:, :1] / (values[:, 1:] - values[:, :1])) * nudges[: model.assets]
        room = np.minimum(room, np.where(distances > 0, distances, inf).min(0))
    return room


def bump(deal: Deal, factor: RiskFactor, stretch: float = 1.0) -> float:
    """However far it is stretched, a bump moves the market by no more deviations than the spot's own does."""
    life = _life(deal)
    if factor.greek in ("vega", "vega_buckets"):
        return (stretch * _VOLATILITY_BUMP * factor.level or 1e-4) * _room_at_pillar(deal, factor)
    if factor.pair:
        return min(stretch * _CORRELATION_BUMP, _room_to_singular(deal, factor.pair) / 8)
    if factor.greek == "theta":
        soonest = min(time for time in (*deal.event_times, *deal.dividend_times, *deal.decisions, life) if time > 0)
        return min(stretch * _TIME_BUMP * life, soonest / 4, _SPOT_BUMP / 2 * _drifting_time(deal, soonest))
    room = max(_SPOT_BUMP * _deviation(deal), _FINEST) if _deviation(deal) else inf
    if factor.greek == "forward_deltas":
        return min(stretch * _FORWARD_BUMP, room) * factor.level
    return min(stretch * _RATE_BUMP / max(life, 1.0), room / life)


def _deviation(deal: Deal) -> float:
    """Over the contract's life: of the log spots, or of the short rate times that life. 0 if there is none."""
    model, life = deal.model, _life(deal)
    if isinstance(model, ShortRate) and isinstance(model, Diffusion):
        return float(model.envelope(life, 1.0)[1].max()) * life
    return (
        sqrt(model.log_moments(life)[1].max(initial=0) * life) * _diffusive_share(deal, life) if model.positive else 0.0
    )


def _drifting_time(deal: Deal, years: float) -> float:
    """In which a log spot's drift alone takes it as far as its deviation over so many years."""
    if not deal.model.positive:
        return inf
    drifts, covariance = deal.model.log_moments(years)
    deviations = np.sqrt(np.diag(covariance) * years) * _diffusive_share(deal, years)
    with np.errstate(all="ignore"):
        return float(np.where(deviations > _FINEST, deviations / np.abs(drifts), inf).min(initial=inf))


def _diffusive_share(deal: Deal, years: float) -> float:
    """Of the deviation. On the paths that do not jump, the price bends on the scale of the diffusion alone."""
    model = deal.model
    if not (isinstance(model, Diffusion) and model.jumps):
        return 1.0
    variance = float(model.coefficients(0.0, years, [np.zeros(1)] * model.factors).covariance[0][0])
    return sqrt(variance / model.log_moments(years)[1][0, 0]) if variance > 0 else 1.0


def _room_to_singular(deal: Deal, pair: tuple[int, int]) -> float:
    """How far a correlation can move either way. A spread's deviation goes as the root of that room.

    With P the matrix's inverse, it is 1 / (√(P_ii P_jj) + |P_ij|). Where there is none already, it sets no limit.
    """
    (first, second), precision = pair, np.linalg.pinv(_correlation(deal), _SINGULAR, hermitian=True)
    return float(1 / (sqrt(precision[first, first] * precision[second, second]) + abs(precision[first, second])))


def _room_at_pillar(deal: Deal, factor: RiskFactor) -> float:
    """One implied volatility moves the forward variances beside it, by more the closer its neighbours are."""
    if factor.pillar is None or isinstance(deal.model, Calibrated):  # a surface sizes its own levels
        return 1.0
    time = deal.clock.time(factor.pillar, "/model")
    gaps = (abs(other - time) for curve in deal.model.curves() for other in curve.times)
    return min(min((gap for gap in gaps if gap), default=time) / time, 1.0) if time > 0 else 1.0
