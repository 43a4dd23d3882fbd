"""Quantised models: which tasks they become, and that their values are those of ONNX's definitions.

Most scales here are powers of two. The definitions are then exact in float32, and so is every comparison.
"""

import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import autotune, report
from models import Sketch, name_axes, noise, outputs_of
from onnx import TensorProto

MODEL = Path("m.onnx")
MS = {"domain": "com.microsoft"}
UINT4, INT4 = 21, 22
u8, i8, i32, f32 = np.uint8, np.int8, np.int32, np.float32


def integers(dtype, *shape, most=None, seed=0):
    info = np.iinfo(dtype)
    least, most = (info.min, info.max) if most is None else (max(-most, info.min), most)
    return np.random.default_rng([seed, *shape]).integers(least, most, shape, dtype, endpoint=True)


def scales(count, exponent):
    return (2.0 ** (exponent - np.arange(count) % 3)).astype(f32)


def array(value, dtype=f32):
    return np.array(value, dtype)


def quantize(x, scale, zero):
    info = np.iinfo(zero.dtype)
    return np.clip(np.rint(x / scale) + zero, info.min, info.max).astype(zero.dtype)


def dequantize(x, scale, zero=0):
    return (x.astype(float) - zero) * scale


def taps(x, kernel, pad=0, stride=1, dilation=1, fill=0):
    """For each tap of a window, its place and what it meets."""
    x = np.pad(x, [(0, 0)] * 2 + [(pad, pad)] * len(kernel), constant_values=fill)
    for tap in itertools.product(*map(range, kernel)):
        places = zip(tap, kernel, x.shape[2:], strict=True)
        yield tap, x[(..., *(slice(t * dilation, n - (k - 1 - t) * dilation, stride) for t, k, n in places))]


def convolve(x, w, group=1, **window):
    total = 0
    for tap, met in taps(x.astype(float), w.shape[2:], **window):
        weights = w[(..., *tap)].reshape(group, -1, w.shape[1])
        met = met.reshape(len(x), group, -1, *met.shape[2:])
        total = total + np.einsum("ngc...,goc->ngo...", met, weights)
    return total.reshape(len(x), len(w), *met.shape[3:])


def along(values, axis, rank):
    return values.reshape([-1 if d == axis else 1 for d in range(rank)])


def check(s, cases, *flags, steps=0):
    """Each case is an output's name and its value, which it may miss by so many steps."""
    s.save(MODEL, *(name for name, _ in cases))
    for (name, expected), actual in zip(cases, outputs_of(MODEL, s.inputs, *flags), strict=True):
        assert actual.shape == expected.shape, name
        if expected.dtype.kind == "f" and actual.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, err_msg=name)
        else:
            assert np.abs(actual.astype(float) - expected).max(initial=0) <= steps, name


def tasks(*flags):
    return report("extract", MODEL, *flags)["tasks"]


def outline(*flags):
    return [(task["op"], task["dtype"], step_names(task)) for task in tasks(*flags)]


def step_names(task):
    return " ".join(step if isinstance(step, str) else step["op"] for step in task["epilogue"])


class Cnn:
    """One small residual network in either of ONNX Runtime's formats. A tensor is a name, its elements, its
    scale and its zero point."""

    def __init__(self, dtype, is_qdq):
        self.dtype, self.is_qdq = dtype, is_qdq
        self.s = Sketch(x=noise(2, 3, 8, 8))
        image = self.rounded("x", self.s.inputs["x"], -7, 120)
        stem = self.pool(self.conv(image, 8, zero=0))
        self.sum = self.add(self.conv(self.conv(stem, 8, zero=0), 8, zero=131), stem)
        self.logits = self.dense(self.mean(self.sum))

    def parameters(self, exponent, zero):
        return array(2.0**exponent), array(zero + np.iinfo(self.dtype).min, self.dtype)

    def rounded(self, name, value, exponent, zero):
        to = self.parameters(exponent, zero)
        return self.s.QuantizeLinear(name, *to), quantize(value, *to), *to

    def real(self, x):
        return self.s.DequantizeLinear(x[0], *x[2:])

    def result(self, value, exponent, zero, qdq, qoperator):
        if self.is_qdq:
            return self.rounded(qdq(), value, exponent, zero)
        to = self.parameters(exponent, zero)
        return qoperator(*to), quantize(value, *to), *to

    def weights(self, x, *shape):
        w, scale = integers(i8, *shape, most=64, seed=int(x[1].sum()) % 99), scales(shape[0], -8)
        bias, zero = integers(i32, shape[0], most=999), np.zeros(shape[0], i8)
        w[1], bias[1] = 0, 1000 - 2**31  # what the quantiser makes of a dead channel
        reals = dequantize(w, along(scale, 0, w.ndim)), dequantize(bias, scale * x[2])
        nodes = [
            self.s.DequantizeLinear(w, scale, zero, axis=0),
            self.s.DequantizeLinear(bias, scale * x[2], axis=0),
        ]
        return (w, scale, zero), bias, reals, nodes

    def conv(self, x, channels, zero):
        w, bias, reals, nodes = self.weights(x, channels, x[1].shape[1], 3, 3)
        value = convolve(dequantize(*x[1:]), reals[0], pad=1) + along(reals[1], 1, 4)
        keep = self.s.Relu if zero == 0 else str
        return self.result(
            value,
            -7,
            zero,
            lambda: keep(self.s.Conv(self.real(x), *nodes, pads=[1] * 4)),
            lambda *to: self.s.QLinearConv(x[0], *x[2:], *w, *to, bias, pads=[1] * 4),
        )

    def pool(self, x):
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}
        value = np.max([met for _, met in taps(dequantize(*x[1:]), (3, 3), 1, 2, fill=-np.inf)], 0)
        return self.result(
            value,
            -7,
            0,
            lambda: self.s.MaxPool(self.real(x), **window),
            lambda *_: self.s.MaxPool(x[0], **window),
        )

    def add(self, a, b):
        return self.result(
            dequantize(*a[1:]) + dequantize(*b[1:]),
            -6,
            10,
            lambda: self.s.Add(self.real(a), self.real(b)),
            lambda *to: self.s.QLinearAdd(a[0], *a[2:], b[0], *b[2:], *to, **MS),
        )

    def mean(self, x):
        mean = self.result(
            dequantize(*x[1:]).mean((2, 3)),
            -7,
            7,
            lambda: self.s.GlobalAveragePool(self.real(x)),
            lambda *to: self.s.QLinearGlobalAveragePool(x[0], *x[2:], *to, **MS),
        )
        value = dequantize(*mean[1:])
        return self.result(
            value, -7, 7, lambda: self.s.Flatten(self.real(mean)), lambda *_: self.s.Flatten(mean[0])
        )

    def dense(self, x):
        w, bias, reals, nodes = self.weights(x, 5, x[1].shape[1])
        return self.result(
            dequantize(*x[1:]) @ reals[0].T + reals[1],
            -8,
            128,
            lambda: self.s.Gemm(self.real(x), *nodes, transB=1),
            lambda *to: self.s.QGemm(x[0], *x[2:], *w, bias, *to, transB=1, **MS),
        )


def test_a_cnn_has_the_same_integer_tasks_and_answer_in_every_format():
    keys = []
    for dtype, is_qdq in itertools.product((u8, i8), (True, False)):
        net = Cnn(dtype, is_qdq)
        assert len(np.unique(net.logits[1])) > 3
        check(net.s, [(net.real(net.logits), dequantize(*net.logits[1:]))])
        extracted = report("extract", MODEL)
        assert extracted["model"]["glue"] == 1 and extracted["model"]["estimates_latency"]
        keys.append([task["task"] for task in extracted["tasks"] if task["op"] != "matmul"])
    assert keys == keys[:1] * 4
    assert outline() == [
        ("conv", "uint8", "bias requantize"),
        ("max_pool", "uint8", ""),
        ("conv", "uint8", "bias requantize"),
        ("conv", "uint8", "bias requantize add_quantized"),
        ("global_avg_pool", "uint8", "dequantize quantize"),
        ("matmul", "uint8", "bias requantize dequantize"),
    ]
    first, _, second, *_ = tasks()
    assert (first["zero_point"], second["zero_point"]) == (True, False)
    assert (first["weight_zero_point"], first["weight_range"]) == (False, [-64, 64])


def test_a_cnn_runs_with_open_sizes_and_channels_first():
    net = Cnn(i8, is_qdq=True)
    name_axes(net.s.save(MODEL, net.sum[0], net.logits[0]), x=["n", None, "h", "w"])
    flags = ["--dim=n=1..3", "--dim=h=5..9", "--dim=w=8..12", "--layout=NCHW"]
    for actual, expected in zip(outputs_of(MODEL, net.s.inputs, *flags), (net.sum, net.logits), strict=True):
        assert actual.dtype == i8 and np.array_equal(actual, expected[1])


def test_a_model_without_its_weights_has_integer_tasks_and_is_refused():
    net = Cnn(u8, is_qdq=True)
    expected = (net.s.save(MODEL, net.logits[0]), outline())[1]
    onnx.save(onnx.load(MODEL), str(MODEL), save_as_external_data=True, location="w.bin", size_threshold=40)
    Path("w.bin").unlink()
    assert outline() == expected
    assert "w.bin" in autotune("run", MODEL, status=2).stderr


def test_integer_products_take_zero_points_of_every_shape():
    a, b, zeros = integers(u8, 2, 5, 7), integers(i8, 2, 7, 3), integers(i8, 3)
    s = Sketch(a=a, b=b, zeros=zeros)
    rows, batch_rows, batch_columns = integers(u8, 5), integers(u8, 2, 5, 1), integers(i8, 2, 1, 3)
    wide, unsigned, small = a.astype(int), integers(u8, 7, 3), integers(u8, 7, 3, most=127)
    one = array(9, u8)
    check(
        s,
        [
            (s.MatMulInteger("a", "b", one, "zeros"), (wide - 9) @ (b.astype(int) - zeros)),
            (s.MatMulInteger("a", "b", rows), (wide - rows[:, None]) @ b),
            (
                s.MatMulInteger("a", "b", batch_rows, batch_columns),
                (wide - batch_rows) @ (b.astype(int) - batch_columns),
            ),
            (s.MatMulInteger("a", unsigned), wide @ unsigned),
            (s.MatMulInteger("a", small, "", one), wide @ (small.astype(int) - 9)),
            (s.MatMulInteger("a", unsigned[:, 0], one, one), (wide - 9) @ (unsigned[:, 0].astype(int) - 9)),
        ],
    )
    assert [task["weight_range"] for task in tasks() if task["constant_b"]][:2] == [[-128, 127], [-64, 64]]


def test_qlinear_products_in_one_to_three_dimensions_with_weights_and_scales_from_the_call():
    line, cube, w, by_filter = (
        integers(i8, 1, 4, 9),
        integers(u8, 1, 2, 3, 4, 4),
        integers(u8, 6, 2, 3),
        scales(6, -8),
    )
    s = Sketch(line=line, cube=cube, w=w, by_filter=by_filter)
    zeros, bias, half = integers(u8, 6), integers(i32, 6, most=999), array(0.5)
    to, signed = (array(1), array(77, u8)), (array(2), array(-3, i8))
    reals = dequantize(w, along(by_filter, 0, 3), along(zeros, 0, 3))
    grouped = convolve(dequantize(line, half, -5), reals, 2, pad=2, dilation=2) + along(
        bias * by_filter * half, 1, 3
    )
    kernel, b, by_row = integers(i8, 3, 2, 2, 2, 2), integers(i8, 9, 5), scales(4, -3)
    padded = s.Pad("cube", np.array([0, 0, 1, 1, 1] * 2), array(200, u8))
    check(
        s,
        [
            (
                s.QLinearConv(
                    "line",
                    half,
                    array(-5, i8),
                    "w",
                    "by_filter",
                    zeros,
                    *signed,
                    bias,
                    group=2,
                    pads=[2, 2],
                    dilations=[2],
                ),
                quantize(grouped, *signed),
            ),
            (
                s.ConvInteger(padded, kernel, array(200, u8)),
                convolve(cube - 200.0, kernel, pad=1).astype(i32),
            ),
            (s.ConvInteger(padded, kernel), convolve(cube, kernel, pad=1, fill=200).astype(i32)),
            (
                s.QLinearMatMul("line", by_row, np.zeros(4, i8), b, scales(5, -5), np.ones(5, i8), *to),
                quantize(dequantize(line, by_row[:, None]) @ dequantize(b, scales(5, -5), 1), *to),
            ),
        ],
    )


def test_groups_of_float_operators_give_their_definitions_whether_or_not_they_suit_integers():
    x, w, bias = integers(u8, 6, 80), integers(i8, 70, 80), integers(i32, 70, most=9999)
    s = Sketch(x=x)
    of_x, of_w, to = (array(0.25), array(100, u8)), scales(70, -6), (array(4), array(0, i8))
    real_x, real_w, float_bias = dequantize(x, *of_x), dequantize(w, of_w[:, None]), np.rint(noise(70) * 64)
    a, b = s.DequantizeLinear("x", *of_x), s.DequantizeLinear(w, of_w, axis=0)
    product = real_x @ real_w.T
    zeros = np.zeros(70, i8)
    from_floats = s.DequantizeLinear(
        s.QuantizeLinear(real_w.astype(f32), of_w, zeros, axis=0), of_w, zeros, axis=0
    )
    huge = np.full(70, 2**31 - 128, i32)
    by_depth = scales(80, -6)
    check(
        s,
        [
            (
                s.QuantizeLinear(s.Relu(s.Gemm(a, b, float_bias, transB=1)), *to),
                quantize(np.maximum(product + float_bias, 0), *to),
            ),
            (s.Gemm(a, b, s.DequantizeLinear(bias, of_w, axis=0), transB=1), product + bias * of_w),
            (
                s.Gemm(a, b, s.DequantizeLinear(huge, of_w / 4, axis=0), transB=1),
                product + huge * (of_w / 4.0),
            ),
            (s.Gemm(a, b, float_bias, transB=1, alpha=0.5, beta=2.0), product / 2 + 2 * float_bias),
            (s.MatMul(a, s.Transpose(from_floats)), product),
            (s.MatMul(a, s.Transpose(a)), real_x @ real_x.T),
            (s.MatMul(a, s.DequantizeLinear(w.T, by_depth, axis=0)), real_x @ dequantize(w, by_depth).T),
        ],
    )
    counts = {
        dtype: sum(task["count"] for task in tasks() if task["dtype"] == dtype)
        for dtype in ("uint8", "float32")
    }
    assert counts == {"uint8": 6, "float32": 1}


def test_what_only_moves_or_averages_elements_keeps_their_values():
    x = noise(1, 4, 6, 6)
    s = Sketch(x=x)
    fine, coarse, negative = (
        (array(2**-7), array(-9, i8)),
        (array(2**-5), array(3, i8)),
        (array(-(2**-7)), array(0, i8)),
    )

    def both(to):
        return s.DequantizeLinear(s.QuantizeLinear("x", *to), *to), dequantize(quantize(x, *to), *to)

    (a, real_a), (b, real_b), (c, real_c) = both(fine), both(coarse), both(negative)
    pads = np.array([0, 0, 1, 1] * 2)
    padded = np.pad(real_a, pads.reshape(2, 4).T)
    window = {"kernel_shape": [2, 2], "pads": [1] * 4}
    means = [met for _, met in taps(real_a, (2, 2), pad=1, fill=np.nan)]
    check(
        s,
        [
            (
                s.QuantizeLinear(s.Concat(a, b, axis=1), *coarse),
                quantize(np.concatenate([real_a, real_b], 1), *coarse),
            ),
            (s.QuantizeLinear(s.Pad(a, pads), *fine), quantize(padded, *fine)),
            (s.Pad(a, pads, array(1)), np.pad(real_a, pads.reshape(2, 4).T, constant_values=1)),
            (s.GlobalMaxPool(c), real_c.max((2, 3), keepdims=True)),
            (s.AveragePool(a, **window), np.nanmean(means, 0)),
            (s.AveragePool(a, count_include_pad=1, **window), np.nansum(means, 0) / 4),
            (
                s.QuantizeLinear(s.Clip(a, array(-0.5), array(6)), *coarse),
                quantize(np.maximum(real_a, -0.5), *coarse),
            ),
            (s.QuantizeLinear(s.Add(a, b), *coarse), quantize(real_a + real_b, *coarse)),
        ],
    )


@pytest.mark.parametrize("dtype", [u8, i8])
def test_onnx_runtimes_operators_are_their_float_operators_between_roundings(dtype):
    x, y, keep = integers(dtype, 2, 3, 4, 4), integers(dtype, 3, 1, 4), noise(4) > 0
    s = Sketch(x=x, y=y)
    of_x, of_y, to = (
        (array(0.02), array(5, dtype)),
        (array(0.013), array(100, dtype)),
        (array(0.031), array(40, dtype)),
    )
    unit = (array(1 / 256), array(np.iinfo(dtype).min, dtype))
    a, b, qx, qy = dequantize(x, *of_x), dequantize(y, *of_y), ("x", *of_x), ("y", *of_y)
    pooled = np.mean([met for _, met in taps(a, (2, 2), stride=2)], 0)
    check(
        s,
        [
            (s.QLinearAdd(*qx, *qy, *to, **MS), quantize(a + b, *to)),
            (s.QLinearMul(*qx, *qy, *to, **MS), quantize(a * b, *to)),
            (s.QLinearWhere(keep, *qx, *qy, *to, **MS), quantize(np.where(keep, a, b), *to)),
            (s.QLinearConcat(*to, *qx, "x", *to, axis=-1, **MS), np.concatenate([quantize(a, *to), x], -1)),
            (
                s.QLinearLeakyRelu("x", of_x[0], "", *to, alpha=0.2, **MS),
                quantize(np.maximum(x * 0.02, x * 0.004), *to),
            ),
            (s.QLinearSigmoid(*qx, *unit, **MS), quantize(1 / (1 + np.exp(-a)), *unit)),
            (
                s.QLinearSoftmax(*qx, *unit, axis=2, opset=11, **MS),
                quantize(np.exp(a) / np.exp(a).sum((2, 3), keepdims=True), *unit),
            ),
            (s.QLinearReduceMean(*qx, *to, axes=[1], keepdims=0, **MS), quantize(a.mean(1), *to)),
            (
                s.QLinearAveragePool(*qx, *to, kernel_shape=[2, 2], strides=[2, 2], **MS),
                quantize(pooled, *to),
            ),
        ],
        steps=1,
    )


def nibbles(values, data_type):
    codes = values.reshape(-1).view(u8) & 15
    return TensorProto(
        data_type=data_type, dims=values.shape, raw_data=(codes[::2] | codes[1::2] << 4).tobytes()
    )


def test_narrow_weights_do_not_become_floats_beside_quantised_activations():
    x, image = integers(u8, 6, 80), integers(u8, 1, 8, 5, 5)
    w, filters, points = (
        integers(i8, 80, 70, most=7),
        integers(u8, 64, 8, 3, 3, most=15),
        integers(u8, 64, most=15),
    )
    s = Sketch(x=x, image=image)
    of_x, by_row, of_w, of_filters = (
        (array(0.25), array(100, u8)),
        scales(6, -2),
        scales(70, -6),
        scales(64, -6),
    )
    real_w = dequantize(w, of_w)
    real_filters = dequantize(filters, along(of_filters, 0, 4), along(points, 0, 4))
    cases = {
        s.MatMul(s.DequantizeLinear("x", *of_x), s.DequantizeLinear(nibbles(w, INT4), of_w)): dequantize(
            x, *of_x
        )
        @ real_w,
        s.MatMul(s.DequantizeLinear("x", by_row, axis=0), s.DequantizeLinear(w, of_w)): dequantize(
            x, by_row[:, None]
        )
        @ real_w,
        s.Conv(
            s.DequantizeLinear("image", *of_x),
            s.DequantizeLinear(nibbles(filters, UINT4), of_filters, nibbles(points, UINT4), axis=0),
        ): convolve(dequantize(image, *of_x), real_filters),
    }
    check(s, cases.items())
    kinds = [(task["op"], task["dtype"], task.get("weight_bits")) for task in tasks()]
    assert kinds == [("matmul", "float32", 4), ("matmul", "float32", 8), ("conv", "uint8", None)]


def test_channels_last_operators_have_the_tasks_and_answers_of_the_usual_ones():
    x, found = integers(u8, 2, 4, 7, 6), []
    q, window = (array(0.25), array(100, u8)), {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}
    w = integers(i8, 4, 4, 3, 2), scales(4, -8), np.zeros(4, i8)
    for is_last in (False, True):
        s = Sketch(x=x)
        last = {"channels_last": 1, **MS} if is_last else {}
        image = s.Transpose("x", perm=[0, 2, 3, 1]) if is_last else "x"
        y = s.QLinearAdd(s.QLinearConv(image, *q, *w, *q, **window, **last), *q, image, *q, *q, **MS)
        y = s.NhwcMaxPool(y, **window, **MS) if is_last else s.MaxPool(y, **window)
        y = s.QLinearConcat(*q, y, *q, image, *q, axis=3 if is_last else 1, **MS)
        pools = [
            s.QLinearAveragePool(y, *q, *q, kernel_shape=[2, 3], **(last | MS)),
            s.QLinearGlobalAveragePool(y, *q, *q, **(last | MS)),
        ]
        s.save(MODEL, pools[0], s.Transpose(pools[1], perm=[0, 3, 1, 2]) if is_last else pools[1])
        found.append((outline(), *outputs_of(MODEL, s.inputs)))
    usual, moved = found
    assert moved[0] == usual[0] and moved[0][0] == ("conv", "uint8", "requantize add_quantized")
    np.testing.assert_array_equal(moved[1], usual[1].transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(moved[2], usual[2])


def test_readers_that_each_quantise_a_tensor_share_its_bytes():
    s = Sketch(x=integers(u8, 4, 8))
    one, to = array(1), (array(256), array(0, i8))
    product = s.MatMul(s.DequantizeLinear("x", one), s.DequantizeLinear(integers(i8, 8, 8), one))
    s.save(MODEL, *(s.Neg(s.DequantizeLinear(s.QuantizeLinear(product, *to), *to)) for _ in range(2)))
    assert outline() == [("matmul", "uint8", "requantize")]


def test_a_dynamically_quantised_layer_is_one_task_with_its_whole_tail():
    x, w, of_w, bias = noise(2, 5, 16), integers(i8, 16, 16), scales(16, -7), noise(16)
    s = Sketch(x=x)
    name = s.DynamicQuantizeLinear("x")
    s._nodes[-1].output.extend(["scale", "zero"])
    sums = s.Cast(s.MatMulInteger(name, w, "zero", np.zeros(16, i8)), to=TensorProto.FLOAT)
    layer = s.Add(s.Relu(s.Add(bias, s.Mul(sums, s.Mul("scale", of_w)))), "x")
    scale = (x.max() - x.min()) / f32(255)
    zero = np.rint(-x.min() / scale).astype(u8)
    product = dequantize(quantize(x, scale, zero), scale, zero) @ dequantize(w, of_w) + bias
    check(
        s,
        [
            (layer, np.maximum(product, 0) + x),
            (s.DynamicQuantizeMatMul("x", w, of_w, "", bias, **MS), product),
            (s.MatMulIntegerToFloat(name, w, "scale", of_w, "zero", "", bias, **MS), product),
        ],
    )
    name_axes(MODEL, x=["batch", "tokens"])
    found = tasks("--dim=batch=1..4", "--dim=tokens=1..64")
    assert [(step_names(task), task["count"]) for task in found] == [
        ("scale bias relu add", 1),
        ("scale bias", 2),
    ]
    assert all(task["zero_point"] and not task["weight_zero_point"] for task in found)


ONE, ZERO, W = array(1), array(0, u8), integers(i8, 4, 3)
INVALID = {
    "not defined for float32": lambda s: s.MatMulInteger("x", noise(4, 3)),
    "is not of its type": lambda s: s.MatMulInteger("x", W, array(0, i8)),
    "does not fit the operand": lambda s: s.MatMulInteger("x", W, ZERO, np.zeros(4, i8)),
    "the scale [5] does not fit": lambda s: s.QLinearMatMul("x", ONE, ZERO, W, scales(5, 0), "", ONE, ZERO),
    "its bias is of float32": lambda s: s.QGemm("x", ONE, ZERO, W, ONE, "", noise(3), **MS),
    "input 6 is missing": lambda s: s.QLinearAdd("x", ONE, ZERO, "x", ONE, ZERO, **MS),
    "not a single": lambda s: s.QLinearAdd("x", scales(4, 0), ZERO, "x", ONE, ZERO, ONE, **MS),
    "channels_last": lambda s: s.QLinearGlobalAveragePool("x", ONE, ZERO, ONE, ZERO, channels_last=2, **MS),
}


@pytest.mark.parametrize("words", INVALID)
def test_a_node_that_breaks_its_contract_is_refused_by_name(words):
    s = Sketch(x=integers(u8, 2, 4))
    name = INVALID[words](s)
    error = autotune("run", s.save(MODEL, name), status=2).stderr
    assert words in error and name in error


def test_sums_are_exact_on_either_side_of_what_16_bits_hold():
    """Four weights that share 16 bits add up to 128, which fits, or to 129. Each sign has its columns."""
    a = np.tile(np.array([[255], [0], [254]], u8), (8, 64))
    b = np.zeros((64, 64), i8)
    for column, (depth, sign, total) in enumerate(itertools.product((0, 2), (1, -1), (128, 129))):
        b[[depth, depth + 1, depth + 4, depth + 5], 8 * column + 3] = sign * np.array(
            [64, 63, 1, total - 128]
        )
    b[8:16] = np.roll(b[:8], 8, axis=1)
    s = Sketch(a=a)
    check(s, [(s.MatMulInteger("a", b), a.astype(i32) @ b.astype(i32))])
    for vectors in (1, 2) if "vpmaddubsw_joined" in autotune("space", MODEL).stdout else ():
        log = f"{vectors}.log"
        config = f"algorithm=vpmaddubsw_joined,vector_axis=n,vectors={vectors}"
        autotune("tune", MODEL, "--log", log, "--config", config, "--fail-on-wrong")
        assert (outputs_of(MODEL, s.inputs, "--log", log)[0] == a.astype(i32) @ b.astype(i32)).all()


@pytest.mark.parametrize("ratio", [2.0**-10, 1.0, 2.0**20])
def test_requantising_saturates_under_any_scale(ratio):
    a, b = integers(u8, 9, 32), integers(i8, 32, 40)
    s = Sketch(a=a)
    y = s.QLinearMatMul("a", array(ratio), array(0, u8), b, array(1), array(0, i8), array(1), array(0, u8))
    check(s, [(y, quantize(a.astype(float) @ b, 1 / ratio, array(0, u8)))])
