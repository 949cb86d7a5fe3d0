"""Chains whose rows have their own spots and valuation dates, and times of day."""

from datetime import datetime

import pytest

import stopwise
from stopwise.spec import InvalidRequest

MARKET = {"type": "black_scholes", "rate": 0.04, "volatility": 0.3}
DIVIDEND = {"dividends": [{"time": "2027-01-06", "amount": 2.0}]}
HOUR = 1 / (365 * 24)


def alone(model, right, expiry, **more):
    contract = {"type": "vanilla", "right": right, "strike": 100, "exercise": {"style": "american", "expiry": expiry}}
    return stopwise.price({"model": model, "contract": contract} | more).price


def chain(model, now=None, **columns):
    options = {"right": "put", "strike": 100} | columns
    return stopwise.price_chain({"model": model, "options": options, "valuation_date": now})


@pytest.mark.parametrize("model", [MARKET, MARKET | DIVIDEND])
def test_each_row_is_priced_and_implied_at_its_own_spot_and_date(model):
    days = {"spot": [104, 96, 104, 100], "valuation_date": ["2027-01-08", "2027-01-04", "2027-01-04", "2027-01-08"]}
    result = chain(model, expiry="2027-03-19", **days)
    rows = zip(*days.values(), strict=True)
    assert result.price == [
        alone(model | {"spot": spot}, "put", "2027-03-19", valuation_date=day) for spot, day in rows
    ]
    assert (result.spot, result.valuation_date) == tuple(days.values())
    implied = chain(model, expiry="2027-03-19", price=result.price, **days)
    assert implied.volatility == pytest.approx([0.3] * 4, abs=2e-4)


def test_a_row_that_is_priced_alone_takes_its_own_spot_and_date():
    merton = MARKET | {"type": "merton", "jump_intensity": 0.5, "jump_mean": -0.1, "jump_volatility": 0.1}
    result = chain(merton, expiry="2027-03-19", spot=[96, 104], valuation_date=["2027-01-04", "2027-02-04"])
    assert result.price[1] == alone(merton | {"spot": 104}, "put", "2027-03-19", valuation_date="2027-02-04")


def test_a_bad_spot_or_date_fails_its_row_alone():
    days = ["2027-01-04", "2027-01-04", "4 Jan", None, "2027-04-01", "2027-01-04"]
    result = chain(MARKET, expiry="2027-03-19", spot=[None, -1, 100, 100, 100, 100], valuation_date=days)
    faults = ["spot", "spot", "valuation_date", "valuation_date", "expiry", None]
    assert [error and error.split(":")[0] for error in result.error] == faults


def test_a_pillar_that_is_past_by_one_date_fails_that_dates_rows():
    model = MARKET | {"spot": 100, "rate": {"times": ["2027-02-01", "2028-01-04"], "values": [0.03, 0.04]}}
    result = chain(model, expiry="2027-03-19", valuation_date=["2027-02-08", "2027-01-04"])
    assert [price is None for price in result.price] == [True, False]


def test_a_column_that_differs_from_the_request_is_reported_and_a_spot_is_needed():
    result = chain(MARKET | {"spot": 100}, "2027-01-04", expiry=1, spot=[100, 101], valuation_date="2027-01-05")
    assert len([warning for warning in result.warnings if "takes the place" in warning]) == 2
    with pytest.raises(InvalidRequest, match="unless `options` has spots"):
        chain(MARKET, expiry=1)


@pytest.mark.parametrize(
    ("now", "expiry", "hours", "warns"),
    [
        ("2027-01-04T10:30", "2027-01-04T16:00", 5.5, False),
        (datetime(2027, 1, 4, 15), "2027-01-05 09:30:00", 18.5, False),
        ("2027-01-04T22:00-05:00", "2027-01-05T08:00Z", 5, False),
        ("2027-01-04", "2027-01-05T16:00", 40, True),
        ("2027-01-04T10:00", "2027-01-05", 24, True),
    ],
)
def test_the_time_left_counts_hours(now, expiry, hours, warns):
    model = MARKET | {"spot": 100}
    result = chain(model, now, expiry=expiry)
    assert result.price[0] == pytest.approx(alone(model, "put", hours * HOUR), rel=1e-9)
    assert bool(result.warnings) == warns


def test_a_row_that_a_reader_could_not_read_fails_with_its_words():
    assert chain(MARKET | {"spot": 100}, expiry=[None, 1], unread=["Row 2: why", None]).error == ["Row 2: why", None]


def test_one_time_zone_alone_is_an_error():
    assert "time zone" in chain(MARKET | {"spot": 100}, "2027-01-04T10:00", expiry="2027-01-05T08:00Z").error[0]


def test_a_dividend_falls_before_the_mornings_expiry_on_its_date():
    result = chain(
        MARKET | DIVIDEND | {"spot": 100}, "2027-01-04T15:00", expiry=["2027-01-05T16:00", "2027-01-06T09:30"]
    )
    paid = MARKET | {"spot": 100, "dividends": [{"time": 33 * HOUR, "amount": 2.0}]}
    assert result.price == pytest.approx([alone(paid, "put", hours * HOUR) for hours in (25, 42.5)], rel=1e-6)
