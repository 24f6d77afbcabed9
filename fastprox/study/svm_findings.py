"""The numbers, rankings and verdicts of Tasks 1 and 2, for report.typ to quote."""

from __future__ import annotations

import math
from typing import Any

from fastprox.comparison import Comparison
from fastprox.study.svm_races import METHODS
from fastprox.study.wording import duration, listed, number, relative

LEVEL = 1e-6


class _Race:
    def __init__(self, results: dict[str, Any]) -> None:
        self.comparison = Comparison.from_dict(results["comparison"])
        self.facts = results["facts"]

    def cost(self, label: str, cost: str = "epochs", level: float = LEVEL) -> float:
        return self.comparison.cost(label, level, cost).median

    def ranking(self, cost: str, among: Any = METHODS) -> list[str]:
        return [label for label in self.comparison.ranking(LEVEL, cost) if label in among]

    def order(self, cost: str, among: Any = METHODS) -> str:
        """The methods that reached the level, cheapest first, each with its cost."""
        show = duration if "seconds" in cost else lambda value: number(value, 3)
        ranked = self.ranking(cost, among)
        return listed([f"{k} ({show(self.cost(k, cost))})" for k in ranked]) or "none of them"

    def table(self, levels: list[float]) -> list[list[str]]:
        """Epochs to each level, and the other costs to `LEVEL`."""
        head = ["Method", *(f"Epochs to {number(level)}" for level in levels)]
        rows = [[*head, "Iterations", "Rows of Q read", "Time", "With set-up"]]
        for label, curves in self.comparison.by_label().items():
            counts = [self.cost(label, level=level) for level in levels]
            counts += [self.cost(label, "iterations"), self.cost(label, "rows_read")]
            cells = [number(count, 3) if math.isfinite(count) else "" for count in counts]
            cells += [duration(self.cost(label, cost)) for cost in ("seconds", "total_seconds")]
            if not math.isfinite(counts[-1]):
                unfit = curves[0].outcome == "not applicable"
                cells[-2:] = ["not applicable" if unfit else "not reached", ""]
            rows.append([label, *cells])
        return rows

    def summary(self) -> dict[str, Any]:
        facts, comparison = self.facts, self.comparison
        winner = comparison.winner(LEVEL)
        return {
            "title": comparison.title,
            "size": number(facts["size"], 6),
            "lambda": number(facts["lambda"]),
            "lipschitz": number(facts["lipschitz"], 6),
            "mu": number(facts["mu"], 4),
            "metric": "distance" if comparison.metric == "distance" else "objective gap",
            "resolution": comparison.resolution,
            "table": self.table(comparison.levels),
            "by_time": self.order("total_seconds", comparison.labels),
            "winner": f"{winner} wins beyond the noise"
            if winner
            else "no method wins beyond the noise",
        }


def _fewer(race: _Race, label: str, other: str, level: float = LEVEL) -> str:
    own, others = (race.cost(name, level=level) for name in (label, other))
    phrases = ("fewer epochs than", "more epochs than", "about as many epochs as")
    return relative(own, others, *phrases, noise=1.1)


def main_race(results: dict[str, Any]) -> dict[str, Any]:
    race = _Race(results)
    facts, epoch_rows = race.facts, race.facts["size"]
    paces = {k: race.cost(k, "seconds") / race.cost(k) for k in race.ranking("epochs")}
    shares = [race.cost(k, "rows_read") / race.cost(k) / epoch_rows for k in paces]
    levels = race.comparison.levels
    ratios = [race.cost("APG (3)", level=k) / race.cost("APG (4)", level=k) for k in levels]
    effect = max(*ratios, *(1 / ratio for ratio in ratios))
    by_time = race.ranking("seconds")
    return race.summary() | {
        "dual": number(facts["dual"], 15),
        "primal": number(facts["primal"], 15),
        "residual": number(facts["residual"]),
        "norm": number(facts["norm"], 6),
        "split": list(map(str, facts["split"])),
        "accuracy": f"{100 * facts['accuracy']:.1f}%",
        "condition": number(facts["lipschitz"] / facts["mu"]),
        "diagonal": number(facts["largest_diagonal"], 4),
        "step_ratio": number(facts["lipschitz"] / facts["largest_diagonal"]),
        "by_epochs": race.order("epochs"),
        "by_iterations": race.order("iterations"),
        "by_seconds": race.order("seconds"),
        "by_total": race.order("total_seconds"),
        "least_epochs": race.ranking("epochs")[0],
        "least_iterations": race.ranking("iterations")[0],
        "fastest": by_time[0],
        "like_iterations": by_time == race.ranking("iterations"),
        "like_epochs": by_time == race.ranking("epochs"),
        "epoch_time": [duration(pick(paces.values())) for pick in (min, max)],
        "coordinate_time": duration(paces["CG 1/Q_ii"] / epoch_rows),
        "gradient_time": duration(paces["PG"]),
        "row_share": [f"{100 * pick(shares):.0f}%" for pick in (min, max)],
        "momentum": [[number(k), _fewer(race, "APG (4)", "APG (3)", k)] for k in levels],
        "momentum_effect": number(effect),
        "acceleration": _fewer(race, "APG (3)", "PG"),
        "restart": _fewer(race, "APG restart", "APG (3)"),
        "coordinate": _fewer(race, "CG 1/Q_ii", "CG 1/L"),
        "coordinate_helps": race.cost("CG 1/Q_ii") < race.cost("CG 1/L"),
        "global": _fewer(race, "CG 1/L", "PG"),
    }


def polynomial_race(results: dict[str, Any]) -> dict[str, Any]:
    race = _Race(results)
    return race.summary() | {
        "diagonal": [number(race.facts[f"{end}_diagonal"]) for end in ("least", "largest")],
        "longer": _fewer(race, "CG 1/max Q_ii", "CG 1/L"),
        "own": _fewer(race, "CG 1/Q_ii", "CG 1/max Q_ii"),
    }


def other_race(results: dict[str, Any]) -> dict[str, Any]:
    return _Race(results).summary()


def fairness(results: dict[str, Any]) -> dict[str, Any]:
    seconds = {label: method["seconds"] for label, method in results["methods"].items()}
    conditions = list(next(iter(seconds.values())))
    winners = {c: min(seconds, key=lambda label: seconds[label][c]) for c in conditions}

    def slowdown(condition: str) -> list[str]:
        ratios = [times[condition] / times["Compiled"] for times in seconds.values()]
        return [number(min(ratios)), number(max(ratios))]

    rows = [
        [c, *(duration(times[c]) for times in seconds.values()), winners[c]] for c in conditions
    ]
    return {
        "level": number(results["level"]),
        "table": [["Condition", *seconds, "Fastest"], *rows],
        "numpy": slowdown("NumPy loop"),
        "logged": slowdown("Compiled, logged every step"),
        "cold": slowdown("Compiled, first ever use"),
        "winners": listed(list(dict.fromkeys(winners.values()))),
        "winner_changes": len(set(winners.values())) > 1,
    }
