"""A portfolio as a job: through HTTP, the SDK and the command line, within the limits, and across a crash."""

import csv
import io
import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import stopwise
from stopwise_client import Cancelled, Client
from stopwise_service.cli import app
from stopwise_service.store.claims import Claims
from stopwise_service.store.database import Database
from stopwise_service.store.queries import Store
from stopwise_service.store.records import Ending, StoredRequest, Submission
from tests.servers import eventually
from tests.service.samples import ENDLESS, PUT, bits, changed, ended, events, portfolio, price, refusal

SMALL = portfolio(4, 5) | {"outputs": ["greeks"], "group_by": "desk", "value_at_risk": {"quantile": 0.8}}
LARGE = portfolio(100, 600)
"""Its trades come to over 2 MB."""
EXPOSED = {
    "outputs": ["exposure"],
    "exposure": {"dates": {"end": 1, "count": 500}},
    "netting_sets": {"A": {"hazard_rate": 0.02}},
}
NO_WAIT = {"Prefer": "wait=0"}
TRADES = """id,on,quantity,contract.type,contract.strike,contract.expiry
long,ACME,10,forward,30,1
shört,ACME,-4,forward,30,1
"""
DAYS = "id,ACME\nup,0.5\ndown,-0.25\n"
MARKET = {name: SMALL[name] for name in ("currency", "market")}


def of_the_library(request):
    return bits(stopwise.price_portfolio(request).model_dump(mode="json"))


def endless_portfolio():
    assets = {str(each): {"type": "black_scholes", "spot": 100, "volatility": 0.2} for each in range(5)}
    trade = {"id": "max", "on": list(assets), "contract": ENDLESS["contract"]}
    return changed(MARKET, "market", assets=assets) | {"trades": [trade], "solver": ENDLESS["solver"]}


@pytest.mark.parametrize("request_", [SMALL, LARGE], ids=["whole", "in parts"])
def test_the_pool_gives_the_librarys_bits_and_tables(server, request_):
    result, expected = server.http.post("/v1/portfolios", json=request_).json(), stopwise.price_portfolio(request_)
    assert bits(result) == bits(expected.model_dump(mode="json"))
    location = f"/v1/jobs/{result['job_id']}"
    assert server.http.get(location).json()["result"] == result
    ((_, done),) = events(server.http.get(f"{location}/events").iter_lines())
    assert done["result"] == (result if request_ is SMALL else None)
    for name in ("trades", "pnl"):
        rows = list(csv.DictReader(io.StringIO(server.http.get(f"{location}/tables/{name}").text)))
        column = {"trades": "value", "pnl": "pnl"}[name]
        assert [float(row[column]) for row in rows] == expected.columns(name)[column]
    refusal(server.http.get(f"{location}/tables/other"), 404)
    refusal(server.http.get(f"/v1/jobs/{price(server, PUT)['job_id']}/tables/trades"), 404)


def test_the_sdk_sends_tables_and_keeps_a_frames_index(server):
    frame = pd.read_csv(io.StringIO(TRADES)).set_axis([7, 3])
    with Client(server.url) as client:
        result = client.price_portfolio(MARKET, trades=frame, scenarios=DAYS.encode())
        handle = client.submit_portfolio(MARKET, trades=frame)
        assert list(handle.result().to_pandas().index) == list(result.to_pandas().index) == [7, 3]
        assert client.portfolio(handle.id).csv().startswith('\ufeff"id"')
    assert [each.pnl.value for each in result.scenarios] == pytest.approx([6 * 18, 6 * -9], rel=1e-4)


def test_a_long_portfolio_shows_progress_lets_a_put_by_and_can_be_cancelled(server):
    with Client(server.url) as client:
        handle = client.submit_portfolio(endless_portfolio())
        progress = eventually(lambda: handle.status().progress)
        assert (progress.done, progress.total) == (0, 1)
        assert price(server, PUT)["converged"]
        refusal(server.http.get(f"/v1/jobs/{handle.id}/tables/trades"), 409)
        handle.cancel()
        with pytest.raises(Cancelled):
            handle.result()


def test_limits_refuse_the_whole_or_fail_one_trade(start_server):
    server = start_server(max_dates=10, max_seconds=30, max_batch_rows=200, max_stored_book="1MB", max_repeated="100kB")
    first, *others = SMALL["trades"]
    daily = changed(first, "contract", exercise={"style": "bermudan", "dates": {"end": 1, "count": 250}})
    result = server.http.post("/v1/portfolios", json=SMALL | {"trades": [daily, *others]}).json()
    assert result["left_out"] == [first["id"]]
    assert "STOPWISE_MAX_DATES" in result["trades"][0]["error"]["detail"]
    for request, setting, pointer in [
        (portfolio(201, 0), "MAX_BATCH_ROWS", "/trades"),
        (LARGE, "MAX_STORED_BOOK", "/scenarios"),
        (portfolio(2, 700) | {"group_by": "desk"}, "MAX_REPEATED", "/group_by"),
        (changed(SMALL, "solver", max_seconds=31), "MAX_SECONDS", "/solver/max_seconds"),
        (SMALL | {"trades": [changed(first, "solver", max_seconds=31)]}, "MAX_SECONDS", "/trades/0/solver/max_seconds"),
        (SMALL | EXPOSED, "MAX_REPEATED", "/exposure/dates"),
    ]:
        (error,) = refusal(server.http.post("/v1/portfolios", json=request), 422)["errors"]
        assert (f"STOPWISE_{setting}" in error["detail"], error["pointer"]) == (True, pointer)

    headings = "on,contract.type,contract.strike,contract.expiry," + ",".join(f"{each}{'x' * 900}" for each in range(9))
    for rows, status, setting in [(100, 413, "MAX_REPEATED"), (201, 422, "MAX_BATCH_ROWS")]:
        table = headings + f"\nACME,forward,30,1{',1' * 9}" * rows
        answer = server.http.post("/v1/portfolios", data={"request": json.dumps(MARKET)}, files={"trades": table})
        assert f"STOPWISE_{setting}" in refusal(answer, status)["detail"]


def test_a_portfolio_survives_kill_9(start_server):
    server = start_server()
    location = server.http.post("/v1/portfolios", json=LARGE, headers=NO_WAIT).headers["Location"]
    server.kill()
    server.start()
    assert bits(ended(server, location)["result"]) == of_the_library(LARGE)


def test_only_the_last_runs_parts_count_and_only_its_holder_writes_them(tmp_path):
    with Database(f"sqlite:///{tmp_path}/jobs.db") as database:
        store, lost, holder = Store(database), Claims(database, ["price"]), Claims(database, ["price"])
        store.add_running_job(Submission("", id="job"), StoredRequest("{}"), lost.holder, 1.0)
        assert all(lost.add_part("job", 1.0, number, "old") for number in range(3))
        holder.reclaim()
        holder.claim_job("job")
        assert all(holder.add_part("job", 2.0, 0, "new") for _ in range(2))  # as after an answer that was lost
        assert not lost.add_part("job", 3.0, 0, "late")
        assert [store.part("job", run, 0) for run in (1.0, 2.0, 3.0)] == [None, "new", None]
        store.cancel("job", Ending("cancelled"))
        assert store.part("job", 2.0, 0) is None


@pytest.mark.parametrize("remote", [False, True])
def test_the_command_reads_tables_and_writes_one(server, tmp_path, monkeypatch, remote):
    monkeypatch.chdir(tmp_path)
    for name, text in {"trades.csv": TRADES, "days.csv": DAYS, "market.json": json.dumps(MARKET)}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")

    def run(*arguments, **options):
        return CliRunner().invoke(
            app, ["portfolio", *arguments, *(["--url", server.url] if remote else ["--workers", "1"])], **options
        )

    tables = "trades.csv", "--market", "market.json", "--scenarios", "days.csv"
    result = json.loads(run(*tables, "--greeks", "--quantile", "0.5", "--json").stdout)
    assert result["risk"]["delta"]["ACME"]["value"] == pytest.approx(6, rel=1e-4)
    assert result["value_at_risk"]["value"] == pytest.approx(54, rel=1e-4)
    assert run(*tables, "--table", "scenarios", "--output", "out.csv").exit_code == 0
    assert list(pd.read_csv("out.csv")["scenario"]) == ["up", "down"]

    earlier = changed(MARKET, "market", assets={"ACME": MARKET["market"]["assets"]["ACME"] | {"spot": 35}})
    (tmp_path / "earlier.json").write_text(json.dumps(earlier))
    split = pd.read_csv(io.StringIO(run(*tables, "--previous", "earlier.json", "--table", "attribution").stdout))
    assert list(split["value"]) == pytest.approx([6, 0, 6, 0, 0, 0], rel=1e-4)

    broken = SMALL | {"trades": [*SMALL["trades"], {"id": "bad", "on": ["NONE"], "contract": PUT["contract"]}]}
    summary = run("-", input=json.dumps(broken))
    assert (summary.exit_code, "bad" in summary.stdout) == (3, True)
    for arguments in [("trades.csv",), (*tables, "--table", "other"), (*tables, "--output", "days.csv")]:
        assert run(*arguments).exit_code == 2
