"""`extract` and `tune` say whether `run` will take a model, and every total says what it leaves out."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import autotune, check_log, report, shared
from models import Sketch, noise
from onnx import TensorProto, helper

MODEL = Path("m.onnx")


def body(*outputs):
    """A subgraph that passes its inputs on."""
    declared = helper.make_empty_tensor_value_info
    nodes = [helper.make_node("Identity", [name], [f"{name}2"]) for name in outputs]
    inputs = [declared(name) for name in ("trip", *outputs)]
    return helper.make_graph(nodes, "body", inputs, [declared(f"{name}2") for name in outputs])


def far_indices(s):
    """Too many to be folded while the file is read."""
    return s.Add(np.arange(5000) % 4, np.array(1))


# What follows a product of 4 x 8, by the words that its refusal must have.
REFUSED = {
    "my.Thing": lambda s, y: s.Thing(y, domain="my"),
    "autotune.RowAt": lambda s, y: s.RowAt(y, np.array(0), domain="autotune"),
    "autotune.BeginRecurrence": lambda s, y: s.BeginRecurrence(y, domain="autotune"),
    "LoopInputs": lambda s, y: s.LoopInputs(y),
    "Loop": lambda s, y: s.Loop(np.array(3), np.array(True), y, body=body("go", "carried")),
    "NonZero": lambda s, y: s.NonZero(y),
    "string": lambda s, y: s.Cast(y, to=TensorProto.STRING),
    "SequenceConstruct": lambda s, y: s.SequenceConstruct(y, y),
    "Gather: an index": lambda s, y: s.Gather(y, far_indices(s)),
    "not defined for float32": lambda s, y: s.Not(y),
    "the most is": lambda s, y: s.Add(s.ReduceSum(y), s.Neg(s.Tile(noise(1000), np.array([10**6])))),
}


def save(follow):
    s = Sketch(x=noise(4, 16))
    return s.save(MODEL, follow(s, s.MatMul("x", noise(16, 8))))


def check_agrees_with_run(model):
    said = report("extract", model)["model"]
    assert not said["runs"] and not said["estimates_latency"] and said["glue"] is None
    refusal = autotune("run", model, status=2).stderr
    listed = [line.strip() for line in refusal.splitlines()[1:] if "hint:" not in line]
    assert said["refusals"] == listed or refusal.splitlines()[0].endswith(*said["refusals"])
    assert (said["hint"] or "") in refusal
    return said


@pytest.mark.parametrize("words", REFUSED)
def test_extract_gives_the_reasons_that_run_gives(words):
    said = check_agrees_with_run(save(REFUSED[words]))
    assert words in "\n".join(said["refusals"])
    text = autotune("extract", MODEL).stdout
    assert "refuse this model" in text and all(reason in text for reason in said["refusals"])


@pytest.mark.parametrize("name", ["maskrcnn_weightless", "mobilenetv2_weightless", "yolox_nano_nms"])
def test_it_does_so_for_real_models(name):
    check_agrees_with_run(shared(f"data/models/{name}.onnx"))


def test_what_is_not_tuned_is_glue_and_every_total_names_it():
    save(lambda s, y: s.ArgMax(y))
    text = autotune("extract", MODEL).stdout
    assert "not tuned: ArgMax" in text and "take this model" in text and "skipped" not in text
    said = report("extract", MODEL)["model"]
    assert said["runs"] and said["estimates_latency"]
    assert said["left_out"] == [{"op": "ArgMax", "count": 1}]
    assert said["glue"] == report("run", MODEL, "--repeat", 1)["glue"]

    tuned = autotune("tune", MODEL, "--trials", 1)
    assert "take this model" in tuned.stderr and "estimated latency" in tuned.stdout
    for printed in (text, tuned.stdout, autotune("best", "m.log").stdout):
        assert "of glue (with 1 ArgMax)" in printed


def test_no_figure_of_a_refused_model_passes_for_its_latency():
    s = Sketch(x=np.ones((4, 16), np.uint8))
    product = s.Cast(s.MatMulInteger("x", np.ones((16, 8), np.uint8)), to=TensorProto.FLOAT)
    s.save(MODEL, s.Thing(s.Softmax(product), domain="my"))
    extracted = report("extract", MODEL)
    said = extracted["model"]
    assert said["quantized"] == []
    assert said["left_out"] == [{"op": "my.Thing", "count": 1}]

    # The workload and the log carry it all, so the model is no longer needed.
    MODEL.unlink()
    tuned = autotune("tune", "m.json", "--trials", 1, "--task", extracted["tasks"][0]["name"])
    assert tuned.stderr.startswith("run and build refuse this model:\n  my.Thing")
    assert "for 1 of 2 tasks" in tuned.stdout
    check_log(Path("m.log"))
    autotune("best", "m.log", "-o", "best.log")
    for printed in (
        tuned.stdout,
        autotune("resume", "m.log").stdout,
        autotune("best", "best.log").stdout,
        autotune("best", "m.log", "--workload", "m.json", status=1).stdout,
        autotune("analyze", "m.log", "--html", "-").stdout,
    ):
        assert "leaves out 1 my.Thing and all glue" in printed
        assert "latency: run refuses the model" in printed
        assert "estimated latency" not in printed and "Share of the latency" not in printed
    assert report("resume", "m.log")["model"] == said
    own = {"name": "m", "tasks_left_out": 1, "other_tasks": 0}
    assert report("best", "m.log")["totals"][0]["models"] == [said | own]


def test_a_total_over_two_models_is_the_latency_of_neither():
    autotune("tune", save(REFUSED["my.Thing"]), "--trials=1", "--log=both.log")
    s = Sketch(x=noise(3, 5))
    autotune("tune", s.save(Path("n.onnx"), s.MatMul("x", noise(5, 8))), "--trials=1", "--log=both.log")
    models = report("best", "both.log")["totals"][0]["models"]
    assert [(model["runs"], model["other_tasks"]) for model in models] == [(False, 1), (True, 1)]
    assert "also counts 1 task of other workloads" in autotune("best", "both.log").stdout


def test_a_model_that_is_tuned_again_counts_as_its_latest_run_has_it():
    s = Sketch(x=noise(3, 5))
    autotune("tune", s.save(MODEL, s.MatMul("x", noise(5, 8))), "--trials=1")
    s = Sketch(x=np.ones((3, 5), np.uint8))
    s.save(MODEL, s.MatMulInteger("x", np.ones((5, 8), np.int8)))
    assert "only float tasks of it" in autotune("run", MODEL, "--log=m.log").stderr
    autotune("tune", MODEL, "--trials=1")

    best = report("best", "m.log", "--emit=kernels", "-o", "best.log")
    latest, earlier = best["tasks"]
    assert earlier["in_total"] is False
    (total,) = best["totals"]
    assert (total["tasks"], total["seconds"]) == (1, latest["seconds"])
    assert [model["other_tasks"] for model in total["models"]] == [0]
    assert report("best", "best.log")["totals"] == [total]
    assert "Of an earlier run" in autotune("best", "best.log").stdout
    kernels = json.loads(Path("kernels/manifest.json").read_text())["kernels"]
    names = [(each["name"], each["definition"]["dtype"]) for each in kernels]
    assert names == [(latest["name"], "uint8"), (latest["name"] + "_earlier", "float32")]
    assert [task["earlier_run"] for task in report("analyze", "m.log")["tasks"]] == [True, False]
    assert "1 task of an earlier run" in autotune("analyze", "m.log", "--html", "-").stdout
