"""JAX. Its thread count is that of the cores that the process may use."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from problem import Entry, Problem, looped

from entrants import Stage

Tree = Any

jax.config.update("jax_cpu_enable_async_dispatch", False)


def gelu(problem: Problem, _: Stage) -> Iterator[Entry]:
    x = jnp.array(problem.inputs[0])
    function = jax.jit(lambda x: jax.nn.gelu(x * 1.5 + 0.25))
    yield looped("JAX", lambda: function(x).block_until_ready())


def cross_entropy(logits: Tree, labels: Tree) -> Tree:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def mse_loss(prediction: Tree, target: Tree) -> Tree:
    return jnp.square(prediction - target).mean()


LOSSES = {"cross_entropy": cross_entropy, "mse_loss": mse_loss}
ACTIVATIONS = {"ReLU": jax.nn.relu, "Tanh": jnp.tanh}


def adam_step(objective: Callable[..., Tree], state: Tree, x: Tree, y: Tree) -> Tree:
    """The state is the last loss, the count of steps, the weights and their two moments."""
    _, count, weights, first, second = state
    loss, gradients = jax.value_and_grad(objective)(weights, x, y)
    count += 1
    correction = jnp.sqrt(1 - 0.999**count)
    rate = 1e-3 * correction / (1 - 0.9**count)
    first = [0.9 * m + 0.1 * g for m, g in zip(first, gradients, strict=True)]
    second = [0.999 * v + 0.001 * g * g for v, g in zip(second, gradients, strict=True)]
    weights = [
        w - rate * m / (jnp.sqrt(v) + 1e-8 * correction)
        for w, m, v in zip(weights, first, second, strict=True)
    ]
    return loss, count, weights, first, second


def step(problem: Problem, _: Stage) -> Iterator[Entry]:
    """Of a network of three dense layers."""
    activation = ACTIVATIONS[type(problem.network[1]).__name__]
    batch = [jnp.array(array) for array in problem.inputs]

    def objective(weights: Tree, x: Tree, y: Tree) -> Tree:
        w1, b1, w2, b2, w3, b3 = weights
        hidden = activation(activation(x @ w1 + b1) @ w2 + b2)
        return LOSSES[str(problem.loss)](hidden @ w3 + b3, y)

    def entry(name: str, advance: Callable[[Tree, int], Tree]) -> Entry:
        weights = [jnp.array(array.T) for array in problem.weights.values()]
        moments = ([jnp.zeros_like(w) for w in weights] for _ in range(2))
        state = jnp.zeros(()), jnp.zeros(()), weights, *moments

        def run(calls: int) -> None:
            nonlocal state
            state = advance(state, calls)
            state[0].block_until_ready()

        return Entry(name, run, lambda: np.array(state[0]))

    once = jax.jit(partial(adam_step, objective), donate_argnums=0)

    def from_python(state: Tree, calls: int) -> Tree:
        for _ in range(calls):
            state = once(state, *batch)
        return state

    def inside(state: Tree, calls: int, x: Tree, y: Tree) -> Tree:
        return jax.lax.fori_loop(0, calls, lambda _, s: adam_step(objective, s, x, y), state)

    many = jax.jit(inside, donate_argnums=0)
    yield entry("JAX", from_python)
    yield entry("JAX, looped inside jit", lambda state, calls: many(state, calls, *batch))
