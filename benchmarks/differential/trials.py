"""Draws the request of a seed, prices it and checks the result."""

import time
import traceback
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

import stopwise
from benchmarks.differential import decisions, europeans, identities, simulated, templates
from benchmarks.differential.checks import FALSE
from benchmarks.differential.laws import UnknownError
from benchmarks.random_markets import pick, sometimes
from stopwise.executor import run

SHARES = {
    europeans.options: 24,
    europeans.formulas: 5,
    europeans.strips: 5,
    europeans.remembered: 5,
    europeans.forward_starts: 2,
    europeans.dividends: 3,
    europeans.barriers: 8,
    europeans.own_paths: 0.5,
    decisions.bermudans: 10,
    decisions.scripts: 12,
    decisions.swings: 4,
    decisions.swaptions: 3,
    decisions.americans: 6,
    decisions.patient_americans: 1.5,
    decisions.touches: 1.5,
    decisions.perpetuals: 1,
    decisions.chains: 0.5,
    decisions.calls_before_dividends: 2,
    decisions.still_americans: 1,
    europeans.exits: 1.5,
    templates.templates: 5,
    simulated.path_dependent: 6,
    simulated.baskets: 2,
    simulated.notes: 1,
    identities.two_methods: 3,
    identities.in_and_out: 1,
    identities.turns: 2,
    identities.more_rights: 1,
    identities.other_units: 1,
    identities.tight_differences: 1.5,
}
"""How often each family is drawn."""
MAX_SECONDS = 0.4


class OnCpuTime:
    """Counts a job's `max_seconds` in CPU time, so that a busy machine checks as much as a quiet one."""

    def __init__(self):
        self.offset = time.monotonic() - time.process_time()

    def map(self, tasks, deadline):
        return [run(task) for task in tasks if time.process_time() + self.offset < deadline]


@dataclass
class Trial:
    seed: int
    family: str
    request: dict
    others: list = field(default_factory=list)
    """The requests that it was compared with."""
    method: str = ""
    """The one that priced it; or the regression, if that priced any of the others."""
    checks: list = field(default_factory=list)
    refusal: str = ""
    crash: str = ""
    seconds: float = 0.0

    def beyond(self, half_widths):
        return [check for check in self.checks if check.miss > half_widths]

    @property
    def is_false(self):
        return bool(self.crash or (self.method and self.beyond(FALSE[self.method])))


def price(request):
    """A method that cannot take the request leaves it to `auto`. Returns the result, and the request that gave it."""
    try:
        return stopwise.price(request, OnCpuTime()), request
    except stopwise.InvalidRequest as refusal:
        if request["solver"]["method"] == "auto" or refusal.errors[0].pointer == "/solver/max_seconds":
            raise
    return price(request | {"solver": request["solver"] | {"method": "auto"}})


def family_of(seed):
    """The first to arrive, if each comes at the rate of its share. So a new family leaves other seeds as they were."""

    def arrival(family):
        return np.random.default_rng([seed, zlib.crc32(family.__name__.encode())]).exponential() / SHARES[family]

    return min(SHARES, key=arrival)


def draw(seed):
    """A family's name, and a case whose request is whole."""
    rng, family = np.random.default_rng(seed), family_of(seed)
    while True:
        try:
            with np.errstate(all="ignore"):
                case = family(rng)
            break
        except UnknownError:
            continue
    solver = {"method": pick(rng, *case.methods), "seed": seed, "max_seconds": MAX_SECONDS}
    solver |= sometimes(
        rng, 0.9 if solver["method"] == "regression" else 0.4, relative_tolerance=pick(rng, 0.005, 0.02)
    )
    outputs = [name for name in case.outputs if rng.random() < {"greeks": 0.4, "exposure": 0.15}[name]]
    request = {name: value for name, value in case.request.items() if name != "exposure" or name in outputs}
    request |= {"solver": solver} | ({"outputs": outputs} if outputs else {})
    return family.__name__, replace(case, request=request)


def trial(seed):
    return judged(seed, *draw(seed))


def judged(seed, family, case):
    began = time.process_time()
    found = Trial(seed, family, case.request)

    def price_another(changes=(), **solver):
        request = found.request | dict(changes) | {"solver": found.request["solver"] | solver}
        result, request = price(
            {name: value for name, value in request.items() if name != "greeks" or request["outputs"]}
        )
        found.others.append(request)
        found.method = "regression" if result.solver.method == "regression" else found.method
        return result

    try:
        result, found.request = price(case.request)
        found.method = result.solver.method
        with np.errstate(all="ignore"):
            found.checks.extend(case.checks(result, price_another))
    except stopwise.InvalidRequest as refusal:
        found.refusal = str(refusal)
    except Exception:
        found.crash = traceback.format_exc(limit=-3)
    found.seconds = time.process_time() - began
    return found
