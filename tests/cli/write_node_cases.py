"""Writes the node cases of the `onnx` package: write_node_cases.py FOLDER

It runs under the Python that has PyPI's onnx, which is newer than Debian's. Each case gets a folder with
model.onnx, input_N.npy, output_N.npy and inputs.json, which maps the inputs' names to their files.
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

# Where the answer is exactly 0, these expect the 1.9e-7 that NumPy's float32 transform left, to within 1e-7.
# So their answer is worked out again in float64.
MISROUNDED = ["test_dft_inverse", "test_dft_inverse_opset19"]
NARROW_INTEGERS = {"int2": np.int8, "int4": np.int8, "uint2": np.uint8, "uint4": np.uint8}


def plain(value: Any) -> Any:
    """None for a sequence or an optional. A number of a type that NumPy lacks is widened, as in `run`."""
    if isinstance(value, TensorProto):
        value = numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return None
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        return array.astype(str)
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(NARROW_INTEGERS.get(array.dtype.name, np.float32))


def write(case: Any, folder: Path) -> None:
    inputs, outputs = ([plain(value) for value in values] for values in case.data_sets[0])
    if any(array is None for array in inputs + outputs):
        return
    if case.name in MISROUNDED:
        exact = np.fft.ifft(inputs[0].astype(np.float64).view(np.complex128), axis=1)
        outputs = [exact.view(np.float64).astype(np.float32)]
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    for kind, arrays in (("input", inputs), ("output", outputs)):
        for position, array in enumerate(arrays):
            np.save(folder / f"{kind}_{position}.npy", array)
    names = [value.name for value in case.model.graph.input]
    files = {name: f"input_{position}.npy" for position, name in enumerate(names[: len(inputs)])}
    (folder / "inputs.json").write_text(json.dumps(files))
    # An expanded case inherits its operator's tolerance, even one that its own nodes cannot meet: for
    # ONNX's reference too, Log(1 + 1e-17) is 0. So it keeps the usual one.
    if "_expanded" not in case.name or case.atol > 0:
        (folder / "tolerance.json").write_text(json.dumps([case.rtol, case.atol]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for found in collect_testcases(None):
        write(found, Path(sys.argv[1]) / found.name.removeprefix("test_"))
