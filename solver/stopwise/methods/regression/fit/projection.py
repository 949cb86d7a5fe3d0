"""One date's regression, with the look-ahead chosen on held-out paths."""

from dataclasses import replace

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.policy import Split
from stopwise.methods.regression.fit.spaces.design import Design, compact
from stopwise.methods.regression.fit.spaces.least_squares import minimiser, solve
from stopwise.methods.regression.fit.spaces.protocol import Basis, Function, Sample


def regress(
    estimator: Estimator,
    sample: Sample,
    extras: Array,
    in_the_money: Array | None,
    bound: float | None,
    previous: Basis | None,
    rng: np.random.Generator,
) -> tuple[Function | Split, Basis, int]:
    """Fits the sample's one-step target plus one row of `extras`, and says which. The last row looks furthest."""

    def fit(part: Sample, extras: Array) -> tuple[Function, Basis, int]:
        shaping = part if len(extras) > 1 else replace(part, target=part.target + extras[0])
        basis = estimator.space.basis(shaping, previous, rng)
        design = compact(basis.design(part.features))
        weights = basis.weights(part)
        gram = design.gram(weights)
        gram += basis.penalty(gram)
        free, choice = _best_lookahead(design, gram, 1.0 if weights is None else weights, part.target, extras)
        return minimiser(basis, gram, free, part.features, bound), basis, choice

    if in_the_money is None or in_the_money.all() or not in_the_money.any():
        return fit(sample, extras)
    # The paths out of the money get a fit of their own: the hedge and short look-aheads need values there too.
    (inside, basis, choice), (outside, _, _) = (
        fit(_subset(sample, part), extras[:, part]) for part in (in_the_money, ~in_the_money)
    )
    return Split(inside, outside), basis, choice


def _subset(sample: Sample, part: Array) -> Sample:
    weights = None if sample.weights is None else sample.weights[part]
    return Sample(sample.features[:, part], sample.target[part], weights)


def _best_lookahead(design: Design, gram: Array, weights: Value, target: Array, extras: Array) -> tuple[Array, int]:
    """The coefficients of the look-ahead whose fit best predicts the full cash flow on held-out paths, and its row.

    Let a be the fit of what a look-ahead adds to the one-step target, and m the true mean of what the full one adds.
    The squared error |a - m|² is |a|² - 2 a·m and a constant. For a·m, each half's fit is scored against the other
    half's cash flows, whose noise it has not seen.
    """
    count, added = len(extras) - 1, extras[1:]  # given a choice, the first look-ahead is 0, which adds nothing
    signs = 1.0 - 2 * (np.arange(len(target)) & 1)
    moments = design.project(np.concatenate([added, added * signs, target + extras[:1]]) * weights)
    fits = solve(gram, moments)
    if not count:
        return fits[:, -1], 0
    # Those cross terms are what the halves' sum gives, less what their difference does.
    products = moments.T @ fits
    total, noise = products[:count, :count], products[count:-1, count:-1]
    errors = total.diagonal() - 2 * (total[-1] - noise[-1])
    best = int(errors.argmin())
    return (fits[:, -1] + fits[:, best], best + 1) if errors[best] < 0 else (fits[:, -1], 0)
