"""docs/performance.md, and the README's headline table, from saved timings."""

import re
import statistics
from collections import defaultdict
from pathlib import Path

from bench import timings
from fastprox.comparison.table import Table

#: Each suite's title, what its peers are, and how it is judged.
SUITES = {
    "dual_svm": (
        "Textbook methods on the study's SVM",
        "NumPy, BLAS, JAX, copt, pyproximal, L-BFGS-B",
        "PG and APG make the same iterates on both sides. The problem is built beforehand, and "
        "sampling is included.",
    ),
    "models": (
        "Traced models",
        "JAX, optax, PyTorch, scikit-learn",
        "Through `Model` and `Run.advance`, in float32, with sampling included.",
    ),
    "kernel_svm": (
        "Kernel SVMs",
        "scikit-learn, scikit-learn-intelex",
        "A whole `SVC.fit` from arrays, to a dual objective no worse than the peers' at tol 1e-3. "
        "Each peer has a generous cache and its best input form.",
    ),
    "linear": (
        "Linear models",
        "scikit-learn, LIBLINEAR, skglm, celer, cyanure",
        "A whole `fit` to a relative suboptimality of 1e-6, judged outside both solvers, each at "
        "the loosest tolerance that gets there.",
    ),
    "variance_reduction": ("SAGA and SG on linear models", "scikit-learn", ""),
    "proximal": ("A prox called from Python", "NumPy, pyproximal, copt", ""),
    "compare": ("The cost of comparing", "", ""),
    "study": (
        "The study's race",
        "",
        "Each method, warm, for exactly the iterations that it needs.",
    ),
    "roofline": (
        "Inner kernels against the machine's peaks",
        "",
        "Both peaks are measured in the same run, on all cores. Work is the bytes that must be "
        "read once, or two operations for each multiply-add that the mathematics needs.",
    ),
}
_MATRIX_PEERS = "NumPy, JAX, SciPy, scikit-learn and the above"

_METHOD = """\
# Performance

`python plots/publish.py` writes this page from the saved results of `make bench-full`, which stand
beside it in [timings.json](timings.json). Public data sets come from the folder given as
`make bench-full ARGS="--data-dir=DIR"`.

Each ratio is the fastest peer's time over ours, from the same run, on the same cores and through
the public API, so below 1 is a loss. Times are medians, warm, without compiling on either side
unless the case says so. Each benchmark asserts the accuracy that it reached. Timings on a shared
virtual machine move by 10% or more between runs.

Measured on {date}: {processor} with {vectors}, {cores} cores, {system}; {versions}.
"""


_CAUSES = Path(__file__).with_name("loss_causes.md")


def _markdown(header, rows):
    return Table(header, rows, []).to_markdown()


def _spread(cases):
    ratios = [case.ratio for case in cases if case.ratio]
    return [
        str(len(ratios)),
        f"{timings.mean_ratio(cases):.1f}x",
        f"{min(ratios):.{2 if min(ratios) < 10 else 0}f}x",
    ]


def _grouped(cases, key):
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return groups


def _suites(cases):
    """The cases of each suite, with all the matrix's modules as one."""
    return _grouped(cases, lambda case: re.sub(r"^matrix.*", "matrix", case.ours.suite))


def headline(cases):
    suites = _suites(cases)
    titles = {name: entry[:2] for name, entry in SUITES.items() if entry[1]}
    titles["matrix"] = ("Generated inputs of every kind and size", _MATRIX_PEERS)
    rows = [[*titles[name], *_spread(suites[name])] for name in titles if name in suites]
    return _markdown(
        ["Speed against the fastest peer", "Peers", "Cases", "Geometric mean", "Worst"], rows
    )


def _matrix(cases):
    """Names of cells read "what: kind, size, ...", and are summed up by what and kind."""
    groups = _grouped(cases, lambda case: re.match(r"[^:]*(:[^,]*)?", case.ours.case)[0])
    rows = [
        [name, *_spread(group), f"{max(c.ours.notes.get('peak_mb', 0) for c in group):.3g} MB"]
        for name, group in groups.items()
    ]
    losses = [case for case in cases if case.ratio < 1]
    count, mean, _ = _spread(cases)
    return "\n".join(
        [
            "## The matrix\n",
            "Methods and estimators on generated data, drawn afresh for each run: dense and "
            "sparse, float32 and float64, tiny, usual and ten times usual, well and badly "
            "conditioned. "
            f"Over the {count} cells in this table the geometric mean is {mean} and the median "
            f"{statistics.median(case.ratio for case in cases):.1f}x, and {len(losses)} are slower "
            "than their fastest peer. Ratios in the tens and hundreds are mostly against a NumPy "
            "loop, where no compiled peer exists. Peak memory is what a run allocates beyond the "
            "problem.\n",
            _markdown(
                ["cells of", "count", "geometric mean", "worst", "largest peak memory"], rows
            ),
            *(["### Losses\n", timings.table(losses).to_markdown()] if losses else []),
        ]
    )


def page(cases, environment):
    versions = ", ".join(f"{name} {version}" for name, version in environment["versions"].items())
    conditions = environment | {"date": environment["date"][:10], "versions": versions}
    sections, suites = [_METHOD.format(**conditions)], _suites(cases)
    for name, (title, _, method) in SUITES.items():
        if name in suites:
            table = timings.table(suites[name], detailed=True).to_markdown()
            sections.append(
                "\n".join(filter(None, [f"## {title}\n", method and f"{method}\n", table]))
            )
    if "matrix" in suites:
        sections.append(_matrix([case for case in suites["matrix"] if case.ratio]))
    return "\n".join([*sections, _CAUSES.read_text(encoding="utf-8")])
