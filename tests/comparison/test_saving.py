import errno
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastprox as fp
from fastprox.comparison.results import FORMAT_VERSION
from tests.comparison.cases import boxed

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(scope="module")
def comparison():
    methods = {
        "CG": fp.CoordinateGradient(),
        "nan": fp.BlackBox(lambda n: np.full(12, np.nan)),
        "none": fp.StochasticGradient(0.1),
    }
    return fp.compare(boxed(), methods, seeds=2, also="objective", x0=np.ones(12), title="Метод")


def test_all_of_it_comes_back(comparison, tmp_path):
    comparison.save(path := tmp_path / "new" / "out.json")
    document = json.loads(path.read_bytes(), parse_constant=pytest.fail)  # strict JSON
    assert {"numpy", "numba", "fastprox"} <= document["environment"]["versions"].keys()
    assert document["environment"]["processor"]
    assert document["curves"][0]["threads"]["fastprox"] >= 1
    loaded = fp.Comparison.load(path)
    assert loaded.to_dict() == comparison.to_dict()
    assert str(loaded) == str(comparison)
    assert loaded["CG"][0].errors["objective"][0] == np.inf  # the start is outside the box


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_format_version_loads_whole(version):
    stored = json.loads((path := SAMPLES / f"comparison-{version}.json").read_bytes())
    assert (stored.pop("format"), stored.pop("version")) == ("fastprox comparison", version)
    loaded = fp.Comparison.load(path)
    assert loaded.to_dict() == stored
    assert loaded.cost("PG", 1e-2, "iterations").median == 7
    sweep = fp.Sweep.load(SAMPLES / f"sweep-{version}")
    assert sweep["halving"].cost("PG", 1e-2, "iterations").median == 7


def test_a_truncated_file_is_named_wherever_it_ends(comparison, tmp_path):
    comparison.save(path := tmp_path / "out.json")
    whole = path.read_bytes()
    for length in range(0, len(whole) - 2, len(whole) // 40):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"out\.json is truncated"):
            fp.Comparison.load(path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.update(version=FORMAT_VERSION + 1), "newer than this fastprox"),
        (lambda d: d.update(format="other"), "not a fastprox comparison"),
        (lambda d: d.pop("curves"), "damaged: it lacks 'curves'"),
        (lambda d: d["curves"][0]["costs"]["seconds"].pop(), "differ in number"),
    ],
)
def test_other_faults_are_named(comparison, tmp_path, change, words):
    comparison.save(path := tmp_path / "out.json")
    change(document := json.loads(path.read_bytes()))
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=words):
        fp.Comparison.load(path)


def test_loading_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (path := tmp_path / "out.json").write_bytes(pickle.dumps(MakesAFolder(), protocol=0))
    with pytest.raises(ValueError, match="not JSON"):
        fp.Comparison.load(path)
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_leaves_the_earlier_file_whole(comparison, tmp_path, monkeypatch):
    comparison.save(path := tmp_path / "out.json")
    before, write = path.read_bytes(), Path.write_bytes

    def half(self, data):
        write(self, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(OSError, match=r"No space left.*out\.json"):
        comparison.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
