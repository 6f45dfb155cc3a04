"""The papers' per-sample update rules, as equations to be compiled.

With U the cost, J the critic's value, G its costate, x' the model's next state, and D/Dx the
derivative through the policy, each period does:

    TD(λ)    δ = U + γ J(x') − J(x)                 z ← γλ z + ∂J/∂w           w += α z δ
    VGL(λ)   δ = DU/Dx + γ (Dx'/Dx) G(x') − G(x)    Z ← γλ Z Dx/Dx₋₁ + ∂G/∂w   w += α Z δ
    actor    v −= β (∂u/∂v) (∂U/∂u + γ (∂x'/∂u) G(x'))

DHP is VGL(0). Sarsa, with Q = U + γ J(x'), is TD times γ² that skips each episode's first step
(Fairbank and Alonso, 2012). The strategies of Lendaris and Shannon say when steps are taken:

    1  both networks every period
    2  the critic for one epoch, then the actor for one epoch
    4  as 1, but the next state is judged by a copy of the critic made once an epoch
"""

from typing import Any, Generic, NamedTuple, TypeVar

import casadi as ca
import numpy as np

from dhpctl.arrays import Indices
from dhpctl.dynamics.program import record, replay
from dhpctl.learning.graph import Graph
from dhpctl.learning.network import FLAT, layout, pade
from dhpctl.native.compiler import POLYNOMIALS, Routine

Part = TypeVar("Part")

#: The greedy action is this many Newton steps from the steady one.
NEWTON = 2


class Memory(NamedTuple, Generic[Part]):
    """The parts of a learner's one vector, in order. Updates rewrite those up to `dials`."""

    action: Part
    step: Part  # of the episode
    periods: Part  # learned from
    actor: Part
    critic: Part
    next_critic: Part
    trace: Part
    noise: Part
    dials: Part


class Dials(NamedTuple):
    """Settings that can change with nothing compiled again."""

    actor_gain: Any
    critic_gain: Any
    discount: Any
    trace: Any
    epoch: Any
    reach: Any  # nothing is learned from a state with a scaled entry beyond this


def forward(layers: Indices, weights: ca.SX, inputs: list[ca.SX]) -> ca.SX:
    """Return the linear outputs of a network, laid out as in `network`."""
    units = [ca.SX(1), *inputs] + [ca.SX(1)] * int(layers[-1, 2] + layers[-1, 3] - 1 - len(inputs))
    for index, (first, reads, written, writes, at) in enumerate(layers.tolist(), start=1):
        matrix = ca.reshape(weights[at : at + reads * writes], reads, writes).T
        sums = matrix @ ca.vertcat(*units[first : first + reads])
        units[written : written + writes] = (
            sums if index == len(layers) else ca.tanh(sums)
        ).elements()
    return sums


def _without_tanh(function: ca.Function) -> ca.Function:
    """Return a function with its own tanh written out, so that only the networks' are left."""
    exact = {"tanh": lambda x: 1 - 2 / (ca.exp(2 * ca.fmin(x, 20)) + 1)}
    return replay(record(function), exact)


def _quickened(routine: Routine) -> Routine:
    """Approximate tanh, as the networks' kernels do. Done last, this keeps its derivative cheap."""
    quick = {"tanh": lambda x: pade(ca.fmin(ca.fmax(x, -FLAT), FLAT))}
    quick |= {name: POLYNOMIALS[name] for name in ("sin", "cos")}
    return routine._replace(function=replay(record(routine.function), quick))


class Rules:
    """One problem's routines. `sizes` has the length of each part of the memory."""

    def __init__(self, graph: Graph) -> None:
        self._graph, parts, problem = graph, graph.parts(), graph.problem
        self._parts = parts._replace(
            advance=_without_tanh(parts.advance), cost=_without_tanh(parts.cost)
        )
        self._learner = learner = problem.learner
        self._reads = self._columns(learner.actor_inputs), self._columns(learner.critic_inputs)
        self._judged = [i for i in self._reads[1] if i < graph.states]
        self._scalar = learner.critic == "value"
        outputs = graph.actions, 1 if self._scalar else len(self._judged)
        self.layers = [
            layout(
                [len(reads), *(hidden or []), count], bool(learner.shortcuts), bool(learner.biases)
            )
            for reads, hidden, count in zip(
                self._reads, (learner.actor_hidden, learner.critic_hidden), outputs, strict=True
            )
        ]
        actor, critic = (int(each[-1, 4] + each[-1, 1] * each[-1, 3]) for each in self.layers)
        actor, critic = actor * (learner.policy == "actor"), learner.value_weights or critic
        traced = bool(learner.trace) * critic * (graph.states if learner.method == "dhp" else 1)
        copied, m = critic * (learner.strategy == 4), graph.actions
        self.sizes = Memory(m, 1, 1, actor, critic, copied, traced, m, len(Dials._fields))

    def routines(self) -> list[Routine]:
        """Return acting, learning and the model's step, each of (x, last action, memory)."""
        graph, parts, problem = self._graph, self._parts, self._graph.problem
        x, last = ca.SX.sym("x", len(problem.states)), ca.SX.sym("last", graph.actions)
        whole, e = ca.SX.sym("memory", sum(self.sizes)), ca.SX.sym("e", graph.states)
        memory = Memory(*ca.vertsplit(whole, np.cumsum([0, *self.sizes]).tolist()))
        now = self._at(memory.step)
        slope_at = self._slope(
            memory.next_critic if self.sizes.next_critic else memory.critic, memory
        )
        wish = self._policy(e, memory, slope_at)
        low, high = ca.vertsplit(parts.bounds(e, now), graph.actions)
        noisy = ca.fmin(ca.fmax(wish + memory.noise / parts.reach(now), low), high)
        acting = ca.vertcat(parts.action(wish, last, now), memory.step + 1)
        updates = self._updates(e, wish, noisy, memory, slope_at)
        learning = ca.vertcat(parts.action(noisy, last, now), memory.step + 1, *updates)
        state = parts.state(x, last, now)
        results = [ca.substitute(each, e, state) for each in (acting, learning)]
        results.append(self._model_step(x, last, memory.step - 1))
        *own, model = (graph.routine([x, last, whole], each, "dddd") for each in results)
        return [*map(_quickened, own), model]

    def _columns(self, names: list[str] | None) -> list[int]:
        """Return the features that a network reads. The one after the last is the time."""
        graph, states = self._graph, self._graph.problem.states
        if names is None:
            return list(range(graph.features + bool(self._learner.horizon)))
        chosen = [states.names.index(each) for each in names if each in states.names]
        versines = [graph.states + int(states.wraps[:i].sum()) for i in chosen if states.wraps[i]]
        slewed = list(range(len(states), graph.states))
        return [*chosen, *slewed, *versines, *[graph.features] * (len(names) - len(chosen))]

    def _at(self, step: ca.SX) -> ca.SX:
        """Return the graph's constants at a step of the episode."""
        problem, constants = self._graph.problem, ca.SX(self._graph.symbols)
        if problem.clock is not None:
            constants[problem.clock] = step * problem.scenario.period
        return constants

    def _inputs(self, network: int, e: ca.SX, step: ca.SX) -> list[ca.SX]:
        features = self._parts.features(e, self._at(step)).elements()
        features.append(step / max((self._learner.horizon or 1) - 1, 1))
        return [features[index] for index in self._reads[network]]

    def _critic(self, e: ca.SX, weights: ca.SX, step: ca.SX) -> tuple[ca.SX, ca.SX]:
        """Return J, which is 0 for a vector critic, and G. `e` must be a symbol."""
        graph, constants = self._graph, self._at(step)
        if form := graph.problem.functions.get("value"):
            said = _without_tanh(form)(
                self._parts.physical(e, constants)[0], weights, self._own(constants)
            )
        else:
            said = forward(self.layers[1], weights, self._inputs(1, e, step))
            said = ca.tanh(said) if self._learner.critic_output == "tanh" else said
        if self._scalar:
            return said, ca.gradient(said, e)
        costate = ca.SX.zeros(graph.states)
        costate[self._judged] = said
        return ca.SX(0), costate

    def _own(self, constants: ca.SX) -> ca.SX:
        return ca.vertcat(
            ca.SX(0, 1), *constants.elements()[: len(self._graph.problem.model.values)]
        )

    def _ends(self, x: ca.SX, step: ca.SX) -> ca.SX:
        """Return whether a state, reached at `step`, is terminal."""
        horizon, given = self._learner.horizon, self._graph.problem.functions.get("terminal")
        ends = step >= horizon if horizon else ca.SX(0)
        if given:
            ends = ca.fmax(
                ends, given(x, np.zeros(self._graph.actions), self._own(self._at(step))) > 0
            )
        return ends

    def _slope(self, weights: ca.SX, memory: Memory[ca.SX]) -> Any:
        """Return the function from (e, a) to Q, its slopes in e and a, and the next state."""
        graph, parts, step = self._graph, self._parts, memory.step
        e, a, ahead = (ca.SX.sym("z", size) for size in (graph.states, graph.actions, graph.states))
        later, cost = parts.advance(e, a, self._at(step)), parts.cost(e, a, self._at(step))
        going = 1 - self._ends(parts.physical(ahead, self._at(step))[0], step + 1)
        discount = Dials(*memory.dials.elements()).discount * going
        judged = ca.vertcat(*self._critic(ahead, weights, step + 1)) * discount
        value, *costate = ca.substitute(judged, ahead, later).elements()
        both = ca.vertcat(e, a)
        slopes = ca.gradient(cost, both) + ca.jtimes(later, both, ca.vertcat(*costate), True)
        results = [cost + value, slopes[: graph.states], slopes[graph.states :], later]
        return lambda *point: ca.substitute(results, [e, a], list(point))

    def _policy(self, e: ca.SX, memory: Memory[ca.SX], slope_at: Any) -> ca.SX:
        m = self._graph.actions
        low, high = ca.vertsplit(self._parts.bounds(e, self._at(memory.step)), m)
        if self._learner.policy == "actor":
            wish = forward(self.layers[0], memory.actor, self._inputs(0, e, memory.step))
            if self._learner.actor_output == "tanh":
                return ca.tanh(wish) * (low + (wish > 0) * (high - low)) * (2 * (wish > 0) - 1)
            return ca.fmin(ca.fmax(wish, low), high)
        a, best = ca.SX.sym("a", m), ca.SX.zeros(m)
        slope = slope_at(e, a)[2]
        curvature = ca.jacobian(slope, a)
        # Where Q curves down, the step is turned round, so that it still goes downhill.
        curvature += ca.diag(ca.fabs(ca.diag(curvature)) - ca.diag(curvature) + 1e-12)
        moved = ca.fmin(ca.fmax(a - ca.solve(curvature, slope), low), high)
        for _ in range(NEWTON):
            best = ca.substitute(moved, a, best)
        return best

    def _updates(
        self, e: ca.SX, wish: ca.SX, action: ca.SX, memory: Memory[ca.SX], slope_at: Any
    ) -> list[ca.SX]:
        """Return the new memory, from `periods` to `trace`."""
        learner, dials, weights = self._learner, Dials(*memory.dials.elements()), memory.critic
        q, by_state, by_action, _ = slope_at(e, action)
        value, costate = self._critic(e, weights, memory.step)
        if learner.method == "dhp":
            said, error = costate, by_state + ca.jtimes(wish, e, by_action, True) - costate
        else:
            said, error = value, q - value
        sound = (ca.mmax(ca.fabs(e)) < dials.reach) * (ca.sum1(ca.fabs(error)) < 1e30)
        epochs = ca.floor(memory.periods / dials.epoch)
        second = epochs - 2 * ca.floor(epochs / 2)
        turns = (second, 1 - second) if learner.strategy == 2 else (1, 1)
        share = dials.discount**2 * (memory.step > 0) if learner.method == "sarsa" else 1
        error = self._only_if(sound, error) * (dials.critic_gain * turns[1])
        trace = memory.trace
        if self.sizes.trace:
            trace = ca.reshape(trace, weights.numel(), -1) + share * ca.jacobian(said, weights).T
            critic = weights + trace @ error
            if learner.method == "dhp":
                trace = trace @ ca.jacobian(slope_at(e, wish)[3], e).T
            trace = ca.if_else(sound, ca.vec(trace) * dials.discount * dials.trace, 0)
        else:
            critic = weights + ca.jtimes(said, weights, share * error, True)
        actor, copy = memory.actor, memory.next_critic
        if self.sizes.actor:
            push = self._only_if(sound, by_action) * (dials.actor_gain * turns[0])
            actor = actor - ca.jtimes(wish, actor, push, True)
        if self.sizes.next_critic:
            renewed = ca.floor((memory.periods + 1) / dials.epoch) - epochs
            copy = copy + renewed * (critic - copy)
        return [memory.periods + 1, actor, critic, copy, trace]

    def _only_if(self, sound: ca.SX, values: ca.SX) -> ca.SX:
        """Return `values` or zeros. CasADi moves a choice out to every weight that it reaches.

        That is slow, and is needed only for a user's own value function, whose slopes may be NaN.
        """
        if "value" in self._graph.problem.functions:
            return ca.if_else(sound, values, 0)
        return sound * ca.fmin(ca.fmax(values, -1e30), 1e30)

    def _model_step(self, x: ca.SX, u: ca.SX, step: ca.SX) -> ca.SX:
        """Return the next state, the cost, and 1 if it is terminal or −1 if it has failed."""
        graph, problem, now = self._graph, self._graph.problem, self._at(step)
        later, values = x, ca.substitute(graph.p, graph.symbols, now)
        for _ in range(problem.substeps):
            later = problem.step(later, u, values, graph.h)
        steady = self._parts.physical(ca.SX.zeros(graph.states), now)[1]
        cost = problem.cost(x, problem.output(x, u, values), u, values, graph.target, steady)
        seen, (low, high) = problem.output(later, u, values), np.clip(problem.bounds, -1e30, 1e30)
        within = ca.mmin((seen >= low) * (seen <= high))
        return ca.vertcat(later, cost, within * (1 + self._ends(later, step + 1)) - 1)
