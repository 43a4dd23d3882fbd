"""ONNX's own test cases: each is answered rightly or refused, and those that are answered stay so."""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import EXECUTABLE, TIMEOUT_SECONDS, command
from onnx import numpy_helper

HERE = Path(__file__).parent
ONNX_PYTHON = Path(os.environ.get("AUTOTUNE_ONNX_PYTHON", EXECUTABLE.parent / "onnx" / "bin" / "python"))
# The current package no longer has these models, which are the only ones of opset 6.
OLD_DATA = Path("/usr/share/libonnx-testdata/data")
OLD_SUITES = ["pytorch-converted", "pytorch-operator"]
PASSING = (HERE / "passing_onnx_cases.txt").read_text().split()
POCL_STRIDE = int(os.environ.get("AUTOTUNE_POCL_STRIDE", 29))
RIGHT, REFUSED = "right", "refused"


def difference(ours, theirs, is_bfloat16, relative=1e-3, absolute=1e-7):
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
    if ours.dtype.kind == "f":
        # The case's own tolerance, or two steps of a 16-bit type.
        relative = max(relative, 2**-6 if is_bfloat16 else 2**-9 if ours.dtype == np.float16 else 0)
        right = np.isclose(ours, theirs, relative, absolute, equal_nan=True)
    else:
        right = np.asarray(ours == theirs)
    return (
        None if right.all() else f"{(~right).sum()} differ, first {ours[~right][0]} for {theirs[~right][0]}"
    )


def verdict(case, *flags):
    """RIGHT, REFUSED, or what went wrong."""
    files = json.loads((case / "inputs.json").read_text())
    tolerance = json.loads(path.read_text()) if (path := case / "tolerance.json").exists() else []
    given = [f"--input={name}={case / file}" for name, file in files.items()]
    with tempfile.TemporaryDirectory() as out:
        call = command("run", case / "model.onnx", *given, "-o", out, "--repeat=1", "--json", *flags)
        done = subprocess.run(call, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS)
        if done.returncode != 0:
            return REFUSED if done.returncode == 2 else f"exit {done.returncode}: {done.stderr[-300:]}"
        ports = json.loads(done.stdout)["outputs"]
        assert len(ports) == len(list(case.glob("output_*.npy")))
        for i, port in enumerate(ports):
            ours, theirs = np.load(f"{out}/{i}.npy"), np.load(case / f"output_{i}.npy")
            if found := difference(ours, theirs, port["dtype"] == "bfloat16", *tolerance):
                return f"output {i}: {found}"
    return RIGHT


def verdicts(cases, *flags):
    with ThreadPoolExecutor(2) as pool:
        return dict(zip([c.name for c in cases], pool.map(lambda c: verdict(c, *flags), cases), strict=True))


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


def test_no_case_is_wrong_or_crashes_and_the_listed_ones_pass(cases):
    found = verdicts(sorted(cases.iterdir()), "--threads=1")
    assert {name: text for name, text in found.items() if text not in (RIGHT, REFUSED)} == {}
    passing = {name for name, text in found.items() if text == RIGHT}
    print(f"{len(passing)} of {len(found)} cases pass, and the others are refused")
    assert sorted(set(PASSING) - passing) == [], "these are now refused"
    assert sorted(passing - set(PASSING)) == [], "add these to passing_onnx_cases.txt"


def test_a_sample_passes_on_opencl(cases):
    found = verdicts([cases / name for name in PASSING[::POCL_STRIDE]], "--target=opencl")
    assert {name: text for name, text in found.items() if text != RIGHT} == {}
