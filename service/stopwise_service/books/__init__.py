"""Books of trades: CSV and JSON in, CSV out."""

from stopwise_service.books.csv_reader import read_csv
from stopwise_service.books.csv_writer import write_csv
from stopwise_service.books.json_reader import read_json
from stopwise_service.books.options import BookOptions
from stopwise_service.books.rows import Row, locate

__all__ = ["BookOptions", "Row", "locate", "read_csv", "read_json", "write_csv"]
