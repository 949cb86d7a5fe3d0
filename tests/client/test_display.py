from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.spec import Interval
from stopwise.spec.display import Table, ends, figure
from tests.service.samples import PUT


def test_a_result_reads_well_in_a_terminal_and_a_notebook():
    result = stopwise.price(PUT | {"outputs": ["greeks", "exercise"]})
    result = result.model_copy(update={"warnings": ["<b>\x1b[31m"], "converged": False})
    low, high = ends(result.interval)
    assert repr(result) == f"<Result {figure(result.price, result.interval.half_width)} in [{low}, {high}] (estimate)>"
    for shown in (str(result), result._repr_html_()):
        for part in [f"[{low}, {high}] should hold the true", "NOT met", "gamma", "Exercise where", "\\x1b[31m"]:
            assert part in shown
    assert "<b>" not in result._repr_html_()


def test_digits_follow_the_error():
    cases = [(4.47781, 0.0034), (40123.456, 25), (-1e-9, 0.01), (4, 0)]
    assert [figure(*case) for case in cases] == ["4.4778", "40123", "0.000", "4.000000"]


def test_columns_line_up_under_wide_characters_and_short_rows():
    table = Table([["東京", "1.5", "x"], ["a", "a long remark"]], ["id", "price", "n"], numeric=range(1, 2))
    assert table.text().splitlines() == ["id    price  n", "東京    1.5  x", "a     a long remark"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(-1e18, 1e18), st.floats(0, 1e6))
def test_a_printed_interval_holds_the_computed_one(low, width):
    printed = ends(Interval(low=low, high=low + width, confidence=0.95, covers="price"))
    assert float(printed[0]) <= low <= low + width <= float(printed[1])
