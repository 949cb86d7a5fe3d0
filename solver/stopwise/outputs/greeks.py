"""Greeks, as differences of the hedged lower bound between moved markets, on the same random numbers.

The policy stays as it was fitted. It is nearly the best one, so refitting it would change the price only to second
order. The children integrate over each step, which smooths barriers and digitals, so their Greeks need no special care.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from stopwise.arrays import OUTPUTS, Array, stream
from stopwise.certify import Certifier
from stopwise.costs import PATHS_PER_REPLICATE, TASK_SECONDS
from stopwise.deal import Deal
from stopwise.driver.intervals import estimate
from stopwise.driver.ladder import Certificate
from stopwise.driver.outlook import Today
from stopwise.driver.tasks import Ticket
from stopwise.executor import Task
from stopwise.outputs.bumps import Bump, Stencil
from stopwise.policy import Policy
from stopwise.problem import Problem
from stopwise.quadrature import Frame
from stopwise.sampling import Sampling
from stopwise.spec import Estimate
from stopwise.spec.result import Greeks

_LEAST_REPLICATES = 16
_LEAST_SECONDS = 0.06
_SHARE_OF_PRICE = 1.2
"""Greeks get this much of the work that the price took, shared among all the moved markets."""


@dataclass(frozen=True)
class Revaluation:
    """Values moved markets. With no policy, today's decision settles the contract."""

    ticket: Ticket
    sampling: Sampling
    policy: Policy | None
    exercise_now: bool
    points: int = 0
    paths: int = 0
    replicates: int = 2

    def __call__(self, bumps: list[Bump | None]) -> list[Array]:
        return [self._replicates(bump) for bump in bumps]

    def _replicates(self, bump: Bump | None) -> Array:
        problem, sampling = self.ticket.problem(), self.sampling
        if bump:
            deal = Deal.of(bump.applied(problem.deal))
            problem = Problem.of(deal, self.ticket.level, early=-bump.size if bump.field == "time" else 0.0)
        if (drivers := problem.deal.model.drivers) != len(sampling.frame.order):  # from no volatility to some
            sampling = replace(sampling, frame=Frame.even(drivers), rare_drifts=np.zeros((0, drivers)), valuation=None)
        today, values = Today.of(problem), np.zeros(self.replicates)
        if self.exercise_now or self.policy is None:
            values += today.payoff if self.exercise_now else today.settled or 0.0
        else:
            certifier = Certifier(problem, sampling, self.policy, self.points, self.paths, dual=False)
            values += certifier.run(self.replicates, stream(self.ticket.seed, OUTPUTS, 1)).bounds[:, 0]
        return problem.deal.script.sign * (today.paid + values)


def revaluations(base: Revaluation, best: Certificate | None, seconds: float, bumps: list[Bump | None]) -> list[Task]:
    """Tasks that value all the bumps, in order, for about the nominal `seconds` that the price took."""
    each = 0.002
    if best and not base.exercise_now:
        costs, budget = best.fit.options[0].costs, max(_SHARE_OF_PRICE * seconds, _LEAST_SECONDS) / len(bumps)
        # Second differences magnify the children's noise, so few paths get many children, while the budget allows.
        points = min(2 * best.points, costs.most_points)
        while points > 16 and _LEAST_REPLICATES * costs.replicate(points, 4) > budget:
            points //= 2
        paths = PATHS_PER_REPLICATE
        while paths > 4 and 2 * _LEAST_REPLICATES * costs.replicate(points, paths) > budget:
            paths //= 2
        replicates = max(int(budget / costs.replicate(points, paths)), _LEAST_REPLICATES)
        base = replace(base, points=points, paths=paths, replicates=replicates)
        each = costs.overhead + replicates * costs.replicate(points, paths)
    size = max(1, min(int(TASK_SECONDS / each), ceil(len(bumps) / 4)))
    return [partial(base, bumps[start : start + size]) for start in range(0, len(bumps), size)]


def differences(stencils: list[Stencil], values: dict[Bump | None, Array], deal: Deal) -> Greeks:
    found: dict[str, list[Estimate]] = defaultdict(list)
    for stencil in stencils:
        slope, curvature = stencil.derivatives([values[bump] for bump in stencil.bumps])
        found[stencil.greek].append(estimate(slope))
        if stencil.greek == "delta":
            found["gamma"].append(estimate(curvature))
    # Seen from one decision date, a perpetual contract is the same as from the next.
    timeless = Estimate(value=0.0, std_error=0.0) if deal.model.continuous else None
    return Greeks(
        delta=found["delta"],
        gamma=found["gamma"],
        vega=found["vega"],
        rho=found["rho"][0],
        theta=found["theta"][0] if found["theta"] else timeless,
        curve=found["curve"] or ([] if deal.model.assets else found["rho"]),
    )
