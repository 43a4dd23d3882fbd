"""What a release wrote opens whole, with the same keys and winners. Those samples are never edited."""

import json
import shutil
from pathlib import Path

import pytest
from harness import ROOT, autotune, check_log, copy_cases, records, report, trials

LOG, WORKLOAD = Path("log-v1.log"), Path("workload-v1.json")


@pytest.fixture(autouse=True)
def samples(leaves_nothing):
    shutil.copytree(ROOT / "tests" / "released", ".", dirs_exist_ok=True)


def winners_then_and_now(log, workload, best):
    then, now = json.loads(Path(best).read_text()), report("best", log, "--workload", workload)
    assert (now["missing"], now["skipped"]) == ([], [])
    return list(zip(then["tasks"], now["tasks"], strict=True))


def test_the_log_and_the_workload_give_the_winners_that_they_gave():
    for old, new in winners_then_and_now(LOG, WORKLOAD, "best-v1.json"):
        assert old.items() <= new.items()


def test_winograd_winners_on_a_cpu_are_still_the_winners():
    pairs = winners_then_and_now("cpu-v1.log", "layers-v1.json", "best-cpu-v1.json")
    assert [old["config"]["algorithm"] for old, _ in pairs[:2]] == ["winograd4"] * 2
    for old, new in pairs:
        assert old.items() <= new.items()


def test_an_opencl_log_keeps_its_direct_winners_and_replaces_winograd_by_its_best_direct_config():
    (then, now), *direct = winners_then_and_now("opencl-v1.log", "layers-v1.json", "best-opencl-v1.json")
    assert (then["config"]["algorithm"], now["config"]["algorithm"]) == ("winograd4", "direct")
    assert then["seconds"] < now["seconds"] <= now["default_seconds"]
    for old, new in direct:
        assert old.items() <= new.items()


def test_the_log_resumes():
    before, count = LOG.read_bytes(), len(trials(LOG))
    autotune("resume", LOG, "--trials", 2, "--trust-source")
    assert LOG.read_bytes().startswith(before) and len(trials(LOG)) == count + 2
    check_log(LOG, may_fail=True)


def test_a_log_of_a_quantised_models_float_tasks_resumes_and_takes_its_integer_tasks():
    model, log = Path("quantized-v1.onnx"), Path("quantized-v1.log")
    before, stand_ins = log.read_bytes(), {winner["task"] for winner in report("best", log)["tasks"]}
    resumed = report("resume", log, "--trials", 2)
    assert resumed["new_trials"] == 2 and {task["task"] for task in resumed["tasks"]} == stand_ins
    assert report("run", model, "--log", log, "--repeat", 1)["tuned"] == 0
    autotune("tune", model, "--log", log, "--trials", 2)
    ran = report("run", model, "--log", log, "--repeat", 1)
    assert (ran["tuned"], ran["untuned"], ran["adapted"]) == (2, 0, 0)
    assert log.read_bytes().startswith(before)
    check_log(log)


def test_a_workload_of_float_tasks_for_quantised_operators_says_that_they_are_out_of_date():
    tuned = autotune("tune", "quantized-v1.json", "--trials", 2, "--log", "new.log")
    assert "extract or tune the model again" in tuned.stderr and "refuse" not in tuned.stderr + tuned.stdout
    assert "stand in for its quantised operators (1 Conv, 1 QLinearMatMul)" in tuned.stdout
    (said,) = report("best", "new.log")["totals"][0]["models"]
    assert len(said["quantized"]) == 2 and not said["estimates_latency"]


def as_if_tuned_here(log, *task_flags):
    """The sample, with this folder, device and time in place of its own."""
    autotune("tune", "kernels-v1.json", *task_flags, "--trials", 1, "--log", "here.log")
    here = records(Path("here.log"))[0]
    lines = [json.loads(line.replace("/sample/", f"{Path.cwd()}/")) for line in log.read_text().splitlines()]
    for line in lines:
        line.update({field: here[field] for field in ("target", "device", "timestamp") if field in line})
    log.write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_logs_of_kernels_give_the_winners_that_they_gave(monkeypatch):
    monkeypatch.chdir("kernels")
    then = json.loads(Path("best-kernels-v1.json").read_text())["tasks"]
    logs = ["kernels-v1.log", "kernels-opencl-v1.log"]
    # On each target, the other's tasks are missing.
    for now in (report("best", *logs), report("best", *logs, "--workload", "kernels-v1.json", status=1)):
        for old, new in zip(then, now["tasks"], strict=True):
            assert old.items() <= new.items()


@pytest.mark.parametrize(
    ("log", "task", "untried"), [("kernels-v1.log", "unchecked", 3), ("kernels-opencl-v1.log", "device", 2)]
)
def test_logs_of_kernels_resume_under_their_keys_and_repeat_nothing(monkeypatch, log, task, untried):
    monkeypatch.chdir("kernels")
    as_if_tuned_here(Path(log), "--task", task)
    keys = {trial["task"] for trial in trials(Path(log))}
    assert report("resume", log, "--trials", 100)["new_trials"] == untried
    assert report("tune", "kernels-v1.json", "--task", task, "--log", log)["new_trials"] == 0
    assert {trial["task"] for trial in trials(Path(log))} == keys
    assert {winner["task"] for winner in report("best", log)["tasks"]} == keys


def test_records_that_name_no_compiler_do_not_hold_for_another_or_for_a_newer_header(monkeypatch):
    monkeypatch.chdir("kernels")
    as_if_tuned_here(Path("kernels-v1.log"), "--task", "unchecked")
    shutil.copy("kernels-v1.log", "copy.log")
    tune = ("tune", "kernels-v1.json", "--task", "unchecked", "--trials", 100, "--log")
    assert report(*tune, "copy.log", "--cc", "clang")["new_trials"] == 7
    Path("inc/amount.h").write_text("#define AMOUNT 5\n")
    assert report(*tune, "kernels-v1.log")["new_trials"] == 7


def test_a_default_that_most_configs_contradicted_is_not_shipped(monkeypatch):
    monkeypatch.chdir("kernels")
    lines = [line for line in records(Path("kernels-v1.log")) if line["type"] != "final"]
    for line in lines:
        if line.get("name") == "unchecked" and not line.get("default"):
            line.update(error_no=5, costs=[], blame="config", message="y[0] is 1, expected 2")
    LOG.write_text("".join(json.dumps(line) + "\n" for line in lines))
    (task,) = report("best", LOG, "--emit", "out", status=1)["missing"]
    assert task["name"] == "unchecked" and "suspect" in task["reason"]
    assert not Path("out/unchecked.h").exists()


@pytest.mark.parametrize(("case", "winner"), [("huge_element", {"SKIP": 0}), ("argument_type", None)])
def test_a_winner_that_passed_looser_checks_is_checked_again(monkeypatch, case, winner):
    copy_cases("cases/kernels")
    monkeypatch.chdir(case)
    status = 0 if winner else 1
    key = report("space", "workload.json")["tasks"][0]["task"]
    autotune("tune", "workload.json", "--log", LOG, status=status)
    # As 0.1.0 had it: every config passed, and the last was the fastest.
    run, *rest = records(LOG)
    del run["versions"]
    run["kernels"] = dict.fromkeys(run["kernels"], key)
    passed = [
        {**line, "task": key, "error_no": 0, "costs": [1e-9 / number]}
        for number, line in enumerate(rest, 1)
        if line["type"] == "trial"
    ]
    LOG.write_text("".join(json.dumps(line) + "\n" for line in [run, *passed]))
    assert report("best", LOG)["tasks"][0]["config"] != winner
    for _ in range(2):
        (task,) = report("tune", "workload.json", "--log", LOG, status=status)["tasks"]
        assert (task["task"], task["config"]) == (key, winner)
