"""The gradients of dhpctl's mini-batch VGL(λ) in JAX, for the chain in `plants/pendulums.py`.

States and actions are scaled, as in `dhpctl.learning.graph`, and the constants are those of
`dhpctl.learning.batch` and `potential`. Only the rollout and the sweep back are sequential.
"""

from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, tree
from jax_networks import Looped, Network, backward, forward, weight_gradient

LOST = 20.25  # half-ranges from rest
TRUST, PROBE, HUBER, VALUE_WEIGHT = 24.0, 0.01, 0.3, 6.0


@jax.custom_jvp
def _sin(x: Array) -> Array:
    """Return the sine by a polynomial, which XLA runs faster than its own."""
    turns = jnp.round(x / np.pi)
    rest = (x - turns * np.pi) * (1 - 2 * (turns - 2 * jnp.floor(turns / 2)))
    s = rest * rest
    return rest * (
        1 + s * (-0.16666657 + s * (8.3330173e-3 + s * (-1.9806615e-4 + s * 2.60005e-6)))
    )


_sin.defjvps(lambda change, _, x: change * _sin(x + np.pi / 2))


def _size(value: Array) -> Array:
    return jnp.sqrt(jnp.maximum(value, 0)) + 0.1


class Batch:
    """One window of every lane. `case` holds what `batch_case.py` wrote."""

    def __init__(self, case: SimpleNamespace, layout: Looped) -> None:
        self.case, self.layout = case, layout
        links, motors = len(case.state_scale) // 2, np.arange(len(case.action_scale))
        twists = np.diff(np.eye(links, dtype=np.float32), axis=0)
        self._springs = -case.spring * twists.T @ twists
        self._motors = np.zeros((links, len(motors)), np.float32)
        self._motors[motors * links // len(motors), motors] = case.action_scale
        self._state_scale, self._actor_scale, self._state_weight, self._action_weight = (
            layout.turn(each[:, None])
            for each in (
                case.state_scale,
                case.actor_scale,
                case.state_weight * case.state_scale**2,
                case.action_weight * case.action_scale**2,
            )
        )

    def gate(self, state: Array) -> Array:
        """Return 0 at rest, rising to 1."""
        return 1 - self.case.gate**4 / (self._dot(state, state) ** 2 + self.case.gate**4)

    def gradients(
        self, actor: Network, critic: Network, start: Array, like: tuple[list[Array], list[Array]]
    ) -> tuple[list[Array], list[Array], Array]:
        """Return both networks' gradients, shaped as in `like`, and the last state."""
        layout, window, apart = self.layout, self.case.window, self.case.apart
        last, tape = lax.scan(lambda state, _: self._step(actor, state), start, length=window)
        units, wish = tape[:2]
        sampled = jnp.concatenate([units[0][::apart], last[None]])
        estimates = layout.each(lambda state: self._estimate(critic, state), sampled)
        said = estimates[:2]
        _, (targets, values, pushes) = lax.scan(
            lambda later, now: self._step_back(actor, said, later, *now),
            (said[0][-1], said[1][-1]),
            (jnp.arange(window), tape),
            reverse=True,
        )
        for_actor = tree.map(lambda x: x[self.case.phase :: apart // 2], (units, wish, pushes))
        for_critic = tree.map(lambda x: x[:-1], estimates), targets[::apart], values[::apart]
        return (
            layout.total(lambda step: self._teach_actor(actor, *step), for_actor, like[0]),
            layout.total(lambda step: self._teach_critic(critic, *step), for_critic, like[1]),
            last,
        )

    def _dot(self, x: Array, y: Array) -> Array:
        return (x * y).sum(self.layout.axis, keepdims=True)

    def _times(self, matrix: np.ndarray, x: Array) -> Array:
        return self.layout.times(np.ascontiguousarray(self.layout.turn(matrix)), x)

    def _advance(self, state: Array, action: Array) -> Array:
        """Return the next state, by RK4."""
        case, h, torque = self.case, self.case.substep, self._times(self._motors, action)

        def spin(angle: Array, rate: Array) -> Array:
            own = case.gravity * _sin(angle) + case.damping * rate
            return self._times(self._springs, angle) + torque - own

        angle, rate = jnp.split(state * self._state_scale, 2, self.layout.axis)
        for _ in range(case.substeps):
            rates, spins = [rate], [spin(angle, rate)]
            for span in (h / 2, h / 2, h):
                rates.append(rate + span * spins[-1])
                spins.append(spin(angle + span * rates[-2], rates[-1]))
            angle, rate = (
                x + h / 6 * (k[0] + 2 * (k[1] + k[2]) + k[3])
                for x, k in ((angle, rates), (rate, spins))
            )
        return jnp.concatenate([angle, rate], self.layout.axis) / self._state_scale

    def _step(self, actor: Network, state: Array) -> tuple[Array, Any]:
        units, outputs = forward(self.layout, actor, state)
        linear = self._times(self.case.actor_law, state)
        gap = self._actor_scale * outputs - linear
        wish = linear + self.gate(state) * gap
        action = jnp.clip(wish, -1, 1)
        later, model_back = jax.vjp(self._advance, state, action)
        alive = self._dot(later, later) < LOST**2
        cost = self._dot(self._state_weight, state**2) + self._dot(self._action_weight, action**2)
        cost *= jnp.where(alive, 1, self.case.failure)
        return jnp.where(alive, later, 0), (units, wish, gap, cost, model_back)

    def _estimate(self, critic: Network, state: Array) -> Any:
        """Return the critic's costate and value, and its units and their slopes."""
        units, outputs = forward(self.layout, critic, state)
        costate, *slopes = backward(self.layout, critic, units, 2 * outputs)
        gate, linear = self.gate(state), self._times(self.case.critic_law, state)
        near = self._dot(state, linear) / 2
        value = jnp.maximum(near + gate * (self._dot(outputs, outputs) - near), 0)
        return linear + gate * (costate - linear), value, gate, units, slopes

    def _step_back(self, actor: Network, said: Any, later: Any, t: Array, step: Any) -> Any:
        """Carry the costate and the value back a step, and return the step's lessons too."""
        case, (units, wish, gap, cost, model_back) = self.case, step
        state, action = units[0], jnp.clip(wish, -1, 1)
        target, action_slope = model_back(case.discount * later[0])
        action_slope += 2 * self._action_weight * action
        wish_slope = jnp.where(action == wish, action_slope, 0)
        gate, gate_back = jax.vjp(self.gate, state)
        target += (
            2 * self._state_weight * state
            + backward(self.layout, actor, units, gate * self._actor_scale * wish_slope)[0]
            + self._times(case.actor_law.T, (1 - gate) * wish_slope)
            + gate_back(self._dot(wish_slope, gap))[0]
        )
        value = jnp.minimum(cost + case.discount * later[1], 1e9)
        whitened = self._times(case.metric, target)
        length = jnp.sqrt(self._dot(whitened, whitened))
        trusted = jnp.where(length < 1e15, jnp.minimum(TRUST * _size(value) / length, 1), 0)
        target = jnp.where(trusted > 0, trusted * target, 0)
        push = jnp.where(trusted > 0, action_slope * trusted / _size(value), 0)
        share = jnp.where(t % case.apart == 0, 1 - case.trace, 0)
        blend = tree.map(lambda x, y: x + share * (y[t // case.apart] - x), (target, value), said)
        return blend, (target, value, push)

    def _teach_actor(self, actor: Network, units: Any, wish: Array, push: Array) -> list[Array]:
        over = wish - jnp.clip(wish, -1, 1)
        slope = jnp.where((over == 0) | (over * push > 0), push, 0) / (1 + 0.2 * abs(over))
        slope *= self.gate(units[0]) * self._actor_scale
        return weight_gradient(self.layout, units, backward(self.layout, actor, units, slope)[1:])

    def _teach_critic(self, critic: Network, said: Any, target: Array, worth: Array) -> list[Array]:
        layout, (costate, value, gate, units, slopes) = self.layout, said
        usual, whitened = _size(value), self._times(self.case.metric, costate - target)
        pull = gate / jnp.maximum(jnp.sqrt(self._dot(whitened, whitened)) / HUBER, usual)
        error = self._times(self.case.metric, whitened)
        norm = jnp.sqrt(self._dot(error, error) + 1e-30)
        rise = pull * norm / PROBE
        probe, outputs = forward(layout, critic, units[0] + error * (PROBE / norm))
        miss = jnp.clip((value - worth) / usual**2, -HUBER, HUBER)
        factor = VALUE_WEIGHT * miss * usual * gate - rise
        return tree.map(
            jnp.add,
            weight_gradient(layout, probe, backward(layout, critic, probe, 2 * rise * outputs)[1:]),
            weight_gradient(layout, units, [factor * slope for slope in slopes]),
        )
