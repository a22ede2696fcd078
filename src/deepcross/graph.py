"""A builder of ONNX graphs, through which each kind of column and each stage exports itself.

`graph.Gather(table, codes, axis=1)` adds that operator, and arithmetic on a `Value` adds its own.
The onnx package is imported only when a graph is built, so scoring does not need it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

PREFIX = "deepcross/"
"""Keeps the graph's own names apart from those of the columns."""


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. Strings have the dtype `object`."""

    graph: "Graph"
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # So that `array * value` is left to `__rmul__`.

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def _with(self, operator: str, other: Any, dtype: DTypeLike | None = None) -> "Value":
        return self.graph.add(operator, self, self.like(other), dtype=dtype)

    def __add__(self, other: Any) -> "Value":
        return self._with("StringConcat" if self.dtype.kind == "O" else "Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self._with("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self._with("Mul", other)

    __rmul__ = __mul__

    def __rsub__(self, other: Any) -> "Value":
        return self.like(other) - self

    def __truediv__(self, other: Any) -> "Value":
        return self._with("Div", other)

    def __rtruediv__(self, other: Any) -> "Value":
        return self.like(other) / self

    def __mod__(self, other: Any) -> "Value":
        return self._with("Mod", other)

    def __lt__(self, other: Any) -> "Value":
        return self._with("Less", other, bool)

    def __ge__(self, other: Any) -> "Value":
        return self._with("GreaterOrEqual", other, bool)

    def equals(self, other: Any) -> "Value":
        return self._with("Equal", other, bool)

    def cast(self, dtype: DTypeLike) -> "Value":
        return self.graph.Cast(self, to=np.dtype(dtype), dtype=dtype)

    def clip(self, low: float, high: float) -> "Value":
        return self.graph.Clip(self, self.like(low), self.like(high))

    def unless(self, condition: "Value", instead: Any) -> "Value":
        return self.graph.Where(condition, self.like(instead), self, dtype=self.dtype)

    def is_nan(self) -> "Value":
        return self.graph.IsNaN(self, dtype=bool)

    def take(self, places: Sequence[int] | np.ndarray | int, axis: int = 1) -> "Value":
        """Those columns of a matrix."""
        return self.graph.Gather(self, np.array(places, np.int64), axis=axis)

    def named(self, name: str) -> "Value":
        value = self.graph.Identity(self)
        self.graph.nodes[-1].output[0] = name
        return self.graph.value(value.dtype, name)

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.graph.ReduceSum(self, [axis], keepdims=int(keepdims))

    def rank_among(self, edges: np.ndarray) -> "Value":
        """How many of the `edges`, along their last axis, each number reaches."""
        return (self.graph.Unsqueeze(self, [-1]) >= edges).cast(np.int32).sum(-1).cast(np.int64)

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

    def joined(self, blocks: Sequence[Value], axis: int = 1) -> Value:
        return blocks[0] if len(blocks) == 1 else self.Concat(*blocks, axis=axis)

    def matrix(self, columns: Sequence[Value]) -> Value:
        """Values of shape [N] as [N, columns], in three operators however many they are."""
        return self.Transpose(self.Reshape(self.joined(columns, 0), [len(columns), -1]))

    def zeros(self, rows_of: Value, width: int, dtype: DTypeLike) -> Value:
        shape = self.Concat(self.Shape(rows_of, end=1, dtype=np.int64), [width], axis=0)
        return self.ConstantOfShape(shape, value=np.zeros(1, dtype), dtype=dtype)


def log(x: Any) -> Any:
    """The logarithm of an array or of a value, for a rule that is written once for both."""
    return x.graph.Log(x) if isinstance(x, Value) else np.log(x)


def exp(x: Any) -> Any:
    return x.graph.Exp(x) if isinstance(x, Value) else np.exp(x)


def _attribute(value: Any) -> Any:
    from onnx import helper, numpy_helper

    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
