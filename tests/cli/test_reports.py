"""analyze, best and prune, over logs that the tests write."""

import fcntl
import json
from pathlib import Path

from harness import autotune, report, winners


def trial(name: str, tile: int, seconds: float | None, target: str = "chip") -> str:
    """A failure if there are no seconds. Tile 0 is the default."""
    record = {"v": 1, "type": "trial", "task": f"key-{name}", "name": name, "target": target}
    outcome = {"error_no": 0, "costs": [seconds]} if seconds else {"error_no": 7, "costs": []}
    return json.dumps(record | outcome | {"config": {"tile": tile}, "default": tile == 0}) + "\n"


def write(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


CONV = trial("conv", 0, 4) + trial("conv", 1, None) + trial("conv", 2, 1) + trial("conv", 3, 2)


def test_analyze_counts_codes_and_numbers_the_lines_it_cannot_read() -> None:
    log = CONV + 'garbage\n{"v": 2}\n{"v": 1, "ty'
    analysis = report("analyze", "-", stdin=log)
    assert analysis["records"] == 4
    assert analysis["error_no"] == analysis["tasks"][0]["error_no"] == {"0": 3, "7": 1}
    assert analysis["tasks"][0]["best_seconds"] == 1
    assert analysis["unreadable_lines"] == [5, 7]
    assert analysis["newer_version_lines"] == [6]
    assert analysis["verdict"]["kind"] == "healthy"
    text = autotune("analyze", "-", stdin=log)
    assert "run time-out" in text.stdout
    assert "line 5" in text.stderr


def test_analyze_says_where_a_run_got_stuck() -> None:
    log = CONV + "".join(trial("conv", tile, None) for tile in range(10, 30))
    verdict = report("analyze", "-", stdin=log)["verdict"]
    assert (verdict["kind"], verdict["since_line"]) == ("stuck", 5)


def test_text_from_a_log_cannot_drive_the_terminal() -> None:
    log = CONV + trial("\x1b[2J", 0, None, target="\x1b[31m")
    assert "\x1b" not in autotune("analyze", "-", stdin=log).stdout
    assert "\x1b" not in autotune("best", "-", stdin=log, status=1).stdout


def test_best_exits_1_and_names_a_task_without_a_result() -> None:
    best = report("best", "-", stdin=CONV + trial("pool", 0, None), status=1)
    assert [(task["name"], task["line"]) for task in best["tasks"]] == [("conv", 3)]
    assert [task["name"] for task in best["missing"]] == ["pool"]
    assert report("best", "-", status=1)["tasks"] == []


def test_best_names_the_file_and_compares_targets(tmp_path: Path) -> None:
    first = write(tmp_path / "first.log", CONV)
    second = write(tmp_path / "second.log", trial("conv", 0, 3, target="board"))
    best = report("best", first, second)
    assert [(task["file"], task["line"]) for task in best["tasks"]] == [(str(first), 3), (str(second), 1)]
    assert {total["target"]: total["seconds"] for total in best["totals"]} == {"chip": 1, "board": 3}
    assert "3.00x" in autotune("best", first, second).stdout


def test_best_tells_stale_from_missing(tmp_path: Path) -> None:
    tasks = [{"name": name, "op": "matmul", "m": m, "n": 8, "k": 8} for name, m in (("conv", 4), ("new", 8))]
    workload = write(tmp_path / "workload.json", json.dumps({"version": 1, "tasks": tasks}))
    best = report("best", "-", "--workload", workload, stdin=CONV, status=1)
    assert {task["name"]: task["status"] for task in best["missing"]} == {"conv": "stale", "new": "missing"}


def test_an_export_gives_the_same_winners_and_never_replaces_its_log(tmp_path: Path) -> None:
    log = write(tmp_path / "tune.log", CONV)
    autotune("best", log, "-o", tmp_path / "best.log")
    assert winners(tmp_path / "best.log") == winners(log) == [("conv", {"tile": 2}, 1, 4)]
    autotune("best", log, "-o", log, status=2)
    assert log.read_text() == CONV


def test_prune_replaces_its_input_and_keeps_what_it_cannot_read(tmp_path: Path) -> None:
    log = write(tmp_path / "tune.log", CONV + "garbage\n")
    assert report("prune", log, "-o", log)["kept_records"] == 2
    assert log.read_text() == trial("conv", 0, 4) + trial("conv", 2, 1) + "garbage\n"
    assert list(tmp_path.iterdir()) == [log]


def test_prune_leaves_a_log_alone_while_a_tuner_has_it(tmp_path: Path) -> None:
    log = write(tmp_path / "tune.log", CONV)
    with log.open("a") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another autotune process" in autotune("prune", log, "-o", log, status=2).stderr
        assert autotune("prune", log, "-o", "-", "--keep", 3).stdout == CONV.replace(
            trial("conv", 1, None), ""
        )
    assert log.read_text() == CONV


def test_a_file_that_is_no_log_is_refused(tmp_path: Path) -> None:
    workload = write(tmp_path / "workload.json", '{"version": 1, "tasks": []}\n')
    for arguments in (["analyze"], ["best"], ["prune", "-o", tmp_path / "out.log"]):
        assert "not an autotune log" in autotune(*arguments, workload, status=2).stderr
    assert list(tmp_path.iterdir()) == [workload]
