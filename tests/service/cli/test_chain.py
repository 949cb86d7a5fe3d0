"""Option chains through the command line, the SDK and HTTP."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import stopwise
from stopwise_client import ChainResult, Client
from stopwise_service.cli import app
from tests.solver.books.samples import COLUMNS, OPTION, workbook

EXAMPLES = Path(__file__).parents[3] / "examples" / "chains"
MARKET = json.loads((EXAMPLES / "market.json").read_text())
CLEAN = "right,strike,expiry,price\nput,95.5,2027-06-18,4.25\ncall,105,2027-09-17,6.5\n"
FLAGS = ["--spot", "100", "--rate", "0.04", "--valuation-date", "2027-01-04"]


def run(tmp_path, text, *flags):
    (tmp_path / "quotes.csv").write_text(text, encoding="utf-8")
    return CliRunner().invoke(app, ["chain", str(tmp_path / "quotes.csv"), *flags])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffXYZ\r\n\r\nType;Strike;Expiration;Price\r\nP;95,5;18.06.2027;4,25\r\n;;;\r\nC;105;17.09.2027;6,5\r\n",
        "Call/Put\tStrike\tExpiry Date\tBid\tAsk\nPUT\t95.50\tJun 18, 2027\t4\t4.5\nCall\t105\t9/17/2027\t6.25\t6.75\n",
    ],
)
def test_quotes_as_people_save_them(tmp_path, text):
    clean, saved = (json.loads(run(tmp_path, each, *FLAGS, "--json").stdout) for each in (CLEAN, text))
    assert saved["volatility"] == clean["volatility"] != [None, None]


def test_a_bad_cell_fails_its_row_alone_and_labels_stay_text(tmp_path):
    text = "note,right,strike,expiry,volatility\n=1+1,P,95,1,25%\nb,P,95,03/04/2027,0.2\nc,P,9,5,1,0.2\n"
    done = run(tmp_path, text, *FLAGS, "--csv", "--greeks")
    good, ambiguous, split = csv.DictReader(done.stdout.splitlines())
    assert (done.exit_code, good["note"], good["volatility"], good["error"]) == (3, "'=1+1", "0.25", "")
    assert float(good["delta"]) < 0
    assert "Row 3, expiry" in ambiguous["error"]
    assert ("needs quotes" in split["error"], split["price"]) == (True, "")


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [(CLEAN, [], "/model/spot"), ("a,b\n1,2\n", FLAGS, "No header"), ("strike,Strike\n1,2\n", FLAGS, "two columns")],
)
def test_a_fault_of_the_whole_file_is_named(tmp_path, text, flags, words):
    done = run(tmp_path, text, *flags)
    assert (done.exit_code, words in done.stderr) == (2, True)


def test_a_server_gives_the_librarys_bits(server):
    quotes = pd.read_csv(EXAMPLES / "quotes.csv", parse_dates=["expiry"])
    quotes.loc[1, "bid"] = float("nan")
    here = stopwise.price_chain(MARKET | {"options": quotes, "outputs": ["greeks"]})
    with Client(server.url) as client:
        there = client.price_chain(MARKET, options=quotes, outputs=["greeks"])
        stored = client.job(there.job_id).result()
    assert isinstance(stored, ChainResult)
    assert here.columns() == there.columns() == stored.columns()
    flags = ["--market", str(EXAMPLES / "market.json"), "--url", server.url, "--json"]
    done = CliRunner().invoke(app, ["chain", str(EXAMPLES / "quotes.csv"), *flags])
    assert (done.exit_code, json.loads(done.stdout)["volatility"][0]) == (0, here.volatility[0])


def test_flags_say_what_a_file_lacks_and_may_not_contradict_it(tmp_path):
    clean = json.loads(run(tmp_path, CLEAN, *FLAGS, "--json").stdout)
    flags = ["--right", "put", "--expiry", "2027-06-18", "--column", "strike=K", "--unit", "price=cents", "--json"]
    done = run(tmp_path, "K,Underlying Price,Mid\n95.5,100,425\n", *FLAGS, *flags)
    assert json.loads(done.stdout)["volatility"] == clean["volatility"][:1]
    done = run(tmp_path, "K,Underlying Price,Mid\n95.5,100,425\n95.5,104,300\n", *FLAGS, *flags)
    assert (done.exit_code, "row 3 has 104.0 in column 'Underlying Price'" in done.stderr) == (2, True)


def test_a_server_reads_a_file_and_the_sdk_keeps_a_frames_index(server):
    rows, reading = (
        [["Type", "K", "Mid"], ["P", 95.5, 4.25], ["C", 105, 6.5]],
        {"expiry": 1, "columns": {"strike": "K"}},
    )
    frame = pd.DataFrame(rows[1:], columns=rows[0], index=["b", "a"])
    here = stopwise.price_chain(MARKET | {"options": frame, "reading": reading})
    book = pd.DataFrame([COLUMNS | {"model.volatility": 20}] * 2, index=[9, 3])
    with Client(server.url) as client:
        assert client.price_chain(MARKET, options=frame, reading=reading).to_pandas().equals(here.to_pandas())
        assert client.price_chain(MARKET, options=workbook(Quotes=rows), reading=reading).volatility == here.volatility
        priced = client.price_book(book, units={"model.volatility": "percent"}).to_pandas()
    assert priced["price"].to_dict() == dict.fromkeys([9, 3], stopwise.price(OPTION).price)
    columns = server.http.post(
        "/v1/option-chains", json=MARKET | {"options": frame.to_dict("list"), "reading": reading}
    )
    assert columns.json()["volatility"] == here.volatility
    path = server.http.post("/v1/option-chains", json=MARKET | {"options": str(EXAMPLES / "quotes.csv")})
    assert path.status_code == 422


def test_a_model_from_a_result_prices_trades_that_have_none(tmp_path):
    files = {"model.json": {"model": OPTION["model"], "seconds": 1}, "own.json": OPTION}
    for name, content in (files | {"put.json": {"contract": OPTION["contract"]}}).items():
        (tmp_path / name).write_text(json.dumps(content))
    names = [name for name in COLUMNS if name.startswith("contract")]
    pd.DataFrame([COLUMNS])[names].assign(desk="flow").to_csv(tmp_path / "book.csv")
    one, book, own = (
        CliRunner().invoke(app, ["price", str(tmp_path / name), "--model", str(tmp_path / "model.json"), "--json"])
        for name in ("put.json", "book.csv", "own.json")
    )
    (row,), expected = json.loads(book.stdout), stopwise.price(OPTION).price
    assert [json.loads(one.stdout)["price"], row["result"]["price"]] == pytest.approx([expected] * 2, abs=1e-3)
    assert (row["labels"], own.exit_code) == ({"desk": "flow"}, 2)


def test_http_refuses_a_fault_of_the_whole_chain(server):
    response = server.http.post(
        "/v1/option-chains", json=MARKET | {"options": {"right": "P", "strike": 1, "expiry": 1}}
    )
    assert (response.status_code, response.json()["errors"][0]["pointer"]) == (422, "/model/volatility")
