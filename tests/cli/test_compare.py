"""compare, and what best and analyze say of two versions of a kernel."""

import json
from pathlib import Path
from typing import Any

import pytest
from harness import autotune, copy_cases, report

OLD, NEW = Path("old.log"), Path("new.log")


def trial(
    name: str, seconds: float | None, target: str = "chip", version: str = "", error_no: int = 4
) -> str:
    record = {"v": 1, "type": "trial", "task": name + version, "name": name, "target": target}
    outcome = {"error_no": 0, "costs": [seconds]} if seconds else {"error_no": error_no, "costs": []}
    return json.dumps(record | outcome | {"config": {"tile": seconds}}) + "\n"


def compared(old: str, new: str, *flags: str, status: int = 0) -> list[Any]:
    OLD.write_text(old)
    NEW.write_text(new)
    tasks: list[Any] = report("compare", OLD, NEW, *flags, status=status)["tasks"]
    return tasks


def times(tasks: list[Any]) -> list[tuple[Any, ...]]:
    return [(t["name"], t["old_seconds"], t["new_seconds"], t["ratio"], t["status"]) for t in tasks]


def test_tasks_are_paired_by_name_whatever_their_keys_and_order() -> None:
    old = trial("a", 2) + trial("b", 4) + trial("gone", 1) + trial("broken", 1) + trial("never", None)
    new = trial("fresh", 3) + trial("b", 1, version="2") + trial("a", 3) + trial("broken", None)
    assert times(compared(old, new)) == [
        ("a", 2, 3, 1.5, "slower"),
        ("b", 4, 1, 0.25, "faster"),
        ("gone", 1, None, None, "lost"),
        ("broken", 1, None, None, "lost"),
        ("never", None, None, None, "failed"),
        ("fresh", None, 3, None, "new"),
    ]
    text = autotune("compare", OLD, "-", stdin=new).stdout
    assert "1.50x" in text and "every trial failed" in text and "2 lost" in text


@pytest.mark.parametrize("limit", ["5%", "5", "0.05", "5.0 %"])
def test_the_limit_is_five_percent_however_it_is_spelt(limit: str) -> None:
    compared(trial("a", 0.02), trial("a", 0.021), "--fail-over", limit)
    compared(trial("a", 0.02), trial("a", 0.0211), "--fail-over", limit, status=1)


@pytest.mark.parametrize("limit", ["", "%", "-5%", "nan", "5x"])
def test_a_limit_that_is_no_percentage_is_refused(limit: str) -> None:
    OLD.write_text(trial("a", 1))
    assert "--fail-over" in autotune("compare", OLD, OLD, "--fail-over", limit, status=2).stderr


def test_a_lost_task_fails_and_a_new_one_does_not() -> None:
    compared(trial("a", 1), trial("a", 1) + trial("b", 1) + trial("c", None), "--fail-over", "0%")
    compared(trial("a", 1) + trial("b", 1), trial("a", 1), "--fail-over", "50%", status=1)
    compared(trial("a", 1), "", "--fail-over", "50%", status=1)


def test_only_the_new_logs_wrong_answers_fail() -> None:
    right, wrong = trial("a", 1), trial("a", 1) + trial("a", None, error_no=5)
    compared(wrong, right, "--fail-on-wrong")
    compared(right, wrong, "--fail-over", "5%")
    compared(right, wrong, "--fail-on-wrong", status=1)


def test_the_latest_definition_stands_for_a_name() -> None:
    old = trial("a", 9) + trial("a", 1, version="2") + trial("a", 8)
    assert times(compared(old, trial("a", 1) + trial("a", 4, version="3"))) == [("a", 8, 4, 0.5, "faster")]


def test_targets_are_paired_by_likeness() -> None:
    old = (
        trial("a", 1, "cuda/A100/sm_80/108u/warm")
        + trial("a", 10, "cpu/Xeon/avx2/4t/warm")
        + trial("a", 7, "x")
    )
    new = (
        trial("a", 7, "x") + trial("a", 20, "cpu/EPYC/avx2/8t/warm") + trial("a", 3, "cuda/T4/sm_75/40u/warm")
    )
    assert [task["ratio"] for task in compared(old, new)] == [3, 2, 1]
    assert "in the old log, and cuda/T4" in autotune("compare", OLD, NEW).stdout
    assert [task["status"] for task in compared(old, trial("a", 7, "x"))] == ["lost", "lost", "same"]
    assert [task["ratio"] for task in compared(old, new, "--target", "CPU")] == [2]
    autotune("compare", OLD, NEW, "--target", "opencl", status=2)


def test_bad_input_is_refused_and_damage_is_reported() -> None:
    OLD.write_text(trial("a", 1))
    NEW.write_text(trial("a", 1) + "garbage\n")
    assert report("compare", OLD, NEW)["skipped"][0]["file"] == str(NEW)
    autotune("compare", "-", "-", status=2)
    assert "absent.log" in autotune("compare", OLD, "absent.log", status=2).stderr


def test_case_sizes_two_versions() -> None:
    copy_cases("cases/kernels")
    autotune("tune", "sizes.json", "--trials", 8, "--log", "a.log")
    with Path("sizes.c").open("a") as source:
        source.write("// edit\n")
    autotune("tune", "sizes.json", "--trials", 8, "--log", "b.log")
    text = autotune("best", "a.log", "b.log").stdout
    assert "earlier version" in text and "autotune compare a.log b.log" in text
    assert "earlier version" not in autotune("best", "b.log").stdout

    old, new = (
        {task["name"]: task["seconds"] for task in report("best", log)["tasks"]} for log in ("a.log", "b.log")
    )
    both = report("best", "a.log", "b.log")
    assert {task["name"]: task["seconds"] for task in both["earlier_versions"]} == old
    assert {
        task["name"]: (task["old_seconds"], task["new_seconds"], task["ratio"])
        for task in report("compare", "a.log", "b.log")["tasks"]
    } == {name: (old[name], new[name], new[name] / old[name]) for name in ("small", "large")}

    # What is exported, and what stands for the name in a joined log, is the present version.
    autotune("analyze", "a.log", "b.log", "--t4", "t4.json")
    assert {task["task"] for task in report("best", "t4.json")["tasks"]} == {
        task["task"] for task in both["tasks"]
    }
    joined = Path("a.log").read_text() + Path("b.log").read_text()
    assert [task["ratio"] for task in report("compare", "b.log", "-", stdin=joined)["tasks"]] == [1, 1]

    slow = "for (volatile int wait = 0; wait < 100000; ++wait) {}\n  for (int i"
    Path("sizes.c").write_text(Path("sizes.c").read_text().replace("for (int i", slow))
    autotune("tune", "sizes.json", "--trials", 2, "--log", "c.log")
    autotune("compare", "a.log", "c.log", "--fail-over", "1000%", status=1)
