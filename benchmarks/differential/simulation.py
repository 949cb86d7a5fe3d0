"""Plain simulation of a script with no decision, by exact steps. Python reads the expressions, and not the solver."""

import ast
from functools import cache, reduce
from itertools import pairwise

import numpy as np
from scipy.special import ndtri
from scipy.stats import poisson, qmc

from benchmarks.differential import laws

SHIFTS = 16
"""Independent random shifts of one Sobol set."""
STUDENT = 2.13
"""Standard errors in the half-width of a 95% interval, with 15 degrees of freedom."""


class _OnArrays(ast.NodeTransformer):
    """Python's conditions take one value at a time, so they become NumPy's."""

    def _call(self, name, *arguments):
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

    def visit_IfExp(self, node):
        return self._call("where", *map(self.visit, (node.test, node.body, node.orelse)))

    def visit_BoolOp(self, node):
        return self._call("every" if isinstance(node.op, ast.And) else "some", *map(self.visit, node.values))

    def visit_UnaryOp(self, node):
        if isinstance(node.op, ast.Not):
            return self._call("where", self.visit(node.operand), ast.Constant(0.0), ast.Constant(1.0))
        return self.generic_visit(node)

    def visit_Compare(self, node):
        sides = pairwise(map(self.visit, [node.left, *node.comparators]))
        return self._call("every", *(ast.Compare(a, [op], [b]) for op, (a, b) in zip(node.ops, sides, strict=True)))


def _over(function):
    return lambda *parts: reduce(function, parts if parts[1:] else parts[0])


FUNCTIONS = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "where")} | {
    "every": lambda *parts: 1.0 * reduce(np.logical_and, parts),
    "some": lambda *parts: 1.0 * reduce(np.logical_or, parts),
    "max": _over(np.maximum),
    "min": _over(np.minimum),
    "sum": _over(np.add),
    "prod": _over(np.multiply),
    "mean": lambda parts: parts.mean(axis=0),
}


@cache
def _compiled(text):
    return compile(ast.fix_missing_locations(_OnArrays().visit(ast.parse(text, mode="eval"))), "script", "eval")


def _correlated(covariance, uniforms):
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(np.maximum(variances, 0))) @ ndtri([next(uniforms) for _ in variances])


def _shares(model, times, uniforms):
    spots = today = np.atleast_1d(model["spot"])[:, None]
    for start, end in pairwise([0, *times]):
        mean, covariance = laws.lognormal_move(model, start, end)
        move = mean[:, None] + _correlated(covariance, uniforms)
        if model["type"] == "merton":
            expected, size, spread = (
                model["jump_intensity"] * (end - start),
                model["jump_mean"],
                model["jump_volatility"],
            )
            jumps = np.searchsorted(poisson.cdf(np.arange(200), expected), next(uniforms))
            move += jumps * size + np.sqrt(jumps) * spread * ndtri(next(uniforms))
            move -= expected * np.expm1(size + spread**2 / 2)
        spots = spots * np.exp(move)
        for paid in model.get("dividends", []):
            spots[paid.get("asset", slice(None))] -= paid.get("amount", 0) * (paid["time"] == end)
        spots = np.maximum(spots, 0)
        names = {"S": spots, "S0": today} if len(today) > 1 else {"S": spots[0], "S0": today[0]}
        yield names, np.exp(-laws.total(model["rate"], end))


def _reverting(model, times, uniforms):
    law = laws.Reverting(model)
    x = law.today
    for start, end in pairwise([0, *times]):
        _, mean, deviation = law.move(start, end, x)
        x = mean + deviation * ndtri(next(uniforms))
        yield {"S": law.level(x)}, law.discount(0, end)


def _commodity(model, times, uniforms):
    law, factors = laws.Commodity(model), 0.0
    for start, end in pairwise([0, *times]):
        noise = _correlated(laws.reverting_covariance(model, law.speeds, start, end), uniforms)
        factors = np.exp(-law.speeds * (end - start))[:, None] * factors + noise
        yield {"S": np.exp(law.centre(end) + factors.sum(axis=0))}, law.discount(0, end)


def _short_rates(model, times, uniforms):
    """The numeraire rolls over a bond to each next date."""
    law, deflator = laws.Bond(model, maturity=times[-1]), 1.0
    speeds, factors = law.speeds, np.zeros((len(law.speeds), 1))

    def bonds(time, factors):
        return lambda maturity: np.exp(law.centre(time, maturity) - laws.decayed(speeds, maturity - time) @ factors)

    for start, end in pairwise([0, *times]):
        deflator = deflator * bonds(start, factors)(end)
        drift = laws.reverting_covariance(model, speeds, 0, start) @ laws.decayed(speeds, end - start)
        noise = _correlated(laws.reverting_covariance(model, speeds, start, end), uniforms)
        factors = np.exp(-speeds * (end - start))[:, None] * (factors + drift[:, None]) + noise
        yield {"discount": bonds(end, factors)}, deflator


PATHS = {
    "black_scholes": _shares,
    "merton": _shares,
    "ornstein_uhlenbeck": _reverting,
    "forward_curve": _commodity,
    "hull_white": _short_rates,
}
"""Each yields, for each time, the names that an expression may read and the discount factor."""


def simulate(model, script, points):
    """The mean of the discounted flows, and the half-width of its 95% interval."""
    events, rng = script["events"], np.random.default_rng(points)
    times = {time for event in events for time in event["at"]}
    times = sorted(times | {paid["time"] for paid in model.get("dividends", []) if paid["time"] < max(times)})
    columns = qmc.Sobol(5 * len(times), scramble=False).random(points).T
    uniforms = (((column + rng.random((SHIFTS, 1))) % 1).ravel() for column in columns)
    state, alive, worth = dict(script.get("state", {})), 1.0, np.zeros(SHIFTS * points)
    for time, (market, discount) in zip(times, PATHS[model["type"]](model, times, uniforms), strict=True):
        for event in (each for each in events if time in each["at"]):
            names = FUNCTIONS | market | state | {"t": time}
            state |= {name: eval(_compiled(text), names) for name, text in event.get("set", {}).items()}
            worth += alive * discount * eval(_compiled(event.get("pay", "0")), names)
            alive = alive * (eval(_compiled(event.get("stop_if", "0")), names) == 0)
    squares = (worth - worth.mean()) ** 2
    if not squares.sum() > 50 * squares.max() > 0:
        raise laws.UnknownError("A few paths carry the variance, so the error is not known")
    means = worth.reshape(SHIFTS, points).mean(axis=1)
    return means.mean(), STUDENT * means.std(ddof=1) / np.sqrt(SHIFTS)
