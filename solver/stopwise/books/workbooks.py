"""A sheet of an `.xlsx` workbook as CSV, row for row, so that both are read by the same rules."""

import csv
import tempfile
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any
from zipfile import ZipFile

from stopwise.books.options import BookOptions
from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.frames import cell_text

MAX_TITLE_ROWS = 50
MAX_ROWS = 1 << 20  # as in Excel
MAX_UNPACKED_BYTES = 1 << 30
"""About 600,000 rows of 30 cells. A small file can unpack to any size."""
MAX_CELLS = 1 << 26
"""Empty ones included: a row is read up to its last cell."""
_ZIP, _BINARY_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_workbook(file: IO[bytes]) -> bool:
    file.seek(0)
    if (start := file.read(4)) == _BINARY_WORKBOOK:
        raise invalid("", "This is an .xls workbook, or one with a password; save it as a plain .xlsx")
    return start == _ZIP


def sheet_as_csv(file: IO[bytes], options: BookOptions, is_field: Callable[[str], object]) -> IO[str]:
    from openpyxl import load_workbook

    warnings.filterwarnings("ignore", module="openpyxl")  # they are about styles and the like, which it drops
    text = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115  # it closes with its last user
    try:
        if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise invalid("", f"The workbook unpacks to more than {MAX_UNPACKED_BYTES >> 20:,} MiB; save it as CSV")
        values, formulas = (load_workbook(file, read_only=True, data_only=each) for each in (True, False))
        for sheet in (*values.worksheets, *formulas.worksheets):
            sheet.reset_dimensions()  # some programs state too few
        name = _chosen(values.worksheets, options.sheet, is_field)
        csv.writer(text).writerows(_rows(values[name], formulas[name], options.decimal))
    except InvalidRequest:
        raise
    except Exception as error:  # a damaged file can fail anywhere in the archive, the XML or the library
        raise invalid("", f"This is not an .xlsx workbook that can be read ({str(error)[:100]})") from None
    return text


def _chosen(sheets: list[Any], name: str | None, is_field: Callable[[str], object]) -> str:
    """Taking the first of several would leave the others' trades out in silence."""

    def has_header(sheet: Any) -> bool:
        rows = islice(sheet.iter_rows(values_only=True), MAX_TITLE_ROWS + 1)
        return any(sum(isinstance(cell, str) and bool(is_field(cell.strip())) for cell in row) > 1 for row in rows)

    titles = [sheet.title for sheet in sheets]
    if name is not None and name not in titles:
        raise invalid("", f"The workbook has no sheet {name!r}, but only {', '.join(map(repr, titles))}")
    found = [name] if name else [sheet.title for sheet in sheets if has_header(sheet)] or titles[:1]
    if len(found) > 1:
        raise invalid("", f"The sheets {', '.join(map(repr, found))} each hold a table; name one as the option `sheet`")
    return found[0]


def _rows(values: Any, formulas: Any, decimal: str | None) -> Iterator[list[str]]:
    count = 0
    for number, (cells, sources) in enumerate(zip(values.iter_rows(), formulas.iter_rows(), strict=True), 1):
        if (count := count + len(cells)) > MAX_CELLS or number > MAX_ROWS:
            raise invalid("", f"The sheet is too large by row {number:,}; delete what lies beside and below the table")
        for cell, source in zip(cells, sources, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":  # it would pass for empty
                raise invalid("", f"Cell {source.coordinate} has a formula but no value; recalculate, and save again")
        yield ["" if cell.value is None else cell_text(cell.value, decimal) for cell in cells]
