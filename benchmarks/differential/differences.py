"""True Greeks, as differences of a true value. The inputs move as the manual says, by code that is not the solver's."""

from contextlib import suppress
from copy import deepcopy
from functools import cache
from itertools import pairwise

import numpy as np

from benchmarks.differential.checks import NEGLIGIBLE, estimate_check, estimates
from benchmarks.differential.laws import UnknownError, correlations, each

STEPS = 4.0 ** -np.arange(1, 11)
"""As shares of an input's natural scale."""


def _added(value, size):
    """To a number, or to every number of a curve or surface."""
    if isinstance(value, dict):
        return value | {"values": _added(value["values"], size)}
    return [_added(part, size) for part in value] if isinstance(value, list) else value + size


def moved(model, path, size):
    """The model, with `size` added to the input at a path."""
    model, (field, *keys) = deepcopy(model), path
    count = np.size(model.get("mean_reversion", model.get("reversion", model.get("spot"))))
    if field == "v0":
        return model | {"v0": (np.sqrt(model["v0"]) + size) ** 2}
    if field == "correlation":
        matrix = correlations(model, count)
        matrix[keys, keys[::-1]] += size
        return model | {"correlation": matrix.tolist()}
    is_one = field in ("spot", "volatility") and not isinstance(model[field], list) and count == 1
    if field in ("spot", "volatility"):
        model[field] = [deepcopy(part) for part in each(model[field], count)]
    holder = model
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = _added(holder[path[-1]], size)
    return model | {field: model[field][0]} if is_one else model


def _pillar(curve, time):
    return ("values", int(np.abs(np.subtract(curve["times"], time)).argmin())) if isinstance(curve, dict) else ()


def inputs(model, path, estimate):
    """The paths of the one or two inputs that a Greek is a derivative by. Time has an empty path."""
    _, name, *places = path.split(".")
    places = list(map(int, places))
    match name:
        case "delta" | "cross_gamma":
            return [("spot", place) for place in places]
        case "gamma":
            return [("spot", *places)] * 2
        case "vega":
            return [("v0",) if "v0" in model else ("volatility", *places)]
        case "vega_buckets" if "v0" not in model:
            asset = estimate.asset or 0
            return [("volatility", asset, *_pillar(each(model["volatility"], asset + 1)[asset], estimate.time))]
        case "rho":
            return [("rate",)]
        case "curve":
            return [("rate", *_pillar(model["rate"], estimate.time))]
        case "forward_deltas":
            return [("forwards", *_pillar(model["forwards"], estimate.time))]
        case "correlation" if places[0] < places[1]:
            return [("correlation", *places)]
        case "theta":
            return [()]
    return []


def natural_scale(model, path, soon, years, deviation):
    """Over which the value changes by about itself: `deviation` is the spot's, as a share of it, by the time `soon`."""
    if not path:
        return soon * min(1, deviation / (0.1 * soon))
    field, *keys = path
    if field in ("spot", "forwards"):
        return deviation * abs(model[field]["values"][keys[1]] if keys[1:] else np.ravel(model[field])[keys[0]])
    if field == "volatility":
        curve = each(model[field], keys[0] + 1)[keys[0]]
        return np.min(curve["values"] if isinstance(curve, dict) else curve)
    return {"rate": min(deviation, 0.3) / years, "v0": np.sqrt(model.get("v0", 0)), "correlation": 0.3}[field]


def derivative(value, model, paths, scales, step):
    """A central difference by one input or by two; and by one, half the gap between the two one-sided differences."""

    def at(*signs):
        market, passed = model, 0.0
        for path, size in zip(paths, step * np.multiply(signs, scales), strict=True):
            market, passed = (moved(market, path, size), passed) if path else (market, size)
        return value(market, passed)

    if len(paths) == 1:
        up, down = at(1), at(-1)
        changes = up - down, up - 2 * value(model, 0.0) + down
    elif paths[0] == paths[1]:
        changes = at(1, 1) - 2 * value(model, 0.0) + at(-1, -1), 0
    else:
        changes = at(1, 1) - at(1, -1) - at(-1, 1) + at(-1, -1), 0
    return np.array(changes, float) / np.prod(2 * step * np.array(scales))


def greek_checks(result, model, value, size, noise, horizon, most):
    """On up to `most` Greeks. `noise` is the error of the value, and `horizon` what `natural_scale` needs."""
    found = [(path, each, inputs(model, path, each)) for path, each in estimates(result.greeks, "greeks")]
    found = [each for each in found if each[2]]
    for place in np.random.default_rng(result.solver.seed).permutation(len(found))[:most]:
        path, estimate, paths = found[place]
        scales = [natural_scale(model, each, *horizon) for each in paths]
        if min(scales) > 0:
            with suppress(UnknownError):
                yield _greek_check(path, estimate, value, model, paths, scales, NEGLIGIBLE * size, noise)


def _greek_check(path, estimate, value, model, paths, scales, floor, noise):
    """One difference settles most. A miss is judged at the step at which two differences agree best."""
    difference = cache(lambda step: derivative(value, model, paths, scales, step))

    def check(truth, error):
        return estimate_check(path, estimate, truth, error + 1e-6 * abs(truth) + 100 * floor / np.prod(scales))

    with suppress(UnknownError):
        if (quick := check(difference(STEPS[6 - 2 * len(paths)])[0], 0)).miss <= 1:
            return quick
    best = np.inf, 0.0
    for coarse, fine in pairwise(STEPS):
        if (rounding := noise / np.prod(fine * np.array(scales))) > best[0]:
            break
        with suppress(UnknownError):
            (wide, wide_gap), (narrow, gap) = difference(coarse), difference(fine)
            # A gap that does not fall with the step is a kink, at which either side's slope is right.
            kink = 1.1 * abs(4 * gap - wide_gap) / 3
            best = min(best, (abs(narrow - wide) + kink + rounding, narrow + (narrow - wide) / 15))
    return check(best[1], best[0])
