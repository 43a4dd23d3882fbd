"""`run`: what is fused, what is refused, and how a log is used."""

from pathlib import Path

import numpy as np
import pytest
from harness import SERVE, autotune, report, shared, trials
from models import Sketch, dense_model, noise, outputs_of

MODEL = Path("model.onnx")


def pointwise(x, weights):
    return np.einsum("nchw,oc->nohw", x, weights[:, :, 0, 0])


def ints(*values):
    return np.array(values, np.int64)


def check(sketch, outputs, expected, glue, *flags):
    sketch.save(MODEL, *outputs)
    for found, wanted in zip(outputs_of(MODEL, sketch.inputs, *flags), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
    assert report("run", MODEL, "--repeat", 1)["glue"] == glue


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_concat_and_a_slice_between_convolutions_vanish(target):
    x, a, b, c = noise(2, 5, 6, 7), noise(8, 5, 1, 1), noise(3, 8, 1, 1), noise(4, 9, 1, 1)
    s = Sketch(x=x)
    first = s.Conv("x", a)
    both = s.Concat(first, s.Conv(first, b), axis=1)
    last = s.Conv(s.Slice(both, ints(2), ints(11), ints(1)), c)
    whole = np.concatenate([pointwise(x, a), pointwise(pointwise(x, a), b)], 1)
    check(s, [last], [pointwise(whole[:, 2:], c)], 2, "--target", target)  # the two changes of layout


def test_attention_needs_a_copy_only_for_its_turned_keys():
    x, mask, w = noise(1, 6, 32), noise(1, 1, 1, 6), [noise(32, 32, seed=i) for i in range(3)]
    s = Sketch(x=x, mask=mask)
    orders = [(0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)]
    q, k, v = (
        s.Transpose(s.Reshape(s.MatMul("x", w[i]), ints(1, 6, 2, 16)), perm=orders[i]) for i in range(3)
    )
    mixed = s.Transpose(s.MatMul(s.Softmax(s.Add(s.MatMul(q, k), "mask")), v), perm=orders[0])
    q, k, v = ((x @ w[i]).reshape(1, 6, 2, 16).transpose(orders[i]) for i in range(3))
    scores = np.exp((q @ k + mask).astype(float))
    check(s, [mixed], [(scores / scores.sum(-1, keepdims=True) @ v).transpose(orders[0])], 1)


def test_a_chain_of_movements_and_arithmetic_is_one_kernel():
    x = noise(3, 8, 5)
    s = Sketch(x=x)
    y = s.Tanh(
        s.Mul(
            s.Pad(s.Transpose(s.Reshape("x", ints(6, 4, 5)), perm=[2, 0, 1]), ints(0, 1, 0, 0, 0, 2)),
            noise(6),
        )
    )
    check(
        s,
        [y],
        [np.tanh(np.pad(x.reshape(6, 4, 5).transpose(2, 0, 1), [(0, 0), (1, 0), (0, 2)]) * noise(6))],
        1,
    )


def test_what_follows_a_transposed_convolution_folds_into_the_right_channels():
    x, w, factor, term = noise(1, 4, 3, 3), noise(4, 3, 1, 1), noise(6, 1, 1), noise(6, 1, 1, seed=1)
    s = Sketch(x=x)
    y = s.Sub(term, s.Mul(s.ConvTranspose("x", w, group=2), factor))
    halves = [pointwise(x[:, g : g + 2], w[g : g + 2].transpose(1, 0, 2, 3)) for g in (0, 2)]
    check(s, [y], [term - np.concatenate(halves, 1) * factor], 2)


def test_a_log_tunes_the_model_and_what_it_lacks_is_listed():
    x, expected = dense_model(MODEL)
    names = [task["name"] for task in report("extract", MODEL)["tasks"]]
    autotune("tune", MODEL, "--trials", 4, "--task", names[0])
    partly = autotune("run", MODEL, "--log", "model.log", "--repeat", 1)
    assert f"{names[1]}: never tried" in partly.stderr and "1 tuned, 1 untuned" in partly.stdout
    assert names[1] in autotune("run", MODEL, "--log", "model.log", "--strict", status=2).stderr

    autotune("tune", MODEL, "--trials", 8)
    result = report("run", MODEL, "--log", "model.log", "--strict", "--profile", "--repeat", 7)
    assert (result["tuned"], result["untuned"], result["calls"]) == (2, 0, 7)
    promises = {task["name"]: task["seconds"] for task in report("best", "model.log")["tasks"]}
    assert {row["task"]: row["promised_seconds"] for row in result["profile"]} == promises
    remote = ["--device", f"exec:{SERVE}", "--log", "model.log", "--strict"]
    np.testing.assert_allclose(outputs_of(MODEL, {"x": x}, *remote)[0], expected, atol=1e-4)


def test_a_log_of_another_target_is_not_passed_over_in_silence():
    dense_model(MODEL)
    autotune("tune", MODEL, "--trials", 2)
    assert "the log is for cpu/" in autotune("run", MODEL, "--log", "model.log", "--target", "opencl").stderr


def test_all_that_is_missing_is_named_at_once():
    s = Sketch(x=noise(4), shape=ints(2, 2))
    s.save(MODEL, s.Bernoulli(s.RandomNormalLike(s.RandomNormalLike("x"))), s.Reshape("x", "shape"))
    said = autotune("run", MODEL, "--output", "out", status=2).stderr
    assert "Bernoulli: the operator is not covered" in said and "'RandomNormalLike0' and 1 more" in said
    assert "Reshape: its shape depends on data" in said and "if shape is always the same" in said
    assert not Path("out").exists()


def test_missing_weights_are_named():
    model = shared("data/models/mobilenetv2_weightless.onnx")
    assert "mobilenetv2.external, which is not there" in autotune("run", model, status=2).stderr


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("rows", ints(1, 9), "element 1 is 9, and must be from -5 to 4"),
        ("rows", np.array([0.5, 1]), "which is no int64"),
        ("rows", ints(1, 2, 3), "--input: [3] does not fit"),
        ("row", ints(1, 2), "did you mean 'rows'"),
    ],
)
def test_an_unfit_input_is_refused(name, array, cause):
    s = Sketch(rows=ints(0, 0))
    s.save(MODEL, s.Gather(noise(5, 3), "rows"))
    np.save("given.npy", array)
    assert cause in autotune("run", MODEL, "--input", f"{name}=given.npy", status=2).stderr


def test_a_broadcast_value_survives_a_turned_tile():
    x = noise(1, 18)
    s = Sketch(x=x)
    check(s, [s.Reshape(s.Expand("x", ints(12, 18)), ints(54, 4))], [np.tile(x, (12, 1)).reshape(54, 4)], 1)


def test_whole_numbers_truncate_and_wrap_within_a_chain():
    x = np.array([[1] * 41, [2] * 40 + [40], [300] * 41], np.int64)
    s = Sketch(x=x)
    mean = s.ReduceMean("x", axes=[1], keepdims=0)
    check(s, [s.Cast(s.Cast(s.Mul(mean, ints(2)), to=2), to=1)], [[2, 4, 600 % 256]], 1)


def test_columns_of_one_input_may_index_different_tables():
    large, small = noise(100, 2), noise(3, 2)
    s = Sketch(x=np.array([[50, 2], [7, 1]]))
    rows = [s.Gather(table, s.Gather("x", np.array(i), axis=1)) for i, table in enumerate([large, small])]
    check(s, [s.Add(*rows)], [large[[50, 7]] + small[[2, 1]]], 3)  # two assert their indices


def test_exp_overflows_only_where_float32_does():
    x = np.float32([88.3, 88.4, 88.6, 88.72, 88.73, 89, 1000, np.inf, np.nan])
    s = Sketch(x=x)
    with np.errstate(over="ignore"):
        check(s, [s.Exp("x")], [np.exp(x)], 1)


def test_enlarging_with_aligned_corners_keeps_both_ends():
    s = Sketch(x=np.arange(7, dtype=np.float32))
    y = s.Resize("x", "", np.float32([1.5]), mode="linear", coordinate_transformation_mode="align_corners")
    check(s, [y], [np.linspace(0, 6, 10)], 1)


def test_exact_leaves_winograd_out_of_the_search_and_the_model():
    s = Sketch(x=noise(1, 32, 24, 24))
    s.save(MODEL, s.Conv("x", noise(32, 32, 3, 3), pads=[1] * 4))
    autotune("tune", MODEL, "--trials", 1, "--log", "any.log")
    assert trials(Path("any.log"))[0]["config"]["algorithm"].startswith("winograd")
    assert (
        "no exact config"
        in autotune("run", MODEL, "--log", "any.log", "--exact", "--strict", status=2).stderr
    )
    named = "--config", "algorithm=winograd4"
    assert "--exact leaves out" in autotune("tune", MODEL, *named, "--exact", status=2).stderr
    autotune("tune", MODEL, "--trials", 6, "--exact")
    autotune("resume", "model.log", "--trials", 6)
    assert {trial["config"]["algorithm"] for trial in trials(Path("model.log"))} == {"direct"}
    assert report("run", MODEL, "--log", "model.log", "--exact", "--repeat", 1)["tuned"] == 1
