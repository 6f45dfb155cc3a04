"""Finding the function that a scenario names, tracing it, and checking the trace."""

import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import wraps
from pathlib import Path
from types import FunctionType, ModuleType
from typing import NamedTuple

import casadi as ca
import numpy as np

from dhpctl.arrays import Array, Indices
from dhpctl.config.origin import SHIPPED, Key, suggest
from dhpctl.config.rules import check_names
from dhpctl.config.schema import Scenario
from dhpctl.config.signals import Action
from dhpctl.dynamics.plants import BUILT_IN
from dhpctl.dynamics.program import function_of
from dhpctl.dynamics.symbols import Untraceable
from dhpctl.dynamics.tracing import ModelFunction, Parameters, trace
from dhpctl.errors import InputError

CHECK_POINTS = 48


class Empirical(NamedTuple):
    """What else is known of a learned model. Its first states are observations."""

    echo: Indices  # for each state, the one whose errors it shares, or −1 if it is only a memory
    trusted: Array  # [low; high] of the first states, beyond which the model is a guess
    error: Array  # of a prediction of each of them
    window: int  # the periods over which their noise averages out; 1 if the model has absorbed it


class Equations(NamedTuple):
    """A model's dynamics and observations, as functions of (x, u, p), and the entries of p."""

    function: ca.Function
    output: ca.Function
    parameters: dict[str, float]
    empirical: Empirical | None = None

    @property
    def values(self) -> Array:
        """The vector p."""
        return np.array(list(self.parameters.values()), dtype=float)


def load_dynamics(
    scenario: Scenario, section: str, source: str, parameters: Mapping[str, float]
) -> Equations:
    """Return the equations of `source`, which the `model` or the `plant` section names.

    The last parameters are the scenario's inputs, at the middle of their ranges.
    """
    if source == "learned" and section == "plant":
        raise scenario.error((section, "source"), "a plant needs equations. Name some.")
    if source in BUILT_IN:
        defaults = BUILT_IN[source].parameters
        shared = defaults.keys() | (parameters if scenario.cost or scenario.model.output else ())
        check_names(scenario, (section, "parameters"), parameters, sorted(shared))
        parameters = {**defaults, **parameters}
    parameters = {name: value for name, value in parameters.items() if name not in scenario.inputs}
    parameters |= {name: sum(each.range) / 2 for name, each in scenario.inputs.items()}
    if source == "learned":  # so far, nothing is known to move
        sizes = len(scenario.states), len(scenario.actions), len(parameters)
        x, u, p = map(ca.SX.sym, "xup", sizes)
        return Equations(function_of([x, u, p], x), function_of([x, u, p], x), parameters)
    function = _load(scenario, (section, "source"), source, parameters, len(scenario.states))
    if output := scenario.model.output:
        key, count = ("model", "output"), len(scenario.observations)
        return Equations(function, _load(scenario, key, output, parameters, count), parameters)
    x, u, p = function.sx_in()
    seen = (x[list(scenario.states).index(name)] for name in scenario.observations)
    return Equations(function, function_of([x, u, p], *seen), parameters)


def load_cost(scenario: Scenario, parameters: Mapping[str, float]) -> ca.Function | None:
    """Return the scenario's own cost function, if it has one."""
    if scenario.cost is None:
        return None
    return _load(scenario, ("cost",), scenario.cost, parameters, 1)


def load_learners_own(
    scenario: Scenario, parameters: Mapping[str, float]
) -> dict[str, ca.Function]:
    """Return the learner's `terminal` and `value` functions. The second takes weights for u."""
    learner, found = scenario.learner, {}
    weights = {f"w[{i}]": Action(limits=(-1, 1)) for i in range(learner.value_weights or 0)}
    for key, signals in (
        ("terminal", scenario),
        ("value", scenario.model_copy(update={"actions": weights})),
    ):
        if source := getattr(learner, key):
            found[key] = _load(signals, ("learner", key), source, parameters, 1)
    return found


def sample_points(scenario: Scenario, count: int) -> tuple[Array, Array]:
    """Return the same `count` states and actions every time, a column each, over their ranges."""
    spans = [each.range for each in scenario.states.values()]
    spans += [each.limits for each in scenario.actions.values()]
    low, high = np.transpose(spans)
    points = np.random.default_rng(0).uniform(low, high, size=(count, len(spans))).T
    return points[: len(scenario.states)], points[len(scenario.states) :]


def _load(
    scenario: Scenario, key: Key, source: str, parameters: Mapping[str, float], outputs: int
) -> ca.Function:
    built_in = source in BUILT_IN and key[-1] == "source"
    function = BUILT_IN[source].function if built_in else _find(scenario, key, source)
    sizes, code = (len(scenario.states), len(scenario.actions)), inspect.unwrap(function).__code__
    with _blaming(scenario, key, Path(code.co_filename), code.co_firstlineno, built_in):
        traced = trace(function, *sizes, list(parameters), outputs)
        _compare(scenario, function, traced, dict(parameters))
    return traced


def find_object(scenario: Scenario, key: Key, source: str) -> object:
    """Run the file in `source`, which is file.py:name, and return what has that name."""
    file, colon, name = source.rpartition(":")
    if not colon:
        cure = "" if source.endswith(".py") else suggest(source, BUILT_IN) + " "
        raise scenario.error(
            key, f"'{source}' is not built in. {cure}For your own, write file.py:function."
        )
    path = scenario.folder / file
    if not path.is_file() and file == "papers.py":  # so that a copy of a shipped scenario runs
        path = SHIPPED / file
    if not path.is_file():
        raise scenario.error(key, f"there is no file {path}. Give it relative to the scenario.")
    module = sys.modules[f"dhpctl_model_{path.stem}"] = ModuleType(f"dhpctl_model_{path.stem}")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))  # as when Python runs the file: its neighbours import
    try:
        with _blaming(scenario, key, path, 1):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    if name not in vars(module):
        cure = suggest(name, (word for word, each in vars(module).items() if callable(each)))
        raise scenario.error(key, f"{file} has no '{name}'. {cure}")
    return vars(module)[name]


def _find(scenario: Scenario, key: Key, source: str) -> ModelFunction:
    function, name = find_object(scenario, key, source), source.rpartition(":")[2]
    if not isinstance(function, FunctionType):
        cure = "For a python-control system, put `control:` before it, under `plant`."
        raise scenario.error(key, f"{source} is not a function. {cure}")
    arguments = ("x", "p") if key[-1] in ("output", "terminal") else ("x", "u", "p")
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        cure = f"Write `def {name}({', '.join(arguments)}):`."
        raise scenario.error(key, f"{source} takes the wrong arguments. {cure}") from None
    return function if "u" in arguments else wraps(function)(lambda x, u, p: function(x, p))


@contextmanager
def _blaming(
    scenario: Scenario, key: Key, path: Path, line: int, built_in: bool = False
) -> Iterator[None]:
    """Run the user's code, and report whatever it raises at its own file and line."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except InputError:
        raise
    except (Exception, SystemExit) as raised:
        error = raised.__cause__ if isinstance(raised.__cause__, Untraceable) else raised
        if built_in:
            raise scenario.error(key, _misuse(scenario, error)) from None
        frames = traceback.extract_tb(raised.__traceback__)
        line = next((f.lineno or 0 for f in reversed(frames) if Path(f.filename) == path), line)
        cause = f"{type(error).__name__}: {error}. Mend that line."
        if isinstance(error, Untraceable):
            cause = str(error)
        elif isinstance(error, SyntaxError):
            line, cause = error.lineno or line, f"{error.msg}. Mend the syntax."
        elif isinstance(error, IndexError) or "unpack" in str(error):
            cause = f"{error}. {_sizes(scenario)}"
        raise scenario.error(key, f"{path.name}, line {line}: {cause}") from None


def _sizes(scenario: Scenario) -> str:
    return (
        f"x holds {', '.join(scenario.states)} and u holds {', '.join(scenario.actions)}. "
        "Make the function and the scenario agree."
    )


def _misuse(scenario: Scenario, error: BaseException) -> str:
    return f"this built-in plant does not fit ({str(error).rstrip('.')}). {_sizes(scenario)}"


def _compare(
    scenario: Scenario, function: ModelFunction, equations: ca.Function, p: dict[str, float]
) -> None:
    """Refuse a trace that differs from the plain function anywhere that the latter is defined."""
    states, actions = sample_points(scenario, CHECK_POINTS)
    traced = equations.map(CHECK_POINTS)(states, actions, list(p.values())).full().T
    typical = [np.median(np.abs(each[np.isfinite(each)]).tolist() or 0) for each in traced.T]
    floor, defined = 1e-7 * np.array(typical) + 1e-20, 0
    for x, u, found in zip(states.T, actions.T, traced, strict=True):
        try:
            with np.errstate(all="ignore"):
                result = function(x.copy(), u.copy(), Parameters(p))
        except (ValueError, ArithmeticError):  # as math.sqrt does where np.sqrt gives NaN
            continue
        parts = result if isinstance(result, list | tuple) else [result]
        wanted = np.hstack([np.ravel(part) for part in parts])
        if np.iscomplexobj(wanted) or not np.isfinite(wanted).all():
            continue
        defined += 1
        if not (np.abs(found - wanted) <= 1e-6 * np.abs(wanted) + floor).all():
            raise Untraceable(
                f"at x = {x.round(4).tolist()}, u = {u.round(4).tolist()} the function gives "
                f"{wanted.tolist()} but its equations give {found.tolist()}. It must depend on "
                "x, u and p alone: remove random numbers and anything kept between calls."
            )
    if defined < CHECK_POINTS // 4:
        raise Untraceable(
            "the result is not finite over most of the ranges. "
            "Look for a division by zero or a root of a negative number."
        )
