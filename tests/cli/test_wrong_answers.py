"""A config that was wrong once never wins, and no wrong kernel is shipped."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from harness import autotune, check_log, records, report, trials, winners
from kernels import LOG, WORKLOAD, array, kernel, tune_all
from models import Sketch, dense_model, noise

MODEL, MODEL_LOG = Path("model.onnx"), Path("model.log")

# Mode 0 is right and slow. The others are fast, and wrong only now and then.
FICKLE = r"""
#include <fcntl.h>
#include <unistd.h>
enum { steady, once_ever, after_first_call, in_the_final, stray_once };
void k(float* y, const float* x) {
  static int calls;
  for (int i = 0; i < 100; ++i) y[i] = 2 * x[i];
  if (MODE == steady) usleep(200);
  if (MODE == once_ever && calls++ == 0 && open("seen", O_CREAT | O_EXCL, 0600) >= 0) y[7] += 1;
  if (MODE == stray_once && calls++ == 0 && open("seen", O_CREAT | O_EXCL, 0600) >= 0) y[500] = 1;
  if (MODE == after_first_call && calls++ > 0) y[7] += 1;
  if (MODE == in_the_final && access("later", F_OK) == 0) y[7] += 1;
}
"""


def fickle(*modes):
    return kernel(FICKLE, ["steady", *modes], [array("y", "output"), array("x")], reference="y[i] = 2 * x[i]")


def winner(log=LOG):
    return winners(log)[0][1]["MODE"]


@pytest.mark.parametrize(("mode", "wrong", "attempts"), [("once_ever", 1, 3), ("after_first_call", 2, 2)])
def test_one_wrong_answer_is_enough(mode, wrong, attempts):
    trial = tune_all(fickle(mode))[mode]
    assert (trial["error_no"], trial["blame"]) == (5, "config")
    assert (trial["wrong_attempts"], trial["attempts"]) == (wrong, attempts)
    assert "y[7]" in trial["message"] and f"{wrong} of {attempts}" in trial["message"]
    check_log(LOG, may_fail=True)
    assert winner() == "steady"


def test_so_is_one_write_past_the_end():
    trial = tune_all(fickle("stray_once"))["stray_once"]
    assert (trial["error_no"], trial["blame"], winner()) == (4, "config", "steady")


def test_a_success_in_another_log_does_not_clear_it_and_pruning_does_not_forget_it():
    tune_all(fickle("once_ever"))
    autotune("tune", WORKLOAD, "--trials", 2, "--log", "lucky.log")
    assert winner("lucky.log") == "once_ever"
    autotune("prune", LOG, "-o", "pruned.log")
    autotune("best", LOG, "-o", "best.log")
    for logs in ([LOG, "lucky.log"], ["lucky.log", "pruned.log"], ["best.log", "lucky.log"]):
        assert winners(*logs)[0][1] == {"MODE": "steady"}
    autotune("best", "lucky.log", LOG, "--emit", "out")
    assert "steady" in Path("out/k.h").read_text()


def test_a_winner_that_is_wrong_in_a_later_final_loses():
    tune_all(fickle("in_the_final", "steady + 0"))
    assert winner() == "in_the_final"
    Path("later").touch()
    LOG.write_text(
        "".join(json.dumps(each) + "\n" for each in records(LOG) if each["type"] in ("run", "trial"))
    )
    autotune("resume", LOG)
    assert [trial["config"] for trial in trials(LOG) if trial["error_no"] == 5] == [{"MODE": "in_the_final"}]
    assert winner().startswith("steady")


def as_wrong(trial):
    return json.dumps(trial | {"error_no": 5, "costs": [], "blame": "config", "message": "y[0] is 1"}) + "\n"


def test_a_default_that_the_log_holds_as_wrong_is_not_used():
    dense_model(MODEL)
    autotune("tune", MODEL, "--trials", 2)
    run_line = MODEL_LOG.read_text().splitlines(keepends=True)[0]
    Path("wrong.log").write_text(run_line + "".join(map(as_wrong, trials(MODEL_LOG))))
    autotune("best", "wrong.log", "-o", "best.log", status=1)
    for logs in (["wrong.log"], ["best.log"], ["wrong.log", "--log", MODEL_LOG]):
        for words in (["run"], ["build", "--no-check"]):
            told = autotune(*words, MODEL, "--log", *logs, "-o", "out", status=1).stderr
            assert "as wrong" in told and trials(MODEL_LOG)[0]["name"] in told
    autotune("best", "wrong.log", MODEL_LOG, "--emit", "out", status=1)
    assert not Path("out").exists()


def test_a_long_sum_passes_the_check():
    s = Sketch(x=np.zeros((1, 1, 2160, 3840), np.float32))
    s.save(MODEL, s.InstanceNormalization("x", np.ones(1, np.float32), np.zeros(1, np.float32)))
    assert report("build", MODEL, "-o", "out")["checked"]


@pytest.mark.parametrize("has_task", [False, True])
def test_build_ships_nothing_that_the_device_gets_wrong(has_task, monkeypatch):
    s = Sketch(x=noise(9, 40))
    s.save(MODEL, s.Exp(s.MatMul("x", noise(40, 8)) if has_task else "x"))
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-D_cl_exp=_cl_exp2")
    told = autotune("build", MODEL, "--target", "opencl", "-o", "out", status=1).stderr
    assert re.search(r"is wrong, so nothing was built: .* expected", told)
    assert not Path("out").exists()
    monkeypatch.delenv("POCL_EXTRA_BUILD_FLAGS")
    assert report("build", MODEL, "--target", "opencl", "-o", "out")["checked"]


def test_glue_that_is_ill_conditioned_passes_the_check():
    s = Sketch(x=noise(64, 256), y=noise(64, 256))
    steps = s.Floor(s.Mul(s.Tanh("x"), np.float32([1000])))
    s.save(MODEL, steps, s.Reciprocal(s.Sub(s.Exp("x"), s.Exp("y"))), s.Log("x"), s.Cast(s.Exp("y"), to=7))
    assert report("build", MODEL, "-o", "out")["checked"]


def test_build_says_when_it_has_not_checked():
    dense_model(MODEL)
    skipped = autotune("build", MODEL, "-o", "out", "--no-check")
    assert "not checked" in skipped.stdout and "--no-check" in skipped.stderr
    absent = autotune("build", MODEL, "-o", "gpu", "--target", "opencl:mali-t860", "--json")
    assert "no device" in absent.stderr and not json.loads(absent.stdout)["checked"]


def test_a_config_that_was_changed_to_fit_does_not_count_as_tuned():
    s = Sketch(x=noise(1, 8, 6, 6))
    s.save(MODEL, s.Concat(*[s.Conv("x", noise(3, 8, 1, 1, seed=seed)) for seed in (0, 1)], axis=3))
    autotune("tune", MODEL, "--trials", 1)
    # Alone, a tile may span two rows of the image. Side by side in the Concat, the rows lie apart.
    wide = report("space", MODEL, "--config", '{"rows": 12, "vectors": 1}')["tasks"][0]["config"]
    run_line, trial = records(MODEL_LOG)[:2]
    MODEL_LOG.write_text(f"{json.dumps(run_line)}\n{json.dumps(trial | {'config': wide})}\n")
    result = report("run", MODEL, "--log", MODEL_LOG, "--repeat", 1, "--profile")
    assert (result["tuned"], result["untuned"], result["adapted"]) == (0, 2, 2)
    assert result["promised_seconds"] is None
