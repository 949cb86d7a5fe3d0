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

EXAMPLES = Path(__file__).parents[2] / "examples" / "chains"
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


def test_http_refuses_a_fault_of_the_whole_chain(server):
    response = server.http.post(
        "/v1/option-chains", json=MARKET | {"options": {"right": "P", "strike": 1, "expiry": 1}}
    )
    assert (response.status_code, response.json()["errors"][0]["pointer"]) == (422, "/model/volatility")
