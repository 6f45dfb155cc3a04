"""A script as an ONNX model of standard operators."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper

from dhpctl.config.schema import Scenario
from dhpctl.export.frozen import MARK, signals, usual_target
from dhpctl.export.operators import Nodes
from dhpctl.export.script import Script, Statement, Value, flattened

OPSET, IR_VERSION = 17, 8


def onnx_files(script: Script, scenario: Scenario) -> dict[str, bytes]:
    """Return actor.onnx: (observation, target, memory) -> (action, next_memory, status)."""
    writer, start = _Writer(), 0
    for name, value in script.inputs.items():
        writer.names[value] = writer.shaped("Reshape", name, value.shape)
    for value in script.memory:
        places = start + np.arange(value.size).reshape(value.shape)
        writer.names[value] = writer.add("Gather", "memory", writer.constant(places, np.int32))
        start += value.size
    writer.block(script.body)
    action, status = script.outputs["action"], script.outputs["status"]
    results = {
        "action": writer.flat(action),
        "next_memory": writer.add("Concat", *map(writer.flat, script.memory), axis=0),
        "status": writer.add("Cast", writer.flat(status), to=TensorProto.INT64),
    }
    writer.nodes += [helper.make_node("Identity", [each], [name]) for name, each in results.items()]
    inputs = {name: value.size for name, value in script.inputs.items()} | {"memory": start}
    graph = helper.make_graph(
        writer.nodes,
        "actor",
        [_typed(name, [size]) for name, size in inputs.items()],
        [
            _typed("action", [action.size]),
            _typed("next_memory", [start]),
            _typed("status", [1], TensorProto.INT64),
        ],
        list(writer.constants.values()),
    )
    model = helper.make_model(
        graph,
        producer_name=MARK,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    facts = signals(scenario) | {"period": scenario.period, "target": usual_target(scenario)}
    helper.set_model_props(model, {key: json.dumps(each) for key, each in facts.items()})
    return {"actor.onnx": model.SerializeToString()}


def _typed(name: str, shape: Sequence[int], kind: int = TensorProto.DOUBLE) -> Any:
    return helper.make_tensor_value_info(name, kind, shape)


class _Writer(Nodes):
    """`names` has the latest result that each value was set to."""

    def __init__(self) -> None:
        super().__init__()
        self.names: dict[Value, str] = {}

    def read(self, value: Value) -> str:
        return self.names[value] if value.numbers is None else self.constant(value.numbers)

    def flat(self, value: Value) -> str:
        return self.shaped("Reshape", self.read(value), [value.size])

    def block(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if statement.operation in ("when", "repeat"):
                self._control(statement)
            elif statement.writes:
                self.names[statement.writes] = self._result(statement, statement.writes)

    def _result(self, statement: Statement, out: Value) -> str:
        operation, _, values, detail, _ = statement
        a, *others = reads = [self.read(each) for each in values]
        match operation:
            case "assign":
                return a if values[0].shape == out.shape else self.shaped("Expand", a, out.shape)
            case "product":  # a runtime may fold a factor into MatMul, in single precision
                return self.add("Gemm", *reads)
            case "singles":
                terms = self.add("Mul", self.add("Transpose", a), *others)
                return self._summed(terms, values[1].rows, detail)
            case "take":
                return self._taken(values[0], detail)
            case "row":
                index = self.add("Cast", self.flat(values[1]), to=TensorProto.INT64)
                return self.add("Gather", a, index)
            case "stack":
                return self.add("Concat", a, *others, axis=int(out.rows == 1))
            case "largest":
                return self.add("ReduceMax", a)
            case "call":
                columns = [
                    self.shaped("Expand", self.add("Transpose", each), (1, out.rows))
                    for each in reads
                ]
                return self.add("Transpose", self.call(detail, columns, out.rows))
        return self.apply(operation, *reads)

    def _summed(self, terms: str, count: int, ways: int) -> str:
        """Return the sum of a matrix's `count` rows, as `Value.single_product` takes it."""
        padded = self.add("Pad", terms, self.constant([0, 0, -count % ways, 0], np.int64))
        first, *others = self._split(padded, -(-count // ways))
        total = self.apply("single", first)
        for part in others:
            total = self.apply("single", self.add("Add", total, part))
        for _ in range(ways.bit_length() - 1):
            total = self.apply("single", self.add("Add", *self._split(total, 2)))
        return total

    def _split(self, matrix: str, count: int) -> list[str]:
        parts = [self.name() for _ in range(count)]
        self.nodes.append(helper.make_node("Split", [matrix], parts))
        return parts

    def _taken(self, value: Value, places: Any) -> str:
        own = np.arange(value.size).reshape(value.shape)
        if np.array_equal(places.ravel(), own.ravel()):
            return self.shaped("Reshape", self.read(value), places.shape)
        if np.array_equal(places, own.T):
            return self.add("Transpose", self.read(value))
        return self.add("Gather", self.flat(value), self.constant(places, np.int32))

    def _control(self, statement: Statement) -> None:
        """Add an If or a Loop, whose results are the outer values that its body sets."""
        _, count, (test,), most, body = statement
        written = dict.fromkeys(each.writes for each in flattened(body))
        carried = [each for each in written if each and each in self.names]
        condition, before = self._condition(test), [self.names[each] for each in carried]
        after = [self.name() for _ in carried]
        if count:
            graph = self._graph(body, carried, (count, test))
            most = self.constant(most, np.int64)
            node = helper.make_node("Loop", [most, condition, *before], after, body=graph)
        else:
            yes, no = self._graph(body, carried), self._graph([], carried)
            node = helper.make_node("If", [condition], after, then_branch=yes, else_branch=no)
        self.nodes.append(node)
        self.names |= zip(carried, after, strict=True)

    def _condition(self, test: Value) -> str:
        return self.shaped("Reshape", self.truth(self.read(test)), [])

    def _graph(
        self,
        body: Sequence[Statement],
        carried: list[Value],
        loop: tuple[Value, Value] | None = None,
    ) -> GraphProto:
        outer = self.nodes, self.names
        self.nodes, self.names = [], dict(self.names)
        inputs, outputs = [], []
        if loop:
            self.names |= {each: self.name() for each in carried}
            inputs = [
                _typed(self.name(), [], each) for each in (TensorProto.INT64, TensorProto.BOOL)
            ]
            inputs += [_typed(self.names[each], each.shape) for each in carried]
            count = self.add("Cast", inputs[0].name, to=TensorProto.DOUBLE)
            self.names[loop[0]] = self.shaped("Reshape", count, (1, 1))
        self.block(body)
        if loop:
            outputs = [_typed(self._condition(loop[1]), [], TensorProto.BOOL)]
        outputs += [_typed(self.add("Identity", self.names[each]), each.shape) for each in carried]
        graph = helper.make_graph(self.nodes, self.name(), inputs, outputs)
        self.nodes, self.names = outer
        return graph
