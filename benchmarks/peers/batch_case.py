"""Write down one update of a real trainer, for `jax_batch.py` to check itself by and go on from."""

from pathlib import Path

import numpy as np

from benchmarks.plants import sized
from dhpctl.dynamics.problem import Problem
from dhpctl.learning.graph import Graph
from dhpctl.learning.plan import local_design
from dhpctl.learning.training import Trainer
from dhpctl.learning.vgl import Vgl

#: States, actions, and both networks' hidden layers.
SIZES = [
    (4, 1, [16]),
    (4, 1, [16, 16]),
    (4, 1, [32, 32]),  # the default
    (32, 8, [64, 64]),  # the default
    (32, 8, [128, 128]),
]
#: By now the eigenbases are renewed at their steady interval. The next update draws no starts.
UPDATES = 101
PACE = 0.5


def write_case(file: Path, states: int, actions: int, hidden: list[int]) -> Vgl:
    """Write the settings, and what lasts before and after an update. Return the learner."""
    scenario = sized.scenario(
        states, actions, {"learner.actor_hidden": hidden, "learner.critic_hidden": hidden}
    )
    problem = Problem.of(scenario)
    graph = Graph(problem)
    trainer = Trainer(graph, local_design(graph, problem.steady))
    trainer.train(UPDATES, None)
    learner, settings = trainer.learner, trainer.plan.settings
    case = {
        **scenario.model.parameters,
        **learner._tuning()._asdict(),
        "window": learner._window,
        "apart": learner._apart,
        "updates": learner.updates,
        "hidden": hidden,
        "substeps": settings.substeps,
        "substep": scenario.period * settings.periods / settings.substeps,
        "gate": trainer.gate,
        "state_scale": problem.states.scale,
        "action_scale": problem.action_scale,
        "state_weight": problem.weight / settings.cost_unit,
        "action_weight": problem.action_weight / settings.cost_unit,
        "actor_law": learner.actor.law,
        "actor_scale": learner.actor.scale,
        "critic_law": learner.critic.law,
        "metric": learner.critic.metric,
        "actor_rate": PACE * problem.learner.actor_gain,
        "critic_rate": PACE * problem.learner.critic_gain,
    }
    case |= {f"before_{name}": each.copy() for name, each in learner.lasting().items()}
    learner.update(PACE)
    np.savez(file, **case, **{f"after_{name}": each for name, each in learner.lasting().items()})
    return learner
