"""Finds the root nearest the first guess, from prices that are known only to within their intervals.

Loose prices lead the way by interpolation, kept inside a bracket once there is one. The solution's ends are two more
prices whose intervals lie wholly on opposite sides of the target, so they assume nothing of the price but continuity.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from math import inf

from stopwise.executor import OutOfTime
from stopwise.solving.interpolation import crossings, differ, neighbours, root_near, slope_between, vertex
from stopwise.solving.trials import Trial, TrialPrices
from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.display import figure

_FIRST_STEP, _GROWTH, _LONGEST_LEAP = 0.2, 3.0, 8.0
"""The first step, in the unknown's scale; and how far a blind step, and one by the slope, extend the range tried."""
_PATIENCE, _TOWARDS_LIMIT = 5, 0.75
"""For `_PATIENCE` trials a step follows the slope, but only `_TOWARDS_LIMIT` of the way to a limit, where prices
can be slow: a perpetual contract's is, at a rate near 0."""
_RUNAWAY = 100.0
"""A price that has gone this many times further from the target is followed no more, nor one that much less exact."""
_LOOSE = 2.0
"""The tolerances to which a trial near the target is priced. Sampling then costs a quarter of a price."""
_NEAR = {True: 30.0, False: 300.0}
"""Within so many tolerances of the target, sampled or not, the next trial may well be the last."""
_CLOSE = 0.25
"""Of the tolerance. A price that is this near the target, and whose interval holds it, is never improved on."""
_END_TOLERANCE, _END_DISTANCE = 1.4, {True: 3.0, False: 1.5}
"""In the solution's half-widths of price: an end's own half-width, and how far from the target an end aims."""
_NEAR_ENOUGH = 1.5
"""A trial that is already known serves as an end if it is within so many times the distance that an end aims at."""
_SLOW = 0.1
"""Once a search has taken this share of max_seconds, it makes sure of a bracket before it goes on."""
_MOST_TRIALS, _MOST_TURNS, _MOST_SPARES = 150, 12, 2
"""One search's budgets: of all trials, of trials at a turn of the price, and of trials that only seek a bracket."""
_EDGE_HALVINGS, _END_HALVINGS = 16, 3
"""Bisections for the edge of the valid values, at no price each; and for an interval's end, at one price each."""
_JUMP, _ROUNDING = 1e-6, 1e-13
"""A bracket holds a jump once the price moves a million times faster across it than across the unknown's scale, or once
its ends are the same to rounding."""
_WIDE = 0.2
"""Ends that are further apart than this share of the value say little of it."""
_LOOSEST_SHOWN = 10.0
"""A message gives a price's half-width once it is this many tolerances."""
_GOLDEN = 0.382
"""The golden section, (3 - √5) / 2."""


@dataclass(frozen=True)
class Root:
    trial: Trial
    low: float
    high: float
    warnings: tuple[str, ...] = ()
    finished: bool = True


class Search:
    """A pure function of its trials' prices, so running it again on the same ones retraces its steps."""

    def __init__(self, trials: TrialPrices) -> None:
        self.trials, self.unknown, self.name = trials, trials.unknown, "/" + "/".join(trials.unknown.keys)
        self.tried: dict[float, Trial] = {}
        self.limits = {-1: self.unknown.least, 1: self.unknown.most}
        """By direction. They close in where the request turns out not to be valid."""
        self.loose = _LOOSE * trials.tolerance
        self._turns = 0
        self._spares: list[Trial] = []
        """Trials well beyond the target. The clock prompts them, so they count only if time runs out."""

    def root(self) -> Root:
        """Raises `InvalidRequest` if no value gives the price, or if too many do."""
        try:
            guess = self.unknown.guess
            start = self.tried[guess] = self.trials.price(guess, self.loose)
            step = _FIRST_STEP * self.unknown.scale
            self._try(guess + step if guess + step <= self.limits[1] else guess - step, self.loose)
            found = self._converge(self.limits[-1], self.limits[1])
            # The slope led one way. If the price is not monotone, there may be a nearer root the other way.
            if start.side and abs(found.value - guess) > step / _LONGEST_LEAP:
                mirror = self._try(2 * guess - found.value, self.loose)
                if mirror.side == -start.side:
                    found = self._converge(*sorted((guess, mirror.value)))
            return self._enclosed(found)
        except OutOfTime:
            return self._so_far()

    def _converge(self, low: float, high: float) -> Trial:
        """A trial between these values, at the request's own tolerance, whose interval reaches the target."""
        attempts, misses = 0, list[float]()
        for _ in range(_MOST_TRIALS):
            trials = [trial for value, trial in sorted(self.tried.items()) if low <= value <= high]
            bracket = min(crossings(trials), key=self._distance, default=None)
            inside = [each for each in trials if not bracket or bracket[0].value <= each.value <= bracket[1].value]
            best = min(inside, key=lambda each: (abs(each.side), abs(each.miss) + each.error))
            value = root_near(best, trials)
            misses.append(abs(best.miss))
            stalled = len(misses) > 2 and misses[-1] > misses[-3] / 2
            if not bracket and value is not None:
                self._secure_bracket(value)
            if bracket:
                value = self._within(bracket, best, value, stalled)
            elif best.side:
                value = self._explore(trials, best, value)
            elif value is None or abs(value - best.value) > _FIRST_STEP * self.unknown.scale:
                value = best.value
            if not best.side and value in self.tried:  # the slope has led there before, in vain
                value = best.value
            tolerance = self.trials.tolerance
            is_near = abs(best.miss) < _NEAR[best.sampled] * tolerance and not stalled
            is_final = not best.side or (is_near and (not best.sampled or best.error <= self.loose))
            trial = self._try(value, None if is_final else self.loose)
            # Each further attempt costs a whole price, so each settles for a little less.
            attempts += is_final and not trial.side
            reach = max(trial.error * attempts / 2, min(trial.error, _CLOSE * tolerance))
            if is_final and not trial.side and abs(trial.miss) <= reach:
                return trial
        raise self._refusal(f"{_MOST_TRIALS} trials did not settle on a value of {self.name}: try another first guess")

    def _secure_bracket(self, aim: float) -> None:
        """Makes sure of a bracket by one cheap trial, as far beyond `aim` as the first guess is short of it.

        Trials near the target are dear, and time may run out with all of them on one side of it.
        """
        slow = self.trials.seconds > _SLOW * self.unknown.request.solver.max_seconds
        if slow and len(self._spares) < _MOST_SPARES and not crossings([*self.tried.values(), *self._spares]):
            beyond = min(max(2 * aim - self.unknown.guess, self.limits[-1]), self.limits[1])
            with suppress(InvalidRequest):
                self._spares.append(replace(self.trials, known={}).price(beyond, self.loose))

    def _distance(self, bracket: tuple[Trial, Trial]) -> float:
        return abs(bracket[0].value - bracket[0].miss / slope_between(*bracket) - self.unknown.guess)

    def _within(self, bracket: tuple[Trial, Trial], best: Trial, value: float | None, stalled: bool) -> float:
        left, right = bracket
        is_inside = value is not None and left.value < value < right.value
        if not best.side:
            return value if value is not None and is_inside else best.value
        width = (right.value - left.value) / max(self.unknown.scale, abs(left.value))
        gap = abs(right.miss - left.miss) / max(abs(each.miss) for each in self.tried.values())
        if width < _JUMP * gap or width < _ROUNDING:
            jump = f"from {self._price(left)} to {self._price(right)}"
            raise self._refusal(f"The price jumps over this one, {jump}, as {self.name} passes {left.value:.6g}")
        return value if value is not None and is_inside and not stalled else (left.value + right.value) / 2

    def _explore(self, trials: list[Trial], best: Trial, aim: float | None) -> float:
        """The next value while all prices are on one side: down the slope, into a dip, or else further out."""
        guess, scale, outermost = self.unknown.guess, self.unknown.scale, {-1: trials[0], 1: trials[-1]}
        span = max(trials[-1].value - trials[0].value, _FIRST_STEP * scale)
        unexplored = [way for way in (-1, 1) if outermost[way].value != self.limits[way]]
        for way in unexplored:
            if best is outermost[way] and aim is not None and way * (aim - best.value) > 0:
                # A step that follows several others is lengthened, or a price that levels off would never be left.
                step = abs(aim - best.value) * 2 ** max(len(trials) - _PATIENCE, 0)
                if len(trials) <= 2 * _PATIENCE or differ(best, trials[1 if way < 0 else -2]):
                    room = _TOWARDS_LIMIT * abs(self.limits[way] - best.value) if len(trials) <= _PATIENCE else inf
                    return best.value + way * min(step, _LONGEST_LEAP * span, room)
        if (dip := self._dip(trials, best)) is not None:
            return dip
        hopeless = _RUNAWAY * max(abs(best.miss), abs(self.trials.target))
        reach = {way: abs(outermost[way].value - guess) for way in unexplored if abs(outermost[way].miss) < hopeless}
        if reach and min(reach.values()) < self.unknown.reach:
            way = min(reach, key=lambda each: reach[each])
            return guess + way * max(_GROWTH * reach[way], _GROWTH * _FIRST_STEP * scale)
        lowest, highest = (self._price(pick(trials, key=lambda each: each.miss)) for pick in (min, max))
        values = f"As {self.name} goes from {trials[0].value:.6g} to {trials[-1].value:.6g}"
        prices = f"stays at {lowest}" if lowest == highest else f"ranges from {lowest} to {highest}"
        raise self._refusal(f"No value was found for a price of {self.trials.target:.9g}. {values}, the price {prices}")

    def _dip(self, trials: list[Trial], best: Trial) -> float | None:
        """If the price turns back near the best trial, a value at which it may come closer to the target."""
        place = trials.index(best)
        if not 0 < place < len(trials) - 1 or self._turns >= _MOST_TURNS:
            return None
        left, right = trials[place - 1], trials[place + 1]
        if not all(abs(each.miss) > abs(best.miss) + best.error for each in (left, right)):
            return None
        if not (differ(best, left) or differ(best, right)):
            return None
        self._turns += 1
        if self._turns % 2:
            return vertex(left, best, right)
        far = max(left.value, right.value, key=lambda value: abs(value - best.value))
        return best.value + _GOLDEN * (far - best.value)

    def _try(self, value: float, tolerance: float | None) -> Trial:
        """The trial at this value, or as near to it as the request can be priced."""
        value = min(max(value, self.limits[-1]), self.limits[1])
        way, nearest = (1, max(self.tried)) if value > max(self.tried) else (-1, min(self.tried))
        is_beyond = way * (value - nearest) > 0
        try:
            trial, before = self.trials.price(value, tolerance), self.tried[nearest]
            if trial.side or not is_beyond or trial.error < _RUNAWAY * max(before.error, self.loose):
                self.tried[value] = trial
                return trial
        except InvalidRequest:
            if not is_beyond:
                raise
        if self.trials.allows(value):  # the request is valid there, and the method fails
            edge = (nearest + value) / 2 if abs(value - nearest) > max(self.unknown.scale, abs(nearest)) else nearest
        else:
            edge = nearest
            for _ in range(_EDGE_HALVINGS):
                middle = (edge + value) / 2
                edge, value = (middle, value) if self.trials.allows(middle) else (edge, middle)
        self.limits[way] = edge
        return self._try(nearest + _TOWARDS_LIMIT * (edge - nearest), tolerance)

    def _enclosed(self, found: Trial) -> Root:
        near = neighbours(found, list(self.tried.values()))
        slope = slope_between(found, near[0]) if near else None
        (low, below), (high, above) = (self._end(found, way, slope) for way in (-1, 1))
        between = f"between {low:.6g} and {high:.6g}"
        is_wide = high - low > _WIDE * max(abs(found.value), self.unknown.least_scale)
        flat = f"The price hardly moves with {self.name} here"
        if below * above < 0:
            vague = f"{flat}, so the solution is known only to lie {between}. A finer tolerance may narrow that."
            return Root(found, low, high, (vague,) if is_wide else ())
        if is_wide:
            within = f"to within {found.error:.2g}"
            raise self._refusal(f"{flat}, and does not determine it: values {between} give this price {within}")
        edge = f"This price is at the edge of those that {self.name} can give, and may lie just beyond it."
        return Root(found, low, high, (edge,))

    def _end(self, found: Trial, way: int, slope: float | None) -> tuple[float, int]:
        """A value on this side of the solution whose price is certainly off the target, and its side; or the limit."""
        scale = self.unknown.scale
        tolerance = max(self.trials.tolerance, _END_TOLERANCE * found.error)
        distance = _FIRST_STEP * scale / _GROWTH
        if slope:
            distance = _END_DISTANCE[found.sampled] * found.error / abs(slope) - way * found.miss / slope
            distance = max(distance, _ROUNDING * max(scale, abs(found.value)))
        known = (each for each in self.tried.values() if each.side and way * (each.value - found.value) > 0)
        nearest = min(known, key=lambda each: way * each.value, default=None)
        if slope and nearest and abs(nearest.value - found.value) <= _NEAR_ENOUGH * distance:
            return nearest.value, nearest.side
        inner = found
        for failures in count():
            outer = self._try(found.value + way * distance, tolerance)
            if outer.side:
                break
            if outer.value == self.limits[way] or distance > self.unknown.reach:
                return outer.value, 0
            inner, distance = outer, distance * min(1.6 + failures**2, _LONGEST_LEAP)
            distance = max(distance, _END_DISTANCE[False] * outer.error / abs(slope or inf))
        for _ in range(_END_HALVINGS if failures > 1 else 0):
            middle = self._try((inner.value + outer.value) / 2, tolerance)
            inner, outer = (inner, middle) if middle.side else (middle, outer)
        return outer.value, outer.side

    def _so_far(self) -> Root:
        """The narrowest bracket, when time has run out."""
        trials = [*self.tried.values(), *self._spares]
        if not (bracket := min(crossings(trials), key=self._distance, default=None)):
            seconds = self.unknown.request.solver.max_seconds
            raise invalid("/solver/max_seconds", f"max_seconds, {seconds:g}, passed before the solution was enclosed")
        low, high = (end.value for end in bracket)
        best = min((each for each in trials if low <= each.value <= high), key=lambda each: abs(each.miss) + each.error)
        return Root(best, low, high, ("max_seconds ran out before the solution was settled.",), finished=False)

    def _price(self, trial: Trial) -> str:
        shown = f"{float(figure(trial.valuation.price.centre, trial.error)):.6g}"
        return f"{shown} ± {trial.error:.2g}" if trial.error > _LOOSEST_SHOWN * self.trials.tolerance else shown

    def _refusal(self, detail: str) -> InvalidRequest:
        return invalid("/solve/price", detail)
