"""Bonds beside QuantLib's trees, in this process and in CPU time.

python -m benchmarks.bonds
"""

import stopwise
from benchmarks.harness import cpu, table
from stopwise.pricing import warm_up
from tests import games
from tests.solver.deals import black_scholes, hull_white

TRINOMIAL, BINOMIAL = (100, 200, 400, 800), (400, 1600, 6400)
"""The trees' numbers of steps."""
TOLERANCES = (0.1, 1e-3)


def race(name, model, bond, truth, tree, sizes):
    """A tree's error swings with its steps, so each size shows the worst of three that are close to it."""
    for tolerance in TOLERANCES:
        result, ours = cpu(stopwise.price, {"model": model, "contract": bond, "solver": {"tolerance": tolerance}})
        yield name, f"Stopwise, tolerance {tolerance:g}", f"{abs(result.price - truth):.1e}", f"{ours:.1f}"
    for steps in sizes:
        value, theirs = cpu(tree, model, bond, steps)
        error = max(abs(each - truth) for each in (value, tree(model, bond, steps + 7), tree(model, bond, steps + 20)))
        yield "", f"QuantLib, {steps} steps", f"{error:.1e}", f"{theirs:.1f}"


def report():
    warm_up()
    rates, stock = hull_white(), black_scholes(100, 0.3, 0.04)
    rights = {"calls": [{"dates": [3, 4, 5, 6, 7, 8, 9], "price": 1}], "puts": [{"dates": [5], "price": 0.98}]}
    bond = {"type": "callable_bond", "coupon_rate": 0.045, "schedule": list(range(11)), **rights}
    rights = {"calls": [{"dates": [2, 2.4, 3, 3.4, 4, 4.4], "price": 1.1}], "puts": [{"dates": [3], "price": 1}]}
    credit = {"hazard_rate": 0, "recovery": 0}
    zero = {"type": "convertible_bond", "coupon_rate": 0, "schedule": [0, 5], "conversion_ratio": 1, **rights, **credit}
    rows = [
        *race(
            "Callable and puttable",
            rates,
            bond,
            games.callable_bond(rates, bond),
            games.quantlib_callable_bond,
            TRINOMIAL,
        ),
        *race("Convertible", stock, zero, games.convertible(stock, zero), games.quantlib_convertible, BINOMIAL),
    ]
    return table(["Bond of 100", "Engine", "Error", "Milliseconds"], rows)


if __name__ == "__main__":
    print(report())
