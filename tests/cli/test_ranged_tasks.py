"""Workloads whose sizes vary, through the commands that read workloads and logs."""

import json
from pathlib import Path

import pytest
from harness import EXAMPLES, autotune, check_log, report, trials, validator, write_workload

ROWS = {"name": "rows", "op": "matmul", "m": {"from": 0, "to": 40}, "n": 8, "k": 4, "constant_b": True}
SOFTMAX = {
    "name": "softmax",
    "op": "softmax",
    "dims": {"Past": {"from": 0, "to": 20}},
    "shape": [2, "Past + 1"],
}


def test_a_ranged_workload_is_tuned_and_reported_by_size(log: Path) -> None:
    workload = write_workload(Path("small.json"), [ROWS, SOFTMAX])
    autotune("tune", workload, "--trials", "8")
    check_log(log)
    best = {task["name"]: task for task in report("best", log, "--workload", workload)["tasks"]}
    rows = best["rows"]["by_size"]
    assert len(rows) > 1
    for entry in rows:
        assert entry["gflops"] * entry["seconds"] * 1e9 == pytest.approx(2 * entry["sizes"]["m"] * 8 * 4)
    assert {task["name"]: task["by_size"] for task in report("analyze", log)["tasks"]}["rows"] == rows

    size = f"Past={best['softmax']['by_size'][0]['sizes']['Past']}"
    assert size in autotune("best", log).stdout
    assert size in autotune("analyze", log, "--html", "page.html").stdout
    assert size in Path("page.html").read_text()

    autotune("prune", log, "-o", "pruned.log")
    pruned = {task["name"]: task for task in report("best", "pruned.log")["tasks"]}
    assert [entry["seconds"] for entry in pruned["rows"]["by_size"]] == [entry["seconds"] for entry in rows]
    assert {task["status"] for task in report("compare", log, "pruned.log")["tasks"]} == {"same"}

    replayed = autotune("replay", log, "--line", best["rows"]["line"]).stdout
    assert replayed.count(f"m={rows[0]['sizes']['m']}:") == 2
    assert all("by_size" in trial for trial in trials(log))


@pytest.mark.parametrize(("target", "form"), [("cpu", "asm"), ("cuda:h100", "source")])
def test_space_compiles_and_lists_the_example(target: str, form: str) -> None:
    arguments = ("space", EXAMPLES / "ranges.json", "--task", "mean_of_tokens", "--target", target)
    assert "// kernel" in autotune(*arguments, "--show", form).stdout


@pytest.mark.parametrize(
    ("change", "told", "fits_schema"),
    [
        ({"m": {"from": 9, "to": 1}}, "m: the range from 9 to 1 is empty", True),
        ({"m": {"from": -1, "to": 4}}, "m: from: must be at least 0", False),
        ({"m": {"to": 4}}, "m: from: this key is missing", False),
        ({"m": "2*tokens"}, '"dims" has no size "tokens"', False),
        ({"m": 4, "dims": {"tokens": 4}}, "dims: tokens: expected a range", False),
        ({"k": {"from": 1, "to": 4}}, "k: the constant B would be 1x1..4x8", True),
        ({"m": {"from": 1, "to": 2**31 - 1}, "n": 4096}, "of memory, and there is only", True),
    ],
)
def test_a_bad_range_is_refused_before_any_trial(
    change: dict, told: str, fits_schema: bool, log: Path
) -> None:
    task = ROWS | change
    assert told in autotune("tune", "-", "--log", log, stdin=json.dumps(task), status=2).stderr
    assert not trials(log)
    assert validator("workload").is_valid({"tasks": [task]}) == fits_schema
