"""The finite-horizon bounds for the fit that a run made."""

from math import log, sqrt

from stopwise.methods.regression.bounds.dual import Tally
from stopwise.methods.regression.costs import PATHS_PER_REPLICATE
from stopwise.methods.regression.fit.estimator import Estimator
from stopwise.methods.regression.fit.lookahead import Fitting
from stopwise.methods.regression.theory.egloff import LN10, Theorem, ln_propagated_error
from stopwise.problem.deal import Deal
from stopwise.spec.theory import Assumption, Consistency, EgloffBound, Rate, ResidualBound


def residual_bound(fitting: Fitting, tally: Tally) -> ResidualBound:
    """By (6.16), ‖q̂ - q‖ is at most the sum of the later residuals, and the policy loses at most twice that sum.

    The children's noise is in the measured residuals too, which can only raise them.
    """
    paths = len(tally.bounds) * PATHS_PER_REPLICATE
    by_date = [sqrt(tally.residuals[node] / paths) for node in sorted(fitting.fits)]
    return ResidualBound(continuation_error=sum(by_date), policy_loss=2 * sum(by_date), by_date=by_date)


def egloff_bound(deal: Deal, estimator: Estimator, fitting: Fitting, accuracy: float) -> EgloffBound | None:
    solver, fits = deal.solver, [fit for _, fit in sorted(fitting.fits.items())]
    if not fits or not (deal.model.drivers or deal.on_own_paths):
        return None
    payoffs = solver.truncation or max(fitting.last_payoffs[0], *(fit.largest_payoff for fit in fits))
    beta = max(payoffs, solver.basis.bound or max(fit.largest_fitted for fit in fits)) or deal.scale or 1.0
    d, w, n = max(fit.dimension for fit in fits), max(fit.lookahead for fit in fits), estimator.paths
    theorem, m, k = Theorem(d, w, beta), len(estimator.features), getattr(solver.basis, "smoothness", None) or 2
    return EgloffBound(
        vc_dimension=d,
        lookahead=w,
        beta=beta,
        paths=n,
        log10_sample_error=theorem.ln_sample_error(n) / LN10,
        log10_approximation_factor=theorem.ln_g / LN10,
        log10_sample_complexity=theorem.ln_sample_complexity(max(accuracy**2, 1e-300), 1 - solver.confidence) / LN10,
        log10_propagated_error=ln_propagated_error([(fit.dimension, fit.lookahead) for fit in fits], beta, n) / LN10,
        informative=theorem.ln_sample_error(n) < 2 * log(2 * beta),
        truncation_error=fitting.last_payoffs[1] + sum(fit.cut_off for fit in fits),
        consistency=Consistency(
            in_probability=d * beta * beta * max(log(beta), 0) / n, almost_surely=beta * beta * log(n) / n
        ),
        rate=Rate(smoothness=k, dimensions=m, degree=n ** (1 / (m + 2 * k)), rate=log(n) * n ** (-2 * k / (2 * k + m))),
        assumptions=_assumptions(deal, estimator, d),
    )


def _assumptions(deal: Deal, estimator: Estimator, dimension: int) -> list[Assumption]:
    solver, convex = deal.solver, estimator.space.convex
    departures = {
        "the targets are hedged": estimator.hedge,
        "paths in and out of the money are fitted apart": solver.regress_on == "in_the_money",
        "the directions are only a local minimum": not convex,
    }
    departed = "; ".join(reason for reason, applies in departures.items() if applies)
    verdicts = {
        "H1": (convex, "The space is closed and convex.", "Learned directions do not form a convex class."),
        "H2": (
            convex,
            f"The space has {dimension} linear weights.",
            f"The dimension is finite, but {dimension} counts only the linear weights, not the learned directions.",
        ),
        "H3": (
            solver.basis.bound is not None,
            f"Every function of the space is bounded by {solver.basis.bound}.",
            "Not imposed: beta is the largest payoff or fitted value seen in training.",
        ),
        "plain_estimator": (not departed, "The fit is (4.6), on raw cash flows.", f"Not (4.6): {departed}."),
    }
    return [Assumption(name=name, held=held, detail=yes if held else no) for name, (held, yes, no) in verdicts.items()]
