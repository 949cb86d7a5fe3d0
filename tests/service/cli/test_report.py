"""`stopwise report`."""

import json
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
    done = run(tmp_path, [1], name)
    assert (done.exit_code, cause in done.stderr) == (2, True)
