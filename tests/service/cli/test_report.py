"""`stopwise report`."""

import json
import re
from html import unescape
from pathlib import Path

import pytest
from typer.testing import CliRunner

from stopwise_service.cli import app

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(tmp_path, request, name="report.html"):
    (tmp_path / "request.json").write_text(json.dumps(request))
    return CliRunner().invoke(app, ["report", str(tmp_path / "request.json"), "--output", str(tmp_path / name)])


def test_a_report_holds_every_row_as_text_and_loads_nothing(tmp_path):
    options = {"right": "P", "strike": list(range(1, 101)), "expiry": 1, "labels": {"<b>": "<script>alert(1)</script>"}}
    done = run(
        tmp_path, {"model": {"type": "black_scholes", "spot": 50, "rate": 0.04, "volatility": 0.2}, "options": options}
    )
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (done.exit_code, html.count("&lt;script&gt;alert(1)&lt;/script&gt;</td>")) == (0, 101)
    assert not any(tag in html for tag in ("<script", "<b>", "src=", "href="))


def test_a_calibrations_report_has_its_model(tmp_path):
    assert run(tmp_path, json.loads((EXAMPLES / "calibrations" / "hull-white.json").read_text())).exit_code == 0
    assert "The fitted model" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "cause"), [("report.json", "ends in .html"), ("report.html", "one request in JSON")])
def test_what_cannot_be_reported_is_refused(tmp_path, name, cause):
    done = run(tmp_path, {"model": {}}, name)
    assert (done.exit_code, cause in done.stderr) == (2, True)


def test_each_rung_of_a_book_is_reported_with_its_own_inputs(tmp_path):
    command = ["report", str(EXAMPLES / "positions.csv"), "--spot-shifts=0,25%", "-o", str(tmp_path / "book.html")]
    assert CliRunner().invoke(app, [*command, "--workers", "1"]).exit_code == 0
    html = (tmp_path / "book.html").read_text(encoding="utf-8")
    requests = [json.loads(unescape(text)) for text in re.findall("The request</summary><pre>([^<]*)", html)]
    found = [(each["contract"]["strike"], each.get("rung", {}).get("spot_shift")) for each in requests]
    assert found == [(90, None), (90, 0.25), (110, None), (110, 0.25)]


def test_a_books_options_are_not_ignored_on_one_request(tmp_path):
    command = ["report", str(EXAMPLES / "bermudan-put.json"), "--spot-shifts=5%", "-o", str(tmp_path / "put.html")]
    done = CliRunner().invoke(app, command)
    assert (done.exit_code, "need a book" in done.stderr) == (2, True)
