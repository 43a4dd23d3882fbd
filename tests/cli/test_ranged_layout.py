"""Values that follow from sizes, data that moves by them, and Ifs that each call decides."""

from pathlib import Path

import numpy as np
import pytest
from harness import report
from models import Sketch, branch, name_axes, noise, outputs_of


def ints(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize("n", [1, 6])
def test_data_moves_by_formulas_and_formulas_are_data(n):
    x = noise(2, n)
    s = Sketch(x=x)
    size = s.Shape("x", start=1)
    half = s.Div(size, ints(2))
    pads = s.Concat(ints(0), half, ints(0, 2), axis=0)
    minus_one = s.Concat(size, ints(-1, 1), axis=0)
    padded = ((0, 0), (n // 2, 2))
    wanted = {
        s.Div("x", s.Sqrt(s.Cast(size, to=1))): x / np.sqrt(np.float32(n)),
        s.Concat(s.Shape("x"), half, s.Mod(size, ints(4)), axis=0): ints(2, n, n // 2, n % 4),
        s.Slice("x", half, ints(-(2**63)), ints(1), ints(-2)): x[:, n // 2 :: -2],
        s.Slice(np.arange(9), half, size): np.arange(n // 2, n),
        s.Pad("x", pads): np.pad(x, padded),
        **{s.Pad("x", pads, mode=mode): np.pad(x, padded, mode) for mode in ("edge", "reflect", "wrap")},
        s.Tile("x", s.Concat(half, ints(2), axis=0)): np.tile(x, (n // 2, 2)),
        s.Reshape(s.Transpose("x"), ints(2, -1)): x.T.reshape(2, -1),
        s.Expand("x", s.Where(s.Equal(minus_one, ints(-1)), ints(1), minus_one)): np.tile(x, (n, 1, 1)),
        s.CenterCropPad("x", ints(3), axes=[1]): x[:, 1:4] if n == 6 else np.pad(x, ((0, 0), (1, 1))),
    }
    path = s.save(Path("model.onnx"), *wanted, opset=19)
    name_axes(path, x=[None, "n"])
    for got, (name, array) in zip(outputs_of(path, {"x": x}, "--dim", "n=1..9"), wanted.items(), strict=True):
        assert got.shape == array.shape, name
        np.testing.assert_allclose(got, array, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(("n", "mode"), [(2, 1), (5, 1), (5, 0)])
def test_an_if_on_a_size_and_a_scalar_is_decided_in_each_call(n, mode):
    x, w = noise(n, 4), noise(4, 3)
    s = Sketch(x=x, w=w, mode=np.array(mode))
    both = s.Exp("x")
    condition = s.And(s.Greater(s.Shape("x", end=1), ints(3)), s.Equal("mode", ints(1)))
    chosen = s.If(condition, then_branch=branch("MatMul", both, "w"), else_branch=branch("Neg", both))
    path = s.save(Path("model.onnx"), s.Add(chosen, chosen))
    name_axes(path, x=["n"])
    (got,) = outputs_of(path, s.inputs, "--dim", "n=1..9")
    np.testing.assert_allclose(got, 2 * (np.exp(x) @ w if n > 3 and mode == 1 else -np.exp(x)), atol=1e-5)


@pytest.mark.parametrize("level", [-2, -0.0, 0.3, 0.31, np.inf, np.nan])
def test_an_if_on_a_float_is_decided_as_floats_compare(level):
    x, level = noise(3), np.float32(level)
    s = Sketch(x=x, level=np.array(level))
    conditions = {
        s.Greater("level", np.array(0.3, np.float32)): level > np.float32(0.3),
        s.LessOrEqual("level", np.array(-1, np.float32)): level <= -1,
        s.Cast("level", to=9): level != 0,
    }
    chosen = [
        s.If(name, then_branch=branch("Abs", "x"), else_branch=branch("Neg", "x")) for name in conditions
    ]
    path = s.save(Path("model.onnx"), *chosen)
    for got, holds in zip(outputs_of(path, s.inputs), conditions.values(), strict=True):
        np.testing.assert_array_equal(got, abs(x) if holds else -x)


def test_padding_to_windows_in_every_block_keeps_the_bounds_exact():
    x = noise(10, 3)
    s, value = Sketch(x=x), "x"
    for _ in range(12):
        length = s.Shape(value, end=1)
        pad = s.Mod(s.Sub(ints(7), s.Mod(length, ints(7))), ints(7))
        windows = s.Reshape(s.Pad(value, s.Concat(ints(0, 0), pad, ints(0), axis=0)), ints(-1, 7, 3))
        value = s.Slice(
            s.Reshape(s.MatMul(windows, 2 * np.eye(3, dtype=np.float32)), ints(-1, 3)), ints(0), length
        )
    path = name_axes(s.save(Path("model.onnx"), value), x=["n"])
    assert [task["name"] for task in report("extract", path, "--dim", "n=1..100")["tasks"]] == [
        "matmul_7..105x3x3"
    ]
    np.testing.assert_array_equal(outputs_of(path, {"x": x}, "--dim", "n=1..100")[0], 2**12 * x)
