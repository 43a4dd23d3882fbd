"""ONNX's own test cases: each is answered rightly or refused, and those that are answered stay so.

AUTOTUNE_REPIN=1 writes passing_onnx_cases.txt anew. AUTOTUNE_POCL_CASES=all runs all of those on OpenCL.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import EXECUTABLE
from node_cases import REFUSED, RIGHT, model_of, verdicts
from onnx import TensorProto, numpy_helper

HERE = Path(__file__).parent
ONNX_PYTHON = Path(os.environ.get("AUTOTUNE_ONNX_PYTHON", EXECUTABLE.parent / "onnx" / "bin" / "python"))
# The current package no longer has these models, which are the only ones of opset 6.
OLD_DATA = Path("/usr/share/libonnx-testdata/data")
OLD_SUITES = ["pytorch-converted", "pytorch-operator"]
PASSING = HERE / "passing_onnx_cases.txt"
PLAIN_TYPES = {TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE} | {
    getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}
FEWEST_PLAIN_PASSING = 1634


def copy_old_case(source, folder):
    folder.mkdir()
    (folder / "model.onnx").symlink_to(source / "model.onnx")
    for path in (source / "test_data_set_0").glob("*.pb"):
        np.save(folder / path.stem, numpy_helper.to_array(onnx.load_tensor(str(path))))
    graph = onnx.load(source / "model.onnx").graph
    constants = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in constants]
    (folder / "inputs.json").write_text(json.dumps({name: f"input_{i}.npy" for i, name in enumerate(names)}))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    if not (ONNX_PYTHON.exists() and OLD_DATA.exists()):
        pytest.skip(f"it needs libonnx-testdata, and {ONNX_PYTHON}, which scripts/test makes")
    folder = tmp_path_factory.mktemp("onnx_cases")
    subprocess.run([ONNX_PYTHON, HERE / "write_node_cases.py", folder], check=True)
    for suite in OLD_SUITES:
        for source in (OLD_DATA / suite).iterdir():
            copy_old_case(source, folder / source.name.replace("test", "pytorch", 1))
    return folder


def is_plain(case):
    """A node case whose inputs and outputs are all tensors of bools or of NumPy's own real numbers."""
    graph = model_of(case).graph
    types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    return types <= PLAIN_TYPES and not case.name.startswith("pytorch")


def one_of_each_operator(cases):
    """The largest case of those with the fewest other nodes, and if possible with no empty tensor."""

    def rank(case):
        sizes = [np.load(path).size for path in case.glob("*.npy")]
        return len(model_of(case).graph.node), 0 in sizes, -sum(sizes)

    chosen = {}
    for case in sorted(cases, key=rank):
        for node in model_of(case).graph.node:
            chosen.setdefault(node.op_type, case)
    return sorted(set(chosen.values()))


def test_no_case_is_wrong_or_crashes_and_the_listed_ones_pass(cases, record_property):
    listed = set(PASSING.read_text().split())
    every = sorted(cases.iterdir())
    found = verdicts([case for case in every if case.name in listed], "--threads=1", batch=40)
    found |= verdicts([case for case in every if case.name not in listed], "--threads=1")
    assert {name: text for name, text in found.items() if text not in (RIGHT, REFUSED)} == {}
    passing = {name for name, text in found.items() if text == RIGHT}
    plain = {case.name for case in every if is_plain(case)}
    record_property(
        "figure",
        f"ONNX's cases: {len(passing & plain)} of {len(plain)} plain node cases pass, "
        f"and {len(passing)} of all {len(found)}. The others are refused",
    )
    if os.environ.get("AUTOTUNE_REPIN"):
        PASSING.write_text("".join(f"{name}\n" for name in sorted(passing)))
        listed = passing
    assert sorted(listed - passing) == [], "these are now refused"
    assert sorted(passing - listed) == [], "AUTOTUNE_REPIN=1 adds these to passing_onnx_cases.txt"
    assert len(passing & plain) >= FEWEST_PLAIN_PASSING


def test_a_case_of_each_operator_passes_on_opencl(cases, record_property):
    sample = [cases / name for name in PASSING.read_text().split()]
    if os.environ.get("AUTOTUNE_POCL_CASES") != "all":
        sample = one_of_each_operator(sample)
    found = verdicts(sample, "--target=opencl", batch=25)
    assert {name: text for name, text in found.items() if text != RIGHT} == {}
    record_property("figure", f"ONNX's cases: a sample of {len(found)} passes on OpenCL")
