"""A sheet of an `.xlsx` workbook as CSV, row for row, so that both are read by the same rules."""

import csv
import errno
import io
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import IO, TYPE_CHECKING
from zipfile import ZipFile

from stopwise.spec import InvalidRequest, invalid
from stopwise.spec.reading import FileOptions

if TYPE_CHECKING:
    from stopwise.books.xlsx import Merged, Workbook

MAX_TITLE_ROWS = 50
"""A table's header is sought below at most so many rows of titles."""
MAX_ROWS = 1 << 20  # as in Excel
MAX_UNPACKED_BYTES = 1 << 30
"""About 600,000 rows of 30 cells."""
MAX_EXPANSION = 100
"""Of a workbook's XML or its text, over the file's size. A book of identical rows unpacks to about 14 times its own."""
ALWAYS_ALLOWED_BYTES = 1 << 22
"""A small workbook may unpack to this size, whatever its ratio of compression."""
_ZIP, _BINARY_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_Rows = Iterable[tuple[int, dict[int, str]]]


def is_workbook(file: IO[bytes]) -> bool:
    file.seek(0)
    if (start := file.read(4)) == _BINARY_WORKBOOK:
        raise invalid("", "This is an .xls workbook, or one with a password; save it as a plain .xlsx")
    return start == _ZIP


def sheet_as_csv(file: IO[bytes], options: FileOptions, is_field: Callable[[str], object]) -> IO[str]:
    from stopwise.books.xlsx import Workbook  # openpyxl is slow to import

    room = min(max(MAX_EXPANSION * file.seek(0, io.SEEK_END), ALWAYS_ALLOWED_BYTES), MAX_UNPACKED_BYTES)
    try:
        if sum(part.file_size for part in ZipFile(file).infolist()) > room:
            raise _too_large(room)
        book, used = Workbook(file, options.decimal), set[int]()
        merged: Merged = {}
        text = _written(book.rows(_chosen(book, options.sheet, is_field), merged), room, used)
        return _written(_unmerged(text, merged, sorted(used)), room, used) if merged else text
    except InvalidRequest:
        raise
    except Exception as error:  # a damaged file can fail anywhere in the archive or the XML
        # A bad offset in the archive gives EINVAL. Other numbers are faults of the machine, such as a full disk.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise invalid("", f"This is not an .xlsx workbook that can be read ({str(error)[:100]})") from None


def _too_large(room: int) -> InvalidRequest:
    limit = f"the limit is {MAX_EXPANSION} times its own size, up to {MAX_UNPACKED_BYTES >> 30} GiB"
    fix = "delete long texts and what lies beside the table, or save it as CSV"
    return invalid("", f"The workbook unpacks to more than {room >> 20:,} MiB, and {limit}; {fix}")


def _chosen(book: "Workbook", name: str | None, is_field: Callable[[str], object]) -> str:
    """Taking the first of several would leave the others' trades out in silence."""

    def has_header(part: str) -> bool:
        rows = takewhile(lambda row: row[0] <= MAX_TITLE_ROWS + 1, book.rows(part, {}))
        try:
            return any(sum(bool(is_field(cell.strip())) for cell in cells.values()) > 1 for _, cells in rows)
        except InvalidRequest:  # a formula with no value matters only in the sheet that is read
            return False

    sheets = book.sheets
    if len(set(sheets.values())) < len(sheets):
        raise ValueError("two of its sheets are one")
    if name is not None and name not in sheets:
        raise invalid("", f"The workbook has no sheet {name!r}, but only {', '.join(map(repr, sheets))}")
    found = [name] if name else [title for title, part in sheets.items() if has_header(part)] or [*sheets][:1]
    if len(found) > 1:
        raise invalid("", f"The sheets {', '.join(map(repr, found))} each hold a table; name one as the option `sheet`")
    return sheets[found[0]]


def _written(rows: _Rows, room: int, used: set[int]) -> IO[str]:
    """Adds to `used` the place of each filled cell."""
    text = tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="")  # noqa: SIM115  # it is returned
    writer, last, size = csv.writer(text), 0, 0
    for number, cells in (row for row in rows if row[1]):
        if not last < number <= MAX_ROWS:
            raise ValueError(f"it has a row {number} after row {last}")
        if (size := size + max(cells) + sum(map(len, cells.values()))) > room:
            raise _too_large(room)
        text.write("\n" * (number - last - 1))
        writer.writerow([cells.get(place, "") for place in range(max(cells) + 1)])
        used.update(cells)
        last = number
    text.flush()
    return text


def _unmerged(text: IO[str], merged: "Merged", used: list[int]) -> Iterator[tuple[int, dict[int, str]]]:
    """A merged cell's value goes to each row and column that it spans, unless that holds nothing of its own."""
    spread: dict[int, tuple[int, str]] = {}
    text.seek(0)
    for number, row in enumerate(csv.reader(text), 1):
        if not row:
            continue
        cells = {place: cell for place, cell in enumerate(row) if cell}
        spread = {place: (bottom, cell) for place, (bottom, cell) in spread.items() if bottom >= number}
        for left, cell in cells.items():
            if (number, left) in merged and left not in spread:
                bottom, right = merged[number, left]
                spread |= dict.fromkeys(used[bisect_left(used, left) : bisect_right(used, right)], (bottom, cell))
        yield number, cells | {place: cell for place, (_, cell) in spread.items()}
