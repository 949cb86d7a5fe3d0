"""The exact law of one quantity U under each model, read from the request's own JSON. Nothing here uses the solver.

A law starts at `start`, with today's spots and with today's forward rates and variances, as theta asks.
"""

from itertools import pairwise

import numpy as np
from scipy.special import gammaln, ndtr, xlogy

GAUSS = np.polynomial.legendre.leggauss(10)


class UnknownError(Exception):
    """The reference cannot value this request, or not at a fair cost."""


def panels(edges):
    """Gauss and Legendre's nodes and weights on each panel."""
    middles, halves = (edges[1:] + edges[:-1])[:, None] / 2, np.diff(edges)[:, None] / 2
    return (middles + halves * GAUSS[0]).ravel(), (halves * GAUSS[1]).ravel()


def total(curve, time, power=1):
    """The accrued rate up to a time, or with `power` 2 the total variance: linear between pillars, and beyond."""
    if not isinstance(curve, dict):
        return curve**power * time
    times, values = [0, *curve["times"]], [0, *curve["values"]]
    last = min(max(np.searchsorted(times, time), 1), len(times) - 1)
    before, after = (values[place] ** power * times[place] for place in (last - 1, last))
    return before + (after - before) * (time - times[last - 1]) / (times[last] - times[last - 1])


def accrued(curve, start, end, power=1):
    return total(curve, end, power) - total(curve, start, power)


def periods(curves, start, end):
    """The periods in which none of the curves has a pillar."""
    pillars = {time for curve in curves if isinstance(curve, dict) for time in curve["times"] if start < time < end}
    return pairwise([start, *sorted(pillars), end])


def each(value, count):
    return value if isinstance(value, list) else [value] * count


def correlations(model, count):
    given = model.get("correlation", 0.0)
    return np.array(given) if isinstance(given, list) else np.where(np.eye(count), 1.0, given)


def decayed(speed, years):
    """(1 - exp(-speed years)) / speed."""
    speed = np.maximum(speed, 1e-100)
    return -np.expm1(-speed * years) / speed


def normal_mass(low, high):
    """Read from the nearer tail, which keeps a rare event's digits."""
    return np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))


def lognormal_move(model, start, end):
    """The mean and covariance of the change in the log spots, without jumps or cash dividends."""
    count = np.size(model["spot"])
    curves = each(model["volatility"], count)
    if model["type"] == "local_volatility":  # only surfaces that are flat in the strike
        curves = [{"times": surface["times"], "values": [row[0] for row in surface["values"]]} for surface in curves]
    covariance, volatility_years = np.zeros((count, count)), np.zeros(count)
    for early, late in periods(curves, start, end):
        deviations = np.sqrt([max(accrued(curve, early, late, 2), 0) for curve in curves])
        covariance += np.outer(deviations, deviations)
        volatility_years += deviations * np.sqrt(late - early)
    rates = np.full(count, accrued(model["rate"], start, end), float)
    for term in model.get("quanto", []):
        drag = term["correlation"] * term["fx_volatility"] * volatility_years[term["asset"]]
        rates[term["asset"]] = accrued(term["rate"], start, end) - drag
    yields = np.array([accrued(curve, start, end) for curve in each(model.get("dividend_yield", 0), count)])
    mean = rates - yields - np.diag(covariance) / 2
    for paid in model.get("dividends", []):
        if start < paid["time"] <= end:
            mean[paid.get("asset", slice(None))] += np.log1p(-paid.get("fraction", 0))
    return mean, covariance * correlations(model, count)


def reverting_covariance(model, speeds, start, end):
    """Of Ornstein-Uhlenbeck factors that start at 0, whose volatilities may step."""
    curves, sums = each(model["volatility"], len(speeds)), np.add.outer(speeds, speeds)
    covariance = np.zeros_like(sums)
    for early, late in periods(curves, start, end):
        volatilities = [_step(curve, (early + late) / 2) for curve in curves]
        added = np.outer(volatilities, volatilities) * decayed(sums, late - early)
        covariance = covariance * np.exp(-sums * (late - early)) + added
    return covariance * correlations(model, len(speeds))


def _step(curve, time):
    if not isinstance(curve, dict):
        return curve
    return curve["values"][min(np.searchsorted(curve["times"], time), len(curve["times"]) - 1)]


def forward(model, time):
    return model["forwards"]["values"][max(np.searchsorted(model["forwards"]["times"], time, "right") - 1, 0)]


class Law:
    """Of x = ln U, or U itself unless `is_log`. Each move is a mixture of normals, weighted by its discount factor."""

    is_log = True
    is_markov = True
    """Whether x alone gives the law of a move. If not, only moves from the start are known."""
    unit = 1.0
    """Today's value of what the amounts are counted in."""

    def __init__(self, model, start=0.0):
        self.model, self.start = model, start

    def move(self, start, end, x):
        """The weights, means and deviations, which broadcast to [component][x]."""
        raise NotImplementedError

    def level(self, x):
        return np.exp(x) if self.is_log else x

    def place(self, level):
        if not self.is_log:
            return level
        return np.log(level) if level > 0 else -np.inf

    def discount(self, start, end):
        return np.exp(-accrued(self.model["rate"], start, end))

    def marginal(self, time):
        return tuple(part.ravel() for part in np.broadcast_arrays(*self.move(self.start, time, self.today)))

    def parts(self, time, bands, since=None):
        """For each band, the value of 1 and of U if U then lies in it: today, or `since` a time and each x."""
        start, x = since or (self.start, self.today)
        weights, means, deviations = (np.atleast_2d(part) for part in self.move(start, time, x))
        deviations = np.maximum(deviations, 1e-150)
        for band in bands:
            low, high = ((self.place(end) - means) / deviations for end in band)
            chance = normal_mass(low, high)
            if self.is_log:
                moment = np.exp(means + deviations**2 / 2) * normal_mass(low - deviations, high - deviations)
            else:
                moment = means * chance + deviations * (np.exp(-low * low / 2) - np.exp(-high * high / 2)) / ROOT_2_PI
            yield (weights * chance).sum(axis=0), (weights * moment).sum(axis=0)


ROOT_2_PI = np.sqrt(2 * np.pi)


class Shares(Law):
    """U is the product of the spots to their `powers`. With a `numeraire`, amounts are numbers of that share."""

    def __init__(self, model, start=0.0, powers=(1.0,), numeraire=None):
        super().__init__(model, start)
        self.powers, self.numeraire, spots = np.array(powers), numeraire, np.atleast_1d(model["spot"])
        self.today = np.array([self.powers @ np.log(spots)])
        self.unit = 1.0 if numeraire is None else spots[numeraire]

    def move(self, start, end, x):
        means, covariance = lognormal_move(self.model, start, end)
        weight, variance = self.discount(start, end), max(self.powers @ covariance @ self.powers, 0)
        if (share := self.numeraire) is not None:
            weight *= np.exp(means[share] + covariance[share, share] / 2)
            means = means + covariance[share]
        mean = x + self.powers @ means
        if self.model["type"] != "merton":
            return weight, mean, np.sqrt(variance)
        expected, size = self.model["jump_intensity"] * (end - start), self.model["jump_mean"]
        spread = self.model["jump_volatility"] ** 2
        growth, jumps = np.exp(size + spread / 2), np.arange(400)[:, None]
        chances = xlogy(jumps, expected) - expected - gammaln(jumps + 1)
        matters = np.maximum(chances, chances + jumps * np.log(growth) - expected * (growth - 1))[:, 0] > -34
        jumps, chances = jumps[matters], np.exp(chances[matters])
        return weight * chances, mean - expected * (growth - 1) + jumps * size, np.sqrt(variance + jumps * spread)


class Reverting(Law):
    def __init__(self, model, start=0.0):
        super().__init__(model, start)
        self.is_log = model["log"]
        self.today = np.array([self.place(model["spot"])])

    def move(self, start, end, x):
        speed, centre = self.model["reversion"], self.place(self.model["mean"])
        deviation = self.model["volatility"] * np.sqrt(decayed(2 * speed, end - start))
        return self.discount(start, end), centre + (x - centre) * np.exp(-speed * (end - start)), deviation


class Commodity(Law):
    def __init__(self, model, start=0.0):
        super().__init__(model, start)
        self.speeds = np.atleast_1d(model["reversion"]).astype(float)
        self.is_markov, self.today = len(self.speeds) == 1, np.array([self.centre(start)])

    def variance(self, start, end):
        return max(reverting_covariance(self.model, self.speeds, start, end).sum(), 0)

    def centre(self, time):
        return np.log(forward(self.model, time)) - self.variance(self.start, time) / 2

    def move(self, start, end, x):
        mean = self.centre(end) + (x - self.centre(start)) * np.exp(-self.speeds[0] * (end - start))
        return self.discount(start, end), mean, np.sqrt(self.variance(start, end))


class Bond(Law):
    """U is the bond that matures at `maturity`, under Hull and White's model. Each move has its own forward measure."""

    def __init__(self, model, start=0.0, maturity=None):
        super().__init__(model, start)
        self.speeds, self.maturity = np.atleast_1d(model["mean_reversion"]).astype(float), maturity
        self.is_markov, self.today = len(self.speeds) == 1, np.array([-accrued(model["rate"], start, maturity)])

    def variance(self, start, time, maturity):
        """Of the log of a bond at `time`, as seen from `start`."""
        durations = decayed(self.speeds, maturity - time)
        return max(durations @ reverting_covariance(self.model, self.speeds, start, time) @ durations, 0)

    def centre(self, time, maturity):
        return -accrued(self.model["rate"], time, maturity) - self.variance(self.start, time, maturity) / 2

    def bond(self, time, maturity, x):
        ratio = decayed(self.speeds[0], maturity - time) / decayed(self.speeds[0], self.maturity - time)
        return np.exp(self.centre(time, maturity) + ratio * (x - self.centre(time, self.maturity)))

    def move(self, start, end, x):
        discount, variance = self.bond(start, end, x), self.variance(start, end, self.maturity)
        return discount, x - np.log(discount) - variance / 2, np.sqrt(variance)


class Heston(Law):
    """Chances by Gil-Pelaez's inversion of the characteristic function, in Albrecher and others' form."""

    is_markov = False

    def __init__(self, model, start=0.0):
        super().__init__(model, start)
        self.today = np.log([model["spot"]])

    def move(self, start, end, x):
        """The lognormal law with the same forward and mean variance. It serves only to draw levels."""
        model, years = self.model, end - start
        variance = model["theta"] * years + (model["v0"] - model["theta"]) * decayed(model["kappa"], years)
        return Shares(model | {"volatility": np.sqrt(variance / years)}).move(start, end, x)

    def transform(self, u, years):
        """E exp(i u ln(S / F))."""
        v0, kappa, theta, nu, rho = (self.model[name] for name in ("v0", "kappa", "theta", "vol_of_vol", "rho"))
        pull = kappa - 1j * rho * nu * u
        root = np.sqrt(pull**2 + nu**2 * (u * u + 1j * u))
        lower = -(u * u + 1j * u) / (pull + root)
        ratio, fade = lower * nu**2 / (pull + root), np.exp(-root * years)
        level = kappa * theta * (lower * years - 2 * np.log((1 - ratio * fade) / (1 - ratio)) / nu**2)
        return np.exp(level + v0 * lower * (1 - fade) / (1 - ratio * fade))

    def parts(self, time, bands, since=None):
        """Along Im u = -1/2, as in Lewis's formula, where both integrands are smooth."""
        discount, mean, deviation = (part[0] for part in self.marginal(time))
        log_forward, years = mean + deviation**2 / 2, time - self.start
        ends = np.geomspace(1, 1e4, 41) / deviation
        reach = ends[np.abs(self.transform(ends - 0.5j, years)) < 1e-13]
        if not reach.size:
            raise UnknownError("The characteristic function falls too slowly")
        levels = {end for band in bands for end in band if 0 < end < np.inf}
        width = 3 / max(4 * deviation, *(abs(np.log(level) - log_forward) for level in levels), 0)
        if reach[0] > 1500 * width:
            raise UnknownError("The characteristic function falls too slowly")
        u, weights = panels(
            np.union1d(np.arange(0, reach[0], width), 0.25 * 1.5 ** np.arange(np.log(16 * width) / 0.4))
        )
        terms = weights * self.transform(u - 0.5j, years) / np.pi

        def above(level):
            if not 0 < level < np.inf:
                return np.full(2, float(level <= 0))
            k = np.log(level) - log_forward
            turned = terms * np.exp(-1j * u * k)
            chance = np.exp(-k / 2) * (turned / (0.5 + 1j * u)).real.sum()
            return np.array([chance, 1 - np.exp(k / 2) * (turned / (0.5 - 1j * u)).real.sum()])

        for low, high in bands:
            chance, share = discount * (above(low) - above(high))
            yield np.array([chance]), np.array([share * np.exp(log_forward)])
