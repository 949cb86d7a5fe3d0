"""Continuous barriers beside QuantLib's grids and trees, in this process and in CPU time.

Stopwise is asked for a tolerance. QuantLib, which estimates no error, gets the smallest size that turns out to be
within the tolerance, and then the smallest that is as close to the true value as Stopwise was.

python -m benchmarks.barriers
"""

import QuantLib as ql

import stopwise
from benchmarks.harness import cpu, table
from tests import barriers, references
from tests.references import TODAY
from tests.solver.deals import american, black_scholes, european, heston, vanilla

MODEL = black_scholes(dividend_yield=0.01)
SIZES = [round(25 * 2 ** (step / 2)) for step in range(22)]
PATIENCE = 500
"""Milliseconds, after which QuantLib is given no larger size."""


def grid(size):
    return ql.FdBlackScholesBarrierEngine(barriers.process(MODEL, 1), size, size)


def tree(size):
    return ql.BinomialCRRBarrierEngine(barriers.process(MODEL, 1), size)


def heston_grid(size):
    return ql.FdHestonBarrierEngine(references.heston_model(heston()), size, 2 * size, size // 2)


def race(model, engine, kind, level, rebate, right, tolerance, early=False):
    terms = {"kind": kind, "level": level, "rebate": rebate}
    contract = vanilla(right, 100, american() if early else european()) | {"barrier": terms}

    def ours(asked):
        return stopwise.price({"model": model, "contract": contract, "solver": {"tolerance": asked}})

    def theirs(size):
        exercise = ql.AmericanExercise(TODAY, TODAY + 365) if early else ql.EuropeanExercise(TODAY + 365)
        option = ql.BarrierOption(barriers.KINDS[kind], level, rebate, references.vanilla_payoff(right, 100), exercise)
        option.setPricingEngine(engine(size))
        return option.NPV()

    # Where there is no formula, the true value is Stopwise's own at a thirtieth of the tolerance.
    has_formula = model is MODEL and not early
    truth = barriers.european(model, kind, level, rebate, right, 100, 1) if has_formula else ours(tolerance / 30).price
    result, our_time = cpu(ours, tolerance)
    error, runs, times = abs(result.price - truth), (cpu(theirs, size) for size in SIZES), []
    value, their_time = next(runs)
    for target in (tolerance, error):
        while abs(value - truth) > target and their_time < PATIENCE:
            value, their_time = next(runs)
        times.append(f"{'over ' * (abs(value - truth) > target)}{their_time:.1f}")
    name = f"{'American' if early else 'European'} {kind.replace('_', '-')} {right}, `{model['type']}`"
    return name, f"{tolerance:g}", f"{error:.1e}", f"{our_time:.1f}", engine.__name__.replace("_", " "), *times


def report():
    rows = [
        race(MODEL, engine, *terms, tolerance, early)
        for engine, terms, early in (
            (grid, ("up_and_out", 130, 0.0, "call"), False),
            (grid, ("down_and_in", 85, 2.0, "put"), False),
            (tree, ("up_and_out", 110, 0.0, "put"), True),
        )
        for tolerance in (1e-3, 1e-4)
    ]
    rows.append(race(heston(), heston_grid, "up_and_out", 130, 0.0, "call", 0.01))
    return table(
        ["Contract", "Tolerance", "Error", "Milliseconds", "QuantLib's", "To the tolerance", "To the error"], rows
    )


if __name__ == "__main__":
    print(report())
