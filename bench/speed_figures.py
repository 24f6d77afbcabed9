"""One figure for each suite of benchmarks: how many times faster than each peer."""

from matplotlib import ticker

from bench import timings
from fastprox.comparison.styles import COLOURS, as_text, new_figure, paper_style, save_figure

_MARKERS = "osD^vPX<>"
_MOST_CASES = 60


def _figure(cases):
    cases = (
        sorted(cases, key=lambda case: case.ratio)[:_MOST_CASES]
        if len(cases) > _MOST_CASES
        else cases
    )
    figure = new_figure(8.4, 1.3 + 0.23 * len(cases))
    with paper_style():
        ax = figure.add_subplot(xscale="log", xlabel="peer's time / fastprox's time")
        for k, peer in enumerate(dict.fromkeys(peer for case in cases for peer in case.peers)):
            points = [
                (c.peers[peer] / c.ours.seconds, row)
                for row, c in enumerate(cases)
                if peer in c.peers
            ]
            style = {"color": COLOURS[k % len(COLOURS)], "marker": _MARKERS[k % len(_MARKERS)]}
            ax.plot(*zip(*points, strict=True), linestyle="", markersize=5, label=peer, **style)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set_yticks(range(len(cases)), ["case"] * len(cases))
        ax.yaxis.set_major_formatter(ticker.FixedFormatter([case.ours.case for case in cases]))
        for label, case in zip(ax.get_yticklabels(), cases, strict=True):
            as_text(label, case.ours.case)
        ax.set_ylim(len(cases) - 0.5, -0.5)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
        figure.legend(loc="outside lower center", ncols=6)
    return figure


def draw(folder):
    """Draw `speed-<suite>.png` from the timings saved in `folder`."""
    cases = [case for case in timings.cases(timings.load(folder / timings.FILE)[0]) if case.peers]
    for suite in dict.fromkeys(case.ours.suite for case in cases):
        chosen = [case for case in cases if case.ours.suite == suite]
        save_figure(_figure(chosen), folder / f"speed-{suite.replace('_', '-')}.png")
