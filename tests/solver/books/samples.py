"""A plain option, and books of it as people hold them."""

import csv
import io

from openpyxl import Workbook

OPTION = {
    "model": {"type": "black_scholes", "spot": 36, "volatility": 0.2, "rate": 0.06},
    "contract": {"type": "vanilla", "right": "put", "strike": 40, "exercise": {"style": "american", "expiry": 1}},
    "outputs": ["greeks"],
}
COLUMNS = {
    "model.type": "black_scholes",
    "model.spot": 36,
    "model.volatility": 0.2,
    "model.rate": 0.06,
    "contract.type": "vanilla",
    "contract.right": "P",
    "contract.strike": 40,
    "contract.exercise.style": "american",
    "contract.exercise.expiry": 1,
    "outputs": "greeks",
}
DIVIDENDS = [{"time": 0.5, "amount": 1}]


def table(*changes):
    rows = [COLUMNS | each for each in changes]
    names = list(dict.fromkeys(name for row in rows for name in row))
    return [names, *([row.get(name) for name in names] for row in rows)]


def text(*changes):
    file = io.StringIO()
    csv.writer(file).writerows(table(*changes))
    return file.getvalue()


def workbook(**sheets):
    book, file = Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()
