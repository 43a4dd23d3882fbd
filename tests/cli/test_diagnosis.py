"""A broken set-up is told from a bad config, with real processes and signals; `doctor` and `replay`."""

import json
import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from harness import (
    SANITIZED,
    autotune,
    check_log,
    needs_toolkit,
    processes_in,
    records,
    report,
    running,
    trials,
    wait_for_trials,
    write_workload,
)

LOG = Path("own.log")
SOURCE = """#include <unistd.h>
void k(int* y) {
  if (MODE == 1) *(volatile int*)0 = 0;
  if (MODE == 3) usleep(400000);
  for (int i = 0; i < 8; ++i) y[i] = i + (MODE == 2 && i == 5);
}"""
TINY = {"name": "outer", "op": "matmul", "m": 40, "n": 50, "k": 1}


def own_kernel(modes: list[int]) -> Path:
    Path("k.c").write_text(SOURCE)
    output = {"name": "y", "role": "output", "dtype": "int32", "shape": [8], "expected_value": "i"}
    task = {"op": "kernel", "language": "c", "source": "k.c", "entry": "k", "knobs": {"MODE": modes}}
    return write_workload(Path("own.json"), [task | {"name": "own", "arguments": [output]}])


def line_of(log: Path, **fields: Any) -> int:
    return next(n for n, record in enumerate(records(log), 1) if fields.items() <= record.items())


def check_refusal(said: str, log: Path, stage: str, cause: str) -> None:
    assert f"at the {stage} stage" in said
    assert cause in said
    assert f"autotune resume {log.name}" in said
    assert trials(log) == []
    check_log(log)


def test_a_compiler_that_is_broken_from_the_start_is_named_and_resume_completes() -> None:
    compiler = Path("compiler")
    compiler.write_text("#!/bin/sh\necho out of order; exit 1\n")
    compiler.chmod(0o755)
    flags = ["--cc", "./compiler"]
    said = autotune("tune", own_kernel([0, 3]), "--trials", 2, "--cache", "cold", *flags, status=3).stderr
    check_refusal(said, LOG, "compile", "out of order")
    assert "--cc ./compiler" in said
    assert report("doctor", "--target", "cpu", *flags, status=3)["targets"][1]["stage"] == "compile"
    assert report("analyze", LOG)["records"] == 0
    compiler.write_text('#!/bin/sh\nexec cc "$@"\n')
    autotune("resume", LOG, *flags)
    assert [(trial["error_no"], trial["cache"]) for trial in trials(LOG)] == [(0, "cold")] * 2


def test_a_worker_that_is_broken_from_the_start_is_named_and_resume_completes(
    workload: Path, log: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    Path("breaker.c").write_text("""#include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        __attribute__((constructor)) static void fail(int count, char** words) {
          if (count > 1 && strcmp(words[1], "serve") == 0) fputs("libgone.so is gone", stderr), exit(127);
        }""")
    assert os.system("cc -shared -fPIC breaker.c -o breaker.so") == 0
    with monkeypatch.context() as broken:
        broken.setenv("LD_PRELOAD", str(Path("breaker.so").resolve()))
        check_refusal(autotune("tune", workload, "--trials", 3, status=3).stderr, log, "start", "libgone.so")
    autotune("resume", log)
    assert [trial["error_no"] for trial in trials(log)] == [0] * 3


@needs_toolkit
@pytest.mark.parametrize(
    ("orders", "stage", "cause"),
    [
        ({"STAND_IN_DEVICES": "0"}, "start", "no CUDA"),
        ({"STAND_IN_FAULT": "719", "STAND_IN_LAUNCH": "1", "STAND_IN_LASTS": "device"}, "launch", "failure"),
    ],
)
def test_a_driver_that_is_broken_from_the_start_is_named_and_resume_completes(
    stand_in: pytest.MonkeyPatch, log: Path, orders: dict[str, str], stage: str, cause: str
) -> None:
    workload = write_workload(log.with_suffix(".json"), [TINY])
    with stand_in.context() as broken:
        for name, value in orders.items():
            broken.setenv(name, value)
        said = autotune("tune", workload, "--target", "cuda", "--trials", 1, status=3).stderr
    check_refusal(said, log, stage, cause)
    autotune("resume", log)
    assert [trial["error_no"] for trial in trials(log)] == [0]


def test_processes_killed_or_stopped_from_outside_get_no_config_blamed(
    workload: Path, log: Path, tmp_path: Path
) -> None:
    chance = random.Random(1)
    with running("tune", workload, "--tuner", "random", "--trials", 100_000) as tuner:
        wait_for_trials(tuner, log, 2)
        blows = 0
        while blows < 50:
            time.sleep(chance.uniform(0.02, 0.2) * (8 if SANITIZED else 1))  # it restarts more slowly
            assert tuner.poll() is None
            with suppress(ProcessLookupError, IndexError):
                victim = chance.choice([pid for pid in processes_in(tmp_path) if pid != tuner.pid])
                os.kill(victim, chance.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP]))
                blows += 1
        wait_for_trials(tuner, log, len(trials(log)) + 20)
        tuner.terminate()
        assert tuner.wait() == 143
    autotune("resume", log, "--trials", 10)
    assert records(log)[-1]["type"] == "end"
    assert [trial for trial in trials(log) if trial.get("blame") == "config"] == []
    last_word = {(trial["task"], json.dumps(trial["config"])): trial["error_no"] for trial in trials(log)}
    assert set(last_word.values()) == {0}


def test_a_compiler_whose_pass_is_killed_gets_no_config_blamed() -> None:
    Path("pass").write_text('#!/bin/sh\ngrep -qs "MODE 3" "$TMPDIR"/*.c && kill -9 $$\nexec "$@"\n')
    Path("compiler").write_text('#!/bin/sh\nexec gcc -wrapper "$PWD/pass" "$@"\n')
    for script in ("pass", "compiler"):
        Path(script).chmod(0o755)
    autotune("tune", own_kernel([0, 3]), "--trials", 2, "--cc", "./compiler")
    assert [trial.get("blame") for trial in trials(LOG)] == [None, "environment"]


def test_a_higher_limit_retries_the_time_outs_once() -> None:
    autotune("tune", own_kernel([0, 3]), "--trials", 2, "--run-timeout", "200ms")
    assert [trial["error_no"] for trial in trials(LOG)] == [0, 7]
    autotune("resume", LOG, "--run-timeout", "100ms", "--trials", 5)
    assert len(trials(LOG)) == 2
    assert "retry" in autotune("resume", LOG, "--run-timeout", "20s").stderr
    autotune("resume", LOG, "--run-timeout", "30s")
    assert [trial["error_no"] for trial in trials(LOG)] == [0, 7, 0]


def test_replay_shows_a_failure_whole_and_leaves_the_log_alone() -> None:
    autotune("tune", own_kernel([0, 1, 2]), "--trials", 3)
    before = LOG.read_bytes()
    crash = autotune("replay", LOG, "--line", line_of(LOG, error_no=4), "--show", "source", status=1).stdout
    assert crash.count("SIGSEGV") == 2
    assert "#define MODE 1" in crash
    wrong = report("replay", LOG, "--line", line_of(LOG, error_no=5), status=1)
    assert wrong["config"] == {"MODE": 2}
    assert "y[5]" in wrong["fresh"]["message"]
    assert "no trial" in autotune("replay", LOG, "--line", 1, status=2).stderr
    assert "no trial" in autotune("replay", LOG, "--line", 99, status=2).stderr
    assert LOG.read_bytes() == before


def test_replay_times_a_generated_kernel_again(workload: Path, log: Path) -> None:
    autotune("tune", workload, "--trials", 2)
    shown = report("replay", log, "--line", 2, "--show", "asm")
    assert shown["logged"]["costs"] == trials(log)[0]["costs"]
    assert shown["fresh"]["seconds"] > 0
    assert shown["fresh"]["target"] == shown["logged"]["target"]
    assert "ret" in shown["listing"]


def test_doctor_minds_a_missing_target_only_if_it_is_asked_for(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    found = report("doctor")
    statuses = {target["target"]: target["status"] for target in found["targets"]}
    assert statuses == {"cpu": "works", "c": "works", "cuda": "absent", "opencl": "absent"}
    assert found["targets"][0]["compiler"] == "LLVM " + found["versions"]["llvm"]
    assert "hint:" in autotune("doctor", "--target", "opencl", status=3).stdout


@needs_toolkit
def test_doctor_tells_a_card_that_cannot_launch(stand_in: pytest.MonkeyPatch) -> None:
    for name, value in {"FAULT": "700", "LAUNCH": "1", "LASTS": "device"}.items():
        stand_in.setenv(f"STAND_IN_{name}", value)
    card = next(target for target in report("doctor", status=3)["targets"] if target["target"] == "cuda")
    assert (card["status"], card["stage"]) == ("broken", "launch")
