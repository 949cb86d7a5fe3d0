import csv
import io

import stopwise
from stopwise.spec import Solve
from stopwise_client import Client
from tests import references
from tests.solver.deals import black_scholes, european, vanilla

QUOTE = references.black_scholes("put", 100, 100, 0.3, 0.05, 1)
BOOK = f"""id,price,model.type,model.spot,model.rate,model.volatility,contract,solve.for,solve.price
implied,1,black_scholes,100,5%,,PUT,/model/volatility,{QUOTE}
plain,2,black_scholes,100,5%,30%,PUT,,
too low,3,black_scholes,50,5%,,PUT,/model/volatility,1
""".replace("contract", "contract.type,contract.right,contract.strike,contract.exercise.style,contract.exercise.expiry")
BOOK = BOOK.replace("PUT", "vanilla,put,100,european,1")


def priced(server, query=""):
    headers = {"Content-Type": "text/csv", "Accept": "text/csv", "Prefer": "wait=60"}
    return list(
        csv.DictReader(io.StringIO(server.http.post("/v1/batches" + query, content=BOOK, headers=headers).text))
    )


def test_the_sdk_gets_the_librarys_bits(server):
    parts = {"model": black_scholes(), "contract": vanilla(), "solve": Solve(for_="/contract/strike", price=9)}
    with Client(server.url) as client:
        assert client.price(parts).solution == stopwise.price(parts).solution


def test_a_price_out_of_reach_is_a_422(server):
    solve = {"for": "/model/volatility", "price": 200}
    asked = {"model": black_scholes(), "contract": vanilla(exercise=european()), "solve": solve}
    response = server.http.post("/v1/price", json=asked)
    assert (response.status_code, response.json()["errors"][0]["pointer"]) == (422, "/solve/price")


def test_a_book_solves_some_rows_and_keeps_its_own_price_column(server):
    implied, plain, too_low = priced(server)
    assert float(implied["solution.low"]) <= 0.3 <= float(implied["solution.high"])
    assert (plain["status"], plain["solution.value"], plain["book.price"]) == ("succeeded", "", "2")
    assert too_low["error"].startswith("Row 4, column solve.price: No value was found")


def test_a_ladder_solves_each_rung_but_cannot_shift_the_unknown(server):
    lower, higher = priced(server, "?spot_shifts=0,0.05")[:2]
    assert float(lower["solution.high"]) < float(higher["solution.low"])
    assert "cannot shift the volatility" in priced(server, "?volatility_shifts=0.01")[0]["error"]
