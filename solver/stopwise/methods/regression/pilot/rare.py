"""Searches for the drifts that lead to rare payoffs, and to the heavy tails of common ones.

A drift of r standard deviations scores |what it changes in the value| x exp(-r² / 2), which is the integrand of the
price along that line. Importance sampling should go where the score peaks (Glasserman, Heidelberger and Shahabuddin,
1999).
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.pilot.profiles import Profiles
from stopwise.methods.regression.pilot.trials import Trials, follow
from stopwise.simulation.drifts import Drifts

RADII = np.array([*np.arange(0.5, 7.1, 0.5), 8, 9, 10, 12, 14, 17])
"""The lengths of the drifts that are tried along each direction."""
_EARLY_RADII = np.array([3, 3.7, 4.4, 5.1, 5.8, 6.5, 7.5, 9])
RARE = 2.0
"""Payoffs that peak this far out, or further, are rare."""
_SELDOM = 3.0
"""Within this many deviations, the 8,192 samples of the smallest run meet a payoff ten times or more."""
_HEAVY = 1.5
"""If the score is highest this far out, the value has a heavy tail, and the drift's profile is worth improving."""
_NEGLIGIBLE = 1e-4
"""A peak below this share of the highest is left to chance."""
_OUTSHONE = 0.02
"""A peak below this share of the plain paths' deviation is left to chance, unless its payoff is large."""
_MATTERS = 0.01
"""The large payoffs left to chance add up to this share of the tolerance, or 30 times it if all lie between radii."""
_PLAIN_PATHS = 128
_FIRST_DIRECTIONS, _DATES_PER_EVENT = 12, 4
"""The first search for early payoffs takes only so many. If it finds any, the second takes all dates."""
_SEARCH_VALUES = 1 << 23
"""The most paths x legs x factors in a search for early payoffs."""
_MOST_DRIFTS = 1024
_WORTHWHILE_GAIN = 1.2
"""An improved profile must raise the score by this factor."""


@dataclass(frozen=True)
class Peaks:
    drifts: Drifts
    scores: Array

    def __add__(self, other: "Peaks") -> "Peaks":
        if not len(other.scores):
            return self
        both = Peaks(self.drifts + other.drifts, np.concatenate([self.scores, other.scores]))
        kept = np.sort(np.argsort(-both.scores)[:_MOST_DRIFTS])
        return Peaks(both.drifts[kept], both.scores[kept])


@dataclass(frozen=True)
class Search:
    """Drifts that last to the horizon, along each direction, beside plain paths."""

    problem: Problem
    profiles: Profiles
    directions: Array
    drifts: Drifts
    trials: Trials
    """The path with no drift, those of `drifts`, and the plain ones."""

    @staticmethod
    def along(problem: Problem, profiles: Profiles, lines: Array) -> "Search":
        directions = np.vstack([lines, -lines])
        drifts = profiles.to_horizon(_rays(directions, RADII))
        trials = follow(problem, _after_zero(drifts), _PLAIN_PATHS if problem.deal.model.drivers else 0)
        return Search(problem, profiles, directions, drifts, trials)

    @property
    def plain(self) -> Array:
        """What foresight earns on each plain path; with no noise, on the one path that there is."""
        values = self.trials.with_foresight
        return values[len(self.drifts) + 1 :] if len(self.drifts) else values[:1]

    @property
    def deviation(self) -> float:
        """Some value comes from noise itself, as when a variance must stay up, and no drift shows it."""
        return float(np.abs(self.plain - self.plain.mean()).mean())

    @property
    def scores(self) -> Array:
        """[direction, radius]."""
        return _changes(self.trials, len(self.drifts), RADII) * _density(RADII)

    @property
    def dispersion(self) -> float:
        """The size of what shocks add to the price."""
        return max(float(self.scores.max(initial=0)), self.deviation)

    def peaks(self, tolerance: float) -> Peaks:
        scores = self.scores
        wanted = _are_peaks(scores) & (RADII >= RARE)
        wanted &= (scores > _NEGLIGIBLE * self.dispersion) & (scores > _OUTSHONE * self.deviation)
        if wanted.any() and RADII[scores.max(0).argmax()] < RARE:
            # Most of the value is in plain sight. A slower way to the same payoffs is no rare event.
            wanted &= scores > 0.5 * scores.max(0)
        wanted |= self._are_large(self.trials, scores, RADII, tolerance)
        return Peaks(self.drifts[wanted.ravel()], scores[wanted])

    def early_peaks(self, tolerance: float) -> Peaks:
        """Of drifts that are spent by an earlier date on which something can be paid or fixed."""
        groups, every = self._aims(), np.arange(len(self.directions))
        sample = [aims[np.geomspace(1, len(aims), _DATES_PER_EVENT).round().astype(int) - 1] for aims in groups]
        lines = len(self.directions) // 2
        sampled = sum(map(len, sample)) / max(sum(map(len, groups)), 1)
        first = self.directions[every % lines < _FIRST_DIRECTIONS // 2]
        found = self._aimed_peaks(sample, first, tolerance * min(sampled, 1))
        return self._aimed_peaks(groups, self.directions, tolerance) if len(found.scores) else found

    def tail_peaks(self) -> Peaks:
        """The best drift with its profile improved, where it leads to a heavy tail or to a payoff on a whole path.

        At the peak of the score, each shift equals the derivative of ln |change in value| in that shift. If the change
        is lognormal, as a long bond's is, one step of that iteration is exact.
        """
        scores, legs, nothing = self.scores, len(self.profiles.legs), Peaks(self.drifts[np.arange(0)], np.zeros(0))
        best, radius = np.unravel_index(scores.argmax(), scores.shape)
        model, script = self.problem.deal.model, self.problem.deal.script
        # A profile matters only to a value that depends on the whole path, through the discount or through events.
        worth_trying = RADII[radius] >= (_SELDOM if model.assets else _HEAVY) and (script.events or not model.assets)
        if legs < 2 or not worth_trying:
            return nothing
        direction, periods = self.directions[best : best + 1], self.profiles.periods
        peak = self.drifts[np.array([best * len(RADII) + radius])]
        shifts = np.array([peak.shifts(leg)[0] @ direction[0] for leg in self.profiles.legs])
        nudged = self.profiles.drifts(direction, np.vstack([0 * shifts, shifts, shifts + 0.01 * periods]))
        at_peak, *beside = _changes(follow(self.problem, nudged), len(nudged) - 1, np.zeros(1))[:, 0]
        gradient = np.log(np.array(beside) / at_peak) @ periods
        if not 0 < np.linalg.norm(gradient) < np.inf:
            return nothing
        drifts = self.profiles.drifts(_rays(direction, RADII), gradient[None] / np.linalg.norm(gradient))
        improved = _changes(follow(self.problem, _after_zero(drifts)), len(drifts), RADII)[0] * _density(RADII)
        top = RADII[improved.argmax()]
        if top < RARE or improved.max() < _WORTHWHILE_GAIN * scores.max():
            return nothing
        # A fit's errors may grow slower than the value or faster, and then they matter most nearer in or further out.
        chosen = np.minimum(RADII.searchsorted([top, top / 2, top + 2]), len(RADII) - 1)
        return Peaks(drifts[chosen], improved.max() * np.array([1, 0.1, 0.3]))

    def _aims(self) -> list[Array]:
        """For each event that depends on the market, and for exercise: how many legs come before each early date."""
        deal, times = self.problem.deal, self.profiles.times
        groups = [event.times for event in deal.script.events if any(each.root.random for each in event.formulas())]
        if deal.script.payoff.root.timed or deal.script.running or deal.script.provisions or not self.profiles.constant:
            groups.append([node.time for node in self.problem.nodes if node.decision])
        if not self.deviation:  # a dividend can ruin a path that gets there later
            groups.append([*deal.dividend_times])
        aims = (np.abs(np.subtract.outer(group, times)).argmin(1) for group in {*map(tuple, groups)} if group)
        return [early for each in aims if len(early := np.unique(each[(each > 0) & (each < len(times) - 1)]))]

    def _aimed_peaks(self, groups: list[Array], directions: Array, tolerance: float) -> Peaks:
        if not groups:
            return Peaks(self.drifts[np.arange(0)], np.zeros(0))
        per_aim = len(self.profiles.legs) * len(self.trials.state) * len(directions) * len(_EARLY_RADII)
        most = max(_SEARCH_VALUES // (per_aim * len(groups)), _DATES_PER_EVENT)
        aims = np.unique(np.concatenate([each[:: ceil(len(each) / most)] for each in groups]))
        drifts = self.profiles.aimed(_rays(directions, _EARLY_RADII), aims)
        trials = follow(self.problem, _after_zero(drifts))
        scores = _changes(trials, len(drifts), _EARLY_RADII) * _density(_EARLY_RADII)
        wanted = self._are_large(trials, scores, _EARLY_RADII, tolerance)
        return Peaks(drifts[wanted.ravel()], scores[wanted])

    def _are_large(self, trials: Trials, scores: Array, radii: Array, tolerance: float) -> Array:
        """Peaks that are worth a part of the tolerance, and lie beyond the plain paths' range by more than its width.

        Nothing would warn of such a payoff in the standard error, until one was drawn.
        """
        plain, drifted = self.trials.values[:, -_PLAIN_PATHS:], trials.values[:, 1 : scores.size + 1]
        least, most = plain.min(1, keepdims=True), plain.max(1, keepdims=True)
        large = (np.maximum(least - drifted, drifted - most) > most - least).any(0).reshape(scores.shape)
        worth = scores / (np.sqrt(2 * np.pi) * radii)  # by Mills' ratio, if the payoff stays level beyond the peak
        large &= _are_peaks(scores) & (radii > _SELDOM)
        return large & (worth * large.sum() > _MATTERS * tolerance)


def _rays(directions: Array, radii: Array) -> Array:
    return (directions[:, None] * radii[:, None]).reshape(len(directions) * len(radii), directions.shape[1])


def _after_zero(drifts: Drifts) -> Drifts:
    vectors = np.vstack([np.zeros(drifts.vectors.shape[1]), drifts.vectors])
    return replace(drifts, vectors=vectors, profiles=np.append(0, drifts.profiles))


def _changes(trials: Trials, count: int, radii: Array) -> Array:
    """[ray, radius]: how far the value on each of `count` paths is from that on the first."""
    values = trials.values
    return np.abs(values[:, 1 : count + 1] - values[:, :1]).max(0).reshape(-1, len(radii))


def _density(radii: Array) -> Array:
    return np.exp(-np.square(radii) / 2)


def _are_peaks(scores: Array) -> Array:
    padded = np.pad(scores, ((0, 0), (1, 1)))
    return (scores > padded[:, :-2]) & (scores >= padded[:, 2:])
