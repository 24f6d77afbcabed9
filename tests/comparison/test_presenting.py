import csv
import io
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from pypdf import PdfReader

import fastprox as fp
from fastprox.comparison.figures import median_curve
from fastprox.comparison.styles import method_styles, new_figure
from tests.comparison.cases import ODD_LABELS, boxed, curve, halving
from tests.helpers import run_python


@pytest.fixture(scope="module")
def odd():
    methods = dict.fromkeys(ODD_LABELS, fp.ProximalGradient(0.5))
    return fp.compare(halving(), methods, seeds=2, title=r"#title $x_1$ \ <a>")


def axes():
    return new_figure().add_subplot()


def words_in(figure):
    """What a figure shows as plain text. Mathematics would come out in pieces."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.BytesIO(), format="svg")
    return [node.text for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


def test_labels_stay_text_in_figures(odd, tmp_path):
    assert {*ODD_LABELS, odd.title} <= set(words_in(odd.plot(ax=axes())))
    methods = dict.fromkeys(ODD_LABELS, fp.ProximalGradient(0.5))
    sweep = fp.sweep({ODD_LABELS[0]: halving()}, methods, tmp_path, seeds=1)
    assert set(ODD_LABELS) <= set(words_in(sweep.plot(ax=axes())))
    sweep.to_pdf(tmp_path / "sweep.pdf")
    text = PdfReader(tmp_path / "sweep.pdf").pages[0].extract_text()
    assert all(label in text for label in ODD_LABELS)


def test_labels_stay_text_in_a_pdf(odd, tmp_path):
    odd.to_pdf(tmp_path / "out.pdf")
    text = "".join(page.extract_text() for page in PdfReader(tmp_path / "out.pdf").pages)
    assert all(label in text for label in [*ODD_LABELS, odd.title])


def test_labels_stay_text_in_tables(odd):
    table = odd.table(1e-6)
    assert all(label in str(table) for label in ODD_LABELS)
    assert table.to_pandas()["method"].tolist() == ODD_LABELS
    page = ElementTree.fromstring(odd._repr_html_())
    assert [row[0].text for row in page.findall(".//tbody/tr")][::2] == ODD_LABELS
    rows = list(csv.DictReader(io.StringIO(table.to_csv())))
    assert [row["method"] for row in rows] == [s.replace("=1+1", "'=1+1") for s in ODD_LABELS]
    assert float(rows[0]["iterations"]) == 20
    for escaped in (r"\$a\$ \& 5%", r"\_hidden", r"\#let", r"\<b\>\|\*y\*", r"\\frac{\\\$"):
        assert f"| {escaped}" in table.to_markdown()
    for escaped in (
        r"\$a\$ \& 5\% &",
        r"\textless{}b\textgreater{}\textbar{}",
        r"\textbackslash{}frac\{\textbackslash{}\$ &",
    ):
        assert f"\n{escaped}" in table.to_latex()


def test_columns_line_up_with_wide_letters_and_line_breaks():
    table = fp.Table(["a", "b"], [["梯度", "1"], ["x\ny", "22"]], [])
    assert str(table).splitlines() == ["a      b", "----  --", "梯度   1", "x y   22"]


def test_a_missing_typesetter_is_one_line(odd, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "typst", None)
    with pytest.raises(ImportError, match=r'^[^\n]*pip install "\.\[report\]"$'):
        odd.to_pdf(tmp_path / "out.pdf")


def test_plot_draws_the_curve_on_the_given_axes():
    comparison = fp.compare(boxed(), [fp.ProximalGradient(), fp.CoordinateGradient()])
    before, ax = dict(mpl.rcParams), axes()
    assert comparison.plot("epochs", ax=ax, theory=True) is ax.figure
    (line,) = (line for line in ax.lines if line.get_label() == "PG")
    np.testing.assert_array_equal(line.get_xdata(), comparison["PG"][0].epochs)
    np.testing.assert_array_equal(line.get_ydata(), comparison["PG"][0].error)
    assert (ax.get_xlabel(), ax.get_yscale()) == ("epochs", "log")
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == ["PG", "CG", "worst-case bound", "range of 5 runs, around the median"]
    assert dict(mpl.rcParams) == before
    with pytest.raises(ValueError, match="also="):
        comparison.plot(y="objective", ax=axes())


def test_the_band_holds_the_runs():
    curves = [curve("a", 1.0, errors=[1, end]) for end in (0.1, 0.4, 0.2)]
    cost, *errors = median_curve(curves, "epochs", "distance")
    assert cost.tolist() == [0, 1]
    np.testing.assert_allclose(errors, [[1, 0.2], [1, 0.1], [1, 0.4]])


def test_a_method_keeps_its_style_and_shares_it_with_none():
    alone, among = method_styles(["CG"])["CG"], method_styles({"x": "PG", "mine": "CG"})["mine"]
    assert alone == among
    styles = method_styles(["PG", "GD", *map(str, range(30))]).values()
    assert len({(s["color"], str(s["linestyle"]), s["marker"]) for s in styles}) == 32
    assert len({s["color"] for s in method_styles(map(str, range(8))).values()}) == 8


def test_sensitivity_to_the_step():
    methods = fp.grid(fp.ProximalGradient, step=[3.0, 0.5, 0.9])
    ax = axes()
    fp.compare(halving(), methods, seeds=1, tol=2e-6).plot_sensitivity(ax=ax)
    costs, lost = ax.lines
    assert costs.get_xydata().tolist() == [[0.5, 19], [0.9, 6], [3, np.inf]]
    assert lost.get_xdata().tolist() == [3]
    assert {"PG", "not reached", "step"} <= set(words_in(ax.figure))


def test_comparing_and_printing_load_no_matplotlib():
    code = """
        import sys
        from tests.comparison.cases import fp, halving
        str(fp.compare(halving(), fp.ProximalGradient()))
        print("matplotlib" in sys.modules)
    """
    assert run_python(code) == "False"
