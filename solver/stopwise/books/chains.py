"""An option chain as a file: quotes in, and results out."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from stopwise.books.csv_writer import MARK, csv_text
from stopwise.books.tables import File, find_table
from stopwise.spec import ChainRequest, ChainResult, invalid, parse
from stopwise.spec.quotes.headings import is_known
from stopwise.spec.quotes.sheet import Sheet, check_size
from stopwise.spec.quotes.table import with_sheet
from stopwise.spec.reading import IN_THE_API, ChainReading, pairs, saying
from stopwise.spec.spelling import DecimalMark


def chain_request(request: ChainRequest | Mapping[str, Any]) -> ChainRequest:
    """For the library, where `options` may also be a file's path or its bytes. A server must never come this way."""
    if isinstance(request, Mapping) and isinstance(file := request.get("options"), str | os.PathLike | bytes):
        rest = {name: value for name, value in request.items() if name != "options"}
        request = with_file(rest, file if isinstance(file, bytes) else Path(file).read_bytes())
    return parse(ChainRequest, request)


def with_file(request: Any, data: File) -> dict[str, Any]:
    """A chain's request with a CSV file or a workbook as its `options`, read as its `reading` says."""
    if not isinstance(request, Mapping) or "options" in request:
        raise invalid("", "Beside a file of options, the request is an object with a `model`, and no `options`")
    return with_sheet(request, partial(_sheet, data))


def _sheet(data: File, reading: ChainReading) -> Sheet:
    named = {heading.casefold() for heading in pairs(reading.columns).values() if heading}
    fix = f"say what the file's own headings mean, as with {saying('column', 'strike', 'HEADING')} {IN_THE_API}"
    wanted = f"a chain needs a row such as right,strike,expiry; or {fix}"
    table = find_table(data, reading, lambda heading: is_known(heading) or heading.casefold() in named, wanted)
    places = [place for place, heading in enumerate(table.headings) if heading]
    rows, faults = list[tuple[int, list[str]]](), {}
    for number, cells in table.rows():
        check_size(len(rows) + 1, len(places))
        rows.append((number, own := [cells[place] if place < len(cells) else "" for place in places]))
        if sum(map(bool, cells)) > sum(map(bool, own)):
            faults[number] = (
                f"Row {number} has a cell with no column name; a value that holds the delimiter needs quotes"
            )
    while len(places) > 2 and rows and _is_a_note(rows[-1][1]):
        rows.pop()
    check_size(len(rows), len(places))
    numbers, lines = zip(*rows, strict=True)
    columns = [
        (table.headings[place], list(cells)) for place, cells in zip(places, zip(*lines, strict=True), strict=True)
    ]
    return Sheet(columns, numbers, table.usual_decimal, table.above, faults)


def _is_a_note(cells: list[str]) -> bool:
    """Whether a row below the table is a note, such as "Downloaded on Monday"."""
    return not any(cells[1:]) and cells[0].count(" ") > 1


def write_chain(result: ChainResult, decimal: DecimalMark) -> str:
    columns = result.columns()
    text = csv_text([list(columns), *zip(*columns.values(), strict=True)], decimal)
    return text if text.isascii() else MARK + text
