"""Small models for the tests of the package."""

import subprocess
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TABLE = np.random.default_rng(0).random((100, 128), np.float32)
WEIGHTS = np.random.default_rng(1).random((128, 128), np.float32)
TOKENS = {"tokens": (1, 64)}


def save(path, nodes, inputs, outputs, **constants):
    """Inputs and outputs are {name: (type, shape)}."""
    graph = helper.make_graph(
        nodes,
        "sample",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_tensor_value_info(name, *kind) for name, kind in outputs.items()],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    onnx.save(model, path, "protobuf")
    return path


def save_encoder(path="model.onnx"):
    return save(
        path,
        [helper.make_node("Gather", ["table", "ids"], ["x"]), helper.make_node("MatMul", ["x", "w"], ["y"])],
        {"ids": (TensorProto.INT64, [1, "tokens"])},
        {"y": (TensorProto.FLOAT, [1, "tokens", 128])},
        table=TABLE,
        w=WEIGHTS,
    )


def ids_of(length):
    return np.arange(length).reshape(1, length) % len(TABLE)


def assert_encodes(outputs, ids):
    (output,) = outputs
    assert (output.dtype, output.shape) == (np.float32, (*ids.shape, 128))
    np.testing.assert_allclose(output, TABLE[ids] @ WEIGHTS, rtol=1e-4)


def python(script):
    """What a new interpreter prints."""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout
