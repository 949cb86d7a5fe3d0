"""Independent values of contracts with an inventory: induction over all pairs of levels, and a linear programme."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import lil_array


def forward_curve(values=(31, 34.5, 37), reversion=8, volatility=1.0, rate=0.04, every=1 / 12, **more):
    forwards = {"times": [every * month for month in range(len(values))], "values": list(values)}
    factors = {"reversion": reversion, "volatility": volatility}
    return {"type": "forward_curve", "forwards": forwards, **factors, "rate": rate, **more}


def swing(dates, daily=(0, 1), total=(0, 10), right="call", strike=34, **penalties):
    limits = {"daily": {"min": daily[0], "max": daily[1]}, "total": {"min": total[0], "max": total[1], **penalties}}
    return {"type": "swing", "right": right, "strike": strike, "dates": list(dates), **limits}


def storage(dates, capacity=6, injection=1, withdrawal=2, **changes):
    rates = {"capacity": capacity, "injection": injection, "withdrawal": withdrawal}
    costs = {"injection_cost": 0.3, "withdrawal_cost": 0.1}
    return {"type": "storage", "dates": list(dates), "initial": 0, "final": 0, **rates, **costs, **changes}


@dataclass(frozen=True)
class Terms:
    """Whole multiples of `unit` are the only stocks. `pay` and `last` take a spot, and a volume or a stock."""

    stocks: np.ndarray
    initial: float
    limits: object
    pay: object
    last: object

    @staticmethod
    def of(contract, unit=1.0):
        if contract["type"] == "swing":
            daily, sign = contract["daily"], 1 if contract["right"] == "call" else -1
            bottom, top = (each * len(contract["dates"]) for each in (min(daily["min"], 0), daily["max"]))
            initial, final = 0, contract["total"]

            def limits(stock, time):
                return daily["min"], daily["max"]

            def pay(spot, volume):
                return volume * sign * (spot - contract["strike"])
        else:
            bottom, top, initial, final = 0, contract["capacity"], contract["initial"], contract["final"]
            top = max(top["values"]) if isinstance(top, dict) else top
            final = final if isinstance(final, dict) else {"min": final, "max": final}
            bought, sold = (1 - contract.get(name, 0) for name in ("injection_loss", "withdrawal_loss"))
            rows = [contract | {"stock": -np.inf}, *contract.get("ratchets", []), {"stock": np.inf}]

            def limits(stock, time):
                held = [row for row, above in pairwise(rows) if row["stock"] - 1e-9 < stock < above["stock"] + 1e-9]
                out, into = (max(on_date(row[name], time) for row in held) for name in ("withdrawal", "injection"))
                least, most = (on_date(contract.get(name, 0), time) for name in ("min_stock", "capacity"))
                return max(-out, least - stock), min(into, most - stock)

            def pay(spot, volume):
                spot = spot / bought if volume > 0 else spot * sold
                return -volume * spot - abs(volume) * contract["injection_cost" if volume > 0 else "withdrawal_cost"]

        def last(spot, stock):
            short, over = max(final["min"] - stock - 1e-9, 0), max(stock - final["max"] - 1e-9, 0)
            return 0 * spot - short * final.get("shortfall_penalty", 1e20) - over * final.get("excess_penalty", 1e20)

        return Terms(unit * np.arange(round(bottom / unit), round(top / unit) + 1), initial, limits, pay, last)


def induction(terms, times, spots, expect):
    """`spots(time)` is an array over the nodes, and `expect(start, end, values)` gives discounted means."""
    values = np.array([terms.last(spots(times[-1]), stock) for stock in terms.stocks])
    for earlier, time in reversed(list(zip([0.0, *times], times, strict=False))):
        later, spot = values, spots(time)
        values = np.full(later.shape, -1e25)
        for j, stock in enumerate(terms.stocks):
            least, most = terms.limits(stock, time)
            for k in np.flatnonzero((terms.stocks > stock + least - 1e-9) & (terms.stocks < stock + most + 1e-9)):
                values[j] = np.maximum(values[j], terms.pay(spot, terms.stocks[k] - stock) + later[k])
        values = expect(earlier, time, values) if time > earlier else values
    today = values[np.abs(terms.stocks - terms.initial).argmin()]
    return float(today.ravel()[today.size // 2])


def on_a_forward_curve(model, terms, times, nodes=801):
    """With one factor, or two that are independent. Each step is the trapezoid rule on the exact normal density."""
    reversions, volatilities = np.broadcast_arrays(
        *(np.atleast_1d(model[name]) for name in ("reversion", "volatility"))
    )

    def variances(years):
        return volatilities**2 * -np.expm1(-2 * (reversions + 1e-12) * years) / (2 * (reversions + 1e-12))

    axes = np.outer(np.sqrt(variances(times[-1])), np.linspace(-7, 7, nodes))

    def spots(time):
        forward = model["forwards"]["values"][max(np.searchsorted(model["forwards"]["times"], time + 1e-9) - 1, 0)]
        return forward * np.exp(sum(np.meshgrid(*axes, indexing="ij", sparse=True)) - variances(time).sum() / 2)

    matrices = {}

    def expect(start, end, values):
        for axis, (x, reversion, variance) in enumerate(zip(axes, reversions, variances(end - start), strict=True), 1):
            if (key := (axis, round(end - start, 12))) not in matrices:
                density = np.exp(-((x - x[:, None] * np.exp(-reversion * (end - start))) ** 2) / (2 * variance))
                density[density < 1e-30] = 0  # subnormal numbers are slow
                matrices[key] = density / density.sum(1, keepdims=True)
            values = (values.swapaxes(axis, -1) @ matrices[key].T).swapaxes(axis, -1)
        return values * np.exp(-model["rate"] * (end - start))

    return induction(terms, times, spots, expect)


def rights(right, spot, strike, volatility, rate, paid, times, count, nodes=1201):
    """Of so many calls or puts under Black-Scholes, as a swing option on a factor that does not revert."""
    forwards = {"times": times, "values": spot * np.exp((rate - paid) * np.asarray(times))}
    model = {"forwards": forwards, "reversion": 0.0, "volatility": volatility, "rate": rate}
    terms = Terms.of(swing(times, (0, 1), (0, count), right, strike))
    terms = Terms(terms.stocks[: count + 1], 0, terms.limits, terms.pay, terms.last)
    return on_a_forward_curve(model, terms, times, nodes)


def on_date(given, time):
    """A number, or the value of {times, values} that holds then."""
    if not isinstance(given, dict):
        return given
    return given["values"][max(np.searchsorted(given["times"], time + 1e-9) - 1, 0)]


def best_schedule(model, store):
    """The intrinsic value by a linear programme in each date's injection, withdrawal and stock.

    Ratchets must be linear and concave, so that each rate is the least of its lines.
    """
    times, count = store["dates"], len(store["dates"])
    into, out = np.eye(count, 2 * count), np.eye(count, 2 * count, count)
    after = np.cumsum(into - out, axis=0)
    rows, bounds = [], []
    for date, time in enumerate(times):
        least, most = on_date(store.get("min_stock", 0), time), on_date(store["capacity"], time)
        least, most = (max(least, store["final"]), min(most, store["final"])) if time == times[-1] else (least, most)
        rows += [after[date], -after[date]]
        bounds += [most - store["initial"], store["initial"] - least]
        knots = [store | {"stock": 0}, *store.get("ratchets", [])]
        for name, volume in [("injection", into[date]), ("withdrawal", out[date])]:
            for low, high in pairwise(knots if len(knots) > 1 else [*knots, store | {"stock": 1}]):
                rate = on_date(low[name], time)
                slope = (on_date(high[name], time) - rate) / (high["stock"] - low["stock"])
                rows.append(volume - slope * (after[date] - into[date] + out[date]))
                bounds.append(rate + slope * (store["initial"] - low["stock"]))
    spots, discounts = (
        np.array([on_date(model["forwards"], time) for time in times]),
        np.exp(-model["rate"] * np.array(times)),
    )
    paid = discounts * (spots / (1 - store.get("injection_loss", 0)) + store["injection_cost"])
    got = discounts * (spots * (1 - store.get("withdrawal_loss", 0)) - store["withdrawal_cost"])
    found = linprog(np.append(paid, -got), rows, bounds)
    return -found.fun if found.success else None


def on_a_tree(chain, contract):
    """A store with no ratchets on a Markov chain's steps: one real volume in and one out on each node of the tree."""
    dates, moves = len(contract["dates"]), np.array(chain["transition"])
    paths = [path for length in range(1, dates + 1) for path in product(range(len(moves)), repeat=length)]
    place, worth, stocks = (
        {path: index for index, path in enumerate(paths)},
        [],
        lil_array((len(paths), 2 * len(paths))),
    )
    for path in paths:
        weight = np.prod(moves[(chain["initial"], *path[:-1]), path]) * np.exp(-chain["rate"] * len(path))
        spot = chain["values"][path[-1]]
        worth += [-weight * (spot + contract["injection_cost"]), weight * (spot - contract["withdrawal_cost"])]
        for earlier in (place[path[:length]] for length in range(1, len(path) + 1)):
            stocks[place[path], 2 * earlier : 2 * earlier + 2] = [1, -1]
    ends = np.array([[contract["final"]] * 2 if len(path) == dates else [0, contract["capacity"]] for path in paths])
    ends, stocks = ends - contract["initial"], stocks.toarray()
    rates = [(0, contract["injection"]), (0, contract["withdrawal"])] * len(paths)
    return -linprog(
        -np.array(worth), np.vstack([stocks, -stocks]), np.append(ends[:, 1], -ends[:, 0]), bounds=rates
    ).fun
