"""Models trained by JAX with optax, PyTorch and scikit-learn.

Each trainer gives a function that makes a case's steps from its start, sampling included, and a
function that turns the result into fastprox's flat vector.
"""

import dataclasses
import warnings

import numpy as np

import fastprox as fp
from bench.peers import peer


@dataclasses.dataclass
class Case:
    """A network of these widths, or a polynomial of the order `widths`, and how to train it."""

    widths: tuple | int
    activation: str | None
    X: np.ndarray
    y: np.ndarray
    method: fp.Method
    steps: int

    def __post_init__(self):
        self.classifies = self.y.dtype.kind == "i"
        if self.activation:
            self.model = fp.models.mlp(self.widths, self.activation, dtype=np.float32)
        else:
            self.model = fp.models.polynomial(self.widths, dtype=np.float32)
        loss = fp.losses.SoftmaxCrossEntropy() if self.classifies else fp.losses.Squared()
        self.problem = fp.Problem(fp.ModelFit(self.model, self.X, self.y, loss))
        #: None for a full gradient.
        self.batch_size = getattr(self.method, "batch_size", None)


def _network(layers, activation, h):
    for W, b in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        h = activation(h @ W + b)
    return h @ layers[-2] + layers[-1]


def _flat(arrays):
    return np.concatenate([np.asarray(array) for array in arrays], axis=None)


def fastprox(case):
    return lambda: fp.Run(case.problem, case.method).advance(case.steps).x, np.asarray


def jax_scan(case, unroll=1):
    jax, optax = peer("jax"), peer("optax")
    jax.config.update("jax_enable_x64", False)  # other benchmarks turn it on
    jnp = jax.numpy
    activations = {"tanh": jnp.tanh, "relu": jax.nn.relu}
    activations["leaky_relu"] = lambda z: jax.nn.leaky_relu(z, 0.2)
    rule = (optax.adam if isinstance(case.method, fp.Adam) else optax.sgd)(case.method.step)

    def loss(params, x, y):
        if not case.activation:
            terms = (params[0][k] * x[0] ** (k + 1) for k in range(case.widths))
            return (sum(terms, params[1]) - y) ** 2
        scores = _network(params, activations[case.activation], x)
        if case.classifies:
            return optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()
        return jnp.mean((scores[..., 0] - y) ** 2)

    @jax.jit
    def train(params, X, y, indices):
        def step(carry, batch):
            params, state = carry
            samples = (X, y) if batch is None else (X[batch], y[batch])
            updates, state = rule.update(jax.grad(loss)(params, *samples), state)
            return (optax.apply_updates(params, updates), state), None

        start = (params, rule.init(params))
        return jax.lax.scan(step, start, indices, length=case.steps, unroll=unroll)[0][0]

    params = [jnp.asarray(array) for array in case.model.params.values()]
    X, y = jnp.asarray(case.X, jnp.float32), jnp.asarray(case.y)
    shape = (case.steps,) if case.batch_size == 1 else (case.steps, case.batch_size)

    def run():
        # NumPy draws indices faster than jax.random does.
        random = np.random.default_rng(0)
        indices = random.integers(len(y), size=shape, dtype=np.int32) if case.batch_size else None
        return jax.block_until_ready(train(params, X, y, indices))

    return run, _flat


def pytorch(case):
    torch = peer("torch", "bench-full")
    functional = torch.nn.functional
    activations = {"tanh": torch.tanh, "relu": torch.relu}
    activations["leaky_relu"] = lambda z: functional.leaky_relu(z, 0.2)
    rule = torch.optim.Adam if isinstance(case.method, fp.Adam) else torch.optim.SGD
    X, y = (torch.tensor(array, dtype=torch.float32) for array in (case.X, case.y))

    def run():
        params = [torch.tensor(array, requires_grad=True) for array in case.model.params.values()]
        optimiser = rule(params, lr=case.method.step, fused=True)
        batches = [slice(None)] * case.steps
        if case.batch_size:
            generator = torch.Generator().manual_seed(0)
            batches = torch.randint(len(y), (case.steps, case.batch_size), generator=generator)
        for batch in batches:
            optimiser.zero_grad()
            scores = _network(params, activations[case.activation], X[batch])
            functional.mse_loss(scores[:, 0], y[batch]).backward()
            optimiser.step()
        return [array.detach() for array in params]

    return run, _flat


def sgd_regressor(case):
    """It is given the powers ready-made. Its loss has a factor 1/2, so its step is doubled."""
    linear_model = peer("sklearn.linear_model")
    powers = (case.X ** np.arange(1, case.widths + 1)).astype(np.float32)
    y, params = case.y.astype(np.float32), case.model.params
    regressor = linear_model.SGDRegressor(
        penalty=None,
        learning_rate="constant",
        eta0=2 * case.method.step,
        max_iter=case.steps // len(y),
        tol=None,
        random_state=0,
    )

    def run():
        with warnings.catch_warnings(action="ignore"):
            return regressor.fit(powers, y, params["w"].copy(), params["b"].reshape(1).copy())

    return run, lambda fitted: _flat([fitted.coef_, fitted.intercept_])
