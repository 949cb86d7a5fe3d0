"""Chooses how to fit, at each level of effort, within what the caller has pinned."""

from dataclasses import dataclass, replace
from math import ceil, sqrt

from stopwise import spec
from stopwise.methods.regression.fit.features import Features, derive
from stopwise.methods.regression.fit.spaces.linear import Span
from stopwise.methods.regression.fit.spaces.piecewise import Piecewise
from stopwise.methods.regression.fit.spaces.polynomial import Polynomials
from stopwise.methods.regression.fit.spaces.protocol import Space
from stopwise.methods.regression.fit.spaces.ridge import Ridges
from stopwise.models.capabilities import (
    FiniteStates,
)
from stopwise.problem.deal import Deal
from stopwise.spec import invalid

TOP_EFFORT = 7
MOST_FUNCTIONS = 4096
DESIGN_BYTES = 1 << 30
"""The most memory that one regression may take."""
_UNITS = (8, 12, 16, 24, 32, 48, 64, 96)
_STEPS = (1, 2, 2, 2, 3, 3, 3, 3)
"""By effort: a ridge fit's units, and its usual Levenberg-Marquardt steps at each date."""
_MOST_DIRECTION_WEIGHTS = 1200
"""A step's cost grows as their square."""
_POLICY_BYTES = 1 << 25
"""A policy travels with every task."""
_TRAJECTORY = 1 << 14
_MOST_PERPETUAL_STATES = 4096
_TIE_BREAK = 1e-8
"""A roughness penalty so small that it only chooses among the functions that fit equally well."""
_NOISY_PATHS = 8
"""How many times more paths a fit takes without the hedge."""


@dataclass(frozen=True)
class Estimator:
    """One way to fit a policy."""

    features: Features
    space: Space
    paths: int
    hedge: bool


def hedged(deal: Deal) -> bool:
    return deal.solver.hedge is not False and not deal.on_own_paths


def choose(deal: Deal, steps: int, effort: int, given_paths: int | None = None) -> Estimator:
    """The estimator for a problem with so many steps. `given_paths` are all that there are."""
    solver, hedge = deal.solver, hedged(deal)
    paths = solver.paths or given_paths
    features = _features(deal, effort)
    # Noise, not the space, limits a plain fit, so there the paths grow twice as fast.
    size_effort = effort if hedge or paths else effort // 2
    space = _space(deal, features, steps, size_effort, paths, hedge)
    if not paths:
        paths = max(space.size * space.paths_per_function, 256 << (effort // 2))
        paths = paths if hedge else min(_NOISY_PATHS * max(paths, 1024 << effort), 1 << 19)
        if solver.iteration in ("td", "kalman", "lspe") and deal.style == "perpetual":
            paths = max(paths, _TRAJECTORY << effort // 2)
        elif deal.style == "perpetual" and not space.convex:  # one fit serves all dates, but holds every child at once
            paths = min(3 * paths, _MOST_PERPETUAL_STATES)
        paths = max(min(-(-paths // 64) * 64, _affordable_paths(deal, space)), space.size)
    _check_size(deal, space, paths)
    return Estimator(features, space, paths, hedge)


def regression_bytes(deal: Deal, space: Space, paths: int) -> int:
    columns = space.parameters // 2 + 3 * space.size if isinstance(space, Ridges) else 2 * space.size
    if isinstance(space, Piecewise):
        columns = 4 * (space.degree + 1) ** len(space.logarithmic)
    return 8 * (paths * (columns + 3 * deal.model.factors + 12) + 5 * space.size**2)


def _affordable_paths(deal: Deal, space: Space) -> int:
    """As many as keep a worker within its memory: about 100 MB for a few assets, and more for many."""
    per_path = regression_bytes(deal, space, 1) - regression_bytes(deal, space, 0)
    return (100 + deal.model.factors) * 2**20 // per_path


def _check_size(deal: Deal, space: Space, paths: int) -> None:
    if space.size > MOST_FUNCTIONS:
        raise invalid("/solver/basis", f"This space has {space.size} functions, and the limit is {MOST_FUNCTIONS}")
    if space.size > paths:
        raise invalid("/solver/basis", f"This space has {space.size} functions, too many for {paths} training paths")
    if (needed := regression_bytes(deal, space, paths)) > DESIGN_BYTES:
        raise invalid(
            "/solver/paths" if deal.solver.paths else "/solver/basis",
            f"A space of {space.size} functions on {paths} paths needs {needed >> 20} MB of memory, "
            f"and the limit is {DESIGN_BYTES >> 20} MB",
        )


def _features(deal: Deal, effort: int) -> Features:
    basis = deal.solver.basis
    if not isinstance(basis, spec.ExpressionsBasis):
        return derive(deal, detail=max(effort - 3, 0) // 2 if basis.type in ("auto", "ridge") else 0)
    parse = deal.script.vocabulary.parse
    formulas = tuple(parse(source, f"/solver/basis/functions/{index}") for index, source in enumerate(basis.functions))
    return Features(tuple(formula.root for formula in formulas), formulas=formulas)


def _space(deal: Deal, features: Features, steps: int, effort: int, paths: int | None, hedge: bool) -> Space:
    basis, count = deal.solver.basis, len(features)
    # Sizes left open stay within what pinned paths can support.
    room = MOST_FUNCTIONS if paths is None else max(1, paths // 6 if hedge else int(paths**0.45 / 2.5) * count)
    match basis:
        case spec.ExpressionsBasis(functions=functions):
            return Span(tuple(functions))
        case spec.PolynomialBasis():
            return _polynomials(basis, count, effort, paths, room)
        case spec.AutoBasis() if isinstance(deal.model, FiniteStates) and count == 1:
            return Piecewise((False,), 0, deal.model.states, smooth=False, smoothing=1e-18)
        case spec.AutoBasis() if room < count + 5:
            return Polynomials(count, 2 if count == 1 and paths and paths > 3 else int((paths or 0) > count), False)
        case spec.AutoBasis() if count == 1:
            basis = spec.SplineBasis(bound=basis.bound)
        case spec.AutoBasis() | spec.RidgeBasis():
            units = min(_UNITS[effort], _MOST_DIRECTION_WEIGHTS // (count + 1), max(room // (count + 2), 2))
            if deal.style == "perpetual":  # its states are few, and each weight needs ten of them
                units = min(units, 48, max(_MOST_PERPETUAL_STATES // (10 * (count + 1)), _UNITS[0]))
            return Ridges(count, getattr(basis, "units", None) or units, _STEPS[effort])
    room = room if deal.style == "perpetual" or count > 1 or not hedge else min(room, _POLICY_BYTES // (32 * steps))
    return _piecewise(basis, features, steps, effort, room, hedge, not hedge and basis is deal.solver.basis)


def _polynomials(basis: spec.PolynomialBasis, count: int, effort: int, paths: int | None, room: int) -> Space:
    if basis.smoothness and basis.degree is not None:
        raise invalid("/solver/basis/smoothness", "Give either `degree` or `smoothness`, from which the degree follows")
    if basis.degree is not None:
        return Polynomials(count, basis.degree, basis.tensor)
    if basis.smoothness:  # Corollary 5.5: each feature's degree stays below n^(1 / (m + 2k))
        size = (paths or _NOISY_PATHS * 1024 << effort) ** (1 / (count + 2 * basis.smoothness))
        return Polynomials(count, min(ceil(size - 1e-9) - 1, 30), tensor=True)
    limit = min(room, 30 * 1.5**effort)
    fitting = [degree for degree in range(1, 7 + 2 * effort) if Polynomials(count, degree, basis.tensor).size <= limit]
    return Polynomials(count, max(fitting, default=int(room > count)), basis.tensor)


def _piecewise(
    basis: spec.SplineBasis | spec.LocalPolynomialBasis,
    features: Features,
    steps: int,
    effort: int,
    room: int,
    hedge: bool,
    to_the_letter: bool,
) -> Space:
    count, smooth = len(features), isinstance(basis, spec.SplineBasis)
    degree = basis.degree if basis.degree is not None else (3 if smooth else 2) if count <= 3 else 1
    if count == 1 and hedge:  # the value bends on the scale of one step's move
        functions = min((14 + 3.5 * sqrt(steps)) * 1.45**effort, 1000)
    else:
        functions = min((16 if count == 1 else 64) * 1.6**effort, 1000)
    per_axis = min(functions, room) ** (1 / count)
    cells = basis.cells or max(1, int(per_axis - degree if smooth else per_axis / (degree + 1)))
    space = Piecewise(features.logarithmic, degree, cells, smooth, hedge and basis.bound is None)
    return replace(space, smoothing=_TIE_BREAK) if to_the_letter else space
