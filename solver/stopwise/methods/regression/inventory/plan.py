"""How much work each attempt at an inventory's interval gets, and which of the regression's settings it takes."""

from dataclasses import dataclass

from stopwise.methods.regression.costs import TASK_SECONDS
from stopwise.methods.regression.fit.estimator import choose
from stopwise.problem.deal import Deal
from stopwise.problem.spacing import fewest_levels, spacing
from stopwise.spec import invalid

PATHS_PER_REPLICATE = 8
_UNITS = (12, 18, 28, 42, 64, 96)
"""By rank: the hyperbolas on one feature. More features get twice as many."""
_PATHS_PER_FUNCTION = 20
_POLICY_BYTES = 1 << 28
"""A policy travels with every task."""
_NODE_SECONDS = 4e-4
_CHILD, _UNIT, _LEVEL, _PRODUCT = 3e-8, 2.5e-9, 5e-9, 6e-11
"""Nominal seconds for each child: by factor, by function, by level, and by function and level."""


@dataclass(frozen=True)
class Effort:
    rank: int
    level: int
    """Of the time grid."""
    units: int
    paths: int
    points: int
    """Children, on each valuation path and node."""
    nodes: int
    child_seconds: float
    policy_bytes: int

    @staticmethod
    def of(deal: Deal, rank: int, level: int, nodes: int) -> "Effort":
        assert deal.script.inventory
        solver, model, levels = deal.request.solver, deal.model, spacing(deal.script.inventory).size
        estimator = choose(deal, len(deal.decisions), rank)
        units = _UNITS[rank] * (1 + (len(estimator.features) > 1))
        units = min(units, max(solver.paths // 6, 3)) if solver.paths else units
        size = units + len(estimator.features) + 1 if solver.basis.type == "auto" else estimator.space.size
        points = (16 if model.drivers <= 1 else 32) << (rank + (model.drivers > 1)) // 2
        child = _CHILD * model.factors + _UNIT * size + (_LEVEL + _PRODUCT * size) * levels
        paths = solver.paths or _PATHS_PER_FUNCTION * size
        return Effort(rank, level, units, paths, points, nodes, child, 8 * nodes * size * levels)

    def next(self, deal: Deal) -> "Effort | None":
        """None if there is no richer fit."""
        richer = Effort.of(deal, self.rank + 1, self.level, self.nodes) if self.rank + 1 < len(_UNITS) else None
        return richer if richer and richer.policy_bytes <= _POLICY_BYTES else None

    @property
    def training_points(self) -> int:
        """The regression averages the children's noise, which a path's maximum does not."""
        return self.points // 2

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


def check_inventory_settings(deal: Deal) -> None:
    """Raises `InvalidRequest` for what the regression cannot do with an inventory."""
    assert deal.script.inventory
    solver = deal.request.solver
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
