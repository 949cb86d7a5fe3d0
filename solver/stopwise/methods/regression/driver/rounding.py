"""What floating point does to a price, beyond the noise that averaging removes.

An allowance by the size of the amounts misses cancellation, as in ln(S / B) beside a barrier or in a narrow spread.
So float32's error is measured, by taking a few of the same paths in float64.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from itertools import takewhile
from math import exp, inf, pi, sqrt

import numpy as np

from stopwise.arrays import BIAS, Array, stream
from stopwise.contracts.expressions.analysis import moves_with_market
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import COMPARISONS, operation
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.policy import Policy
from stopwise.methods.regression.pilot.stakes import dated_formulas
from stopwise.methods.regression.pilot.unseen import sights_along
from stopwise.methods.regression.sampling.children import Children
from stopwise.simulation.paths import Sampling, Walk

_PATHS, _POINTS = 8, 32
"""Few will do: an error that averaging leaves is one that most paths share."""
_DOUBLED = 2.0
"""The measured error is itself an estimate, so it counts this many times."""


def rounding(dtype: type, magnitude: float, dates: int) -> float:
    """The least allowance, for amounts of this magnitude that do not cancel."""
    return max(float(np.finfo(dtype).eps), 1e-14) * magnitude * (1 + sqrt(dates) / 2)


def float32_error(problem: Problem, sampling: Sampling, policy: Policy) -> float:
    """The sum over the steps of how far float32 moves E V̂, from the same parents and children.

    Steps on which the same things happen round alike, so the first of each kind stands for the others. Their parents
    differ, so their errors add as squares. Each parent has children of its own: over one block, the errors may cancel.
    """
    kinds = [_kind(problem, node) for node in range(len(problem.steps))]
    counts, seed, total = Counter(kinds), problem.deal.seed, 0.0
    walk = Walk(problem.starts(_PATHS, np.float64), sampling.valuation, stream(seed, BIAS))
    precisions = [replace(sampling, dtype=dtype) for dtype in (np.float32, np.float64)]
    tables = [Children(problem, each, _PATHS, 1, _POINTS, stream(seed, BIAS, 1)) for each in precisions]
    for node, (step, kind) in enumerate(zip(problem.steps, kinds, strict=True)):
        if (count := counts.pop(kind, 0)) and step.transitions:
            blocks, value = np.arange(_PATHS), policy.valuation(problem, node + 1)
            single, double = (
                each.expect(step, walk.state.astype(each.sampling.dtype), blocks, value) for each in tables
            )
            repeats = problem.deal.lifetime / problem.horizon if problem.perpetual else count
            total += sqrt(repeats) * float(np.mean(walk.deflator * np.abs(single - double)))
        if counts:
            walk.revive(walk.advance(step).alive, 0.0)
    return _DOUBLED * total if total < inf else inf


def _kind(problem: Problem, node: int) -> Hashable:
    """What happens in the step from this node. The first starts from one state, whose rounding all paths share."""
    at_once = takewhile(lambda step: not step.transitions, problem.steps[node + 1 : node + 3])  # V̂ includes them
    legs = [leg for step in (problem.step(node), *at_once) for leg in step.legs]
    events = (event for leg in legs for event, _ in leg.instant.events)
    formulas = frozenset(formula.root.text for event in events for formula in event.formulas())
    barriers = frozenset(id(barrier) for leg in legs if leg.bridge for barrier in leg.bridge.barriers)
    dividend = any(leg.instant.dividend for leg in legs)
    return not node, problem.is_last(node + 1), problem.is_decision(node + 1), formulas, barriers, dividend


def chance_of_a_flip(problem: Problem, sampling: Sampling) -> float:
    """The chance that float32 puts a path on the wrong side of one of the script's conditions.

    Paths that flip are too few to count. Their share is a margin's error times its density at 0. An error that recurs
    on many dates acts as one shift of the condition's level, so each condition counts on its worst date alone.
    """
    parts = (part for formula, _ in dated_formulas(problem) for part in formula.root.walk())
    margins = {
        part.text: operation("-", *part.args) for part in parts if part.op in COMPARISONS and moves_with_market(part)
    }
    chances = dict.fromkeys(margins, 0.0)
    for double in (sight.before for sight in sights_along(problem, sampling.valuation)):
        memory = [row.astype(np.float32) for row in double.memory]
        single = Scope(double.market, double.time, double.factors.astype(np.float32), memory, strict=False)
        for text, margin in margins.items():
            rows = (np.reshape(scope(margin), (margin.size or 1, -1)) for scope in (single, double))
            chances[text] = max(chances[text], sum(map(_flipped, *rows)))
    return min(sum(chances.values()), 1.0)


def _flipped(single: Array, double: Array) -> float:
    """From one margin in each precision, whose law is taken to be normal."""
    error, deviation = float(np.abs(single - double).mean()), float(double.std())
    if not (np.isfinite(error) and deviation > 0):
        return 0.0
    return error * exp(-(min(abs(double.mean()) / deviation, 40) ** 2) / 2) / (sqrt(2 * pi) * deviation)
