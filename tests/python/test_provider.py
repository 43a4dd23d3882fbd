"""The provider within ONNX Runtime's wheel: bodies, sizes, logs, the workload and falling back."""

import json
import os
import re
from pathlib import Path

import autotune
import numpy as np
import onnxruntime
import pytest
from autotune.onnxruntime import InferenceSession
from onnx import TensorProto, helper
from samples import TOKENS, WEIGHTS, assert_encodes, ids_of, python, save, save_encoder

FLOAT, BOOL, INT64 = TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT64
ROWS = (FLOAT, ["rows", 128])
node = helper.make_node


def rows_of(count):
    return np.random.default_rng(count).standard_normal((count, 128), np.float32)


def body(name, nodes, inputs, outputs):
    ports = (
        [helper.make_tensor_value_info(port, *kind) for port, kind in side.items()]
        for side in (inputs, outputs)
    )
    return helper.make_graph(nodes, name, *ports)


def assert_agrees(session, path, feeds):
    plain = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for feed in feeds:
        for ours, theirs in zip(session.run(None, feed), plain.run(None, feed), strict=True):
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max(initial=0))


def compiles_in(text):
    return text.count("autotune: compiled")


def tuned_counts(text):
    return [(int(tuned), int(tasks)) for tuned, tasks in re.findall(r"(\d+) of (\d+) tasks? tuned", text)]


def save_selection():
    """A product over as many rows as the data picks."""
    nodes = [node("Compress", ["x", "kept"], ["few"], axis=0), node("MatMul", ["few", "w"], ["y"])]
    inputs = {"x": (FLOAT, [64, 128]), "kept": (BOOL, [64])}
    return save("model.onnx", nodes, inputs, {"y": ROWS}, w=WEIGHTS)


def selection(count):
    return {"x": rows_of(64), "kept": np.arange(64) < count}


def test_products_within_nested_bodies_are_taken(capfd):
    branch = node(
        "If",
        ["flag"],
        ["next"],
        then_branch=body("yes", [node("MatMul", ["carried", "w"], ["a"])], {}, {"a": ROWS}),
        else_branch=body("no", [node("Gemm", ["carried", "w"], ["b"], transB=1)], {}, {"b": ROWS}),
    )
    each = body(
        "each",
        [branch, node("Identity", ["going"], ["still"])],
        {"i": (INT64, []), "going": (BOOL, []), "carried": ROWS},
        {"still": (BOOL, []), "next": ROWS},
    )
    inputs = {"x": ROWS, "flag": (BOOL, []), "times": (INT64, [])}
    path = save(
        "model.onnx", [node("Loop", ["times", "", "x"], ["y"], body=each)], inputs, {"y": ROWS}, w=WEIGHTS
    )
    feeds = [
        {"x": rows_of(rows), "flag": np.array(flag), "times": np.array(times)}
        for rows, flag, times in [(3, True, 2), (5, False, 3), (9, True, 1), (2, False, 0)]
    ]
    assert_agrees(InferenceSession(path, explain=True), path, feeds)
    said = capfd.readouterr().err
    assert re.search(r"the body 'yes' of If.*\n  took 1 node.*1 MatMul", said)
    assert re.search(r"the body 'no' of If.*\n  took 1 node.*1 Gemm", said)
    assert re.search(r"left 1 Loop.*bodies", said)


def test_a_size_that_data_decides_costs_no_compile_once_it_has_varied(capfd):
    path = save_selection()
    session = InferenceSession(path, explain=True)
    assert_agrees(session, path, map(selection, [5, 9]))
    said = capfd.readouterr().err
    assert compiles_in(said) == 2 and re.search(r"left 1 Compress.*not covered", said)
    assert_agrees(session, path, map(selection, [1, 64, 33, 2]))
    assert compiles_in(capfd.readouterr().err) == 0
    assert_agrees(session, path, map(selection, [0, 7]))

    capfd.readouterr()
    assert_agrees(InferenceSession(path, explain=True), path, map(selection, [11, 12, 40]))
    said = capfd.readouterr().err
    assert compiles_in(said) == 0 and "from the cache" in said


def test_records_from_the_file_are_found_at_any_size(capfd):
    autotune.tune(save_encoder(), trials=2, log="model.log", dims=TOKENS, progress=False)
    session = InferenceSession("model.onnx", log="model.log", explain=True)
    for length in (20, 31):
        assert_encodes(session.run(None, {"ids": ids_of(length)}), ids_of(length))
    assert tuned_counts(capfd.readouterr().err) == [(1, 1), (1, 1)]


def test_the_workload_has_the_sizes_that_were_met_and_its_records_are_used(capfd):
    path = save_selection()
    assert_agrees(InferenceSession(path, workload="met.json"), path, map(selection, [5, 40, 9]))
    (task,) = json.loads(Path("met.json").read_text())["tasks"]
    rows = task["dims"][task["m"]]
    assert (rows["from"], rows["to"]) == (5, 40)

    autotune.tune("met.json", trials=2, log="met.log", progress=False)
    assert_agrees(InferenceSession(path, log="met.log", explain=True), path, map(selection, [8, 30]))
    assert tuned_counts(capfd.readouterr().err) == [(1, 1), (1, 1)]


def test_the_workload_replaces_no_file_of_the_users():
    Path("notes.json").write_text("{}")
    with pytest.raises(autotune.InputError, match=r"notes\.json"):
        InferenceSession(save_encoder(), workload="notes.json")
    assert Path("notes.json").read_text() == "{}"


def test_a_node_that_cannot_be_compiled_goes_back_with_a_warning(capfd):
    # Which axes this Squeeze drops depends on the rows.
    nodes = [node("Squeeze", ["x"], ["a"]), node("MatMul", ["a", "w"], ["y"])]
    path = save("model.onnx", nodes, {"x": ROWS}, {"y": (FLOAT, None)}, w=WEIGHTS)
    assert_agrees(InferenceSession(path), path, ({"x": rows_of(rows)} for rows in (4, 6, 1, 9)))
    assert capfd.readouterr().err.count("ONNX Runtime runs") == 1


def test_a_bad_call_is_an_error_and_spoils_nothing():
    session = InferenceSession(save_encoder())
    with pytest.raises(Exception, match="out of range"):
        session.run(None, {"ids": np.array([[1, 100]])})
    assert_encodes(session.run(None, {"ids": ids_of(2)}), ids_of(2))


def test_a_sessions_own_weights_replace_the_files():
    port = (FLOAT, [2, 128])
    path = save("model.onnx", [node("MatMul", ["x", "w"], ["y"])], {"x": port}, {"y": port}, w=WEIGHTS)
    InferenceSession(path).run(None, {"x": rows_of(2)})  # the cache must not mix them up either
    own = np.eye(128, dtype=np.float32)
    value, options = onnxruntime.OrtValue.ortvalue_from_numpy(own), onnxruntime.SessionOptions()
    options.add_initializer("w", value)
    np.testing.assert_array_equal(InferenceSession(path, options).run(None, {"x": rows_of(2)})[0], rows_of(2))


def test_float16_does_not_overflow_between_nodes():
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Mul", ["a", "a"], ["squares"]),
        node("ReduceMean", ["squares"], ["mean"]),
        node("Sqrt", ["mean"], ["norm"]),
        node("Div", ["a", "norm"], ["b"]),
        node("Transpose", ["b"], ["y"]),
    ]
    half = (TensorProto.FLOAT16, [None, None])
    path = save("model.onnx", nodes, {"x": half}, {"y": half, "b": half}, w=WEIGHTS.astype(np.float16))
    x = (100 * rows_of(3)).astype(np.float16)
    a = x.astype(np.float32) @ WEIGHTS
    y, b = InferenceSession(path).run(None, {"x": x})
    assert y.dtype == np.float16 and np.array_equal(y.T, b)
    np.testing.assert_allclose(b, a / np.sqrt(np.mean(a * a)), atol=5e-3)


def test_a_float16_maximum_equals_its_element():
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("ReduceMax", ["a", "last"], ["tops"], keepdims=0),
        node("Unsqueeze", ["tops", "last"], ["column"]),
        node("Equal", ["a", "column"], ["y"]),
    ]
    inputs, outputs = {"x": (TensorProto.FLOAT16, [8, 128])}, {"y": (BOOL, [8, 128])}
    path = save("model.onnx", nodes, inputs, outputs, w=WEIGHTS.astype(np.float16), last=np.array([1]))
    assert InferenceSession(path).run(None, {"x": rows_of(8).astype(np.float16)})[0].any(axis=1).all()


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("places", ["asymmetric", "half_pixel"])
def test_resize_picks_the_rows_that_onnx_runtime_picks(rounding, places):
    resize = node(
        "Resize", ["x", "", "", "sizes"], ["y"], nearest_mode=rounding, coordinate_transformation_mode=places
    )
    port = (FLOAT, [1, 1, 1, None])
    path = save("model.onnx", [resize], {"x": port, "sizes": (INT64, [4])}, {"y": port})
    feeds = (
        {"x": np.arange(old, dtype=np.float32).reshape(1, 1, 1, -1), "sizes": np.array([1, 1, 1, new])}
        for old in range(2, 45)
        for new in range(2, 45)
    )
    assert_agrees(InferenceSession(path, take="all"), path, feeds)


def test_a_mean_of_nothing_is_zero():
    nodes = [node("ReduceMean", ["x", "axes"], ["mean"]), node("MatMul", ["mean", "w"], ["y"])]
    path = save("model.onnx", nodes, {"x": ROWS}, {"y": (FLOAT, [1, 128])}, w=WEIGHTS, axes=np.array([0]))
    assert_agrees(InferenceSession(path), path, ({"x": rows_of(rows)} for rows in (0, 3, 0, 7)))


def test_products_of_four_bits_are_taken(capfd):
    product = node(
        "MatMulNBits",
        ["x", "w", "scales"],
        ["y"],
        domain="com.microsoft",
        K=128,
        N=128,
        bits=4,
        block_size=32,
    )
    bits = np.random.default_rng(0).integers(0, 256, (128, 4, 16), np.uint8)
    path = save("model.onnx", [product], {"x": ROWS}, {"y": ROWS}, w=bits, scales=WEIGHTS[:4].ravel())
    assert_agrees(InferenceSession(path, explain=True), path, [{"x": rows_of(2)}])
    assert compiles_in(capfd.readouterr().err) == 1


def test_a_body_within_a_function_that_is_inlined_later():
    sides = {
        side: body(side, [node("MatMul", ["item", "w"], [side])], {}, {side: ROWS})
        for side in ("then_branch", "else_branch")
    }
    each = body("each", [node("If", ["flag"], ["made"], **sides)], {"item": ROWS}, {"made": ROWS})
    nodes = [
        node("SequenceConstruct", ["x", "x"], ["items"]),
        node("SequenceMap", ["items"], ["all"], body=each),
        node("ConcatFromSequence", ["all"], ["y"], axis=0),
    ]
    path = save("model.onnx", nodes, {"x": ROWS, "flag": (BOOL, [])}, {"y": (FLOAT, None)}, w=WEIGHTS)
    assert_agrees(InferenceSession(path), path, [{"x": rows_of(2), "flag": np.array(True)}])


def test_a_child_that_is_forked_during_a_compile_can_run():
    save_encoder()
    script = """import os, signal, threading, time, numpy, autotune.onnxruntime as ours, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
feed = {"ids": numpy.ones((1, 50), numpy.int64)}
for delay in range(5):
    session = ours.InferenceSession("model.onnx", options, cache=False)
    thread = threading.Thread(target=session.run, args=(None, feed))
    thread.start()
    time.sleep(0.002 * (1 + delay))
    if os.fork() == 0:
        signal.alarm(20)
        session.run(None, feed)
        os._exit(0)
    print(os.wait()[1])
    thread.join()"""
    assert python(script).split() == ["0"] * 5


def test_a_log_for_fewer_threads_earns_a_warning_that_says_so(capfd):
    autotune.tune(save_encoder(), trials=2, log="model.log", dims=TOKENS, threads=1, progress=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    InferenceSession("model.onnx", options, log="model.log").run(None, {"ids": ids_of(9)})
    assert ("with the session's threads" in capfd.readouterr().err) == (len(os.sched_getaffinity(0)) > 1)


def test_a_part_of_fixed_shapes_outlives_its_cache_entry(capfd):
    port = (FLOAT, [2, 128])
    path = save("model.onnx", [node("MatMul", ["x", "w"], ["y"])], {"x": port}, {"y": port}, w=WEIGHTS)
    InferenceSession(path, cache="cache", explain=True)
    (entry,) = Path("cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-4] + b"torn")
    InferenceSession(path, cache="cache", explain=True)
    assert compiles_in(capfd.readouterr().err) == 2
    session = InferenceSession(path, cache="cache", explain=True)
    entry.unlink()
    assert_agrees(session, path, [{"x": rows_of(2)}])
    assert "from the cache" in capfd.readouterr().err


def test_a_scalar_may_be_fed_as_a_vector():
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Mul", ["a", "s"], ["y"])]
    port = (FLOAT, [2, 128])
    path = save("model.onnx", nodes, {"x": port, "s": (FLOAT, [])}, {"y": port}, w=WEIGHTS)
    feeds = [{"x": rows_of(2), "s": np.full(shape, 3, np.float32)} for shape in ([], [1])]
    assert_agrees(InferenceSession(path), path, feeds)
