"""The options of `stopwise price`. Every command and worker imports this file, so the work is imported on use."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

_BOOKS = "Books"
SpotShifts = Annotated[
    str | None, Option(help="A ladder of relative spot moves, such as -10%,0,10%.", rich_help_panel=_BOOKS)
]
VolatilityShifts = Annotated[
    str | None, Option(help="A ladder added to the volatility, such as -1%,0,1%.", rich_help_panel=_BOOKS)
]
Decimal = Annotated[
    str | None, Option(metavar="point|comma", help="The decimal mark of CSV, in and out.", rich_help_panel=_BOOKS)
]
DateOrder = Annotated[
    str | None, Option(metavar="dmy|mdy|ymd", help="How to read 03/04/2027 in CSV.", rich_help_panel=_BOOKS)
]
Encoding = Annotated[
    str | None, Option(help="Of a CSV file, such as cp1252. By default, UTF-8.", rich_help_panel=_BOOKS)
]
Sheet = Annotated[str | None, Option(help="Of a workbook that holds several books.", rich_help_panel=_BOOKS)]
Columns = Annotated[
    list[str] | None,
    Option(metavar="NAME=HEADING", help="What a heading means, as model.spot=Close.", rich_help_panel=_BOOKS),
]
Units = Annotated[
    list[str] | None,
    Option(metavar="NAME=UNIT", help="As model.volatility=percent, or =fraction.", rich_help_panel=_BOOKS),
]


def price(
    file: Annotated[
        Path,
        Argument(
            exists=True,
            dir_okay=False,
            allow_dash=True,
            help="A request (JSON) or a book (CSV, .xlsx, JSON); - is stdin.",
        ),
    ],
    url: Annotated[
        str | None, Option(envvar="STOPWISE_URL", help="Price on this server, with the key in STOPWISE_API_KEY.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes for local pricing. By default, one per core.")] = None,
    paths: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A .npy file that holds a request's model.values.")
    ] = None,
    model: Annotated[
        Path | None,
        Option(
            exists=True, dir_okay=False, help="For trades with no model: one, or a result of `chain` or `calibrate`."
        ),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV instead of a table.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Write to this .json or .csv file instead.")
    ] = None,
    spot_shifts: SpotShifts = None,
    volatility_shifts: VolatilityShifts = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    column: Columns = None,
    unit: Units = None,
) -> None:
    """Price a request or a book, here or on a server.

    Exit codes: 0 priced; 1 a fault of the server or the network; 2 invalid input; 3 some rows failed; 4 priced, but short of the tolerance.
    """  # noqa: E501  # the help keeps line breaks
    from stopwise_service.cli.price_run import Order, run

    options = {
        "spot_shifts": spot_shifts,
        "volatility_shifts": volatility_shifts,
        "decimal": decimal,
        "date_order": date_order,
        "encoding": encoding,
        "sheet": sheet,
        "columns": column,
        "units": unit,
    }
    formats = {name for name, wanted in [("json", json), ("csv", csv)] if wanted}
    raise typer.Exit(run(Order(file, url, workers, paths, formats, output, options), model))
