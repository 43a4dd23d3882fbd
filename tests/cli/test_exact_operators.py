"""Run or folded, an operator gives what ONNX defines, in every type; or it is refused by name."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import autotune
from models import Sketch, noise, outputs_of
from onnx import TensorProto, numpy_helper

INF, NAN = np.inf, np.nan
BIG = 2**53 + 1
i8, u8, i32, i64, u64, f16, f32, f64 = (
    partial(np.array, dtype=dtype) for dtype in ("i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8")
)


def whole(dtype, most, *shape):
    return np.random.default_rng(shape).integers(-most, most, shape).astype(dtype)


def empty(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


A, B, C = whole("i8", 2**28, 2, 3, 5), whole("i8", 2**28, 5, 4), whole("i8", 2**60, 4)
ROW, KERNEL = noise(1, 1, 6).astype("f8") + 1e9, f64([[[1, -2, 1]]])
BLOCKS = np.arange(32, dtype="i4").reshape(1, 2, 4, 4)
CHANNEL = [f32([1e6 + 1, 1e6 - 2]).reshape(2, 1), f32([2]), f32([0.25]), f32([1e6]), f32([9])]

# The operator, its inputs, its attributes and its exact result.
CASES = {
    "wide product": ("Mul", [i64([4097, 2**31 + 1])] * 2, {}, i64([4097**2, (2**31 + 1) ** 2])),
    "wide comparison": ("Equal", [i64([BIG, BIG]), i64([BIG - 1, BIG])], {}, np.array([False, True])),
    "wide table": ("Gather", [i64([7, BIG]), i64([-1, 0])], {}, i64([BIG, 7])),
    "unsigned order": ("Max", [u64([2**63, 1]), u64([5, 2])], {}, u64([2**63, 2])),
    "narrow sum wraps": ("Add", [u8([200, 3]), u8([100, 4])], {}, u8([44, 7])),
    "narrow cast wraps": ("Cast", [i32([300, -129])], {"to": TensorProto.INT8}, i8([44, 127])),
    "quotient": ("Div", [i64([-11, 3 * BIG, 47]), i64([3, 3, 47])], {}, i64([-3, BIG, 1])),
    "remainder": ("Mod", [i32([-7, 7, 6]), i32([3, -3, -3])], {}, i32([2, -2, 0])),
    "integer power": ("Pow", [i64([3, -7, 2, 5]), i64([39, 3, 62, 0])], {}, i64([3**39, -343, 2**62, 1])),
    "integer to a float": ("Pow", [i64([3, 49, 10]), f32([39, 0.5, 0.5])], {}, i64([3**39, 7, 3])),
    "float to an odd integer": ("Pow", [f32([-1, -1]), i64([2**24 + 1, 2**24])], {}, f32([-1, 1])),
    "sentinel": ("Where", [np.array([True, False]), i32([1, 2]), i32(2**31 - 1)], {}, i32([1, 2**31 - 1])),
    "integer clip": ("Clip", [i64([BIG + 2, 0]), i64(1), i64(BIG)], {}, i64([BIG, 1])),
    "integer pad": ("Pad", [i64([1, 2]), i64([1, 0]), i64(BIG)], {}, i64([BIG, 1, 2])),
    "integer range": ("Range", [i64(BIG), i64(BIG + 3), i64(2)], {}, i64([BIG, BIG + 2])),
    "integer matmul": ("MatMul", [A, B], {}, A @ B),
    "integer gemm": ("Gemm", [A[0], B.T, C], {"transB": 1, "alpha": 2.0}, 2 * A[0] @ B + C),
    "integer einsum": ("Einsum", [A, B], {"equation": "...ik,kj->j..."}, np.einsum("...ik,kj->j...", A, B)),
    "integer sum": ("ReduceSum", [A * 2**20], {"keepdims": 0}, (A * 2**20).sum()),
    "integer product": ("ReduceProd", [i32([4097, 4099, -3])], {}, i32([4097 * 4099 * -3])),
    "integer mean": ("ReduceMean", [i32([2**31 - 1, 2**31 - 3, 2**31 - 2])], {}, i32([2**31 - 2])),
    "integer argmax": ("ArgMax", [i64([BIG - 1, BIG, BIG - 1])], {}, i64([1])),
    "integer pool": ("MaxPool", [i8([[[-9, -8]]])], {"kernel_shape": [2], "pads": [1, 0]}, i8([[[-9, -8]]])),
    "four dimensions": (
        "MaxPool",
        [BLOCKS.reshape(1, 2, 2, 2, 2, 2).astype("f4")],
        {"kernel_shape": [2, 2, 1, 2]},
        f32([13, 15, 29, 31]).reshape(1, 2, 1, 1, 2, 1),
    ),
    "integer resize": ("Resize", [u8([0, 7]), "", f32([2])], {"mode": "linear"}, u8([0, 2, 5, 7])),
    "float64 sum": ("Add", [f64([1e200, 1]), f64([1e200, 2**-50])], {}, f64([2e200, 1 + 2**-50])),
    "float64 conv": ("Conv", [ROW, KERNEL], {}, ROW[..., :-2] - 2 * ROW[..., 1:-1] + ROW[..., 2:]),
    "float64 pool": ("AveragePool", [ROW], {"kernel_shape": [2]}, (ROW[..., 1:] + ROW[..., :-1]) / 2),
    "times zero": ("Mul", [f32([INF, NAN, -1]), f32(0)], {}, f32([NAN, NAN, -0.0])),
    "either nan": ("Max", [f32([1, NAN]), f32([NAN, 1])], {}, f32([NAN, NAN])),
    "nan is the extreme": ("ArgMin", [f32([1, NAN, -INF])], {}, i64([1])),
    "signed ceiling": ("Ceil", [f32([-0.5, -0.0, 0.0])], {}, f32([-0.0, -0.0, 0.0])),
    "ties to even": ("Round", [f32([-0.5, 0.49999997, 1.5, 2.5, INF])], {}, f32([-0.0, 0, 2, 2, INF])),
    "large mean": ("BatchNormalization", CHANNEL, {"epsilon": 7.0}, f32([[0.75], [-0.75]])),
    "empty matmul": ("MatMul", [empty(2, 0), empty(0, 3)], {}, empty(2, 3)),
    "empty gemm": ("Gemm", [empty(1, 0), empty(0, 2), f32([1, 2])], {}, f32([[1, 2]])),
    "empty conv": ("Conv", [empty(1, 0, 2), empty(1, 0, 1), f32([3])], {}, f32([[[3, 3]]])),
    "empty einsum": ("Einsum", [empty(2, 0)], {"equation": "ij->i"}, empty(2)),
    "empty product": ("ReduceProd", [empty(0)], {}, f32([1])),
    "empty max": ("ReduceMax", [empty(0)], {}, f32([-INF])),
    "empty integer min": ("ReduceMin", [empty(0, dtype="i4")], {}, i32([2**31 - 1])),
    "empty result": ("Softmax", [empty(3, 0)], {}, empty(3, 0)),
    "old shrinking": ("Resize", [f32([1, 2, 3, 4]), f32([0.6])], {"opset": 10}, f32([1, 3])),
    "old enlarging": ("Resize", [f32([1, 2]), f32([1.5])], {"opset": 10}, f32([1, 1, 2])),
    "aligned corners": (
        "Resize",
        [f32([1, 2, 3, 4]), "", f32([0.6])],
        {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
        f32([1, 4]),
    ),
    "column-row-depth": (
        "SpaceToDepth",
        [BLOCKS],
        {"blocksize": 2, "mode": "CRD", "opset": 28},
        BLOCKS.reshape(1, 2, 2, 2, 2, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 8, 2, 2),
    ),
}


def one_node(op, inputs, attributes, folded=False):
    """Saves model.onnx, and returns the arrays to give it."""
    attributes = dict(attributes)
    opset = attributes.pop("opset", 17)
    given = {} if folded else {f"x{i}": x for i, x in enumerate(inputs) if not isinstance(x, str)}
    s = Sketch(**given)
    operands = [f"x{i}" if f"x{i}" in given else x for i, x in enumerate(inputs)]
    s.save(Path("model.onnx"), getattr(s, op)(*operands, **attributes), opset=opset)
    return given


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(found, expected)
    assert np.array_equal(np.signbit(found[found == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("folded", [False, True], ids=["run", "folded"])
@pytest.mark.parametrize("name", CASES)
def test_an_operator_is_exact(name, folded):
    op, inputs, attributes, expected = CASES[name]
    (found,) = outputs_of(Path("model.onnx"), one_node(op, inputs, attributes, folded))
    assert_same(found, np.asarray(expected))


@pytest.mark.parametrize(
    "name", ["quotient", "integer power", "narrow sum wraps", "integer argmax", "float64 conv", "either nan"]
)
def test_an_operator_is_exact_on_opencl(name):
    op, inputs, attributes, expected = CASES[name]
    (found,) = outputs_of(Path("model.onnx"), one_node(op, inputs, attributes), "--target=opencl")
    assert_same(found, expected)


def test_each_result_of_a_chain_has_its_own_type():
    half, byte = f16([2048, 60000]), u8([200, 3])
    s = Sketch(half=half, byte=byte)
    there_and_back = s.Sub(s.Add("half", f16([1, 60000])), "half")
    widened = s.Cast(s.Add("byte", "byte"), to=TensorProto.FLOAT)
    found = outputs_of(s.save(Path("model.onnx"), there_and_back, widened), s.inputs)
    assert_same(found[0], f16([0, INF]))
    assert_same(found[1], f32([144, 6]))


def test_an_input_with_a_default_can_be_given():
    x = f32([1, 2])
    model = onnx.load(str(Sketch(x=x, by=f32([0])).save(Path("model.onnx"), "y")))
    model.graph.node.append(onnx.helper.make_node("Div", ["x", "by"], ["y"]))
    model.graph.initializer.append(numpy_helper.from_array(f32([2]), "by"))
    onnx.save(model, "model.onnx")
    assert_same(outputs_of(Path("model.onnx"), {"x": x})[0], x / 2)
    assert_same(outputs_of(Path("model.onnx"), {"x": x, "by": f32([4])})[0], x / 4)
    assert_same(outputs_of(Path("model.onnx"), {"x": x}, "--value", "by=8")[0], x / 8)


IMAGE = noise(1, 4, 4, 4)
OVERHANG = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}


@pytest.mark.parametrize("command", ["run", "extract"])
@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "said"),
    [
        ("Relu", [IMAGE], {"opset": 30}, "it is of opset 30, and the newest that is known is 29"),
        ("Relu", [IMAGE], {"alpha": 0.5}, "(Relu): its attribute 'alpha' is unknown"),
        ("Identity", [IMAGE], {"value": IMAGE[0, 0, 0].tolist()}, "its attribute 'value' is unknown"),
        ("Add", [IMAGE, IMAGE], {"broadcast": 1, "axis": 0}, "its attribute 'axis' is unknown"),
        ("DepthToSpace", [IMAGE], {"blocksize": 2, "mode": "RDC"}, "its mode 'RDC' is unknown"),
        ("Gelu", [IMAGE], {"approximate": "sigmoid", "opset": 20}, "its approximate 'sigmoid' is unknown"),
        (
            "ConvTranspose",
            [IMAGE, noise(4, 1, 1, 1)],
            {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
            "SAME_UPPER",
        ),
        ("AveragePool", [IMAGE], OVERHANG, "count_include_pad"),
    ],
)
def test_what_is_unknown_or_has_two_meanings_is_refused_by_name(command, op, inputs, attributes, said):
    one_node(op, inputs, attributes)
    assert said in autotune(command, "model.onnx", status=2).stderr


@pytest.mark.parametrize(
    ("op", "inputs", "said"),
    [
        ("Add", [f32([1]), i32([1])], "its inputs are of two types, float32 and int32"),
        ("Exp", [i32([1])], "it is not defined for int32"),
        ("Gather", [f32([1]), f32([0])], "its indices are of float32"),
    ],
)
def test_an_operator_is_refused_for_types_that_it_does_not_take(op, inputs, said):
    one_node(op, inputs, {})
    assert said in autotune("run", "model.onnx", status=2).stderr


FAULTS = [
    ("Gather", noise(5), [[-5, 4], [0, 5], [-6, 0]], "an index is out of range: it must be from -5 to 4"),
    ("GatherElements", noise(3), [[2, -3], [2**32, 0]], "an index is out of range: it must be from -3 to 2"),
    ("GatherND", noise(4, 2), [[3, 1], [1, 3]], "an index is out of range: it must be from -2 to 1"),
    ("Div", i64([6, 8]), [[1, 2], [1, 0]], "it divides an integer by zero"),
    ("Mod", i64([6, 8]), [[1, 2], [0, 1]], "it divides an integer by zero"),
]


@pytest.mark.parametrize(("op", "data", "operands", "said"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_bad_index_or_divisor_is_an_error_in_the_call_that_has_it(op, data, operands, said):
    s = Sketch(negated=i64([0, 0]))
    s.save(Path("model.onnx"), getattr(s, op)(data, s.Neg("negated")))
    for position, operand in enumerate(operands):
        np.save("negated.npy", -i64(operand))
        done = autotune(
            "run", "model.onnx", "--input=negated=negated.npy", "--repeat=1", status=2 * (position > 0)
        )
        assert (f"node '{op}1' ({op}): {said}" in done.stderr) == (position > 0)


@pytest.mark.parametrize("is_data_constant", [False, True])
@pytest.mark.parametrize(("op", "data", "operands", "said"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_bad_constant_index_or_divisor_is_refused_at_once(op, data, operands, said, is_data_constant):
    s = Sketch(x=data)
    s.save(Path("model.onnx"), getattr(s, op)(data if is_data_constant else "x", i64(operands[1])))
    assert said in autotune("build", "model.onnx", "-o", "library", status=2).stderr
