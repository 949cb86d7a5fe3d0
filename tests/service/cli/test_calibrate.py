"""Calibration through the command line, the SDK and HTTP."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import stopwise
from stopwise_client import CalibrationResult, Client
from stopwise_service.cli import app

EXAMPLES = Path(__file__).parents[3] / "examples" / "calibrations"


def example(name):
    return json.loads((EXAMPLES / f"{name}.json").read_text())


@pytest.mark.parametrize("name", ["hull-white", "heston"])
def test_a_server_finds_the_librarys_model(server, name):
    here = stopwise.calibrate(example(name))
    with Client(server.url) as client:
        there = client.calibrate(example(name))
        stored = client.job(there.job_id).result()
    assert isinstance(stored, CalibrationResult)
    assert here.model == there.model == stored.model
    assert there.converged


def test_the_answers_model_is_ready_for_a_request(server):
    model = server.http.post("/v1/calibrations", json=example("hull-white")).json()["model"]
    request = json.loads((EXAMPLES.parent / "amortising-swaption.json").read_text())
    answer = server.http.post("/v1/price", json=request | {"model": model}).json()
    assert answer["price"] == pytest.approx(stopwise.price(request).price, rel=3e-3)


def test_http_names_a_quote_that_cannot_be_met(server):
    request = example("hull-white")
    request["swaptions"][3]["normal_volatility"] = 0.003
    response = server.http.post("/v1/calibrations", json=request)
    assert (response.status_code, response.json()["errors"][0]["pointer"]) == (422, "/swaptions/3/normal_volatility")


@pytest.mark.parametrize(("changes", "code"), [({}, 0), ({"tolerance": 1e-6}, 4), ({"surface": None}, 2)])
def test_the_commands_exit_codes(changes, code):
    done = CliRunner().invoke(app, ["calibrate", "-", "--json"], input=json.dumps(example("heston") | changes))
    assert done.exit_code == code
    assert code == 2 or json.loads(done.stdout)["model"]["rho"] == pytest.approx(-0.72, abs=0.01)
