"""The SDK against a real server."""

import asyncio
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stopwise
from stopwise_client import (
    AsyncClient,
    Bermudan,
    BlackScholes,
    Cancelled,
    Client,
    EvenSchedule,
    NotFound,
    Paths,
    Rejected,
    Request,
    Solver,
    Vanilla,
    WaitTimeout,
)
from tests.service.samples import ENDLESS, PUT, changed, simulated
from tests.solver.books.samples import COLUMNS


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as shared:
        yield shared


@pytest.fixture(scope="module")
def expected():
    return stopwise.price(PUT).interval


def test_a_dict_a_request_and_typed_parts_give_the_librarys_bits(client, expected):
    parts = {
        "model": BlackScholes(spot=36, volatility=0.2, rate=0.06),
        "contract": Vanilla(right="put", strike=40, exercise=Bermudan(dates=EvenSchedule(end=1, count=4))),
        "solver": Solver(seed=0),
    }
    results = [client.price(PUT), client.price(Request(**parts)), client.price(**parts)]
    results.append(client.price(PUT | {"solver": {"seed": 1}}, solver={}))
    assert [result.interval for result in results] == [expected] * 4


def test_numpy_values_and_dates_are_accepted(client):
    days = np.array(["2027-07-15", "2028-01-15"], "datetime64[D]")
    request = changed(PUT, "contract", strike=np.int64(40), exercise={"style": "bermudan", "dates": days})
    request = changed(request, "model", spot=np.array([36], np.float32))
    for today in (date(2027, 1, 15), datetime(2027, 1, 15)):
        assert [181 / 365, 1] in client.price(request, valuation_date=today).year_fractions.values()


def test_own_paths_are_uploaded_as_a_file(server):
    request = PUT | {"model": Paths(times=np.linspace(0, 1, 5), values=simulated(2000), rate=0.06)}
    sent = []
    with Client(server.url, event_hooks={"request": [sent.append]}) as client:
        assert client.price(request).interval == stopwise.price(request).interval
    assert sent[0].headers["Content-Type"].startswith("multipart/form-data")


def test_an_invalid_request_is_the_librarys_error_too(client):
    with pytest.raises(stopwise.InvalidRequest, match="/model/volatility") as caught:
        client.price(changed(PUT, "model", volatility=float("nan")))
    assert isinstance(caught.value, Rejected)
    assert [error.pointer for error in caught.value.errors] == ["/model/volatility"]


def test_a_wait_that_runs_out_keeps_the_job_which_can_be_watched_cancelled_and_deleted(client):
    with pytest.raises(WaitTimeout) as caught:
        client.price(ENDLESS, timeout=0.05)
    job = client.job(caught.value.id)
    assert not job.status().finished
    seen = []

    def cancel_on_an_interval(progress):
        if progress.interval:
            seen.append(progress.interval)
            job.cancel()

    with pytest.raises(Cancelled):
        job.result(on_progress=cancel_on_an_interval)
    assert 25 < seen[0].low < seen[0].high < 27
    assert job.id in [each.id for each in client.jobs().items]
    job.delete()
    with pytest.raises(NotFound):
        job.status()


def test_the_callers_own_key_finds_the_same_job(client, expected):
    first, second = (client.submit(PUT, idempotency_key="sdk-test") for _ in range(2))
    assert (first.id, first.result().interval) == (second.id, expected)


def test_a_book_with_a_ladder_and_a_bad_row(client, expected):
    counts = []
    book = {"good": Request(**PUT), "<bad>": changed(PUT, "model", spot=-1)}
    batch = client.price_book(book, spot_shifts=np.array([0, 0.1]), on_progress=counts.append)
    assert [(item.id, item.labels.get("spot_shift")) for item in batch.items] == [
        ("good", 0),
        ("good", 0.1),
        ("<bad>", None),
    ]
    assert batch.items[0].result.interval == expected
    assert (counts[-1].succeeded, counts[-1].failed) == (2, 1)
    assert "failed: Row 2" in str(batch)
    assert "&lt;bad&gt;" in batch._repr_html_()


def test_a_book_from_a_file_and_back_as_csv(client):
    handle = client.submit_book("examples/book.csv", date_order="dmy")
    price = handle.result().items[0].result.price
    assert f'"put-36";"succeeded";"{price!r}"'.replace(".", ",") in handle.csv("comma")


def test_bounds(client):
    fields = {"vc_dimension": 10, "lookahead": 2, "beta": 40, "paths": 10**6}
    assert client.bounds(**fields) == stopwise.bounds(stopwise.spec.BoundsRequest(**fields))


def test_the_asynchronous_client_does_the_same(server, expected):
    async def work():
        async with AsyncClient(server.url) as client:
            endless = await client.submit(ENDLESS)
            with pytest.raises(WaitTimeout):
                await endless.result(timeout=0)
            await endless.cancel()
            return await asyncio.gather(client.price(PUT), client.price_book([PUT]))

    result, batch = asyncio.run(work())
    assert result.interval == batch.items[0].result.interval == expected


def test_importing_it_loads_no_solver_or_server():
    code = "import sys, stopwise_client; print({'numpy', 'scipy', 'fastapi', 'stopwise_service'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("library", [pd, pl])
def test_a_book_may_be_a_frame_and_its_results_become_one(server, library):
    frame = library.DataFrame([COLUMNS | {"quantity": -3, "model.spot": spot} for spot in (36.125, 40.0)])
    with Client(server.url) as client:
        batch = client.price_book(frame)
    expected = stopwise.price_book(frame)
    assert batch.to_polars().drop("seconds").equals(expected.to_polars().drop("seconds"))
    assert batch.totals == expected.totals != []


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_the_exposure_is_the_librarys(client, method):
    asked = {"outputs": ["exposure"], "exposure": {"dates": [0.3, 0.6]}, "solver": {"method": method}}
    assert client.price(PUT, **asked).exposure == stopwise.price(PUT | asked).exposure
