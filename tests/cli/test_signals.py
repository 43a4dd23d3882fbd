"""Fourier transforms of any length agree with NumPy's, and their products are tasks."""

from pathlib import Path

import numpy as np
import pytest
from harness import autotune, report
from models import Sketch, noise, outputs_of
from onnx import TensorProto

MODEL = Path("model.onnx")


def whole(number):
    return np.array(number, np.int64)


def as_complex(x):
    return x[..., :1].astype("f8") + (1j * x[..., 1:] if x.shape[-1] == 2 else 0)


def as_pairs(z):
    return np.concatenate([z.real, z.imag], -1)


def assert_near(found, expected):
    assert found.shape == expected.shape
    precision = {2: 1e-3, 4: 2e-6, 8: 1e-13}[found.itemsize]
    np.testing.assert_allclose(found, expected, rtol=0, atol=precision * np.abs(expected).max(initial=0))


# One product, two, three, and a prime that is too large to be a radix.
@pytest.mark.parametrize("length", [7, 400, 3003, 521])
def test_each_kind_of_transform_is_numpys(length):
    real, short, long = noise(2, length, 1), noise(1, length // 3, 2).astype("f8"), noise(length + 3, 2, 2)
    s = Sketch(real=real, short=short, long=long)
    results = [
        s.DFT("real", onesided=1),
        s.DFT("short", whole(length), inverse=1),
        s.DFT("long", whole(length), whole(0), inverse=1, onesided=1),
    ]
    found = outputs_of(s.save(MODEL, *results, opset=20), s.inputs)
    assert_near(found[0], as_pairs(np.fft.rfft(real, axis=1)))
    assert_near(found[1], as_pairs(np.fft.ifft(as_complex(short), length, 1)))
    assert_near(found[2], np.fft.irfft(as_complex(long), length, 0))


def test_opset_17_transforms_the_second_axis_and_an_empty_signal_is_zeros():
    x = noise(2, 6, 3, 1).astype("f2")
    s = Sketch(x=x, none=noise(2, 0, 1))
    found = outputs_of(s.save(MODEL, s.DFT("x"), s.DFT("none", whole(4))), s.inputs)
    assert_near(found[0], as_pairs(np.fft.fft(as_complex(x), axis=1)))
    assert not found[0][:, [0, 3], :, 1].any()
    assert_near(found[1], np.zeros((2, 4, 2)))


def test_frames_overlap_and_are_windowed():
    real, pairs, window = noise(2, 700), noise(1, 50, 2), noise(12)
    s = Sketch(real=real, pairs=pairs, window=window)
    results = [
        s.STFT("real", whole(100), s.HannWindow(whole(256))),
        s.STFT("pairs", whole(5), "window", whole(12), onesided=0),
    ]
    found = outputs_of(s.save(MODEL, *results), s.inputs)
    frames = np.lib.stride_tricks.sliding_window_view
    windowed = frames(real, 256, 1)[:, ::100] * np.hanning(257)[:-1]
    assert_near(found[0], as_pairs(np.fft.rfft(windowed)[..., None]))
    windowed = frames(as_complex(pairs)[..., 0], 12, 1)[:, ::5] * window
    assert_near(found[1], as_pairs(np.fft.fft(windowed)[..., None]))


def test_a_long_transform_is_a_few_short_products():
    s = Sketch(x=noise(1, 65536, 1))
    s.save(MODEL, s.DFT("x"))
    extracted = report("extract", MODEL, "-o", "tasks.json")
    assert [task["name"].split("_")[0] for task in extracted["tasks"]] == ["matmul"] * 3
    assert not extracted["skipped"]


def test_windows_are_exact_at_their_ends_and_in_the_middle():
    s = Sketch()
    windows = [
        getattr(s, f"{name}Window")(whole(5), periodic=0, output_datatype=TensorProto.DOUBLE)
        for name in ("Hann", "Blackman", "Hamming")
    ]
    hann, blackman, hamming = outputs_of(s.save(MODEL, *windows), {})
    assert hann.tolist() == [0, 0.5, 1, 0.5, 0]
    assert blackman[::2].tolist() == [0, 1, 0]
    assert_near(hamming, np.array([4, 25, 46, 25, 4]) / 46)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "said"),
    [
        ("DFT", ["x", whole(2**22 + 1)], {}, "the most is 4194304"),
        ("DFT", ["x", whole(0)], {}, "its length is 0"),
        ("DFT", ["x"], {"axis": -1}, "its axis is the last"),
        ("DFT", ["x"], {"onesided": 1}, "takes real numbers"),
        ("STFT", ["x", whole(1), noise(3), whole(4)], {"onesided": 0}, "its window has the shape [3]"),
        ("HannWindow", [whole(2**40)], {}, "the most is 4194304"),
        ("MelWeightMatrix", [*map(whole, (4, 16, 100)), *np.float32([0, 900])], {}, "half the sample rate"),
    ],
)
def test_what_has_no_meaning_or_is_too_long_is_refused(op, inputs, attributes, said):
    s = Sketch(x=noise(1, 8, 2))
    s.save(MODEL, getattr(s, op)(*[x if isinstance(x, str) else np.asarray(x) for x in inputs], **attributes))
    error = autotune("run", MODEL, status=2).stderr
    assert said in error
    assert f"{op}0" in error
