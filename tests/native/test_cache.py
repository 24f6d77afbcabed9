"""Compile once, never run stale code, and survive what can go wrong on disk."""

import os
import shutil

import pytest

from tests.helpers import ROOT, output_of, run_python, start_python

COUNTING = """
from numba.core import event
compiled = event.RecordingListener()
event.register("numba:compile", compiled)
import fastprox as fp
"""
PROX = COUNTING + "print(fp.L1(1.0).prox([3.0], 1.0)[0], len(compiled.buffer) > 0)"


def test_a_second_process_compiles_nothing_and_a_damaged_file_is_replaced(tmp_path):
    assert run_python(PROX, FASTPROX_CACHE_DIR=tmp_path) == "2.0 True"
    assert run_python(PROX, FASTPROX_CACHE_DIR=tmp_path) == "2.0 False"
    for index, path in enumerate(sorted(tmp_path.glob("*/*"))):
        stored = path.read_bytes()
        path.write_bytes(stored[:100] if index % 2 else stored[:-200] + bytes(200))
    assert run_python(PROX, FASTPROX_CACHE_DIR=tmp_path) == "2.0 True"
    assert run_python(PROX, FASTPROX_CACHE_DIR=tmp_path) == "2.0 False"


def test_a_users_function_is_cached_until_a_value_that_it_reads_changes(tmp_path):
    code = COUNTING + "def shrunk(v, step): return v / (1 + SCALE * step)"
    code += "\nterm = fp.Separable(lambda v, step: shrunk(v, step), lambda x: x * x)"
    code += "\nprint(term.prox([6.0], 1.0)[0], len(compiled.buffer) > 0)"
    outputs = [run_python(f"SCALE = {s}" + code, FASTPROX_CACHE_DIR=tmp_path) for s in (2, 2, 5)]
    assert outputs == ["2.0 True", "2.0 False", "1.0 True"]


def test_editing_a_callee_in_another_file_recompiles_its_callers(tmp_path):
    shutil.copytree(ROOT / "fastprox", tmp_path / "fastprox")
    environment = dict(FASTPROX_CACHE_DIR=tmp_path / "cache", PYTHONPATH=tmp_path, cwd=tmp_path)
    assert run_python(PROX, **environment) == "2.0 True"
    callee = tmp_path / "fastprox/proximal/piecewise.py"
    edited = callee.read_text().replace("shrink = one / (", "shrink = 10 * one / (")
    assert edited != callee.read_text()
    callee.write_text(edited)
    assert run_python(PROX, **environment) == "20.0 True"


def test_with_no_writable_cache_it_compiles_in_memory(tmp_path):
    (tmp_path / "file").touch()
    assert run_python(PROX, FASTPROX_CACHE_DIR=tmp_path / "file" / "cache") == "2.0 True"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    from fastprox.native.cache import cache_directory

    monkeypatch.setenv("FASTPROX_CACHE_DIR", str(tmp_path))
    folder = cache_directory.__wrapped__()
    assert folder.parent == tmp_path
    folder.chmod(0o777)
    assert cache_directory.__wrapped__() is None


def test_eight_processes_share_one_empty_cache(tmp_path):
    processes = [start_python(PROX, FASTPROX_CACHE_DIR=tmp_path) for _ in range(8)]
    assert [output_of(process).split()[0] for process in processes] == ["2.0"] * 8
    assert run_python(PROX, FASTPROX_CACHE_DIR=tmp_path) == "2.0 False"


def test_importing_loads_no_heavy_library():
    code = "import sys; from fastprox import *\n"
    code += "print(sorted({'matplotlib', 'sklearn', 'pandas'} & set(sys.modules)))"
    assert run_python(code) == "[]"
