"""Real runs, from a workload to its reports."""

import json
import os
import pty
import re
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from harness import EXAMPLES, SMALL_TASKS, autotune, check_log, command, records, report, trials, winners


@pytest.mark.parametrize("tuner", ["xgb", "ga", "random", "grid"])
def test_every_tuner_runs_awkward_shapes_without_a_failure(tuner: str, log: Path) -> None:
    awkward = EXAMPLES / "awkward.json"
    names = sorted(task["name"] for task in json.loads(awkward.read_text())["tasks"])
    autotune("tune", awkward, "--log", log, "--tuner", tuner, "--trials", 64)
    check_log(log)
    assert len(trials(log)) == 64
    first = trials(log)[: len(names)]
    assert sorted(trial["name"] for trial in first if trial["default"]) == names
    assert report("best", log, "--workload", awkward)["missing"] == []


def test_the_reports_agree_with_the_log_and_each_other(workload: Path, log: Path) -> None:
    tuned = report("tune", workload, "--trials", 16)
    check_log(log)
    assert {record["type"] for record in records(log)} == {"run", "trial", "final", "end"}

    analysis = report("analyze", log)
    assert (analysis["records"], analysis["error_no"]) == (16, {"0": 16})
    assert analysis["verdict"]["kind"] == "healthy"
    assert {task["name"]: task["trials"] for task in analysis["tasks"]} == Counter(
        t["name"] for t in trials(log)
    )

    best = report("best", log)["tasks"]
    assert {task["name"]: task["config"] for task in best} == {t["name"]: t["config"] for t in tuned["tasks"]}
    for task in best:
        assert records(log)[task["line"] - 1]["config"] == task["config"]
        assert 0 < task["seconds"] <= task["default_seconds"]


def test_a_second_tune_builds_on_the_log(workload: Path, log: Path) -> None:
    autotune("tune", workload, "--trials", 6)
    before = log.read_bytes()
    autotune("tune", workload, "--trials", 5, "--task", "dense")
    assert log.read_bytes().startswith(before)
    assert [trial["name"] for trial in trials(log)[6:]] == ["dense"] * 5
    check_log(log)


def test_a_pruned_log_has_the_same_winners_and_resumes(workload: Path, log: Path) -> None:
    autotune("tune", workload, "--trials", 16)
    before = winners(log)
    workload.unlink()
    autotune("prune", log, "-o", log, "--keep", 1)
    assert len(trials(log)) == len(SMALL_TASKS)
    assert winners(log) == before
    autotune("resume", log, "--trials", 4)
    assert len(trials(log)) == len(SMALL_TASKS) + 4
    check_log(log)


def test_another_log_guides_the_search_but_is_not_copied(workload: Path, log: Path, tmp_path: Path) -> None:
    autotune("tune", workload, "--trials", 12, "--threads", 1, "--cache", "cold")
    second = tmp_path / "second.log"
    autotune("tune", workload, "--log", second, "--trials", 6, "--learn-from", log)
    check_log(second)
    assert len(trials(second)) == 6
    assert len(report("best", log, second)["totals"]) == 2


def test_json_lines_are_tuned_from_standard_input(log: Path) -> None:
    lines = "".join(json.dumps(task) + "\n" for task in SMALL_TASKS)
    result = autotune("tune", "-", "--log", log, "--trials", 2, stdin=lines)
    assert all(task["name"] in result.stdout for task in SMALL_TASKS)
    assert "\x1b" not in result.stdout + result.stderr


def test_too_few_trials_for_every_task_exit_1(workload: Path) -> None:
    assert len(report("tune", workload, "--trials", 1, status=1)["missing"]) == 1


def test_a_terminal_gets_a_live_table_without_colour_on_request(workload: Path) -> None:
    ours, theirs = pty.openpty()
    shown = b""
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    with subprocess.Popen(
        command("tune", workload, "--trials", 6), stdout=subprocess.DEVNULL, stderr=theirs, env=environment
    ) as run:
        os.close(theirs)
        with (
            open(ours, "rb", buffering=0) as terminal,
            suppress(OSError),
        ):  # a closed terminal reads as an error
            while piece := terminal.read(4096):
                shown += piece
    assert run.returncode == 0
    assert b"GFLOP/s" in shown
    assert re.search(rb"\x1b\[\d*[AFJK]", shown)
    assert not re.search(rb"\x1b\[[\d;]*m", shown)
