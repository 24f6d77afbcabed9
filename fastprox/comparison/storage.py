"""Writing files whole or not at all, and JSON documents that say what they are."""

from __future__ import annotations

import contextlib
import json
import math
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A draft to write to, which replaces `path` only once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as draft:
        draft.write_bytes(text.encode())


def plain(value: Any) -> Any:
    """`value` in JSON's own types. NaN and infinity become strings that `float` reads back."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "fiub" and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def write_json(path: PathLike, content: Mapping[str, Any], *, kind: str, version: int) -> None:
    """Save `content` atomically, under a header of its kind and its format's version."""
    document = {"format": f"fastprox {kind}", "version": version, **plain(content)}
    write_text(path, json.dumps(document, ensure_ascii=False, allow_nan=False) + "\n")


def _parse(path: PathLike) -> dict[str, Any]:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is truncated, damaged or not JSON: {error}") from None
    return document if isinstance(document, dict) else {}


def read_json(path: PathLike, *, kind: str, version: int) -> dict[str, Any]:
    """What `write_json` saved, if it is of this kind and no newer than `version`."""
    document = _parse(path)
    found = document.get("version")
    if document.get("format") != f"fastprox {kind}" or not isinstance(found, int):
        raise ValueError(f"{path} is not a fastprox {kind}")
    if found > version:
        raise ValueError(
            f"{path} has format version {found}, which is newer than this fastprox can read "
            f"({version}). Upgrade fastprox."
        )
    return document


@contextlib.contextmanager
def interpreting(path: PathLike) -> Iterator[None]:
    """Turn the errors of a document with missing or wrong fields into one that names the file."""
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}") from None
