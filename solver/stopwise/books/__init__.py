"""Books of trades: CSV, workbooks and JSON in, CSV out."""

from stopwise.books.csv_reader import read_csv
from stopwise.books.csv_writer import write_csv
from stopwise.books.json_reader import read_json
from stopwise.books.options import BookOptions
from stopwise.books.rows import Row, locate

__all__ = ["BookOptions", "Row", "locate", "read_csv", "read_json", "write_csv"]
