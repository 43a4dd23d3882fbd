"""ONNX's own test cases, for every operator that the manual lists."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import ROOT
from models import outputs_of
from onnx import TensorProto, numpy_helper

DATA = Path("/usr/share/libonnx-testdata/data")
SUITES = ["node", "pytorch-converted", "pytorch-operator", "simple"]
LISTED = (ROOT / "docs" / "deploying.md").read_text().split("## Operators")[1].split("\n\n")[1]
COVERED = set(re.findall(r"\b[A-Z]\w+", LISTED))
# NumPy has no bfloat16, and these cases' files spell it as another type.
UNFIT_TYPES = {TensorProto.UNDEFINED, TensorProto.STRING, TensorProto.BFLOAT16}
POCL_STRIDE = int(os.environ.get("AUTOTUNE_POCL_STRIDE", 29))


def is_wanted(case):
    graph = onnx.load(case / "model.onnx").graph
    types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    is_covered = all(node.op_type in COVERED and not node.domain for node in graph.node)
    return (
        is_covered and TensorProto.FLOAT in types and not types & UNFIT_TYPES and "training" not in case.name
    )


def tensors(case, kind):
    paths = sorted((case / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda path: (len(path.name), path))
    return [numpy_helper.to_array(onnx.load_tensor(str(path))) for path in paths]


def complaint(case, *flags):
    graph = onnx.load(case / "model.onnx").graph
    constants = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in constants]
    try:
        found = outputs_of(case / "model.onnx", dict(zip(names, tensors(case, "input"), strict=True)), *flags)
        for ours, theirs in zip(found, tensors(case, "output"), strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-6)
    except AssertionError as error:
        return f"{case.name}: {str(error).strip()[:300]}"
    return None


@pytest.fixture(scope="module")
def cases():
    if not DATA.exists():
        pytest.skip("libonnx-testdata is not installed")
    return [case for suite in SUITES for case in sorted((DATA / suite).iterdir()) if is_wanted(case)]


def check_all(cases, *flags):
    with ThreadPoolExecutor(4) as pool:
        complaints = [text for text in pool.map(lambda case: complaint(case, *flags), cases) if text]
    assert not complaints, f"{len(complaints)} of {len(cases)} fail:\n" + "\n".join(complaints)


def test_every_float32_inference_case_passes_on_the_cpu(cases):
    print(len(cases), "cases")
    assert len(cases) > 500
    check_all(cases, "--threads", 1)


def test_a_sample_passes_on_opencl(cases):
    check_all(cases[::POCL_STRIDE], "--target", "opencl")
