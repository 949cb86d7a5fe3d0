"""Tenors stand wherever a time does: as dates from the valuation date, or else as years."""

import pickle

import pytest

import stopwise
from stopwise import spec
from stopwise.books import read_csv

STOCK = {"type": "black_scholes", "spot": 100, "volatility": 0.2}


def request(soon, later, last, **more):
    model = STOCK | {
        "rate": {"times": [soon, last], "values": [0.03, 0.04]},
        "dividends": [{"time": later, "amount": 2}],
    }
    exercise = {"style": "bermudan", "dates": [soon, later, last]}
    return {"model": model, "contract": {"type": "vanilla", "right": "call", "strike": 90, "exercise": exercise}} | more


@pytest.mark.parametrize(
    ("today", "times"),
    [(None, (14 / 365, 1 / 12, 2)), ("2027-01-31", ("2027-02-14", "2027-02-28", "2029-01-31"))],
)
def test_a_tenor_is_its_date_or_its_years(today, times):
    by_tenor = spec.parse(spec.Request, request("2W", "1m", "2Y", valuation_date=today))
    assert by_tenor == spec.parse(spec.Request, request(*times, valuation_date=today))
    for copy in (spec.Request.model_validate_json(by_tenor.model_dump_json()), pickle.loads(pickle.dumps(by_tenor))):
        assert stopwise.price(copy).price == stopwise.price(request(*times, valuation_date=today)).price


def test_a_part_that_was_built_alone_takes_the_requests_date_and_is_not_changed():
    put = spec.Vanilla(right="put", strike=100, exercise=spec.European(expiry="1Y"))
    whole = spec.Request(model=STOCK | {"rate": 0.04}, contract=put, valuation_date="2028-01-04")
    assert (str(whole.contract.exercise.expiry), put.exercise.expiry) == ("2029-01-04", 1.0)
    assert put.model_dump(mode="json")["exercise"]["expiry"] == "1Y"


@pytest.mark.parametrize("today", [None, "2028-01-04"])
def test_a_chain_takes_tenors(today):
    options = {"right": "put", "strike": 100, "expiry": ["1Y", "2029-01-04" if today else 1]}
    first, second = stopwise.price_chain(
        {"model": STOCK | {"rate": 0.04}, "options": options, "valuation_date": today}
    ).price
    assert first == second


def test_a_book_takes_tenors_and_par_quotes():
    heading = "model.type,model.spot,model.volatility,model.rate.index,model.rate.swaps.2Y,valuation_date,"
    heading += "contract.type,contract.right,contract.strike,contract.exercise.style,contract.exercise.expiry"
    (row,) = read_csv(f"{heading}\nblack_scholes,100,0.2,SOFR,4%,2027-01-04,vanilla,put,100,american,18M\n".encode())
    assert (str(row.request.contract.exercise.expiry), row.request.model.rate.swaps) == ("2028-07-04", {"2Y": 0.04})


@pytest.mark.parametrize("tenor", ["2 years", "1.5Y", "9999Y"])
def test_a_bad_tenor_is_refused(tenor):
    with pytest.raises(spec.InvalidRequest) as refusal:
        stopwise.check(request("2W", "1M", tenor))
    assert refusal.value.errors[0].pointer == "/model/rate/times/1"
