"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def input_file(help: str) -> Any:
    return Argument(exists=True, dir_okay=False, allow_dash=True, help=f"{help}; - is stdin.")


def other_file(help: str, **more: Any) -> Any:
    return Option(exists=True, dir_okay=False, help=help, **more)


def reading(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Reading tables")


Url = Annotated[str | None, Option(envvar="STOPWISE_URL", help="Use this server, with the key in STOPWISE_API_KEY.")]
Workers = Annotated[int | None, Option(min=1, help="Processes for local pricing. By default, one per core.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
AsCsv = Annotated[bool, Option("--csv", help="Print CSV instead of a table.")]
OutputFile = Annotated[
    Path | None, Option("--output", "-o", dir_okay=False, help="Write to this .json or .csv file instead.")
]

SpotShifts = Annotated[str | None, Option(help="A ladder of relative spot moves, such as -10%,0,10%.")]
VolatilityShifts = Annotated[str | None, Option(help="A ladder added to the volatility, such as -1%,0,1%.")]

DecimalFlag = Annotated[str | None, reading("The decimal mark of CSV, in and out.", "point|comma")]
DateOrderFlag = Annotated[str | None, reading("How to read 03/04/2027 in CSV.", "dmy|mdy|ymd")]
EncodingFlag = Annotated[str | None, reading("Of a CSV file, such as cp1252. By default, UTF-8.")]
SheetFlag = Annotated[str | None, reading("Of a workbook that holds several tables.")]
ColumnFlags = Annotated[list[str] | None, reading("What a heading means, as model.spot=Close.", "NAME=HEADING")]
UnitFlags = Annotated[list[str] | None, reading("As model.volatility=percent, or =fraction.", "NAME=UNIT")]


def formats(**asked: object) -> set[str]:
    return {name for name, wanted in asked.items() if wanted}


def file_options(*flags: Any) -> dict[str, Any]:
    """The fields of `BookOptions`, from the flags for them in this order: as many as the command takes."""
    names = "decimal", "date_order", "encoding", "sheet", "columns", "units", "spot_shifts", "volatility_shifts"
    return dict(zip(names, flags, strict=False))
