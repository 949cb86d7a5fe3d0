"""`stopwise report` on a book."""

from pathlib import Path
from typing import Any

from stopwise.books import read_csv, read_json
from stopwise.spec.jobs import BatchItem
from stopwise_service.cli.orders import ExitCode, Order, book_options, pricer_for
from stopwise_service.cli.price_output import complain
from stopwise_service.report import book_report


def report_book(order: Order, book: Any, output: Path) -> ExitCode:
    """Items do not carry their requests, so the book is read again for them, in the same order."""
    options, items = book_options(order), list[BatchItem]()
    with pricer_for(order) as pricer:
        pricer.price_book(book, options, lambda ended, _: items.extend(ended))
    rows = (read_csv if isinstance(book, bytes) else read_json)(book, options)
    requests = (row.request.model_dump(mode="json", exclude_unset=True) if row.request else None for row in rows)
    page = list(zip(items, requests, strict=True))
    with output.open("w", encoding="utf-8") as file:
        file.writelines(book_report(lambda: [page]))
    if failed := sum(not item.result for item in items):
        complain(f"{failed:,} of {len(items):,} rows failed; the report says why")
    return ExitCode.ROWS_FAILED if failed else ExitCode.PRICED
