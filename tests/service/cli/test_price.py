"""`stopwise price`, here and against a real server."""

import csv
import io
import json
import math
import os
import pty
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import stopwise
from stopwise_service.cli import app, price_local
from tests.servers import STOPWISE, environment, eventually, free_port
from tests.service.samples import ENDLESS, OWN_PATHS, PUT, changed, simulated
from tests.solver.books.samples import OPTION, text


@pytest.fixture(params=["local", "remote"])
def where(request):
    return ["--url", request.getfixturevalue("server").url] if request.param == "remote" else ["--workers", "1"]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="trade.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return str(tmp_path / name)

    return save


def price(*arguments, stdin=None):
    return CliRunner().invoke(
        app, ["price", *arguments], input=stdin, env={"STOPWISE_URL": None}, catch_exceptions=False
    )


def test_a_request_as_a_table_as_json_and_into_a_file(where, saved, tmp_path):
    expected = stopwise.price(PUT)
    table = price(saved(PUT), *where)
    assert (table.exit_code, table.stdout.splitlines()[:2]) == (0, str(expected).splitlines()[:2])
    assert json.loads(price("-", "--json", *where, stdin="\ufeff" + json.dumps(PUT)).stdout)["price"] == expected.price
    assert price(saved(PUT), "-o", str(tmp_path / "out.CSV"), *where).stdout == ""
    assert f'"trade","succeeded",{expected.price!r}' in (tmp_path / "out.CSV").read_text()


def test_a_bad_row_fails_alone_even_if_only_the_solver_can_tell(where, saved):
    header, put, *_ = Path("examples/book.csv").read_text().splitlines()
    book = "\n".join([f"{header},desk", f"{put},rates", put.replace("put-36,2027-01-15", "\x1b[31mundated,")])
    run = price(saved(book, "book.csv"), *where)
    assert run.exit_code == 3
    assert "failed: Row 3, column " in run.stdout
    assert "\\x1b[31mundated" in run.stdout
    assert "not priced: desk" in run.stderr
    assert "Priced 1 of 2 rows" in run.stderr


def test_a_ladder_on_one_request(where, saved):
    run = price(saved(PUT), "--spot-shifts", "-10%,0,10%", "--csv", "--decimal", "comma", *where)
    rows = list(csv.DictReader(io.StringIO(run.stdout), delimiter=";"))
    assert [row["spot_shift"] for row in rows] == ["-0,1", "0,0", "0,1"]
    assert rows[1]["price"] == repr(stopwise.price(PUT).price).replace(".", ",")


def test_own_paths_from_a_file(where, saved, tmp_path):
    values = simulated(500)
    np.save(tmp_path / "paths.npy", values)
    run = price(saved(OWN_PATHS), "--paths", str(tmp_path / "paths.npy"), "--json", *where)
    assert json.loads(run.stdout)["price"] == stopwise.price(changed(OWN_PATHS, "model", values=values)).price
    assert run.exit_code == 4  # so few paths cannot meet the tolerance


def test_an_invalid_request_names_its_field(where, saved):
    run = price(saved(changed(PUT, "model", spot=-1)), *where)
    assert (run.exit_code, run.stdout) == (2, "")
    assert run.stderr.startswith("Error: /model/spot: ")


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        ('{"model": 1,\n}', [], "line 2"),
        ('{"model": 1, "model": 2}', [], "duplicate"),
        ('{"market": {}, "trades": []}', [], "is for `stopwise portfolio`"),
        (PUT, ["--json", "--csv"], "choose one"),
        (PUT, ["-o", "out.txt"], ".json or .csv"),
        (PUT, ["-o", "trade.json"], "overwrite"),
        (PUT, ["-o", "absent/out.json"], "cannot be written"),
        (PUT, ["--spot-shifts", "lots"], "--spot-shifts: 'lots' is not a shift"),
        (PUT, ["--decimal", "comma"], "for CSV"),
        (PUT, ["--paths", "trade.json"], "type `paths`"),
        (PUT, ["--url", "127.0.0.1:1"], "needs http://"),
        (PUT, ["--url", "http://127.0.0.1:1", "--workers", "2"], "for local pricing"),
    ],
)
def test_a_mistake_is_refused_before_any_pricing(saved, monkeypatch, tmp_path, content, arguments, cause):
    monkeypatch.chdir(tmp_path)
    run = price(saved(content), *arguments)
    assert run.exit_code == 2
    assert cause in run.stderr


def test_rungs_count_towards_the_limit_on_rows(saved, monkeypatch):
    monkeypatch.setattr(price_local, "MAX_ROWS", 2)
    run = price(saved(PUT), "--spot-shifts", "0,1%,2%")
    assert (run.exit_code, run.stdout) == (2, "")
    assert "more than 2 rows" in run.stderr


def test_an_absent_server_is_a_fault(saved, monkeypatch):
    monkeypatch.setattr("stopwise_client.connection.FIRST_PAUSE", 0)
    run = price(saved(PUT), "--url", f"http://127.0.0.1:{free_port()}")
    assert (run.exit_code, run.stderr[:21]) == (1, "Error: No answer from")


def test_the_pool_gives_the_same_bits(monkeypatch):
    monkeypatch.setattr(price_local, "POOL_AFTER_SECONDS", 0)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # the pool sets variables for its workers
    book = [changed(PUT, "solver", seed=seed) for seed in range(3)]
    with price_local.local_pricer(2) as pricer:
        assert eventually(lambda: os.getpid() not in pricer.map([os.getpid] * 2, math.inf))
        assert pricer.price(book[0], None).price == stopwise.price(book[0]).price
        items = []
        pricer.price_book(book, price_local.BookOptions(), lambda ended, _: items.extend(ended))
    assert [item.result.price for item in items] == [stopwise.price(trade).price for trade in book]


def test_a_terminal_shows_the_interval_so_far_and_an_interrupt_cancels_the_job(server, saved):
    screen, terminal = pty.openpty()
    command = [STOPWISE, "price", saved(ENDLESS), "--url", server.url]
    with subprocess.Popen(command, stderr=terminal, env=environment() | {"TERM": "xterm", "COLUMNS": "120"}) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # the end of a terminal's output
            while b"aiming for" not in shown:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            while os.read(screen, 4096):
                pass
    os.close(screen)
    assert process.returncode == 130
    assert server.http.get("/v1/jobs?limit=1").json()["items"][0]["status"] == "cancelled"


@pytest.mark.parametrize(("name", "stop"), [("out.csv", signal.SIGKILL), ("out.json", signal.SIGTERM)])
def test_a_book_that_is_cut_short_keeps_the_rows_that_ended(where, saved, tmp_path, name, stop):
    out, book = tmp_path / name, [OPTION | {"outputs": []}, OPTION, changed(ENDLESS, "solver", max_seconds=20)]
    with subprocess.Popen([STOPWISE, "price", saved(book), "-o", out, *where], env=environment()) as process:
        eventually(lambda: out.exists() and out.read_text().count("succeeded") == 2)
        process.send_signal(signal.SIGTERM if "--url" in where else stop)  # or the server would price on
    rows = json.loads(out.read_text()) if name.endswith("json") else list(csv.DictReader(io.StringIO(out.read_text())))
    assert [float(row.get("result", row)["price"]) for row in rows] == [stopwise.price(each).price for each in book[:2]]


def test_a_later_row_may_widen_the_file_and_totals_follow(where, saved, tmp_path):
    book = saved(text(*[{"outputs": "", "quantity": 2}] * 40, {"quantity": -80, "desk": "Zürich"}), "book.csv")
    run = price(book, "-o", str(tmp_path / "out.csv"), *where)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert [bool(row["position.delta"]) for row in rows] == [False] * 40 + [True]
    assert run.stderr.splitlines()[1].split()[:3] == ["Total", "41", "0"]
    assert len(json.loads(price(book, "--json", *where).stdout)) == 41
