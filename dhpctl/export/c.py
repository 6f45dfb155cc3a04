"""A script as C99."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from textwrap import wrap
from typing import Any

import jinja2
import numpy as np

from dhpctl.config.schema import Scenario
from dhpctl.dynamics.program import Program
from dhpctl.export.frozen import MARK, Status, signals, usual_target
from dhpctl.export.script import Script, Statement, Value, flattened

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_SIGNS |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
#: Any other operation is the function of its name in math.h, with one argument.
_FORMS = {name: f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()} | {
    "assign": "{0}",
    "single": "(float){0}",
    "neg": "-{0}",
    "sq": "{0} * {0}",
    "twice": "2 * {0}",
    "inv": "1 / {0}",
    "not": "{0} == 0",
    "and": "{0} != 0 && {1} != 0",
    "or": "{0} != 0 || {1} != 0",
    "sign": "({0} > 0) - ({0} < 0)",
    "fmin": "{0} < {1} ? {0} : {1}",
    "fmax": "{0} > {1} ? {0} : {1}",
    "if_else_zero": "{0} != 0 ? {1} : 0",
    "where": "{0} != 0 ? {1} : {2}",
    "pow": "pow({0}, {1})",
    "constpow": "pow({0}, {1})",
    "atan2": "atan2({0}, {1})",
}
_SINGLES = """{{
    float sums[{ways}][{writes}] = {{{{0}}}};
    for (int k = 0; k < {reads}; k++) for (int j = 0; j < {writes}; j++)
        sums[k % {ways}][j] = (float)(sums[k % {ways}][j] + {term});
    for (int half = {ways} / 2; half; half /= 2) for (int k = 0; k < half; k++)
        for (int j = 0; j < {writes}; j++) sums[k][j] += sums[k + half][j];
    for (int j = 0; j < {writes}; j++) {out} = sums[0][j];
}}"""


def c_files(script: Script, scenario: Scenario) -> dict[str, bytes]:
    """Return actor.c and actor.h."""
    writer = _Writer(script)
    body = list(writer.block(script.body))
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters |= {"number": _number, "text": _text, "listed": _listed}
    facts = {
        "mark": MARK,
        "period": scenario.period,
        "signals": signals(scenario),
        "target": usual_target(scenario),
        "statuses": Status,
        "memory": sum(each.size for each in script.memory),
        "work": writer.work,
        "tables": writer.tables,
        "routines": writer.routines,
        "body": body,
        "action": writer.entry(script.outputs["action"], "j"),
        "status": writer.entry(script.outputs["status"]),
    }
    return {
        name: pages.get_template(f"{name}.jinja").render(facts).encode("ascii")
        for name in ("actor.c", "actor.h")
    }


def _number(value: float) -> str:
    if math.isfinite(value):
        return repr(value)
    return "NAN" if math.isnan(value) else "HUGE_VAL" if value > 0 else "-HUGE_VAL"


def _operand(value: float) -> str:
    text = _number(float(value))
    return f"({text})" if text.startswith("-") else text


def _listed(numbers: Sequence[float]) -> str:
    return "\n    ".join(wrap(", ".join(map(_number, numbers)), 96, break_on_hyphens=False))


def _text(text: str) -> str:
    """Return a string literal of UTF-8. A question mark could begin a trigraph."""
    escaped = (
        f"\\{chr(byte)}" if byte in b'"\\?' else chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(escaped)}"'


def _expression(operation: str, *reads: str) -> str:
    return _FORMS.get(operation, f"{operation}({{0}})").format(*reads)


def _routine(program: Program) -> str:
    """Return a function's parameters and body."""
    read = {step.a for step in program.steps if step.operation == "input"}
    lines = [f"(void)a{index};" for index in range(len(program.sizes)) if index not in read]
    names: list[str] = []
    for index, (operation, a, b) in enumerate(program.steps):
        names.append(_operand(a) if operation == "const" else f"t{index}")
        if operation == "input":
            lines.append(f"const double t{index} = a{a}[{b}];")
        elif operation != "const":
            value = _expression(operation, names[int(a)], names[b])
            lines.append(f"const double t{index} = {value};")
    results = [names[each] for each in program.results]
    if "0.0" in results:
        lines.append(f"for (int i = 0; i < {len(results)}; i++) out[i] = 0;")
    lines += [f"out[{index}] = {each};" for index, each in enumerate(results) if each != "0.0"]
    parameters = "".join(f"const double *a{index}, " for index in range(len(program.sizes)))
    return f"({parameters}double *out)\n{{\n    " + "\n    ".join(lines) + "\n}"


def _work_places(script: Script) -> dict[Value, int]:
    """Return each passing value's place in one array, which later values use again."""
    statements, lasting = list(flattened(script.body)), {*script.memory, *script.inputs.values()}
    first: dict[Value, int] = {}
    last: dict[Value, int] = {}
    loops: list[tuple[int, int]] = []
    for now, statement in enumerate(statements):
        if statement.operation == "repeat":
            loops.append((now, now + sum(1 for _ in flattened(statement.body))))
        for value in (statement.writes, *statement.reads):
            if value and value.numbers is None and value not in lasting:
                born = first.setdefault(value, now)
                last[value] = max([now, *(end for start, end in loops if born <= start <= now)])
    last |= dict.fromkeys(script.outputs.values(), len(statements))
    places: dict[Value, int] = {}
    live: list[Value] = []
    for value, born in first.items():
        live, place = (
            sorted((each for each in live if last[each] >= born), key=places.__getitem__),
            0,
        )
        for other in live:
            if place + value.size > places[other]:
                place = places[other] + other.size
        places[value] = place
        live.append(value)
    return places


class _Writer:
    """Writes statements, and gathers the `tables` and `routines` that they name."""

    def __init__(self, script: Script) -> None:
        work = _work_places(script)
        self.work = max(place + value.size for value, place in work.items())
        self.tables: dict[tuple[str, tuple[Any, ...]], str] = {}
        self.routines: dict[str, str] = {}
        starts = accumulate((each.size for each in script.memory), initial=0)
        self._places = {value: ("w", place) for value, place in work.items()}
        self._places |= {each: ("m", at) for each, at in zip(script.memory, starts, strict=False)}
        self._places |= {value: (name, 0) for name, value in script.inputs.items()}

    def entry(self, value: Value, index: str = "") -> str:
        """Return the entry at `index`, counting by rows."""
        if value.numbers is not None and (value.numbers == value.numbers.flat[0]).all():
            return _operand(value.numbers.flat[0])
        return self._stored(value, index)

    def block(self, body: Sequence[Statement], depth: int = 0) -> Iterator[str]:
        """Yield the lines of some statements, inside `depth` loops."""
        for statement in body:
            operation, writes, reads, most, inner = statement
            if operation == "when":
                yield f"if ({self.entry(reads[0])} != 0) {{"
            elif operation == "repeat" and writes:
                n = f"n{depth}"
                yield f"for (int {n} = 0; {n} < {most} && {self.entry(reads[0])} != 0; {n}++) {{"
                yield f"    {self.entry(writes)} = {n};"
            elif writes:
                yield from self._lines(statement, writes)
                continue
            yield from (f"    {line}" for line in self.block(inner, depth + 1))
            yield "}"

    def _table(self, kind: str, numbers: Any) -> str:
        return self.tables.setdefault(
            (kind, tuple(numbers.ravel().tolist())), f"k{len(self.tables)}"
        )

    def _stored(self, value: Value, index: str) -> str:
        constant = value.numbers is not None
        name, place = (self._table("double", value.numbers), 0) if constant else self._places[value]
        return f"{name}[{' + '.join(str(each) for each in (place, index) if each) or 0}]"

    def _at(self, value: Value, row: str = "i", column: str = "j") -> str:
        down = f"{row} * {value.columns}" if value.columns > 1 else row
        return self.entry(
            value, " + ".join([down] * (value.rows > 1) + [column] * (value.columns > 1))
        )

    def _lines(self, statement: Statement, out: Value) -> Iterator[str]:
        operation, _, reads, detail, _ = statement
        rows, columns, a = _each("i", out.rows), _each("j", out.columns), reads[0]
        assign = f"{rows}{columns}{self._at(out)} ="
        match operation:
            case "product":
                term = f"{self._at(a, 'i', 'k')} * {self._at(reads[1], 'k', 'j')}"
                yield f"{assign} 0;"
                yield f"{rows}{_each('k', a.columns)}{columns}{self._at(out)} += {term};"
            case "singles":
                term = f"{self._at(a, 'i', 'k')} * {self._at(reads[1], 'k', 'j')}"
                yield from _SINGLES.format(
                    ways=detail, reads=a.columns, writes=out.columns, term=term, out=self._at(out)
                ).splitlines()
            case "take":
                yield f"{assign} {self.entry(a, self._index(detail))};"
            case "row":
                index = f"(int){self.entry(reads[1])} * {a.columns}" + " + j" * (a.columns > 1)
                yield f"{assign} {self.entry(a, index)};"
            case "stack":
                starts = accumulate((each.size for each in reads), initial=0)
                for each, start in zip(reads, starts, strict=False):
                    k = "k" * (each.size > 1)
                    place = self.entry(out, f"{start} + k" if k else str(start))
                    yield f"{_each('k', each.size)}{place} = {self.entry(each, k)};"
            case "largest":
                yield f"{assign} {self.entry(a)};"
                if a.size > 1:
                    larger = _expression("fmax", self.entry(a, "k"), self.entry(out))
                    yield f"{_each('k', a.size)}{assign} {larger};"
            case "call":
                name = self.routines.setdefault(_routine(detail), f"f{len(self.routines)}")
                starts_of_rows = (
                    self._stored(each, f"i * {each.columns}" * (each.rows > 1))
                    for each in (*reads, out)
                )
                yield f"{rows}{name}(&{', &'.join(starts_of_rows)});"
            case _:
                yield f"{assign} {_expression(operation, *map(self._at, reads))};"

    def _index(self, places: Any) -> str:
        """Return the entry of `places` at i and j: by arithmetic if they are evenly spaced."""
        (rows, columns), start, (i, j) = places.shape, places[0, 0], np.indices(places.shape)
        down, across = places[1 % rows, 0] - start, places[0, 1 % columns] - start
        even = (places == start + down * i + across * j).all()
        if not even:
            start, down, across = 0, columns * (rows > 1), int(columns > 1)
        terms = [str(start)] * bool(start)
        terms += [n if by == 1 else f"{n} * {by}" for n, by in (("i", down), ("j", across)) if by]
        index = " + ".join(terms)
        return index if even else f"{self._table('int', places)}[{index}]"


def _each(name: str, count: int) -> str:
    return f"for (int {name} = 0; {name} < {count}; {name}++) " * (count > 1)
