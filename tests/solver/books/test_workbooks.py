"""Workbooks as programs really write them, and as they should not."""

import errno
import io
import re
import tempfile
import tracemalloc
from datetime import date
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from stopwise.books import BookOptions, read_csv
from stopwise.spec import InvalidRequest
from tests.solver.books.samples import table, text, workbook


def book(*changes, edit=lambda sheet: None):
    loaded, file = load_workbook(io.BytesIO(workbook(Book=table(*changes)))), io.BytesIO()
    del loaded["Sheet"]
    edit(loaded["Book"])
    loaded.save(file)
    return file.getvalue()


def rewritten(data, *changes):
    """Each change is a pattern and what takes its place, in every part."""
    file = io.BytesIO()
    with ZipFile(io.BytesIO(data)) as old, ZipFile(file, "w", ZIP_DEFLATED) as new:
        for name in old.namelist():
            xml = old.read(name).decode()
            for pattern, other in changes:
                xml = re.sub(pattern, other, xml)
            new.writestr(name, xml)
    return file.getvalue()


def read(data, **options):
    return list(read_csv(data, BookOptions(**options)))


def requests(data):
    return [row.request or row.errors for row in read(data)]


def test_a_strict_workbook_is_read_with_its_iso_dates():
    dated = {"valuation_date": date(2027, 1, 4)}
    data = rewritten(
        book(dated),
        ("schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006", r"purl.oclc.org/ooxml/\1"),
        ('t="n"><v>46391<', 't="d"><v>2027-01-04<'),
    )
    assert requests(data) == requests(book(dated)) == requests(text(dated).encode())


def test_a_mac_workbook_counts_days_from_1904():
    data = rewritten(book({"valuation_date": date(2027, 1, 4)}), (r"<workbookPr\b", '<workbookPr date1904="1"'))
    assert requests(data)[0].valuation_date == date(2031, 1, 5)


def test_a_merged_cell_reaches_every_row_that_it_spans():
    rows = [{"model.dividend_yield": 0.03}] * 3 + [{}]

    def merge(sheet):
        sheet.merge_cells("K2:L4")
        sheet.merge_cells("K1:L1")
        sheet.merge_cells("A5:A9")

    assert requests(book(*rows, edit=merge)) == requests(text(*rows).encode())


def test_a_formula_counts_only_if_it_was_calculated():
    def saved(value, calculated):
        flag = (' fullCalcOnLoad="1"', "" if calculated else r"\g<0>")
        return rewritten(book({"model.rate": "=X1"}), ("</f><v ?/>|</f><v></v>", f"</f><v>{value}</v>"), flag)

    with pytest.raises(InvalidRequest, match="Cell D2 has a formula but no value"):
        read(saved(0, calculated=False))
    assert [requests(saved(*each))[0].model.rate for each in [(0, True), (0.05, False)]] == [0, 0.05]


def test_a_percentage_is_read_as_it_is_shown():
    def show(sheet):
        for cell, code in {"D2": "0%", "D3": '0.00"%"', "G4": "0.0%"}.items():
            sheet[cell].number_format = code

    rate, literal, strike = requests(book({"model.rate": 0.07}, {}, {"contract.strike": 1.1}, edit=show))
    assert (rate.model.rate, literal.model.rate) == (0.07, 0.06)
    assert "'110%' is a percentage" in strike[0].detail


def test_text_is_read_without_its_escapes_and_pronunciations():
    runs = "<r><t>a_x000D_</t></r><r><t>b_x005F_x000D_</t></r><rPh><t>no</t></rPh>"
    assert read(rewritten(book({"desk": "DESK"}), ("<t>DESK</t>", runs)))[0].labels == {"desk": "a\rb_x000D_"}


def test_cells_that_are_only_formatted_cost_nothing():
    data = rewritten(book(*[{}] * 200), ('(<row r="(\\d+)".*?)</row>', r'\1<c r="XFD\2" s="0"/></row>'))
    tracemalloc.start()
    count, peak = len(read(data)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 8 << 20) == (200, True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("<sheetData>", "<sheetData>" + "<c/>" * 2_000_000), "unpacks to more than 4 MiB"),
        (
            (
                "</sheetData>",
                "".join(f'<row r="{row}"><c r="XFD{row}"><v>1</v></c></row>' for row in range(9, 999)) + r"\g<0>",
            ),
            "unpacks",
        ),
        (("<sheetData>", "<sheetData>" + "<a>" * 100_000), "nested too deeply"),
        (("<worksheet", '<!DOCTYPE a [<!ENTITY b "c">]><worksheet'), "document type"),
        (('<row r="2"', '<row r="9999999999"'), "a row 9999999999"),
        (('<sheet name="Book"([^>]*)>', r'\g<0><sheet name="Again"\1>'), "two of its sheets are one"),
    ],
    ids=range(6),
)
def test_a_small_workbook_cannot_ask_for_much(change, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(rewritten(book({}), change))


def test_one_long_text_cannot_be_repeated_without_end():
    data = book(*[{"note": "x" * 30_000}, *[{}] * 300], edit=lambda sheet: sheet.merge_cells("K2:K302"))
    with pytest.raises(InvalidRequest, match="100 times its own size"):
        read(data)


def test_a_full_disk_is_not_the_workbooks_fault(monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    data = book({})
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(OSError, match="No space"):
        read(data)


PLAIN = book({})


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.integers(4, len(PLAIN) - 1), st.integers(0, 255))
def test_a_damaged_workbook_is_read_whole_or_refused(place, byte):
    try:
        found = requests(PLAIN[:place] + bytes([byte]) + PLAIN[place + 1 :])
    except InvalidRequest:
        return
    assert found == requests(PLAIN)
