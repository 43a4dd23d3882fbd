"""T4 results and Kernel Tuner's cache files, made up in the shapes that their tools write."""

import gzip
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from harness import SMALL_TASKS, autotune, check_log, report, shared, trials, write_workload

FILE = Path("results.json")
FAILURES = {
    "CompilationFailedConfig": "compile",
    "RuntimeFailedConfig": "runtime",
    "InvalidConfig": "constraints",
}
# Milliseconds, by block. The second knob has what a scanner of brackets might trip over.
TIMES: dict[int, Any] = {
    16: 4.0,
    32: 0.5,
    64: "CompilationFailedConfig",
    128: 2.0,
    256: "RuntimeFailedConfig",
    512: "InvalidConfig",
}
ODD = 'a"]},\\'
BEST = {"block": 32, "type": ODD}


def t4_results(scale: float = 1, unit: str = "", spell: Callable[[int], Any] = int) -> list[Any]:
    return [
        {
            "timestamp": "2023-12-22 09:54:05.502007+00:00",
            "configuration": {"block": spell(block), "type": ODD},
            "times": {
                "compilation": 1000 * scale,
                "runtimes": [] if time in FAILURES else [time * scale] * 3,
            },
            "invalidity": FAILURES.get(time, "correct"),
            "correctness": 1,
            "measurements": [
                {"name": "GB/s", "value": float("nan"), "unit": ""},
                {"name": "time", "value": time if time in FAILURES else time * scale, "unit": unit},
            ],
            "objectives": ["time"],
        }
        for block, time in TIMES.items()
    ]


def t4(results: list[Any], **metadata: str) -> dict[str, Any]:
    return {"schema_version": "1.0.0", "metadata": metadata, "results": results}


def open_cache(times: dict[int, Any] = TIMES, size: int = 4096) -> str:
    """As it is during a run."""
    header = {
        "device_name": "A100",
        "kernel_name": "gemm",
        "problem_size": [size],
        "tune_params_keys": ["block", "type"],
    }
    text = json.dumps(
        header | {"tune_params": {"block": list(times), "type": [ODD]}, "cache": {}}, indent=""
    )[:-3]
    for block, time in times.items():
        entry = {"block": block, "type": ODD, "time": time, "compile_time": 1000, "GB/s": 7}
        text += "\n" + json.dumps({f"{block},{ODD}": entry})[1:-1] + ","
    return text


CLOSED_CACHE = open_cache()[:-1] + "}\n}"
FILES: dict[str, bytes] = {
    "hub": gzip.compress(json.dumps(t4(t4_results(), timeunit="miliseconds"), indent=4).encode()),
    "old Kernel Tuner": json.dumps({"results": t4_results(unit="ms"), "schema_version": "1.0.0"}).encode(),
    "unit last": json.dumps({"results": t4_results(1e-3), "metadata": {"timeunit": "seconds"}}).encode(),
    "KTT": json.dumps(
        t4(t4_results(1e3, spell=str), timeunit="Microseconds"), indent=2, sort_keys=True
    ).encode(),
    "runtimes only": json.dumps(t4([each | {"measurements": []} for each in t4_results()])).encode(),
    "utf-16": json.dumps(t4(t4_results()), indent=1).replace("\n", "\r\n").encode("utf-16"),
    "long metadata": json.dumps(t4(t4_results(), machine="x" * 200_000)).encode(),
    "cache": CLOSED_CACHE.encode(),
    "open cache": open_cache().encode(),
    "open cache, no comma": open_cache()[:-1].encode(),
    "sorted cache": json.dumps(json.loads(CLOSED_CACHE), sort_keys=True).encode(),
}


def recorded(**fields: str) -> Path:
    return write_workload(Path("w.json"), [{"op": "recorded", "table": str(FILE)} | fields])


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_file_is_analysed_compared_and_replayed(kind: str) -> None:
    FILE.write_bytes(FILES[kind])
    analysis = report("analyze", FILE)
    assert (analysis["error_no"], analysis["skipped"]) == ({"0": 3, "1": 1, "3": 1, "4": 1}, [])
    assert analysis["seconds_lost"]["3"] == pytest.approx(1)
    [winner] = report("best", FILE)["tasks"]
    assert (winner["config"], winner["seconds"]) == (BEST, pytest.approx(0.5e-3))

    autotune("tune", recorded(name="gemm"), "--trials", 20)
    check_log(Path("w.log"), may_fail=True)
    assert {t["config"]["block"]: t["error_no"] for t in trials(Path("w.log"))} == {
        16: 0,
        32: 0,
        64: 3,
        128: 0,
        256: 4,
    }
    [pair] = report("compare", FILE, "w.log", "--fail-over", "0%")["tasks"]
    assert (pair["ratio"], pair["new_config"]) == (1, BEST)
    assert pair["name"] == ("gemm[4096]" if "cache" in kind else "gemm")


def test_case_results_t4() -> None:
    results = shared("cases/kernels") / "results_t4.json"
    [winner] = report("best", results)["tasks"]
    assert (winner["config"], winner["seconds"]) == ({"STEP": 8}, 1e-3)
    assert report("analyze", results)["verdict"]["kind"] == "healthy"
    workload = write_workload(Path("w.json"), [{"op": "recorded", "table": str(results)}])
    told = autotune("tune", workload, "--learn-from", results)
    assert "trials to learn from: 2" in told.stderr
    assert report("best", "w.log")["tasks"][0]["config"] == {"STEP": 8}


def test_a_cache_cut_at_any_byte_loses_only_its_last_entry() -> None:
    text = open_cache({16: 4.0, 32: 0.5})
    start = text.rindex("\n") + 1
    for cut in range(start + 1, len(text) - 1, 7):
        found = report("analyze", "-", stdin=text[:cut])
        assert (found["records"], found["unreadable_lines"]) == (1, [text.count("\n") + 1]), text[start:cut]
    FILE.write_text(text[:-9])
    assert report("tune", recorded())["tasks"][0]["config"]["block"] == 16


def test_a_damaged_result_costs_no_other_but_is_no_table() -> None:
    lines = [json.dumps(each) for each in t4_results()]
    lines[0] = lines[0].replace('"configuration"', '"config"')
    lines[3] = lines[3][:20]
    FILE.write_text('{"results": [\n' + ",\n".join(lines) + ",\n")
    found = report("best", FILE)
    assert (found["unreadable_lines"], found["tasks"][0]["line"]) == ([2, 5, 8], 3)
    assert "results.json: line 2" in autotune("tune", recorded(), status=2).stderr


@pytest.mark.parametrize(
    ("document", "told"),
    [
        ({"results": [{"command": "ls", "mean": 1}]}, '"configuration" is missing'),
        (t4(t4_results()[:2], timeunit="cycles"), '"cycles" is no unit of time'),
        ({"schema_version": "1.0.0", "metadata": {"hardware": {}}}, "not an autotune log"),
    ],
)
def test_other_documents_are_refused(document: Any, told: str) -> None:
    assert told in autotune("best", "-", stdin=json.dumps(document), status=2).stderr


def test_times_that_stand_for_failure_never_win() -> None:
    found = report("analyze", "-", stdin=open_cache({1: 1e20, 2: float("nan"), 3: 0, 4: -1, 5: 3.0}))
    assert (found["error_no"], found["tasks"][0]["best_seconds"]) == ({"0": 1, "failed": 4}, 3e-3)


def test_a_config_that_was_once_wrong_wins_nowhere() -> None:
    results = t4_results()
    FILE.write_text(json.dumps(t4([*results, results[1] | {"invalidity": "correctness"}, results[3]])))
    assert report("best", FILE)["tasks"][0]["config"]["block"] == 128
    verdict = report("analyze", FILE, "--fail-on-wrong", status=1)["verdict"]
    assert verdict["kind"] == "wrong" and "replay" not in verdict["next_step"]
    assert report("tune", recorded())["tasks"][0]["config"]["block"] == 128


def test_a_grid_that_ends_in_configs_that_do_not_fit_is_not_stuck() -> None:
    times = {block: 1.0 if block < 70 else "RuntimeFailedConfig" for block in range(100)}
    analysis = report("analyze", "-", stdin=open_cache(times))
    assert analysis["verdict"]["kind"] == "healthy"
    assert "block >= 70" in analysis["rules"][0]["message"]


def test_other_files_and_problem_sizes_are_other_tasks() -> None:
    joined = CLOSED_CACHE + "\n" + json.dumps(t4(t4_results())) + "\n" + open_cache({8: 9.0}, size=64)
    found = report("best", "-", stdin=joined)
    assert [(task["name"], task["seconds"]) for task in found["tasks"]] == [
        ("gemm[4096]", 5e-4),
        ("results", 5e-4),
        ("gemm[64]", 9e-3),
    ]
    assert found["skipped"] == []


def test_only_equal_problem_sizes_are_compared() -> None:
    small = open_cache({8: 9.0}, size=64)[:-1] + "}}"
    for name, text in (("small", small), ("large", CLOSED_CACHE), ("other", small + CLOSED_CACHE)):
        Path(name).write_text(text)
    FILE.write_text(CLOSED_CACHE + small.replace("[\n64\n]", "64"))
    autotune("analyze", "small", "large", "--t4", "t4.json")

    def statuses(old: object, new: object) -> dict[str, str]:
        return {task["name"]: task["status"] for task in report("compare", old, new)["tasks"]}

    for other in ("other", "t4.json"):
        assert statuses(FILE, other) == {"gemm[4096]": "same", "gemm[64]": "same"}
    assert statuses("large", "small") == {"gemm[4096]": "lost", "gemm[64]": "new"}
    assert report("tune", recorded(name="gemm[64]"))["tasks"][0]["config"]["block"] == 8


def test_such_a_file_is_never_written_to() -> None:
    workload = write_workload(Path("w.json"), SMALL_TASKS)
    for text in (open_cache(), json.dumps(t4(t4_results()))):
        FILE.write_text(text)
        for arguments in (
            ["tune", workload, "--log", FILE],
            ["tune", FILE],
            ["resume", FILE],
            ["prune", FILE, "-o", FILE],
            ["best", FILE, "-o", "out.log"],
        ):
            message = autotune(*arguments, status=2).stderr
            assert "T4 results" in message or "cache file" in message
        assert FILE.read_text() == text
    assert sorted(path.name for path in Path().iterdir()) == ["results.json", "w.json"]


def test_our_own_results_come_back_and_teach(workload: Path, log: Path) -> None:
    autotune("tune", workload, "--trials", 4)
    autotune("analyze", log, "--t4", FILE)
    for ours, read in zip(report("best", log)["tasks"], report("best", FILE)["tasks"], strict=True):
        for field in ("name", "task", "target", "count", "config"):
            assert read[field] == ours[field]
        for field in ("seconds", "gflops"):
            assert read[field] == pytest.approx(ours[field])
    assert (
        "trials to learn from: 4"
        in autotune("tune", workload, "--log", "b.log", "--trials", 2, "--learn-from", FILE).stderr
    )
    assert '"dense" on cpu/' in autotune("tune", recorded(), status=2).stderr
    autotune("tune", recorded(name="dense"))
    replayed = sorted(json.dumps(trial["config"]) for trial in trials(Path("w.log")))
    assert replayed == sorted(
        json.dumps(trial["config"]) for trial in trials(log) if trial["name"] == "dense"
    )


def test_a_lucky_trial_does_not_win_by_a_trip_through_t4() -> None:
    line = {"v": 1, "task": "k", "target": "chip"}
    lines = [line | {"type": "trial", "config": {"a": a}, "error_no": 0, "costs": [a]} for a in (3, 2, 1)]
    finalists = [{"config": {"a": a}, "costs": [seconds]} for a, seconds in ((1, 4), (2, 2.5))]
    lines.append(line | {"type": "final", "finalists": finalists})
    autotune("analyze", "-", "--t4", FILE, stdin="".join(json.dumps(each) + "\n" for each in lines))
    [winner] = report("best", FILE)["tasks"]
    assert (winner["config"], winner["seconds"]) == ({"a": 2}, 2.5)


def test_a_table_keeps_its_values_types_and_leaves_the_repeats_behind() -> None:
    """The file is one line, longer than a line of a log may be."""
    configs = [
        {"status": flag, "tile": [n, 2], "text": "1", "x": 0.5} for flag in (True, False) for n in range(40)
    ]
    results = [
        {
            "configuration": config,
            "times": {"runtimes": [i + 1]},
            "invalidity": "correct",
            "note": "x" * 900_000,
        }
        for i, config in enumerate(configs)
    ]
    FILE.write_bytes(gzip.compress(json.dumps(t4(results)).encode(), 1))
    autotune("tune", recorded(), "--trials", 1)
    FILE.unlink()
    autotune("resume", "w.log", "--trials", 1)
    assert Path("w.log").stat().st_size < 20_000
    assert json.dumps(trials(Path("w.log"))[0]["config"]) == json.dumps(configs[0])
    assert len({trial["task"] for trial in trials(Path("w.log"))}) == 1
