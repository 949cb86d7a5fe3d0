"""`stopwise chain` from the files to the exit code."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stopwise.books.chains import read_quotes
from stopwise.spec import invalid
from stopwise_service.cli.price_output import Output
from stopwise_service.cli.price_run import Exit, Order, book_options, pricer_for, read_input, reporting_errors


def run(order: Order, market: Path | None, changes: dict[str, Any]) -> Exit:
    """`changes` are fields of the request from the command line, null where not given. They replace a file's."""
    return reporting_errors(partial(_run, order, market, changes))


def _run(order: Order, market: Path | None, changes: dict[str, Any]) -> Exit:
    options = book_options(order)
    output = Output.chosen(order.formats, order.output, order.file, options.decimal or "point")
    request, unread = read_input(order), dict[int, str]()
    if isinstance(request, bytes):
        columns, unread = read_quotes(request, options)
        if market and order.output and order.output.exists() and order.output.samefile(market):
            raise invalid("", "--output names the --market file, which it would overwrite")
        request = read_input(replace(order, file=market)) if market else {"model": {"type": "black_scholes"}}
        if not isinstance(request, dict) or "options" in request:
            raise invalid("", "--market needs a JSON object with a chain's `model` and settings, and no `options`")
        request["options"] = columns
    elif market or not isinstance(request, dict):
        raise invalid("", "A JSON file must be one whole chain, with `model` and `options`, and takes no --market")
    with pricer_for(order) as pricer:
        result = pricer.price_chain(_changed(request, changes))
    # An unreadable cell went in as a missing one. The reader knows better what was wrong with it.
    output.write_chain(result.model_copy(update={"error": [unread.get(*each) for each in enumerate(result.error)]}))
    if any(result.error):
        return Exit.ROWS_FAILED
    return Exit.PRICED if all(result.converged) else Exit.NOT_CONVERGED


def _changed(given: Any, changes: Any) -> Any:
    if not isinstance(changes, dict):
        return changes
    if not isinstance(given, dict):
        return given  # the request's own check names the fault
    return given | {name: _changed(given.get(name, {}), each) for name, each in changes.items() if each is not None}
