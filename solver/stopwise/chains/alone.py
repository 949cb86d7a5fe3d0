"""Prices a chain's options as requests of their own, as many as the time allows.

A share of the time that is too short for any interval prices nothing. So options first go in order, each for as long as
a price takes. Whatever time is left then goes to those that are short of their tolerance.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import exp, inf, isnan
from typing import Any, NamedTuple

import numpy as np

from stopwise import compiling
from stopwise.arrays import Array
from stopwise.chains.chain import SPOT, Chain
from stopwise.chains.rows import METHOD, METHODS, MOST_VARIANCE, Rows, blank, implied_rows
from stopwise.executor import Executor, InProcess, Task
from stopwise.methods.vanilla.options import DELTA, ERROR, EXPIRY, GREEKS, HIGH, LOW, PRICE, TOLERANCE
from stopwise.pricing import price
from stopwise.spec import InvalidRequest, Progress
from stopwise.spec.display import named_greeks

_TASK_SECONDS = 0.3
"""An option is first tried within one task, so that all workers price options side by side."""
_FIRST_WAVE, _LARGEST_WAVE = 2, 128
"""Of such tasks. Waves double, so that little is lost if the options prove too slow for them."""
_SHARES_OF_TIME = 4
"""Most options stop well within their share of the time that is left, so each may take this many."""


@dataclass(frozen=True)
class Timer:
    """An executor, and the clock of its deadlines, which stands still while kernels compile."""

    executor: Executor
    compiled_before: float = field(default_factory=compiling.seconds)

    def now(self) -> float:
        return time.monotonic() - (compiling.seconds() - self.compiled_before)


class _Attempt(NamedTuple):
    rows: Rows
    cut_short: bool
    """Whether more time would have given more."""

    @property
    def gives(self) -> bool:
        """A price, or the reason why there is none."""
        return not isnan(self.rows.figures[0, PRICE]) or bool(self.rows.errors)


def price_alone(chain: Chain, rows: Rows, left: list[int], timer: Timer, deadline: float) -> None:
    """Fills in these rows. One keeps the figures that it has, unless it gets better ones."""

    def in_turn(row: int, others: int) -> _Attempt:
        now = timer.now()
        share = max(_SHARES_OF_TIME * (deadline - now) / (others + 1), 2 * _TASK_SECONDS)
        return _attempt(chain.select(np.array([row])), timer, min(now + share, deadline), deadline)

    done, size, quick, short = 0, _FIRST_WAVE, True, list[int]()
    while done < len(left) and timer.now() < deadline:
        wave, began = left[done : done + size], timer.now()
        tasks = [partial(_in_a_task, chain.select(np.array([row]))) for row in wave if quick]
        tried = {row: each for row, each in zip(wave, timer.executor.map(tasks, deadline), strict=False) if each.gives}
        for row in wave:
            if row in tried or timer.now() < deadline:
                attempt = tried.get(row) or in_turn(row, len(left) - done - 1)
                _keep(rows, row, attempt)
                short += [row] * attempt.cut_short
        quick = 2 * len(tried) >= len(wave) or timer.now() - began < _TASK_SECONDS * len(wave)
        done, size = done + len(wave), min(2 * size, _LARGEST_WAVE)
    for place, row in enumerate(short, 1):
        if timer.now() < deadline:
            _keep(rows, row, in_turn(row, len(short) - place))
    late = f"max_seconds, {chain.request.solver.max_seconds:g}, left no time for this option"
    rows.errors.update({row: late for row in left if isnan(rows.figures[row, PRICE]) and row not in rows.errors})


def _keep(rows: Rows, row: int, attempt: _Attempt) -> None:
    """A wide interval is better than none, and a narrower one is better unless it lacks Greeks that this has."""
    old, (new,) = rows.figures[row], attempt.rows.figures
    narrower = new[HIGH] - new[LOW] <= old[HIGH] - old[LOW] and np.isnan(new).sum() <= np.isnan(old).sum()
    if isnan(old[PRICE]) or narrower:
        rows.merge(np.array([row]), attempt.rows)


def _in_a_task(single: Chain) -> _Attempt:
    end = (timer := Timer(InProcess())).now() + _TASK_SECONDS
    return _attempt(single, timer, end, end)


class _Hurried:
    """An executor for one request, whose `max_seconds` then end at `hope`, or later with its first interval.

    They never end after `last`. The request keeps the chain's own settings, so that with time enough it has the
    price that it has alone.
    """

    def __init__(self, timer: Timer, max_seconds: float, hope: float, last: float) -> None:
        self.timer, self.max_seconds, self.hope, self.end = timer, max_seconds, hope, last
        self.began, self.start, self.cut_short = time.monotonic(), timer.now(), False

    def on_progress(self, progress: Progress) -> None:
        if progress.interval:
            self.end = min(self.end, max(self.hope, self.timer.now()))

    def map(self, tasks: Sequence[Task], deadline: float) -> list[Any]:
        share = (deadline - self.began) / self.max_seconds  # above 1 for outputs
        results = self.timer.executor.map(tasks, self.start + share * (self.end - self.start))
        self.cut_short |= len(results) < len(tasks)
        return results


def _attempt(single: Chain, timer: Timer, hope: float, last: float) -> _Attempt:
    """`single` is a chain of one option."""
    executors = list[_Hurried]()

    def pricer(terms: Array, greeks: bool) -> Array:
        figures = blank(len(terms))
        for option, figure in zip(terms, figures, strict=True):
            executors.append(executor := _Hurried(timer, single.request.solver.max_seconds, hope, last))
            if executor.start >= last:
                raise TimeoutError
            settings: dict[str, Any] = {}
            if single.quotes is not None and option[TOLERANCE] < inf:
                settings = {"tolerance": float(option[TOLERANCE]), "relative_tolerance": None}
            result = price(single.single(0, option, greeks, **settings), executor, executor.on_progress)
            figure[[PRICE, LOW, HIGH]] = result.price, result.interval.low, result.interval.high
            figure[METHOD], found = METHODS.index(result.solver.method), dict(named_greeks(result.greeks))
            for column, name in enumerate(GREEKS, DELTA):
                if name in found:
                    figure[[column, column + ERROR]] = found[name].value, found[name].std_error
        return figures

    terms, greeks = single.terms, bool(single.request.outputs)
    try:
        if single.quotes is None:
            found = Rows(pricer(terms, greeks))
        else:
            with np.errstate(all="ignore"):
                relative = single.sample.tolerances[1]
                found = implied_rows(pricer, terms, single.quotes, _loose_limits(single), relative, greeks)
    except InvalidRequest as error:
        found = Rows(blank(1), {0: " ".join(each.detail for each in error.errors)})
    except TimeoutError:
        return _Attempt(Rows(blank(1)), True)
    cut_short = any(executor.cut_short for executor in executors)
    return _Attempt(Rows(found.figures, {} if cut_short else found.errors), cut_short)


def _loose_limits(single: Chain) -> Array:
    """The limits on a price that hold under any model. The legs serve only for the first guess."""
    (sign, strike, years), spot = single.terms[0, : EXPIRY + 1], single.terms[0, SPOT]
    intrinsic = max(sign * (spot - strike), 0.0) if single.request.style == "american" else 0.0
    cash = abs(strike) * exp(-np.clip(single.sample.model.rate(years), -MOST_VARIANCE, MOST_VARIANCE))
    return np.array([[intrinsic, intrinsic, inf, abs(spot) or 1.0, cash or 1.0]])
