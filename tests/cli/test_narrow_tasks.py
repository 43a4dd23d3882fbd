"""Tasks on integers, and weights of 16 bits."""

import re
from pathlib import Path

import numpy as np
from harness import autotune, check_log, trials, write_workload
from models import Sketch, noise, outputs_of
from onnx import TensorProto


def test_integer_tasks_tune_and_their_headers_state_the_promised_range(tmp_path: Path) -> None:
    conv = {"op": "conv", "in_channels": 9, "out_channels": 17, "size": 6, "kernel": 3, "pad": 1}
    conv |= {
        "dtype": "uint8",
        "zero_point": True,
        "weight_range": [-64, 64],
        "epilogue": ["bias", "requantize"],
    }
    written = {"op": "compute", "expression": "C[i,j] += (A[i,k] - z) * B[k,j]", "constants": ["B"]}
    written |= {"extents": {"i": 5, "j": 19, "k": 30}, "dtypes": {"A": "int8", "z": "int8", "B": "int8"}}
    autotune("tune", write_workload(tmp_path / "w.json", [conv, written]), "--trials", 4)
    check_log(Path("w.log"))
    assert [trial["error_no"] for trial in trials(Path("w.log"))] == [0] * 4
    autotune("best", "w.log", "--emit", "out")
    assert any("every element must be from -64 to 64" in h.read_text() for h in Path("out").glob("*.h"))


def test_weights_that_a_model_casts_from_float16_stay_that_small(tmp_path: Path) -> None:
    x, short, wide = noise(1, 300), noise(256, 300).astype(np.float16), noise(300, 32)
    s = Sketch(x=x)
    weights = s.Transpose(s.Cast(short, to=TensorProto.FLOAT))
    model = s.save(tmp_path / "m.onnx", s.MatMul("x", weights), s.MatMul("x", wide))
    first, second = outputs_of(model, s.inputs)
    assert np.allclose(first, x @ short.astype(np.float32).T, atol=1e-4)
    assert np.allclose(second, x @ wide, atol=1e-4)
    # Whether a kernel packs its weights or reads them in place depends on the CPU.
    steps = re.split(r"^step ", autotune("run", model, "--programs").stdout, flags=re.MULTILINE)[1:]
    held = [set(re.findall(r"^ +(?:constant|derived) (\w+)", step, re.MULTILINE)) for step in steps]
    assert held == [{"float16"}, {"float32"}]
