"""Sampling, pooling of boxes, norms and contractions, where ONNX's own cases do not reach."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from harness import autotune, report
from models import Sketch, noise, outputs_of

MODEL = Path("model.onnx")
INF, NAN = np.inf, np.nan


def interpolated(image, place):
    """Of [channels, ...], with zeros around it."""
    for coordinate in reversed(place):
        image = image @ np.maximum(1 - np.abs(np.arange(image.shape[-1]) - coordinate), 0)
    return image


@pytest.mark.parametrize("shape", [(2, 3, 6), (1, 9, 4, 5), (1, 2, 3, 2, 4, 3)])
def test_a_grid_of_any_rank_is_sampled(shape):
    rank = len(shape) - 2
    x, grid = noise(*shape), noise(shape[0], *[2] * rank, rank) * 1.2
    s = Sketch(x=x, grid=grid)
    (found,) = outputs_of(s.save(MODEL, s.GridSample("x", "grid"), opset=20), s.inputs)
    for batch, *place in np.ndindex(grid.shape[:-1]):
        at = ((grid[batch][tuple(place)][::-1] + 1) * shape[2:] - 1) / 2
        np.testing.assert_allclose(found[batch][(..., *place)], interpolated(x[batch], at), atol=1e-5)


def test_wild_coordinates_stay_in_the_image():
    x = np.float32([[[[2, 3, 5]]]])
    across = np.float32([NAN, INF, -INF, 3e38, 4002])
    s = Sketch(x=x, grid=np.stack([across, np.zeros(5, "f4")], -1)[None, None])
    forms = [("bilinear", "zeros"), ("bicubic", "border"), ("bilinear", "reflection")]
    results = [s.GridSample("x", "grid", mode=mode, padding_mode=padding) for mode, padding in forms]
    zeros, border, reflected = outputs_of(s.save(MODEL, *results, opset=16), s.inputs)
    np.testing.assert_array_equal(zeros.ravel(), [NAN, 0, 0, 0, 0])
    np.testing.assert_array_equal(border.ravel(), [NAN, 5, 2, 5, 5])
    np.testing.assert_array_equal(reflected.ravel(), [NAN, NAN, NAN, 3, 3])


def test_the_nearest_pixel_keeps_all_its_bits():
    s = Sketch(x=np.int64([[[2**60 + 1, -7]]]), grid=np.float32([[[-0.5], [0.5], [2]]]))
    (found,) = outputs_of(s.save(MODEL, s.GridSample("x", "grid", mode="nearest"), opset=20), s.inputs)
    assert found.ravel().tolist() == [2**60 + 1, -7, 0]


def test_a_deformed_convolution_has_groups_of_both_kinds():
    x, weights, offsets, mask = noise(1, 6, 9), noise(4, 3, 2), noise(1, 6, 4) * 3, noise(1, 6, 4)
    s = Sketch(x=x, offsets=offsets, mask=mask)
    window = {"pads": [1, 0], "strides": [2], "dilations": [3]}
    y = s.DeformConv("x", weights, "offsets", "", "mask", group=2, offset_group=3, **window)
    (found,) = outputs_of(s.save(MODEL, y, opset=19), s.inputs)
    expected = np.zeros((1, 4, 4))
    for out, own, tap, place in np.ndindex(4, 3, 2, 4):
        channel = out // 2 * 3 + own
        at = 0, channel // 2 * 2 + tap, place
        pixel = interpolated(x[0, channel], [2 * place - 1 + 3 * tap + offsets[at]])
        expected[0, out, place] += weights[out, own, tap] * mask[at] * pixel
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_image_stays_one_through_an_expanded_node():
    s = Sketch(x=noise(1, 2, 4, 4))
    y = s.DeformConv(s.Conv("x", noise(2, 2, 1, 1)), noise(3, 2, 1, 1), noise(1, 2, 4, 4))
    s.save(MODEL, s.ReduceMean(y, np.int64([2, 3])), opset=19)
    names = [task["name"] for task in report("extract", MODEL, "-o", "tasks.json")["tasks"]]
    assert sorted(name.split("_")[0] for name in names) == ["conv", "conv", "global"]


def aligned_bin(image, box, bins, position):
    """The mean of as many samples as the bin has pixels."""
    axes = []
    for start, end, extent, i in zip(box[1::-1], box[:1:-1], image.shape[1:], position, strict=True):
        size = (end - start) / bins
        places = start - 0.5 + (i + (np.arange(math.ceil(size)) + 0.5) / max(math.ceil(size), 1)) * size
        axes.append([np.clip(at, 0, extent - 1) if -1 <= at <= extent else -9 for at in places])
    samples = [interpolated(image, place) for place in itertools.product(*axes)]
    return np.mean(samples, 0) if samples else 0


def roi_align(boxes, batches):
    s = Sketch(x=noise(2, 3, 40, 9), boxes=np.float32(boxes), batches=np.int64(batches))
    s.save(MODEL, s.RoiAlign("x", "boxes", "batches", output_height=2, output_width=2))
    return s.inputs


def test_each_box_has_as_many_samples_as_its_size_asks():
    boxes = [
        [1, 2, 2.5, 3],
        [0, 0, 9, 40],
        [-9.3, -4.2, 22, 45.7],
        [3, 20.3, 8, 37],
        [4, 4, 4, 9],
        [8, 9, 1, 2],
    ]
    inputs = roi_align(boxes, [0, 1] * 3)
    (found,) = outputs_of(MODEL, inputs)
    for box, row, column in np.ndindex(6, 2, 2):
        expected = aligned_bin(inputs["x"][box % 2], boxes[box], 2, (row, column))
        np.testing.assert_allclose(found[box, :, row, column], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("bottom", "batch", "said"),
    [(51, 0, "a box is too large"), (NAN, 0, "not a number"), (5, -1, "is -1, and must be from 0 to 1")],
)
def test_a_box_that_cannot_be_pooled_fails_the_call(bottom, batch, said):
    given = []
    for name, array in roi_align([[0, 0, 5, bottom]], [batch]).items():
        np.save(name, array)
        given.append(f"--input={name}={name}.npy")
    assert said in autotune("run", MODEL, *given, status=2).stderr


def test_boxes_are_pooled_by_whole_pixels():
    boxes = np.float32([[0, 1, 1, 6, 4], [0, 8, 0, 30, 0]])
    s = Sketch(x=-np.arange(30, dtype="f4").reshape(1, 1, 5, 6), boxes=boxes)
    y = s.MaxRoiPool("x", "boxes", pooled_shape=[1, 2], spatial_scale=0.5)
    assert outputs_of(s.save(MODEL, y), s.inputs)[0].ravel().tolist() == [-7, -8, -4, 0]


def test_norms_neither_overflow_nor_magnify_rounding():
    x = np.float32([[[3e30, -4e30], [3e-30, 4e-30], [0, 0], [INF, 1], [NAN, 1]]])
    s = Sketch(x=x, flat=np.full((3, 1, 7, 1), 0.1, "f4"))
    results = s.GlobalLpPool("x"), s.LpPool("x", kernel_shape=[2], p=200), s.LpNormalization("x")
    found = outputs_of(s.save(MODEL, *results, s.MeanVarianceNormalization("flat")), s.inputs)
    np.testing.assert_allclose(found[0].ravel(), [5e30, 5e-30, 0, INF, NAN], 1e-6)
    np.testing.assert_allclose(found[1].ravel(), [4e30, 4e-30, 0, INF, NAN], 1e-6)
    np.testing.assert_allclose(found[2][0], [[0.6, -0.8], [0.6, 0.8], [0, 0], [NAN, 0], [NAN, NAN]], 1e-6)
    assert not found[3].any()


@pytest.mark.parametrize(("stride", "dilation"), [(2, 1), (4, 1), (2, 3)])
def test_blocks_are_summed_into_an_image(stride, dilation):
    places = (12 + 1 - 2 * dilation - 1) // stride + 1
    blocks = np.arange(1, 1 + 3 * places, dtype="i4").reshape(1, 3, places)
    s = Sketch(x=blocks)
    y = s.Col2Im("x", np.int64([12]), np.int64([3]), strides=[stride], dilations=[dilation], pads=[1, 0])
    expected = np.zeros(13, "i4")
    for tap, place in np.ndindex(3, places):
        expected[place * stride + tap * dilation] += blocks[0, tap, place]
    np.testing.assert_array_equal(outputs_of(s.save(MODEL, y, opset=18), s.inputs)[0].ravel(), expected[1:])


def test_a_long_einsum_is_taken_in_pairs_and_a_short_one_stays_whole():
    equation, square = "...ab,bc,,cd,ddx,de,ef,...fg->g...a", (30, 30)
    shapes = [(2, 1, 9, 30), square, (), square, (30, 30, 4), square, square, (3, 30, 8)]
    s = Sketch(**{f"x{i}": np.asarray(noise(*shape, seed=i)) for i, shape in enumerate(shapes)})
    (found,) = outputs_of(s.save(MODEL, s.Einsum(*s.inputs, equation=equation)), s.inputs)
    expected = np.einsum(equation, *(x.astype("f8") for x in s.inputs.values()), optimize=True)
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())

    s = Sketch(x=noise(*square))
    s.save(MODEL, s.Einsum("x", "x", "x", equation="ab,bc,cd"))
    assert [task["count"] for task in report("extract", MODEL, "-o", "tasks.json")["tasks"]] == [1]


IMAGE = noise(1, 2, 3, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "said"),
    [
        ("Einsum", [], {"equation": "a..b"}, "must be letters"),
        ("Einsum", [], {"equation": "aabc"}, "two axes that differ"),
        ("GridSample", [noise(1, 2, 2, 3)], {}, "does not fit its input"),
        ("DeformConv", [noise(1, 2, 1, 1), IMAGE[:, :1]], {}, "should have the shape [1, 2, 3, 3]"),
        ("RoiAlign", [noise(2, 4), np.int64([0])], {}, "batch index for each box"),
        ("LpPool", [], {"kernel_shape": [1, 1], "p": 0}, "its p is 0"),
    ],
)
def test_a_malformed_node_is_refused_by_name(op, inputs, attributes, said):
    s = Sketch(x=IMAGE)
    s.save(MODEL, getattr(s, op)("x", *inputs, **attributes), opset=20)
    error = autotune("run", MODEL, status=2).stderr
    assert said in error
    assert f"{op}0" in error
