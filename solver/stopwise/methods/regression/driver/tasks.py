"""The work that executors run. Each task is a pure function of small arguments, and rebuilds its problem from them."""

import pickle
from dataclasses import dataclass
from functools import lru_cache

from stopwise.arrays import CERTIFYING, OUTPUTS, stream
from stopwise.methods.regression.bounds.dual import Certifier, Tally
from stopwise.methods.regression.bounds.primal import lower_bound
from stopwise.methods.regression.costs import PATHS_PER_REPLICATE, TASK_SECONDS, Costs
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.driver.extrapolation import between_dates
from stopwise.methods.regression.driver.intervals import Bound
from stopwise.methods.regression.driver.outlook import Outlook
from stopwise.methods.regression.driver.planner import Option, options_from
from stopwise.methods.regression.fit.estimator import Method, choose
from stopwise.methods.regression.fit.lookahead import Fitting, LookAhead
from stopwise.methods.regression.fit.perpetual.value_iteration import iterate
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.fit.spaces.protocol import Basis
from stopwise.methods.regression.sampling.paths import Sampling
from stopwise.methods.regression.theory.van_roy import van_roy
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate, Request
from stopwise.spec.theory import VanRoyBound

_SLICE_BYTES = 1 << 26
_EUROPEAN_REPLICATES = 32


@dataclass(frozen=True)
class Ticket:
    """Names a problem: a pickled request, and the level of its grid."""

    request: bytes
    level: int = 0

    @staticmethod
    def of(request: Request) -> "Ticket":
        return Ticket(pickle.dumps(request))

    def problem(self, european: bool = False, natural: bool = False) -> Problem:
        return _problem(self.request, self.level, european, natural)

    @property
    def seed(self) -> int:
        return _deal(self.request).request.solver.seed


@lru_cache(maxsize=4)
def _deal(request: bytes) -> Deal:
    return Deal.of(pickle.loads(request))


@lru_cache(maxsize=6)
def _problem(request: bytes, level: int, european: bool, natural: bool) -> Problem:
    return Problem.of(_deal(request), level, european=european, natural=natural)


@dataclass(frozen=True)
class Slice:
    """A fit's progress, and what it and richer fits cost."""

    fitting: Fitting
    method: Method
    options: list[Option]
    steps: int
    van_roy: VanRoyBound | None = None
    between_dates: float = 0.0


def look(ticket: Ticket) -> Outlook:
    return Outlook.of(ticket.problem())


def fit(ticket: Ticket, sampling: Sampling, effort: int, fitting: Fitting | None, warm: dict[int, Basis]) -> Slice:
    """The next slice of a fit, or its first."""
    problem, seed = ticket.problem(), (ticket.seed, ticket.level, effort)
    steps, method = len(problem.steps), choose(problem.deal, problem.resolution, effort)
    costs = Costs.of(problem, method, sampling.frame)
    points = min(costs.training_points(effort), costs.most_points)
    if problem.perpetual:
        fitting = iterate(problem, sampling, method, min(points, 32), seed, warm.get(0))
    elif steps == 1:
        fitting = Fitting(1, ())
    else:
        fitter = LookAhead(problem, sampling, method, points, seed)
        visit_bytes = method.paths * (problem.opening.state.size * sampling.dtype().itemsize + 32)
        span = max(1, min(int(TASK_SECONDS / costs.fit_date(method, points)), _SLICE_BYTES // visit_bytes))
        fitting = fitter.advance(fitting or fitter.begin(), span, warm)
    if fitting.node > 1:
        return Slice(fitting, method, [], steps)
    options = options_from(problem, sampling.frame, effort, 3)
    theory = van_roy(problem, sampling, method, fitting, seed)
    missed = between_dates(problem) if problem.deal.style == "american" else 0.0
    return Slice(fitting, method, options, problem.time_steps, theory, missed)


def certify(ticket: Ticket, sampling: Sampling, policy: Policy, points: int, replicates: int, number: int) -> Tally:
    """The job's batch of replicates with this number."""
    rng = stream(ticket.seed, CERTIFYING, ticket.level, number)
    return Certifier(ticket.problem(), sampling, policy, points).run(replicates, rng)


def european(ticket: Ticket, sampling: Sampling, policy: Policy) -> Estimate:
    """The value of not exercising today, with only the last exercise date. Flows after that date use its fit."""
    problem = ticket.problem(european=True)
    rule = policy.on_last_date(ticket.problem(), problem)
    dimension = max(len(step.transitions) for step in problem.steps) * problem.deal.model.drivers
    points = 32 if dimension <= 16 else 8 if dimension <= 256 else 2
    rng = stream(ticket.seed, OUTPUTS)
    parts = lower_bound(problem, sampling, rule, _EUROPEAN_REPLICATES, points, PATHS_PER_REPLICATE, rng)
    return Bound.of(parts.sum(0)).estimate
