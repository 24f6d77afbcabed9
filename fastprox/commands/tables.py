"""Delimited tables, through pandas. What is ambiguous is refused, with its line and a remedy."""

from __future__ import annotations

import csv
import functools
import io
import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastprox.commands.dataset import Dataset, ReadOptions
from fastprox.native import Array

# A comma comes last, since it may be the decimal mark among any of the others.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_LABEL_NAMES = ("label", "labels", "class", "target", "y")
_SAMPLE_LINES = 100
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*\d,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?\d{1,3}([,' \xa0\u202f]\d{3})+([.,]\d+)?")


@dataclass
class _Column:
    number: int
    name: str
    cells: Array
    #: The cells as numbers, NaN where one is not.
    values: Array
    #: The line of each cell.
    lines: Array

    @functools.cached_property
    def empty(self) -> Array:
        return pd.isna(self.cells)

    @functools.cached_property
    def numeric(self) -> bool:
        numbers = np.count_nonzero(np.isfinite(self.values))
        return bool(2 * numbers >= np.count_nonzero(~self.empty))

    @property
    def distinct(self) -> int:
        return len(pd.unique(self.cells))

    def __str__(self) -> str:
        return f"column {self.number}" + (f" ({self.name})" if self.name else "")


def read_table(all_lines: list[str], options: ReadOptions) -> Dataset:
    delimiter = options.delimiter or _find_delimiter(all_lines)
    trimmed = (line.rstrip().rstrip(delimiter + " ") for line in all_lines)
    lines = {n: line for n, line in enumerate(trimmed, 1) if line.strip(f'{delimiter}" \t')}
    if not lines:
        raise ValueError("there is no data in it")
    width = _common_width(lines, delimiter)
    first, *rest = (_cells(line, delimiter) for line in list(lines.values())[:_SAMPLE_LINES])
    header = options.header
    if header is None:
        header = _is_header(min(lines), first, rest, options.decimal)
    if header:
        del lines[min(lines)]
    if not lines:
        raise ValueError("it has a header, and no rows")
    columns = _parse(lines, delimiter, options.decimal, first if header else [""] * width)
    shape = "a header" if header else "no header"
    remarks = [f"a table with {_DELIMITERS.get(delimiter, repr(delimiter))} and {shape}"]
    dropped = {_named(columns, name, "--drop").number for name in options.drop}
    label = _named(columns, options.label, "--label") if options.label else None
    for column in columns:
        if header and not column.name and column is not label and _counts_rows(column):
            remarks.append(f"{column} left out, as it only numbers the rows")
            dropped.add(column.number)
        elif not column.name and column.empty.all():
            dropped.add(column.number)
    columns = [column for column in columns if column.number not in dropped or column is label]
    if len(columns) < 2:
        raise ValueError("it needs a label and a feature, and has one column. See --delimiter.")
    for column in columns:
        _check_cells(column)
    label = label or _find_label(columns, options.classes)
    features = [column for column in columns if column is not label]
    for column in features:
        if not column.numeric:
            raise _text_error(column, f"Leave it out with --drop {column.number}, or see --label.")
    labels = label.values if label.numeric else label.cells
    X = np.column_stack([column.values for column in features])
    return Dataset(X, labels, [*remarks, f"labels from {label}"])


def _find_delimiter(lines: list[str]) -> str:
    filled = (line.strip() for line in lines if line.strip())
    sample = [line for line, _ in zip(filled, range(_SAMPLE_LINES), strict=False)]
    return next(
        (d for d in _DELIMITERS if 2 * sum(d in line for line in sample) > len(sample)), ","
    )


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.strip().replace("\t", " ")
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"it is not a table: {error}") from None
    return [cell.strip() for cell in cells]


def _common_width(lines: dict[int, str], delimiter: str) -> int:
    """The number of cells in a row. Pandas would fill a short row, and could drop from a long."""

    def width(line: str) -> int:
        simple = delimiter != " " and '"' not in line
        return line.count(delimiter) + 1 if simple else len(_cells(line, delimiter))

    widths = {number: width(line) for number, line in lines.items()}
    counts = Counter(widths.values())
    usual = max(counts, key=lambda count: (counts[count], count))
    start = next(number for number, count in widths.items() if count == usual)
    for number, count in widths.items():
        if count != usual:
            advice = "A cell may be empty, or hold the delimiter or a line break."
            if number < start and count < usual:
                advice = f"If the table begins on line {start}, give --skip {start - 1}."
            raise ValueError(
                f"line {number} has {count} cell(s), where most rows have {usual}. {advice}"
            )
    return usual


def _is_number(cell: str, decimal: str) -> bool:
    try:
        return math.isfinite(float(cell.replace(decimal, ".")))
    except ValueError:
        return bool(_DECIMAL_COMMA.fullmatch(cell))


def _is_header(number: int, first: list[str], rest: list[list[str]], decimal: str) -> bool:
    """Whether the first row has words where the others have numbers."""
    if not rest:
        return not any(_is_number(cell, decimal) for cell in first)
    numeric = [
        2 * sum(_is_number(c, decimal) for c in cells) > len(rest)
        for cells in zip(*rest, strict=True)
    ]
    above = [cell for cell, is_numeric in zip(first, numeric, strict=True) if is_numeric]
    words = [cell for cell in above if not _is_number(cell, decimal)]
    if len(words) == len(above):
        return True
    counting = len(above) > 2 and any(
        above == [str(k + base) for k in range(len(above))] for base in (0, 1)
    )
    if not words and any(cell.lower() in _LABEL_NAMES[:-1] for cell in first):
        return True
    if words or counting:
        cause = f"has {words[0]!r} among numbers" if words else "counts the columns"
        raise ValueError(
            f"line {number} {cause}. If it is a header give --header, else --no-header."
        )
    return False


def _parse(lines: dict[int, str], delimiter: str, decimal: str, names: list[str]) -> list[_Column]:
    try:
        frame = pd.read_csv(
            io.StringIO("\n".join(lines.values())),
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            decimal=decimal,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except pd.errors.ParserError:
        frame = pd.DataFrame()
    if frame.shape != (len(lines), len(names)):
        number = next((n for n, line in lines.items() if line.count('"') % 2), min(lines))
        raise ValueError(f"line {number} opens a quote that it does not close: is this a table?")
    columns, numbers = [], np.array(list(lines))
    for number, (name, (_, series)) in enumerate(zip(names, frame.items(), strict=True), 1):
        cells = values = series.to_numpy()
        if cells.dtype.kind not in "fiub":
            text = series.astype(str).str.strip().str.normalize("NFC").where(series.notna())
            # Swapping the marks makes a point among decimal commas no number, as it is ambiguous.
            swapped = text.str.translate({ord("."): decimal, ord(decimal): "."})
            cells, values = text.to_numpy(object), pd.to_numeric(swapped, errors="coerce")
        columns.append(_Column(number, name, cells, np.asarray(values, float), numbers))
    return columns


def _named(columns: list[_Column], name: str, option: str) -> _Column:
    matches = [column for column in columns if column.name.casefold() == name.strip().casefold()]
    if len(matches) > 1:
        raise ValueError(f"{option} {name}: {len(matches)} columns have that name. Give a number.")
    if not matches and re.fullmatch(r"-?\d+", name) and 0 < abs(int(name)) <= len(columns):
        return columns[int(name) - (int(name) > 0)]
    if not matches:
        raise ValueError(
            f"{option} {name}: no column has that name, and their numbers are 1 to {len(columns)}"
        )
    return matches[0]


def _counts_rows(column: _Column) -> bool:
    return column.number == 1 and bool(np.all(np.diff(column.values) == 1))


def _text_error(column: _Column, advice: str) -> ValueError:
    row = np.isfinite(column.values).argmin()
    cell = str(column.cells[row])
    if _DECIMAL_COMMA.fullmatch(cell):
        advice = "If that is a decimal comma, give --decimal , and no thousands marks."
    elif _THOUSANDS.fullmatch(cell):
        advice = "Save the numbers with no thousands marks."
    place = f"line {column.lines[row]}, {column}"
    return ValueError(f"{place}: {cell[:40]!r} is text, not a finite number. {advice}".rstrip())


def _check_cells(column: _Column) -> None:
    """Refuse an empty cell, a stray word among numbers, and numbers with commas."""
    if column.empty.any():
        raise ValueError(
            f"line {column.lines[column.empty.argmax()]}, {column}: the cell is empty. Fill it, "
            f"remove the row, or give --drop {column.number}."
        )
    odd = ~np.isfinite(column.values)
    if odd.any() and (column.numeric or _DECIMAL_COMMA.fullmatch(str(column.cells[odd.argmax()]))):
        raise _text_error(column, "")


def _find_label(columns: list[_Column], classes: bool) -> _Column:
    """The column named as labels are; else the only text column; else the last, or the first."""
    named = [column for column in columns if column.name.casefold() in _LABEL_NAMES]
    # In a table of coordinates, "y" is a feature.
    coordinates = classes and any(column.name.casefold() == "x" for column in columns)
    for name in _LABEL_NAMES[: -1 if coordinates else None]:
        for column in named:
            if column.name.casefold() == name:
                return column
    first, last = columns[0], columns[-1]
    words = [column for column in columns if not column.numeric]
    if len(words) == 1:
        (text,) = words
        repeats = text.distinct <= max(2, len(text.cells) / 2)
        if repeats and (text is last or (text is first and last.distinct > 2)):
            return text
        advice = f"If it holds the labels give --label {text.number}, else --drop {text.number}."
        raise _text_error(text, advice)
    if words:
        numbers = ", ".join(str(column.number) for column in words[:8])
        advice = f"Columns {numbers} hold text: name one with --label, and --drop the others."
        raise _text_error(words[0], advice)
    two_first = classes and first.distinct == 2 != last.distinct
    return first if two_first else last
