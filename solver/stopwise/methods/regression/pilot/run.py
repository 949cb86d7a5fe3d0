"""Puts the pilot run together, and chooses the drifts that training and certifying paths follow."""

from dataclasses import dataclass, replace

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.analysis import can_jump
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.pilot.directions import frame_and_lines
from stopwise.methods.regression.pilot.numeraires import forward_measure_drifts
from stopwise.methods.regression.pilot.profiles import Profiles
from stopwise.methods.regression.pilot.rare import RARE, Peaks, Search
from stopwise.methods.regression.pilot.stakes import dated_formulas
from stopwise.methods.regression.pilot.unseen import Unseen
from stopwise.models.capabilities import FiniteStates
from stopwise.simulation.drifts import DriftMixture, Drifts
from stopwise.simulation.quadrature import Frame

_RARE_SHARE, _SPARE_SHARE = 0.6, 0.15
"""The shares of paths that drift to rare payoffs: if those are much of the value, and if they are not."""
_TAIL_SHARE, _GUARD_SHARE = 0.8, 0.2
"""The shares that drift to train a spline's tails, and to check them."""
_BURST_SHARE = 0.4
_GUARD_RADIUS, _MOST_GUARDED = 2.5, 12
"""In deviations, and in normals. Among more, each direction gets too few paths to reach further than plain ones."""
_WIDE_VARIANCE = 0.15
"""With a larger variance of its logarithm, a spot can treble on paths that a thousand plain ones would miss."""
_FIRST_LINES = 24
_DIAGONALS = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
_FLOAT32_RANGE = 25
"""Prices within e^±this leave float32 room for their products."""


@dataclass(frozen=True)
class Pilot:
    frame: Frame
    rare_drifts: Array
    training: DriftMixture | None
    valuation: DriftMixture | None
    central: float
    """Roughly the size of the price: half of what foresight would earn on plain paths."""
    dispersion: float
    """The size of what shocks add to it, weighted by their likelihood."""
    jump: float
    """About the most that one condition can change a path's value by: the range of the values that matter, or 0."""
    extreme: bool
    """Whether the states that matter would leave the range of float32."""
    unseen: Unseen


def pilot_run(problem: Problem, estimator: Estimator) -> Pilot:
    model, (frame, lines) = problem.deal.model, frame_and_lines(problem)
    frame = replace(frame, one_factor=len(estimator.features) == 1 and frame.mirror is not None)
    profiles = Profiles.of(problem, lines[0] if len(lines) else np.zeros(0))
    search = Search.along(problem, profiles, lines[:_FIRST_LINES])
    if model.drivers == 2 and not search.deviation:  # a rare payoff may need jumps or variance, and a large shock too
        lines = np.vstack([lines, _DIAGONALS])
        search = Search.along(problem, profiles, lines)
    central = abs(float(search.plain.mean())) / (2 if model.drivers else 1)
    gaussian = bool(model.drivers) and not isinstance(model, FiniteStates)
    rare, training, valuation = search.drifts[np.arange(0)], None, None
    dispersion = search.dispersion
    if gaussian and not problem.perpetual:
        peaks = _peaks(search, lines, central)
        rare, dispersion = peaks.drifts, max(dispersion, peaks.scores.max(initial=0))
        share = _RARE_SHARE if peaks.scores.sum() > 0.2 * search.deviation else _SPARE_SHARE
        # The square root keeps paths for the lesser peaks, whose scores are rough.
        training = valuation = DriftMixture.of(rare, share, np.sqrt(peaks.scores))
        # A fit that meets a heavy tail on a few paths alone goes wild there, and so do the estimates that it hedges.
        if len(bursts := problem.sampled.bursts(problem.horizon)):
            training = DriftMixture.of(Drifts.constant(bursts, problem.horizon) + rare, max(share, _BURST_SHARE))
        if len(estimator.features) == 1:
            if estimator.space.local:
                training = DriftMixture.of(_to_both_tails(rare, lines[0], problem.horizon), _TAIL_SHARE)
            guards = Drifts.constant(np.outer([RARE, -RARE], lines[0]), problem.horizon)
            valuation = valuation or DriftMixture.of(guards, _GUARD_SHARE)
        elif estimator.hedge and _has_long_tails(problem):
            # A fit's errors grow with the spots beyond its paths, where a run's few plain paths could miss them all.
            guards = Drifts.constant(_GUARD_RADIUS * np.vstack([lines, -lines]), problem.horizon)
            valuation = _with_guards(valuation, guards)
            training = _with_guards(training, guards) if len(bursts) else valuation
    unseen = Unseen.of(problem, valuation, varies=dispersion > 0) if gaussian else Unseen(level=0.0)
    jumps = gaussian and any(can_jump(formula.root) for formula, _ in dated_formulas(problem))
    jump = max(float(np.ptp(search.plain)), dispersion, unseen.corridor if unseen.narrow else 0.0) if jumps else 0.0
    extreme = _is_extreme(search, rare)
    return Pilot(frame, rare.vectors, training, valuation, central, dispersion, jump, extreme, unseen)


def _peaks(search: Search, lines: Array, central: float) -> Peaks:
    tolerance = search.problem.deal.tolerance(max(central, search.dispersion / 10))
    late, early = search.peaks(tolerance), search.early_peaks(tolerance)
    # Following every line costs assets², and is needed only to list the rare payoffs once some have shown.
    if len(lines) > _FIRST_LINES and (len(late.scores) or len(early.scores)):
        search = Search.along(search.problem, search.profiles, lines)
        late, early = search.peaks(tolerance), search.early_peaks(tolerance) if len(early.scores) else early
    peaks = late + early + search.tail_peaks()
    if search.problem.deal.model.assets:  # rates are then certain
        return peaks
    forward = forward_measure_drifts(search.problem.deal.model, search.profiles)
    return peaks + Peaks(forward, np.full(len(forward), search.dispersion))


def _with_guards(mixture: DriftMixture | None, guards: Drifts) -> DriftMixture | None:
    """Drifts to a rare payoff are no guard: they leave the other tail with fewer paths than plain ones would."""
    if not mixture:
        return DriftMixture.of(guards, _GUARD_SHARE)
    shares = np.append((1 - _GUARD_SHARE) * mixture.shares, np.full(len(guards), _GUARD_SHARE / len(guards)))
    return DriftMixture(mixture.drifts + guards, shares)


def _has_long_tails(problem: Problem) -> bool:
    """One asset has few directions to guard, and a random variance or jumps that its moments understate."""
    model, years = problem.deal.model, problem.horizon
    wide = model.assets <= 1 or np.diag(model.log_moments(years)[1]).max() * years > _WIDE_VARIANCE
    return bool(wide) and model.drivers <= _MOST_GUARDED


def _to_both_tails(rare: Drifts, line: Array, horizon: float) -> Drifts:
    """A spline knows only where it has been trained, and in one dimension the tails are cheap to visit."""
    radii = np.arange(2.0, max(rare.radii.max(initial=0) + 3, 4.1), 2)
    tails = Drifts.constant(np.outer([*radii, *-radii], line), horizon)
    if len(rare.times) == 2 or not len(rare):
        return tails
    beyond = Drifts(rare.vectors * (1 + 2 / rare.radii[:, None]), rare.profiles, rare.times, rare.integrals)
    return tails + rare + beyond


def _is_extreme(search: Search, rare: Drifts) -> bool:
    """Whether a spot or a value gets very large, or a spot very small, within six deviations of where paths go."""
    reached = np.flatnonzero(np.append(True, search.drifts.radii <= rare.radii.max(initial=0) + 6))
    spots = np.abs(search.trials.state[: search.problem.deal.model.assets, reached])
    largest = max(
        np.abs(np.log(spots[spots > 0])).max(initial=0), np.log1p(np.abs(search.trials.with_foresight[reached])).max()
    )
    return bool(largest > _FLOAT32_RANGE)
