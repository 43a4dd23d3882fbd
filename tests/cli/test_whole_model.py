"""The last part of tuning a model: choices tried in place, and the latency that is measured at the end."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import SERVE, autotune, check_log, needs_toolkit, records, report
from models import Sketch, name_axes, noise, outputs_of

MODEL, LOG = Path("model.onnx"), Path("model.log")


def attention(tokens, head=8):
    """With a mask that hides a whole row, which makes it NaN, and the first keys of another."""
    mask = np.triu(np.full((tokens, tokens), -np.inf, np.float32), 1)
    mask[2], mask[5, :4] = -np.inf, -np.inf
    q, k, v = (noise(2, 3, tokens, head, seed=seed) for seed in range(3))
    s = Sketch(q=4 * q, k=k, v=v, mask=mask)
    scores = s.Add(s.MatMul("q", s.Transpose("k", perm=[0, 1, 3, 2])), "mask")
    s.save(MODEL, s.MatMul(s.Softmax(scores), "v"))
    with np.errstate(invalid="ignore"):
        exact = 4 * q.astype(np.float64) @ k.swapaxes(2, 3) + mask
        weights = np.exp(exact - exact.max(-1, keepdims=True))
    return s.inputs, weights / weights.sum(-1, keepdims=True) @ v


def blocks():
    s = Sketch(x=noise(1, 8, 96, 96))
    wide = s.Relu(s.Conv("x", noise(64, 8, 1, 1)))
    deep = s.Relu(s.Conv(wide, noise(64, 1, 3, 3), group=64, pads=[1] * 4))
    s.save(MODEL, s.Conv(deep, noise(8, 64, 1, 1)))
    return s.inputs


def model_lines(log=LOG):
    return [record for record in records(log) if record["type"] == "model"]


def test_tune_ends_with_the_measured_latency_and_run_follows_its_choices():
    inputs = blocks()
    untuned = outputs_of(MODEL, inputs)[0]
    measured = report("tune", MODEL, "--time", "6s")["measured"]
    check_log(LOG)
    (line,) = model_lines()
    assert (line["seconds"], line["untuned_seconds"]) == (measured["seconds"], measured["untuned_seconds"])
    assert records(LOG)[-1]["type"] == "end"
    assert report("run", MODEL, "--log", LOG, "--strict", "--repeat", 1)["fused"] == measured["fused"]
    np.testing.assert_allclose(outputs_of(MODEL, inputs, "--log", LOG)[0], untuned, rtol=1e-4, atol=1e-3)
    assert report("build", MODEL, "--log", LOG, "-o", "built")["checked"]
    autotune("prune", LOG, "-o", "small.log")
    assert model_lines(Path("small.log")) == [line]


def test_resume_times_the_model_again_if_it_is_still_beside_the_log():
    blocks()
    assert "measured latency: " in autotune("tune", MODEL, "--trials", 3).stdout
    Path("moved").mkdir()
    for path in (MODEL, LOG):
        shutil.move(path, "moved")
    assert report("resume", "moved" / LOG, "--trials", 1)["measured"]["seconds"] > 0
    ("moved" / MODEL).unlink()
    for reason in ("is not there", "has other tasks now"):
        result = autotune("resume", "moved" / LOG, "--trials", 1, "--json")
        assert json.loads(result.stdout)["measured"] is None
        assert reason in result.stderr
        first_layer = Sketch(x=noise(1, 8, 96, 96))
        first_layer.save("moved" / MODEL, first_layer.Relu(first_layer.Conv("x", noise(64, 8, 1, 1))))


def test_a_device_that_is_lost_before_the_last_part_is_the_environments_fault():
    blocks()
    once = f"exec:mkdir used && exec {SERVE}"
    assert "autotune resume" in autotune("tune", MODEL, "--trials", 3, "--device", once, status=3).stderr
    assert len(report("best", LOG)["tasks"]) == 3
    assert report("resume", LOG, "--device", "local")["measured"]["seconds"] > 0


def test_a_part_of_a_model_is_not_timed_as_a_whole():
    blocks()
    task = report("extract", MODEL)["tasks"][0]["name"]
    assert report("tune", MODEL, "--task", task, "--trials", 1)["measured"] is None


def test_attention_is_fused_by_default_and_checked_by_build():
    inputs, expected = attention(300)
    np.testing.assert_allclose(outputs_of(MODEL, inputs)[0], expected, rtol=1e-4, atol=1e-5)
    profile = report("run", MODEL, "--profile", "--repeat", 1)["profile"]
    assert [len(row["fused_nodes"]) for row in profile if row["task"]] == [2]
    assert report("build", MODEL, "-o", "built")["checked"]


def test_a_hidden_key_still_spoils_every_row_if_its_value_is_not_finite():
    inputs, expected = attention(320)
    inputs["v"][0, 1, 300, 3] = np.inf
    found = outputs_of(MODEL, inputs)[0]
    assert np.isnan(found[0, 1, :300, 3]).all()
    np.testing.assert_allclose(found[..., :3], expected[..., :3], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "opencl", pytest.param("cuda", marks=needs_toolkit)])
def test_long_attention_is_one_kernel_at_every_length(target, stand_in):
    flags = ["--target", target, "--dim", "tokens=1..4096"]
    for tokens in (7, 83):
        inputs, expected = attention(tokens)
        name_axes(MODEL, **{name: [None, None, "tokens", None] for name in "qkv"}, mask=["tokens", "tokens"])
        np.testing.assert_allclose(outputs_of(MODEL, inputs, *flags)[0], expected, rtol=1e-4, atol=1e-5)
    assert report("run", MODEL, *flags, "--repeat", 1)["fused"] == 1
