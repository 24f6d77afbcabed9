import bz2
import gzip
import lzma
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastprox.commands.dataset import ReadOptions
from fastprox.commands.files import read_dataset

TABLE = "a,b,kind\n1.5,-2,cat\n0.25,3e2,dog\n7,0,cat\n8,1,dog\n"
X = [[1.5, -2], [0.25, 300], [7, 0], [8, 1]]
LIBSVM = "+1 1:1.5 2:-2\n-1 1:0.25 2:3e2\n+1 1:7\n-1 1:8 2:1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(tmp_path / name, ReadOptions(**options))

    return read


SAME = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \t\n\n"),
    "no final newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}
SAME_TABLE = SAME | {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned": lambda text: "  " + text.replace(",", "   "),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "no header": lambda text: text.partition("\n")[2],
    "no header, but a mark": lambda text: "\ufeff" + text.partition("\n")[2],
    "rows of commas": lambda text: text.replace("\n", "\n,,\n"),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "quoted": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "pandas index": lambda text: "".join(
        f"{n if n >= 0 else ''},{line}\n" for n, line in enumerate(text.splitlines(), -1)
    ),
    "labels first": lambda text: "".join(
        ",".join(np.roll(line.split(","), 1)) + "\n" for line in text.splitlines()
    ),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_table_as_users_save_it(read, form):
    dataset = read(SAME_TABLE[form](TABLE))
    assert (dataset.X.tolist(), dataset.labels.tolist()) == (X, ["cat", "dog"] * 2)


@pytest.mark.parametrize("form", SAME)
def test_libsvm_as_users_save_it(read, form):
    dataset = read(SAME[form]("# a comment\n" + LIBSVM))
    assert (dataset.X.toarray().tolist(), dataset.labels.tolist()) == (X, [1, -1] * 2)


@pytest.mark.parametrize(("module", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "XZ")])
def test_compressed_files(read, module, suffix):
    assert read(module.compress(LIBSVM.encode()), f"a.{suffix}").X.toarray().tolist() == X
    assert read(module.compress(TABLE.encode()), f"a.csv.{suffix}").X.tolist() == X
    with pytest.raises(ValueError, match="not a whole"):
        read(module.compress(LIBSVM.encode())[:-9], f"a.{suffix}")


@pytest.mark.parametrize(
    ("content", "words", "remedy"),
    [
        ("My data\n\n" + TABLE, "line 1 has 1 cell.*--skip 2", {"skip": 2}),
        ("My data,,\n" + TABLE, "line 1 has 1 cell.*--skip 1", {"skip": 1}),
        (
            TABLE.replace(",", ";").replace(".", ","),
            r"line 2, column 1 \(a\): '1,5'.*--decimal ,",
            {"decimal": ","},
        ),
        (
            "id,a,b,kind\nw,1.5,-2,cat\nx,0.25,3e2,dog\ny,7,0,cat\nz,8,1,dog",
            r"line 2, column 1 \(id\): 'w' is text.*--drop",
            {"drop": ("ID",)},
        ),
        (TABLE.encode("utf-16"), "line 1 is not utf-8.*--encoding", {"encoding": "utf-16"}),
        (TABLE.replace("a,b,", "2019,b,"), "line 1 has 'b' among numbers", {"header": True}),
    ],
)
def test_the_remedy_in_the_message_works(read, content, words, remedy):
    with pytest.raises(ValueError, match=words):
        read(content)
    assert read(content, **remedy).X.tolist() == X


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TABLE.replace("7,0", "\n7,"), r"line 5, column 2 \(b\): the cell is empty"),
        (TABLE.replace("7,0", "7,n/a"), r"line 4, column 2 \(b\): 'n/a'"),
        (TABLE.replace("7,0", "7,inf"), r"line 4, column 2 \(b\): 'inf'"),
        (TABLE.replace("7,0", "7,0,1"), "line 4 has 4 cell"),
        (TABLE.replace("0,cat", "0,"), "line 4 has 2 cell"),
        (TABLE.replace("0,cat", '0,"cat'), "line 4 opens a quote"),
        ("1,?,3\n4,5,6\n7,8,9\n", r"line 1 has '\?' among numbers"),
        ("0,1,2\n4,5,6\n7,8,9\n", "line 1 counts the columns"),
        ("m,1,0\nf,2,1\nm,3,1\nf,4,0\n", "--label 1, else --drop 1"),
        ('"1,200.5",a\n"2,300.5",b\n', "no thousands marks"),
        ("1,a,x\n2,b,y\n3,a,x\n", "Columns 2, 3 hold text"),
        ("a,b\n", "no rows"),
        ("1\n2\n", "one column"),
        (" \n", "no data"),
        (LIBSVM + "\n1 2:1 1:1\n" + LIBSVM, "line 6 is not LIBSVM text.*sorted"),
        ("cat 1:1\n" + LIBSVM, "line 1 is not LIBSVM text"),
        (LIBSVM + "1 1:nan", "line 5 is not LIBSVM text.*NaN"),
        (LIBSVM + "1 99999999999:1", "line 5 is not LIBSVM text.*index"),
    ],
)
def test_faults_are_named_with_their_place(read, content, words):
    with pytest.raises(ValueError, match=rf"^\S*data.txt: .*{words}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "labels"),
    [
        ("1,5,3\n4,5,6\n7,8,9\n", {}, [3, 6, 9]),
        ("1,5,3\n0,5,6\n1,8,9\n", {}, [1, 0, 1]),
        ("1,5,3\n0,5,6\n1,8,9\n", {"classes": False}, [3, 6, 9]),
        ("a,Target,c\n1,5,3\n0,4,6\n", {}, [5, 4]),
        ("x,y,side\n1,5,0\n2,4,1\n3,3,1\n", {}, [0, 1, 1]),
        ("a,b,c\n1,5,3\n0,4,6\n", {"label": "-2"}, [5, 4]),
        ("1,\xe9\n2,e\u0301\n", {}, ["\xe9"] * 2),
        ("1,NA\n2,None\n", {}, ["NA", "None"]),
        ("NIST/ITL StRD\n Data  (lines 4 to 5)\nData: y x\n 1.5E0  2\n 3  4\n", {}, [1.5, 3]),
        ("1,0 2:2.5\n2 5:1\n 2:3\n", {}, [(0, 1), (2,), ()]),
    ],
)
def test_finding_the_labels(read, content, options, labels):
    assert read(content, **options).labels.tolist() == labels


@settings(max_examples=30)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=2),
    st.sampled_from(",;\t "),
    st.booleans(),
)
def test_every_row_survives(tmp_path_factory, rows, delimiter, header):
    lines = ["abc"] * header + [map(repr, row) for row in rows]
    (path := tmp_path_factory.mktemp("table") / "t").write_text(
        "\n".join(map(delimiter.join, lines))
    )
    dataset = read_dataset(path, ReadOptions(label="3"))
    read = np.column_stack([dataset.X, dataset.labels])
    np.testing.assert_allclose(read, rows, rtol=1e-14, atol=1e-300)


def test_a_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastprox.commands.tables", None)
    with pytest.raises(ImportError, match=r"\.\[files\]"):
        read(TABLE)
