"""Recurrent layers beside their equations, in the forms that ONNX's own cases leave out."""

import json

import numpy as np
import onnx
import pytest
from harness import autotune
from models import noise, outputs_of
from onnx import helper, numpy_helper

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ORDER = ["X", "W", "R", "B", "lengths", "h", "c", "P"]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(op, x, h, c, w, r, b, p, functions, clip=np.inf, linear_before_reset=0, input_forget=0):
    f, g = (lambda z, each=each: each(np.clip(z, -clip, clip)) for each in (functions * 2)[:2])
    own, past = x @ w.T + b[: len(w)], h @ r.T + b[len(w) :]
    if op == "RNN":
        return f(own + past), c
    if op == "GRU":
        n = 2 * len(h)
        update, reset = np.split(f(own[:n] + past[:n]), 2)
        kept = reset * past[n:] if linear_before_reset else (reset * h) @ r[n:].T + b[len(w) + n :]
        return (1 - update) * g(own[n:] + kept) + update * h, c
    (i, o, forget, new), (pi, po, pf) = np.split(own + past, 4), np.split(p, 3)
    c = (1 - f(i + pi * c) if input_forget else f(forget + pf * c)) * c + f(i + pi * c) * g(new)
    return f(o + po * c) * functions[2](c), c


def expected(op, given, functions, direction, **options):
    (times, batch, _), (directions, _, hidden) = given["X"].shape, given["R"].shape
    y, last = np.zeros((times, directions, batch, hidden)), np.zeros((2, directions, batch, hidden))
    for d, b in np.ndindex(directions, batch):
        h, c = given["h"][d, b], given.get("c", given["h"])[d, b]
        weights = [given.get(name, given["B"])[d].astype(float) for name in "WRBP"]
        for t in range(given["lengths"][b])[:: -1 if d == 1 or direction == "reverse" else 1]:
            h, c = step(op, given["X"][t, b], h, c, *weights, functions, **options)
            y[t, d, b], last[:, d, b] = h, (h, c)
    return [y, *last[: 2 if op == "LSTM" else 1]]


def tensors(op, directions, lengths, times=7, features=5, hidden=11):
    rows, state = GATES[op] * hidden, (directions, len(lengths), hidden)
    given = {
        "X": noise(times, len(lengths), features),
        "W": noise(directions, rows, features),
        "R": noise(directions, rows, hidden) / 3,
        "B": noise(directions, 2 * rows),
        "lengths": np.array(lengths, np.int32),
        "h": noise(*state),
    }
    return given | (
        {"c": 3 * noise(*state, seed=1), "P": noise(directions, 3 * hidden)} if op == "LSTM" else {}
    )


def save(path, op, given, inputs, **attributes):
    """What is not among the inputs is a constant."""
    outputs = ["Y", "Y_h", "Y_c"][: 3 if op == "LSTM" else 2]
    node = helper.make_node(op, [name for name in ORDER if name in given], outputs, "layer", **attributes)
    protos = {name: numpy_helper.from_array(array, name) for name, array in given.items()}
    graph = helper.make_graph(
        [node],
        "recurrent",
        [helper.make_tensor_value_info(name, protos[name].data_type, protos[name].dims) for name in inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [proto for name, proto in protos.items() if name not in inputs],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)]), path)
    return path


@pytest.mark.parametrize(
    ("op", "direction", "lengths", "options"),
    [
        ("RNN", "reverse", [7, 2], {"clip": 0.5}),
        ("GRU", "bidirectional", [3, 7, 0], {}),
        ("GRU", "forward", [7], {"linear_before_reset": 1}),
        ("LSTM", "bidirectional", [1, 7, 4], {"clip": 1.5}),
        ("LSTM", "reverse", [7, 7], {"input_forget": 1}),
    ],
)
def test_a_layer_follows_its_equations(tmp_path, op, direction, lengths, options):
    given = tensors(op, 2 if direction == "bidirectional" else 1, lengths)
    inputs = {name: given[name] for name in ("X", "lengths", "h")}
    model = save(tmp_path / "m.onnx", op, given, inputs, direction=direction, **options)
    functions = [np.tanh] if op == "RNN" else [sigmoid, np.tanh, np.tanh]
    wanted = expected(op, given, functions, direction, **options)
    for ours, theirs in zip(outputs_of(model, inputs), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_activations_take_their_parameters_in_turn(tmp_path):
    given = tensors("LSTM", 1, [7, 7])
    names = ["HardSigmoid", "Softsign", "ScaledTanh"]
    parameters = {"activation_alpha": [0.3, 2.0], "activation_beta": [0.4, 0.25]}
    model = save(tmp_path / "m.onnx", "LSTM", given, given, activations=names, **parameters)
    functions = [
        lambda x: np.clip(0.3 * x + 0.4, 0, 1),
        lambda x: x / (1 + abs(x)),
        lambda x: 2 * np.tanh(x / 4),
    ]
    for ours, theirs in zip(
        outputs_of(model, given), expected("LSTM", given, functions, "forward"), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_products_are_tasks_and_all_times_share_their_code(tmp_path):
    given = tensors("GRU", 1, [300], times=300)
    model = save(tmp_path / "m.onnx", "GRU", given, ["X"], linear_before_reset=1)
    tasks = json.loads(autotune("extract", model, "-o", tmp_path / "w.json", "--json").stdout)["tasks"]
    assert [(task["m"], task["k"], task["count"]) for task in tasks] == [(300, 5, 1), (1, 11, 300)]
    profile = json.loads(autotune("run", model, "--profile", "--repeat=1", "--json").stdout)["profile"]
    assert len(profile) < 20
    assert sum(row["calls"] for row in profile if row["task"] == tasks[1]["name"]) == 300


def test_a_length_beyond_the_sequence_is_an_error(tmp_path):
    given = tensors("RNN", 1, [8])
    model = save(tmp_path / "m.onnx", "RNN", given, ["lengths"])
    np.save(tmp_path / "lengths.npy", given["lengths"])
    error = autotune("run", model, f"--input=lengths={tmp_path}/lengths.npy", status=2).stderr
    assert "element 0 is 8, and must be from 0 to 7" in error


def test_too_many_times_are_refused(tmp_path):
    model = save(tmp_path / "m.onnx", "RNN", tensors("RNN", 1, [10**6], times=10**6, features=1), ["X"])
    assert "RNN: its 1000000 times take the model past" in autotune("run", model, status=2).stderr
