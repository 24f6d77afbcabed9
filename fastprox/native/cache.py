"""The disk cache of machine code: one file for each function and signature.

Numba's own cache misses edits to callees and shares one unlocked index among processes. Here the
file's name hashes all that the code depends on, so a file is either right or never looked for.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import stat
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import compiler, config, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys

from fastprox.native.digest import digest, module_digest

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def cache_directory() -> Path | None:
    """Where machine code is kept, or None if there is no safe place for it."""
    chosen = os.environ.get("FASTPROX_CACHE_DIR")
    root = chosen or os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("fastprox")
    folder = Path(root, "fastprox-kernels")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    # The files are pickles, so a folder that others can write to would let them run code.
    if sys.platform != "win32" and (
        status.st_uid not in (0, os.getuid()) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        return None
    return folder


class KernelCache(NullCache):
    """Stands in for a Numba dispatcher's cache. A fault on disk only costs a recompilation."""

    def __init__(self, key: str) -> None:
        self._key = key

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        folder = cache_directory()
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        settings = (config.BOUNDSCHECK, repr(config.OPT), codegen.magic_tuple())
        native = module_digest("fastprox.native")
        return folder and folder / digest(self._key, str(signature), versions, settings, native)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._path(sig, target_context.codegen())
        try:
            stored = path.read_bytes() if path else b""
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, data: Any) -> None:
        path = self._path(sig, data.codegen)
        if path is None or data.library.has_dynamic_globals:
            return
        payload = serialize.dumps(data._reduce())
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
