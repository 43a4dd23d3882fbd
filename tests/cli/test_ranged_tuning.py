"""Tuning tasks and models whose sizes vary."""

import math

import numpy as np
import pytest
from harness import SERVE, autotune, check_log, needs_toolkit, records, report, trials, write_workload
from models import dense_model, name_axes, outputs_of

PRODUCT = {
    "op": "matmul",
    "name": "product",
    "m": "batch*tokens",
    "n": 24,
    "k": 16,
    "constant_b": True,
    "dims": {"batch": {"from": 1, "to": 3}, "tokens": {"from": 0, "to": 40}},
}
EMPTY_SUM = {"op": "matmul", "name": "sum", "m": 5, "n": 9, "k": {"from": 0, "to": 30}}
SOFTMAX = {"op": "softmax", "name": "softmax", "shape": [{"from": 1, "to": 700}, {"from": 1, "to": 700}]}


@pytest.fixture
def workload(tmp_path):
    return write_workload(tmp_path / "small.json", [PRODUCT])


def timed_tokens(trial):
    return [entry["sizes"]["tokens"] for entry in trial["by_size"]]


@pytest.mark.parametrize("flags", [[], ["--device", f"exec:{SERVE}"]])
def test_each_trial_has_its_time_at_each_size(tmp_path, log, flags):
    workload = write_workload(tmp_path / "small.json", [PRODUCT, EMPTY_SUM, SOFTMAX])
    summary = report("tune", workload, "--trials", 9, "--share", "even", *flags)
    assert summary["missing"] == []
    check_log(log)
    finalists = [entry for record in records(log) for entry in record.get("finalists", [])]
    assert finalists
    for entry in finalists + trials(log):
        times = entry["by_size"]
        assert len(times) > 2 and [time["work"] for time in times] == sorted(time["work"] for time in times)
        assert entry["costs"] == [
            pytest.approx(math.prod(t["seconds"] ** t["weight"] for t in times), rel=1e-3)
        ]


@pytest.mark.parametrize("target", [pytest.param("cuda", marks=needs_toolkit), "opencl"])
def test_a_gpu_is_checked_at_every_size_too(stand_in, tmp_path, log, target):
    workload = write_workload(tmp_path / "small.json", [PRODUCT, EMPTY_SUM])
    assert report("tune", workload, "--trials", 2, "--target", target)["missing"] == []
    check_log(log)


def test_other_typical_sizes_start_the_ranking_anew(workload, log):
    autotune("tune", workload, "--trials", 3)
    assert "stale trials, which only guide the search: 3" in (
        autotune("tune", workload, "--trials", 1, "--typical", "tokens=33").stderr
    )
    assert report("best", log)["tasks"][0]["seconds"] == pytest.approx(trials(log)[-1]["costs"][0])
    autotune("resume", log, "--trials", 1)
    assert [33 in timed_tokens(trial) for trial in trials(log)] == [False] * 3 + [True] * 2


@pytest.mark.parametrize(("typical", "cause"), [("tokens=41", "0..40"), ("token=4", "batch, tokens")])
def test_a_typical_size_must_fit_the_workload(workload, log, typical, cause):
    assert cause in autotune("tune", workload, "--typical", typical, status=2).stderr
    assert not log.exists()


@pytest.mark.parametrize("rows", ["9", "1..20"])
def test_a_model_is_bound_as_in_its_log(tmp_path, rows):
    path = tmp_path / "dense.onnx"
    x, expected = dense_model(path)
    name_axes(path, x=["tokens"])
    autotune("tune", path, "--dim", f"tokens={rows}", "--trials", 2)
    assert f"--dim tokens={rows}" in autotune("tune", path, "--trials", 1).stderr
    assert report("best", "dense.log", "--workload", path)["missing"] == []
    autotune("run", path, "--log", "dense.log", "--strict", "--repeat", 1)
    (found,) = outputs_of(path, {"x": x}, "--log", "dense.log", "--strict")
    np.testing.assert_allclose(found, expected, atol=1e-4)
    autotune("run", path, "--log", "dense.log", "--strict", "--dim", "tokens=7", status=2)
