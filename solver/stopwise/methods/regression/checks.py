"""Checks that the solver's settings make sense for the deal, and sizes the job."""

from itertools import pairwise

from stopwise.methods.protocol import Size
from stopwise.methods.regression.fit.estimator import choose, regression_bytes
from stopwise.methods.regression.time_grid import COARSEST_STEPS
from stopwise.models.capabilities import FiniteStates, GivenPaths
from stopwise.problem.deal import Deal
from stopwise.spec import invalid
from stopwise.spec.base import MAX_DATES

_WORKER_BYTES = 160 << 20
"""A worker's libraries, and the fixed budgets of its tables and training paths."""
_MOST_STEP_NORMALS = 1 << 20


def check_deal(deal: Deal) -> Size:
    """Raises `InvalidRequest`."""
    check_settings(deal)
    model, solver = deal.model, deal.solver
    dates = len({*deal.decisions, *deal.event_times, *deal.dividend_times, *deal.switching_times, *deal.pillar_times})
    dates += len(deal.barrier_times) + len(deal.exit_times) + len(deal.provision_times) * bool(deal.windows)
    dates += 8 * max(COARSEST_STEPS, len(deal.windows)) * (deal.style == "american" or deal.errs_between_dates)
    time_steps = dates + 4 * int(deal.horizon / model.longest_step if model.longest_step else 0)
    if time_steps > 2 * MAX_DATES or time_steps * model.factors > 4 * _MOST_STEP_NORMALS:
        raise invalid("/contract", f"{time_steps} time steps of {model.factors} factors are more than can be priced")
    if deal.style == "perpetual" and deal.script.barriers and deal.errs_between_dates:
        raise invalid(
            "/solver/method",
            "On a perpetual contract the regression takes one level of one spot under black_scholes, with no rebate: "
            "use the grid",
        )
    if deal.style == "perpetual" and (decisions := deal.lifetime / deal.horizon) > 2 * MAX_DATES:
        raise invalid(
            "/contract/exercise/every",
            f"At this rate a path passes {decisions:.3g} decisions on average, and the limit is {2 * MAX_DATES}: "
            "rate x every is too small",
        )
    given = training_paths(deal)
    estimator = choose(deal, max(dates, 1), 0, given)
    reach = solver.lookahead if isinstance(solver.lookahead, int) and solver.lookahead < dates else 8
    memory = _WORKER_BYTES + regression_bytes(deal, estimator.space, estimator.paths) + 16 * estimator.paths * reach
    if given and isinstance(model, GivenPaths):
        memory += 4 * model.values.nbytes + 48 * given * dates
    if isinstance(model, FiniteStates):
        times = sorted({0.0, *(time for time in (*deal.decisions, *deal.event_times) if time > 0)})
        memory += model.matrix_bytes([*(later - earlier for earlier, later in pairwise(times)), *times[-1:]])
    paths = model.count if isinstance(model, GivenPaths) else estimator.paths
    return Size(max(model.assets, 1), dates, paths, memory)


def training_paths(deal: Deal) -> int | None:
    """How many of the caller's own paths the fit takes; None under a model."""
    if not isinstance(deal.model, GivenPaths):
        return None
    solver, count = deal.solver, deal.model.count
    held_out = round(count * holdout(deal))
    if (held_out if holdout(deal) else count) < 2 or held_out == count:
        raise invalid("/solver/holdout", f"Of {count} paths, this leaves too few to fit on or to value on")
    if solver.paths and solver.paths > count - held_out:
        raise invalid("/solver/paths", f"After the holdout, only {count - held_out} paths are left to train on")
    return solver.paths or count - held_out


def holdout(deal: Deal) -> float:
    return 0.5 if deal.solver.holdout is None else deal.solver.holdout


def check_settings(deal: Deal) -> list[str]:
    """Raises `InvalidRequest`, or returns warnings of the settings."""
    solver, warnings = deal.solver, []
    own_paths, perpetual = deal.on_own_paths, deal.style == "perpetual"
    # By setting: whether it applies, why not, and the documented default, which is harmless to spell out.
    scopes = {
        "hedge": (not own_paths or not solver.hedge, "there is no model to draw children from", True),
        "holdout": (own_paths, "it splits the caller's own paths, and a model has fresh ones", 0.5),
        "iteration": (perpetual, "it is for perpetual contracts", "least_squares"),
        "lookahead": (not perpetual or solver.lookahead in ("auto", 0), "value iteration looks one date ahead", None),
        "regress_on": (not perpetual or solver.regress_on == "all", "value iteration projects on all states", None),
    }
    for name, (applies, reason, default) in scopes.items():
        if not applies and (given := getattr(solver, name)) is not None:
            if given != default:
                raise invalid(f"/solver/{name}", f"This setting does not apply here: {reason}")
            warnings.append(f"/solver/{name} has no effect: {reason}.")
    if isinstance(solver.lookahead, list):
        dates = len(deal.decisions)
        if deal.style == "american":
            raise invalid("/solver/lookahead", "American exercise has no fixed dates to list look-aheads by")
        if len(solver.lookahead) not in (dates, dates - 1):
            raise invalid(
                "/solver/lookahead", f"There are {len(solver.lookahead)} look-aheads for {dates} exercise dates"
            )
    if own_paths and "greeks" in deal.outputs:
        raise invalid("/outputs", "Greeks need a model to move, and the caller's own paths are not one")
    if own_paths:
        warnings.append("The interval covers the value of the fitted policy, which may fall short of the best one's.")
    if own_paths and not holdout(deal):
        warnings.append(
            "With holdout 0 the policy is valued in sample, on the paths it was fitted to, which flatters it."
        )
    return warnings
