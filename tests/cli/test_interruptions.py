"""Nothing measured is lost, whatever is killed and whenever."""

import json
import os
import random
import signal
import time
from pathlib import Path

import pytest
from harness import (
    TIMEOUT_SECONDS,
    autotune,
    check_log,
    complete_lines,
    processes_in,
    records,
    running,
    trials,
    wait_for_trials,
    wait_until,
)


def test_kill_9_at_random_moments_loses_and_repeats_nothing(
    workload: Path, log: Path, tmp_path: Path
) -> None:
    moments = random.Random(1)
    with running("tune", workload, "--time", "1h") as run:
        wait_for_trials(run, log, 1)
        assert len(processes_in(tmp_path)) > 1
    for _ in range(20):
        before = complete_lines(log)
        with running("resume", log) as run:
            # Some die as they start, and the others while they measure.
            if moments.random() < 0.6:
                wait_for_trials(run, log, len(trials(log)) + 1)
            time.sleep(moments.uniform(0, 0.1))
        assert run.returncode == -signal.SIGKILL
        assert log.read_bytes().startswith(before)
        wait_until(lambda: not processes_in(tmp_path), "the builders and the worker have ended")

    survivors = trials(log)
    autotune("resume", log, "--trials", 3)
    assert trials(log)[:-3] == survivors
    check_log(log)
    assert sorted(tmp_path.iterdir()) == [workload, log]


def test_resume_trims_a_torn_line_and_spends_what_was_left(workload: Path, log: Path) -> None:
    autotune("tune", workload, "--trials", 10)
    lines = log.read_bytes().splitlines(keepends=True)
    whole = b"".join(lines[:5])
    log.write_bytes(whole + lines[5][:40])
    autotune("resume", log)
    assert log.read_bytes().startswith(whole)
    assert len(trials(log)) == 10
    check_log(log)

    autotune("resume", log)
    assert len(trials(log)) == 10


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_with_its_results(sent: signal.Signals, workload: Path, log: Path) -> None:
    with running("tune", workload, "--time", "1h", "--json") as run:
        wait_for_trials(run, log, 4)
        os.killpg(run.pid, sent)  # to the whole group, as a terminal does
        output, _ = run.communicate(timeout=TIMEOUT_SECONDS)
    assert run.returncode == 128 + sent
    assert sum(task["trials"] for task in json.loads(output)["tasks"]) == len(trials(log))
    check_log(log)


def test_a_second_writer_is_refused_while_readers_are_not(workload: Path, log: Path) -> None:
    with running("tune", workload, "--time", "1h") as run:
        wait_for_trials(run, log, 2)
        for arguments in (["tune", workload, "--trials", 1], ["resume", log], ["prune", log, "-o", log]):
            assert log.name in autotune(*arguments, status=2).stderr
        autotune("analyze", log)
        wait_for_trials(run, log, len(trials(log)) + 1)
    assert [record["type"] for record in records(log)].count("run") == 1
