"""From a plain Python function `(x, u, p)` to equations."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import casadi as ca

from dhpctl.dynamics.stand_ins import standing_in
from dhpctl.dynamics.symbols import Symbol, Untraceable, decide, expression, plain, symbols

MAX_PATHS = 512

ModelFunction = Callable[[Any, Any, Any], Any]


class Parameters(dict[str, Any]):
    """The `p` of a model function."""

    def __missing__(self, name: str) -> Any:
        given = f"Given: {', '.join(self)}." if self else "None is given."
        raise Untraceable(f"p[{name!r}] has no value. Add it under `parameters`. {given}")


def trace(
    function: ModelFunction, states: int, actions: int, parameters: Sequence[str], outputs: int
) -> ca.Function:
    """Return `function` as equations from (x, u, p), with p in the order of `parameters`.

    A function that branches is run once for each way through it, and the results are joined
    by selections.
    """
    x, u, p = ca.SX.sym("x", states), ca.SX.sym("u", actions), ca.SX.sym("p", len(parameters))
    paths = 0

    def follow(answers: list[bool]) -> ca.SX:
        """Return the result on every path that begins with these answers."""
        nonlocal paths
        paths += 1
        asked: list[ca.SX] = []

        def answer(condition: ca.SX) -> bool:
            index = next(
                (i for i, each in enumerate(asked) if ca.is_equal(each, condition, 4)), len(asked)
            )
            if index == len(asked):
                asked.append(condition)
            if paths > MAX_PATHS or len(asked) > MAX_PATHS:
                raise Untraceable(
                    f"the branches give over {MAX_PATHS} ways through the function. "
                    "Use np.where in place of `if`, and `for` in place of `while`."
                )
            return answers[index] if index < len(answers) else True

        decide.set(answer)
        values = Parameters(dict(zip(parameters, map(Symbol, p.elements()), strict=True)))
        result = _vector(function(symbols(x), symbols(u), values), outputs)
        for index in reversed(range(len(answers), len(asked))):
            other = follow([*answers, *[True] * (index - len(answers)), False])
            result = _select(asked[index], result, other)
        return result

    with standing_in(inspect.unwrap(function).__globals__):
        return ca.Function("equations", [x, u, p], [ca.cse(follow([]))])


def _vector(result: Any, length: int) -> ca.SX:
    if result is None:
        raise Untraceable("the function returned nothing. End it with `return`.")
    parts = result if isinstance(result, list | tuple) else [result]
    values = [value for part in parts for value in plain(part).ravel()]
    if len(values) != length:
        wanted = "one number" if length == 1 else f"{length}, in the scenario's order"
        raise Untraceable(f"the function returned {len(values)} value(s). Return {wanted}.")
    return ca.densify(ca.vertcat(*map(expression, values)))


def _select(condition: ca.SX, yes: ca.SX, no: ca.SX) -> ca.SX:
    shared = ca.cse(ca.vertcat(yes, no)).elements()
    pairs = zip(shared[: yes.numel()], shared[yes.numel() :], strict=True)
    return ca.vertcat(*(a if ca.is_equal(a, b) else ca.if_else(condition, a, b) for a, b in pairs))
