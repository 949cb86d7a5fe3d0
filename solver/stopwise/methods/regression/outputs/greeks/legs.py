"""The legs that the sweep's paths take: each a single move of the market, and then an instant."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count, pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from stopwise.methods.regression.discrete import Problem, discretised
from stopwise.methods.regression.outputs.greeks.adjoints import Period, diffusion
from stopwise.models.log_diffusion import DiagonalTransition
from stopwise.problem.deal import Deal
from stopwise.problem.step import Leg
from stopwise.problem.timeline import Instant

LEAST_MOVES = 64
"""Under a local volatility. Derivatives by it are taken at each move's start, which errs by the move's length."""
_GROUP_SPAN = 2.0
"""A group's last date is at most this many times as far off as its first. Its dates share one kernel's width."""


class SweptLeg(NamedTuple):
    """Within a stretch the events are put off, and run once for a group of dates, on each side's extreme spots."""

    move: Period
    transition: DiagonalTransition | None
    instant: Instant
    node: int | None = None
    group: int | None = None
    side: int | None = None
    """Set on the leg that runs a group's events."""


@lru_cache(maxsize=4)
def legs_of(deal: Deal, level: int) -> tuple[SweptLeg, ...]:
    problem, legs, groups = discretised(deal, level), list[SweptLeg](), count()

    def add(leg: Leg, instant: Instant, **more: int | None) -> None:
        legs.extend(_moves(problem, leg, legs[-1].move[1] if legs else 0.0))
        legs[-1] = legs[-1]._replace(instant=instant, **more)  # type: ignore[arg-type]

    for node, step in enumerate(problem.steps, 1):
        for leg in step.legs:
            *inner, last = leg.parts or (leg,)
            for group, parts in zip(groups, _grouped(inner), strict=False):
                for part in parts:
                    add(part, Instant(part.instant.time), group=group)
                end = parts[-1].instant
                legs += [SweptLeg((end.time, end.time), None, end, None, group, side) for side in leg.sides]
            add(last, last.instant, node=node if leg is step.legs[-1] else None)
    return tuple(legs)


def _moves(problem: Problem, leg: Leg, start: float) -> Iterator[SweptLeg]:
    model = diffusion(problem.deal)
    moves = 1 if model.lognormal else max(ceil(leg.years / problem.horizon * LEAST_MOVES), 1)
    for move in pairwise(np.linspace(start, leg.instant.time, moves + 1).tolist()):
        transition = leg.transition if moves == 1 else model.transition(*move, problem.deal.lifetime)
        assert transition is None or isinstance(transition, DiagonalTransition)
        yield SweptLeg(move, transition, Instant(move[1]))


def _grouped(legs: list[Leg]) -> list[list[Leg]]:
    groups = list[list[Leg]]()
    for leg in legs:
        if not groups or leg.instant.time > _GROUP_SPAN * groups[-1][0].instant.time:
            groups.append([])
        groups[-1].append(leg)
    return groups
