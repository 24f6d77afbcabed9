"""Reading the saved runs of Tasks 3 to 6."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.comparison.statistics import band
from fastprox.native import Array
from fastprox.study.wording import number


class Runs:
    """One method's runs from several seeds."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self._saved = saved
        self.epochs = np.array(saved["epochs"])
        self.seeds = len(saved["loss"])

    def table(self, measure: str) -> Array:
        """Seeds by epochs, of "distance", "loss" or "seconds"."""
        return np.array(self._saved[measure], float)

    def at(self, epoch: int, measure: str = "distance") -> Array:
        """Each seed's measure after this many epochs."""
        return self.table(measure)[:, self.epochs.tolist().index(epoch)]

    def median(self, epoch: int, measure: str = "distance") -> float:
        return float(band(self.at(epoch, measure))[0])

    def spread(self, epoch: int, measure: str = "distance") -> str:
        """The median and its band."""
        median, low, high = (number(float(end)) for end in band(self.at(epoch, measure)))
        return median if low == high else f"{median} ({low} to {high})"

    def typical(self, first: int, last: int, measure: str = "distance") -> float:
        """The median over all seeds and these epochs, which is steadier than one reading."""
        return float(
            np.median(self.table(measure)[:, (first <= self.epochs) & (self.epochs <= last)])
        )

    def median_curve(self, epoch: int) -> Array | None:
        """The fit of the seed whose loss is the median, unless that run had diverged."""
        seed = np.argsort(self.at(epoch, "loss"))[self.seeds // 2]
        curve = self._saved["curves"][seed].get(str(epoch))
        return None if curve is None else np.array(curve, float)
