"""Time one act-and-learn DHP step in JAX: float32, on one thread of the CPU.

A 4-16-1 actor and a 4-16-4 critic both learn by plain SGD at every step (Lendaris and Shannon,
strategy 1), on Barto's cart-pole with friction. The state is (position, velocity, angle, rate).

Prints {"version", "jit_us", "scan_us"}: CPU microseconds per step, one figure per repeat, for the
step called from Python and for the step inside `lax.scan`. Needs no system packages.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

HIDDEN = 16
ACTOR_SIZE = (4 + 1) * HIDDEN + (HIDDEN + 1) * 1
CRITIC_SIZE = (4 + 1) * HIDDEN + (HIDDEN + 1) * 4
ACTOR_RATE, CRITIC_RATE = 0.001, 0.001
DISCOUNT = 0.95
STEPS = 20_000  # per repeat

XLA_FLAGS = [
    "--xla_cpu_multi_thread_eigen=false",
    "--xla_cpu_enable_fast_math=true",
    "--xla_cpu_prefer_vector_width=512",
    # Compile a whole loop into one kernel rather than dispatch its operations one by one.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000",
]

PERIOD = 0.02  # s
FORCE_LIMIT = 10.0  # N
GRAVITY = 9.8  # m/s²
TOTAL_MASS, POLE_MASS = 1.1, 0.1  # kg
HALF_LENGTH = 0.5  # m
CART_FRICTION, POLE_FRICTION = 5e-4, 2e-6


def slope(state: Array, force: Array) -> Array:
    """Return the time derivative of the state. Barto, Sutton and Anderson, 1983."""
    _, velocity, angle, rate = state
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    moment = POLE_MASS * HALF_LENGTH
    push = (force + moment * rate**2 * sin - CART_FRICTION * jnp.sign(velocity)) / TOTAL_MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / TOTAL_MASS)
    spin = (GRAVITY * sin - cos * push - POLE_FRICTION * rate / moment) / inertia
    return jnp.stack([velocity, push - moment * spin * cos / TOTAL_MASS, rate, spin])


def model(state: Array, force: Array) -> Array:
    """Return the state one period later, by one RK4 step."""
    k1 = slope(state, force)
    k2 = slope(state + PERIOD / 2 * k1, force)
    k3 = slope(state + PERIOD / 2 * k2, force)
    k4 = slope(state + PERIOD * k3, force)
    return state + PERIOD / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def cost(state: Array) -> Array:
    """Return U = 0.25 angle² + 0.0036 position²."""
    return 0.25 * state[2] ** 2 + 0.0036 * state[0] ** 2


def network(weights: Array, state: Array) -> Array:
    """Return the linear outputs of a network with one tanh layer and flat weights."""
    first, first_bias, second = jnp.split(weights, [4 * HIDDEN, 5 * HIDDEN])
    second = second.reshape(HIDDEN + 1, -1)
    hidden = jnp.tanh(state @ first.reshape(4, HIDDEN) + first_bias)
    return hidden @ second[:-1] + second[-1]


def actor(weights: Array, state: Array) -> Array:
    """Return the force."""
    return FORCE_LIMIT * jnp.tanh(network(weights, state)[0])


def act_and_learn(weights: Array, state: Array) -> tuple[Array, Array]:
    """Return the updated weights (the actor's, then the critic's) and the action.

        λ°(t) = ∂U/∂x + gamma Aᵀ λ(t+1) + (∂u/∂x)ᵀ gamma Bᵀ λ(t+1)

    The critic moves towards λ°: Lendaris and Shannon, equation 6, with ∂U/∂u = 0.
    """
    actor_weights, critic_weights = jnp.split(weights, [ACTOR_SIZE])
    action, actor_vjp = jax.vjp(actor, actor_weights, state)
    next_state, model_vjp = jax.vjp(model, state, action)
    state_pull, action_pull = model_vjp(DISCOUNT * network(critic_weights, next_state))
    actor_gradient, actor_pull = actor_vjp(action_pull)
    costate, critic_vjp = jax.vjp(network, critic_weights, state)
    critic_gradient, _ = critic_vjp(costate - (jax.grad(cost)(state) + state_pull + actor_pull))
    descent = jnp.concatenate([ACTOR_RATE * actor_gradient, CRITIC_RATE * critic_gradient])
    return weights - descent, action


@partial(jax.jit, donate_argnums=0)
def jit_step(weights: Array, state: Array) -> tuple[Array, Array]:
    """Do `act_and_learn` in a loop of one pass, which XLA compiles into a single kernel.

    The condition depends on the state only so that XLA cannot remove the loop.
    """
    _, weights, action = jax.lax.while_loop(
        lambda carry: carry[0],
        lambda carry: (False, *act_and_learn(carry[1], state)),
        (jnp.isfinite(state[0]), weights, jnp.float32(0)),
    )
    return weights, action


def run_jit(weights: Array, observations: NDArray[np.float32]) -> Array:
    """Step from Python as a live controller must: NumPy observation in, NumPy action out."""
    for observation in observations:
        weights, action = jit_step(weights, observation)
        np.asarray(action)
    return weights


@jax.jit
def run_scan(weights: Array, observations: NDArray[np.float32]) -> Array:
    """Take every step in one call, without returning to Python."""
    return jax.lax.scan(act_and_learn, weights, observations)[0]


def microseconds_per_step(run: Callable[[Array, NDArray[np.float32]], Array]) -> float:
    """Time one run, from fixed random weights through fixed random observations."""
    random = np.random.default_rng(0)
    weights = jnp.array(random.uniform(-0.1, 0.1, ACTOR_SIZE + CRITIC_SIZE), jnp.float32)
    observations = random.uniform(-0.3, 0.3, (STEPS, 4)).astype(np.float32)
    start = time.process_time()
    weights = run(weights, observations).block_until_ready()
    seconds = time.process_time() - start
    if not np.isfinite(weights).all():
        sys.exit("The weights diverged, so the timing is void. Lower the learning rates.")
    return 1e6 * seconds / STEPS


def main() -> None:
    """Time both ways of stepping and print the figures."""
    parser = argparse.ArgumentParser(description="Time a DHP step in JAX.")
    parser.add_argument("--repeats", type=int, default=7, help="timed runs of each kind")
    arguments = parser.parse_args()

    # JAX reads all of these at its first computation, and sizes its thread pool by the affinity.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["XLA_FLAGS"] = " ".join(XLA_FLAGS)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    figures = {}
    for name, run in (("jit_us", run_jit), ("scan_us", run_scan)):
        microseconds_per_step(run)  # compiles
        figures[name] = [microseconds_per_step(run) for _ in range(arguments.repeats)]
    print(json.dumps({"version": jax.__version__, **figures}))


if __name__ == "__main__":
    main()
