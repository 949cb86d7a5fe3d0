"""An option's terms from its symbol."""

import re
from typing import NamedTuple

from stopwise.spec.quotes.headings import RIGHTS
from stopwise.spec.spelling import date_readings

_STRIKE = r"(?P<strike>\d{1,9}(\.\d{1,6})?)"
_DAY = r"(?P<day>\d{6}|\d{8}|\d\d?[A-Z]{3}\d\d|\d\d/\d\d/\d\d(\d\d)?)"
_FORMS = [
    # The OCC's, ZZZ270319C00090000, and brokers' shorter .ZZZ270319C90.
    re.compile(rf"(O:|US\.|[-.])?(?P<root>[A-Z][A-Z0-9.]{{0,5}}) *(?P<day>\d{{6}})(?P<right>[CP]){_STRIKE}"),
    # BTC-15JAN27-54000-P, and ZZZ 03/19/2027 90.00 C.
    re.compile(rf"(?P<root>[A-Z][-_A-Z]{{0,11}}?)[- ]{_DAY}[- ]{_STRIKE}[- ](?P<right>[CP])"),
]
_BY_MONTH_LETTER = re.compile(
    rf".{{0,30}}\((?P<root>[A-Z]{{1,6}})(?P<year>\d\d)(?P<day>\d\d)(?P<month>[A-X]){_STRIKE}(-\w+)?\)"
)
"""As in 27 Mar 90.00 (ZZZ2719C90), where A to L are the months of calls, and M to X those of puts."""
_OCC_STRIKE_DIGITS = 8


class Symbol(NamedTuple):
    underlying: str
    right: str
    strike: float
    expiry: str


def read_symbol(text: object) -> Symbol | None:
    if not isinstance(text, str):
        return None
    if match := _BY_MONTH_LETTER.fullmatch(text):
        is_put, month = divmod(ord(match["month"]) - ord("A"), 12)
        text = f"{match['root']} {match['year']}{month + 1:02}{match['day']} {match['strike']} {'CP'[is_put]}"
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if not match:
        return None
    day = date_readings(f"20{match['day']}" if re.fullmatch(r"\d{6}", match["day"]) else match["day"]).get("mdy")
    in_thousandths = match.re is _FORMS[0] and len(match["strike"]) == _OCC_STRIKE_DIGITS
    strike = float(match["strike"]) / (1000 if in_thousandths else 1)
    return Symbol(match["root"], RIGHTS[match["right"].lower()], strike, day.isoformat()) if day else None
