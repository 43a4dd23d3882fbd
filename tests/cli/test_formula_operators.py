"""Functions, bits, activations and masks, in what ONNX's own cases leave out."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from harness import autotune
from models import Sketch, noise, outputs_of
from onnx import TensorProto
from test_exact_operators import (
    BIG,
    INF,
    NAN,
    assert_same,
    empty,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
    one_node,
    u8,
    u64,
)

MATRIX = np.arange(1, 7, dtype="i4").reshape(2, 3)
HALVES = np.array([bits for bits in range(2**16) if bits & 0x7FFF <= 0x7C00], "u2")
SIGNALLING = i32([0x7F800001, -0x7FFFFF])
CODES = np.random.default_rng(0).integers(0, 3, (2, 100), "u1")

CASES = {
    "huge quotient": ("Mod", [f32([2**100, -(2**100)]), f32(3)], {"fmod": 1}, f32([1, -1])),
    "floored zeros": ("Mod", [f64([4, -4, -1]), f64([-2, 2, INF])], {"opset": 28}, f64([-0.0, 0.0, INF])),
    "wide shift": (
        "BitShift",
        [u64([1, 1, 1]), u64([63, 64, 2**63])],
        {"direction": "LEFT"},
        u64([2**63, 0, 0]),
    ),
    "signed shift": (
        "BitShift",
        [i8([-128]), i8([1, 7, 8, -1])],
        {"direction": "RIGHT"},
        i8([-64, -1, -1, -1]),
    ),
    "bits of halves": ("BitCast", [HALVES.view("f2")], {"to": TensorProto.UINT16}, HALVES),
    "halves of bits": ("BitCast", [HALVES.view("i2")], {"to": TensorProto.FLOAT16}, HALVES.view("f2")),
    "bits of a nan": ("BitCast", [SIGNALLING.view("f4")], {"to": TensorProto.INT32}, SIGNALLING),
    "no infinity": (
        "IsInf",
        [f32([INF, -INF])],
        {"detect_negative": 0, "detect_positive": 0},
        np.zeros(2, bool),
    ),
    "integer shrink": ("Shrink", [i64([BIG, -3, 1])], {"bias": 2.0, "lambd": 1.5}, i64([BIG - 2, -1, 0])),
    "fractional shrink": ("Shrink", [i32([5, -5])], {"bias": 0.5}, i32([4, -4])),
    "celu's ends": ("Celu", [f32([INF, -INF, NAN])], {"alpha": 2.0}, f32([INF, -2, NAN])),
    "old selu": ("Selu", [f32([-INF])], {"opset": 1}, -f32([1.6732]) * f32(1.0507)),
    "masked nan": ("Trilu", [f32([[1, NAN], [-INF, -0.0]])], {"upper": 0}, f32([[1, 0], [-INF, -0.0]])),
    "far diagonal": ("Trilu", [MATRIX, i64(-(2**63))], {}, MATRIX),
    "mask of bools": ("Trilu", [MATRIX > 0, i64(1)], {}, np.triu(MATRIX > 0, 1)),
    "far eye": ("EyeLike", [MATRIX], {"k": 2**63 - 1}, 0 * MATRIX),
    "eye of bools": ("EyeLike", [MATRIX], {"k": -1, "dtype": TensorProto.BOOL}, np.eye(2, 3, -1, bool)),
    "unsigned hot": ("OneHot", [u64([2**64 - 1, 1]), i64(2), i8([3, 4])], {}, i8([[3, 3], [3, 4]])),
    "fractional hot": ("OneHot", [f32(-1.5), f32([3]), f16([0, 1])], {}, f16([0, 0, 1])),
    "old negative hot": ("OneHot", [i32([-1]), i64(2), f32([0, 1])], {"opset": 9}, f32([[0, 0]])),
    "padded from nothing": ("CenterCropPad", [empty(0), i64([2])], {"opset": 18}, empty(2)),
    "no steps": ("ReverseSequence", [MATRIX, i64([0, 2, 1])], {}, i32([[1, 5, 3], [4, 2, 6]])),
    "not training": ("Dropout", [f32([1, 2]), f32(0.5), np.array(False)], {}, f32([1, 2])),
}
FOLDED = ["huge quotient", "signed shift", "bits of a nan", "far diagonal", "unsigned hot", "no steps"]


@pytest.mark.parametrize(
    ("name", "folded"), [(name, False) for name in CASES] + [(name, True) for name in FOLDED]
)
def test_a_formula_is_exact(name, folded):
    op, inputs, attributes, expected = CASES[name]
    (found,) = outputs_of(Path("model.onnx"), one_node(op, inputs, attributes, folded))
    assert_same(found, expected)


def test_a_rotary_table_is_folded_and_agrees_with_one_that_is_run():
    angles = np.outer(np.arange(0, 2**20, 2**10), 1e4 ** -np.linspace(0, 1, 32)).astype("f4")
    s = Sketch(x=angles)
    model = s.save(Path("model.onnx"), s.Sin(angles), s.Cos("x"))
    sines, cosines = outputs_of(model, s.inputs)
    np.testing.assert_array_max_ulp(sines, np.sin(f64(angles)).astype("f4"), 1)
    np.testing.assert_array_max_ulp(cosines, np.cos(f64(angles)).astype("f4"), 3)
    programs = autotune("run", model, "--programs").stdout
    assert "cos(" in programs and "sin(" not in programs


def test_groups_of_62_bits_are_packed_across_words_and_unpacked():
    s = Sketch(x=CODES)
    words = s.Pack("x", radix=3, group_size=39, output_type=TensorProto.UINT32)
    model = s.save(Path("model.onnx"), words, s.Unpack(words, i64(100), radix=3, group_size=39), opset=29)
    packed, unpacked = outputs_of(model, s.inputs)
    for row, codes in zip(packed, CODES, strict=True):
        stream = sum(int(code) * 3 ** (i % 39) << 62 * (i // 39) for i, code in enumerate(codes))
        assert row.tobytes() == stream.to_bytes(24, "little")
    assert_same(unpacked, CODES)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * np.vectorize(math.erfc)(-x / 2**0.5) / 2


def fast_gelu(x):
    return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2


BIAS = noise(24)
GELUS = [
    ("Gelu", [], {}, gelu),
    ("BiasGelu", [BIAS], {}, lambda x: gelu(x + BIAS)),
    ("FastGelu", [], {}, fast_gelu),
    ("FastGelu", [BIAS], {}, lambda x: fast_gelu(x + BIAS)),
    ("QuickGelu", [], {}, lambda x: x * sigmoid(1.702 * x)),
    ("QuickGelu", [], {"alpha": 1.0}, lambda x: x * sigmoid(x)),
]


@pytest.mark.parametrize(("op", "bias", "attributes", "formula"), GELUS)
def test_onnx_runtimes_gelus_are_the_tail_of_their_product(op, bias, attributes, formula):
    x, weights = noise(2, 5, 16), noise(16, 24)
    s = Sketch(x=x)
    result = getattr(s, op)(s.MatMul("x", weights), *bias, domain="com.microsoft", **attributes)
    model = s.save(Path("model.onnx"), result)
    np.testing.assert_allclose(outputs_of(model, s.inputs)[0], formula(f64(x) @ weights), atol=1e-5)
    programs = autotune("run", model, "--programs").stdout
    assert len(re.findall(r"^step ", programs, re.MULTILINE)) == 1


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "said"),
    [
        ("BitwiseAnd", [f32([1]), f32([1])], {}, "it is not defined for float32"),
        ("BitShift", [u8([1]), u8([1])], {}, "it has no attribute 'direction'"),
        ("BitCast", [f32([1])], {"to": TensorProto.INT64}, "float32 and int64 differ in width"),
        ("BitCast", [f16([NAN])], {"to": TensorProto.INT16}, "a NaN of float16, whose bits cannot be kept"),
        ("SwiGLU", [noise(2, 3), noise(3)], {}, "its inputs differ in shape: [2, 3] and [3]"),
        ("BiasGelu", [noise(2, 3), noise(1)], {"domain": "com.microsoft"}, "its bias of the shape [1]"),
        ("Trilu", [noise(3)], {}, "needs at least 2 dimensions"),
        ("Trilu", [MATRIX, i64([1, 2])], {}, "its k is not a single element"),
        ("EyeLike", [noise(2, 2, 2)], {}, "needs 2 dimensions"),
        ("OneHot", [i64([1]), i64(2), f32([1])], {}, "its values are not two elements"),
        ("ReverseSequence", [MATRIX, i64([1, 3, 1])], {}, "a length is out of range: it must be from 0 to 2"),
        ("Dropout", [f32([1]), f32(0.5), np.array(True)], {}, "random operators are not covered"),
        ("Pack", [CODES], {"radix": 3, "group_size": 2**62}, "takes more than 63 bits"),
        ("Unpack", [u8([1]), i64(9)], {"bits": 1}, "9 codes take 2 words, but it has 1"),
    ],
)
def test_a_node_without_an_answer_is_an_error_that_names_it(op, inputs, attributes, said):
    given = one_node(op, inputs, attributes)
    for name, array in given.items():
        np.save(f"{name}.npy", array)
    done = autotune("run", "model.onnx", *(f"--input={name}={name}.npy" for name in given), status=2)
    assert said in done.stderr and f"{op}0" in done.stderr
