"""The `european` of a contract that names one of its own, as a convertible does."""

from dataclasses import replace

from stopwise.methods.coarsening import Pricer
from stopwise.methods.job import Job
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate, InvalidRequest


def with_own_european(job: Job, valuation: Valuation, price: Pricer) -> Valuation:
    if not (contract := job.deal.script.european):
        return valuation
    request = job.deal.request
    # Settings that go by exercise date do not fit a contract that has only one.
    solver = request.solver.model_copy(update={"lookahead": "auto"})
    changes = {"contract": contract, "solver": solver, "outputs": [], "greeks": None, "exposure": None}
    try:
        found = price(Job(Deal.of(request.model_copy(update=changes), job.deal.inputs), job.executor, None, job.began))[
            1
        ].price
    except InvalidRequest:  # no time is left
        return replace(valuation, european=None)
    return replace(valuation, european=Estimate(value=found.centre, std_error=found.half_width))
