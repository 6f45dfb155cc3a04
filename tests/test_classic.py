"""The papers' learners, against updates that can be worked out by hand."""

import numpy as np
import pytest

import dhpctl
from dhpctl.dynamics.problem import Problem
from dhpctl.plant_sim.simulation import Simulation
from tests.conftest import MODEL

QUADRATIC = (
    MODEL
    + """
def value(x, w, p):
    return w[0] * x[0] ** 2 + w[1] * x[0] * x[1] + w[2] * x[1] ** 2
def over(x, p):
    return x[0] - 0.5
"""
)
GREEDY = {"value": "plant.py:value", "value_weights": 3, "policy": "greedy", "strategy": 1}
A, B = np.array([[1, 0.1], [0, 1]]), np.array([0.005, 0.1])
Q, R, W = np.diag([1, 0.1]), 0.1, np.array([3.0, 1.0, 2.0])


def learner(mass, **settings):
    controller = dhpctl.Controller(mass({"learner": settings}, model=QUADRATIC))
    return controller, controller.loop.classic.memory


def by_hand(method, states, trace, gain=0.01, discount=0.9):
    """Return the weights after learning from each state, with the trace's sum written out."""
    w, sums = W.copy(), []
    for step, x in enumerate(states):
        P = np.array([[w[0], w[1] / 2], [w[1] / 2, w[2]]])
        K = -discount * B @ P @ A / (R + discount * B @ P @ B)
        closed = A + np.outer(B, K)
        miss = Q + R * np.outer(K, K) + discount * closed.T @ P @ closed - P
        if method == "dhp":
            sums.append(np.array([[2 * x[0], 0], [x[1], x[0]], [0, 2 * x[1]]]))
            w = w + gain * sum(sums) @ (2 * miss @ x)
            sums = [discount * trace * each @ closed.T for each in sums]
        else:
            share = discount**2 * (step > 0) if method == "sarsa" else 1
            sums.append(share * np.array([x[0] ** 2, x[0] * x[1], x[1] ** 2]))
            w = w + gain * sum(sums) * (x @ miss @ x)
            sums = [discount * trace * each for each in sums]
    return w


@pytest.mark.parametrize("trace", [0, 0.7])
@pytest.mark.parametrize("method", ["dhp", "td", "sarsa"])
def test_each_update_is_the_papers(mass, method, trace):
    settings = {"method": method, "trace": trace, "critic_gain": 0.01, "discount": 0.9}
    controller, memory = learner(mass, **GREEDY, **settings)
    memory.critic[:], states = W, np.random.default_rng(0).uniform(-0.2, 0.2, (5, 2))
    for state in states:
        controller.step(state)
    assert memory.critic - W == pytest.approx(by_hand(method, states, trace) - W, rel=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"critic": "vector"},
        {"critic": "value", "shortcuts": True, "biases": True, "critic_hidden": 8}
        | {"initial_weights": 1, "critic_gain": 0.02, "actor_gain": 0.02, "discount": 0.95},
        {"critic": "vector", "policy": "greedy", "critic_hidden": []},
        {"critic": "vector", "trace": 0.5, "actor_output": "linear", "critic_gain": 0.02},
    ],
    ids=["vector", "value", "greedy", "trace"],
)
def test_practice_on_the_model_comes_near_lqr(mass, settings):
    starts = [{"place": 0.4}, {"place": -0.4}, {"speed": 0.4}, {"speed": -0.4}]
    practice = {"starts": starts, "seconds": 4, "passes": 600}
    controller = learner(mass, method="dhp", strategy=1, practice=practice, **settings)[0]
    assert controller.train().works
    controller.adapt, problem = False, Problem.of(mass({"plant.start.place": 0.3, "duration": 8}))
    ours, lqr = (
        Simulation(problem).run(c.reply)[0] for c in (controller, dhpctl.Controller(problem))
    )
    assert ours.cost < 1.2 * lqr.cost


def test_strategy_2_takes_turns_and_strategy_4_copies_once_an_epoch(mass):
    for strategy, watched in ((2, "actor"), (4, "next_critic")):
        controller, memory = learner(mass, method="dhp", strategy=strategy, epoch=3)
        seen = [(controller.step([0.3, 0.1]), getattr(memory, watched).copy())[1] for _ in range(7)]
        moved = np.diff(seen, axis=0).any(axis=1).tolist()
        assert moved == [
            bool(each) for each in {2: (0, 0, 1, 1, 1, 0), 4: (0, 1, 0, 0, 1, 0)}[strategy]
        ]


def test_a_network_reads_only_its_inputs(mass):
    controller = learner(mass, method="dhp", actor_inputs=["speed"])[0]
    assert controller.act([0.9, 0.2]) == controller.act([-0.9, 0.2]) != controller.act([0.9, 0.3])


def test_noise_is_gaussian_seeded_and_goes_on_from_a_checkpoint(mass, tmp_path):
    controller = learner(mass, method="td", noise=0.1, actor_gain=1e-12)[0]
    actions = np.array([controller.step([0, 0])[0] for _ in range(4000)])
    assert (actions.std(), np.mean(np.abs(actions) > 0.196)) == pytest.approx((0.1, 0.05), abs=0.01)
    controller.save(tmp_path / "saved")
    assert dhpctl.Controller.load(tmp_path / "saved").step([0, 0]) == controller.step([0, 0]) != 0
    assert controller.act([0, 0]) == [0]


def test_nothing_follows_a_terminal_state_in_learning_or_on_the_plant(mass, tmp_path):
    settings = GREEDY | {"method": "td", "terminal": "plant.py:over", "critic_gain": 1}
    controller, memory = learner(mass, **settings)
    memory.critic[:] = W
    assert controller.step([1, 0]) == [0]
    assert memory.critic == pytest.approx([1, 1, 2])  # the value there is that step's cost alone
    controller.save(tmp_path / "saved")
    assert dhpctl.Controller.load(tmp_path / "saved").act([1, 0]) == [0]
    sliding = mass({"learner": settings, "plant.start.speed": 1, "duration": 1}, model=QUADRATIC)
    episode = Simulation(Problem.of(sliding)).run(lambda *_: [0.5])[0]
    assert (episode.steps, episode.failed) == (6, False)


def test_a_horizon_ends_episodes_and_gives_the_plant_its_time():
    problem = Problem.of(dhpctl.load_scenario("two-step"))
    episodes = Simulation(problem).run(lambda *_: [3.0])
    assert {(each.steps, each.cost, *each.last) for each in episodes} == {(2, 9, 3)}
    controller = dhpctl.Controller(problem)
    controller.train()
    assert Simulation(problem).run(controller.reply)[-1].cost < 1e-12


def test_derivatives_may_come_from_a_learned_model(mass):
    practice = {"starts": [{"place": 0.4}, {"place": -0.4}], "seconds": 4, "passes": 300}
    settings = {"model": "learned", "plant.source": "plant.py:dynamics", "actions.push.safe": 0}
    settings |= {"learner": {"method": "dhp", "practice": practice}, "duration": 50}
    model = "def dynamics(x, u, p):\n    return [x[1], u[0] - 2 * x[0] ** 3]"
    problem = Problem.of(mass(settings, model=model))
    controller = dhpctl.Controller(problem)
    [episode] = Simulation(problem).run(controller.reply)
    assert controller.adaptation["model"]["units"]
    assert np.abs(episode.last).max() < 0.02


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "td", "critic": "vector"}, "learns values"),
        ({"method": "dhp", "actor_inputs": ["time"]}, "unknown name"),
        ({"method": "dhp", "value": "plant.py:value"}, "both this and `value_weights`"),
        ({"method": "dhp", "actor_hidden": [256, 256]}, "5000 weights"),
        ({"noise": 1}, "only `method: dhp`"),
    ],
)
def test_settings_that_do_not_fit_are_refused(mass, settings, cause):
    with pytest.raises(dhpctl.InputError, match=cause):
        mass({"learner": settings})
