"""Run sheets in .csv and .xlsx files."""

from __future__ import annotations

import csv
import io
import zipfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from lasserre.common import safe_label

from .text import AMBIGUOUS_COMMA, AMBIGUOUS_POINT, DECIMAL_COMMA, as_float, matches, plain

if TYPE_CHECKING:
    import pandas as pd

Cells = Sequence[Sequence[object]]
DELIMITERS = ",;\t|"
HEADER_ROWS = 50  # Titles and notes may take this many rows above the header.


def read_file(path: str | PathLike[str], names: Sequence[str]) -> pd.DataFrame:
    """The table under the first row that names the most factors."""
    import pandas as pd

    readings: dict[str, Cells]
    if _is_workbook(path, (".csv", ".tsv", ".txt")):
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError(f"{path} is empty, or not a workbook. Save it again as .xlsx.")
        pages = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
        readings = {f"page {n}": page.to_numpy().tolist() for n, page in enumerate(pages.values())}
    else:
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(
                f"{path} is not in UTF-8. Save it as 'CSV UTF-8' or .xlsx, or pass "
                "pandas.read_csv(path, encoding=...)."
            ) from None
        readings = {
            delimiter: list(csv.reader(io.StringIO(text), delimiter=delimiter))
            for delimiter in DELIMITERS
        }
    headers = [
        (key, number)
        for key, rows in readings.items()
        for number, row in enumerate(rows[:HEADER_ROWS])
        if any(map(plain, row))
    ]
    if not headers:
        raise ValueError(f"{path} is empty")

    def named(place: tuple[str, int]) -> int:
        return sum(bool(matches(name, readings[place[0]][place[1]])) for name in names)

    key, number = max(headers, key=named)
    header, *rows = readings[key][number:]
    for line, row in enumerate(rows, number + 2):
        if any(map(plain, row[len(header) :])):
            raise ValueError(
                f"line {line} of {path} has {len(row)} cells, and its header {len(header)}. "
                "Quote any text or number that holds the separator."
            )
    table = pd.DataFrame([row[: len(header)] for row in rows], dtype=object)
    table = table.reindex(columns=range(len(header))).set_axis(list(header), axis=1)
    if key in DELIMITERS and _has_decimal_commas(rows):
        for line, row in enumerate(rows, number + 2):
            for cell in filter(AMBIGUOUS_POINT.fullmatch, map(str, row)):
                raise ValueError(
                    f"line {line} of {path} has {cell!r}, whose point may mark thousands, since "
                    "other numbers there have decimal commas. Write it without the point."
                )
        table = table.map(_with_decimal_point)
    return table


def _has_decimal_commas(rows: Cells) -> bool:
    """Whether a cell such as 0,5 shows what the comma of 1,234 means."""
    texts = (str(cell) for row in rows for cell in row)
    return any(DECIMAL_COMMA.search(text) and as_float(text) is not None for text in texts)


def _with_decimal_point(cell: object) -> object:
    is_ambiguous = isinstance(cell, str) and AMBIGUOUS_COMMA.fullmatch(cell.strip())
    return str(cell).replace(",", ".") if is_ambiguous else cell


def write_file(sheet: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write a table with its index. No name or label can be taken for a formula."""
    import pandas as pd

    sheet = sheet.reset_index(allow_duplicates=True)
    if not _is_workbook(path, (".csv",)):
        # A .csv file has no types, so a quote in front is what keeps such a label text.
        quoted = sheet.astype(object).map(safe_label).rename(columns=safe_label)
        quoted.to_csv(path, index=False, encoding="utf-8-sig")
        return
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        sheet.to_excel(writer, sheet_name="runs", index=False, freeze_panes=(1, 0))
        for row in writer.sheets["runs"].iter_rows():
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"
                    cell.quotePrefix = safe_label(cell.value) != cell.value


def _is_workbook(path: str | PathLike[str], text_suffixes: Sequence[str]) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix != ".xlsx" and suffix not in text_suffixes:
        raise ValueError(f"a sheet's file name must end in .xlsx or .csv, but it is {str(path)!r}")
    return suffix == ".xlsx"
