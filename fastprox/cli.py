"""The command line's arguments. The work is in `fastprox.commands`, imported when it is needed."""

from __future__ import annotations

import argparse
import dataclasses
import io
import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fastprox import __version__

METHOD_NAMES = (
    *("pg", "apg", "apg-strong", "apg-restart", "cg", "cg-global"),
    *("acg", "saga", "svrg", "solve"),
)
_USUAL_METHODS = ("pg", "apg", "apg-restart", "cg", "solve")


def _number(kind: Callable[[str], float], *, zero: bool = False) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not (0 < value < math.inf or (zero and value == 0)):
            raise argparse.ArgumentTypeError(f"must be {'0 or ' * zero}positive, got {text}")
        return value

    number.__name__ = "whole number" if kind is int else "number"  # for argparse's message
    return number


def _words(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in text.split(","))


def _methods(text: str) -> tuple[str, ...]:
    names = METHOD_NAMES if text == "all" else _words(text.lower())
    if unknown := [name for name in names if name not in METHOD_NAMES]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(METHOD_NAMES)}")
    return names


def _delimiter(text: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(delimiter) != 1:
        raise argparse.ArgumentTypeError(f"must be one character, tab or space; got {text!r}")
    return delimiter


def _add_compare(parser: argparse.ArgumentParser) -> None:
    positive = _number(float)
    parser.add_argument("file", type=Path, help="LIBSVM text or a table; may be .gz, .bz2 or .xz")
    parser.add_argument(
        "--problem", dest="kind", required=True, choices=("svm", "lasso", "logistic")
    )
    add = parser.add_argument_group("reading").add_argument
    add("--label", metavar="COLUMN", help="the labels' column: a name, or a number from 1 or -1")
    add("--drop", type=_words, default=(), metavar="COLUMNS", help="columns to leave out: 1,id")
    add("--positive", type=_words, default=(), metavar="LABELS", help="the positive classes: A,B")
    add("--skip", type=_number(int, zero=True), default=0, metavar="N", help="lines above the data")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--delimiter", type=_delimiter, metavar="CHARACTER", help="or tab, or space")
    add("--decimal", choices=(".", ","), default=".", metavar="MARK", help=". (default) or ,")
    add("--encoding", default="utf-8", help="default: utf-8")
    add("--format", choices=("table", "libsvm"), help="default: by the contents")
    group = parser.add_argument_group("problem")
    add = group.add_mutually_exclusive_group().add_argument
    add("--lam", type=positive, help="the penalty's weight, beside the mean loss")
    add("--C", "-C", type=positive, help="lam = 1 / (C rows); default for svm and logistic: 1")
    add("--lam-ratio", type=positive, metavar="R", help="for L1: lam over the least that gives "
        "w = 0 (default: 0.01)")  # fmt: skip
    add = group.add_argument
    add("--scale", choices=("standard", "range", "maxabs", "none"),
        help="default: standard, or maxabs for sparse data")  # fmt: skip
    add("--penalty", choices=("l2", "l1"), help="for logistic (default: l2)")
    add(
        "--kernel", choices=("rbf", "linear", "poly"), help="default: rbf to 5000 rows, then linear"
    )
    add("--gamma", type=positive, help="the kernel's scale (default: 1 / features)")
    add("--intercept", action="store_true", help="fit an unpenalised intercept")
    add = parser.add_argument_group("race").add_argument
    known = ", ".join(METHOD_NAMES)
    add("--methods", type=_methods, default=_USUAL_METHODS, metavar="NAMES",
        help=f"all, or from {known} (default: {','.join(_USUAL_METHODS)})")  # fmt: skip
    add("--tol", type=_number(float, zero=True), help="the accuracy to reach (default: 1e-6)")
    add("--metric", choices=("distance", "objective", "residual"), help="what tol applies to")
    add("--seeds", type=_number(int), default=5, metavar="N", help="runs a method (default: 5)")
    add("--max-time", type=positive, default=2.0, metavar="SECONDS", help="a run (default: 2)")
    add("--max-epochs", type=positive, metavar="N", help="for each run")
    add = parser.add_argument_group("results").add_argument
    add("--out", type=Path, metavar="DIR", help="default: a new folder named after the file")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--pdf", action="store_true", help="also typeset a report")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fastprox", description="Race first-order methods, fairly.")
    parser.add_argument("--version", action="version", version=f"fastprox {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    _add_compare(command("compare", "race methods on a data file"))
    add = command("plot", "redraw saved results").add_argument
    add("results", type=Path, help="a comparison's JSON, or the folder of a race, sweep or study")
    add("--out", type=Path, metavar="DIR", help="default: beside the results")
    add("--x", metavar="COST", help="one panel: iterations, epochs, seconds or total_seconds")
    add("--theory", action="store_true", help="add worst-case bounds")
    add("--pdf", action="store_true", help="also typeset a report")
    add = command("study", "run the study of SVMs and curve fitting").add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for its results")
    add("--full", action="store_true", help="add the slow cases")
    add("--overwrite", action="store_true", help="replace earlier results")
    return parser


def _take(cls: Any, given: dict[str, Any]) -> Any:
    """An instance of a dataclass, from the arguments that it has fields for."""
    return cls(**{field.name: given.pop(field.name) for field in dataclasses.fields(cls)})


def _run(command: str, given: dict[str, Any]) -> None:
    if command == "plot":
        from fastprox.commands.drawing import redraw

        redraw(**given)
    elif command == "study":
        from fastprox.commands.studying import study

        study(**given)
    else:
        from fastprox.commands import racing

        given["classes"] = given["kind"] != "lasso"
        reading, modelling = _take(racing.ReadOptions, given), _take(racing.ProblemOptions, given)
        racing.race_on_file(given.pop("file"), reading, modelling, **given)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    expected = isinstance(error, ValueError | ImportError | OSError)
    return str(error) if expected else f"{type(error).__name__}: {error}"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. A failure gives one line, or a traceback if FASTPROX_DEBUG is set."""
    given = vars(_parser().parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may be beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(given.pop("command"), given)
    except KeyboardInterrupt:
        print("fastprox: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if os.environ.get("FASTPROX_DEBUG"):
            raise
        print("fastprox: error:", *_cause(error).split(), file=sys.stderr)
        return 1
    return 0
