"""`stopwise chain` from the files to the exit code."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stopwise.books.chains import with_file
from stopwise.spec import invalid
from stopwise_service.cli.orders import ExitCode, Order, book_options, pricer_for, read_input, reporting_errors
from stopwise_service.cli.price_output import Output, complain


def run(order: Order, market: Path | None, changes: dict[str, Any], stated: dict[str, Any]) -> ExitCode:
    """`changes` are fields of the request from the command line, null where not given. They replace a file's.

    `stated` is what the flags say of every row, which no row may contradict.
    """
    return reporting_errors(partial(_run, order, market, changes, stated))


def _run(order: Order, market: Path | None, changes: dict[str, Any], stated: dict[str, Any]) -> ExitCode:
    options = book_options(order)
    output = Output.chosen(order.formats, order.output, [order.file, market], options.decimal or "point")
    request = _request(order, market, changes, options.model_dump(exclude_defaults=True) | stated)
    if request.get("imply") and output.format == "csv":
        complain("Warning: CSV holds the rows alone. For the forwards and the model, ask for JSON.")
    with pricer_for(order) as pricer:
        result = pricer.price_chain(request)
    output.write_chain(result)
    if result.forwards:  # real files have quotes with no volatility of their own, which a fit does without
        if result.model:
            complain(f"Quotes that the model does not meet: {len(result.unmet or ()):,}")
        return ExitCode.PRICED
    if any(result.error):
        return ExitCode.ROWS_FAILED
    return ExitCode.PRICED if all(result.converged) else ExitCode.NOT_CONVERGED


def _request(order: Order, market: Path | None, changes: dict[str, Any], reading: dict[str, Any]) -> dict[str, Any]:
    content = read_input(order)
    if isinstance(content, bytes):
        request = read_input(replace(order, file=market)) if market else {"model": {"type": "black_scholes"}}
        if not isinstance(request, dict) or "options" in request:
            raise invalid("", "--market needs a JSON object with a chain's `model` and settings, and no `options`")
        return with_file(_changed(request, changes | {"reading": reading}), content)
    if market or not isinstance(content, dict) or not isinstance(columns := content.get("options"), dict):
        raise invalid("", "A JSON file must be one whole chain, with `model` and `options`, and takes no --market")
    # A JSON chain's options are a table only if the flags say how to read them, or might contradict a column.
    absent = {name for name in ("spot", "valuation_date") if name not in columns}
    return _changed(content, changes | {"reading": reading if reading.keys() - absent - {"decimal"} else None})


def _changed(given: Any, changes: Any) -> Any:
    if not isinstance(changes, dict):
        return changes
    if not isinstance(given, dict):
        return given  # the request's own check names the fault
    return given | {name: _changed(given.get(name, {}), each) for name, each in changes.items() if each is not None}
