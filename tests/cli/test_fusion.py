"""Fusing changes no value: each model here has one answer, that of its nodes taken one at a time."""

from pathlib import Path

import numpy as np
import pytest
from harness import autotune, report, trials
from models import Sketch, noise, outputs_of

MODEL = Path("model.onnx")
INF = np.inf
f16, f32 = np.float16, np.float32


def scalar(value, dtype=f32):
    return np.array(value, dtype)


def column(*values, dtype=f32):
    return np.array(values, dtype).reshape(-1, 1)


def answer(sketch, output, *flags):
    return outputs_of(sketch.save(MODEL, output), sketch.inputs, *flags)[0]


def kernels(*flags):
    result = report("run", MODEL, "--repeat", 1, *flags)
    return result["untuned"] + result["glue"]


def bump(s, x):
    peak = s.Sub(scalar(0.5), s.Abs(s.Sub(x, scalar(300))))
    return s.Add(s.Relu(x), s.Relu(peak))


def hardswish(s, x):
    return s.Div(s.Mul(x, s.Clip(s.Add(x, scalar(3)), scalar(0), scalar(6))), scalar(6))


def ramp(s, x):
    return s.Sub(s.Relu(x), s.Relu(s.Sub(x, scalar(1))))


# The nodes after the task, its results, and theirs.
TAILS = {
    "nearly a relu": (bump, [-1, 7, 300], [0, 7, 300.5]),
    "a guard": (lambda s, x: s.Add(s.Sigmoid(x), scalar(2**-40)), [-200, 0], [2**-40, 0.5]),
    "a far bound": (lambda s, x: s.Clip(x, scalar(0), scalar(2**90)), [-1, 2**100], [0, 2**90]),
    "a lower bound alone": (lambda s, x: s.Max(x, scalar(-3)), [-INF, INF, np.nan], [-3, INF, np.nan]),
    "an upper bound alone": (lambda s, x: s.Clip(x, "", scalar(3)), [-INF, INF], [-INF, 3]),
    "a division": (lambda s, x: s.Floor(s.Div(x, scalar(41))), [41, 82, 83], [1, 2, 2]),
    "a division by zero": (lambda s, x: s.Div(x, scalar(0)), [2, -2, 0], [INF, -INF, np.nan]),
    "a product with zero": (lambda s, x: s.Mul(x, scalar(0)), [2, INF], [0, np.nan]),
    "a negative zero": (lambda s, x: s.Reciprocal(s.Mul(x, scalar(-2))), [0, 1], [-INF, -0.5]),
    "rounding by a sum": (
        lambda s, x: s.Sub(s.Add(x, scalar(2**23)), scalar(2**23)),
        [0.25, 1.75],
        [0, 2],
    ),
    "an overflow on the way": (
        lambda s, x: s.Mul(s.Mul(x, scalar(2**100)), scalar(2**-100)),
        [3, 2**40],
        [3, INF],
    ),
    "hard-swish in pieces": (hardswish, [-5, 3, 2**127], [0, 3, INF]),
    "a clip in pieces": (ramp, [0.5, 2**30, INF], [0.5, 0, np.nan]),
}


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_tail_is_calculated_as_it_is_written_and_in_the_tasks_kernel(target):
    s = Sketch(**{f"x{i}": column(*given) for i, (_, given, _) in enumerate(TAILS.values())})
    ends = [tail(s, s.MatMul(f"x{i}", column(1))) for i, (tail, _, _) in enumerate(TAILS.values())]
    found = outputs_of(s.save(MODEL, *ends), s.inputs, "--target", target)
    for values, (name, (_, _, expected)) in zip(found, TAILS.items(), strict=True):
        np.testing.assert_array_equal(values, column(*expected), name)
    assert kernels() == len(TAILS)


@pytest.mark.parametrize(
    ("weight", "x", "op", "constant", "expected"),
    [
        (1, 3, "Div", [41, 0], [f32(3) / f32(41), INF]),
        (2**100, 2**-100, "Mul", [2**50, INF], [2**50, INF]),
        (2**-100, 2**100, "Mul", [2**-60, 1], [2**-60, 1]),
    ],
)
def test_a_constant_for_each_channel_does_not_spoil_the_weights(weight, x, op, constant, expected):
    s = Sketch(x=f32([x, 0]).reshape(1, 2, 1))
    y = getattr(s, op)(s.Conv("x", np.full((2, 2, 1), weight, f32)), column(*constant))
    np.testing.assert_array_equal(answer(s, y).ravel(), f32(expected))


@pytest.mark.parametrize("pooled", [False, True])
def test_a_convolution_of_whole_numbers_is_exact_before_a_floor(pooled):
    random = np.random.default_rng(0)
    x, w = random.integers(0, 256, (1, 64, 28, 28)), random.integers(1, 3, (64, 64, 3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    expected = np.einsum("nchwij,fcij->nfhw", windows, w)
    s = Sketch(x=f32(x))
    y = s.Conv("x", f32(w))
    if pooled:
        y = s.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2])
        expected = expected.reshape(1, 64, 13, 2, 13, 2).max((3, 5))
    np.testing.assert_array_equal(answer(s, s.Floor(s.Div(y, scalar(47)))), expected // 47)


def test_it_is_exact_before_any_step_but_may_be_fast_before_a_mere_bend():
    random = np.random.default_rng(0)
    x, w = f32(random.integers(-3, 4, (1, 32, 24, 24))), f32(random.choice([-2, -1, 1, 2], (32, 32, 3, 3)))

    def uses_winograd(follow):
        s = Sketch(x=x)
        return "winograd" in autotune("run", s.save(MODEL, follow(s, s.Conv("x", w))), "--steps").stdout

    assert not uses_winograd(lambda s, y: s.Sign(y))
    assert not uses_winograd(lambda s, y: s.ThresholdedRelu(y, alpha=2.0))
    assert not uses_winograd(lambda s, y: s.Shrink(y, lambd=2.0))
    assert not uses_winograd(lambda s, y: s.Where(s.Greater(y, scalar(2)), y, scalar(0)))
    assert uses_winograd(lambda s, y: s.Where(s.Greater(y, scalar(2)), y, scalar(2)))
    assert uses_winograd(lambda s, y: s.Relu(s.Cast(y, to=10)))
    assert uses_winograd(lambda s, y: s.PRelu(y, w[:, :1, :1, 0]))
    assert uses_winograd(lambda s, y: s.Celu(s.Selu(s.Elu(s.LeakyRelu(y)))))


def test_a_float64_transposed_convolution_whose_masks_are_half_empty():
    s = Sketch(x=np.ones((1, 4, 7, 9)))
    y = answer(s, s.ConvTranspose("x", np.ones((4, 1, 3, 3)), group=4, strides=[2, 2]))
    rows, columns = ([1] + [1, 2] * (n - 1) + [1, 1] for n in (7, 9))
    np.testing.assert_array_equal(y, np.broadcast_to(np.outer(rows, columns), (1, 4, 15, 19)))


def test_a_pruned_convolution_does_without_winograd_and_its_dense_twin_keeps_it():
    dense = noise(32, 32, 3, 3, seed=1)
    s = Sketch(x=noise(1, 32, 24, 24))
    s.save(MODEL, s.Conv("x", dense), s.Conv("x", dense * (noise(32, 32, 3, 3, seed=2) > 0)))
    steps = [step for step in autotune("run", MODEL, "--steps").stdout.split("\nstep ") if ": task " in step]
    assert ["winograd" in step for step in steps] == [True, False]


def test_a_pruned_convolution_is_tuned_as_it_will_run():
    s = Sketch(x=noise(1, 32, 24, 24))
    s.save(MODEL, s.Conv("x", noise(32, 32, 3, 3, seed=1) * (noise(32, 32, 3, 3, seed=2) > 0)))
    autotune("tune", MODEL, "--trials", 3)
    autotune("resume", "model.log", "--trials", 3)
    algorithms = [trial["config"]["algorithm"] for trial in trials(Path("model.log"))]
    assert len(algorithms) == 6 and set(algorithms) <= {"direct"}
    assert report("run", MODEL, "--log", "model.log", "--strict")["untuned"] == 0


def test_a_norm_divides_by_its_deviation():
    s = Sketch(x=f32([[-n, n] for n in range(1, 100)]))
    y = s.Floor(s.LayerNormalization("x", f32([1, 1]), epsilon=0.0))
    np.testing.assert_array_equal(answer(s, y), [[-1, 1]] * 99)


def test_a_log_softmax_keeps_a_probability_next_to_one():
    s = Sketch(x=f32([[0, -20], [3, 3]]))
    np.testing.assert_allclose(answer(s, s.LogSoftmax("x")), [[-np.exp(-20), -20], [-np.log(2)] * 2], 1e-6)


def test_a_batch_norm_without_variance_gives_infinities():
    s = Sketch(x=f32([3, 1, 1, 3]).reshape(2, 2, 1))
    product = s.Conv("x", f32([1, -1]).reshape(1, 2, 1))
    y = s.BatchNormalization(product, f32([2**100]), f32([0]), f32([0]), f32([2**-100]), epsilon=0.0)
    np.testing.assert_array_equal(answer(s, y).ravel(), [INF, -INF])


def test_float16_weights_keep_their_digits():
    s = Sketch(x=np.full((1, 8), 512, f16))
    y = s.Mul(s.MatMul("x", np.full((8, 2), 2**-12, f16)), scalar(2**-14, f16))
    np.testing.assert_array_equal(answer(s, y), np.full((1, 2), 2**-14, f16))


def test_float16_rounds_and_overflows_between_fused_nodes():
    s = Sketch(x=f16([[2048, 1], [60000, 60000]]))
    y = s.Sub(s.MatMul("x", np.ones((2, 1), f16)), scalar(2048, f16))
    np.testing.assert_array_equal(answer(s, y), column(0, INF, dtype=f16))
    assert kernels() == 1


@pytest.mark.parametrize("c_is_constant", [False, True])
@pytest.mark.parametrize("c_shape", [(), (3,), (2, 1), (2, 3)])
def test_the_factors_of_a_float16_gemm_overflow_nothing(c_is_constant, c_shape):
    x, w, c = np.full((2, 4), 2**-10, f16), np.full((4, 3), 1024, f16), (noise(*c_shape) * 1000).astype(f16)
    s = Sketch(x=x) if c_is_constant else Sketch(x=x, c=np.asarray(c))
    y = s.Gemm("x", w, np.asarray(c) if c_is_constant else "c", alpha=128.0, beta=2.0**-9)
    expected = (512 + np.broadcast_to(c, (2, 3)).astype(f32) / 512).astype(f16)
    np.testing.assert_array_equal(answer(s, y), expected)
    assert kernels() <= 2


@pytest.mark.parametrize("weights_are_constant", [False, True])
def test_the_zeros_of_a_pad_meet_an_infinite_weight(weights_are_constant):
    x, w = f32([[[1, 2, 3]]]), f32([[[INF, 1]]])
    s = Sketch(x=x) if weights_are_constant else Sketch(x=x, w=w)
    y = s.Conv(s.Pad("x", np.int64([0, 0, 1, 0, 0, 0])), w if weights_are_constant else "w")
    np.testing.assert_array_equal(answer(s, y).ravel(), [np.nan, INF, INF])


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_an_infinite_weight_meets_a_convolutions_padding_and_nothing_in_a_transposed_one(target):
    x, w = np.ones((1, 16, 6, 6), f32), np.ones((16, 16, 3, 3), f32)
    w[0, 0, 0, 0] = INF
    s = Sketch(x=x)
    y = answer(s, s.Relu(s.Conv("x", w, pads=[1] * 4)), "--target", target)[0]
    assert np.isnan(y[0, 0]).all() and np.isnan(y[0, :, 0]).all() and (y[0, 1:, 1:] == INF).all()
    assert (y[1:, 1:5, 1:5] == 144).all()
    s = Sketch(x=x)
    y = answer(s, s.ConvTranspose("x", w, strides=[2, 2]), "--target", target)[0]
    reached = np.zeros(y.shape, bool)
    reached[0, 0:12:2, 0:12:2] = True
    assert (y[reached] == INF).all() and np.isfinite(y[~reached]).all()


def normalized(s, axes, epsilon):
    centred = s.Sub("x", s.ReduceMean("x", axes=axes))
    return s.Div(centred, s.Sqrt(s.Add(s.ReduceMean(s.Mul(centred, centred), axes=axes), epsilon)))


@pytest.mark.parametrize("shape", [(1, 4, 1), (4, 1), (5,), (1, 1, 1), (1, 4, 5)])
def test_a_norms_scale_and_bias_may_broadcast(shape):
    x, gain, bias = noise(3, 4, 5), noise(*shape, seed=1), noise(*shape, seed=2)
    s = Sketch(x=x)
    y = s.Add(s.Mul(normalized(s, [1, 2], scalar(0.01)), gain), bias)
    plain = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 0.01)
    np.testing.assert_allclose(answer(s, y), plain * gain + bias, atol=1e-5)
    assert kernels() == 1


def test_a_float16_norm_in_pieces_overflows_as_its_pieces_do():
    s = Sketch(x=f16([[-300, 300]]))
    np.testing.assert_array_equal(answer(s, normalized(s, [1], scalar(0.01, f16))), f16([[0, 0]]))


def test_a_softmax_that_keeps_the_maximum_overflows():
    s = Sketch(x=f32([[100, 0]]))
    power = s.Exp("x")
    np.testing.assert_array_equal(answer(s, s.Div(power, s.ReduceSum(power, np.int64([1])))), [[np.nan, 0]])


def test_a_transpose_that_is_both_a_factor_and_the_term():
    x, w = noise(3, 3), noise(3, 3, seed=1)
    s = Sketch(x=x)
    turned = s.Transpose("x")
    np.testing.assert_allclose(answer(s, s.Gemm(turned, w, turned)), x.T @ w + x.T, atol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_reductions_of_integers_and_float64_are_exact(target):
    x = np.int64([[2**53 + 1, 3, -7], [4097, 4097, 1]])
    narrow, tiny, real = np.int32([[2**31 - 1, 2], [-5, 4]]), np.int8([[[-128, -127, 5]]]), noise(2, 3) / 3.0
    w, real = np.int64([[3], [5], [4097]]), real.astype(np.float64) / 7
    s = Sketch(x=x, narrow=narrow, tiny=tiny, real=real)
    cases = [
        (s.MatMul("x", w), x @ w),
        (s.Gemm("x", w, np.int64([1])), x @ w + 1),
        (s.Einsum("x", "x", equation="ij,kj->ik"), x @ x.T),
        (s.ReduceSum("x", np.int64([1]), keepdims=0), x.sum(1)),
        (s.ReduceProd("x", axes=[1], keepdims=0), x.prod(1)),
        (s.ReduceMax("x", axes=[0], keepdims=0), x.max(0)),
        (s.Cast(s.ReduceSum("narrow", np.int64([1]), keepdims=0), to=7), np.int64([-(2**31) + 1, -1])),
        (s.MaxPool("tiny", kernel_shape=[2], pads=[1, 0]), np.int8([[[-128, -127, 5]]])),
    ]
    doubles = [
        (s.Gemm("real", "real", transB=1, alpha=0.1), float(f32(0.1)) * real @ real.T),
        (s.Einsum("real", "real", equation="ij,ij->i"), (real * real).sum(1)),
        (s.Softmax("real"), np.exp(real) / np.exp(real).sum(1, keepdims=True)),
        (
            s.LayerNormalization("real", np.ones(3), epsilon=0.001),
            (real - real.mean(1, keepdims=True)) / np.sqrt(real.var(1, keepdims=True) + float(f32(0.001))),
        ),
    ]
    found = outputs_of(s.save(MODEL, *(name for name, _ in cases + doubles)), s.inputs, "--target", target)
    for values, (name, expected) in zip(found, cases + doubles, strict=True):
        assert values.dtype == expected.dtype, name
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(values, expected, rtol=1e-13, err_msg=name)
        else:
            np.testing.assert_array_equal(values, expected, name)
    assert report("build", MODEL, "--target", target, "-o", "out")["checked"]


def test_steps_shows_what_each_kernel_calculates_and_programs_how():
    s = Sketch(x=noise(4, 8))
    first = s.Floor(s.MatMul("x", noise(8, 8)))
    s.save(MODEL, s.Floor(s.MatMul(first, noise(8, 8, seed=1))), s.Tanh("x"))
    key = report("extract", MODEL)["tasks"][0]["task"]
    steps = autotune("run", MODEL, "--steps").stdout
    assert steps.startswith(f"step 1 'MatMul0': task {key}, matmul 4x8 * 8x8\n  A = array 0 'x'\n")
    assert "sum over k<8 of (A[0, m, k] * B[0, k, n])" in steps and "floor($reduced)" in steps
    assert "the code of step 1" in steps and "step 3 'Tanh4': glue" in steps and "kernel" not in steps
    programs = autotune("run", MODEL, "--programs", "--target", "opencl:mali").stdout
    assert programs.count("  program\n") == 2 and "kernel" in programs
    assert "run nothing" in autotune("run", MODEL, "--steps", "-o", "out", status=2).stderr


def test_a_product_reads_heads_that_lie_far_apart():
    p, v = noise(4, 48, 48), noise(48, 128)
    s = Sketch(p=p, v=v)
    s.save(MODEL, s.MatMul("p", s.Transpose(s.Reshape("v", np.array([48, 4, 32])), perm=[1, 0, 2])))
    expected = p.astype(float) @ v.reshape(48, 4, 32).transpose(1, 0, 2)
    np.testing.assert_allclose(outputs_of(MODEL, s.inputs)[0], expected, 1e-4, 1e-4)
