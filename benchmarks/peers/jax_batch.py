"""Time dhpctl's mini-batch update in JAX: float32, on one thread of the CPU.

It first repeats the update that `batch_case.py` wrote down, and stops unless its gradients and its
steps agree with dhpctl's. The timed work is dhpctl's too: drawing starts, the gradients, the SOAP
steps, and fresh eigenbases every 50 updates. Those 50 are one call, with no return to Python.

Prints {"version", "errors"} once it is ready. Then each line of input is a number of updates to do,
and is answered with the CPU microseconds for one lane's step.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax_networks import MOMENTUM, Layer, Looped, Merged, Soap, network
from jax_vgl import Batch

RENEWAL = 50  # updates from one eigenbasis to the next
TOLERANCE = 2e-3
ROLES = ("actor", "critic")

XLA_FLAGS = [
    "--xla_cpu_multi_thread_eigen=false",
    "--xla_cpu_enable_fast_math=true",
    "--xla_cpu_prefer_vector_width=512",
]
#: Networks up to this wide run fastest with each loop as one kernel, which calls no library.
NARROW = 32
NARROW_FLAGS = [
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
    # With its usual tiles, XLA takes gigabytes to compile SOAP's products.
    ",xla_llvm_ir_gemm_tile_size=4:4:2*vectwidth",
    "--xla_cpu_experimental_ynn_fusion_type=",
]


class Learner(NamedTuple):
    """What one update leaves for the next."""

    actor: Soap
    critic: Soap
    state: Array
    age: Array
    count: Array


def read_case(file: str) -> SimpleNamespace:
    """Return the file's numbers as Python's, and its arrays in single precision."""
    with np.load(file) as saved:
        return SimpleNamespace(
            **{name: np.float32(each) if each.ndim else each.item() for name, each in saved.items()}
        )


def _soap(case: SimpleNamespace, name: str, outputs: int) -> Soap:
    """Cut dhpctl's flat arrays into layers."""
    weights, mean, square, squares, usual = (
        getattr(case, name + part) for part in ("", "_mean", "_square", "_squares", "_usual")
    )
    flat, layers, reads = np.array([weights, mean, square]), [], 1 + len(case.state_scale)
    for writes in (*map(int, case.hidden), outputs):
        own, flat = np.hsplit(flat, [writes * reads])
        left, right, squares = np.hsplit(squares, [writes**2, writes**2 + reads**2])
        pairs = zip(left.reshape(2, writes, writes), right.reshape(2, reads, reads), strict=True)
        averages = own[1:].reshape(2, reads, writes)
        layers.append(Layer(own[0].reshape(writes, reads), *averages, *pairs))
        reads += writes
    return Soap(layers, usual[0])


def _soaps(case: SimpleNamespace, when: str) -> list[Soap]:
    outputs = len(case.action_scale), len(case.state_scale)
    return [_soap(case, f"{when}_{role}", size) for role, size in zip(ROLES, outputs, strict=True)]


def first_learner(case: SimpleNamespace, layout: Looped) -> Learner:
    """Return dhpctl's learner as it was before the update."""
    actor, critic = _soaps(case, "before")
    state, age = layout.turn(case.before_state[0]), layout.turn(case.before_age[0])
    return jax.tree.map(jnp.array, Learner(actor, critic, state, age, np.float32(case.updates)))


def updater(case: SimpleNamespace, layout: Looped) -> Callable[[Learner, np.ndarray], Learner]:
    """Return a function that does an update for each (state, lane) array of fresh starts."""
    batch = Batch(case, layout)

    def with_networks(learner: Learner) -> Any:
        # Carried from update to update, so that XLA cannot turn the weights anew at every step.
        return learner, *(network(layout, soap.matrices) for soap in learner[:2])

    def update(carry: Any, fresh: Array) -> tuple[Any, None]:
        (actor, critic, state, age, count), *networks = carry
        going = (batch.gate(state) > 0.2) & (age < case.lifetime)
        start = jnp.where(going, state, layout.turn(fresh))
        *gradients, state = batch.gradients(*networks, start, (actor.matrices, critic.matrices))
        actor = actor.step(gradients[0], count + 1, case.actor_rate)
        critic = critic.step(gradients[1], count + 1, case.critic_rate)
        age = going * age + case.window
        return with_networks(Learner(actor, critic, state, age, count + 1)), None

    def updates(learner: Learner, starts: Array) -> Learner:
        learner = lax.scan(update, with_networks(learner), starts)[0][0]
        return learner._replace(actor=learner.actor.renewed(), critic=learner.critic.renewed())

    return jax.jit(updates, donate_argnums=0)


def errors(case: SimpleNamespace, learner: Learner) -> dict[str, float]:
    """Compare one update with dhpctl's. What it adds to the running mean is the gradient."""
    found, parts = {}, (_soaps(case, "before"), _soaps(case, "after"), learner[:2])
    for role, *soaps in zip(ROLES, *parts, strict=True):
        for label, kept, matrix in (
            ("gradient", MOMENTUM, lambda layer: layer.plain(layer.mean)),
            ("step", 1, lambda layer: layer.weights),
        ):
            before, after, own = (
                np.concatenate([np.ravel(matrix(layer)) for layer in soap.layers]) for soap in soaps
            )
            size = np.linalg.norm(after - kept * before)
            found[f"{role}_{label}"] = float(np.linalg.norm(own - after) / size)
    return found


def draw_starts(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draw states as `dhpctl.learning.trials.Starts` does."""
    place, resting, rest, radius = random.random((4, *shape), dtype=np.float32)
    states = (2 * np.clip(1.1 * place - 0.05, 0, 1) - 1) * np.where(resting < 0.3, rest**2, 1)
    return states * np.minimum(3 * radius[:, :1] + 0.05, 1)


def microseconds_per_sample(
    case: SimpleNamespace, updates: Callable, learner: Learner, count: int
) -> float:
    """Time a run of `count` updates."""
    random, (states, lanes) = np.random.default_rng(0), case.before_state[0].shape
    start = time.process_time()
    for _ in range(count // RENEWAL):
        learner = updates(learner, draw_starts(random, (RENEWAL, states, lanes)))
    jax.block_until_ready(learner)
    seconds = time.process_time() - start
    if not all(np.isfinite(each).all() for each in jax.tree.leaves(learner)):
        sys.exit("The weights diverged, so the timing is void. Lower the pace in batch_case.py.")
    return 1e6 * seconds / (count * case.window * lanes)


def main() -> None:
    """Check one update, time many, and print the figures."""
    parser = argparse.ArgumentParser(description="Time dhpctl's mini-batch update in JAX.")
    parser.add_argument("case", help="the .npz file that batch_case.write_case wrote")
    case = read_case(parser.parse_args().case)
    layout, flags = (Looped(), NARROW_FLAGS) if max(case.hidden) <= NARROW else (Merged(), [])

    # JAX reads all of these at its first computation, and sizes its thread pool by the affinity.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["XLA_FLAGS"] = " ".join(XLA_FLAGS + flags)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    updates, fresh = updater(case, layout), case.before_pool[case.updates % len(case.before_pool)]
    found = errors(case, updates(first_learner(case, layout), fresh[None]))
    if not all(error < TOLERANCE for error in found.values()):
        sys.exit(f"This update differs from dhpctl's by {found}. Make jax_vgl.py match it.")
    microseconds_per_sample(case, updates, first_learner(case, layout), RENEWAL)  # compiles
    print(json.dumps({"version": jax.__version__, "errors": found}), flush=True)
    for line in sys.stdin:
        learner = first_learner(case, layout)
        print(microseconds_per_sample(case, updates, learner, int(line)), flush=True)


if __name__ == "__main__":
    main()
