"""How figures look: one style for each method, and text that stays text."""

from __future__ import annotations

import functools
import itertools
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager, ticker
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text

from fastprox.comparison.storage import PathLike, atomic
from fastprox.comparison.table import one_line

# Okabe and Ito's palette, with Tol's wine in place of a yellow that is too pale for lines.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#882255")
_MARKERS = "osD^vPX<>"
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)))
_SLOT_COUNT = len(COLOURS) * len(_DASHES)
# Names that mean one method share a slot. Slots up to 7 have solid lines.
_NAMES = (
    ("PG", "GD"),
    ("APG", "APG (3)"),
    ("APG strongly convex", "APG (4)"),
    ("CG", "CG 1/Q_ii"),
    ("CG 1/L",),
    ("APG restart",),
    ("CoordinateNewton", "solve", "fastprox"),
    ("SG",),
    ("SAGA",),
    ("SVRG",),
    ("Adam",),
    ("ACG",),
    (),
    (),
    (),
    ("CG 1/max Q_ii",),
)
_SLOTS = {name: slot for slot, names in enumerate(_NAMES) for name in names}
# Matplotlib's own font has Greek, Cyrillic, Arabic and Hebrew. These fill in, where installed.
_WIDE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
)
_MOST_SPAN_WITH_MINOR_TICKS = 300  # beyond it they crowd the axis, and take most of the drawing
_PAPER = {
    "font.size": 9,
    "axes.titlesize": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E4E4E4",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "fastprox",
}


def paper_style() -> AbstractContextManager[None]:
    """Within this block, new figures get the library's look."""
    return mpl.rc_context(_PAPER)  # type: ignore[arg-type]


def method_styles(labels: Iterable[str] | Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Keywords for `ax.plot` by label. Labels may be mapped to their methods' short names.

    A name has the same style in every figure, unless another label there already has that style.
    """
    names = labels if isinstance(labels, Mapping) else {label: label for label in labels}
    known = {label: _SLOTS.get(label, _SLOTS.get(names[label])) for label in names}
    slots: dict[str, int] = {}
    for label, slot in known.items():
        if slot is not None and slot not in slots.values():
            slots[label] = slot
    for label in (label for label in names if label not in slots):
        first = len(COLOURS) + zlib.crc32(label.encode()) % (_SLOT_COUNT - len(COLOURS))
        taken = set(slots.values())
        colours = {slot % len(COLOURS) for slot in taken}
        crowded = len(colours) == len(COLOURS)
        free = (slot for slot in itertools.count(first) if slot not in taken)
        slots[label] = next(slot for slot in free if crowded or slot % len(COLOURS) not in colours)
    return {
        label: {
            "color": COLOURS[slots[label] % len(COLOURS)],
            "linestyle": _DASHES[slots[label] // len(COLOURS) % len(_DASHES)],
            "marker": _MARKERS[slots[label] % len(_MARKERS)],
            "markevery": (0.02 * (slots[label] % 7), 0.16),
        }
        for label in names
    }


@functools.cache
def _wide_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _WIDE_FONTS if name in installed]


def as_text(artist: Text, text: str) -> None:
    """Make `artist` show a user's words as they are, never as mathematics."""
    artist.set(text=one_line(text), parse_math=False, usetex=False)
    if not text.isascii():
        artist.set_fontfamily([*artist.get_fontfamily(), *_wide_fonts()])


def add_legend(owner: Any, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> Legend:
    """A legend on an Axes or a Figure that shows any label, even one with a leading underscore."""
    legend = owner.legend(handles, ["label"] * len(handles), **options)
    for artist, label in zip(legend.get_texts(), labels, strict=True):
        as_text(artist, label)
    return legend


def new_figure(width: float = 5.2, height: float = 3.4) -> Figure:
    """A figure that pyplot does not know of, for files. The sizes are in inches."""
    with paper_style():
        return Figure(figsize=(width, height))


class _PlainPowers(ticker.LogFormatterSciNotation):
    """Matplotlib's labels for a log axis, as plain text: laying out mathematics is slow."""

    _RAISED = str.maketrans("-0123456789", "\u207b⁰¹²³⁴⁵⁶⁷⁸⁹")

    def __call__(self, x: float, pos: int | None = None) -> str:
        label = super().__call__(x, pos)
        if found := re.fullmatch(r"\$\\mathdefault\{(.*)\^\{(-?\d+)\}\}\$", label):
            return found[1].replace(r"\times", "\u00d7") + found[2].translate(self._RAISED)
        return label


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure atomically, in the format that the suffix names."""
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        low, high = sorted(axis.get_view_interval())
        if axis.get_scale() == "log" and high > _MOST_SPAN_WITH_MINOR_TICKS * low:
            axis.set_minor_locator(ticker.NullLocator())
        for ticks in (axis.major, axis.minor):
            if type(ticks.formatter) is ticker.LogFormatterSciNotation:
                ticks.formatter = _PlainPowers()
                ticks.formatter.set_axis(axis)
    with paper_style(), atomic(path) as draft:
        figure.savefig(draft, format=Path(path).suffix[1:] or "png")
