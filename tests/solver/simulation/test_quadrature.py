import numpy as np
import pytest
from scipy.special import ndtri

from stopwise.methods.regression.driver.intervals import Bound
from stopwise.simulation.normals import shifted_normals
from stopwise.simulation.quadrature import largest_weight, rule, widths
from tests.references import norm


def draw(dimension, points, groups=4000, size=1):
    wide = widths(np.full(dimension, 1 / dimension), points)
    return rule(wide, groups, size, points, np.random.default_rng(dimension), np.float64)


@pytest.mark.parametrize(
    ("dimension", "points", "size"), [(1, 2, 1), (1, 16, 8), (2, 8, 8), (3, 32, 1), (5, 64, 4), (40, 16, 1)]
)
def test_rules_are_unbiased_on_a_kink_and_a_jump(dimension, points, size):
    normals, weights = draw(dimension, points, 4000 // size, size)
    total = normals.sum(0) / np.sqrt(dimension)
    for values, exact in [(np.maximum(total - 1, 0), norm.pdf(1) - norm.sf(1)), (normals[-1] > 2, norm.sf(2))]:
        bound = Bound.of((values * weights).sum(1).reshape(-1, size).mean(1))
        assert bound.value == pytest.approx(exact, abs=4.5 * bound.std_error)


def test_rules_are_exact_for_low_moments():
    normals, weights = draw(3, 16, 5)
    for values, exact in [(1, 1), (normals[2], 0), (normals[1] ** 2, 1), (normals[0] * normals[2], 0)]:
        assert (values * weights).sum(1) == pytest.approx(exact, abs=1e-12)


@pytest.mark.parametrize(("dimension", "order"), [(1, 1.8), (2, 1.2), (5, 0.7)])
def test_noise_on_a_kink_falls_faster_than_monte_carlo(dimension, order):
    def noise(points):
        normals, weights = draw(dimension, points, 300)
        return (np.maximum(np.exp(0.2 * normals).max(0) - 1.1, 0) * weights).sum(1).std()

    assert np.log(noise(32) / noise(512)) / np.log(16) > order


def test_intervals_cover_on_skewed_samples():
    samples = np.random.default_rng(0).exponential(size=(3000, 32))
    bounds = [Bound.of(row, 0.95) for row in samples]
    assert np.mean([bound.value - bound.below <= 1 <= bound.value + bound.above for bound in bounds]) > 0.945


@pytest.mark.parametrize(
    ("dtype", "working", "error"),
    [(np.float32, np.float32, 1.2e-6), (np.float32, np.float64, 5e-7), (np.float64, np.float64, 1e-12)],
)
def test_normals_are_the_inverse_of_the_distribution_function(dtype, working, error):
    tail = np.logspace(-15, -1, 300)
    uniforms = np.concatenate([tail, np.linspace(0.1, 0.9, 401), 1 - tail])[None]
    found = shifted_normals(uniforms, np.zeros((1, 1)), np.array([False]), dtype, working)
    assert np.abs(found - ndtri(uniforms)).max() < error


@pytest.mark.parametrize("dimension", [1, 4, 10])
def test_no_point_outweighs_the_bound_that_the_allowance_for_unseen_payoffs_uses(dimension):
    weights = 64 * draw(dimension, 64)[1][:, :64]
    bound = largest_weight(np.full(dimension, 1 / dimension), 64)
    assert 0.8 * bound < weights.max() <= bound * (1 + 1e-12)
