"""Recorded spaces: the search with no analytic prior, learning from another device, and T4."""

import itertools
import json
from pathlib import Path

from harness import autotune, check_log, report, trials, write_workload


def workload_for(folder: Path, device: str, slowness: float) -> Path:
    """A bowl around 64 threads, a tile of 6 and mode 2, in which large blocks fail."""
    rows = ["threads,tile,unroll,mode,time_ms,status"]
    for threads, tile, unroll, mode in itertools.product(
        range(16, 257, 16), range(1, 9), (1, 2, 4, 8), range(4)
    ):
        time = (
            slowness
            * (1 + abs(threads - 64) / 64)
            * (1 + abs(tile - 6) / 4)
            * (1 + (mode != 2))
            * (1 + 1 / unroll)
        )
        result = ",runtime_error" if threads * tile > 1024 else f"{time},ok"
        rows.append(f"{threads},{tile},{unroll},{mode},{result}")
    (folder / f"{device}.csv").write_text("\n".join(rows))
    return write_workload(folder / f"{device}.json", [{"op": "recorded", "table": f"{device}.csv"}])


BEST = {"threads": 64, "tile": 6, "unroll": 8, "mode": 2}


def test_the_search_finds_one_config_in_2048_and_resumes_without_the_table(tmp_path: Path, log: Path) -> None:
    autotune("tune", workload_for(tmp_path, "a", 1), "--log", log, "--trials", 40)
    (tmp_path / "a.csv").unlink()
    autotune("resume", log, "--trials", 60)
    check_log(log, may_fail=True)
    assert len(trials(log)) == 100
    [winner] = report("best", log)["tasks"]
    assert (winner["config"], winner["seconds"]) == (BEST, 1.125e-3)
    for trial in trials(log):
        assert trial["error_no"] == (4 if trial["config"]["threads"] * trial["config"]["tile"] > 1024 else 0)


def test_another_device_guides_the_search_but_lends_no_time(tmp_path: Path, log: Path) -> None:
    teacher = tmp_path / "a.log"
    autotune("tune", workload_for(tmp_path, "a", 1), "--log", teacher, "--trials", 100)
    autotune("tune", workload_for(tmp_path, "b", 2), "--log", log, "--trials", 3, "--learn-from", teacher)
    [winner] = report("best", log)["tasks"]
    assert (winner["config"], winner["seconds"]) == (BEST, 2.25e-3)


def test_analyze_writes_t4(tmp_path: Path, log: Path) -> None:
    autotune("tune", workload_for(tmp_path, "a", 1), "--log", log, "--trials", 30, "--tuner", "random")
    autotune("analyze", log, "--t4", tmp_path / "t4.json")
    results = json.loads((tmp_path / "t4.json").read_text())["results"]
    assert {result["invalidity"] for result in results} == {"correct", "runtime"}
    for result, trial in zip(results, trials(log), strict=True):
        assert result["configuration"] == trial["config"]
        assert result["times"]["runtimes"] == [cost * 1e3 for cost in trial["costs"]]
        assert result["correctness"] == (trial["error_no"] == 0)
    autotune("analyze", log, "--t4", log, status=2)


def test_the_unnamed_index_column_of_pandas_is_no_knob(log: Path) -> None:
    Path("t.csv").write_text(",tile,time_ms,status\n0,1,2.0,ok\n1,2,1.0,ok\n")
    workload = write_workload(Path("t.json"), [{"op": "recorded", "table": "t.csv"}])
    assert report("tune", workload, "--log", log)["tasks"][0]["config"] == {"tile": 2}


def test_a_poor_teacher_changes_no_trial_but_those_that_it_suggests(tmp_path: Path, log: Path) -> None:
    teacher, taught = tmp_path / "teacher.log", tmp_path / "taught.log"
    workload = workload_for(tmp_path, "a", 1)
    autotune("tune", workload_for(tmp_path, "b", 2), "--log", teacher, "--trials", 3, "--tuner", "grid")
    autotune("tune", workload, "--log", log, "--trials", 20)
    autotune("tune", workload, "--log", taught, "--trials", 22, "--learn-from", teacher)
    alone = [trial["config"] for trial in trials(log)]
    suggested = [trial["config"] for trial in trials(teacher)[1:]]
    assert [trial["config"] for trial in trials(taught) if trial["config"] not in suggested][:20] == alone
