"""Products with weights that are quantised in blocks, against their definitions in NumPy."""

import json

import numpy as np
import onnx
import pytest
from harness import autotune, report
from models import Sketch, name_axes, noise, outputs_of, packed
from onnx import TensorProto, helper


def integers(most, *shape):
    return np.random.default_rng([most, *shape]).integers(0, most, shape).astype(np.uint8)


def rounded_in_blocks(x, size):
    blocks = np.pad(x, [(0, 0), (0, 0), (0, -x.shape[-1] % size)]).reshape(*x.shape[:2], -1, size)
    peaks = np.abs(blocks).max(-1, keepdims=True)
    inverses = np.divide(np.float32(127), peaks, out=np.zeros_like(peaks), where=peaks > 0)
    return (np.rint(blocks * inverses) * (peaks / 127)).reshape(*x.shape[:2], -1)[..., : x.shape[-1]]


def n_bits(sketch, x, *, n=21, bits=4, size=32, level=0, zeros=None, bias=False, groups=False):
    """Adds a MatMulNBits of the input `x`, and returns its name and its value."""
    rows = sketch.inputs[x]
    k = rows.shape[-1]
    blocks = -(-k // size)
    fields, scales = integers(1 << bits, n, blocks, size), (noise(n, blocks) / (1 << bits)).astype(rows.dtype)
    points = integers(1 << bits, n, blocks) if zeros else np.full((n, blocks), 1 << bits - 1)
    points = points + 0.25 if zeros == "float" else points
    given = packed(points, bits) if zeros == "packed" else points.astype(rows.dtype) if zeros else ""
    block_of = integers(blocks, k).astype(np.int32) if groups else np.arange(k) // size
    offsets = noise(n).astype(rows.dtype)
    inputs = (x, packed(fields, bits), scales, given, block_of if groups else "", offsets if bias else "")
    name = sketch.MatMulNBits(
        *inputs, K=k, N=n, bits=bits, block_size=size, accuracy_level=level, domain="com.microsoft"
    )
    weights = (fields.reshape(n, -1)[:, :k].astype(float) - points[:, block_of]) * scales[:, block_of]
    rows = rows.astype(np.float32)
    if level == 4 and zeros != "float" and not groups:
        rows = rounded_in_blocks(rows, size)
    return name, rows @ weights.T + (offsets if bias else 0)


def saved(sketch, path, *outputs):
    model = onnx.load(sketch.save(path, *outputs, opset=21))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    return path


def assert_agree(found, cases):
    for output, (name, expected) in zip(found, cases, strict=True):
        tolerance = 2e-3 if output.dtype == np.float16 else 2e-5
        np.testing.assert_allclose(output, expected, rtol=tolerance, atol=tolerance, err_msg=name)


def tasks_of(model, *flags):
    return report("extract", model, *flags)["tasks"]


def test_every_form_of_matmul_n_bits(tmp_path):
    x = noise(2, 5, 150)
    x[0, 1, :64] = 0
    s = Sketch(x=x, half=x.astype(np.float16))
    cases = [
        n_bits(s, "x", level=4, bias=True),
        n_bits(s, "x", level=4, size=64, zeros="packed"),
        n_bits(s, "x", level=4, bits=8, size=16, zeros="packed"),
        n_bits(s, "x", level=4, zeros="float"),
        n_bits(s, "x", level=4, zeros="packed", groups=True),
        n_bits(s, "x", level=4, bits=2, zeros="packed"),
        n_bits(s, "x", zeros="packed"),
        n_bits(s, "x", bits=8, size=256, level=1),
        n_bits(s, "half", level=4, bias=True),
    ]
    model = saved(s, tmp_path / "model.onnx", *(name for name, _ in cases))
    assert_agree(outputs_of(model, s.inputs), cases)


def test_products_of_one_value_round_it_once_at_any_length(tmp_path):
    s = Sketch(x=noise(1, 11, 64))
    cases = [n_bits(s, "x", level=4, n=n) for n in (24, 40)]
    both = name_axes(saved(s, tmp_path / "both.onnx", cases[0][0], cases[1][0]), x=[None, "tokens"])
    one = name_axes(saved(s, tmp_path / "one.onnx", cases[0][0]), x=[None, "tokens"])
    flags = ("--dim", "tokens=1..16")
    assert_agree(outputs_of(both, s.inputs, *flags), cases)
    glue = [report("extract", m, *flags)["model"]["glue"] for m in (one, both)]
    assert glue[0] == glue[1]


def test_scales_that_fit_16_bits_are_kept_so(tmp_path):
    s = Sketch(x=noise(1, 3, 32))
    outputs = [
        s.MatMulNBits(
            "x",
            integers(256, 8, 1, 16),
            np.full(8, scale, np.float32),
            K=32,
            N=8,
            block_size=32,
            domain="com.microsoft",
        )
        for scale in (2.0**-40, 1 + 2.0**-10, 0.1)
    ]
    tasks = tasks_of(saved(s, tmp_path / "model.onnx", *outputs))
    assert [task["scale_dtype"] for task in tasks] == ["bfloat16", "float16", "float32"]


def test_dequantized_weights_stay_integers(tmp_path):
    k, n = 101, 90
    x, bias = noise(6, k), noise(n)
    s = Sketch(x=x, turned=x.T.copy())
    signed, unsigned = integers(256, k, n).view(np.int8), integers(256, n, k)
    nibbles = integers(16, k, n).astype(np.int8) - 8
    by_column, by_block, points = noise(n) / 128, noise(4, n) / 8, integers(256, n, 4)
    of_block = np.arange(k) // 32
    columns = s.DequantizeLinear(signed, by_column, axis=1)
    blocks = s.DequantizeLinear("nibbles", by_block, axis=0, block_size=32)
    rows = s.DequantizeLinear(unsigned, by_block.T / 16, points, axis=1, block_size=32)
    weights = (unsigned.astype(float) - points[:, of_block]) * by_block.T[:, of_block] / 16
    cases = [
        (s.MatMul("x", columns), x @ (signed * by_column)),
        (s.MatMul("x", blocks), x @ (nibbles * by_block[of_block])),
        (s.Gemm("turned", rows, bias, transA=1, transB=1, alpha=0.5, beta=2.0), x @ weights.T / 2 + 2 * bias),
        (
            s.MatMul("x", s.Transpose(s.DequantizeLinear(unsigned, np.array(2**-8, np.float32)))),
            x @ unsigned.T / 256,
        ),
    ]
    path = saved(s, tmp_path / "model.onnx", *(name for name, _ in cases))
    model = onnx.load(path)
    codes = packed(nibbles.reshape(-1).view(np.uint8) & 15, 4).tobytes()
    model.graph.initializer.append(TensorProto(name="nibbles", data_type=22, dims=(k, n), raw_data=codes))
    onnx.save(model, path)
    assert_agree(outputs_of(path, s.inputs), cases)
    assert [(task["weight_bits"], task["block_size"]) for task in tasks_of(path)] == [
        (8, k),
        (4, 32),
        (8, 32),
        (8, k),
    ]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"block_size": 48}, '48 does not divide "k"'),
        ({"block_size": 1}, "do not fill bytes"),
        ({"block_size": 32, "weight_bits": 3}, "give 2, 4 or 8"),
        ({"block_size": 32, "transpose_b": True}, "transpose_b"),
        ({"weight_bits": 4}, "block_size"),
    ],
)
def test_mistakes_in_a_task(tmp_path, fields, complaint):
    workload = tmp_path / "task.json"
    workload.write_text(json.dumps({"op": "matmul", "m": 1, "n": 8, "k": 64, **fields}))
    assert complaint in autotune("space", workload, status=2).stderr


def test_weights_of_the_wrong_size_are_refused_by_name(tmp_path):
    s = Sketch(x=noise(3, 64))
    y = s.MatMulNBits(
        "x", integers(256, 8, 1, 16), noise(16), K=64, N=8, block_size=32, domain="com.microsoft"
    )
    refusal = autotune("run", saved(s, tmp_path / "model.onnx", y), status=2).stderr
    assert "MatMulNBits" in refusal
    assert "input 1 has the shape [8, 1, 16], but needs [8, 2, 16]" in refusal
