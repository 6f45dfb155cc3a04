"""What must hold between the keys of a scenario."""

import math
from collections.abc import Collection, Iterable
from itertools import pairwise

from dhpctl.config.learner import Learner
from dhpctl.config.origin import Key, suggest
from dhpctl.config.plant import adapter_of
from dhpctl.config.schema import Scenario
from dhpctl.config.signals import Observation

#: The papers' learners are compiled weight by weight, so their networks are kept to this many.
MAX_WEIGHTS = 5000
_CLASSIC_KEYS = list(Learner.model_fields)[list(Learner.model_fields).index("strategy") :]


def check(scenario: Scenario) -> None:
    """Raise `InputError` at the first rule that `scenario` breaks."""
    _check_signals(scenario)
    _check_model(scenario)
    _check_baseline(scenario)
    _check_learner(scenario)
    _check_plant(scenario.simulated() if scenario.plant.source else scenario)


def check_explorable(scenario: Scenario) -> None:
    """Refuse to explore in real time with nothing to say where the plant must not go."""
    limited = any(any(map(math.isfinite, each.bounds)) for each in scenario.observations.values())
    if scenario.model.learned and scenario.adapt and scenario.clock == "realtime" and not limited:
        raise scenario.error(
            ("observations",),
            "exploring in real time needs `limits` on the observations that must stay safe. "
            "Add them, or use `clock: lockstep` with a simulator.",
        )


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
    model, plant = scenario.model, scenario.plant
    if model.learned:
        for key in ("estimate", "states", "output", "substeps"):
            if getattr(model, key):
                raise scenario.error(("model", key), "a learned model has none. Remove this.")
    elif model.explore:
        raise scenario.error(("model", "explore"), "only a learned model explores. Remove this.")
    elif plant.states or plant.output:
        raise scenario.error(
            ("plant", "states" if plant.states else "output"),
            "the plant shares the model's. Move this under `model`.",
        )
    section, hidden = ("plant", plant) if model.learned else ("model", model)
    if hidden.output and not hidden.states:
        raise scenario.error((section, "output"), "this needs `states`. List them, with ranges.")
    for name in scenario.observations:
        if hidden.states and not hidden.output and name not in hidden.states:
            raise scenario.error(
                ("observations", name),
                f"no state has this name. Add `{section}.output: file.py:function` to compute it.",
            )
    for name in scenario.inputs:
        if name in {*scenario.observations, *scenario.actions, *model.parameters}:
            raise scenario.error(
                ("inputs", name), "a signal or parameter has this name too. Rename one."
            )


def _check_baseline(scenario: Scenario) -> None:
    if baseline := scenario.baseline:
        check_names(scenario, ("baseline", "gains"), baseline.gains, scenario.actions)
        check_names(scenario, ("baseline", "bias"), baseline.bias, scenario.actions)
        for action, row in baseline.gains.items():
            check_names(scenario, ("baseline", "gains", action), row, scenario.observations)


def _check_learner(scenario: Scenario) -> None:
    learner = scenario.learner
    given = learner.model_dump(exclude_none=True)
    for names, fits, methods in (
        (_CLASSIC_KEYS, learner.classic, "`method: dhp`, `td` and `sarsa` have"),
        (["max_updates"], learner.method == "vgl", "`method: vgl` has"),
        (["trace"], learner.method != "lqr", "the methods that learn have"),
    ):
        if not fits and (name := next(filter(given.__contains__, names), None)):
            raise scenario.error(("learner", name), f"only {methods} this. Set one, or remove it.")
    if learner.classic:
        _check_classic(scenario)
    if learner.strategy not in (None, 1, 2, 4):
        raise scenario.error(("learner", "strategy"), "unknown strategy. Choose 1, 2 or 4.")


def _check_classic(scenario: Scenario) -> None:
    learner, states = scenario.learner.filled(len(scenario.states)), list(scenario.states)
    if learner.critic == "vector" and (learner.method != "dhp" or learner.value):
        raise scenario.error(("learner", "critic"), "this method learns values. Write `value`.")
    if bool(learner.value) != bool(learner.value_weights):
        raise scenario.error(("learner", "value"), "give both this and `value_weights`.")
    for network in ("actor", "critic"):
        names = getattr(learner, f"{network}_inputs") or states
        key = ("learner", f"{network}_inputs")
        check_names(scenario, key, names, states + ["time"] * bool(learner.horizon))
        if len(set(names)) < len(names) or not set(names) & set(states):
            raise scenario.error(key, "name at least one state, and none twice.")
        sizes = [len(names), *getattr(learner, f"{network}_hidden"), len(states)]
        if sum(a * b for a, b in pairwise(sizes)) > MAX_WEIGHTS:
            raise scenario.error(
                ("learner", f"{network}_hidden"),
                f"this method takes {MAX_WEIGHTS} weights at most.",
            )
    for index, start in enumerate(learner.practice.starts if learner.practice else []):
        check_names(scenario, ("learner", "practice", "starts", index), start, states)


def _check_adapter(scenario: Scenario) -> None:
    plant = scenario.plant
    if adapter_of(scenario.model.source):
        raise scenario.error(
            ("model",),
            "that tool gives no equations. Name it under `plant`, with `model: learned`.",
        )
    if plant.signals and not plant.adapter:
        raise scenario.error(("plant", "signals"), "only another tool's plant has these.")
    if not plant.adapter:
        return
    check_names(
        scenario, ("plant", "signals"), plant.signals, [*scenario.measured, *scenario.actions]
    )
    for name, own in plant.signals.items():
        if own[1:] and not (name in scenario.observations and scenario.observations[name].wraps):
            raise scenario.error(
                ("plant", "signals", name), "[cosine, sine] is for an observation that `wraps`."
            )
    given: list[Key] = [
        (k,) for k in ("integrator", "states", "output", "inputs") if getattr(plant, k)
    ]
    for index, event in enumerate(plant.events):
        given += [("events", index, key) for key in ("state", "inputs") if getattr(event, key)]
    if given:
        raise scenario.error(("plant", *given[0]), "the plant's own tool sees to this. Remove it.")
    if scenario.cost and scenario.model.states:
        raise scenario.error(("cost",), "another tool's states cannot be priced. Use weights.")


def _check_plant(scenario: Scenario) -> None:
    plant, observations, actions = scenario.plant, scenario.observations, scenario.actions
    _check_adapter(scenario)
    for index, start in enumerate([] if plant.adapter else plant.start):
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
