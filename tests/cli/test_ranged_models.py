"""The steps of a model whose sizes vary: its tasks, its checks on data, and its branches."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import autotune, report
from models import Sketch, branch, name_axes, noise, outputs_of

MODEL = Path("model.onnx")


def refusal(inputs, *flags):
    for name, array in inputs.items():
        np.save(f"{name}.npy", array)
    return autotune("run", MODEL, *(f"--input={name}={name}.npy" for name in inputs), *flags, status=2).stderr


def test_extract_spells_tasks_in_the_models_sizes():
    s = Sketch(x=noise(1, 1, 8))
    name_axes(s.save(MODEL, s.Relu(s.MatMul("x", noise(8, 6)))), x=("batch", "tokens"))
    flags = ("--dim=batch=1..4", "--dim=tokens=1..64", "--typical=tokens=16", "-o", "tasks.json")
    facts = report("extract", MODEL, *flags)
    assert facts["dims"] == {"batch": {"from": 1, "to": 4}, "tokens": {"from": 1, "to": 64}}
    (task,) = json.loads(Path("tasks.json").read_text())["tasks"]
    assert set(task["m"].split("*")) == {"batch", "tokens"} and task["epilogue"] == ["relu"]
    assert task["dims"] == {"batch": {"from": 1, "to": 4}, "tokens": {"from": 1, "to": 64, "typical": [16]}}


def test_an_index_is_judged_by_the_rows_of_its_call():
    def inputs(*indices):
        return {"x": noise(5, 3), "i": np.array(indices, np.int64)}

    s = Sketch(**inputs(0))
    name_axes(s.save(MODEL, s.Gather("x", "i")), x=("rows",), i=("picks",))
    flags = ("--dim=rows=1..9", "--dim=picks=0..4")
    for given in (inputs(4, -5), inputs()):
        np.testing.assert_array_equal(outputs_of(MODEL, given, *flags)[0], given["x"][given["i"]])
    assert "out of range" in refusal(inputs(5), *flags)


@pytest.mark.parametrize("rows", [2, 6])
def test_a_branch_that_is_not_taken_stores_nothing_and_finds_no_fault(rows):
    x, picks = noise(rows, 4), np.array([5, 0])
    s = Sketch(x=x, picks=picks)
    # Only the product needs this in memory, and the other readers must not count on it.
    shared = s.Add("x", "x")
    long = s.Greater(s.Shape("x", end=1), np.array([5]))
    picked = s.If(long, then_branch=branch("Gather", shared, "picks"), else_branch=branch("Neg", shared))
    soft = s.If(long, then_branch=branch("Softmax", shared), else_branch=branch("Identity", "x"))
    name_axes(s.save(MODEL, picked, soft, s.Abs(shared)), x=("rows",))
    powers = np.exp(2 * x)
    wanted = [2 * x[picks], powers / powers.sum(1, keepdims=True)] if rows > 5 else [-2 * x, x]
    for got, array in zip(outputs_of(MODEL, s.inputs, "--dim=rows=1..9"), [*wanted, abs(2 * x)], strict=True):
        np.testing.assert_allclose(got, array, atol=1e-6)


def test_a_skip_connection_takes_only_the_sizes_that_meet_again():
    x = noise(1, 3, 6, 10)
    s = Sketch(x=x)
    down = s.MaxPool("x", kernel_shape=[1, 1], strides=[2, 2])
    up = s.Resize(down, "", np.array([1, 1, 2, 2], np.float32))
    name_axes(s.save(MODEL, s.Add("x", up)), x=(None, None, "h", "w"))
    flags = ("--shape=x=1x3x2..40x2..40",)
    np.testing.assert_array_equal(
        outputs_of(MODEL, {"x": x}, *flags)[0], x + x[..., ::2, ::2].repeat(2, 2).repeat(2, 3)
    )
    assert "h (2..40) is 7" in refusal({"x": noise(1, 3, 7, 10)}, *flags)
    chosen = report("run", MODEL, *flags, "--repeat", 1)["sizes"]
    assert chosen["h"] % 2 == chosen["w"] % 2 == 0


def test_two_inputs_must_agree_on_a_size():
    s = Sketch(x=noise(2, 3), y=noise(2, 3))
    name_axes(s.save(MODEL, s.Add("x", "y")), x=("rows",), y=("rows",))
    message = refusal({"x": noise(2, 3), "y": noise(4, 3)}, "--dim=rows=1..9")
    assert "--input y: axis 0 is 4, but rows (1..9) is 2 in 'x'" in message
