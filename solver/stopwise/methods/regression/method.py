"""Regression as a method: make a pilot run, fit and certify until the tolerance is met, then add the outputs."""

from functools import partial

from stopwise.methods.job import Job
from stopwise.methods.protocol import Method, Size
from stopwise.methods.regression.checks import check_deal
from stopwise.methods.regression.driver import tasks
from stopwise.methods.regression.driver.european import european
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.refinement import Refinement, exercises_today, is_called_today, to_price
from stopwise.methods.regression.driver.setup import Setup
from stopwise.methods.regression.driver.unfitted import without_a_fit
from stopwise.methods.regression.fit.policy import UNFITTED
from stopwise.methods.regression.inventory.driver import price_inventory
from stopwise.methods.regression.inventory.plan import check_inventory_settings
from stopwise.methods.regression.outputs.gather import gather
from stopwise.methods.regression.own_paths import value_own_paths
from stopwise.methods.regression.report import Findings, valuation
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal


class Regression(Method):
    name = "regression"

    def refusal(self, deal: Deal) -> None:
        """The regression takes every deal."""

    def size(self, deal: Deal) -> Size:
        size = check_deal(deal)
        if deal.script.inventory:
            check_inventory_settings(deal)
        return size

    def price(self, job: Job) -> Valuation | None:
        deal = job.deal
        self.size(deal)
        if deal.script.inventory:
            return price_inventory(job)
        if deal.on_own_paths:
            own = job.run_one(partial(value_own_paths, deal))
            return valuation(job, own.setup, own.price, own.findings)
        if not (set_up := job.run("fitting", [partial(tasks.set_up, deal)])):
            return None
        setup: Setup = set_up[0]
        if setup.today.settled is None:
            return _simulate(job, setup)
        job.bracket = price = to_price(Bracket.exactly(setup.today.settled), deal, setup.today)
        today = setup.today
        now, called = today.payoff > min(setup.today.settled, today.ceiling), today.ceiling < setup.today.settled
        greeks, exercise, exposure = gather(job, setup, [], None, now, called)
        return valuation(job, setup, price, Findings(greeks=greeks, exercise=exercise, exposure=exposure))


def _simulate(job: Job, setup: Setup) -> Valuation | None:
    refinement, refined = Refinement.of(job, setup), without_a_fit(job, setup)
    if not (refined and _suffices(job, to_price(refined[0], job.deal, setup.today))):
        refined = min(filter(None, (refinement.run(), refined)), key=lambda each: each[0].half_width, default=None)
    if not refined:
        return None
    holding, runs = refined
    finest, best, setup = runs[-1], runs[-1].best, runs[-1].setup
    assert best
    price, now = to_price(holding, job.deal, setup.today), exercises_today(holding, runs, job.deal, setup.today)
    called = is_called_today(holding, runs, job.deal, setup.today)
    accuracy = max(price.half_width, job.deal.tolerance(price.centre))
    has_european = job.deal.style != "perpetual" and len(job.deal.decisions) > 1
    last_date_only = european(job, runs, holding, refinement.european, accuracy) if has_european else None
    greeks, exercise, exposure = gather(job, setup, runs, holding, now, called)
    unfitted = best.policy == UNFITTED
    found = Findings(
        european=last_date_only,
        estimator=best.fit.estimator,
        fitting=best.fit.fitting,
        tally=best.tally,
        van_roy=best.fit.van_roy,
        fits=finest.fits_made,
        points=0 if unfitted else best.points,
        valuation_paths=len(best.tally.bounds) * best.points if unfitted else 0,
        grids=tuple(run.best.fit.steps for run in runs if run.best),
        greeks=greeks,
        exercise=exercise,
        exposure=exposure,
    )
    return valuation(job, setup, price, found)


def _suffices(job: Job, price: Bracket) -> bool:
    return price.half_width <= job.deal.tolerance(price.centre)
