"""Other libraries on: minimise x'Qx / 2 + q'x over a box, from zero.

Each function builds what its library needs, untimed, and gives a function from a budget to x.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import blas

from bench.peers import peer
from fastprox.study import plain_loops


class BoxQuadratic(NamedTuple):
    Q: np.ndarray
    q: np.ndarray
    lower: float
    upper: float
    lipschitz: float

    def start(self):
        return np.zeros_like(self.q)


def numpy_gradient(data, accelerated, product=None):
    product = product or data.Q.__matmul__
    loop = plain_loops.accelerated_gradient if accelerated else plain_loops.proximal_gradient
    box = (data.lower, data.upper)
    return lambda count: loop(
        lambda x: product(x) + data.q, box, 1 / data.lipschitz, data.start(), count
    )


def symv_gradient(data, accelerated):
    """The NumPy loop, on the BLAS product that reads half of Q."""
    symv, fortran = blas.get_blas_funcs("symv", [data.Q]), np.asfortranarray(data.Q)
    return numpy_gradient(data, accelerated, lambda x: symv(1.0, fortran, x))


def _jax():
    jax = peer("jax")
    jax.config.update("jax_enable_x64", True)
    return jax, jax.numpy


def jax_gradient(data, accelerated):
    jax, jnp = _jax()

    @jax.jit
    def run(Q, q, count):
        def step(y):
            return jnp.clip(y - (Q @ y + q) / data.lipschitz, data.lower, data.upper)

        def accelerate(_, state):
            x, previous, t = state
            next_t = (1 + jnp.sqrt(1 + 4 * t * t)) / 2
            return step(x + (t - 1) / next_t * (x - previous)), x, next_t

        x = jnp.zeros_like(q)
        if accelerated:
            return jax.lax.fori_loop(0, count, accelerate, (x, x, jnp.ones((), q.dtype)))[0]
        return jax.lax.fori_loop(0, count, lambda _, x: step(x), x)

    Q, q = jnp.asarray(data.Q), jnp.asarray(data.q)
    return lambda count: np.asarray(run(Q, q, count))


def copt_gradient(data, accelerated):
    copt = peer("copt")

    def value_and_gradient(x):
        gradient = data.Q @ x + data.q
        return x @ (gradient + data.q) / 2, gradient

    return lambda count: (
        copt.minimize_proximal_gradient(
            value_and_gradient,
            data.start(),
            prox=lambda v, step: v.clip(data.lower, data.upper),
            jac=True,
            step=lambda _: 1 / data.lipschitz,
            accelerated=accelerated,
            tol=0,
            max_iter=count - 1,  # it makes one more than this
        ).x
    )


def pyproximal_gradient(data, accelerated):
    pyproximal = peer("pyproximal")
    f = pyproximal.Quadratic(peer("pylops").MatrixMult(data.Q, dtype=data.Q.dtype), data.q)
    g = pyproximal.Box(data.lower, data.upper)
    return lambda count: pyproximal.optimization.primal.ProximalGradient(
        f,
        g,
        data.start(),
        tau=1 / data.lipschitz,
        niter=count,
        acceleration="fista" if accelerated else None,
    )


GRADIENT_PEERS = {
    "NumPy": numpy_gradient,
    "BLAS symv": symv_gradient,
    "JAX": jax_gradient,
    "copt": copt_gradient,
    "pyproximal": pyproximal_gradient,
}


def numpy_coordinate(data):
    box, steps = (data.lower, data.upper), 1 / data.Q.diagonal()
    return lambda count: plain_loops.coordinate_gradient(
        data.Q, data.q, box, steps, data.start(), count
    )


def jax_coordinate(data):
    jax, jnp = _jax()

    def run(Q, q, steps, key, count):
        def update(x, i):
            moved = x[i] - steps[i] * (Q[i] @ x + q[i])
            return x.at[i].set(jnp.clip(moved, data.lower, data.upper)), None

        indices = jax.random.randint(key, (count,), 0, q.size, jnp.uint32)
        return jax.lax.scan(update, jnp.zeros_like(q), indices)[0]

    compiled = jax.jit(run, static_argnums=4)
    arguments = (*map(jnp.asarray, (data.Q, data.q, 1 / data.Q.diagonal())), jax.random.key(0))
    return lambda count: np.asarray(compiled(*arguments, count))


COORDINATE_PEERS = {"NumPy": numpy_coordinate, "JAX": jax_coordinate}


def lbfgsb(data):
    bounds = optimize.Bounds(np.full(data.q.size, data.lower), np.full(data.q.size, data.upper))

    def value_and_gradient(x):
        gradient = data.Q @ x + data.q
        return x @ (gradient + data.q) / 2, gradient

    def run(count):
        options = {"maxiter": count, "maxfun": 10 * count + 10, "ftol": 0, "gtol": 0}
        return optimize.minimize(
            value_and_gradient,
            data.start(),
            method="L-BFGS-B",
            jac=True,
            bounds=bounds,
            options=options,
        ).x

    return run
