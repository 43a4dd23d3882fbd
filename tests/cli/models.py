"""Making small ONNX models, and running any model on arrays."""

import copy
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from harness import autotune
from onnx import TensorProto, helper, numpy_helper

Array = np.ndarray[Any, Any]


def outputs_of(model: Path, inputs: Mapping[str, Array], *flags: object) -> list[Array]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        given: list[str] = []
        for position, (input_name, array) in enumerate(inputs.items()):
            np.save(folder / f"{position}.npy", array)
            given += ["--input", f"{input_name}={folder}/{position}.npy"]
        autotune("run", model, *given, "--output", folder / "out", "--repeat", 1, *flags)
        return [np.load(folder / "out" / f"{i}.npy") for i in range(len(list((folder / "out").iterdir())))]


def noise(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def packed(fields: Array, bits: int) -> Array:
    """Along the last axis, with each row padded to a byte."""
    each = 8 // bits
    padded = np.pad(fields, [(0, 0)] * (fields.ndim - 1) + [(0, -fields.shape[-1] % each)])
    return np.sum([padded[..., i::each] << i * bits for i in range(each)], axis=0).astype(np.uint8)


class Sketch:
    """A graph under construction. `sketch.Relu(x)` adds a node; an array among its inputs is a constant."""

    def __init__(self, **inputs: Array) -> None:
        self.inputs = inputs
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def __getattr__(self, op: str) -> Any:
        def add(*inputs: str | Array | TensorProto, outputs: int = 1, **attributes: object) -> Any:
            name = f"{op}{len(self._nodes)}"
            names = [name, *(f"{name}_{i}" for i in range(1, outputs))]
            self._nodes.append(helper.make_node(op, list(map(self._value, inputs)), names, **attributes))
            return name if outputs == 1 else names

        return add

    def _value(self, value: str | Array | TensorProto) -> str:
        if isinstance(value, str):
            return value
        tensor = copy.deepcopy(value) if isinstance(value, TensorProto) else numpy_helper.from_array(value)
        tensor.name = f"constant{len(self._constants)}"
        self._constants.append(tensor)
        return str(tensor.name)

    def save(self, path: Path, *outputs: str, opset: int = 17) -> Path:
        inputs = [
            helper.make_tensor_value_info(name, numpy_helper.from_array(array).data_type, array.shape)
            for name, array in self.inputs.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "sketch", inputs, results, self._constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), path)
        return path


def name_axes(path: Path, **names: Sequence[str | None]) -> Path:
    """Opens axes of the model's inputs, such as with `x=[None, "rows"]`."""
    model = onnx.load(path)
    for declared in model.graph.input:
        for dim, name in zip(declared.type.tensor_type.shape.dim, names.get(declared.name, ()), strict=False):
            if name:
                dim.dim_param = name
    onnx.save(model, path)
    return path


def branch(op: str, *inputs: str) -> Any:
    """Of an If: one node."""
    return helper.make_graph(
        [helper.make_node(op, inputs, [op])], op, [], [helper.make_empty_tensor_value_info(op)]
    )


def dense_model(path: Path) -> tuple[Array, Array]:
    """Saves two dense layers, and returns an input `x` and its output."""
    x, first, bias, second = noise(9, 40), noise(40, 70), noise(70), noise(70, 5)
    s = Sketch(x=x)
    s.save(path, s.MatMul(s.Relu(s.Gemm("x", first, bias)), second))
    return x, np.maximum(x @ first + bias, 0) @ second
