"""Compares each quantised operator of a model with ONNX Runtime's, given the same inputs.

The model is cut into one that has those inputs as its own, and every operator's results as outputs. A
QuantizeLinear stands for its whole QDQ group. Results may differ only where the value that is rounded is
near a tie.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from catalogue import Model, loadable_peer
from library import Array
from onnx.helper import make_attribute, make_node

# Operators that round a float operator's result: that one, and the place of their result's scale.
ROUNDED = {
    "QLinearConv": ("Conv", 6),
    "QLinearMatMul": ("MatMul", 6),
    "QLinearAdd": ("Add", 6),
    "QLinearMul": ("Mul", 6),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", 3),
    "QGemm": ("Gemm", 7),
}
QUANTIZERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
PRODUCTS = {"MatMulInteger", "ConvInteger", "MatMulNBits"}
NEAR_A_TIE = 2e-4  # of a step: a few float32 roundings of a value of some hundred steps
FLOAT_LIMIT = 1e-5  # of a row's norm
FLIPPED_LIMIT = 1e-2  # likewise, if one of the row's activations was rounded the other way


def is_compared(node: Any) -> bool:
    return node.op_type in {
        *ROUNDED,
        *QUANTIZERS,
        *PRODUCTS,
        "GatherBlockQuantized",
    } or node.op_type.startswith("QLinear")


def is_quantized(path: Path) -> bool:
    return any(map(is_compared, onnx.load(path, load_external_data=False).graph.node))


def attribute(node: Any, name: str, default: int = 0) -> int:
    return next((each.i for each in node.attribute if each.name == name), default)


def rounds_activations(node: Any) -> bool:
    return attribute(node, "accuracy_level") == 4


def with_float_activations(path: Path) -> bytes | None:
    """The model with no MatMulNBits that rounds its activations, if it has any."""
    model = onnx.load(path)
    nodes = list(filter(rounds_activations, model.graph.node))
    for node in nodes:
        next(each for each in node.attribute if each.name == "accuracy_level").i = 0
    return model.SerializeToString() if nodes else None


def part_of(model: Any, nodes: list[Any], inputs: dict[str, Array], outputs: Iterable[str]) -> Any:
    """A model with those of the nodes, and of the model's constants, that the outputs need."""
    results = [onnx.helper.make_empty_tensor_value_info(name) for name in outputs]
    needed, kept = {result.name for result in results}, []
    for node in reversed(nodes):
        if (needed - {""}).intersection(node.output):
            kept.append(node)
            needed.update(node.input)
    ports = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in inputs.items()
        if name in needed
    ]
    constants = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    graph = onnx.helper.make_graph(kept[::-1], "part", ports, results, constants)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def inputs_of(part: Any, arrays: dict[str, Array]) -> dict[str, Array]:
    return {port.name: arrays[port.name] for port in part.graph.input}


def evaluated(part: Any, arrays: dict[str, Array], *, optimized: bool = False) -> dict[str, Array]:
    outputs = loadable_peer(part.SerializeToString(), optimized=optimized, exact=True).run(
        None, inputs_of(part, arrays)
    )
    return {port.name: array for port, array in zip(part.graph.output, outputs, strict=True)}


def cut(model: Any, inputs: dict[str, Array]) -> dict[str, Array]:
    """Makes the operators read inputs in place of each other's results, and returns all the inputs."""
    varying, joints = set(inputs), set()
    for node in model.graph.node:
        if read := varying.intersection(node.input):
            varying.update(filter(None, node.output))
            if is_compared(node):
                joints.update(node.output)
            if node.op_type == "DequantizeLinear" or (is_compared(node) and node.op_type != "QuantizeLinear"):
                joints.update(read)
    values = evaluated(part_of(model, list(model.graph.node), inputs, sorted(joints - set(inputs))), inputs)
    renamed = {name: f"given{position}" for position, name in enumerate(values)}
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    return inputs | {renamed[name]: array for name, array in values.items()}


def in_float(node: Any, result: str, rank: int) -> list[Any]:
    """Nodes that calculate the value that a QLinear operator rounds."""
    operator, scale = ROUNDED[node.op_type]
    operands = [node.input[first : first + 3] for first in range(0, scale - 2, 3)]
    bias = {"QLinearConv": node.input[8:9], "QGemm": node.input[6:7]}.get(node.op_type, [])
    nodes = []
    if any(bias):
        nodes.append(make_node("Mul", [node.input[1], node.input[4]], [f"{result}/bias_scale"]))
        operands.append([*bias, f"{result}/bias_scale"])
    axes = [0, 0 if operator == "Conv" or attribute(node, "transB") else -1, 0]
    names = [f"{result}/{position}" for position in range(len(operands))]
    for operand, name, axis in zip(operands, names, axes, strict=False):
        nodes.append(make_node("DequantizeLinear", operand, [name], axis=axis))
    real = make_node(operator, names, [result])
    real.attribute.extend(each for each in node.attribute if each.name != "channels_last")
    # A QGemm's alpha scales its bias too.
    real.attribute.extend(make_attribute("beta", each.f) for each in node.attribute if each.name == "alpha")
    if not attribute(node, "channels_last"):
        return [*nodes, real]
    real.input[0], real.output[0] = f"{result}/image", f"{result}/made"
    spatial = range(1, rank - 1)
    return [
        *nodes,
        make_node("Transpose", names[:1], real.input[:1], perm=[0, rank - 1, *spatial]),
        real,
        make_node("Transpose", real.output, [result], perm=[0, *(axis + 1 for axis in spatial), 1]),
    ]


def in_steps(node: Any) -> list[Any]:
    """A node that calculates OUTPUT/steps, the value that this one rounds, if it is a quantiser."""
    if node.op_type not in QUANTIZERS:
        return []
    scale = node.input[1] if node.op_type == "QuantizeLinear" else node.output[1]
    return [make_node("Div", [node.input[0], scale], [f"{node.output[0]}/steps"])]


def precise_sigmoid(x: str, y: str) -> list[Any]:
    """ONNX Runtime's own is only within about 1e-7, which is many steps where all results are tiny."""
    one = onnx.helper.make_tensor("one", onnx.TensorProto.DOUBLE, [], [1])
    return [
        make_node("Constant", [], [f"{y}/one"], value=one),
        make_node("Cast", [x], [f"{y}/wide"], to=onnx.TensorProto.DOUBLE),
        make_node("Neg", [f"{y}/wide"], [f"{y}/negated"]),
        make_node("Exp", [f"{y}/negated"], [f"{y}/power"]),
        make_node("Add", [f"{y}/one", f"{y}/power"], [f"{y}/sum"]),
        make_node("Div", [f"{y}/one", f"{y}/sum"], [f"{y}/quotient"]),
        make_node("Cast", [f"{y}/quotient"], [y], to=onnx.TensorProto.FLOAT),
    ]


def by_definition(model: Any, results: dict[str, Array]) -> list[Any]:
    """Its nodes, with QLinear operators in float, where no sum saturates, and with precise Sigmoids."""
    singles = {each.name for each in model.graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    nodes, dequantized = [], set()
    for node in model.graph.node:
        y = node.output[0]
        if node.op_type == "DequantizeLinear" and node.input[1] in singles:
            dequantized.add(y)
        if node.op_type == "QLinearSigmoid":
            nodes.append(make_node("DequantizeLinear", node.input[:3], [f"{y}/input"]))
            nodes += precise_sigmoid(f"{y}/input", f"{y}/real")
            nodes.append(make_node("QuantizeLinear", [f"{y}/real", *node.input[3:]], [y]))
        elif node.op_type in ROUNDED and any(to := node.input[ROUNDED[node.op_type][1] :][:2]):
            nodes += in_float(node, f"{y}/real", results[y].ndim)
            nodes.append(make_node("QuantizeLinear", [f"{y}/real", *to], [y]))
        elif node.op_type == "Sigmoid" and node.input[0] in dequantized:
            nodes += precise_sigmoid(node.input[0], y)
        else:
            nodes.append(node)
    return nodes


def from_a_tie(steps: Array) -> Array:
    return np.asarray(np.abs(steps.astype(float) % 1 - 0.5))


def rows_from_a_tie(activations: Array, block: int) -> Array:
    """How near each row comes to one, when MatMulNBits rounds its blocks to int8."""
    rows = activations.reshape(-1, activations.shape[-1]).astype(float)
    blocks = np.pad(rows, ((0, 0), (0, -rows.shape[1] % block))).reshape(len(rows), -1, block)
    steps = 127 * blocks / np.abs(blocks).max(-1, keepdims=True).clip(1e-30)
    return np.asarray(from_a_tie(steps).min((1, 2)))


@dataclass
class Comparison:
    """Of integers, or of the rows of a float result."""

    compared: int
    differing: int
    farthest: float  # of those, from a tie
    agrees: bool


def counted(errors: Array, limit: float, distances: Array | None) -> Comparison:
    differs = errors != 0
    if not differs.any():
        return Comparison(errors.size, 0, 0, True)
    farthest = np.inf if distances is None else float(distances[differs].max())
    return Comparison(
        errors.size, int(differs.sum()), farthest, errors.max() <= limit and farthest <= NEAR_A_TIE
    )


def compared(
    node: Any, ours: Array, theirs: Array, steps: Array | None, given: dict[str, Array]
) -> Comparison:
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return Comparison(theirs.size, theirs.size, np.inf, False)
    difference = np.atleast_1d(ours.astype(float) - theirs)
    if theirs.dtype.kind != "f":
        return counted(np.abs(difference), 1, None if steps is None else from_a_tie(steps))
    norms = np.linalg.norm(np.atleast_1d(theirs).astype(float), axis=-1).clip(1e-30)
    errors = np.ravel(np.linalg.norm(difference, axis=-1) / norms)
    distances = None
    if rounds_activations(node):
        distances = rows_from_a_tie(given[node.input[0]], attribute(node, "block_size"))
    return counted(np.where(errors <= FLOAT_LIMIT, 0, errors), FLIPPED_LIMIT, distances)


def operators_agree(model: Model, folder: Path, flags: list[object]) -> bool:
    whole = onnx.load(model.path)
    given = cut(whole, model.inputs)
    nodes = list(whole.graph.node)
    results = {name: node for node in filter(is_compared, nodes) for name in node.output}
    part = part_of(whole, nodes, given, results)
    theirs = evaluated(part, given, optimized=True)
    for port in part.graph.output:
        array = theirs[port.name]
        port.type.CopyFrom(
            onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        )
    onnx.save(part, folder / "operators.onnx")
    _, ours = Model(folder / "operators.onnx", inputs_of(part, given)).run(folder, flags)

    precise = by_definition(whole, theirs)
    extra = [each for node in precise for each in in_steps(node)]
    names = [each.output[0] for each in extra if each.output[0].endswith("/steps")]
    plain = evaluated(part_of(whole, precise + extra, given, [*results, *names]), given)
    comparisons = []
    for (name, node), array in zip(results.items(), ours, strict=True):
        steps = plain.get(f"{name}/steps")
        comparisons.append(compared(node, array, theirs[name], steps, given))
        # Its fused Softmax, for one, works from a table.
        if not comparisons[-1].agrees and not compared(node, plain[name], theirs[name], steps, given).agrees:
            print(f"{model.path.stem}: ONNX Runtime only approximates {name}, so its plain form ran instead")
            comparisons[-1] = compared(node, array, plain[name], steps, given)
        if not comparisons[-1].agrees:
            print(f"{model.path.stem}: {node.op_type} {name} is wrong: {comparisons[-1]}")
    print(
        f"{model.path.stem}: {sum(map(is_compared, nodes))} operators give "
        f"{sum(each.compared for each in comparisons):,} integers or float rows; "
        f"{sum(each.differing for each in comparisons):,} differ, at most "
        f"{max(each.farthest for each in comparisons):.2g} of a step from a tie",
        flush=True,
    )
    return all(each.agrees for each in comparisons)
