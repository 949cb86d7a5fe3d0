"""The coverage study's families whose references are quick, for the contracts that no other family here draws."""

from benchmarks.differential.checks import NEGLIGIBLE, Case, price_check
from benchmarks.families import FAMILIES
from benchmarks.random_markets import pick

QUICK = (
    *("american_barriers", "double_barriers", "worst_of_barriers", "barriers_under_skew", "skew", "skew_quotes"),
    *("max_calls", "ridges", "rare", "callable_bonds", "convertibles", "call_windows", "american_games", "grants"),
    *("stepped_swaptions", "swing", "storage"),
)


def templates(rng):
    case = FAMILIES[pick(rng, *QUICK)](rng)
    truth = float(case.value(case.model, 0.0))
    error = case.error * abs(truth) + 100 * NEGLIGIBLE
    return Case({"model": case.model, "contract": case.contract}, lambda result, _: [price_check(result, truth, error)])
