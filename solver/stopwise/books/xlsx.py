"""The filled cells of an `.xlsx` workbook, streamed from its XML (ECMA-376, transitional or strict).

openpyxl reads the formats and dates. Its own streaming reader cannot serve: it knows no strict workbook and no merged
cells, gives a formula or its value but not both, and pads each row out to its last formatted cell.
"""

import posixpath
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import IO, NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS, STRIP_RE, is_date_format
from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601
from openpyxl.utils.escape import unescape

from stopwise.spec import invalid
from stopwise.spec.frames import cell_text

MAX_DEPTH = 100
"""Of the XML, whose parser remembers each open element. A sheet needs about ten."""
_CHUNK_BYTES = 1 << 16
_TRUE = ("1", "true")

Merged = dict[tuple[int, int], tuple[int, int]]
"""From the row and place of a merged range's first cell to those of its last. Rows count from 1, and places from 0."""


class _Element(NamedTuple):
    name: str
    parent: str
    attributes: dict[str, str]
    text: str


class Workbook:
    def __init__(self, file: IO[bytes], decimal: str | None) -> None:
        self._archive, self._decimal = ZipFile(file), decimal
        main = dict(self._links("").values())["officeDocument"]
        links, settings = self._links(main), dict[str, str]()
        self.sheets: dict[str, str] = {}
        """The part of the archive that holds each, by its title."""
        for name, _, attributes, _ in self._elements(main, "sheet", "workbookPr", "calcPr"):
            if name != "sheet":
                settings |= attributes
                continue
            kind, part = links[next(value for key, value in attributes.items() if key.endswith(":id"))]
            if kind == "worksheet":
                self.sheets[attributes["name"]] = part
        self._epoch = MAC_EPOCH if settings.get("date1904") in _TRUE else WINDOWS_EPOCH
        self._uncalculated = settings.get("fullCalcOnLoad") in _TRUE
        usual = {kind: f"xl/{kind}.xml" for kind in ("sharedStrings", "styles")}  # some programs do not link to them
        parts = {kind: part for kind, part in usual.items() if part in self._archive.namelist()} | dict(links.values())
        self._strings = list(self._shared_strings(parts["sharedStrings"])) if "sharedStrings" in parts else []
        self._kinds = list(self._format_kinds(parts["styles"])) if "styles" in parts else []

    def rows(self, part: str, merged: Merged) -> Iterator[tuple[int, dict[int, str]]]:
        """Each row's number, and the text of its cells by their place. `merged` is filled by the end."""
        number, place, cells = 0, -1, dict[int, str]()
        pieces, formula = list[str](), False
        for name, parent, attributes, text in self._elements(part, "v", "t", "f", "c", "row", "mergeCell"):
            if name == "c":
                letters = attributes.get("r", "").rstrip("0123456789")
                place = column_index_from_string(letters) - 1 if letters else place + 1
                value, kind = "".join(pieces), attributes.get("t", "n")
                # Programs that cannot calculate save no value, or else 0 and a request to calculate on opening.
                if formula and kind == "n" and (not value or (self._uncalculated and not float(value))):
                    cell = attributes.get("r") or f"{get_column_letter(place + 1)}{number + 1}"
                    fix = "open the workbook in a spreadsheet, recalculate, and save again"
                    raise invalid("", f"Cell {cell} has a formula but no value, as it was never calculated; {fix}")
                if value:
                    cells[place] = self._text(value, kind, int(attributes.get("s", 0)))
                pieces, formula = [], False
            elif name == "row":
                yield (number := int(attributes.get("r", number + 1))), cells
                place, cells = -1, {}
            elif name == "mergeCell":
                left, top, right, bottom = (each or 1 for each in range_boundaries(attributes["ref"]))
                merged[top, left - 1] = bottom, right - 1
            elif name == "f":
                formula = True
            elif parent != "rPh":  # which holds a pronunciation
                pieces.append(text)

    def _text(self, value: str, kind: str, style: int) -> str:
        if kind != "n":
            if kind == "s":
                return self._strings[int(value)]
            if kind == "d":
                return cell_text(from_ISO8601(value), None)
            return str(value in _TRUE) if kind == "b" else unescape(value)
        shown = self._kinds[style] if style < len(self._kinds) else "number"
        if shown == "percentage":
            return cell_text(Decimal(repr(float(value))).scaleb(2), self._decimal) + "%"
        if shown == "date":
            try:
                return cell_text(from_excel(float(value), self._epoch), None)
            except (OverflowError, ValueError):
                return "#VALUE!"
        return cell_text(int(value) if value.isdecimal() else float(value), self._decimal)

    def _shared_strings(self, part: str) -> Iterator[str]:
        pieces = list[str]()
        for name, parent, _, text in self._elements(part, "si", "t"):
            if name == "si":
                yield unescape("".join(pieces))
                pieces.clear()
            elif parent != "rPh":
                pieces.append(text)

    def _format_kinds(self, part: str) -> Iterator[str]:
        """What each style shows a number as."""
        kinds = {number: _format_kind(code) for number, code in BUILTIN_FORMATS.items()}
        for _, parent, attributes, _ in self._elements(part, "numFmt", "xf"):
            if parent == "numFmts":
                kinds[int(attributes["numFmtId"])] = _format_kind(attributes.get("formatCode", ""))
            elif parent == "cellXfs":
                yield kinds.get(int(attributes.get("numFmtId", 0)), "number")

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the path of each part that this one refers to, by its id."""
        folder, name = posixpath.split(part)
        links = self._elements(posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship")
        return {
            link["Id"]: (posixpath.basename(link["Type"]), posixpath.join("/", folder, link["Target"])[1:])
            for _, _, link, _ in links
        }

    def _elements(self, part: str, *names: str) -> Iterator[_Element]:
        """The elements called `names`, in any namespace, as they close. No tree is built, so memory stays level."""
        opened: list[tuple[str, dict[str, str]]] = [("", {})]
        closed, texts = list[_Element](), list[str]()

        def start(name: str, attributes: dict[str, str]) -> None:
            opened.append((name.rpartition(":")[2], attributes))
            texts.clear()

        def end(_: str) -> None:
            name, attributes = opened.pop()
            if name in names:
                closed.append(_Element(name, opened[-1][0], attributes, "".join(texts)))

        parser = expat.ParserCreate()
        parser.buffer_text, parser.StartDoctypeDeclHandler = True, _refuse_entities
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, texts.append
        with self._archive.open(posixpath.normpath(part)) as file:
            while chunk := file.read(_CHUNK_BYTES):
                parser.Parse(chunk)
                if len(opened) > MAX_DEPTH:
                    raise ValueError("its XML is nested too deeply")
                yield from closed
                closed.clear()
        parser.Parse(b"", True)
        yield from closed


def _refuse_entities(*_: object) -> None:
    raise ValueError("its XML has a document type, whose entities could be of any size")


@lru_cache(maxsize=256)
def _format_kind(code: str) -> str:
    code = code[:255]  # Excel's own limit
    if is_date_format(code):
        return "date"
    return "percentage" if "%" in STRIP_RE.sub("", code).replace("\\%", "").replace("_%", "") else "number"
