"""Prices an inventory that has too many exact levels between two that have fewer.

With its limits rounded inward, the holder can do less, and with them rounded outward, more. The true price
lies between those two, so the interval spans both of theirs.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any, TypeVar

from pydantic import BaseModel

from stopwise.methods.job import Job
from stopwise.outputs.report import Enclosure, Valuation
from stopwise.problem.spacing import FEW_LEVELS, Coarsening, coarsenings, exact_levels
from stopwise.spec import Estimate, InvalidRequest
from stopwise.spec.result import ErrorBudget

Pricer = Callable[[Job], tuple[str, Valuation]]
_Part = TypeVar("_Part")

_FIRST_ERROR = 0.01
"""The first roundings move the limits by about this share."""
_WORTH_ROUNDING = 1.5
"""The exact levels are used unless they are this many times as many as those of both roundings together."""
_LONGEST_STRIDE = 0.3
"""The next roundings aim at no less than this share of the error, since much finer ones may not fit."""
_ROUNDING_SHARE = 0.7
"""Of the tolerance. The rest is each of the two prices' own."""


def between_roundings(job: Job, price: Pricer) -> tuple[str, Valuation]:
    inventory = job.deal.script.inventory
    assert inventory
    exact = exact_levels(inventory) or inf
    sides = [] if exact <= FEW_LEVELS else [list(coarsenings(inventory, outward)) for outward in (False, True)]
    if not sides or not all(sides):
        return price(job)
    wanted, best, tried = _FIRST_ERROR, None, list[Coarsening]()
    while not job.out_of_time:
        pair = [next((each for each in side if each.error <= wanted), side[-1]) for side in sides]
        rounds = exact > _WORTH_ROUNDING * sum(each.levels for each in pair) and pair != tried
        if not rounds and exact == inf:
            break
        try:
            method, found, gap = _between(job, price, pair) if rounds else (*price(job), 0.0)
        except InvalidRequest:  # so many levels take too long, or too much memory
            if not best:
                raise
            break
        if not best or found.price.half_width < best[1].price.half_width:
            best, job.bracket = (method, found), found.price
        tolerance = job.deal.tolerance(found.price.centre)
        if found.price.half_width <= tolerance or gap <= _ROUNDING_SHARE * tolerance:
            break
        share = max(_ROUNDING_SHARE * tolerance / gap, _LONGEST_STRIDE)
        tried, wanted = pair, share * max(each.error for each in pair)
    if not best:
        raise job.too_little_time()
    return best


def _between(job: Job, price: Pricer, pair: list[Coarsening]) -> tuple[str, Valuation, float]:
    """Also half of the distance between the two prices."""
    deal, found = job.deal, []
    absolute, relative = ((1 - _ROUNDING_SHARE) * each or None for each in deal.tolerances)
    finer = deal.with_solver(tolerance=absolute, relative_tolerance=relative)
    for rounding, _, _ in pair:
        # The first may take half of the time that is left.
        early = 0.0 if rounding.outward else max(deal.solver.max_seconds - job.seconds, 0.0) / 2
        part = Job(finer.rounded(rounding), job.executor, None, job.began - early)
        job.run("certifying", [])  # reports the progress so far
        found.append(price(part))
        job.out_of_time |= part.out_of_time
    (method, inner), (_, outer) = found
    less, more = (inner, outer)[:: deal.script.sign]
    gap = max(more.price.centre - less.price.centre, 0.0) / 2
    low, high = min(less.price.low, more.price.centre), max(more.price.high, less.price.centre)
    enclosure = Enclosure(low, (less.price.centre + more.price.centre) / 2, high)
    sampling = (less.error_budget.sampling + more.error_budget.sampling) / 2
    duality = (less.error_budget.duality_gap + more.error_budget.duality_gap) / 2
    rest = max(enclosure.half_width - sampling - duality, 0.0)
    inventory = spanning(inner.inventory, outer.inventory)
    valuation = replace(
        inner,
        price=enclosure,
        lower_bound=less.lower_bound,
        upper_bound=more.upper_bound,
        error_budget=ErrorBudget(sampling=sampling, duality_gap=duality, discretisation=rest),
        greeks=spanning(inner.greeks, outer.greeks),
        inventory=inventory and inventory.model_copy(update={"exact_levels": False}),
        limit="max_seconds ran out" if job.out_of_time else "the stock cannot have more levels",
    )
    return method, valuation, gap


def _midway(inner: Estimate, outer: Estimate) -> tuple[float, float]:
    """With an error that reaches both."""
    return (inner.value + outer.value) / 2, abs(outer.value - inner.value) / 2 + max(inner.std_error, outer.std_error)


def spanning(one: _Part, other: Any, merge: Callable[[Estimate, Estimate], tuple[float, float]] = _midway) -> _Part:
    """Two reports as one, in which `merge` gives each estimate's value and error. Other figures are the first's."""
    merged: Any = one
    if isinstance(one, Estimate) and other:
        merged = one.model_copy(update=dict(zip(("value", "std_error"), merge(one, other), strict=True)))
    elif isinstance(one, BaseModel) and other:
        merged = one.model_copy(update={name: spanning(value, getattr(other, name), merge) for name, value in one})
    elif isinstance(one, list) and len(one) == len(other):
        merged = [spanning(*pair, merge) for pair in zip(one, other, strict=True)]
    return merged
