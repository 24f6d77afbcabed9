"""The script that one would write without fastprox: `python plain_race.py DATA.csv FOLDER`.

It races PG, APG and APG with restarts on a Lasso, five times each, to a distance of 1e-6.
"""

import sys
import time

import numpy as np
from sklearn.linear_model import Lasso


def descend(X, y, lam, step, solution, momentum, restart):
    x = previous = np.zeros(X.shape[1])
    t, seconds, points, size = 1.0, 0.0, [(0.0, 1.0)], np.linalg.norm(solution)
    while points[-1][1] > 1e-6:
        began = time.perf_counter()
        next_t = (1 + (1 + 4 * t * t) ** 0.5) / 2
        ahead = x + (t - 1) / next_t * (x - previous) if momentum else x
        moved = ahead - 2 * step / len(y) * (X.T @ (X @ ahead - y))
        previous, x = x, moved - moved.clip(-step * lam, step * lam)
        t = 1.0 if restart and (ahead - x) @ (x - previous) > 0 else next_t
        seconds += time.perf_counter() - began
        points.append((seconds, np.linalg.norm(x - solution) / size))
    return np.array(points)


def race(X, y, lam):
    """Each method's seconds and errors, from the last of its five runs."""
    lasso = Lasso(lam / 2, fit_intercept=False, precompute=True, tol=1e-14, max_iter=100_000)
    solution, step = lasso.fit(X, y).coef_, len(y) / 2 / np.linalg.eigvalsh(X.T @ X)[-1]
    methods = {"PG": (False, False), "APG": (True, False), "APG restart": (True, True)}
    return {
        label: descend(X, y, lam, step, solution, *settings)
        for _ in range(5)
        for label, settings in methods.items()
    }


def main(path, folder):
    import pandas as pd
    from matplotlib.figure import Figure

    table = pd.read_csv(path, header=None).to_numpy()
    X, y = table[:, :-1], table[:, -1] - table[:, -1].mean()
    X = (X - X.mean(0)) / X.std(0)
    curves = race(X, y, 0.01 * 2 * abs(X.T @ y).max() / len(y))
    figure = Figure(figsize=(9.6, 3.7), layout="constrained")
    iterations, epochs, seconds = figure.subplots(1, 3, sharey=True)
    for label, points in curves.items():
        iterations.semilogy(points[:, 1], label=label)
        epochs.semilogy(points[:, 1])
        seconds.semilogy(*points.T)
        print(label, len(points) - 1, *points[-1])
    iterations.legend()
    for suffix in ("png", "pdf"):
        figure.savefig(f"{folder}/plain.{suffix}", dpi=200)


if __name__ == "__main__":
    main(*sys.argv[1:])
