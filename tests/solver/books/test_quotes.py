"""Option chains in the layouts that vendors use. Quotes are Black and Scholes's, so each has a known volatility."""

import io
from datetime import date
from math import exp, log, sqrt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import stopwise
from stopwise.books.chains import with_file
from stopwise.spec import ChainRequest, InvalidRequest, parse

SMILE = {90: 0.32, 100: 0.28, 110: 0.26}
YEARS = 74 / 365  # from 2027-01-04 to 2027-03-19
RATE = {"model": {"type": "black_scholes", "rate": 0.04}, "style": "european"}
MARKET = RATE | {"model": RATE["model"] | {"spot": 100}, "valuation_date": "2027-01-04"}
CALLS, BOTH = [("call", strike) for strike in SMILE], [(right, strike) for strike in SMILE for right in ("call", "put")]


def value(right, strike, spot=100, years=YEARS):
    sign, deviation = 1 if right == "call" else -1, SMILE[strike] * sqrt(years)
    upper = (log(spot / strike) + 0.04 * years) / deviation + deviation / 2
    cash = strike * exp(-0.04 * years) * norm.cdf(sign * (upper - deviation))
    return float(sign * (spot * norm.cdf(sign * upper) - cash))


def lines(header, row, **market):
    """`row` is a template for each strike K, with the call's c, cb and ca (mid, bid and ask), and the put's."""

    def cells(strike):
        mids = {right[0]: value(right, strike, **market) for right in ("call", "put")}
        sides = {name + side: mid + gap for name, mid in mids.items() for side, gap in [("b", -0.01), ("a", 0.01)]}
        return mids | sides | {"K": strike, "M": 1000 * strike, "v": SMILE[strike], "V": round(100 * SMILE[strike])}

    return "\n".join([*filter(None, [header]), *(row.format(**cells(strike)) for strike in SMILE)]) + "\n"


def priced(table, market=MARKET, **reading):
    table = table.encode() if isinstance(table, str) else table
    return stopwise.price_chain(market | {"options": table} | ({"reading": reading} if reading else {}))


def assert_holds(result, options):
    assert result.error == [None] * len(options)
    assert list(zip(result.right, result.strike, strict=True)) == options
    assert result.volatility == pytest.approx([SMILE[strike] for _, strike in options], abs=2e-4)


EXCHANGE = lines(
    "Expiration Date,Calls,Last Sale,Bid,Ask,IV,Strike,Puts,Last Sale,Bid,Ask,IV",
    "Fri Mar 19 2027,Z270319C{M:08},1,{cb},{ca},9,{K},Z270319P{M:08},1,{pb},{pa},9",
)
LAYOUTS = {
    "side by side": (EXCHANGE, BOTH),
    "puts first": (lines("Bid,Ask,Exp,Strike,Bid,Ask", "{pb},{pa},19 MAR 27,{K},{cb},{ca}"), BOTH),
    "mirrored": (lines("Ask,Bid,Strike,Expiry,Bid,Ask", "${ca},${cb},{K},3/19/27,${pb},${pa}"), BOTH),
    "prefixes": (
        lines("[EXPIRE_DATE], [P_BID], [P_ASK], [STRIKE], [C_BID], [C_ASK]", "20270319, {pb}, {pa}, {K}, {cb}, {ca}"),
        BOTH,
    ),
    "camel case": (lines("expirDate,strike,cBidPx,cAskPx,pBidPx,pAskPx", "19Mar2027,{K},{cb},{ca},{pb},{pa}"), BOTH),
    "flattened JSON": (
        lines(
            "strikePrice,expiryDate,CE.strikePrice,CE.lastPrice,PE.strikePrice,PE.lastPrice",
            "{K},19-Mar-2027,{K},{c},{K},{p}",
        ),
        BOTH,
    ),
    "a price for each": (lines("Maturity,Strike,Call,Put", f"{YEARS},{{K}},{{c}},{{p}}"), BOTH),
    "a type on each side": (lines("Type,Mid,Strike,DTE,Type,Mid", "Call,{c},{K},74,Put,{p}"), BOTH),
    "month letters": (
        lines(
            "Calls,Bid,Ask,Puts,Bid,Ask,", "27 Mar {K}.00 (Z2719C{K}-E),{cb},{ca},27 Mar {K}.00 (Z2719O{K}),{pb},{pa},"
        ),
        BOTH,
    ),
    "OCC symbols": (lines("contractSymbol,lastPrice,bid,ask,type", "ZZZ   270319C{M:08},0,{cb},{ca},equity"), CALLS),
    "a broker's symbols": (lines("Symbol,Mark", ".ZZZ270319C{K},{c}"), CALLS),
    "symbols in words": (lines("Name,Bid,Ask", "ZZZ 03/19/2027 {K}.00 C,{cb},{ca}"), CALLS),
    "an index": (lines(",optionType,expiration,strike,mid", "{K},CE,2027-03-19 00:00:00+00:00,{K},{c}"), CALLS),
    "Unix times": (lines("type,expiration,strike,price", "calls,1805414400,{K},{c}"), CALLS),
    "volatilities alone": (lines("cp_flag,exdate,strike,IV (%)", "C,2027-03-19,{K},{V}"), CALLS),
}


@pytest.mark.parametrize("read", [str, pd.read_csv, pl.read_csv, pl.scan_csv])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_its_volatilities_as_a_file_and_as_a_frame(layout, read):
    text, options = LAYOUTS[layout]
    assert_holds(priced(text if read is str else read(io.BytesIO(text.replace(", ", ",").encode()))), options)


def test_titles_notes_and_repeated_headers_are_no_options():
    text = f'\n"Z, Inc.",Last: 100\n"Date: January 4, 2027",Bid: 99.98,Ask: 100.02\n{EXCHANGE * 2}Saved on a Monday\n'
    assert_holds(priced(text), BOTH * 2)


def test_the_row_above_says_which_side_is_which_and_flags_give_what_is_missing():
    text = f'PUTS,,CALLS\n,OI,LTP,STRIKE,LTP,OI,\n,"1,23,456",{value("put", 100)},100,{value("call", 100)},-,\n'
    assert_holds(priced(text, expiry=date(2027, 3, 19)), BOTH[2:4])
    text = lines("Basis;Geld;Brief", "{K};{cb};{ca}").replace(".", ",")
    assert_holds(
        priced(text, right="C", expiry="19.03.2027", columns={"strike": "Basis", "bid": "geld", "ask": "Brief"}), CALLS
    )


ROW = "Z,{spot},{day},call,03/19/2027,{{K}},{{cb}},{{ca}}"
HISTORY = lines(
    "underlying,underlying_last,quotedate,type,expiration,strike,bid,ask", ROW.format(spot=100, day="01/04/2027")
)
HISTORY += lines("", ROW.format(spot=104, day="02/16/2027 15:45"), spot=104, years=31 / 365)


def test_each_row_takes_its_own_spot_and_date():
    assert_holds(priced(HISTORY, RATE), CALLS * 2)
    assert_holds(priced(pd.read_csv(io.StringIO(HISTORY)).set_index(["quotedate", "strike"]), MARKET), CALLS * 2)


@pytest.mark.parametrize("expiry", ["2027-01-05 08:00:00+00:00", "1799136000000", '"Tue, 5 Jan 2027 9:00 AM +01:00"'])
def test_the_time_of_day_counts(expiry):
    row = f"C,100,{expiry},2027-01-04T20:00:00Z,{value('call', 100, years=0.5 / 365)}"
    assert_holds(priced(f"type,strike,expiry,timestamp,price\n{row}"), CALLS[1:2])


PLAIN = "right,expiry,strike,price"
IN_OTHER_UNITS = {
    "volatility=percent": (lines("right,expiry,strike,volatility", "C,2027-03-19,{K},{V}"), "percentage points"),
    "strike=thousandths": (lines(PLAIN, "C,2027-03-19,{M},{c}"), "thousandths"),
    "expiry=days": (lines(PLAIN, "C,74,{K},{c}"), "in days"),
    "price=underlying": (
        "\n".join(["instrument,mark_price", *(f"BTC-19MAR27-{K}-C,{value('call', K) / 100}" for K in SMILE)]),
        "coins",
    ),
}


@pytest.mark.parametrize("unit", IN_OTHER_UNITS)
def test_a_column_in_other_units_is_refused_with_the_way_to_say_so(unit):
    text, cause = IN_OTHER_UNITS[unit]
    with pytest.raises(InvalidRequest, match=f"{cause}.*--unit {unit}"):
        priced(text)
    assert_holds(priced(text, units=[unit]), CALLS)


def test_a_high_volatility_may_be_meant_and_a_percent_sign_is_not_applied_twice():
    text = "right,expiry,strike,volatility\nC,1,100,4\nC,1,100,5\nC,1,100,25%\n"
    assert priced(text, units={"volatility": "fraction"}).volatility == [4, 5, 0.25]
    assert priced(text, units={"volatility": "percent"}).volatility == [0.04, 0.05, 0.25]


def test_a_column_of_rates_serves_the_model_and_must_agree_with_it():
    text = lines(f"{PLAIN},Risk-Free Rate", "C,2027-03-19,{K},{c},4")
    bare = MARKET | {"model": {"type": "black_scholes", "spot": 100}}
    assert_holds(priced(text), CALLS)
    assert_holds(priced(text, bare, units={"rate": "percent"}), CALLS)
    for market, cause in [(bare, "rate=percent"), (bare | {"model": bare["model"] | {"rate": 0.05}}, "contradicts")]:
        with pytest.raises(InvalidRequest, match=cause):
            priced(text, market)


def test_last_prices_serve_only_a_model_with_no_volatility():
    market = MARKET | {"model": MARKET["model"] | {"volatility": 0.28}}
    result = priced("right,expiry,strike,last\nC,2027-03-19,100,1\n", market)
    assert (result.price, result.labels) == ([pytest.approx(value("call", 100), abs=1e-4)], {"last": ["1"]})


@pytest.mark.parametrize(
    ("text", "reading", "cause"),
    [
        (
            HISTORY,
            {"spot": 100},
            "spot given, 100.0, contradicts the table: row 5 has 104.0 in column 'underlying_last'",
        ),
        (HISTORY, {"valuation_date": "2027-01-04"}, "row 5 has 2027-02-16"),
        (HISTORY.replace(",100,01", ",101,01"), {}, "spot given, 100, contradicts"),
        (HISTORY, {"columns": ["spot="]}, "holds 2 days"),
        (HISTORY.replace("quotedate", "Tag"), {}, "several times.*--column valuation_date=Tag"),
        (lines("S,type,expiry,strike,price", "100,C,1,{K},9\n104,C,1,{K},9"), {}, "several times.*--column spot=S"),
        (EXCHANGE, {"right": "put"}, "right given, put, contradicts"),
        (LAYOUTS["OCC symbols"][0], {"expiry": "2027-03-20"}, "row 2 has 2027-03-19 in column 'contractSymbol'"),
        (lines("ticker,type,expiry,strike,price", "AAA,C,1,{K},9\nBBB,C,1,{K},9"), {}, "several underlyings"),
        (lines("Price,type,expiry,strike,bid,ask", "100,C,1,{K},{cb},{ca}"), {}, "--column spot=Price"),
        (
            lines("right,expiry,Exercise Px,price", "C,1,{K},9"),
            {},
            "headings are 'right', 'expiry', 'Exercise Px', 'price'. It may be 'Exercise Px'",
        ),
        (lines("Art,expiry,strike,price", "C,1,{K},9"), {}, "--right.*--column right=Art"),
        (lines("right,expiry,strike,CLOSE", "C,1,{K},9"), {}, "--column price=CLOSE"),
        (lines("right,expiry,strike,bid,ask_1545", "C,1,{K},9,9"), {}, "--column ask=ask_1545"),
        (lines("right,expiry,strike,bid,ask,bid,ask", "C,1,{K},1,2,3,4"), {}, "two columns give the bid"),
        ("Art,Basis\nC,90\n", {}, "No header was found, though a row has 'Art, Basis'"),
        (EXCHANGE, {"columns": {"strike": "K"}}, "no single column 'K'"),
        (EXCHANGE, {"columns": {"strik": "Strike"}}, "'strik' is not a chain's column"),
        (EXCHANGE, {"units": {"strike": "percent"}}, "strike is in currency or cents or thousandths"),
        (PLAIN + ",x" * 300 + "\n1" * 10, {}, "at most 200,000 rows, 200 columns"),
    ],
    ids=range(20),
)
def test_a_fault_of_the_whole_table_names_its_cause(text, reading, cause):
    with pytest.raises(InvalidRequest, match=cause):
        priced(text, **reading)


def test_a_row_that_cannot_be_read_fails_alone():
    rows = ["Z270319C00100000,put,2027-03-19,5", "Z270319C00100000,call,46465,5", "Z270319C00100000,call,2027-03-19,-"]
    errors = priced("\n".join(["symbol,type,expiration,price", *rows, rows[0].replace("put", "C")])).error
    assert ["symbol of a call" in errors[0], "day number" in errors[1], "missing" in errors[2], errors[3]] == [
        True,
        True,
        True,
        None,
    ]


def test_results_keep_a_frames_index():
    frame = pd.DataFrame({"right": ["call", "put"], "strike": 100, "expiry": YEARS, "volatility": 0.28})
    frame = frame.sort_values("right", ascending=False)
    for request in (MARKET | {"options": frame}, ChainRequest(**MARKET, options=frame)):
        assigned = frame.assign(price=stopwise.price_chain(request).to_pandas()["price"])
        assert assigned["price"].to_list() == pytest.approx([value("put", 100), value("call", 100)], abs=1e-4)
    wide = pd.read_csv(io.StringIO(EXCHANGE)).set_axis(["a", "b", "c"])
    assert priced(wide).to_pandas().index.to_list() == list("aabbcc")


def test_two_frames_may_be_joined_side_by_side():
    sides = {right: pd.DataFrame({"mid": {K: value(right, K) for K in SMILE}}) for right in ("put", "call")}
    for parts in (sides, list(sides.values())):
        assert_holds(priced(pd.concat(parts, axis=1).rename_axis("strike"), expiry=YEARS), BOTH)


@pytest.mark.parametrize("expiry", [np.timedelta64(6, "M"), np.array([6], "m8[M]"), [np.timedelta64(6, "ns")]])
def test_a_duration_is_not_taken_for_years(expiry):
    (error,) = priced({"right": "P", "strike": 100, "expiry": expiry, "volatility": 0.2}).error
    assert "not years from now" in error


WORDS = ["right", "strike", "expiry", "bid", "ask", "price", "volatility", "spot", "date", "rate", "symbol"]
WORDS += ["Calls", "Puts", "C_bid", "P_bid", "dte", "last"]
CELLS = ["", "-", "C", "put", "0", "95", "1e999", "1,5", "5%", "2027-03-19", "1/2/27", "Z270319C00090000", "9" * 400]
TYPED = [None, 0, -1.5, 10**400, float("nan"), float("inf"), True, [1], {"a": 1}, 1805414400, 20270319]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS), max_size=5), st.data())
def test_any_table_gives_a_request_or_an_error_in_words(more, data):
    good = {"right": "C", "strike": "95", "expiry": "1", "price": "5"}
    cell = st.sampled_from(CELLS + TYPED)
    columns = [(name, [good.get(name, data.draw(cell)), data.draw(cell)]) for name in [*good, *more]]
    text = pd.DataFrame(
        [[str(each) for each in cells] for _, cells in columns], [name for name, _ in columns]
    ).T.to_csv(index=False)
    for request in (
        lambda: with_file(MARKET, text.encode()),
        lambda: MARKET | {"options": dict(columns), "reading": {}},
    ):
        try:
            assert parse(ChainRequest, request()).options.count in (1, 2, 4)
        except InvalidRequest as error:
            faults = error.errors
            assert faults
