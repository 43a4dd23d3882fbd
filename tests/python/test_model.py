"""`autotune.Model`."""

import itertools
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import autotune
import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from samples import TOKENS, assert_encodes, ids_of, python, save, save_encoder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = save_encoder(tmp_path_factory.mktemp("model") / "model.onnx")
    with autotune.Model(path, dims=TOKENS, threads=2, cache=False) as model:
        yield model


def one_node(op, given, made, shape, **attributes):
    node = helper.make_node(op, ["x"], ["y"], **attributes)
    return autotune.Model(save("node.onnx", [node], {"x": (given, shape)}, {"y": (made, shape)}), threads=1)


def test_ports_and_report(model):
    (ids,), (y,) = model.inputs, model.outputs
    assert (ids.name, ids.dtype, ids.shape, ids.ranges) == ("ids", np.int64, (1, "tokens"), ((1, 1), (1, 64)))
    assert (y.name, y.dtype, y.shape) == ("y", np.float32, (1, "tokens", 128))
    assert (model.report["tasks"], model.report["tuned"], model.report["threads"]) == (1, 0, 2)


def test_each_call_has_its_own_sizes_and_outputs(model):
    lengths = [5, 5, 64, 1, 5]
    results = [model.run({"ids": ids_of(length) + i}) for i, length in enumerate(lengths)]
    for i, length in enumerate(lengths):
        assert_encodes(results[i], ids_of(length) + i)


@pytest.mark.parametrize(
    "make",
    [
        lambda ids: ids.tolist(),
        lambda ids: np.repeat(ids, 2, axis=1)[:, ::2],
        lambda ids: np.frombuffer(ids.tobytes(), np.int64).reshape(1, -1),
        lambda ids: np.frombuffer(b"." + ids.tobytes(), np.int64, offset=1).reshape(1, -1),
        lambda ids: ids.astype(">i8"),
    ],
    ids=["list", "strided", "read-only", "unaligned", "big-endian"],
)
def test_any_layout_is_taken(model, make):
    assert_encodes(model.run({"ids": make(ids_of(7))}), ids_of(7))


def test_a_dense_input_is_not_copied():
    negate, x = one_node("Neg", TensorProto.FLOAT, TensorProto.FLOAT, [1 << 18]), np.ones(1 << 18, np.float32)
    x.flags.writeable = False
    tracemalloc.start()
    (y,) = negate.run({"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (y == -1).all() and peak < 1.5 * y.nbytes


@pytest.mark.parametrize(
    ("feeds", "complaint"),
    [
        ({"ids": ids_of(3).astype(np.int32)}, "'ids' is int32, and must be int64"),
        ({"ids": [[1.5]]}, "'ids' must be int64"),
        ({"ids": [[2**63]]}, "'ids' must be int64"),
        ({"ids": [[1], [1, 2]]}, "'ids' must be int64"),
        ({"ids": None}, "'ids' is NoneType"),
        ({"id": ids_of(3)}, "no input 'id'; input 'ids' is missing"),
        ({}, "'ids' is missing"),
        ({"ids": ids_of(65)}, "65"),
        ({"ids": ids_of(3)[0]}, "'ids'"),
        ({"ids": np.zeros([1] * 17, np.int64)}, "17 axes"),
        ({"ids": [[100]]}, "range"),
    ],
)
def test_a_bad_input_is_refused_and_the_next_call_works(model, feeds, complaint):
    for _ in range(2):
        with pytest.raises(autotune.InputError, match=complaint):
            model.run(feeds)
    assert_encodes(model.run({"ids": ids_of(3)}), ids_of(3))


def test_a_scalar():
    (y,) = one_node("Neg", TensorProto.FLOAT, TensorProto.FLOAT, []).run({"x": 2})
    np.testing.assert_array_equal(y, np.array(-2, np.float32), strict=True)


@pytest.mark.parametrize("name", ["bfloat16", "int4"])
def test_types_that_numpy_lacks(name):
    narrow, values = getattr(TensorProto, name.upper()), np.array([-8, 7, 0, -1, 3], np.float32)
    (made,) = one_node("Cast", TensorProto.FLOAT, narrow, [5], to=narrow).run({"x": values})
    assert made.dtype == getattr(ml_dtypes, name) and made.tolist() == values.tolist()
    (back,) = one_node("Cast", narrow, TensorProto.FLOAT, [5], to=TensorProto.FLOAT).run({"x": made})
    assert back.tolist() == values.tolist()


def test_what_cannot_be_opened_says_why():
    with pytest.raises(autotune.InputError, match=r"(?s)'tokens' open.*--dim is dims="):
        autotune.Model(save_encoder())
    with pytest.raises(autotune.InputError, match=r"absent\.log"):
        autotune.Model("model.onnx", log=[Path("absent.log")], dims=TOKENS)


def test_a_damaged_log_warns_and_a_second_start_is_cached():
    autotune.tune(save_encoder(), trials=1, dims={"tokens": 2}, log="damaged.log", progress=False)
    with Path("damaged.log").open("a") as log:
        log.write("no record\n")
    for is_cached in (False, True):
        with pytest.warns(RuntimeWarning, match="could not be read"):
            assert autotune.Model("model.onnx", log="damaged.log").report["cached"] == is_cached


def test_threads_run_at_once_and_may_close_the_model_under_each_other():
    def work(length):
        with pytest.raises(autotune.Error, match="closed"):
            for call in itertools.count():
                assert_encodes(model.run({"ids": ids_of(length)}), ids_of(length))
                if call == 20 and all_busy.wait(60) == 0:
                    model.close()

    model, all_busy = autotune.Model(save_encoder(), dims=TOKENS, threads=2), threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(57, 65)))


def test_a_forked_child_runs_and_closes(model):
    model.run({"ids": ids_of(64)})
    if (child := os.fork()) == 0:
        status = 1
        try:
            assert_encodes(model.run({"ids": ids_of(64)}), ids_of(64))
            model.close()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_a_scalar_input_may_decide_an_outputs_shape():
    def branch(name, *inputs):
        node = helper.make_node("Concat", inputs, [name], axis=0)
        return helper.make_graph(
            [node], name, [], [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None])]
        )

    node = helper.make_node(
        "If", ["c"], ["y"], then_branch=branch("a", "x", "x"), else_branch=branch("b", "x")
    )
    inputs = {"x": (TensorProto.FLOAT, [2]), "c": (TensorProto.BOOL, [])}
    model = autotune.Model(save("if.onnx", [node], inputs, {"y": (TensorProto.FLOAT, [None])}))
    for twice in (True, False, True):
        assert model.run({"x": [1.0, 2.0], "c": twice})[0].tolist() == [1, 2] * (1 + twice)


def test_a_batch_that_was_taken_as_one_is_explained():
    model = one_node("Relu", TensorProto.FLOAT, TensorProto.FLOAT, ["batch", 3])
    with pytest.raises(autotune.InputError, match="dims="):
        model.run({"x": np.ones((2, 3), np.float32)})


def test_python_may_end_while_a_thread_compiles():
    save_encoder()
    script = """import autotune, threading, time
def open_again(model=autotune.Model):
    while True:
        model("model.onnx", dims={"tokens": (1, 64)}, cache=False)
for _ in range(4):
    threading.Thread(target=open_again, daemon=True).start()
time.sleep(0.3)
print("done")"""
    for _ in range(3):
        assert python(script) == "done\n"
