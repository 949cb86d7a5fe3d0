"""Egloff's dynamic look-ahead algorithm (2005, Definition 4.3), fitted backward in resumable slices.

From the last date back, the continuation value q̂_t is the regression of the cash flow ϑ_(t+1:w) on the state X_t.
The hedge replaces each V̂_(s+1) in that cash flow by its mean over the children of X_s. That takes a martingale out of
it, and with the martingale nearly all of the noise.
"""

from dataclasses import dataclass, field
from math import ceil, sqrt

import numpy as np

from stopwise.arrays import FITTING, TRAINING, Array, Value, finite, flat, stream
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.cash_flows import CashFlows
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.policy import Continuation, Policy, Split, continuation_values
from stopwise.methods.regression.fit.projection import envelope_floor, regress, regress_relative
from stopwise.methods.regression.fit.spaces.protocol import Basis, Sample
from stopwise.methods.regression.fit.training_paths import Checkpoints, Snapshot, simulate
from stopwise.methods.regression.sampling.children import PROBED, Children
from stopwise.simulation.paths import Sampling, Stride, Walk

_CANDIDATES = (0, 2, 8)
"""The look-aheads that `auto` tries at each date, besides the full one."""
HEAD_START = 0.15
"""Hedged training paths start as spread out as after this share of the horizon, so early dates are covered too."""
_FIRST_STEPS = 3
"""A spline is flat beyond its paths, where today's children would show a false gamma. So those paths start as spread
out as after this many first steps, and end the first one twice as wide as the children."""
_BLOCKS_PER_GROUP = _PATHS_PER_BLOCK = 8
_TABLE_VALUES = 1 << 19
_LEAST_GROUPS = 12
"""The table of children holds at most that many normals, unless it would have fewer independent groups than this."""
_WORTHWHILE = 0.03
"""A few dates are much harder to fit than the rest. The search for a date's directions goes on while each step gains
this share of an average date's residual variance."""


@dataclass(frozen=True)
class DateFit:
    continuation: Continuation
    basis: Basis
    date: int | None
    """Which decision this is, if any."""
    lookahead: int
    residual_variance: float
    """Of the one-step target around the fit, in today's currency."""
    largest_payoff: float
    largest_fitted: float
    cut_off: float
    """‖(|f| - truncation)₊‖, in today's currency."""
    as_sampled: tuple[float, float] = (0.0, 0.0)
    """Where paths go on, and under the law they were drawn from: the residual variance, and the noise in it."""

    @property
    def dimension(self) -> int:
        return self.basis.size * (2 if isinstance(self.continuation, Split) else 1)


@dataclass(frozen=True)
class Fitting:
    """A fit in progress: the nodes from `node` on are done."""

    node: int
    checkpoints: Checkpoints
    cash_flows: CashFlows | None = None
    fits: dict[int, DateFit] = field(default_factory=dict)
    last_payoffs: tuple[float, float] = (0.0, 0.0)
    """`largest_payoff` and `cut_off` on the last node."""
    misfit: float = 0.0
    """The sum of the residual variances so far, on top of what is negligible."""

    @property
    def continuations(self) -> dict[int, Continuation]:
        return {node: fit.continuation for node, fit in self.fits.items()}


@dataclass(frozen=True)
class LookAhead:
    problem: Problem
    sampling: Sampling
    estimator: Estimator
    points: int
    """Children for each path, if hedged."""
    seed: tuple[int, ...]

    def begin(self, starts: Array | None = None, negligible: float = 0.0) -> Fitting:
        """A sum of residual variances below `negligible` is not worth searching to lessen."""
        problem, paths, hedge = self.problem, self.estimator.paths, self.estimator.hedge
        rng, weights = stream(self.seed[0], TRAINING, *self.seed[1:]), np.ones(paths)
        if starts is None and hedge:
            first_steps = _FIRST_STEPS * problem.nodes[1].time * self.estimator.space.local
            model, years = problem.sampled, max(HEAD_START * problem.horizon, min(first_steps, problem.horizon / 2))
            normals: Array = rng.standard_normal((model.drivers, paths, 1)).astype(self.sampling.dtype)
            starts = problem.training_starts(model.scatter(normals, years))
            weights = model.scatter_weights(normals, years)
        elif starts is None:
            starts = problem.starts(paths, self.sampling.dtype)
        walk = Walk(starts, self.sampling.training if hedge else None, rng)
        walk.deflator = weights
        return Fitting(len(problem.steps), ((0, walk),), misfit=negligible)

    def policy(self, starts: Array | None = None, warm: dict[int, Basis] | None = None) -> Policy:
        """The whole fit at once."""
        fitting = self.advance(self.begin(starts), len(self.problem.steps), warm or {})
        return Policy(self.estimator.features, fitting.continuations)

    def advance(self, fitting: Fitting, span: int, warm: dict[int, Basis]) -> Fitting:
        """Fits the next `span` nodes. `warm` holds bases from an earlier fit to start from."""
        problem, first = self.problem, max(fitting.node - span, 1)
        steps, at_end, checkpoints = simulate(problem, fitting.checkpoints, first, fitting.node)
        rng = stream(self.seed[0], FITTING, *self.seed[1:], first)
        children = Children(problem, self.sampling, self._groups, _BLOCKS_PER_GROUP, self.points, rng)
        fits, cash_flows, misfit = dict(fitting.fits), fitting.cash_flows, fitting.misfit
        policy, last_payoffs = self._policy_from(fits, min(fits, default=None)), fitting.last_payoffs
        if cash_flows is None:
            cash_flows, last_payoffs = self._on_last_node(policy, at_end)
        neighbour = fits[min(fits)].basis if fits else None

        for node in reversed(range(first, fitting.node)):
            paths, stride = steps.pop()
            if not np.all(stride.alive):
                cash_flows = cash_flows.stopped(stride.alive == 0)
            scope = problem.scope(node, paths.state)
            uncut = flat(problem.payoff(node, scope))
            payoff = policy.cut_off(uncut)
            one_step, noise = self._one_step(node, paths, stride, cash_flows, policy, children)
            continuation = one_step
            if problem.step(node).transitions:  # otherwise no time passes, and there is nothing to estimate
                sample = self._sample(self.estimator.features(scope), one_step, paths, misfit)
                function, neighbour, lookahead = self._regress(
                    node, sample, payoff, paths, cash_flows, _start(warm.get(node), neighbour), rng
                )
                continuation = continuation_values(function, sample.features, payoff, one_step.shape).astype(float)
                going_on = np.where(problem.decision.exercises(payoff, continuation), 0, paths.deflator)
                fits[node] = DateFit(
                    continuation=function,
                    basis=neighbour,
                    date=problem.dates.get(node),
                    lookahead=lookahead,
                    residual_variance=paths.mean_square(one_step - continuation),
                    largest_payoff=float(np.abs(finite(payoff)).max()),
                    largest_fitted=float(np.abs(continuation).max()),
                    cut_off=_cut_off(uncut, policy, paths),
                    as_sampled=(_mean_square(going_on * (one_step - continuation)), _mean_square(going_on * noise)),
                )
                policy, misfit = self._policy_from(fits, node), misfit + fits[node].residual_variance
            ceiling = flat(problem.ceiling(node, paths.state))
            value = problem.decision.value(payoff, np.minimum(continuation, ceiling))
            residual = paths.deflator * (one_step - value)
            cash_flows = cash_flows.one_node_earlier(value, residual, self._reach)
            cash_flows = cash_flows.stopped(problem.decision.exercises(payoff, continuation) | (ceiling < continuation))

        if first == 1:
            return Fitting(1, (), None, fits, last_payoffs)
        return Fitting(first, checkpoints, cash_flows, fits, last_payoffs, misfit)

    def _policy_from(self, fits: dict[int, DateFit], nearest: int | None) -> Policy:
        """The nearest fit is all that the node before it reads."""
        continuations = {} if nearest is None else {nearest: fits[nearest].continuation}
        return Policy(self.estimator.features, continuations, truncation=self.problem.settings.truncation)

    def _on_last_node(self, policy: Policy, paths: Snapshot) -> tuple[CashFlows, tuple[float, float]]:
        problem, last = self.problem, len(self.problem.steps)
        value = flat(policy.value(problem, last, paths.state)) + np.zeros(len(paths.deflator))
        payoff = flat(problem.payoff(last, problem.scope(last, paths.state)))
        return CashFlows.at_last(last, value), (float(np.abs(value).max()), _cut_off(payoff, policy, paths))

    def _one_step(
        self, node: int, paths: Snapshot, stride: Stride, later: CashFlows, policy: Policy, children: Children
    ) -> tuple[Array, Value]:
        """The step's flows plus V̂_(t+1), as of t: their mean over the children if hedged, or else the path's own.

        Beside it, amounts whose mean square estimates that of the children's noise.
        """
        step = self.problem.step(node)
        if self.estimator.hedge and step.transitions:
            blocks = (np.arange(self.estimator.paths) + children.rng.integers(children.blocks)) % children.blocks
            probes, value = np.arange(node % PROBED, len(blocks), PROBED), policy.valuation(self.problem, node + 1)
            means, again = children.expect_twice(step, paths.state, blocks, value, probes)
            noise = np.zeros(len(means))
            noise[probes] = (means[probes] - again) * sqrt(PROBED / 2)
            return means, noise
        return (stride.flows + stride.deflator * stride.alive * later.value) / paths.deflator, 0.0

    def _sample(self, features: Array, one_step: Array, paths: Snapshot, misfit: float) -> Sample:
        if not self.estimator.hedge:
            return Sample(features, one_step)
        if self.estimator.space.convex:  # only learned directions are searched for
            return Sample(features, one_step, paths.deflator)
        dates_times_scale = paths.mean_square(1.0) * len(self.problem.steps)  # from today's currency to this date's
        return Sample(features, one_step, paths.deflator, worthwhile=_WORTHWHILE * misfit / (dates_times_scale or 1))

    def _regress(
        self,
        node: int,
        sample: Sample,
        payoff: Value,
        paths: Snapshot,
        later: CashFlows,
        start: Basis | None,
        rng: np.random.Generator,
    ) -> tuple[Continuation, Basis, int]:
        """q̂_t, its basis, and the look-ahead that was chosen."""
        settings, lookaheads = self.problem.settings, self._lookaheads(node)
        automatic = self.estimator.hedge and not self.estimator.space.convex and settings.basis.bound is None
        automatic &= settings.lookahead in ("auto", 0) and settings.regress_on != "in_the_money"
        if automatic and (floor := envelope_floor(sample, payoff, self.problem.deal.scale)):
            return *regress_relative(self.estimator, sample, floor + np.abs(payoff), floor, start, rng), 0
        residuals = np.array([later.residuals(each) for each in lookaheads]) / paths.deflator
        in_the_money = None
        if settings.regress_on == "in_the_money":
            in_the_money = np.broadcast_to(payoff > 0, sample.target.shape)
        function, basis, row = regress(
            self.estimator, sample, residuals, in_the_money, settings.basis.bound, start, rng
        )
        chosen, full = lookaheads[row], len(self.problem.steps) - node - 1
        return function, basis, full if chosen is None else chosen

    def _lookaheads(self, node: int) -> list[int | None]:
        """The look-aheads to choose among, shortest first; None is the full one."""
        pinned, longest = self.problem.settings.lookahead, len(self.problem.steps) - node - 1
        if pinned == "auto":
            return [*(each for each in _CANDIDATES if each < longest), None]
        if isinstance(pinned, list):
            date = self.problem.dates.get(node, len(pinned))
            pinned = pinned[date] if date < len(pinned) else 0
        return [pinned if isinstance(pinned, int) and pinned < longest else None]

    @property
    def _groups(self) -> int:
        """Of blocks of children. Each slice makes them anew, so where they are large, more paths share one."""
        normals = max(step.moves for step in self.problem.steps) * self.problem.deal.model.drivers
        affordable = max(_TABLE_VALUES // max(normals * self.points * _BLOCKS_PER_GROUP, 1), _LEAST_GROUPS)
        return min(ceil(self.estimator.paths / (_PATHS_PER_BLOCK * _BLOCKS_PER_GROUP)), affordable)

    @property
    def _reach(self) -> int:
        """The longest look-ahead in use, short of the full one."""
        pinned = self.problem.settings.lookahead
        listed = _CANDIDATES if pinned == "auto" else pinned if isinstance(pinned, list) else [pinned]
        return max((each for each in listed if isinstance(each, int) and each < len(self.problem.steps)), default=0)


def _mean_square(amounts: Array) -> float:
    return float(amounts @ amounts) / max(len(amounts), 1)


def _start(earlier_fit: Basis | None, neighbour: Basis | None) -> Basis | None:
    """An earlier fit's basis for the same node is the better start, unless the neighbouring node's is larger."""
    return max(filter(None, (earlier_fit, neighbour)), key=lambda basis: basis.size, default=None)


def _cut_off(payoff: Value, policy: Policy, paths: Snapshot) -> float:
    """‖(|f| - truncation)₊‖, in today's currency."""
    if policy.truncation is None or np.all(payoff == -np.inf):
        return 0.0
    return sqrt(paths.mean_square(np.maximum(np.abs(payoff) - policy.truncation, 0)))
