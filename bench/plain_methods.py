"""Every named method as a short loop, written once for NumPy and for JAX.

Each function takes a `Twin` and gives the starting state, with x first, and a step from a state and
a drawn index to the next state.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench.peers import peer


class Twin(NamedTuple):
    """A problem with an L1 penalty, in one array library."""

    xp: Any
    start: Any
    weight: float
    gradient: Callable
    #: The gradient of sample i alone.
    sample_gradient: Callable | None = None
    samples: int = 0
    #: A vector that is linear in x, the column that coordinate i adds to it (as indices and
    #: values), and the partial derivative from it.
    image: Any = None
    column: Callable | None = None
    partial: Callable | None = None
    curvatures: Any = None

    def prox(self, v, step):
        return v - self.xp.clip(v, -step * self.weight, step * self.weight) if self.weight else v

    def add(self, array, place, values):
        if self.xp is not np:
            return array.at[place].add(values)
        array[place] += values
        return array

    def scalar_prox(self, v, step):
        if self.xp is not np:
            return self.prox(v, step)
        return v - min(max(v, -step * self.weight), step * self.weight)


def proximal_gradient(twin, step):
    return (twin.start,), lambda state, _: (
        twin.prox(state[0] - step * twin.gradient(state[0]), step),
    )


def accelerated_gradient(twin, step):
    def advance(state, _):
        x, previous, t = state
        next_t = (1 + (1 + 4 * t * t) ** 0.5) / 2
        y = x + (t - 1) / next_t * (x - previous)
        return twin.prox(y - step * twin.gradient(y), step), x, next_t

    return (twin.start, twin.start, twin.start.dtype.type(1)), advance


def coordinate_gradient(twin, _):
    def advance(state, i):
        x, image = state
        step, (place, values) = 1 / twin.curvatures[i], twin.column(i)
        change = (
            twin.scalar_prox(
                x[i] - step * twin.partial(i, image[place], place, values, image), step
            )
            - x[i]
        )
        return twin.add(x, i, change), twin.add(image, place, change * values)

    return (twin.start, twin.image), advance


def accelerated_coordinate(twin, _):
    """APPROX, with x = z + theta^2 u. The first entry is z, which does for judging progress."""
    n = twin.start.size

    def advance(state, i):
        z, image, u_image, theta = state
        step, (place, values) = 1 / (n * theta * twin.curvatures[i]), twin.column(i)
        slope = twin.partial(i, image[place] + theta**2 * u_image[place], place, values, None)
        change = twin.scalar_prox(z[i] - step * slope, step) - z[i]
        u_image = twin.add(u_image, place, (n * theta - 1) / theta**2 * change * values)
        theta = ((theta**4 + 4 * theta**2) ** 0.5 - theta**2) / 2
        return twin.add(z, i, change), twin.add(image, place, change * values), u_image, theta

    return (twin.start, twin.image, 0 * twin.image, twin.start.dtype.type(1 / n)), advance


def stochastic_gradient(twin, step):
    return (twin.start,), lambda s, i: (
        twin.prox(s[0] - step * twin.sample_gradient(s[0], i), step),
    )


def adam(twin, step):
    def advance(state, i):
        x, mean, square, first, second = state
        gradient = twin.sample_gradient(x, i)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        first, second = 0.9 * first, 0.999 * second
        steps = step / (twin.xp.sqrt(square / (1 - second)) + 1e-8)
        return twin.prox(x - steps * mean / (1 - first), steps), mean, square, first, second

    one = twin.start.dtype.type(1)
    return (twin.start, 0 * twin.start, 0 * twin.start, one, one), advance


def svrg(twin, step):
    """The inner loop, which SAGA's steps match in cost too but for the table."""
    anchor, mean = twin.start.copy(), twin.gradient(twin.start)

    def advance(state, i):
        estimate = twin.sample_gradient(state[0], i) - twin.sample_gradient(anchor, i) + mean
        return (twin.prox(state[0] - step * estimate, step),)

    return (twin.start,), advance


def saga(twin, step):
    """With a table of whole gradients. Each change is entered a step late, or JAX would copy it."""

    def advance(state, i):
        x, mean, last, change, table = state
        table = twin.add(table, last, change)
        change = twin.sample_gradient(x, i) - table[i]
        x = twin.prox(x - step * (change + mean), step)
        return x, mean + change / twin.samples, i, change, table

    table = twin.xp.zeros((twin.samples, twin.start.size), twin.start.dtype)
    return (twin.start, 0 * twin.start, np.uint32(0), 0 * twin.start, table), advance


def runner(twin, method, step):
    """A function that makes one step for each index, from the start, and gives x.

    SAGA's table, the only matrix in any state, is kept between calls, to save copying it.
    """
    start, advance = method(twin, step)
    if twin.xp is np:

        def run(indices):
            state = tuple(part.copy() if np.ndim(part) == 1 else part for part in start)
            for i in indices.tolist():
                state = advance(state, i)
            return state[0]

        return run
    jax = peer("jax")
    tables = [part for part in start if np.ndim(part) == 2]
    vectors = start[: len(start) - len(tables)]

    @partial(jax.jit, donate_argnums=1)
    def scan(vectors, tables, drawn):
        state = jax.lax.scan(lambda s, i: (advance(s, i), None), (*vectors, *tables), drawn)[0]
        return state[0], state[len(vectors) :]

    def run_compiled(indices):
        x, tables[:] = scan(vectors, tables, indices)
        return np.asarray(x)

    return run_compiled
