import csv
import io
import uuid

import pytest

import stopwise
from stopwise.spec.jobs import Batch
from stopwise_service.api.bodies import XLSX
from tests.servers import eventually
from tests.service.samples import ENDLESS, MAX_CALL, PUT, TURNS_NAN, WAIT, bits, changed, ended, metric, price, refusal
from tests.solver.books.samples import OPTION, table, text, workbook

BOOK = """\
id,desk,model.type,model.spot,model.volatility,model.rate,contract.type,contract.right,contract.strike,\
contract.exercise.style,contract.exercise.dates.end,contract.exercise.dates.count
=first,rates,black_scholes,36,0.2,0.06,vanilla,put,40,bermudan,1,4
second,fx,black_scholes,36,0.2|0.3,0.06,vanilla,put,40,bermudan,1,4
"""
CSV = {"Content-Type": "text/csv"}


def test_a_bad_row_fails_alone(server):
    book = [PUT | {"id": "good"}, changed(PUT, "model", spot=-1), TURNS_NAN]
    answer = server.http.post("/v1/batches", json=book, headers=WAIT)
    batch = Batch.model_validate(answer.json())
    assert (answer.status_code, batch.status, batch.counts.succeeded, batch.counts.failed) == (200, "succeeded", 1, 2)
    assert batch.rows_per_second > 0
    assert [item.id for item in batch.items] == ["good", "2", "3"]
    assert bits(answer.json()["items"][0]["result"]) == bits(price(server, PUT))
    assert [item.error.errors[0].detail[:6] for item in batch.items[1:]] == ["Row 2:", "Row 3:"]
    assert server.http.get(answer.headers["Location"]).json() == answer.json()


def test_csv_goes_in_and_comes_out(server):
    answer = server.http.post("/v1/batches", content=BOOK, headers=CSV | WAIT | {"Accept": "text/csv"})
    first, second = csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig")))
    assert (first["id"], first["desk"], float(first["price"])) == ("'=first", "rates", price(server, PUT)["price"])
    assert "Row 3, column model.volatility" in second["error"]
    assert server.http.get(answer.headers["Location"], params={"format": "csv"}).text == answer.text


def test_a_ladder_comes_from_the_query(server):
    items = server.http.post("/v1/batches?spot_shifts=-10%25,0,0.1", json=[PUT], headers=WAIT).json()["items"]
    assert [item["labels"]["spot_shift"] for item in items] == [-0.1, 0, 0.1]
    assert items[0]["result"]["price"] > items[1]["result"]["price"] > items[2]["result"]["price"]


def test_items_keep_their_order_across_pages(server):
    location = server.http.post("/v1/batches", json=[{}] * 250).headers["Location"]
    assert [item["id"] for item in ended(server, location)["items"]] == [str(row) for row in range(1, 251)]
    assert [item["id"] for item in server.http.get(f"{location}?offset=99&limit=2").json()["items"]] == ["100", "101"]
    assert server.http.get(f"{location}?limit=0").json()["items"] == []


def test_a_long_batch_lets_single_jobs_by_and_can_be_cancelled(server):
    answer = server.http.post("/v1/batches", json=[ENDLESS] * 20)
    location = answer.headers["Location"]
    assert answer.status_code == 202
    eventually(lambda: server.http.get(location).json()["counts"]["running"] == 3)
    assert price(server, PUT)["converged"]
    batch = server.http.get(location).json()
    assert (batch["status"], batch["counts"]["running"], batch["items"][0]["status"]) == ("running", 3, "running")

    batch = server.http.post(f"{location}/cancel").json()
    assert (batch["status"], batch["counts"]["cancelled"]) == ("cancelled", 20)
    eventually(lambda: metric(server, "stopwise_jobs_running") == 0)
    assert server.http.delete(location).status_code == 204
    refusal(server.http.get(location), 404)


def test_one_idempotency_key_makes_one_batch(server):
    key = {"Idempotency-Key": uuid.uuid4().hex}
    first, again = (server.http.post("/v1/batches", json=[PUT], headers=key | WAIT).json() for _ in range(2))
    assert first == again
    refusal(server.http.post("/v1/batches?spot_shifts=0.1", json=[PUT], headers=key), 422)


def test_a_fault_of_the_whole_book_is_refused(server):
    assert "empty" in refusal(server.http.post("/v1/batches", content="", headers=CSV), 422)["detail"]
    assert "spot_shifts" in refusal(server.http.post("/v1/batches?spot_shifts=up", json=[PUT]), 422)["detail"]


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("text/csv;q=0, application/json", "application/json"),
        ("text/csv;q=0", "application/json"),
        ("application/json;q=0.5, text/csv; charset=utf-8; q=0.8", "text/csv"),
        ("application/json, text/csv", "application/json"),
        ("TEXT/CSV, application/json", "text/csv"),
        ("*/*, text/csv", "text/csv"),
        ("application/json;q=0, */*", "text/csv"),
        ("*/*", "application/json"),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", "application/json"),
    ],
)
def test_accept_chooses_the_format_by_its_weights(server, accept, expected):
    answer = server.http.post("/v1/batches", json=[{}], headers={"Accept": accept})
    assert answer.headers["Content-Type"].startswith(expected)


def test_a_row_whose_figures_overflow_fails_alone(server):
    huge = PUT | {"contract": {"type": "script", "payoff": "1e300", "exercise": {"style": "european", "expiry": 9}}}
    book = [changed(changed(huge, "model", rate=-4), "solver", method="regression", max_seconds=0.5), PUT]
    answer = server.http.post("/v1/batches?format=csv", json=book, headers=WAIT)
    first, second = csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig")))
    assert "floating point" in first["error"]
    assert float(second["price"]) == price(server, PUT)["price"]


def test_rows_priced_in_chunks_have_the_bits_that_they_have_alone(server):
    book = [changed(PUT, "model", spot=30 + row / 4) for row in range(40)]
    book[20], book[30] = MAX_CALL, TURNS_NAN
    items = server.http.post("/v1/batches", json=book, headers=WAIT).json()["items"]
    assert [row for row, item in enumerate(items) if item["status"] != "succeeded"] == [30]
    for row in (0, 19, 20, 21, 39):
        assert bits(items[row]["result"]) == bits(price(server, book[row]))


def test_plain_options_priced_together_match_the_library_in_every_form(server):
    rows = [{"id": row % 1100, "quantity": row - 600, "model.spot": 30 + row / 100} for row in range(1101)]
    rows[700]["solver.max_seconds"] = 1e5
    data = text(*rows).encode()
    expected = stopwise.price_book(data)
    answer = server.http.post("/v1/batches", content=data, headers=CSV | WAIT)
    items, location = answer.json()["items"], answer.headers["Location"]
    assert "STOPWISE_MAX_SECONDS" in items[700]["error"]["detail"]
    for row in (0, 1, 500, 699, 701, 1100):
        assert bits(items[row]["result"]) == bits(expected.items[row].result.model_dump(mode="json"))
    (total,) = answer.json()["totals"]
    assert total["value"] == pytest.approx(expected.totals[0].value - 100 * expected.items[700].result.price)
    assert server.http.get(f"{location}?offset=499&limit=502").json()["items"] == items[499:1001]
    assert server.http.get(f"{location}?limit=5").json()["totals"] == []
    lines = list(csv.DictReader(io.StringIO(server.http.get(f"{location}?format=csv").text)))
    assert (lines[0]["quantity"], float(lines[0]["position.value"])) == ("-600", -600 * items[0]["result"]["price"])


def test_a_workbook_or_a_charset_may_be_sent(server):
    bodies = [
        (workbook(Book=table({"id": "Zürich"})), XLSX),
        (text({"id": "Zürich"}).encode("cp1252"), 'text/csv; charset="windows-1252"'),
    ]
    for content, media_type in bodies:
        (item,) = server.http.post("/v1/batches", content=content, headers=WAIT | {"Content-Type": media_type}).json()[
            "items"
        ]
        assert (item["id"], item["status"]) == ("Zürich", "succeeded")
    refusal(server.http.post("/v1/batches", content=BOOK, headers={"Content-Type": "text/csv; charset=klingon"}), 415)


def test_rows_do_not_wait_for_a_long_neighbour(server):
    book = [OPTION] * 60 + [ENDLESS] + [OPTION] * 60
    location = server.http.post("/v1/batches", json=book).headers["Location"]
    eventually(lambda: server.http.get(f"{location}?limit=0").json()["counts"]["succeeded"] == 120)
    assert server.http.delete(location).status_code == 204
