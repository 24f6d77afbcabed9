"""Reading a data file: from its bytes to lines, and on to the reader of its format."""

from __future__ import annotations

import bz2
import codecs
import dataclasses
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastprox import checks
from fastprox.commands.dataset import Dataset, ReadOptions

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_LIBSVM_LINE = re.compile(r"[^\s:#]*\s+(qid:\d+\s+)?\d+:[^\s:,;]+(\s+\d+:|\s*#|\s*$)")
_NIST_DATA = re.compile(r"\s*Data\s+\(lines\s+(\d+) to")
_SAMPLE_LINES = 100
# Reading holds the text, its lines and the parser's copy at once.
_COPIES_IN_MEMORY = 3


def read_dataset(path: Path, options: ReadOptions) -> Dataset:
    """Read LIBSVM text or a table. An error names the file, the cause and the line."""
    try:
        lines = _read_lines(path, options.encoding)
        options = _with_nist_layout(lines, options)
        lines[: options.skip] = [""] * min(options.skip, len(lines))  # so that numbers stay right
        filled = (line for line in lines if line.strip() and not line.lstrip().startswith("#"))
        sample = [line for line, _ in zip(filled, range(_SAMPLE_LINES), strict=False)]
        if not sample:
            raise ValueError("there is no data in it")
        libsvm = options.format == "libsvm" or (
            options.format is None
            and 4 * sum(map(bool, map(_LIBSVM_LINE.match, sample))) > len(sample)
        )
        dataset = _reader(libsvm)(lines, options)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if options.skip:
        dataset.remarks.append(f"the first {options.skip} line(s) skipped")
    return dataset


def _reader(libsvm: bool) -> Callable[[list[str], ReadOptions], Dataset]:
    """Each reader's library is slow to import, so only the one in use is."""
    try:
        if libsvm:
            from fastprox.commands.libsvm import read_libsvm

            return read_libsvm
        from fastprox.commands.tables import read_table

        return read_table
    except ImportError:
        raise ImportError('reading data needs the extra "files": pip install ".[files]"') from None


def _read_lines(path: Path, encoding: str) -> list[str]:
    checks.fits_in_memory(_COPIES_IN_MEMORY * path.stat().st_size, "the file")
    try:
        name = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=name) as file:
            text = file.read()
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is no known text encoding") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not {encoding} text. Name the file's encoding, as in --encoding "
            "utf-16 or --encoding cp1252, or save it as UTF-8 CSV."
        ) from None
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"it is not a whole {path.suffix} file: {error}") from None
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise ValueError(f"line {line} holds a NUL character. If it is UTF-16, give --encoding.")
    return text.split("\n")


def _with_nist_layout(lines: list[str], options: ReadOptions) -> ReadOptions:
    """A file of NIST's Statistical Reference Datasets says where its data begin. y comes first."""
    if lines[0].strip() == "NIST/ITL StRD" and not options.skip:
        for found in filter(None, map(_NIST_DATA.match, lines[:_SAMPLE_LINES])):
            return dataclasses.replace(options, skip=int(found[1]) - 1, label=options.label or "1")
    return options
