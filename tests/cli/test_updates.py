"""Scans, scatters and sorting: what ONNX's own cases are too small or too tame to show."""

from pathlib import Path

import numpy as np
import pytest
from harness import autotune
from models import Sketch, noise, outputs_of

INF, NAN = np.inf, np.nan
MODEL = Path("model.onnx")


def among(least, end, *shape, dtype="i8"):
    return np.random.default_rng(shape).integers(least, end, shape).astype(dtype)


def assert_gives(sketch, expected, *flags):
    """`expected` has an array for each output."""
    found = outputs_of(sketch.save(MODEL, *expected, opset=29), sketch.inputs, *flags)
    for (name, wanted), array in zip(expected.items(), found, strict=True):
        assert (array.dtype, array.shape) == (wanted.dtype, wanted.shape), name
        np.testing.assert_array_equal(array, wanted, err_msg=name)


def scattered(data, where, updates, how=None):
    result = data.copy()
    if how is None:
        result[where] = updates
    else:
        how.at(result, where, updates)
    return result


def tuples_of(*positions):
    return np.stack(np.meshgrid(*positions, indexing="ij"), -1)


def test_cumulative_operators():
    long, wide, halves = noise(100_000), among(-3, 4, 300, 2, 203), np.ones(3000, "f2")
    s = Sketch(long=long, wide=wide, halves=halves, axis=np.array(-2), small=wide[:3, :, :5])
    backwards = np.cumprod(wide[:0:-1], 0)[::-1]
    expected = {
        s.CumSum("long", np.array(0)): np.cumsum(long),
        s.CumSum("wide", np.array(-1)): np.cumsum(wide, -1),
        s.CumProd("wide", np.array(0), exclusive=1, reverse=1): np.concatenate([backwards, wide[:1] ** 0]),
        s.CumSum("halves", np.array(0)): np.arange(1, 3001).astype("f2"),
        s.CumSum("small", "axis"): np.cumsum(s.inputs["small"], 1),
        s.CumSum(long, np.array(0), reverse=1): np.cumsum(long[::-1])[::-1],
    }
    assert_gives(s, expected)


def test_a_long_log_cumulative_sum_keeps_its_late_terms():
    s = Sketch(x=np.full(1_000_000, 100, "f4"))
    (found,) = outputs_of(s.save(MODEL, s.LogCumSumExp("x"), opset=29), s.inputs)
    np.testing.assert_allclose(found, 100 + np.log(np.arange(1, 1_000_001)), rtol=2e-7)


def test_scatters_meet_in_order():
    nodes, edges, messages = noise(50, 37), among(-50, 50, 4000, 1), noise(4000, 37)
    each, marks, huge = (
        among(0, 50, 4000, 37, dtype="i4"),
        messages > 0.99,
        np.array([2**63 - 1, -(2**63), -7]),
    )
    s = Sketch(nodes=nodes, edges=edges, messages=messages, each=each, marks=marks, huge=huge)
    rows, elements = edges[:, 0], (each, np.arange(37))
    expected = {
        s.ScatterND("nodes", "edges", "messages", reduction="add"): scattered(nodes, rows, messages, np.add),
        s.ScatterND("nodes", edges, "messages"): scattered(nodes, rows, messages),
        s.ScatterElements(nodes, "each", "messages", reduction="max"): scattered(
            nodes, elements, messages, np.maximum
        ),
        s.ScatterElements(nodes, each, messages, reduction="min"): scattered(
            nodes, elements, messages, np.minimum
        ),
        s.ScatterElements(nodes > 0.9, "each", "marks", reduction="add"): scattered(
            nodes > 0.9, elements, marks, np.logical_or
        ),
        s.ScatterElements("huge", np.array([0, 1, 0]), "huge", reduction="mean"): np.array(
            [(2 * (2**63 - 1) - 7) // 3, -(2**63), -7]
        ),
    }
    assert_gives(s, expected)


def test_a_scatter_leaves_its_data_to_its_other_readers():
    x, at, new = among(-9, 9, 6, 20), np.array([[4], [1]]), among(10, 99, 2, 20)
    s = Sketch(x=x, at=at, new=new, turned=np.array([[5], [4], [3], [2], [1], [0]]))
    data, sums = s.CumSum("x", np.array(0)), np.cumsum(x, 0)
    total = s.ReduceSum(data, np.array([0]))
    first = s.ScatterND(data, "at", "new")
    second = s.ScatterND(first, "turned", first, reduction="add")
    changed = scattered(sums, at[:, 0], new)
    expected = {
        second: changed + changed[::-1],
        s.Neg(total): -sums.sum(0, keepdims=True),
        s.Transpose(first): changed.T,
    }
    assert_gives(s, expected)


def test_assignments_to_slices():
    x, rows, spaced = noise(2, 16, 16, 33), noise(1, 16, 4, 33), noise(2, 2, 5, 33)
    s = Sketch(x=x, rows=rows, spaced=spaced, few=noise(2, 3, 1, 2))
    every = np.arange(33)
    first = s.ScatterND("x", tuples_of([-1], every[:16], every[2:6], every), "rows")
    second = s.ScatterND(first, tuples_of([0, 1], [3, 9], every[1:16:3]), "spaced", reduction="mul")
    third = s.ScatterElements(second, np.full((2, 3, 1, 2), 7), "few", axis=2)
    once = scattered(x, np.s_[1:, :, 2:6], rows)
    twice = scattered(once, np.s_[:, 3:10:6, 1::3], once[:, 3:10:6, 1::3] * spaced)
    assert_gives(s, {first: once, third: scattered(twice, np.s_[:, :3, 7:8, :2], s.inputs["few"])})


def test_a_chain_of_assignments_to_rows_copies_each_row_once():
    s = Sketch(cache=noise(6, 2000), **{f"row{i}": noise(1, 2000, seed=i) for i in range(6)})
    cache = "cache"
    for i in range(6):
        cache = s.ScatterND(cache, np.array([[i]]), f"row{i}")
    programs = autotune("run", s.save(MODEL, cache), "--programs").stdout
    assert "out[1, 2000]" in programs
    assert "out[6, 2000]" not in programs
    assert "select" not in programs


def top_of(sketch, name, k, axis=-1, largest=1):
    """TopK's two outputs, and their arrays."""
    x = sketch.inputs[name]
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    positions = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    values = sketch.TopK(name, np.array([k]), axis=axis, largest=largest)
    sketch._nodes[-1].output.append(f"{values}_at")
    return {values: np.take_along_axis(x, positions, axis), f"{values}_at": positions}


def test_top_k_of_long_lines():
    s = Sketch(logits=among(0, 2000, 2, 5003, dtype="f4"), tied=among(0, 3, 1027, 2, dtype="u1"))
    expected = top_of(s, "logits", 20) | top_of(s, "tied", 1027, axis=0, largest=0)
    assert_gives(s, expected)


def test_top_k_takes_nan_for_the_largest():
    odd = np.array([0.0, NAN, -INF, -0.0, INF, -NAN, 0.0, -1e-40])
    s = Sketch(single=odd.astype("f4"), double=odd, wide=np.array([1, 2**63, 0, 2**64 - 1], "u8"))
    expected = top_of(s, "single", 8) | top_of(s, "double", 7, largest=0) | top_of(s, "wide", 1)
    assert_gives(s, expected)


def test_updates_on_opencl():
    x, at, new = among(0, 9, 5, 70, dtype="i4"), np.array([[3], [0], [3]]), among(0, 9, 3, 70, dtype="i4")
    s = Sketch(x=x, new=new)
    added = s.CumSum(s.ScatterND("x", at, "new", reduction="add"), np.array(1))
    assert_gives(s, {added: np.cumsum(scattered(x, at[:, 0], new, np.add), 1, "i4")}, "--target=opencl")


def test_build_checks_updates():
    s = Sketch(x=noise(9, 21), at=among(0, 9, 30, 1), new=noise(30, 21), line=noise(600))
    added = s.CumSum(s.ScatterND("x", "at", "new", reduction="add"), np.array(0))
    s.save(MODEL, added, *top_of(s, "line", 100))
    assert "all checked" in autotune("build", MODEL, "-o", "library").stdout


def test_determinants_exchange_rows():
    matrices = noise(3, 7, 7).astype("f8")
    matrices[0, 0, 0] = matrices[1, :, 2] = 0
    s = Sketch(x=matrices)
    (found,) = outputs_of(s.save(MODEL, s.Det("x")), s.inputs)
    np.testing.assert_allclose(found, np.linalg.det(matrices), rtol=1e-12)


CACHE, IMAGE = noise(2, 4, 3), noise(1, 1, 2)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "said"),
    [
        ("ScatterND", [CACHE, np.array([[0, 4]]), noise(1, 3)], {}, "it must be from -4 to 3"),
        ("ScatterElements", [noise(3), np.array([-4]), noise(1)], {}, "it must be from -3 to 2"),
        ("TensorScatter", [CACHE, noise(2, 3, 3), np.array([0, 2])], {}, "it must be from 0 to 1"),
        ("TensorScatter", [CACHE, noise(2, 5, 3)], {}, "does not fit its cache"),
        ("MaxUnpool", [IMAGE, np.array([[[0, 3]]])], {"kernel_shape": [2]}, "it must be from 0 to 2"),
        ("CumSum", [CACHE, np.array(3)], {}, "its axis is out of range"),
        ("Det", [CACHE], {}, "not square"),
    ],
)
def test_a_fault_names_its_node(op, inputs, attributes, said):
    # An input that is itself the index would be refused before the call.
    s = Sketch(**{f"x{i}": -x for i, x in enumerate(inputs)})
    node = getattr(s, op)(*map(s.Neg, s.inputs), **attributes)
    s.save(MODEL, node, opset=29)
    for name, array in s.inputs.items():
        np.save(f"{name}.npy", array)
    error = autotune("run", MODEL, *(f"--input={name}={name}.npy" for name in s.inputs), status=2).stderr
    assert said in error
    assert node in error
