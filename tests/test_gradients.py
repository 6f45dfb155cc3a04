"""The learners' derivatives against finite differences."""

import numba
import numpy as np
import pytest

import dhpctl
from benchmarks.harness import PLANTS
from dhpctl.dynamics.problem import Problem
from dhpctl.learning import batch, heads, potential, vgl
from dhpctl.learning.graph import Graph
from dhpctl.learning.network import add_gradient, matrices
from dhpctl.learning.plan import local_design, make_plan
from dhpctl.learning.rollouts import advance, choose, costate_target, sense
from dhpctl.learning.vgl import Vgl
from dhpctl.native.kernels import bind
from dhpctl.native.packs import lanes, row
from dhpctl.native.pinning import pin

STEPS, DISCOUNT = 6, 0.9


@numba.njit(_nrt=False)
def there_and_back(r):
    sense(r, 0)
    for t in range(STEPS):
        choose(r, t)
        advance(r, t)
    for t in range(STEPS - 1, -1, -1):
        costate_target(r, t, DISCOUNT)
        for i in range(r.actor.net.slopes.shape[1]):
            row(r.actor.net.slopes, t)[i] = heads.pulled(r.actor)[i]


@numba.njit(_nrt=False)
def criticise(critic, r):
    sense(r, 0)
    potential.estimate(critic, 0, r, 0)
    potential.teach(critic, 0, r, 0, row(r.cost, 0)[0])


@numba.njit(_nrt=False)
def gather(gradient, net, steps):
    add_gradient(row(gradient, 0), net, steps, 0, 1)


def gradient_of(net, steps):
    gradient = np.zeros_like(net.weights)
    gather(gradient, pin(net), steps)
    return gradient


def build(source, overrides):
    graph = Graph(Problem.of(dhpctl.load_scenario(source, overrides)))
    rng = np.random.default_rng(0)
    learner = Vgl(graph, make_plan(graph, local_design(graph, graph.problem.steady)), rng)
    for weights in (learner.actor.weights, learner.critic.net.weights):
        weights += rng.normal(0, 0.03, len(weights))
    rollout = learner.rollout(learner.actor, STEPS)
    start = lanes(rollout.state)[0]
    start[:] = rng.uniform(-0.6, 0.6, start.shape) * np.geomspace(0.05, 1, 32)
    return learner, rollout, rng


def difference(values, direction, measure, step=1e-3):
    kept = values.copy()
    ends = []
    for sign in (1, -1):
        values[:] = kept + sign * step * direction
        ends.append(measure())
    values[:] = kept
    return (ends[0] - ends[1]) / (2 * step)


@pytest.mark.parametrize(
    ("source", "overrides"),
    [
        ("drone", {}),
        (
            PLANTS / "tuning" / "swing-up.yaml",
            {"model.substeps": 2, "actions.force.rate_limit": 200},
        ),
    ],
    ids=["two actions", "wraps, substeps and a rate limit"],
)
def test_costates_and_the_actors_gradient(source, overrides):
    _learner, rollout, rng = build(source, overrides)
    pinned = pin(rollout)

    def costs():
        there_and_back(pinned)
        return DISCOUNT ** np.arange(STEPS) @ lanes(rollout.cost)[:, -1].astype(float)

    start, net = lanes(rollout.state)[0], rollout.actor.net
    costs()
    costates = lanes(rollout.target)[0].copy()
    direction = rng.normal(size=start.shape)
    found, wanted = (costates * direction).sum(axis=0), difference(start, direction, costs, 2e-4)
    assert np.mean(np.isclose(found, wanted, rtol=0.01, atol=1e-5)) >= 0.9  # the rest are on kinks
    costs()
    # Each step's slopes are of its own cost-to-go; the first's is the whole cost's, undiscounted.
    lanes(net.slopes)[:STEPS] *= (DISCOUNT ** np.arange(STEPS))[:, None, None]
    gradient = gradient_of(net, STEPS)
    direction = np.sign(gradient) * rng.uniform(size=len(gradient))
    wanted = difference(net.weights, direction, lambda: costs().sum(), 2e-5)
    assert gradient @ direction == pytest.approx(wanted, rel=0.02)


def test_over_a_few_updates_every_step_of_a_window_teaches_the_actor_once():
    learner, _rollout, rng = build("drone", {"learner.discount": 0.99, "learner.trace": 1})
    share, apart = learner._share(), learner._apart
    learner.starts.fill(share.pool, rng)
    room = learner._room(None)

    def gradient(room, updates):
        learner.updates = updates
        lanes(share.state)[:] = 0  # they have arrived, so they start afresh
        arguments = pin(room), pin(share), 0, *learner._tuning()
        bind(batch.gradients, *arguments)(*arguments)
        return share.actor_gradient.copy()

    in_turn = sum(gradient(room, updates) for updates in range(apart // 2))
    whole = gradient(room._replace(apart=2), 0)
    assert apart > 2
    assert in_turn == pytest.approx(whole, abs=1e-4 * float(np.abs(whole).max()))


@numba.njit(_nrt=False)
def teach_first_step(r):
    batch._teach_actor(r, 0, 0, row(r.scratch, 3)[0])


@pytest.mark.parametrize("beyond", [0, 0.5], ids=["within bounds", "some wishes beyond them"])
def test_the_actors_lesson_is_the_same_by_either_way_back(beyond):
    _learner, rollout, rng = build("drone", {})
    net, pinned = rollout.actor.net, pin(rollout)
    lanes(rollout.state)[0] *= 0.02
    there_and_back(pinned)
    wish, action = lanes(rollout.actor.value)[0], lanes(rollout.action)[0]
    assert (wish == action).all()
    wish[0] += beyond
    weight = lanes(rollout.scratch)[3, 0] = rng.uniform(size=32) * (np.arange(32) % 5 > 0)
    teach_first_step(pinned)
    over, push = wish - action, weight * lanes(rollout.action_slope)[0]
    slope = np.where((over == 0) | (over * push > 0), push, 0) / (1 + 0.2 * over)
    outputs = lanes(rollout.sensed)[0, -3] * rollout.actor.scale[:, None] * slope
    last = slice(net.layers[-2, 2], net.output)
    hidden = matrices(net.layers, net.weights)[-1][:, last].T @ outputs
    wanted = np.vstack([hidden * (1 - lanes(net.units)[0, last] ** 2), outputs])
    assert np.abs(wanted).max() > 0
    np.testing.assert_allclose(
        lanes(net.slopes)[0, last.start :], wanted, atol=1e-5 * np.abs(wanted).max()
    )


@pytest.mark.parametrize("held", [1, 3, vgl.HELD])
def test_the_gradients_are_the_same_however_many_lessons_are_held(held, monkeypatch):
    def gradients(count):
        monkeypatch.setattr(vgl, "HELD", count)
        learner = build("drone", {})[0]
        learner.update(0), learner.update(0)
        return learner.lasting()

    found, wanted = gradients(held), gradients(vgl.SAMPLES)
    for name in ("actor_mean", "critic_mean"):
        assert np.linalg.norm(wanted[name]) > 0.1
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-5)


def test_the_critics_costate_is_its_values_gradient_and_its_loss_has_the_stated_slope():
    learner, rollout, rng = build("pendulum", {})
    start, critic = lanes(rollout.state)[0], learner.critic
    start[:] = rng.uniform(0.6, 0.9, start.shape) * rng.choice([-1, 1], start.shape)  # gate open
    pinned = pin(critic), pin(rollout)

    def said():
        criticise(*pinned)
        return lanes(critic.said)[0].astype(float)

    direction, first = rng.normal(size=start.shape), said()
    wanted = difference(start, direction, lambda: said()[-1])
    assert (first[:-1] * direction).sum(axis=0) == pytest.approx(wanted, rel=0.02, abs=0.01)

    target = first + 0.02 * np.abs(rng.normal(size=first.shape))
    lanes(rollout.target)[0], lanes(rollout.cost)[0, 0] = target[:-1], target[-1]
    size = np.sqrt(first[-1]) + 0.1

    def loss():
        error = said() - target
        squares = ((critic.metric @ error[:-1]) ** 2).sum(axis=0)
        return np.sum((squares + potential.VALUE_WEIGHT * error[-1] ** 2) / size) / 2

    loss()
    gradient = gradient_of(critic.net, 2)
    direction = np.sign(gradient) * rng.uniform(size=len(gradient))
    assert gradient @ direction == pytest.approx(
        difference(critic.net.weights, direction, loss, 2e-5), rel=0.02
    )
