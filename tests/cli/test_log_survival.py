"""The log keeps every trial, whatever its neighbours do to it."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    PROGRAMS,
    TIMEOUT_SECONDS,
    autotune,
    check_log,
    report,
    running,
    shell,
    trials,
    wait_for_trials,
    wait_until,
    write_workload,
)

WORKLOAD, LOG = Path("mm.json"), Path("mm.log")


@pytest.fixture(autouse=True)
def matmul(leaves_nothing):
    write_workload(WORKLOAD, [{"op": "matmul", "m": 32, "n": 32, "k": 32}])


def results_after(mishap):
    with running("tune", WORKLOAD, "--time", "1h", "--json") as run:
        wait_for_trials(run, LOG, 4)
        shell(mishap)
        wait_until(
            lambda: any(log.read_bytes().count(b"\n") > 30 for log in Path().glob("*.log")), "it goes on"
        )
        run.send_signal(signal.SIGINT)
        return json.loads(run.communicate(timeout=TIMEOUT_SECONDS)[0])


@pytest.mark.parametrize(
    "mishap", ["sed -i /nothing/d mm.log", "mv mm.log moved", "rm mm.log", ": > mm.log", "sed -i 1d mm.log"]
)
def test_a_log_that_is_replaced_moved_or_deleted_during_the_run_is_written_again(mishap):
    assert results_after(mishap)["new_trials"] == len(trials(LOG))
    check_log(LOG)
    autotune("resume", LOG, "--trials", 1)


def test_a_users_file_that_takes_the_logs_place_is_kept_too():
    results = results_after("echo mine > notes && mv notes mm.log")
    assert LOG.read_text() == "mine\n"
    assert (results["log"], results["new_trials"]) == ("mm-2.log", len(trials(Path("mm-2.log"))))


@pytest.mark.parametrize(
    "redirection", ["> mm.log 2>&1", "> mm.log", "2> mm.log", ">> mm.log 2>&1", "2>&1 | tee mm.log"]
)
def test_the_runs_own_output_stays_out_of_its_log(redirection):
    printed = shell(f"autotune tune mm.json --trials 4 {redirection}")
    check_log(LOG)
    assert len(trials(LOG)) == 4
    aside = "".join(path.read_text() for path in Path().glob("mm.log.console"))
    assert "4 new trials" in printed.stdout + printed.stderr + aside
    shell("autotune resume mm.log --trials 1 >> mm.log 2>&1")
    check_log(LOG)
    assert len(trials(LOG)) == 5


def test_a_torn_line_does_not_swallow_the_next_logs_first():
    write_workload(Path("b.json"), [{"name": "b", "op": "matmul", "m": 8, "n": 8, "k": 8}])
    shell("autotune tune mm.json --trials 2 && autotune tune b.json --trials 2")
    shell("head -c -40 mm.log | cat - b.log > j.log")
    assert report("analyze", "j.log")["unreadable_lines"] == [LOG.read_text().count("\n")]
    autotune("best", "j.log", "--emit", "out")
    assert len(json.loads(Path("out/manifest.json").read_text())["kernels"]) == 2
    assert [task["name"] for task in report("resume", "j.log", "--trials", 1)["tasks"]] == ["b"]


def test_without_flock_a_log_still_has_one_writer_and_outlives_a_killed_one(monkeypatch):
    subprocess.run(["cc", "-shared", "-fPIC", PROGRAMS / "no_flock.c", "-o", "no_flock.so"], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(Path("no_flock.so").resolve()))
    with running("tune", WORKLOAD, "--time", "1h") as run:
        wait_for_trials(run, LOG, 2)
        for arguments in (["tune", WORKLOAD, "--trials", 1], ["prune", LOG, "-o", LOG]):
            assert "mm.log.lock" in autotune(*arguments, status=2).stderr
    autotune("resume", LOG, "--trials", 1)
    check_log(LOG)
    assert not Path("mm.log.lock").exists()
