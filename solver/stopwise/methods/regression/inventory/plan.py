"""How much work each attempt at an inventory's interval gets, and which of the regression's settings it takes."""

from dataclasses import dataclass
from math import ceil, comb

from stopwise.methods.regression.costs import TASK_SECONDS
from stopwise.methods.regression.fit.estimator import choose
from stopwise.methods.regression.inventory.basis import Shape
from stopwise.problem.deal import Deal
from stopwise.problem.spacing import fewest_levels, spacing
from stopwise.spec import invalid

PATHS_PER_REPLICATE = 8
_UNITS, _MONOMIALS = (14, 20, 28, 42, 64, 96), (20, 21, 35, 56, 84, 120)
"""By rank: the hyperbolas, and the most terms of the polynomial. Over three features get twice as many hyperbolas."""
_FEW_FEATURES, _FIRST_DEGREE = 3, 3
_MINOR_SHARE = 0.2
"""The share of the hyperbolas that each of the two lesser directions gets."""
_PATHS_PER_FUNCTION = 10
_POLICY_BYTES = 1 << 28
"""A policy travels with every task."""
_NODE_SECONDS = 4e-4
_CHILD, _UNIT, _LEVEL, _PRODUCT = 3e-8, 1.5e-9, 3e-10, 1.5e-11
"""Nominal seconds for each child: by factor, by function, by level, and by function and level."""


@dataclass(frozen=True)
class Effort:
    rank: int
    level: int
    """The level of the time grid."""
    shape: Shape
    paths: int
    points: int
    """Children, on each valuation path and node."""
    nodes: int
    child_seconds: float
    policy_bytes: int

    @staticmethod
    def of(deal: Deal, rank: int, level: int, nodes: int) -> "Effort":
        assert deal.script.inventory
        solver, model, levels = deal.solver, deal.model, spacing(deal.script.inventory).size
        estimator = choose(deal, len(deal.decisions), rank)
        shape = _shape(len(estimator.features), rank, solver.paths)
        size = shape.size if solver.basis.type == "auto" else estimator.space.size
        points = (16 if model.drivers <= 2 else 32) << (rank + 1) // 2
        child = _CHILD * model.factors + _UNIT * size + (_LEVEL + _PRODUCT * size) * levels
        paths = solver.paths or 64 * ceil(_PATHS_PER_FUNCTION * size * (1 + rank / 3) / 64)
        return Effort(rank, level, shape, paths, points, nodes, child, 8 * nodes * size * levels)

    def next(self, deal: Deal) -> "Effort | None":
        """None if there is no richer fit."""
        richer = Effort.of(deal, self.rank + 1, self.level, self.nodes) if self.rank + 1 < len(_UNITS) else None
        return richer if richer and richer.policy_bytes <= _POLICY_BYTES else None

    @property
    def training_points(self) -> int:
        """The regression averages the children's noise, which a path's maximum does not."""
        return max(self.points // 4, 8)

    @property
    def fit_seconds(self) -> float:
        return self.nodes * (2 * _NODE_SECONDS + self.paths * self.training_points * self.child_seconds)

    @property
    def span(self) -> int:
        """The nodes of one task of the fit."""
        return max(int(self.nodes * 2 * TASK_SECONDS / (self.fit_seconds or 1)), 1)

    @property
    def replicate_seconds(self) -> float:
        return self.nodes * PATHS_PER_REPLICATE * (self.points + 3) * self.child_seconds

    @property
    def replicates_per_task(self) -> int:
        """Enough to be worth the overhead of each node."""
        return min(max(int(max(TASK_SECONDS, 3 * self.nodes * _NODE_SECONDS) / (self.replicate_seconds or 1)), 2), 512)


def _shape(features: int, rank: int, paths: int | None) -> Shape:
    """Within what pinned paths can support."""
    units, monomials = _UNITS[rank], _MONOMIALS[rank]
    if paths:
        units, monomials = min(units, max(paths // 16, 3)), min(monomials, max(paths // 16, 1))
    minor = round(_MINOR_SHARE * units)
    aimed = (units,) if features == 1 else (units - 2 * minor, minor, minor)
    degree = max(each for each in range(_FIRST_DEGREE + rank + 1) if comb(features + each, each) <= monomials)
    return Shape(features, aimed, units * (features > _FEW_FEATURES), degree)


def check_inventory_settings(deal: Deal) -> None:
    """Raises `InvalidRequest` for what the regression cannot do with an inventory."""
    assert deal.script.inventory
    solver = deal.solver
    refused = {
        "lookahead": (solver.lookahead not in ("auto", "full", 0), 'it is 0 or "full"'),
        "hedge": (solver.hedge is False, "the fit always takes children"),
        "truncation": (solver.truncation is not None, "no payoff is cut off"),
        "regress_on": (solver.regress_on == "in_the_money", "every path enters the fit"),
        "basis/bound": (solver.basis.bound is not None, "the fit has no bound"),
    }
    for name, (given, reason) in refused.items():
        if given:
            raise invalid(f"/solver/{name}", f"With an inventory or several rights, {reason}")
    levels, dates = fewest_levels(deal.script.inventory) or 0, len(deal.decisions)
    if 8 * _UNITS[0] * levels * dates > _POLICY_BYTES:
        raise invalid("/contract", f"{levels:,} levels on {dates:,} dates are more than the regression can hold")
