"""Runs the tasks for a request's `outputs`, in one round after the price."""

from functools import partial

from stopwise.arrays import OUTPUTS, stream
from stopwise.driver.job import Job
from stopwise.driver.ladder import Certificate
from stopwise.driver.tasks import Ticket
from stopwise.executor import Task
from stopwise.outputs.bumps import stencils
from stopwise.outputs.exercise import exercise_report
from stopwise.outputs.greeks import Revaluation, differences, revaluations
from stopwise.policy import Policy
from stopwise.sampling import Sampling, Walk
from stopwise.spec.result import ExerciseReport, Greeks

_EXERCISE_VALUES = 1 << 22
_OVERTIME = 1.5
"""Outputs may run until this many times `max_seconds`, since the price may have taken all of it."""


def gather(
    job: Job, ticket: Ticket, sampling: Sampling, best: Certificate | None, now: bool, seconds: float
) -> tuple[Greeks | None, ExerciseReport | None]:
    """`now` is whether exercising today is best, and `seconds` the nominal work that the price took."""
    deal, policy = job.deal, best.policy if best else None
    wanted = deal.request.outputs
    tasks: list[Task] = [partial(_exercise, ticket, sampling, policy, now)] if "exercise" in wanted else []
    shapes = list(stencils(deal)) if "greeks" in wanted else []
    bumps = list(dict.fromkeys(bump for stencil in shapes for bump in stencil.bumps))
    if bumps:
        tasks += revaluations(Revaluation(ticket, sampling, policy, now), best, seconds, bumps)
    results = job.run("outputs", tasks, _OVERTIME) if tasks else []
    if len(results) < len(tasks):
        deal.clock.warnings.append("max_seconds ran out before all the outputs were computed.")
    complete = len(results) == len(tasks)
    exercise = results.pop(0) if "exercise" in wanted and results else None
    if not bumps or not complete:
        return None, exercise
    return differences(
        shapes, dict(zip(bumps, (values for part in results for values in part), strict=True)), deal
    ), exercise


def _exercise(ticket: Ticket, sampling: Sampling, policy: Policy | None, now: bool) -> ExerciseReport:
    problem = ticket.problem(natural=True)
    dates = problem.resolution if problem.perpetual else problem.time_steps
    paths = min(max(_EXERCISE_VALUES // max(dates * problem.deal.model.factors, 1), 2048), 1 << 16)
    return exercise_report(
        problem, policy, Walk(problem.starts(paths, sampling.dtype), None, stream(ticket.seed, OUTPUTS, 2)), now
    )
