"""A request and its result, or a book, as one HTML file that needs nothing else, for a validator to keep."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from stopwise.spec import CalibrationResult, ChainResult, Result, invalid
from stopwise.spec.book_totals import BookSums
from stopwise.spec.display import Table, book_table, result_html, totals_tables
from stopwise.spec.jobs import BatchItem, BookTotal
from stopwise.spec.portfolio_results import PortfolioResult

RESULTS: dict[str, type[BaseModel]] = {
    "price": Result,
    "chain": ChainResult,
    "calibration": CalibrationResult,
    "portfolio": PortfolioResult,
}
MARKS = {
    "contract": "price",
    "options": "chain",
    "swaptions": "calibration",
    "surface": "calibration",
    "market": "portfolio",
}
"""Fields that only one kind of request has."""
BookPage = Sequence[tuple[BatchItem, Mapping[str, Any] | None]]
"""Some rows of a book, each with its request as it was priced. One that could not be read has none."""
_CLOSING = "</body></html>\n"
_STYLE = """
body { max-width: 70em; margin: 2em auto; padding: 0 1em; color: #17212b; font: 14px/1.45 system-ui, sans-serif }
h2 { margin-top: 1.6em; border-bottom: 1px solid #dde3e9 } summary { margin: .5em 0; cursor: pointer }
table { margin: .8em 0; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 2px 14px 2px 0; vertical-align: top } th { color: #5a6775; font-weight: 500 }
pre { white-space: pre-wrap; overflow-wrap: anywhere }
"""


def kind_of(request: Any) -> str:
    for field, kind in MARKS.items():
        if isinstance(request, Mapping) and field in request:
            return kind
    raise invalid("", f"A report is of a book, or of one request in JSON with one of the fields {', '.join(MARKS)}")


def report_html(request: Mapping[str, Any], result: BaseModel) -> str:
    """The report has no date of its own, so one result always gives the same file."""
    return _opening(kind_of(request)) + _sections(request, result, "h2") + _CLOSING


def book_report(pages: Callable[[], Iterable[BookPage]]) -> Iterator[str]:
    """In pieces: the prices, the totals, then each priced row's own report. It holds only one page at a time."""
    totals = BookSums()
    yield _opening("book") + "<h2>Prices</h2>\n"
    for page in pages():
        items = [item for item, _ in page]
        for item in items:
            totals.add(item.model_dump())
        yield book_table(items).html()
    for table in totals_tables([BookTotal(**each) for each in totals.documents()]):
        yield f"<h2>Totals</h2>\n{table.html()}\n"
    yield "<h2>Each priced row</h2>\n"
    for page in pages():
        for item, request in page:
            if item.result and request:
                own = _fields(item.model_dump(include={"labels", "quantity"}, exclude_none=True))
                sections = _sections(request, item.result, "h3")
                yield f"<details><summary>{escape(item.id)}</summary>{own}{sections}</details>\n"
    yield _CLOSING


def _sections(request: Mapping[str, Any], result: BaseModel, heading: str) -> str:
    document = result.model_dump(mode="json", exclude_none=True)
    sections = {
        "Result": _result(result),
        "Error budget": _fields(document.get("error_budget"), "What each source adds to the interval's half-width."),
        "Method": _fields(document.get("solver"), "The settings that ran.") + _methods(document),
        "Theory": _fields(document.get("theory")),
        "Inputs": _fields(request) + _fields(document.get("year_fractions"), "The years that their times came to."),
        "Version": _fields(document.get("provenance") or {"versions": {"stopwise": document.get("version")}}),
        "As JSON": _folded("The request", request) + _folded("The result", result),
    }
    return "".join(f"<{heading}>{name}</{heading}>\n{content}\n" for name, content in sections.items() if content)


def _opening(kind: str) -> str:
    title = f"Stopwise report: {kind}"
    policy = "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    head = f'<meta charset="utf-8">{policy}<title>{title}</title><style>{_STYLE}</style>'
    return f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body><h1>{title}</h1>\n'


def _result(result: Any) -> str:
    if isinstance(result, Result):
        return result_html(result)
    if isinstance(result, PortfolioResult):
        tables, model = result.tables(rows=None), ""
    else:
        tables = {"": result.table()} | (result.fit_tables() if isinstance(result, ChainResult) else {})
        model = _fields(result.model and result.model.model_dump(mode="json", exclude_none=True), "The fitted model.")
    warnings = "".join(f"<p>Warning: {escape(warning)}</p>" for warning in result.warnings)
    return warnings + "".join(f"<h3>{escape(name)}</h3>{table.html()}" for name, table in tables.items()) + model


def _methods(document: Mapping[str, Any]) -> str:
    """Of a result with many prices."""
    trades = (trade.get("method") for trade in document.get("trades", ()))
    used = list(filter(None, document.get("method", trades)))
    return _fields({method: used.count(method) for method in sorted(set(used))}, "How many each method priced.")


def _fields(part: Any, note: str = "") -> str:
    rows = list(_flat(part or {}, ""))
    return (f"<p>{note}</p>" * bool(note) + Table(rows).html()) if rows else ""


def _flat(value: Any, name: str) -> Iterator[tuple[str, str]]:
    """By dotted name. A list of plain values stays on one line."""
    if isinstance(value, Mapping):
        entries = list(value.items())
    elif isinstance(value, list) and any(isinstance(each, Mapping | list) for each in value):
        entries = list(enumerate(value))
    else:
        yield name, value if isinstance(value, str) else to_json(value).decode().replace(",", ", ")
        return
    for key, inner in entries:
        yield from _flat(inner, f"{name}.{key}" if name else str(key))


def _folded(title: str, document: Any) -> str:
    return f"<details><summary>{title}</summary><pre>{escape(to_json(document).decode())}</pre></details>"
