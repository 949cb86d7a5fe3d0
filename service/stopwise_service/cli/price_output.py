"""What `stopwise price` shows: results on standard output or in a file, and all else on standard error."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic_core import to_json

from stopwise.books import write_csv
from stopwise.books.chains import write_chain
from stopwise.books.csv_writer import MARK, table_csv
from stopwise.spec import CalibrationResult, ChainResult, PortfolioResult, Progress, Result, invalid
from stopwise.spec.display import figure, printable
from stopwise.spec.jobs import BatchItem
from stopwise.spec.spelling import DecimalMark

if TYPE_CHECKING:
    import rich.progress


def complain(message: str) -> None:
    print(printable(message), file=sys.stderr)


@dataclass(frozen=True)
class Output:
    format: str
    """`table`, `json` or `csv`."""
    file: Path | None
    decimal: DecimalMark

    @classmethod
    def chosen(cls, formats: set[str], file: Path | None, sources: Iterable[Path | None], decimal: DecimalMark) -> Self:
        """Refuses before the pricing what would fail after it."""
        if file:
            formats = formats | ({file.suffix.lower()[1:]} & {"json", "csv"})
            if not formats:
                raise invalid("", "--output needs a name that ends in .json or .csv, or else --json or --csv")
            for source in sources if file.exists() else ():
                if source and source.exists() and file.samefile(source):
                    raise invalid("", f"--output names the input file {source}, which it would overwrite")
            if not os.access(file if file.exists() else file.parent, os.W_OK):
                raise invalid("", f"--output: {file} cannot be written; check its folder")
        if len(formats) > 1:
            raise invalid("", "Both JSON and CSV are asked for; choose one")
        return cls(next(iter(formats), "table"), file, decimal)

    def write_result(self, result: Result, name: str) -> None:
        items = [BatchItem(id=name, status="succeeded", result=result)]
        self._write(result, result.__str__, partial(write_csv, items))
        if self.format != "table":
            for warning in result.warnings:
                complain(f"Warning: {warning}")

    def write_chain(self, result: ChainResult) -> None:
        self._write(result, result.__str__, partial(write_chain, result))
        for warning in result.warnings:
            complain(f"Warning: {warning}")
        complain(f"Priced {result.error.count(None):,} of {len(result.error):,} options")

    def write_calibration(self, result: CalibrationResult) -> None:
        self._write(result, result.__str__, lambda _: "")
        for warning in result.warnings:
            complain(f"Warning: {warning}")

    def write_portfolio(self, result: PortfolioResult, table: str) -> None:
        def csv(decimal: DecimalMark) -> str:
            text = "".join(table_csv(table, result.model_dump(), decimal))
            return text if text.isascii() else MARK + text

        self._write(result, result.__str__, csv)
        for warning in result.warnings:
            complain(f"Warning: {warning}")

    def _write(self, document: object, table: Callable[[], str], csv: Callable[[DecimalMark], str]) -> None:
        if self.format == "table":
            data = f"{table()}\n".encode(sys.stdout.encoding, "backslashreplace")
        elif self.format == "json":
            data = to_json(document, indent=2) + b"\n"
        else:
            data = csv(self.decimal).encode()
        if self.file:
            self.file.write_bytes(data)
        else:
            sys.stdout.buffer.write(data)
            sys.stdout.flush()


class Bar:
    def __init__(self, display: "rich.progress.Progress") -> None:
        self._display = display
        self._task = display.add_task("starting", total=None, note="")

    def show_interval(self, progress: Progress) -> None:
        self._display.update(self._task, description=progress.stage)
        if progress.interval and progress.price is not None and progress.tolerance:
            width, goal = progress.interval.half_width, progress.tolerance
            note = f"{figure(progress.price, width)} ± {figure(width, width)}, aiming for ± {figure(goal, goal)}"
            self._display.update(self._task, total=1, completed=0.99 * goal / max(width, goal), note=note)

    def show_trades(self, progress: Progress) -> None:
        if progress.done is None or not progress.total:
            return self.show_interval(progress)
        self.show_rows(progress.done, progress.total)
        self._display.update(self._task, description=progress.stage, note=f"{progress.done:,} of {progress.total:,}")

    def show_rows(self, done: int, total: int) -> None:
        self._display.update(
            self._task, description="pricing", total=total, completed=done, note=f"{done:,} of {total:,} rows"
        )


@contextmanager
def progress_bar() -> Iterator[Bar | None]:
    """A bar on a terminal, which clears when the work ends; in a pipe or a log, none."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(bar_width=24), "{task.fields[note]}", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        yield Bar(display)
