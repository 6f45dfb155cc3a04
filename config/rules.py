"""What must hold between the keys of a scenario."""

import math
from collections.abc import Collection, Iterable
from typing import Any

from dhpctl.config.origin import Key, Origin, suggest
from dhpctl.config.schema import Observation, Scenario

_METHOD_KEYS = {
    "vgl": {"trace", "max_updates"},
    "dhp": {"strategy", "epoch", "biases", "initial_weights"},
}


def refuse_unsupported(data: dict[str, Any], origin: Origin) -> None:
    """Refuse `model: learned`, which would otherwise read as a typing mistake."""
    model = data.get("model")
    model = model if isinstance(model, dict) else {"source": model}
    if model.get("source") == "learned":
        raise origin.error(
            ("model",), "this version cannot learn a model. Give one as `source: file.py:function`."
        )


def check(scenario: Scenario) -> None:
    """Raise `InputError` at the first rule that `scenario` breaks."""
    _check_signals(scenario)
    _check_model(scenario)
    _check_learner(scenario)
    _check_plant(scenario)


def target_fault(observation: Observation, target: float) -> str | None:
    """Return why `observation` cannot have this target, if it cannot."""
    low, high = observation.range
    if observation.wraps:
        target = low + (target - low) % math.tau
    if not low <= target <= high:
        return f"the target ({target:g}) is outside the range [{low:g}, {high:g}]."
    low, high = observation.bounds
    if not low <= target <= high:
        return f"the target ({target:g}) is outside the limits [{low:g}, {high:g}]."
    return None


def check_names(scenario: Scenario, key: Key, names: Iterable[str], known: Collection[str]) -> None:
    """Refuse any of `names`, written under `key`, that is not `known`."""
    for name in names:
        if name not in known:
            raise scenario.error((*key, name), f"unknown name. {suggest(name, known)}")


def _check_signals(scenario: Scenario) -> None:
    if scenario.cost is None and not any(each.weight for each in scenario.observations.values()):
        raise scenario.error(
            ("observations",),
            "nothing has a cost. Give an observation a `weight`, or add `cost: file.py:function`.",
        )
    for name, observation in scenario.observations.items():
        key = ("observations", name)
        low, high = observation.bounds
        if observation.range[0] >= high or observation.range[1] <= low:
            raise scenario.error((*key, "limits"), "the range lies outside these. Widen them.")
        if observation.wraps and observation.range[1] - observation.range[0] > 2 * math.tau:
            raise scenario.error((*key, "range"), "an angle that wraps is in radians. Convert it.")
        if observation.target and not observation.weight:
            raise scenario.error((*key, "target"), "a target needs a weight. Add `weight: 1`.")
        if observation.weight and (fault := target_fault(observation, observation.target)):
            raise scenario.error((*key, "target"), f"{fault} Set `target` inside it.")
    for name, action in scenario.actions.items():
        key = ("actions", name)
        if name in scenario.observations:
            raise scenario.error(key, "an observation has this name too. Rename one of them.")
        low, high = action.limits
        if isinstance(action.safe, float) and not low <= action.safe <= high:
            raise scenario.error(
                (*key, "safe"), f"{action.safe:g} is outside the limits. Use {low:g} to {high:g}."
            )


def _check_model(scenario: Scenario) -> None:
    model = scenario.model
    if model.output and not model.states:
        raise scenario.error(("model", "output"), "this needs `states`. List them, with ranges.")
    for name in scenario.observations:
        if model.states and not model.output and name not in model.states:
            raise scenario.error(
                ("observations", name),
                "no state has this name. Add `model.output: file.py:function` to compute it.",
            )
    for name in scenario.inputs:
        if name in {*scenario.observations, *scenario.actions, *model.parameters}:
            raise scenario.error(
                ("inputs", name), "a signal or parameter has this name too. Rename one."
            )


def _check_learner(scenario: Scenario) -> None:
    learner = scenario.learner
    for method, names in _METHOD_KEYS.items():
        for name in sorted(names & learner.model_fields_set):
            if method != learner.method:
                raise scenario.error(
                    ("learner", name), f"only `method: {method}` has this. Set that, or remove it."
                )
    if learner.strategy not in (None, 1, 2, 4):
        raise scenario.error(("learner", "strategy"), "unknown strategy. Choose 1, 2 or 4.")


def _check_plant(scenario: Scenario) -> None:
    plant, observations, actions = scenario.plant, scenario.observations, scenario.actions
    for index, start in enumerate(plant.start):
        check_names(scenario, ("plant", "start", index), start, scenario.states)
        for name, (low, high) in start.items():
            lowest, highest = observations[name].bounds if name in observations else (low, high)
            if not lowest <= low <= high <= highest:
                raise scenario.error(
                    ("plant", "start", index, name),
                    "write a number, or [lower, upper], within the observation's limits.",
                )
    check_names(scenario, ("plant", "noise"), plant.noise, observations)
    check_names(scenario, ("plant", "quantisation"), plant.quantisation, observations)
    check_names(scenario, ("plant", "action_noise"), plant.action_noise, actions)
    check_names(scenario, ("plant", "inputs"), plant.inputs, scenario.inputs)
    weighted = [name for name, observation in observations.items() if observation.weight]
    for index, event in enumerate(plant.events):
        key = ("plant", "events", index)
        check_names(scenario, (*key, "state"), event.state, scenario.states)
        check_names(scenario, (*key, "disturbance"), event.disturbance, actions)
        check_names(scenario, (*key, "actuator"), event.actuator, actions)
        check_names(scenario, (*key, "bias"), event.bias, observations)
        check_names(scenario, (*key, "inputs"), event.inputs, scenario.inputs)
        check_names(scenario, (*key, "target"), event.target, weighted)
        for name, target in event.target.items():
            if fault := target_fault(observations[name], target):
                raise scenario.error((*key, "target", name), f"{fault} Choose one inside it.")
    if plant.step and not scenario.period / 10_000 <= plant.step <= scenario.period:
        raise scenario.error(
            ("plant", "step"),
            f"the step must lie between the period ({scenario.period:g} s) and 1/10,000 of it.",
        )
