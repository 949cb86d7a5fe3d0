"""A result says what its interval is, and holds what reproduces it."""

import json
from pathlib import Path

import numpy as np
import pytest

import stopwise
from stopwise.spec.books import book_columns
from stopwise.spec.jobs import BatchItem, BookResult
from tests.solver.deals import (
    MAX_CALL,
    american,
    assert_holds,
    bermudan,
    black_scholes,
    european,
    heston,
    perpetual,
    vanilla,
)

PUT = {"model": black_scholes(), "contract": vanilla()}
AMERICAN = PUT | {"contract": vanilla(exercise=american())}
REGRESSION = {"method": "regression"}
SWING = {"type": "swing", "right": "call", "strike": 100, "dates": [0.5, 1], "daily": {"max": 1}, "total": {"max": 1}}
PATHS = 100 * np.exp(np.random.default_rng(0).normal(0, 0.1, (400, 3)).cumsum(1) * [0, 1, 1])
OWN_PATHS = {
    "model": {"type": "paths", "times": [0, 0.5, 1], "values": PATHS, "rate": 0.05},
    "contract": vanilla(exercise=bermudan(1, 2)),
}
REQUESTS = {
    "boundary": AMERICAN,
    "grid": PUT,
    "integral": {"model": heston(), "contract": vanilla(exercise=european())},
    "regression": PUT | {"solver": REGRESSION},
    "two assets": {"model": MAX_CALL[0], "contract": MAX_CALL[1], "solver": REGRESSION | {"tolerance": 0.1}},
    "part of a basis": PUT | {"solver": {"basis": {"type": "polynomial"}, "relative_tolerance": 0.01}},
    "perpetual": PUT | {"contract": vanilla(exercise=perpetual(1)), "solver": REGRESSION | {"tolerance": 0.1}},
    "inventory": PUT | {"contract": SWING, "solver": REGRESSION | {"tolerance": 0.1}},
    "own paths": OWN_PATHS,
    "solve": PUT | {"solve": {"for": "/model/volatility", "price": 7}},
}


def block_of(result):
    return json.loads(result.model_dump_json())["solver"]


@pytest.mark.parametrize("name", REQUESTS)
def test_a_results_own_settings_give_it_again(name):
    first = stopwise.price(REQUESTS[name])
    for solver in (block_of(first), first.solver):
        again = stopwise.price(REQUESTS[name] | {"solver": solver})
        assert again.model_dump(exclude={"seconds"}) == first.model_dump(exclude={"seconds"})


def test_a_setting_that_is_changed_or_pinned_is_obeyed():
    block = block_of(stopwise.price(REQUESTS["regression"]))
    changed = stopwise.Request(**PUT, solver=block | {"paths": 777}).solver
    assert (changed.paths, changed.tolerance, changed.basis.type) == (777, None, "auto")
    assert stopwise.Request(**PUT, solver=block | {"chosen": None}).solver.paths == block["paths"]
    with pytest.raises(stopwise.InvalidRequest, match="/solver: `chosen` must be"):
        stopwise.price(PUT | {"solver": {"chosen": {"speed": {"used": 1}}}})


def test_the_hash_goes_by_what_a_request_means():
    def hashed(request):
        return stopwise.price(request).provenance.request_hash

    spelt_out = {"contract": vanilla("P", 100.0), "model": black_scholes(dividend_yield=0), "solver": {"seed": 0}}
    assert hashed(spelt_out) == hashed(PUT)
    others = [PUT, AMERICAN, PUT | {"contract": vanilla(exercise=european())}, PUT | {"solver": {"seed": 1}}]
    others += [OWN_PATHS, OWN_PATHS | {"model": OWN_PATHS["model"] | {"values": PATHS[::-1]}}, REQUESTS["solve"]]
    assert len({*map(hashed, others)}) == len(others)


def test_the_versions_are_those_that_ran():
    result = stopwise.price(PUT)
    assert (result.provenance.versions["stopwise"], result.provenance.versions["numpy"]) == (
        result.version,
        np.__version__,
    )


@pytest.mark.parametrize(
    ("method", "kind", "words"),
    [("boundary", "bound", "is a bound"), ("grid", "estimate", "an estimate"), ("regression", "confidence", "95%")],
)
def test_each_kind_of_interval_is_worded_as_what_it_is(method, kind, words):
    result = stopwise.price(REQUESTS[method])
    assert (result.interval.kind, words in str(result)) == (kind, True)
    book = BookResult(items=[BatchItem(id="a", status="succeeded", result=result)])
    for shown in (str(result), repr(result), result._repr_html_(), str(book)):
        assert ("95%" in shown) == (kind == "confidence")

    stored = result.model_dump(mode="json", exclude={"interval": {"kind"}, "provenance": True})
    assert stopwise.Result(**stored).interval == result.interval
    item = book.items[0].model_dump() | {"result": stored}
    assert book_columns([item])["interval_kind"] == [kind]


def test_the_max_call_example_holds_its_documented_value():
    example = json.loads((Path(__file__).parents[3] / "examples" / "max-call.json").read_text())
    assert_holds(stopwise.price(example), 26.155)
