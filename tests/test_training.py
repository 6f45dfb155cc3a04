"""What the default learner arrives at."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import dhpctl
from benchmarks.harness import PLANTS
from benchmarks.optimum import Task
from dhpctl.dynamics.problem import Problem
from dhpctl.learning import potential, riccati
from dhpctl.learning.graph import Graph
from dhpctl.learning.network import matrices
from dhpctl.learning.plan import local_design, make_plan
from dhpctl.learning.rollouts import choose, sense
from dhpctl.learning.training import Trainer
from dhpctl.learning.vgl import Vgl
from dhpctl.native.packs import lanes
from dhpctl.native.pinning import pin

A, B = np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]])
Q, R = np.diag([1, 0.1]), np.array([[0.1]])
P = scipy.linalg.solve_discrete_are(A, B, Q, R)
K = -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
ROOMY = {"actions.push.limits": [-8, 8]}


@given(seed=st.integers(0, 2**32 - 1), n=st.integers(1, 6), m=st.integers(1, 3))
def test_the_riccati_solver_agrees_with_scipy(seed, n, m):
    rng = np.random.default_rng(seed)
    a, b, root = (
        rng.normal(size=(n, n)) / n**0.5,
        rng.normal(size=(n, m)),
        rng.normal(size=(n + m, n + m)),
    )
    h = root @ root.T + 0.1 * np.eye(n + m)
    wanted = scipy.linalg.solve_discrete_are(a, b, h[:n, :n], h[n:, n:], s=h[:n, n:])
    gain, value = riccati.design(riccati.Linear(a, b, h), 1.0)
    assert value == pytest.approx(wanted, rel=1e-6, abs=1e-8)
    assert riccati.cost_of(riccati.Linear(a, b, h), gain, 1.0) == pytest.approx(
        wanted, rel=1e-6, abs=1e-8
    )


def test_on_a_linear_plant_the_trained_actor_is_lqr(mass):
    controller = dhpctl.Controller(mass(ROOMY))
    controller.train()
    for state in np.random.default_rng(0).uniform(-1, 1, (50, 2)):
        assert controller.act(state) == pytest.approx(K @ state, abs=0.03)


@numba.njit(_nrt=False)
def ask(critic, r):
    sense(r, 0)
    choose(r, 0)
    potential.estimate(critic, 0, r, 0)


def test_from_wrong_weights_the_actor_and_the_costates_reach_the_riccati_solution(mass):
    graph = Graph(Problem.of(mass(ROOMY | {"learner.discount": 1})))
    plan, rng = (
        make_plan(graph, local_design(graph, graph.problem.steady)),
        np.random.default_rng(0),
    )
    learner = Vgl(graph, plan, rng)
    matrices(learner.actor.layers, learner.actor.weights)[-1][:] = 0
    matrices(learner.critic.net.layers, learner.critic.net.weights)[-1][:] *= 2
    for update in range(2000):
        learner.update(1 - update / 2000)
    rollout = learner.rollout(learner.actor, 1)
    states = lanes(rollout.state)[0]
    states[:] = rng.uniform(-0.9, 0.9, states.shape)
    ask(pin(learner.critic), pin(rollout))
    assert 8 * lanes(rollout.action)[0] == pytest.approx(K @ states, abs=0.03)
    costates = lanes(learner.critic.said)[0, :2] * plan.settings.cost_unit
    assert costates == pytest.approx(2 * P @ states, abs=0.02 * np.abs(2 * P).max())


def paths(controller, task, starts):
    for start in starts:
        controller.reset()
        yield task.follow(controller.act, np.array(start, dtype=float))


def test_the_cartpole_holds_its_corners_near_the_optimum_and_settles():
    problem = Problem.of(dhpctl.load_scenario(PLANTS / "tuning" / "cartpole.yaml", {"seed": 7}))
    controller, task = dhpctl.Controller(problem), Task(problem)
    corners = [[1.5, 0, 0.5, 0], [-1.5, 0, 0.5, 0]]
    assert next(paths(controller, task, corners)).cost == np.inf  # saturated LQR drops it
    training = controller.train()
    assert training.works
    assert 0.9 < training.reached < 1
    assert "beyond any controller" in str(training)
    for path in paths(controller, task, corners):
        assert path.cost < 1.02 * task.optimum(path.states[:, 0], [path]) < np.inf
        assert abs(path.states[0, -1]) < 1e-3


@pytest.mark.parametrize("name", ["boost", "wheel", "rocket"])
def test_unseen_plants_come_near_the_optimum(name):
    problem = Problem.of(dhpctl.load_scenario(PLANTS / "unseen" / f"{name}.yaml"))
    controller, task = dhpctl.Controller(problem), Task(problem)
    controller.train()
    found = list(paths(controller, task, task.starts(16, seed=5)))
    optimum = sum(task.optimum(path.states[:, 0], [path]) for path in found)
    assert sum(path.cost for path in found) < 1.04 * optimum < np.inf


def test_a_cost_function_that_pulls_off_the_steady_state_is_optimised(mass):
    model = """
    def dynamics(x, u, p):
        return [x[1], u[0] - x[0] - 0.3 * x[1]]
    def cost(x, u, p):
        return np.sqrt((x[0] - 0.8) ** 2 + 0.1) + 0.5 * u[0] ** 2
    """
    overrides = {"cost": "plant.py:cost", "observations.place.weight": 0, "duration": 30}
    problem = Problem.of(
        mass(overrides | {"actions.push": {"limits": [-1, 2], "safe": 0}}, model=model)
    )
    controller, task = dhpctl.Controller(problem), Task(problem)
    controller.train()
    [path] = paths(controller, task, [[-1, 0]])
    # Over a finite time the optimum also coasts at the end; compare what the start adds.
    resting = next(paths(controller, task, [problem.steady.state]))
    best, best_resting = (task.optimum(each.states[:, 0], [each]) for each in (path, resting))
    assert path.cost - resting.cost == pytest.approx(best - best_resting, rel=0.01)


def test_observation_limits_are_kept_where_lqr_would_cross_them(mass):
    overrides = {
        "observations.speed": {"range": [-0.2, 0.2], "limits": [-0.25, 0.25]},
        "duration": 15,
    }
    problem = Problem.of(mass(overrides))
    controller, task = dhpctl.Controller(problem), Task(problem)
    assert next(paths(controller, task, [[1, 0]])).cost == np.inf
    controller.train()
    [path] = paths(controller, task, [[1, 0]])
    assert 0.23 < np.abs(path.states[1]).max() < 0.25


def test_a_plant_that_cannot_be_controlled_is_said_to_be_so(mass):
    model = "def dynamics(x, u, p):\n    return [x[0], u[0]]"
    controller = dhpctl.Controller(mass({"learner.max_updates": 400}, model=model))
    with pytest.raises(dhpctl.RunError, match="No controller that works on the model"):
        controller.train()
    assert not controller.training.works


def test_training_repeats_for_a_seed_and_counts_more_updates():
    def action(seed):
        controller = dhpctl.Controller(dhpctl.load_scenario("pendulum", {"seed": seed}))
        assert controller.train(iterations=60).updates == 60
        assert controller.train(iterations=40).updates == 100
        return [controller.act([angle, 0.5])[0] for angle in np.linspace(-3, 3, 50)]

    assert action(1) == action(1) != action(2)


def test_a_brief_training_draws_its_starts_nearer_if_many_are_lost():
    scenario = dhpctl.load_scenario("cartpole", {"observations.angle.range": [-1.4, 1.4]})
    graph = Graph(Problem.of(scenario))
    local, reaches = local_design(graph, graph.problem.steady), []
    for lost in (1.0, 0.1):
        trainer = Trainer(graph, local, lost=lost)
        assert trainer.train_briefly(lambda *_: None).crossed > 0.1
        reaches.append(np.abs(trainer.learner.lasting()["pool"]).mean())
    assert reaches[1] < 0.8 * reaches[0]


def test_a_seed_gives_one_actor_however_many_threads_blas_has_and_leaves_it_those():
    program = """if True:
        import dhpctl, threadpoolctl
        controller = dhpctl.Controller(dhpctl.load_scenario("cartpole"))
        controller.train(120)
        print(controller.snapshot({}).learned["trainer.actor"].tolist())
        print(min(each["num_threads"] for each in threadpoolctl.threadpool_info()))
    """
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"OPENBLAS_NUM_THREADS": count}
        ).splitlines()
        for count in "12"
    )
    assert one[0] == two[0]
    assert int(two[1]) == min(len(os.sched_getaffinity(0)), 2)


def test_a_large_network_trains_alike_on_one_core_and_on_two_and_across_a_checkpoint(
    mass, tmp_path
):
    scenario, cores = mass({"learner.actor_hidden": [64, 64]}), os.sched_getaffinity(0)
    alone, shared = dhpctl.Controller(scenario), dhpctl.Controller(scenario)
    os.sched_setaffinity(0, [min(cores)])
    try:
        alone.train(50), alone.train(50)
    finally:
        os.sched_setaffinity(0, cores)
    shared.train(50)
    shared.save(tmp_path / "saved")
    shared = dhpctl.Controller.load(tmp_path / "saved")
    assert shared.train(50).works
    ours, theirs = (each.snapshot({}).learned["trainer.actor"] for each in (alone, shared))
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize(("gain", "updates"), [(None, 1600), (30, 1700)])
def test_a_round_that_went_astray_is_not_taken_for_convergence(mass, gain, updates):
    settings = {"learner.actor_gain": gain, "learner.max_updates": 1700}
    settings["actions.push.limits"] = [-9, 9]  # LQR is the optimum, so no round saves anything
    assert dhpctl.Controller(mass(settings)).train().updates == updates


@pytest.mark.parametrize("seed", [0, 3])
def test_an_actuator_that_crosses_the_ranges_in_one_step_does_not_unsettle_training(seed):
    scenario = dhpctl.load_scenario("cartpole-dhp", {"learner": {}, "period": 0.1, "seed": seed})
    curve = dhpctl.Controller(scenario).train(1600).curve
    assert all(saved > 0 for updates, saved, _ in curve if updates >= 1000)  # against LQR
