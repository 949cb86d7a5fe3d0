"""One date's regression, with the look-ahead chosen on held-out paths."""

from dataclasses import replace

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.policy import Relative, Split
from stopwise.methods.regression.fit.spaces.design import Design, compact
from stopwise.methods.regression.fit.spaces.least_squares import minimiser, solve
from stopwise.methods.regression.fit.spaces.protocol import Basis, Function, Sample
from stopwise.spec import invalid

_USUAL = 0.1
"""The quantile of the targets that stands for a usual value. Most training paths may have been drawn in the tail."""
_HEAVY, _TAMED = 100.0, 0.1
"""A tail is heavy at this many times the usual value, and tamed if that falls to this share."""


def regress(
    estimator: Estimator,
    sample: Sample,
    residuals: Array,
    in_the_money: Array | None,
    bound: float | None,
    previous: Basis | None,
    rng: np.random.Generator,
) -> tuple[Function | Split, Basis, int]:
    """Fits the sample's one-step target plus one row of `residuals`, and says which.

    Each row is what one look-ahead adds to that target, and the last looks furthest.
    """

    if not np.isfinite(sample.features).all():
        raise invalid("/contract", "A quantity that the payoff depends on leaves floating point")

    def fit(part: Sample, residuals: Array) -> tuple[Function, Basis, int]:
        shaping = part if len(residuals) > 1 else replace(part, target=part.target + residuals[0])
        basis = estimator.space.basis(shaping, previous, rng)
        design = compact(basis.design(part.features))
        weights = basis.weights(part)
        gram = design.gram(weights)
        gram += basis.penalty(gram)
        free, choice = _best_lookahead(design, gram, 1.0 if weights is None else weights, part.target, residuals)
        return minimiser(basis, gram, free, part.features, bound), basis, choice

    if in_the_money is None or in_the_money.all() or not in_the_money.any():
        return fit(sample, residuals)
    # The paths out of the money get a fit of their own: the hedge and short look-aheads need values there too.
    (inside, basis, choice), (outside, _, _) = (
        fit(_subset(sample, part), residuals[:, part]) for part in (in_the_money, ~in_the_money)
    )
    return Split(inside, outside), basis, choice


def envelope_floor(sample: Sample, payoff: Value, scale: float) -> float | None:
    """The floor of a `Relative` fit, if the targets have a heavy tail that dividing by the payoff would tame."""
    if not np.ndim(payoff) or not _HEAVY * scale <= (largest := np.abs(payoff).max()) < np.inf:
        return None
    sizes = np.abs(sample.target)
    floor = max(scale, float(np.quantile(sizes, _USUAL)))
    tamed = (sizes / (floor + np.abs(payoff))).max() < _TAMED * largest / floor
    return floor if largest > _HEAVY * floor and tamed else None


def regress_relative(
    estimator: Estimator,
    sample: Sample,
    envelope: Array,
    floor: float,
    previous: Basis | None,
    rng: np.random.Generator,
) -> tuple[Relative, Basis]:
    """Fits the one-step target over the envelope, which is floor + |payoff|."""
    assert sample.weights is not None
    ratios = Sample(sample.features, sample.target / envelope, sample.weights * envelope)
    function, basis, _ = regress(estimator, ratios, np.zeros((1, len(envelope))), None, None, previous, rng)
    assert not isinstance(function, Split)
    return Relative(function, floor, (float(ratios.target.min()), float(ratios.target.max()))), basis


def _subset(sample: Sample, part: Array) -> Sample:
    weights = None if sample.weights is None else sample.weights[part]
    return Sample(sample.features[:, part], sample.target[part], weights)


def _best_lookahead(design: Design, gram: Array, weights: Value, target: Array, residuals: Array) -> tuple[Array, int]:
    """The coefficients of the look-ahead whose fit best predicts the full cash flow on held-out paths, and its row.

    Let a be the fit of what a look-ahead adds to the one-step target, and m the true mean of what the full one adds.
    The squared error |a - m|² is |a|² - 2 a·m and a constant. For a·m, each half's fit is scored against the other
    half's cash flows, whose noise it has not seen.
    """
    count, added = len(residuals) - 1, residuals[1:]  # given a choice, the first look-ahead is 0, which adds nothing
    half = 1.0 - 2 * (np.arange(len(target)) & 1)  # +1 on one half of the paths, and -1 on the other
    moments = design.project(np.concatenate([added, added * half, target + residuals[:1]]) * weights)
    fits = solve(gram, moments)
    shortest = fits[:, -1]
    if not count:
        return shortest, 0
    # With the halves' fits a₁ and a₂, 2 (a₁·m₂ + a₂·m₁) = (a₁ + a₂)·(m₁ + m₂) - (a₁ - a₂)·(m₁ - m₂).
    products = moments.T @ fits
    of_sums, of_differences = products[:count, :count], products[count:-1, count:-1]
    excess_errors = of_sums.diagonal() - 2 * (of_sums[-1] - of_differences[-1])
    best = int(excess_errors.argmin())
    return (shortest + fits[:, best], best + 1) if excess_errors[best] < 0 else (shortest, 0)
