"""Problems and curves whose every number is known."""

import numpy as np

import fastprox as fp
from tests.helpers import random_quadratic

ODD_LABELS = ["$a$ & 5%", "_hidden", "#let x", "<b>|*y*", r"\frac{\$", "=1+1", "Ελληνικά Метод"]


def halving():
    """PG at step 1/2 halves the distance to the solution (1, 1) at each iteration."""
    return fp.Problem(fp.Quadratic(np.eye(2), -np.ones(2)))


def boxed(seed=0, n=12):
    return fp.Problem(fp.Quadratic(*random_quadratic(n, seed)), fp.Box(-0.5, 0.5))


def curve(label, seconds, seed=0, *, errors=(1, 1e-9), outcome="reached", random=False):
    """A run of one iteration a point, which takes `seconds` in all."""
    count = np.arange(len(errors), dtype=float)
    return fp.Curve(
        label,
        {"name": label, "type": "Made", "settings": {}, "random": random},
        seed,
        fp.Outcome(outcome),
        costs={"iterations": count, "epochs": count, "seconds": count * seconds / count[-1]},
        errors={"distance": np.array(errors, float)},
    )


def made_up(times):
    """A comparison in which each label took these seconds."""
    curves = [curve(label, s, seed) for label, own in times.items() for seed, s in enumerate(own)]
    return fp.Comparison(curves, "distance", 1e-6, None, "at every iteration", {}, {})
