"""An ONNX graph builder, with which each column kind and each stage exports itself.

`graph.Gather(table, codes, axis=1)` adds that operator, and arithmetic on a `Value` adds its own.
The onnx package is imported only when a graph is built, so scoring does not need it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

PREFIX = "deepcross/"
"""Keeps the graph's own names apart from those of the columns."""


_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "floor_divide": "Div",  # Only for integers that are not negative.
    "remainder": "Mod",
    "maximum": "Max",
    "negative": "Neg",
    "absolute": "Abs",
    "sign": "Sign",
    "floor": "Floor",
    "sqrt": "Sqrt",
    "log": "Log",
    "exp": "Exp",
    "bitwise_or": "Or",
    "invert": "Not",
}
_TESTS = {"equal": "Equal", "less": "Less", "greater_equal": "GreaterOrEqual", "isnan": "IsNaN"}
"""ONNX's name for each of numpy's functions. Those of `_TESTS` give booleans."""


class Value(NDArrayOperatorsMixin):
    """A tensor of the graph. Strings have the dtype `object`.

    Operators and a few numpy functions work on it, so one rule can serve arrays and the graph.
    Unlike in numpy, dividing integers gives integers, and two values must be of one type.
    """

    def __init__(self, graph: "Graph", name: str, dtype: np.dtype) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Any:
        name, values = ufunc.__name__, list(map(self.like, inputs))
        if name in _TESTS:
            return self.graph.add(_TESTS[name], *values, dtype=bool)
        if name == "not_equal":
            return ~(values[0] == values[1])
        if name == "log1p":  # ONNX lacks it.
            return np.log(self + 1).unless(np.abs(self) < 1e-8, self)
        if name == "bitwise_and":
            return self.graph.add("And" if self.dtype == bool else "BitwiseAnd", *values)
        return self.graph.add("StringConcat" if self.dtype == object else _OPERATORS[name], *values)

    def __array_function__(self, function: Any, types: Any, given: Any, keywords: Any) -> "Value":
        if function is np.where:
            return given[2].unless(given[0], given[1])
        return self.graph.joined(given[0]) if function is np.hstack else NotImplemented

    def astype(self, dtype: DTypeLike) -> "Value":
        if self.dtype == dtype:
            return self
        return self.graph.Cast(self, to=np.dtype(dtype), dtype=dtype)

    def hashed(self) -> "Value":
        """Each string's MurmurHash3, as `mmh3.hash(text, signed=False)` gives it."""
        hashes = self.graph.add("com.microsoft.MurmurHash3", self, positive=1, dtype=np.uint32)
        return hashes.astype(np.int64)

    def clip(self, low: float, high: float) -> "Value":
        return self.graph.Clip(self, self.like(low), self.like(high))

    def unless(self, condition: "Value", instead: Any) -> "Value":
        """`np.where(condition, instead, self)`."""
        return self.graph.Where(condition, self.like(instead), self, dtype=self.dtype)

    def take(self, places: Sequence[int] | np.ndarray | int, axis: int = 1) -> "Value":
        """Those columns of a matrix."""
        return self.graph.Gather(self, np.array(places, np.int64), axis=axis)

    def named(self, name: str) -> "Value":
        value = self.graph.Identity(self)
        self.graph.nodes[-1].output[0] = name
        return self.graph.value(value.dtype, name)

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph.ReduceSum(self, [axis], keepdims=int(keepdims))

    def characters(self, padding: str) -> "Value":
        """[n, any length]: the characters of each of n > 0 strings. Only ONNX Runtime has this."""
        tokenize = partial(self.graph.add, "com.microsoft.Tokenizer", mark=0, mincharnum=1)
        return tokenize(self, separators=[""], pad_value=padding)

    def mapped(self, keys: np.ndarray, values: np.ndarray, default: Any) -> "Value":
        """Each element looked up in a hash table."""
        return self.graph.add(
            "ai.onnx.ml.LabelEncoder",
            self,
            dtype=values.dtype,
            keys_tensor=keys,
            values_tensor=values,
            default_tensor=np.array([default], values.dtype),
        )


@dataclass(eq=False)
class Graph:
    nodes: list[Any] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    serials: Iterator[int] = field(default_factory=count)
    kept: dict[Any, Value] = field(default_factory=dict)
    """A cache of values that several stages need."""

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self.add, operator)

    def value(self, dtype: DTypeLike, name: str | None = None) -> Value:
        return Value(self, name or f"{PREFIX}{next(self.serials)}", np.dtype(dtype))

    def constant(self, array: Any, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(array, dtype)
        value = self.value(array.dtype)
        self.constants[value.name] = array
        return value

    def add(
        self, operator: str, *inputs: Any, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Value:
        """The operator's first output, which has the type of its first input unless told."""
        from onnx.helper import make_node

        values = [x if isinstance(x, Value) else self.constant(x) for x in inputs]
        dtype = np.int64 if operator == "Shape" else dtype
        result = self.value(values[0].dtype if dtype is None else dtype)
        outputs = [result, self.value(np.int64)] if operator == "StringSplit" else [result]
        names = [x.name for x in values], [x.name for x in outputs]
        domain, _, operator = operator.rpartition(".")
        attributes = {key: _attribute(value) for key, value in attributes.items()}
        self.nodes.append(make_node(operator, *names, domain=domain, **attributes))
        return result

    def proto(self, shapes: Mapping[str, Sequence[int | str]]) -> Any:
        """The `onnx.GraphProto`. `shapes` are those of its inputs and outputs, by name."""
        from onnx import helper, numpy_helper

        inputs, outputs = (
            [
                helper.make_tensor_value_info(x.name, _attribute(x.dtype), shapes.get(x.name))
                for x in values
            ]
            for values in (self.inputs, self.outputs)
        )
        constants = [numpy_helper.from_array(array, name) for name, array in self.constants.items()]
        return helper.make_graph(self.nodes, "deepcross", inputs, outputs, constants)

    def numbered(self, values: Value) -> Value:
        """For each of some values [N], a number below N that equal values share."""
        self.Unique(values, sorted=0)
        self.nodes[-1].output.extend(self.value(np.int64).name for _ in range(2))
        return self.value(np.int64, self.nodes[-1].output[2])

    def loop(
        self, times: int, condition: Any, start: Value, step: Callable[[Value], tuple[Any, Value]]
    ) -> Value:
        """Apply `step` at most so many `times`. It gives the next condition and the next value."""
        body = Graph(serials=self.serials)
        body.inputs = [body.value(np.int64), body.value(bool), body.value(start.dtype)]
        again, after = step(body.inputs[2])
        body.outputs = [body.Identity(again), after]
        scalars = {value.name: () for value in (*body.inputs[:2], body.outputs[0])}
        return self.Loop(times, condition, start, body=body.proto(scalars), dtype=start.dtype)

    def joined(self, blocks: Sequence[Value], axis: int = 1) -> Value:
        return blocks[0] if len(blocks) == 1 else self.Concat(*blocks, axis=axis)

    def matrix(self, columns: Sequence[Value]) -> Value:
        """Values of shape [N] as [N, columns], in three operators however many they are."""
        return self.Transpose(self.Reshape(self.joined(columns, 0), [len(columns), -1]))

    def zeros(self, rows_of: Value, width: int, dtype: DTypeLike) -> Value:
        shape = self.Concat(self.Shape(rows_of, end=1), [width], axis=0)
        return self.ConstantOfShape(shape, value=np.zeros(1, dtype), dtype=dtype)


def looked_up(table: np.ndarray, places: Any) -> Any:
    """`table[places]`, for an array of indices or a graph's value."""
    return places.graph.Gather(table, places) if isinstance(places, Value) else table.take(places)


def bin_of(numbers: Any, edges: Any) -> Any:
    """How many of the rising `edges` each number reaches. A graph takes a row of them a column."""
    if not isinstance(numbers, Value):
        return np.searchsorted(edges, numbers, side="right")
    reached = numbers.graph.Unsqueeze(numbers, [-1]) >= edges
    return reached.astype(np.int32).sum(-1).astype(np.int64)


def _attribute(value: Any) -> Any:
    from onnx import helper, numpy_helper

    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
