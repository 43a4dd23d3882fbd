"""Operators with open extents give what they give when compiled for just one call's sizes."""

import numpy as np
import onnx
import pytest
from harness import autotune
from models import Sketch, noise, outputs_of
from node_cases import difference

# b, h and w are the open sizes.
SHAPES = {
    "image": ("b", 4, "h", "w"),
    "rows": ("b", "h", "w"),
    "times": ("h", "b", 3),
    "grid": ("b", "w", 3, 2),
    "boxes": ("w", 4),
}


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def extent(s, axis):
    return s.Gather(s.Shape("rows"), np.array(axis))


def places(s, x, axis):
    """Indices along that axis of `rows`, some of them negative."""
    count = extent(s, axis)
    return s.Sub(s.Mod(s.Cast(s.Mul(x, floats(99)), to=onnx.TensorProto.INT64), count), s.Div(count, ints(2)))


def windows(s):
    same = [{"auto_pad": f"SAME_{side}", "strides": [2, 3]} for side in ("UPPER", "LOWER")]
    overhanging = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    return [
        s.Add(s.Conv("image", noise(5, 4, 3, 5), **same[0]), s.Conv("image", noise(5, 4, 1, 1), **same[1])),
        s.Conv("image", noise(4, 1, 3, 4), noise(4), group=4, **same[1]),
        s.ConvTranspose("image", noise(4, 3, 3, 4), strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 0]),
        s.MaxPool("image", **overhanging),
        s.AveragePool("image", count_include_pad=1, **overhanging),
        s.AveragePool("image", kernel_shape=[3, 3], **same[0]),
        s.LpPool("image", kernel_shape=[2, 3], **same[1]),
    ]


def resizes(s):
    def by_scales(*scales, **attributes):
        return s.Resize("image", "", floats(1, 1, *scales), **attributes)

    def to_sizes(sizes, **attributes):
        return s.Resize("image", "", "", sizes, axes=[2, 3], **attributes)

    swapped = s.Gather(s.Shape("rows"), ints(2, 1))
    cropping = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    return [
        by_scales(2, 3, coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
        by_scales(0.7, 1.5),
        by_scales(2, 2, mode="linear", coordinate_transformation_mode="align_corners"),
        by_scales(1.7, 0.6, mode="linear", coordinate_transformation_mode="half_pixel_symmetric"),
        to_sizes(swapped),
        to_sizes(swapped, mode="cubic", exclude_outside=1),
        to_sizes(ints(3, 5), mode="linear", antialias=1, coordinate_transformation_mode="pytorch_half_pixel"),
        s.Resize("image", floats(0.2, -0.3, 1.3, 0.9), "", swapped, axes=[2, 3], mode="linear", **cropping),
    ]


def sums(s):
    """These are all defined for empty axes."""
    return [
        s.MatMul("rows", s.Transpose("rows", perm=[0, 2, 1])),
        s.Einsum("rows", "image", equation="bhw,bchw->bc"),
        s.ReduceMean("image", ints(2, 3)),
        s.ReduceMax("rows", ints(1)),
        s.ReduceLogSumExp("rows", ints(0, 2), keepdims=0),
        s.Softmax("rows", axis=1),
        s.LayerNormalization("rows", floats(2)),
        s.InstanceNormalization("image", noise(4), noise(4, seed=1)),
        s.LpNormalization("rows"),
        s.CumSum("rows", np.array(2), reverse=1, exclusive=1),
        s.Hardmax("rows"),
        s.Trilu("rows", np.array(1)),
        s.Range(np.float32(0.5)[...], s.Cast(extent(s, 2), to=onnx.TensorProto.FLOAT), np.float32(0.75)[...]),
    ]


def indexing(s):
    columns = places(s, "rows", 2)
    half = s.Div(s.Add(extent(s, 2), ints(1)), ints(2))
    return [
        s.Gather("image", places(s, "boxes", 1), axis=2),
        s.Gather("rows", np.array(-1), axis=1),
        s.GatherElements("rows", columns, axis=2),
        s.GatherND("rows", s.Unsqueeze(places(s, "rows", 1), ints(3)), batch_dims=1),
        s.ScatterElements("rows", columns, "rows", axis=2, reduction="add"),
        s.ScatterND("times", ints(-1)[None], s.Neg(s.Gather("times", ints(0)))),
        s.OneHot(places(s, "boxes", 1), extent(s, 1), floats(0, 1)),
        s.ArgMax("rows", axis=2),
        s.TopK("rows", half),
    ]


def sampling(s):
    grid = s.Mul("grid", floats(1.5))
    batches = s.Abs(places(s, s.Gather("boxes", np.array(0), axis=1), 0))
    corners = s.Add("boxes", floats(1, 1, 3, 3))
    signal = s.Pad(s.Flatten("rows"), ints(0, 4, 0, 4))
    return [
        s.GridSample("image", grid, padding_mode="reflection", align_corners=1),
        s.GridSample("image", grid, mode="nearest"),
        s.RoiAlign("image", corners, batches, output_height=2, output_width=3),
        s.STFT(s.Unsqueeze(signal, ints(2)), np.array(3), noise(8)),
    ]


def recurrences(s):
    def layer(op, gates, **attributes):
        return getattr(s, op)("times", noise(2, 5 * gates, 3), noise(2, 5 * gates, 5), **attributes)

    both = {"direction": "bidirectional", "hidden_size": 5}
    return [layer("LSTM", 4, **both), layer("GRU", 3, **both)]


def respelled(s):
    """Each meets extents that are equal only at even sizes, as in a U-Net."""
    halved = s.MaxPool("image", kernel_shape=[2, 2], strides=[2, 2])
    even = s.ReduceSum(s.Resize(halved, "", floats(1, 1, 2, 2)), ints(1), keepdims=0)
    turned = s.Transpose(even, perm=[1, 2, 0])
    return [
        s.MatMul("rows", s.Transpose(even, perm=[0, 2, 1])),
        s.MatMul(s.Transpose("rows", perm=[1, 0, 2]), turned),
        s.Gemm(s.Gather(even, np.array(0)), "boxes", s.Flatten(s.ReduceSum("times", ints(1, 2)))),
        s.Einsum("rows", even, equation="bhw,chw->bc"),
        s.LayerNormalization("rows", s.Gather(even, np.array(0)), axis=1),
        s.ScatterElements("rows", places(s, "rows", 2), even, axis=2, reduction="add"),
    ]


def inputs_at(**sizes):
    return {name: noise(*(sizes.get(axis, axis) for axis in shape)) for name, shape in SHAPES.items()}


def save(path, family):
    """The last states of recurrent layers are outputs too, and so are the places that a TopK finds."""
    s = Sketch(**inputs_at(b=1, h=1, w=1))
    model = onnx.load(s.save(path, *family(s), opset=18))
    for value in model.graph.input:
        for dim, axis in zip(value.type.tensor_type.shape.dim, SHAPES[value.name], strict=True):
            if isinstance(axis, str):
                dim.dim_param = axis
    for node in model.graph.node:
        for position in range({"LSTM": 2, "GRU": 1, "TopK": 1}.get(node.op_type, 0)):
            node.output.append(model.graph.output.add(name=f"{node.output[0]}_{position}").name)
    onnx.save(model, path)
    return path


def differences(model, ranges, inputs):
    ranged = outputs_of(model, inputs, *(f"--dim={each}" for each in ranges))
    names = [value.name for value in onnx.load(model).graph.output]
    found = zip(names, ranged, outputs_of(model, inputs), strict=True)
    return {name: text for name, ours, fixed in found if (text := difference(ours, fixed, False, 1e-4, 1e-5))}


@pytest.mark.parametrize("family", [windows, resizes, sums, indexing, sampling, recurrences])
def test_a_range_gives_what_fixed_shapes_do(tmp_path, family):
    model = save(tmp_path / "model.onnx", family)
    assert differences(model, ["b=1..3", "h=1..9", "w=1..40"], inputs_at(b=2, h=6, w=17)) == {}


@pytest.mark.parametrize(("family", "h"), [(windows, 1), (sums, 0), (recurrences, 0)])
def test_an_open_extent_may_be_one_or_empty(tmp_path, family, h):
    model = save(tmp_path / "model.onnx", family)
    assert differences(model, ["h=0..4"], inputs_at(b=2, h=h, w=3)) == {}


def test_two_extents_that_must_be_equal_may_be_different_formulas(tmp_path):
    model = save(tmp_path / "model.onnx", respelled)
    assert differences(model, ["b=1..3", "h=2..9", "w=2..40"], inputs_at(b=2, h=6, w=18)) == {}


def test_a_long_open_line_is_sorted_at_any_length(tmp_path):
    model = save(
        tmp_path / "model.onnx", lambda s: [s.TopK("rows", ints(5)), s.TopK("rows", s.Shape("rows", start=2))]
    )
    for w in (9, 1100):
        assert differences(model, ["w=5..1500"], inputs_at(b=1, h=2, w=w)) == {}


@pytest.mark.parametrize(
    ("family", "h", "problem"),
    [
        (lambda s: [s.MaxPool("image", kernel_shape=[3, 1])], 2, "does not fit the input"),
        (lambda s: [s.Gather("rows", np.array(0), axis=1)], 0, "picks among no rows"),
        (lambda s: [s.Gather("rows", np.array(4), axis=1)], 4, "out of range"),
        (lambda s: [s.TopK("rows", ints(3), axis=1)], 2, "takes 3 of h elements"),
        (lambda s: [s.DFT(s.Unsqueeze("rows", ints(3)), axis=1)], 4, "DFT"),
    ],
)
def test_a_size_that_an_operator_cannot_take_is_an_error(tmp_path, family, h, problem):
    model = save(tmp_path / "model.onnx", family)
    given = []
    for name, array in inputs_at(b=1, h=h, w=2).items():
        np.save(tmp_path / name, array)
        given.append(f"--input={name}={tmp_path / name}.npy")
    assert problem in autotune("run", model, "--dim=h=0..9", *given, status=2).stderr
