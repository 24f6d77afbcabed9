"""A table that prints in a terminal or a notebook and exports. Its text stays text everywhere."""

from __future__ import annotations

import csv
import html
import io
import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any

from fastprox.comparison.storage import PathLike, write_text

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a line break they would be its options
)


def one_line(text: str) -> str:
    """`text` with no line breaks, and no control characters for a terminal to obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$#~&])", r"\\\1", text)


def _spreadsheet(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


@dataclass(repr=False)
class Table:
    """`header` and `rows` are for reading. `records` hold the numbers, for CSV and pandas.

    Each `to_` method gives the text, and writes it to `path` if there is one.
    """

    header: list[str]
    rows: list[list[str]]
    records: list[dict[str, Any]]
    caption: str = ""
    notes: list[str] = field(default_factory=list)

    def _cells(self) -> list[list[str]]:
        return [[one_line(cell) for cell in row] for row in (self.header, *self.rows)]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = [one_line(self.caption), ""] if self.caption else []
        for row in cells:
            gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
            padded = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
            lines.append("  ".join([row[0] + gaps[0], *padded]).rstrip())
        return "\n".join(lines + [""] * bool(self.notes) + list(map(one_line, self.notes)))

    def _repr_html_(self) -> str:
        def tagged(tag: str, *texts: str) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', *row)}</tr>" for row in self.rows)
        return (  # the classes keep a notebook from reading dollars as mathematics
            f'<div class="tex2jax_ignore mathjax_ignore">{tagged("p", self.caption)}<table>'
            f"<thead><tr>{tagged('th', *self.header)}</tr></thead><tbody>{body}</tbody></table>"
            f"{tagged('p', *self.notes)}</div>"
        )

    def to_pandas(self) -> Any:
        """The records as a data frame."""
        try:
            import pandas
        except ImportError:
            raise ImportError('to_pandas needs pandas: pip install ".[files]"') from None
        return pandas.DataFrame(self.records)

    def to_csv(self, path: PathLike | None = None) -> str:
        """The records, at full precision."""
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(map(_spreadsheet, self.records[0] if self.records else ()))
        writer.writerows(map(_spreadsheet, record.values()) for record in self.records)
        return _deliver(text.getvalue(), path)

    def to_markdown(self, path: PathLike | None = None) -> str:
        lines = [f"| {' | '.join(map(_markdown, row))} |" for row in self._cells()]
        lines.insert(1, "|:--|" + "--:|" * (len(self.header) - 1))
        caption, *notes = (_markdown(one_line(text)) for text in (self.caption, *self.notes))
        return _deliver("\n\n".join([caption, "\n".join(lines), *notes]).lstrip() + "\n", path)

    def to_latex(self, path: PathLike | None = None) -> str:
        """A `tabular` that needs no package. The caption and notes are comments above it."""
        head, *body = (
            " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in self._cells()
        )
        lines = [f"% {one_line(text).translate(_LATEX)}" for text in (self.caption, *self.notes)]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}", r"\hline", head]
        lines += [r"\hline", *body, r"\hline", r"\end{tabular}"]
        return _deliver("\n".join(lines) + "\n", path)


def _deliver(text: str, path: PathLike | None) -> str:
    if path is not None:
        write_text(path, text)
    return text
