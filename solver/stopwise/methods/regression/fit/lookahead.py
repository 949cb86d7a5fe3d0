"""Egloff's dynamic look-ahead algorithm (2005, Definition 4.3), fitted backward in resumable slices.

His cash flow (3.16) telescopes. With V̂ = max(f, q̂) and τ the first exercise after t,

    ϑ_(t+1:w) = V̂_(t+1) + Σ (V̂_(s+1) - V̂_s),   over t < s < min(τ, t + 1 + w).

Running sums therefore give every w at the same cost. The hedge replaces each V̂_(s+1) there by its mean over the
children of X_s. That takes a martingale out of the cash flow, and with it nearly all of the noise.
"""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from stopwise.arrays import FITTING, TRAINING, Array, Value, flat, stream
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.policy import Policy, Split, continuation_values
from stopwise.methods.regression.fit.projection import regress
from stopwise.methods.regression.fit.spaces.protocol import Basis, Function, Sample
from stopwise.methods.regression.sampling.children import Children
from stopwise.methods.regression.sampling.paths import Sampling, Walk

_CANDIDATES = (0, 2, 8)
"""The look-aheads that `auto` tries at each date, besides the full one."""
HEAD_START = 0.15
"""Hedged training paths start as spread out as after this share of the horizon, so early dates are covered too."""
_PATHS_PER_BLOCK = 8
_TABLE_VALUES = 1 << 19
_LEAST_GROUPS = 12
_WORTHWHILE = 0.03
"""Misfit gathers at a few dates. A date's search goes on while it gains this share of an average date's misfit."""


@dataclass(frozen=True)
class CashFlows:
    """What each path earns beyond its fitted values, from one node on, deflated to today."""

    value: Array
    """V̂ at the node."""
    sums: tuple[Array, ...]
    """Σ residuals from the node on, from the next node on, and so on as far as any look-ahead reaches."""
    stop: Array
    """The first node, from this one on, at which the path ends."""
    sum_at_stop: Array
    misfit: float = 0.0
    """The sum of the fits' residual variances."""

    def ending(self, where: Value, node: int) -> "CashFlows":
        stop, total = np.where(where, node, self.stop), np.where(where, self.sums[0], self.sum_at_stop)
        return replace(self, stop=stop, sum_at_stop=total)

    def ahead(self, node: int, lookahead: int | None) -> Array:
        """The residuals of `lookahead` dates from `node`, where these sums start, or of all of them."""
        if lookahead == 0:
            return np.zeros(len(self.stop))
        if lookahead is None or lookahead >= len(self.sums):
            return self.sums[0] - self.sum_at_stop
        return self.sums[0] - np.where(self.stop <= node + lookahead, self.sum_at_stop, self.sums[lookahead])


@dataclass(frozen=True)
class DateFit:
    continuation: Function | Split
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

    @property
    def dimension(self) -> int:
        return self.basis.size * (2 if isinstance(self.continuation, Split) else 1)


@dataclass(frozen=True)
class Fitting:
    """A fit in progress: the nodes from `node` on are done."""

    node: int
    checkpoints: tuple[tuple[int, Walk], ...]
    """The training paths at some earlier nodes, from which a slice simulates its own."""
    cash_flows: CashFlows | None = None
    fits: dict[int, DateFit] = field(default_factory=dict)
    last_payoffs: tuple[float, float] = (0.0, 0.0)
    """`largest_payoff` and `cut_off` on the last node."""


class _Visit(NamedTuple):
    """The training paths on one node, and on their way to the next."""

    state: Array
    deflator: Array
    likelihood: Array
    flows: Array
    next_deflator: Array
    alive: Value


@dataclass(frozen=True)
class LookAhead:
    problem: Problem
    sampling: Sampling
    estimator: Estimator
    points: int
    """Children for each path, if hedged."""
    seed: tuple[int, ...]

    def begin(self, starts: Array | None = None) -> Fitting:
        problem, rng, dtype = self.problem, stream(self.seed[0], TRAINING, *self.seed[1:]), self.sampling.dtype
        model, paths = problem.deal.model, self.estimator.paths
        weights, years = np.ones(paths), HEAD_START * problem.horizon
        if starts is None and self.estimator.hedge:
            normals: Array = rng.standard_normal((model.drivers, paths, 1)).astype(dtype)
            starts, weights = (
                problem.with_memory(problem.sampled.scatter(normals, years)),
                problem.sampled.scatter_weights(normals, years),
            )
        starts = problem.starts(paths, dtype) if starts is None else starts
        walk = Walk(starts, self.sampling.training if self.estimator.hedge else None, rng)
        walk.deflator = weights
        return Fitting(len(problem.steps), ((0, walk),))

    def policy(self, starts: Array | None = None, warm: dict[int, Basis] | None = None) -> Policy:
        """The whole fit at once."""
        fits = self.advance(self.begin(starts), len(self.problem.steps), warm or {}).fits
        return Policy(self.estimator.features, {node: fit.continuation for node, fit in fits.items()})

    def advance(self, fitting: Fitting, span: int, warm: dict[int, Basis]) -> Fitting:
        """Fits the next `span` nodes. `warm` holds bases from an earlier fit to start from."""
        first = max(fitting.node - span, 1)
        visits, walk, checkpoints = self._simulate(fitting, first)
        rng = stream(self.seed[0], FITTING, *self.seed[1:], first)
        children = Children(self.problem, self.sampling, self._groups, _PATHS_PER_BLOCK, self.points, rng)
        fits, cash_flows, last_payoffs = dict(fitting.fits), fitting.cash_flows, fitting.last_payoffs
        continuations = {node: fit.continuation for node, fit in fits.items()}
        policy = Policy(self.estimator.features, continuations, truncation=self.problem.deal.request.solver.truncation)
        if cash_flows is None:
            cash_flows, last_payoffs = self._last_cash_flows(policy, walk)
        latest = fits[min(fits)].basis if fits else None
        for node in range(fitting.node - 1, first - 1, -1):
            # An earlier fit's basis is the better start, unless it must grow and the neighbour's has grown already.
            start = max(filter(None, (warm.get(node), latest)), key=lambda basis: basis.size, default=None)
            fit, cash_flows = self._fit_node(node, visits.pop(), cash_flows, policy, children, start)
            if fit:
                fits[node], continuations[node], latest = fit, fit.continuation, fit.basis
        if first == 1:
            return Fitting(1, (), None, fits, last_payoffs)
        return Fitting(first, checkpoints, cash_flows, fits, last_payoffs)

    def _simulate(self, fitting: Fitting, first: int) -> tuple[list[_Visit], Walk, tuple[tuple[int, Walk], ...]]:
        """The slice's paths. Checkpoints at halving distances keep both the memory and the repeated work small."""
        checkpoints = [point for point in fitting.checkpoints if point[0] <= first]
        start, walk = checkpoints[-1][0], deepcopy(checkpoints[-1][1])
        visits = []
        for node in range(start, fitting.node):
            if node == (checkpoints[-1][0] + first) // 2 and first - node >= fitting.node - first and node > start:
                checkpoints.append((node, deepcopy(walk)))
            before = walk.state, walk.deflator, walk.likelihood
            move = walk.advance(self.problem.step(node))
            walk.revive(move.alive)
            if node >= first:
                visits.append(_Visit(*before, move.flows, move.deflator, move.alive))
        return visits, walk, tuple(checkpoints)

    def _last_cash_flows(self, policy: Policy, walk: Walk) -> tuple[CashFlows, tuple[float, float]]:
        last, zeros = len(self.problem.steps), np.zeros(walk.drawn)
        value = flat(policy.value(self.problem, last, walk.state)) + zeros
        payoff = flat(self.problem.payoff(last, self.problem.scope(last, walk.state)))
        sizes = float(np.abs(value).max()), _cut_off(payoff, policy, walk.deflator, walk.likelihood)
        return CashFlows(value, (zeros,), np.full(walk.drawn, last), zeros), sizes

    def _fit_node(
        self,
        node: int,
        visit: _Visit,
        cash_flows: CashFlows,
        policy: Policy,
        children: Children,
        previous: Basis | None,
    ) -> tuple[DateFit | None, CashFlows]:
        problem, step, solver = self.problem, self.problem.step(node), self.problem.deal.request.solver
        if np.ndim(visit.alive) or not visit.alive:
            cash_flows = cash_flows.ending(visit.alive == 0, node + 1)
        scope = problem.scope(node, visit.state)
        uncut = flat(problem.payoff(node, scope))
        payoff, fit = policy.cut_off(uncut), None
        if self.estimator.hedge and step.transitions:
            blocks = (np.arange(self.estimator.paths) + children.rng.integers(children.blocks)) % children.blocks
            one_step = children.expect(step, visit.state, blocks, policy.valuation(problem, node + 1))
        else:
            one_step = (visit.flows + visit.next_deflator * visit.alive * cash_flows.value) / visit.deflator
        continuation = one_step
        if step.transitions:
            options = self._lookaheads(node)
            extras = np.array([cash_flows.ahead(node + 1, each) for each in options]) / visit.deflator
            sample = Sample(self.estimator.features(scope), one_step, visit.deflator if self.estimator.hedge else None)
            if self.estimator.hedge and not self.estimator.space.convex:  # only learned directions are searched for
                to_today = float(np.mean(np.square(visit.deflator) / visit.likelihood)) * len(problem.steps)
                sample = replace(sample, worthwhile=_WORTHWHILE * cash_flows.misfit / (to_today or 1))
            inside = (payoff > 0) + np.zeros(len(one_step), bool) if solver.regress_on == "in_the_money" else None
            function, basis, choice = regress(
                self.estimator, sample, extras, inside, solver.basis.bound, previous, children.rng
            )
            continuation = continuation_values(function, sample.features, payoff, one_step.shape).astype(float)
            longest = len(problem.steps) - node - 1
            fit = DateFit(
                function,
                basis,
                problem.dates.get(node),
                min(longest if (lookahead := options[choice]) is None else lookahead, longest),
                float(np.mean(np.square((one_step - continuation) * visit.deflator) / visit.likelihood)),
                float(np.abs(payoff).max()) if problem.is_decision(node) else 0.0,
                float(np.abs(continuation).max()),
                _cut_off(uncut, policy, visit.deflator, visit.likelihood),
            )
        value = problem.decision.value(payoff, continuation)
        sums = (cash_flows.sums[0] + visit.deflator * (one_step - value), *cash_flows.sums[: self._reach])
        misfit = cash_flows.misfit + (fit.residual_variance if fit else 0)
        return fit, replace(cash_flows, value=value, sums=sums, misfit=misfit).ending(
            problem.decision.exercises(payoff, continuation), node
        )

    def _lookaheads(self, node: int) -> list[int | None]:
        """The look-aheads to choose among, shortest first; None is the full one."""
        pinned, longest = self.problem.deal.request.solver.lookahead, len(self.problem.steps) - node - 1
        if pinned == "auto":
            return [*(each for each in _CANDIDATES if each < longest), None]
        if isinstance(pinned, list):
            date = self.problem.dates.get(node, len(pinned))
            pinned = pinned[date] if date < len(pinned) else 0
        return [pinned if isinstance(pinned, int) and pinned < longest else None]

    @property
    def _groups(self) -> int:
        """Of blocks of children. Each slice makes them anew, so where they are large, more paths share one."""
        normals = max(len(step.transitions) for step in self.problem.steps) * self.problem.deal.model.drivers
        affordable = max(_TABLE_VALUES // max(normals * self.points * _PATHS_PER_BLOCK, 1), _LEAST_GROUPS)
        return min(-(-self.estimator.paths // _PATHS_PER_BLOCK**2), affordable)

    @property
    def _reach(self) -> int:
        pinned = self.problem.deal.request.solver.lookahead
        listed = _CANDIDATES if pinned == "auto" else pinned if isinstance(pinned, list) else [pinned]
        return max((each for each in listed if isinstance(each, int) and each < len(self.problem.steps)), default=0)


def _cut_off(payoff: Value, policy: Policy, deflator: Array, likelihood: Array) -> float:
    if policy.truncation is None or np.all(payoff == -np.inf):
        return 0.0
    return float(np.sqrt(np.mean(np.square(np.maximum(np.abs(payoff) - policy.truncation, 0) * deflator) / likelihood)))
