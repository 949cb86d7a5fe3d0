"""Regression as a method: survey the problem, fit and certify until the tolerance is met, then add the outputs."""

from functools import partial

from stopwise.methods.job import Job
from stopwise.methods.protocol import Method, Size
from stopwise.methods.regression.checks import check_deal
from stopwise.methods.regression.driver import tasks
from stopwise.methods.regression.driver.intervals import Bracket
from stopwise.methods.regression.driver.outlook import Outlook
from stopwise.methods.regression.driver.refinement import Refinement, to_price
from stopwise.methods.regression.driver.tasks import Ticket
from stopwise.methods.regression.outputs.gather import gather
from stopwise.methods.regression.own_paths import value_own_paths
from stopwise.methods.regression.report import Findings, valuation
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal


class Regression(Method):
    name = "regression"

    def refusal(self, deal: Deal) -> None:
        """It takes everything."""

    def size(self, deal: Deal) -> Size:
        return check_deal(deal)

    def price(self, job: Job) -> Valuation | None:
        deal = job.deal
        check_deal(deal)
        if deal.on_own_paths:
            own = job.run_one(partial(value_own_paths, deal.request))
            return valuation(job, own.outlook, own.price, own.findings)
        ticket = Ticket.of(deal.request)
        if not (looked := job.run("fitting", [partial(tasks.look, ticket)])):
            return None
        outlook: Outlook = looked[0]
        if outlook.today.settled is None:
            return _simulate(job, ticket, outlook)
        job.bracket = price = to_price(Bracket.exactly(outlook.today.settled), deal, outlook.today)
        now = outlook.today.payoff > outlook.today.settled
        greeks, exercise = gather(job, ticket, outlook.sampling, [], now)
        return valuation(job, outlook, price, Findings(greeks=greeks, exercise=exercise))


def _simulate(job: Job, ticket: Ticket, outlook: Outlook) -> Valuation | None:
    refinement = Refinement.of(job, ticket, outlook)
    if not (refined := refinement.run()):
        return None
    holding, ladders = refined
    finest, best = ladders[-1], ladders[-1].best
    assert best
    now = outlook.today.payoff >= holding.lower.value and (outlook.today.payoff > 0 or not job.deal.waiting_is_free)
    greeks, exercise = gather(job, ticket, outlook.sampling, ladders, now)
    found = Findings(
        european=refinement.european,
        method=best.fit.method,
        fitting=best.fit.fitting,
        tally=best.tally,
        van_roy=best.fit.van_roy,
        fits=finest.fits_made,
        points=best.points,
        grids=tuple(ladder.best.fit.steps for ladder in ladders if ladder.best),
        greeks=greeks,
        exercise=exercise,
    )
    return valuation(job, outlook, to_price(holding, job.deal, outlook.today), found)
