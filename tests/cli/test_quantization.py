"""The element-wise quantisation operators and the narrow types, against their definitions in NumPy."""

import ctypes
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import autotune, report
from models import Sketch, name_axes, noise, outputs_of, packed
from onnx import TensorProto

MODEL = Path("model.onnx")
MICROSOFT = {"domain": "com.microsoft"}
UINT4, INT4, UINT2, INT2 = 21, 22, 25, 26
E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, E2M1, E8M0 = 17, 18, 19, 20, 23, 24
BITS = {UINT4: 4, INT4: 4, E2M1: 4, UINT2: 2, INT2: 2}


def integers(least, most, *shape, dtype=np.int8):
    return np.random.default_rng([most, *shape]).integers(least, most, shape, endpoint=True).astype(dtype)


def stored(codes, number):
    bits = BITS.get(number, 8)
    return packed(codes.ravel().astype(np.uint8) & (1 << bits) - 1, bits)


def narrow(codes, number):
    return TensorProto(data_type=number, dims=codes.shape, raw_data=stored(codes, number).tobytes())


def retype_inputs(**numbers):
    model = onnx.load(MODEL)
    for declared in model.graph.input:
        declared.type.tensor_type.elem_type = numbers.get(declared.name, declared.type.tensor_type.elem_type)
    onnx.save(model, MODEL)


def assert_same(found, cases):
    for output, (name, expected) in zip(found, cases, strict=True):
        assert (output.dtype, output.shape) == (expected.dtype, expected.shape), name
        np.testing.assert_array_equal(output, expected, err_msg=name)


def quantized(quotient, zero, least, most):
    return np.nan_to_num(np.clip(np.rint(quotient).astype(float) + zero, least, most), nan=least).astype(
        zero.dtype
    )


def spread(blocks, size, extent, axis):
    return blocks.take(np.arange(extent) // size, axis)


def test_quantizing_and_dequantizing_at_each_granularity():
    x = noise(3, 5, 37) * 300
    x.flat[:9] = [np.nan, np.inf, -np.inf, 3e9, -3e9, 0.25, 0.75, -1.25, -0.0]
    s = Sketch(x=x)
    cases = []

    def add(scale, zero, given, least, most, **attributes):
        q = quantized(x / scale, zero, least, most)
        name = s.QuantizeLinear("x", *given, **attributes)
        back = s.DequantizeLinear(name, *given, **attributes)
        cases.extend([(name, q), (back, (q.astype(np.float32) - zero) * scale)])

    half, zero = np.array(0.5, np.float32), np.array(131, np.uint8)
    add(half, zero, (half, zero), 0, 255, axis=7)
    add(half, np.uint8(0), (half,), 0, 255)
    scales, zeros = (noise(5) + 2) / 400, integers(-900, 900, 5, dtype=np.int16)
    add(scales[:, None], zeros[:, None], (scales, zeros), -32768, 32767, **MICROSOFT)
    scales, zeros = (noise(3, 5, 3) + 2) * 20, integers(-8, 7, 3, 5, 3)
    blocked = (spread(each, 16, 37, 2) for each in (scales, zeros))
    add(*blocked, (scales, narrow(zeros, INT4)), -8, 7, axis=-1, block_size=16)
    s.save(MODEL, *(name for name, _ in cases), opset=21)
    name_axes(MODEL, x=["rows"])
    # The blocks' scales have three rows, which the rules then ask of each call.
    assert_same(outputs_of(MODEL, s.inputs, "--dim=rows=1..4"), cases)


def test_the_scale_decides_the_precision_of_the_division_since_opset_23():
    x, scale, zero = (noise(64) * 900).astype(np.float16), np.array(0.1, np.float16), np.array(0, np.int16)
    short, single = (quantized(x.astype(t) / t(scale), zero, -32768, 32767) for t in (np.float16, np.float32))
    assert (short != single).any()
    s = Sketch(x=x)
    plain = s.QuantizeLinear("x", scale, zero)
    assert_same(outputs_of(s.save(MODEL, plain, opset=21), s.inputs), [(plain, single)])
    precise = s.QuantizeLinear("x", scale, output_dtype=TensorProto.INT16, precision=TensorProto.FLOAT)
    found = outputs_of(s.save(MODEL, plain, precise, opset=23), s.inputs)
    assert_same(found, [(plain, short), (precise, single)])


def dynamically_quantized(x):
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.float32(1) if low == high else (high - low) / np.float32(255)
    zero = np.rint(np.fmin(-low / scale, 255)).astype(np.uint8)
    return quantized(x / scale, zero, 0, 255), scale, zero


def check_dynamic_quantizing(inputs, *flags, **axes):
    s = Sketch(**inputs)
    cases = []
    for name, x in inputs.items():
        cases += zip(s.DynamicQuantizeLinear(name, outputs=3), dynamically_quantized(x), strict=True)
    name_axes(s.save(MODEL, *(name for name, _ in cases)), **axes)
    assert_same(outputs_of(MODEL, inputs, *flags), cases)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_dynamic_quantizing_finds_the_ends_of_this_calls_rows(target):
    x = noise(2, 19, 300) - 0.7
    x[-1, -1, -1] = 5
    check_dynamic_quantizing({"x": x}, "--dim=rows=1..40", "--target", target, x=[None, "rows"])


@pytest.mark.filterwarnings("ignore:invalid value")
def test_dynamic_quantizing_of_nothing_and_of_what_is_not_finite():
    inputs = {
        "none": noise(0, 300),
        "infinite": np.float32([1, -np.inf, 2]),
        "nan": np.float32([1, np.nan, -2]),
    }
    check_dynamic_quantizing(inputs, "--dim=rows=0..40", none=["rows"])


def float_values(bits, mantissa_bits, bias, *nans):
    """By code."""
    exponent, mantissa = np.divmod(np.arange(1 << bits - 1), 1 << mantissa_bits)
    positive = np.ldexp(mantissa / (1 << mantissa_bits) + (exponent > 0), np.maximum(exponent, 1) - bias)
    values = np.float32([*positive, *-positive])
    values[list(nans)] = np.nan
    return values


VALUES = {
    UINT4: np.arange(16),
    INT4: np.r_[0:8, -8:0],
    UINT2: np.arange(4),
    INT2: np.r_[0:2, -2:0],
    E2M1: float_values(4, 1, 1),
    E4M3FN: float_values(8, 3, 7, 127, 255),
    E4M3FNUZ: float_values(8, 3, 8, 128),
    E5M2: (np.arange(256, dtype=np.uint16) << 8).view(np.float16),
    E5M2FNUZ: float_values(8, 2, 16, 128),
    E8M0: np.append(np.ldexp(1.0, np.arange(-127, 128)), np.nan),
}


def test_a_library_takes_and_gives_every_code_packed_as_onnx_stores_it():
    # One more than all, so that a last byte is not full.
    codes = {number: np.arange(len(values) + 1) % len(values) for number, values in VALUES.items()}
    s = Sketch(**{f"x{number}": each for number, each in codes.items()})
    wide = [s.Cast(name, to=TensorProto.FLOAT) for name in s.inputs]
    again = [s.Cast(name, to=number, saturate=0) for name, number in zip(wide, codes, strict=True)]
    s.save(MODEL, *wide, *again, opset=25)
    retype_inputs(**{f"x{number}": number for number in codes})
    manifest = report("build", MODEL, "-o", "out")
    assert [(port["dtype"], port["shape"]) for port in manifest["inputs"][:2]] == [
        ("uint4", [17]),
        ("int4", [17]),
    ]

    given = [stored(each, number) for number, each in codes.items()]
    values = [np.zeros(len(each), np.float32) for each in codes.values()]
    returned = [np.full_like(each, 0xAA) for each in given]
    library, instance = ctypes.CDLL("out/libmodel.so"), ctypes.c_void_p()
    assert library.model_create(None, ctypes.byref(instance)) == 0
    assert library.model_run(instance, *(each.ctypes for each in given + values + returned)) == 0
    library.model_destroy(instance)
    for number, before, value, after in zip(codes, given, values, returned, strict=True):
        np.testing.assert_array_equal(value, VALUES[number][codes[number]], err_msg=str(number))
        if number in BITS:
            np.testing.assert_array_equal(after, before)
        else:
            assert ((after == before) | np.isnan(value) & np.isnan(VALUES[number][after])).all(), number


def test_a_cast_to_a_narrow_float_takes_the_nearest_and_of_two_the_even_one():
    inputs, expected = {}, {}
    for number in (E2M1, E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ):
        values = VALUES[number][: len(VALUES[number]) // 2].astype(np.float32)
        values = values[np.isfinite(values)]
        below, above = values[:-1], values[1:]
        middles, even = (below + above) / 2, np.where(np.arange(len(below)) % 2, above, below)
        inputs[f"x{number}"] = np.r_[
            np.nextafter(middles, below), -middles, np.nextafter(middles, above), np.float32([3e38])
        ]
        expected[number] = np.r_[below, -even, above, values[-1:]]
    s = Sketch(**inputs)
    cases = [(s.Cast(f"x{number}", to=number), values) for number, values in expected.items()]
    assert_same(outputs_of(s.save(MODEL, *(name for name, _ in cases), opset=25), inputs), cases)


def test_gathering_rows_of_blocks():
    rows = integers(-7, 6, 2, 3, dtype=np.int64)
    s = Sketch(rows=rows)
    cases = []

    def add(codes, zeros, table, given_zeros, gather_axis=0, quantize_axis=1, bits=4):
        scales = noise(*zeros.shape).astype(np.float16)
        attributes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "bits": bits}
        name = s.GatherBlockQuantized(
            table, "rows", scales, given_zeros, block_size=16, **attributes, **MICROSOFT
        )
        zero, scale = (
            spread(each, 16, codes.shape[quantize_axis], quantize_axis) for each in (zeros, scales)
        )
        values = (codes.astype(np.float32) - zero) * scale
        cases.append((name, values.take(rows, gather_axis).astype(np.float16)))

    for bits in (2, 4, 8):
        codes, zeros = (integers(0, (1 << bits) - 1, 7, n, dtype=np.uint8) for n in (40, 3))
        add(codes, zeros, packed(codes, bits), packed(zeros, bits), bits=bits)
        add(codes, np.full_like(zeros, 1 << bits - 1), packed(codes, bits), "", bits=bits)
    codes, zeros = integers(-8, 7, 35, 7, 3), integers(-8, 7, 3, 7, 3)
    add(codes, zeros, narrow(codes, INT4), narrow(zeros, INT4), gather_axis=-2, quantize_axis=0)
    add(codes & 15, zeros * 0, narrow(codes, UINT4), "", gather_axis=1, quantize_axis=0)
    s.save(MODEL, *(name for name, _ in cases), opset=21)
    assert_same(outputs_of(MODEL, s.inputs), cases)
    np.save("rows.npy", rows + 7)
    assert "must be from -7 to 6" in autotune("run", MODEL, "--input=rows=rows.npy", status=2).stderr


def test_tables_that_are_gathered_stay_as_small_as_in_the_file():
    rows = np.array([999, 0, -2])
    codes, scales = integers(-8, 7, 1000, 64), noise(1000, 2)
    s = Sketch(rows=rows)
    nibbles = s.Reshape(narrow(codes, INT4), np.array([1000, 64]))
    tables = [
        (s.DequantizeLinear(nibbles, scales, block_size=32), codes * spread(scales, 32, 64, 1)),
        (s.DequantizeLinear(codes, scales[:, 0], axis=0), codes * scales[:, :1]),
    ]
    cases = [(s.Gather(name, "rows"), table[rows]) for name, table in tables]
    s.save(MODEL, *(name for name, _ in cases), opset=21)
    assert_same(outputs_of(MODEL, s.inputs), cases)
    autotune("build", MODEL, "-o", "out", "--no-check")
    assert Path("out/model.weights").stat().st_size < 1.1 * MODEL.stat().st_size


def test_a_fixed_zero_point_keeps_its_narrow_type():
    s = Sketch(x=np.float32([-20, 1, 20]), zero=np.array(0))
    s.save(MODEL, s.QuantizeLinear("x", np.array(1, np.float32), "zero"), opset=21)
    retype_inputs(zero=INT4)
    assert outputs_of(MODEL, {"x": s.inputs["x"]}, "--value=zero=2")[0].tolist() == [-8, 3, 7]
    np.save("zero.npy", np.array(8))
    assert (
        "element 0 is 8, which is no int4" in autotune("run", MODEL, "--input=zero=zero.npy", status=2).stderr
    )


ONE = np.array(1, np.float32)
REFUSALS = {
    "needs one element or the shape [6]": lambda s: s.QuantizeLinear("x", noise(4)),
    "needs one element or the shape [4, 2]": lambda s: s.QuantizeLinear("x", noise(4, 3), block_size=4),
    "QuantizeLinear: it is not defined for int32": lambda s: s.QuantizeLinear(
        "x", ONE, np.array(0, np.int32)
    ),
    "its zero point is of int8, and not of uint8": lambda s: s.DequantizeLinear(
        s.QuantizeLinear("x", ONE), ONE, np.array(0, np.int8)
    ),
    "the zero point of a float is not 0": lambda s: s.QuantizeLinear("x", ONE, narrow(np.array(56), E4M3FN)),
    "needs the shape [9, 2]": lambda s: s.GatherBlockQuantized(
        np.zeros((9, 16), np.uint8), np.array([8]), noise(1, 1), block_size=16, **MICROSOFT
    ),
    "Neg: it is not defined for int4": lambda s: s.Neg(s.Cast("x", to=INT4)),
    "MatMul: it is not defined for float8e5m2": lambda s: s.MatMul(
        s.Cast("x", to=E5M2), s.Cast(noise(6, 2), to=E5M2)
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_has_no_meaning_is_refused(message):
    s = Sketch(x=noise(4, 6))
    s.save(MODEL, REFUSALS[message](s), opset=21)
    assert message in autotune("run", MODEL, status=2).stderr


@pytest.mark.parametrize(("name", "bits", "zero"), [("q4_1", 4, None), ("q5_0", 5, 16), ("q8_0", 8, 0)])
def test_the_packed_formats_that_onnx_has_no_case_for(name, bits, zero):
    scales = np.array([[0.5], [-3e-7], [1000], [np.inf]], np.float16)
    codes = np.random.default_rng(bits).integers(0, 2**bits, (4, 32)).astype(np.uint8)
    parts, minima = [scales.view(np.uint8)], np.array([[1], [0], [-2], [3]], np.float16)
    parts += [minima.view(np.uint8)] if zero is None else []
    parts += [np.packbits(codes >> 4, axis=1, bitorder="little")] if bits == 5 else []
    parts += [codes if bits == 8 else (codes[:, :16] & 15) | (codes[:, 16:] << 4)]
    s = Sketch(x=np.hstack(parts).ravel())
    s.save(MODEL, s.DequantizePacked("x", format=f"gguf:{name}", shape=[2, 64]), opset=29)
    with np.errstate(invalid="ignore"):
        whole = codes.view(np.int8).astype(np.float32) - (zero or 0)
        expected = scales.astype(np.float32) * whole + (minima if zero is None else 0)
    np.testing.assert_array_equal(outputs_of(MODEL, s.inputs)[0], expected.reshape(2, 64))


def test_q2_k_has_a_scale_and_a_minimum_for_each_16_elements():
    x = np.random.default_rng(2).integers(0, 256, (2, 84), np.uint8)
    x[:, 80:] = np.array([0.25, -3], np.float16).view(np.uint8)
    codes = (x[:, 16:80].reshape(2, 2, 1, 32) >> np.arange(0, 8, 2)[:, None] & 3).reshape(2, 256)
    both = x[:, :16].repeat(16, axis=1).astype(int)
    s = Sketch(x=x.ravel())
    s.save(MODEL, s.DequantizePacked("x", format="gguf:q2_k", shape=[2, 256]), opset=29)
    np.testing.assert_array_equal(
        outputs_of(MODEL, s.inputs)[0], 0.25 * (both & 15) * codes + 3 * (both >> 4)
    )
